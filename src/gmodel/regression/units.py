"""Covariates on a common footing, with any missing ones filled in from the rest."""

from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array
from gmodel.errors import InputError
from gmodel.regression.linear import Design, Gaps

LEAST_EIGENVALUE = 0.01  # correlations from different rows need not fit together


class Units(NamedTuple):
    """The columns' centres, spreads and correlations. Fits in format version 1 lack the last."""

    centre: Array
    spread: Array
    correlation: Array | None = None

    @classmethod
    def of(cls, columns: Array, weights: Array, names: list[str]) -> "Units":
        """Columns beyond those with `names` are a curve's, whose waves keep their own sizes."""
        centre, spread = np.empty((2, len(columns)))
        for j, column in enumerate(columns):
            known = ~np.isnan(column)
            centre[j] = np.average(column[known], weights=weights[known])
            spread[j] = np.average((column[known] - centre[j]) ** 2, weights=weights[known]) ** 0.5
            if j < len(names) and spread[j] <= 1e-13 * abs(centre[j]):
                raise InputError(
                    f"The column {names[j]!r} is {centre[j]:g} in every row that is fitted, so it "
                    "has no coefficient. Leave it out, or merge levels that have no rows."
                )
        spread[len(names) + 1 :] = 1
        units = cls(centre, spread)
        return units.correlated_as(units._standardised(columns)[1:], weights)

    def correlated_as(self, standardised: Array, weights: Array) -> "Units":
        """With the correlations of these columns, each from the rows that have both."""
        missing, pairs = np.isnan(standardised), weights.sum()
        if missing.any():
            standardised, pairs = (
                np.where(missing, 0, standardised),
                (~missing * weights) @ ~missing.T,
            )
        return self._replace(correlation=(standardised * weights) @ standardised.T / (pairs + 1e-9))

    def design(self, columns: Array, group: Array | None) -> Design:
        """A missing value is replaced by its regression on the row's other columns."""
        standardised = self._standardised(columns)
        if not (missing := np.isnan(standardised[1:])).any():
            return Design(standardised, group)
        known = np.eye(len(columns)) if self.correlation is None else self.correlation
        values, vectors = np.linalg.eigh(known)
        precision = vectors / np.maximum(values, LEAST_EIGENVALUE) @ vectors.T
        packed = np.ascontiguousarray(np.packbits(missing, axis=0).T)
        _, pattern, sizes = np.unique(
            packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True, return_counts=True
        )
        standardised[1:][missing], covariances = 0, []
        for rows in np.split(np.argsort(pattern), np.cumsum(sizes[:-1])):
            gap = np.flatnonzero(missing[:, rows[0]])
            covariance = np.linalg.inv(precision[np.ix_(gap, gap)])
            filled = -covariance @ precision[gap] @ standardised[1:, rows]
            standardised[np.ix_(gap + 1, rows)] = filled
            covariances.append((gap + 1, covariance))
        return Design(standardised, group, Gaps(pattern, covariances))

    def _standardised(self, columns: Array) -> Array:
        """Under a first column of ones."""
        standardised = np.ones((len(columns) + 1, columns.shape[1]))
        np.subtract(columns, self.centre[:, None], out=standardised[1:])
        standardised[1:] /= self.spread[:, None]
        return standardised
