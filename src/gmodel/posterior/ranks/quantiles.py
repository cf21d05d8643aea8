"""Many posteriors that no likelihood can stand in for, each known by a few quantiles."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from gmodel.arrays import Array, chunks
from gmodel.data.cells import number_cells
from gmodel.posterior.persons import Persons
from gmodel.posterior.ranks.linear_cdfs import LinearCDFs

SKETCH_EDGES = 2**20  # in all, unless that leaves a row fewer than the least
CHUNK_EDGES = 2**16
FEWEST_IN_A_CELL = 6
# The size of a cell of like summaries: in SDs, in log SD, and in (median - mean) / SD.
MEAN_STEP, LOG_SD_STEP, SKEW_STEP = 0.2, 0.1, 0.02
NUDGE = 0.05


@dataclass(frozen=True)
class QuantileSummary:
    """Rows whose CDFs are all `below` (1, k) at their own `edges` (rows, k)."""

    rows: Array
    edges: Array
    below: Array

    def summarise(self, statistic: Callable[[LinearCDFs], Array]) -> Array:
        return np.hstack([statistic(cdfs) for _, cdfs in self._chunks()])

    def weighted(self, counts: Array) -> Iterator[tuple[LinearCDFs, Array]]:
        return ((cdfs, counts[rows]) for rows, cdfs in self._chunks())

    def reduced(self, counts: Array) -> tuple["QuantileSummary", Array]:
        return self, counts

    def _chunks(self) -> Iterator[tuple[slice, LinearCDFs]]:
        for rows in chunks(len(self.edges), CHUNK_EDGES // self.below.size):
            yield rows, LinearCDFs(self.edges[rows], self.below).placed(0.0, 1.0)


@dataclass(frozen=True)
class PooledQuantiles:
    """Rows in cells of like summaries. Each is its `cell`'s average, moved and stretched a little.

    `shift` is in SDs of that average, and `stretch` is relative to its `sd`.
    """

    rows: Array
    cell: Array
    shift: Array
    stretch: Array
    averages: QuantileSummary
    mean: Array
    sd: Array

    def summarise(self, statistic: Callable[[LinearCDFs], Array]) -> Array:
        edges, below = self.averages.edges, self.averages.below
        changes = 0, self.sd[:, None], -self.sd[:, None], edges - self.mean[:, None]
        middle, higher, lower, wider = (
            QuantileSummary(self.averages.rows, edges + NUDGE * change, below).summarise(statistic)
            for change in changes
        )
        terms = zip(middle, (higher - lower) / (2 * NUDGE), (wider - middle) / NUDGE, strict=True)
        cell = self.cell
        return np.array(
            [a[cell] + b[cell] * self.shift + c[cell] * self.stretch for a, b, c in terms]
        )

    def reduced(self, counts: Array) -> tuple[QuantileSummary, Array]:
        """The cells, with the mean and the variance that their weighted rows have together."""
        persons = np.bincount(self.cell, counts)
        kept = persons > 0
        shift, square = (
            np.bincount(self.cell, counts * values)[kept] / persons[kept]
            for values in (self.shift, self.shift**2 + (1 + self.stretch) ** 2)
        )
        mean, stretch = self.mean[kept, None], np.sqrt(square - shift**2)[:, None]
        edges = (
            mean + (shift * self.sd[kept])[:, None] + stretch * (self.averages.edges[kept] - mean)
        )
        return QuantileSummary(np.flatnonzero(kept), edges, self.averages.below), persons[kept]


def by_quantiles(
    persons: Persons, places: Array, fewest_edges: int
) -> Iterator[QuantileSummary | PooledQuantiles]:
    """For persons on the working scale, who are at these `places` in their group."""
    size = int(np.clip(SKETCH_EDGES // len(persons), fewest_edges, 96))
    scores = np.linspace(-1, 1, size) * min(np.sqrt(size), 6.0)
    below = np.concatenate([[0], ndtr(scores[1:-1]), [1]])
    # Straight lines between quantiles add variance, which drawing them in takes out again.
    variance = np.diff(below) @ ((scores[1:] + scores[:-1]) ** 2 / 4 + np.diff(scores) ** 2 / 12)
    edges = persons.quantiles(ndtr(scores / np.sqrt(variance))[None])
    np.maximum.accumulate(edges, out=edges)

    weights = np.convolve(np.diff(below), [0.5, 0.5])
    mean = weights @ edges
    sd = np.sqrt(
        sum(weight * (edge - mean) ** 2 for weight, edge in zip(weights, edges, strict=True))
    )
    skew = (edges[size // 2] + edges[(size - 1) // 2]) / 2 - mean
    rows, cell = _crowds(mean, sd, skew)
    if len(rows):
        sizes = np.bincount(cell)
        averages = np.array([np.bincount(cell, edge[rows]) / sizes for edge in edges])
        centre = weights @ averages
        width = np.sqrt(weights @ (averages - centre) ** 2)
        shift, stretch = (mean[rows] - centre[cell]) / width[cell], sd[rows] / width[cell] - 1
        cells = QuantileSummary(np.arange(len(sizes)), averages.T, below[None])
        yield PooledQuantiles(places[rows], cell, shift, stretch, cells, centre, width)
    if len(rows) < len(mean):
        rest = np.delete(np.arange(len(mean)), rows)
        rest = rest[np.argsort(mean[rest])]  # neighbours in turn make look-ups several times faster
        yield QuantileSummary(places[rest], edges.T[rest], below[None])


def _crowds(mean: Array, sd: Array, skew: Array) -> tuple[Array, Array]:
    """The rows that share a cell with enough others, and the number of each one's cell."""
    rows = np.flatnonzero(sd > 1e-9 * np.abs(mean))
    if not len(rows):
        return rows, rows
    mean, sd = mean[rows], sd[rows]
    layer = np.rint(np.log(sd / sd[0]) / LOG_SD_STEP)
    place = np.rint((mean - mean[0]) / (MEAN_STEP * sd[0] * np.exp(layer * LOG_SD_STEP)))
    cell, _ = number_cells([layer, np.rint(skew[rows] / sd / SKEW_STEP), place])
    full = np.bincount(cell) >= FEWEST_IN_A_CELL
    return rows[full[cell]], (np.cumsum(full) - 1)[cell[full[cell]]]
