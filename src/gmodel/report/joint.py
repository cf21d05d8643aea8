"""The page about several true values."""

import os
from collections.abc import Iterator, Sequence

from matplotlib.figure import Figure

from gmodel.arrays import Seed
from gmodel.joint.added_value import MEASURES, added_value
from gmodel.joint.model import JointFitted
from gmodel.joint.posterior import JointPosterior
from gmodel.joint.summary import summarise
from gmodel.plots.joint import pairs, size_of_pairs
from gmodel.report import text
from gmodel.report.page import MOST_LISTED, Block, Report, as_picture, check_options, render

FOUND = (
    "These tables describe the true values, with the errors of measurement taken out. So the "
    "correlations are usually higher than those of the scores."
)
PAIRS = (
    "The diagonal shows the distribution of each true value. Below it, the contours hold 50%, 80% "
    "and 95% of the persons, and above it are the correlations. Any outliers are left out."
)
ADDED = (
    "The share of each true value's variance that is predicted by its own subscore, by the sum of "
    "the scores, and by all of them together (Haberman's PRMSE). A subscore adds value if it "
    "predicts better than the total does. The last column is the 95% interval of that difference."
)


def report(
    fit: JointFitted,
    path: str | os.PathLike[str] | None,
    title: str,
    persons: bool,
    labels: Sequence[object] | None,
    rng: Seed,
) -> Report:
    check_options(path, persons, labels)
    summary = summarise(fit)
    figure = pairs(fit, Figure(size_of_pairs(len(fit.traits)), layout="constrained"), rng)
    sections = {
        "What was found": [Block("", [FOUND], tables=summary.tables), Block("", summary.notes)],
        "Pictures": [Block("The pairs of true values", [PAIRS], as_picture(figure))],
        "Added value": [_added_value(fit)],
        "Persons": list(_persons(fit, labels)) if persons else [],
        "Settings": [Block("", summary.facts)],
    }
    return render(title, sections, persons, path)


def _added_value(fit: JointFitted) -> Block:
    if fit.source is None:
        return Block("", ["This fit holds no data, so their errors of measurement are not known."])
    found = added_value(fit).to_numpy().reshape(len(fit.traits), len(MEASURES), -1)
    table: list[tuple[str, ...]] = [("Value", *MEASURES, "95% interval")]
    for name, rows in zip(fit.traits.names, found, strict=True):
        interval = f"{rows[-1, 2]:.3f} to {rows[-1, 3]:.3f}"
        table.append((str(name), *(f"{value:.3f}" for value in rows[:, 0]), interval))
    return Block("", [ADDED], tables=[table])


def _persons(fit: JointFitted, labels: Sequence[object] | None) -> Iterator[Block]:
    posterior = JointPosterior(fit, fit.rows)
    cut = [f"The first {MOST_LISTED:,} of {len(posterior):,} rows."] * (
        len(posterior) > MOST_LISTED
    )
    for name in posterior.names:
        yield Block(
            str(name), cut, tables=[text.person_table(posterior[name], labels, MOST_LISTED)]
        )
