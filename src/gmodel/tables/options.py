"""What a user can say about one file, where its layout is not to be found from the file."""

from collections.abc import Collection
from dataclasses import dataclass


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
