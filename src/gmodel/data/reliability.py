"""Reliability coefficients from many studies. G is smooth in -log(1 - ρ), and reported in ρ."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, polygamma

from gmodel.arrays import Array
from gmodel.data.base import Column, Coordinates, Data
from gmodel.data.columns import Columns, read_columns
from gmodel.data.estimates import Estimates, refuse_negative_se
from gmodel.errors import InputError
from gmodel.links import RELIABILITY

ITEM_STEPS = 4  # cells of similar rows per unit of 1 / n_items
BELOW_ONE = np.nextafter(1, 0)


class ReliabilityData(Data):
    """Coefficients whose noise is nearly normal, and of known size, on the working scale."""

    link = RELIABILITY
    bell_shaped = True

    def noise_variance(self) -> Array:
        """The sampling variance on the working scale."""
        return self.approximation()[1] ** 2

    def error_factors(self, theta: Array) -> tuple[Array, Array] | None:
        return self.approximation()[1] ** 2, self._squared_slope(theta)

    def error_variance(self) -> Array:
        return self.noise_variance() * self._squared_slope(self.observed())

    def _squared_slope(self, reported: Array) -> Array:
        return np.exp(2 * self.link.log_slope(self.link.work(reported)))


class Alphas(ReliabilityData):
    """Cronbach's alphas, by Feldt's law: (1 - ρ) / (1 - alpha) ~ F(n - 1, (n - 1)(n_items - 1)).

    Parameters
    ----------
    alpha : array_like
        Below 1. Negative values are allowed.
    n : array_like or int
        The number of persons in each study.
    n_items : array_like or int
        The number of items in its scale.
    inflation : array_like or float
        How many times the normal-theory variance to assume. It divides both degrees of freedom.
        Skewed items can call for 2 or more.

    Examples
    --------
    >>> import gmodel as gm
    >>> studies = gm.datasets.depression_alphas()
    >>> fit = gm.fit(gm.Alphas(studies["alpha"], studies["n"], studies["n_items"]))
    >>> print(f"{fit.prior.median():.1f}")
    0.9
    """

    alpha = Column()
    n = Column()
    n_items = Column()

    def __init__(
        self, alpha: ArrayLike, n: ArrayLike, n_items: ArrayLike, inflation: ArrayLike = 1
    ) -> None:
        columns = read_columns(alpha=alpha, n=n, n_items=n_items, inflation=inflation)
        refuse_impossible(columns, "alpha")
        for role, counted in ("n", "persons"), ("n_items", "items"):
            bad = (columns[role] < 2) | np.isinf(columns[role])
            remedy = f"Alpha needs 2 or more {counted}: correct the value, or mark it as missing."
            columns.refuse(role, bad, "is below 2 or infinite", remedy)
        bad = (columns["inflation"] <= 0) | np.isinf(columns["inflation"])
        columns.refuse("inflation", bad, "is not a positive number", "Give 1 for Feldt's variance.")
        super().__init__(columns.arrays, columns.index)

    @property
    def df(self) -> tuple[Array, Array]:
        persons = (self.n - 1) / self.columns["inflation"]
        return persons, persons * (self.n_items - 1)

    def log_likelihood(self, theta: Array) -> Array:
        persons, residual = (df[:, None] for df in self.df)
        return log_f_density(self.link.work(self.alpha)[:, None] - theta, persons, residual)

    def approximation(self) -> tuple[Array, Array]:
        persons, residual = self.df
        return self.link.work(self.alpha), np.sqrt(2 / persons + 2 / residual)

    def observed(self) -> Array:
        return self.alpha

    def noise_variance(self) -> Array:
        persons, residual = self.df
        return polygamma(1, persons / 2) + polygamma(1, residual / 2)

    def size(self) -> Array:
        return self.n

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        return self.with_columns(alpha=_reported(theta + np.log(rng.f(*self.df))))

    def coordinates(self) -> Coordinates:
        position, width = self.approximation()
        return Coordinates([position, np.log(width), ITEM_STEPS / self.n_items])

    def at(self, coordinates: Coordinates) -> Self:
        position, log_width, steps = coordinates.axes
        share = np.clip(steps / ITEM_STEPS, 1e-6, 0.9)
        n = 1 + 2 * np.exp(-2 * log_width) / (1 - share)
        return self.with_columns(
            alpha=_reported(position), n=n, n_items=1 / share, inflation=np.ones(len(n))
        )

    def notes(self) -> tuple[str, ...]:
        if (self.columns["inflation"] != 1).any():
            return ("Feldt's sampling variance was inflated as given.",)
        return (
            "The noise in alpha is Feldt's, for normal items. Skewed items can double its "
            "variance: if yours are, give an inflation.",
        )

    def calibration(self) -> dict[str, Any]:
        inflation = self.columns["inflation"]
        low, high = np.nanmin(inflation), np.nanmax(inflation)
        return {"inflation": float(low) if low == high else "by row"}

    @classmethod
    def from_columns(cls, calibration: Mapping[str, Any], *columns: Any, **named: Any) -> Data:
        if len(columns) > 3 or "inflation" in named:
            return cls(*columns, **named)
        if calibration["inflation"] == "by row":
            raise InputError(
                "The fitted rows each had their own inflation. Give the new rows' too."
            )
        return super().from_columns(calibration, *columns, **named)


class Reliabilities(ReliabilityData):
    """Any reliability coefficient with its standard error, such as omega or a retest correlation.

    -log(1 - estimate) ~ N(-log(1 - ρ), (se / (1 - estimate))²). On that scale the noise no longer
    depends on the true value.

    Parameters
    ----------
    estimate : array_like
        Below 1. Negative values are allowed.
    se : array_like or float
        On the scale of the estimates.
    """

    estimate = Column()
    se = Column()

    def __init__(self, estimate: ArrayLike, se: ArrayLike) -> None:
        columns = read_columns(estimate=estimate, se=se)
        refuse_impossible(columns, "estimate")
        refuse_negative_se(columns)
        super().__init__(columns.arrays, columns.index)

    def log_likelihood(self, theta: Array) -> Array:
        return self._normal().log_likelihood(theta)

    def approximation(self) -> tuple[Array, Array]:
        return self.link.work(self.estimate), self.se / (1 - self.estimate)

    def observed(self) -> Array:
        return self.estimate

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        return self._from(*self._normal().simulate(theta, rng).approximation())

    def coordinates(self) -> Coordinates:
        return self._normal().coordinates()

    def at(self, coordinates: Coordinates) -> Self:
        position, log_width = coordinates.axes
        return self._from(position, np.exp(log_width))

    def _normal(self) -> Estimates:
        return Estimates(*self.approximation())

    def _from(self, position: Array, width: Array) -> Self:
        estimate = _reported(position)
        return self.with_columns(estimate=estimate, se=width * (1 - estimate))


def log_f_density(log_f: Array, df: Array, other_df: Array) -> Array:
    """The log density of the log of an F variate."""
    a, b, k = df / 2, other_df / 2, 1 + other_df / df
    # log(1 + (F - 1) / k), written to keep its digits near F = 1 and not to overflow.
    log_mix = np.log1p(np.expm1(np.minimum(log_f, 50)) / k) + np.maximum(log_f - 50, 0)
    return a * (log_f - k * log_mix) + (b * np.log1p(-1 / k) - a * np.log(k) - betaln(a, b))


def _reported(position: Array) -> Array:
    return np.minimum(RELIABILITY.report(position), BELOW_ONE)


def refuse_impossible(columns: Columns, role: str) -> None:
    remedy = (
        "A reliability is below 1. Divide percentages by 100; for a value rounded up to 1, give "
        "more digits or mark it as missing."
    )
    columns.refuse(role, columns[role] >= 1, "is 1 or more", remedy)
    columns.refuse(role, np.isinf(columns[role]), "is infinite", "Mark the value as missing.")
