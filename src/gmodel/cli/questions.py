"""Stops for tables whose columns may not mean what a plain reading takes them for."""

from collections.abc import Collection

import numpy as np
import polars as pl

from gmodel.arrays import Array
from gmodel.cli.messages import warn
from gmodel.cli.settings import Settings
from gmodel.errors import InputError
from gmodel.tables import roles
from gmodel.tables.batch import Batch
from gmodel.tables.table import Table

TEST_SCORES = "ml", "wle", "map", "eap"
USUAL_Z = np.array([[1.645], [1.960], [2.576]])  # of 90%, 95% and 99% intervals
ROUNDING = 0.1  # the relative error of an SE such as 0.05 that is printed to two decimals
# A frequency table runs through its scores in order, and starts again for each form or grade.
IN_ORDER = 0.8


def ask_about_kind(
    settings: Settings, table: Table, estimate: str, found: roles.EstimateColumns | None = None
) -> None:
    """Stop if the table shows another kind of estimates. If --kind insists, at most warn."""
    kind, is_stated = settings["kind"], "kind" in settings
    named = roles.named_score(estimate) or kind
    # Unshrunken scores may pass for plain estimates; EAPs would be shrunk twice.
    is_misnamed = named != kind if kind in TEST_SCORES else named == "eap" and kind != "reliability"
    finding = f"By its name, column {estimate!r} holds {named.upper()} scores"
    if is_misnamed and is_stated:
        warn(f"{finding}. If so, give --kind {named}.")
    elif is_misnamed:
        raise InputError(f"{finding}. Give --kind {named} or, if it does not, --kind {kind}.")
    if is_stated or kind != "normal":
        return
    otherwise = "If they are plain estimates with their own SEs, give --kind normal."
    if program := roles.scoring_program(estimate, table.columns, table.path.suffix):
        raise InputError(
            f"{table.path.name} is laid out as {program.name} writes test scores, and these need "
            f"their kind. {program.advice} {otherwise}"
        )
    if found and (sign := _sign_of_ratios(table, found)):
        raise InputError(
            f"Column {estimate!r} seems to hold ratios: {sign}. Give --ratio, which takes the SEs "
            f"from the confidence limits, or fit a column of their logs. {otherwise}"
        )


def _sign_of_ratios(table: Table, found: roles.EstimateColumns) -> str | None:
    rows = next(iter(table))
    if (rows.numbers(found.estimate) <= 0).any():
        return None
    limits = [role.candidates(table.columns) for role in roles.LIMITS]
    if all(len(names) == 1 for names in limits):
        low, high = (_numbers(rows, names[0]) for names in limits)
        se = rows.numbers(found.spread) ** (0.5 if found.is_variance else 1)
        with np.errstate(all="ignore"):  # only ratios have logs
            plain, of_logs = _mismatch(high - low, se), _mismatch(np.log(high / low), se)
        if of_logs < min(ROUNDING, plain / 2):
            return f"by the limits beside it, {found.spread!r} belongs to their logs"
    if roles.is_ratio_name(found.estimate):
        return "it is named so, and a ratio's SE is usually that of its log"
    return None


def _mismatch(width: Array, se: Array) -> float:
    """The typical relative error in width = 2 z se, at the level that suits it best."""
    errors = np.abs(np.log(width / (2 * USUAL_Z * se)))
    errors = errors[:, np.isfinite(errors[0])]
    return float(np.median(errors, axis=1).min()) if errors.size else np.inf


def ask_about_frequencies(table: Table, used: Collection[str], scores: str | None) -> None:
    """Stop at an unused column of frequencies, without which every row would count once.

    A column such as `n` may be each study's size instead. It is taken for one if the table has
    further columns, as for the studies' names, and the `scores` are in no order.
    """
    spare = [name for name in table.columns if name and name not in used]
    for name in spare:
        if not (is_sure := roles.FREQUENCY.candidates([name])) and not roles.is_count_name(name):
            continue
        counts = _numbers(rows := next(iter(table)), name)
        counts = counts[~np.isnan(counts)]
        if len(np.unique(counts)) < 2 or (counts < 0).any() or (not is_sure and (counts % 1).any()):
            continue
        if is_sure or spare == [name] or (scores and _is_in_order(rows.numbers(scores))):
            raise InputError(
                f"Column {name!r} of {table.path.name} may say how many persons each row stands "
                f"for, and it is not used. If it does, give --weights {name!r}. If each row is "
                "one person, school or study, give --no-weights."
            )


def _numbers(rows: Batch, name: str) -> Array:
    """With NaN for any text, which is no fault in a column that is not used."""
    cells = rows.frame[name]
    if cells.dtype == pl.String:
        return rows.notation.parse(cells)[0].to_numpy()
    return rows.numbers(name) if cells.dtype.is_numeric() else np.full(len(rows), np.nan)


def _is_in_order(scores: Array) -> bool:
    rises, falls = scores[1:] > scores[:-1], scores[1:] < scores[:-1]
    return bool(max(rises.mean(), falls.mean()) >= IN_ORDER)
