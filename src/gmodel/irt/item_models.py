"""The chance of each answer to an item, as a function of θ."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit

from gmodel.arrays import TINY, Array, chunks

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

    @cached_property
    def farthest(self) -> float:
        """How far a threshold lies from the region's middle at most, in its spans."""
        middle, span = self.region
        return float(np.nanmax(np.abs(self.thresholds - middle))) / span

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
        total = np.empty((len(curves), theta.shape[1]))
        for rows in self._alike(item, theta.shape[1]):
            is_graded = self.graded[item[rows[0]]]
            model = self._graded_information if is_graded else self._scoring_variance
            total[rows] = model(item[rows], _of_rows(theta, rows))
        return total * self.slope[item, None] ** 2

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

    def _graded_information(self, item: Array, theta: Array) -> Array:
        """Σ P′² / P per unit of slope², where P = floor + S_k − S_{k+1} and S′ = S (1 − S)."""
        lower, upper = self.lower[item, None], self.upper[item, None]
        z = self.slope[item, None] * theta
        cuts = np.nan_to_num(self.intercepts[item, 1 : self.sizes[item].max()], nan=-np.inf)
        total, own = np.zeros(z.shape), np.full((len(item), 1), np.inf)
        reach, short, floor = 1.0, 0.0, 1 - upper  # S_k, 1 − S_k, and category 0's asymptote
        for following in [*cuts.T[:, :, None], -own]:
            reach_next, short_next = expit(z + following), expit(-z - following)
            gap = -np.expm1(following - np.where(own > -np.inf, own, 0))
            rise = (upper - lower) * gap * reach * short_next
            total += rise * (rise / (rise + floor + TINY)) * (short - reach_next) ** 2
            reach, short, floor, own = reach_next, short_next, lower, following
        return total

    def _partial_credit(self, item: Array, category: Array, theta: Array) -> Array:
        z = self._logits(item, theta)
        return z[category, np.arange(len(item))] - np.log(np.exp(z).sum(axis=0))

    def _scoring_variance(self, item: Array, theta: Array) -> Array:
        """A partial credit item's information per unit of slope²."""
        chances = np.exp(self._logits(item, theta))
        chances /= chances.sum(axis=0)
        scoring = self.scoring[item, : len(chances)].T[:, :, None]
        return np.sum(chances * (scoring - np.sum(chances * scoring, axis=0)) ** 2, axis=0)

    def _logits(self, item: Array, theta: Array) -> Array:
        """z less its largest, (categories, items, points), for items of one size."""
        size = self.sizes[item[0]]
        slopes = self.slope[item] * self.scoring[item, :size].T
        z = slopes[:, :, None] * theta + self.intercepts[item, :size].T[:, :, None]
        z -= z.max(axis=0)
        return z


def _of_rows(theta: Array, rows: Array) -> Array:
    return theta if len(theta) == 1 else theta[rows]
