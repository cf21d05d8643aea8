"""Each kind of data on the command line: which columns it reads, and the `Data` that they make."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

import gmodel as gm
from gmodel.arrays import Array
from gmodel.cli.command import Settings
from gmodel.data.base import Data
from gmodel.data.columns import RowError
from gmodel.errors import InputError
from gmodel.io import columns as roles
from gmodel.io.batch import Batch
from gmodel.io.tables import Table

Rows = Table | Batch
IRT_SCORES = ("ml", "wle", "map", "eap")


@dataclass(frozen=True)
class Reader:
    """How rows of a table become data.

    `columns` maps each argument of `make` to a column's name, or to one number for every row.
    """

    make: Callable[..., Data]
    columns: Mapping[str, str | float]
    options: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return ", ".join(
            f"{role} from {source!r}" if isinstance(source, str) else f"{role} = {source:g}"
            for role, source in self.columns.items()
        )

    def arrays(self, rows: Rows) -> dict[str, Any]:
        arrays = {
            role: rows.numbers(source) if isinstance(source, str) else source
            for role, source in self.columns.items()
        }
        if "variance" in arrays:
            arrays["se"] = self._root(arrays.pop("variance"))
        return arrays

    def read(self, rows: Rows) -> Data:
        with numbered_as_in_file(rows, self.columns):
            return self.make(**self.arrays(rows), **self.options)

    def informed(self, learnt: Mapping[str, Any]) -> "Reader":
        """A reader of further rows, which takes them as the fitted ones were taken."""
        return replace(self, make=partial(self.make.like, learnt), options={})  # type: ignore[attr-defined]

    @staticmethod
    def _root(variance: Array) -> Array:
        if len(negative := np.flatnonzero(variance < 0)):
            remedy = "Correct the cells, or leave them empty if they stand for missing values."
            raise RowError("variance", "is negative", remedy, negative, variance[negative])
        return np.sqrt(variance)


@contextmanager
def numbered_as_in_file(rows: Rows, columns: Mapping[str, str | float]) -> Iterator[None]:
    """Restate the library's complaints about rows with the file's own line numbers and names."""
    try:
        yield
    except RowError as error:
        source = columns.get(error.column)
        if isinstance(source, float):
            subject, where = f"--{error.column} {source:g}", rows.locate(error.rows)
        else:
            named = source not in (None, error.column)
            subject = f"{error.column} (column {source!r})" if named else error.column
            where = rows.locate(error.rows, source)
        raise InputError(f"{subject} {error.problem} in {where}. {error.remedy}") from None


def reader_for(kind: str, table: Table, settings: Settings) -> Reader:
    return KINDS[kind](table, settings)


def _normal(table: Table, settings: Settings) -> Reader:
    return Reader(gm.Estimates, _estimates(table, settings))


def _t(table: Table, settings: Settings) -> Reader:
    df = _column_or_number(roles.DF, table, settings["df"])
    return Reader(gm.Estimates, {**_estimates(table, settings), "df": df})


def _scores(kind: str, table: Table, settings: Settings) -> Reader:
    options = {"kind": kind, **settings.keywords("scoring_prior")}
    return Reader(gm.Scores, _estimates(table, settings), options)


def _binomial(table: Table, settings: Settings) -> Reader:
    successes = roles.SUCCESSES.require(table.columns, settings["successes"])
    trials = _column_or_number(roles.TRIALS, table, settings["trials"])
    return Reader(gm.Binomial, {"successes": successes, "trials": trials})


def _poisson(table: Table, settings: Settings) -> Reader:
    counts = roles.COUNTS.require(table.columns, settings["counts"])
    exposure = _column_or_number(roles.EXPOSURE, table, settings["exposure"], default=1.0)
    options = settings.keywords("zero_truncated")
    return Reader(gm.Poisson, {"counts": counts, "exposure": exposure}, options)


KINDS: dict[str, Callable[[Table, Settings], Reader]] = {
    "normal": _normal,
    "t": _t,
    **{kind: partial(_scores, kind) for kind in IRT_SCORES},
    "binomial": _binomial,
    "poisson": _poisson,
}


def _estimates(table: Table, settings: Settings) -> dict[str, str | float]:
    se = _number(table, settings["se"])
    if se is not None and "variance" not in settings:
        return {"estimate": roles.ESTIMATE.require(table.columns, settings["estimate"]), "se": se}
    found = roles.find_estimates(table.columns, **settings.keywords("estimate", "se", "variance"))
    return {"estimate": found.estimate, "variance" if found.is_variance else "se": found.spread}


def _column_or_number(
    role: roles.Role, table: Table, given: str | None, default: float | None = None
) -> str | float:
    if (number := _number(table, given)) is not None:
        return number
    if default is None:
        return role.require(table.columns, given)
    return role.find(table.columns, given) or default


def _number(table: Table, text: str | None) -> float | None:
    """The option's value as a number, unless it is a column's name."""
    try:
        number = math.nan if text is None or text in table.columns else float(text)
    except ValueError:
        return None
    return None if math.isnan(number) else number
