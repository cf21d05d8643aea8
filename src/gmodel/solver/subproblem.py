"""One step's convex problem: a quadratic model, the exact penalty, and linear constraints."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.lapack import dpotrf, dtrtri

from gmodel.arrays import Array
from gmodel.errors import ConvergenceError, InputError
from gmodel.solver.objective import Linear

PADDING = 64  # unconstrained problems are padded to a multiple of this, to share one compilation


class InfeasibleError(InputError):
    """No step meets the constraints."""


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
    def around(cls, point: Array, gradient: Array, curvature: Array, norm: float) -> "Subproblem":
        # Where the objective curves downward, the model is made convex.
        if norm:
            values, vectors = np.linalg.eigh(curvature)
            values = np.maximum(values, 1e-10 * max(values[-1], 1))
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

    def solve(self, constraints: Linear | None = None) -> tuple[Array, float]:
        """The solution by cvxpy, and the largest multiplier of a constraint."""
        size = len(self.point)
        padded = size if self.norm or constraints else -(-size // PADDING) * PADDING
        values = {"slope": np.append(self.slope, np.zeros(padded - size))}
        if self.norm:
            values |= {"point": self.norm * self.point, "axes": self.norm * self.axes}
            values |= {"curvature": self.curvature}
        counts = (0, 0)
        if constraints:
            at_most, limit, exactly, target = constraints
            counts = (len(limit), len(target))
            values |= {"at_most": at_most @ self.axes, "limit": limit}
            values |= {"exactly": exactly @ self.axes, "target": target}
        y, multiplier = _template(padded, bool(self.norm), *counts).solve(values)
        return y[:size], multiplier


def inverse_root(curvature: Array) -> Array:
    """T with T T' the inverse of the curvature, any negative eigenvalues turned positive."""
    factor, failed = dpotrf(curvature)
    if not failed:
        return dtrtri(factor)[0]
    scale = 1 / np.sqrt(np.maximum(np.abs(np.diag(curvature)), 1e-10))
    values, vectors = np.linalg.eigh(curvature * scale * scale[:, None])
    return scale[:, None] * vectors / np.sqrt(np.maximum(np.abs(values), 1e-8))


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
        rules = []
        if inequalities:
            limit = parameter("limit", inequalities)
            rules.append(parameter("at_most", inequalities, size) @ y <= limit)
        if equalities:
            target = parameter("target", equalities)
            rules.append(parameter("exactly", equalities, size) @ y == target)
        self.problem = cp.Problem(cp.Minimize(model), rules)
        self.lock = threading.Lock()

    def solve(self, values: dict[str, Array]) -> tuple[Array, float]:
        import cvxpy as cp

        with self.lock:
            for name, parameter in self.problem.param_dict.items():
                parameter.value = values[name]
            try:
                self.problem.solve(solver=cp.CLARABEL, warm_start=False)
            except cp.SolverError as error:
                raise ConvergenceError(f"The convex solver failed: {error}") from error
            if self.problem.status in cp.settings.INF_OR_UNB:
                raise InfeasibleError("No prior meets all the constraints. Remove or loosen one.")
            multipliers = [np.abs(rule.dual_value).max() for rule in self.problem.constraints]
            return np.array(self.y.value), float(max(multipliers, default=0.0))


_template = lru_cache(maxsize=32)(_Template)
