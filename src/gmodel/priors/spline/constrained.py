"""One penalised spline under constraints on its shape, and draws that obey them too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gmodel.arrays import TINY, Array, normalised_exp
from gmodel.data.base import Sample
from gmodel.distribution.draws import Draws, normal_scores, perturbed
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.errors import ConvergenceError
from gmodel.priors.base import Likelihood, Solution
from gmodel.priors.spline.average import average_fits
from gmodel.priors.spline.constraints import Misfit, Rules
from gmodel.priors.spline.log_spline import LOST_CAUSE, PENALTIES, QUADRATIC_SD
from gmodel.priors.spline.shape import Shape
from gmodel.priors.spline.shape_grid import ShapeGrid, working_support
from gmodel.solver.newton import Optimum, confirm, minimise
from gmodel.solver.objective import LogLinear, Penalty
from gmodel.solver.subproblem import InfeasibleError, inverse_root

DRAWS = 128
LEAST_SHARE = 0.03
ROUGH_TOLERANCE = 3e-3  # of log-likelihood, for a draw or a trial: under a tenth of an SE
TRIAL_STEPS = 40
MODE_STEPS = (8, 3, 1)
LEAST_LOG_MASS = -600.0
REACHED = 1e-4  # moments this close to their targets, in SDs, can be met exactly
CONFLICT = 10.0  # the loss of log-likelihood at which the summary doubts the constraints


class _DeepLogLinear(LogLinear):
    """With a floor on g so low that it cannot bend a log-concave tail."""

    def mass(self, point: Array) -> Array:
        return normalised_exp(self.basis @ point + self.offset, floor=LEAST_LOG_MASS)


class _Fitted(NamedTuple):
    strength: float
    rules: Rules
    optimum: Optimum
    #: A square root of the covariance that the coefficients would have without constraints.
    root: Array
    log_evidence: float


def constrained_fit(
    shape: Shape, sample: Sample, grid: Array | None, penalty: float | None
) -> Solution:
    """The constrained spline with the most evidence. An average could break a constraint."""
    model = _Model.of(shape, sample, grid)
    path = list(model.path(penalty))
    best = max(path, key=lambda fitted: fitted.log_evidence)
    confirm([best.optimum])
    mass = best.rules.exact_mass(best.optimum)

    shares = normalised_exp(np.array([fitted.log_evidence for fitted in path])) - LEAST_SHARE
    shares = np.maximum(shares, 0) / shares[shares > 0].sum()
    stacks = [
        (model.draws(fitted, 2 * int(share * DRAWS / 2 + 3)), share)
        for fitted, share in zip(path, shares, strict=True)
        if share
    ]
    weights = np.concatenate([np.full(len(stack), share / len(stack)) for stack, share in stacks])
    domain = model.grid.domain
    return Solution(
        _without_tails(domain, mass) if shape.log_concave else Distribution(domain, mass),
        Draws(domain, np.vstack([stack for stack, _ in stacks]), weights),
        model.likelihood(mass),
        notes=_conflict_note(model.likelihood(mass), sample, grid),
        details={"penalty": float(best.strength)},
    )


def conforming(
    shape: Shape, sample: Sample, grid: Array | None, penalty: float | None, draws: Draws
) -> Draws:
    """The nearest priors of this shape, in Kullback-Leibler distance, to draws that were moved."""
    model = _Model.of(shape, sample, grid)
    best = max(model.path(penalty), key=lambda fitted: fitted.log_evidence)
    weight, identity = 100 * sample.weights.sum(), np.eye(len(draws.domain.points))
    masses = []
    for mass in draws.mass:
        objective = replace(model.objective, matrix=identity, weights=weight * mass)
        masses.append(
            _refit(objective, best.optimum, model.penalty(best.strength), best.rules, mass)
        )
    return Draws(draws.domain, np.array(masses), draws.weights)


@dataclass(frozen=True)
class _Model:
    shape: Shape
    grid: ShapeGrid
    likelihood: Likelihood

    @classmethod
    def of(cls, shape: Shape, sample: Sample, points: Array | None) -> "_Model":
        link = sample.data.link
        shape = shape.within(*((link.low, link.high) if points is None else points[[0, -1]]))
        grid = ShapeGrid.of(shape, sample)
        return cls(shape, grid, Likelihood.of(sample, working_support(grid.domain, link)))

    @cached_property
    def objective(self) -> LogLinear:
        rows, grid = self.likelihood, self.grid
        return _DeepLogLinear(rows.matrix, rows.weights, grid.basis, grid.offset)

    def penalty(self, strength: float) -> Penalty:
        return Penalty(np.where(self.grid.rough, strength, QUADRATIC_SD**-2), self.grid.centre)

    @cached_property
    def feasible(self) -> tuple[Rules, Optimum]:
        """A prior that meets the constraints, found without the data; or why there is none."""
        nearest = []
        for rules in Rules(self.shape, self.grid.domain, self.objective).first_modes():
            point, penalty = self.grid.start, replace(self.penalty(0.01), centre=self.grid.start)
            distance = 0.0
            for weight in 100.0 ** np.arange(1, 6):
                misfit = Misfit(rules, weight)
                found = minimise(
                    misfit,
                    point,
                    penalty,
                    rules.shape_only,
                    tolerance=1e-3 + 1e-6 * weight * distance**2,
                )
                point = found.point
                if (distance := np.abs(rules(point).target).sum()) < REACHED:
                    return rules, replace(found, multipliers=None)
            nearest.append((distance, self.objective.mass(point)))
        prior = Distribution(self.grid.domain, min(nearest, key=lambda pair: pair[0])[1])
        raise self.shape.impossible(
            f"the nearest smooth one has mean {prior.mean():.4g} and variance {prior.var():.4g}"
        )

    def path(self, fixed: float | None) -> Iterator[_Fitted]:
        """Fits from the stiffest penalty down, each starting from the last."""
        (rules, start), best = self.feasible, -np.inf
        for strength in PENALTIES if fixed is None else [fixed]:
            penalty = self.penalty(strength)
            optimum = minimise(self.objective, start, penalty, rules)
            if rules.seeks_mode:
                rules, optimum = self._best_mode(penalty, rules, optimum)
            _, scores = self.objective.scores(optimum.point)
            information = (scores.T * self.objective.weights) @ scores
            root = inverse_root(information + np.diag(penalty.ridge))
            volume = np.log(penalty.ridge).sum() / 2 + np.linalg.slogdet(root)[1]
            yield (fitted := _Fitted(strength, rules, optimum, root, volume - optimum.value))
            start, best = optimum, max(best, fitted.log_evidence)
            if fitted.log_evidence < best - LOST_CAUSE:
                return

    def _best_mode(self, penalty: Penalty, rules: Rules, first: Optimum) -> tuple[Rules, Optimum]:
        """Try each peak of the fit that may have many, then climb from the best of them."""
        assert rules.mode is not None
        found, tried = {rules.mode: first}, {rules.mode}

        def attempt(modes: list[int], start: Optimum) -> int:
            for mode in sorted(
                set(np.clip(modes, 0, len(rules.domain.nodes) - 1).tolist()) - tried
            ):
                tried.add(mode)
                if trial := _trial(self.objective, start, penalty, rules.at(mode)):
                    found[mode] = trial
            return min(found, key=lambda mode: found[mode].value)

        free = _trial(self.objective, first, penalty, rules.at(None))
        best = attempt(rules.peaks(free.point) if free else [], first)
        for step in MODE_STEPS:
            while best != (best := attempt([best - step, best + step], found[best])):
                pass
        return rules.at(best), minimise(self.objective, found[best], penalty, rules.at(best))

    def draws(self, fitted: _Fitted, count: int) -> Array:
        """Constrained refits, with data and penalty moved as if the truth were a normal step away.

        Without constraints these would be draws from the Laplace approximation, to first order.
        """
        objective, point = self.objective, fitted.optimum.point
        penalty, mass = self.penalty(fitted.strength), objective.mass(point)
        steps = normal_scores(count, len(point)) @ fitted.root.T
        weights = objective.total * perturbed(
            objective.weights, steps @ objective.scores(point)[1].T
        )
        guesses = perturbed(mass, steps @ objective.centred(mass).T)
        return np.array(
            [
                _refit(
                    replace(objective, weights=row_weights),
                    fitted.optimum,
                    replace(penalty, centre=penalty.centre + step),
                    fitted.rules,
                    guess,
                )
                for step, row_weights, guess in zip(steps, weights, guesses, strict=True)
            ]
        )


def _trial(objective: LogLinear, start: Optimum, penalty: Penalty, rules: Rules) -> Optimum | None:
    """A rough fit with another mode, or None: no prior with that mode may have the moments."""
    try:
        return minimise(
            objective, start, penalty, rules, tolerance=ROUGH_TOLERANCE, max_steps=TRIAL_STEPS
        )
    except (ConvergenceError, InfeasibleError):
        return None


def _refit(
    objective: LogLinear, start: Optimum, penalty: Penalty, rules: Rules, guess: Array
) -> Array:
    """A rough fit's masses, with the mode of `rules` or of `guess`, whichever fits better."""
    optimum = minimise(objective, start, penalty, rules, tolerance=ROUGH_TOLERANCE)
    widths = rules.domain.widths
    moved = rules.at(int(np.argmax(guess[: len(widths)] / widths)))
    if rules.seeks_mode and moved.mode != rules.mode:
        other = _trial(objective, optimum, penalty, moved)
        if other and other.value < optimum.value:
            return moved.exact_mass(other)
    return rules.exact_mass(optimum)


def _conflict_note(log_likelihood: float, sample: Sample, grid: Array | None) -> tuple[str, ...]:
    loss = average_fits(sample, grid).log_likelihood - log_likelihood
    if loss < CONFLICT:
        return ()
    return (
        f"The data disagree with the constraints: without them the log-likelihood is higher by "
        f"{loss:,.0f}. Estimates and intervals take the constraints as true.",
    )


def _without_tails(domain: Support, mass: Array) -> Distribution:
    """A log-concave density ends where it underflows: a floor or a heavy tail would bend it."""
    kept = mass > 2 * np.exp(LEAST_LOG_MASS) * mass.max()
    kept[len(domain.nodes) :] = True
    on_nodes = kept[: len(domain.nodes)]
    closed = Support(domain.nodes[on_nodes], domain.atoms)
    mass = mass[kept]
    mass[: len(closed.nodes)] *= closed.widths / np.maximum(domain.widths[on_nodes], TINY)
    return Distribution(closed, mass)
