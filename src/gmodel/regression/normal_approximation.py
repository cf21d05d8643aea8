"""Normal likelihoods that stand in for others, by giving the same posterior mean and variance."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from gmodel.arrays import Array, normalised_exp
from gmodel.data.base import Data
from gmodel.threads import by_rows

_NODES, _WEIGHTS = hermegauss(15)
_LOG_WEIGHTS = np.log(_WEIGHTS) + _NODES**2 / 2


@dataclass(frozen=True)
class NormalApproximation:
    """Normal likelihoods in place of the rows'. `bend` is curvature that no normal one has."""

    centre: Array
    variance: Array
    bend: Array | None = None

    def derivatives(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The slope of each log marginal likelihood in the prior mean, and minus its curvature."""
        information = 1 / (variance + self.variance)
        return (self.centre - mean) * information, information

    def matched(self, data: Data, mean: Array, variance: Array) -> "NormalApproximation":
        """Better approximations, which give each row its true posterior mean and variance."""
        shift, spread = by_rows(
            len(data), lambda rows: self._moments(data, rows, mean[rows], variance[rows]), 4096
        )
        kept = np.minimum(spread / variance, 1 - 1e-4)
        information = (1 - kept) / variance
        return NormalApproximation(
            mean + shift / (1 - kept),
            kept / information,
            (kept - spread / variance) / variance,
        )

    def _moments(self, data: Data, rows: slice, mean: Array, variance: Array) -> Array:
        """The posteriors' shifts from `mean` and their variances, by Gauss-Hermite quadrature."""
        reliability = variance / (variance + self.variance[rows])
        shift, spread = reliability * (self.centre[rows] - mean), reliability * self.variance[rows]
        sd = np.sqrt(spread)
        offset = (shift + sd * _NODES[:, None]).T  # by columns, as NumPy is slow on short rows
        logs = data.take(rows).log_likelihood(mean[:, None] + offset)
        mass = normalised_exp(_LOG_WEIGHTS - offset**2 / (2 * variance[:, None]) + logs)
        first, second = mass @ _NODES, mass @ _NODES**2
        # A posterior at the edge of the nodes only looks narrow, and must be followed first.
        narrowing = np.where(np.abs(first) > 4, 1.0, np.maximum(second - first**2, 0.05))
        return np.array([shift + sd * first, spread * narrowing])
