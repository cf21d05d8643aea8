"""One penalised spline under constraints on its shape, and draws that obey them too."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gmodel.arrays import TINY, Array, normalised_exp
from gmodel.data.base import Sample
from gmodel.distribution.draws import FINE_BITS, Draws, normal_scores, perturbed
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.errors import ConvergenceError
from gmodel.priors.base import Likelihood, Solution
from gmodel.priors.spline.constraints import Misfit, ShapeConstraints
from gmodel.priors.spline.log_spline import PENALTIES, LogSpline, path
from gmodel.priors.spline.shape import Shape
from gmodel.priors.spline.shape_grid import LEAST_LOG_MASS, shaped_spline
from gmodel.solver.convex import InfeasibleError
from gmodel.solver.newton import Optimum, minimise_within
from gmodel.solver.objective import LogLinear, Penalty
from gmodel.solver.step import inverse_root

DRAWS = 128  # each is a constrained fit, so there are fewer than in the default
LEAST_SHARE = 0.03  # of the draws, for a penalty to get any: about four
ROUGH_TOLERANCE = 3e-3  # of log-likelihood, for a draw or a trial: under a tenth of an SE
TRIAL_STEPS = 40
HALVINGS = 3  # of a draw's step, if moments cannot be met so far out; that is rare past ten rows
MODE_STEPS = (8, 3, 1)  # in nodes
REACHED = 1e-4  # moments this close to their targets, in SDs, can be met exactly


class _PathPoint(NamedTuple):
    strength: float
    constraints: ShapeConstraints
    optimum: Optimum
    #: A square root of the covariance that the coefficients would have without constraints.
    root: Array
    log_evidence: float


@dataclass(frozen=True)
class ShapeModel:
    shape: Shape
    spline: LogSpline
    domain: Support
    likelihood: Likelihood
    start: Array

    @classmethod
    def of(cls, shape: Shape, sample: Sample) -> "ShapeModel":
        return cls(shape, *shaped_spline(shape, sample))

    def solve(self, penalty: float | None) -> Solution:
        """The constrained spline with the most evidence, and draws from it and its neighbours."""
        found = self._path(penalty)
        best = max(found, key=lambda point: point.log_evidence)
        reported = minimise_within(
            self.spline.objective,
            best.optimum,
            self.spline.penalty(best.strength),
            best.constraints,
        )
        mass = best.constraints.exact_mass(reported)

        shares = np.maximum(
            normalised_exp(np.array([point.log_evidence for point in found])) - LEAST_SHARE, 0
        )
        stacks = [
            (
                self._draws(point, 2 * int(share / shares.sum() * DRAWS / 2 + 3)),
                share / shares.sum(),
            )
            for point, share in zip(found, shares, strict=True)
            if share
        ]
        weights = np.concatenate(
            [np.full(len(stack), share / len(stack)) for stack, share in stacks]
        )
        return Solution(
            _without_tails(self.domain, mass)
            if self.shape.log_concave
            else Distribution(self.domain, mass),
            Draws(self.domain, np.vstack([stack for stack, _ in stacks]), weights).compacted(
                FINE_BITS
            ),
            self.likelihood(mass),
            details={"penalty": float(best.strength)},
        )

    def nearest(self, draws: Draws, penalty: float | None) -> Draws:
        """The nearest priors of this shape, in Kullback-Leibler distance, to moved draws."""
        best = max(self._path(penalty), key=lambda point: point.log_evidence)
        # As if each draw were seen exactly in so many persons that the penalty only breaks ties.
        persons, identity = 100 * self.likelihood.weights.sum(), np.eye(len(draws.domain.points))
        masses = [
            _refit(
                replace(self.spline.objective, matrix=identity, weights=persons * mass),
                best,
                self.spline.penalty(best.strength),
                mass,
            )
            for mass in draws.mass
        ]
        return Draws(draws.domain, np.array(masses), draws.weights).compacted(FINE_BITS)

    def _path(self, penalty: float | None) -> list[_PathPoint]:
        return list(path(self._fit, PENALTIES if penalty is None else [penalty]))

    def _fit(self, strength: float, last: _PathPoint | None) -> _PathPoint:
        objective, penalty = self.spline.objective, self.spline.penalty(strength)
        constraints, start = self._feasible if last is None else (last.constraints, last.optimum)
        optimum = minimise_within(objective, start, penalty, constraints, is_search=True)
        if constraints.seeks_mode:
            constraints, optimum = self._best_mode(penalty, constraints, optimum)
        # Across a constraint the observed curvature can be negative, so the scores' stands in.
        information = objective.information(objective.mass(optimum.point))
        root = inverse_root(information + np.diag(penalty.ridge))
        return _PathPoint(
            strength, constraints, optimum, root, replace(optimum, axes=root).log_evidence
        )

    @cached_property
    def _feasible(self) -> tuple[ShapeConstraints, Optimum]:
        """A prior that meets the constraints, found without the data; or why there is none."""
        nearest = []
        for constraints in ShapeConstraints(
            self.shape, self.domain, self.spline.objective
        ).first_modes():
            point, penalty, distance = (
                self.start,
                replace(self.spline.penalty(0.01), centre=self.start),
                0.0,
            )
            for weight in 100.0 ** np.arange(1, 6):
                tolerance = 1e-3 + 1e-6 * weight * distance**2
                found = minimise_within(
                    Misfit(constraints, weight),
                    point,
                    penalty,
                    constraints.shape_only,
                    is_search=True,
                    tolerance=tolerance,
                )
                point = found.point
                if (distance := np.abs(constraints(point).target).sum()) < REACHED:
                    return constraints, replace(found, multipliers=None)
            nearest.append((distance, self.spline.objective.mass(point)))
        prior = Distribution(self.domain, min(nearest, key=lambda pair: pair[0])[1])
        raise self.shape.impossible(
            f"the nearest smooth one has mean {prior.mean():.4g} and variance {prior.var():.4g}"
        )

    def _best_mode(
        self, penalty: Penalty, constraints: ShapeConstraints, first: Optimum
    ) -> tuple[ShapeConstraints, Optimum]:
        """Try each peak of the fit that may have many, then climb from the best of them."""
        assert constraints.mode is not None
        objective, found, tried = (
            self.spline.objective,
            {constraints.mode: first},
            {constraints.mode},
        )

        def attempt(modes: list[int], start: Optimum) -> int:
            for mode in sorted(set(np.clip(modes, 0, len(self.domain.nodes) - 1).tolist()) - tried):
                tried.add(mode)
                if trial := _trial(objective, start, penalty, constraints.at(mode)):
                    found[mode] = trial
            return min(found, key=lambda mode: found[mode].value)

        free = _trial(objective, first, penalty, constraints.at(None))
        best = attempt(constraints.peaks(free.point) if free else [], first)
        for step in MODE_STEPS:
            while best != (best := attempt([best - step, best + step], found[best])):
                pass
        moved = constraints.at(best)
        return moved, minimise_within(objective, found[best], penalty, moved, is_search=True)

    def _draws(self, fit: _PathPoint, count: int) -> Array:
        """Constrained refits, with data and penalty moved as if the truth were a normal step away.

        Without constraints these would be draws from the Laplace approximation, to first order.
        """
        objective, point = self.spline.objective, fit.optimum.point
        penalty, mass = self.spline.penalty(fit.strength), objective.mass(point)
        scores, centred = objective.scores(mass)[1], objective.centred(mass)

        def draw(step: Array, halvings: int = HALVINGS) -> Array:
            moved = objective.total * perturbed(objective.weights, scores @ step)
            try:
                return _refit(
                    replace(objective, weights=moved),
                    fit,
                    replace(penalty, centre=penalty.centre + step),
                    perturbed(mass, centred @ step),
                )
            except (ConvergenceError, InfeasibleError):
                if not halvings:
                    raise
                return draw(step / 2, halvings - 1)

        return np.array([draw(step) for step in normal_scores(count, len(point)) @ fit.root.T])


def _trial(
    objective: LogLinear, start: Optimum, penalty: Penalty, constraints: ShapeConstraints
) -> Optimum | None:
    """A rough fit with another mode, or None: no prior with that mode may have the moments."""
    try:
        return minimise_within(
            objective,
            start,
            penalty,
            constraints,
            is_search=True,
            tolerance=ROUGH_TOLERANCE,
            max_steps=TRIAL_STEPS,
        )
    except (ConvergenceError, InfeasibleError):
        return None


def _refit(objective: LogLinear, start: _PathPoint, penalty: Penalty, guess: Array) -> Array:
    """A rough fit's masses, with the mode of `start` or of `guess`, whichever fits better."""
    constraints = start.constraints
    optimum = minimise_within(
        objective, start.optimum, penalty, constraints, is_search=True, tolerance=ROUGH_TOLERANCE
    )
    widths = constraints.domain.widths
    moved = constraints.at(int(np.argmax(guess[: len(widths)] / widths)))
    if constraints.seeks_mode and moved.mode != constraints.mode:
        other = _trial(objective, optimum, penalty, moved)
        if other and other.value < optimum.value:
            return moved.exact_mass(other)
    return constraints.exact_mass(optimum)


def _without_tails(domain: Support, mass: Array) -> Distribution:
    """A log-concave density ends where it underflows: a floor or a heavy tail would bend it."""
    kept = mass > 2 * np.exp(LEAST_LOG_MASS) * mass.max()
    kept[len(domain.nodes) :] = True
    on_nodes = kept[: len(domain.nodes)]
    closed = Support(domain.nodes[on_nodes], domain.atoms)
    mass = mass[kept]
    mass[: len(closed.nodes)] *= closed.widths / np.maximum(domain.widths[on_nodes], TINY)
    return Distribution(closed, mass)
