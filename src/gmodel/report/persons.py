"""The individual results, which a report holds only if they are asked for."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gmodel import plots, scoring
from gmodel.arrays import Array
from gmodel.checks.levels import observed_on_scale, on_scale
from gmodel.checks.marginal import observed_scores
from gmodel.checks.reliability_summary import just_under, threshold_label
from gmodel.plots.persons import MOST_NAMED, observed_of, row_names
from gmodel.posterior.posterior import Posterior, parts_of
from gmodel.report import wording
from gmodel.report.page import Block, Table
from gmodel.report.pictures import picture
from gmodel.report.run import Run
from gmodel.report.wording import share

MOST_LISTED = 1_000
TOP = 15
IN_VIEW = 15  # a table of more rows may scroll within its own frame


def individual_results(run: Run, labels: Sequence[object] | None) -> list[Block]:
    posterior = on_scale(scoring.posterior(run.fit), run.scale)
    names, count = names_of(posterior, labels), len(posterior)
    estimates = partial(plots.caterpillar, posterior, labels=names, level=run.level)
    ranks = partial(plots.league, posterior, labels=names, level=run.level, top=TOP)
    observed = observed_of(posterior).copy()
    # So that a number correct is the one that was counted, as in the table of levels.
    observed[observed_scores(run.fit)[1] > 0] = observed_on_scale(run.fit, run.scale)[0]
    return [
        Block(
            "Best estimates, in order",
            [
                "A best estimate combines a row's own data with what is usual for the others. The "
                f"line through it is the {run.interval} for the true value."
            ],
            picture(estimates, count * (count <= MOST_NAMED)),
        ),
        Block(
            "Which are highest?",
            [
                "Each line spans the ranks that the true value could have. Where the lines overlap "
                "widely, the order says little."
            ],
            picture(ranks, min(count, TOP) + 1),
        ),
        listing("Row by row", posterior, names, run.level, observed, _chances(run, posterior)),
    ]


def names_of(posterior: Posterior, labels: Sequence[object] | None) -> Sequence[object]:
    """As in the plots, but that rows with no name are counted from 1."""
    if labels is None and parts_of(posterior)[1].index is None:
        return range(1, len(posterior) + 1)
    return row_names(posterior, labels)


def listing(
    heading: str,
    posterior: Posterior,
    names: Sequence[object],
    level: float,
    observed: Array,
    more: dict[str, list[str]],
) -> Block:
    """A table of the first rows, with `more` columns."""
    means, lows, highs = (v[:MOST_LISTED] for v in (posterior.mean(), *posterior.interval(level)))
    rows = wording.estimates(means, lows, highs)
    # Two digits of the typical row's SD, or else four of an exact value.
    size = float(np.nanmedian(posterior.std()) or np.nanmax(np.abs(posterior.mean())) / 100)
    write = wording.writer(10 * size)
    table: Table = [("Row", "Observed", "Best estimate", wording.interval_name(level), *more)]
    for place, row in enumerate(rows):
        seen = "–" if np.isnan(observed[place]) else write(observed[place])
        cells = (seen, *row.cells(write), *(column[place] for column in more.values()))
        blank = ("missing", *[""] * (len(cells) - 1))
        table.append((str(names[place]), *(blank if np.isnan(row.value) else cells)))
    cut = [f"The first {MOST_LISTED:,} of {len(posterior):,} rows."] * (len(posterior) > len(rows))
    scroll = ["Scroll within the table to see more rows."] * (len(rows) > IN_VIEW)
    return Block(heading, [" ".join(cut + scroll)] * bool(scroll), tables=[table])


def _chances(run: Run, posterior: Posterior) -> dict[str, list[str]]:
    columns = {}
    if run.levels is not None:
        chances = np.nan_to_num(posterior.level_probabilities(run.levels["start"].iloc[1:]))
        columns["Likeliest level (chance)"] = [
            f"{run.levels.index[own.argmax()]} ({share(own.max())})"
            for own in chances[:MOST_LISTED]
        ]
    if run.below:
        cut = min(run.below)
        below = posterior.cdf(just_under(np.array(cut)))[:MOST_LISTED]
        columns[f"Chance below {threshold_label(cut)}"] = list(map(share, below))
    return columns
