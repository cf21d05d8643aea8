"""The log-spline model of the default prior, and the search over its penalty."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from gmodel.arrays import Array
from gmodel.grid.clusters import Island
from gmodel.grid.nodes import Layout
from gmodel.priors.bases import wiggles
from gmodel.solver.newton import Optimum, minimise
from gmodel.solver.objective import Constraints, LogLinear, Penalty

KNOTS_PER_SD = 3.0
MOST_SPLINES = 40
QUADRATIC_SD = 3.0  # the vague prior on the coefficients that the roughness penalty leaves free
PENALTIES = 10.0 ** np.arange(1.0, -6, -0.85)
LOST_CAUSE = 3.0  # the path ends once the log evidence is this far below its best


class PathPoint(NamedTuple):
    strength: float
    optimum: Optimum
    log_evidence: float


@dataclass(frozen=True)
class SmoothModel:
    """log g = a quadratic + wiggles on each island, penalised by strength · ∫ (log g)'''² / 2.

    `rough` marks the coefficients of the wiggles, and `centre` is the pilot normal fit.
    """

    objective: LogLinear
    rough: Array
    centre: Array

    @classmethod
    def of(cls, layout: Layout, matrix: Array, weights: Array) -> "SmoothModel":
        """`matrix` has a column for each modelled point of the layout."""
        blocks = [
            _island_basis(island, layout.domain.points[rows], len(layout.islands))
            for island, rows in zip(layout.islands, layout.territories, strict=True)
        ]
        # Each block starts with its island's share of the mass, which the first need not have.
        basis = block_diag(*blocks)[:, 1:]
        column = np.concatenate([np.arange(block.shape[1]) for block in blocks])[1:]
        spreads = np.repeat([i.spread for i in layout.islands], [len(block) for block in blocks])
        offset = np.log(layout.widths[layout.modelled] / spreads)
        return cls(LogLinear(matrix, weights, basis, offset), column > 2, -0.5 * (column == 2))

    def with_atom(self, likelihoods: Array, size: float) -> "SmoothModel":
        """The same model and a last point, an atom of about this size, with these likelihoods."""
        old = self.objective
        log_total = np.logaddexp.reduce(old.basis @ self.centre + old.offset)
        objective = LogLinear(
            np.column_stack([old.matrix, likelihoods]),
            old.weights,
            block_diag(old.basis, 1.0),
            np.append(old.offset, log_total + np.log(size / (1 - size + 1e-3))),
        )
        return SmoothModel(objective, np.append(self.rough, False), np.append(self.centre, 0.0))

    def penalty(self, strength: float) -> Penalty:
        return Penalty(np.where(self.rough, strength, QUADRATIC_SD**-2), self.centre)

    def fit(
        self, strength: float, start: Array, constraints: Constraints | None = None
    ) -> PathPoint:
        penalty = self.penalty(strength)
        optimum = minimise(self.objective, start, penalty, constraints)
        return PathPoint(strength, optimum, laplace_evidence(optimum, penalty))

    def path(
        self, constraints: Constraints | None = None, penalties: Iterable[float] = PENALTIES
    ) -> Iterator[PathPoint]:
        """Fits from the stiffest penalty down, each starting from the last."""
        start, best = self.centre, -np.inf
        for strength in penalties:
            yield (found := self.fit(strength, start, constraints))
            start, best = found.optimum.point, max(best, found.log_evidence)
            if found.log_evidence < best - LOST_CAUSE:
                return


def laplace_evidence(optimum: Optimum, penalty: Penalty) -> float:
    """The log marginal likelihood, with the penalty read as a normal prior."""
    return float(
        np.log(penalty.ridge).sum() / 2 + np.linalg.slogdet(optimum.model.axes)[1] - optimum.value
    )


def _island_basis(island: Island, points: Array, islands: int) -> Array:
    axis = island.straighten(points)
    # The axis can span a whole number of knots, and rounding error must not decide that case.
    size = int(np.clip(KNOTS_PER_SD * np.ptp(axis) + 3.01, 8, MOST_SPLINES) / islands**0.4)
    rough = wiggles(axis, max(5, min(size, len(points) + 2)))
    quadratic = np.vander(axis, 3, increasing=True)
    # The wiggles leave the bulk's mean and spread to the quadratic.
    bulk = np.exp(-(axis**2) / 4)[:, None] + 1e-6
    rough -= quadratic @ np.linalg.lstsq(quadratic * bulk, rough * bulk)[0]
    return np.hstack([quadratic, rough])
