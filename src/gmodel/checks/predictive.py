"""Posterior predictive checks: does the fitted model make data like those seen? (Rubin 1981)"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial import legendre
from scipy.special import chdtrc

from gmodel.arrays import Array, Seed, frozen
from gmodel.checks.replicates import Places, Scored, Simulation, Table, one_by_one
from gmodel.errors import InputError
from gmodel.irt.scores.kind import Scores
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
# Large data get only as many as mark off a central 95%, once every statistic has lain this often
# on each side of its observed value. No further replicate could then make it fail.
FEWEST_IF_CLEAR, CLEAR = 40, 2
SMOOTH_TERMS = 4
STATISTICS = "maximum", "minimum", "sd", "skewness"


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck:
    """Statistics of the observed scores beside those of replicates from the model.

    Attributes
    ----------
    observed, replicated : mapping
        Each statistic's value in the data, and its value in each replicate.
    p_values : mapping
        Two-sided, for each statistic and for the "uniformity" of `cdf_values` (not for `Scores`).
    """

    observed: Mapping[str, float]
    replicated: Mapping[str, Array]
    p_values: Mapping[str, float]
    _places: Places
    _seed: int

    @cached_property
    def cdf_values(self) -> Array:
        """Where each person's score lies among its replicates, from 0 to 1.

        A row of weight 3 gives three values, and a row that is missing or says nothing gives none.
        """
        low, high, counts = self._places
        rows = one_by_one(counts)
        return frozen(np.random.default_rng(self._seed).uniform(low[rows], high[rows]))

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
    named = None if statistics is None else _read_statistics(statistics)
    generator = np.random.default_rng(rng)
    persons = _persons(fit)
    # A statistic of the user's own is a function of every person's score.
    source = (None if named else Table.of(persons, generator)) or Simulation(persons)
    fewest, most = _read_replicates(replicates, source.size)

    def evaluate(scored: Scored) -> Array:
        return _evaluate(named, scored.scores) if named else _usual(*scored)

    seen, values = evaluate(source.seen), []
    sides = np.zeros((2, len(seen)))
    for level in generator.random(most):
        values.append(evaluate(source.draw(level, generator)))
        sides += [values[-1] <= seen, values[-1] >= seen]
        if len(values) >= fewest and sides.min() >= CLEAR:
            break  # p-values stay valid under this rule (Besag and Clifford 1991)

    names, places = list(named or STATISTICS), source.places(len(values), generator)
    two_sided = np.minimum(2 * (sides.min(axis=0) + 1) / (len(values) + 1), 1)
    p_values = dict(zip(names, two_sided.tolist(), strict=True))
    # A table of scores does not say which scores its test can give, so replicates only come close.
    if not issubclass(fit.kind, Scores):
        p_values["uniformity"] = _uniformity(places)
    return PredictiveCheck(
        dict(zip(names, seen.tolist(), strict=True)),
        dict(zip(names, frozen(np.transpose(values)), strict=True)),
        p_values,
        places,
        int(generator.integers(2**63)),
    )


def _usual(scores: Array, counts: Array | None) -> Array:
    """The default statistics."""
    centred = scores - np.average(scores, weights=counts)
    squares = centred * centred
    sd = np.sqrt(np.average(squares, weights=counts))
    centred /= sd or 1.0  # which keeps the cubes of huge scores finite
    skewness = np.average(squares * centred, weights=counts) / (sd or 1.0) ** 2
    return np.array([scores.max(), scores.min(), sd, skewness])


def _uniformity(places: Places) -> float:
    """Neyman's smooth test, which looks at the location, spread, skew and tails in turn."""
    low, high, counts = places
    # Three Gauss points average each polynomial exactly over a stretch.
    sums = np.zeros(SMOOTH_TERMS + 1)
    for point, weight in zip(*legendre.leggauss(1 if low is high else 3), strict=True):
        values = low + high - 1 + point * (high - low)
        sums += weight / 2 * counts @ legendre.legvander(values, SMOOTH_TERMS)
    statistic = (2 * np.arange(1, SMOOTH_TERMS + 1) + 1) @ sums[1:] ** 2 / counts.sum()
    return float(chdtrc(SMOOTH_TERMS, statistic))


def _persons(fit: Fitted) -> Persons:
    """The informative rows that stand for anybody."""
    design = fit.rows.design
    if design is not None and np.nanmin(design.weights) < np.nanmax(design.weights):
        raise InputError(
            "With sampling weights G describes the population, and need not predict the sample. "
            "Check a fit of the same rows without them."
        )
    persons = fitted_persons(fit, plug_in=False)
    counts = persons.counts * fit.rows.counted[fit.rows.complete]
    if (counts % 1).any():
        raise InputError(
            "A predictive check counts persons, so the weights must be whole numbers. "
            "Check a fit without weights, or round them."
        )
    return persons if counts.all() else persons.take(counts > 0)


def _evaluate(named: Mapping[str, Statistic], scores: Array) -> Array:
    values = [statistic(scores) for statistic in named.values()]
    for name, value in zip(named, values, strict=True):
        if np.ndim(value) or value is None or np.isnan(value):
            raise InputError(f"The statistic {name!r} gave {value}. Make it return one number.")
    return np.array(values, dtype=float)


def _read_statistics(given: Statistic | Mapping[str, Statistic]) -> dict[str, Statistic]:
    named = {getattr(given, "__name__", "statistic"): given} if callable(given) else given
    if not isinstance(named, Mapping) or not named or not all(map(callable, named.values())):
        raise InputError(
            'Give statistics as a function or a dict of them, as in {"range": np.ptp}.'
        )
    if "uniformity" in named:
        raise InputError('"uniformity" names the test of the CDF values. Choose another name.')
    return dict(named)


def _read_replicates(replicates: int | None, size: int) -> tuple[int, int]:
    """The fewest and the most, for replicates of so many values."""
    if replicates is None:
        fewest = int(np.clip(USUAL_VALUES // size, FEWEST_IF_CLEAR, USUAL_REPLICATES))
        return fewest, max(fewest, FEWEST_REPLICATES)
    if (
        not isinstance(replicates, Integral)
        or not FEWEST_REPLICATES <= replicates <= MOST_REPLICATES
    ):
        raise InputError(
            f"replicates is {replicates}. Give a whole number from {FEWEST_REPLICATES} to "
            f"{MOST_REPLICATES:,}."
        )
    return replicates, replicates
