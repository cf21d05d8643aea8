"""The one place where users' columns become arrays, or clear errors."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array
from gmodel.errors import InputError, first_few

ROWS_NAMED = 5
MAX_GRID_POINTS = 5_000


@dataclass(frozen=True)
class Columns:
    """Numeric columns of one length, with what is needed to name them in a message."""

    arrays: dict[str, Array]
    names: dict[str, str]
    index: Any = None

    def __getitem__(self, role: str) -> Array:
        return self.arrays[role]

    def refuse(self, role: str, bad: Array, problem: str, remedy: str) -> None:
        """Raise if any row is `bad`, naming the column, the rows and the remedy."""
        if bad.any():
            rows = np.flatnonzero(bad)
            raise RowError(self.names[role], problem, remedy, rows, self[role][rows], self.index)

    def require_counts(self, role: str) -> None:
        values = self[role]
        bad = (values < 0) | np.isinf(values) | (np.abs(values - np.rint(values)) > 1e-8)
        self.refuse(role, bad, "is not a whole number of 0 or more", "Give counts, not rates.")


class RowError(InputError):
    """Bad values in known rows. The command line names the same rows as a file numbers them."""

    def __init__(
        self, column: str, problem: str, remedy: str, rows: Array, values: Array, index: Any = None
    ) -> None:
        self.column, self.problem, self.remedy = column, problem, remedy
        self.rows, self.values = rows, values
        super().__init__(f"{column} {problem} in {name_rows(rows, index, values)}. {remedy}")

    def __reduce__(self) -> tuple:
        return InputError, self.args


def name_rows(rows: Array, index: Any = None, values: Array | None = None) -> str:
    """The first few rows by their pandas labels or positions, with their values if given."""
    first = rows[:ROWS_NAMED]
    labels = [str(label) for label in (first if index is None else index[first])]
    if values is not None:
        shown = (
            f"{v:g}" if isinstance(v, float) else repr(v) for v in values[:ROWS_NAMED].tolist()
        )
        labels = [f"{label} ({text})" for label, text in zip(labels, shown, strict=True)]
    return f"{'rows' if len(rows) > 1 else 'row'} {first_few(labels, len(rows))}"


def read_columns(**given: ArrayLike) -> Columns:
    """Copy lists, NumPy arrays and pandas or Polars series. A scalar stands for every row.

    Parameters
    ----------
    **given : array_like
        The columns, by the names that error messages should use.

    Returns
    -------
    Columns
        Arrays by name, with the input's `index`, and `refuse` for raising an error that names rows.
    """
    index = shared_index(given)
    names = {role: _name(role, values) for role, values in given.items()}
    arrays = {role: as_numbers(values, names[role], index) for role, values in given.items()}
    for role, array in arrays.items():
        if array.ndim == 2 and array.shape[1] == 1:
            arrays[role] = array[:, 0]
        elif array.ndim > 1:
            raise InputError(f"{names[role]} has shape {array.shape}. Give one value per row.")
    lengths = {names[role]: len(array) for role, array in arrays.items() if array.ndim}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(
            f"The columns differ in length: {listed} rows, so the rows from "
            f"{min(lengths.values()):,} on have no partner. Give one value per row in each."
        )
    length = max(lengths.values(), default=1)
    return Columns({r: np.broadcast_to(a, length) for r, a in arrays.items()}, names, index)


def read_grid(grid: ArrayLike) -> Array:
    points = as_numbers(grid, "grid")
    if points.ndim != 1 or len(points) < 2 or not np.isfinite(points).all():
        raise InputError("grid must list two or more finite values of θ, as np.linspace does.")
    if len(points) > MAX_GRID_POINTS:
        raise InputError(
            f"grid has {len(points):,} points, and the limit is {MAX_GRID_POINTS:,}. "
            "A few hundred are enough."
        )
    if (np.diff(points) <= 0).any():
        raise InputError("grid must increase strictly. Sort it and remove repeats, with np.unique.")
    return points


def read_weights(
    weights: ArrayLike | None, length: int, index: Any, role: str = "weights"
) -> Array:
    """One weight of 0 or more per row; 1 each by default."""
    if weights is None:
        return np.broadcast_to(1.0, length)
    labelled = {} if index is None else {"the data": index.to_series()}
    shared_index({**labelled, role: weights})
    columns = read_columns(**{"the data": np.zeros(length), role: weights})
    bad = (columns[role] < 0) | np.isinf(columns[role])
    columns.refuse(role, bad, "is negative or infinite", "Give finite weights of 0 or more.")
    return columns[role]


def read_level(level: float) -> float:
    if not 0 < level < 1:
        raise InputError(f"level is {level}. Give a probability between 0 and 1, such as 0.95.")
    return level


def tail_of(level: float) -> float:
    """The mass on each side of a central interval."""
    return (1 - read_level(level)) / 2


def as_numbers(values: Any, name: str, index: Any = None) -> Array:
    """A float copy of any shape, with NaN for every kind of missing value."""
    refuse_path(values, name)
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(object), np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths. Make them equal.") from None
    if array.dtype.kind in "biuf":
        return array.astype(float)

    import pandas as pd

    cells = np.array(values if array.dtype.kind in "US" else array, dtype=object, ndmin=1)
    cells[pd.isna(cells)] = np.nan
    is_number = np.frompyfunc(_is_number, 1, 1)(cells).astype(bool)
    if array.dtype.kind in "Mm":
        is_number[:] = False
    if not is_number.all():
        remedy = "Convert the column to numbers, with NaN for a missing value."
        rows = np.nonzero(~is_number)[0]
        raise RowError(name, "holds text, not a number,", remedy, rows, cells[~is_number], index)
    return cells.astype(float).reshape(array.shape)


def refuse_path(values: Any, name: str) -> None:
    if isinstance(values, str | os.PathLike):
        raise InputError(
            f"{name} is the text {str(values)!r}, not numbers. Give the values themselves; to get "
            "them from a file, use gm.read_table(path)."
        )


def shared_index(given: dict[str, Any]) -> Any:
    """The pandas index of the columns, if any has one. Rows are never aligned silently."""
    indexes = {r: v.index for r, v in given.items() if hasattr(getattr(v, "index", None), "equals")}
    if not indexes:
        return None
    (first_role, first), *others = indexes.items()
    for role, index in others:
        if len(index) == len(first) and not index.equals(first):
            rows = np.flatnonzero(index.to_numpy() != first.to_numpy())
            problem = f"has an index that disagrees with that of {first_role}"
            remedy = "Take both from one table, or align them with .reindex()."
            raise RowError(role, problem, remedy, rows, index.to_numpy()[rows])
    return first


def _is_number(cell: object) -> bool:
    return hasattr(cell, "__float__") and not isinstance(cell, str | bytes | complex)


def _name(role: str, values: Any) -> str:
    name = getattr(values, "name", None)
    return f"{role} (column {name!r})" if isinstance(name, str) and name not in ("", role) else role
