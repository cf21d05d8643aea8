"""Normal likelihoods that stand in for others, by giving the same posterior mean and variance."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from gmodel.arrays import Array, chunks, normalised_exp
from gmodel.data.base import Data

_NODES, _WEIGHTS = hermegauss(15)
_LOG_WEIGHTS = np.log(_WEIGHTS) + _NODES**2 / 2
_POWERS = _NODES ** np.arange(1, 5)[:, None]
NEARBY = 0.08  # in posterior SDs; the error of reusing a quadrature is of third order in this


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

    def matched(
        self, data: Data, mean: Array, variance: Array, known: "Integrals | None" = None
    ) -> "NormalApproximation":
        """Better approximations, by Gauss-Hermite quadrature around the posteriors that these give.

        `known` spares the rows whose prior has hardly moved since an earlier pass, and is updated.
        """
        shift, spread = np.empty((2, len(data)))
        for rows in chunks(len(data), 4096):
            prior = mean[rows], variance[rows]
            moments = (
                np.full((2, len(prior[0])), np.nan) if known is None else known.at(rows, *prior)
            )
            if (new := np.flatnonzero(np.isnan(moments[0]))).size:
                chosen = rows.start + new
                found = self._integrated(data, chosen, mean[chosen], variance[chosen])
                moments[:, new] = found[2:4]
                if known is not None:
                    known.table[:, chosen] = found
            shift[rows], spread[rows] = moments
        kept = np.minimum(spread / variance, 1 - 1e-4)
        information = (1 - kept) / variance
        return NormalApproximation(
            mean + shift / (1 - kept),
            kept / information,
            (kept - spread / variance) / variance,
        )

    def _integrated(self, data: Data, rows: Array, mean: Array, variance: Array) -> Array:
        """Columns for a table of `Integrals`."""
        reliability = variance / (variance + self.variance[rows])
        shift, spread = reliability * (self.centre[rows] - mean), reliability * self.variance[rows]
        sd = np.sqrt(spread)
        offset = shift[:, None] + sd[:, None] * _NODES
        logs = data.take(rows).log_likelihood(mean[:, None] + offset)
        mass = normalised_exp(logs + _LOG_WEIGHTS - offset**2 / (2 * variance[:, None]))
        first, second, third, fourth = _POWERS @ mass.T
        square = first**2
        # A posterior at the edge of the nodes only looks narrow, and must be followed first.
        narrowing = np.where(square > 16, 1.0, np.maximum(second - square, 0.05))
        skewness = (third - first * (3 * second - 2 * square)) / (narrowing * np.sqrt(narrowing))
        kurtosis = (fourth - 4 * first * third + square * (6 * second - 3 * square)) / narrowing**2
        skewness[(square > 0.25) | (narrowing < 0.5) | (narrowing > 1.5)] = np.nan
        return np.array(
            [mean, variance, shift + sd * first, spread * narrowing, skewness, kurtosis - 3]
        )


class Integrals:
    """Each row's last quadrature, from which its posterior under a nearby prior follows.

    `table` holds the prior's mean and variance, then the posterior's shift from that mean, its
    variance, skewness and excess kurtosis. The skewness is NaN if the nodes suited it badly.
    """

    def __init__(self, rows: int) -> None:
        self.table = np.full((6, rows), np.nan)

    def at(self, rows: slice, mean: Array, variance: Array) -> Array:
        """The posteriors' shifts and variances under these priors, or NaN where they are too far.

        The new prior multiplies the standardised posterior by exp(a z + b z²).
        """
        old_mean, old_variance, shift, spread, skewness, kurtosis = self.table[:, rows]
        sd, new_shift = np.sqrt(spread), shift + (old_mean - mean)
        a = sd * (shift / old_variance - new_shift / variance)
        b = spread * (1 / old_variance - 1 / variance) / 2
        b[np.abs(a) + 4 * np.abs(b) > NEARBY] = np.nan
        widening, pull = 1 / (1 - 2 * b), b + a**2 / 2
        moved = a * widening + skewness * pull + kurtosis * a * b
        return np.array(
            [new_shift + sd * moved, spread * (widening + skewness * a + kurtosis * pull)]
        )
