"""The NPMLE without a grid: atoms that are found, merged and moved anywhere on the line."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmodel.arrays import Array, chunks
from gmodel.data.base import Data
from gmodel.distribution.support import FARTHEST
from gmodel.grid.bayes import CHUNK_CELLS, NEGLIGIBLE_LOG
from gmodel.solver.mixture import Candidates, Mixture, local_maxima
from gmodel.solver.step import inverse_root

# In units of the width of the likelihoods around an atom:
DIFFERENCE = 1e-3
LONGEST_MOVE = 0.25


@dataclass(frozen=True)
class Line(Candidates):
    """Every θ from the first point to the last. The points only show where to look for peaks."""

    data: Data
    offset: Array

    def peaks(self, pull: Array, mixture: Mixture) -> tuple[Array, Array]:
        """A Newton step up log D, from its peaks among the points and from each atom."""
        heights = self.likelihood @ pull
        found = local_maxima(heights)
        found = found[heights[found] > 0.5]
        points = np.append(self.points[found], mixture.points)
        likelihood = np.vstack([self.likelihood[found], mixture.likelihood])
        height = likelihood @ pull
        width = self._width(likelihood, pull)
        step, sides = _either_side(points, width)
        totals = np.sum([pull[rows] @ part for rows, part in self._parts(sides)], axis=0)
        below, above = totals.reshape(2, -1)
        slope = (above - below) / (2 * step * height)
        bend = (above + below - 2 * height) / (step**2 * height)
        move = np.clip(slope / np.maximum(slope**2 - bend, 1e-9), -LONGEST_MOVE, LONGEST_MOVE)
        tried, there = self._moved(points, width * move)
        higher = there @ pull > height
        points[higher] = tried[higher]
        np.copyto(likelihood, there, where=higher[:, None])
        del there
        points, first = np.unique(points, return_index=True)
        return points, likelihood[first]

    def tidied(self, mixture: Mixture, shares: Array) -> Mixture:
        return self._slid(self._merged(mixture, shares), shares)

    def _merged(self, mixture: Mixture, shares: Array) -> Mixture:
        """Neighbours that fit better as one atom, at their centre of mass, become that atom."""
        order = np.argsort(mixture.points)
        points, likelihood, mass = (values[order] for values in mixture)
        marginal, kept = mixture.marginal(), np.ones(len(points), bool)
        width = self._width(likelihood, shares / marginal)
        for left in np.flatnonzero(np.diff(points) < width[1:]):
            pair = slice(left, left + 2)
            both = mass[pair].sum()
            middle = mass[pair] @ points[pair] / both
            there = self._at(np.array([middle]))[0]
            change = both * there - mass[pair] @ likelihood[pair]
            if (change > -marginal / 2).all() and shares @ np.log1p(change / marginal) > -1e-15:
                points[left + 1], likelihood[left + 1], mass[left + 1] = middle, there, both
                marginal, kept[left] = marginal + change, False
        return Mixture(points[kept], likelihood[kept], mass[kept])

    def _slid(self, mixture: Mixture, shares: Array) -> Mixture:
        """A Newton step in all masses and places at once; one at a time they would zigzag."""
        (points, likelihood, mass), marginal = mixture, mixture.marginal()
        pull, size = shares / marginal, len(mass)
        width, height = self._width(likelihood, pull), likelihood @ pull
        nudge, sides = _either_side(points, width)
        curvature, heights = 1e-14 * np.eye(2 * size), np.zeros(2 * size)
        for rows, part in self._parts(sides):
            heights += pull[rows] @ part
            slope = (part[:, size:] - part[:, :size]) / (2 * nudge)
            scores = np.hstack([likelihood[:, rows].T, slope]) * np.tile(mass, 2)
            scores *= (np.sqrt(shares[rows]) / marginal[rows])[:, None]
            curvature += scores.T @ scores
        below, above = heights.reshape(2, -1)
        push = mass * (above - below) / (2 * nudge)
        turn = mass * (above + below - 2 * height) / nudge**2
        curvature -= np.block(
            [[np.zeros((size, size)), np.diag(push)], [np.diag(push), np.diag(turn)]]
        )
        root = inverse_root(curvature)
        step = root @ (np.append(mass * (height - 1), push) @ root)
        step *= LONGEST_MOVE / max(np.abs(step).max(), LONGEST_MOVE)
        for length in 1, 0.3:
            grown = mass * (1 + length * step[:size])
            tried = Mixture(*self._moved(points, length * width * step[size:]), grown / grown.sum())
            if shares @ np.log(tried.marginal() / marginal) > 0:
                return tried
        return mixture

    def _width(self, likelihood: Array, pull: Array) -> Array:
        """That of the rows which each point explains."""
        return np.sqrt((likelihood @ pull) / (likelihood @ (pull * self._precision)))

    def _moved(self, points: Array, step: Array) -> tuple[Array, Array]:
        """An atom at a limit of θ stays there."""
        inner = self.points[np.abs(self.points) != FARTHEST]
        at_limit = (points < inner[0]) | (points > inner[-1])
        moved = np.where(at_limit, points, np.clip(points + step, inner[0], inner[-1]))
        return moved, self._at(moved)

    def _at(self, theta: Array) -> Array:
        likelihood = np.empty((len(theta), len(self.data)))
        for rows, part in self._parts(theta):
            likelihood[:, rows] = part.T
        return likelihood

    def _parts(self, theta: Array) -> Iterator[tuple[slice, Array]]:
        """The likelihood, shape (rows, points), for as many rows at a time as the cache holds."""
        for rows in chunks(len(self.data), max(64, CHUNK_CELLS // len(theta))):
            logs = self.data.take(rows).log_likelihood(theta)
            logs -= self.offset[rows, None]
            yield rows, np.exp(np.maximum(logs, NEGLIGIBLE_LOG, out=logs), out=logs)

    @cached_property
    def _precision(self) -> Array:
        return self.data.approximation()[1] ** -2.0


def _either_side(points: Array, width: Array) -> tuple[Array, Array]:
    """A step for differences, in widths; and the points that far below, then that far above."""
    step = np.maximum(DIFFERENCE, 1e-11 * np.abs(points) / width)
    return step, np.append(points - step * width, points + step * width)
