"""How far the results move when an assumption does (Rubin 1981)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array, frozen
from gmodel.data.columns import as_numbers
from gmodel.data.views import with_errors_times
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.model import Fitted
from gmodel.priors.base import Family, Solution
from gmodel.scoring import posterior

if TYPE_CHECKING:
    import pandas as pd

PENALTY_FACTORS = (0.1, 10)
MOST_FACTORS = 200


@dataclass(frozen=True, eq=False, repr=False)
class Variation:
    """The results when `assumption` is multiplied by `factor`.

    `value` is what the functional returns, and `means` are the posterior means.
    """

    assumption: str
    factor: float
    value: Any
    means: Array


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """The fit's own results, `baseline`, and those of each of its `variations`.

    `sd` holds the fit's posterior SDs, by which a person's moves can be judged.
    """

    baseline: Variation
    variations: tuple[Variation, ...]
    sd: Array
    counts: Array
    index: Any = None

    def columns(self) -> dict[str, Array]:
        """Each person's lowest and highest posterior mean, and the largest move in SDs."""
        means = [variation.means for variation in (self.baseline, *self.variations)]
        low, high = np.min(means, axis=0), np.max(means, axis=0)
        move = np.maximum(self._moves(low), self._moves(high))
        return {"sensitivity_low": low, "sensitivity_high": high, "sensitivity_move": move}

    def persons(self) -> "pd.DataFrame":
        """Each person's posterior mean, with a column for each variation."""
        import pandas as pd

        means = {(v.assumption, v.factor): v.means for v in (self.baseline, *self.variations)}
        return pd.DataFrame(means, index=self.index).rename_axis(columns=["assumption", "factor"])

    def to_frame(self) -> "pd.DataFrame":
        """The functional under each variation, and the persons' mean and largest move in SDs."""
        import pandas as pd

        counted = (self.counts > 0) & ~np.isnan(self.sd)
        rows = {}
        for variation in self.baseline, *self.variations:
            moves = self._moves(variation.means)[counted]
            rows[variation.assumption, variation.factor] = _named(variation.value) | {
                "mean_move": np.average(moves, weights=self.counts[counted]),
                "largest_move": moves.max(),
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["assumption", "factor"])

    def __repr__(self) -> str:
        table = self.to_frame().to_string(float_format="{:.3g}".format)
        return f"Sensitivity (moves are in posterior SDs)\n{table}"

    def _moves(self, means: Array) -> Array:
        # An exact value has no SD, and moves only by rounding.
        return np.abs(means - self.baseline.means) / np.where(self.sd == 0, np.inf, self.sd)


def sensitivity(
    fit: Fitted,
    functional: Callable[[Distribution], Any] | None = None,
    *,
    penalty: ArrayLike | None = None,
    prior_sd: ArrayLike = (0.8, 1.25),
    se: ArrayLike = (0.8, 1.25),
) -> Sensitivity:
    """Vary one assumption at a time, and follow each person's estimate and a functional of G."""
    measure = _mean_and_sd if functional is None else functional
    if not callable(measure):
        raise InputError("Give a function of G, as in fit.sensitivity(lambda g: g.cdf(0)).")
    if penalty is None:
        penalty = () if _with_penalty(fit, 1.0) is None else PENALTY_FACTORS
    given = {"penalty": penalty, "prior_sd": prior_sd, "se": se}
    factors = {name: _read_factors(values, name) for name, values in given.items()}
    if factors["penalty"] and _with_penalty(fit, 1.0) is None:
        raise InputError(f"{fit.method} has no penalty to vary. Leave penalty out.")

    changes: dict[str, Callable[[float], Fitted]] = {
        "penalty": lambda factor: fit.refit(family=_with_penalty(fit, factor)),
        "prior_sd": lambda factor: fit.with_shape(_stretched(fit.shape, factor)),
        "se": lambda factor: fit.refit(with_errors_times(fit.rows.data, factor)),
    }

    def vary() -> Iterator[Variation]:
        for name, change in changes.items():
            for factor in factors[name]:
                changed = change(factor)
                yield Variation(name, factor, measure(changed.prior), posterior(changed).mean())

    fitted = posterior(fit)
    baseline = Variation("fitted", 1.0, measure(fit.prior), fitted.mean())
    counts = frozen(fit.rows.counts)
    return Sensitivity(baseline, tuple(vary()), fitted.std(), counts, fit.rows.data.index)


def _mean_and_sd(prior: Distribution) -> dict[str, float]:
    return {"mean": prior.mean(), "sd": prior.std()}


def _with_penalty(fit: Fitted, factor: float) -> Family | None:
    return fit.model.family.with_penalty_times(factor, fit.solution.details)


def _stretched(solution: Solution, factor: float) -> Solution:
    shift = (1 - factor) * (solution.prior.mass @ solution.prior.domain.points)
    prior = solution.prior.affine(shift, factor)
    if solution.plug_in:
        return Solution(prior, Draws.of(prior), np.nan, plug_in=True)
    return Solution(
        prior, replace(solution.draws, domain=solution.draws.domain.affine(shift, factor)), np.nan
    )


def _read_factors(values: ArrayLike, name: str) -> list[float]:
    factors = np.unique(as_numbers(values, name))
    if not ((factors > 0) & (factors < np.inf)).all() or len(factors) > MOST_FACTORS:
        raise InputError(
            f"{name} takes up to {MOST_FACTORS} finite factors above 0, such as (0.8, 1.25)."
        )
    return factors.tolist()


def _named(value: Any, name: str = "value") -> dict[str, float]:
    """A number, an array, or a dict or Series of these, as named numbers."""
    if hasattr(value, "items"):
        return {k: v for key, part in value.items() for k, v in _named(part, str(key)).items()}
    if np.ndim(value):
        return {f"{name}[{place}]": part for place, part in enumerate(np.ravel(value))}
    return {name: float(value)}
