"""Reading a table of covariates, and labels of groups, with messages that name what is wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gmodel.arrays import Array, weighted_quantile
from gmodel.data.columns import RowError, as_numbers, shared_index
from gmodel.errors import InputError, quoted


def columns_of(table: Any, role: str = "covariates") -> dict[str, Any]:
    """A data frame, a mapping, a named series or an array, as columns by name."""
    if isinstance(table, Mapping):
        return {str(name): values for name, values in table.items()}
    if hasattr(table, "columns") and getattr(table, "ndim", 2) == 2:  # Dask's series has columns
        names = list(table.columns)
        if len(set(names)) < len(names):
            repeated = next(name for name in names if names.count(name) > 1)
            raise InputError(f"{role} has two columns named {repeated!r}. Rename one.")
        return {str(name): table[name] for name in names}
    if getattr(table, "name", None) and not hasattr(table, "chunks"):  # a Dask array is no series
        return {str(table.name): table}
    if np.ndim(table) not in (1, 2):
        raise InputError(f"{role} must be a table: a data frame, a dict of columns or an array.")
    if np.ndim(table) == 1:
        return {"x1": table}
    return {f"x{j + 1}": column for j, column in enumerate(np.asarray(table).T)}


@dataclass(frozen=True)
class CovariateTable:
    """Columns for `len(used)` rows. Only the rows that are `used` need values."""

    columns: Mapping[str, Any]
    used: Array
    index: Any = None
    weights: Array | None = None

    def moments(self, values: Array) -> tuple[float, float]:
        """The mean and the SD over the persons of the used rows."""
        values, weights = values[self.used], self._used_weights()
        mean = np.average(values, weights=weights)
        return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))

    def quantiles(self, values: Array, count: int) -> Array:
        """So many, evenly from the least value to the greatest."""
        values, levels = values[self.used], np.linspace(0, 1, count)
        if (weights := self._used_weights()) is None:
            return np.quantile(values, levels)
        return np.r_[values.min(), weighted_quantile(values, weights, levels[1:-1]), values.max()]

    def _used_weights(self) -> Array | None:
        """None if they are all alike."""
        weights = None if self.weights is None else self.weights[self.used]
        return weights if weights is not None and np.ptp(weights) else None

    def column(self, name: str) -> Any:
        return self.aligned(self.find(name), f"The covariate {name!r}")

    def find(self, name: str) -> Any:
        if name not in self.columns:
            has = f"which has {quoted(list(self.columns))}" if self.columns else "which is empty"
            raise InputError(f"The covariate {name!r} is not in covariates=, {has}. Add it.")
        return self.columns[name]

    def absent(self, name: str) -> Array:
        """Which rows have no value, or a blank one."""
        import pandas as pd

        values = pd.Series(_plain(self.column(name)))
        return np.array(
            values.isna() | (values.dtype.kind not in "biuf" and values.isin(["", " "]))
        )

    def aligned(self, values: Any, title: str) -> Any:
        """One value for each row, in the rows' own order. A scalar stands for every row."""
        if np.ndim(values) == 0:
            return np.full(len(self.used), values)
        if np.ndim(values) > 1 or len(values) != len(self.used):
            raise InputError(
                f"{title} has shape {np.shape(values)}, but the data have {len(self.used):,} "
                "rows. Give one value per row."
            )
        if self.index is not None:
            shared_index({"the data": self.index.to_series(), title: values})
        return values

    def numbers(self, values: Any, title: str) -> Array:
        """Finite numbers, with 0 in the rows that are not used."""
        array = np.broadcast_to(as_numbers(values, title, self.index), len(self.used))
        remedy = "Correct the values, or mark them as missing."
        self.refuse(~np.isfinite(array), array, title, "is not a finite number", remedy)
        return np.where(self.used, array, 0.0)

    def codes(
        self, values: Any, title: str, levels: Sequence[str] | None = None
    ) -> tuple[Array, list[str]]:
        """Each row's place among the `levels`, which by default are those of the used rows."""
        import pandas as pd

        series = values if isinstance(values, pd.Series) else pd.Series(_plain(values))
        codes, distinct = pd.factorize(series)
        labels = [label(value) for value in distinct]
        blank = np.array([not text.strip() for text in labels] + [True])[codes]
        remedy = "Give those rows a label of their own, or leave them out."
        self.refuse(blank, np.full(len(codes), np.nan), title, "is missing", remedy)
        if levels is None:
            seen = np.flatnonzero(np.bincount(codes[self.used], minlength=len(labels)))
            order = getattr(series.dtype, "categories", None)
            levels = _ordered({labels[code] for code in seen}, order)
        place = {level: code for code, level in enumerate(levels)}
        found = np.array([place.get(text, -1) for text in labels] + [-1])[codes]
        if (found < 0)[self.used].any():
            remedy = f"The fit knows {quoted(levels)}. Correct the labels, or fit again with them."
            shown = np.array([*labels, ""], dtype=object)[codes]
            self.refuse(found < 0, shown, title, "has a level that was not fitted", remedy)
        return np.maximum(found, 0), list(levels)

    def refuse(self, bad: Array, values: Array, title: str, problem: str, remedy: str) -> None:
        if len(rows := np.flatnonzero(bad & self.used)):
            raise RowError(title, problem, remedy, rows, values[rows], self.index)


def is_categorical(values: Any) -> bool:
    """Text, truth values and categories are; numbers are not."""
    import pandas as pd

    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        return True
    kind = pd.api.types.infer_dtype(_plain(values), skipna=True)
    return kind in ("string", "boolean")


def label(value: Any) -> str:
    """The same text for 3, 3.0 and "3", which one file can give in turn."""
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(value))  # type: ignore[call-overload]
    return str(value)


def _plain(values: Any) -> Any:
    """A list stays as it is, because NumPy would turn a NaN among text into "nan"."""
    return values if isinstance(values, list | tuple) else np.asarray(values)


def _ordered(labels: set[str], categories: Any) -> list[str]:
    if categories is not None:
        return [text for text in dict.fromkeys(map(label, categories)) if text in labels]
    try:
        return sorted(sorted(labels), key=float)
    except ValueError:
        return sorted(labels)
