"""One step's convex problem: a quadratic model, the exact penalty, and linear constraints."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.lapack import dpotrf, dtrtri

from gmodel.arrays import TINY, Array
from gmodel.errors import ConvergenceError, InputError
from gmodel.solver.objective import Linear

LONGEST_STEP = 10.0
PADDING = 64  # sizes are padded to a multiple of this, so that problems share one compilation


class InfeasibleError(InputError):
    """No step meets the constraints."""

    def __init__(self, message: str = "No prior meets all the constraints. Loosen one.") -> None:
        super().__init__(message)


class Answer(NamedTuple):
    """A subproblem's solution, and the multipliers of its inequalities and its equalities."""

    step: Array
    pressures: Array
    multipliers: Array


@dataclass(frozen=True)
class Subproblem:
    """Minimise slope · y + Σ curvature · y² / 2 + norm · ‖point + axes @ y‖ over y.

    The step is axes @ y. The axes make the curvature diagonal, and 1 without a norm. That keeps the
    problem well scaled however many persons there are.
    """

    point: Array
    axes: Array
    slope: Array
    curvature: Array
    norm: float = 0.0

    @classmethod
    def around(
        cls, point: Array, gradient: Array, curvature: Array, norm: float, flattest: float = 1e-10
    ) -> "Subproblem":
        # Where the objective curves downward, the model is made convex.
        if norm:
            values, vectors = np.linalg.eigh(curvature)
            # A floor that limits the step's length, and vanishes at the optimum.
            length = np.linalg.norm(point)
            unbalanced = np.linalg.norm(gradient + norm * point / (length or 1))
            floor = max(flattest * max(values[-1], 1), unbalanced / (LONGEST_STEP + length))
            values = np.maximum(values, floor)
            axes, scaled = vectors / np.sqrt(values + 1), values / (values + 1)
        else:
            axes, scaled = inverse_root(curvature), np.ones(len(point))
        return cls(point, axes, gradient @ axes, scaled, norm)

    @classmethod
    def stack(cls, parts: Sequence["Subproblem"]) -> "Subproblem":
        """Independent problems without a norm, as one."""
        point, slope, curvature = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("point", "slope", "curvature")
        )
        return cls(point, block_diag(*(part.axes for part in parts)), slope, curvature)

    def gain(self, y: Array) -> float:
        """How far the model falls along the step."""
        gain = -y @ (self.slope + self.curvature * y / 2)
        if self.norm:
            step = self.axes @ y
            lengths = np.linalg.norm(self.point + step) + np.linalg.norm(self.point)
            gain -= self.norm * step @ (2 * self.point + step) / (lengths or 1)
        return float(gain)

    def shortcut(self) -> Array:
        """The solution without constraints, by linear algebra."""
        if not self.norm:
            return -self.slope / self.curvature
        from scipy.optimize import brentq

        # Along these axes the new point is pull / (curvature + norm / its own length), or 0.
        lengths = np.linalg.norm(self.axes, axis=0)
        start, curvature = self.point @ self.axes / lengths, self.curvature / lengths**2
        pull = curvature * start - self.slope / lengths
        if np.linalg.norm(pull) <= self.norm:
            return -start / lengths

        def misfit(length: float) -> float:
            ratio = pull / (curvature * length + self.norm)
            return float(ratio @ ratio) ** -0.5 - 1

        length = brentq(misfit, 0, 2 * np.linalg.norm(pull / curvature), xtol=1e-15, maxiter=500)
        return (pull * length / (curvature * length + self.norm) - start) / lengths

    def projection(self, constraints: Linear) -> Answer:
        """The solution with constraints and no norm: the feasible point nearest the shortcut."""
        at_most, limit, exactly, target = constraints
        rows = np.vstack([at_most, exactly, -exactly]) @ self.axes
        lengths = np.sqrt(np.vecdot(rows, rows)) + TINY
        rows /= lengths[:, None]
        excess = -rows @ self.slope - np.concatenate([limit, target, -target]) / lengths
        if (forces := _least_distance(rows, excess)) is None:
            return self.solve(constraints)
        step = -self.slope - forces @ rows
        pressures, up, down = np.split(forces / lengths, [len(limit), len(limit) + len(target)])
        return Answer(step, pressures, up - down)

    def solve(self, constraints: Linear | None = None) -> Answer:
        """The solution by cvxpy."""
        size = len(self.point)
        padded = size if self.norm or constraints else -(-size // PADDING) * PADDING
        values = {"slope": np.append(self.slope, np.zeros(padded - size))}
        if self.norm:
            values |= {"point": self.norm * self.point, "axes": self.norm * self.axes}
            values |= {"curvature": self.curvature}
        if not constraints:
            y, *none = _template(padded, bool(self.norm), 0, 0).solve(values)
            return Answer(y[:size], *none)
        counts, lengths = [], []
        for names, rows, ends, block in (
            (("at_most", "limit"), *constraints[:2], PADDING),
            (("exactly", "target"), *constraints[2:], 1),
        ):
            rows, spare = rows @ self.axes, -len(ends) % block
            lengths.append(length := np.sqrt(np.vecdot(rows, rows)) + TINY)
            counts.append(len(ends) + spare)
            values[names[0]] = np.pad(rows / length[:, None], ((0, spare), (0, 0)))
            values[names[1]] = np.append(np.clip(ends / length, -1e9, 1e9), np.ones(spare))
        y, *duals = _template(padded, bool(self.norm), *counts).solve(values)
        return Answer(y, *(d[: len(n)] / n for d, n in zip(duals, lengths, strict=True)))


def inverse_root(curvature: Array) -> Array:
    """T with T T' the inverse of the curvature, any negative eigenvalues turned positive."""
    factor, failed = dpotrf(curvature)
    if not failed:
        return dtrtri(factor)[0]
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diag(curvature)), 1e-10))
    values, vectors = np.linalg.eigh(curvature * scale * scale[:, None])
    return scale[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 1e-8))


def _least_distance(rows: Array, excess: Array) -> Array | None:
    """Multipliers f ≥ 0 of the shortest move v = -f @ rows with rows @ v + excess ≤ 0.

    Lawson and Hanson turn this into non-negative least squares. The result is None if there is no
    such move, or if rounding has spoilt it, as can happen when rows are nearly parallel.
    """
    from scipy.optimize import nnls

    if (unit := excess.max(initial=0)) <= 0:
        return np.zeros(len(rows))
    excess = np.maximum(excess / unit, -1e12)
    system = np.vstack([rows.T, excess])
    for order in slice(None), slice(None, None, -1):
        try:
            forces = nnls(system[:, order], np.eye(len(system))[-1], maxiter=30 * len(rows))[0]
        except RuntimeError:
            continue
        if (room := 1 - excess @ forces[order]) > 1e-10:
            forces = forces[order] / room
            left = excess - rows @ (forces @ rows)
            if np.where(forces > 0, np.abs(left), left).max() < 1e-11 * (1 + forces.sum()):
                return unit * forces
    return None


def convex_along(curvature: Array, held: Array) -> Array:
    """A curvature that is unchanged for steps with held @ step = 0, and positive across them.

    At a constrained optimum the objective may well curve downward across the constraints. Turning
    its eigenvalues would then also change the curvature along them, and slow the search.
    """
    if not len(held) or not dpotrf(curvature)[1]:
        return curvature
    root = inverse_root(curvature)
    across = held @ root
    across /= np.linalg.norm(across, axis=1, keepdims=True) + TINY
    _, sizes, directions = np.linalg.svd(across, full_matrices=False)
    normals = np.linalg.solve(root.T, directions[sizes > 1e-8].T)
    for stiffness in 2, 10, 100:
        if not dpotrf(stiffened := curvature + stiffness * normals @ normals.T)[1]:
            return stiffened
    return curvature


class _Template:
    """A parametrised cvxpy problem. Compiling takes ten times as long as solving, so it is kept."""

    def __init__(self, size: int, has_norm: bool, inequalities: int, equalities: int) -> None:
        import cvxpy as cp

        def parameter(name: str, *shape: int) -> cp.Parameter:
            return cp.Parameter(shape, name=name, nonneg=name == "curvature")

        self.y = y = cp.Variable(size)
        model = parameter("slope", size) @ y
        if has_norm:
            model += parameter("curvature", size) @ cp.square(y) / 2
            model += cp.norm(parameter("point", size) + parameter("axes", size, size) @ y)
        else:
            model += cp.sum_squares(y) / 2
        rules: dict[str, cp.Constraint] = {}
        self.rules = rules
        if inequalities:
            limit = parameter("limit", inequalities)
            rules["at_most"] = parameter("at_most", inequalities, size) @ y <= limit
        if equalities:
            target = parameter("target", equalities)
            rules["exactly"] = parameter("exactly", equalities, size) @ y == target
        self.problem = cp.Problem(cp.Minimize(model), list(rules.values()))
        self.lock = threading.Lock()

    def solve(self, values: dict[str, Array]) -> Answer:
        import cvxpy as cp

        with self.lock:
            for name, parameter in self.problem.param_dict.items():
                parameter.value = values[name]
            try:
                self.problem.solve(solver=cp.CLARABEL, warm_start=False)
            except cp.SolverError as error:
                raise ConvergenceError(f"The convex solver failed: {error}") from error
            if self.problem.status in cp.settings.INF_OR_UNB:
                raise InfeasibleError
            duals = (
                np.array(self.rules[name].dual_value if name in self.rules else [], ndmin=1)
                for name in ("at_most", "exactly")
            )
            return Answer(np.array(self.y.value), *duals)


_template = lru_cache(maxsize=32)(_Template)
