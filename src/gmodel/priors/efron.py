"""Efron's g-model as published."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from gmodel.arrays import Array, trapezoid_widths
from gmodel.data.base import Sample
from gmodel.distribution.draws import Draws, normal_scores, perturbed
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support, working_grid
from gmodel.errors import InputError
from gmodel.grid.nodes import Layout, lay_out
from gmodel.priors.base import Family, Likelihood, Solution
from gmodel.priors.bases import natural_spline
from gmodel.solver.newton import confirm, minimise
from gmodel.solver.objective import LogLinear, Penalty

GRID_POINTS = 100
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
        layout, basis, offset = (
            self._automatic(sample) if grid is None else self._given(sample, grid)
        )
        likelihood = Likelihood.of(sample, layout.domain)
        objective = LogLinear(layout.reduce(likelihood.matrix), likelihood.weights, basis, offset)
        start = np.zeros(basis.shape[1])
        tolerance = 1e-7 if grid is None else 1e-15  # a given grid may be compared digit by digit
        optimum = minimise(objective, start, Penalty(norm=self.c0), tolerance=tolerance)
        confirm([optimum])

        mass = objective.mass(optimum.point)
        bias, root = self._sampling_error(objective, optimum.point, likelihood)
        slope = objective.centred(mass)
        changes = normal_scores(DRAWS, len(start)) @ (slope @ root).T
        draws = layout.restore(perturbed(mass, changes, objective.rows))
        prior = Distribution(layout.domain, layout.restore(mass))
        # The derivative of prior.weights in a; restoring is affine, so its constant is removed.
        derivative = layout.restore((mass[:, None] * slope).T) - layout.fixed
        place = np.unique(layout.domain.points, return_inverse=True)[1]
        derivative = np.array([np.bincount(place, row) for row in derivative]).T
        table = {
            "se_g": np.linalg.norm(derivative @ root, axis=1),
            "se_G": np.linalg.norm(derivative.cumsum(axis=0) @ root, axis=1),
            "bias_g": derivative @ bias,
        }
        return Solution(
            prior,
            Draws(layout.domain, draws, np.full(DRAWS, 1 / DRAWS)),
            likelihood(prior.mass),
            plug_in=True,
            details={"coefficients": optimum.point.tolist()},
            table=table if grid is None else {"theta": grid, **table},
        )

    def _given(self, sample: Sample, grid: Array) -> tuple[Layout, Array, Array]:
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
        link = sample.data.link
        domain = Support(atoms=working_grid(grid, link), link=link)
        return (
            Layout(domain, (), np.zeros(len(grid)), np.arange(len(grid))),
            basis,
            np.zeros(len(grid)),
        )

    def _automatic(self, sample: Sample) -> tuple[Layout, Array, Array]:
        """An even grid over the islands, and the automatic grid's own nodes out to any strays."""
        found = lay_out(sample)
        link, old = found.domain.link, found.domain.nodes
        low, high = _range(sample, found)
        even = np.linspace(low, high, max(GRID_POINTS, 3 * self.df))
        step = even[1] - even[0]
        below, above = old < even[0] - step / 2, old > even[-1] + step / 2
        nodes = np.concatenate([old[below], even, old[above]])
        nearest = np.rint(np.interp(old, nodes, np.arange(len(nodes)))).astype(int)
        fixed = np.bincount(nearest, found.fixed, len(nodes))
        modelled = below.sum() + np.arange(len(even))
        basis, offset = (
            natural_spline(even, self.df),
            np.log(trapezoid_widths(nodes)[modelled] / step),
        )
        atoms = np.empty(0)
        if self.atom is not None:
            if not link.low <= self.atom <= link.high:
                raise InputError(f"atom={self.atom} must lie from {link.low:g} to {link.high:g}.")
            atoms = working_grid(np.array([float(self.atom)]), link)
            basis, offset = block_diag(basis, 1.0), np.append(offset, 0.0)
            fixed, modelled = np.append(fixed, 0.0), np.append(modelled, len(nodes))
        return Layout(Support(nodes, atoms, link, (True, True)), (), fixed, modelled), basis, offset

    def _sampling_error(
        self, objective: LogLinear, point: Array, likelihood: Likelihood
    ) -> tuple[Array, Array]:
        """The bias of the coefficients, and a square root of their covariance."""
        marginal, scores = objective.scores(point)
        counts = objective.weights
        if self.information == "expected":
            counts = counts.sum() * marginal * np.exp(likelihood.offset)
        information = (scores.T * counts) @ scores
        length = np.linalg.norm(point)
        if self.c0 and length < 1e-12:  # the penalty's kink holds the estimate at 0
            return np.zeros(len(point)), np.zeros_like(information)
        direction = point / length
        bend = self.c0 / length * (np.eye(len(point)) - np.outer(direction, direction))
        inverse = np.linalg.pinv(information + bend, hermitian=True)
        values, vectors = np.linalg.eigh(information)
        return -inverse @ (self.c0 * direction), inverse @ vectors * np.sqrt(np.maximum(values, 0))


def _range(sample: Sample, layout: Layout) -> Array:
    """Little more than the informative estimates span, as the penalty pulls G to fill the grid."""
    first, last = layout.islands[0], layout.islands[-1]
    centre, scale = sample.data.approximation()
    centre = centre[(scale < 3 * max(first.noise, first.spread)) & (sample.weights > 0)]
    centre = centre[(centre >= first.low) & (centre <= last.high)]
    bulk = [first.centre - 2.5 * first.spread, last.centre + 2.5 * last.spread]
    ends = np.concatenate([centre, bulk, sample.data.reach(sample.weights) or []])
    margin = 0.02 * np.ptp(ends)
    return np.clip([ends.min() - margin, ends.max() + margin], first.low, last.high)
