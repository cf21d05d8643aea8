"""Mixtures of normals on a grid: where components come from, and how two can be recast."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array, normalised_exp
from gmodel.grid.nodes import Grid

# A component that splits off: the means and SDs of its log odds, score and log relative scale.
SPLIT_MEAN, SPLIT_SD = np.array([[-1.0], [0.0], [-0.1]]), np.array([[1.8], [0.6], [0.3]])


@dataclass(frozen=True)
class BaseMeasure:
    """Where components come from, and how they are put on the grid.

    A location follows a t distribution with 2 degrees of freedom around the pilot fit, cut off at
    the grid's ends. A scale is half-normal; its `unit` is the pilot SD, and more in the tails.
    """

    points: Array
    log_widths: Array
    edges: Array
    probability: Array
    unit: Array

    @classmethod
    def of(cls, grid: Grid) -> "BaseMeasure":
        points, widths, centre, spread = (
            grid.points,
            grid.widths,
            grid.pilot.centre,
            grid.pilot.spread,
        )
        edges = np.concatenate([points[:1], (points[:-1] + points[1:]) / 2, points[-1:]])
        score = (points - centre) / spread
        probability = widths / spread * (1 + score**2 / 2) ** -1.5
        unit = spread * np.hypot(1, score / 4)
        return cls(points, np.log(widths), edges, probability / probability.sum(), unit)

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> tuple[Array, Array]:
        location = np.interp(rng.random(size), np.append(0, self.probability.cumsum()), self.edges)
        return location, self.unit[self._cell(location)] * np.abs(rng.standard_normal(size))

    def log_density(self, location: Array, scale: Array) -> Array:
        """Of the location and log(scale)."""
        cell = self._cell(location)
        height = self.probability[cell] / (self.edges[cell + 1] - self.edges[cell])
        relative = scale / self.unit[cell]
        inside = (location >= self.edges[0]) & (location <= self.edges[-1])
        return np.where(
            inside, np.log(np.sqrt(2 / np.pi) * height * relative) - relative**2 / 2, -np.inf
        )

    def kernels(self, location: Array, scale: Array) -> Array:
        """Each normal's masses at the points, widened just enough for the grid to resolve it."""
        least = np.exp(np.interp(location, self.points, self.log_widths)) / 2
        logs = (self.points - location[..., None]) ** 2
        logs *= (-0.5 / (scale**2 + least**2))[..., None]
        return normalised_exp(np.maximum(logs, -200, out=logs) + self.log_widths)

    def _cell(self, location: Array) -> Array:
        return np.searchsorted(self.edges[1:-1], location)


class Mixtures(NamedTuple):
    """One mixture per chain. Each array starts with the axes (chains, components).

    Most weights are too small to be held other than by their logarithms.
    """

    log_weight: Array
    location: Array
    scale: Array
    kernels: Array

    @property
    def weight(self) -> Array:
        return np.exp(np.maximum(self.log_weight, -200))

    def mass(self) -> Array:
        return (self.weight[:, None] @ self.kernels)[:, 0]


class Pair(NamedTuple):
    """Two components per chain, as their joint weight, mean and SD and the first one's `place`.

    A place has the rows: log odds against the second, score, and log(scale / SD). The second
    component follows from the rest.
    """

    log_total: Array
    mean: Array
    sd: Array
    place: Array

    @classmethod
    def of(cls, two: Mixtures) -> "Pair":
        log_total = np.logaddexp(*two.log_weight)
        share = np.exp(two.log_weight - log_total)
        mean = (share * two.location).sum(axis=0)
        sd = np.sqrt((share * ((two.location - mean) ** 2 + two.scale**2)).sum(axis=0))
        log_odds = two.log_weight[0] - two.log_weight[1]
        place = log_odds, (two.location[0] - mean) / sd, np.log(two.scale[0] / sd)
        return cls(log_total, mean, sd, np.array(place))

    def components(self, place: Array) -> tuple[Array, Array, Array]:
        """Log weights, locations and scales. The second scale is NaN if no variance is left."""
        log_odds, score, log_scale = place
        odds, scale = np.exp(log_odds), np.exp(log_scale)
        left = 1 + odds * (1 - score**2 - scale**2) - (odds * score) ** 2
        return (
            self.log_total - np.logaddexp(0, [-log_odds, log_odds]),
            self.mean + self.sd * np.array([score, -odds * score]),
            self.sd * np.array([scale, np.sqrt(left)]),
        )

    def step(self, rng: np.random.Generator) -> Array:
        """A place near the present one."""
        steps = rng.standard_normal(self.place.shape) * np.array([[2], [0.5], [0.5]])
        return self.place + steps * np.exp(rng.uniform(-2.5, 0.5, len(self.mean)))

    def leap(self, rng: np.random.Generator, base: BaseMeasure, each: Array) -> tuple[Array, Array]:
        """A fresh place, and the log of Hastings's ratio for it.

        It is either a split of the pair, or a light component as the prior would have it, whose
        weight has the Dirichlet shape `each`. Going from one to the other splits or merges.
        """
        location, scale = base.draw(rng, len(each))
        light = (
            -rng.exponential(1 / each),
            (location - self.mean) / self.sd,
            np.log(scale / self.sd),
        )
        split = SPLIT_MEAN + SPLIT_SD * rng.standard_normal(self.place.shape)
        place = np.where(rng.random(len(each)) < 0.5, light, split)

        both = np.array([self.place, place])
        as_split = -(((both - SPLIT_MEAN) / SPLIT_SD) ** 2) / 2 - np.log(
            SPLIT_SD * np.sqrt(2 * np.pi)
        )
        log_odds, score, log_scale = both.swapaxes(0, 1)
        as_light = base.log_density(self.mean + self.sd * score, self.sd * np.exp(log_scale))
        as_light += np.where(log_odds < 0, np.log(each * self.sd) + each * log_odds, -np.inf)
        back, forth = np.logaddexp(as_split.sum(axis=1), as_light)
        return place, back - forth
