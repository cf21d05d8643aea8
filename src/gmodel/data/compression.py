"""Replacing many rows by a few weighted ones that give the same fit.

Two passes, each of which merges by addition over any split of the rows. `Outline` fixes the
cells. `Moments` keeps the weight, mean and covariance of the rows in each cell, and stands in for
them by a few rows with the same three, so the error is of third order in the size of a cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, product

import numpy as np

from gmodel.arrays import TINY, Array, chunks
from gmodel.data.base import Coordinates, Data, Sample
from gmodel.data.cells import CHUNK_ROWS, Lattice, number_cells

OUTLINE_ROWS = 1024
SHARPEST = 1e-7  # the least width of a likelihood in a fit, relative to the spread of the rows
# Rows in a cell that is wide for them get this share of its width as their own, since one precise
# row that stood for many distinct ones would look like a point mass.
BLUR = 0.25
SPIKE_SHARE = 0.002  # less of the weight than this is not looked at for a point mass


def compress(sample: Sample) -> Sample:
    data, weights = sample
    if not data.has_coordinates:
        return data.pooled(weights)
    parts = [sample.take(rows) for rows in chunks(len(data), CHUNK_ROWS)]
    parts = [part for part in parts if part.weights.any()]
    lattice = Outline.merge([Outline.of(part) for part in parts]).lattice()
    return Moments.merge([Moments.of(part, lattice) for part in parts]).sample(data)


def coarsen(sample: Sample, nodes: Array) -> Sample:
    """Pool rows that are closer together than a density on these nodes can tell apart."""
    if not sample.data.has_coordinates:
        return sample
    sample = _counted(sample)
    position, log_scale = _coordinates(sample.data).axes[:2]
    cell, along = np.divmod(np.interp(position, nodes, np.arange(len(nodes))), 1)
    cell = np.minimum(cell.astype(int), len(nodes) - 2)
    gap = np.diff(nodes)[cell]
    # Precise rows that crowd one spot between two nodes may mark a point mass, and stay apart.
    weights = sample.weights * (log_scale < np.log(gap / 4))
    total, first, second = (np.bincount(cell, weights * along**power) for power in range(3))
    crowded = (second * total - first**2 < 0.06 * total**2) & (
        total > SPIKE_SHARE * sample.weights.sum() + 30
    )
    floor = np.where(crowded[cell], 0, gap)
    lattice = replace(Outline.of(sample).lattice(), floor=lambda position: floor)
    return Moments.of(sample, lattice).sample(sample.data)


def least_width(data: Data) -> Array:
    """For each row, the width below which its likelihood counts as exact."""
    centre, scale = data.approximation()
    places = [round((len(centre) - 1) * level) for level in (0.25, 0.5, 0.75)]
    low, middle, high = np.partition(centre, places)[places]
    spread = (high - low) or np.median(scale) or np.ptp(centre) or abs(middle) or 1.0
    return np.maximum(SHARPEST * spread, 1e-12 * np.abs(centre))


def exact_ties(sample: Sample) -> tuple[Array, Array, Array]:
    """The exact rows, their values, and for each how many persons share that value."""
    centre, scale = sample.data.approximation()
    rows = np.flatnonzero(scale <= 2 * least_width(sample.data))
    value = np.unique(centre[rows], return_inverse=True)[1]
    return rows, centre[rows], np.bincount(value, sample.weights[rows])[value]


def without_exact_rows(sample: Sample) -> Sample:
    """Give exact values a negligible width, so that they have a likelihood like any other."""
    scale, least = sample.data.approximation()[1], least_width(sample.data)
    if (scale >= least).all() or not sample.data.has_coordinates:
        return sample
    (position, log_scale, *others), key = _coordinates(sample.data)
    widened = Coordinates([position, np.maximum(log_scale, np.log(least)), *others], key)
    return Sample(sample.data.at(widened), sample.weights)


@dataclass(frozen=True)
class Outline:
    """The first pass: the most precise row, and a scatter (2, rows) of positions and log scales."""

    anchor: tuple[float, float]
    scatter: Array

    @classmethod
    def of(cls, sample: Sample) -> "Outline":
        position, log_scale = _coordinates(_counted(sample).data).axes[:2]
        scatter = _scatter(position, log_scale)
        log_scale = np.where(log_scale > np.log(TINY) + 1, log_scale, np.inf)  # skip exact rows
        least = log_scale.min()
        return cls((least, position[log_scale == least].min()), scatter)

    @classmethod
    def merge(cls, parts: Sequence["Outline"]) -> "Outline":
        scatter = _scatter(*np.hstack([part.scatter for part in parts]))
        return cls(min(part.anchor for part in parts), scatter)

    def lattice(self) -> Lattice:
        log_scale, origin = self.anchor
        log_scale = log_scale if np.isfinite(log_scale) else 0.0
        floor, middle = self._floor(), float(np.median(self.scatter[0]))
        if abs(origin - middle) > 1e9 * max(floor, np.exp(log_scale)):
            origin = middle  # so far an anchor would cost the other rows their digits
        return Lattice(origin, log_scale, lambda position: floor)

    def _floor(self) -> float:
        """A cell width that splits the rows narrower than it into a few thousand cells."""
        positions, log_scales = self.scatter
        if log_scales.min() > np.log(2 * np.ptp(positions) / OUTLINE_ROWS + TINY):
            return 0.0  # no row is narrower than the widest that it could be
        floor = np.inf
        for _ in range(3):
            gaps = np.diff(np.unique(positions[log_scales < np.log(floor)]))
            if len(gaps) < OUTLINE_ROWS / 32:
                return 0.0
            # A typical gap reflects the spread within clusters, whatever lies between them.
            floor = min(floor, float(np.median(gaps)) * len(gaps) / OUTLINE_ROWS)
        return floor


@dataclass(frozen=True)
class Moments:
    """The second pass: weight (cells,), mean (axes, cells) and covariance (axes, axes, cells)."""

    names: list[Array]
    keyed: bool
    weight: Array
    mean: Array
    covariance: Array

    @classmethod
    def of(cls, sample: Sample, lattice: Lattice) -> "Moments":
        data, weights = _counted(sample)
        coordinates = _coordinates(data)
        keyed = coordinates.key is not None
        if np.any(floor := lattice.floor(coordinates.axes[0])):
            coordinates.axes[1] = np.maximum(coordinates.axes[1], np.log(BLUR * floor + TINY))
        return cls._pool(lattice.locate(coordinates), keyed, weights, coordinates.axes)

    @classmethod
    def merge(cls, parts: Sequence["Moments"]) -> "Moments":
        if len(parts) == 1:
            return parts[0]
        names = [np.concatenate(name) for name in zip(*(p.names for p in parts), strict=True)]
        weight, mean, covariance = (
            np.concatenate([getattr(part, field) for part in parts], axis=-1)
            for field in ("weight", "mean", "covariance")
        )
        return cls._pool(names, parts[0].keyed, weight, list(mean), covariance)

    @classmethod
    def _pool(
        cls,
        names: list[Array],
        keyed: bool,
        weights: Array,
        axes: list[Array],
        within: Array | None = None,
    ) -> "Moments":
        cell, member = number_cells(names)
        weight = np.bincount(cell, weights)
        # Offsets from a member of the cell keep their digits under any shift of the data.
        offsets = [axis - axis[member][cell] for axis in axes]
        weighted = [weights * offset for offset in offsets]
        shift = np.array([np.bincount(cell, values) for values in weighted]) / weight
        covariance = np.empty((len(axes), len(axes), len(weight)))
        for i, j in combinations_with_replacement(range(len(axes)), 2):
            products = weighted[i] * offsets[j]
            if within is not None:
                products += weights * within[i, j]
            second = np.bincount(cell, products) / weight
            covariance[i, j] = covariance[j, i] = second - shift[i] * shift[j]
        mean = np.array([axis[member] for axis in axes]) + shift
        return cls([name[member] for name in names], keyed, weight, mean, covariance)

    def sample(self, kind: Data) -> Sample:
        """Rows at mean ± each column of the Cholesky factor, in every combination of signs."""
        factor = _cholesky(self.covariance)
        varies = np.einsum("iic->ic", factor) > 0
        cells, points = [], []
        for signs in np.array(list(product((1, -1), repeat=len(factor)))):
            needed = np.flatnonzero(varies[signs < 0].all(axis=0))
            cells.append(needed)
            points.append(self.mean[:, needed] + np.einsum("ijc,j->ic", factor[..., needed], signs))
        cell, axes = np.concatenate(cells), list(np.concatenate(points, axis=1))
        data = kind.at(Coordinates(axes, self.names[-1][cell] if self.keyed else None))
        return Sample(data, (self.weight / 2.0 ** varies.sum(axis=0))[cell])


def _cholesky(covariance: Array) -> Array:
    """Factors of many small matrices that may be singular, which LAPACK refuses."""
    left, factor = covariance.copy(), np.zeros_like(covariance)
    for j in range(len(covariance)):
        varies = left[j, j] > 1e-8 * np.abs(covariance[j, j])
        factor[j:, j] = left[j:, j] / np.sqrt(np.where(varies, left[j, j], np.inf))
        left -= factor[:, None, j] * factor[None, :, j]
    return factor


def _coordinates(data: Data) -> Coordinates:
    coordinates = data.coordinates()
    assert coordinates is not None
    return coordinates


def _counted(sample: Sample) -> Sample:
    return sample.where(sample.weights > 0)


def _scatter(positions: Array, log_scales: Array) -> Array:
    """A subsample chosen by the positions' bits, and so not by the rows' order or partition."""
    if len(positions) <= OUTLINE_ROWS:
        return np.array([positions, log_scales])
    scrambled = np.ascontiguousarray(positions).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    chosen = np.argpartition(scrambled, OUTLINE_ROWS)[:OUTLINE_ROWS]
    return np.array([positions[chosen], log_scales[chosen]])
