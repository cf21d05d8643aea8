"""The chance of each answer to an item, as a function of θ."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_expit

from gmodel.arrays import Array, chunks

CHUNK_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class Bank:
    """Items in one form, with z_k = slope · scoring_k · θ + intercept_k for category k.

    A `graded` item has P(X ≥ k) = lower + (upper − lower) · logistic(z_k) and scoring 1, which
    takes in every binary model. Any other has P(X = k) ∝ exp(z_k). `scoring` and `intercepts` are
    (items, categories), with NaN past an item's last category.

    Each category of each item is a *curve*. Curves are numbered category by category.
    """

    graded: Array
    slope: Array
    scoring: Array
    intercepts: Array
    lower: Array
    upper: Array

    def __len__(self) -> int:
        return len(self.slope)

    def take(self, items: Array) -> "Bank":
        return Bank(*(getattr(self, name)[items] for name in self.__dataclass_fields__))

    @cached_property
    def sizes(self) -> Array:
        """Each item's number of categories."""
        return np.count_nonzero(~np.isnan(self.intercepts), axis=1)

    @cached_property
    def curves(self) -> tuple[Array, ...]:
        """The category and the item of each curve."""
        return np.nonzero(~np.isnan(self.intercepts.T))

    @cached_property
    def curve_of(self) -> Array:
        """The number of the curve at [item, category]."""
        category, item = self.curves
        numbers = np.full(self.intercepts.shape, -1, dtype=np.int32)
        numbers[item, category] = np.arange(len(item))
        return numbers

    @cached_property
    def steepness(self) -> Array:
        """The fastest rate at which each item's log odds change with θ."""
        spread = np.nanmax(self.scoring, axis=1) - np.nanmin(self.scoring, axis=1)
        return np.abs(self.slope) * np.where(self.graded, 1, spread)

    @cached_property
    def thresholds(self) -> Array:
        """Roughly where each category takes over from the last: (items, categories − 1)."""
        steps = np.where(self.graded[:, None], self.intercepts[:, 1:], np.diff(self.intercepts))
        return -steps / np.where(self.slope == 0, np.inf, self.slope)[:, None]

    @cached_property
    def region(self) -> tuple[float, float]:
        """The middle of the range in which the items measure, and a generous SD for it."""
        weights = self.slope**2
        if not weights.any():
            return 0.0, 1.0
        middle = np.average(np.nanmean(self.thresholds, axis=1), weights=weights)
        variance = np.average(np.nanmean((self.thresholds - middle) ** 2, axis=1), weights=weights)
        return float(middle), float(np.sqrt(variance + 6 / weights.mean()))

    def log_chances(self, curves: Array, theta: Array) -> Array:
        """log P of the given curves at `theta` (1 or curves, k), shape (curves, k)."""
        category, item = (numbers[curves] for numbers in self.curves)
        logs = np.empty((len(curves), theta.shape[1]))
        for rows in self._alike(item, theta.shape[1]):
            model = self._graded if self.graded[item[rows[0]]] else self._partial_credit
            logs[rows] = model(item[rows], category[rows], _of_rows(theta, rows))
        return logs

    def information(self, curves: Array, theta: Array) -> Array:
        """Fisher's information Σ P (log P)′² of each curve's whole item, shaped as above."""
        item = self.curves[1][curves]
        total = np.zeros((len(curves), theta.shape[1]))
        for category in range(self.sizes[item].max(initial=0)):
            rows = np.flatnonzero(self.sizes[item] > category)
            sibling, at = self.curve_of[item[rows], category], _of_rows(theta, rows)
            step = 1e-5 * self.region[1]
            below, above = (self.log_chances(sibling, at + side) for side in (-step, step))
            total[rows] += np.exp((below + above) / 2) * ((above - below) / (2 * step)) ** 2
        return total

    def draw(self, items: Array, theta: Array, rng: np.random.Generator) -> Array:
        """A random category of each given item, at its own θ."""
        left, category = rng.random(len(items)), np.zeros(len(items), dtype=np.int8)
        for k in range(1, self.sizes.max()):
            rows = np.flatnonzero((self.sizes[items] > k) & (left > 0))
            logs = self.log_chances(self.curve_of[items[rows], k], theta[rows, None])
            left[rows] -= np.exp(logs[:, 0])
            category[rows[left[rows] <= 0]] = k
        return category

    def _alike(self, item: Array, points: int) -> Iterator[Array]:
        """Small sets of positions whose items share a formula."""
        shape = np.where(self.graded[item], 0, self.sizes[item])
        for size in np.unique(shape):
            rows = np.flatnonzero(shape == size)
            for chunk in chunks(len(rows), 1 + CHUNK_CELLS // (1 + points * max(size, 1))):
                yield rows[chunk]

    def _graded(self, item: Array, category: Array, theta: Array) -> Array:
        # logistic(x) − logistic(y) = logistic(x) logistic(−y) (1 − exp(y − x)) never cancels.
        first, last = category == 0, category == self.sizes[item] - 1
        own = np.where(first, np.inf, self.intercepts[item, category])
        following = np.where(last, -np.inf, self.intercepts[item, category + ~last])
        lower, upper = self.lower[item], self.upper[item]
        z = self.slope[item, None] * theta
        logs = np.zeros(z.shape) + np.log((lower - upper) * np.expm1(following - own))[:, None]
        logs[~first] += log_expit(z[~first] + own[~first, None])
        logs[~last] += log_expit(-z[~last] - following[~last, None])
        floor = np.where(first, 1 - upper, lower)
        lifted = floor > 0
        logs[lifted] = np.logaddexp(logs[lifted], np.log(floor[lifted, None]))
        return logs

    def _partial_credit(self, item: Array, category: Array, theta: Array) -> Array:
        size = self.sizes[item[0]]
        slopes = self.slope[item] * self.scoring[item, :size].T
        z = slopes[:, :, None] * theta + self.intercepts[item, :size].T[:, :, None]
        z -= z.max(axis=0)
        return z[category, np.arange(len(item))] - np.log(np.exp(z).sum(axis=0))


def _of_rows(theta: Array, rows: Array) -> Array:
    return theta if len(theta) == 1 else theta[rows]
