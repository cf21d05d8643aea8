"""The outer iteration: solve a convex model of the objective, search along its step, repeat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gmodel.arrays import Array
from gmodel.errors import ConvergenceError
from gmodel.solver.objective import Constraints, Objective, Penalty
from gmodel.solver.subproblem import Subproblem

MAX_STEPS = 500
STEP_LENGTHS = 0.4 ** np.arange(30)
OPTIMISM = 3  # how many times its promised gain a search is still thought able to make
TOLERANCE = 1e-5  # the log-likelihood that one more step may still promise
CONFIRMED = 2e-5  # the same for cvxpy's own step, whose last digits are less sure
FEASIBLE = 1e-8


@dataclass(frozen=True)
class Optimum:
    """Where the iteration ended: the penalised objective's value, and its convex model there."""

    value: float
    model: Subproblem

    @property
    def point(self) -> Array:
        return self.model.point


def minimise(
    objective: Objective,
    start: Array,
    penalty: Penalty,
    constraints: Constraints | None = None,
    *,
    tolerance: float = TOLERANCE,
    shortcut: bool = True,
    hopeless: float = np.inf,
) -> Optimum:
    """A local minimum of objective + penalty, or a ConvergenceError.

    Without constraints each step takes the `shortcut` of linear algebra; pass the result to
    `confirm` before it is reported. The search is given up once it has no prospect of getting
    below the value `hopeless`.
    """
    point, weight = np.array(start, dtype=float), 0.0
    expansion = objective.expand(point)
    for step_number in range(MAX_STEPS):
        value, gradient, curvature = expansion
        value += penalty(point)
        gradient = gradient + penalty.ridge * (point - penalty.centre)
        curvature.flat[:: len(point) + 1] += penalty.ridge
        if not np.isfinite(value + curvature.sum()):
            break
        model = Subproblem.around(point, gradient, curvature, penalty.norm)
        linear = constraints(point) if constraints else None
        y, multiplier = (model.shortcut(), 0.0) if shortcut and not linear else model.solve(linear)
        weight = max(weight, 2 * multiplier)
        violation = linear.violation() if linear else 0.0
        gain = model.gain(y)
        if gain < tolerance + 1e-18 * abs(value) and violation < FEASIBLE:
            return Optimum(value, model)
        if value - (OPTIMISM if step_number else 2 * OPTIMISM) * gain > hopeless:
            break

        # The merit of a point is its value plus a price for any broken constraints.
        step, merit, gain = model.axes @ y, value + weight * violation, gain + weight * violation
        rounding = 1e-14 * (abs(merit) + 100)
        for length in STEP_LENGTHS:
            trial = point + length * step
            # The full step is nearly always taken, so its expansion is seldom wasted.
            full = objective.expand(trial) if length == 1 else None
            found = (full[0] if full else objective.value(trial)) + penalty(trial)
            found += weight * constraints(trial).violation() if constraints else 0.0
            if found <= merit - 0.01 * length * gain + rounding:
                point, expansion = trial, full or objective.expand(trial)
                break
        else:
            break
    raise ConvergenceError(
        "The fit did not converge, so there is no result. A stronger penalty, fewer degrees of "
        "freedom or the default grid may help."
    )


def confirm(optima: Sequence[Optimum]) -> None:
    """Check with cvxpy that no step from these unconstrained optima would gain anything."""
    models = [optimum.model for optimum in optima]
    model = models[0] if len(models) == 1 else Subproblem.stack(models)
    if (gain := model.gain(model.solve()[0])) > CONFIRMED * len(models):
        raise ConvergenceError(
            f"The fit stopped {gain:.2g} short of its optimum, so there is no result."
        )
