"""The convex problem of one step, stated for cvxpy in the model's own coefficients.

minimise over the step d     gradient · d + ‖root d‖² / 2          the data, to second order
                             + Σ ridge (a + d - centre)² / 2       the penalty, exactly
                             + norm · ‖a + d‖
subject to                   at_most d ≤ limit,  exactly d = target

The terms that are linear in d are gathered into one `slope`.
"""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dgeqrf, dpotrf, dsyevd

from gmodel.arrays import TINY, Array
from gmodel.errors import ConvergenceError, InputError
from gmodel.solver.objective import Constraints, LinearConstraints, Penalty

# Compiling takes ten times as long as solving, so sizes are padded and problems are reused.
COEFFICIENTS_PADDED_TO, INEQUALITIES_PADDED_TO = 8, 64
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
    values = _values([model], [0], 1, size)
    values |= {"norm": model.penalty.norm, "norm_times_point": model.penalty.norm * model.point}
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
        change, duals = _problem(1, size, bool(model.penalty.norm), *counts).solve(values)
    return Step(change, *(d[: len(n)] / n for d, n in zip(duals, lengths, strict=True)))


def solve_together(models: Sequence[Expansion]) -> list[Array]:
    """The steps of independent problems with a ridge and no constraints, in one call."""
    sizes = [len(model.point) for model in models]
    width = -(-max(sizes) // COEFFICIENTS_PADDED_TO) * COEFFICIENTS_PADDED_TO
    starts, end = [], 0
    for size in sizes:  # small models share a block
        starts.append(end if end % width + size <= width else end + -end % width)
        end = starts[-1] + size
    blocks = -(-end // width)
    with _LOCK:
        change, _ = _problem(blocks, width, False, 0, 0).solve(
            _values(models, starts, blocks, width)
        )
    return [change[start : start + size] for start, size in zip(starts, sizes, strict=True)]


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


def _values(
    models: Sequence[Expansion], starts: Sequence[int], blocks: int, width: int
) -> dict[str, Any]:
    """The problem's parameters, with each model from its start. Spare coefficients stay at 0."""
    root, (slope, ridge) = (
        np.zeros((blocks, width, width)),
        np.repeat([[0.0], [1]], blocks * width, 1),
    )
    for (point, gradient, curvature, penalty), start in zip(models, starts, strict=True):
        (block, corner), own = divmod(start, width), slice(start, start + len(point))
        within = slice(corner, corner + len(point))
        root[block, within, within] = _upper_root(curvature)
        slope[own], ridge[own] = gradient + penalty.ridge * (point - penalty.centre), penalty.ridge
    return {"slope": slope, "ridge": ridge, "root": root[:, *_triangle(width)]}


def _upper_root(curvature: Array) -> Array:
    """R with R'R = curvature, in its upper triangle. A downward curve is taken as flat."""
    root, failed = dpotrf(curvature)
    if not failed:
        return root
    heights, directions, _ = dsyevd(curvature)
    return dgeqrf(np.sqrt(np.maximum(heights, 0))[:, None] * directions.T)[0]


_triangle = lru_cache(np.triu_indices)


class _Problem:
    """A compiled problem, whose root is a row of triangular blocks along the diagonal."""

    def __init__(
        self, blocks: int, width: int, has_norm: bool, inequalities: int, equalities: int
    ) -> None:
        import cvxpy as cp

        self.step = d = cp.Variable(size := blocks * width)
        self.parameters: dict[str, Any] = {}

        def parameter(name: str, *shape: int, **attributes: Any) -> Any:
            return self.parameters.setdefault(name, cp.Parameter(shape, **attributes))

        # Checking a parameter's value is slow, so one parameter holds every block.
        roots = parameter("root", blocks, len(_triangle(width)[0]))
        root_times_d = cp.hstack(
            [cp.vec_to_upper_tri(roots[k]) @ d[k * width : (k + 1) * width] for k in range(blocks)]
        )
        objective = parameter("slope", size) @ d + cp.sum_squares(root_times_d) / 2
        if has_norm:
            objective += cp.norm(parameter("norm_times_point", size) + parameter("norm") * d)
        else:
            objective += parameter("ridge", size, nonneg=True) @ cp.square(d) / 2
        self.rules: list[Any] = [None, None]
        if count := inequalities:
            self.rules[0] = parameter("at_most", count, size) @ d <= parameter("limit", count)
        if count := equalities:
            self.rules[1] = parameter("exactly", count, size) @ d == parameter("target", count)
        rules = [rule for rule in self.rules if rule is not None]
        self.problem = cp.Problem(cp.Minimize(objective), rules)

    def solve(self, values: dict[str, Any]) -> tuple[Array, list[Array]]:
        for name, parameter in self.parameters.items():
            parameter.value = values[name]
        solve_problem(self.problem)
        duals = [np.array([] if rule is None else rule.dual_value, ndmin=1) for rule in self.rules]
        return np.array(self.step.value), duals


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
