"""From a table's rows to data, with complaints about rows numbered as in the file."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from gmodel.arrays import Array
from gmodel.data.base import Data
from gmodel.data.columns import RowError
from gmodel.errors import InputError
from gmodel.tables.batch import Batch
from gmodel.tables.table import Table

Rows = Table | Batch
Source = str | float  # a column's name, or one number for every row


@dataclass(frozen=True)
class Reader:
    """Makes data of one kind.

    Attributes
    ----------
    kind
        The class, with any settings that are not columns.
    columns
        Where each of the kind's arguments comes from.
    make
        For a kind that does not take `columns` as its arguments.
    persons
        The table that has one row for each row of the data, if the file itself has not.
    """

    kind: "partial[Any]"
    columns: Mapping[str, Source]
    make: Callable[[Rows], Data] | None = None
    description: str = ""
    persons: Table | None = None

    def __str__(self) -> str:
        return self.description or ", ".join(
            f"{role} from {source!r}" if isinstance(source, str) else f"{role} = {source:g}"
            for role, source in self.columns.items()
        )

    def read(self, rows: Rows) -> Data:
        with numbered_as_in_file(rows, self.columns):
            return self.make(rows) if self.make else self.kind(**self._arrays(rows))

    def _arrays(self, rows: Rows) -> dict[str, Any]:
        arrays: dict[str, Any] = {
            role: rows.numbers(source) if isinstance(source, str) else source
            for role, source in self.columns.items()
        }
        if "variance" in arrays:
            arrays["se"] = _root(arrays.pop("variance"))
        return arrays


@contextmanager
def numbered_as_in_file(rows: Rows, columns: Mapping[str, Source]) -> Iterator[None]:
    """Restate a `RowError` with the file's own column names, line numbers and cells."""
    try:
        yield
    except RowError as error:
        source = columns.get(error.column)
        if isinstance(source, float):
            subject = f"--{error.column.replace('_', '-')} {source:g}"
            where = rows.locate(error.rows)
        else:
            unsaid = source is not None and source not in error.column
            subject = f"{error.column} (column {source!r})" if unsaid else error.column
            where = rows.locate(error.rows, source)
        raise InputError(f"{subject} {error.problem} in {where}. {error.remedy}") from None


def refuse_lookalikes(table: Table, column: str) -> None:
    """Labels such as North, north and NORTH. would pass for different groups."""
    counted = pl.DataFrame(schema={"label": pl.String, "count": pl.Int64})
    for batch in table.having(column):
        more = batch.labels(column).drop_nulls().rename("label").value_counts()
        counted = pl.concat([counted, more.cast(counted.schema)]).group_by("label").sum()
    key = pl.col("label").str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    key = key.str.replace_many(["’", "‘", "–", "—"], ["'", "'", "-", "-"])
    alike = counted.with_columns(key=key).filter(pl.col("key").is_duplicated())
    if alike.height:
        rarer, commoner = alike.sort("key", "count", "label")["label"].head(2)
        where = table.locate((table.labels(column) == rarer).arg_true().to_numpy(), column)
        raise InputError(
            f"Column {column!r} has a label much like {commoner!r} in {where}. Spell them alike "
            "or, if they do differ, add --exact-labels."
        )


def _root(variance: Array) -> Array:
    if len(negative := np.flatnonzero(variance < 0)):
        remedy = "Correct the cells, or leave them empty if they stand for missing values."
        raise RowError("variance", "is negative", remedy, negative, variance[negative])
    return np.sqrt(variance)
