"""Weights under which a subsample has the whole table's totals (Deville and Särndal, 1992)."""

from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array, chunks
from gmodel.regression.estimation import no_convergence

SETTLED = 1e-6  # a step's squared size, in sampling errors of the subsample's totals
MOST_STEPS = 100
LONGEST_STEP = 2.0  # in any row's log weight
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


def raked(features: Features, weights: Array, wanted: Totals, slack: float) -> Array:
    """The weights, each times exp(λ · its features), with λ found by Newton's method.

    A total may be missed by `slack` · λ, so that one which no row can supply does no harm.
    """
    (shared, own, group), groups = features, len(wanted.own)
    members = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
    a, b = np.zeros_like(wanted.shared), np.zeros_like(wanted.own)
    for _ in range(MOST_STEPS):
        found = features.totals(weights, groups)
        gap_a, gap_b = wanted.shared - found.shared - slack * a, wanted.own - found.own - slack * b
        curvature, pull = slack * np.eye(len(a)), gap_a.copy()
        for rows in chunks(len(weights), CHUNK_ROWS):
            scaled = shared[rows] * np.sqrt(weights[rows, None])
            curvature += scaled.T @ scaled
        # Each group's own multipliers are solved for in terms of the shared ones.
        solved = np.zeros((groups, own.shape[1], len(a) + 1))
        for g, rows in enumerate(members):
            weighted = own[rows].T * weights[rows]
            cross, block = weighted @ shared[rows], weighted @ own[rows]
            block += slack * np.eye(len(block))
            solved[g] = np.linalg.solve(block, np.column_stack([cross, gap_b[g]]))
            curvature -= cross.T @ solved[g, :, :-1]
            pull -= cross.T @ solved[g, :, -1]
        step_a = np.linalg.solve(curvature, pull)
        step_b = solved[..., -1] - solved[..., :-1] @ step_a
        change = shared @ step_a + np.vecdot(own, step_b[group])
        length = LONGEST_STEP / max(change.max(), LONGEST_STEP)
        weights = weights * np.exp(length * change)
        a, b = a + length * step_a, b + length * step_b
        if gap_a @ step_a + np.vdot(gap_b, step_b) < SETTLED * np.median(weights):
            return weights
    raise no_convergence()
