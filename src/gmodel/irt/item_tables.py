"""A table of item parameters: its names, its columns, and which of them have been read."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from gmodel.arrays import Array
from gmodel.data.columns import RowError, as_numbers
from gmodel.errors import InputError, listed

MAX_ITEMS = 100_000
MAX_CATEGORIES = 101

NAME_HEADINGS = ("item", "item_id", "itemid", "item_name", "name", "id")
BLANK_HEADINGS = ("", "unnamed: 0", "column_1", "x", "...1")  # R's row names, once read back
SCALING = "scaling_constant"
USUAL_CONSTANTS = (1, 1.7, 1.701, 1.702)
#: Columns that no model has: by a word in the heading, or by the whole of it.
HARMLESS_WORDS = (
    r"se|stderr|error|ci|modlse|id|count|infit|outfit|fit|mnsq|msq|zstd|rmsd|rmsea|x2|chi2|chisq"
)
HARMLESS_HEADINGS = (
    r"se[abcdgu]\d*|n|n_?(obs|persons|responses)|df|p|p[_. -]?value|r?pbis|ptma|key|entry"
    r"|position|order|sequence|form|block|booklet|grade|year|exposure"
)


class ItemTable:
    """Columns by heading, in lower case. `named` says whether `names` are more than numbering.

    Readers ask for columns by regular expressions, and `unread` keeps what none has asked for.
    """

    def __init__(self, table: Any) -> None:
        self.given, self._spelt = _columns(table)
        lengths = {len(values) for values in self.given.values() if values.ndim}
        if len(lengths) > 1 or any(values.ndim > 1 for values in self.given.values()):
            raise InputError("The item table's columns differ in shape. Give one row per item.")
        self.size = max(lengths, default=1)
        if not 0 < self.size <= MAX_ITEMS:
            raise InputError(
                f"The item table has {self.size:,} rows. Give from 1 to {MAX_ITEMS:,} items."
            )
        self.names, self.named = self._read_names(getattr(table, "index", None))
        self.unread = set(self.given) - {*NAME_HEADINGS, *BLANK_HEADINGS}

    def headings(self, pattern: str) -> list[str]:
        return [heading for heading in self.given if re.fullmatch(pattern, heading)]

    def column(self, pattern: str, absent: float = np.nan) -> Array:
        """The numbers under any heading that matches. Several such columns must agree."""
        headings = self.headings(pattern)
        merged = np.full(self.size, np.nan if headings else absent)
        for heading in headings:
            try:
                given = np.broadcast_to(self.given[heading], self.size)
                numbers = as_numbers(given, heading, self.names)
            except RowError as error:  # not a row of the persons' table
                raise InputError(f"In the item table, {error}") from None
            self.refuse(heading, np.isinf(numbers), "is infinite", "Give finite parameters.")
            differs = np.abs(numbers - merged) > 0
            self.refuse(heading, differs, f"contradicts {headings[0]}", "Keep one of the two.")
            merged = np.fmax(numbers, merged)
        self.unread -= set(headings)
        return merged

    def by_category(self, pattern: str, first: int = 1) -> Array:
        """(items, categories from `first` on), where # in the pattern is the category's number."""
        numbered = pattern.replace("#", r"(\d+)")
        matches = filter(None, (re.fullmatch(numbered, heading) for heading in self.given))
        last = max([first, *(int(match[1]) for match in matches)])
        if last >= MAX_CATEGORIES:
            raise InputError(f"An item may have up to {MAX_CATEGORIES} categories, not {last + 1}.")
        return np.column_stack(
            [self.column(pattern.replace("#", f"0*{k}")) for k in range(first, last + 1)]
        )

    def labels(self, pattern: str) -> Array:
        """The text under the first heading that matches, or empty labels."""
        headings = self.headings(pattern)[:1]
        self.unread -= set(headings)
        return np.broadcast_to(as_labels(self.given[headings[0]] if headings else ""), self.size)

    def ignore(self, headings: Any) -> None:
        """Take columns out before any is read."""
        keys = {spelling: key for key, spelling in self._spelt.items()}
        for heading in as_labels(headings):
            if (key := keys.get(heading, heading.lower())) not in self._spelt:
                raise InputError(f"ignore names {heading!r}, which is not in the item table.")
            self.given.pop(key, None)
            self.unread.discard(key)

    def unused(self) -> list[str]:
        """The columns of numbers that were not read. Any that could be a parameter is refused."""
        left = [key for key in self.given if key in self.unread and _has_numbers(self.given[key])]
        if unknown := [self._spelt[key] for key in left if not _is_harmless(key)]:
            raise InputError(
                f"The item table has numbers that are not understood, in "
                f"{listed('column', unknown)}. Name a slope a, a difficulty b (or b1, b2, ...), "
                "a lower asymptote g and an upper one u. If they are not parameters, delete them "
                f"or give Items(table, ignore={unknown}) or, on the command line, --items-ignore."
            )
        return [self._spelt[key] for key in left]

    def refuse(self, column: str, bad: Any, problem: str, remedy: str) -> None:
        if bad.any():
            raise InputError(f"{column} {problem} for {listed('item', self.names[bad])}. {remedy}")

    def _read_names(self, index: Any) -> tuple[Array, bool]:
        stated = {*self.given, str(getattr(index, "name", "")).lower()} & set(NAME_HEADINGS)
        index = np.asarray(index) if hasattr(index, "equals") else np.arange(self.size)
        headings = [h for h in (*NAME_HEADINGS, *BLANK_HEADINGS) if h in self.given]
        labels = self.given[headings[0]] if headings else index
        names = np.broadcast_to(as_labels(labels), self.size)
        repeated = [name for name, count in Counter(names).items() if count > 1]
        named = bool(stated) or not all(map(str.isdigit, names))
        if repeated and not named:  # as pandas.concat leaves an index
            return as_labels(np.arange(self.size)), False
        if repeated:
            raise InputError(
                f"The item table repeats {listed('item', repeated)}. Give each item one row."
            )
        return names, named


def as_labels(values: Any) -> Array:
    """Names as text, so that 7, 7.0 and " 7" are one name. A missing one is empty."""

    def label(value: Any) -> str:
        if isinstance(value, float | np.floating):
            return "" if np.isnan(value) else f"{value:.17g}" if value % 1 == 0 else str(value)
        return "" if value is None or str(value) == "<NA>" else str(value).strip()

    return np.array([label(v) for v in np.array(values, dtype=object, ndmin=1)], dtype=object)


def _columns(table: Any) -> tuple[dict[str, Array], dict[str, str]]:
    """Each column, and its heading as it was spelt, by that heading in lower case."""
    headings = list(table) if isinstance(table, Mapping) else list(getattr(table, "columns", []))
    if not headings:
        raise InputError(
            'Give the items as a table with named columns, as in Items({"a": a, "b": b}), or as '
            "the path of a file."
        )
    spelt, columns = [str(h).strip() for h in headings], [np.asarray(table[h]) for h in headings]
    keys = [
        SCALING if heading == "D" and _is_scaling(values) else heading.lower()
        for heading, values in zip(spelt, columns, strict=True)
    ]
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise InputError(f"The item table repeats {listed('column', repeated)}. Keep one of each.")
    return dict(zip(keys, columns, strict=True)), dict(zip(keys, spelt, strict=True))


def _is_scaling(values: Array) -> bool:
    """Whether a column D holds the scaling constant, and not intercepts in capitals."""
    return set(as_labels(values)) - {""} <= {*map(str, USUAL_CONSTANTS), "1.0"}


def _has_numbers(values: Array) -> bool:
    """Even among text, or with a decimal comma. A flag such as `reversed` counts too."""
    number = re.compile(r"[-+−]?\d*[.,]?\d+(e[-+]?\d+)?%?|true", re.IGNORECASE)
    return any(map(number.fullmatch, as_labels(values)))


def _is_harmless(heading: str) -> bool:
    by_word = any(re.fullmatch(HARMLESS_WORDS, word) for word in re.split(r"[\W_]+", heading))
    return by_word or bool(re.fullmatch(HARMLESS_HEADINGS, heading))
