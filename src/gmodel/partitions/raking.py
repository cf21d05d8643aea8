"""Weights under which a subsample has the whole table's totals (Deville and Särndal, 1992)."""

from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array, chunks
from gmodel.errors import ConvergenceError

SETTLED = 1e-2  # of the slack: what a further step may gain
MOST_STEPS, HALVINGS = 100, 20
CHUNK_ROWS = 4096


class Totals(NamedTuple):
    """Weighted sums of features: `shared` (d,) over all rows, and `own` (groups, k) by group."""

    shared: Array
    own: Array


class Features(NamedTuple):
    """Numbers of order 1 for each row: `shared` (rows, d), `own` (rows, k), and its group."""

    shared: Array
    own: Array
    group: Array

    def totals(self, weights: Array, groups: int) -> Totals:
        own = [np.bincount(self.group, weights * column, groups) for column in self.own.T]
        return Totals(weights @ self.shared, np.column_stack(own))


def raked(features: Features, weights: Array, wanted: Totals, slack: tuple[float, float]) -> Array:
    """The weights, each times F(λ · its features), with λ found by Newton's method.

    F(x) is exp(x) below 0 and 1 + x above, so that no weight turns negative or runs away. A total
    may be missed by its λ times the `slack` of the shared or of the own ones, so that one which
    these rows cannot supply does no harm.
    """
    (shared, own, group), groups = features, len(wanted.own)
    a, b, x = np.zeros_like(wanted.shared), np.zeros_like(wanted.own), np.zeros(len(weights))

    def dual(a: Array, b: Array, x: Array) -> float:
        rise = np.maximum(x, 0)
        integral = np.expm1(x - rise) + rise + rise**2 / 2
        penalty = (slack[0] * a @ a + slack[1] * np.vdot(b, b)) / 2
        return weights @ integral - a @ wanted.shared - np.vdot(b, wanted.own) + penalty

    for _ in range(MOST_STEPS):
        slopes = weights * np.exp(np.minimum(x, 0))
        found = features.totals(result := slopes + weights * np.maximum(x, 0), groups)
        gap = Totals(
            wanted.shared - found.shared - slack[0] * a, wanted.own - found.own - slack[1] * b
        )
        step_a, step_b = _newton_step(features, slopes, gap, slack)
        if gap.shared @ step_a + np.vdot(gap.own, step_b) < SETTLED * slack[0]:
            return result
        change, height = shared @ step_a + np.vecdot(own, step_b[group]), dual(a, b, x)
        for length in 0.5 ** np.arange(HALVINGS):
            trial = a + length * step_a, b + length * step_b, x + length * change
            if dual(*trial) < height:
                break
        else:
            return result  # rounding hides any further gain
        a, b, x = trial
    raise ConvergenceError(
        "No weights could make a sample of the rows stand for them all, so there is no result. "
        "Fit the rows, or a sample of them, in memory."
    )


def _newton_step(
    features: Features, slopes: Array, gap: Totals, slack: tuple[float, float]
) -> tuple[Array, Array]:
    """Each group's own multipliers are first solved for in terms of the shared ones."""
    shared, own, group = features
    curvature, pull = slack[0] * np.eye(len(gap.shared)), gap.shared.copy()
    for rows in chunks(len(slopes), CHUNK_ROWS):
        scaled = shared[rows] * np.sqrt(slopes[rows, None])
        curvature += scaled.T @ scaled
    solved = np.zeros((*gap.own.shape, len(pull) + 1))
    ends = np.cumsum(np.bincount(group, minlength=len(solved)))[:-1]
    for g, members in enumerate(np.split(np.argsort(group, kind="stable"), ends)):
        weighted = own[members].T * slopes[members]
        cross, block = weighted @ shared[members], weighted @ own[members]
        block += slack[1] * np.eye(len(block))
        solved[g] = np.linalg.solve(block, np.column_stack([cross, gap.own[g]]))
        curvature -= cross.T @ solved[g, :, :-1]
        pull -= cross.T @ solved[g, :, -1]
    step = np.linalg.solve(curvature, pull)
    return step, solved[..., -1] - solved[..., :-1] @ step
