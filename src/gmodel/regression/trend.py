"""Taking location and scale out of the rows, so that one G can be fitted to what they leave."""

from dataclasses import dataclass, replace

import numpy as np

from gmodel.arrays import Array, robust_centre_and_sd
from gmodel.data.base import Sample
from gmodel.data.views import log_jacobian, standardised
from gmodel.distribution.known import Normal
from gmodel.priors.base import Solution
from gmodel.regression.conditional import Regression
from gmodel.regression.equations import equations, ridge_strength
from gmodel.regression.estimation import Estimation, Method, estimate
from gmodel.regression.location_scale import LocationScale
from gmodel.regression.population import Members
from gmodel.regression.precision import Curve
from gmodel.regression.sandwich import under_design
from gmodel.regression.spec import Predictors, RegressionSpec
from gmodel.survey.design import SurveyDesign

SPENT_LEVERAGE = 0.99  # a row that fixes a coefficient alone says nothing about G
PERSONS_FOR_START = 50_000  # the starting centre and SD are then known to 1%


@dataclass(frozen=True)
class Trend:
    """Fitted location and scale, and the rows as a `sample` of observations of u."""

    fit: LocationScale
    sample: Sample
    estimation: Estimation

    @classmethod
    def of(
        cls,
        sample: Sample,
        predictors: Predictors,
        spec: RegressionSpec,
        curve: Curve | None,
        normal_method: str | None,
    ) -> "Trend":
        """With a `normal_method`, "ml" or "reml", these are the textbook estimates."""
        (data, weights), few = sample, sample.thin(PERSONS_FOR_START)
        middle, spread = robust_centre_and_sd(*few.data.approximation(), few.weights)
        (location_units, location), (scale_units, scale) = equations(
            sample, predictors, spec, curve, spread
        )
        method = Method()
        if normal_method:
            method = Method(restricted=normal_method == "reml", classical=True, tolerance=1e-14)
        state = estimate(sample, location, scale, method, (middle, spread))
        leverage = state.leverage()
        fit = LocationScale(
            spec.encoder,
            curve,
            location_units,
            scale_units,
            state.location,
            state.log_scale,
            spread,
            df=max(float(weights.sum() - weights @ leverage), 1.0),
            ridge=ridge_strength(state.location_equation, spec, location_units),
            members=Members(location.design, scale.design, weights),
        )
        shift, stretch = fit.place(location.design, scale.design)
        rows = standardised(data, shift + state.leverage_shift(), stretch, spread)
        spent = (leverage > SPENT_LEVERAGE) & method.restricted
        left = weights if spent.all() else np.where(spent, 0.0, weights)
        fit = replace(fit, log_jacobian=float(left @ log_jacobian(rows, stretch)))
        return cls(fit, Sample(rows, left), state)

    def residuals(self) -> tuple[Array, Array]:
        """Each row's normal approximation less its fitted location, and that one's width."""
        rows = self.estimation.rows
        return rows.centre - self.estimation.mean, np.sqrt(rows.variance)

    def under(self, design: SurveyDesign, used: Array) -> "Trend":
        """With the coefficients' covariance under a design, of whose rows these were `used`."""
        location, log_scale = under_design(self.estimation, design, used)
        return replace(self, fit=replace(self.fit, location=location, log_scale=log_scale))

    def with_shape(self, shape: Solution) -> Regression:
        """The whole regression, given the family's G for u."""
        state = self.estimation
        if state.method.classical and isinstance(shape.prior, Normal):
            # The regression has fitted this very normal, and has allowed for its coefficients.
            mean, sd = state.location.level, float(np.exp(state.log_scale.level))
            sd *= shape.prior.scale > 0 or sd > 1e-3 * state.spread
            details = {**shape.details, "mean": mean, "tau2": sd**2}
            shape = replace(shape, prior=Normal(mean, sd, shape.prior.domain.link), details=details)
        return Regression(**vars(self.fit), solution=shape)
