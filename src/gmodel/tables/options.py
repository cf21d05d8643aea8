"""What a user can say about one file, where its layout is not to be found from the file."""

import re
import sys
from collections.abc import Collection
from dataclasses import dataclass

from gmodel.errors import InputError


@dataclass(frozen=True)
class FileOptions:
    """How to read one file. Each field that is left out is found from the file.

    Rows are numbered from 1, as an editor or a spreadsheet shows them. The values are checked
    when the file is opened, so a command line can pass them on as they were typed.
    """

    encoding: str | None = None
    """The text's encoding, if it is not UTF-8."""
    delimiter: str | None = None
    """What separates the columns: one character, or tab, space, comma or semicolon."""
    decimal: str | None = None
    """The decimal mark, . or , (the other one then separates thousands)."""
    sheet: str | int | None = None
    """A workbook's sheet, by name or counting from 1."""
    header_row: int | None = None
    """The row of column names. With 0 there is none, and the columns are named 1, 2, 3, ..."""
    missing: str | float | Collection[str | float] = ()
    """Further words or codes that mean missing, such as `Not Available` or -99. One for each."""
    skip_rows: str | int | Collection[int] = ()
    """Rows to leave out, such as `2`, `41-42`, `2,41-` (from 41 to the end), or a list."""
    keep_rows: str | int | Collection[int] = ()
    """Rows that are data though they look like a summary or a note, written as `skip_rows`."""
    flag_prefix: str | None = None
    """How this file's flags begin, such as `--` or `--items-`. None means Python's keywords."""

    def spell(self, field: str, value: object = None) -> str:
        """An option as this file's user would type it: `--items-decimal ,` or `decimal=','`."""
        if self.flag_prefix is None:
            return f"read_table(..., {field}={'...' if value is None else repr(value)})"
        flag = self.flag_prefix + field.replace("_", "-")
        if value is None:
            return flag
        is_plain = all(c.isalnum() or c in ".,-" for c in str(value))
        return f"{flag} {value if is_plain else repr(value)}"

    def skips(self, row: int) -> bool:
        """Whether a row is to be left out, or lies above the stated header."""
        return row < (self.header_row or 0) or any(row in span for span in self.rows("skip_rows"))

    def keeps(self, row: int) -> bool:
        return any(row in span for span in self.rows("keep_rows"))

    def check(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{self.spell('decimal')} takes . or , not {self.decimal!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"{self.encoding!r} is not a known encoding. Try "
                f"{self.spell('encoding', 'cp1252')} or {self.spell('encoding', 'utf-16')}."
            ) from None
        for field in "skip_rows", "keep_rows":
            self.rows(field)

    def rows(self, field: str) -> list[range]:
        """The rows that `skip_rows` or `keep_rows` names."""
        spans = []
        for part in ",".join(as_texts(getattr(self, field))).split(","):
            if span := re.fullmatch(r"\s*([1-9]\d{0,11})\s*(-\s*(\d{0,12}))?\s*", part):
                last = int(span[3] or sys.maxsize - 1) if span[2] else int(span[1])
                spans.append(range(int(span[1]), last + 1))
            if part and not (span and spans[-1]):
                raise InputError(
                    f"{self.spell(field)} takes rows counted from 1, such as 2 or 41-42, or 41- "
                    f"for all from there on; not {part!r}."
                )
        return spans


def as_texts(values: str | float | Collection[str | float]) -> list[str]:
    """One value or several, as text."""
    if isinstance(values, str) or not isinstance(values, Collection):
        values = [values]
    return [str(value).strip() for value in values]
