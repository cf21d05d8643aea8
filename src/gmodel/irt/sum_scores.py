"""Summed scores on a calibrated form, with their exact likelihood."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import TINY, Array, chunks, vertex
from gmodel.data.base import Column, Coordinates, Data
from gmodel.data.columns import read_columns
from gmodel.errors import InputError
from gmodel.irt.items import Items

if TYPE_CHECKING:
    from scipy.interpolate import CubicSpline

MOST_POINTS = 2000
KNOT_STEP = 0.25  # in logits of the steepest item, which makes posterior means good to 1e-6
KNOT_REACH = 3.5  # sinh(3.5) = 17 spans of the items' region, where the curves are straight
MOST_KNOTS = 2000
LEAST_CHANCE = 1e-150  # its products with items' chances then seldom underflow, which is slow
CHUNK_ROWS = 2**12


class SumScores(Data):
    """Raw scores on one calibrated form: L(θ) = P(Σ X_j = score | θ).

    Parameters
    ----------
    score : array_like
        Each person's total, with every item scored 0, 1, ... For a frequency table, give each
        possible score once, and the frequencies as `weights=` of `fit`.
    items : Items
        The form, in any mix of models.

    Examples
    --------
    A raw-to-EAP conversion table:

    >>> import gmodel as gm
    >>> from scipy import stats
    >>> items = gm.Items({"a": [1.0, 1.0], "b": [-1.0, 1.0]})
    >>> gm.score(gm.SumScores([0, 2], items), stats.norm()).mean().round(2)
    array([-0.74,  0.74])
    """

    score = Column()

    def __init__(self, score: ArrayLike, items: Items) -> None:
        if not isinstance(items, Items):
            raise InputError("Give the item parameters as Items: SumScores(score, Items(table)).")
        if (top := items.max_score) > MOST_POINTS:
            raise InputError(
                f"These items have {top:,} points, and the limit is {MOST_POINTS:,}. Give the "
                "form that was taken and not its bank, as in items.select(names)."
            )
        columns = read_columns(score=score)
        columns.require_counts("score")
        remedy = "Give the form's own items, and count each item's lowest category as 0."
        columns.refuse("score", columns["score"] > top, f"exceeds the {top} points", remedy)
        self.items, self._curves = items, ScoreCurves(items)
        super().__init__({"score": np.rint(columns["score"])}, columns.index)

    def log_likelihood(self, theta: Array) -> Array:
        return self._curves.log_chances(self._row, theta)

    def approximation(self) -> tuple[Array, Array]:
        centre, width = self._curves.estimates
        return centre[self._row], width[self._row]

    def observed(self) -> Array:
        """The weighted likelihood estimate of each score, which is always finite."""
        return np.where(self.missing(), np.nan, self.approximation()[0])

    def information(self, theta: ArrayLike) -> Array:
        """Fisher's information in the summed score, which is at most that in the answers.

        Parameters
        ----------
        theta : array_like
            Values of θ.

        Returns
        -------
        ndarray
            Of shape (rows, len(theta)).
        """
        values = np.interp(np.asarray(theta, float), self._curves.knots, self._curves.information)
        return np.broadcast_to(values, (len(self), np.atleast_1d(values).shape[-1]))

    def error_variance(self) -> Array:
        return self.approximation()[1] ** 2

    def chance_below(self, cuts: Array, theta: Array) -> Array:
        below = self._curves.estimates[0][:, None] < cuts
        return np.vstack([chances @ below for chances in self._chances(theta)])

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        totals = (chances[:, :-1].cumsum(axis=1) for chances in self._chances(theta))
        scores = [(total < rng.random((len(total), 1))).sum(axis=1) for total in totals]
        return self.with_columns(score=np.concatenate([[], *scores]))

    def notes(self) -> tuple[str, ...]:
        return self.items.notes()

    def is_on(self, items: Items) -> bool:
        """Whether these are scores on just that form."""
        return self.items.to_dict() == items.to_dict()

    def cuts_at(self, raw: Array) -> Array:
        """The cuts on `observed` that each of these raw scores is the least to reach."""
        least = np.ceil(raw - 1e-9).clip(0, self.items.max_score + 1).astype(np.intp)
        return np.append(self._curves.estimates[0], np.inf)[least]

    def coordinates(self) -> Coordinates:
        centre, width = self.approximation()
        return Coordinates([centre, np.log(width)], self._row)

    def at(self, coordinates: Coordinates) -> Self:
        return self.with_columns(score=np.asarray(coordinates.key, float))

    def calibration(self) -> dict[str, Any]:
        return {"items": self.items.to_dict()}

    @classmethod
    def from_columns(cls, calibration: Mapping[str, Any], *columns: Any, **named: Any) -> Data:
        if len(columns) < 2 and "items" not in named:
            named["items"] = Items(calibration["items"])
        return cls(*columns, **named)

    @property
    def _row(self) -> Array:
        return np.nan_to_num(self.score).astype(np.intp)

    def _chances(self, theta: Array) -> Iterator[Array]:
        """Of every score at each θ, (θ, scores), a chunk at a time."""
        scores = np.arange(self.items.max_score + 1)
        for rows in chunks(len(theta), CHUNK_ROWS):
            yield np.exp(self._curves.log_chances(scores, theta[rows])).T


def score_chances(items: Items, theta: Array) -> Array:
    """P(score | θ), shape (scores, θ). Lord and Wingersky (1984): add one item at a time."""
    chances = np.ones((1, len(theta)))
    for item, size in zip(
        items.probabilities(theta).transpose(1, 2, 0), items.n_categories, strict=True
    ):
        before, chances = chances, np.zeros((len(chances) + size - 1, len(theta)))
        for points in range(size):
            chances[points : points + len(before)] += before * item[points]
        np.maximum(chances, LEAST_CHANCE, out=chances)
    return chances


class ScoreCurves:
    """log P(score | θ) as a cubic spline, since a fit asks for it hundreds of times."""

    def __init__(self, items: Items) -> None:
        self.items = items

    @cached_property
    def knots(self) -> Array:
        """Even in arcsinh((θ - middle) / span), as the curves straighten out."""
        bank = self.items.bank
        middle, span = bank.region
        farthest = np.nanmax(np.abs(bank.thresholds - middle), axis=1)
        rate = np.max(bank.steepness * np.hypot(span, farthest), initial=10.0)
        count = min(int(KNOT_REACH * rate / KNOT_STEP), MOST_KNOTS // 2)
        return middle + span * np.sinh(np.linspace(-KNOT_REACH, KNOT_REACH, 2 * count + 1))

    def log_chances(self, scores: Array, theta: Array) -> Array:
        """At `theta` of shape (k,) or (scores, k). Past the knots each curve is a line."""
        inside = np.clip(theta, self.knots[0], self.knots[-1])
        cell = np.clip(np.searchsorted(self.knots, inside) - 1, 0, len(self.knots) - 2)
        cubic, square, slope, level = self._spline.c[:, cell, scores[:, None]]
        step, beyond = inside - self.knots[cell], np.clip(theta - inside, -1e100, 1e100)
        logs = level + step * (slope + step * (square + step * cubic))
        # A curve that has levelled off must not be carried upward by a rounding error.
        return logs + np.minimum(beyond * slope, 0)

    @cached_property
    def information(self) -> Array:
        """Σ P (log P)′² at the knots."""
        logs, slopes = self._spline(self.knots), self._spline(self.knots, 1)
        return np.vecdot(np.exp(logs), slopes**2)

    @cached_property
    def estimates(self) -> tuple[Array, Array]:
        """For each score the θ that maximises L √I, in rising order, and 1 / √I there."""
        log_information = np.log(self.information + TINY)
        place = vertex(self._spline(self.knots).T + log_information / 2)[0]
        centre = np.interp(place, np.arange(len(self.knots)), self.knots)
        width = np.exp(-np.interp(centre, self.knots, log_information) / 2)
        least_rise = 1e-6 * width.min() * np.arange(len(centre))
        centre = np.maximum.accumulate(centre - least_rise) + least_rise
        return centre, np.minimum(width, self.items.bank.region[1])

    @cached_property
    def _spline(self) -> CubicSpline:
        from scipy.interpolate import CubicSpline

        return CubicSpline(self.knots, np.log(score_chances(self.items, self.knots)).T)
