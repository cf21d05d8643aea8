"""Intraclass correlations from many studies. G is smooth in -log(1 - ρ), and reported in ρ."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array
from gmodel.data.base import Column, Coordinates
from gmodel.data.columns import read_columns
from gmodel.data.reliability import (
    BELOW_ONE,
    ITEM_STEPS,
    ReliabilityData,
    log_f_density,
    refuse_impossible,
)
from gmodel.errors import InputError

FORMS = ("1,1", "3,1", "1,k", "3,k")
LEAST_RATIO = 1e-12  # stands in for an expected F ratio of 0 or less, which is impossible


class IntraclassCorrelations(ReliabilityData):
    """Intraclass correlations of `n` targets, each seen by so many `raters` or occasions.

    An ICC is a function of a ratio of mean squares, F = (1 + (k - 1) · icc) / (1 - icc), where k is
    the number of raters, or 1 for the reliability of their average. F is its true value times an
    F variate (Shrout and Fleiss 1979).

    Parameters
    ----------
    icc : array_like
        Each study's coefficient.
    n, raters : array_like or int
        Its numbers of targets, and of raters or occasions.
    form : {"3,1", "1,1", "3,k", "1,k"}
        Shrout and Fleiss's: 1 if each target has its own raters and 3 for consistency among the
        same raters; then 1 for a single rating and k for the average. The noise in their form 2,
        absolute agreement, depends on how much the raters differ, so give it to `Reliabilities`
        with its SE.
    """

    bell_shaped = False  # the noise in a single rating's ICC grows with its true value

    icc = Column()
    n = Column()
    raters = Column()

    def __init__(self, icc: ArrayLike, n: ArrayLike, raters: ArrayLike, form: str = "3,1") -> None:
        if form not in FORMS:
            raise InputError(
                f"form is {form!r}. Give one of {', '.join(map(repr, FORMS))}. For absolute "
                "agreement (form 2), give Reliabilities(estimate, se)."
            )
        columns = read_columns(icc=icc, n=n, raters=raters)
        refuse_impossible(columns, "icc")
        for role, counted in ("n", "targets"), ("raters", "raters"):
            bad = (columns[role] < 2) | np.isinf(columns[role])
            remedy = f"An ICC needs 2 or more {counted}: correct the value, or mark it as missing."
            columns.refuse(role, bad, "is below 2 or infinite", remedy)
        super().__init__(columns.arrays, columns.index)
        self.form = form
        remedy = 'If it is the reliability of the average rating, give form="3,k" (--form 3,k).'
        too_low = (self._k - 1) * self.icc <= -1
        columns.refuse("icc", too_low, "is not above -1 / (raters - 1)", remedy)

    @property
    def df(self) -> tuple[Array, Array]:
        return self.n - 1, (self.n - self.form.startswith("3")) * (self.raters - 1)

    def log_likelihood(self, theta: Array) -> Array:
        k, own = self._k[:, None], self.link.work(self.icc)[:, None]
        between, within = (df[:, None] for df in self.df)
        return log_f_density(_log_ratio(own, k) - _log_ratio(theta, k), between, within)

    def approximation(self) -> tuple[Array, Array]:
        variance = 2 * self.raters / ((self.n - 1) * (self.raters - 1))  # of log F
        return self.link.work(self.icc), self._slope * np.sqrt(variance)

    def observed(self) -> Array:
        return self.icc

    def size(self) -> Array:
        return self.n

    def error_factors(self, theta: Array) -> tuple[Array, Array] | None:
        return super().error_factors(theta) if self.form.endswith("k") else None

    def unbiased(self, weights: Array) -> tuple[Array, Array]:
        typical = np.full(len(self), np.average(self.icc, weights=weights))
        return self.approximation()[0], self.with_columns(icc=typical).approximation()[1]

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        ratio = np.exp(_log_ratio(theta, self._k)) * rng.f(*self.df)
        return self.with_columns(icc=np.minimum((ratio - 1) / (ratio + self._k - 1), BELOW_ONE))

    def coordinates(self) -> Coordinates:
        position, width = self.approximation()
        return Coordinates([position, np.log(width), ITEM_STEPS / 2 / self.raters])

    def at(self, coordinates: Coordinates) -> Self:
        position, log_width, steps = coordinates.axes
        rows = self.with_columns(raters=1 / np.clip(2 * steps / ITEM_STEPS, 1e-6, 0.9))
        least = -0.99 / np.maximum(rows._k - 1, 1e-12)
        rows = rows.with_columns(icc=np.clip(self.link.report(position), least, BELOW_ONE))
        precision = np.exp(-2 * log_width) * rows._slope**2
        n = 1 + 2 * precision * rows.raters / (rows.raters - 1)
        return rows.with_columns(n=n)

    def notes(self) -> tuple[str, ...]:
        what = "the average rating" if self.form.endswith("k") else "a single rating"
        return (f"These are ICC({self.form}), the reliability of {what}, from normal ratings.",)

    def calibration(self) -> dict[str, Any]:
        return {"form": self.form}

    @property
    def _slope(self) -> Array:
        """Of the working scale in log F. A true ICC is seldom negative, so it stops at 0."""
        return (1 + (self._k - 1) * np.maximum(self.icc, 0)) / self._k

    @property
    def _k(self) -> Array:
        return np.ones(len(self.raters)) if self.form.endswith("k") else self.raters


def _log_ratio(working: Array, k: Array) -> Array:
    """log F, from -log(1 - ρ)."""
    rho = IntraclassCorrelations.link.report(working)
    return working + np.log(np.maximum(1 + (k - 1) * rho, LEAST_RATIO))
