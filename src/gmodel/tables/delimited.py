"""CSV and its relatives, read as text in blocks."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from gmodel.errors import InputError
from gmodel.tables.cells import is_number
from gmodel.tables.header import (
    HEAD_ROWS,
    Row,
    column_names,
    find_header,
    is_blank,
    no_header,
    skipped_around,
)
from gmodel.tables.source import Chunk, Source

BLOCK_CHARACTERS = 2**24
_DELIMITERS = "\t;,| "  # in order of preference, when two explain a file equally well
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class _Layout:
    path: Path
    encoding: str
    delimiter: str
    padded: bool  # spaces follow each delimiter
    header_end: int  # the number of lines up to and including the header
    schema: pl.Schema


def open_delimited(path: Path, *, encoding: str | None, delimiter: str | None) -> Source:
    encoding = encoding or "utf-8"
    with _text(path, encoding) as stream:
        lines = list(islice(stream, HEAD_ROWS))
    if lines:
        lines[0] = lines[0].removeprefix("\ufeff")
    if is_blank(lines):
        raise InputError(f"{path.name} is empty. Export the table again.")
    if "\0" in lines[0]:
        raise _wrong_encoding(path, encoding)
    if hint := re.fullmatch(r"sep=(.)\n", lines[0]):  # a line that some programs add for Excel
        delimiter, lines[0] = delimiter or hint[1], "\n"
    delimiter = _checked(delimiter) if delimiter else max(_DELIMITERS, key=partial(_merit, lines))

    rows, ends = _split(lines, delimiter)
    at = find_header(rows)
    if at is None:
        raise no_header(path.name)
    header, header_line = list(rows[at]), lines[ends[at] - 1]
    last, notes = skipped_around(rows, at, f"line {ends[at]} of {path.name}")
    body = [row for row in rows[last + 1 :] if not is_blank(row)]
    if body and all(len(row) == len(header) + 1 for row in body):
        if not any(row[-1].strip() for row in body):
            header.append("")
        elif _has_row_names(body, delimiter, header_line):
            header.insert(0, "")
            notes.append("The header is one name short: took the first column as R's row names.")

    names = column_names(header, path.name)
    padded = delimiter + " " in header_line and (
        delimiter == " " or header_line.count(delimiter + " ") >= len(rows[at]) - 1
    )
    schema = pl.Schema(dict.fromkeys(names, pl.String()))
    layout = _Layout(path, encoding, delimiter, padded, ends[last], schema)
    return Source(
        path,
        schema,
        partial(_chunks, layout),
        size=path.stat().st_size,
        place_name="line",
        typed_by_hand=True,
        usual_mark=None if delimiter == ";" else ".",
        unnamed=tuple(name for name, typed in zip(names, header, strict=True) if not typed.strip()),
        notes=notes,
    )


@contextmanager
def _text(path: Path, encoding: str) -> Iterator[io.TextIOWrapper]:
    try:
        stream = path.open(encoding=encoding)
    except LookupError:
        raise InputError(
            f"{encoding!r} is not a known encoding. Try --encoding cp1252 or --encoding utf-16."
        ) from None
    with stream:
        try:
            yield stream
        except UnicodeError:
            raise _wrong_encoding(path, encoding) from None


def _wrong_encoding(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path.name} is not {encoding} text. Save it as UTF-8, or name its encoding: --encoding "
        "cp1252 for Western European Windows, --encoding utf-16 for Excel's 'Unicode text'."
    )


def _checked(delimiter: str) -> str:
    delimiter = _DELIMITER_NAMES.get(delimiter.lower(), delimiter)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise InputError(
            f"--delimiter takes one character, such as ';', or tab; not {delimiter!r}."
        )
    return delimiter


def _split(lines: Sequence[str], delimiter: str) -> tuple[list[Row], list[int]]:
    """The rows in the first lines, and the line on which each ends."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[Row] = []
    ends = []
    # An overlong cell may just mean the wrong delimiter; if not, the full reading reports it.
    with suppress(csv.Error):
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _merit(lines: Sequence[str], delimiter: str) -> tuple[bool, int]:
    """The right delimiter splits both header and data, and leaves the most numbers whole."""
    rows, _ = _split(lines, delimiter)
    at = find_header(rows)
    widths = Counter(len(row) for row in rows if not is_blank(row))
    n_names = 0 if at is None else len(rows[at])
    splits = n_names > 1 and widths.most_common(1)[0][0] > 1
    n_numbers = sum(is_number(cell) for row in rows[-20:] for cell in row)
    if delimiter == " " and not (splits and n_numbers and max(widths) - n_names in (0, 1)):
        return False, -1  # spaces occur in any text, so they must explain the file fully
    return splits, n_numbers


def _has_row_names(body: Sequence[Row], delimiter: str, header_line: str) -> bool:
    """Whether the extra cell in each row is a name from write.table, not half of `2,5`."""
    if len({row[0] for row in body}) < len(body):
        return False
    if delimiter != "," or header_line.startswith('"'):
        return True
    whole = [
        all(re.fullmatch(r"-?\d+", cell) for cell in cells) for cells in zip(*body, strict=True)
    ]
    return not any(left and right for left, right in pairwise(whole))


def _chunks(layout: _Layout) -> Iterator[Chunk]:
    size = layout.path.stat().st_size
    with _text(layout.path, layout.encoding) as stream:
        done = sum(1 for _ in islice(stream, layout.header_end))
        while block := stream.read(BLOCK_CHARACTERS) + stream.readline():
            frame = _read_regular(block, layout)
            if frame is not None:
                places = np.arange(done + 1, done + 1 + frame.height)
                done += block.count("\n")
            else:
                frame, places, done = _read_irregular(block, stream, done, layout)
            yield Chunk(frame, places, os.lseek(stream.fileno(), 0, os.SEEK_CUR) / size)


def _read_regular(block: str, layout: _Layout) -> pl.DataFrame | None:
    """Read a block at Polars' speed, or return None unless each line is one complete row."""
    data = block.rstrip("\n").encode()
    if layout.padded or not data:
        return None
    try:
        frame = pl.read_csv(
            data, has_header=False, separator=layout.delimiter, schema=layout.schema
        )
    except pl.exceptions.PolarsError:
        return None
    characters = np.frombuffer(data, np.uint8)
    if frame.height != np.count_nonzero(characters == ord("\n")) + 1:
        return None
    # Polars pads short rows and forgives misplaced quotes, so both are checked here.
    separators = characters == ord(layout.delimiter)
    if b'"' in data:
        quotes = characters == ord('"')
        inside = np.logical_xor.accumulate(quotes)
        edge = np.pad(separators | quotes | (characters == ord("\n")), 1, constant_values=True)
        if inside[-1] or (quotes & np.where(inside, ~edge[:-2], ~edge[2:])).any():
            return None
        separators &= ~inside
    return frame if np.count_nonzero(separators) == frame.height * (frame.width - 1) else None


def _read_irregular(
    block: str, rest: Iterable[str], done: int, layout: _Layout
) -> tuple[pl.DataFrame, NDArray[np.int64], int]:
    """Read a block row by row, going on into `rest` if it ends inside a quoted cell.

    Returns the rows, their line numbers and the number of lines now done.
    """
    n_lines = block.count("\n") + (not block.endswith("\n"))
    reader = csv.reader(
        chain(io.StringIO(block), rest),
        delimiter=layout.delimiter,
        skipinitialspace=layout.padded,
        strict=True,
    )
    width = len(layout.schema)
    cells: list[str] = []
    places = []
    while reader.line_num < n_lines:
        line = done + reader.line_num + 1
        try:
            row = next(reader)
        except csv.Error as error:
            raise InputError(
                f"Cannot read line {line} of {layout.path.name} ({error}). Look for a quotation "
                'mark that is not closed; inside a quoted cell, write it twice ("").'
            ) from None
        if len(row) != width:
            if not is_blank(row):
                raise _ragged(row, line, layout)
            row = [""] * width
        cells += row
        places.append(line)
    flat = pl.Series(cells, dtype=pl.String).replace("", None)
    frame = pl.DataFrame(
        {name: flat.gather_every(width, i) for i, name in enumerate(layout.schema)}
    )
    return frame, np.array(places), done + reader.line_num


def _ragged(row: Row, line: int, layout: _Layout) -> InputError:
    width = len(layout.schema)
    remedy = (
        f"Put quotation marks around cells that contain {layout.delimiter!r}"
        if len(row) > width
        else "Complete the line or, if it is a note, delete it"
    )
    return InputError(
        f"Line {line} of {layout.path.name} has {len(row)} cell{'s' * (len(row) != 1)} where the "
        f"header has {width}: {layout.delimiter.join(row)[:60]!r}. {remedy}. If "
        f"{layout.delimiter!r} is not what separates the columns, give --delimiter."
    )
