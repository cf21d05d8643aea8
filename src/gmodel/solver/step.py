"""The same step by linear algebra alone, for searches over penalties and for draws.

With a ridge and no constraints the step is one linear solve. With constraints it is the feasible
point nearest to that solution, which SciPy's non-negative least squares finds.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from gmodel.arrays import TINY, Array
from gmodel.solver.convex import Step
from gmodel.solver.objective import LinearConstraints


def projected_step(axes: Array, gradient: Array, constraints: LinearConstraints) -> Step | None:
    """Given `inverse_root(curvature)`. None if there is no such step, or rounding has spoilt it."""
    at_most, limit, exactly, target = constraints
    rows, slope = np.vstack([at_most, exactly, -exactly]) @ axes, gradient @ axes
    lengths = np.sqrt(np.vecdot(rows, rows)) + TINY
    rows /= lengths[:, None]
    excess = -rows @ slope - np.concatenate([limit, target, -target]) / lengths
    if (forces := _least_distance(rows, excess)) is None:
        return None
    of_limits, up, down = np.split(forces / lengths, [len(limit), len(limit) + len(target)])
    return Step(axes @ (-slope - forces @ rows), of_limits, up - down)


def is_positive(curvature: Array) -> bool:
    return not dpotrf(curvature)[1]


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
    if not len(held) or is_positive(curvature):
        return curvature
    root = inverse_root(curvature)
    across = held @ root
    across /= np.linalg.norm(across, axis=1, keepdims=True) + TINY
    _, sizes, directions = np.linalg.svd(across, full_matrices=False)
    normals = np.linalg.solve(root.T, directions[sizes > 1e-8].T)
    for stiffness in 2, 10, 100:
        if is_positive(stiffened := curvature + stiffness * normals @ normals.T):
            return stiffened
    return curvature
