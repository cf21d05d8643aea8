"""The convex problem of one step, stated for cvxpy in the model's own coefficients.

minimise over the step d     gradient · d + d' curvature d / 2     the data, to second order
                             + Σ ridge (a + d - centre)² / 2       the penalty, exactly
                             + norm · ‖a + d‖
subject to                   at_most d ≤ limit,  exactly d = target

The terms that are linear in d are gathered into one `slope`, and the quadratic ones into one
`bend`.
"""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gmodel.arrays import TINY, Array
from gmodel.errors import ConvergenceError, InputError
from gmodel.solver.objective import Constraints, LinearConstraints, Penalty

# Compiling takes five times as long as solving, so sizes are padded and problems are reused.
COEFFICIENTS_PADDED_TO, INEQUALITIES_PADDED_TO = 4, 64
SHORT_STEP = 0.1  # of ‖a‖; over such a step the norm's third-order term is under 0.03% of it
LEAST_BEND = 1e-12  # of the diagonal; rounding would decide a step along anything flatter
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

    def with_ridge(self) -> tuple[Array, Array]:
        """The gradient and the curvature of the objective and the ridge together."""
        point, gradient, curvature, penalty = self
        bend = curvature.copy()
        bend.flat[:: len(point) + 1] += penalty.ridge
        return gradient + penalty.ridge * (point - penalty.centre), bend

    def with_axes(self, axes: Array) -> "Expansion":
        """The same slope, with the penalised curvature whose inverse has this root."""
        root = np.linalg.inv(axes)
        curvature = root.T @ root
        curvature.flat[:: len(root) + 1] -= self.penalty.ridge
        return self._replace(curvature=curvature)


class Step(NamedTuple):
    """A change in the coefficients, and the multipliers of any inequalities and equalities."""

    change: Array
    inequality_multipliers: Array = np.empty(0)
    equality_multipliers: Array = np.empty(0)


def solve_step(model: Expansion, constraints: LinearConstraints | None = None) -> Step:
    model, size = _smoothed(model), len(model.point)
    values, unit = _values([model], [0], 1, size)
    norm = model.penalty.norm
    values |= {"norm": norm * unit, "norm_times_point": norm * model.point}
    # Constraints that cost much likelihood would have multipliers too large for the solver.
    at_stake = max(np.abs(values["terms"][:size]).max(), 1) ** 2
    values = {name: value / at_stake for name, value in values.items()}
    rules = constraints or Constraints()(model.point)
    counts, lengths = [], []
    for names, rows, ends, block in (
        (("at_most", "limit"), rules.at_most, rules.limit, INEQUALITIES_PADDED_TO),
        (("exactly", "target"), rules.exactly, rules.target, 1),
    ):
        rows, spare = rows * unit, -len(ends) % block
        lengths.append(length := np.linalg.norm(rows, axis=1) + TINY)
        counts.append(len(ends) + spare)
        values[names[0]] = np.pad(rows / length[:, None], ((0, spare), (0, 0)))
        values[names[1]] = np.append(np.minimum(ends / length, FAR_LIMIT), np.ones(spare))
    with _LOCK:
        change, duals = _problem(1, size, bool(model.penalty.norm), *counts).solve(values)
    return Step(
        unit * change, *(at_stake * d[: len(n)] / n for d, n in zip(duals, lengths, strict=True))
    )


def solve_together(models: Sequence[Expansion]) -> list[Array]:
    """The steps of independent problems with a ridge and no constraints, in one call."""
    sizes = [len(model.point) for model in models]
    width = -(-max(sizes) // COEFFICIENTS_PADDED_TO) * COEFFICIENTS_PADDED_TO
    starts, end = [], 0
    for size in sizes:  # small models share a block
        starts.append(end if end % width + size <= width else end + -end % width)
        end = starts[-1] + size
    blocks = -(-end // width)
    values, unit = _values(models, starts, blocks, width)
    with _LOCK:
        change = unit * _problem(blocks, width, False, 0, 0).solve(values)[0]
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
) -> tuple[dict[str, Any], Array]:
    """The problem's parameters, with each model from its start, and the coefficients' units.

    These give the curvature a diagonal of ones, however many persons there are. Spare coefficients
    stay at 0.
    """
    slope, bend = np.zeros(blocks * width), np.tile(np.eye(width), (blocks, 1))
    for model, start in zip(models, starts, strict=True):
        own, corner = slice(start, start + len(model.point)), start % width
        slope[own], bend[own, corner : corner + len(model.point)] = model.with_ridge()
    bend = bend.reshape(blocks, width, width)
    unit = np.maximum(np.linalg.diagonal(bend), 1) ** -0.5
    bend = bend * unit[:, None] * unit[:, :, None] + LEAST_BEND * np.eye(width)
    return {"terms": np.append(slope * unit.ravel(), bend)}, unit.ravel()


class _Problem:
    """A compiled problem, whose curvature has square blocks along its diagonal."""

    def __init__(
        self, blocks: int, width: int, has_norm: bool, inequalities: int, equalities: int
    ) -> None:
        import cvxpy as cp

        self.step = d = cp.Variable(size := blocks * width)
        self.parameters: dict[str, Any] = {}

        def parameter(name: str, *shape: int) -> Any:
            return self.parameters.setdefault(name, cp.Parameter(shape))

        # Checking a parameter's value is slow, so one holds the slope and then every block.
        row, column = np.divmod(entries := np.arange(size * width), width)
        places = row * size + row // width * width + column
        scatter = sparse.csc_array(
            (np.ones(len(places)), (places, entries)), (size**2, len(places))
        )
        terms = parameter("terms", size + len(places))
        bend = cp.reshape(scatter @ terms[size:], (size, size), "C")
        objective = terms[:size] @ d + cp.quad_form(d, bend, assume_PSD=True) / 2
        if has_norm:
            moved = parameter("norm_times_point", size) + cp.multiply(parameter("norm", size), d)
            objective += cp.norm(moved)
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
        # With no constraints, the units have left nothing for the solver to rescale.
        solve_problem(self.problem, equilibrate_enable=bool(self.problem.constraints))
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
