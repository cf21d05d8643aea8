"""Efron's g-model as published."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from gmodel.arrays import TINY, Array
from gmodel.data.base import Sample
from gmodel.distribution.draws import Draws, normal_scores, perturbed
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support, working_grid
from gmodel.errors import ConvergenceError, InputError
from gmodel.grid.clusters import Cluster, find_clusters
from gmodel.links import Link
from gmodel.priors.base import Family, Likelihood, Solution
from gmodel.priors.bases import natural_spline
from gmodel.priors.clustered import by_cluster
from gmodel.priors.spline.average import average
from gmodel.solver.newton import minimise, minimise_within
from gmodel.solver.objective import LogLinear, Penalty

GRID_POINTS = 100  # as in deconvolveR's examples
USUAL_LENGTH = 20.0  # of the coefficients, for a first guess
TOLERANCE = 1e-8  # the step that promises this little is still taken, and leaves about its square
MAX_DF = 100
DRAWS = 400


@dataclass(frozen=True)
class Efron(Family):
    """The published model: g = softmax(Q a), maximising log-likelihood - c0 · ‖a‖.

    Given a `grid`, G is point masses there, and the results are deconvolveR's. Without one, G is
    a density on an even grid over the informative rows. Posteriors take G as known.

    Parameters
    ----------
    df : int
        The number of columns of Q, a natural spline on the grid.
    c0 : float
        The strength of the penalty, which pulls G towards the uniform.
    atom : float, optional
        A value of θ that gets an extra mass of its own. It must be a point of a given grid.
    information : {"per_unit", "expected"}
        How standard errors are formed: from each row's score, or from fitted counts, which is for
        data with one weighted row per possible outcome.
    """

    df: int = 5
    c0: float = 1
    atom: float | None = None
    information: str = "per_unit"

    def __post_init__(self) -> None:
        if not isinstance(self.df, Integral) or not 1 <= self.df <= MAX_DF:
            raise InputError(f"df is {self.df}. Give a whole number from 1 to {MAX_DF}.")
        if not 0 <= self.c0 < np.inf:
            raise InputError(f"c0 is {self.c0}. Give a finite penalty of 0 or more.")
        if self.information not in ("per_unit", "expected"):
            raise InputError(f'information is {self.information!r}. Use "per_unit" or "expected".')

    def with_penalty_times(self, factor: float, details: Mapping[str, Any]) -> Self | None:
        return replace(self, c0=factor * self.c0) if self.c0 else None

    def fits_exactly(self, sample: Sample) -> bool:
        return self.information == "expected" or super().fits_exactly(sample)

    def solve(self, sample: Sample, grid: Array | None) -> Solution:
        if grid is None:
            return by_cluster(sample, find_clusters(sample), self._solve_cluster)
        found = self._fit(sample, *self._given(sample.data.link, grid))
        return replace(found, table={"theta": grid, **found.table})

    def _solve_cluster(self, cluster: Cluster, shows_shape: bool) -> Solution:
        """On an even grid over little more than the rows, as the penalty pulls G to fill it."""
        (data, weights), pilot, link = cluster.sample, cluster.grid.pilot, cluster.sample.data.link
        atoms = np.empty(0)
        if self.atom is not None:
            if not link.low <= self.atom <= link.high:
                raise InputError(f"atom={self.atom} must lie from {link.low:g} to {link.high:g}.")
            atoms = working_grid(np.array([float(self.atom)]), link)
            atoms = atoms[(atoms >= cluster.bounds[0]) & (atoms < cluster.bounds[1])]
        if not (shows_shape or atoms.size):
            return average(cluster, shows_shape)
        centre, width = data.approximation()
        telling = centre[(width < 3 * max(pilot.noise, pilot.spread)) & (weights > 0)]
        ends = np.concatenate(
            [telling, pilot.from_axis(np.array([-2.1, 2.1])), data.reach(weights) or []]
        )
        ends = np.clip(ends, *cluster.grid.points[[0, -1]])
        low, high = np.clip(
            [ends.min(), ends.max()] + 0.02 * np.ptp(ends) * np.array([-1, 1]), *cluster.bounds
        )
        nodes = np.linspace(low, high, max(GRID_POINTS, 3 * self.df))
        domain = Support(nodes, atoms, link, (True, True), guarded=True)
        basis = block_diag(natural_spline(nodes, self.df), np.eye(len(atoms)))
        offset = np.append(np.log(domain.widths / domain.widths.max()), 0 * atoms)
        return self._fit(cluster.sample, domain, basis, offset)

    def _given(self, link: Link, grid: Array) -> tuple[Support, Array, Array]:
        if self.df >= len(grid):
            raise InputError(f"df={self.df} needs a grid of more than {self.df} points. Lower df.")
        basis = natural_spline(grid, self.df)
        if self.atom is not None:
            nearest = np.abs(grid - self.atom).argmin()
            if not abs(grid[nearest] - self.atom) <= 1e-6 * np.diff(grid).min():
                raise InputError(
                    f"atom={self.atom} is not on the grid. Add it, or use {grid[nearest]:g}."
                )
            basis = np.column_stack([np.arange(len(grid)) == nearest, basis])
        return Support(atoms=working_grid(grid, link), link=link), basis, np.zeros(len(grid))

    def _start(self, objective: LogLinear) -> Array:
        """Near the optimum, where the norm pulls as a ridge of c0 / ‖a‖ does. It saves steps."""
        point, length = np.zeros(objective.basis.shape[1]), USUAL_LENGTH
        with suppress(ConvergenceError):
            for _ in range(2 if self.c0 else 0):
                point = minimise(objective, point, Penalty(self.c0 / length + 0 * point)).point
                length = float(np.linalg.norm(point)) + TINY
        return point

    def _fit(self, sample: Sample, domain: Support, basis: Array, offset: Array) -> Solution:
        likelihood = Likelihood.of(sample, domain)
        objective = LogLinear(likelihood.matrix, likelihood.weights, basis, offset)
        start = self._start(objective)
        point = minimise_within(objective, start, Penalty(norm=self.c0), tolerance=TOLERANCE).point

        mass = objective.mass(point)
        bias, root = self._sampling_error(objective, point, likelihood)
        slope = objective.centred(mass)
        draws = perturbed(mass, normal_scores(DRAWS, len(point)) @ (slope @ root).T, objective.rows)
        # The derivative of g in a, with an atom and a node at one place counted together.
        place = np.unique(domain.points, return_inverse=True)[1]
        derivative = np.array([np.bincount(place, mass * column) for column in slope.T]).T
        return Solution(
            Distribution(domain, mass),
            Draws(domain, draws, np.full(DRAWS, 1 / DRAWS)),
            likelihood(mass),
            plug_in=True,
            details={"coefficients": point.tolist()},
            table={
                "se_g": np.linalg.norm(derivative @ root, axis=1),
                "se_G": np.linalg.norm(derivative.cumsum(axis=0) @ root, axis=1),
                "bias_g": derivative @ bias,
            },
        )

    def _sampling_error(
        self, objective: LogLinear, point: Array, likelihood: Likelihood
    ) -> tuple[Array, Array]:
        """The bias of the coefficients, and a square root of their covariance."""
        marginal, scores = objective.scores(objective.mass(point))
        counts = objective.weights
        if self.information == "expected":
            counts = counts.sum() * marginal * np.exp(likelihood.offset)
        information = (scores.T * counts) @ scores
        length = np.linalg.norm(point)
        if self.c0 and length < 1e-6:  # the penalty's kink holds the estimate at 0
            return np.zeros(len(point)), np.zeros_like(information)
        direction = point / length
        bend = self.c0 / length * (np.eye(len(point)) - np.outer(direction, direction))
        inverse = np.linalg.pinv(information + bend, hermitian=True)
        values, vectors = np.linalg.eigh(information)
        return -inverse @ (self.c0 * direction), inverse @ vectors * np.sqrt(np.maximum(values, 0))
