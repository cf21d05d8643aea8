"""Successes out of a known number of trials."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, betaln, expit, logit

from gmodel.arrays import TINY, Array
from gmodel.data.base import Column, Coordinates, Data, Sample
from gmodel.data.cells import Cells
from gmodel.data.columns import Columns, read_columns
from gmodel.data.counts import ZERO_REACH, count_at, count_coordinates, times
from gmodel.data.fixed_form import FixedForm
from gmodel.errors import InputError
from gmodel.links import LOGIT

MOST_ITEMS = 2000  # on a fixed form


class Binomial(Data):
    """Number-right scores or rates: successes ~ Binomial(trials, θ).

    G is smooth in logit θ, and every result is reported as a proportion.

    Parameters
    ----------
    successes : array_like
        The number right, or of successes, in each row.
    trials : array_like or int
        A row with no trials says nothing, and gets the prior.
    kr20 : float, optional
        The reliability (KR-20 or alpha) of one fixed form that all these persons took. Items of
        unequal difficulty make its scores less noisy than binomial, and this says by how much.

    Examples
    --------
    >>> import gmodel as gm
    >>> raw = gm.datasets.number_right_scores()
    >>> fit = gm.fit(gm.Binomial(raw["score"], 20, kr20=0.68), weights=raw["examinees"])
    >>> print(f"{fit.prior.rescaled(0, 20).std():.1f}")
    2.9
    """

    link = LOGIT

    successes = Column()
    trials = Column()

    #: The stated reliability, and the form that it implies once the rows are calibrated.
    _kr20: float | None = None
    _form: FixedForm | None = None

    def __init__(
        self, successes: ArrayLike, trials: ArrayLike, *, kr20: float | None = None
    ) -> None:
        columns = read_columns(successes=successes, trials=trials)
        columns.require_counts("successes")
        columns.require_counts("trials")
        too_many = columns["successes"] > columns["trials"]
        columns.refuse("successes", too_many, "exceeds trials", "Check the order of the two.")
        if kr20 is not None:
            self._kr20 = _read_kr20(kr20, columns)
        super().__init__({k: np.rint(v) for k, v in columns.arrays.items()}, columns.index)

    @property
    def failures(self) -> Array:
        return self.trials - self.successes

    def log_likelihood(self, theta: Array) -> Array:
        log_choices = -np.log1p(self.trials) - betaln(self.successes + 1, self.failures + 1)
        log_commoner = -np.log1p(np.exp(-np.abs(theta)))
        kernel = times(self.successes, log_commoner + np.minimum(theta, 0))
        kernel += times(self.failures, log_commoner - np.maximum(theta, 0))
        if self._form:
            kernel += self._form.log_ratio(self.successes[:, None], theta)
        return kernel + log_choices[:, None]

    def approximation(self) -> tuple[Array, Array]:
        right, wrong = self.successes + 0.5, self.failures + 0.5
        scale = np.where(self.trials == 0, np.inf, np.sqrt(1 / (right + 0.5) + 1 / (wrong + 0.5)))
        return np.log(right / wrong), scale

    def observed(self) -> Array:
        return np.where(self.trials > 0, self.successes / np.maximum(self.trials, TINY), np.nan)

    def reach(self, weights: Array) -> tuple[float, float]:
        pooled = np.log((weights @ self.successes + 0.5) / (weights @ self.failures + 0.5))
        return (
            pooled - ZERO_REACH * (self.successes == 0).any(),
            pooled + ZERO_REACH * (self.failures == 0).any(),
        )

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        successes: Any
        if self._form:
            chance = rng.random(len(self))
            successes = sum(below < chance for below in self._cumulative(theta))
        else:
            successes = rng.binomial(np.rint(self.trials).astype(np.int64), expit(theta))
        return self.with_columns(successes=np.asarray(successes, float))

    def notes(self) -> tuple[str, ...]:
        note = f"The noise is that of one fixed form with a reliability of {self._kr20}."
        return (note,) * bool(self._form)

    def chance_below(self, cuts: Array, theta: Array) -> Array:
        reaching = np.ceil(cuts * self.trials[:, None] - 1e-9)  # the least score that does
        if self._form:
            return sum(
                (reaching == score + 1) * below[:, None]
                for score, below in enumerate(self._cumulative(theta))
            ) + (reaching > self.trials[:, None])
        trials = np.rint(self.trials[:, None]).astype(np.int64)
        most = np.clip(reaching - 1, 0, trials)
        return np.where(reaching > 0, bdtr(most, trials, expit(theta)[:, None]), 0)

    def _cumulative(self, theta: Array) -> Iterator[Array]:
        """On a fixed form, each row's chance of at most 0, 1, ..., n - 1."""
        assert self._form
        n, total = self._form.items, 0.0
        for score in range(n):
            one = self.with_columns(successes=np.array([score], float), trials=np.array([n], float))
            yield (total := total + np.exp(one.log_likelihood(theta)[0]))

    def size(self) -> Array:
        return self.trials

    def error_factors(self, theta: Array) -> tuple[Array, Array]:
        if self._form:
            return self.trials**-2.0, self._form.variance(logit(theta))
        return 1 / self.trials, theta * (1 - theta)

    def error_variance(self) -> Array:
        rate = self.observed()
        if self._form:
            return self._form.variance(logit(rate)) / (self.trials * (self.trials - 1))
        return rate * (1 - rate) / np.where(self.trials > 1, self.trials - 1, np.nan)

    def coordinates(self) -> Coordinates:
        log_scale, key = count_coordinates(np.minimum(self.successes, self.failures))
        position = self.approximation()[0]
        if self._form:
            return Coordinates([position, log_scale], self.successes)
        return Coordinates([position, log_scale], 2 * key + (position > 0))

    def at(self, coordinates: Coordinates) -> Self:
        (position, log_scale), key = coordinates
        assert key is not None
        if self._form:
            return self.with_columns(
                successes=1.0 * key, trials=np.full(len(key), 1.0 * self._form.items)
            )
        rarer, mostly_right = count_at(log_scale, key // 2), key % 2 == 1
        log_ratio = np.where(mostly_right, position, -position)
        commoner = np.maximum((rarer + 0.5) * np.exp(log_ratio) - 0.5, 0)
        successes = np.where(mostly_right, commoner, rarer)
        return self.with_columns(successes=successes, trials=rarer + commoner)

    # Calibration

    def calibrated(self, weights: Array) -> Self:
        if self._kr20 is None or self._form:
            return self
        data, weights = self.digest(weights)
        if not len(data):
            return self
        scores, items = data.columns["successes"], int(data.columns["trials"][0])
        return self._on(FixedForm.with_reliability(self._kr20, items, scores, weights))

    def calibration(self) -> dict[str, Any]:
        return {"kr20": self._kr20, "form": asdict(self._form)} if self._form else {}

    def with_calibration(self, calibration: Mapping[str, Any]) -> Self:
        """Rows of another length or stated reliability are not on the fitted form."""
        if "form" not in calibration or self._kr20 not in (None, calibration["kr20"]):
            return self
        form = FixedForm(**calibration["form"])
        if (np.abs(self.trials - form.items) > 0).any():
            return self
        rows = self._on(form)
        rows._kr20 = calibration["kr20"]
        return rows

    @classmethod
    def from_columns(cls, calibration: Mapping[str, Any], *columns: Any, **named: Any) -> Data:
        return cls(*columns, **named).with_calibration(calibration)

    @classmethod
    def needs_digest(cls, arguments: Collection[str]) -> bool:
        return "kr20" in arguments

    def digest(self, weights: Array) -> Sample:
        """One row for each score and length."""
        data, weights = (sample := Sample(self, weights)).where(sample.is_counted())
        if not len(data):
            return Sample(data, weights)
        cells = Cells.of(list(data.columns.values()), weights)
        return Sample(data.take(cells.member), cells.weights)

    def _on(self, form: FixedForm) -> Self:
        rows = self.with_columns()
        rows.index, rows._form = self.index, form
        return rows


def _read_kr20(kr20: Any, columns: Columns) -> float:
    if not (isinstance(kr20, Real) and 0 < float(kr20) < 1):
        raise InputError(f"kr20 is {kr20!r}. Give the form's reliability, between 0 and 1.")
    trials = columns["trials"]
    most = np.nanmax(trials, initial=0)
    remedy = "kr20 is that of one form, which every person took whole. Fit each form apart."
    columns.refuse("trials", trials < most, f"is not {most:g}", remedy)
    remedy = f"kr20 is for a form of 2 to {MOST_ITEMS:,} items. Leave it out."
    columns.refuse("trials", (trials < 2) | (trials > MOST_ITEMS), "is out of range", remedy)
    return float(kr20)
