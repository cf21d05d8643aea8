"""What a meta-analyst asks of a fit: how much the studies differ, and where a new one will lie."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc

from gmodel.arrays import TINY, Array
from gmodel.data.columns import tail_of
from gmodel.data.compression import least_width
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.inference.functionals import Inference, infer
from gmodel.links import IDENTITY
from gmodel.model import Fitted

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Heterogeneity:
    """How much the true values differ, on the working scale. Shares run from 0 to 1.

    Attributes
    ----------
    q, df, p_value : float
        Cochran's test that all rows have one true value.
    tau : float
        The SD of G.
    i_squared : float
        τ² / (τ² + a typical sampling variance), as metafor computes it from a fitted τ².
    i_squared_from_q : float
        (Q - df) / Q, which is the same with DerSimonian and Laird's τ².
    noise_share : float
        The share of the estimates' variance that is noise. Unlike 1 - I², it counts an imprecise
        row as much as a precise one.
    intervals : Inference
        Of `tau`, `i_squared` and `noise_share`.
    """

    q: float
    df: float
    p_value: float
    tau: float
    i_squared: float
    i_squared_from_q: float
    noise_share: float
    intervals: Inference
    scale: str

    def to_frame(self) -> "pd.DataFrame":
        """One row per measure: `estimate`, and where there are such, `se`, `low` and `high`."""
        import pandas as pd

        plain = {name: getattr(self, name) for name in ("q", "df", "p_value", "i_squared_from_q")}
        return pd.concat([pd.DataFrame({"estimate": plain}), self.intervals.to_frame()])

    def __repr__(self) -> str:
        def shown(name: str, form: str) -> str:
            low, high = self.intervals.low[name], self.intervals.high[name]
            return f"{getattr(self, name):{form}} ({low:{form}} to {high:{form}})"

        scale = "" if self.scale == IDENTITY.name else f", on the {self.scale} scale"
        return (
            f"Heterogeneity{scale}, with {100 * self.intervals.level:g}% intervals\n"
            f"Q            {self.q:,.2f} on {self.df:,.10g} df, p = {self.p_value:.2g}\n"
            f"tau          {shown('tau', '.3g')}\n"
            f"I-squared    {shown('i_squared', '.1%')}; from Q alone, {self.i_squared_from_q:.1%}\n"
            f"noise share  {shown('noise_share', '.1%')}"
        )


def heterogeneity(fit: Fitted, level: float = 0.95) -> Heterogeneity:
    data, weights = fit.rows.sample
    if len(data) < 2 or (df := float(weights.sum()) - 1) <= 0:
        raise InputError("Heterogeneity needs 2 or more rows that say something.")
    estimate, se = data.approximation()
    variance = np.maximum(se, least_width(data)) ** 2
    q = _cochrans_q(estimate, variance / weights)
    # Higgins and Thompson's (2002) typical variance. Σ wᵢ (Σw - wᵢ) is summed over the pairs of
    # rows, since one very precise row would leave nothing of (Σw)² - Σw².
    precision = weights / variance
    pairs = 2 * precision[1:] @ np.cumsum(precision)[:-1] + precision**2 @ (1 - 1 / weights)
    typical, noise = df * precision.sum() / pairs, np.average(variance, weights=weights)

    def measures(prior: Distribution) -> dict[str, float]:
        true = working_variance(prior)
        shares = {"i_squared": true / (true + typical), "noise_share": noise / (true + noise)}
        return {"tau": true**0.5} | shares

    found = infer(fit, measures, level)
    return Heterogeneity(
        q,
        df,
        float(chdtrc(df, q)),
        i_squared_from_q=max(1 - df / max(q, TINY), 0.0),
        intervals=found,
        scale=data.link.name,
        **{name: float(value) for name, value in found.estimate.items()},
    )


def prediction(fit: Fitted, level: float = 0.95) -> tuple[float, float]:
    """The central interval of the average draw of G, from which a new true value comes."""
    tail = tail_of(level)
    low, high = fit.draws.predictive.ppf([tail, 1 - tail])
    return float(low), float(high)


def working_variance(prior: Distribution) -> float:
    return Distribution(replace(prior.domain, link=IDENTITY), prior.mass).var()


def _cochrans_q(estimate: Array, variance: Array) -> float:
    from statsmodels.stats.meta_analysis import combine_effects

    with np.errstate(all="ignore"):  # it also fits a random-effects model, which is not wanted
        return float(combine_effects(estimate, variance, method_re="chi2").q)
