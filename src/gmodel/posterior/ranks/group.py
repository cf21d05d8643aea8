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
from gmodel.posterior.marginals import Marginals
from gmodel.posterior.persons import Block
from gmodel.posterior.ranks.count_below import CountBelow
from gmodel.posterior.ranks.linear_cdfs import LinearCDFs
from gmodel.posterior.ranks.quantiles import PooledQuantiles, QuantileSummary, sketches

#: Takes ogives and returns (results, rows). The first result is the yardstick for interpolation.
Statistic = Callable[[LinearCDFs], Array]

MOST_ROWS_EXACT = 3000
MOST_PLACES = 64  # distinct locations and scales that are each worth pooling on their own
FEWEST_TO_POOL = 10_000  # rows of like precision, times their width over the grid's spacing


@dataclass(frozen=True)
class Pooled:
    """Rows that share one location and scale, so that similar ones can stand in for each other."""

    block: Block
    location: float = 0.0
    scale: float = 1.0

    @property
    def rows(self) -> Array:
        return self.block.rows

    def summarise(self, statistic: Statistic) -> Array:
        return self.block.summarise(lambda pieces: statistic(self._placed(LinearCDFs.of(pieces))))

    def weighted(self, counts: Array) -> Iterator[tuple[LinearCDFs, Array]]:
        for rows, pieces in self.block.pieces():
            yield self._placed(LinearCDFs.of(pieces)), counts[rows]

    def reduced(self, counts: Array) -> tuple["Pooled", Array]:
        """Fewer weighted rows with the same sums."""
        if len(counts) <= MOST_ROWS_EXACT:
            return self, counts
        data, counts = compressed(Sample(self.block.data, counts))
        return replace(self, block=Block(np.arange(len(data)), data, self.block.draws)), counts

    def _placed(self, ogives: LinearCDFs) -> LinearCDFs:
        moved = (self.location, self.scale) != (0, 1)
        return ogives.placed(self.location, self.scale) if moved else ogives


@dataclass(frozen=True)
class Group:
    """Persons whose true values are taken as independent, each with its own posterior."""

    posterior: Marginals
    #: Whether far tails matter, as they do to the largest of many values.
    tails: bool = False

    @property
    def link(self) -> Link:
        return self.posterior.blocks[0].draws.domain.link

    @cached_property
    def counts(self) -> Array:
        return counted(self.posterior)

    @cached_property
    def persons(self) -> float:
        return float(self.counts.sum())

    def weighted(self) -> Iterator[tuple[LinearCDFs, Array]]:
        """LinearCDFs that stand for the whole group, and how many persons each stands for."""
        for part, counts in self._reduced:
            yield from part.weighted(counts)

    @cached_property
    def tally(self) -> CountBelow:
        return CountBelow.of(self.weighted())

    def summarise(self, statistic: Callable[[LinearCDFs, int], Array]) -> Array:
        """statistic(ogives, own) for every row. `own` is 1 for a member and 0 for a newcomer."""
        results = self._summarise(lambda ogives: statistic(ogives, 1))
        newcomers = ~np.isnan(results[0]) & (self.counts < 1)
        if newcomers.any():
            outside = Group(subset(self.posterior, newcomers), self.tails)
            results[:, newcomers] = outside._summarise(lambda o: statistic(o, 0))[:, newcomers]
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
        return [part for block in self.posterior.blocks for part in self._split(block)]

    def _split(self, block: Block) -> Iterator[Pooled | QuantileSummary | PooledQuantiles]:
        if len(block.rows) <= MOST_ROWS_EXACT:
            yield Pooled(block)
            return
        places = None if _is_irregular(block) else by_place(block)
        if places is None:
            yield from sketches(on_working_scale(block), 28 if self.tails else 10)
        for part, location, scale in places or []:
            alone = _stand_alone(part)
            if alone.any():
                chosen = on_working_scale(part.take(alone))
                placed = (np.full(len(chosen.rows), v) for v in (location, scale))
                yield from sketches(Block(chosen.rows, chosen.data, chosen.draws, *placed), 8)
            if not alone.all():
                yield Pooled(part.take(~alone) if alone.any() else part, location, scale)


def counted(posterior: Marginals) -> Array:
    """How many persons each row stands for, with 0 for a missing row."""
    counts = np.zeros(len(posterior))
    for block in posterior.blocks:
        counts[block.rows] = posterior.counts[block.rows]
    if not counts.any():
        raise InputError("Every weight is 0, so there is no group. Give some row a weight.")
    return counts


def subset(posterior: Marginals, chosen: Array) -> Marginals:
    """The same posterior, with only the chosen rows present."""
    blocks = (block.take(here) for block in posterior.blocks if (here := chosen[block.rows]).any())
    return replace(posterior, blocks=tuple(blocks))


def on_working_scale(block: Block) -> Block:
    """The same block, with results left on the scale where G is smooth."""
    domain = replace(block.draws.domain, link=IDENTITY)
    return replace(block, draws=replace(block.draws, domain=domain))


def by_place(block: Block) -> list[tuple[Block, float, float]] | None:
    """Unplaced blocks with their one location and scale, unless there would be too many."""
    if block.location is None or block.scale is None:
        return [(block, 0.0, 1.0)]
    place = block.location + 1j * block.scale
    if len(np.unique(place[:: 1 + len(place) // 4096])) > MOST_PLACES:
        return None
    distinct, which = np.unique(place, return_inverse=True)
    if len(distinct) > MOST_PLACES:
        return None
    bare = replace(block, location=None, scale=None)
    return [(bare.take(which == k), at.real, at.imag) for k, at in enumerate(distinct)]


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


def _is_irregular(block: Block) -> bool:
    """Whether results cannot be interpolated from the data, but can from smooth posteriors."""
    draws = block.draws
    on_atoms = draws.average[len(draws.domain.nodes) :].sum()
    return on_atoms < 0.01 and not block.data.has_coordinates


def _stand_alone(block: Block) -> Array:
    """Rows too precise to be pooled with the few others like them without blurring their ranks."""
    domain = block.draws.domain
    centre, width = block.data.approximation()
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
