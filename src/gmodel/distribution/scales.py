"""Reporting G and posteriors on another scale: a linear one, or number-correct true scores.

A change of scale is an increasing map, so only the `Link` changes. Nothing is refitted or rebinned.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import expit, log_expit, logit

from gmodel.arrays import TINY, Array
from gmodel.errors import InputError, listed
from gmodel.irt.items import Items
from gmodel.links import IDENTITY, Link

_KNOTS = np.sinh(np.linspace(-4, 4, 4001))  # in spans of the items' region
_NEAREST_END = 1e-9  # nearer to either end, a score has lost its digits, and is extrapolated


def linear_link(link: Link, intercept: float, slope: float) -> Link:
    if not (np.isfinite(intercept) and 0 < slope < np.inf):
        raise InputError(
            f"The scale is {intercept} + {slope} · θ. Give a finite intercept and a slope above 0."
        )
    line = _Line(link, intercept, slope)
    low, high = intercept + slope * link.low, intercept + slope * link.high
    return Link("linear", line.report, line.inverse, line.log_slope, low, high)


def true_score_link(link: Link, items: Items) -> Link:
    if not isinstance(items, Items):
        raise InputError("Give the test's items as Items(table).")
    if link is not IDENTITY:
        raise InputError(
            "Number-correct scores come from θ on the items' own scale, and this result is on "
            "another. For a proportion, as from Binomial, use rescaled(0, number_of_items)."
        )
    return _characteristic_link(items)


@dataclass(frozen=True)
class _Line:
    inner: Link
    intercept: float
    slope: float

    def report(self, working: Array) -> Array:
        return self.intercept + self.slope * self.inner.report(working)

    def inverse(self, reported: Array) -> Array:
        return self.inner.work((reported - self.intercept) / self.slope)

    def log_slope(self, working: Array) -> Array:
        return np.log(self.slope) + self.inner.log_slope(working)


class _CharacteristicCurve:
    """The test characteristic curve, held as the log odds of its range, which is nearly a line."""

    def __init__(self, items: Items) -> None:
        from scipy.interpolate import PchipInterpolator

        middle, span = items.bank.region
        self.low, self.high = map(float, items.expected_score([-np.inf, np.inf]))
        knots = middle + span * _KNOTS
        share = (items.expected_score(knots) - self.low) / max(self.high - self.low, TINY)
        if self.high <= self.low or (np.maximum.accumulate(share) - share).max() > _NEAREST_END:
            slopes = np.diff(
                items.probabilities(knots[::100]) @ np.arange(max(items.n_categories)), axis=0
            )
            falling = np.array(items.names)[(slopes < -_NEAREST_END).any(axis=0) | ~slopes.any(0)]
            raise InputError(
                f"The expected score does not always rise with θ, because of "
                f"{listed('item', falling)}. Reverse their scoring or leave them out with "
                "items.select(names). For a mean alone, use expect(items.expected_score)."
            )
        rising = share > np.append(0, np.maximum.accumulate(share)[:-1]) + 1e-14
        kept = rising & (np.minimum(share, 1 - share) > _NEAREST_END)
        knots, odds = knots[kept], logit(share[kept])
        reach = 1e4 * np.array([-1, 1])  # in log odds, past any score that differs from the ends
        rates = np.gradient(odds, knots)[[0, -1]]
        self.knots = np.insert(knots, [0, len(knots)], knots[[0, -1]] + reach / rates)
        self.odds = np.insert(odds, [0, len(odds)], odds[[0, -1]] + reach)
        self.curve = PchipInterpolator(self.knots, self.odds)

    def report(self, theta: Array) -> Array:
        return self.low + (self.high - self.low) * expit(self._log_odds(theta))

    def inverse(self, score: Array) -> Array:
        odds = logit((score - self.low) / (self.high - self.low))
        target = np.clip(odds, self.odds[0], self.odds[-1])
        theta = np.interp(target, self.odds, self.knots)
        cell = np.clip(np.searchsorted(self.odds, target), 1, len(self.odds) - 1)
        for _ in range(3):
            step = (self.curve(theta) - target) / np.maximum(self.curve(theta, 1), 1e-100)
            theta = np.clip(theta - step, self.knots[cell - 1], self.knots[cell])
        return np.where(np.isinf(odds), odds, theta)

    def log_slope(self, theta: Array) -> Array:
        # Held away from the ends, where no score differs and a density would overflow.
        odds, rate = np.clip(self._log_odds(theta), -40, 40), self._log_odds(theta, 1)
        rate = (self.high - self.low) * np.maximum(rate, 1e-100)
        return np.log(rate) + log_expit(odds) + log_expit(-odds)

    def _log_odds(self, theta: Array, derivative: int = 0) -> Array:
        return self.curve(np.clip(theta, self.knots[0], self.knots[-1]), derivative)


@lru_cache(maxsize=8)  # `infer` asks once for each draw of G
def _characteristic_link(items: Items) -> Link:
    curve = _CharacteristicCurve(items)
    return Link("true score", curve.report, curve.inverse, curve.log_slope, curve.low, curve.high)
