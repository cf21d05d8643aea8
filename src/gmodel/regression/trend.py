"""Fitting location and scale, and in turn with them one G for what they leave."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmodel.arrays import Array, robust_centre_and_sd
from gmodel.data.base import Sample
from gmodel.data.compression import without_exact_rows
from gmodel.data.views import log_jacobian, standardised
from gmodel.distribution.draws import Draws
from gmodel.distribution.known import Normal, draws_for
from gmodel.distribution.prior import Distribution
from gmodel.grid.scores import posterior_means
from gmodel.priors.base import Solution
from gmodel.regression.conditional import Regression
from gmodel.regression.equations import equations, ridge_strength
from gmodel.regression.estimation import (
    SPENT_LEVERAGE,
    Estimation,
    Method,
    estimate,
    fading,
    no_convergence,
)
from gmodel.regression.linear import Equation, Linear
from gmodel.regression.location_scale import LocationScale
from gmodel.regression.population import Members
from gmodel.regression.precision import Curve
from gmodel.regression.privacy import without_lone_members
from gmodel.regression.sandwich import under_design
from gmodel.regression.spec import Predictors, RegressionSpec
from gmodel.regression.tilt import Tilt, anchored_tilt, own_shapes
from gmodel.regression.units import Units
from gmodel.survey.design import SurveyDesign

PERSONS_FOR_START = 50_000  # the starting centre and SD are then known to 1%
AGREEMENT = 0.25  # in SEs; each round leaves a third or less of the last one's change
MOST_ROUNDS = 20
MOST_OVERLAP = 0.3  # a slower round is due to a jump in the shape, as when a cluster splits off


@dataclass(frozen=True)
class Trend:
    """Location and scale, as `estimation` has them for these `rows`.

    `overlap` is the share of a change in them that a refitted shape takes back. Their SEs, which
    take the shape as known, are too small by that share.
    """

    rows: Sample
    spec: RegressionSpec
    curve: Curve | None
    units: tuple[Units, Units]
    estimation: Estimation
    overlap: float = 0.0

    @classmethod
    def of(
        cls,
        sample: Sample,
        predictors: Predictors,
        spec: RegressionSpec,
        curve: Curve | None,
        normal_method: str | None,
    ) -> "Trend":
        """Under a normal u. With a `normal_method`, "ml" or "reml", as in the textbooks."""
        few = sample.thin(PERSONS_FOR_START)
        middle, spread = robust_centre_and_sd(*few.data.approximation(), few.weights)
        (location_units, location), (scale_units, scale) = equations(
            sample, predictors, spec, curve, spread
        )
        method = Method()
        if normal_method:
            method = Method(restricted=normal_method == "reml", classical=True, tolerance=1e-14)
        state = estimate(sample, location, scale, method, (middle, spread))
        return cls(sample, spec, curve, (location_units, scale_units), state)

    def in_turn_with(self, solve: Callable[[Sample], Solution]) -> tuple["Trend", Solution]:
        """Fit the shape of u, then location and scale under that shape, until they agree.

        With normal noise they rest on means and variances alone, and agree from the start.
        """
        trend, changes = self, []
        for _ in range(MOST_ROUNDS):
            shape = solve(trend.sample)
            if self.rows.data.is_normal or self.estimation.method.classical:
                return trend, shape
            last = trend.estimation
            trend = replace(trend, estimation=last.corrected(*trend._moments(shape.prior)))
            changes.append(trend.estimation.distance(last))
            if changes[-1] < AGREEMENT:
                overlap = min(changes[1] / changes[0], MOST_OVERLAP) if changes[1:] else 0.0
                return replace(trend, overlap=overlap), shape
        raise no_convergence()

    @cached_property
    def sample(self) -> Sample:
        """The rows as observations of u."""
        state, (data, weights) = self.estimation, self.rows
        shift, stretch = self._placed
        rows = standardised(data, shift + state.leverage_shift(), stretch, state.spread)
        spent = (state.leverage() > SPENT_LEVERAGE) & state.method.restricted
        return Sample(rows, weights if spent.all() else np.where(spent, 0.0, weights))

    def own_shapes(self, shape: Solution) -> tuple[Tilt | None, Solution]:
        """A tilt of u for each group if they need one, and the shape with what that gains."""
        tilt, gain = own_shapes(without_exact_rows(self.sample), shape.prior, self._equations)
        return tilt, replace(shape, log_likelihood=shape.log_likelihood + gain)

    def anchored(self, whole: Solution, is_symmetric: bool) -> tuple[Tilt, Solution]:
        """Tilts of one G for all rows, in place of location and scale; and G with their gain."""
        shape, rows = self._working(whole), without_exact_rows(self.rows)
        prior, draws, atoms = shape.prior, shape.draws, np.empty(0)
        if prior.domain.atoms.size and prior.domain.nodes.size:
            atoms = np.union1d(prior.domain.atoms, draws.domain.atoms)
            # A draw that takes the spike for a sharp peak has no share of it to tilt.
            weights = draws.weights * draws.mass[:, len(draws.domain.nodes) :].any(axis=1)
            if not weights.all():
                draws = replace(draws, weights=weights / weights.sum())
                prior = Draws.of(draws.predictive).on(prior.domain)[0]
                shape = replace(shape, prior=prior, draws=draws)
        tilt, gain = anchored_tilt(rows, prior, atoms, self._equations, is_symmetric)
        return tilt, replace(shape, log_likelihood=shape.log_likelihood + gain)

    def residuals(self) -> tuple[Array, Array]:
        """Each row's normal approximation less its fitted location, and that one's width."""
        rows = self.estimation.rows
        return rows.centre - self.estimation.mean, np.sqrt(rows.variance)

    def regression(
        self,
        shape: Solution,
        tilt: Tilt | None,
        design: SurveyDesign | None = None,
        alone: Array | None = None,
    ) -> Regression:
        """The whole regression, given G for u. A row that is `alone` stands for one person."""
        state = self.estimation if self.rows.data.is_normal else self.estimation.with_full_errors()
        if state.method.classical and isinstance(shape.prior, Normal):
            # The regression has fitted this very normal, and has allowed for its coefficients.
            mean, sd = state.location.level, float(np.exp(state.log_scale.level))
            sd *= shape.prior.scale > 0 or sd > 1e-3 * state.spread
            details = {**shape.details, "mean": mean, "tau2": sd**2}
            shape = replace(shape, prior=Normal(mean, sd, shape.prior.domain.link), details=details)
        fits = (state.location, state.log_scale) if design is None else under_design(state, design)
        rows, weights = self.sample
        jacobian = (
            0.0 if tilt and tilt.is_anchored else weights @ log_jacobian(rows, self._placed[1])
        )
        fit = replace(
            self.fit,
            location=fits[0].widened(1 / (1 - self.overlap)),
            log_scale=fits[1].widened(1 / (1 - self.overlap)),
            members=self._members._replace(design=design),
            log_jacobian=float(jacobian),
        )
        public = {} if alone is None else without_lone_members(state, fit, tilt, alone)
        return Regression(**vars(fit), solution=self._working(shape), tilt=tilt, public=public)

    def _working(self, shape: Solution) -> Solution:
        """On the working scale, which a constrained G is not."""
        if (link := self.rows.data.link) is shape.prior.domain.link:
            return shape
        return replace(shape, prior=shape.prior.on_link(link), draws=draws_for(shape.draws, link))

    @property
    def _equations(self) -> tuple[Equation, Equation]:
        return self.estimation.location_equation, self.estimation.scale_equation

    @cached_property
    def fit(self) -> LocationScale:
        state, weights = self.estimation, self.rows.weights
        return LocationScale(
            self.spec.encoder,
            self.curve,
            *self.units,
            state.location,
            state.log_scale,
            state.spread,
            df=max(float(weights.sum() - weights @ state.leverage()), 1.0),
            ridge=ridge_strength(state.location_equation, self.spec, self.units[0]),
        )

    @property
    def _members(self) -> Members:
        location, scale = self._equations
        return Members(location.design, scale.design, self.rows.weights)

    @cached_property
    def _placed(self) -> tuple[Array, Array]:
        return self.fit.place(self._members.location, self._members.scale)

    def _moments(self, shape: Distribution) -> Array:
        """Each row's posterior means of z and z², less their prior ones."""
        state, shape = self.estimation, Draws.of(shape.on_link(self.rows.data.link))[0]
        rows = standardised(self.rows.data, *self._placed, state.spread)
        return posterior_means(
            rows, shape, moment_functions(shape, state.location, state.log_scale)
        )


def moment_functions(shape: Distribution, location: Linear, log_scale: Linear) -> Array:
    """At the points of u, z and z² less their means, where z is u in SDs. A far z counts as 0."""
    z = (shape.domain.points - location.level) / np.exp(log_scale.level)
    z -= shape.mass @ (z * fading(z**2))
    powers = np.array([z, z**2]) * fading(z**2)
    return powers - (powers @ shape.mass)[:, None]
