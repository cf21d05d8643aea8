"""Reading item parameters from tables as people and programs write them."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from gmodel.arrays import Array
from gmodel.data.columns import RowError, as_numbers
from gmodel.errors import InputError
from gmodel.irt.item_models import Bank

MAX_ITEMS = 100_000
MAX_CATEGORIES = 101

#: Headings in lower case. Those with a number belong to one category.
HEADINGS = {
    "a": r"a|a1|alpha|slope|discrimination",
    "b": r"b|beta|difficulty|xsi",
    "d": r"d|intercept",
    "g": r"g|guess|guessing|lower",
    "u": r"u|upper",
    "c": r"c",
    "n_categories": r"n_categories",
    "b#": r"b[_.]?(\d+)",
    "d#": r"d[_.]?(\d+)",
    "ak#": r"ak(\d+)",
    "tau#": r"tau(?:\.cat|_)?(\d+)",
    "axsi#": r"axsi_\.cat(\d+)",
    "loading#": r"b\.cat(\d+)\.dim1",
}
FURTHER_DIMENSION = r"a(?:[2-9]|\d\d+)|b\.cat\d+\.dim(?:[2-9]|\d\d+)"
NAME_HEADINGS = ("item", "item_id", "itemid", "item_name", "name", "id")
BLANK_HEADINGS = ("", "unnamed: 0", "column_1", "x", "...1")  # R's row names, once read back
GRADED, PARTIAL_CREDIT = ("grm", "graded"), ("gpcm", "pcm", "rasch")
MODELS = ("rasch", "1pl", "2pl", "3pl", "4pl", "grm", "graded", "pcm", "gpcm")


class ItemTable:
    """A table's columns by their meaning. `named` says whether `names` are more than numbering."""

    def __init__(self, table: Any) -> None:
        self.given = _columns(table)
        lengths = {len(values) for values in self.given.values() if values.ndim}
        if len(lengths) > 1 or any(values.ndim > 1 for values in self.given.values()):
            raise InputError("The item table's columns differ in shape. Give one row per item.")
        self.size = max(lengths, default=1)
        if not 0 < self.size <= MAX_ITEMS:
            raise InputError(
                f"The item table has {self.size:,} rows. Give from 1 to {MAX_ITEMS:,} items."
            )
        self.names, self.named = self._read_names(getattr(table, "index", None))
        self.numbers: dict[str, Array] = {}
        for heading, values in self.given.items():
            self._read_column(heading, np.broadcast_to(values, self.size))

    def bank(self, model: Any, constant: float) -> Bank:
        if not {"b", "d", "b1", "d1", "axsi1"} & set(self.numbers):
            raise InputError(
                f"The item table has no difficulties: its columns are {', '.join(self.given)}. "
                "Name them b (or b1, b2, ... for several categories), or d for intercepts."
            )
        slope = self._column("a", absent=1.0)
        self.refuse("a", np.isnan(slope), "is missing", "Give a slope: 1 for a Rasch item.")
        difficulties, intercepts = self._difficulties(), self._intercepts()
        sizes = 1 + np.count_nonzero(~np.isnan(np.fmax(difficulties, intercepts)), axis=1)
        self.refuse("b", sizes < 2, "is missing", "Give a difficulty, or drop the item.")
        stated = self._column("n_categories")
        remedy = "Give one threshold fewer than there are categories."
        self.refuse("n_categories", np.abs(stated - sizes) > 0, "is not met", remedy)

        models = self._models(model, sizes)
        graded = np.where(sizes > 2, np.isin(models, GRADED), ~self._has_scoring())
        steps = -slope[:, None] * difficulties
        implied = np.where(graded[:, None], steps, steps.cumsum(axis=1))
        rounding = 0.006 * (1 + np.abs(slope[:, None]) + np.abs(difficulties)).cumsum(axis=1)
        self.refuse(
            "d",
            (np.abs(implied - intercepts) > rounding).any(axis=1),
            "is not the intercept that a and b imply",
            "Keep b or d alone. If d is an upper asymptote, name it u.",
        )
        intercepts = np.where(np.isnan(intercepts), implied, intercepts)
        self.refuse(
            "The thresholds",
            graded & (np.diff(intercepts) >= 0).any(axis=1),
            "are out of order for a graded item",
            'Check them, or give model="gpcm" if they are partial credit steps.',
        )
        intercepts = np.column_stack([np.nan_to_num(self._column("d0")), intercepts])
        scoring = np.where(graded[:, None], 1.0, self._scoring(intercepts))
        scoring[np.isnan(intercepts)] = np.nan
        lower, upper = self._asymptotes(slope * difficulties[:, 0])
        self._check_models(models, sizes, slope, lower, upper)

        # With two categories, partial credit is the 2PL.
        binary = (sizes == 2) & ~graded
        slope = np.where(binary, slope * (scoring[:, 1] - scoring[:, 0]), slope)
        intercepts[binary] -= intercepts[binary, :1]
        scoring[binary, :2] = 1.0
        return Bank(graded | binary, constant * slope, scoring, constant * intercepts, lower, upper)

    def refuse(self, column: str, bad: Array, problem: str, remedy: str) -> None:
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

    def _read_column(self, heading: str, values: Array) -> None:
        if re.fullmatch(FURTHER_DIMENSION, heading):
            loads = np.abs(as_numbers(values, heading, self.names)) > 0
            self.refuse(heading, loads, "is a slope on another dimension", "θ must be one trait.")
        for role, pattern in HEADINGS.items():
            if not (match := re.fullmatch(pattern, heading)):
                continue
            if match.groups() and int(match[1]) >= MAX_CATEGORIES:
                raise InputError(f"{heading}: an item may have up to {MAX_CATEGORIES} categories.")
            key = role.replace("#", str(int(match[1]))) if match.groups() else role
            try:
                numbers = as_numbers(values, heading, self.names)
            except RowError as error:  # not a row of the persons' table
                raise InputError(f"In the item table, {error}") from None
            self.refuse(heading, np.isinf(numbers), "is infinite", "Give finite parameters.")
            earlier = self._column(key)
            remedy = f"Keep one column for {key}."
            self.refuse(heading, np.abs(numbers - earlier) > 0, "contradicts its synonym", remedy)
            self.numbers[key] = np.fmax(numbers, earlier)

    def _column(self, key: str, absent: float = np.nan) -> Array:
        return self.numbers.get(key, np.full(self.size, absent))

    def _numbered(self, prefix: str, first: int = 1) -> Array:
        """One column for each category from `first` on."""
        last = max(int(re.sub(r"\D", "", key) or 1) for key in self.numbers)
        return np.column_stack(
            [self._column(f"{prefix}{k}") for k in range(first, max(last, 1) + 1)]
        )

    def _thresholds(self, prefix: str) -> Array:
        """Columns such as b1, b2, ..., with a plain b standing in for b1."""
        values, single = self._numbered(prefix), self._column(prefix)
        repeats = (single == values[:, 0]) & np.isnan(values[:, 1:]).all(axis=1)
        both = ~np.isnan(single) & ~np.isnan(values).all(axis=1) & ~repeats
        self.refuse(prefix, both, f"stands beside {prefix}1", "Give the thresholds alone.")
        values[:, 0] = np.fmax(values[:, 0], single)
        self.refuse(
            f"One of {prefix}1, {prefix}2, ...",
            np.count_nonzero(np.isnan(values[:, :-1]) & ~np.isnan(values[:, 1:]), axis=1) > 0,
            "is missing before the last",
            "Only an item's last cells may be empty.",
        )
        return values

    def _difficulties(self) -> Array:
        if "b0" in self.numbers:
            raise InputError("The item table has a column b0. Number the thresholds from b1.")
        values, offsets = self._thresholds("b"), self._thresholds("tau")
        return np.where(np.isnan(offsets[:, :1]), values, values[:, :1] + offsets)

    def _intercepts(self) -> Array:
        return np.fmax(self._thresholds("d"), -self._thresholds("axsi"))

    def _has_scoring(self) -> Array:
        """Which items have columns that only a partial credit model has."""
        marks = [self._column(key) for key in ("ak1", "d0", "tau1", "axsi1")]
        return ~np.isnan(np.fmax.reduce(marks))

    def _scoring(self, intercepts: Array) -> Array:
        given = np.fmax(self._numbered("ak", first=0), self._numbered("loading", first=0))
        return np.where(np.isnan(given), np.arange(intercepts.shape[1]), given)

    def _models(self, model: Any, sizes: Array) -> Array:
        """Each item's model as stated or as the columns tell, and "" where it is not needed."""
        if isinstance(model, Mapping):
            model = dict(zip(as_labels(list(model)), model.values(), strict=True))
            if unknown := sorted(set(model) - set(self.names)):
                raise InputError(f"model names {listed('item', unknown)}, not in the item table.")
            model = [model.get(name) for name in self.names]
        if np.ndim(model) and len(model) != self.size:
            raise InputError(f"model has {len(model):,} entries for {self.size:,} items.")
        asked, written = (
            np.broadcast_to([label.lower() for label in as_labels(labels)], self.size)
            for labels in (model, self.given.get("model", self.given.get("itemtype")))
        )
        for labels in asked, written:
            unknown_model = ~np.isin(labels, ["", *MODELS])
            problem = f"is {str(labels[unknown_model.argmax()])!r}"
            self.refuse("model", unknown_model, problem, f"Choose from {', '.join(MODELS)}.")
        # mirt calls the slope a1, and gives every polytomous item but a graded one ak columns.
        from_mirt = ("a1" in self.given) & ~np.isnan(self._column("d2"))
        told = np.where(self._has_scoring(), "gpcm", np.where(from_mirt, "grm", ""))
        models = np.where(written != "", written, asked)
        models = np.where((models == "") & (sizes > 2), told, models)
        for other in asked, np.where(self._has_scoring(), "gpcm", ""):
            clash = (sizes > 2) & np.isin(other, GRADED + PARTIAL_CREDIT)
            clash &= np.isin(other, GRADED) != np.isin(models, GRADED)
            self.refuse("model", clash, "contradicts the table", "Leave model out, or correct it.")
        self.refuse(
            "The model",
            (sizes > 2) & ~np.isin(models, GRADED + PARTIAL_CREDIT),
            "for several categories cannot be told from the columns",
            'Give model="grm" (graded) or model="gpcm" (partial credit), or a column named model. '
            "On the command line: --model grm.",
        )
        return models

    def _asymptotes(self, a_times_b: Array) -> tuple[Array, Array]:
        lower, c = self._column("g"), self._column("c")
        # Some programs call the lower asymptote c, and others the intercept.
        if not np.all(np.isnan(c) | (np.abs(c + a_times_b) < 0.02 * (1 + np.abs(c)))):
            unclear = ~np.isnan(c) & (~np.isnan(lower) | np.isnan(a_times_b))
            remedy = "Name it g if it is the guessing parameter, or d if it is the intercept."
            self.refuse("c", unclear & (c != lower), "has no clear meaning", remedy)
            lower = np.fmax(lower, c)
        lower, upper = np.nan_to_num(lower), np.nan_to_num(self._column("u"), nan=1.0)
        self.refuse(
            "An asymptote",
            (lower < 0) | (upper > 1) | (lower >= upper),
            "is out of range",
            "Give probabilities with 0 ≤ g < u ≤ 1, not logits or percentages.",
        )
        return lower, upper

    def _check_models(
        self, models: Array, sizes: Array, slope: Array, lower: Array, upper: Array
    ) -> None:
        remedy = "Correct the table or the model. Binary items need no model."
        plain = (sizes > 2) | np.isin(models, ["rasch", "1pl", "2pl"])
        self.refuse("g", plain & (lower > 0), "is above 0, against the model", remedy)
        capped = (plain | (models == "3pl")) & (upper < 1)
        self.refuse("u", capped, "is below 1, against the model", remedy)
        for keys, needing in (
            (["a", "loading1"], ["2pl", "3pl", "4pl", "gpcm"]),
            (["g", "c"], ["3pl", "4pl"]),
            (["u"], ["4pl"]),
        ):
            lacking = np.isin(models, needing) & self.numbers.keys().isdisjoint(keys)
            self.refuse(f"The column {keys[0]}", lacking, "is needed by the model", remedy)
        equal = np.isin(models, ["rasch", "1pl", "pcm"]) & ((sizes > 2) | (models != "pcm"))
        differs = equal & ~np.isclose(slope, slope[equal.argmax()])
        self.refuse("a", differs, "is not the common slope that the model needs", remedy)


def as_labels(values: Any) -> Array:
    """Names as text, so that 7, 7.0 and " 7" are one name. A missing one is empty."""

    def label(value: Any) -> str:
        if isinstance(value, float | np.floating):
            return "" if np.isnan(value) else f"{value:.17g}" if value % 1 == 0 else str(value)
        return "" if value is None or str(value) == "<NA>" else str(value).strip()

    return np.array([label(v) for v in np.array(values, dtype=object, ndmin=1)], dtype=object)


def listed(noun: str, names: Any, most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return f"{noun}{'s' * (len(names) > 1)} {', '.join(map(str, names[:most]))}{more}"


def _columns(table: Any) -> dict[str, Array]:
    headings = list(table) if isinstance(table, Mapping) else list(getattr(table, "columns", []))
    if not headings:
        raise InputError(
            'Give the items as a table with named columns, as in Items({"a": a, "b": b}), or as '
            "the path of a file."
        )
    keys = [str(heading).strip().lower() for heading in headings]
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        raise InputError(f"The item table repeats {listed('column', repeated)}. Keep one of each.")
    return {key: np.asarray(table[heading]) for key, heading in zip(keys, headings, strict=True)}
