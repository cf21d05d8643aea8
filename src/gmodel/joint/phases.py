"""Many persons: a sample of them, weighted so that it has the moments of all.

This is two-phase sampling with calibration (Deville and Särndal 1992). The auxiliary variables are
the scores of a normal G, so means, SDs and correlations keep most of the precision that all the
persons give them. Only the shape of G rests on the sample alone.
"""

from dataclasses import dataclass

import numpy as np

from gmodel.arrays import Array, chunks
from gmodel.data.base import even_rows
from gmodel.joint.battery import BLOCK, Standardised
from gmodel.joint.normals import Update
from gmodel.joint.screening import rough_normal

MOST_FITTED = 40_000  # by then the error in G adds about 0.1% to a person's squared error
RAKING_STEPS = 6  # Newton's, from weights that are right to within a percent


@dataclass(frozen=True, eq=False)
class FittedRows:
    """The rows that the candidates are fitted to.

    `each` is the sampling weight of each person in a row. If the rows are a `fraction` of all,
    `auxiliary` holds the variables on which their weights were calibrated.
    """

    data: Standardised
    weights: Array
    each: Array
    fraction: float = 1.0
    auxiliary: Array | None = None

    def thinned(self) -> "FittedRows":
        if len(self.data) <= MOST_FITTED:
            return self
        normal, total = rough_normal(self.data, self.weights), self.weights.sum()

        def auxiliary(rows: Array | slice) -> Array:
            update = Update.of(normal, self.data.take(rows).sites())
            scores = update.scores(np.ones_like(update.log_joint))[:, 0]
            scores[0] = 1
            return scores

        parts = chunks(len(self.data), 8 * BLOCK)
        wanted = sum(auxiliary(rows) @ self.weights[rows] for rows in parts) / total
        rows, repeats = np.unique(even_rows(self.weights, MOST_FITTED), return_counts=True)
        known, shares = auxiliary(rows), repeats / repeats.sum()
        for _ in range(RAKING_STEPS):
            step = np.linalg.lstsq((known * shares) @ known.T, wanted - known @ shares)[0]
            shares = shares * np.exp(np.clip(step @ known, -1, 1))
        size = min(total, MOST_FITTED)
        return FittedRows(self.data.take(rows), size * shares, self.each[rows], size / total, known)

    @property
    def leverage_factor(self) -> Array:
        """The weight that leaves the fit with one person."""
        return self.each if self.auxiliary is None else np.ones(len(self.each))

    def meat(self, scores: Array) -> Array:
        """The covariance of Σ weights · scores: that of drawing the persons, and then these."""
        first = (scores * (self.weights * self.each)) @ scores.T
        if self.auxiliary is None:
            return first
        weighted = self.auxiliary * self.weights
        cross = weighted @ scores.T
        explained = cross.T @ np.linalg.lstsq(weighted @ self.auxiliary.T, cross)[0]
        second = (scores * self.weights) @ scores.T - explained
        return self.fraction * first + max(1 - self.fraction, 0.0) * second
