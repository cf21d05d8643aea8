"""Normal likelihoods that stand in for others, by giving the same posterior mean and variance."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from gmodel.arrays import Array, chunks, normalised_exp
from gmodel.data.base import Data

_NODES, _WEIGHTS = hermegauss(15)
_LOG_WEIGHTS = np.log(_WEIGHTS) + _NODES**2 / 2


@dataclass(frozen=True)
class StandIns:
    """Normal likelihoods in place of the rows'. `bend` is curvature that no normal one has."""

    centre: Array
    variance: Array
    bend: Array | None = None

    def derivatives(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The slope of each log marginal likelihood in the prior mean, and minus its curvature."""
        information = 1 / (variance + self.variance)
        return (self.centre - mean) * information, information

    def matched(self, data: Data, mean: Array, variance: Array) -> "StandIns":
        """Better stand-ins, by Gauss-Hermite quadrature around the posteriors that these give."""
        score, information = self.derivatives(mean, variance)
        shift, spread = variance * score, variance * self.variance * information
        for rows in chunks(len(data), 4096):
            sd = np.sqrt(spread[rows, None])
            offset = shift[rows, None] + sd * _NODES
            logs = data.take(rows).log_likelihood(mean[rows, None] + offset)
            mass = normalised_exp(logs + _LOG_WEIGHTS - offset**2 / (2 * variance[rows, None]))
            first = mass @ _NODES
            shift[rows] += sd[:, 0] * first
            # A posterior at the edge of the nodes only looks narrow, and must be followed first.
            narrowing = np.maximum(mass @ _NODES**2 - first**2, 0.05)
            spread[rows] *= np.where(np.abs(first) > 4, 1.0, narrowing)
        kept = np.minimum(spread / variance, 1 - 1e-4)
        information = (1 - kept) / variance
        return StandIns(
            mean + shift / (1 - kept),
            kept / information,
            (kept - spread / variance) / variance,
        )
