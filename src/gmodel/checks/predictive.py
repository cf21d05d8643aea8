"""Posterior predictive checks: does the fitted model make data like those seen? (Rubin 1981)"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc

from gmodel.arrays import Array, Seed, frozen
from gmodel.data.base import Data
from gmodel.errors import InputError
from gmodel.irt.scores.kind import Scores
from gmodel.links import IDENTITY
from gmodel.model import Fitted
from gmodel.posterior.persons import Persons
from gmodel.scoring import fitted_persons

if TYPE_CHECKING:
    import pandas as pd

Statistic = Callable[[Array], float]

ALPHA = 0.01  # for each test, so that the default five together raise a false alarm under 5%
FEWEST_REPLICATES = 200  # with fewer, no two-sided p-value could fall below ALPHA
USUAL_REPLICATES = 1000
USUAL_VALUES = 10**7
MOST_REPLICATES = 10**6
MOST_PERSONS = 10**8
SMOOTH_TERMS = 4


def _skewness(values: Array) -> float:
    centred = values - values.mean()
    scores = centred / (centred.std() or 1.0)
    return float(np.mean(scores * scores * scores))


STATISTICS: dict[str, Statistic] = {
    "maximum": np.max,
    "minimum": np.min,
    "sd": np.std,
    "skewness": _skewness,
}


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck:
    """Statistics of the observed scores beside those of replicates from the model.

    Attributes
    ----------
    observed, replicated : mapping
        Each statistic's value in the data, and its value in each replicate.
    p_values : mapping
        Two-sided, for each statistic and for the "uniformity" of `cdf_values` (not for `Scores`).
    cdf_values : ndarray
        Where each person's score lies among its replicates, from 0 to 1. A row of weight 3 gives
        three values, and a row that is missing or says nothing gives none.
    """

    observed: Mapping[str, float]
    replicated: Mapping[str, Array]
    p_values: Mapping[str, float]
    cdf_values: Array

    @property
    def failed(self) -> tuple[str, ...]:
        """The tests whose p-value is below 0.01."""
        return tuple(name for name, p_value in self.p_values.items() if p_value < ALPHA)

    @property
    def passed(self) -> bool:
        """Whether no test failed."""
        return not self.failed

    def to_frame(self) -> "pd.DataFrame":
        """Each statistic, the central 95% of its replicates, and its p-value."""
        import pandas as pd

        rows = {
            name: [value, *np.quantile(self.replicated[name], [0.025, 0.975])]
            for name, value in self.observed.items()
        }
        frame = pd.DataFrame.from_dict(rows, orient="index", columns=["observed", "low", "high"])
        return frame.reindex(list(self.p_values)).assign(p_value=list(self.p_values.values()))

    def __repr__(self) -> str:
        verdict = "passed" if self.passed else f"failed ({', '.join(self.failed)})"
        table = self.to_frame().to_string(float_format="{:.3g}".format, na_rep="")
        return f"Predictive check: {verdict}\n{table}"


def predictive_check(
    fit: Fitted,
    statistics: Statistic | Mapping[str, Statistic] | None = None,
    *,
    replicates: int | None = None,
    rng: Seed = None,
) -> PredictiveCheck:
    """Compare the observed scores with replicates of them under the fitted model."""
    named = _read_statistics(statistics)
    generator = np.random.default_rng(rng)
    persons = _persons(fit)
    scores = frozen(persons.observations.replicable())
    count = _read_replicates(replicates, len(scores))
    seen = _evaluate(named, scores)
    # A table of scores does not say which scores its test can give, so replicates only come close.
    rough = issubclass(fit.kind, Scores)

    values = np.empty((count, len(named)))
    below, equal = np.zeros((2, len(scores)), np.int32)
    for row, choice in enumerate(generator.random(count)):
        again = replicate(persons, choice, generator).replicable()
        below += again < scores
        equal += again == scores
        values[row] = _evaluate(named, again)

    # With ties broken at random these are uniform, however few the replicates or the outcomes.
    cdf_values = (below + (equal + 1) * generator.random(len(scores))) / (count + 1)
    as_far = np.minimum((values <= seen).sum(axis=0), (values >= seen).sum(axis=0))
    p_values = dict(zip(named, np.minimum(2 * (as_far + 1) / (count + 1), 1).tolist(), strict=True))
    return PredictiveCheck(
        dict(zip(named, seen.tolist(), strict=True)),
        dict(zip(named, frozen(values.T), strict=True)),
        p_values if rough else p_values | {"uniformity": _uniformity(cdf_values)},
        frozen(cdf_values),
    )


def _uniformity(values: Array) -> float:
    """Neyman's smooth test, which looks at the location, spread, skew and tails in turn."""
    terms = np.polynomial.legendre.legvander(2 * values - 1, SMOOTH_TERMS).mean(axis=0)[1:]
    statistic = len(values) * (2 * np.arange(1, SMOOTH_TERMS + 1) + 1) @ terms**2
    return float(chdtrc(SMOOTH_TERMS, statistic))


def _persons(fit: Fitted) -> Persons:
    """The informative rows, each as often as its weight says."""
    design = fit.rows.design
    if design is not None and np.nanmin(design.weights) < np.nanmax(design.weights):
        raise InputError(
            "With sampling weights G describes the population, and need not predict the sample. "
            "Check a fit of the same rows without them."
        )
    if fit.row_counts.persons > MOST_PERSONS:
        raise InputError(f"A predictive check simulates each person, up to {MOST_PERSONS:,}.")
    persons = fitted_persons(fit, plug_in=False)
    counts = persons.counts * fit.rows.counted[fit.rows.complete]
    if (counts % 1).any():
        raise InputError(
            "A predictive check simulates each person, so the weights must be whole numbers. "
            "Check a fit without weights, or round them."
        )
    return persons.take(np.repeat(np.arange(len(counts)), counts.astype(np.intp)))


def replicate(persons: Persons, level: float, generator: np.random.Generator) -> Data:
    """New data for new true values, under the draw of G at this level of their weights."""
    given = persons.with_link(IDENTITY).given(int(persons.draws.pick(level)))
    theta = given.draws[0].rvs(len(persons), rng=generator)
    if given.location is not None:
        theta = given.location + given.scale * theta
    return persons.observations.simulate(theta, generator)


def _evaluate(named: Mapping[str, Statistic], scores: Array) -> Array:
    values = [statistic(scores) for statistic in named.values()]
    for name, value in zip(named, values, strict=True):
        if np.ndim(value) or value is None or np.isnan(value):
            raise InputError(f"The statistic {name!r} gave {value}. Make it return one number.")
    return np.array(values, dtype=float)


def _read_statistics(given: Statistic | Mapping[str, Statistic] | None) -> dict[str, Statistic]:
    if given is None:
        return STATISTICS
    named = {getattr(given, "__name__", "statistic"): given} if callable(given) else given
    if not isinstance(named, Mapping) or not named or not all(map(callable, named.values())):
        raise InputError(
            'Give statistics as a function or a dict of them, as in {"range": np.ptp}.'
        )
    if "uniformity" in named:
        raise InputError('"uniformity" names the test of the CDF values. Choose another name.')
    return dict(named)


def _read_replicates(replicates: int | None, persons: int) -> int:
    if replicates is None:
        return int(np.clip(USUAL_VALUES // persons, FEWEST_REPLICATES, USUAL_REPLICATES))
    if (
        not isinstance(replicates, Integral)
        or not FEWEST_REPLICATES <= replicates <= MOST_REPLICATES
    ):
        raise InputError(
            f"replicates is {replicates}. Give a whole number from {FEWEST_REPLICATES} to "
            f"{MOST_REPLICATES:,}."
        )
    return replicates
