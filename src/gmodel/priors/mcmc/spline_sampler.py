"""Markov chains for the coefficients of the log-spline model and for their penalties.

A sweep draws each penalty given the coefficients (Gibbs), moves each penalty together with the
coefficients (which gets a chain in and out of the funnel between them), and then moves the
coefficients by Hamiltonian Monte Carlo, preconditioned by a quadratic fit to the likelihood.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincc, gammainccinv

from gmodel.arrays import TINY, Array, normalised_exp
from gmodel.priors.mcmc.chains import accepted
from gmodel.priors.mcmc.pooled_rows import PooledRows
from gmodel.priors.spline.log_spline import PENALTIES, LogSpline, path

ROUGHNESS_PRIOR = {"shape": 0.25, "rate": 0.01, "least": 1e-5}
#: A normal G has the coefficients (μ/τ², -1/2τ²). With this gamma prior on their penalty, they
#: follow a t distribution with half a degree of freedom, whose tail is a flat prior on μ and τ.
QUADRATIC_PRIOR = {"shape": 0.25, "rate": 0.0005, "least": 1e-5}
LINEAR_SHARE = 1 / 16  # of that penalty, which keeps the prior on μ flat over a few SDs

TARGET_ACCEPTANCE = 0.75
TRAJECTORY = 1.5  # in posterior SDs
MOST_LEAPS = 40
REFITS = (25, 50, 100)  # the sweeps of the warm-up at which the quadratic fit is renewed


@dataclass(frozen=True)
class PenaltyPrior:
    """Coefficients a ~ N(0, 1 / (strength · pattern)), with strength ~ Gamma, cut off at `least`.

    `pattern` is 0 for the coefficients that this penalty does not bear on.
    """

    pattern: Array
    shape: float
    rate: float
    least: float

    def draw(self, rng: np.random.Generator, count: int, given: Array | None = None) -> Array:
        """Strengths from the prior, or `given` each chain's coefficients."""
        shape, rate = self.shape, self.rate
        if given is not None:
            shape += np.count_nonzero(self.pattern) / 2
            rate += given**2 @ self.pattern / 2
        allowed = gammaincc(shape, rate * self.least)
        tail = np.maximum(allowed * rng.random(count), TINY)
        return np.maximum(gammainccinv(shape, tail) / rate, self.least)

    def log_density(self, strength: Array) -> Array:
        """Of log(strength), up to a constant."""
        inside = self.shape * np.log(strength) - self.rate * strength
        return np.where(strength >= self.least, inside, -np.inf)


class Quadratic(NamedTuple):
    """A stand-in for the log-likelihood: pull · a - a' curvature a / 2."""

    curvature: Array
    pull: Array

    def posterior(self, ridge: Array) -> tuple[Array, Array]:
        """Under each chain's ridge, the mode and a triangular T with T T' the covariance."""
        precision = self.curvature + ridge[:, :, None] * np.eye(len(self.pull))
        axes = np.linalg.inv(np.linalg.cholesky(precision)).mT
        return _times(axes, self.pull @ axes), axes


class SplineSampler:
    """Chains for a `LogSpline`, with the roughness penalty sampled too unless it is given."""

    warm_up = 150

    def __init__(
        self,
        model: LogSpline,
        chains: int,
        rng: np.random.Generator,
        penalty: float | None = None,
    ) -> None:
        self.objective, self.rng, self.chains = model.objective, rng, chains
        self.rows = PooledRows(self.objective.matrix, self.objective.weights)
        self.hyperpriors, self.fixed_ridge = hyperpriors(model, penalty)
        self.patterns = np.array([prior.pattern for prior in self.hyperpriors])
        self.penalty_is_sampled = penalty is None

        # The chains start from Laplace fits under different penalties.
        fits = list(path(model.fit, PENALTIES if penalty is None else [penalty]))
        shares = normalised_exp(np.array([point.log_evidence for point in fits]) / 2)
        starts = [fits[k].optimum for k in rng.choice(len(fits), chains, p=shares)]
        modes = np.array([start.point for start in starts])
        self.quadratic = self._quadratic_fit(modes)
        self.point, self.log_likelihood = modes, self._log_likelihood(modes)
        self.step, self.acceptance = 0.3, TARGET_ACCEPTANCE
        self.visited: list[Array] = []

    def mass(self) -> Array:
        return self.objective.mass(self.point)

    def hyperparameters(self) -> dict[str, Array]:
        return {"log penalty": np.log(self.strengths[:, -1])} if self.penalty_is_sampled else {}

    def sweep(self) -> None:
        self.strengths = np.transpose(
            [prior.draw(self.rng, self.chains, self.point) for prior in self.hyperpriors]
        )
        before = {name: getattr(self, name) for name in ("strengths", "point", "log_likelihood")}
        scale = self._move_penalty_with_scale
        moves: list[Callable] = [partial(scale, -1), partial(scale, slice(None))]
        # With few persons, G's width is the slowest to mix.
        moves += [self._move_location, *[partial(scale, 0)] * 3]
        moves = [self._move_penalty_along_fit, *moves * 2, self._move_coefficients]
        with np.errstate(over="ignore", invalid="ignore"):  # a wild proposal is simply rejected
            self._take(self.rows.sweep(moves, self.mass, self.rng), **before)
        if self.rows.renewed(self.mass()):
            self.objective = replace(
                self.objective, matrix=self.rows.matrix, weights=self.rows.weights
            )
            self.log_likelihood = self._log_likelihood(self.point)
        if self.rows.sweeps <= self.warm_up:
            self._tune()

    def _move_coefficients(self) -> None:
        """One Hamiltonian trajectory per chain."""
        ridge, rng = self._ridge(self.strengths), self.rng
        _, axes = self.quadratic.posterior(ridge)
        # The occasional short step frees a chain from where the likelihood is steep.
        step = self.step * np.exp(0.4 - 0.5 * rng.standard_exponential((self.chains, 1)))
        leaps = int(np.clip(TRAJECTORY / self.step, 3, MOST_LEAPS))

        def force(point: Array) -> Array:
            return _times(axes.mT, self._gradient(point) - ridge * point)

        def energy(point: Array, momentum: Array) -> Array:
            return (np.vecdot(ridge, point**2) + np.vecdot(momentum, momentum)) / 2

        point, momentum = self.point, rng.standard_normal(self.point.shape)
        before = self.log_likelihood - energy(point, momentum)
        momentum = momentum + step / 2 * force(point)
        for left in reversed(range(leaps)):
            point = point + step * _times(axes, momentum)
            momentum += (step if left else step / 2) * force(point)
        log_likelihood = self._log_likelihood(point)
        log_ratio = log_likelihood - energy(point, momentum) - before
        self._take(accepted(log_ratio, rng), point=point, log_likelihood=log_likelihood)
        self.acceptance = float(np.nan_to_num(np.exp(np.minimum(log_ratio, 0))).mean())

    def _move_penalty_along_fit(self) -> None:
        """Change the last penalty, keeping the coefficients' scores under the quadratic fit.

        What the data pin down stays put, and the rest is scaled with the penalty.
        """
        self.mode, self.axes = self.quadratic.posterior(self._ridge(self.strengths))
        for _ in range(2):
            strengths = self._proposed_strengths(-1, 1.0)
            mode, axes = self.quadratic.posterior(self._ridge(strengths))
            scores = np.linalg.solve(self.axes, (self.point - self.mode)[:, :, None])[:, :, 0]
            stretch = np.linalg.diagonal(axes) / np.linalg.diagonal(self.axes)
            taken = self._consider(strengths, mode + _times(axes, scores), stretch)
            self._take(taken, mode=mode, axes=axes)

    def _move_penalty_with_scale(self, which: int | slice) -> None:
        """The non-centred update: change one penalty or all, and scale the coefficients too."""
        strengths = self._proposed_strengths(which, np.exp(self.rng.uniform(-1, 1.5)))
        stretch = np.sqrt(self._ridge(self.strengths) / self._ridge(strengths))
        self._consider(strengths, self.point * stretch, stretch)

    def _move_location(self) -> None:
        """Shift G by a step in its own linear coefficient, whose scale grows as G narrows."""
        point = self.point.copy()
        step = np.abs(point[:, 1]) * np.exp(self.rng.uniform(-2, 1))
        point[:, 0] += step * self.rng.standard_normal(self.chains)
        self._consider(self.strengths, point, np.ones_like(point))

    def _proposed_strengths(self, which: int | slice, step: float) -> Array:
        strengths = self.strengths.copy()
        strengths.T[which] *= np.exp(step * self.rng.standard_normal(self.chains))
        return strengths

    def _consider(self, strengths: Array, point: Array, stretch: Array) -> Array:
        """Accept or reject a joint move whose Jacobian is the product of `stretch`."""
        log_likelihood = self._log_likelihood(point)
        after = log_likelihood + self._log_prior(strengths, point)
        before = self.log_likelihood + self._log_prior(self.strengths, self.point)
        taken = accepted(after - before + np.log(stretch).sum(axis=1), self.rng)
        self._take(taken, strengths=strengths, point=point, log_likelihood=log_likelihood)
        return taken

    def _take(self, taken: Array, **proposed: Array) -> None:
        for name, values in proposed.items():
            setattr(self, name, np.where(taken, values.T, getattr(self, name).T).T)

    def _ridge(self, strengths: Array) -> Array:
        return self.fixed_ridge + strengths @ self.patterns

    def _log_prior(self, strengths: Array, point: Array) -> Array:
        ridge = self._ridge(strengths)
        pairs = zip(self.hyperpriors, strengths.T, strict=True)
        return (np.log(ridge) - ridge * point**2).sum(axis=1) / 2 + sum(
            prior.log_density(strength) for prior, strength in pairs
        )

    def _log_likelihood(self, point: Array) -> Array:
        objective = self.objective
        return objective.weights @ np.log(objective.matrix @ objective.mass(point).T + TINY)

    def _gradient(self, point: Array) -> Array:
        objective, mass = self.objective, self.objective.mass(point)
        ratio = objective.weights / (mass @ objective.matrix.T + TINY)
        return (mass * (ratio @ objective.matrix - objective.total)) @ objective.basis

    def _tune(self) -> None:
        self.step = min(self.step * np.exp(0.4 * (self.acceptance - TARGET_ACCEPTANCE)), 1.0)
        self.visited.append(self.point)
        if self.rows.sweeps in REFITS:
            recent = np.concatenate(self.visited[self.rows.sweeps // 3 :])
            self.quadratic = self._quadratic_fit(self.rng.choice(recent, 64))

    def _quadratic_fit(self, points: Array) -> Quadratic:
        """The mean expansion around several points, which sees walls that one mode does not."""
        _, slopes, curvatures = zip(*map(self.objective.expand, points), strict=True)
        values, vectors = np.linalg.eigh(np.mean(curvatures, axis=0))
        curvature = vectors * np.maximum(np.abs(values), 1e-12 * values.max()) @ vectors.T
        return Quadratic(curvature, curvature @ points.mean(axis=0) - np.mean(slopes, axis=0))


def hyperpriors(model: LogSpline, penalty: float | None) -> tuple[list[PenaltyPrior], Array]:
    """One for the quadratic, then one for the roughness; and the ridge that is fixed."""
    pattern = np.pad([LINEAR_SHARE, 1], (0, len(model.centre) - 2))
    priors = [PenaltyPrior(pattern, **QUADRATIC_PRIOR)]
    if penalty is None:
        priors.append(PenaltyPrior(1.0 * model.rough, **ROUGHNESS_PRIOR))
    sampled = np.any([prior.pattern for prior in priors], axis=0)
    return priors, np.where(sampled, 0.0, model.penalty(penalty or 1.0).ridge)


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[:, :, None])[:, :, 0]
