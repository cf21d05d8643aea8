"""The formats whose cells have types: Excel, Parquet, SPSS and Stata."""

import logging
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import polars as pl

from gmodel.errors import InputError
from gmodel.tables.cells import Notation, is_number
from gmodel.tables.layout import HEAD_ROWS, column_names, head_length, settle_header
from gmodel.tables.options import FileOptions
from gmodel.tables.source import PLACE, WIDTH, Chunk, Source

if TYPE_CHECKING:
    import fastexcel

BATCH_CELLS = 2**22
_BYTES_PER_CELL = 16
_PANDAS_INDEX = "__index_level_0__"
_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*><f\b[^>]*>(?:[^<]*</f>)?(<v[^>]*>)?([^<]*)')


def open_parquet(path: Path, options: FileOptions) -> Source:
    with _reading(path, "Parquet", pl.exceptions.PolarsError):
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        stored = scan.collect_schema()
        n_rows = scan.select(pl.len()).collect().item()
    # pandas' index comes first and has no name, as in the CSV that pandas writes.
    order = sorted(stored, key=lambda name: name != _PANDAS_INDEX)
    names = column_names([name.replace(_PANDAS_INDEX, "") for name in order], path.name)
    step = max(1, BATCH_CELLS // max(1, len(names)))

    def chunks() -> Iterator[Chunk]:
        for start in range(0, n_rows, step):
            with _reading(path, "Parquet", pl.exceptions.PolarsError):
                rows = scan.slice(start, step).collect()[order]
            rows.columns = names
            yield _numbered(rows, start + 1), (start + rows.height) / n_rows

    schema = pl.Schema(zip(names, map(stored.__getitem__, order), strict=True))
    return Source(path, options, schema, chunks, size=n_rows * len(names) * _BYTES_PER_CELL)


def open_spss_or_stata(path: Path, options: FileOptions) -> Source:
    """Read the codes, not their labels. Values declared missing are missing."""
    import pyreadstat

    is_stata = path.suffix.lower() == ".dta"
    read = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    advice = f"Save it again or, if it is old, try {options.spell('encoding', 'cp1252')}."
    errors = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError
    with _reading(path, "Stata" if is_stata else "SPSS", *errors, advice=advice):
        frame, _ = read(str(path), encoding=options.encoding, output_format="polars")
    rows = _with_integers(pl.DataFrame(frame))
    return Source(path, options, rows.schema, lambda: iter([(_numbered(rows, 1), 1.0)]))


def open_excel(path: Path, options: FileOptions) -> Source:
    import fastexcel

    logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)  # it warns of empty columns
    with _reading(path, "Excel", fastexcel.FastExcelError):
        book = fastexcel.read_excel(path)
        sheet = _choose_sheet(book, path, options)
        _refuse_uncalculated(path, sheet, options)

        def load(skip_rows: int, **how: Any) -> pl.DataFrame:
            return book.load_sheet(sheet, header_row=None, skip_rows=skip_rows, **how).to_polars()

        text = load(0, dtypes="string")
        top = enumerate(text.head(head_length(options)).fill_null("").rows(), 1)
        head = {n: row for n, row in top if "".join(row).strip() and not options.skips(n)}
        where = path.name if len(book.sheet_names) == 1 else f"sheet {sheet!r} of {path.name}"
        header = settle_header(head, options, "row", where)
        source = Source(path, options, pl.Schema(), lambda: iter([]), typed_by_hand=True)
        rows = _sheet_values(text[header.end :], partial(load, header.end), source)
    if options.sheet is None and len(book.sheet_names) > 1:
        header.notes.insert(0, f"Read sheet {sheet!r}, the only one with a table of numbers.")
    rows.columns = column_names(header.names, path.name)
    rows = _with_integers(rows)
    chunk = _numbered(rows, header.end + 1).with_columns(pl.lit(rows.width).alias(WIDTH)), 1.0
    return replace(source, schema=rows.schema, chunks=lambda: iter([chunk]), notes=header.notes)


def _choose_sheet(book: "fastexcel.ExcelReader", path: Path, options: FileOptions) -> str:
    names, option = book.sheet_names, options.spell("sheet")
    if options.sheet is not None:
        wanted = str(options.sheet)
        for name in names:
            if name.strip().casefold() == wanted.strip().casefold():
                return name
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise InputError(f"{path.name} has no sheet {wanted!r}. Give {option} one of {names}.")

    def has_numbers(name: str) -> bool:
        sheet = book.load_sheet(name, header_row=None, n_rows=HEAD_ROWS, dtypes="string")
        if sheet.visible != "visible" or min(sheet.height, sheet.width) < 2:
            return False
        return any(is_number(cell) for column in sheet.to_polars() for cell in column.drop_nulls())

    found = names if len(names) == 1 else list(filter(has_numbers, names))
    if len(found) != 1:
        raise InputError(f"{path.name} has the sheets {found or names}. Choose one with {option}.")
    return found[0]


def _refuse_uncalculated(path: Path, sheet: str, options: FileOptions) -> None:
    """A program that writes formulas saves no value for them, or 0 and a wish to recalculate."""
    with _reading(path, "Excel", zipfile.BadZipFile, ElementTree.ParseError):
        if not zipfile.is_zipfile(path):
            return
        with zipfile.ZipFile(path) as archive:
            if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(archive.namelist()):
                return
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            entry = next(s for s in book.iterfind(".//{*}sheet") if s.get("name") == sheet)
            key = next(value for name, value in entry.items() if name.endswith("}id"))
            target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
            xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    formulas = _FORMULA.findall(xml) if b"</f>" in xml else []
    is_stale = book.find(".//{*}calcPr[@fullCalcOnLoad='1']") is not None
    is_stale &= all(value in (b"", b"0") for *_, value in formulas)
    for column, row, has_value, _ in formulas:
        if (is_stale or not has_value) and not options.skips(int(row)):
            raise InputError(
                f"{path.name} has formulas that were never calculated, such as that in cell "
                f"{(column + row).decode()}. Open it in a spreadsheet, recalculate it and save it."
            )


def _sheet_values(
    text: pl.DataFrame, load: Callable[..., pl.DataFrame], source: Source
) -> pl.DataFrame:
    """The cells with nothing lost. fastexcel gives a column one type, so `load` reads it again."""
    rows = pl.DataFrame(map(_typed, load(schema_sample_rows=None), text)) if len(text) else text
    strings = rows.select(pl.col(pl.String))
    mixed = [cells for cells in strings if cells.cast(pl.Float64, strict=False).count()]
    if not mixed:
        return rows
    floats = load(dtypes="float")
    rows = rows.with_columns(_unrounded(cells, floats[cells.name]) for cells in mixed)
    if source.options.decimal == "," or any(c.str.contains(",").any() for c in strings):
        # Stored numbers, which alone can be read as Booleans, must take the mark of those typed.
        stored = load(dtypes="boolean").select(pl.all().is_not_null())
        as_typed = strings.with_columns(c.set(stored[c.name], None) for c in mixed)
        if Notation.of(as_typed, source).mark == ",":
            commas = (rows[c.name].str.replace(".", ",", literal=True) for c in mixed)
            rows = rows.with_columns(c.zip_with(stored[c.name], rows[c.name]) for c in commas)
    return rows


def _typed(typed: pl.Series, text: pl.Series) -> pl.Series:
    """The column with its type, unless that drops text such as NA, or makes a number of FALSE."""
    if typed.dtype in (pl.String, pl.Null) or typed.null_count() != text.null_count():
        return text
    if typed.dtype.is_numeric() and text.is_in(["true", "false"]).any():
        return text
    is_date = typed.dtype == pl.Datetime and (typed == typed.dt.truncate("1d")).all()
    return typed.dt.date() if is_date else typed


def _unrounded(text: pl.Series, floats: pl.Series) -> pl.Series:
    """Read as text, a number is rounded to nine decimals."""
    is_rounded = (text.cast(pl.Float64, strict=False) != floats).fill_null(False)
    return floats.cast(pl.String).zip_with(is_rounded, text)


def _numbered(rows: pl.DataFrame, first: int) -> pl.DataFrame:
    return rows.with_columns(pl.int_range(first, first + rows.height, eager=True).alias(PLACE))


def _with_integers(rows: pl.DataFrame) -> pl.DataFrame:
    """These formats store 12 as 12.0, which would spoil ids on output."""
    floats = rows.select(pl.col(pl.Float32, pl.Float64))
    whole = (c.name for c in floats if ((c == c.round()) & (c.abs() < 2**53)).all())
    return rows.cast(dict.fromkeys(whole, pl.Int64))


@contextmanager
def _reading(
    path: Path, kind: str, *errors: type[Exception], advice: str = "Save or export it again."
) -> Iterator[None]:
    try:
        yield
    except errors as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {path.name} as {kind} ({cause}). {advice}") from None
