"""From cells as typed to numbers: the file's decimal mark, and its words for missing."""

import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from gmodel.errors import InputError
from gmodel.tables.options import as_texts
from gmodel.tables.roles import ITEM, PERSON, is_id_name
from gmodel.tables.source import Source

# What programs write for a missing value. None, Nan or ? could be a real label, and these not.
_NO_LABEL = {"NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", ".", "#N/A", "#NULL!"}
MISSING = frozenset(
    {word.lower() for word in _NO_LABEL}
    | {"", "..", "-", "--", "–", "—", "?", "n.a.", "none", "missing"}
    | {"#div/0!", "#value!", "#num!", "#ref!", "#name?"}
    | {f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"}  # Stata's kinds of missing
)
OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " \u00a0\u202f'’"  # these only ever separate thousands
# Digits that would not survive as a number: 007, +4930123, 756.123.456, or more than a float holds.
CODE = r"^\s*(?:-?0[0-9].*|\+[0-9]+|[0-9]+(?:[. ][0-9]{3}){2,}|-?[0-9]{16,})\s*$"
AMBIGUOUS = r"^[+\-−]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # 1,234 is a number under either mark


def _written_with(mark: str) -> str:
    plain = rf"(?:[0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(?:[eE][+\-]?[0-9]+)?"
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{OTHER_MARK[mark]}{_SPACERS}][0-9]{{3}})+(?:[{mark}][0-9]*)?"
    return rf"^[+\-−]?(?:{plain}|{grouped}|(?i:inf|infinity))$"


NUMBER = "|".join(map(_written_with, OTHER_MARK))
_NUMBER = re.compile(NUMBER)


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return _NUMBER.match(cell.strip()) is not None


def is_word(cell: str) -> bool:
    """Whether the cell is text that is neither a number nor a usual word for missing."""
    return cell.strip().lower() not in MISSING and not is_number(cell)


@dataclass(frozen=True)
class Notation:
    """How one file writes its numbers and its missing values."""

    source: Source
    mark: str | None  # the decimal mark, unless the file leaves it in doubt
    numeric: tuple[str, ...] = ()  # text columns that seem to hold numbers, not labels or ids

    @classmethod
    def of(cls, sample: pl.DataFrame, source: Source) -> "Notation":
        """The mark that was stated, or else the one that the columns of numbers show."""
        text = sample.select(pl.col(pl.String).str.strip_chars())
        absent = cls(source, None).is_missing(pl.all())
        answers = text.select((pl.all().str.contains(NUMBER) | absent).all())
        numeric = tuple(a.name for a in answers if a.item() and not is_id_name(a.name))
        cells = pl.concat([pl.Series(dtype=pl.String), *(text[name] for name in numeric)])
        cells = cells.filter(cells.str.contains(NUMBER) & ~cells.str.contains(CODE))
        shown = {m for m in ".," if not cells.str.contains(_written_with(OTHER_MARK[m])).all()}
        if stated := source.options.decimal:
            if shown and stated not in shown and not cells.str.contains(f"[{stated}]").any():
                example = cells.filter(~cells.str.contains(_written_with(stated)))[0]
                raise InputError(
                    f"{source.path.name} has numbers such as {example}, and none with the decimal "
                    f"mark {stated!r}. Leave out {source.options.spell('decimal', stated)}."
                )
            return cls(source, stated, numeric)
        if len(shown) == 1:
            return cls(source, shown.pop(), numeric)
        # Commas between columns go with decimal points; semicolons often go with decimal commas.
        in_doubt = source.delimiter not in (",", None) if shown else source.delimiter == ";"
        return cls(source, None if in_doubt else ".", numeric)

    def is_missing(self, cells: pl.Expr) -> pl.Expr:
        words = [*MISSING, *map(str.lower, self._stated)]
        return cells.str.strip_chars().str.to_lowercase().is_in(words).fill_null(True)

    def parse(self, cells: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Text as floats, and the positions of the cells that are neither numbers nor missing."""
        # A plain cast settles nearly every cell; patterns are slower, and get only the rest.
        pointed = cells.str.replace(",", ".", literal=True) if self.mark == "," else cells
        values = pointed.cast(pl.Float64, strict=False)
        unsettled = values.is_null()
        if self.mark != ".":
            unsettled |= cells.str.contains(".", literal=True)
        rest = (unsettled & cells.is_not_null()).arg_true()
        if len(rest):
            second_try = self._standardise(cells[rest]).cast(pl.Float64)
            values = values.scatter(rest, second_try)
            absent = pl.select(self.is_missing(pl.lit(cells[rest]))).to_series()
            rest = rest.filter(second_try.is_null() & ~absent)
        return self.without_codes(values), rest

    def without_codes(self, cells: pl.Series) -> pl.Series:
        """Numbers or labels, with null for each that stands for a missing value."""
        # Where an answer of 9 means missing, there may still be a person 9 and an item 9.
        is_key = PERSON.candidates([cells.name]) or ITEM.candidates([cells.name])
        if cells.dtype == pl.String:
            labels = cells.str.strip_chars()
            usual = self.source.typed_by_hand and "" not in self._stated
            usual &= bool(cells.name) and not ITEM.candidates([cells.name])  # NA can be an item
            absent = labels.is_in(["", *(_NO_LABEL if usual else ())])
            if self._stated and not is_key:
                absent |= labels.str.to_lowercase().is_in([word.lower() for word in self._stated])
                absent |= labels.cast(pl.Float64, strict=False).is_in(self._codes)
        elif cells.dtype.is_numeric() and self._stated and not is_key:
            kind = pl.Float32 if cells.dtype == pl.Float32 else pl.Float64
            absent = cells.cast(kind).is_in(pl.Series(self._codes, dtype=kind).implode())
        else:
            return cells
        return cells.set(absent.fill_null(False), None)

    def with_points(self, cells: pl.Series) -> pl.Series:
        """Numbers with a decimal point and no thousands separators, and all else as it was."""
        if self.mark == "," and not cells.str.contains(".", literal=True).any():
            return cells.str.replace(",", ".", literal=True)
        if self.mark != ",":
            is_short = not (cells.str.len_bytes() >= len("1,000")).any()  # which is quick to see
            if is_short or not cells.str.contains(",", literal=True).any():
                return cells
        return self._standardise(cells).fill_null(cells)

    def _standardise(self, cells: pl.Series) -> pl.Series:
        """The same digits as Python writes them; null if not surely a number."""
        cells, mark = cells.str.strip_chars(), self.mark or "."
        is_sure = cells.str.contains(_written_with(mark))
        if self.mark is None:
            is_sure &= ~cells.str.contains("[.,]")
        elif not self.source.options.decimal:  # a lone 1,234 may be a slip for 1.234
            is_sure &= ~cells.str.contains(AMBIGUOUS.replace("[.,]", f"[{OTHER_MARK[mark]}]"))
        digits = cells.str.replace_all(f"[{OTHER_MARK[mark]}{_SPACERS}]", "")
        return digits.str.replace_many([",", "−"], [".", "-"]).set(~is_sure.fill_null(False), None)

    @cached_property
    def _stated(self) -> list[str]:
        return as_texts(self.source.options.missing)

    @cached_property
    def _codes(self) -> list[float]:
        words = pl.Series(self._stated, dtype=pl.String)
        codes = self._standardise(words).fill_null(words).cast(pl.Float64, strict=False)
        return codes.drop_nulls().to_list()
