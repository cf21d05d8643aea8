"""The page about several true values."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from gmodel.arrays import Seed
from gmodel.data.columns import read_level
from gmodel.errors import in_words
from gmodel.joint.added_value import MEASURES, added_value
from gmodel.joint.model import JointFitted
from gmodel.joint.posterior import JointPosterior
from gmodel.joint.summary import infer, summarise
from gmodel.plots.joint import pairs, size_of_pairs
from gmodel.plots.persons import observed_of
from gmodel.report import wording
from gmodel.report.page import Block, Opening, Report, Table, as_picture, check_options, render
from gmodel.report.persons import listing, names_of
from gmodel.report.wording import Estimate, share

MOST_IN_WORDS = 4  # more true values are left to the table
CORRELATION = (
    "How closely two values go together: 1 if one follows from the other, 0 if they are unrelated, "
    "and below 0 if one rises as the other falls."
)
TOGETHER = (
    "Chance error is taken out, so these are usually higher than those of the observed values."
)
PAIRS = (
    "The diagonal shows where each true value lies. Below it, the rings hold 50%, 80% and 95% of "
    "all, and above it are the correlations (r). Any outliers are left out."
)
ADDED = (
    "The table gives the share of the differences in each true value that can be told from its own "
    "score, from the total of the scores, and from the best blend of them all (Haberman's PRMSE). "
    "A score is worth reporting by itself if it does better than the total."
)

_two_places = wording.writer(1.0)


def report(
    fit: JointFitted,
    path: str | os.PathLike[str] | None,
    title: str,
    source: str | None,
    noun: str,
    level: float,
    persons: bool,
    labels: Sequence[object] | None,
    rng: Seed,
) -> Report:
    check_options(path, persons, labels)
    names, interval = list(map(str, fit.traits.names)), wording.interval_name(read_level(level))
    found = infer(fit, lambda g: {"mean": g.mean(), "sd": g.std(), "corr": g.corr()}, level)

    def figure(what: str, *at: int) -> Estimate:
        return Estimate(*(float(end[what][at]) for end in (found.estimate, found.low, found.high)))

    values: Table = [("True value", "Average", interval, "SD", interval)]
    spreads = []
    for j, name in enumerate(names):
        mean, sd = figure("mean", j), figure("sd", j)
        write = wording.writer(sd.high or abs(mean.value), mean.high - mean.low)
        values.append((name, *mean.cells(write), *sd.cells(write)))
        spreads.append(
            f"The true values of “{name}” average {write(mean.value)}, with a standard deviation "
            f"of {sd.phrase(write, interval)}."
        )
    together = {
        f"“{names[a]}” and “{names[b]}”": figure("corr", a, b)
        for a, b in combinations(range(len(names)), 2)
    }
    correlations: Table = [("Pair", "True correlation", interval)]
    correlations += [(pair, *own.cells(_two_places)) for pair, own in together.items()]
    added, worth = _added_value(fit, names, level)

    answers = [_together(together, interval), *spreads * (len(names) <= MOST_IN_WORDS), *worth]
    about = wording.about(fit.row_counts, noun, source)
    drawn = as_picture(partial(pairs, fit, rng=rng), size_of_pairs(len(names)))
    sections = {
        "The true values": [
            Block("Each by itself", tables=[values]),
            Block("How they go together", [TOGETHER], tables=[correlations]),
            Block("Pair by pair", [PAIRS], drawn),
        ],
        "Is each score worth reporting?": added,
    }
    summary = summarise(fit)
    return render(
        title,
        Opening(about, answers, list(_outliers(fit))),
        sections,
        individual=list(_individual_results(fit, labels, level)) if persons else [],
        terms=wording.terms(level, persons) | {"Correlation": CORRELATION},
        details=Block(
            "", wording.analysts_notes(summary.notes, noun), "", [wording.settings(summary.facts)]
        ),
        path=path,
    )


def _together(correlations: dict[str, Estimate], interval: str) -> str:
    write = _two_places
    ordered = sorted(correlations.items(), key=lambda pair: pair[1].value)
    (weakest, low), (strongest, high) = ordered[0], ordered[-1]
    if len(ordered) == 1:
        return f"The true values of {weakest} have a correlation of {low.phrase(write, interval)}."
    return (
        f"The correlations of the true values run from {low.phrase(write, interval)}, for "
        f"{weakest}, to {high.phrase(write, interval)}, for {strongest}."
    )


def _added_value(fit: JointFitted, names: list[str], level: float) -> tuple[list[Block], list[str]]:
    """The section, and its sentence for the opening."""
    if fit.source is None:
        return [Block("", ["This fit holds no data, so their chance errors are not known."])], []
    found = added_value(fit, level=level).to_numpy().reshape(len(names), len(MEASURES), -1)
    low, high = found[:, -1, 2:].T
    verdicts = np.select([low > 0, high < 0], ["yes", "no"], "unclear")
    table: Table = [("Score", "Own score", "Total", "Blend", "Better than the total?")]
    for name, rows, verdict in zip(names, found, verdicts, strict=True):
        table.append((name, *map(share, rows[:-1, 0]), str(verdict)))
    better = [f"“{name}”" for name, gain in zip(names, low, strict=True) if gain > 0]
    which = in_words(better) if better else "none"
    sentence = (
        f"Scores that clearly tell more about their own true value than the total does: {which}."
    )
    return [Block("", [ADDED], tables=[table])], [sentence]


def _outliers(fit: JointFitted) -> Iterator[str]:
    if fit.outlying is not None:
        yield (
            f"Rows that lie far from the rest: {fit.outlying.persons:,.0f}. They count in the "
            "averages, standard deviations and correlations, so make sure that this is no mistake "
            "in the data."
        )


def _individual_results(
    fit: JointFitted, labels: Sequence[object] | None, level: float
) -> Iterator[Block]:
    posterior = JointPosterior(fit, fit.rows)
    for name in posterior.names:
        own = posterior[name]
        yield listing(str(name), own, names_of(own, labels), level, observed_of(own), {})
