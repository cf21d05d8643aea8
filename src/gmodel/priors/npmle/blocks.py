"""The likelihood at any points, with no work on those that a block of like rows rules out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array, chunks, floored
from gmodel.data.base import Data, Sample
from gmodel.grid.bayes import NEGLIGIBLE_LOG
from gmodel.solver.mixture import Candidates, Mixture

BLOCK_ROWS = 256  # their likelihoods at a few hundred atoms stay in the processor's cache
UNFELT = -28.0  # a row this far below its peak log-likelihood adds under 1e-12 to D
REACH = 7.5  # in widths, where a normal likelihood is unfelt


class Block(NamedTuple):
    """Rows whose likelihoods are all negligible outside `low` to `high`."""

    rows: slice
    data: Data
    low: float
    high: float


@dataclass(frozen=True)
class Blocks(Candidates):
    """Likelihoods are over exp(`offset`), which is about their peak."""

    points: Array
    data: Data
    offset: Array
    blocks: list[Block]

    @classmethod
    def of(cls, data: Data, points: Array) -> "Blocks":
        """It is quickest if like rows are together, as `alike_together` leaves them."""
        offset, blocks = np.empty(len(data)), []
        for rows in chunks(len(data), BLOCK_ROWS):
            part = data.take(rows)
            centre, width = part.approximation()
            ends = np.array([(centre - REACH * width).min(), (centre + REACH * width).max()])
            if data.is_normal:
                offset[rows] = part.log_likelihood(centre[:, None])[:, 0]
            else:
                logs = part.log_likelihood(points)
                offset[rows] = logs.max(axis=1)
                felt = np.flatnonzero((logs > offset[rows, None] + UNFELT).any(axis=0))
                ends = np.concatenate([[-np.inf], points, [np.inf]])[[felt[0], felt[-1] + 2]]
            blocks.append(Block(rows, part, *ends))
        return cls(points, data, offset, blocks)

    def at(self, theta: Array) -> Array:
        likelihood = np.zeros((len(theta), len(self.data)))
        for rows, near, part in self.parts(theta):
            likelihood[near, rows] = part.T
        return likelihood

    def heights(self, pull: Array, mixture: Mixture) -> Array:
        heights = np.zeros(len(self.points))
        for rows, near, part in self._at_points:
            heights[near] += pull[rows] @ part
        return heights

    def squares(self, mixture: Mixture, scale: Array) -> Array:
        order = np.argsort(mixture.points)
        total, points = np.zeros((len(order), len(order))), mixture.points[order]
        for rows, _, low, high in self.blocks:
            near = slice(*np.searchsorted(points, [low, high]))
            scores = mixture.likelihood[order[near], rows]
            scores *= scale[rows]
            total[near, near] += scores @ scores.T
        back = np.argsort(order)
        return total[back][:, back]

    def parts(self, theta: Array) -> Iterator[tuple[slice, slice, Array]]:
        """Each block's rows, the stretch of `theta` (k,) or (k, 2) near it, and the likelihood."""
        place = theta if theta.ndim == 1 else theta.mean(axis=1)
        for rows, data, low, high in self.blocks:
            if len(found := np.flatnonzero((low <= place) & (place <= high))):
                near = slice(found[0], found[-1] + 1)
                logs = np.ascontiguousarray(data.log_likelihood(theta[near].ravel()))
                logs -= self.offset[rows, None]
                yield rows, near, np.exp(floored(logs, NEGLIGIBLE_LOG), out=logs)

    @cached_property
    def _at_points(self) -> list[tuple[slice, slice, Array]]:
        return list(self.parts(self.points))


def alike_together(sample: Sample) -> Sample:
    """The rows by width, to within a factor of two, and then by place."""
    centre, scale = sample.data.approximation()
    return sample.take(np.lexsort([centre, np.floor(np.log2(scale / scale.min()))]))
