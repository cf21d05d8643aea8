"""Each person's location and scale, as fitted functions of what is known of them."""

from dataclasses import dataclass, field

import numpy as np

from gmodel.arrays import Array, chunks
from gmodel.data.base import Data
from gmodel.regression.estimation import LOG_SCALE_RANGE
from gmodel.regression.linear import Design, Linear
from gmodel.regression.population import Members
from gmodel.regression.precision import Curve, measured
from gmodel.regression.spec import Encoder, Predictors
from gmodel.regression.units import Units

CHUNK_ROWS = 2**14


@dataclass(frozen=True)
class LocationScale:
    """θ = m(z) + s(z) · (u - m₀) on the working scale.

    m is `location`, and m₀ its level. log s is `log_scale` less its level. So u is the θ of an
    average person, in the same units. `spread` is that of all the observations, and `members`
    are the fitted rows, which are not saved.
    """

    encoder: Encoder
    curve: Curve | None
    location_units: Units
    scale_units: Units
    location: Linear
    log_scale: Linear
    spread: float
    #: Degrees of freedom for the coefficients, and the strength of the ridge if there is one.
    df: float
    ridge: float | None
    members: Members | None = field(default=None, repr=False)
    #: What standardising the rows took from their log-likelihood.
    log_jacobian: float = 0.0

    @property
    def by_precision_alone(self) -> bool:
        return not self.encoder.reads and not self.encoder.levels

    @property
    def knows_groups(self) -> bool:
        """Whether each group's G can be told. Beside covariates or SEs, that takes its members."""
        levels = len(self.encoder.levels)
        if not levels or (not self.encoder.reads and self.curve is None):
            return bool(levels)
        group = None if self.members is None else self.members.location.group
        return group is not None and bool(np.bincount(group, minlength=levels).all())

    def precision(self, data: Data) -> Array | None:
        """The rows' SEs or sizes, if the prior depends on them and the rows have them."""
        return None if self.curve is None else measured(data, self.curve.measure)

    def designs(self, predictors: Predictors, precision: Array | None) -> tuple[Design, Design]:
        """Rows with no SE or size are taken to be of average precision."""
        location, scale, group = predictors
        if self.curve is not None:
            average = np.tile(self.location_units.centre[len(location) :, None], location.shape[1])
            extra = average if precision is None else self.curve.columns(precision)
            location, scale = np.vstack([location, extra]), np.vstack([scale, extra])
        return self.location_units.design(location, group), self.scale_units.design(scale, group)

    def place(
        self, location: Design, scale: Design, u_variance: float | None = None
    ) -> tuple[Array, Array]:
        """a and b in θ = a + b · u.

        Given the variance of u, b is widened so that θ's includes that of the coefficients.
        """
        stretch = self.stretch(self.log_scale(scale))
        if location.gaps is not None:
            unexplained = self.location.unexplained(location) / np.exp(2 * self.log_scale.level)
            stretch = np.sqrt(stretch**2 + unexplained)
        if u_variance is not None:
            of_location = self.location.departure_variance(location) / u_variance
            of_scale = np.minimum(2 * self.log_scale.departure_variance(scale), 1)
            stretch = np.sqrt(stretch**2 * (1 + of_scale) + of_location)
        return self.location(location) - stretch * self.location.level, stretch

    def place_rows(
        self, data: Data, predictors: Predictors | None, u_variance: float | None = None
    ) -> tuple[Array, Array]:
        """`place` for every row, a chunk at a time."""
        predictors, precision = predictors or Predictors.none(len(data)), self.precision(data)
        results = np.empty((2, len(data)))
        for rows in chunks(len(data), CHUNK_ROWS):
            part = None if precision is None else precision[rows]
            results[:, rows] = self.place(*self.designs(predictors.take(rows), part), u_variance)
        return results[0], results[1]

    def stretch(self, log_sd: Array) -> Array:
        """s(z), from the fitted log SD."""
        return np.exp(np.clip(log_sd - self.log_scale.level, -LOG_SCALE_RANGE, LOG_SCALE_RANGE))
