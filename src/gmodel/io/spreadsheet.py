"""Writing an Excel workbook in which text stays text."""

import math
from collections.abc import Iterable
from datetime import date, datetime
from pathlib import Path

import polars as pl

from gmodel.errors import InputError

MAX_ROWS = 1_048_575  # below the header
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 32_767
_MAX_EXACT = 10**15  # Excel keeps 15 digits


def check_fits_sheet(n_rows: int, n_columns: int) -> None:
    if n_rows > MAX_ROWS or n_columns > MAX_COLUMNS:
        raise InputError(
            f"The table is larger than an Excel sheet ({MAX_ROWS:,} rows, {MAX_COLUMNS:,} "
            "columns). End the output's name in .csv or .parquet."
        )


def write_excel(frames: Iterable[pl.DataFrame], path: Path, scratch_folder: Path) -> None:
    import xlsxwriter

    book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": scratch_folder})
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    day = book.add_format({"num_format": "yyyy-mm-dd"})
    moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})

    def write_row(i: int, row: Iterable[object]) -> None:
        # Each type has its own call: the general `write` turns some text into formulas and links.
        for j, cell in enumerate(row):
            match cell:
                case None:
                    pass
                case bool():
                    sheet.write_boolean(i, j, cell)
                case float() if not math.isfinite(cell):
                    if math.isinf(cell):
                        sheet.write_string(i, j, "Inf" if cell > 0 else "-Inf")
                case float() | int() if isinstance(cell, float) or abs(cell) < _MAX_EXACT:
                    sheet.write_number(i, j, cell)
                case date() if cell.year >= 1900 and not getattr(cell, "tzinfo", None):
                    sheet.write_datetime(i, j, cell, moment if isinstance(cell, datetime) else day)
                case _ if len(str(cell)) > MAX_CHARACTERS:
                    raise InputError(
                        f"Row {i}, column {j + 1} has more text than an Excel cell holds. "
                        "End the output's name in .csv or .parquet."
                    )
                case _:
                    sheet.write_string(i, j, str(cell))

    try:
        with book:
            n_written = 0
            for frame in frames:
                check_fits_sheet(n_written + frame.height, frame.width)
                if not n_written:
                    sheet.set_column(0, frame.width - 1, 16)
                    write_row(0, frame.columns)
                for row in frame.cast({pl.Decimal: pl.Float64}).iter_rows():
                    n_written += 1
                    write_row(n_written, row)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise OSError(str(error)) from None
