"""How the variance of an outcome follows its mean, and the quasi-likelihood that this implies.

Wedderburn (1974), Biometrika 61, 439-447. A power of 0 is the normal's, 1 the Poisson's and 2 the
gamma's. The power also sets the skewness, as it does in those families.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import exprel, polygamma

from gmodel.arrays import TINY, Array, weighted_quantile

ENDS = 0.005  # the share of the means at each end over which the variance is not extrapolated
# Means that can be negative, or are far from 0, have no natural origin. One this many ranges below
# them makes the log variance nearly linear in the mean.
FAR_ORIGIN = 3.0
# In matching the average variance, no row counts for more than this many typical ones, in its
# dispersion or in its V. Lognormal outcomes seldom reach that, and a slip of the pen would.
MOST_LEVERAGE = 30.0
FEWEST_ROWS = 8  # fewer cannot show a trend and its error


class VarianceFunction(NamedTuple):
    """V(θ) ∝ (θ - origin) ** power from `low` to `high`, where it is 1, and constant beyond.

    `bias` is how far sd² / V(mean) falls short of the dispersion: by a factor of exp(bias / √n).
    """

    power: float = 0.0
    origin: float = 0.0
    low: float = 1.0
    high: float = 1.0
    bias: float = 0.0

    @classmethod
    def of(cls, mean: Array, sd: Array, n: Array, weights: Array) -> "VarianceFunction":
        """By regressing log sd² on the log mean, beside log n. Every sd must be above 0."""
        if weights.sum() < FEWEST_ROWS:
            return cls()
        low, high = weighted_quantile(mean, weights, [ENDS, 1 - ENDS])
        if (span := high - low) == 0:
            return cls()
        is_positive = mean.min() > 0 and low < FAR_ORIGIN * span
        origin = 0.0 if is_positive else low - FAR_ORIGIN * span
        low = low if origin else low / 4  # positive outcomes keep their power towards 0
        # Rounded outwards, so that a saved fit holds no unit's own mean.
        step = 10 ** np.floor(np.log10(min(span, low - origin)) - 1)
        low, high = step * np.floor(low / step - 0.5), step * np.ceil(high / step + 0.5)
        origin = step * np.round(origin / step)
        # The variance of log χ², and about as much again as true variances differ at n = 10.
        precision = weights / (polygamma(1, (n - 1) / 2) + 0.25)
        x, y = np.log(np.clip(mean, low, high) - origin), 2 * np.log(sd)
        sizes = np.column_stack([np.ones(len(n)), np.log(n), 1 / (n - 1)])
        root, both = np.sqrt(precision)[:, None], np.column_stack([x, y])
        x, y = (both - sizes @ np.linalg.lstsq(root * sizes, root * both, rcond=1e-9)[0]).T
        if (spread := precision @ x**2) < 1e-12 * precision.sum():
            return cls()
        power = precision @ (x * y) / spread
        error = precision @ (y - power * x) ** 2 / (weights.sum() - 4) / spread
        # Shrunk to 0 within two SEs, so that normal outcomes mostly get Student's t itself.
        power *= max(1 - 4 * error / max(power**2, TINY), 0)
        found = cls(*map(float, (power, origin, low, high)))
        return found._unbiased(mean, sd, n, weights) if power else cls()

    @property
    def is_multiplicative(self) -> bool:
        """Whether outcomes are positive, and spread out with their mean as counts and costs do."""
        return self.origin == 0 and self.power >= 1

    def dispersion(self, mean: Array, sd: Array, n: Array) -> Array:
        """Each row's own estimate of its variance over V(θ)."""
        return sd**2 / self(mean) * np.exp(self.bias / np.sqrt(n))

    def __call__(self, theta: Array) -> Array:
        return self._relative(theta) ** self.power

    def log_slope(self, theta: Array) -> Array:
        """V′ / V."""
        inside = (self.low < theta) & (theta < self.high)
        return inside * self.power / (np.clip(theta, self.low, self.high) - self.origin)

    def deviance(self, mean: Array, theta: Array) -> Array:
        """2 V(mean) ∫ (mean - t) / V(t) dt from θ to the mean; (mean - θ)² if V is constant."""
        theta = np.clip(theta, -1e100, 1e100)
        if not self.power:
            return (mean - theta) ** 2
        inner = np.clip(mean, self.low, self.high)
        base, logs = inner - self.origin, np.log(self._relative(theta) / self._relative(mean))
        first, second = (logs * exprel((k - self.power) * logs) for k in (1, 2))
        total = 2 * base * (base * second - (mean - self.origin) * first)
        for end, beyond in (self.low, np.minimum), (self.high, np.maximum):
            flat = (mean - beyond(theta, end)) ** 2 - (mean - beyond(mean, end)) ** 2
            total += flat * (self(mean) / self(np.array(end)))
        return np.maximum(total, 0)

    def _unbiased(self, mean: Array, sd: Array, n: Array, weights: Array) -> "VarianceFunction":
        """With the `bias` at which the modelled variances average sd², as the true ones must.

        Most small samples of a skewed outcome miss its tail, and the rest have a large mean too.
        """
        own, variance = self.dispersion(mean, sd, n), self(mean)
        # A mean past `high` is a row of its own in G's tail, and must not widen all the others.
        own /= np.maximum((mean - self.origin) / (self.high - self.origin), 1) ** max(self.power, 0)
        own = np.minimum(own, MOST_LEVERAGE * weighted_quantile(own, weights, 0.75))
        variance = np.minimum(variance, MOST_LEVERAGE * weighted_quantile(variance, weights, 0.5))
        weights, bias = weights * (n - 1), 0.0
        typical = np.average(own, weights=weights)
        # To second order V(mean) exceeds V(θ) by V″ / 2 times the variance of the mean.
        base = np.clip(mean, self.low, self.high) - self.origin
        excess = self.power * (self.power - 1) / (2 * base**2) * self(mean) / n
        for _ in range(20):
            dispersion = typical * np.exp(bias / np.sqrt(n))
            modelled = weights * variance * dispersion / np.clip(1 + excess * dispersion, 0.5, 2)
            bias += np.log(weights @ (own * variance) / modelled.sum()) / np.average(
                n**-0.5, weights=modelled
            )
        return self._replace(bias=float(bias))

    def _relative(self, theta: Array) -> Array:
        return (np.clip(theta, self.low, self.high) - self.origin) / (self.high - self.origin)
