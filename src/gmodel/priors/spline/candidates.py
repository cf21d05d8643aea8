"""The fits that share the default prior, each with its evidence, its estimate and its draws."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np

from gmodel.arrays import TINY, Array, normalised_exp
from gmodel.data.compression import exact_ties
from gmodel.distribution.draws import perturbed, student_scores
from gmodel.grid.nodes import Grid
from gmodel.priors.base import Likelihood
from gmodel.priors.spline.log_spline import LogSpline, path
from gmodel.priors.spline.parametric import (
    LOCATION_SD,
    NORMAL,
    POINT,
    ParametricPrior,
    Priors,
    StandardGrid,
)
from gmodel.solver.newton import Optimum, minimise
from gmodel.solver.objective import LogLinear, Penalty
from gmodel.solver.step import inverse_root

STEP = 1e-3  # for finite differences, in standard units; shorter ones show their rounding
SLAB_PENALTIES = (1.0, 0.1, 0.01, 0.001)
PROPOSAL_DF = 3  # tails as heavy as those of the posterior of a mean from four rows
UNNOTICED = 0.02  # a χ² which, at 1 SD, stays under 1 as far out as 2.6 SDs
MOST_STEPS = 60  # a small model that needs more does not suit the data


@dataclass(frozen=True)
class StandardRows:
    """The rows' likelihoods in standard units, where θ = origin + unit · z."""

    grid: StandardGrid
    likelihood: Likelihood
    origin: float
    unit: float
    #: The width of a typical row's likelihood, and a step for differences in an atom's place.
    noise: float
    step: float

    @classmethod
    def of(cls, grid: Grid, likelihood: Likelihood, mass: Array, roughest: Array) -> Self:
        """The origin is the mean of a first fit, `mass`, and the unit a typical row's marginal SD.

        An atom is first tried at exact values that tie, or else at the peak of the `roughest` fit.
        """
        theta, noise = grid.points, grid.pilot.noise
        origin = float(mass @ theta)
        unit = float(np.sqrt(mass @ (theta - origin) ** 2 + noise**2))
        _, values, sharing = exact_ties(likelihood.sample)
        tied = sharing.size and sharing.max() > 1
        peak = values[sharing.argmax()] if tied else theta[(roughest / grid.widths).argmax()]
        standard = StandardGrid(
            (theta - origin) / unit, grid.widths / unit, mass, (peak - origin) / unit
        )
        sharpest = np.clip(likelihood.sample.data.approximation()[1].min() / unit, 1e-4, 1)
        return cls(standard, likelihood, origin, unit, noise / unit, float(STEP * sharpest))

    @property
    def weights(self) -> Array:
        return self.likelihood.weights

    def at(self, places: Array) -> Array:
        """(places, rows), on the scale of the likelihood's matrix."""
        logs = self.likelihood.sample.data.log_likelihood(self.origin + self.unit * places)
        return np.exp(np.clip(logs.T - self.likelihood.offset, -200, 200))

    def marginals(self, priors: Priors) -> Array:
        """Each row's likelihood under each prior, shape (stack, rows)."""
        density, place, size = priors
        total = density @ self.likelihood.matrix.T + TINY if density.any() else TINY
        if place is None or size is None:
            return np.asarray(total)
        return total + size[:, None] * self.at(place)


@dataclass(frozen=True)
class Candidate(ABC):
    """One fit, with the log of the probability of the data under its model."""

    name: str
    optimum: Optimum
    log_evidence: float

    @cached_property
    @abstractmethod
    def estimate(self) -> Priors: ...

    @abstractmethod
    def draws(self, count: int) -> tuple[Priors, Array]:
        """Priors from the posterior around the estimate, and their weights."""

    def _axes(self, information: Array) -> Array:
        """For draws that are linear in g. The observed curvature would widen what data pin down."""
        return inverse_root(information + np.diag(self.optimum.model.penalty.ridge))


@dataclass(frozen=True)
class SplineCandidate(Candidate):
    """A log-spline under one penalty."""

    spline: LogLinear

    @cached_property
    def estimate(self) -> Priors:
        return Priors(self.spline.mass(self.optimum.point[None]))

    def draws(self, count: int) -> tuple[Priors, Array]:
        mass = self.estimate.density[0]
        steps = laplace_steps(self._axes(self.spline.information(mass)), count, self.spline.total)
        return Priors(linearised(self.spline, mass, steps)), np.full(count, 1 / count)


@dataclass(frozen=True)
class SpikedCandidate(Candidate):
    """A log-spline beside an atom, whose place is the last coefficient."""

    model: "_Spiked"

    @classmethod
    def path(cls, spline: LogSpline, rows: StandardRows, start: Priors) -> Iterator[Self]:
        """Under a few penalties, from the atom of the prior at which to `start`."""
        assert start.place is not None
        assert start.size is not None
        place, beside = start.place, spline.with_atom(rows.at(start.place)[0], start.size[0])
        model = _Spiked(beside.objective, rows)

        def fit(strength: float, last: Self | None) -> Self:
            ridge = np.append(beside.penalty(strength).ridge, LOCATION_SD**-2)
            point = (
                np.append(beside.fit(strength).optimum.point, place)
                if last is None
                else last.optimum
            )
            found = minimise(
                model, point, Penalty(ridge, np.append(beside.centre, 0)), max_steps=MOST_STEPS
            )
            return cls("a point and a spline", found, found.log_evidence, model)

        return path(fit, SLAB_PENALTIES)

    @cached_property
    def estimate(self) -> Priors:
        point = self.optimum.point
        mass = self.model.spline.mass(point[None, :-1])
        return Priors(mass[:, :-1], point[-1:], mass[:, -1])

    def draws(self, count: int) -> tuple[Priors, Array]:
        point, axes = self.optimum.point, self._axes(self.model.information(self.optimum.point))
        steps = laplace_steps(axes, count, self.model.spline.total)
        # The other coefficients make up for a move of the atom only as far as its effect is linear.
        covariance = axes @ axes[-1]
        kept = self.model.linear_range(point, np.sqrt(covariance[-1]))
        steps = steps - (1 - kept) * np.outer(steps[:, -1], covariance / covariance[-1])
        spline = self.model.placed(point[-1])
        mass = linearised(spline, spline.mass(point[:-1]), steps[:, :-1])
        priors = Priors(mass[:, :-1], point[-1] + steps[:, -1], mass[:, -1])
        return priors, np.full(count, 1 / count)


def laplace_steps(axes: Array, count: int, persons: float) -> Array:
    """Steps from the Laplace approximation, widened as Student's t is for a mean of so many."""
    return student_scores(count, len(axes), max(persons - 1, 2)) @ axes.T


def linearised(spline: LogLinear, mass: Array, steps: Array) -> Array:
    """The masses after these steps in the coefficients, carried over by the delta method."""
    return perturbed(mass, steps @ spline.centred(mass).T, spline.rows)


@dataclass(frozen=True)
class ParametricCandidate(Candidate):
    family: ParametricPrior
    rows: StandardRows

    @classmethod
    def fitted(cls, family: ParametricPrior, rows: StandardRows, least: float = -np.inf) -> Self:
        """Raises ConvergenceError if the fit fails, or cannot reach a log evidence of `least`."""
        start, mean, sd = np.array(family.parameters(rows.grid)).T
        steps = np.append(rows.step if family.has_atom else STEP, np.full(len(start) - 1, STEP))
        # Each parameter costs at least what Schwarz's criterion charges at a thirtieth of n.
        cutoff = -least - len(start) / 2 * np.log1p(rows.weights.sum() / 30)
        objective, penalty = _Differenced(family, rows, steps), Penalty(sd**-2, mean)
        found = minimise(objective, start, penalty, cutoff=cutoff, max_steps=MOST_STEPS)
        return cls(family.name, found, found.log_evidence, family, rows)

    @cached_property
    def estimate(self) -> Priors:
        return self.family.priors(self.optimum.point[None], self.rows.grid)

    def draws(self, count: int) -> tuple[Priors, Array]:
        """By importance sampling from Student's t, as a few rows' posterior is not normal."""
        point, df = self.optimum.point, PROPOSAL_DF
        scores = student_scores(count // 2, len(point), df)
        # Mirrored in the first parameter too, so that symmetric data give a symmetric answer.
        scores = np.vstack([scores, np.column_stack([-scores[:, 0], scores[:, 1:]])])
        points = point + scores @ self.optimum.axes.T
        priors, penalty = self.family.priors(points, self.rows.grid), self.optimum.model.penalty
        log_weights = (
            np.log(self.rows.marginals(priors)) @ self.rows.weights
            - (points - penalty.centre) ** 2 @ penalty.ridge / 2
            + (df + len(point)) / 2 * np.log1p((scores**2).sum(axis=1) / df)
        )
        data = self.rows.likelihood.sample.data
        if not data.bell_shaped and self.family in (NORMAL, POINT):
            # Jeffreys's prior for a rate or a proportion. A flat one on its log or logit would
            # bound a rate that has had no event at half its proper limit.
            log_weights += data.link.log_slope(self.rows.origin + self.rows.unit * points[:, 0]) / 2
        # The largest weights are cut down, so that no few draws hold them all.
        high = np.sort(log_weights)[int(0.9 * (count - 1))]
        return priors, normalised_exp(np.minimum(log_weights, high + 1))


@dataclass(frozen=True)
class _Spiked:
    """Minus the log-likelihood of a spline whose last point is an atom at the last coefficient."""

    spline: LogLinear
    rows: StandardRows

    def placed(self, place: float) -> LogLinear:
        likelihoods = self.rows.at(np.array([place]))[0]
        return replace(
            self.spline, matrix=np.column_stack([self.rows.likelihood.matrix, likelihoods])
        )

    def linear_range(self, point: Array, sd: float) -> float:
        """The share of a move of the atom by `sd` over which the rows notice no curvature."""
        spline, shares = self.placed(point[-1]), 0.7 ** np.arange(12)
        mass = spline.mass(point[:-1])
        left, right = (self.rows.at(point[-1] + side * sd * shares) for side in (-1, 1))
        bend = mass[-1] * ((left + right) / 2 - spline.matrix[:, -1]) / (spline.matrix @ mass)
        return float(shares[bend**2 @ spline.weights < UNNOTICED].max(initial=0))

    def value(self, point: Array) -> float:
        return self.placed(point[-1]).value(point[:-1])

    def information(self, point: Array) -> Array:
        """The sum of the squared scores."""
        spline = self.placed(point[-1])
        scores = np.column_stack(self._scores(spline, spline.mass(point[:-1]), point[-1])[:2])
        return (scores.T * spline.weights) @ scores

    def _scores(self, spline: LogLinear, mass: Array, place: float) -> tuple[Array, Array, Array]:
        """Each row's marginal's relative slopes in the coefficients and the place, and its bend."""
        step = self.rows.step
        marginal, scores = spline.scores(mass)
        left, middle, right = mass[-1] * self.rows.at(place + step * np.arange(-1, 2)) / marginal
        return scores, (right - left) / (2 * step), (right - 2 * middle + left) / step**2

    def expand(self, point: Array) -> tuple[float, Array, Array]:
        spline = self.placed(point[-1])
        value, gradient, curvature = spline.expand(point[:-1])
        mass = spline.mass(point[:-1])
        scores, first, second = self._scores(spline, mass, point[-1])
        cross = (spline.weights * first) @ (scores - spline.centred(mass)[-1])
        whole = np.block(
            [[curvature, cross[:, None]], [cross, spline.weights @ (first**2 - second)]]
        )
        return value, np.append(gradient, -spline.weights @ first), whole


@dataclass(frozen=True)
class _Differenced:
    """Minus the log-likelihood of a small model's parameters, with derivatives by differences."""

    family: ParametricPrior
    rows: StandardRows
    steps: Array

    def marginals(self, parameters: Array) -> Array:
        return self.rows.marginals(self.family.priors(parameters, self.rows.grid))

    def value(self, point: Array) -> float:
        return -float(np.log(self.marginals(point[None])[0]) @ self.rows.weights)

    def expand(self, point: Array) -> tuple[float, Array, Array]:
        # Differences of each row's marginal, not of the summed logs, keep their digits at any N.
        offsets, first, second = _differences(len(point))
        marginals, weights = self.marginals(point + offsets * self.steps), self.rows.weights
        changes = marginals / marginals[0] - 1
        scores = first @ changes
        curvature = (scores * weights) @ scores.T - second @ (changes @ weights)
        gradient = -(scores @ weights) / self.steps
        value = -float(np.log(marginals[0]) @ weights)
        return value, gradient, curvature / self.steps / self.steps[:, None]


@cache
def _differences(size: int) -> tuple[Array, Array, Array]:
    """Offsets, and the matrices that turn values there into first and second differences."""
    unit, (i, j) = np.eye(size), np.triu_indices(size, 1)
    offsets = np.vstack([np.zeros(size), unit, -unit, unit[i] + unit[j], -unit[i] - unit[j]])
    pick = np.eye(len(offsets))[1:]
    up, down, both_up, both_down = np.split(pick, np.cumsum([size, size, len(i)]))
    second = np.zeros((size, size, len(offsets)))
    second[np.arange(size), np.arange(size)] = bend = up + down
    second[i, j] = second[j, i] = (both_up + both_down - bend[i] - bend[j]) / 2
    return offsets, (up - down) / 2, second
