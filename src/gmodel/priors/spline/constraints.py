"""A shape as constraints on the coefficients of log g.

Monotone, log-concave and a given mode are linear in them. A fixed mean or variance is not, and is
linearised afresh at each step. Symmetry, bounds and an atom are built into the grid.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmodel.arrays import TINY, Array
from gmodel.distribution.support import Support
from gmodel.priors.spline.shape import Shape
from gmodel.solver.newton import Optimum
from gmodel.solver.objective import Constraints, LinearConstraints, LogLinear
from gmodel.solver.step import projected_step

PEAKS_TRIED = 3
EXACT = 1e-13


@dataclass(frozen=True)
class ShapeConstraints(Constraints):
    """The constraints of `shape` on the coefficients of `model`, with any mode at node `mode`."""

    shape: Shape
    domain: Support
    model: LogLinear
    mode: int | None = None

    def __call__(self, point: Array) -> LinearConstraints:
        errors, slopes, _ = self._moments(point)
        return LinearConstraints(self._rows, -self._rows @ point, slopes, -errors)

    def curvature(self, point: Array, multipliers: Array) -> Array:
        """The second derivative of Σ multipliers · (the errors in the fixed moments)."""
        _, slopes, influences = self._moments(point)
        mass = self.model.mass(point)
        centred = self.model.centred(mass)
        curvature = (centred.T * (mass * (multipliers @ influences))) @ centred
        if self.shape.variance is not None:
            mean, variance = self._mean_and_variance(mass)
            shift = (mass * (self.domain.points - mean)) @ centred
            bend = np.outer(slopes[-1], slopes[-1]) + 2 * np.outer(shift, shift) / variance
            curvature -= multipliers[-1] * bend
        return curvature

    @property
    def shape_only(self) -> Constraints:
        """The linear constraints alone."""
        return replace(self, shape=replace(self.shape, mean=None, variance=None))

    @property
    def seeks_mode(self) -> bool:
        shape = self.shape
        settled = shape.log_concave or shape.monotone or shape.symmetric_about is not None
        return shape.unimodal and not settled

    def at(self, mode: int | None) -> "ShapeConstraints":
        return replace(self, mode=mode)

    def first_modes(self) -> list["ShapeConstraints"]:
        """Where to look for a first prior that meets the constraints, the likeliest first."""
        shape, nodes = self.shape, self.domain.nodes
        middle = len(nodes) // 2
        if shape.monotone:
            return [self.at(0 if shape.monotone == "decreasing" else len(nodes) - 1)]
        if not self.seeks_mode:
            return [self.at(middle if shape.unimodal and not shape.log_concave else None)]
        if shape.mean is not None:
            middle = int(np.abs(nodes - shape.mean).argmin())
        return [self.at(mode) for mode in (middle, 0, len(nodes) - 1)]

    def peaks(self, point: Array) -> list[int]:
        """The nodes of the highest local maxima of the density."""
        height = np.pad(self._log_density @ point, 1, constant_values=-np.inf)
        found = np.flatnonzero((height[1:-1] >= height[:-2]) & (height[1:-1] >= height[2:]))
        return found[np.argsort(-height[1:-1][found])[:PEAKS_TRIED]].tolist()

    def exact_mass(self, optimum: Optimum) -> Array:
        """g at an optimum, after the least move that meets the constraints to rounding error."""
        point = optimum.point
        for _ in range(2):
            if (linear := self(point)).violation() > EXACT:
                step = projected_step(optimum.axes, 0 * point, linear)
                point = point if step is None else point + step.change
        return self.model.mass(point)

    @property
    def _log_density(self) -> Array:
        return self.model.basis[: len(self.domain.nodes)]

    @cached_property
    def _rows(self) -> Array:
        """R, such that the shape holds where R @ a ≤ 0."""
        rises, gaps = np.diff(self._log_density, axis=0), np.diff(self.domain.nodes)[:, None]
        parts = [rises[:0]]
        if self.mode is not None:
            parts += [-rises[: self.mode], rises[self.mode :]]
        if self.shape.log_concave:
            parts.append(np.diff(rises / gaps, axis=0) * np.minimum(gaps[1:], gaps[:-1]))
        if self.shape.symmetric_about is not None:  # the other half repeats this one
            parts = [parts[0], np.vstack(parts)[: len(rises) // 2]]
        rows = np.vstack(parts)
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        return (rows / np.maximum(lengths, TINY))[lengths[:, 0] > 0]

    def _mean_and_variance(self, mass: Array) -> tuple[float, float]:
        mean = float(mass @ self.domain.points)
        return mean, float(mass @ (self.domain.points - mean) ** 2) + TINY

    @cached_property
    def _unit(self) -> float:
        nodes = self.domain.nodes
        quartiles = nodes[3 * len(nodes) // 5] - nodes[2 * len(nodes) // 5]
        return quartiles if self.shape.variance is None else self.shape.variance**0.5

    def _moments(self, point: Array) -> tuple[Array, Array, Array]:
        """The errors in the mean and the log variance, their gradients, and each point's pull."""
        shape, points = self.shape, self.domain.points
        fixes_mean = shape.mean is not None and shape.symmetric_about is None
        if not fixes_mean and shape.variance is None:
            return np.empty(0), np.empty((0, len(point))), np.empty((0, len(points)))
        mass = self.model.mass(point)
        mean, variance = self._mean_and_variance(mass)
        errors, influences = [], []
        if fixes_mean:
            errors.append(mass @ (points - shape.mean) / self._unit)
            influences.append((points - mean) / self._unit)
        if shape.variance is not None:
            errors.append(np.log(variance / shape.variance))
            influences.append((points - mean) ** 2 / variance - 1)
        return np.array(errors), (mass * influences) @ self.model.basis, np.array(influences)


@dataclass(frozen=True)
class Misfit:
    """weight · ‖errors in the fixed moments‖² / 2."""

    constraints: ShapeConstraints
    weight: float

    def value(self, point: Array) -> float:
        errors = self.constraints(point).target
        return self.weight * float(errors @ errors) / 2

    def expand(self, point: Array) -> tuple[float, Array, Array]:
        _, _, slopes, target = self.constraints(point)
        curvature = slopes.T @ slopes + self.constraints.curvature(point, -target)
        return self.value(point), -self.weight * target @ slopes, self.weight * curvature
