"""Classical rules that shrink without estimating G: James and Stein's, and Robbins's."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import hyp1f1

from gmodel.arrays import Array
from gmodel.data.columns import as_numbers, read_weights
from gmodel.data.estimates import Estimates
from gmodel.data.missing import complete_rows
from gmodel.data.poisson import Poisson
from gmodel.errors import InputError

#: The degrees of freedom that each target of shrinkage uses up.
TARGETS = {"zero": 0, "mean": 1}


def james_stein(
    estimate: ArrayLike, se: ArrayLike = 1, *, toward: str = "mean", positive_part: bool = True
) -> Array:
    """The James-Stein estimates: m + (1 - (k - 2) / Σ ((x - m) / se)²) · (x - m).

    Toward zero, m = 0 and k is the number of estimates. Toward the mean, m is their mean, weighted
    by 1 / se², and k is one less. Whatever the true values, the expected Σ (error / se)² is below
    that of the raw estimates.

    Parameters
    ----------
    estimate : array_like
        One per row.
    se : array_like or float
        Every row is shrunk by one factor, whatever its SE; `Gaussian` shrinks noisy rows more.
        A row with se=0 is left as it is, and one with se=inf gets m.
    toward : {"mean", "zero"}
        The value m that the estimates are shrunk to.
    positive_part : bool
        Whether the factor stops at 0, which can only lower the risk.

    Returns
    -------
    ndarray
        One estimate per row.

    Examples
    --------
    >>> import gmodel as gm
    >>> gm.james_stein([3.0, 0.0, -1.0], se=1, toward="zero")
    array([ 2.7,  0. , -0.9])
    """
    data = Estimates(estimate, se)
    complete = complete_rows(data, np.ones(len(data)))
    noisy = complete & (data.se > 0) & np.isfinite(data.se)
    x, noise = data.estimate[noisy], data.se[noisy]
    freedom = _freedom(len(x), toward)
    centre = np.average(x, weights=(noise.min() / noise) ** 2) if toward == "mean" else 0.0
    scatter = np.sum(((x - centre) / noise) ** 2)
    factor = 1 - (freedom - 2) / scatter if scatter else 0.0
    shrunk = np.where(complete, np.where(data.se == 0, data.estimate, centre), np.nan)
    shrunk[noisy] += (max(factor, 0.0) if positive_part else factor) * (x - centre)
    return shrunk


def james_stein_risk(
    p: int, squared_norm: ArrayLike = 0.0, *, toward: str = "zero", positive_part: bool = False
) -> Any:
    """The exact expected Σ (error / se)² of `james_stein`, where the raw estimates have p.

    The defaults give the original rule, whose risk is p - E (p - 2)² / (p - 2 + 2K) for
    K ~ Poisson(‖ξ‖² / 2).

    Parameters
    ----------
    p : int
        The number of estimates.
    squared_norm : array_like or float
        ‖ξ‖² = Σ ((θ - m) / se)², where m is zero or the true values' weighted mean.
    toward : str
        As for `james_stein`.
    positive_part : bool
        As for `james_stein`.

    Returns
    -------
    float or ndarray
        Shaped like `squared_norm`.

    Examples
    --------
    >>> import gmodel as gm
    >>> gm.james_stein_risk(10, [0, 10]).round(3)
    array([2.   , 6.209])
    """
    if not isinstance(p, Integral):
        raise InputError(f"p is {p!r}. Give the number of estimates, then the squared norm.")
    k = _freedom(p, toward)
    distance = as_numbers(squared_norm, "squared_norm")
    if not ((distance >= 0) & np.isfinite(distance)).all():
        raise InputError("squared_norm must be finite and 0 or more. Give Σ (θ / se)².")
    risk = p - (k - 2) * hyp1f1(1, k / 2, -distance / 2)
    if positive_part:
        from scipy.stats import chi2, poisson

        # Given K the scatter S is χ² on k + 2K df. Where S < k - 2, Stein's unbiased estimate of
        # the risk changes by S - 2k + (k - 2)² / S; larger K than these never get there.
        counts = np.arange(int(10 * np.sqrt(k)) + 40)
        df = k + 2 * counts
        less, same, more = (chi2.cdf(k - 2, df + step) for step in (-2, 0, 2))
        change = df * more - 2 * k * same + (k - 2) ** 2 / (df - 2) * less
        risk = risk + poisson.pmf(counts, distance[..., None] / 2) @ change
    return risk[()]


def robbins(counts: ArrayLike, weights: ArrayLike | None = None) -> Array:
    """Robbins's estimate of each row's Poisson rate: (x + 1) · n(x + 1) / n(x).

    n(x) is the number of units with count x, all of equal exposure. The rule is erratic where n is
    small, and gives 0 at the largest count; `fit(Poisson(counts))` is its smooth counterpart.

    Parameters
    ----------
    counts : array_like
        The number of events in each row.
    weights : array_like, optional
        How many units each row stands for. A count that no unit has gets NaN.

    Returns
    -------
    ndarray
        One rate per row.

    Examples
    --------
    >>> import gmodel as gm
    >>> gm.robbins([0, 1, 2], weights=[100, 20, 5])
    array([0.2, 0.5, 0. ])
    """
    data = Poisson(counts)
    units = read_weights(weights, len(data), data.index)
    complete = complete_rows(data, units)
    values, place = np.unique(data.counts[complete], return_inverse=True)
    seen = np.bincount(place, units[complete])
    following = np.append(np.where(np.diff(values) == 1, seen[1:], 0), 0)
    rates = np.full(len(data), np.nan)
    rates[complete] = ((values + 1) * following / np.where(seen > 0, seen, np.nan))[place]
    return rates


def _freedom(count: int, toward: str) -> int:
    if toward not in TARGETS:
        raise InputError(f'toward is {toward!r}. Use "mean" or "zero".')
    if count - TARGETS[toward] < 3:
        raise InputError(
            f"Shrinkage toward {toward!r} needs {3 + TARGETS[toward]} or more estimates "
            f"with a finite se above 0, and has {count}. With fewer, keep the raw estimates."
        )
    return count - TARGETS[toward]
