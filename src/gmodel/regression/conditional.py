"""A fitted regression with its G for u, and the distribution of θ that follows for any persons."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from gmodel.arrays import Array
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.priors.base import Solution
from gmodel.regression.estimation import OUTLYING
from gmodel.regression.linear import Linear
from gmodel.regression.location_scale import LocationScale
from gmodel.regression.population import LocationScaleMixture, Members, Strata

DRAWS = 400
MOST_STRATA = 150

Change = tuple[Array, Array]


@dataclass(frozen=True)
class Regression(LocationScale):
    """Location and scale, with u drawn from `solution.prior`."""

    solution: Solution = field(repr=False, kw_only=True)

    def drawn(self, draw: int) -> "Regression":
        """The same regression with one draw of its coefficients."""
        location, log_scale = ([part[draw % DRAWS] for part in change] for change in self._changes)
        return replace(
            self,
            location=self.location.moved(*location),
            log_scale=self.log_scale.moved(*log_scale),
        )

    # The distribution of θ among any persons

    def marginal(self) -> Solution:
        """G in the population that was fitted."""
        assert self.members is not None
        return self.solution_for(self.members)

    def solution_for(self, members: Members, sampled: bool = True) -> Solution:
        """G among the members or, if they are `sampled`, in the population that they come from."""
        strata = self.strata(members, MOST_STRATA)
        shape, mixture = self.solution.prior, self.mixture(strata)
        if len(strata.persons) == 1:
            prior = shape.affine(mixture.location.item(), mixture.scale.item())
        else:
            domain, mass = mixture.laid_out(shape.domain, shape.mass[None], self.spread)
            prior = Distribution(domain, mass[0])

        draws = partial(self._population_draws, strata, sampled)
        height = self.solution.log_likelihood + self.log_jacobian
        return replace(self.solution, prior=prior, draws=draws, log_likelihood=height, table={})

    def _population_draws(self, strata: Strata, sampled: bool) -> Draws:
        mixtures = self.mixtures(strata, np.random.default_rng(1) if sampled else None)
        laid_out = mixtures.laid_out(self.solution.draws.domain, self.shapes, self.spread)
        return Draws(*laid_out, np.full(DRAWS, 1 / DRAWS))

    def strata(self, members: Members, most: int) -> Strata:
        mean, log_sd = self.location(members.location), self.log_scale(members.scale)
        # No finer than the observations could show, however little spread is left in u.
        floor = max(np.log(self.spread / 8) - self.log_scale.level, 0)
        return Strata.of(members, mean, log_sd + floor, most)

    def mixture(self, strata: Strata) -> LocationScaleMixture:
        """The point estimate."""
        still = np.zeros((1, 1)), np.zeros((1, len(self.location.effects)))
        # Pooled groups lie closer together than the true ones do.
        pooled = self.location.effect_variance[strata.groups] @ strata.makeup
        extra = strata.within + pooled * (len(strata.groups) > 1)
        variance = self._variance(self.solution.prior.domain, self.solution.prior.mass)
        shares = strata.persons[None] / strata.persons.sum()
        return self._mixture(strata, still, still, extra / variance, shares)

    def mixtures(
        self, strata: Strata, generator: np.random.Generator | None
    ) -> LocationScaleMixture:
        """One for each of `shapes`. Given a `generator`, the strata' shares vary as in a sample."""
        location, log_scale = self._changes
        effects = location[1][:, strata.groups]
        extra = strata.within + np.maximum(
            effects**2 @ strata.makeup - (effects @ strata.makeup) ** 2, 0
        )
        shares = np.tile(strata.persons, (DRAWS, 1))
        if generator is not None and len(strata.persons) > 1:
            spread = np.sqrt(np.log1p(1 / np.maximum(strata.persons, 0.1)))
            shares *= np.exp(spread * (_scores(len(spread), generator) - spread / 2))
        shares /= shares.sum(axis=1, keepdims=True)
        return self._mixture(strata, location, log_scale, extra / self.u_variance, shares)

    @cached_property
    def shapes(self) -> Array:
        """Equally likely draws of G for u, as masses (DRAWS, points)."""
        return self.solution.draws.evenly_picked(DRAWS)

    def _mixture(
        self, strata: Strata, location: Change, log_scale: Change, extra: Array, shares: Array
    ) -> LocationScaleMixture:
        def values(fit: Linear, columns: Array, change: Change) -> Array:
            effects = (fit.effects + change[1])[:, strata.groups]
            return (fit.coefficients + change[0]) @ columns + effects @ strata.makeup

        stretch = np.sqrt(
            self.stretch(values(self.log_scale, strata.scale, log_scale)) ** 2 + extra
        )
        mean = values(self.location, strata.location, location)
        return LocationScaleMixture(mean - stretch * self.location.level, stretch, shares)

    @cached_property
    def _changes(self) -> tuple[Change, Change]:
        """Draws of the error in each regression."""
        size = len(self.location.coefficients) + len(self.location.effects)
        rest = len(self.log_scale.coefficients) + len(self.log_scale.effects)
        scores = _scores(size + rest, np.random.default_rng(0))
        return self.location.departures(scores[:, :size]), self.log_scale.departures(
            scores[:, size:]
        )

    @cached_property
    def u_variance(self) -> float:
        """The variance of u under the average draw, without its outliers."""
        return self._variance(self.solution.draws.domain, self.solution.draws.average)

    def _variance(self, domain: Support, mass: Array) -> float:
        """Of u, without its outliers."""
        sd = np.exp(self.log_scale.level)
        limit = OUTLYING * max(sd, self.spread / 8)
        square = np.minimum(np.abs(domain.points - self.location.level), limit) ** 2
        # An atom has no variance that a larger scale could add to, so a floor bounds that scale.
        least = self.spread * (1e-4 if domain.nodes.size else 0.03)
        return float(max(mass @ square, (sd / 10) ** 2, least**2))


def _scores(dimension: int, generator: np.random.Generator) -> Array:
    """Standard normal vectors, (DRAWS, dimension), with exact means and variances.

    Their seed is fixed, so that a fit is reproducible.
    """
    scores = generator.standard_normal((DRAWS // 2, dimension))
    if dimension <= DRAWS // 4:
        scores = np.linalg.solve(np.linalg.cholesky(scores.T @ scores), scores.T).T
    scores /= np.sqrt(np.mean(scores**2, axis=0))
    return generator.permutation(np.concatenate([scores, -scores]))
