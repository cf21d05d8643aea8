"""Any likelihood, given as a table."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array, chunks, frozen, normalised_exp, trapezoid_widths
from gmodel.data.base import Column, Data
from gmodel.data.columns import Columns, as_numbers, read_grid, shared_index
from gmodel.errors import InputError

IMPOSSIBLE = -1e200  # stands in for log(0) where two columns are mixed


class LogLikelihood(Data):
    """Log-likelihoods that you computed: matrix[i, j] = log p(row i | θ = grid[j]).

    G is fitted as point masses on `grid`, so make it fine and wide enough.

    Parameters
    ----------
    matrix : array_like, shape (rows, len(grid))
        -inf marks an impossible value of θ. A row with a NaN is missing.
    grid : array_like
        Increasing values of θ.
    """

    grid: Array

    matrix = Column()

    def __init__(self, matrix: ArrayLike, grid: ArrayLike) -> None:
        index = shared_index({"matrix": matrix})
        values, self.grid = as_numbers(matrix, "matrix", index), frozen(read_grid(grid))
        if values.ndim != 2 or values.shape[1] != len(self.grid):
            raise InputError(
                f"matrix has shape {values.shape}, but grid has {len(self.grid)} points. "
                "Give one row per person and one column per grid point."
            )
        peak = values.max(axis=1)
        Columns({"matrix": peak}, {"matrix": "matrix"}, index).refuse(
            "matrix",
            np.isinf(peak),
            "has no finite maximum",
            "Each row must be possible somewhere on the grid: widen it, and give logs, not +inf.",
        )
        super().__init__({"matrix": values}, index)

    def missing(self) -> Array:
        return np.isnan(self.matrix.max(axis=1))

    def log_likelihood(self, theta: Array) -> Array:
        """Linear between grid points, and impossible beyond them."""
        theta = np.atleast_2d(theta)
        place = np.interp(theta, self.grid, np.arange(len(self.grid)))
        left = np.minimum(place.astype(np.intp), len(self.grid) - 2)
        below, above = (
            np.maximum(np.take_along_axis(self.matrix, side, axis=1), IMPOSSIBLE)
            for side in (left, left + 1)
        )
        value = (left + 1 - place) * below + (place - left) * above
        return np.where((theta < self.grid[0]) | (theta > self.grid[-1]), IMPOSSIBLE, value)

    def approximation(self) -> tuple[Array, Array]:
        centre, variance = np.empty((2, len(self)))
        widths = trapezoid_widths(self.grid)
        for rows in chunks(len(self), 1024):
            mass = normalised_exp(self.matrix[rows] + np.log(widths))
            centre[rows] = mass @ self.grid
            variance[rows] = (mass * ((self.grid - centre[rows, None]) ** 2 + widths**2 / 12)).sum(
                1
            )
        return centre, np.sqrt(variance)

    def calibration(self) -> dict[str, Any]:
        return {"grid": self.grid.tolist()}

    @classmethod
    def from_columns(cls, calibration: Any, *columns: Any, **named: Any) -> Data:
        return super().from_columns({} if len(columns) > 1 else calibration, *columns, **named)
