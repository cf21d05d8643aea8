"""Item responses from a file: wide, with a column per item, or long, with a row per answer."""

from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from gmodel.cli.reader import Reader, Rows, numbered_as_in_file, refuse_lookalikes
from gmodel.data.base import Data
from gmodel.errors import InputError, listed
from gmodel.irt.response_tables import Match, match_columns
from gmodel.irt.responses import Responses
from gmodel.tables import roles
from gmodel.tables.batch import Batch
from gmodel.threads import on_threads

if TYPE_CHECKING:
    from gmodel.cli.finder import ColumnFinder

LONG_ROLES = roles.PERSON, roles.ITEM, roles.RESPONSE


def read_responses(finder: "ColumnFinder") -> Reader:
    options = finder.keywords("items", "lowest", "check") | finder.settings.keywords("responses")
    if any(role.name in finder.settings for role in LONG_ROLES):
        return _long(finder, options)
    # A column that holds a weight or a covariate is no item, unless the item table names it.
    items = {name.casefold() for name in finder.items.names}
    columns = [c for c in finder.table.columns if c.casefold() in items or not finder.mentions(c)]
    match = match_columns(columns, finder.items)
    is_long = roles.ITEM.candidates(columns) and roles.RESPONSE.candidates(columns)
    if match.columns and (finder.items.named or not is_long):
        return _wide(finder, match, options)
    if is_long:
        return _long(finder, options)
    raise InputError(
        f"No column of {finder.table.path.name} is named as one of the "
        f"{listed('item', finder.items.names)}. Make the names agree with the item table's or, for "
        "a table with one row per answer, give --person, --item and --response. For another "
        "kind of data, give --kind."
    )


def _wide(finder: "ColumnFinder", match: Match, options: dict[str, Any]) -> Reader:
    table, columns = finder.table, match.columns
    if match.absent:
        # An item may be there under a misspelt name, which the library refuses to pass over.
        columns = columns | {name: name for name in match.others if table.holds_numbers(name)}
    if finder.settings["saved"] or not match.absent:  # or else the fit's summary says it
        table.notes += match._replace(unused=match.others).notes()

    titles = {f"The response to item {item}": name for item, name in columns.items()}

    def of_batch(batch: Batch) -> Responses:
        with numbered_as_in_file(batch, titles):
            answers = pl.DataFrame({item: batch.numbers(name) for item, name in columns.items()})
            return Responses(answers, **options)

    def make(rows: Rows) -> Data:
        """A batch at a time, since answers take far less memory than their text or floats."""
        first, *others = on_threads(of_batch, [rows] if isinstance(rows, Batch) else rows)
        return first.joined(others) if others else first

    return Reader(
        partial(Responses, **options), titles, make, "responses from a column for each item"
    )


def _long(finder: "ColumnFinder", options: dict[str, Any]) -> Reader:
    table = finder.table
    table.hold("A table with one row per answer")
    columns = {role.name: finder.column(role) for role in LONG_ROLES}
    person, item, response = columns.values()
    if len(set(columns.values())) < len(columns):
        raise InputError("--person, --item and --response must name three different columns.")
    if not finder.settings["exact_labels"]:
        refuse_lookalikes(table, person)
    with numbered_as_in_file(table, columns):
        labels = table.labels(person).to_numpy(), table.labels(item).to_numpy()
        data = Responses.from_long(*labels, table.numbers(response), **options)
    persons = table.one_row_per(person, without=[item, response])
    if varying := [n for n in table.columns if n not in (*persons.columns, item, response)]:
        table.notes.append(f"Left out {listed('column', varying)}: not constant within a person.")
    return Reader(partial(Responses, **options), columns, lambda rows: data, persons=persons)
