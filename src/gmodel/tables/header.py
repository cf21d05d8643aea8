"""Where the table starts in a sheet or a text file, and what its columns are called."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low

from gmodel.errors import InputError
from gmodel.tables.cells import is_missing, is_number

HEAD_ROWS = 200  # the header is looked for among this many rows

Row = Sequence[str]


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def find_header(rows: Sequence[Row]) -> int | None:
    """The index of the row of column names, or None if the data begin without one.

    Of the rows above the first ordinary row of numbers, it is the one that best names the cells
    below it. Titles, export details and rows of group names are shorter or have gaps.
    """
    # The first cell is not counted, since titles fill it and R leaves it empty.
    filled = {
        i: sum(not is_missing(cell) for cell in row[1:])
        for i, row in enumerate(rows)
        if not is_blank(row)
    }
    if not filled:
        return None
    usual = median_low(list(filled.values())[len(filled) // 2 :])
    numeric = (i for i, n in filled.items() if n >= usual and any(map(is_number, rows[i])))
    first_numeric = next(numeric, len(rows))
    data = rows[min(first_numeric, max(filled))]

    def merit(i: int) -> tuple[bool, int, int, bool]:
        pairs = list(zip(rows[i], data, strict=False))[1:]
        n_named = sum(_names_a_number(name, cell) for name, cell in pairs)
        return len(data) - len(rows[i]) in (0, 1), n_named, filled[i], i + 1 in filled

    if above := [i for i, n in filled.items() if i < first_numeric and 2 * n >= usual]:
        return max(above, key=merit)
    below = [rows[i] for i in filled if i > first_numeric]
    return first_numeric if below and _names_despite_numbers(rows[first_numeric], below) else None


def _names_a_number(name: str, cell: str) -> bool:
    return is_number(cell) and not is_number(name) and not is_missing(name)


def _names_despite_numbers(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row with numbers in it is a header, like `person,1,2,3` or `mean,2.5,97.5`."""
    if any(map(_names_a_number, row, below[0])):
        return True
    labels = [cell.strip() for cell in row[1:]]
    return (
        not is_number(row[0])
        and all(label.isdecimal() for label in labels)
        and all(int(b) == int(a) + 1 for a, b in pairwise(labels))
    )


def skipped_around(rows: Sequence[Row], at: int, where: str) -> tuple[int, list[str]]:
    """The index of the header's last row, and notes on what is not data. `where` locates `at`."""
    notes = []
    if not all(map(is_blank, rows[:at])):
        notes.append(f"Took {where} as the header, skipping the text above.")
    # Dashes alone underline the header or say "no unit". With two columns, they may be a person.
    if len(rows[at]) > 2 and at + 1 < len(rows) and set("".join(rows[at + 1])) - {" "} == {"-"}:
        return at + 1, [*notes, f"Skipped the row of dashes below {where}."]
    return at, notes


def column_names(header: Row, source: str) -> list[str]:
    """Names without stray spaces. An unnamed first column stays so; others get their number."""
    names = [name.strip() or (f"column_{i + 1}" if i else "") for i, name in enumerate(header)]
    for name, count in Counter(names).items():
        if name.startswith("^") and name.endswith("$"):  # Polars would take it for a pattern
            raise InputError(f"Rename column {name!r} of {source}: drop its ^ or its $.")
        if count > 1:
            places = " and ".join(str(i + 1) for i, other in enumerate(names) if other == name)
            raise InputError(
                f"{source} has {count} columns named {name!r} (columns {places}). "
                "Give each column its own name."
            )
    return names


def no_header(source: str) -> InputError:
    return InputError(
        f"Found no row of column names in {source}. Put one above the data or, if the columns "
        "are not being told apart, give --delimiter."
    )
