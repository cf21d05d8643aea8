"""Bounds that assume nothing about G's shape: Ignatiadis and Wager's F-localisation.

A confidence band for the distribution F of the observations is a set of linear constraints on G.
The least and greatest value of a target over every G that meets them is a linear programme.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtr

from gmodel.arrays import Array, frozen, normalised_exp, weighted_quantile
from gmodel.data.base import Data
from gmodel.data.columns import as_numbers, read_level
from gmodel.distribution.support import working_grid
from gmodel.errors import ConvergenceError, InputError
from gmodel.inference.bounds_outcomes import Outcomes
from gmodel.model import Fitted
from gmodel.scoring import posterior_of_new

if TYPE_CHECKING:
    import pandas as pd

MOST_TARGETS = 200
MOST_THRESHOLDS = 25
GRID_POINTS = 241
PRECISE_SHARE = 0.25  # the most precise rows get a band of their own, if they stand out
LEAST_MARGINAL = 1e-6  # of the likelihood's peak: below it, the data allow no G near the row
_AROUND = np.linspace(-4, 4, 17)
_FAR = np.geomspace(0.02, 1e4, 16)


@dataclass(frozen=True, eq=False, repr=False)
class Bounds:
    """Conservative intervals that hold all at once, beside the fit's own estimates.

    Attributes
    ----------
    estimate
        The fit's own estimate of each target.
    low, high
        Its bounds.
    level : float
        The least chance that all of them hold.
    """

    estimate: Any
    low: Any
    high: Any
    level: float

    def to_frame(self) -> "pd.DataFrame":
        """One row per target, with columns estimate, low and high."""
        import pandas as pd

        return pd.DataFrame({n: np.ravel(getattr(self, n)) for n in ("estimate", "low", "high")})

    def __repr__(self) -> str:
        title = f"{100 * self.level:g}% bounds"
        if np.ndim(self.estimate):
            return f"{title}\n{self.to_frame().to_string(float_format='{:.4g}'.format)}"
        return f"{self.estimate:.4g} ({title} {self.low:.4g} to {self.high:.4g})"


def bounds(
    fit: Fitted,
    *,
    below: ArrayLike | None = None,
    above: ArrayLike | None = None,
    posterior_mean: Data | None = None,
    level: float = 0.95,
) -> Bounds:
    """Bounds on a share of G or on a posterior mean that hold whatever G's shape."""
    read_level(level)
    if (below is None and above is None) == (posterior_mean is None):
        raise InputError("Give below= or above= for a share of G, or else posterior_mean=.")
    outcomes = _outcomes(fit)
    if posterior_mean is None:
        lower, upper = _read_cuts(below, above)
        estimate = fit.prior.cdf(upper) - fit.prior.cdf(lower)
        ends = _share_bounds(outcomes, lower.ravel(), upper.ravel(), level)
    else:
        _check_rows(posterior_mean, outcomes.data)
        estimate = posterior_of_new(fit, posterior_mean).mean()
        ends = _mean_bounds(outcomes, posterior_mean, level)
    low, high = (frozen(end.reshape(np.shape(estimate)))[()] for end in ends.T)
    return Bounds(frozen(estimate)[()], low, high, level)


def _outcomes(fit: Fitted) -> Outcomes:
    if fit.rows.design is not None:
        raise InputError(
            "bounds holds for independent rows of equal weight, not under a sampling design. "
            "Use infer, whose intervals reflect the design."
        )
    if fit.regression is not None:
        raise InputError(
            "bounds needs one G for all rows, but in this fit true values depend on covariates, "
            "groups or precision. Fit each group alone, or pass precision_dependence=False if you "
            "trust that they do not depend on precision."
        )
    return Outcomes.of(fit.rows.sample)


def _read_cuts(below: ArrayLike | None, above: ArrayLike | None) -> tuple[Array, Array]:
    lower = as_numbers(-np.inf if above is None else above, "above")
    upper = as_numbers(np.inf if below is None else below, "below")
    if lower.size > 1 < upper.size and lower.shape != upper.shape:
        raise InputError("above and below differ in length. Give one of each per target.")
    lower, upper = np.broadcast_arrays(lower, upper)
    if not (lower < upper).all() or not 0 < lower.size <= MOST_TARGETS:
        raise InputError(
            f"Give 1 to {MOST_TARGETS} cuts with none missing, and above less than below."
        )
    return lower, upper


def _check_rows(rows: Data, fitted: Data) -> None:
    if not isinstance(rows, Data) or rows.link is not fitted.link:
        raise InputError(f"Give posterior_mean as {type(fitted).__name__}(...) of the wanted rows.")
    if not 0 < len(rows) <= MOST_TARGETS or rows.missing().any():
        raise InputError(f"posterior_mean takes 1 to {MOST_TARGETS} rows with no missing value.")


def _share_bounds(outcomes: Outcomes, lower: Array, upper: Array, level: float) -> Array:
    # The extreme priors pile their mass on a cut, or just past it.
    cuts = np.append(lower, upper)
    region = _Localisation(outcomes, level, np.append(cuts, np.nextafter(cuts, np.inf)))
    inside = (region.theta > lower[:, None]) & (region.theta <= upper[:, None])
    return np.clip([region.extremes(1.0 * target) for target in inside], 0, 1)


def _mean_bounds(outcomes: Outcomes, rows: Data, level: float) -> Array:
    link = rows.link
    centres, widths = rows.approximation()
    region = _Localisation(outcomes, level, link.report(centres))
    ends = np.full((len(rows), 2), [link.low, link.high], dtype=float)
    logs = rows.log_likelihood(working_grid(region.theta, link))
    for row, likelihood in enumerate(normalised_exp(logs)):
        likelihood /= likelihood.max()
        origin = link.report(centres[row])
        if widths[row] == 0:
            ends[row] = origin
        elif widths[row] < np.inf and region.extremes(likelihood)[0] > LEAST_MARGINAL:
            numerator = (region.theta - origin) * likelihood
            unit = np.abs(numerator).max()
            ends[row] = origin + unit * region.extremes(numerator / unit, likelihood)
    return np.clip(ends, link.low, link.high)


class _Localisation:
    """The masses at `theta` under which F lies within its confidence band."""

    def __init__(self, outcomes: Outcomes, level: float, needed: Array) -> None:
        import cvxpy as cp

        groups = _groups(outcomes)
        bands = [_band(group, (1 - level) / len(groups)) for group in groups]
        self.theta = _grid(outcomes, np.concatenate([band[0] for band in bands]), needed)
        self.level = level
        # Charnes and Cooper: a ratio is linear in the masses, once they are over its divisor.
        mass = cp.Variable(len(self.theta), nonneg=True)
        total = cp.Variable(nonneg=True)
        self.numerator, self.divisor = cp.Parameter(mass.size), cp.Parameter(mass.size)
        rules = [self.divisor @ mass == 1, cp.sum(mass) == total]
        for group, (thresholds, least, most) in zip(groups, bands, strict=True):
            chance = group.chances(self.theta)
            rules.append(np.array([chance(t, False) for t in thresholds]) @ mass >= least * total)
            rules.append(np.array([chance(t, True) for t in thresholds]) @ mass <= most * total)
        self.problem = cp.Problem(cp.Minimize(self.numerator @ mass), rules)

    def extremes(self, numerator: Array, divisor: Array | None = None) -> Array:
        """The least and the greatest of (numerator @ mass) / (divisor @ mass)."""
        self.divisor.value = np.ones(len(numerator)) if divisor is None else divisor
        return np.array([sign * self._least(sign * numerator) for sign in (1, -1)]) + 0.0

    def _least(self, numerator: Array) -> float:
        import cvxpy as cp

        self.numerator.value = numerator
        try:
            self.problem.solve(solver=cp.SCIPY, scipy_options={"method": "highs"})
        except cp.SolverError as error:
            raise ConvergenceError(f"The linear programme failed: {error}") from error
        if self.problem.status not in (cp.OPTIMAL, cp.INFEASIBLE):
            raise ConvergenceError(f"The linear programme ended as {self.problem.status}.")
        if self.problem.status == cp.INFEASIBLE:
            raise InputError(
                f"No G at all fits these data at the {100 * self.level:g}% level, so there are no "
                "bounds. Check that the standard errors are not too large, and that true values "
                "are unrelated to precision."
            )
        return float(np.asarray(self.problem.value))


def _groups(outcomes: Outcomes) -> list[Outcomes]:
    noise = outcomes.noise
    precise, typical = weighted_quantile(noise, outcomes.weights, [PRECISE_SHARE, 0.625])
    stands_out = precise < typical / 2 and outcomes.weights.sum() >= 200
    return [outcomes, outcomes.take(noise <= precise)] if stands_out else [outcomes]


def _band(outcomes: Outcomes, error: float) -> tuple[Array, Array, Array]:
    """Order statistics t, the least that F(t) can be, and the most that F(t-) can be.

    F at the r-th of n values is Beta(r, n + 1 - r). That is conservative for discrete outcomes,
    and by Hoeffding's theorem also for rows of unequal precision. Bonferroni joins the ranks.
    """
    size = max(np.floor(outcomes.weights.sum() * (1 + 1e-12)), 1)
    count = int(min(MOST_THRESHOLDS, 3 + 1.5 * np.log(size)))
    scores = np.linspace(-1, 1, count) * min(np.sqrt(1.2 * np.log(size)), 4.0)
    ranks = np.unique(np.clip(np.rint(ndtr(scores) * (size + 1)), 1, size))
    tail = error / (2 * len(ranks))
    thresholds = weighted_quantile(outcomes.data.observed(), outcomes.weights, (ranks - 0.5) / size)
    least, most = (betaincinv(ranks, size + 1 - ranks, q) for q in (tail, 1 - tail))
    return thresholds, least, most


def _grid(outcomes: Outcomes, thresholds: Array, needed: Array) -> Array:
    """Values of θ so fine and so far-reaching that any G can be stood in for by masses on them."""
    link = outcomes.data.link
    centres, widths = outcomes.data.approximation()
    low, high = weighted_quantile(centres, outcomes.weights, [1e-4, 1 - 1e-4])
    noise = weighted_quantile(widths, outcomes.weights, [0.1, 0.9])
    low, high = low - 3 * noise[1], high + 3 * noise[1]
    parts = [
        np.linspace(low, high, GRID_POINTS),
        low - (high - low) * _FAR,
        high + (high - low) * _FAR,
    ]
    if (high - low) / GRID_POINTS > noise[0] / 8:  # precise rows make each chance a sharp step
        parts.append((link.work(thresholds)[:, None] + noise[0] * _AROUND).ravel())
    working = np.concatenate(parts)
    working = working if link.low == -np.inf else np.clip(working, -40, max(high, 0) + 10)
    beside = [np.nextafter(thresholds, side) for side in (-np.inf, np.inf)]
    theta = np.concatenate(
        [link.report(working), needed, thresholds, *beside, [link.low, link.high]]
    )
    return np.unique(np.clip(theta[np.isfinite(theta)], link.low, link.high))
