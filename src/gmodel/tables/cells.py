"""From cells as typed to numbers, and the decimal mark that this depends on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from gmodel.tables.roles import is_id_name

MISSING = frozenset(
    {"", ".", "..", "-", "--", "–", "—", "?", "na", "n/a", "n.a.", "<na>", "nan", "null", "none"}
    | {"missing", "#n/a", "#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?"}
    | {f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"}  # Stata's kinds of missing
)
OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " \u00a0\u202f'’"  # these only ever separate thousands


def _plain(mark: str) -> str:
    return rf"[+\-−]?(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:[eE][+\-]?[0-9]+)?"


def _grouped(mark: str) -> str:
    separator = f"[{OTHER_MARK[mark]}{_SPACERS}]"
    return rf"[+\-−]?[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{3}})+(?:[{mark}][0-9]*)?"


_WRITTEN_WITH = {mark: f"^(?:{_plain(mark)}|{_grouped(mark)})$" for mark in OTHER_MARK}
NUMBER = "|".join([*_WRITTEN_WITH.values(), r"^[+\-−]?(?i:inf|infinity)$"])
_NUMBER = re.compile(NUMBER)


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return _NUMBER.match(cell.strip()) is not None


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def missing(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().is_in(list(MISSING)).fill_null(True)


def ambiguous(mark: str) -> str:
    """The pattern of 1,234 or 1.234, where `mark` may be decimal or separate thousands."""
    return rf"^[+\-−]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$"


@dataclass(frozen=True)
class Notation:
    """How one column writes its numbers. This matters only for cells such as 1,234."""

    mark: str | None  # the decimal mark, if known
    stated: bool = False  # the user gave it, so the other mark separates thousands
    numeric: bool = False  # it seems to hold numbers, not labels or ids

    def standardise(self, cells: pl.Series) -> pl.Series:
        """The same digits with a decimal point and no grouping; null if not surely a number."""
        cell = pl.col("cell")
        point, comma = (cell.str.contains(_WRITTEN_WITH[mark]) for mark in ".,")
        if self.stated:
            point, comma = (point, comma & ~point) if self.mark == "." else (point & ~comma, comma)
        else:
            if self.mark != ".":
                point &= ~cell.str.contains(ambiguous("."))
            if self.mark != ",":
                comma &= ~cell.str.contains(ambiguous(","))
            point &= ~cell.str.contains(ambiguous(","))
            comma &= ~cell.str.contains(ambiguous("."))
        standard = (
            pl.when(point)
            .then(cell.str.replace_all(f"[,{_SPACERS}]", ""))
            .when(comma)
            .then(cell.str.replace_all(f"[.{_SPACERS}]", "").str.replace(",", ".", literal=True))
            .when(cell.str.contains(r"^[+\-−]?(?i:inf|infinity)$"))
            .then(cell)
            .str.replace("−", "-", literal=True)
        )
        frame = cells.str.strip_chars().to_frame("cell")
        return frame.select(standard.alias(cells.name)).to_series()

    def with_points(self, cells: pl.Series) -> pl.Series:
        """The cells with decimal commas turned into points, and everything else as it was."""
        has_comma = cells.str.contains(",", literal=True)
        regrouped = self.stated and self.mark == ","  # here 1.234 must become 1234
        if not has_comma.any() and not regrouped:
            return cells
        if self.mark == "," and not cells.str.contains(".", literal=True).any():
            pointed = cells.str.replace(",", ".", literal=True)
            if pointed.cast(pl.Float64, strict=False).count() == has_comma.count():
                return pointed
        return self.standardise(cells).fill_null(cells).zip_with(has_comma | regrouped, cells)

    def parse(self, cells: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The cells as floats, and the positions of those neither numbers nor missing."""
        # A plain cast settles nearly every cell; patterns are slower, and get only the rest.
        if self.mark == ",":
            values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        else:
            values = cells.cast(pl.Float64, strict=False)
        unsettled = values.is_null()
        if self.mark != ".":
            unsettled |= cells.str.contains(".", literal=True)
        rest = (unsettled & cells.is_not_null()).arg_true()
        if rest.is_empty():
            return values, rest
        second_try = self.standardise(cells[rest]).cast(pl.Float64)
        unreadable = rest.filter(second_try.is_null() & ~missing(cells[rest]))
        return values.scatter(rest, second_try), unreadable


def infer_notations(
    sample: pl.DataFrame, *, decimal: str | None, usual_mark: str | None
) -> Mapping[str, Notation]:
    """Each text column's notation: from its own cells, else from the other columns'."""
    text = sample.select(pl.col(pl.String).str.strip_chars())

    def columns_where(condition: pl.Expr) -> set[str]:
        return {answer.name for answer in text.select(condition) if answer.item()}

    cell = pl.all()
    absent = cell.str.to_lowercase().is_in(list(MISSING))
    # Ids and labels, such as 1,2 among words, neither show the decimal mark nor are rewritten.
    numeric = columns_where((cell.str.contains(NUMBER) | absent).all())
    numeric = {name for name in numeric if not is_id_name(name)}
    showing = {}
    for mark, other in OTHER_MARK.items():
        only_this = cell.str.contains(_WRITTEN_WITH[mark]) & ~cell.str.contains(
            _WRITTEN_WITH[other]
        )
        showing[mark] = columns_where(only_this.any())
    in_table = [mark for mark in showing if showing[mark] & numeric]

    def notation(name: str) -> Notation:
        if decimal:
            return Notation(decimal, stated=True, numeric=name in numeric)
        own = [mark for mark in showing if name in showing[mark]]
        marks = own or in_table
        mark = marks[0] if len(marks) == 1 else None if own else usual_mark
        # Where other columns have decimal points, 1,2 is more likely a list than a number.
        is_list = own == [","] and "." in in_table and usual_mark == "."
        return Notation(mark, numeric=name in numeric and not is_list)

    return {name: notation(name) for name in text.columns}
