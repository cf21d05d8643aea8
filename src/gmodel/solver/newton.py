"""The outer iteration: solve a convex model of the objective, search along its step, repeat."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gmodel.arrays import Array
from gmodel.errors import ConvergenceError
from gmodel.solver.objective import Constraints, Linear, Objective, Penalty
from gmodel.solver.subproblem import Answer, InfeasibleError, Subproblem, convex_along

MAX_STEPS = 500
STEP_LENGTHS = 0.4 ** np.arange(30)
OPTIMISM = 3  # how many times its promised gain a search is still thought able to make
TOLERANCE = 1e-5  # the log-likelihood that one more step may still promise
CONFIRMED = 2e-5  # the same for cvxpy's own step, whose last digits are less sure
FEASIBLE = 1e-8
FLATTEST_FOR_CVXPY = 1e-4  # of the largest curvature; cvxpy takes a flatter model as unbounded
NOT_CONVERGED = (
    "The fit did not converge, so there is no result. A stronger penalty, fewer degrees of "
    "freedom or the default grid may help."
)


@dataclass(frozen=True)
class Optimum:
    """Where the iteration ended: the penalised objective's value, and its convex model there."""

    value: float
    model: Subproblem
    #: Any constraints on a further step.
    limits: Linear | None = None
    #: Those of any equalities, for a nearby search to start from.
    multipliers: Array | None = None

    @property
    def point(self) -> Array:
        return self.model.point


def minimise(
    objective: Objective,
    start: Array | Optimum,
    penalty: Penalty,
    constraints: Constraints | None = None,
    *,
    tolerance: float = TOLERANCE,
    shortcut: bool = True,
    hopeless: float = np.inf,
    max_steps: int = MAX_STEPS,
) -> Optimum:
    """A local minimum of objective + penalty, or a ConvergenceError.

    Each step takes a `shortcut` of linear algebra in place of cvxpy; pass the result to `confirm`
    before it is reported. A search without constraints is given up once it has no prospect of
    getting below the value `hopeless`.
    """
    point = np.array(start.point if isinstance(start, Optimum) else start, dtype=float)
    if constraints:
        known = start.multipliers if isinstance(start, Optimum) else None
        return _minimise_within(
            objective, point, known, penalty, constraints, tolerance, shortcut, max_steps
        )
    expansion = objective.expand(point)
    flattest = 1e-10 if shortcut else FLATTEST_FOR_CVXPY
    for step_number in range(max_steps):
        value, gradient, curvature = _penalised(expansion, point, penalty)
        model = Subproblem.around(point, gradient, curvature, penalty.norm, flattest)
        y = model.shortcut() if shortcut else model.solve().step
        gain = model.gain(y)
        if gain < tolerance + 1e-18 * abs(value):
            return Optimum(value, model)
        if value - (OPTIMISM if step_number else 2 * OPTIMISM) * gain > hopeless:
            break
        step = model.axes @ y
        for length in STEP_LENGTHS:
            trial = point + length * step
            # The full step is nearly always taken, so its expansion is seldom wasted.
            full = objective.expand(trial) if length == 1 else None
            found = (full[0] if full else objective.value(trial)) + penalty(trial)
            if _improves(found, value, length * gain):
                point, expansion = trial, full or objective.expand(trial)
                break
        else:
            break
    raise ConvergenceError(NOT_CONVERGED)


def _minimise_within(
    objective: Objective,
    point: Array,
    multipliers: Array | None,
    penalty: Penalty,
    constraints: Constraints,
    tolerance: float,
    shortcut: bool,
    max_steps: int,
) -> Optimum:
    """Sequential quadratic programming. A point's merit includes a price for broken constraints.

    Constraints that are not linear may have a method `curvature(point, multipliers)`. They can
    reward mass where there is none yet, and so no curvature to limit a step. A step that had to
    be cut therefore damps the next, as in Levenberg and Marquardt's method.
    """
    linear, price, damping = constraints(point), 0.0, 0.0
    bend = getattr(constraints, "curvature", None) if len(linear.target) else None
    pressures = np.zeros(len(linear.limit))
    multipliers = np.zeros(len(linear.target)) if multipliers is None else multipliers
    for _ in range(max_steps):
        value, gradient, curvature = _penalised(objective.expand(point), point, penalty)
        curvature.flat[:: len(point) + 1] += damping * penalty.ridge
        if bend:
            curvature += bend(point, multipliers)
        if not penalty.norm:
            held = np.vstack([linear.at_most[pressures > 0], linear.exactly])
            curvature = convex_along(curvature, held)
        model = Subproblem.around(point, gradient, curvature, penalty.norm, FLATTEST_FOR_CVXPY)
        solve = model.projection if shortcut and not penalty.norm else model.solve
        y, pressures, multipliers = solve(linear)
        gain, violation = model.gain(y), linear.violation()
        if gain * (1 + damping) < tolerance + 1e-18 * abs(value) and violation < FEASIBLE:
            return Optimum(value, model, linear, multipliers)

        needed = 2 * np.abs(multipliers).max(initial=0)
        if violation > FEASIBLE:
            needed = max(needed, -2 * gain / violation)
        price = max(needed, (price + needed) / 2)
        step, correction = model.axes @ y, np.zeros(len(point))
        if bend:
            correction = _correction(model, solve, linear, step, constraints(point + step))
        for length in STEP_LENGTHS:
            trial = point + length * step + length**2 * correction
            linear = constraints(trial)
            found = objective.value(trial) + penalty(trial) + price * linear.violation()
            if _improves(found, value + price * violation, length * (gain + price * violation)):
                point = trial
                break
        else:
            break
        damping = damping / 3 if length == 1 else (1 + damping) / max(length, 0.1) - 1
    raise ConvergenceError(NOT_CONVERGED)


def _correction(
    model: Subproblem, solve: Callable[[Linear], Answer], here: Linear, step: Array, there: Linear
) -> Array:
    """What bends a step to follow curved equalities, which would otherwise refuse a good one."""
    try:
        bent = model.axes @ solve(here._replace(target=there.target + here.exactly @ step)).step
    except (InfeasibleError, ConvergenceError):
        return 0 * step
    return bent - step if np.linalg.norm(bent - step) < np.linalg.norm(step) else 0 * step


def _penalised(
    expansion: tuple[float, Array, Array], point: Array, penalty: Penalty
) -> tuple[float, Array, Array]:
    """The value with the whole penalty, and the derivatives with its smooth part."""
    value, gradient, curvature = expansion
    curvature.flat[:: len(point) + 1] += penalty.ridge
    if not np.isfinite(value + curvature.sum()):
        raise ConvergenceError(NOT_CONVERGED)
    return value + penalty(point), gradient + penalty.ridge * (point - penalty.centre), curvature


def _improves(found: float, value: float, promised: float) -> bool:
    return found <= value - 0.01 * promised + 1e-14 * (abs(value) + 100)


def confirm(optima: Sequence[Optimum]) -> None:
    """Check with cvxpy that no allowed step from these optima would gain anything."""
    free = [optimum.model for optimum in optima if optimum.limits is None]
    problems = [(o.model, o.limits, 1) for o in optima if o.limits is not None]
    stacked = (
        [(free[0] if len(free) == 1 else Subproblem.stack(free), None, len(free))] if free else []
    )
    for model, limits, count in [*problems, *stacked]:
        # Against a constraint the slope is not 0, and cvxpy's error grows with it.
        allowed = CONFIRMED * count + (1e-7 * model.slope @ model.slope if limits else 0)
        if (gain := model.gain(model.solve(limits).step)) > allowed:
            raise ConvergenceError(
                f"The fit stopped {gain:.2g} short of its optimum, so there is no result."
            )
