"""Estimates with known standard errors."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln

from gmodel.arrays import TINY, Array
from gmodel.data.base import Column, Coordinates, Data
from gmodel.data.columns import Columns, read_columns
from gmodel.errors import InputError

LARGEST = 1e100
NORMAL_DF = 1e12  # stands in for df=inf
DF_STEPS = 25  # cells of similar rows per unit of 1/df


class Estimates(Data):
    """Estimates with known standard errors: estimate = θ + se · noise.

    Parameters
    ----------
    estimate : array_like
        One estimate per person, in any units. NaN marks a missing value.
    se : array_like or float
        Standard errors. 0 marks an exact value, and inf a row that says nothing.
    df : array_like or float, optional
        Degrees of freedom, for Student's t noise. By default the noise is standard normal.
    """

    bell_shaped = True

    estimate = Column()
    se = Column()

    def __init__(self, estimate: ArrayLike, se: ArrayLike, df: ArrayLike | None = None) -> None:
        columns = read_columns(estimate=estimate, se=se, **({} if df is None else {"df": df}))
        refuse_negative_se(columns)
        columns.refuse(
            "estimate",
            np.isinf(columns["estimate"]),
            "is infinite",
            'For perfect and zero test scores use Scores(estimate, se, kind="ml") or --kind ml; '
            "otherwise mark the value as missing.",
        )
        too_large = np.abs(columns["estimate"]) > LARGEST
        remedy = "Rescale the data, or mark the value as missing if it is a code."
        columns.refuse("estimate", too_large, f"is beyond ±{LARGEST:g}", remedy)
        if df is not None:
            columns.refuse("df", columns["df"] <= 0, "is not positive", "Give df above 0.")
            columns.arrays["df"] = np.minimum(columns["df"], NORMAL_DF)
        super().__init__(columns.arrays, columns.index)

    @property
    def df(self) -> Array | None:
        return self.columns.get("df")

    def log_likelihood(self, theta: Array) -> Array:
        se = np.maximum(self.se, TINY)[:, None]
        log_se = np.log(np.where(np.isinf(se), 1.0, se))
        with np.errstate(over="ignore"):
            half_square = theta - self.estimate[:, None]
            half_square *= np.sqrt(0.5) / se
            half_square *= half_square
        np.minimum(half_square, 1e300, out=half_square)
        if self.df is None:
            return np.subtract(-log_se - np.log(2 * np.pi) / 2, half_square, out=half_square)
        df = self.df[:, None]
        return -(df + 1) / 2 * np.log1p(half_square * (2 / df)) - (
            log_se + np.log(df) / 2 + betaln(df / 2, 0.5)
        )

    def approximation(self) -> tuple[Array, Array]:
        return self.estimate, self.se

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        noise = rng.standard_normal(len(self)) if self.df is None else rng.standard_t(self.df)
        return self.with_columns(estimate=theta + np.where(np.isinf(self.se), 0, self.se) * noise)

    def coordinates(self) -> Coordinates:
        axes = [self.estimate, np.log(np.maximum(self.se, TINY))]
        return Coordinates(axes if self.df is None else [*axes, DF_STEPS / self.df])

    def at(self, coordinates: Coordinates) -> Self:
        estimate, log_se, *inverse_df = coordinates.axes
        columns = {"estimate": estimate, "se": np.exp(log_se)}
        if inverse_df:
            columns["df"] = DF_STEPS / np.maximum(inverse_df[0], DF_STEPS / NORMAL_DF)
        return self.with_columns(**columns)

    def calibration(self) -> dict[str, Any]:
        if self.df is None:
            return {}
        distinct = np.unique(self.df[~np.isnan(self.df)])
        return {"df": float(distinct[0]) if len(distinct) == 1 else "by row"}

    @classmethod
    def from_columns(cls, calibration: Any, *columns: Any, **named: Any) -> Data:
        if len(columns) > 2 or "df" in named:
            return cls(*columns, **named)
        if calibration.get("df") == "by row":
            raise InputError("The fitted rows each had their own df. Give the new rows' df too.")
        return super().from_columns(calibration, *columns, **named)


def refuse_negative_se(columns: Columns) -> None:
    remedy = "Standard errors are 0 or more: correct the values, or mark them as missing."
    columns.refuse("se", columns["se"] < 0, "is negative", remedy)
