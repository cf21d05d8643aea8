"""Finding the columns that a kind of data needs, from the options and the header."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import gmodel as gm
from gmodel.cli.messages import warn
from gmodel.cli.reader import Source
from gmodel.cli.settings import Settings
from gmodel.errors import InputError
from gmodel.tables import roles
from gmodel.tables.table import Table

if TYPE_CHECKING:
    from gmodel.irt.items import Items

ABOUT_PERSONS = ("weights", "sampling_weights", "clusters", "strata", "location", "scale", "groups")


@dataclass(frozen=True)
class ColumnFinder:
    """What a reader is made from. Under a saved fit, `calibration` fills in for missing options."""

    table: Table
    settings: Settings
    calibration: Mapping[str, Any]

    @cached_property
    def items(self) -> "Items":
        if "items" in self.settings:
            path = self.settings["items"]
            table = gm.read_table(path, **self.settings.keywords("encoding", "decimal"))
            try:
                return gm.Items(table, **self.settings.keywords("model", D="scaling_constant"))
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
        if "items" in self.calibration:
            return gm.Items(self.calibration["items"])
        raise InputError("Name the file of item parameters with --items.")

    def column(self, role: roles.Role) -> str:
        return role.require(self.table.columns, self.settings[role.name])

    def column_or_number(self, role: roles.Role, default: float | None = None) -> Source:
        if (number := self.number(role.name)) is not None:
            return number
        if default is None:
            return self.column(role)
        return role.find(self.table.columns, self.settings[role.name]) or default

    def number(self, option: str) -> float | None:
        """The option's value as a number, unless it is a column's name."""
        text = self.settings[option]
        try:
            number = math.nan if text is None or text in self.table.columns else float(text)
        except ValueError:
            return None
        return None if math.isnan(number) else number

    def mentions(self, column: str) -> bool:
        """Whether an option for weights, the design or covariates names this column."""
        named = re.compile(rf"(?<!\w){re.escape(column)}(?!\w)", re.IGNORECASE)
        return any(named.search(self.settings.peek(option) or "") for option in ABOUT_PERSONS)

    def calibrated_number(self, name: str) -> float | None:
        value = self.calibration.get(name)
        return float(value) if isinstance(value, int | float) else None

    def estimates(self, usual_name: str = "") -> dict[str, Source]:
        columns, given = self.table.columns, self.settings.keywords("estimate", "se", "variance")
        if (se := self.number("se")) is not None and "variance" not in given:
            return {"estimate": self.column(roles.ESTIMATE), "se": se}
        if usual_name and not given and usual_name in map(str.lower, columns):
            given = {"estimate": usual_name}
        found = roles.find_estimates(columns, **given)
        own, other = (roles.VARIANCE, roles.SE) if found.is_variance else (roles.SE, roles.VARIANCE)
        if other.candidates([found.spread]) and not own.candidates([found.spread]):
            flag = "--se" if found.is_variance else "--variance"
            warn(f"{found.spread!r} usually names a {other.description}. If so, use {flag}.")
        return {"estimate": found.estimate, "variance" if found.is_variance else "se": found.spread}
