"""The outer iteration: solve a convex model of the objective, search along its step, repeat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gmodel.arrays import Array
from gmodel.errors import ConvergenceError
from gmodel.solver.objective import Constraints, Objective, Penalty
from gmodel.solver.subproblem import Subproblem

MAX_STEPS = 500
TOLERANCE = 1e-6  # the log-likelihood that one more step may still promise
CONFIRMED = 1e-5  # the same for cvxpy's own step, whose last digits are less sure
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

    def merit(point: Array) -> float:
        violation = constraints(point).violation() if constraints else 0.0
        return objective.value(point) + penalty(point) + weight * violation

    for step_number in range(MAX_STEPS):
        value, gradient, curvature = objective.expand(point)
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
        if step_number > 1 and value - 10 * gain > hopeless:
            break

        step, value, gain = model.axes @ y, value + weight * violation, gain + weight * violation
        rounding = 1e-14 * (abs(value) + 100)
        for length in 0.4 ** np.arange(30):
            if merit(point + length * step) <= value - 0.01 * length * gain + rounding:
                point = point + length * step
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
