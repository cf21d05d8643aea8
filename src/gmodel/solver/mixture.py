"""Maximum likelihood over mixing weights, as a sequence of convex problems on a working set.

Maximise Σ w log(P x) over x ≥ 0 with Σ x = 1. Let D(θ) = Σ w L(θ) / (P x) / Σ w. By Jensen's
inequality no mixture gains more than Σ w · log max D, which is the optimality gap. Each step adds
the peaks of D to the points that have mass, and solves a quadratic model there (Wang 2007, Journal
of the Royal Statistical Society B 69, 185-198).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from gmodel.arrays import TINY, Array
from gmodel.errors import ConvergenceError
from gmodel.solver.convex import solve_problem

MAX_STEPS = 300
COVERED = 0.1  # at the start, each row has a point with this share of its greatest likelihood
WORTH_ADDING = 0.002  # of the highest peak's excess; lower peaks wait, so that steps stay small
RIDGE = 1e-12  # keeps the model convex when two points are all but the same


class Mixture(NamedTuple):
    """Points with mass, and the likelihood of each, shape (points, rows)."""

    points: Array
    likelihood: Array
    mass: Array

    def marginal(self) -> Array:
        return self.mass @ self.likelihood + TINY

    def em_step(self, weights: Array) -> "Mixture":
        mass = self.mass * (self.likelihood @ (weights / self.marginal()))
        return self._replace(mass=mass / mass.sum())


class Candidates(ABC):
    """Where mass may go: increasing `points`."""

    points: Array

    @abstractmethod
    def at(self, theta: Array) -> Array:
        """The likelihood of some of the points, shape (points, rows)."""

    @abstractmethod
    def heights(self, pull: Array, mixture: Mixture) -> Array:
        """D = likelihood @ pull at every point, where the pull is that of this mixture."""

    def peaks(self, pull: Array, mixture: Mixture) -> tuple[Array, Array]:
        """The local maxima of D, and their heights."""
        found = local_maxima(heights := self.heights(pull, mixture))
        return self.points[found], heights[found]

    def squares(self, mixture: Mixture, scale: Array) -> Array:
        """S S', for S the mixture's likelihoods with each row times its `scale`."""
        scores = mixture.likelihood * scale
        return scores @ scores.T

    def tidied(self, mixture: Mixture, shares: Array) -> Mixture:
        """A mixture that fits as well with fewer points, if one is known."""
        return mixture


@dataclass(frozen=True)
class Table(Candidates):
    """With the likelihood of each point, shape (points, rows)."""

    points: Array
    likelihood: Array

    def start(self) -> Mixture:
        """Equal masses on a few points that leave no row unexplained."""
        best, chosen = self.likelihood.argmax(axis=0), []
        enough = COVERED * self.likelihood[best, np.arange(len(best))]
        left = np.argsort(best)
        while len(left):
            chosen.append(best[left[0]])
            left = left[self.likelihood[chosen[-1], left] < enough[left]]
        mass = np.full(len(chosen), 1 / len(chosen))
        return Mixture(self.points[chosen], self.likelihood[chosen], mass)

    def at(self, theta: Array) -> Array:
        return self.likelihood[np.searchsorted(self.points, theta)]

    def heights(self, pull: Array, mixture: Mixture) -> Array:
        return self.likelihood @ pull


def local_maxima(values: Array) -> Array:
    padded = np.pad(values, 1, constant_values=-np.inf)
    return np.flatnonzero((values > padded[:-2]) & (values >= padded[2:]))


def maximise(
    candidates: Candidates,
    weights: Array,
    tolerance: float,
    start: Mixture,
    *,
    shortcut: bool = True,
    confirm: bool = True,
) -> tuple[Mixture, float]:
    """The best mixture and its optimality gap, at most `tolerance`; or a ConvergenceError.

    Steps take the `shortcut` of non-negative least squares. To `confirm` is to end on a cvxpy
    solve, and to go on if that still finds a gain.
    """
    total = weights.sum()
    shares = weights / total
    mixture = start.em_step(shares).em_step(shares)
    for _ in range(MAX_STEPS):
        pull = shares / mixture.marginal()
        points, height = candidates.peaks(pull, mixture)
        gap = float(total * np.log(max(height.max(), 1.0)))
        if gap <= tolerance and not confirm:
            return mixture, gap
        new = (height > 1 + WORTH_ADDING * max(height.max() - 1, 0)) & ~np.isin(
            points, mixture.points
        )
        model = _Model(
            candidates,
            Mixture(
                np.append(mixture.points, points[new]),
                np.vstack([mixture.likelihood, candidates.at(points[new])]),
                np.append(mixture.mass, np.zeros(new.sum())),
            ),
            shares,
        )
        target = model.shortcut() if shortcut and gap > tolerance else model.solve()
        if gap <= tolerance and total * model.gain(target) <= tolerance:
            return mixture, gap
        # The EM step restores at once a far row's mass, which Newton's steps can only double.
        mixture = candidates.tidied(model.search(target), shares).em_step(shares)
    raise ConvergenceError(
        f"The NPMLE stopped up to {gap:.2g} short of its optimum, so there is no result. "
        "A coarser grid may help."
    )


class _Model:
    """The quadratic model of Σ shares · log(P x) - Σ x, whose maximum needs no constraint on Σ x.

    It is held in units that give the curvature a diagonal of ones.
    """

    def __init__(self, candidates: Candidates, mixture: Mixture, shares: Array) -> None:
        self.mixture, self.shares = mixture, shares
        self.marginal = mixture.marginal()
        curvature = candidates.squares(mixture, np.sqrt(shares) / self.marginal)
        self.unit = 1 / np.sqrt(np.diag(curvature) + TINY)
        self.curvature = curvature * self.unit * self.unit[:, None]
        self.curvature[self.curvature < 1e-18] = 0
        self.curvature.flat[:: len(curvature) + 1] += RIDGE
        self.slope = (mixture.likelihood @ (shares / self.marginal) - 1) * self.unit
        self.point = mixture.mass / self.unit

    def gain(self, target: Array) -> float:
        step = target - self.point
        return float(step @ (self.slope - self.curvature @ step / 2))

    def shortcut(self) -> Array:
        from scipy.optimize import nnls

        root = cholesky(self.curvature, check_finite=False)
        aim = root @ self.point + solve_triangular(root, self.slope, trans="T", check_finite=False)
        return nnls(root, aim, maxiter=30 * len(aim))[0]

    def solve(self) -> Array:
        import cvxpy as cp
        from scipy.sparse import csc_array

        step = cp.Variable(len(self.point))
        bend = cp.quad_form(step, csc_array(self.curvature), assume_PSD=True)
        problem = cp.Problem(cp.Minimize(bend / 2 - self.slope @ step), [step >= -self.point])
        solve_problem(problem)
        return np.maximum(self.point + np.asarray(step.value), 0)

    def search(self, target: Array) -> Mixture:
        """The mixture a safe way towards `target`, without the points that have lost their mass."""
        points, likelihood, mass = self.mixture
        step = target * self.unit - mass
        change, promise = step @ likelihood / self.marginal, self.slope @ (target - self.point)
        length = min(1.0, 0.95 / max(-change.min(), TINY))  # no row may lose all its likelihood
        for _ in range(30):
            gain = self.shares @ np.log1p(length * change) - length * step.sum()
            if gain >= 0.1 * length * promise - 1e-15:
                break
            length /= 2
        mass = mass + length * step
        kept = mass > 0
        return Mixture(points[kept], likelihood[kept], mass[kept] / mass[kept].sum())
