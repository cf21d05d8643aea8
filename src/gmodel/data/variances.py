"""Estimated variances, pooled across rows (Smyth 2004, Stat. Appl. Genet. Mol. Biol. 3, 3).

Row i's se² is its true variance times χ²(df) / df, and the true variances are a scaled inverse
χ² on `prior_df` degrees of freedom. Given se², the estimate's noise is then Student's t on
df + prior_df degrees of freedom, with a scale that is moderated towards the other rows'.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtr, digamma, polygamma

from gmodel.arrays import Array

FEWEST_ROWS = 3  # two moments are matched, and one row must be left to check them
# SEs are not taken for estimates if log se² has under this share of the variance that χ² gives it,
# at this p-value. Means of uniform outcomes, whose SEs are estimates, have a share of 0.4 or more.
LEAST_VARIANCE_SHARE, CLEARLY = 0.35, 0.01
LARGEST_DF = 1e4  # an SE on more is known to within 1%, so a larger df says nothing of size


class PooledVariances(NamedTuple):
    """The prior on a true variance: `prior_df`, and a scale of exp(intercept) · df ** slope."""

    prior_df: float
    intercept: float
    slope: float

    @classmethod
    def of(cls, se: Array, df: Array, weights: Array) -> "PooledVariances | None":
        """For SEs that are said to be estimates. None if they are too few, or too much alike."""
        rows = weights.sum()
        if rows < FEWEST_ROWS:
            return None
        pooled, share = cls._by_logs(se, df, weights)
        # log χ² has an excess kurtosis of up to 2, which halves the degrees of freedom here.
        if share < LEAST_VARIANCE_SHARE and chdtr(rows / 2, share * rows / 2) < CLEARLY:
            return None
        return pooled._rescaled(se, df, weights)

    @classmethod
    def of_samples(cls, se: Array, df: Array, weights: Array) -> "PooledVariances":
        """For the SEs of sample means, which are estimates however alike, and may be 0."""
        varied = se > 0  # a 0 has no log, and counts in the scale alone
        if weights[varied].sum() < FEWEST_ROWS:
            variance = np.average(se**2 * (df + 1), weights=weights * df)
            return cls(1.0, float(np.log(variance)), -1.0)  # worth one observation
        pooled = cls._by_logs(se[varied], df[varied], weights[varied])[0]
        return pooled._rescaled(se, df, weights)

    @classmethod
    def _by_logs(cls, se: Array, df: Array, weights: Array) -> tuple["PooledVariances", float]:
        """By the mean and variance of log se², with that variance over what χ² alone gives."""
        rows = weights.sum()
        unbiased, sizes = 2 * np.log(se) - _mean_log_chi2(df), _log_size(df)
        centre = weights @ sizes / rows
        spread = weights @ (sizes - centre) ** 2
        # The slope is shrunk by one row's worth towards -1, which is that of a mean's variance.
        slope = (weights @ (unbiased * (sizes - centre)) - 1) / (spread + 1) if spread > 1e-9 else 0
        intercept = weights @ unbiased / rows - slope * centre
        variance = weights @ (unbiased - intercept - slope * sizes) ** 2 / (rows - 1)

        distinct, which = np.unique(df, return_inverse=True)
        of_noise = np.bincount(which, weights) @ polygamma(1, distinct / 2) / rows
        # The other rows cannot tell more about a variance than their own degrees of freedom do.
        prior_df = min(_df_with_log_variance(variance - of_noise), weights @ df * (1 - 1 / rows))
        pooled = cls(float(prior_df), float(intercept + _mean_log_chi2(prior_df)), float(slope))
        return pooled, variance / of_noise

    def _rescaled(self, se: Array, df: Array, weights: Array) -> "PooledVariances":
        """With the scale that solves its likelihood equation, which is a weighted mean of se².

        Unlike a mean of logs, that is efficient, and is unbiased for outcomes that are not normal.
        """
        pooled = self
        for _ in range(10):
            share = weights * df / ((self.prior_df + df) * pooled.moderated(se, df) ** 2)
            step = np.log(share @ se**2 / (share @ pooled._scale(df)))
            pooled = pooled._replace(intercept=float(pooled.intercept + step))
        return pooled

    def moderated(self, se: Array, df: Array) -> Array:
        """The posterior scale of each row's noise."""
        return np.sqrt((self.prior_df * self._scale(df) + df * se**2) / (self.prior_df + df))

    def _scale(self, df: Array) -> Array:
        return np.exp(self.intercept + self.slope * _log_size(df))


def _log_size(df: Array) -> Array:
    return np.log1p(np.minimum(df, LARGEST_DF))


def _mean_log_chi2(df: Array | float) -> Array:
    """E log(χ² / df)."""
    return digamma(df / 2) - np.log(df / 2)


def _df_with_log_variance(variance: float) -> float:
    """The df at which log χ² has this variance, which is trigamma(df / 2)."""
    df = np.geomspace(1e9, 0.1, 600)
    return float(np.exp(np.interp(variance, polygamma(1, df / 2), np.log(df))))
