"""The persons of a posterior as one group: sums over them, and statistics of each among them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmodel.arrays import TINY, Array
from gmodel.data.base import LOG_SCALE_STEP, Sample
from gmodel.data.compression import compress
from gmodel.errors import InputError
from gmodel.links import IDENTITY, Link
from gmodel.posterior.persons import Persons
from gmodel.posterior.ranks.count_below import CountBelow
from gmodel.posterior.ranks.linear_cdfs import LinearCDFs
from gmodel.posterior.ranks.quantiles import PooledQuantiles, QuantileSummary, by_quantiles

#: Takes cdfs and returns (results, rows). The first result is the unit for errors.
Statistic = Callable[[LinearCDFs], Array]

MOST_ROWS_EXACT = 3000
FEWEST_TO_POOL = 10_000  # rows of like precision, times their width over the grid's spacing


@dataclass(frozen=True)
class Pooled:
    """Rows that share one location and scale, so that similar ones can stand in for each other."""

    rows: Array
    persons: Persons
    location: float = 0.0
    scale: float = 1.0

    def summarise(self, statistic: Statistic) -> Array:
        return self.persons.summarise(lambda u: statistic(self._placed(LinearCDFs.of(u))))

    def weighted(self, counts: Array) -> Iterator[tuple[LinearCDFs, Array]]:
        for rows, densities in self.persons.densities():
            yield self._placed(LinearCDFs.of(densities)), counts[rows]

    def reduced(self, counts: Array) -> tuple["Pooled", Array]:
        """Fewer weighted rows with the same sums."""
        if len(counts) <= MOST_ROWS_EXACT:
            return self, counts
        data, counts = compressed(Sample(self.persons.data, counts))
        return replace(self, persons=Persons.of(data, self.persons.draws)), counts

    def _placed(self, cdfs: LinearCDFs) -> LinearCDFs:
        moved = (self.location, self.scale) != (0, 1)
        return cdfs.placed(self.location, self.scale) if moved else cdfs


@dataclass(frozen=True)
class Group:
    """Persons whose true values are taken as independent, each with its own posterior."""

    posterior: Persons
    #: Whether far tails matter, as they do to the largest of many values.
    tails: bool = False

    @property
    def link(self) -> Link:
        return self.posterior.link

    @cached_property
    def counts(self) -> Array:
        return self.posterior.group_counts()

    @cached_property
    def persons(self) -> float:
        return float(self.counts.sum())

    def weighted(self) -> Iterator[tuple[LinearCDFs, Array]]:
        """LinearCDFs that stand for the whole group, and how many persons each stands for."""
        for part, counts in self._reduced:
            yield from part.weighted(counts)

    @cached_property
    def count_below(self) -> CountBelow:
        return CountBelow.of(self.weighted())

    def summarise(self, statistic: Callable[[LinearCDFs, int], Array]) -> Array:
        """statistic(cdfs, own) for every row. `own` is 1 for a member and 0 for a newcomer."""
        results = self._summarise(lambda cdfs: statistic(cdfs, 1))
        if (newcomers := self.counts < 1).any():
            outside = Group(self.posterior.take(newcomers), self.tails)
            results[:, newcomers] = outside._summarise(lambda cdfs: statistic(cdfs, 0))
        return results

    def require_persons(self) -> None:
        if self.persons < np.count_nonzero(self.counts) / 2:
            raise InputError(
                f"Ranks count persons, but the weights add up to only {self.persons:g}. "
                "Rescale them, so that they add up to the size of the group."
            )

    def _summarise(self, statistic: Statistic) -> Array:
        parts = [part.summarise(statistic) for part in self._parts]
        if isinstance(self._parts[0], Pooled) and parts[0].shape[1] == len(self.posterior):
            return parts[0]
        results = np.full((len(parts[0]), len(self.posterior)), np.nan)
        for part, values in zip(self._parts, parts, strict=True):
            results[:, part.rows] = values
        return results

    @cached_property
    def _reduced(self) -> list[tuple[Pooled | QuantileSummary, Array]]:
        return [
            part.reduced(counts) for part in self._parts if (counts := self.counts[part.rows]).any()
        ]

    @cached_property
    def _parts(self) -> list[Pooled | QuantileSummary | PooledQuantiles]:
        persons, everyone = self.posterior, np.arange(len(self.posterior))
        if len(persons) <= MOST_ROWS_EXACT:
            return [Pooled(everyone, persons)]
        sets = None if _is_irregular(persons) else _by_place(persons)
        if sets is None:
            return list(
                by_quantiles(persons.with_link(IDENTITY), everyone, 28 if self.tails else 10)
            )
        parts: list[Pooled | QuantileSummary | PooledQuantiles] = []
        for part in sets:
            alone = _stand_alone(part.persons)
            if alone.any():
                rows = part.rows[alone]
                parts += by_quantiles(persons.take(rows).with_link(IDENTITY), rows, 8)
                part = replace(part, rows=part.rows[~alone], persons=part.persons.take(~alone))
            parts += [part] * bool(len(part.rows))
        return parts


def _by_place(persons: Persons) -> list[Pooled] | None:
    if (sets := persons.by_place()) is None:
        return None
    if (location := persons.location) is None or (scale := persons.scale) is None:
        return [Pooled(sets[0], persons)]
    return [Pooled(r, persons.unplaced().take(r), location[r[0]], scale[r[0]]) for r in sets]


def compressed(sample: Sample) -> Sample:
    """Few weighted rows for many, keeping those that say nothing, which still count as persons."""
    silent = np.isinf(sample.data.approximation()[1])
    if not silent.any() or not sample.data.has_coordinates:
        return compress(sample)
    blank = Sample(sample.data.take(np.flatnonzero(silent)[:1]), sample.weights[silent].sum()[None])
    if not sample.weights[~silent].any():
        return blank
    data, weights = compress(sample.take(~silent))
    columns = {k: np.concatenate([v, blank.data.columns[k]]) for k, v in data.columns.items()}
    return Sample(data.with_columns(**columns), np.append(weights, blank.weights))


def _is_irregular(persons: Persons) -> bool:
    """Whether results cannot be interpolated from the data, but can from smooth posteriors."""
    draws = persons.draws
    on_atoms = draws.average[len(draws.domain.nodes) :].sum()
    return on_atoms < 0.01 and not persons.data.has_coordinates


def _stand_alone(persons: Persons) -> Array:
    """Rows too precise to be pooled with the few others like them without blurring their ranks."""
    domain = persons.draws.domain
    centre, width = persons.data.approximation()
    alone = width == 0
    if not domain.nodes.size:
        return alone
    narrow = np.flatnonzero(width < 1.25 * np.diff(domain.nodes).max())
    if len(narrow):
        narrow = narrow[width[narrow] < 1.25 * domain.spacing(centre[narrow])]
        ratio = np.maximum(width[narrow] / np.median(np.diff(domain.nodes)), TINY)
        layer = (np.log(ratio.max(initial=1) / ratio) / LOG_SCALE_STEP).astype(np.intp)
        alone[narrow] = np.bincount(layer)[layer] * ratio < FEWEST_TO_POOL
    # A few quantiles cannot say how much of a posterior lies on an atom.
    if domain.atoms.size:
        rows = np.flatnonzero(alone & (width > 0))
        near = [np.searchsorted(domain.atoms, centre[rows] + z * width[rows]) for z in (-6, 6)]
        alone[rows[near[0] < near[1]]] = False
    return alone
