"""Noticing standard errors that are a function of the estimates, and so are not known.

Test scores, proportions and rates have them. Taken at face value they write extreme rows off as
noise, which can cost half of the SD of G.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import ArrayLike
from scipy.special import fdtrc

from gmodel.arrays import Array
from gmodel.data.columns import RowError, read_columns, read_weights
from gmodel.data.estimates import Estimates
from gmodel.errors import InputError

MOST_PERSONS = 2000  # a larger table is judged on this many
FEWEST_PERSONS = 8
LEAST_SPREAD = 0.035  # SEs whose logs have a smaller SD are as good as equal
MOST_SCATTER = 0.15

REMEDIES = """\
  test scores    fit(Scores(estimate, se, kind="wle"))   --kind wle (or ml, map, eap)
  proportions    fit(Binomial(successes, trials))        --kind binomial
  counts, rates  fit(Poisson(counts, exposure))          --kind poisson
  known SEs      fit(Estimates(estimate, se))            --kind normal"""


class Relation(NamedTuple):
    """How closely the SEs follow a smooth function of the estimates.

    Attributes
    ----------
    explained, trend
        The R² of the SEs' ranks on a curve, and on a line, in the estimates' ranks.
    spread, scatter
        The SD of log se, in all and about such a curve.
    """

    explained: float = 0.0
    trend: float = 0.0
    p_value: float = 1.0
    spread: float = 0.0
    scatter: float = 0.0

    @property
    def evident(self) -> bool:
        # Known SEs make a funnel, whose R² can be near 1, but which leaves a wide scatter.
        strong = self.explained >= 0.35 and self.scatter <= MOST_SCATTER
        return strong and self.p_value < 1e-6 and self.spread >= LEAST_SPREAD

    @property
    def suspect(self) -> bool:
        of_funnel = 2 * self.scatter**2  # the most that noise of known size explains
        sign = max(self.trend, self.explained - of_funnel) >= 0.12
        return sign and self.p_value < 1e-3 and self.spread >= LEAST_SPREAD


def plain_estimates(
    estimate: ArrayLike, se: ArrayLike, weights: ArrayLike | None = None
) -> tuple[Estimates, tuple[str, ...]]:
    """Bare columns as `Estimates`, with notes for the summary, unless they are evidently not."""
    try:
        data = Estimates(estimate, se)
    except RowError:
        # Infinite estimates are a symptom. If the cause shows, name that.
        columns = read_columns(estimate=estimate, se=se)
        check_known(columns["estimate"], columns["se"])
        raise
    counts = None if weights is None else read_weights(weights, len(data), data.index)
    return data, check_known(data.estimate, data.se, counts)


def check_known(estimate: Array, se: Array, weights: Array | None = None) -> tuple[str, ...]:
    """Refuse SEs that are evidently a function of the estimates, and note a weaker sign of it."""
    found = relation(estimate, se, weights)
    if found.evident:
        raise InputError(
            f"se is a function of estimate (R² = {found.explained:.2f} on ranks), as it is for "
            "test scores, proportions and rates. Taking such SEs as known can lose half of the "
            f"spread of the true values. Say what the data are:\n{REMEDIES}"
        )
    if not found.suspect:
        return ()
    return (
        f"The SEs are related to the estimates (R² = {found.explained:.2f} on ranks), but were "
        "taken as known. If these are test scores, proportions or rates, "
        "fit them as Scores, Binomial or Poisson (--kind).",
    )


def relation(estimate: Array, se: Array, weights: Array | None = None) -> Relation:
    rows = even_sample(len(estimate), weights)
    estimate, se = estimate[rows], se[rows]
    usable = np.isfinite(estimate) & np.isfinite(se) & (se >= 0)
    estimate, se, count = estimate[usable], se[usable], int(usable.sum())
    if count < FEWEST_PERSONS or se.min() == se.max():
        return Relation()
    (place, distinct), (se_rank, _) = _ranks(estimate), _ranks(se)
    if distinct < 3:
        return Relation()

    # Pulling in both ends keeps a few wild rows, and SEs of 0, from deciding the spread.
    positive = np.sort(se[se > 0])
    wild = len(positive) // 40
    log_se = np.log(np.clip(se, positive[wild], positive[-1 - wild]))
    targets = np.array([se_rank, log_se - log_se.mean()])
    degree = min(max(min(distinct // 3, count // 8), 2), 8)
    basis = legvander(place, degree)
    products = targets @ basis
    fitted = np.vecdot(np.linalg.lstsq(basis.T @ basis, products.T)[0].T, products)
    total = np.vecdot(targets, targets)
    explained, left = min(fitted[0] / total[0], 1 - 1e-12), count - degree - 1
    return Relation(
        explained=float(explained),
        trend=float((place @ se_rank) ** 2 / (place @ place * total[0])),
        p_value=float(fdtrc(degree, left, explained / (1 - explained) * left / degree)),
        spread=float(np.sqrt(total[1] / count)),
        scatter=float(np.sqrt(max(total[1] - fitted[1], 0) / left)),
    )


def even_sample(length: int, weights: Array | None) -> Array:
    """The rows of an even sample of persons, the same as if weighted rows were repeated."""
    if weights is None:
        return _spread_out(length).astype(np.intp)
    weights = np.where(weights > 0, weights, 0.0)
    passed = np.cumsum(weights)
    if not weights.any():
        return np.empty(0, np.intp)
    return np.searchsorted(passed, person_marks(passed[-1], int(np.count_nonzero(weights))))


def person_marks(total_weight: float, n_positive: int) -> Array:
    """The running totals of weight at which `even_sample` takes a person."""
    # Weights that average under 1 are shares, not counts: each row is at least one person.
    persons = max(round(total_weight), n_positive)
    return (_spread_out(persons) + 0.5) * (total_weight / persons)


def _spread_out(count: int) -> Array:
    """Whole numbers below `count`, in irregular steps that no cycle in the rows can match."""
    steps = np.arange(min(count, MOST_PERSONS), dtype=float)
    if count <= MOST_PERSONS:
        return steps
    return np.floor((steps + (steps * 0.6180339887) % 1) * (count / MOST_PERSONS))


def _ranks(values: Array) -> tuple[Array, int]:
    """Mid-ranks from -1 to 1, and the number of distinct values."""
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((2 * np.cumsum(counts) - counts) / len(values) - 1)[which], len(counts)
