"""What the analyst asked the prior to depend on, and the same columns for new persons."""

from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array
from gmodel.data.columns import as_numbers
from gmodel.errors import InputError
from gmodel.regression.covariates import CovariateTable, columns_of
from gmodel.regression.formulas import Formula, formula_for

MAX_GROUPS = 10_000
MOST_UNPENALISED = 200  # with more columns for the location, the data choose a ridge unasked


class Predictors(NamedTuple):
    """Columns (p, rows) for the location and for the scale, and each row's group."""

    location: Array
    scale: Array
    group: Array | None = None

    @classmethod
    def none(cls, rows: int) -> "Predictors":
        return cls(np.empty((0, rows)), np.empty((0, rows)))

    def take(self, rows: Array | slice) -> "Predictors":
        group = None if self.group is None else self.group[rows]
        return Predictors(self.location[:, rows], self.scale[:, rows], group)

    def gaps(self) -> Array:
        """Which rows lack a covariate."""
        return np.logical_or(np.isnan(self.location).any(axis=0), np.isnan(self.scale).any(axis=0))


@dataclass(frozen=True)
class Encoder:
    """How a table of covariates, and labels of groups, become predictors."""

    location: Formula | None = None
    scale: Formula | None = None
    #: The groups' labels, and the name of their column if it had one.
    levels: list[str] = field(default_factory=list)
    group_column: str | None = None

    @property
    def reads(self) -> dict[str, bool]:
        """The covariates that are needed, and whether each is read as labels."""
        formulas = (formula for formula in (self.location, self.scale) if formula)
        return {name: text for formula in formulas for name, text in formula.reads.items()}

    def predictors(self, covariates: Any, groups: Any, used: Array, index: Any) -> Predictors:
        """For new persons."""
        if covariates is None and self.reads:
            raise InputError(
                f"This prior depends on {', '.join(self.reads)}. Pass them as covariates=, or use "
                "the population's prior: score(data, fit.prior)."
            )
        table = CovariateTable({} if covariates is None else columns_of(covariates), used, index)
        location, scale = (
            np.empty((0, len(used))) if formula is None else formula.columns(table)
            for formula in (self.location, self.scale)
        )
        return Predictors(location, scale, self.group_codes(groups, table))

    def require_groups(self, are_given: bool) -> None:
        if are_given and not self.levels:
            raise InputError("This fit has no groups. Leave them out, or fit with groups=.")
        if self.levels and not are_given:
            raise InputError(
                "This prior depends on the group. Pass each person's label as groups=, or use the "
                "population's prior: score(data, fit.prior)."
            )

    def group_codes(self, groups: Any, table: CovariateTable) -> Array | None:
        self.require_groups(groups is not None or self.group_column in table.columns)
        if not self.levels:
            return None
        labels, _ = _group_labels(self.group_column if groups is None else groups, table)
        return table.codes(labels, "groups", self.levels)[0]


@dataclass(frozen=True)
class RegressionSpec:
    """The regression that was asked for. `ridge` is True if the data are to choose it."""

    encoder: Encoder = field(default_factory=Encoder)
    ridge: bool | float = False
    tikhonov: Array | None = None


def as_formulas(
    location: Any, scale: Any, covariates: Any, groups: Any
) -> tuple[list[str | None], dict[str, Any]]:
    """The formulas for the location and the scale, and every column that they may name."""
    is_used = location is not None or scale is not None or isinstance(groups, str)
    if covariates is not None and not is_used:
        raise InputError(
            'Say how the covariates are used, as in location="~ age + C(school)". To use every '
            "column of a table, pass it as location=."
        )
    columns = {} if covariates is None else columns_of(covariates)
    texts = [_as_formula(location, "location", columns), _as_formula(scale, "scale", columns)]
    return texts, columns


def read_regression(
    used: Array,
    index: Any,
    *,
    weights: Array | None = None,
    location: Any = None,
    scale: Any = None,
    covariates: Any = None,
    groups: Any = None,
    ridge: bool | float | None = None,
    tikhonov: ArrayLike | None = None,
) -> tuple[RegressionSpec, Predictors | None]:
    """Check `fit`'s arguments, and build their columns for the rows that are `used`."""
    texts, columns = as_formulas(location, scale, covariates, groups)
    table = CovariateTable(columns, used, index, weights)
    (location, first), (scale, second) = (
        (None, np.empty((0, len(used)))) if text is None else Formula.learn(text, table)
        for text in texts
    )
    strength, matrix = _read_ridge(ridge, tikhonov, location.names if location else [])
    levels: list[str] = []
    codes = name = None
    if groups is not None:
        if isinstance(groups, str):
            table.column(groups)
        labels, name = _group_labels(groups, table)
        codes, levels = table.codes(labels, "groups")
        if len(levels) > MAX_GROUPS:
            raise InputError(
                f"groups has more levels than the limit of {MAX_GROUPS:,}. Check that it is not "
                "each person's id."
            )
    if not len(first) + len(second) + len(levels):
        return RegressionSpec(), None
    encoder = Encoder(location, scale, levels, name)
    return RegressionSpec(encoder, strength, matrix), Predictors(first, second, codes)


def _as_formula(given: Any, role: str, columns: dict[str, Any]) -> str | None:
    """A formula as it is, or one for a table, whose columns then join `columns`."""
    if given is None or isinstance(given, str):
        return given
    if isinstance(given, list | tuple) and all(isinstance(n, str) and n in columns for n in given):
        return formula_for(list(given)) if given else None
    added = columns_of(given, role)
    for name, values in added.items():
        known = columns.setdefault(name, values)
        if known is not values and not _same(known, values):
            raise InputError(
                f"Two different columns are called {name!r}. Name them apart, as in "
                f'{role}={{"age": age}}.'
            )
    return formula_for(list(added)) if added else None


def _same(first: Any, second: Any) -> bool:
    import pandas as pd

    if hasattr(first, "optimize") and hasattr(second, "optimize"):
        # Dask's series. Simplified, two ways of choosing one column are the same tasks.
        return bool(first.optimize().__dask_keys__() == second.optimize().__dask_keys__())
    return bool(pd.Series(np.asarray(first)).equals(pd.Series(np.asarray(second))))


def _group_labels(groups: Any, table: CovariateTable) -> tuple[Any, str | None]:
    """The labels, given as such or by their column's name, and that name."""
    if isinstance(groups, str) and groups in table.columns:
        return table.column(groups), groups
    name = getattr(groups, "name", None)
    return table.aligned(groups, "groups"), name if isinstance(name, str) and name else None


def _read_ridge(
    ridge: bool | float | None, tikhonov: ArrayLike | None, names: list[str]
) -> tuple[bool | float, Array | None]:
    ridge = (tikhonov is not None or len(names) > MOST_UNPENALISED) if ridge is None else ridge
    if not isinstance(ridge, Real) or not 0 <= float(ridge) < np.inf:
        raise InputError(f"ridge is {ridge!r}. Give True to let the data choose, or a number ≥ 0.")
    if ridge and not names:
        raise InputError("ridge acts on the coefficients of location=, and there are none.")
    if tikhonov is None:
        return ridge, None
    matrix = as_numbers(tikhonov, "tikhonov")
    if matrix.shape != (len(names),) * 2 or not np.isfinite(matrix).all():
        raise InputError(
            f"tikhonov must be a finite {len(names)} by {len(names)} matrix, with a row and a "
            f"column for each of {', '.join(names)}."
        )
    values = np.linalg.eigvalsh(matrix)
    size = values[-1]
    if size <= 0 or values[0] < -1e-10 * size or np.abs(matrix - matrix.T).max() > 1e-10 * size:
        raise InputError(
            "tikhonov must be symmetric and positive semi-definite, and not zero. To penalise "
            "‖D β‖², pass D.T @ D."
        )
    return ridge, matrix
