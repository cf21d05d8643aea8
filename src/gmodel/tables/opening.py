"""From a path to its readers: one for a file, several for a folder."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from gmodel.errors import InputError
from gmodel.tables.delimited import open_delimited
from gmodel.tables.formats import open_excel, open_parquet, open_spss_or_stata
from gmodel.tables.layout import data_rows
from gmodel.tables.options import FileOptions
from gmodel.tables.source import Chunk, Source

PARQUET = (".parquet", ".pq")
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREAD = (".rds", ".rdata", ".rda", ".sas7bdat", ".json", ".feather", ".zip", ".gz", ".pdf")
_FOLDER_PARTS = (*PARQUET, ".csv", ".tsv")
# Each format's reader, and the options that mean nothing to it.
_TEXT = open_delimited, "sheet"
_FORMATS = {
    **dict.fromkeys(_EXCEL, (open_excel, "delimiter encoding")),
    **dict.fromkeys(PARQUET, (open_parquet, "delimiter encoding sheet header_row")),
    **dict.fromkeys((".sav", ".zsav", ".dta"), (open_spss_or_stata, "delimiter sheet header_row")),
}


def open_sources(path: Path, options: FileOptions) -> list[Source]:
    options.check()
    try:
        if path.is_dir():
            return [_with_partition_keys(_open(part, options), path) for part in _parts(path)]
        if not path.exists():
            raise InputError(f"There is no file {path}. Check its name and folder.")
        if not path.is_file():
            raise InputError(f"{path} cannot be read twice, as a file can. Save it to a file.")
        return [_open(path, options)]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def _open(file: Path, options: FileOptions) -> Source:
    suffix = file.suffix.lower()
    if suffix in _UNREAD:
        raise InputError(
            f"Cannot read {suffix} files. Save the table as CSV, TSV, Excel, Parquet, "
            "SPSS or Stata."
        )
    reader, meaningless = _FORMATS.get(suffix, _TEXT)
    for name in meaningless.split():
        if getattr(options, name) is not None:
            raise InputError(
                f"{file.name} has no {name.replace('_', ' ')} to choose, so leave out "
                f"{options.spell(name)}."
            )
    source = reader(file, options)
    return replace(source, chunks=partial(data_rows, source))


def _parts(folder: Path) -> list[Path]:
    """A folder's tables in natural order, without the hidden files that Spark and Dask add."""
    files = [
        file
        for file in folder.rglob("*")
        if not any(name[0] in "._" for name in file.relative_to(folder).parts) and not file.is_dir()
    ]
    kinds = {file.suffix.lower() for file in files}
    if len(kinds) != 1 or not kinds <= set(_FOLDER_PARTS):
        found = ", ".join(sorted(kind or "extensionless" for kind in kinds)) or "no"
        raise InputError(
            f"The folder {folder} holds {found} files. To be read as one table it must hold only "
            "Parquet files, or only CSV or TSV files. Or name one file."
        )

    def natural(file: Path) -> list[str | int]:
        pieces = re.split(r"(\d+)", str(file))
        return [int(piece) if piece.isdecimal() else piece for piece in pieces]

    return sorted(files, key=natural)


def _with_partition_keys(source: Source, folder: Path) -> Source:
    """Turn subfolders such as `year=2024` back into the columns that they stand for."""
    pairs = (name.partition("=") for name in source.path.relative_to(folder).parts[:-1])
    keys = {
        key: None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, equals, value in pairs
        if equals and key not in source.schema
    }
    columns = [pl.lit(value, pl.String).alias(key) for key, value in keys.items()]

    def chunks() -> Iterator[Chunk]:
        return ((rows.with_columns(columns), progress) for rows, progress in source.chunks())

    schema = pl.Schema({**source.schema, **dict.fromkeys(keys, pl.String())})
    return replace(source, schema=schema, chunks=chunks)


def common_schema(sources: list[Source]) -> pl.Schema:
    """The columns of the first file, with types wide enough for every file."""
    first = sources[0]
    for source in sources[1:]:
        if differing := set(source.schema) ^ set(first.schema):
            raise InputError(
                f"{first.path} and {source.path} differ in the columns {sorted(differing)}. "
                "The files in a folder must all have the same columns."
            )
    empty = [pl.DataFrame(schema=source.schema) for source in sources]
    try:
        return pl.concat(empty, how="diagonal_relaxed").schema
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"The files beside {first.path} give one column different types ({error})."
        ) from None
