"""Cells of persons whose likelihoods are nearly the same, each replaced by its average answers.

A log-likelihood is linear in the counts of answers, so the average of a cell's counts has exactly
the cell's average log-likelihood. The error is of second order in the size of a cell.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from gmodel.arrays import Array, chunks, exp_from_peak, weighted_quantile
from gmodel.data.base import Data, Sample
from gmodel.data.cells import Cells
from gmodel.data.views import AffineView
from gmodel.irt.item_sums import Counts
from gmodel.threads import by_rows, on_threads

# The sides of the largest cells, in terms of the posterior under a rough normal G.
MEAN_STEP = 0.13  # in SDs
LOG_SD_STEP = 0.045
SKEWNESS_STEP = 0.11
LOW_NOISE = 0.25  # a posterior SD, over G's, above which cells are made smaller
FINEST = 3
FEW_CELLS = 2_000
PILOT_REACH = 7.5  # SDs that the rough G's nodes cover
PILOT_NODES = (61, 1_000)  # the fewest and the most
CHUNK_CELLS = 2**20
# Where a log-likelihood of u is tabulated, in SDs of the rough G: 0.15 apart in the middle.
KNOTS = 1.5 * np.sinh(np.linspace(-3, 3, 61))


class RoughPrior(NamedTuple):
    """A normal G that is rather too wide than too narrow, on nodes fine enough for most rows."""

    mean: float
    sd: float
    scores: Array

    @classmethod
    def of(cls, sample: Sample) -> "RoughPrior":
        centre, width = sample.data.approximation()
        mean = np.average(centre, weights=sample.weights)
        sd = np.sqrt(np.average((centre - mean) ** 2 + width**2 / 4, weights=sample.weights))
        spacing = 0.8 * weighted_quantile(width, sample.weights, 0.02) / sd
        count = int(np.clip(2 * PILOT_REACH / spacing + 2, *PILOT_NODES))
        return cls(mean, sd, np.linspace(-PILOT_REACH, PILOT_REACH, count))


class Likeness(NamedTuple):
    """What tells rows apart under a rough G: posterior moments in its SDs, and log marginals."""

    mean: Array
    sd: Array
    skewness: Array
    log_marginal: Array

    @classmethod
    def of(cls, data: Data, prior: RoughPrior) -> "Likeness":
        z = prior.scores

        def of_chunk(rows: Data) -> Array:
            logs = rows.log_likelihood(prior.mean + prior.sd * z) - z**2 / 2
            mass, peak = exp_from_peak(logs, -600)
            total, *sums = np.vander(z, 4, increasing=True).T @ mass.T
            mean, square, cube = sums / total
            variance = np.maximum(square - mean**2, (z[1] - z[0]) ** 2 / 12)
            skewness = (cube - mean * (3 * square - 2 * mean**2)) / variance**1.5
            return np.array([mean, np.sqrt(variance), skewness, peak + np.log(total)])

        return cls(*by_rows(len(data), lambda rows: of_chunk(data.take(rows)), 2**18 // len(z)))

    def cells(self, weights: Array) -> Cells:
        """The finest lattice that leaves few cells."""
        # The noisier the rows, the more deconvolution magnifies any error.
        noise = np.sqrt(np.average(self.sd**2, weights=weights))
        fineness = float(np.clip(noise / LOW_NOISE, 1, 2))
        cells = self._cells(fineness, weights)
        while fineness < FINEST and len(cells) <= FEW_CELLS:
            finer = self._cells(fineness := 1.5 * fineness, weights)
            if len(finer) > FEW_CELLS:
                break
            cells = finer
        return cells

    def sharpening(self, cells: Cells) -> Array:
        """Sheppard's correction: the spread lost within a cell is taken out of its noise too."""
        variance = cells.mean(self.sd**2)
        return 1 + cells.variance(self.mean) / variance / np.maximum(1 - variance, 0.2)

    def _cells(self, fineness: float, weights: Array) -> Cells:
        layer = np.rint(np.log(self.sd) * fineness / LOG_SD_STEP)
        # Noisy rows get cells that are narrower for their SD, as their errors are magnified most.
        per_unit = fineness / np.sqrt(np.average(self.sd**2, weights=weights))
        place = np.rint(self.mean * (per_unit / MEAN_STEP))
        tilt = np.rint(self.skewness * self.sd * (per_unit / SKEWNESS_STEP))
        return Cells.of([place, layer, tilt], weights)


def pooled(sample: Sample, averaged: Callable[[Cells, Array], Data]) -> Sample:
    """`averaged` makes a row for each cell, whose log-likelihood sums its rows' times a factor."""
    prior = RoughPrior.of(sample)
    likeness = Likeness.of(sample.data, prior)
    cells = likeness.cells(sample.weights)
    pools = averaged(cells, cells.shares * likeness.sharpening(cells)[cells.cell])
    # Averaging lowers the marginal likelihood by an amount that hardly depends on G.
    offset = cells.mean(likeness.log_marginal) - Likeness.of(pools, prior).log_marginal
    return Sample(pools.with_columns(offset=offset), cells.weights)


class PlacedResponses(AffineView):
    """Persons with priors of their own, whose answers cannot be averaged. Their curves can."""

    def pooled(self, weights: Array) -> Sample:
        data, weights = sample = Sample(self, weights).where(weights > 0)
        prior = RoughPrior.of(sample)
        curves = Splines.through(data, prior.mean + prior.sd * KNOTS)

        def averaged(cells: Cells, factor: Array) -> Data:
            table, rows = curves.columns["coefficients"], np.arange(len(factor))
            centre, width = map(cells.mean, data.approximation())
            table = average_counts(table, rows, cells.cell, factor)
            return curves.with_columns(coefficients=table, centre=centre, width=width)

        return pooled(Sample(curves, weights), averaged)


class Splines(Data):
    """Log-likelihoods as cubic splines, which go on as lines past their knots, as items' do."""

    _knots: Array

    @classmethod
    def through(cls, data: Data, places: Array) -> "Splines":
        from scipy.interpolate import make_interp_spline

        basis = make_interp_spline(places, np.eye(len(places)))
        table = np.empty((len(data), len(places)), np.float32)  # which halves a large array

        def fill(rows: slice) -> None:
            table[rows] = data.take(rows).log_likelihood(places) @ basis.c.T

        list(on_threads(fill, chunks(len(data), 4096)))
        centre, width = data.approximation()
        splines = cls({"coefficients": table, "centre": centre, "width": width})
        splines._knots = basis.t
        return splines

    def log_likelihood(self, theta: Array) -> Array:
        from scipy.interpolate import BSpline

        table, knots = self.columns["coefficients"], self._knots
        if not theta.size:
            return np.empty((len(self), theta.shape[-1]))
        within = np.clip(theta, knots[0], knots[-1])
        basis = BSpline.design_matrix(within.ravel(), knots, 3)
        if theta.ndim == 1:
            logs = table @ basis.toarray().T
        else:  # four basis functions meet at each θ
            chosen = np.take_along_axis(table, basis.indices.reshape(len(table), -1), axis=1)
            logs = np.vecdot(chosen.reshape(-1, 4), basis.data.reshape(-1, 4)).reshape(theta.shape)
        if (beyond := theta - within).any():
            low = 3 * (table[:, [1]] - table[:, [0]]) / (knots[4] - knots[0])
            high = 3 * (table[:, [-1]] - table[:, [-2]]) / (knots[-1] - knots[-5])
            # No likelihood of answers grows without bound.
            logs += np.minimum(beyond * np.where(beyond < 0, low, high), 0)
        return logs + self.columns["offset"][:, None] if "offset" in self.columns else logs

    def approximation(self) -> tuple[Array, Array]:
        return self.columns["centre"], self.columns["width"]

    def missing(self) -> Array:
        return np.zeros(len(self), dtype=bool)


def average_counts(counts: Counts, rows: Array, cell: Array, share: Array) -> Counts:
    """Σ share · counts[rows] within each cell."""
    cells = cell.max() + 1
    if isinstance(counts, csr_array):
        places = cell.astype(np.int32), rows.astype(np.int32)
        return csr_array((share, places), shape=(cells, counts.shape[0])) @ counts

    def of_chunk(chunk: slice) -> Array:
        size = chunk.stop - chunk.start
        mixing = csc_array((share[chunk], cell[chunk], np.arange(size + 1)), (cells, size))
        return mixing @ counts.take(rows[chunk], 0)

    blocks = chunks(len(rows), max(cells, CHUNK_CELLS // counts.shape[1]))
    return reduce(np.add, on_threads(of_chunk, blocks))
