"""The k-th largest true value, who holds it, and who is among the top k (Rubin 1981).

Each follows from the number of persons above a value t, a sum of independent Bernoulli variables
given G. Its distribution comes from its characteristic function, with no simulation.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np

from gmodel.arrays import Array, chunks, frozen
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.posterior.persons import Persons
from gmodel.posterior.ranks.count_below import CountBelow
from gmodel.posterior.ranks.group import MOST_ROWS_EXACT, Group
from gmodel.posterior.ranks.linear_cdfs import LinearCDFs, Places
from gmodel.posterior.ranks.quantiles import CHUNK_EDGES
from gmodel.posterior.ranks.scenarios import scenarios

CELLS = 128
COARSE = 8  # cuts per step for the rows that have only a slight chance to be near the border
SLIGHT = 0.05
LEEWAY = 2.0  # lets an interpolated chance p be off by 0.4% of √(p(1 - p))

#: Persons are pooled by their chance of lying above t, on this grid.
_CHANCES = np.sin(np.linspace(0, np.pi / 2, 512)) ** 2
_VARIANCES = _CHANCES * (1 - _CHANCES)


@dataclass(frozen=True, eq=False)
class Extreme:
    """The k-th largest true value in a group.

    Attributes
    ----------
    value : Distribution
        Its posterior.
    holder : ndarray
        The chance that it belongs to each row. These add up to one.
    """

    value: Distribution
    holder: Array


def extreme(posterior: Persons, k: int, smallest: bool) -> Extreme:
    group = Group(posterior)
    k = _read_k(k, group, "k")
    k = round(group.persons) + 1 - k if smallest else k
    values, holder = [], np.zeros(len(posterior))
    for share, border in _borders(posterior, k):
        values.append((border.value(), np.array([share])))
        holder += share * border.chance(exactly=True) * group.counts
    value = CountBelow.of(values).distribution(group.link)
    return Extreme(value, frozen(holder / holder.sum()))


def chance_of_top(posterior: Persons, k: int | None, share: float | None, lowest: bool) -> Array:
    group = Group(posterior)
    if (k is None) == (share is None):
        raise InputError("Give either a number of persons or a share, such as k=10 or share=0.1.")
    if share is not None:
        if not 0 < share < 1:
            raise InputError(f"share is {share}. Give a share between 0 and 1, such as 0.1.")
        k = max(1, int(share * group.persons + 0.5))
    k = _read_k(k, group, "the number of persons")
    k = round(group.persons) - k if lowest else k
    chance = np.sum([weight * b.chance(exactly=False) for weight, b in _borders(posterior, k)], 0)
    return np.clip(1 - chance if lowest else chance, 0, 1)


@dataclass(frozen=True)
class OrderStatistic:
    """The stretch of θ in which the k-th largest value lies."""

    group: Group
    k: int

    def value(self) -> LinearCDFs:
        """The CDF of the k-th largest value: the chance that fewer than k persons lie above."""
        count_below, cuts = self.group.count_below, self._cuts
        first, last = np.searchsorted(count_below.knots, self._ends.theta[[0, -1]])
        near = slice(max(first - 1, 0), last + 1 if cuts[-1] < count_below.total else None)
        fewer = np.maximum.accumulate(self._table(exactly=False)[:, 0])
        # The value can be known far more closely than any one person's, so knots alone are too few.
        between = ~np.isin(self._ends.theta, count_below.knots[near])
        edges = np.sort(np.append(np.repeat(count_below.knots[near], 2), self._ends.theta[between]))
        below = np.interp(np.sort(np.append(count_below.mean[near], cuts[between])), cuts, fewer)
        below[0], below[-1] = 0, 1
        return LinearCDFs(edges[None], below[None])

    def chance(self, exactly: bool) -> Array:
        """For a person of each row, that exactly k - 1 others lie above, or at most that many."""
        table = self._table(exactly)

        def given(table: Array, above: Array) -> Array:
            left, fraction = _pool(above)
            left += np.arange(len(table)) * len(_CHANCES)
            return (1 - fraction) * table.take(left) + fraction * table.take(left + 1)

        coarse = _simpson(table.T).T.reshape(-1, COARSE // 2, len(_CHANCES)).mean(axis=1)

        def statistic(cdfs: LinearCDFs, own: int) -> Array:
            first, last = self._below(cdfs, 2 * CELLS).T
            chance = (not exactly) * (1 - last)
            slight = self._is_slight(cdfs, last - first)
            for rows in _batches(~slight, len(table)):
                below = self._below(cdfs.take(rows), 1)
                means = _simpson(given(table, own * (1 - below)))
                chance[rows] += np.vecdot(np.diff(below[:, ::2]), means)
            for rows in _batches(slight & (last > first), len(coarse)):
                below = self._below(cdfs.take(rows), COARSE)
                chance[rows] += np.vecdot(np.diff(below), given(coarse, own * (1 - below[:, 1:])))
            least = 1 / self.group.persons
            return np.array([LEEWAY * np.sqrt(np.abs(chance * (1 - chance)) + least**2), chance])

        return np.clip(self.group.summarise(statistic)[1], 0, 1)

    @cached_property
    def _reach(self) -> float:
        """How far the count can stray from its mean."""
        count_below = self.group.count_below
        widest = 6 * np.sqrt(min(self.k, count_below.total - self.k) + 1) + 12
        near = np.searchsorted(
            count_below.mean.ravel(), count_below.total - self.k + np.array([-1, 1]) * widest
        )
        around = slice(max(near[0] - 1, 0), near[1] + 1)
        variance = (
            count_below.variance.ravel()[around].max()
            + np.repeat(count_below.tied, 2)[around].max() / 4
        )
        return float(np.ceil(min(widest, 6 * np.sqrt(variance) + 6)))

    @cached_property
    def _cuts(self) -> Array:
        """The ends and middles of cells, nearly even in the expected number of persons below."""
        count_below = self.group.count_below
        low, high = np.clip(
            count_below.total - self.k + np.array([-1, 1]) * self._reach, 0, count_below.total
        )
        ends, step = np.linspace(low, high, CELLS + 1, retstep=True)
        # CDFs bend where an atom starts and ends, so a cell should end there too. So it should
        # around the k-th person, or a far-off neighbour's values would get a share of that cell.
        atoms = count_below.mean[np.diff(count_below.mean)[:, 0] > step].ravel()
        bends = np.append(count_below.total - self.k + np.array([0, 1]), atoms)
        bends = bends[(bends > low + step) & (bends < high - step)]
        ends[np.rint((bends - low) / step).astype(np.intp)] = bends
        return np.interp(np.arange(2 * CELLS + 1) / 2, np.arange(CELLS + 1), ends)

    @cached_property
    def _ends(self) -> Places:
        return self.group.count_below.places(self._cuts)

    def _below(self, cdfs: LinearCDFs, step: int) -> Array:
        """Each CDF at every `step`-th cut."""
        return cdfs.at(Places(*(values[::step] for values in self._ends)))

    def _is_slight(self, cdfs: LinearCDFs, mass: Array) -> Array:
        """Which of very many rows are so seldom here that they need not be followed closely."""
        many = len(self.group.counts) > MOST_ROWS_EXACT and len(cdfs.edges) > 1
        return many & (mass < SLIGHT)

    @cached_property
    def _persons_by_chance(self) -> tuple[Array, Array, Array]:
        """Persons by cut and by chance of lying above it, and the mean and variance of the rest."""
        persons, slight_persons = np.zeros((len(self._cuts), len(_CHANCES))), 0.0

        def add(target: Array, chance: Array, counts: Array) -> None:
            left, fraction = _pool(chance)
            left += np.arange(len(target)) * len(_CHANCES)
            for place, share in (left, 1 - fraction), (left + 1, fraction):
                np.add.at(target.ravel(), place.ravel(), (share * counts[:, None]).ravel())

        throughout = np.zeros((1, len(_CHANCES)))
        for cdfs, counts in self.group.weighted():
            ends = self._below(cdfs, 2 * CELLS)
            slight = self._is_slight(cdfs, ends[:, 1] - ends[:, 0])
            add(throughout, 1 - ends[slight, 1:], counts[slight])
            slight_persons += counts[slight] @ np.diff(ends[slight])[:, 0]
            for rows in _batches(~slight, len(self._cuts)):
                add(persons, 1 - self._below(cdfs.take(rows), 1), counts[rows])
        persons += throughout
        if slight_persons < 1e-9:
            return persons, 0 * self._cuts, 0 * self._cuts
        count_below = self.group.count_below
        mean = count_below.total - self._cuts - persons @ _CHANCES
        return persons, mean, count_below.variance_at(self._cuts) - persons @ _VARIANCES

    def _table(self, exactly: bool) -> Array:
        """P(k - 1 others lie above, or at most that), by cut and by one's own chance to do so."""
        (persons, mean, variance), half = self._persons_by_chance, 2 * int(self._reach) + 2
        size = 2 * half + 1
        angles = 2 * np.pi * np.arange(half + 1) / size
        least_variance = (persons @ _VARIANCES + variance).min()
        angles = angles[least_variance * (1 - np.cos(angles)) < 30]  # the rest have died out
        one = 1 + _CHANCES[:, None] * np.expm1(1j * angles)
        everyone = np.exp(
            persons @ np.log(np.abs(one))
            - np.outer(variance, 1 - np.cos(angles))
            + 1j * (persons @ np.angle(one) + np.outer(mean, np.sin(angles)))
        )
        wanted = self.k - 1 - np.arange(1 if exactly else half)
        kernel = np.exp(-1j * np.outer(angles, wanted)).sum(axis=1) * np.where(angles, 2, 1) / size
        return np.clip((everyone * kernel).view(float) @ (1 / one).conj().view(float).T, 0, 1)


def _borders(posterior: Persons, k: int) -> Iterator[tuple[float, OrderStatistic]]:
    persons = Group(posterior).persons
    level = np.clip(1 - (k - 0.5) / persons, 0.5 / persons, 1 - 0.5 / persons)
    levels = np.array([0.5, level**3, level, 1 - (1 - level) / 3])
    # Who is in a large top group hardly depends on G, though the very largest values do.
    crowded = min(k, persons - k) > 100
    most = 1 if crowded else int(np.clip(200 / np.sqrt(persons), 4, 64))
    for share, given in scenarios(posterior, most, levels):
        yield share, OrderStatistic(Group(given, tails=not crowded), k)


def _simpson(values: Array) -> Array:
    """The mean over each cell, from the values at its ends and its middle."""
    return (values[:, :-1:2] + 4 * values[:, 1::2] + values[:, 2::2]) / 6


def _batches(chosen: Array, cuts: int) -> Iterator[Array]:
    rows = np.flatnonzero(chosen)
    return (rows[part] for part in chunks(len(rows), CHUNK_EDGES // cuts))


def _pool(chance: Array) -> tuple[Array, Array]:
    """The point of `_CHANCES` at or below each chance, and the way on to the next."""
    chance, last = np.clip(chance, 0, 1), len(_CHANCES) - 1
    left = np.minimum((np.arcsin(np.sqrt(chance)) * (2 * last / np.pi)).astype(np.intp), last - 1)
    return left, (chance - _CHANCES[left]) / np.diff(_CHANCES)[left]


def _read_k(k: object, group: Group, name: str) -> int:
    group.require_persons()
    most = round(group.persons)
    if not isinstance(k, Real) or not 1 <= float(k) <= most or k % 1:
        raise InputError(f"{name} is {k}. Give a whole number from 1 to {most:,}.")
    return int(float(k))
