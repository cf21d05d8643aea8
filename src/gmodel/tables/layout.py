"""Where the table lies in a sheet or a text file: its header, and the rows that are not data."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low, mode

import numpy as np
import polars as pl

from gmodel.errors import InputError
from gmodel.tables.cells import is_number, is_word
from gmodel.tables.options import FileOptions
from gmodel.tables.roles import PERSON, is_id_name
from gmodel.tables.source import PLACE, WIDTH, Chunk, Source

HEAD_ROWS = 200  # the header is looked for among this many rows
TAIL_ROWS = 200  # and notes among this many
_SUMMARY_ROWS = 6  # as many as N, mean, SD, minimum, median and maximum take
_SUMMARY = re.compile(
    r"(?i)((grand |sub)?totals?|sum|average|mean|median|overall|st(andar)?d?\.? ?dev(iation|\.)?)"
    r"\s*(\(.*\))?:?"
)
# These could be South Dakota, or Max, so they count only beside one of the above.
_LESSER_SUMMARY = re.compile(r"(?i)(s\.?[de]\.?|std|n|count|(min|max)(imum|\.)?|var(iance)?):?")
_SUBTOTAL = r"(?i)^\s*sub[- ]?total:?\s*$"  # which, unlike Total, is no group's or measure's name
_LABEL_COLUMNS = 3  # it is written on the left

Row = Sequence[str]
Head = Mapping[int, Row]  # the first rows that are neither blank nor skipped, by their numbers


@dataclass(frozen=True)
class Header:
    """The names as typed, the rows on which they start and end, and what was passed over."""

    names: Row
    start: int
    end: int
    notes: list[str]


def head_length(options: FileOptions) -> int:
    """How many rows to look at, to settle the layout."""
    skipped = [span.stop for span in options.rows("skip_rows") if span.start <= HEAD_ROWS]
    return HEAD_ROWS + max([options.header_row or 0, *(n for n in skipped if n < 10**5)])


def settle_header(head: Head, options: FileOptions, noun: str, file: str) -> Header:
    """The header that was stated, or else the one found. `noun` is "line" or "row"."""
    if not head and not options.header_row:
        raise InputError(f"{file} is empty. Export the table again.")
    if options.header_row == 0:
        return Header([str(i + 1) for i in range(mode(map(len, head.values())))], 0, 0, [])
    at = options.header_row or find_header(head)
    if at is None:
        raise InputError(
            f"Found no row of column names in {file}. If it has no header, give "
            f"{options.spell('header_row', 0)}, and call the columns 1, 2, 3, ... If {noun} "
            f"{min(head)} or another is the header, say so with "
            f"{options.spell('header_row', min(head))}."
        )
    if at not in head:
        raise InputError(
            f"{noun.title()} {at} of {file} holds no column names. Give "
            f"{options.spell('header_row')} the header's {noun}, counting from 1, or 0 for none."
        )
    notes = []
    if at > min(head) and not options.header_row:
        notes.append(f"Took {noun} {at} of {file} as the header, skipping the text above.")
    # Dashes alone underline the header or say "no unit". With two columns, they may be a person.
    is_ruled = len(head[at]) > 2 and set("".join(head.get(at + 1, ""))) - {" "} == {"-"}
    if is_ruled := is_ruled and not options.keeps(at + 1):
        notes.append(f"Skipped the row of dashes below {noun} {at} of {file}.")
    return Header(head[at], at, at + is_ruled, notes)


def find_header(head: Head) -> int | None:
    """The row that best names the numbers in the first full row of data, or else that row."""
    # The first cell is not counted, since titles fill it and R leaves it empty.
    size = {n: sum(bool(cell.strip()) for cell in row[1:]) for n, row in head.items()}
    numeric = [n for n, row in head.items() if any(map(is_number, row))]
    if not numeric:
        return max(size, key=size.__getitem__, default=None)
    usual = median_low(size[n] for n in numeric[len(numeric) // 2 :])
    first = next(n for n in numeric if size[n] >= usual)

    def merit(n: int) -> tuple[bool, int, bool, int, bool]:
        extra = len(head[first]) - len(head[n])  # R's row names make it 1
        return extra >= -1, _n_named(head[n], head[first]), extra <= 1, size[n], n + 1 in head

    half = sum(map(is_number, head[first])) / 2
    if above := [n for n in head if n < first and _n_named(head[n], head[first]) >= half]:
        return max(above, key=merit)
    below = [head[n] for n in numeric if n > first]
    return first if below and _names_despite_numbers(head[first], below) else None


def _n_named(names: Row, cells: Row) -> int:
    """How many numbers have a word above them, allowing for R's row names."""
    shifts = (cells, cells[1:]) if len(cells) == len(names) + 1 else (cells,)
    return max(
        sum(is_word(a) and is_number(b) for a, b in zip(names, row, strict=False)) for row in shifts
    )


def _names_despite_numbers(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row with numbers is a header, like `mean,2.5,97.5` or `person,101,205`."""
    corner, *labels = (cell.strip() for cell in row)
    if _n_named(row, below[0]) or is_id_name(corner) or PERSON.candidates([corner]):
        return True
    # Items named by numbers: these all differ, and most are unlike the one-digit answers.
    answers = {cell.strip() for cells in below for cell in cells[1:] if is_number(cell)}
    return (
        len(set(labels)) == len(labels) > 2
        and all(len(answer) == 1 for answer in answers)
        and 2 * len(set(labels) - answers) > len(labels)
    )


def column_names(header: Row, file: str) -> list[str]:
    """Names without stray spaces. A blank or repeated one gets its number, unless it is first."""
    names = [name.strip() or (f"column_{i + 1}" if i else "") for i, name in enumerate(header)]
    counts = Counter(names)
    for name in counts:
        if name.startswith("^") and name.endswith("$"):  # Polars would take it for a pattern
            raise InputError(f"Rename column {name!r} of {file}: drop its ^ or its $.")
    return [n if counts[n] == 1 else f"{n} (column {i + 1})" for i, n in enumerate(names)]


def filled(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return (cells.str.strip_chars() != "").fill_null(False)
    return cells.is_not_null()


def data_rows(source: Source) -> Iterator[Chunk]:
    """A file's chunks without skipped rows, blank rows and notes, which `source.notes` records."""
    held, n_blank, at_top = None, 0, True
    for rows, progress in source.chunks():
        for span in source.options.rows("skip_rows"):
            rows = rows.filter(~pl.col(PLACE).is_between(span[0], span[-1]))
        if not source.typed_by_hand:
            yield rows, progress
            continue
        kept = _without_blanks(rows, source)
        n_blank += rows.height - kept.height
        held = kept if held is None else pl.concat([held, kept])
        if held.height > 2 * TAIL_ROWS:  # the last rows wait: they may be notes
            yield _checked(held[:-TAIL_ROWS], source, at_top, at_bottom=False), progress
            held, at_top = held[-TAIL_ROWS:], False
    if held is None:
        return
    notes = [f"Skipped {n_blank:,} blank row{'s' * (n_blank > 1)}."] if n_blank else []
    if (end := _start_of_notes(held, source)) < held.height:
        notes.append(
            f"Skipped the notes from {source.noun} {held[PLACE][end]} of {source.path.name} on "
            f"({_cells(held, end, source)[0][:40]!r})."
        )
    source.notes.extend(note for note in notes if note not in source.notes)
    yield _checked(held[:end], source, at_top, at_bottom=True), 1.0


def _without_blanks(rows: pl.DataFrame, source: Source) -> pl.DataFrame:
    blank = pl.int_range(rows.height, eager=True)
    for name in source.schema:
        if not len(blank := blank.filter(~filled(rows[name].gather(blank)))):
            return rows
    return rows.filter(pl.repeat(True, rows.height, eager=True).scatter(blank, False))


def _cells(rows: pl.DataFrame, i: int, source: Source) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in rows.row(i)[: len(source.schema)]]


def _start_of_notes(rows: pl.DataFrame, source: Source) -> int:
    """Notes are last rows without numbers. A name alone could be a person, unless set apart."""
    start, places = rows.height, rows[PLACE].to_numpy()
    for i in range(rows.height - 1, max(0, rows.height - TAIL_ROWS), -1):
        first, *others = _cells(rows, i, source)
        is_ragged = rows[WIDTH][i] != len(source.schema)
        is_text = not any(map(is_number, [first, *others])) and (is_ragged or not any(others))
        is_headed = re.match(r"(?i)(sources?|notes?) ?:", first)
        if not others or source.options.keeps(int(places[i])) or not (is_text or is_headed):
            break
        is_apart = places[i] - places[i - 1] > np.diff(places).min()
        if is_ragged or is_headed or is_apart or re.match(r"[*†©]|# |---|.*: ", first):
            start = i
    return start


def _checked(rows: pl.DataFrame, source: Source, at_top: bool, at_bottom: bool) -> pl.DataFrame:
    """The rows, unless one has too many or too few cells, or sums up the others."""
    if len(ragged := (rows[WIDTH] != len(source.schema)).arg_true()):
        raise _ragged(rows, ragged[0], source)
    edges = {0} if at_top and rows.height else set()
    edges.update(range(rows.height)[-_SUMMARY_ROWS:] if at_bottom else ())
    labels = {
        place: label.strip()
        for name in list(source.schema)[:_LABEL_COLUMNS]
        if rows[name].dtype == pl.String and str(rows[name].max()) >= "A"
        for place, label in rows[PLACE, name].filter(rows[name].str.contains(_SUBTOTAL)).iter_rows()
        if not source.options.keeps(place)
    }
    has_subtotals = bool(labels)
    for i in sorted(edges):
        named = zip(source.schema, _cells(rows, i, source), strict=True)
        name, label = next(((name, cell) for name, cell in named if is_word(cell)), ("", ""))
        if source.options.keeps(place := rows[PLACE][i]):
            continue
        is_summary = _SUMMARY.fullmatch(label) or _LESSER_SUMMARY.fullmatch(label)
        if is_summary and (rows[name] == rows[name][i]).sum() == 1 < rows.height:
            labels[place] = label
    if has_subtotals or any(map(_SUMMARY.fullmatch, labels.values())):
        shown = ", ".join(f"{place} ({label!r})" for place, label in labels.items())
        places, spell = ",".join(map(str, labels)), source.options.spell
        raise InputError(
            f"{source.path.name} seems to have a summary of its other rows in {source.noun}"
            f"{'s' * (len(labels) > 1)} {shown}. Leave that out with {spell('skip_rows', places)} "
            f"or, if it is data, keep it with {spell('keep_rows', places)}."
        )
    return rows[[name for name in rows.columns if name != WIDTH]]  # `drop` would copy every cell


def _ragged(rows: pl.DataFrame, i: int, source: Source) -> InputError:
    line, n, width = rows[PLACE][i], rows[WIDTH][i], len(source.schema)
    text, spell = str(source.delimiter).join(_cells(rows, i, source)[:n]), source.options.spell
    remedy = "Complete the line"
    if n > width:
        remedy = f"Name every column, put quotation marks around cells with {source.delimiter!r}"
    return InputError(
        f"Line {line} of {source.path.name} has {n} cell{'s' * (n != 1)} where the header has "
        f"{width}. It starts {text[:60]!r}. {remedy}, or leave it out with "
        f"{spell('skip_rows', line)}. If {source.delimiter!r} is not what separates the columns, "
        f"give {spell('delimiter')}; if the header is another line, {spell('header_row')}."
    )
