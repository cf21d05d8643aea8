"""Each unit's mean and SD of a few observations."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln

from gmodel.arrays import TINY, Array
from gmodel.data.base import Column, Coordinates, Data, Sample
from gmodel.data.cells import Cells
from gmodel.data.columns import read_columns
from gmodel.data.estimates import LARGEST
from gmodel.data.variance_function import VarianceFunction
from gmodel.data.variances import PooledVariances
from gmodel.errors import InputError
from gmodel.links import IDENTITY, LOG, Link

# A digest keeps rows apart that differ by this much in log sd or log n, or by this many SDs in the
# mean. It takes under 0.1% from a variance.
DIGEST_STEP = 0.1
MOST_ROWS_UNDIGESTED = 20_000
# With a floor, a ceiling or added skew, a power of the mean gives a row's variance to about this.
ROUGH_ERROR = 0.25


class Means(Data):
    """Means of n observations each, with their SD: schools, providers or replicates.

    An observation in unit i has mean θᵢ and variance φᵢ · V(θᵢ). V is a power of the mean, found
    from all rows: constant for normal outcomes, and near θ² for costs or lengths of stay, whose
    means are then skewed too. The dispersions φᵢ are pooled across rows (Smyth 2004), which gives
    the noise the tails of Student's t. Results are in the units of the means.

    If the means are positive and V rises at least as fast as they do, G is smooth in log θ, and
    any coefficients are on that scale.

    Parameters
    ----------
    mean : array_like
        Each unit's mean.
    sd : array_like or float
        The SD of the unit's observations, with divisor n - 1; not the SE of their mean. It may be
        0, and where n is 1 it may be missing.
    n : array_like or int
        Its number of observations.

    Examples
    --------
    >>> import numpy as np, gmodel as gm
    >>> rng = np.random.default_rng(1)
    >>> stays = rng.exponential(rng.lognormal(1.5, 0.3, (500, 1)), (500, 8))
    >>> fit = gm.fit(gm.Means(stays.mean(axis=1), stays.std(axis=1, ddof=1), 8))
    >>> print(f"{fit.prior.mean():.0f}")
    5
    """

    bell_shaped = True

    mean = Column()
    sd = Column()
    n = Column()

    #: Set once the rows are calibrated, when they also gain a column of moderated SEs.
    _function = VarianceFunction()
    _variances: PooledVariances | None = None

    def __init__(self, mean: ArrayLike, sd: ArrayLike, n: ArrayLike) -> None:
        columns = read_columns(mean=mean, sd=sd, n=n)
        remedy = "Correct the value, or mark it as missing."
        for role in columns.arrays:
            columns.refuse(role, np.abs(columns[role]) > LARGEST, f"is beyond ±{LARGEST:g}", remedy)
        columns.refuse("sd", columns["sd"] < 0, "is negative", remedy)
        remedy = "Give the number of observations behind the mean, or mark the row as missing."
        columns.refuse("n", columns["n"] < 1, "is below 1", remedy)
        sd = np.where(columns["n"] == 1, 0, columns["sd"])
        super().__init__(columns.arrays | {"sd": sd}, columns.index)

    @property
    def link(self) -> Link:  # type: ignore[override]
        return LOG if self._function.is_multiplicative else IDENTITY

    @property
    def se(self) -> Array:
        """The scale of each row's noise, at its own mean."""
        if "se" in self.columns:
            return self.columns["se"]
        return np.where(self.n == 1, np.inf, self.sd / np.sqrt(self.n))

    @property
    def df(self) -> Array:
        gained = 0 if self._variances is None else self._variances.prior_df
        return np.maximum(self.n - 1 + gained, 0.1)

    def log_likelihood(self, theta: Array) -> Array:
        se, df = np.maximum(self.se, TINY**0.25)[:, None], self.df[:, None]
        deviance = self._function.deviance(self.mean[:, None], self.link.report(theta))
        with np.errstate(over="ignore"):
            squares = deviance / (df * se**2)
        constant = np.log(np.where(np.isinf(se), 1, se)) + np.log(df) / 2 + betaln(df / 2, 0.5)
        return -(df + 1) / 2 * np.log1p(np.minimum(squares, 1e300)) - constant

    def approximation(self) -> tuple[Array, Array]:
        if self.link is IDENTITY:
            return self.mean, self.se
        # The log of the mean, but for means near 0 or at it.
        low = self._function.low
        return np.arcsinh(self.mean / (2 * low)) + np.log(low), self.se / np.hypot(
            self.mean, 2 * low
        )

    def observed(self) -> Array:
        return self.mean

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        theta, unit = self.link.report(theta), self.se / np.sqrt(self._function(self.mean))
        se = unit * np.sqrt(self._function(theta) * self.df / rng.chisquare(self.df))
        # A gamma variate with the mean, variance and skewness that V implies.
        skewness = se * self._function.log_slope(theta)
        shape = 4 / np.maximum(skewness**2, 1e-8)
        mean = theta + se * np.copysign(shape**-0.5, skewness) * (rng.gamma(shape) - shape)
        mean = np.maximum(mean, self.link.low)
        return self.with_columns(mean=mean, se=unit * np.sqrt(self._function(mean)))

    def notes(self) -> tuple[str, ...]:
        if self._variances is None:
            return ()
        gained, (power, origin, *_) = self._variances.prior_df, self._function
        how = f"which adds {gained:.3g} df to each" if gained < 1000 else "and hardly differ"
        trend = "rises with the mean" if power > 0 else "falls as the mean rises"
        trend = trend if origin else f"follows the mean to the power {power:.1f}"
        skewed = f" The variance {trend}, so the noise is taken as skewed." * bool(power)
        return (f"The variances were pooled across rows, {how}.{skewed}",)

    def likelihood_error(self) -> Array | None:
        is_rough = self._function.power and self.link is IDENTITY
        return np.full(len(self), ROUGH_ERROR) if is_rough else None

    def unbiased(self, weights: Array) -> tuple[Array, Array]:
        variance = self._function(self.mean)
        return self.mean, self.se * np.sqrt(np.average(variance, weights=weights) / variance)

    def size(self) -> Array:
        return self.n

    def error_factors(self, theta: Array) -> tuple[Array, Array]:
        by_row = self.se**2 / self._function(self.mean) * (self.df + 3) / (self.df + 1)
        return by_row, self._function(theta)

    def error_variance(self) -> Array:
        return np.where(self.n > 1, self.sd**2 / self.n, np.nan)

    def with_errors_times(self, factor: float) -> Self:
        return self.with_columns(sd=factor * self.sd, se=factor * self.se)

    # Pooling like rows

    def coordinates(self) -> Coordinates:
        position, width = self.approximation()
        return Coordinates([position, np.log(np.maximum(width, TINY)), np.log(self.n)])

    def at(self, coordinates: Coordinates) -> Self:
        mean, log_width, log_n = coordinates.axes
        se, n, low = np.exp(log_width), np.exp(log_n), self._function.low
        if self.link is LOG:
            mean = 2 * low * np.sinh(mean - np.log(low))
            se = se * np.hypot(mean, 2 * low)
        return self.with_columns(mean=mean, sd=se * np.sqrt(n), n=n, se=se)

    # Calibration

    def calibrated(self, weights: Array) -> Self:
        if "se" in self.columns:
            return self
        data, weights = self.digest(weights)
        mean, sd, n = (data.columns[name] for name in ("mean", "sd", "n"))
        if not (varied := sd > 0).any():
            raise InputError(
                "No row has an sd above 0 and an n above 1, so nothing shows how large the noise "
                "is. If you know it, give Estimates(mean, se)."
            )
        function = VarianceFunction.of(mean[varied], sd[varied], n[varied], weights[varied])
        se = np.sqrt(function.dispersion(mean, sd, n) / n)
        return self._moderated(function, PooledVariances.of_samples(se, n - 1, weights))

    def calibration(self) -> dict[str, Any]:
        if self._variances is None:
            return {}
        return {"function": self._function._asdict(), "variances": self._variances._asdict()}

    def with_calibration(self, calibration: Mapping[str, Any]) -> Self:
        if "se" in self.columns or "function" not in calibration:
            return self
        function = VarianceFunction(**calibration["function"])
        return self._moderated(function, PooledVariances(**calibration["variances"]))

    @classmethod
    def from_columns(cls, calibration: Mapping[str, Any], *columns: Any, **named: Any) -> Data:
        return cls(*columns, **named).with_calibration(calibration)

    @classmethod
    def needs_digest(cls, arguments: Collection[str]) -> bool:
        return True

    def digest(self, weights: Array) -> Sample:
        """The rows that have an SD; if they are many, one for each small cell."""
        data, weights = Sample(self, weights).where(~self.missing() & (weights > 0) & (self.n > 1))
        if len(data) <= MOST_ROWS_UNDIGESTED:
            return Sample(data, weights)
        mean, sd, n = (data.columns[name] for name in ("mean", "sd", "n"))
        level = np.rint(np.log(np.maximum(sd, TINY)) / DIGEST_STEP)
        place = np.rint(mean * np.exp(-level * DIGEST_STEP) / DIGEST_STEP * (sd > 0))
        cells = Cells.of([level, place, np.rint(np.log(n - 1) / (3 * DIGEST_STEP))], weights)
        mean, variance, inverse_df = map(cells.mean, (mean, sd**2, 1 / (n - 1)))
        rows = self.with_columns(mean=mean, sd=np.sqrt(variance), n=1 + 1 / inverse_df)
        return Sample(rows, cells.weights)

    def _moderated(self, function: VarianceFunction, variances: PooledVariances) -> Self:
        unit = np.sqrt(function(self.mean))
        own = np.sqrt(function.dispersion(self.mean, self.sd, self.n) / self.n)
        rows = self.with_columns(se=unit * variances.moderated(own, self.n - 1))
        rows.index, rows._function, rows._variances = self.index, function, variances
        return rows
