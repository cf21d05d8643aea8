"""Some consecutive rows of a table."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from gmodel.errors import InputError
from gmodel.tables.cells import Notation, is_number
from gmodel.tables.roles import match_column
from gmodel.tables.source import Source

_SHOWN = 5  # rows named in one message


@dataclass(frozen=True)
class Batch:
    """Rows with every cell as it was typed, and their numbers on request."""

    frame: pl.DataFrame
    start: int  # how many rows of the table come before these
    progress: float  # the share of the table read so far, for a progress bar
    notations: Mapping[str, Notation]
    places: NDArray[np.int64]
    source: Source

    def __len__(self) -> int:
        return self.frame.height

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A column as floats, with NaN where missing. Any other text is an `InputError`."""
        cells = self.frame[match_column(column, self.frame.columns)]
        if cells.dtype in (pl.Categorical, pl.Enum):
            cells = cells.cast(pl.String)
        if cells.dtype == pl.String:
            values, unreadable = self.parse(cells)
            if len(unreadable):
                raise self._not_numbers(cells, unreadable.to_numpy())
        elif cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
            values = cells.cast(pl.Float64)
        else:
            raise InputError(
                f"Column {cells.name!r} of {self.source.path.name} holds {cells.dtype.base_type()} "
                "values, not numbers. Choose another column, or store this one as numbers."
            )
        return values.to_numpy(writable=True)

    def labels(self, column: str) -> pl.Series:
        """A column as text, with accents stored one way and no outer spaces; null where empty."""
        cells = self.frame[match_column(column, self.frame.columns)]
        if cells.dtype.is_nested():
            raise InputError(f"Column {cells.name!r} holds {cells.dtype} values, not labels.")
        if cells.dtype.is_float():  # 3.0 is the group that another file calls 3
            return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return cells.cast(pl.String).str.strip_chars().str.normalize("NFC").replace("", None)

    def parse(self, cells: pl.Series) -> tuple[pl.Series, pl.Series]:
        """A text column as floats, and the positions of the cells that are not numbers."""
        return self.notations.get(cells.name, Notation(".")).parse(cells)

    def locate(self, rows: ArrayLike, column: str | None = None, total: int = 0) -> str:
        """Say where rows of this batch (positions or a mask) are in the file, for a message.

        For example "lines 4 ('abc'), 9 ('x') of scores.csv", with the cells of `column`.
        `total` counts the rows in question, if later batches hold more of them.
        """
        positions = np.arange(len(self))[np.asarray(rows)]
        shown = [
            str(self.places[i]) + ("" if column is None else f" ({self._quote(column, int(i))})")
            for i in positions[:_SHOWN]
        ]
        n_more = max(total, len(positions)) - len(shown)
        more = f" and {n_more:,} more" if n_more else ""
        noun = self.source.place_name + "s" * (len(shown) > 1)
        return f"{noun} {', '.join(shown)}{more} of {self.source.path.name}"

    def _quote(self, column: str, row: int) -> str:
        return repr(str(self.frame[column][row])[:40])

    def _not_numbers(self, cells: pl.Series, rows: NDArray[np.int64]) -> InputError:
        first = cells[int(rows[0])]
        where = self.locate(rows, cells.name)
        if is_number(first):
            mark = "comma" if "," in first else "point"
            return InputError(
                f"Column {cells.name!r} is ambiguous in {where}: the {mark} could be a decimal "
                "mark or separate thousands. Say which is the decimal mark with --decimal . or "
                "--decimal ,"
            )
        if re.search(r"\d", first):
            remedy = "Leave only the number in each cell, in plain digits and without units."
        else:
            remedy = (
                "Correct the cells, or leave them empty if the value is missing; delete rows "
                "that hold units or notes."
            )
        return InputError(f"Column {cells.name!r} needs numbers but has text in {where}. {remedy}")
