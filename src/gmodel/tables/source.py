"""What every file format's reader provides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from gmodel.tables.options import FileOptions

# Columns that travel with the cells. No column of a file has a name that starts with a space.
PLACE = " place"  # each row's number, as an editor or a spreadsheet shows it
WIDTH = " width"  # in a text file, how many cells the row has

Chunk = tuple[pl.DataFrame, float]  # consecutive rows, and the share of the file now read


@dataclass(frozen=True)
class Source:
    """One file, ready to be read from its start any number of times."""

    path: Path
    options: FileOptions
    schema: pl.Schema
    chunks: Callable[[], Iterator[Chunk]]
    size: int = 0  # roughly the bytes that its cells take, unless they are in memory already
    delimiter: str | None = None  # of a text file
    typed_by_hand: bool = False  # so it may hold blank rows, notes or totals
    notes: list[str] = field(default_factory=list)

    @property
    def noun(self) -> str:
        return "line" if self.delimiter else "row"
