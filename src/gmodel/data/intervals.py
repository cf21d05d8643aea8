"""Standard errors from confidence limits and margins of error."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from gmodel.arrays import Array
from gmodel.data.columns import Columns, read_columns, tail_of

# An interval is on the wrong scale if its arms differ by this share of its length, and by under a
# third as much on the other scale. Rounding seldom does that, and never to a third of a table.
LOPSIDED = 0.15


def from_margin(estimate: ArrayLike, margin: ArrayLike, level: float) -> tuple[Columns, Array]:
    columns = read_columns(estimate=estimate, margin=margin)
    remedy = "Give the half-width of the interval. Mark a code for no value as missing."
    columns.refuse("margin", columns["margin"] < 0, "is negative", remedy)
    return columns, columns["margin"] / -ndtri(tail_of(level))


def from_limits(
    estimate: ArrayLike, low: ArrayLike, high: ArrayLike, level: float, ratio: bool
) -> tuple[Columns, Array]:
    """The columns, and the SE of each estimate or, for a `ratio`, of its log."""
    columns = read_columns(estimate=estimate, low=low, high=high)
    estimate, low, high = columns["estimate"], columns["low"], columns["high"]
    remedy = "Check the order of the columns, and that all three are on one scale."
    columns.refuse("low", low > estimate, "is above the estimate", remedy)
    columns.refuse("high", high < estimate, "is below the estimate", remedy)
    remedy = "Give more digits. Mark a reference category as missing."
    columns.refuse("high", high == low, "equals low", remedy)
    if ratio:
        remedy = "If these are logs or differences, leave out ratio. For zero cells use TwoByTwo."
        columns.refuse("estimate", (estimate <= 0) | np.isinf(estimate), "is not a ratio", remedy)
        columns.refuse("low", low < 0, "is negative", remedy)

    with np.errstate(all="ignore"):  # only ratios have logs
        plain = np.array([estimate - low, high - estimate])
        logs = np.log([estimate / low, high / estimate])
        arms, other = (logs, plain) if ratio else (plain, logs)
        here, there = (np.abs(pair[1] - pair[0]) / pair.sum(axis=0) for pair in (arms, other))
    wrong = (here > LOPSIDED) & (there < here / 3) & (low > 0)
    if 3 * wrong.sum() > np.isfinite(here).sum():
        problem = f"makes an interval that is symmetric only {'without' if ratio else 'in'} logs"
        remedy = (
            "Leave out ratio (--ratio)."
            if ratio
            else "For ratios give ratio=True (--ratio). For proportions or rates give the counts, "
            "as Binomial or Poisson."
        )
        columns.refuse("high", wrong, problem, remedy)
    # An open end, or a ratio's limit that was rounded to 0, leaves the other arm to tell the SE.
    arms = np.where(np.isinf(arms), arms[::-1], arms)
    return columns, arms.mean(axis=0) / -ndtri(tail_of(level))
