"""Each person's rank among the true values (Laird and Louis 1989). 1 is the lowest.

Given θᵢ = t, the rank is 1 plus a sum of independent Bernoulli variables, one for each other
person, with mean Σ H(t) and variance Σ H(t)(1 - H(t)) over their posterior CDFs H.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from gmodel.arrays import Array
from gmodel.data.columns import tail_of
from gmodel.distribution.densities import locate, pick
from gmodel.posterior.persons import Persons
from gmodel.posterior.ranks.count_below import CountBelow
from gmodel.posterior.ranks.group import Group
from gmodel.posterior.ranks.linear_cdfs import LinearCDFs
from gmodel.posterior.ranks.scenarios import scenarios, shared_variance

MOST_PERSONS_EXACT = 100
SAME_RANK = 1e-11  # of the group's size: expected ranks closer than this differ only by rounding
LEEWAY = 10  # an error unit of this many SDs lets interpolated ranks be off by 2% of one SD

_ANGLES = np.linspace(0, np.pi / 2, 6)
_GAUSS = 0.5 + np.array([-1, 1]) / np.sqrt(12)
_BULK = ndtr(np.linspace(-2, 2, 9))


@dataclass(frozen=True)
class SharedVariance:
    """How the uncertainty in G moves the imprecise persons of a large group, all together.

    A person follows a shift in G in proportion to their posterior variance, so one of the usual
    precision keeps their rank. The rank of a more precise one varies, as the others move past.
    """

    theta: Array
    variance: Array
    usual: float

    @classmethod
    def of(cls, group: Group) -> "SharedVariance":
        theta = group.count_below.places(
            group.count_below.total * ndtr(np.linspace(-3.5, 3.5, 29))
        ).theta
        if len(group.posterior.draws) == 1:
            return cls(theta, 0 * theta, 0.0)
        return cls(theta, shared_variance(group.posterior, theta), group.count_below.mean_sd**2)

    def added_to(self, cdfs: LinearCDFs) -> Array | float:
        """The variance that this adds to the rank in each slice."""
        if not self.usual:
            return 0.0
        lag = np.maximum(1 - cdfs.variance() / self.usual, 0)[:, None]
        return lag**2 * np.interp(cdfs.edges[:, 1:], self.theta, self.variance, 0, 0)


def rank_columns(posterior: Persons, level: float) -> dict[str, Array]:
    tail = tail_of(level)
    group = Group(posterior)
    group.require_persons()
    size = np.where(group.counts < 1, group.persons + 1, group.persons)
    if _is_small(group):
        expected, sd, low, high = _from_chances(rank_chances(posterior), tail)
    else:
        shared = SharedVariance.of(group)
        _, expected, sd, low, high = group.summarise(
            lambda cdfs, own: _summary(cdfs, own, group.count_below, shared, tail)
        )
        expected, sd = np.clip(expected, 1, size), np.maximum(sd, 0)
        low, high = (np.clip(np.rint(end), 1, np.ceil(size)) for end in (low, high))
    percentile = 100 * (expected - 0.5) / size
    return {"expected": expected, "sd": sd, "low": low, "high": high, "percentile": percentile}


def standing(group: Group) -> Array:
    """The expected number of persons below, counting half of oneself: the order of the ranks."""
    if _is_small(group):
        expected = _from_chances(rank_chances(group.posterior), 0.5)[0]
        return expected - np.where(group.counts < 1, 1, 0.5)

    def statistic(cdfs: LinearCDFs, own: int) -> Array:
        count, average, *_ = group.count_below.over(cdfs.edges)
        mean, sd = _moments(np.diff(cdfs.below), average, count[1] - count[0], 0.0)
        return np.array([LEEWAY * sd, mean])

    return group.summarise(statistic)[1]


def tied_in_order(values: Array, rows: Array, margin: float) -> tuple[Array, Array]:
    """The rows from the lowest value up, and for each the number of its set of equal values."""
    rows = rows[np.argsort(values[rows])]
    return rows, np.cumsum(np.diff(values[rows], prepend=-np.inf) > margin) - 1


def rank_chances(posterior: Persons) -> Array:
    """P(rank = r) for r = 1, 2, ... in a small group, shape (ranks, rows), with G uncertain."""
    most = int(np.clip(1000 / Group(posterior).persons, 10, 40))
    return np.sum(
        [share * _chances(Group(given)) for share, given in scenarios(posterior, most, _BULK)], 0
    )


def _is_small(group: Group) -> bool:
    few = group.persons <= MOST_PERSONS_EXACT and len(group.counts) <= 10 * MOST_PERSONS_EXACT
    return few and not (group.counts % 1).any()


def _chances(group: Group) -> Array:
    """Exactly, from the characteristic function of the number of persons below."""
    persons, count_below = round(group.persons), group.count_below
    # On the axis of the expected count no CDF is steep, so even cells resolve every person.
    cuts = np.linspace(0, count_below.total, max(2, 128 // persons) * persons + 1)
    atoms = count_below.mean[np.diff(count_below.mean)[:, 0] > 1e-9]
    cuts = np.union1d(cuts, atoms) if len(atoms) <= 500 else cuts
    ends = count_below.places(cuts)
    inner = count_below.places((cuts[:-1, None] + np.diff(cuts)[:, None] * _GAUSS).ravel())
    size = persons + 1 + persons % 2  # odd, so that no factor below is 0
    turn = np.exp(-2j * np.pi * np.arange(size // 2 + 1) / size) - 1

    everyone = np.ones((len(inner.theta), len(turn)), complex)
    for cdfs, counts in group.weighted():
        for below, count in zip(cdfs.at(inner), counts, strict=True):
            everyone *= (1 + below[:, None] * turn) ** int(count)

    def statistic(cdfs: LinearCDFs, own: int) -> Array:
        cumulative = cdfs.at(ends)
        cumulative[:, 0], cumulative[:, -1] = 0, 1
        masses = np.repeat(np.diff(cumulative) / 2, 2, axis=1)
        transforms = [
            mass @ (everyone / (1 + own * below[:, None] * turn))
            for mass, below in zip(masses, cdfs.at(inner), strict=True)
        ]
        chances = np.fft.irfft(transforms, size).T
        return np.where(chances > 1e-13, chances, 0)

    return group.summarise(statistic)


def _from_chances(chances: Array, tail: float) -> Array:
    ranks = np.arange(1, len(chances) + 1)
    chances = chances / chances.sum(axis=0)
    expected = ranks @ chances
    sd = np.sqrt(((ranks[:, None] - expected) ** 2 * chances).sum(axis=0))
    cumulative = chances.cumsum(axis=0)
    low, high = (1 + (cumulative < level).sum(axis=0) for level in (tail + 1e-9, 1 - tail - 1e-9))
    return np.array([expected, sd, low, high])


def _summary(
    cdfs: LinearCDFs, own: int, count_below: CountBelow, shared: SharedVariance, tail: float
) -> Array:
    """The unit for errors, and the rank's mean, SD and two quantiles."""
    below, mass = cdfs.below, np.diff(cdfs.below)
    ends = np.stack([below[:, :-1], below[:, 1:]])
    count, average, variance, tied = count_below.over(cdfs.edges)
    rank = count + (1 - own * ends)
    variance = variance - own * ends * (1 - ends) + shared.added_to(cdfs)
    tied = np.maximum(tied - own * mass**2, 0)
    average = average + 1 - own * (ends[0] + ends[1]) / 2
    noise = (variance[0] + variance[1]) / 2 + tied / 6
    mean, sd = _moments(mass, average, rank[1] - rank[0], noise)

    # The rank varies with the person's own value and with the others'. With each on the scale of
    # a normal score, a quantile is the most extreme rank on the circle of that quantile's radius.
    limits = []
    for side in -1, 1:
        radius = -side * ndtri(tail)
        cell, fraction = locate(below, ndtr(radius * np.cos(_ANGLES))[None])
        centre, noise = (
            (1 - fraction) * pick(first, cell) + fraction * pick(last, cell)
            for first, last in (rank, variance)
        )
        noise = noise + pick(tied, cell) * fraction * (1 - fraction)
        reach = centre + radius * np.sin(_ANGLES) * np.sqrt(np.maximum(noise, 0))
        limits.append(side * (side * reach).max(axis=1))
    return np.array([LEEWAY * sd, mean, sd, *limits])


def _moments(mass: Array, middle: Array, rise: Array, noise: Array | float) -> tuple[Array, Array]:
    """The mean and SD of what rises evenly about `middle` over each slice, plus noise."""
    mean, within = np.vecdot(mass, middle), noise + rise**2 / 12
    return mean, np.sqrt(np.maximum(np.vecdot(mass, (middle - mean[:, None]) ** 2 + within), 0))
