"""The outer iteration: solve a convex model of the objective, search along its step, repeat."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array
from gmodel.errors import ConvergenceError
from gmodel.solver.convex import Expansion, InfeasibleError, Step, solve_step, solve_together
from gmodel.solver.objective import Constraints, LinearConstraints, Objective, Penalty
from gmodel.solver.step import convex_along, inverse_root, is_positive, projected_step

MAX_STEPS = 500
STEP_LENGTHS = [0.4**cuts for cuts in range(30)]
TOLERANCE = 1e-5  # the log-likelihood that one more step may gain: 0.005 SEs of anything
SEARCH_TOLERANCE = 1e-3  # `finish` takes one more step, which leaves about its square
FEASIBLE = 1e-8
LONGEST_STEP = 10.0  # in log g, under a penalty that gives no curvature of its own
NOT_CONVERGED = (
    "The fit did not converge, so there is no result. A stronger penalty, fewer degrees of "
    "freedom or the default grid may help."
)


@dataclass(frozen=True)
class Optimum:
    """Where the iteration ended.

    Attributes
    ----------
    value
        The objective plus the penalty.
    model
        The expansion from which the last step is taken.
    axes
        A square root of the inverse of the penalised curvature.
    multipliers
        Those of any equalities, for a nearby search to start from.
    gain
        How far the last step will lower `value`, if it has not been taken.
    """

    point: Array
    value: float
    model: Expansion
    axes: Array
    multipliers: Array | None = None
    gain: float = 0.0

    @cached_property
    def log_evidence(self) -> float:
        """Laplace's approximation to log p(data), with the ridge read as a normal prior.

        Like `log_likelihood`, it lacks the rows' constant factors, which all models share.

        log-likelihood - penalty + log det(ridge) / 2 - log det(curvature + ridge) / 2
        """
        log_volume = np.log(self.model.penalty.ridge).sum() / 2 + np.linalg.slogdet(self.axes)[1]
        return float(log_volume - self.value + self.gain)

    @property
    def convex_model(self) -> Expansion:
        """`model`, with any downward curve turned upward."""
        is_convex = is_positive(self.model.with_ridge()[1])
        return self.model if is_convex else self.model.with_axes(self.axes)

    @property
    def log_likelihood(self) -> float:
        return self.model.penalty(self.model.point) - self.value


def minimise(
    objective: Objective,
    start: Array | Optimum,
    penalty: Penalty,
    *,
    cutoff: float = np.inf,
    max_steps: int = MAX_STEPS,
) -> Optimum:
    """Newton's method for a search, under a ridge. A fit that is reported goes on to `finish`.

    The `start` may be the optimum of the same objective under another penalty.
    It is given up, with a ConvergenceError, once it has no prospect of a value below `cutoff`.
    """
    if isinstance(start, Optimum):
        point, gradient, curvature, _ = start.model
        value = -start.log_likelihood
    else:
        point, (value, gradient, curvature) = start, objective.expand(start)
    value += penalty(point)
    for number in range(max_steps):
        model = Expansion(point, gradient, curvature, penalty)
        slope, bend = model.with_ridge()
        if not math.isfinite(value + bend.sum()):
            break
        axes = inverse_root(bend)
        slope = slope @ axes
        if (gain := float(slope @ slope) / 2) < SEARCH_TOLERANCE + 1e-18 * abs(value):
            return Optimum(point, value, model, axes, gain=gain)
        # What is left has seldom been thrice the predicted gain, or six times it at the start.
        if value - (3 if number else 6) * gain > cutoff:
            break
        for length in STEP_LENGTHS:
            trial = point - axes @ (length * slope)
            # The full step is nearly always taken, so its expansion is seldom wasted.
            full = objective.expand(trial) if length == 1 else None
            found = (full[0] if full else objective.value(trial)) + penalty(trial)
            if _improves(found, value, length * gain):
                point, value, (_, gradient, curvature) = (
                    trial,
                    found,
                    full or objective.expand(trial),
                )
                break
        else:
            break
    raise ConvergenceError(NOT_CONVERGED)


def finish(optima: Sequence[Optimum]) -> list[Optimum]:
    """The same optima, at cvxpy's solution of each one's last convex problem."""
    order = sorted(range(len(optima)), key=lambda k: len(optima[k].point))
    models = [optima[k].convex_model for k in order]
    changes = dict(zip(order, solve_together(models), strict=True))
    return [replace(optimum, point=optimum.point + changes[k]) for k, optimum in enumerate(optima)]


def minimise_within(
    objective: Objective,
    start: Array | Optimum,
    penalty: Penalty,
    constraints: Constraints | None = None,
    *,
    is_search: bool = False,
    tolerance: float = TOLERANCE,
    max_steps: int = MAX_STEPS,
) -> Optimum:
    """Sequential convex programming, under any penalty and constraints.

    Every step is cvxpy's, and so is the point that is returned, unless this `is_search`. A point's
    merit includes a price for broken constraints.

    Constraints that are not linear can reward mass where there is none yet, and so no curvature
    to limit a step. A step that had to be cut therefore damps the next, as in Levenberg and
    Marquardt's method.
    """
    point = np.array(start.point if isinstance(start, Optimum) else start, dtype=float)
    rules = constraints or Constraints()
    linear, price, damping = rules(point), 0.0, 0.0
    known = start.multipliers if isinstance(start, Optimum) else None
    step = Step(
        point, np.zeros(len(linear.limit)), np.zeros(len(linear.target)) if known is None else known
    )
    for _ in range(max_steps):
        value, gradient, curvature = objective.expand(point)
        if not np.isfinite(value + curvature.sum()):
            break
        value += penalty(point)
        if len(linear.target):
            curvature = curvature + rules.curvature(point, step.equality_multipliers)
        held = np.vstack([linear.at_most[step.inequality_multipliers > 1e-9], linear.exactly])
        model = _ConvexModel.of(
            Expansion(point, gradient, curvature, penalty), held, damping, is_search
        )
        step = model.step(linear)
        gain, violation = model.gain(step.change), linear.violation()
        if gain * (1 + damping) < tolerance + 1e-18 * abs(value) and violation < FEASIBLE:
            last = point if is_search else point + step.change
            return Optimum(last, value, model.expansion, model.axes, step.equality_multipliers)

        needed = 2 * np.abs(step.equality_multipliers).max(initial=0)
        if violation > FEASIBLE:
            needed = max(needed, -2 * gain / violation)
        price = max(needed, (price + needed) / 2)
        bend = model.correction(linear, step.change, rules) if len(linear.target) else 0.0
        for length in STEP_LENGTHS:
            trial = point + length * step.change + length**2 * bend
            linear = rules(trial)
            found = objective.value(trial) + penalty(trial) + price * linear.violation()
            if _improves(found, value + price * violation, length * (gain + price * violation)):
                point = trial
                break
        else:
            break
        damping = damping / 3 if length == 1 else (1 + damping) / max(length, 0.1) - 1
    raise ConvergenceError(NOT_CONVERGED)


class _ConvexModel(NamedTuple):
    """An expansion whose penalised curvature is positive, with a root `axes` of its inverse."""

    expansion: Expansion
    axes: Array
    is_search: bool

    @classmethod
    def of(
        cls, expansion: Expansion, held: Array, damping: float, is_search: bool
    ) -> "_ConvexModel":
        point, gradient, curvature, penalty = expansion
        ridge = np.diag(np.broadcast_to(penalty.ridge, len(point)))
        if ridge.any():
            axes = inverse_root(convex_along(curvature + (1 + damping) * ridge, held))
            return cls(expansion.with_axes(axes), axes, is_search)
        # With no ridge, a floor on the curvature limits the step. It vanishes at the optimum.
        values, vectors = np.linalg.eigh(curvature)
        length = np.linalg.norm(point)
        unbalanced = np.linalg.norm(gradient + penalty.norm * point / (length or 1))
        values = np.maximum(
            values, max(1e-10 * max(values[-1], 1), unbalanced / (LONGEST_STEP + length))
        )
        convex = expansion._replace(curvature=vectors * values @ vectors.T)
        return cls(convex, vectors / np.sqrt(values), is_search)

    def step(self, constraints: LinearConstraints) -> Step:
        slope = self.expansion.with_ridge()[0]
        quick = projected_step(self.axes, slope, constraints) if self.is_search else None
        return quick or solve_step(self.expansion, constraints)

    def gain(self, change: Array) -> float:
        """How far the model falls along the step."""
        point, gradient, curvature, penalty = self.expansion
        return -float(change @ (gradient + curvature @ change / 2)) - penalty.change(point, change)

    def correction(self, here: LinearConstraints, change: Array, constraints: Constraints) -> Array:
        """What bends a step to follow curved equalities, which would else refuse a good one."""
        there = constraints(self.expansion.point + change)
        try:
            bend = (
                self.step(here._replace(target=there.target + here.exactly @ change)).change
                - change
            )
        except (InfeasibleError, ConvergenceError):
            return 0 * change
        return bend if np.linalg.norm(bend) < np.linalg.norm(change) else 0 * change


def _improves(found: float, value: float, predicted: float) -> bool:
    """Armijo's rule, with room for rounding."""
    return found <= value - 0.01 * predicted + 1e-14 * (abs(value) + 100)
