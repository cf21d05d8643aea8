"""The convex problem of one step, stated for cvxpy in the model's own coefficients.

minimise over the step d     gradient · d + ‖root d‖² / 2          the data, to second order
                             + Σ ridge (a + d - centre)² / 2       the penalty, exactly
                             + norm · ‖a + d‖
subject to                   at_most d ≤ limit,  exactly d = target
"""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gmodel.arrays import TINY, Array
from gmodel.errors import ConvergenceError, InputError
from gmodel.solver.objective import Constraints, LinearConstraints, Penalty

# Compiling takes ten times as long as solving, so sizes are padded and problems are reused.
COEFFICIENTS_PADDED_TO, INEQUALITIES_PADDED_TO = 16, 64
SHORT_STEP = 0.1  # of ‖a‖; over such a step the norm's third-order term is under 0.03% of it
FAR_LIMIT = 1e6  # no step is this long, and a larger limit would spoil the solver's scaling
# Before cvxpy 1.10, compiling sets a flag of the whole process. And a problem holds its values.
_LOCK = threading.Lock()


class InfeasibleError(InputError):
    """No step meets the constraints."""

    def __init__(self, message: str = "No prior meets all the constraints. Loosen one.") -> None:
        super().__init__(message)


class Expansion(NamedTuple):
    """The objective to second order around `point`, and the penalty that is added to it."""

    point: Array
    gradient: Array
    curvature: Array
    penalty: Penalty


class Step(NamedTuple):
    """A change in the coefficients, and the multipliers of any inequalities and equalities."""

    change: Array
    inequality_multipliers: Array = np.empty(0)
    equality_multipliers: Array = np.empty(0)


def solve_step(model: Expansion, constraints: LinearConstraints | None = None) -> Step:
    model, size = _smoothed(model), len(model.point)
    values = _values(model, size)
    rules = constraints or Constraints()(model.point)
    counts, lengths = [], []
    for names, rows, ends, block in (
        (("at_most", "limit"), rules.at_most, rules.limit, INEQUALITIES_PADDED_TO),
        (("exactly", "target"), rules.exactly, rules.target, 1),
    ):
        spare = -len(ends) % block
        lengths.append(length := np.linalg.norm(rows, axis=1) + TINY)
        counts.append(len(ends) + spare)
        values[names[0]] = np.pad(rows / length[:, None], ((0, spare), (0, 0)))
        values[names[1]] = np.append(np.minimum(ends / length, FAR_LIMIT), np.ones(spare))
    with _LOCK:
        (change,), duals = _problem((size,), bool(model.penalty.norm), *counts).solve([values])
    return Step(change, *(d[: len(n)] / n for d, n in zip(duals, lengths, strict=True)))


def solve_together(models: Sequence[Expansion]) -> list[Array]:
    """The steps of independent problems with a ridge and no constraints, in one call."""
    sizes = [-(-len(m.point) // COEFFICIENTS_PADDED_TO) * COEFFICIENTS_PADDED_TO for m in models]
    values = [_values(model, size) for model, size in zip(models, sizes, strict=True)]
    with _LOCK:
        changes, _ = _problem(tuple(sizes), False, 0, 0).solve(values)
    return [change[: len(model.point)] for change, model in zip(changes, models, strict=True)]


def _smoothed(model: Expansion) -> Expansion:
    """The same model with the norm to second order, if the step stays far from its kink at 0.

    A solver finds a point on a cone to the square root of its tolerance, about 1e-4, but solves a
    quadratic problem to the last digits.
    """
    point, gradient, curvature, penalty = model
    if not penalty.norm or not (length := np.linalg.norm(point)):
        return model
    direction = point / length
    slope = gradient + penalty.norm * direction
    bend = curvature + penalty.norm / length * (np.eye(len(point)) - np.outer(direction, direction))
    if np.linalg.norm(np.linalg.lstsq(bend, slope)[0]) > SHORT_STEP * length:
        return model
    return Expansion(point, slope, bend, replace(penalty, norm=0.0))


def _values(model: Expansion, size: int) -> dict[str, Any]:
    """The problem's parameters. Where the objective curves downward, it is taken as flat."""
    point, gradient, curvature, penalty = model
    heights, directions = np.linalg.eigh(curvature)
    root: Any = np.linalg.qr(np.sqrt(np.maximum(heights, 0))[:, None] * directions.T, mode="r")
    stiffness = np.sqrt(penalty.ridge + 0 * point)
    return {
        "gradient": _padded(gradient, size),
        "root": _padded(root, size),
        "stiffness": _padded(stiffness, size, 1.0),
        "strain": _padded(stiffness * (point - penalty.centre), size),
        "norm": penalty.norm,
        "norm_times_point": penalty.norm * point,
    }


def _padded(values: Array, size: int, filler: float = 0.0) -> Array:
    padded = np.full((size,) * values.ndim, filler)
    padded[(slice(len(values)),) * values.ndim] = values
    return padded


class _Problem:
    """A compiled sum of such problems. Any constraints bear on the first."""

    def __init__(
        self, sizes: tuple[int, ...], has_norm: bool, inequalities: int, equalities: int
    ) -> None:
        import cvxpy as cp

        self.steps = [cp.Variable(size) for size in sizes]
        self.parameters: list[dict[str, Any]] = [{} for _ in sizes]

        def parameter(part: int, name: str, *shape: int) -> Any:
            return self.parameters[part].setdefault(name, cp.Parameter(shape))

        objective: Any = 0
        for part, (d, size) in enumerate(zip(self.steps, sizes, strict=True)):
            objective += parameter(part, "gradient", size) @ d
            objective += cp.sum_squares(parameter(part, "root", size, size) @ d) / 2
            if has_norm:
                scaled_step = parameter(part, "norm") * d
                objective += cp.norm(parameter(part, "norm_times_point", size) + scaled_step)
            else:
                stretch = cp.multiply(parameter(part, "stiffness", size), d)
                objective += cp.sum_squares(parameter(part, "strain", size) + stretch) / 2
        d, size = self.steps[0], sizes[0]
        self.rules: list[Any] = [None, None]
        if inequalities:
            self.rules[0] = parameter(0, "at_most", inequalities, size) @ d <= parameter(
                0, "limit", inequalities
            )
        if equalities:
            self.rules[1] = parameter(0, "exactly", equalities, size) @ d == parameter(
                0, "target", equalities
            )
        rules = [rule for rule in self.rules if rule is not None]
        self.problem = cp.Problem(cp.Minimize(objective), rules)

    def solve(self, values: Sequence[dict[str, Any]]) -> tuple[list[Array], list[Array]]:
        for parameters, given in zip(self.parameters, values, strict=True):
            for name, parameter in parameters.items():
                parameter.value = given[name]
        solve_problem(self.problem)
        duals = [np.array([] if rule is None else rule.dual_value, ndmin=1) for rule in self.rules]
        return [np.array(step.value) for step in self.steps], duals


_problem = lru_cache(maxsize=64)(_Problem)


def solve_problem(problem: Any, **settings: float) -> None:
    """Solve a cvxpy problem. Only an optimal status counts as solved."""
    import cvxpy as cp

    try:
        problem.solve(solver=cp.CLARABEL, warm_start=False, **settings)
    except cp.SolverError as error:
        raise ConvergenceError(
            f"The convex solver failed, so there is no result: {error}"
        ) from error
    if problem.status == cp.INFEASIBLE:
        raise InfeasibleError
    if problem.status != cp.OPTIMAL:
        raise ConvergenceError(
            f"The convex solver ended as {problem.status}, so there is no result."
        )
