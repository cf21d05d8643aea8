"""The page about one true value, for a colleague who is not a statistician."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from gmodel import plots
from gmodel.arrays import Seed, weighted_quantile
from gmodel.checks.reliability_summary import threshold_label
from gmodel.data.columns import read_level
from gmodel.errors import InputError
from gmodel.inference.groups import coefficient_scale, group_summary, listed_coefficients
from gmodel.plots.population import MOST_GROUPS, is_smooth
from gmodel.plots.scaled import fit_on_scale
from gmodel.report import wording
from gmodel.report.checks import checks
from gmodel.report.opening import opening
from gmodel.report.page import Block, Report, Table, check_options, render
from gmodel.report.persons import individual_results
from gmodel.report.pictures import picture
from gmodel.report.run import PERCENTILES, Run
from gmodel.report.wording import Estimate, share
from gmodel.summary import PREDICTION, summarise

if TYPE_CHECKING:
    import pandas as pd

FEWEST_HIDDEN = 50  # among fewer, an observed percentile is one of the most extreme rows
MOST_TABLED = 200  # groups or coefficients
LANDMARKS = ("Average", "Standard deviation", "Low end", "Middle", "High end")
LONE = "A group or category with a single member is left out, as it would give that member away."
PLACED = {
    "accuracy": "Placed at their true level",
    "false_positive": "Placed too high",
    "false_negative": "Placed too low",
    "consistency": "Placed alike if measured twice",
}


def report(
    run: Run,
    path: str | os.PathLike[str] | None,
    title: str | None,
    persons: bool,
    labels: Sequence[object] | None,
    checked: bool | None,
    rng: Seed,
) -> Report:
    check_options(path, persons, labels)
    read_level(run.level)
    if run.level_names is not None and run.cuts is None:
        raise InputError("level_names name the levels between cuts. Pass cuts too.")
    # These come first, so that a wrong scale or cut is refused before the slow parts.
    levels, true_values = list(_levels(run)), list(_true_values(run))
    individual = individual_results(run, labels) if persons else []
    checked_blocks, failed = checks(run, checked, np.random.default_rng(rng))
    sections = {
        f"The true {run.values}": true_values,
        "Levels": levels,
        "Groups": list(_groups(run)),
        "What the true values depend on": list(_dependence(run)),
        "Checks": checked_blocks,
    }
    return render(
        f"How much do the true {run.values} differ?" if title is None else title,
        opening(run, failed),
        sections,
        individual=individual,
        terms=wording.terms(run.level, persons) | _own_terms(run),
        details=_details(run, rng),
        path=path,
    )


def _true_values(run: Run) -> Iterator[Block]:
    fit, cuts = run.fit, () if run.cuts is None else run.cuts
    plot = partial(plots.prior, fit, level=run.level, scale=run.scale, cuts=cuts)
    first = plot
    if run.below and run.cuts is None:
        first = partial(plots.reliability, fit, thresholds=list(run.below), level=run.level)
    is_spiky = not is_smooth(fit.prior)
    caption = (
        "The grey bars are the observed values. "
        * fit.has_rows
        + "The dark line is the estimate of the true values, and pale blue shows what else the "
        "data allow." + " An orange stem marks a share that has one and the same value." * is_spiky
    )
    yield Block("Where they lie", [caption], picture(first))
    if is_spiky:
        caption = "The data say more about these shares than about where exactly a stem stands."
        yield Block(
            "The share at or below each value", [caption], picture(partial(plot, curve="cdf"))
        )

    yield from _thresholds(run)

    seen = [run.write(value) for value in run.observed_moments or ()]
    if run.observed is not None and fit.row_counts.persons >= FEWEST_HIDDEN:
        seen += map(run.write, weighted_quantile(*run.observed, PERCENTILES))
    rows = {name: row.cells(run.write) for name, row in zip(LANDMARKS, run.landmarks, strict=True)}
    text = (
        "One in twenty lies below the low end, half below the middle, and one in twenty above the "
        "high end. Each interval is for the true figure."
    )
    text += " A dash stands where the figure would be a single row's." * (len(seen) == 2)
    yield Block("In figures", [text], tables=[_beside_observed(run, "", rows, seen)])


def _thresholds(run: Run) -> Iterator[Block]:
    if run.below:
        rows = {threshold_label(cut): below.cells(share) for cut, below in run.below.items()}
        seen = []
        if run.observed is not None:
            values, weights = run.observed
            seen = [share(np.average(values < cut, weights=weights)) for cut in run.below]
        text = (
            f"The share of {run.noun} whose {run.value} is below each threshold. A small "
            "sample can land on the wrong side by chance, so the observed share need not be the "
            "true one."
        )
        yield Block(
            "How many fall short?", [text], tables=[_beside_observed(run, "Below", rows, seen)]
        )


def _levels(run: Run) -> Iterator[Block]:
    if (levels := run.levels) is None:
        return
    names = list(map(str, levels.index))
    if run.level_names is not None:
        ranges = [f"below {levels['end'].iloc[0]:g}", *(f"from {s:g}" for s in levels["start"][1:])]
        names = [f"{name} ({span})" for name, span in zip(names, ranges, strict=True)]
    shares = wording.shares(levels["estimate"], levels["low"], levels["high"])
    rows = {name: row.cells(share) for name, row in zip(names, shares, strict=True)}
    seen = list(map(share, levels.get("observed", ())))
    text = (
        f"The share of {run.noun} at each level. Chance error carries some across a cut, so the "
        "observed shares need not be the true ones. A value equal to a cut has reached the level "
        "above it."
    )
    yield Block("", [text], tables=[_beside_observed(run, "Level", rows, seen)])
    if run.classification is not None:
        yield _classification(run, run.classification)
    elif run.fit.has_rows:
        yield Block("", ["How often the observed level is the true one could not be estimated."])


def _classification(run: Run, found: "pd.DataFrame") -> Block:
    figures = wording.shares(found["estimate"], found["low"], found["high"])
    rows = dict(zip(found.index, figures, strict=True))
    overall: Table = [(f"Of all {run.noun}", "Share", run.interval)]
    overall += [(words, *rows["overall", name].cells(share)) for name, words in PLACED.items()]
    each: Table = [("Cut", "Right side", "Wrongly above", "Wrongly below", "Same side twice")]
    for cut in found.index.unique("cut")[:-1]:
        each.append((f"{cut:g}", *(share(rows[cut, name].value) for name in PLACED)))
    text = (
        f"If levels are given by the observed {run.values}, chance error puts some {run.noun} at "
        "the wrong one, mostly those near a cut."
    )
    tables = [overall, each] if len(each) > 2 else [overall]
    return Block("How often is the level right?", [text], tables=tables)


def _beside_observed(
    run: Run, title: str, rows: dict[str, tuple[str, str]], seen: Sequence[str]
) -> Table:
    """True figures with their intervals, and the observed ones of as many rows as have them."""
    observed = [["Observed"], *([cell] for cell in [*seen, *"–" * len(rows)])]
    lines = [(title, ("True", run.interval)), *rows.items()]
    return [
        (name, *own * bool(seen), *cells)
        for (name, cells), own in zip(lines, observed, strict=False)
    ]


def _groups(run: Run) -> Iterator[Block]:
    regression = run.shown.regression
    if regression is None or not regression.encoder.levels or not regression.knows_groups:
        return
    try:
        found = group_summary(run.shown, level=run.level)
    except InputError:
        yield Block("", ["The groups are not compared, since one of them has no usable data."])
        return
    names = [name for name in regression.encoder.levels if ("group", name) not in regression.lone]
    # A saved fit does not say who was alone, but with so few persons some were.
    if not names or (not run.fit.has_rows and run.fit.row_counts.persons < 2 * len(names)):
        yield Block("", [LONE])
        return
    table: Table = [("Group", "True average", run.interval, "True SD")]
    for name in names[:MOST_TABLED]:
        mean, sd = (found.loc[name, measure] for measure in ("mean", "sd"))
        cells = Estimate(mean["estimate"], mean["low"], mean["high"]).cells(run.write)
        table.append((name, *cells, run.write(sd["estimate"])))
    text = [
        f"Each shape shows where a group's true values lie. The dot is their average, and the line "
        f"its {run.interval}. A small group's figures are drawn towards those of the others.",
        *[LONE] * (len(names) < len(regression.encoder.levels)),
        *[f"The table has the first {MOST_TABLED} groups."] * (len(names) > MOST_TABLED),
    ]
    plot = partial(plots.groups, run.shown, only=names, level=run.level)
    yield Block("Group by group", text, picture(plot, min(len(names), MOST_GROUPS) + 4), [table])


def _dependence(run: Run) -> Iterator[Block]:
    regression = run.fit.for_others().regression
    if regression is None:
        return
    if regression.curve is not None:
        text = (
            f"The {run.noun} that were measured more precisely may differ from the rest. So each "
            "is compared with those of similar precision. The figures above are for all together."
        )
        yield Block("", [text])
    if not regression.encoder.reads:
        return
    table: Table = [("Term", "Estimate", run.interval)]
    for part, term, value, se, low, high in listed_coefficients(regression, run.level):
        if term != "Intercept" and (part, term) not in regression.lone:
            plain = re.sub(r"\[(?:T\.)?(.*?)\]", r" = \1", term)  # as in school[T.north]
            cells = Estimate(value, low, high).cells(wording.writer(10 * se))
            table.append((f"{'Average' if part == 'location' else 'Spread'}: {plain}", *cells))
    unit = coefficient_scale(regression).replace("θ", "value")
    text = (
        f"An “Average” line gives the change in the true {unit} for one unit more of that term, or "
        "for that category against the first, with the other terms held fixed. A “Spread” line "
        "does the same for the logarithm of the SD. An interval that includes 0 leaves the "
        "direction open."
        + " These figures are on the scale of the data, not that of the rest of this page."
        * (run.scale is not None)
    )
    lone = [LONE] * any(part != "group" for part, _ in regression.lone)
    cut = [f"The table has the first {MOST_TABLED} terms."] * (len(table) > MOST_TABLED + 1)
    yield Block("", [text, *lone, *cut], tables=[table[: MOST_TABLED + 1]])


def _own_terms(run: Run) -> dict[str, str]:
    meaning = (
        "How consistently a test or a rating measures, from 0 (all noise) to 1 (no noise). A "
        "study's own figure comes from a sample, and so has chance error too."
    )
    return {"Reliability": meaning} if run.value == "reliability" else {}


def _details(run: Run, rng: Seed) -> Block:
    fit, summary = run.fit, summarise(fit_on_scale(run.fit, run.scale))
    rows = wording.settings(summary.facts)
    rows += [
        (name.replace("_", " ").capitalize(), f"{value:.6g}")
        for name, value in fit.solution.details.items()
        if isinstance(value, int | float) and not isinstance(value, bool)
    ]
    if fit.has_rows:
        grid = fit.model.grid
        rows.append(("Grid", "automatic" if grid is None else f"{len(grid):,} given points"))
        rows += [("Sampling design", "allowed for")] * (fit.rows.design is not None)
    rows.append(
        ("Individual estimates take G as", "known" if fit.solution.plug_in else "uncertain")
    )
    rows += [("Seed of the checks", str(rng))] * isinstance(rng, Integral)
    notes = [note for note in summary.notes if not note.startswith(PREDICTION)]
    chains = ""
    if "chains" in fit.solution.details:
        notes.append("G was sampled. Chains that have mixed wander over the same range.")
        chains = picture(partial(plots.trace, fit))
    return Block("", wording.analysts_notes(notes, run.noun), chains, [rows])
