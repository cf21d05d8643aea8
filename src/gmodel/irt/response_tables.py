"""Reading answers from wide and long tables, and matching them to their items."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, issparse

from gmodel.arrays import Array, chunks
from gmodel.data.columns import RowError, as_numbers, read_columns, shared_index
from gmodel.errors import InputError
from gmodel.irt.item_models import Bank
from gmodel.irt.item_sums import Counts
from gmodel.irt.item_tables import as_labels, listed
from gmodel.irt.items import Items

DENSE_FROM = 0.04  # the share of non-zero counts from which a dense product is the faster
CHUNK_CELLS = 2**16
NO_ANSWER = -1
PERSON_HEADINGS = ("", "unnamed: 0", "id", "pid", "person", "student", "weight", "weights")
RECODE = (
    "Score the answers as 0, 1, ... (subtract 1 if they start at 1), and mark missing ones as "
    "empty or NaN."
)


class Answers(NamedTuple):
    """`counts` of the curves of `bank`, which holds just the items that were given."""

    bank: Bank
    counts: Counts
    index: Any = None
    notes: tuple[str, ...] = ()


def read_wide(table: Any, items: Items) -> Answers:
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
        return _read_frame(table, items)
    plain = type(table) is np.ndarray and table.dtype.kind in "biuf"
    matrix = np.atleast_2d(table if plain else as_numbers(table, "The response matrix"))
    _require_every_item(matrix.shape, items)
    codes = np.empty(matrix.shape, dtype=np.int8)
    for rows in chunks(len(matrix), 1 + CHUNK_CELLS // len(items)):
        codes[rows], bad = _encode(matrix[rows], items.bank.sizes)
        if bad.any():
            item = bad.any(axis=0).argmax()
            _read_column(matrix[:, item], items.names[item], items.bank.sizes[item], None)
    return Answers(items.bank, _counts(codes, items.bank))


def read_long(person: ArrayLike, item: ArrayLike, response: ArrayLike, items: Items) -> Answers:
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
    codes, bad = _encode(columns["response"], items.bank.sizes[position])
    refuse("response", columns["response"], bad, "is not a category of its item", RECODE)
    given = codes != NO_ANSWER
    repeated = np.zeros(len(row), dtype=bool)
    repeated[given] = pd.Index((row * len(items) + position)[given]).duplicated()
    refuse("item", item, repeated, "is answered again by the same person", "Keep one answer.")

    used = np.bincount(position, minlength=len(items)) > 0
    bank = items.bank.take(np.flatnonzero(used)) if used.any() else items.bank
    renumbered = (used.cumsum() - 1)[position[given]]
    counts = count_answers(row[given], renumbered, codes[given], len(persons), bank)
    return Answers(bank, counts, pd.Index(persons, name=getattr(person, "name", None) or None))


def count_answers(row: Array, item: Array, category: Array, rows: int, bank: Bank) -> Counts:
    places = row.astype(np.int32), bank.curve_of[item, category]
    counts = csr_array((np.ones(len(row), np.uint8), places), shape=(rows, len(bank.curves[0])))
    return counts.toarray() if counts.nnz >= DENSE_FROM * np.prod(counts.shape) else counts


def _read_frame(table: Any, items: Items) -> Answers:
    headings, index = list(table.columns), shared_index({"responses": table})
    names = as_labels(headings)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"The responses repeat {listed('column', repeated)}. Keep one of each.")
    position = items.positions(names)
    numbered = list(names) in ([f"{p}{i}" for i in range(len(names))] for p in ("", "column_"))
    if not items.named or (numbered and (position < 0).any()):
        _require_every_item(table.shape, items)
        position = position if (position >= 0).all() else np.arange(len(items))
        if numbered and not items.named and (position != np.arange(len(items))).any():
            raise InputError(
                "The responses' columns are only numbered, and the item table's index has the "
                "same numbers in another order, as after sorting it. To match by position, pass "
                "responses.to_numpy(). To match by number, use Items(table.sort_index())."
            )
    matched = np.flatnonzero(position >= 0)
    absent = np.delete(np.array(items.names, dtype=object), position[matched])
    strays = [
        names[j]
        for j in np.flatnonzero(position < 0)
        if names[j].lower() not in PERSON_HEADINGS
        and _could_be_answers(table[headings[j]], items.bank.sizes.max())
    ]
    if strays or not len(matched):
        unused = f", and no column holds {listed('item', absent)}" if len(absent) else ""
        raise InputError(
            f"The item table lacks the responses' {listed('column', strays or names)}{unused}. "
            "Make the names agree, drop columns that are not items, or pass a plain array to "
            "match by position."
        )
    matched = matched[np.argsort(position[matched])]
    bank = items.bank.take(position[matched])
    codes = np.empty((len(matched), len(table)), dtype=np.int8)
    for code, j, size in zip(codes, matched, bank.sizes, strict=True):
        code[:] = _read_column(table[headings[j]], names[j], size, index)
    notes = []
    if len(absent):
        notes.append(f"No column holds {listed('item', absent)}: taken as not given.")
    if (position < 0).any():
        notes.append(
            f"Not in the item table, so not used: {listed('column', names[position < 0])}."
        )
    return Answers(bank, _counts(np.ascontiguousarray(codes.T), bank), index, tuple(notes))


def _require_every_item(shape: tuple[int, ...], items: Items) -> None:
    if shape[1:] != (len(items),):
        raise InputError(
            f"The responses have shape {shape}, and there are {len(items):,} items. Give one row "
            "per person and one column per item, in the item table's order, or name the items in "
            "both. For one row per answer, use Responses.from_long."
        )


def _could_be_answers(column: Any, categories: int) -> bool:
    values = np.asarray(column)
    if values.dtype.kind not in "biuf" and any(isinstance(v, str) for v in values[:100]):
        return False
    try:
        codes, bad = _encode(as_numbers(values, ""), categories)
    except InputError:
        return False
    return bool(np.count_nonzero((codes != NO_ANSWER) & ~bad) > np.count_nonzero(bad))


def _read_column(column: Any, name: str, size: int, index: Any) -> Array:
    values = as_numbers(column, f"The response to item {name}", index)
    codes, bad = _encode(values, size)
    if bad.any():
        problem = f"is not a category from 0 to {size - 1}"
        rows = np.flatnonzero(bad)
        raise RowError(f"The response to item {name}", problem, RECODE, rows, values[bad], index)
    return codes


def _encode(values: Array, sizes: Array | int) -> tuple[Array, Array]:
    """Categories as small integers, and which values are neither a category nor missing."""
    with np.errstate(invalid="ignore"):
        codes = values.astype(np.int8)
    bad = (codes != values) | (codes.view(np.uint8) >= np.asarray(sizes, dtype=np.uint8))
    if values.dtype.kind == "f":
        missing = np.isnan(values)
        codes[missing] = NO_ANSWER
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
