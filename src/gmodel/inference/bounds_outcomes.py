"""The chance that a row's own estimate falls below a threshold, for the kinds that have one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betainc, gammainc, ndtr, stdtr

from gmodel.arrays import TINY, Array
from gmodel.data.base import Data, Sample
from gmodel.data.binomial import Binomial
from gmodel.data.cells import Cells
from gmodel.data.estimates import Estimates
from gmodel.data.poisson import Poisson
from gmodel.errors import InputError

EXACT_COUNTS = 200  # below this, rows are pooled only if they have the same count at a threshold
ROUNDING = 1e-12  # keeps a count on its side of a threshold that is its own rate


@dataclass(frozen=True)
class Outcomes:
    """Rows by their design: `size` is the SE, the trials or the exposure.

    The design must not depend on the outcome, as an estimated width of a count's likelihood would.
    """

    data: Data
    size: Array
    weights: Array

    @classmethod
    def of(cls, sample: Sample) -> Self:
        data = sample.data
        size = data.stated_se() if isinstance(data, Estimates) else data.size()
        is_plain = not (isinstance(data, Binomial) and data.calibration())  # or else it has kr20
        if size is None or not isinstance(data, Estimates | Binomial | Poisson) or not is_plain:
            raise InputError(
                f"bounds needs the exact distribution of each row's outcome, which is known for "
                f"Estimates, Poisson and Binomial without kr20, but not for these "
                f"{type(data).__name__}. Use infer."
            )
        return cls(data, size, sample.weights)

    @property
    def noise(self) -> Array:
        """Proportional to each row's standard error."""
        return self.size if isinstance(self.data, Estimates) else self.size**-0.5

    def take(self, rows: Array) -> Self:
        return type(self)(self.data.take(rows), self.size[rows], self.weights[rows])

    def chances(self, theta: Array) -> Callable[[float, bool], Array]:
        """f(t, strictly): the share of rows expected at or below t, if every true value were θ.

        Rows of nearly the same size are pooled, with an error far below the sampling error.
        """
        step = min(0.1, self.weights.sum() ** -0.25)
        if isinstance(self.data, Estimates):
            return self._of_estimates(theta, step)
        sizes, place = np.unique(self.size, return_inverse=True)
        weights, cells = np.bincount(place, self.weights), np.rint(np.log(sizes) / step)

        def chance(threshold: float, strictly: bool) -> Array:
            most = threshold * sizes
            most = (
                np.ceil(most * (1 - ROUNDING)) - 1 if strictly else np.floor(most * (1 + ROUNDING))
            )
            names = [cells, np.minimum(most, EXACT_COUNTS)]
            if isinstance(self.data, Binomial):
                names.append(np.minimum(sizes - most, EXACT_COUNTS))
            shares, count, size = _pooled(names, weights, most, sizes)
            return shares @ self._count_cdf(count, size, theta)

        return chance

    def _of_estimates(self, theta: Array, step: float) -> Callable[[float, bool], Array]:
        assert isinstance(self.data, Estimates)
        df = self.data.df
        inverse_df = np.zeros(len(self.size)) if df is None else 1 / df
        names = [np.rint(np.log(self.size + TINY) / step), np.rint(inverse_df / step)]
        shares, se, inverse_df = _pooled(names, self.weights, self.size, inverse_df)
        link, reporting = self.data.link, self.data.reporting

        def chance(threshold: float, strictly: bool) -> Array:
            with np.errstate(all="ignore"):
                edge = link.work(np.array(threshold))
                if reporting:  # to pass a threshold is to reach the next score above it
                    past = np.nextafter(edge + reporting.step / 1000, np.inf)
                    edge = reporting.least_to_reach(edge if strictly else past)
                z = (edge - link.work(theta)) / se
            z[np.isnan(z)] = -np.inf if strictly else np.inf  # an exact value on the threshold
            return shares @ (ndtr(z) if df is None else stdtr(1 / inverse_df, z))

        return chance

    def _count_cdf(self, count: Array, size: Array, theta: Array) -> Array:
        """P(X ≤ count), also for the fractional counts that pooling makes."""
        above = np.maximum(count, 0) + 1
        if isinstance(self.data, Binomial):
            beyond = np.where(count < size, betainc(above, np.maximum(size - count, 1), theta), 0)
        else:
            mean = np.maximum(size * theta, 1e-100)
            beyond = gammainc(above, mean)
            if getattr(self.data, "zero_truncated", False):
                beyond /= -np.expm1(-mean)
        return np.where(count < 0, 0.0, 1 - beyond)


def _pooled(names: list[Array], weights: Array, *columns: Array) -> list[Array]:
    """Each cell's share of the weight, and its mean of each column, as a column."""
    cells = Cells.of(names, weights)
    return [cells.weights / weights.sum(), *(cells.mean(values)[:, None] for values in columns)]
