"""The columns that are added to each row, and the options that ask for them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import click

from gmodel.cli.settings import (
    ALWAYS,
    NAMES,
    NUMBERS,
    PROBABILITY,
    Entry,
    Menu,
    Option,
    Settings,
    given,
    one_of,
)
from gmodel.errors import InputError

if TYPE_CHECKING:
    from gmodel.arrays import Array
    from gmodel.cli.cohort import Cohort
    from gmodel.posterior.posterior import Posterior

Columns = Mapping[str, "Array"]
SCALES = "rescale", "number_correct"
HOW_MANY = click.FloatRange(0, 1e18, min_open=True)


@dataclass(frozen=True)
class Results:
    """The columns that the options ask for, and their scale.

    `scale` is None, (intercept, slope), or the items of a number-correct score.
    """

    settings: Settings
    scale: Any

    @classmethod
    def of(cls, settings: Settings, cohort: "Cohort") -> "Results":
        for end in "top", "bottom":
            if end in settings and settings[end] >= 1 and not settings[end].is_integer():
                raise InputError(f"--{end} takes a number of persons, or a share such as 0.1.")
        if "cuts" in settings:
            _check_levels(settings["cuts"], settings["level_names"])
        has_items = settings["number_correct"]
        return cls(settings, cohort.finder.items if has_items else settings["rescale"])

    def on_scale(self, result: Any) -> Any:
        """G or a posterior, on the scale that is reported."""
        if self.scale is None:
            return result
        if isinstance(self.scale, tuple):
            return result.rescaled(*self.scale)
        return result.number_correct(self.scale)

    def columns(self, posterior: "Posterior") -> dict[str, "Array"]:
        """Of a posterior that is already on the scale."""
        settings = self.settings
        asked = [ADDED[name].compute for name in settings["add"] or () if name in ADDED]
        asked += [compute for name, compute in _WITH_VALUES.items() if name in settings]
        columns = posterior.columns(settings["level"])
        for compute in asked:
            columns |= compute(posterior, settings)
        return columns


def _check_levels(cuts: list[float], names: list[str] | None) -> None:
    if not all(low < high for low, high in pairwise([-math.inf, *cuts, math.inf])):
        raise InputError("--cuts takes finite numbers in increasing order, as in --cuts -1,0,1.")
    if names and not len({name.casefold() for name in names}) == len(names) == len(cuts) + 1:
        raise InputError(
            f"The cuts make {len(cuts) + 1} levels. Give --level-names that many different names."
        )


def _ranks(posterior: "Posterior", settings: Settings) -> Columns:
    return {f"rank_{name}": v for name, v in posterior.rank_columns(settings["level"]).items()}


def _how_many(size: float) -> dict[str, Any]:
    return {"share": size} if size < 1 else {"k": int(size)}


def _levels(posterior: "Posterior", settings: Settings) -> Columns:
    chances = posterior.level_probabilities(settings["cuts"]).T
    names = settings["level_names"] or [f"level_{i + 1}" for i in range(len(chances))]
    return {f"p_{name}": chance for name, chance in zip(names, chances, strict=True)}


def _plausible_values(posterior: "Posterior", settings: Settings) -> Columns:
    draws = posterior.plausible_values(settings["plausible_values"], rng=settings.seed())
    return {f"pv_{i}": values for i, values in enumerate(draws.T, 1)}


#: What --add offers. Each is a function of the posterior and the settings.
ADDED = {
    "median": Entry(lambda p, _: {"posterior_median": p.median()}, all_rows=False),
    "map": Entry(lambda p, _: {"posterior_map": p.mode()}, all_rows=False),
    "shrinkage": Entry(lambda p, _: {"shrinkage": p.shrinkage()}, all_rows=False),
    "conflict": Entry(lambda p, _: p.conflict().columns(), all_rows=False),
    "constrained": Entry(lambda p, _: {"constrained": p.constrained()}),
    "triple-goal": Entry(lambda p, _: {"triple_goal": p.triple_goal()}),
    "ranks": Entry(_ranks),
    "largest": Entry(lambda p, _: {"p_largest": p.largest().holder}),
    "smallest": Entry(lambda p, _: {"p_smallest": p.smallest().holder}),
}
#: And what it offers for the fitted rows alone. Each is a function of the scorer.
REFITTED = {
    "sensitivity": Entry(lambda s: s.sensitivity.columns(), ALWAYS.without(*SCALES, "plug_in"))
}
_WITH_VALUES: dict[str, Callable[["Posterior", Settings], Columns]] = {
    "top": lambda p, s: {"p_top": p.chance_of_top(**_how_many(s["top"]))},
    "bottom": lambda p, s: {"p_bottom": p.chance_of_bottom(**_how_many(s["bottom"]))},
    "select": lambda p, s: p.select(**s.keywords("select")).columns(),
    "cuts": _levels,
    "plausible_values": _plausible_values,
}

# fmt: off
ADD_TO_FITTED = Menu("--add", "More columns", ADDED | REFITTED)
ADD_TO_NEW = Menu("--add", "More columns", ADDED)
MORE_COLUMNS = [
    Option("--top", "K", "The chance of being in the top K, or top share if K < 1.",
           all_rows=True, type=HOW_MANY),
    Option("--bottom", "K", "The same for the bottom.", all_rows=True, type=HOW_MANY),
    Option("--select", "CUT", "Who is beyond CUT, with lfdr, lfsr and q-values.",
           to="select.cut", all_rows=True, type=float),
    Option("--fdr", "P", "Its false discovery rate. [0.05]", given("select"), to="select",
           type=PROBABILITY),
    Option("--side", "SIDE", "above, below or either. [above]", given("select"), to="select",
           type=one_of("above", "below", "either")),
    Option("--cuts", "X,Y", "Cut scores: each row's chance of each level.", to="report",
           type=NUMBERS),
    Option("--level-names", "A,B,C", "The levels' names, lowest first.", given("cuts"), to="report",
           type=NAMES),
    # All persons in a column share one draw of G.
    Option("--plausible-values", "N", "Random draws of each true value.", all_rows=True,
           type=click.IntRange(1, 1000)),
    Option("--rescale", "A B", "Report A + B * the true value. Cuts are on that scale.",
           type=(float, float)),
    Option("--number-correct", "", "Report the true number correct on the items.",
           ALWAYS.without("rescale")),
    Option("--plug-in/--no-plug-in", "", "Take G as known, or allow for its uncertainty.",
           default=None),
]
# fmt: on
