"""Tables from files as people save them."""

import copy
import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gmodel.errors import InputError
from gmodel.tables.batch import Batch
from gmodel.tables.cells import AMBIGUOUS, CODE, NUMBER, Notation
from gmodel.tables.layout import filled
from gmodel.tables.opening import common_schema, open_sources
from gmodel.tables.options import FileOptions, as_texts
from gmodel.tables.roles import is_id_name, match_column
from gmodel.tables.source import PLACE, Source

if TYPE_CHECKING:
    import pandas as pd

SMALL_BYTES = 2**27  # a file up to this size is read once and kept as one batch
# A short cell takes several times its size in memory. So a small file with more bytes and columns
# than these is kept only once a whole column is asked for.
WIDE_BYTES, WIDE_COLUMNS = 2**25, 16
HELD_BYTES = 10**9  # and one up to this size can be held, if a job needs all its rows at once
_SAMPLE_CELLS = 50_000  # enough to show the decimal mark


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

    def __init__(self, path: Path, sources: list[Source], progress: bool | None = False) -> None:
        self.path = path
        self.files = [source.path for source in sources]
        self.notes: list[str] = []
        self._progress, self._passes = progress, 0
        self._stamps = self._stamp_files()
        self._schema = common_schema(sources)
        self._size = sum(source.size for source in sources)
        self._n_rows: int | None = None
        self._held: list[Batch] | None = None
        self._some: list[Batch] = []
        self._is_small = self._size <= SMALL_BYTES
        is_wide = self._size > WIDE_BYTES and len(self._schema) > WIDE_COLUMNS
        is_kept = self._is_small and not is_wide
        self._sources = list(map(_read_whole, sources)) if is_kept else sources

        chunks = (rows for source in self._sources for rows, _ in source.chunks())
        first = next((rows for rows in chunks if rows.height), None)
        if first is None:
            raise InputError(f"{path.name} has column names but no rows. Export the table again.")
        # A delimiter at the end of each line leaves a column with neither name nor contents.
        unnamed = [n for i, n in enumerate(self._schema) if n in ("", f"column_{i + 1}")]
        self._void = [n for n in unnamed if sources[0].typed_by_hand and not filled(first[n]).any()]
        self.columns = [name for name in self._schema if name not in self._void]
        n_sampled = max(100, _SAMPLE_CELLS // len(self._schema))
        sample = first[self.columns].gather_every(1 + first.height // n_sampled)
        self._notation = Notation.of(sample, sources[0])
        if self._notation.mark is None and self._notation.numeric:  # a later row may show it
            has_mark = pl.any_horizontal(pl.col(self._notation.numeric).str.contains("[.,]"))
            marked = (rows.filter(has_mark)[self.columns] for rows in chain([first], chunks))
            more = next((rows[:n_sampled] for rows in marked if rows.height), sample)
            self._notation = Notation.of(pl.concat([sample, more]), sources[0])
        self._collect_notes()
        if is_kept:
            self._held = list(self._read())

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._held) if self._held else self._read_with_bar()

    @property
    def in_memory(self) -> bool:
        """Whether the table is small enough for a job to take all its rows at once."""
        return self._is_small or self._held is not None

    @property
    def n_rows(self) -> int:
        """The number of rows. It costs a pass if none has been made."""
        return self._n_rows or sum(map(len, self))

    def column(self, name: str) -> str:
        """The table's own spelling of a column's name."""
        return match_column(name, self.columns)

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A whole column as floats, with NaN where missing."""
        return np.concatenate([batch.numbers(column) for batch in self.having(column)])

    def labels(self, column: str) -> pl.Series:
        """A whole column as text, with null where empty."""
        return pl.concat(batch.labels(column) for batch in self.having(column))

    def holds_numbers(self, column: str) -> bool:
        """Whether most of a column's first values are numbers, so that any text is a slip."""
        batch = next(iter(self))
        cells = batch.frame[self.column(column)]
        if cells.dtype != pl.String:
            return cells.dtype.is_numeric()
        text = cells.head(_SAMPLE_CELLS).str.strip_chars().to_frame()
        given = text.filter(~self._notation.is_missing(pl.first())).to_series()
        return 2 * given.str.contains(NUMBER).sum() >= len(given)

    def keep(self, columns: Collection[str]) -> None:
        """Hold just these columns of a small but wide table, so that one pass serves them all."""
        if columns and self._is_small and self._held is None:
            names = list(dict.fromkeys(map(self.column, columns)))
            self._some = [replace(batch, frame=batch.frame[names]) for batch in self._read()]

    def having(self, column: str) -> Iterator[Batch]:
        """The batches, perhaps without other columns. A small table is held from then on."""
        if self._is_small and self._held is None:
            if self._some and self.column(column) in self._some[0].frame:
                return iter(self._some)
            self._held = list(self._read())
        return iter(self)

    def hold(self, reason: str) -> None:
        """Keep every row in memory, for a job that needs them all at once."""
        if self.in_memory:
            return
        if (size := self._size) > HELD_BYTES:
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
        numeric = [name for name in self._notation.numeric if name in self.columns]
        types: dict[str, type[pl.DataType]] = dict.fromkeys(numeric, pl.Int64)
        has_numbers = set()
        for batch in self if types else ():
            for name in list(types):
                cells = batch.frame[name]
                values, unreadable = self._notation.parse(cells)
                if len(unreadable) or cells.str.contains(CODE).any():
                    del types[name]
                    continue
                if values.drop_nans().count():
                    has_numbers.add(name)
                if types[name] == pl.Int64 and values.count() > _count_integers(cells, values):
                    types[name] = pl.Float64
        return {name: dtype for name, dtype in types.items() if name in has_numbers}

    def typed(self, batch: Batch, text: Collection[str] = ()) -> pl.DataFrame:
        """The batch with its columns of numbers parsed, except those named in `text`."""
        return batch.frame.with_columns(
            self._notation.parse(batch.frame[name])[0].cast(dtype)
            for name, dtype in self.number_types.items()
            if name not in text
        )

    def with_points(self, batch: Batch) -> pl.DataFrame:
        """The batch as typed, but with decimal points in its columns of numbers."""
        numeric = (batch.frame[name] for name in self._notation.numeric if name in self.columns)
        return batch.frame.with_columns(map(self._notation.with_points, numeric))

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
        start = size_done = 0
        for source in self._sources:
            for rows, share in source.chunks():
                progress = (size_done + source.size * share) / self._size if self._size else 1
                frame = pl.DataFrame({name: rows[name].cast(t) for name, t in self._schema.items()})
                batch = Batch(
                    frame, start, progress, self._notation, rows[PLACE].to_numpy(), source
                )
                for name in self._void:
                    if filled(frame[name]).any():
                        where = batch.locate(filled(frame[name]).to_numpy(), name)
                        raise InputError(f"A column with no name has cells in {where}. Name it.")
                if len(batch):
                    yield replace(batch, frame=frame.drop(self._void))
                start += len(batch)
            size_done += source.size
        if self._stamp_files() != self._stamps:
            raise InputError(f"{self.path} changed while it was being read. Run the job again.")
        self._collect_notes()
        self._n_rows = start

    def _collect_notes(self) -> None:
        found = dict.fromkeys(note for source in self._sources for note in source.notes)
        self.notes += [note for note in found if note not in self.notes and self._n_rows is None]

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
    path = Path(path).expanduser()
    return Table(path, open_sources(path, options or FileOptions()), progress)


def read_table(
    path: str | os.PathLike[str],
    options: FileOptions | None = None,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    header_row: int | None = None,
    missing: str | float | Collection[str | float] | None = None,
    skip_rows: str | int | Collection[int] | None = None,
    keep_rows: str | int | Collection[int] | None = None,
    text: str | Collection[str] = (),
) -> "pd.DataFrame":
    """Read a CSV, TSV, Excel, Parquet, SPSS or Stata file as people save it.

    Columns of numbers are parsed, with NaN for the usual spellings of missing. Ids stay text:
    those named like one (`id`, `student_id`), R's row names, and codes such as ``007``.

    Parameters
    ----------
    path : path
        A file, or a folder of Parquet or CSV files.
    options : FileOptions, optional
        The keywords from `encoding` to `keep_rows` as one object, as the command line has them.
    encoding : str, optional
        The text's encoding, if it is not UTF-8.
    delimiter : str, optional
        What separates the columns. By default it is found from the first lines.
    decimal : {".", ","}, optional
        The decimal mark. It is needed only where cells such as ``1,234`` are ambiguous.
    sheet : str or int, optional
        A workbook's sheet, by name or counting from 1. It is needed if several hold data.
    header_row : int, optional
        The row of column names, counting from 1 as an editor or a spreadsheet does. With 0
        there is none, and the columns are named "1", "2", ...
    missing : str, number or list of these, optional
        Further words or codes that mean missing, such as ``["Not Available", -99]``.
    skip_rows : int, list of int or str, optional
        The numbers of rows to leave out, such as ``2``, ``"41-42"``, or ``"41-"`` for all from
        41 on. It is not a count of rows.
    keep_rows : int, list of int or str, optional
        Rows that are data though they look like a summary or a note.
    text : str or list of str, optional
        Further columns to keep as text, exactly as typed.

    Returns
    -------
    pandas.DataFrame
        ``attrs["notes"]`` lists what was skipped, such as a title or blank rows.
    """
    import pandas as pd

    given: dict[str, Any] = {"encoding": encoding, "delimiter": delimiter, "decimal": decimal}
    given |= {"sheet": sheet, "header_row": header_row, "missing": missing}
    given |= {"skip_rows": skip_rows, "keep_rows": keep_rows}
    given = {name: value for name, value in given.items() if value is not None}
    table = open_table(path, replace(options or FileOptions(), **given))
    result = pd.DataFrame({cells.name: _for_pandas(cells) for cells in as_values(table, text)})
    result.attrs["notes"] = table.notes
    return result


def as_values(table: Table, text: str | Collection[str] = ()) -> pl.DataFrame:
    """Every row, with numbers parsed except in the `text` columns, and null where missing."""
    as_text = {table.column(name) for name in as_texts(text)}
    for batch in table:
        for name in batch.notation.numeric:
            if name not in as_text and name not in table.number_types:
                _refuse_ambiguous(batch, name)
    frame = pl.concat(table.typed(batch, as_text) for batch in table)
    return frame.with_columns(
        cells.cast(pl.String) if cells.name in as_text else batch.notation.without_codes(cells)
        for cells in frame
    )


def _refuse_ambiguous(batch: Batch, name: str) -> None:
    """Raise if only doubt about the decimal mark keeps a column from being numbers."""
    cells = batch.frame[name]
    unread = cells[batch.notation.parse(cells)[1]].str.strip_chars()
    if len(unread) and unread.str.contains(AMBIGUOUS if batch.notation.mark else NUMBER).all():
        batch.numbers(name)


def _for_pandas(cells: pl.Series) -> Any:
    """A column with nothing lost. Polars' own conversion would need pyarrow."""
    import pandas as pd

    if isinstance(cells.dtype, pl.Decimal):
        whole = cells.cast(pl.Int64, strict=False)
        as_whole = whole if whole.count() == cells.count() else cells.cast(pl.String)
        cells = cells.cast(pl.Float64) if cells.dtype.scale else as_whole
    if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        return pd.DatetimeIndex(cells.to_numpy(), tz="UTC").tz_convert(cells.dtype.time_zone)
    # A gap would turn integers into floats, which spoils ids and all beyond 2^53.
    has_gaps = cells.dtype.is_integer() and cells.has_nulls()
    if has_gaps and (is_id_name(cells.name) or (cells.cast(pl.Float64).abs() >= 2**53).any()):
        return pd.arrays.IntegerArray(cells.fill_null(0).to_numpy(), cells.is_null().to_numpy())
    return cells.to_numpy()


def _count_integers(cells: pl.Series, values: pl.Series) -> int:
    """How many of the cells that have values are written as integers."""
    integers = cells.str.strip_chars().cast(pl.Int64, strict=False)
    return integers.filter(values.is_not_null()).count()


def _read_whole(source: Source) -> Source:
    frames = [rows for rows, _ in source.chunks()]
    return replace(source, chunks=lambda: iter([(pl.concat(frames), 1.0)] if frames else []))
