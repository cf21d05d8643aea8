"""Fisher's noncentral hypergeometric law: the chance of a 2 × 2 table, given its margins.

With cells a, b, c and d and a log odds ratio θ, the chance is exp(aθ) / (a! b! c! d!) over the sum
of such terms for every table with the same margins. Counts may be fractions, as in pooled rows.
"""

from itertools import pairwise

import numpy as np
from scipy.special import gammaln

from gmodel.arrays import Array

# Sums of up to so many terms are taken in full, and longer ones by a saddlepoint. That is good to
# 3e-4 in the log unless its variance is under the least, and then the first terms hold the sum.
MOST_TERMS, LEAST_VARIANCE = 40, 16.0
FARTHEST = 60.0  # a log odds ratio past which only the last table has any chance


def log_probability(a: Array, b: Array, c: Array, d: Array, theta: Array) -> Array:
    """Shape (rows, k), for `theta` of shape (k,) or (rows, k)."""
    cells = np.array([np.minimum(a, d), np.minimum(b, c), np.maximum(b, c), np.maximum(a, d)])
    theta = np.broadcast_to(theta, (len(a), np.shape(theta)[-1]))
    logs = np.empty(theta.shape)
    terms = cells[0] + cells[1]
    # Rows with like numbers of terms go together, so that short sums stay cheap.
    for fewest, most in pairwise([-1, 5, 10, 16, 24, MOST_TERMS]):
        if (rows := (fewest < terms) & (terms <= most)).any():
            logs[rows] = _by_series(cells[:, rows, None], theta[rows])
    if (rows := ~(terms <= MOST_TERMS)).any():
        long, at = cells[:, rows, None], theta[rows]
        found, variance = _by_saddlepoint(long, at)
        if (poor := variance < LEAST_VARIANCE).any():
            some = poor.any(axis=1)
            found[poor] = _by_series(long[:, some], at[some])[poor[some]]
        logs[rows] = found
    return logs


def _by_series(cells: Array, theta: Array) -> Array:
    """Summed from whichever end of the range of tables is the likelier, so nothing overflows."""
    a, b, c, d = cells
    own = gammaln(cells + 1).sum(axis=0)
    # The logs of the terms at the two ends, over the observed table's term, at θ = 0.
    first = own - gammaln(b + a + 1) - gammaln(c + a + 1) - gammaln(d - a + 1)
    last = own - gammaln(a + b + 1) - gammaln(d + b + 1) - gammaln(c - b + 1)
    even = (first - last) / np.maximum(a + b, 1)  # the θ at which they are equal
    step = np.exp(-np.abs(theta - even))
    is_low, total = theta < even, np.empty(theta.shape)
    for side, table, shift in (is_low, (a, b, c, d), even), (~is_low, (b, a, d, c), -even):
        columns = np.flatnonzero(side.any(axis=0))
        if len(columns):  # θ mostly comes in order, and then each end serves one stretch of it
            part = np.s_[:, columns[0] : columns[-1] + 1]
            np.copyto(total[part], _polynomial(*table, shift, step[part]), where=side[part])
    theta = np.clip(theta, -1e200, 1e200)  # so that a count of 0 makes even ±inf vanish
    end = np.where(is_low, first - a * theta, last + b * theta)
    return -end - np.log(total)


def _polynomial(a: Array, b: Array, c: Array, d: Array, shift: Array, x: Array) -> Array:
    """The terms from the table with a = 0 on, over the first, at exp(θ) = x · exp(shift)."""
    k = np.arange(1, min(np.ceil((a + b).max()), MOST_TERMS) + 1)
    ratios = np.maximum(a + b - k + 1, 0) * (a + c - k + 1) / (k * (d - a + k)) * np.exp(shift)
    x, total = np.ascontiguousarray(x), np.ones(x.shape)
    with np.errstate(over="ignore", invalid="ignore"):  # only where the saddlepoint is used
        for ratio in ratios.T[::-1]:  # Horner's rule
            total *= x
            total *= ratio[:, None]
            total += 1
    return total


def _by_saddlepoint(cells: Array, theta: Array) -> tuple[Array, Array]:
    """The chance of two binomials over that of their sum, by Daniels's (1954) two-term formula.

    Their rates are those of the expected table, whose sum is the observed one. The sum's variance
    is returned too.
    """
    a, b, c, d = cells
    theta = np.clip(theta, -FARTHEST, FARTHEST)
    odds = np.exp(theta)
    # Each cell solves the same quadratic. Found by itself, a nearly empty one keeps its digits.
    root = np.sqrt((d - a) ** 2 + odds * (2 * (a + b) * (c + d) + 2 * (a + c) * (b + d)))
    root = np.sqrt(root**2 + (odds * (c - b)) ** 2)
    fit_a = 2 * (a + b) * (a + c) * odds / (d - a + (2 * a + b + c) * odds + root)
    fit_b = 2 * (a + b) * (b + d) / ((c - b) * odds + 2 * b + a + d + root)
    fit_c, fit_d = fit_b + (c - b), fit_a + (d - a)
    one, other = fit_a * fit_b / (a + b), fit_c * fit_d / (c + d)
    variance = one + other
    third = one * (fit_b - fit_a) / (a + b) + other * (fit_d - fit_c) / (c + d)
    fourth = variance - 6 * (one**2 / (a + b) + other**2 / (c + d))
    correction = (fourth / 8 - 5 / 24 * third**2 / variance) / variance**2
    logs = np.log(2 * np.pi * variance) / 2 - correction
    for count, fitted in zip(cells, (fit_a, fit_b, fit_c, fit_d), strict=True):
        logs += count * np.log(fitted / np.maximum(count, 1))
    constant = _stirling(a + b) + _stirling(c + d) - _stirling(cells).sum(axis=0)
    return logs + constant, variance


def _stirling(count: Array) -> Array:
    """log count! less count · (log count - 1)."""
    return gammaln(count + 1) - count * (np.log(np.maximum(count, 1)) - 1)
