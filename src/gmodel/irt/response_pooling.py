"""Cells of persons whose likelihoods are nearly the same, each replaced by its average answers.

A log-likelihood is linear in the counts of answers, so the average of a cell's counts has exactly
the cell's average log-likelihood. The error is of second order in the size of a cell.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gmodel.arrays import Array, chunks, weighted_quantile
from gmodel.data.base import Data, Sample
from gmodel.data.cells import number_cells
from gmodel.distribution.draws import Draws
from gmodel.distribution.known import Normal
from gmodel.distribution.prior import Distribution
from gmodel.grid.bayes import WIDE_FOR_POSTERIOR, chunk_rows, posteriors
from gmodel.irt.item_sums import Counts

# The sides of the largest cells, in terms of the posterior under a rough normal G.
MEAN_STEP = 0.1  # in SDs
LOG_SD_STEP = 0.045
SKEWNESS_STEP = 0.15
LOW_NOISE = 0.25  # a posterior SD, over G's, above which cells are made smaller
FINEST = 3
FEW_CELLS = 2_000
MOST_PILOT_NODES = 1_000
CHUNK_CELLS = 2**20


class Likeness(NamedTuple):
    """What tells rows apart: their posteriors' moments, and their log marginal likelihoods."""

    mean: Array
    sd: Array
    skewness: Array
    log_marginal: Array

    @classmethod
    def of(cls, data: Data, pilot: Distribution) -> "Likeness":
        results, draws, middle = np.empty((4, len(data))), Draws.of(pilot), pilot.mean()
        for chunk in chunks(len(data), chunk_rows(pilot.domain)):
            for rows, pieces, log_marginal in posteriors(data.take(chunk), draws):
                mean, sd = pieces.moments()
                shift = mean - middle
                cube = pieces.expect(lambda theta: (theta - middle) ** 3)
                skewness = (cube - 3 * shift * sd**2 - shift**3) / sd**3
                results[:, chunk.start + rows] = mean, sd, skewness, log_marginal
        return cls(*results)

    def cells(self, weights: Array, pilot: Distribution) -> Array:
        """Each row's cell, in the finest lattice that leaves few cells."""
        # The noisier the rows, the more deconvolution magnifies any error.
        noise = np.sqrt(np.average(self.sd**2, weights=weights)) / pilot.std()
        fineness = float(np.clip(noise / LOW_NOISE, 1, 2))
        cell = self._cells(fineness)
        while fineness < FINEST and cell.max() < FEW_CELLS:
            finer = self._cells(fineness := 1.5 * fineness)
            if finer.max() >= FEW_CELLS:
                break
            cell = finer
        return cell

    def sharpening(self, cell: Array, share: Array, pilot: Distribution) -> Array:
        """Sheppard's correction: the spread lost within a cell is taken out of its noise too."""
        lost = np.bincount(
            cell, share * (self.mean - np.bincount(cell, share * self.mean)[cell]) ** 2
        )
        variance = np.bincount(cell, share * self.sd**2)
        return 1 + lost / variance / np.maximum(1 - variance / pilot.var(), 0.2)

    def _cells(self, fineness: float) -> Array:
        layer = np.rint(np.log(self.sd) * fineness / LOG_SD_STEP)
        place = self.mean * fineness / (MEAN_STEP * np.exp(layer * LOG_SD_STEP / fineness))
        tilt = self.skewness * fineness / SKEWNESS_STEP
        return number_cells([np.rint(place), layer, np.rint(tilt)])[0]


def pilot_prior(sample: Sample) -> Distribution:
    """A normal G that is rather too wide than too narrow, on nodes fine enough for most rows."""
    centre, width = sample.data.approximation()
    mean = np.average(centre, weights=sample.weights)
    variance = np.average((centre - mean) ** 2 + width**2 / 4, weights=sample.weights)
    normal = Normal(mean, np.sqrt(variance))
    low, high = normal.grid[[0, -1]]
    needed = (high - low) * WIDE_FOR_POSTERIOR / weighted_quantile(width, sample.weights, 0.02)
    nodes = np.linspace(low, high, int(np.clip(needed + 2, len(normal.grid), MOST_PILOT_NODES)))
    mass = normal.pdf(nodes)
    return Distribution(replace(normal.domain, nodes=nodes), mass / mass.sum())


def average_counts(counts: Counts, rows: Array, cell: Array, share: Array) -> Counts:
    """Σ share · counts[rows] within each cell."""
    cells = cell.max() + 1
    if isinstance(counts, csr_array):
        places = cell.astype(np.int32), rows.astype(np.int32)
        return csr_array((share, places), shape=(cells, counts.shape[0])) @ counts
    total, order = np.zeros((cells, counts.shape[1])), np.argsort(cell, kind="stable")
    for chunk in chunks(len(order), 1 + CHUNK_CELLS // counts.shape[1]):
        members = order[chunk]
        starts = np.flatnonzero(np.diff(cell[members], prepend=-1))
        mixing = share[members], np.arange(len(members)), np.append(starts, len(members))
        total[cell[members[starts]]] += csr_array(mixing) @ counts[rows[members]]
    return total
