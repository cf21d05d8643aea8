"""Estimates that are as spread out as the true values, and an account of why means are not."""

from dataclasses import dataclass

import numpy as np

from gmodel.arrays import Array, Seed
from gmodel.errors import InputError
from gmodel.links import IDENTITY
from gmodel.posterior.persons import Persons
from gmodel.posterior.ranks.group import Group
from gmodel.posterior.ranks.ranks import SAME_RANK, standing, tied_in_order


@dataclass(frozen=True)
class Decomposition:
    """The variance of the group's true values, split by the law of total variance.

    Attributes
    ----------
    between : float
        The variance of the posterior means.
    within : float
        The mean posterior variance, by which the means fall short.
    observed : float
        The variance of the unshrunken estimates that are finite, for comparison.
    """

    between: float
    within: float
    observed: float

    @property
    def total(self) -> float:
        """The variance to expect of the true values."""
        return self.between + self.within

    @property
    def retained(self) -> float:
        """The share of that variance which the posterior means keep."""
        return self.between / self.total if self.total else 1.0


def decomposition(posterior: Persons) -> Decomposition:
    counts = posterior.group_counts()
    raw = posterior.observed()
    return Decomposition(
        _variance(posterior.mean, counts),
        _mean(posterior.sd**2, counts),
        _variance(raw, np.where(np.isfinite(raw), counts, 0)),
    )


def constrained(posterior: Persons) -> Array:
    counts, means, link = posterior.group_counts(), posterior.mean, posterior.link
    centre, between = _mean(means, counts), _variance(means, counts)
    within = _mean(posterior.sd**2, counts)
    if between <= 1e-24 * within + (1e-14 * centre) ** 2:
        return means.copy()  # nothing tells the persons apart
    stretched = centre + (means - centre) * np.sqrt(1 + within / between)
    if not ((stretched < link.low) | (stretched > link.high)).any():
        return stretched

    # The same least-squares problem within the scale's limits is solved by a clipped line.
    from scipy.optimize import least_squares

    sd = np.sqrt(between + within)
    scores = (means - centre) / np.sqrt(between)

    def line(terms: Array) -> Array:
        return np.clip(centre + sd * (terms[0] + terms[1] * scores), link.low, link.high)

    def gaps(terms: Array) -> list[float]:
        values = line(terms)
        return [(_mean(values, counts) - centre) / sd, np.sqrt(_variance(values, counts)) / sd - 1]

    return line(least_squares(gaps, [0.0, 1.0], xtol=1e-12, ftol=1e-12, gtol=1e-12).x)


def triple_goal(posterior: Persons, ties: str, rng: Seed) -> Array:
    if ties not in ("equal", "random"):
        raise InputError(f'ties is {ties!r}. Use "equal" or "random".')
    group = Group(posterior)
    position = standing(group)
    rows, tie = tied_in_order(position, np.flatnonzero(group.counts), SAME_RANK * group.persons)
    if ties == "random":
        rows = rows[np.lexsort([np.random.default_rng(rng).random(len(rows)), tie])]
        tie = np.arange(len(rows))
    sizes = np.bincount(tie, group.counts[rows])
    scores = np.full(len(posterior), np.nan)
    scores[rows] = group.count_below.places(np.cumsum(sizes) - sizes / 2).theta[tie]
    uncounted = group.counts == 0
    if uncounted.any():
        scores[uncounted] = np.interp(position[uncounted], position[rows], scores[rows])
    return group.link.report(scores)


def shrinkage(posterior: Persons) -> Array:
    prior_sd = posterior.draws.spread
    sd = posterior.unplaced().with_link(IDENTITY).sd
    return (sd / prior_sd) ** 2 if prior_sd else np.ones(len(sd))


def _mean(values: Array, counts: Array) -> float:
    return (
        float(counts @ np.where(counts > 0, values, 0) / counts.sum()) if counts.any() else np.nan
    )


def _variance(values: Array, counts: Array) -> float:
    """With divisor P - 1."""
    persons = counts.sum()
    correction = persons / (persons - 1) if persons > 1 + 1e-9 else 1.0
    return _mean((values - _mean(values, counts)) ** 2, counts) * float(correction)
