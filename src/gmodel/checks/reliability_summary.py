"""What a collection of reliability estimates says about the true reliabilities."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel import scoring
from gmodel.arrays import Array, frozen, weighted_quantile
from gmodel.data.columns import as_numbers, read_level
from gmodel.data.reliability import ReliabilityData
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.inference.functionals import Inference, infer
from gmodel.inference.heterogeneity import prediction, working_variance
from gmodel.links import FISHER_Z
from gmodel.model import AnyFit, behind
from gmodel.summary import PREDICTION, Summary, number, summarise

if TYPE_CHECKING:
    import pandas as pd

THRESHOLDS = (0.7, 0.8, 0.9)
QUANTILES = {
    "5th percentile": 0.05,
    "25th percentile": 0.25,
    "median": 0.5,
    "75th percentile": 0.75,
    "95th percentile": 0.95,
}


@dataclass(frozen=True, eq=False, repr=False)
class ReliabilitySummary:
    """The true reliabilities behind a set of estimates. Print it for a report.

    Attributes
    ----------
    fit : Fit
    quantiles, below : Inference
        G's quantiles at 5, 25, 50, 75 and 95%, and its share below each threshold.
    observed_quantiles, observed_below : ndarray
        The same of the estimates as given.
    noise : Inference
        The share of the estimates' variance that is sampling noise, on the scale -log(1 - ρ), or
        for `Correlations` that of Fisher's z.
    prediction : (low, high)
        An interval for the true reliability of a new study, with the uncertainty in G.
    """

    fit: AnyFit
    thresholds: Array
    level: float
    quantiles: Inference
    observed_quantiles: Array
    below: Inference
    observed_below: Array
    noise: Inference
    prediction: tuple[float, float]

    def columns(self) -> dict[str, Array]:
        """What `studies` adds to the observed values, as plain arrays."""
        posterior = scoring.posterior(behind(self.fit))
        chances = posterior.sf(just_under(self.thresholds)[:, None])
        names = (f"chance_{threshold_label(threshold)}" for threshold in self.thresholds)
        return posterior.columns(self.level) | dict(zip(names, chances, strict=True))

    def studies(self) -> "pd.DataFrame":
        """Each study's estimate, shrunken value and chance of meeting each threshold."""
        import pandas as pd

        data = behind(self.fit).rows.data
        return pd.DataFrame({"observed": data.observed()} | self.columns(), index=data.index)

    def to_frame(self) -> "pd.DataFrame":
        """The quantiles, shares and noise share: observed, estimate, se, low and high."""
        import pandas as pd

        parts = self.quantiles, self.below, self.noise
        columns = {"observed": np.hstack([self.observed_quantiles, self.observed_below, np.nan])}
        for name in "estimate", "se", "low", "high":
            columns[name] = np.hstack([getattr(part, name) for part in parts])
        shares = (f"share below {threshold_label(threshold)}" for threshold in self.thresholds)
        return pd.DataFrame(columns, index=[*QUANTILES, *shares, "noise share"])

    def __repr__(self) -> str:
        return self.summary().text()

    def _repr_html_(self) -> str:
        return self.summary().html()

    def summary(self) -> Summary:
        percent, of_fit = f"{100 * self.level:g}%", summarise(behind(self.fit))

        def table(title: str, names: Any, observed: Array, found: Inference, show: Any) -> list:
            rows = zip(names, observed, found.estimate, found.low, found.high, strict=True)
            return [(title, "observed", "true", f"{percent} interval")] + [
                (name, show(seen), show(true), f"{show(low)} to {show(high)}")
                for name, seen, true, low, high in rows
            ]

        below = [f"below {threshold_label(threshold)}" for threshold in self.thresholds]
        tables = [
            table("Reliability", QUANTILES, self.observed_quantiles, self.quantiles, _three_places),
            table("Share of studies", below, self.observed_below, self.below, "{:.1%}".format),
        ]
        noise, (low, high) = self.noise, map(_three_places, self.prediction)
        is_z = behind(self.fit).kind.link is FISHER_Z
        scale = "of Fisher's z" if is_z else "-log(1 - reliability)"
        findings = [
            f"Sampling noise is {noise.estimate:.1%} ({noise.low:.1%} to {noise.high:.1%}) of the "
            f"variance between the estimates, on the scale {scale}.",
            f"A new study's true reliability: {low} to {high} ({percent} prediction interval).",
        ]
        notes = [note for note in of_fit.notes if not note.startswith(PREDICTION)]
        return Summary(of_fit.facts, tables + of_fit.tables[1:], findings + notes)


def summarise_reliabilities(
    given: AnyFit, thresholds: ArrayLike = THRESHOLDS, level: float = 0.95
) -> ReliabilitySummary:
    level, cuts, levels = read_level(level), read_thresholds(thresholds), list(QUANTILES.values())
    fit = behind(given)
    data, weights = fit.rows.sample
    assert isinstance(data, ReliabilityData)
    observed = data.observed()
    noise = np.average(data.noise_variance(), weights=weights)

    def noise_share(prior: Distribution) -> float:
        return noise and noise / (noise + working_variance(prior))

    return ReliabilitySummary(
        given,
        cuts,
        level,
        quantiles=infer(fit, lambda prior: prior.ppf(levels), level=level),
        observed_quantiles=frozen(weighted_quantile(observed, weights, levels)),
        below=infer(fit, lambda prior: prior.cdf(just_under(cuts)), level=level),
        observed_below=frozen((observed < cuts[:, None]) @ weights / weights.sum()),
        noise=infer(fit, noise_share, level=level),
        prediction=prediction(fit, level),
    )


def read_thresholds(thresholds: ArrayLike) -> Array:
    cuts = np.unique(as_numbers(thresholds, "thresholds"))
    if not (cuts.size and np.isfinite(cuts).all() and (cuts < 1).all()):
        raise InputError(f"thresholds are {thresholds!r}. Give reliabilities below 1, such as 0.7.")
    return frozen(cuts)


def just_under(cuts: Array) -> Array:
    """So that a point mass at a threshold meets it."""
    return cuts - 1e-9


def threshold_label(threshold: float) -> str:
    return np.format_float_positional(threshold, min_digits=2)


def _three_places(value: float) -> str:
    return number(value, 3)
