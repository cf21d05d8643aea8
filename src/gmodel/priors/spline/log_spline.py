"""The log-spline model, and the search over its penalty.

    g = softmax(Q a + offset),   log g = a quadratic in z + f(z),   penalty = strength · ∫ f″² / 2

z is the grid's axis: θ in SDs, compressed in the tails. Q holds the quadratic, which has only a
vague normal prior, and cubic B-splines for f.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logit

from gmodel.arrays import TINY, Array
from gmodel.grid.nodes import Grid
from gmodel.priors.base import Likelihood
from gmodel.priors.bases import penalised_splines
from gmodel.solver.newton import Optimum, minimise
from gmodel.solver.objective import LogLinear, Penalty

KNOTS_PER_SD = 3.0  # more change the regret by under 1%: the penalty limits the detail
SPLINES = (8, 40)  # the fewest and the most
QUADRATIC_SD = 3.0  # of the vague prior on the free coefficients, around the pilot's values
# From nearly a quadratic to nearly no penalty, in steps of 7 times. The evidence is about that
# wide.
PENALTIES = 10.0 ** np.arange(1.0, -6, -0.85)
STANDARD_NORMAL = np.array([0, -0.5])  # the coefficients of z and z²
PATH_DROP = 3.0  # the path ends once the log evidence is this far below its best


class PathPoint(NamedTuple):
    """The fit under one penalty."""

    strength: float
    optimum: Optimum
    log_evidence: float


@dataclass(frozen=True)
class LogSpline:
    """`rough` marks the penalised coefficients, and the others have a prior around `centre`."""

    objective: LogLinear
    rough: Array
    centre: Array

    @classmethod
    def on(cls, grid: Grid, likelihood: Likelihood) -> "LogSpline":
        """The spline on the grid's axis."""
        axis = grid.pilot.to_axis(grid.points)
        free = np.column_stack([axis, axis**2])
        return cls.of(likelihood, axis, free, STANDARD_NORMAL, np.log(grid.widths))

    @classmethod
    def of(
        cls, likelihood: Likelihood, axis: Array, free: Array, centre: Array, offset: Array
    ) -> "LogSpline":
        """Splines on `axis`, beside `free` columns whose coefficients lie near `centre`."""
        # The margin of 0.01 keeps rounding from deciding an axis of a whole number of knots.
        size = int(np.clip(KNOTS_PER_SD * np.ptp(axis) + 3.01, *SPLINES))
        rough = penalised_splines(axis, max(5, min(size, len(axis) + 2)))
        # The splines leave the bulk's mean and spread to the quadratic: they are made orthogonal to
        # it under a standard normal, whose root is `bulk`.
        quadratic, bulk = np.vander(axis, 3), np.exp(-(axis**2) / 4)[:, None] + 1e-6
        rough -= quadratic @ np.linalg.lstsq(quadratic * bulk, rough * bulk)[0]
        objective = LogLinear(
            likelihood.matrix, likelihood.weights, np.hstack([free, rough]), offset
        )
        is_rough = np.arange(objective.basis.shape[1]) >= len(centre)
        return cls(objective, is_rough, np.append(centre, np.zeros(rough.shape[1])))

    def tilting(self, base: Array) -> "LogSpline":
        """The same splines, as a tilt of the G that has these masses."""
        return LogSpline(replace(self.objective, offset=np.log(base)), self.rough, 0 * self.centre)

    def with_atom(self, likelihoods: Array, size: float) -> "LogSpline":
        """The same model and a last point, an atom of about this size, with these likelihoods."""
        old = self.objective
        log_total = np.logaddexp.reduce(old.basis @ self.centre + old.offset)
        objective = replace(
            old,
            matrix=np.column_stack([old.matrix, likelihoods]),
            basis=block_diag(old.basis, 1.0),
            offset=np.append(old.offset, log_total + logit(np.clip(size, TINY, 0.999))),
        )
        return LogSpline(objective, np.append(self.rough, False), np.append(self.centre, 0.0))

    def penalty(self, strength: float) -> Penalty:
        return Penalty(np.where(self.rough, strength, QUADRATIC_SD**-2), self.centre)

    def fit(self, strength: float, last: PathPoint | None = None) -> PathPoint:
        start = self.centre if last is None else last.optimum
        optimum = minimise(self.objective, start, self.penalty(strength))
        return PathPoint(strength, optimum, optimum.log_evidence)


class _HasEvidence(Protocol):
    @property
    def log_evidence(self) -> float: ...


Found = TypeVar("Found", bound=_HasEvidence)


def path(
    fit: Callable[[float, Found | None], Found],
    penalties: Iterable[float] = PENALTIES,
    start: Found | None = None,
) -> Iterator[Found]:
    """Fits from the stiffest penalty down, each from the last, until the evidence falls."""
    found, best = start, -np.inf
    for strength in penalties:
        yield (found := fit(strength, found))
        best = max(best, found.log_evidence)
        if found.log_evidence < best - PATH_DROP:
            return
