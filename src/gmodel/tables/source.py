"""What every file format's reader provides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of one file."""

    frame: pl.DataFrame
    places: NDArray[np.int64]  # each row's number as an editor or a spreadsheet shows it
    progress: float = 1.0  # the share of the file that has been read


@dataclass(frozen=True)
class Source:
    """One file, ready to be read from its start any number of times."""

    path: Path
    schema: pl.Schema
    chunks: Callable[[], Iterator[Chunk]]
    size: int  # roughly the bytes that its cells take
    place_name: str = "row"
    typed_by_hand: bool = False  # so it may hold blank rows or a row of totals
    usual_mark: str | None = "."  # the decimal mark to assume if no cell shows it
    unnamed: tuple[str, ...] = ()  # columns whose names were made up
    notes: list[str] = field(default_factory=list)
