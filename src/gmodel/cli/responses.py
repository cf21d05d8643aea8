"""Item responses from a file: wide, with a column per item, or long, with a row per answer."""

from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from gmodel.cli.reader import Reader, Rows, numbered_as_in_file, refuse_lookalikes
from gmodel.data.base import Data
from gmodel.errors import InputError
from gmodel.irt.item_tables import listed
from gmodel.irt.responses import Responses
from gmodel.tables import roles

if TYPE_CHECKING:
    from gmodel.cli.finder import ColumnFinder

LONG_ROLES = roles.PERSON, roles.ITEM, roles.RESPONSE


def read_responses(finder: "ColumnFinder") -> Reader:
    columns = finder.table.columns
    if any(role.name in finder.settings for role in LONG_ROLES):
        return _long(finder)
    if finder.items.named and (named := roles.match_columns(finder.items.names, columns)):
        return _wide(finder, named)
    if roles.ITEM.candidates(columns) and roles.RESPONSE.candidates(columns):
        return _long(finder)
    others = [name for name in columns if not _is_about_person(name, finder)]
    if not finder.items.named and len(others) == len(finder.items):
        return _wide(finder, dict(zip(finder.items.names, others, strict=True)))
    raise InputError(
        f"No column of {finder.table.path.name} is named as one of the "
        f"{listed('item', finder.items.names)}. Make the names agree with the item table's or, for "
        "a table with one row per answer, give --person, --item and --response. For another "
        "kind of data, give --kind."
    )


def _wide(finder: "ColumnFinder", columns: dict[str, str]) -> Reader:
    """`columns` has the table's name for each item that it holds."""
    items, table = finder.items, finder.table
    taken = set(columns.values())
    others = [n for n in table.columns if n not in taken and not _is_about_person(n, finder)]
    if absent := [name for name in items.names if name not in columns]:
        # An item may be there under a misspelt name, which the library refuses to pass over.
        columns = columns | {name: name for name in others if table.holds_numbers(name)}
        if finder.settings["saved"]:  # a fit says this in its summary
            table.notes.append(f"No column holds {listed('item', absent)}: taken as not given.")
    elif others:
        table.notes.append(f"Not in the item table, so not used: {listed('column', others)}.")

    def make(rows: Rows) -> Data:
        return Responses(pl.DataFrame({k: rows.numbers(v) for k, v in columns.items()}), items)

    titles = {f"The response to item {item}": name for item, name in columns.items()}
    return Reader(partial(Responses), titles, make, "responses from a column for each item")


def _long(finder: "ColumnFinder") -> Reader:
    table, items = finder.table, finder.items
    table.hold("A table with one row per answer")
    columns = {role.name: finder.column(role) for role in LONG_ROLES}
    person, item, response = columns.values()
    if len(set(columns.values())) < len(columns):
        raise InputError("--person, --item and --response must name three different columns.")
    if not finder.settings["exact_labels"]:
        refuse_lookalikes(table, person)
    with numbered_as_in_file(table, columns):
        labels = table.labels(person).to_numpy(), table.labels(item).to_numpy()
        data = Responses.from_long(*labels, table.numbers(response), items)
    persons = table.one_row_per(person, without=[item, response])
    if varying := [n for n in table.columns if n not in (*persons.columns, item, response)]:
        table.notes.append(f"Left out {listed('column', varying)}: not constant within a person.")
    return Reader(partial(Responses), columns, lambda rows: data, persons=persons)


def _is_about_person(name: str, finder: "ColumnFinder") -> bool:
    """Whether a column is an id, or is named in another option such as --weights or --groups."""
    return roles.is_id_name(name) or bool(roles.PERSON.candidates([name])) or finder.mentions(name)
