"""The columns that are added to each row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from gmodel.arrays import Array
from gmodel.cli.cohort import Cohort
from gmodel.cli.settings import Settings
from gmodel.errors import InputError

if TYPE_CHECKING:
    from gmodel.posterior.posterior import Posterior

Columns = Mapping[str, Array]


class Extra(NamedTuple):
    """Further columns. Those about the `group` depend on every row, and so cannot be streamed."""

    compute: Callable[["Posterior"], Columns]
    group: bool = False


@dataclass(frozen=True)
class Results:
    """Which columns the options ask for, and on what scale.

    `scale` is None, (intercept, slope), or the items of a number-correct score.
    """

    level: float
    plug_in: bool | None
    scale: Any
    extras: Mapping[str, Extra]
    sensitivity: bool

    @classmethod
    def of(cls, settings: Settings, cohort: Cohort) -> "Results":
        level = settings["level"]
        named = _named(level)
        added = settings["add"] or ()
        extras = {f"--add {name}": named[name] for name in added if name in named}
        if "sensitivity" in added:
            settings.refuse_beside("--add sensitivity", "rescale", "number_correct", "plug_in")
        for option, plan in _WITH_VALUES.items():
            if option in settings:
                extras[settings.flag(option)] = plan(settings)
        return cls(
            level, settings["plug_in"], _scale(settings, cohort), extras, "sensitivity" in added
        )

    @property
    def needs_all_rows(self) -> list[str]:
        about_group = [option for option, extra in self.extras.items() if extra.group]
        return about_group + ["--add sensitivity"] * self.sensitivity

    def on_scale(self, result: Any) -> Any:
        """G or a posterior, on the scale that is reported."""
        if self.scale is None:
            return result
        if isinstance(self.scale, tuple):
            return result.rescaled(*self.scale)
        return result.number_correct(self.scale)

    def columns(self, posterior: "Posterior") -> dict[str, Array]:
        """Of a posterior that is already on the scale."""
        columns = posterior.columns(self.level)
        for extra in self.extras.values():
            columns |= extra.compute(posterior)
        return columns


def as_frame(columns: Columns) -> pl.DataFrame:
    """With truth values as 1 and 0, whole ranks as integers, and nothing in a missing row."""
    whole = [name for name, v in columns.items() if v.dtype == bool or name in _WHOLE_NUMBERS]
    complete = pl.col("posterior_mean").is_not_null()
    frame = pl.DataFrame(dict(columns), nan_to_null=True)
    return frame.with_columns(pl.when(complete).then(pl.col(name).cast(pl.Int64)) for name in whole)


_WHOLE_NUMBERS = ("rank_low", "rank_high")


def _named(level: float) -> dict[str, Extra]:
    """What --add offers."""

    def ranks(posterior: "Posterior") -> Columns:
        return {f"rank_{name}": values for name, values in posterior.rank_columns(level).items()}

    return {
        "median": Extra(lambda p: {"posterior_median": p.median()}),
        "map": Extra(lambda p: {"posterior_map": p.mode()}),
        "shrinkage": Extra(lambda p: {"shrinkage": p.shrinkage()}),
        "conflict": Extra(lambda p: p.conflict().columns()),
        "constrained": Extra(lambda p: {"constrained": p.constrained()}, group=True),
        "triple-goal": Extra(lambda p: {"triple_goal": p.triple_goal()}, group=True),
        "ranks": Extra(ranks, group=True),
        "largest": Extra(lambda p: {"p_largest": p.largest().holder}, group=True),
        "smallest": Extra(lambda p: {"p_smallest": p.smallest().holder}, group=True),
    }


def _end(name: str, settings: Settings) -> Extra:
    """The chance of being among the top or bottom k, or share if the value is below 1."""
    size = settings[name]
    if size >= 1 and not size.is_integer():
        raise InputError(f"--{name} takes a number of persons, or a share below 1 such as 0.1.")
    how_many = {"share": size} if size < 1 else {"k": int(size)}
    return Extra(lambda p: {f"p_{name}": getattr(p, f"chance_of_{name}")(**how_many)}, group=True)


def _selection(settings: Settings) -> Extra:
    cut, options = settings["select"], settings.keywords("fdr", "side")
    return Extra(lambda p: p.select(cut, **options).columns(), group=True)


def _levels(settings: Settings) -> Extra:
    cuts = settings["cuts"]
    names = settings["level_names"] or [f"level_{i}" for i in range(1, len(cuts) + 2)]
    if not (np.isfinite(cuts).all() and (np.diff(cuts) > 0).all()):
        raise InputError("--cuts takes finite numbers in increasing order, as in --cuts -1,0,1.")
    if len({name.casefold() for name in names}) != len(cuts) + 1 or len(names) != len(cuts) + 1:
        raise InputError(
            f"The cuts make {len(cuts) + 1} levels. Give --level-names that many different names."
        )
    titles = [f"p_{name}" for name in names]
    return Extra(lambda p: dict(zip(titles, p.level_probabilities(cuts).T, strict=True)))


def _plausible_values(settings: Settings) -> Extra:
    n, seed = settings["plausible_values"], settings.seed()

    def draw(posterior: "Posterior") -> Columns:
        return {f"pv_{i}": v for i, v in enumerate(posterior.plausible_values(n, rng=seed).T, 1)}

    return Extra(draw, group=True)  # all persons in a column share one draw of G


_WITH_VALUES: dict[str, Callable[[Settings], Extra]] = {
    "top": lambda settings: _end("top", settings),
    "bottom": lambda settings: _end("bottom", settings),
    "select": _selection,
    "cuts": _levels,
    "plausible_values": _plausible_values,
}


def _scale(settings: Settings, cohort: Cohort) -> Any:
    if not settings["number_correct"]:
        return settings["rescale"]
    settings.refuse_beside("--number-correct", "rescale")
    return cohort.finder.items
