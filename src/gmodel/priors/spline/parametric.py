"""Priors with a few parameters, for what a smooth log-spline approaches only slowly.

A spline needs much data to grow an atom or a hard edge. Where one of these explains
the data as well, its evidence is higher, and it takes over part of the average. Parameters are in
the units of a `StandardGrid`, and have independent normal priors.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gmodel.arrays import Array, normalised_exp

VAGUE_LOCATION_SD = 4.0  # for G's mean: it shortens a 95% interval from three rows by under 10%
LOCATION_SD = 1.5  # for the place of a part of G, which lies among the rows
# The mean and SD of the prior on a log SD. It is close to a half-Cauchy prior on the SD, whose
# scale is the marginal SD of a typical row.
LOG_SD = (0.1, 1.1)
EDGE_BLUR = 0.4  # in node spacings: an edge must move smoothly between nodes
NARROWEST_NORMAL = 0.7  # likewise; the trapezoid rule's error is then 1e-4


@dataclass(frozen=True)
class StandardGrid:
    """The grid's points as `z`, in marginal SDs of a typical row, with a smooth first fit `mass`.

    That fit has a mean of 0, and `peak` is the likeliest place for an atom.
    """

    z: Array
    widths: Array
    mass: Array
    peak: float

    @cached_property
    def sd(self) -> float:
        return float(np.sqrt(self.mass @ self.z**2))

    @cached_property
    def skewness(self) -> float:
        return float(self.mass @ self.z**3) / self.sd**3

    @cached_property
    def spacing(self) -> float:
        return float(self.widths[self.mass.argmax()])

    @cached_property
    def log_widths(self) -> Array:
        return np.log(self.widths)

    def masses(self, log_density: Array) -> Array:
        return normalised_exp(log_density + self.log_widths, floor=-200)


class Priors(NamedTuple):
    """A stack of priors: `density` (stack, points), and an atom's `place` and `size` (stack,)."""

    density: Array
    place: Array | None = None
    size: Array | None = None


class Parameter(NamedTuple):
    """Where the search starts, and the mean and SD of the prior."""

    start: float
    mean: float
    sd: float


@dataclass(frozen=True)
class ParametricPrior(ABC):
    name: str
    has_atom: bool = False

    @abstractmethod
    def parameters(self, grid: StandardGrid) -> list[Parameter]: ...

    @abstractmethod
    def priors(self, parameters: Array, grid: StandardGrid) -> Priors:
        """For a stack of parameter vectors. The place of any atom comes first."""


@dataclass(frozen=True)
class AtomAndNormal(ParametricPrior):
    """An atom, a normal or both: their places, the log odds on the normal, then its log SD."""

    has_normal: bool = False

    def parameters(self, grid: StandardGrid) -> list[Parameter]:
        if not (self.has_atom and self.has_normal):
            return [
                Parameter(0, 0, VAGUE_LOCATION_SD),
                *[Parameter(np.log(grid.sd), *LOG_SD)] * self.has_normal,
            ]
        return [
            Parameter(grid.peak, 0, LOCATION_SD),
            Parameter(-grid.peak / 2, 0, LOCATION_SD),
            Parameter(0, 0, 1.5),  # sizes from 5% to 95%
            Parameter(np.log(1.3 * grid.sd), *LOG_SD),
        ]

    def priors(self, parameters: Array, grid: StandardGrid) -> Priors:
        count = len(parameters)
        if not self.has_normal:
            return Priors(np.zeros((count, len(grid.z))), parameters[:, 0], np.ones(count))
        variance = _exp(2 * parameters[:, -1:]) + (NARROWEST_NORMAL * grid.spacing) ** 2
        normal = grid.masses(
            (grid.z - parameters[:, int(self.has_atom), None]) ** 2 / (-2 * variance)
        )
        if not self.has_atom:
            return Priors(normal)
        return Priors(
            expit(parameters[:, 2:3]) * normal, parameters[:, 0], expit(-parameters[:, 2])
        )


@dataclass(frozen=True)
class Beta(ParametricPrior):
    """x^(a - 1) (1 - x)^(b - 1), moved and stretched: the mean, the log SD, log a and log b.

    It can be flat, skewed, J-shaped or U-shaped, and has the hard edges that real scales have.
    """

    def parameters(self, grid: StandardGrid) -> list[Parameter]:
        shape = [Parameter(start, 0.5, 0.8) for start in np.log(_pearson(grid))]  # from 0.3 to 8
        return [Parameter(0, 0, VAGUE_LOCATION_SD), Parameter(np.log(grid.sd), *LOG_SD), *shape]

    def priors(self, parameters: Array, grid: StandardGrid) -> Priors:
        mean, log_sd = parameters.T[:2, :, None]
        a, b = powers = np.exp(parameters.T[2:, :, None].clip(-1, 5))
        slope = np.sqrt(a * b / (a + b + 1)) / (a + b) * _exp(-log_sd)
        # Mirrored for data that lean left, so that both sides get the same search.
        x = a / (a + b) + (grid.z - mean) * (slope if grid.skewness >= 0 else -slope)
        blur = EDGE_BLUR * grid.spacing * slope
        edges = _log_edge(np.array([x, 1 - x]) / blur, powers)
        return Priors(grid.masses(edges[0] + edges[1]))


def _pearson(grid: StandardGrid) -> Array:
    """The a ≤ b that have the first fit's skewness and kurtosis, as a start for the search.

    They are kept moderate, as a steep edge in the wrong place would not find its way back.
    """
    square, kurtosis = grid.skewness**2, grid.mass @ grid.z**4 / grid.sd**4
    total = 6 * (kurtosis - square - 1) / max(6 + 3 * square - 2 * kurtosis, 1e-9)
    total = min(max(total, 1), 16)
    lean = (square / (square + 16 * (total + 1) / (total + 2) ** 2)) ** 0.5
    return np.maximum(total / 2 * np.array([1 - lean, 1 + lean]), 0.8)


def _log_edge(x: Array, power: Array) -> Array:
    """The log of x^(power - 1) above 0 and of 0 below, rounded over about one unit of x."""
    rounding = np.log(1 + np.exp(-np.minimum(np.abs(x), 40)))  # thrice as fast as `logaddexp`
    log_step = np.clip(x, -230, 0) - rounding
    return (power - 1) * np.log(np.maximum(x, 0) + rounding + 0.3) + log_step


def _exp(logs: Array) -> Array:
    return np.exp(np.minimum(np.maximum(logs, -30), 30))


NORMAL = AtomAndNormal("normal", has_normal=True)
POINT = AtomAndNormal("one point", has_atom=True)
SPIKE = AtomAndNormal("a point and a normal", has_atom=True, has_normal=True)
BETA = Beta("beta")
