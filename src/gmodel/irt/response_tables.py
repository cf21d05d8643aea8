"""Reading answers from wide and long tables, and matching them to their items."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse

from gmodel.arrays import Array, chunks
from gmodel.data.columns import RowError, as_numbers, read_columns, shared_index
from gmodel.errors import InputError, listed
from gmodel.irt.item_models import Bank
from gmodel.irt.item_sums import Counts
from gmodel.irt.item_tables import as_labels
from gmodel.irt.items import Items
from gmodel.tables import roles

DENSE_FROM = 0.04  # the share of non-zero counts from which a dense product is the faster
CHUNK_CELLS = 2**16
NO_ANSWER = -1
RECODE = (
    "Score the answers as whole numbers, and mark missing ones as empty or NaN. If they start at "
    "1, give lowest=1 (on the command line, --lowest 1)."
)


class Answers(NamedTuple):
    """`counts` of the curves of the items that were given, which are these `rows` of the table."""

    rows: Array
    counts: Counts
    index: Any = None
    notes: tuple[str, ...] = ()


class Match(NamedTuple):
    """Which column of a wide table holds each item.

    Attributes
    ----------
    columns
        Each item's heading, in the item table's order. Empty if nothing matches.
    absent
        The items that no column holds.
    unused
        The headings of every other column.
    """

    columns: dict[str, Any]
    absent: list[str]
    unused: list[Any]

    @property
    def others(self) -> list[Any]:
        """The unused columns that are not ids or weights, and so may be misspelt items."""
        return [heading for heading in self.unused if not _is_about_persons(str(heading))]

    def notes(self) -> tuple[str, ...]:
        absent = f"No column holds {listed('item', self.absent)}: taken as not given."
        unused = f"Not in the item table, so not used: {listed('column', self.unused)}."
        return (absent,) * bool(self.absent) + (unused,) * bool(self.unused)


def match_columns(headings: Sequence[Any], items: Items) -> Match:
    """Items go to the columns spelt as they are, or else in another letter case.

    If the items or the columns are only numbered, and those numbers do not agree, the items go in
    order to the columns that are not ids or weights, provided that there are just as many.
    """
    names = list(as_labels(list(headings)))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The responses repeat {listed('column', repeated)}. Keep one of each.")
    found = _by_name(items.names, names)
    numbered = names in ([f"{p}{i}" for i in range(len(names))] for p in ("", "column_"))
    if len(found) < len(items) and (not items.named or (numbered and len(found) < len(names))):
        answers = [
            name for name in names if len(names) == len(items) or not _is_about_persons(name)
        ]
        found = dict(zip(items.names, answers, strict=True)) if len(answers) == len(items) else {}
    elif numbered and not items.named and list(found.values()) != names[: len(found)]:
        raise InputError(
            "The responses' columns are only numbered, and the item table's index has the "
            "same numbers in another order, as after sorting it. To match by position, pass "
            "responses.to_numpy(). To match by number, use Items(table.sort_index())."
        )
    unused = dict(zip(names, headings, strict=True))
    columns = {item: unused.pop(name) for item, name in found.items()}
    return Match(columns, [name for name in items.names if name not in found], [*unused.values()])


def read_wide(table: Any, items: Items, lowest: int) -> Answers:
    """One row per person and one column per item."""
    if issparse(table):
        raise InputError(
            "A sparse matrix cannot tell a wrong answer from a missing one. "
            "Use Responses.from_long(person, item, response, items)."
        )
    if hasattr(table, "collect_schema") and hasattr(table, "collect"):
        table = table.collect()  # a lazy Polars table
    if hasattr(table, "keys") and not hasattr(table, "columns"):
        import pandas as pd

        # A series, or a dict of single answers, is one person.
        one = not any(np.ndim(value) for value in dict(table).values())
        table = pd.DataFrame([dict(table)] if one else table)
    if hasattr(table, "columns"):
        return _read_frame(table, items, lowest)
    plain = type(table) is np.ndarray and table.dtype.kind in "biuf"
    matrix = np.atleast_2d(table if plain else as_numbers(table, "The response matrix"))
    _require_every_item(matrix.shape, items)
    codes = np.empty(matrix.shape, dtype=np.int8)
    for rows in chunks(len(matrix), 1 + CHUNK_CELLS // len(items)):
        codes[rows], bad = _encode(matrix[rows], items.bank.sizes, lowest)
        if bad.any():
            item = bad.any(axis=0).argmax()
            _read_column(matrix[:, item], items.names[item], items.bank.sizes[item], lowest, None)
    return Answers(np.arange(len(items)), _counts(codes, items.bank))


def read_long(
    person: ArrayLike, item: ArrayLike, response: ArrayLike, items: Items, lowest: int
) -> Answers:
    """One row per answer. Persons keep the order in which they first appear."""
    import pandas as pd

    index = shared_index({"person": person, "item": item, "response": response})
    (row, persons), (label, labels) = (
        pd.factorize(pd.Series(ids) if isinstance(ids, list | tuple) else np.asarray(ids))
        for ids in (person, item)
    )
    columns = read_columns(person=row, item=label, response=response)

    def refuse(name: str, ids: Any, bad: Array, problem: str, remedy: str) -> None:
        if bad.any():
            values = np.asarray(ids, dtype=object)[bad]
            raise RowError(name, problem, remedy, np.flatnonzero(bad), values, index)

    refuse("person", person, row < 0, "is missing", "Say whose answer it is, or drop the row.")
    position = np.append(items.positions(labels), -1)[label]
    remedy = "Spell it as the item table's column `item` does, or drop these rows."
    refuse("item", item, position < 0, "is not in the item table", remedy)
    codes, bad = _encode(columns["response"], items.bank.sizes[position], lowest)
    refuse("response", columns["response"], bad, "is not a category of its item", RECODE)
    given = codes != NO_ANSWER
    repeated = np.zeros(len(row), dtype=bool)
    repeated[given] = pd.Index((row * len(items) + position)[given]).duplicated()
    refuse("item", item, repeated, "is answered again by the same person", "Keep one answer.")

    used = np.bincount(position, minlength=len(items)) > 0
    bank = items.bank.take(rows := np.flatnonzero(used if used.any() else ~used))
    renumbered = (used.cumsum() - 1)[position[given]]
    counts = count_answers(row[given], renumbered, codes[given], len(persons), bank)
    return Answers(rows, counts, pd.Index(persons, name=getattr(person, "name", None) or None))


def count_answers(row: Array, item: Array, category: Array, rows: int, bank: Bank) -> Counts:
    places = row.astype(np.int32), bank.curve_of[item, category]
    counts = csr_array((np.ones(len(row), np.uint8), places), shape=(rows, len(bank.curves[0])))
    return counts.toarray() if counts.nnz >= DENSE_FROM * np.prod(counts.shape) else counts


def _read_frame(table: Any, items: Items, lowest: int) -> Answers:
    index, match = shared_index({"responses": table}), match_columns(list(table.columns), items)
    if not (items.named or match.columns):
        _require_every_item(table.shape, items)
    most = items.bank.sizes.max()
    strays = [name for name in match.others if _could_be_answers(table[name], most, lowest)]
    if strays or not match.columns:
        unused = f", and no column holds {listed('item', match.absent)}" if match.absent else ""
        raise InputError(
            f"The item table lacks the responses' {listed('column', strays or match.unused)}"
            f"{unused}. Make the names agree, drop columns that are not items, or pass a plain "
            "array to match by position."
        )
    bank = items.bank.take(rows := items.positions(list(match.columns)))
    codes = np.empty((len(bank), len(table)), dtype=np.int8)
    for code, (name, heading), size in zip(codes, match.columns.items(), bank.sizes, strict=True):
        code[:] = _read_column(table[heading], name, size, lowest, index)
    return Answers(rows, _counts(np.ascontiguousarray(codes.T), bank), index, match.notes())


def _by_name(items: Sequence[str], columns: Sequence[str]) -> dict[str, str]:
    exact = set(items) & set(columns)
    spare = {column.casefold(): column for column in columns if column not in exact}
    found = {name: name if name in exact else spare.pop(name.casefold(), None) for name in items}
    return {name: column for name, column in found.items() if column is not None}


def _is_about_persons(name: str) -> bool:
    is_id = roles.is_id_name(name) or bool(roles.PERSON.candidates([name]))
    return is_id or name.lower() in ("unnamed: 0", "weight", "weights")


def _require_every_item(shape: tuple[int, ...], items: Items) -> None:
    if shape[1:] != (len(items),):
        raise InputError(
            f"The responses have shape {shape}, and there are {len(items):,} items. Give one row "
            "per person and one column per item, in the item table's order, or name the items in "
            "both. For one row per answer, use Responses.from_long."
        )


def _could_be_answers(column: Any, categories: int, lowest: int) -> bool:
    values = np.asarray(column)
    if values.dtype.kind not in "biuf" and any(isinstance(v, str) for v in values[:100]):
        return False
    try:
        codes, bad = _encode(as_numbers(values, ""), categories, lowest)
    except InputError:
        return False
    return bool(np.count_nonzero((codes != NO_ANSWER) & ~bad) > np.count_nonzero(bad))


def _read_column(column: Any, name: str, size: int, lowest: int, index: Any) -> Array:
    values = as_numbers(column, f"The response to item {name}", index)
    codes, bad = _encode(values, size, lowest)
    if bad.any():
        problem = f"is not a category from {lowest} to {lowest + size - 1}"
        rows = np.flatnonzero(bad)
        raise RowError(f"The response to item {name}", problem, RECODE, rows, values[bad], index)
    return codes


def _encode(values: Array, sizes: Array | int, lowest: int) -> tuple[Array, Array]:
    """Categories as small integers, and which values are neither a category nor missing."""
    values = values - float(lowest) if lowest else values
    with np.errstate(invalid="ignore"):
        codes = values.astype(np.int8)
    bad = (codes != values) | (codes.view(np.uint8) >= np.asarray(sizes, dtype=np.uint8))
    if values.dtype.kind == "f":
        missing = np.isnan(values)
        codes |= NO_ANSWER * missing.view(np.int8)  # all its bits are set, and a mask is slow
        bad &= ~missing
    return codes, bad


def _counts(codes: Array, bank: Bank) -> Counts:
    curves = len(bank.curves[0])
    if np.count_nonzero(given := codes != NO_ANSWER) < DENSE_FROM * len(codes) * curves:
        row, item = np.nonzero(given)
        return count_answers(row, item, codes[given], len(codes), bank)
    counts = np.empty((len(codes), curves), dtype=bool)
    for category in range(bank.sizes.max()):
        has = bank.sizes > category
        first = bank.curve_of[has.argmax(), category]
        chosen = codes if has.all() else codes[:, has]
        np.equal(chosen, category, out=counts[:, first : first + has.sum()])
    return counts.view(np.uint8)
