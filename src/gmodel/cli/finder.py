"""Finding what a kind of data needs, from the options, the header and any saved fit."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import gmodel as gm
from gmodel.cli import questions
from gmodel.cli.messages import tell, warn
from gmodel.cli.reader import Reader, Rows, Source
from gmodel.cli.settings import Settings
from gmodel.data.estimates import Ratios
from gmodel.errors import InputError
from gmodel.partitions import ABOUT_ROWS
from gmodel.tables import roles
from gmodel.tables.options import FileOptions
from gmodel.tables.table import Table, as_values, open_table

if TYPE_CHECKING:
    from gmodel.irt.items import Items

CENSUS_LEVEL = 0.9  # of every margin of error that the US Census Bureau publishes


@dataclass(frozen=True)
class ColumnFinder:
    """What a reader is made from. Under a saved fit, `calibration` fills in for missing options."""

    table: Table
    settings: Settings
    calibration: Mapping[str, Any]

    def reader(self, data: type, wanted: Sequence[roles.Role], **keywords: Any) -> Reader:
        """For a class whose arguments are named as these roles are."""
        columns = self._estimates() if roles.SE in wanted else {}
        rest = (role for role in wanted if role not in (roles.ESTIMATE, roles.SE, roles.VARIANCE))
        return Reader(partial(data, **keywords), columns | {r.name: self.source(r) for r in rest})

    def intervals(self) -> Reader:
        """For estimates with confidence limits or margins of error."""
        settings, header = self.settings, self.table.columns
        ratio = bool(self.keywords("ratio"))
        is_named_ratio = ratio or not roles.ESTIMATE.candidates(header)
        role = roles.RATIO if is_named_ratio and roles.RATIO.candidates(header) else roles.ESTIMATE
        estimate = self.column(role)
        census = roles.census_margin(estimate, header)
        has_limits = any(r.name in settings or r.candidates(header) for r in roles.LIMITS)
        has_margin = census or roles.MARGIN.candidates(header)
        if "margin" in settings or (has_margin and not has_limits):
            columns = {"margin": roles.MARGIN.require(header, settings["margin"] or census)}
        else:
            columns = {role.name: self.column(role) for role in roles.LIMITS}
        usual = CENSUS_LEVEL if census in columns.values() else self.calibration.get("level", 0.95)
        level, columns = settings["confidence"] or usual, {"estimate": estimate, **columns}

        def make(rows: Rows) -> "gm.Estimates":
            arrays = {role: rows.numbers(name) for role, name in columns.items()}
            return gm.Estimates.from_interval(level=level, ratio=ratio, **arrays)

        reader = Reader(partial(Ratios if ratio else gm.Estimates), columns, make)
        return replace(reader, description=f"{reader}, as {100 * level:g}% intervals")

    def keywords(self, *names: str) -> dict[str, Any]:
        """These arguments of a kind, as typed or else as saved. The others are left out."""
        found = {
            n: self.settings[n] if n in self.settings else self.calibration.get(n) for n in names
        }
        found = {name: value for name, value in found.items() if value is not None}
        return found | ({"items": self.items} if "items" in names else {})

    @cached_property
    def items(self) -> "Items":
        if (path := self.settings["items"]) is None:
            if "items" not in self.calibration:
                raise InputError("Name the file of item parameters with --items.")
            return gm.Items(self.calibration["items"])
        options = FileOptions(**self.settings.keywords("item_file"), flag_prefix="--items-")
        values = as_values(table := open_table(path, options))
        try:
            items = gm.Items(values, **self.settings.keywords("items"))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        is_summarised = (
            self.settings["kind"] in ("responses", "sum-score") and not self.settings["saved"]
        )
        tell(*table.notes, *(() if is_summarised else items.notes()))
        return items

    def column(self, role: roles.Role) -> str:
        return role.require(self.table.columns, self.settings[role.name])

    def source(self, role: roles.Role) -> Source:
        """The number or column that was typed, a column with a usual name, or the default."""
        if (number := self._number(role.name)) is not None:
            return number
        default = self.calibration.get(role.name, role.default)
        if not isinstance(default, int | float):  # there is none, or each row had its own
            return self.column(role)
        found = role.find(self.table.columns, self.settings[role.name])
        return float(default) if found is None else found

    def mentions(self, column: str) -> bool:
        """Whether an option for weights, the design or covariates names this column."""
        named = re.compile(rf"(?<!\w){re.escape(column)}(?!\w)", re.IGNORECASE)
        return any(named.search(self.settings[name] or "") for name in ("weights", *ABOUT_ROWS))

    def _number(self, option: str) -> float | None:
        """The option's value as a number, unless it names a column or counts one as others do."""
        text, header = self.settings.taking("COL|X").get(option), self.table.columns
        if text is None or text in header:
            return None
        others = [name for name in self.settings.taking("COL").values() if name not in header]
        if roles.is_place(text, header) and any(roles.is_place(name, header) for name in others):
            return None
        try:
            return None if math.isnan(float(text)) else float(text)
        except ValueError:
            return None

    def _estimates(self) -> dict[str, Source]:
        settings, header, kind = self.settings, self.table.columns, self.settings["kind"]
        if (se := self._number("se")) is not None:
            estimate = self.column(roles.ESTIMATE)
            questions.ask_about_kind(settings, self.table, estimate)
            return {"estimate": estimate, "se": se}
        given = {
            name: settings[name] for name in ("estimate", "se", "variance") if name in settings
        }
        if not given and (usual := roles.usual_estimate(kind, header)):
            given = {"estimate": usual}
        found = roles.find_estimates(header, **given)
        own, other = (roles.VARIANCE, roles.SE) if found.is_variance else (roles.SE, roles.VARIANCE)
        if other.candidates([found.spread]) and not own.candidates([found.spread]):
            warn(
                f"{found.spread!r} usually names a {other.description}. If so, use --{other.name}."
            )
        questions.ask_about_kind(settings, self.table, found.estimate, found)
        return {"estimate": found.estimate, own.name: found.spread}
