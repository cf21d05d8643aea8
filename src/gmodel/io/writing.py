"""Writing a table's rows with new columns beside them, whole or not at all."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from io import BytesIO
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from numpy.typing import ArrayLike

from gmodel.atomic import PathLike, atomic_path, check_writable
from gmodel.errors import InputError
from gmodel.io.spreadsheet import check_fits_sheet, write_excel
from gmodel.tables.batch import Batch
from gmodel.tables.cells import NUMBER
from gmodel.tables.opening import PARQUET
from gmodel.tables.table import Table
from gmodel.threads import on_threads

_CELLS_AT_ONCE = 2**21
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
# A formula can call or link to something only with = or with punctuation after its + - or @.
_FORMULA = r"(?s)^\s*(?:=|[+\-@].*[^\w.\-\s])"


def check_output(path: PathLike, table: Table) -> None:
    """Raise now whatever would stop `write_table` after a long fit."""
    check_writable(path, [*_SEPARATORS, *PARQUET, ".xlsx"], [table.path, *table.files])
    if Path(path).suffix.lower() == ".xlsx":
        n_rows = 0
        for batch in table:
            n_rows += len(batch)
            check_fits_sheet(n_rows, len(table.columns))


def write_table(
    path: PathLike,
    table: Table,
    new_columns: Callable[[Batch], Mapping[str, ArrayLike] | pl.DataFrame],
    *,
    escape_formulas: bool = True,
) -> list[str]:
    """Write the table's rows, each followed by new values, in the format that `path` ends in.

    Parameters
    ----------
    path : path
        Ends in .csv, .tsv, .parquet or .xlsx.
    table : Table
    new_columns : callable
        Called once for each batch, in order. Returns one array for each new column.
    escape_formulas : bool
        In CSV and TSV, put an apostrophe before text that a spreadsheet would run.

    Returns
    -------
    list of str
        Sentences for the user on anything that was changed.
    """
    check_output(path, table)
    suffix = Path(path).suffix.lower()
    notes: dict[str, None] = {}  # an ordered set

    def frames() -> Iterator[pl.DataFrame]:
        for batch in table:
            old = table.with_points(batch) if suffix in _SEPARATORS else table.typed(batch)
            new = pl.DataFrame(new_columns(batch)).fill_nan(None)
            for name, renamed in _make_way(old.columns, new.columns).items():
                old = old.rename({name: renamed})
                notes[f"The input already had a column {name!r}; it is kept as {renamed!r}."] = None
            yield old.hstack(new)

    with atomic_path(path) as scratch:
        if suffix in _SEPARATORS:
            changes = _write_text(frames(), scratch, _SEPARATORS[suffix], escape_formulas)
            return [*notes, *changes]
        # Beside the output, since the system's temporary folder may be small, or others' too.
        with TemporaryDirectory(dir=scratch.parent, prefix=".gmodel-") as folder:
            if suffix in PARQUET:
                _write_parquet(frames(), scratch, Path(folder))
            else:
                write_excel(map(_flat, frames()), scratch, Path(folder))
    return list(notes)


def _make_way(old: Sequence[str], new: Sequence[str]) -> dict[str, str]:
    """New names for the input's columns that clash with the new ones."""
    taken = {name.casefold() for name in chain(old, new)}
    renamed = {}
    for name in old:
        if name.casefold() in map(str.casefold, new):
            renamed[name] = name
            while renamed[name].casefold() in taken:
                renamed[name] += "_input"
            taken.add(renamed[name].casefold())
    return renamed


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with only the types that a cell can hold."""
    for name, dtype in frame.schema.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            raise InputError(
                f"Column {name!r} holds {dtype.base_type()} values, which only Parquet can store. "
                "End the output's name in .parquet."
            )
    return frame.cast({pl.Categorical: pl.String, pl.Enum: pl.String})


def _write_text(
    frames: Iterable[pl.DataFrame], path: Path, separator: str, escape_formulas: bool
) -> list[str]:
    def as_text(part: pl.DataFrame) -> tuple[BytesIO, int]:
        text, n_escaped = BytesIO(), 0
        for cells in part.select(pl.col(pl.String)) if escape_formulas else ():
            if len(rows := _formulas(cells)):
                part = part.with_columns(cells.clone().scatter(rows, "'" + cells[rows]))
                n_escaped += len(rows)
        part.write_csv(text, separator=separator, include_header=False)
        return text, n_escaped

    def parts() -> Iterator[pl.DataFrame]:
        for i, frame in enumerate(map(_flat, frames)):
            yield from [] if i else [pl.DataFrame([frame.columns], orient="row")]
            yield from frame.iter_slices(1 + _CELLS_AT_ONCE // frame.width)

    n_escaped = 0
    with path.open("wb") as file:
        for text, more in on_threads(as_text, parts()):
            file.write(text.getbuffer())
            n_escaped += more
    if not n_escaped:
        return []
    return [
        f"Put an apostrophe before {n_escaped:,} cell{'s' * (n_escaped > 1)} that a spreadsheet "
        "would run as a formula. Excel and Parquet output keep such text as it is."
    ]


def _formulas(cells: pl.Series) -> pl.Series:
    """The positions of text that a spreadsheet would run."""
    if not (cells.str.len_bytes() > 1).any():  # as answers are, and it is quick to see
        return (cells == "=").arg_true()
    if str(cells.min()) >= "0" and str(cells.max()) < ":":  # every cell starts with a digit
        return pl.Series(dtype=pl.UInt32)
    rows = cells.str.contains(_FORMULA).arg_true()
    return rows.filter(~cells[rows].str.strip_chars().str.strip_suffix("%").str.contains(NUMBER))


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path, folder: Path) -> None:
    # Polars cannot append to a Parquet file, so batches are set aside and then streamed into one.
    parts = []
    try:
        for i, frame in enumerate(frames):
            parts.append(folder / f"{i}.parquet")
            frame.write_parquet(parts[-1], compression="lz4", statistics=False)
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(path)
    except pl.exceptions.ComputeError as error:  # how Polars reports a full disk here
        raise OSError(str(error).rpartition("IO error: ")[2]) from error
