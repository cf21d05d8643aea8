"""CSV and its relatives: the first lines settle the layout, and Polars reads the text in blocks."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import TextIOWrapper
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import polars as pl

from gmodel.errors import InputError
from gmodel.tables.cells import is_number
from gmodel.tables.layout import (
    Head,
    Row,
    column_names,
    find_header,
    head_length,
    settle_header,
)
from gmodel.tables.options import FileOptions
from gmodel.tables.source import PLACE, WIDTH, Chunk, Source

BLOCK_CHARACTERS = 2**23  # larger blocks take more memory, and save no time
_WIDE, _WIDE_SHARE = 16, 3 / 8  # many columns mean short cells, which take the most memory
_LONGEST_CELL = 2**20  # characters; past this, a quotation mark is taken to be unclosed
_DELIMITERS = "\t;,| "  # in order of preference, when two explain a file equally well
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def open_delimited(path: Path, options: FileOptions) -> Source:
    with _text(path, options) as stream:
        lines = list(islice(stream, head_length(options))) or [""]
    if "\0" in lines[0]:
        raise _wrong_encoding(path, options)
    lines[0] = lines[0].removeprefix("\ufeff")
    lines = ["\n" if options.skips(n) else line for n, line in enumerate(lines, 1)]
    stated = options.delimiter
    if hint := re.fullmatch(r"sep=(.)\n", lines[0]):  # a line that some programs add for Excel
        stated, lines[0] = stated or hint[1], "\n"
    delimiter = _checked(stated, options) if stated else _find_delimiter(lines, options)
    head = _split(lines, delimiter)
    header = settle_header(head, options, "line", path.name)
    names, notes = list(header.names), header.notes

    body = {n: row for n, row in head.items() if n > header.end and any(map(is_number, row))}
    start = header.start or min(head)
    title, body_lines = lines[start - 1], [lines[n - 1] for n in body]
    # If the rows and the header differ in length, a label, row names or a last delimiter is why.
    extra = {len(row) - len(names) for row in body.values()}
    label_at = _label_at(title, body_lines) if delimiter == " " and extra - {0} else None
    if label_at is None and extra == {1}:
        if not any(row[-1].strip() for row in body.values()):  # a delimiter ends each line
            names.append("")
        elif _has_row_names(list(body.values()), delimiter, title[0] == body_lines[0][0] == '"'):
            names.insert(0, "")
            notes.append("The header is one name short: took the first column as R's row names.")
    elif extra == {-1} and not names[-1].strip():
        names.pop()

    schema = pl.Schema(dict.fromkeys(column_names(names, path.name), pl.String()))
    padded = delimiter != " " and title.count(delimiter + " ") >= max(1, len(header.names) - 1)
    text = _Text(path, options, schema, delimiter, start, header.end, padded, label_at)
    return Source(path, options, schema, text.chunks, path.stat().st_size, delimiter, True, notes)


def _split(lines: Sequence[str], delimiter: str) -> Head:
    """The cells of the first lines, by the line on which each row starts."""
    tidy = (line.strip(" \n") + "\n" for line in lines)
    reader = csv.reader(tidy, delimiter=delimiter, skipinitialspace=True)
    rows, start = {}, 1
    # An overlong cell may just mean the wrong delimiter; if not, the full reading reports it.
    with suppress(csv.Error):
        for row in reader:
            rows[start], start = row, reader.line_num + 1
    return {n: row for n, row in rows.items() if "".join(row).strip()}


def _find_delimiter(lines: Sequence[str], options: FileOptions) -> str:
    """The one that splits both the header and the data, and leaves the most numbers whole."""

    def merit(delimiter: str) -> tuple[bool, bool, int]:
        head = _split(lines, delimiter)
        split = [row for row in head.values() if len(row) > 1]
        n_numbers = sum(is_number(cell) for row in split[:30] for cell in row)
        at = options.header_row or (find_header(head) if split else None)
        is_table = len(head.get(at or 0, ())) > 1
        if delimiter == " ":  # spaces occur in any text, so they are the last resort
            return is_table and n_numbers > 0, False, n_numbers or -1
        return is_table, n_numbers > 0, n_numbers

    return max(_DELIMITERS, key=merit)


def _checked(delimiter: str, options: FileOptions) -> str:
    delimiter = _DELIMITER_NAMES.get(delimiter.lower(), delimiter)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise InputError(
            f"{options.spell('delimiter')} takes one character, such as ';', or tab; "
            f"not {delimiter!r}."
        )
    return delimiter


def _label_at(title: str, lines: Sequence[str]) -> int | None:
    """Where the last column starts, if it is lined up under its name, as Winsteps's labels are."""
    *others, last = title.split()
    at = title.rindex(last)
    lined_up = (len(x[:at].split()) == len(others) and not x[at - 1 : at].strip() for x in lines)
    return at if others and all(lined_up) and '"' not in title else None


def _has_row_names(body: Sequence[Row], delimiter: str, quoted: bool) -> bool:
    """Whether the extra cell in each row is a name from write.table, not half of 2,5 or Al B."""
    names, *columns = zip(*body, strict=True)
    if len(set(names)) < len(names):
        return False
    decimal = [any("." in cell and is_number(cell) for cell in cells) for cells in columns]
    # Neither half of a split cell would have a decimal point.
    no_halves = any(decimal) and all(left or right for left, right in pairwise(decimal))
    return no_halves or delimiter not in ", " or quoted


@dataclass(frozen=True)
class _Text:
    """A text file whose layout is settled."""

    path: Path
    options: FileOptions
    schema: pl.Schema
    delimiter: str
    start: int  # the line on which the table starts
    header_end: int
    padded: bool  # spaces follow each delimiter
    label_at: int | None  # from this place in a line on, spaces belong to the last cell

    def chunks(self) -> Iterator[Chunk]:
        size = self.path.stat().st_size
        at_once = int(BLOCK_CHARACTERS * (_WIDE_SHARE if len(self.schema) > _WIDE else 1))
        with _text(self.path, self.options) as stream:
            line = 1 + sum(1 for _ in islice(stream, self.start - 1))
            while block := stream.read(at_once) + stream.readline():
                block = block.removeprefix("\ufeff") if line == 1 else block
                rows, line = self._read(self._regular(block, stream, line).encode(), line)
                if rows[PLACE][0] <= self.header_end:
                    rows = rows[int((rows[PLACE] <= self.header_end).sum()) :]
                yield rows, os.lseek(stream.fileno(), 0, os.SEEK_CUR) / size

    def _regular(self, block: str, stream: TextIOWrapper, line: int) -> str:
        """The block as strict CSV, which is all that Polars reads safely."""
        block = block if block.endswith("\n") else block + "\n"
        if at := self.label_at:
            block = re.sub(rf"(?m)^(.{{{at - 1}}}) (.*)", lambda m: f"{m[1]} {_quote(m[2])}", block)
        d = f"\\x{ord(self.delimiter):02x}"
        strict = rf'\A(?:(?:{" *" * self.padded}"(?:[^"]|"")*"|[^"{d}\n]*)[{d}\n])*\z'
        if '"' in block and not pl.Series([block]).str.contains(strict).item():
            block = self._requoted(block, stream, line, d)
        spaces = "^ +| +$|( ) +" if self.delimiter == " " else f"^ +|({d}) +" * self.padded
        if spaces and (text := pl.Series([block])).str.contains(f"(?m){spaces}").item():
            return text.str.replace_all(f'(?m)("[^"]*")|{spaces}', "$1$2").item()
        return block

    def _requoted(self, block: str, stream: TextIOWrapper, line: int, d: str) -> str:
        """Quote cells such as `5" nail`, and read on if the block ends inside a quoted cell."""
        spaces, opened = " *+" * (self.delimiter != " "), r'"(?:[^"]++|"")*+'
        with_quotes = re.compile(
            rf'(?<![^{d}\n])(?:{spaces}({opened}"){spaces}(?=[{d}\n])|[^"{d}\n]*+"[^{d}\n]*)'
        )
        pieces: list[str] = []
        done = 0
        while found := with_quotes.search(block, done):
            cell, at = found[0].strip(), found.start()
            if found[1] or not (cell.startswith('"') and cell.count('"') % 2):
                pieces += block[done:at], found[1] or _quote(cell)
                done = found.end()
            elif (
                len(block) - at < _LONGEST_CELL
                and re.fullmatch(f" *{opened}", block[at:])
                and (more := stream.read(_LONGEST_CELL // 16) + stream.readline())
            ):
                block += more.removesuffix("\n") + "\n"
            else:
                line += block.count("\n", 0, at)
                raise InputError(
                    f"Cannot read line {line} of {self.path.name}. Look for a quotation mark "
                    'that is not closed; inside a quoted cell, write it twice ("").'
                )
        return "".join(pieces) + block[done:]

    def _read(self, data: bytes, line: int) -> tuple[pl.DataFrame, int]:
        """Rows of strict CSV that start on this line, and the line after them."""
        rows = pl.read_csv(  # under a full line, as Polars takes the width from the first
            self.delimiter.encode() * (len(self.schema) - 1) + b"x\n" + data,
            separator=self.delimiter,
            has_header=False,
            schema=self.schema,
            truncate_ragged_lines=True,
        )[1:]
        # Polars pads short rows and does not say where rows lie, so both are counted here.
        characters = np.frombuffer(data, np.uint8)
        is_delimiter, is_break = characters == ord(self.delimiter), characters == ord("\n")
        outside = ~np.logical_xor.accumulate(characters == ord('"')) if b'"' in data else None
        if outside is not None:
            is_delimiter &= outside
        n_lines = int(np.count_nonzero(is_break))
        places, widths = np.arange(line, line + n_lines), np.full(n_lines, rows.width)
        is_even = np.count_nonzero(is_delimiter) == n_lines * (rows.width - 1)
        if not is_even or rows.height != n_lines or rows[:, -1].has_nulls():
            breaks = np.flatnonzero(is_break)
            ends = slice(None) if outside is None else outside[breaks]
            starts = np.r_[0, breaks[ends][:-1] + 1]
            widths = np.add.reduceat(is_delimiter, starts, dtype=np.int32).astype(int) + 1
            places = np.r_[line, places[ends][:-1] + 1]
        return rows.hstack([pl.Series(PLACE, places), pl.Series(WIDTH, widths)]), line + n_lines


def _quote(cell: str) -> str:
    return '"' + cell.strip().replace('"', '""') + '"'


@contextmanager
def _text(path: Path, options: FileOptions) -> Iterator[TextIOWrapper]:
    try:
        with path.open(encoding=options.encoding or "utf-8") as stream:
            yield stream
    except UnicodeError:
        raise _wrong_encoding(path, options) from None


def _wrong_encoding(path: Path, options: FileOptions) -> InputError:
    return InputError(
        f"{path.name} is not {options.encoding or 'utf-8'} text. Save it as UTF-8, or name its "
        f"encoding: {options.spell('encoding', 'cp1252')} for Western European Windows, "
        f"{options.spell('encoding', 'utf-16')} for Excel's 'Unicode text'."
    )
