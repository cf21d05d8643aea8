"""Some consecutive rows of a table."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from gmodel.errors import InputError, first_few
from gmodel.tables.cells import AMBIGUOUS, Notation, is_number
from gmodel.tables.roles import match_column
from gmodel.tables.source import Source

_SHOWN = 5  # rows named in one message


@dataclass(frozen=True)
class Batch:
    """Rows with every cell as it was typed, and their numbers on request."""

    frame: pl.DataFrame
    start: int  # how many rows of the table come before these
    progress: float  # the share of the table read so far, for a progress bar
    notation: Notation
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
            values = self.notation.without_codes(cells).cast(pl.Float64)
        else:
            raise InputError(
                f"Column {cells.name!r} of {self.source.path.name} holds {cells.dtype.base_type()} "
                "values, not numbers. Choose another column, or store this one as numbers."
            )
        return values.fill_null(np.nan).to_numpy(writable=True)

    def labels(self, column: str) -> pl.Series:
        """A column as text, with accents stored one way and no outer spaces; null if missing."""
        cells = self.frame[match_column(column, self.frame.columns)]
        if cells.dtype.is_nested():
            raise InputError(f"Column {cells.name!r} holds {cells.dtype} values, not labels.")
        if cells.dtype.is_float():  # 3.0 is the group that another file calls 3
            cells = cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        labels = self.notation.without_codes(cells.cast(pl.String))
        return labels.str.strip_chars().str.normalize("NFC")

    def parse(self, cells: pl.Series) -> tuple[pl.Series, pl.Series]:
        """A text column as floats, and the positions of the cells that are not numbers."""
        return self.notation.parse(cells)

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
        noun = self.source.noun + "s" * (len(shown) > 1)
        return f"{noun} {first_few(shown, max(total, len(positions)))} of {self.source.path.name}"

    def _quote(self, column: str, row: int) -> str:
        cell = self.frame[column][row]
        return "empty" if cell is None else repr(str(cell)[:40])

    def _not_numbers(self, cells: pl.Series, rows: NDArray[np.int64]) -> InputError:
        first, spell = cells[int(rows[0])].strip(), self.source.options.spell
        where = self.locate(rows, cells.name)
        if is_number(first):
            cause = "a file has one decimal mark, and its numbers do not agree on it"
            if re.match(AMBIGUOUS, first):
                cause = "the mark could be decimal or separate thousands"
            elif self.source.options.decimal:
                cause = f"a file has one decimal mark, and {self.notation.mark!r} was stated"
            return InputError(
                f"Column {cells.name!r} is ambiguous in {where}: {cause}. Correct the cells, or "
                f"give the decimal mark as {spell('decimal', '.')} or {spell('decimal', ',')}"
            )
        return InputError(
            f"Column {cells.name!r} needs numbers but has text in {where}. Leave only the number "
            "in each cell, in plain digits and without units. If the text means missing, give "
            f"{spell('missing', first[:40])}; if the {self.source.noun} holds units or notes, "
            f"{spell('skip_rows', int(self.places[rows[0]]))}."
        )
