"""A fitted regression with its G for u, and the distribution of θ that follows for any persons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from gmodel.arrays import Array, chunks
from gmodel.data.base import Data
from gmodel.data.views import standardised
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support, working_grid
from gmodel.priors.base import Solution
from gmodel.regression.estimation import OUTLYING
from gmodel.regression.linear import Design, Linear, symmetric_root
from gmodel.regression.location_scale import LocationScale
from gmodel.regression.population import LocationScaleMixture, Members, Strata
from gmodel.regression.spec import Predictors
from gmodel.regression.tilt import Tilt

DRAWS = 400
MOST_STRATA, MOST_TILTED_STRATA = 150, 40  # a tilted one needs its own masses under every draw
# The sides of a cell of like persons: in SDs of their prior, in its log SD, and in η.
LOCATION_STEP, LOG_SCALE_STEP, TILT_STEP = 0.25, 0.08, 0.15
CANDIDATES = 2048  # values of u among which a simulated person's is chosen by their tilt

Change = tuple[Array, Array]


@dataclass(frozen=True)
class Regression(LocationScale):
    """Location and scale, with u drawn from `solution.prior` under any `tilt`.

    `public` holds the fields as they would be without the persons who have a group or a coefficient
    to themselves, if there are any. Among those fields, `lone` names these groups and coefficients,
    each as ("group", "location" or "log scale", its name).
    """

    solution: Solution = field(repr=False, kw_only=True)
    tilt: Tilt | None = field(default=None, repr=False, kw_only=True)
    public: Mapping[str, Any] = field(default_factory=dict, repr=False, kw_only=True)
    lone: frozenset[tuple[str, str]] = field(default=frozenset(), repr=False, kw_only=True)

    @property
    def is_anchored(self) -> bool:
        """Whether θ is u itself, so that location and scale only describe the rows."""
        return self.tilt is not None and self.tilt.is_anchored

    def for_others(self) -> "Regression":
        """The same, but that no named group or level gives away one person's value."""
        return replace(self, **self.public, public={})

    def drawn(self, draw: int) -> "Regression":
        """The same regression with one draw of its coefficients."""
        location, log_scale, *tilts = (
            fit.moved(*(part[draw % DRAWS] for part in change))
            for fit, change in zip(self._fits, self._changes, strict=True)
        )
        tilt = self.tilt and replace(self.tilt, fits=tuple(tilts))
        return replace(self, location=location, log_scale=log_scale, tilt=tilt)

    def of_u(
        self, data: Data, predictors: Predictors, uncertain: bool
    ) -> tuple[Data, Array | None, Array | None]:
        """The rows' likelihoods of u, and a and b in θ = a + b · u. Anchored rows have neither."""
        rows, location, scale = data, None, None
        if not self.is_anchored:
            location, scale = self.place_rows(
                data, predictors, self.u_variance if uncertain else None
            )
            rows = standardised(data, location, scale, self.spread)
        if self.tilt is not None:
            designs = self.designs(predictors, self.precision(data))
            rows = self.tilt.applied(rows, self.solution.prior, *designs, uncertain)
        return rows, location, scale

    def simulate(self, data: Data, predictors: Predictors, rng: np.random.Generator) -> Array:
        """A random θ on the working scale for each row, from that row's own prior."""
        count = len(data) if self.tilt is None else CANDIDATES
        u = working_grid(self.solution.prior.rvs(count, rng=rng), data.link)
        if self.tilt is not None:
            eta = self.tilt.eta(*self.designs(predictors, self.precision(data)))
            chosen = np.empty(len(data), np.intp)
            for rows in chunks(len(data), 256):
                below = self.tilt.masses(u, np.ones(1), eta[:, rows]).cumsum(axis=1)[:, :-1]
                chosen[rows] = (below < rng.random((len(below), 1))).sum(axis=1)
            u = u[chosen]
        location, scale = (0, 1) if self.is_anchored else self.place_rows(data, predictors)
        return location + scale * u

    # The distribution of θ among any persons

    def marginal(self) -> Solution:
        """G in the population that was fitted, as if its rows were independent."""
        assert self.members is not None
        return self.solution_for(self.members._replace(design=None))

    def solution_for(self, members: Members, sampled: bool = True) -> Solution:
        """G among the members or, if they are `sampled`, in the population that they come from."""
        strata = self.strata(members, MOST_TILTED_STRATA if self.tilt else MOST_STRATA)
        shape, mixture = self.solution.prior, self.mixture(strata)
        if len(strata.persons) == 1 and self.tilt is None:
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
        unit = np.exp(np.average(log_sd + floor, weights=members.weights))
        axes = [] if self.is_anchored else [mean / unit / LOCATION_STEP, log_sd / LOG_SCALE_STEP]
        if self.tilt is not None:
            axes += list(self.tilt.eta(members.location, members.scale) / TILT_STEP)
        unexplained = self.location.unexplained(members.location)
        if self.ridge is not None:  # shrunken fitted values lie closer together than the true ones
            slopes = members.location.columns[1:]
            unexplained += (slopes * (self.location.covariance[1:, 1:] @ slopes)).sum(axis=0)
        return Strata.of(members, axes, mean, unexplained, most)

    def mixture(self, strata: Strata) -> LocationScaleMixture:
        """The point estimate."""
        still = [(np.zeros((1, 1)), np.zeros((1, len(self.location.effects))))] * len(self._fits)
        # Pooled groups lie closer together than the true ones do.
        pooled = self.location.effect_variance[strata.groups] @ strata.makeup
        extra = strata.within + pooled * (len(strata.groups) > 1)
        variance = self._variance(self.solution.prior.domain, self.solution.prior.mass)
        shares = strata.persons[None] / strata.persons.sum()
        return self._mixture(strata, still, extra / variance, shares)

    def mixtures(
        self, strata: Strata, generator: np.random.Generator | None
    ) -> LocationScaleMixture:
        """One for each of `shapes`. Given a `generator`, the strata' shares vary as in a sample."""
        effects = self._changes[0][1][:, strata.groups]
        extra = strata.within + np.maximum(
            effects**2 @ strata.makeup - (effects @ strata.makeup) ** 2, 0
        )
        shares = np.tile(strata.persons, (DRAWS, 1))
        if generator is not None and len(strata.persons) > 1:
            root = symmetric_root(np.log1p(np.maximum(strata.sampling, -0.9)))
            shares *= np.exp(_scores(len(root), generator) @ root - np.vecdot(root, root) / 2)
        shares /= shares.sum(axis=1, keepdims=True)
        return self._mixture(strata, self._changes, extra / self.u_variance, shares)

    @cached_property
    def shapes(self) -> Array:
        """Equally likely draws of G for u, as masses (DRAWS, points)."""
        return self.solution.draws.evenly_picked(DRAWS)

    @property
    def _fits(self) -> tuple[Linear, ...]:
        return self.location, self.log_scale, *(self.tilt.fits if self.tilt else ())

    def _mixture(
        self, strata: Strata, changes: Sequence[Change], extra: Array, shares: Array
    ) -> LocationScaleMixture:
        designs = [Design(strata.location), Design(strata.scale)]
        designs += self.tilt.designs(*designs) if self.tilt else []
        mean, log_sd, *eta = (
            (fit.coefficients + a) @ design.columns
            + (fit.effects + b)[:, strata.groups] @ strata.makeup
            for fit, (a, b), design in zip(self._fits, changes, designs, strict=True)
        )
        stretch = np.sqrt(self.stretch(log_sd) ** 2 + extra)
        place = mean - stretch * self.location.level, stretch
        if self.is_anchored:
            place = np.zeros_like(mean), np.ones_like(mean)
        return LocationScaleMixture(*place, shares, self.tilt, np.array(eta))

    @cached_property
    def _changes(self) -> list[Change]:
        """Draws of the error in each regression."""
        sizes = np.cumsum([len(fit.coefficients) + len(fit.effects) for fit in self._fits])
        scores = np.split(_scores(sizes[-1], np.random.default_rng(0)), sizes[:-1], axis=1)
        if self.tilt and not self.is_anchored:
            # The errors in a group's mean and spread are those of its location and scale.
            scores[2][:], scores[3][:] = 0, 0
        return [fit.departures(part) for fit, part in zip(self._fits, scores, strict=True)]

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
