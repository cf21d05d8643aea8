"""A fitted regression: each person's location and scale, and the priors that follow from them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array, chunks
from gmodel.data.base import Data
from gmodel.data.estimates import Estimates
from gmodel.data.views import placed
from gmodel.distribution.draws import Draws
from gmodel.distribution.known import Normal
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.priors.base import Solution
from gmodel.regression.estimation import LOG_SCALE_RANGE, OUTLYING
from gmodel.regression.linear import Design, Linear
from gmodel.regression.population import Cells, Members, Mixture
from gmodel.regression.precision import Curve
from gmodel.regression.request import Encoder, Predictors

DRAWS = 400
MOST_CELLS = 150
CHUNK_ROWS = 2**14
TABLE_POINTS = 1024

Change = tuple[Array, Array]


class Units(NamedTuple):
    """The centre and spread that put columns on a common footing."""

    centre: Array
    spread: Array

    def design(self, columns: Array, group: Array | None) -> Design:
        standardised = np.ones((len(self.centre) + 1, columns.shape[1]))
        np.subtract(columns, self.centre[:, None], out=standardised[1 : len(columns) + 1])
        standardised[1:] /= self.spread[:, None]
        return Design(standardised, group)


@dataclass(frozen=True)
class Regression:
    """θ = m(z) + s(z) · (u - m₀) on the working scale, with u drawn from `solution.prior`.

    m is `location`, and m₀ its level. log s is `log_scale` less its level. So u is the θ of an
    average person, in the same units. `spread` is that of all the observations, and `members`
    are the fitted rows, which are not saved.
    """

    recipe: Encoder
    curve: Curve | None
    location_units: Units
    scale_units: Units
    location: Linear
    log_scale: Linear
    spread: float
    #: Degrees of freedom for the coefficients, and the strength of the ridge if there is one.
    df: float
    ridge: float | None
    solution: Solution = field(repr=False)
    members: Members | None = field(default=None, repr=False)
    #: What standardising the rows took from their log-likelihood.
    log_jacobian: float = 0.0

    @property
    def by_precision_alone(self) -> bool:
        return not self.recipe.reads and not self.recipe.levels

    @property
    def knows_groups(self) -> bool:
        """Whether each group's G can be told. Beside covariates or SEs, that takes its members."""
        levels = len(self.recipe.levels)
        if not levels or (not self.recipe.reads and self.curve is None):
            return bool(levels)
        group = None if self.members is None else self.members.location.group
        return group is not None and bool(np.bincount(group, minlength=levels).all())

    def designs(self, predictors: Predictors, se: Array | None) -> tuple[Design, Design]:
        """Rows with no SE are taken to be of average precision."""
        location, scale, group = predictors
        if self.curve is not None:
            average = self.location_units.centre[len(location) :, None]
            extra = np.tile(average, location.shape[1]) if se is None else self.curve.columns(se)
            location, scale = np.vstack([location, extra]), np.vstack([scale, extra])
        return self.location_units.design(location, group), self.scale_units.design(scale, group)

    def place(self, location: Design, scale: Design, doubt: bool = False) -> tuple[Array, Array]:
        """a and b in θ = a + b · u.

        With `doubt`, b is widened so that the prior's variance includes that of the coefficients.
        """
        stretch = self._stretch(self.log_scale(scale))
        if doubt:
            variance = self.location.departure_variance(location) / self._draws_variance
            wobble = np.minimum(2 * self.log_scale.departure_variance(scale), 1)
            stretch = np.sqrt(stretch**2 * (1 + wobble) + variance)
        return self.location(location) - stretch * self.location.level, stretch

    def place_rows(
        self, data: Data, predictors: Predictors | None, doubt: bool
    ) -> tuple[Array, Array]:
        se = data.se if type(data) is Estimates else None
        predictors = predictors or Predictors.none(len(data))
        if self.curve and se is not None and self.by_precision_alone:
            return self._place_by_precision(self.curve, se, doubt)
        results = np.empty((2, len(data)))
        for rows in chunks(len(data), CHUNK_ROWS):
            designs = self.designs(predictors.take(rows), None if se is None else se[rows])
            results[:, rows] = self.place(*designs, doubt)
        return results[0], results[1]

    def standardised(self, data: Data, predictors: Predictors | None) -> Data:
        """The rows as observations of u."""
        return placed(data, *self.place_rows(data, predictors, doubt=False), self.spread)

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
        cells = self.cells(members, MOST_CELLS)
        shape, mixture = self.solution.prior, self.mixture(cells)
        if len(cells.persons) == 1:
            prior = _moved(shape, mixture.location.item(), mixture.scale.item())
        else:
            domain, mass = mixture.laid_out(shape.domain, shape.mass[None], self.spread)
            prior = Distribution(domain, mass[0])

        def draws() -> Draws:
            mixtures = self.mixtures(cells, np.random.default_rng(1) if sampled else None)
            laid_out = mixtures.laid_out(self.solution.draws.domain, self.shapes, self.spread)
            return Draws(*laid_out, np.full(DRAWS, 1 / DRAWS))

        old = self.solution
        height = old.log_likelihood + self.log_jacobian
        return Solution(prior, draws, height, old.plug_in, old.notes, old.details)

    def cells(self, members: Members, most: int) -> Cells:
        mean, log_sd = self.location(members.location), self.log_scale(members.scale)
        # No finer than the observations could show, however little spread is left in u.
        floor = max(np.log(self.spread / 8) - self.log_scale.level, 0)
        return Cells.of(members, mean, log_sd + floor, most)

    def mixture(self, cells: Cells) -> Mixture:
        """The point estimate."""
        still = np.zeros((1, 1)), np.zeros((1, len(self.location.effects)))
        # Pooled groups lie closer together than the true ones do.
        pooled = self.location.effect_variance[cells.groups] @ cells.makeup
        extra = cells.within + pooled * (len(cells.groups) > 1)
        variance = self._variance(self.solution.prior.domain, self.solution.prior.mass)
        shares = cells.persons[None] / cells.persons.sum()
        return self._mixture(cells, still, still, extra / variance, shares)

    def mixtures(self, cells: Cells, generator: np.random.Generator | None) -> Mixture:
        """One for each of `shapes`. Given a `generator`, the cells' shares vary as in a sample."""
        location, log_scale = self._changes
        effects = location[1][:, cells.groups]
        extra = cells.within + np.maximum(
            effects**2 @ cells.makeup - (effects @ cells.makeup) ** 2, 0
        )
        shares = np.tile(cells.persons, (DRAWS, 1))
        if generator is not None and len(cells.persons) > 1:
            spread = np.sqrt(np.log1p(1 / np.maximum(cells.persons, 0.1)))
            shares *= np.exp(spread * (_scores(len(spread), generator) - spread / 2))
        shares /= shares.sum(axis=1, keepdims=True)
        return self._mixture(cells, location, log_scale, extra / self._draws_variance, shares)

    @cached_property
    def shapes(self) -> Array:
        """Equally likely draws of G for u, as masses (DRAWS, points)."""
        draws = self.solution.draws
        levels = (np.arange(DRAWS) + 0.5) / DRAWS
        return draws.mass[np.searchsorted(np.cumsum(draws.weights)[:-1], levels)]

    def _mixture(
        self, cells: Cells, location: Change, log_scale: Change, extra: Array, shares: Array
    ) -> Mixture:
        def values(fit: Linear, columns: Array, change: Change) -> Array:
            effects = (fit.effects + change[1])[:, cells.groups]
            return (fit.coefficients + change[0]) @ columns + effects @ cells.makeup

        stretch = np.sqrt(
            self._stretch(values(self.log_scale, cells.scale, log_scale)) ** 2 + extra
        )
        mean = values(self.location, cells.location, location)
        return Mixture(mean - stretch * self.location.level, stretch, shares)

    def _stretch(self, log_sd: Array) -> Array:
        return np.exp(np.clip(log_sd - self.log_scale.level, -LOG_SCALE_RANGE, LOG_SCALE_RANGE))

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
    def _draws_variance(self) -> float:
        return self._variance(self.solution.draws.domain, self.solution.draws.average)

    def _variance(self, domain: Support, mass: Array) -> float:
        """Of u, without its outliers."""
        sd = np.exp(self.log_scale.level)
        limit = OUTLYING * max(sd, self.spread / 8)
        square = np.minimum(np.abs(domain.points - self.location.level), limit) ** 2
        # Stretching cannot widen an atom, so it is not tried too hard.
        least = self.spread * (1e-4 if domain.nodes.size else 0.03)
        return float(max(mass @ square, (sd / 10) ** 2, least**2))

    def _place_by_precision(self, curve: Curve, se: Array, doubt: bool) -> tuple[Array, Array]:
        """From a table, since the SE is all that matters."""
        log_se, step = np.linspace(curve.low, curve.high, TABLE_POINTS, retstep=True)
        table = np.array(
            self.place(*self.designs(Predictors.none(len(log_se)), np.exp(log_se)), doubt)
        )
        slopes, results = np.diff(table, append=table[:, -1:]), np.empty((2, len(se)))
        for rows in chunks(len(se), CHUNK_ROWS):
            position = (curve.clamped(se[rows]) - curve.low) / step
            cell = position.astype(np.intp)
            results[:, rows] = table.take(cell, 1) + (position - cell) * slopes.take(cell, 1)
        return results[0], results[1]


def _moved(shape: Distribution, location: float, scale: float) -> Distribution:
    domain = shape.domain
    if isinstance(shape, Normal):
        return Normal(location + scale * shape.location, scale * shape.scale, domain.link)
    nodes, atoms = (location + scale * points for points in (domain.nodes, domain.atoms))
    return Distribution(Support(nodes, atoms, domain.link, domain.open_ends), shape.mass)


def _scores(dimension: int, generator: np.random.Generator) -> Array:
    """Standard normal vectors, (DRAWS, dimension), with exact means and variances.

    Their seed is fixed, so that a fit is reproducible.
    """
    scores = generator.standard_normal((DRAWS // 2, dimension))
    if dimension <= DRAWS // 4:
        scores = np.linalg.solve(np.linalg.cholesky(scores.T @ scores), scores.T).T
    scores /= np.sqrt(np.mean(scores**2, axis=0))
    return generator.permutation(np.concatenate([scores, -scores]))
