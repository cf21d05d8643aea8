"""A few rows that stand in for many while the chains move, at no cost in exactness.

Rows whose marginal likelihoods rise and fall together over the G's that the warm-up visits are
pooled. A whole sweep runs on the pooled rows, and is then accepted or rejected for the error that
they made (the surrogate transition method: Liu 2001, Monte Carlo Strategies in Scientific
Computing). For that a sweep must be reversible, so its moves run in either order.
"""

from collections.abc import Callable, Sequence

import numpy as np

from gmodel.arrays import TINY, Array
from gmodel.priors.mcmc.chains import accepted

MOST_ROWS_UNPOOLED = 150
RENEWALS = (1, 3, 6, 12, 25, 50, 75, 100, 125)  # the sweeps after which the rows are pooled anew
SETTLED = 75  # until then the chains only look for the posterior, and no sweep is rejected
STATES = 64  # of the recent chains, on which rows are compared
FEWEST_POOLS, MOST_POOLS = 48, 400
TOLERANCE = 0.15  # the pooled log-likelihood's mean error over those states


class PooledRows:
    """`matrix` (rows, points) and `weights`, which are at first the true ones."""

    def __init__(self, matrix: Array, weights: Array) -> None:
        self.matrix, self.weights = self.true_matrix, self.true_weights = matrix, weights
        self.pools: list[Array] = []
        self.sweeps = 0
        self.visited: list[Array] = []

    def sweep(
        self, moves: Sequence[Callable], mass: Callable[[], Array], rng: np.random.Generator
    ) -> Array:
        """Make the moves, and say which chains must return to where they were."""
        before, checked = mass(), self.pools and self.sweeps >= SETTLED
        for move in moves[:: rng.choice([1, -1])]:
            move()
        self.sweeps += 1
        if not checked:
            return np.zeros(len(before), bool)
        both = np.vstack([before, mass()])
        error = self.true_weights @ np.log(self.true_matrix @ both.T + TINY)
        error -= self.weights @ np.log(self.matrix @ both.T + TINY)
        return ~accepted(error[len(before) :] - error[: len(before)], rng)

    def renewed(self, mass: Array) -> bool:
        """Note where the chains are after a sweep, and say whether the rows have changed."""
        if len(self.true_weights) <= MOST_ROWS_UNPOOLED or self.sweeps > RENEWALS[-1]:
            return False
        self.visited.append(mass)
        if self.sweeps not in RENEWALS:
            return False
        recent = self.visited[self.sweeps // 2 :]
        states = np.vstack(recent[:: -max(1, len(recent) * len(mass) // STATES)])
        marginals = self.true_matrix @ states.T + TINY
        average = marginals.mean(axis=1, keepdims=True)
        tolerance = TOLERANCE if self.sweeps >= SETTLED else np.inf
        self.pools = pools = similar_rows(np.log(marginals / average), self.true_weights, tolerance)
        # Scaled so, a pool has its rows' own gradient at the average G.
        scaled = self.true_matrix * (self.true_weights[:, None] / average)
        self.weights = np.array([self.true_weights[rows].sum() for rows in pools])
        self.matrix = np.array([scaled[rows].sum(axis=0) for rows in pools])
        self.matrix /= self.matrix.max(axis=1, keepdims=True)
        return True

    def averaged(self, values: Array) -> Array:
        """A value for each of the present rows, from one for each true row."""
        means = [np.average(values[rows], weights=self.true_weights[rows]) for rows in self.pools]
        return np.array(means) if means else values


def similar_rows(logs: Array, weights: Array, tolerance: float) -> list[Array]:
    """Pools of row numbers. The pool that errs most is halved, for as long as is needed.

    Pooling overstates the log-likelihood by about half the sum of squares of `logs` within pools.
    """

    def examined(rows: Array) -> tuple[float, Array, Array]:
        share = weights[rows]
        offsets = logs[rows] - share @ logs[rows] / share.sum()
        squares = share * np.vecdot(offsets, offsets)
        along = offsets @ offsets[squares.argmax()]
        upper = offsets @ (share * along @ offsets) > 0  # a step towards the principal axis
        divisible = 0 < upper.sum() < len(rows)
        return divisible * squares.sum() / (2 * logs.shape[1]), rows, upper

    pools = [examined(np.flatnonzero(weights > 0))]
    while len(pools) < MOST_POOLS:
        errors = [error for error, _, _ in pools]
        if sum(errors) <= (tolerance if len(pools) >= FEWEST_POOLS else 0):
            break
        _, rows, upper = pools.pop(int(np.argmax(errors)))
        pools += [examined(rows[upper]), examined(rows[~upper])]
    return sorted((rows for _, rows, _ in pools), key=np.median)
