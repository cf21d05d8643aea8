"""The NPMLE without a grid: atoms that are found, merged and moved anywhere on the line."""

import numpy as np

from gmodel.arrays import Array
from gmodel.distribution.support import FARTHEST
from gmodel.priors.npmle.blocks import Blocks
from gmodel.solver.mixture import Candidates, Mixture, local_maxima
from gmodel.solver.step import inverse_root

# In units of the width of the likelihoods around an atom:
DIFFERENCE = 1e-3
LONGEST_MOVE = 0.25

SETTLED = 1e-11  # a relative rise in D that is not worth looking for

# What a joint step aims to stay within: an atom's relative growth in mass, and its move.
LEAST_STEP, MOST_STEP = (-0.6, -LONGEST_MOVE), (10.0, LONGEST_MOVE)
OVERSHOOT = 1.5  # which still leaves every mass above 0
RIDGE_PASSES = 4


class Line(Candidates):
    """Every θ from the first point to the last. The points only show where to look for peaks.

    A `guide` has pooled rows and their shares, which show that as well at less cost.
    """

    def __init__(self, rows: Blocks, guide: tuple[Blocks, Array] | None = None) -> None:
        self.rows, self.guide, self.points = rows, guide, rows.points
        self._precision = rows.data.approximation()[1] ** -2.0

    def at(self, theta: Array) -> Array:
        return self.rows.at(theta)

    def squares(self, mixture: Mixture, scale: Array) -> Array:
        return self.rows.squares(mixture, scale)

    def heights(self, pull: Array, mixture: Mixture) -> Array:
        if self.guide is None:
            return self.rows.heights(pull, mixture)
        pooled, shares = self.guide
        mixture = mixture._replace(likelihood=pooled.at(mixture.points))
        return pooled.heights(shares / mixture.marginal(), mixture)

    def peaks(self, pull: Array, mixture: Mixture) -> tuple[Array, Array]:
        """A Newton step up log D, from each atom and from its other peaks among the points."""
        heights = self.heights(pull, mixture)
        found = local_maxima(heights)
        passed = np.searchsorted(np.sort(mixture.points), np.pad(self.points, 1, "edge"))
        is_an_atom = (passed[found] < passed[found + 2]) & (heights[found] <= 1)
        found = found[(heights[found] > 0.5) & ~is_an_atom]
        points = np.append(self.points[found], mixture.points)
        parts = self.at(self.points[found]), mixture.likelihood
        height = np.concatenate([part @ pull for part in parts])
        width = np.concatenate([self._width(part, pull) for part in parts])
        step, sides = _either_side(points, width)
        below, above = self._heights(sides, pull).T
        slope = (above - below) / (2 * step * height)
        bend = (above + below - 2 * height) / (step**2 * height)
        move = np.clip(slope / np.maximum(slope**2 - bend, 1e-9), -LONGEST_MOVE, LONGEST_MOVE)
        tried = self._moved(points, width * move)
        there, moves = height.copy(), slope * move > SETTLED
        there[moves] = self._heights(tried[moves], pull)
        points, first = np.unique(np.where(there > height, tried, points), return_index=True)
        return points, np.maximum(there, height)[first]

    def tidied(self, mixture: Mixture, shares: Array) -> Mixture:
        return self.slid(self._merged(mixture, shares), shares)

    def _merged(self, mixture: Mixture, shares: Array) -> Mixture:
        """Neighbours that fit better as one atom, at their centre of mass, become that atom."""
        order = np.argsort(mixture.points)
        points, likelihood, mass = (values[order] for values in mixture)
        marginal, kept = mixture.marginal(), np.ones(len(points), bool)
        width = self._width(likelihood, shares / marginal)
        lefts = np.flatnonzero(np.diff(points) < width[1:] / 2)
        middles = points[lefts] + (np.diff(points) * mass[1:] / (mass[1:] + mass[:-1]))[lefts]
        for left, middle, there in zip(lefts, middles, self.at(middles), strict=True):
            pair = slice(left, left + 2)
            both = mass[pair].sum()
            if left and not kept[left - 1]:  # this atom has just taken in its other neighbour
                middle = mass[pair] @ points[pair] / both
                there = self.at(np.array([middle]))[0]
            change = both * there - mass[pair] @ likelihood[pair]
            if (change > -marginal / 2).all() and shares @ np.log1p(change / marginal) > -1e-15:
                points[left + 1], likelihood[left + 1], mass[left + 1] = middle, there, both
                marginal, kept[left] = marginal + change, False
        return Mixture(points[kept], likelihood[kept], mass[kept])

    def slid(self, mixture: Mixture, shares: Array) -> Mixture:
        """A Newton step in all masses and places at once; one at a time they would zigzag."""
        (points, likelihood, mass), marginal = mixture, mixture.marginal()
        pull, size = shares / marginal, len(mass)
        width, height = self._width(likelihood, pull), likelihood @ pull
        nudge, sides = _either_side(points, width)
        # Each atom's mass comes next to its place, so that a block of rows fills one square.
        curvature, heights = np.zeros((2 * size, 2 * size)), np.zeros((size, 2))
        for rows, near, part in self.rows.parts(sides):
            scores = part.reshape(len(part), -1, 2)
            heights[near] += np.tensordot(pull[rows], scores, 1)
            scores[..., 1] = (scores[..., 1] - scores[..., 0]) / (2 * nudge[near])
            scores[..., 0] = likelihood[near, rows].T
            part *= (np.sqrt(shares[rows]) / marginal[rows])[:, None]
            square = slice(2 * near.start, 2 * near.stop)
            curvature[square, square] += part.T @ part
        curvature *= np.outer(mass.repeat(2), mass.repeat(2))
        below, above = heights.T
        push = mass * (above - below) / (2 * nudge)
        turn = mass * (above + below - 2 * height) / nudge**2
        own = 2 * np.arange(size)
        curvature[[own, own + 1, own + 1], [own + 1, own, own + 1]] -= [push, push, turn]
        slope = np.column_stack([mass * (height - 1), push]).ravel()
        growth, move = _bounded_step(curvature, slope).T
        for length in 1, 0.3:
            moved, grown = self._moved(points, length * width * move), mass * (1 + length * growth)
            tried = Mixture(moved, self.at(moved), grown / grown.sum())
            if shares @ np.log(tried.marginal() / marginal) > 0:
                return tried
        return mixture

    def _width(self, likelihood: Array, pull: Array) -> Array:
        """That of the rows which each point explains."""
        return np.sqrt((likelihood @ pull) / (likelihood @ (pull * self._precision)))

    def _moved(self, points: Array, step: Array) -> Array:
        """An atom at a limit of θ stays there."""
        inner = self.points[np.abs(self.points) != FARTHEST]
        at_limit = (points < inner[0]) | (points > inner[-1])
        return np.where(at_limit, points, np.clip(points + step, inner[0], inner[-1]))

    def _heights(self, theta: Array, pull: Array) -> Array:
        """D."""
        order, heights = np.argsort(theta, axis=None), np.zeros(theta.size)
        for rows, near, part in self.rows.parts(theta.ravel()[order]):
            heights[order[near]] += pull[rows] @ part
        return heights.reshape(theta.shape)


def _bounded_step(curvature: Array, slope: Array) -> Array:
    """Newton's step (atoms, 2), with each part that goes too far held by a ridge of its own.

    To shorten the whole step would let one light atom on a flat stretch hold up all the others.
    """
    ridge = np.full(len(slope), 1e-14)
    for _ in range(RIDGE_PASSES):
        root = inverse_root(curvature + np.diag(ridge))
        step = (root @ (slope @ root)).reshape(-1, 2)
        lengths = np.maximum(step / MOST_STEP, step / LEAST_STEP).ravel()
        if lengths.max() <= OVERSHOOT:
            return step
        ridge += np.maximum(lengths - 1, 0) / np.vecdot(root, root)
    return step * (OVERSHOOT / lengths.max())


def _either_side(points: Array, width: Array) -> tuple[Array, Array]:
    """A step for differences, in widths; and the points that far below and above, (k, 2)."""
    step = np.maximum(DIFFERENCE, 1e-11 * np.abs(points) / width)
    return step, points[:, None] + (step * width)[:, None] * [-1, 1]
