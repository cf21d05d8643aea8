"""Tables from files as people save them."""

import copy
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gmodel.errors import InputError
from gmodel.tables.batch import Batch
from gmodel.tables.cells import NUMBER, OTHER_MARK, infer_notations, is_number, missing
from gmodel.tables.opening import common_schema, open_sources
from gmodel.tables.options import FileOptions
from gmodel.tables.roles import match_column
from gmodel.tables.source import Chunk, Source

if TYPE_CHECKING:
    import pandas as pd

SMALL_BYTES = 2**27  # a file up to this size is read once and kept as one batch
HELD_BYTES = 10**9  # and one up to this size can be held, if a job needs all its rows at once
_SAMPLE_CELLS = 50_000  # enough to show the decimal mark
_TOTALS = re.compile(r"(grand )?totals?|sum|average|mean|overall", re.IGNORECASE)
# Digits that would not survive as a number: 007, +4930123, 756.123.456, or more than a float holds.
_CODE = r"^\s*(?:-?0[0-9].*|\+[0-9]+|[0-9]+(?:[. ][0-9]{3}){2,}|-?[0-9]{16,})\s*$"


class Table:
    """A file or folder of rows, from `open_table`. Iterate over it, any number of times.

    Attributes
    ----------
    path : Path
    files : list of Path
    columns : list of str
    notes : list of str
        Sentences for the user on what was skipped or assumed; complete after the first pass.
    """

    def __init__(
        self, path: Path, sources: list[Source], decimal: str | None, progress: bool | None = False
    ) -> None:
        self.path = path
        self._progress, self._passes = progress, 0
        self.files = [source.path for source in sources]
        self.notes = list(dict.fromkeys(note for source in sources for note in source.notes))
        self._sources = sources
        self._stamps = self._stamp_files()
        self._schema = common_schema(sources)
        self._n_rows: int | None = None
        self._held: list[Batch] | None = None
        is_small = sum(source.size for source in sources) <= SMALL_BYTES
        if is_small:
            self._sources = [_read_whole(source) for source in sources]

        chunks = (
            _without_blank_rows(c, source) for source in self._sources for c in source.chunks()
        )
        first = next((chunk for chunk in chunks if chunk.frame.height), None)
        if first is None:
            raise InputError(f"{path.name} has column names but no rows. Export the table again.")
        # A separator at the end of each line leaves a column with neither name nor contents.
        self._void = [name for name in sources[0].unnamed if not _filled(first.frame[name]).any()]
        self.columns = [name for name in self._schema if name not in self._void]
        n_sampled = max(100, _SAMPLE_CELLS // len(self._schema))
        sample = first.frame.gather_every(1 + first.frame.height // n_sampled)
        self._notations = infer_notations(sample, decimal=decimal, usual_mark=sources[0].usual_mark)
        if is_small:
            self._held = list(self._read())

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._held) if self._held else self._read_with_bar()

    @property
    def in_memory(self) -> bool:
        """Whether the table is small enough to be held, so that further passes are free."""
        return self._held is not None

    @property
    def n_rows(self) -> int:
        """The number of rows. It costs a pass if none has been made."""
        return self._n_rows or sum(map(len, self))

    def column(self, name: str) -> str:
        """The table's own spelling of a column's name."""
        return match_column(name, self.columns)

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A whole column as floats, with NaN where missing."""
        return np.concatenate([batch.numbers(column) for batch in self])

    def labels(self, column: str) -> pl.Series:
        """A whole column as text, with null where empty."""
        return pl.concat(batch.labels(column) for batch in self)

    def holds_numbers(self, column: str) -> bool:
        """Whether most of a column's first values are numbers, so that any text is a slip."""
        batch = next(iter(self))
        cells = batch.frame[self.column(column)]
        if cells.dtype != pl.String:
            return cells.dtype.is_numeric()
        filled = cells.filter(~missing(cells)).head(_SAMPLE_CELLS).str.strip_chars()
        return 2 * filled.str.contains(NUMBER).sum() >= len(filled)

    def hold(self, reason: str) -> None:
        """Keep every row in memory, for a job that needs them all at once."""
        if self.in_memory:
            return
        if (size := sum(source.size for source in self._sources)) > HELD_BYTES:
            raise InputError(
                f"{reason} needs every row in memory. The limit for that is "
                f"{HELD_BYTES / 1e9:g} GB of cells, and {self.path.name} has {size / 1e9:.1f} GB. "
                "Do without it, or use fewer rows or columns."
            )
        self._held = list(self)

    def one_row_per(self, key: str, without: Collection[str]) -> "Table":
        """The first row for each value of `key`, with the columns that never vary within one."""
        frame = pl.concat(batch.frame for batch in self).drop(without)
        labels = self.labels(key)
        varies = frame.select(pl.all().n_unique().over(labels).max() > 1).row(0, named=True)
        first = labels.is_first_distinct()
        kept = frame.select(c for c in frame.columns if c == key or not varies[c]).filter(first)
        places = np.concatenate([batch.places for batch in self])[first.to_numpy()]
        table = copy.copy(self)
        table.columns, table._n_rows = kept.columns, kept.height
        table._held = [replace(next(iter(self)), frame=kept, places=places)]
        vars(table).pop("number_types", None)
        return table

    def locate(self, rows: NDArray[np.intp], column: str | None = None, total: int = 0) -> str:
        """Say where rows (ascending positions in the table) are in the file, for a message."""
        batch = next(batch for batch in self if rows[0] < batch.start + len(batch))
        here = rows[rows < batch.start + len(batch)] - batch.start
        return batch.locate(here, column, max(total, len(rows)))

    @cached_property
    def number_types(self) -> dict[str, type[pl.DataType]]:
        """The text columns that hold only numbers and are not ids. Finding them costs a pass."""
        types: dict[str, type[pl.DataType]] = {
            name: pl.Int64
            for name, notation in self._notations.items()
            if notation.numeric and name in self.columns
        }
        has_numbers = set()
        for batch in self if types else ():
            for name in list(types):
                cells = batch.frame[name]
                values, unreadable = batch.parse(cells)
                if len(unreadable) or cells.str.contains(_CODE).any():
                    del types[name]
                    continue
                if values.count():
                    has_numbers.add(name)
                if types[name] == pl.Int64 and values.count() != _count_integers(cells):
                    types[name] = pl.Float64
        return {name: dtype for name, dtype in types.items() if name in has_numbers}

    def typed(self, batch: Batch, text: Collection[str] = ()) -> pl.DataFrame:
        """The batch with its columns of numbers parsed, except those named in `text`."""
        return batch.frame.with_columns(
            batch.parse(batch.frame[name])[0].cast(dtype)
            for name, dtype in self.number_types.items()
            if name not in text
        )

    def _read_with_bar(self) -> Iterator[Batch]:
        from tqdm import tqdm

        self._passes += 1
        with tqdm(
            desc=f"Pass {self._passes} over {self.path.name}",
            total=1.0,
            bar_format="{l_bar}{bar}| {elapsed}, {remaining} left",
            leave=False,
            disable=None if self._progress is None else not self._progress,
        ) as bar:
            for batch in self._read():
                yield batch
                bar.update(min(batch.progress, 1.0) - bar.n)

    def _read(self) -> Iterator[Batch]:
        start = n_blank = bytes_done = 0
        n_bytes = sum(source.size for source in self._sources)
        for source in self._sources:
            last = None
            for chunk in source.chunks():
                kept = _without_blank_rows(chunk, source)
                n_blank += chunk.frame.height - kept.frame.height
                if kept.frame.height:
                    progress = (
                        (bytes_done + source.size * kept.progress) / n_bytes if n_bytes else 1
                    )
                    frame = pl.DataFrame(
                        {n: kept.frame[n].cast(t) for n, t in self._schema.items()}
                    )
                    last = Batch(frame, start, progress, self._notations, kept.places, source)
                    yield self._without_void_columns(last)
                    start += len(last)
            if last and source.typed_by_hand:
                _refuse_totals(last)
            bytes_done += source.size
        if self._stamp_files() != self._stamps:
            raise InputError(f"{self.path} changed while it was being read. Run the job again.")
        if self._n_rows is None and n_blank:
            self.notes.append(f"Skipped {n_blank:,} blank row{'s' * (n_blank > 1)}.")
        self._n_rows = start

    def _without_void_columns(self, batch: Batch) -> Batch:
        for name in self._void:
            if (filled := _filled(batch.frame[name])).any():
                where = batch.locate(filled.to_numpy(), name)
                raise InputError(f"A column with no name has cells in {where}. Give it a name.")
        return replace(batch, frame=batch.frame.drop(self._void))

    def _stamp_files(self) -> list[tuple[int, int]]:
        return [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, self.files)]


def open_table(
    path: str | os.PathLike[str],
    options: FileOptions | None = None,
    *,
    progress: bool | None = False,
) -> Table:
    """Open a table for reading in batches, in bounded memory.

    With `progress` a bar follows each pass over a large file; with None, only on a terminal.
    """
    options = options or FileOptions()
    encoding, delimiter, decimal = options.encoding, options.delimiter, options.decimal
    sheet = None if options.sheet is None else str(options.sheet)
    if decimal is not None and decimal not in OTHER_MARK:
        raise InputError(f"--decimal takes . or , not {decimal!r}.")
    path = Path(path).expanduser()
    sources = open_sources(path, encoding=encoding, delimiter=delimiter, sheet=sheet)
    return Table(path, sources, decimal, progress)


def read_table(
    path: str | os.PathLike[str],
    options: FileOptions | None = None,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    text: str | Collection[str] = (),
) -> "pd.DataFrame":
    """Read a CSV, TSV, Excel, Parquet, SPSS or Stata file as people save it.

    Columns of numbers are parsed, with NaN for the usual spellings of missing. Ids stay text:
    those named like one (`id`, `student_id`), R's row names, and codes such as ``007``.

    Parameters
    ----------
    path : path
        A file, or a folder of Parquet or CSV files.
    encoding : str, optional
        The text's encoding, if it is not UTF-8.
    delimiter : str, optional
        What separates the columns. By default it is found from the first lines.
    decimal : {".", ","}, optional
        The decimal mark. It is needed only where cells such as ``1,234`` are ambiguous.
    sheet : str or int, optional
        A workbook's sheet, by name or counting from 1. It is needed if several hold data.
    text : str or list of str, optional
        Further columns to keep as text.

    Returns
    -------
    pandas.DataFrame
        ``attrs["notes"]`` lists what was skipped, such as a title or blank rows.
    """
    import pandas as pd

    table = open_table(path, options or FileOptions(encoding, delimiter, decimal, sheet))
    as_text = {table.column(name) for name in ([text] if isinstance(text, str) else text)}
    for batch in table:
        for name in table.columns:
            if name not in as_text and name not in table.number_types:
                _refuse_ambiguous(batch, name)
    frame = pl.concat(table.typed(batch, as_text) for batch in table)
    columns = (c.cast(pl.String) if c.name in as_text else c for c in frame)
    result = pd.DataFrame({column.name: column.to_numpy() for column in columns})
    result.attrs["notes"] = table.notes
    return result


def _refuse_ambiguous(batch: Batch, name: str) -> None:
    """Raise if only an unknown decimal mark keeps a column from being numbers."""
    if name in batch.notations and batch.notations[name].numeric:
        cells = batch.frame[name]
        unreadable = cells[batch.parse(cells)[1]]
        if len(unreadable) and all(map(is_number, unreadable)):
            batch.numbers(name)


def _count_integers(cells: pl.Series) -> int:
    return cells.str.strip_chars().cast(pl.Int64, strict=False).count()


def _read_whole(source: Source) -> Source:
    chunks = list(source.chunks())
    if len(chunks) > 1:
        frame = pl.concat(chunk.frame for chunk in chunks)
        chunks = [Chunk(frame, np.concatenate([chunk.places for chunk in chunks]))]
    return replace(source, chunks=lambda: iter(chunks))


def _filled(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return (cells.str.strip_chars() != "").fill_null(False)
    return cells.is_not_null()


def _without_blank_rows(chunk: Chunk, source: Source) -> Chunk:
    if not source.typed_by_hand:
        return chunk
    keep = pl.repeat(False, chunk.frame.height, eager=True)
    for cells in chunk.frame:
        keep |= _filled(cells)
        if keep.all():
            return chunk
    return replace(chunk, frame=chunk.frame.filter(keep), places=chunk.places[keep.to_numpy()])


def _refuse_totals(batch: Batch) -> None:
    """A last row of totals would pass for one more person."""
    for cells in batch.frame.select(pl.col(pl.String)):
        label = cells[-1] or ""
        if _TOTALS.fullmatch(label.strip(" :")) and (cells == label).sum() == 1 < len(batch):
            raise InputError(
                f"The last row, {batch.locate([-1], cells.name)}, looks like a summary of the "
                "others. Delete it or, if it is data, give it another label."
            )
