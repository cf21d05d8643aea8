"""Counts of events over a known exposure."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammainc, gammaln

from gmodel.arrays import TINY, Array
from gmodel.data.base import Column, Coordinates, Data
from gmodel.data.columns import read_columns
from gmodel.data.counts import ZERO_REACH, count_at, count_coordinates, times
from gmodel.links import LOG

LARGEST_MEAN = 1e18  # that NumPy can draw a count for


class Poisson(Data):
    """Counts of events: counts ~ Poisson(exposure · θ).

    G is smooth in log θ, and every result is reported as a rate.

    Parameters
    ----------
    counts : array_like
        The number of events in each row.
    exposure : array_like or float
        A row with no exposure says nothing, and gets the prior.
    zero_truncated : bool
        Whether units with no event go unseen. G then describes the units that were seen.
    """

    link = LOG

    counts = Column()
    exposure = Column()

    def __init__(
        self, counts: ArrayLike, exposure: ArrayLike = 1, *, zero_truncated: bool = False
    ) -> None:
        columns = read_columns(counts=counts, exposure=exposure)
        columns.require_counts("counts")
        counts, exposure = np.rint(columns["counts"]), columns["exposure"]
        impossible = (exposure < 0) | np.isinf(exposure) | ((exposure == 0) & (counts > 0))
        remedy = "Give a finite exposure above 0, or mark it as missing."
        columns.refuse("exposure", impossible, "cannot have given the count", remedy)
        if zero_truncated:
            remedy = "Zero-truncated counts start at 1: leave out zero_truncated, or those rows."
            columns.refuse("counts", counts == 0, "is 0", remedy)
        super().__init__({"counts": counts, "exposure": exposure}, columns.index)
        self.zero_truncated = bool(zero_truncated)

    def log_likelihood(self, theta: Array) -> Array:
        log_mean = theta + np.log(np.maximum(self.exposure, TINY))[:, None]
        if self.zero_truncated:
            log_mean = np.maximum(log_mean, np.log(TINY))  # the limit at θ = 0 is 0/0
        mean = LOG.report(log_mean)
        value = times(self.counts, log_mean) - mean - gammaln(self.counts + 1)[:, None]
        return value - np.log(-np.expm1(-mean)) if self.zero_truncated else value

    def approximation(self) -> tuple[Array, Array]:
        unexposed = self.exposure == 0
        centre = np.log((self.counts + 0.5) / np.where(unexposed, 1, self.exposure))
        return centre, np.where(unexposed, np.inf, (self.counts + 1) ** -0.5)

    def observed(self) -> Array:
        return self.counts / np.where(self.exposure > 0, self.exposure, np.nan)

    def reach(self, weights: Array) -> tuple[float, float]:
        events = self.counts - self.zero_truncated
        pooled = np.log((weights @ events + 0.5) / (weights @ self.exposure))
        return pooled - ZERO_REACH * (events == 0).any(), pooled

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        mean = np.minimum(self.exposure * LOG.report(theta), LARGEST_MEAN)
        if not self.zero_truncated:
            return self.with_columns(counts=rng.poisson(mean).astype(float))
        # Draw the time of the first event given that there is one, then count the rest.
        first = -np.log1p(rng.random(len(self)) * np.expm1(-mean))
        return self.with_columns(counts=1.0 + rng.poisson(np.maximum(mean - first, 0)))

    def chance_below(self, cuts: Array, theta: Array) -> Array:
        reaching = np.ceil(cuts * self.exposure[:, None] - 1e-9)  # the least count that does
        mean = np.minimum(self.exposure * LOG.report(theta), LARGEST_MEAN)[:, None]
        least = 1.0 * self.zero_truncated
        mean = np.maximum(mean, TINY)
        beyond = gammainc(np.maximum(reaching, 1), mean) / (-np.expm1(-mean) if least else 1)
        return np.where(reaching > least, 1 - beyond, 0)

    def size(self) -> Array:
        return self.exposure

    def error_factors(self, theta: Array) -> tuple[Array, Array] | None:
        return None if self.zero_truncated else (1 / self.exposure, theta)

    def error_variance(self) -> Array | None:
        return None if self.zero_truncated else self.observed() / self.exposure

    def coordinates(self) -> Coordinates:
        log_scale, key = count_coordinates(self.counts)
        return Coordinates([self.approximation()[0], log_scale], key)

    def at(self, coordinates: Coordinates) -> Self:
        (position, log_scale), key = coordinates
        assert key is not None
        counts = count_at(log_scale, key)
        return self.with_columns(counts=counts, exposure=(counts + 0.5) * np.exp(-position))

    def calibration(self) -> dict[str, Any]:
        return {"zero_truncated": self.zero_truncated}
