"""The formats whose cells have types: Excel, Parquet, SPSS and Stata."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from gmodel.errors import InputError
from gmodel.tables.cells import is_number
from gmodel.tables.header import (
    HEAD_ROWS,
    column_names,
    find_header,
    is_blank,
    no_header,
    skipped_around,
)
from gmodel.tables.source import Chunk, Source

if TYPE_CHECKING:
    import fastexcel

BATCH_CELLS = 2**22
_BYTES_PER_CELL = 16


def open_parquet(path: Path) -> Source:
    with _reading(path, "Parquet", pl.exceptions.PolarsError):
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        stored = scan.collect_schema()
        n_rows = scan.select(pl.len()).collect().item()
    names = column_names(stored.names(), path.name)
    step = max(1, BATCH_CELLS // max(1, len(names)))

    def chunks() -> Iterator[Chunk]:
        for start in range(0, n_rows, step):
            with _reading(path, "Parquet", pl.exceptions.PolarsError):
                frame = scan.slice(start, step).collect()
            frame.columns = names
            end = start + frame.height
            yield Chunk(frame, np.arange(start + 1, end + 1), end / n_rows)

    schema = pl.Schema(zip(names, stored.dtypes(), strict=True))
    return Source(path, schema, chunks, size=n_rows * len(names) * _BYTES_PER_CELL)


def open_spss_or_stata(path: Path, *, encoding: str | None) -> Source:
    """Read the codes, not their labels. Values declared missing are missing."""
    import pyreadstat

    is_stata = path.suffix.lower() == ".dta"
    read = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    kind = "Stata" if is_stata else "SPSS"
    advice = "If its text is in an old encoding, give --encoding, such as cp1252; or save it again."
    errors = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError
    with _reading(path, kind, *errors, advice=advice):
        frame, _ = read(str(path), encoding=encoding, output_format="polars")
    return _held(path, pl.DataFrame(frame), first_place=1)


def open_excel(path: Path, *, sheet: str | None) -> Source:
    import fastexcel

    logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)  # it warns of empty columns
    with _reading(path, "Excel", fastexcel.FastExcelError):
        book = fastexcel.read_excel(path)
        name = _choose_sheet(book, sheet, path)

        def load(**options: Any) -> pl.DataFrame:
            return book.load_sheet(name, header_row=None, **options).to_polars()

        text = load(skip_rows=0, dtypes="string")
        head = text.head(HEAD_ROWS).fill_null("").rows()
        if all(map(is_blank, head)):
            raise InputError(f"Sheet {name!r} of {path.name} is empty. Choose one with --sheet.")
        at = find_header(head)
        if at is None:
            raise no_header(path.name)
        names = column_names(head[at], path.name)
        last, notes = skipped_around(head, at, f"row {at + 1} of {path.name}")
        frame = text.slice(last + 1)
        if frame.height:
            typed = load(skip_rows=last + 1, schema_sample_rows=None)
            floats = load(skip_rows=last + 1, dtypes="float")
            frame = pl.DataFrame(list(map(_excel_column, typed, frame, floats)))
    if sheet is None and len(book.sheet_names) > 1:
        notes.insert(0, f"Read sheet {name!r}, the only one with a table of numbers.")
    frame.columns = names
    return replace(
        _held(path, frame, first_place=last + 2),
        typed_by_hand=True,
        unnamed=tuple(n for n, typed in zip(names, head[at], strict=True) if not typed.strip()),
        notes=notes,
    )


def _choose_sheet(book: "fastexcel.ExcelReader", wanted: str | None, path: Path) -> str:
    names = book.sheet_names
    if wanted is not None:
        for name in names:
            if name.strip().casefold() == wanted.strip().casefold():
                return name
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise InputError(f"{path.name} has no sheet {wanted!r}. Give --sheet one of {names}.")
    if len(names) == 1:
        return names[0]

    def has_numbers(name: str) -> bool:
        sheet = book.load_sheet(name, header_row=None, n_rows=HEAD_ROWS, dtypes="string")
        if sheet.visible != "visible" or min(sheet.height, sheet.width) < 2:
            return False
        return any(is_number(cell) for column in sheet.to_polars() for cell in column.drop_nulls())

    found = list(filter(has_numbers, names))
    if len(found) != 1:
        raise InputError(f"{path.name} has the sheets {found or names}. Choose one with --sheet.")
    return found[0]


def _excel_column(typed: pl.Series, text: pl.Series, floats: pl.Series) -> pl.Series:
    """One column with nothing lost, from fastexcel's three readings of it."""
    # The typed reading drops text such as NA; the text reading rounds numbers to nine decimals.
    if typed.dtype not in (pl.String, pl.Null) and typed.null_count() == text.null_count():
        is_date = typed.dtype == pl.Datetime and (typed == typed.dt.truncate("1d")).all()
        return typed.dt.date() if is_date else typed
    rounded = (text.cast(pl.Float64, strict=False) != floats).fill_null(False)
    return floats.cast(pl.String).zip_with(rounded, text).alias(typed.name)


def _held(path: Path, frame: pl.DataFrame, *, first_place: int) -> Source:
    """A file read whole. These formats store 12 as 12.0, which would spoil ids on output."""
    frame = pl.DataFrame(
        {c.name: c.cast(pl.Int64) if c.dtype.is_float() and _is_whole(c) else c for c in frame}
    )
    chunk = Chunk(frame, np.arange(frame.height) + first_place)
    return Source(path, frame.schema, lambda: iter([chunk]), size=0)


def _is_whole(column: pl.Series) -> bool:
    return ((column == column.round()) & (column.abs() < 2**53)).all()


@contextmanager
def _reading(
    path: Path, kind: str, *errors: type[Exception], advice: str = "Save or export it again."
) -> Iterator[None]:
    try:
        yield
    except errors as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {path.name} as {kind} ({cause}). {advice}") from None
