"""The answer in plain sentences, with which a report opens."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtri, stdtrit

from gmodel.arrays import weighted_quantile
from gmodel.checks.reliability_summary import threshold_label
from gmodel.errors import in_words
from gmodel.inference.heterogeneity import prediction
from gmodel.irt.items import Items
from gmodel.irt.responses import Responses
from gmodel.irt.scores.kind import Scores
from gmodel.irt.sum_scores import SumScores
from gmodel.plots.population import point_masses
from gmodel.priors.spline.average import UNBOUNDED_NOTE
from gmodel.report import wording
from gmodel.report.page import Opening
from gmodel.report.run import Run
from gmodel.report.wording import share
from gmodel.summary import FEW_ROWS, edge_note

NOTABLE_MASS = 0.05  # a smaller point mass changes none of the percentiles that the page gives
FEW = 5  # fewer rows make no crowd, from which another row or cluster could stand apart
FAR = 5.0  # in SDs; nearer values are the ordinary tail of a skewed population


def opening(run: Run, failed_checks: Sequence[str]) -> Opening:
    about = wording.about(run.fit.row_counts, run.noun, run.source) + _scale(run)
    answers = [
        *_thresholds(run),
        *_spread(run),
        *_point_mass(run),
        *_levels(run),
        *_new_one(run),
        *_beside_observed(run),
    ]
    return Opening(about, answers, [*failed_checks, *_outliers(run), *_weak_evidence(run)])


def _scale(run: Run) -> str:
    if isinstance(run.scale, Items):
        return f" Values are numbers correct on a test of {len(run.scale):,} items."
    if run.scale is None:
        return ""
    intercept, slope = run.scale
    return f" Values are on the scale {intercept:g} + {slope:g} × the value in the data."


def _thresholds(run: Run) -> Iterator[str]:
    if run.below:
        cut, below = min(run.below.items())
        yield (
            f"The share of {run.noun} like these with a true {run.value} below "
            f"{threshold_label(cut)} is {below.phrase(share, run.interval)}."
        )


def _spread(run: Run) -> Iterator[str]:
    mean, sd, low, _, high = run.landmarks
    write, values = run.write, run.values
    average = f"They average {mean.phrase(write, run.interval)}"
    if sd.low == sd.high == 0:
        yield f"The true {values} are taken to be all equal. {average}."
    elif _may_be_equal(run):
        yield (
            f"The data do not show that the true {values} differ at all: chance error alone could "
            "explain the differences observed."
        )
        yield (
            f"{average}. Their standard deviation is put at {write(sd.value)}, but could be "
            f"anything from 0 to {write(sd.high)}."
        )
    else:
        ends = write(low.value), write(high.value)
        where = "are at {}" if ends[0] == ends[1] else "lie between {} and {}"
        yield f"About nine in ten true {values} {where.format(*ends)}."
        yield (
            f"{average}. Their standard deviation, or typical distance from that average, is "
            f"{write(sd.value)} ({write(sd.low)} to {write(sd.high)})."
        )


def _may_be_equal(run: Run) -> bool:
    return run.landmarks[1].low == 0 and run.fit.solution.details.get("homogeneity_p", 1) > 0.05


def _beside_observed(run: Run) -> Iterator[str]:
    if run.observed_moments is None:
        return
    seen, true = run.observed_moments[1], run.landmarks[1].value
    start = f"The observed {run.values} have a standard deviation of {run.write(seen)}"
    if run.write(seen) == run.write(true):
        yield f"{start} too."
    elif seen > true:
        yield f"{start}. It is larger than the true one because chance error spreads them out."
    else:
        yield f"{start}. It is smaller than the true one, which is no mistake. {_why_smaller(run)}"


def _why_smaller(run: Run) -> str:
    if issubclass(run.fit.kind, Scores | Responses | SumScores):
        return (
            "Scoring programs often pull scores towards the average, and a test cannot tell apart "
            "those at its very top or bottom."
        )
    text = (
        f"The true figure is for all {run.noun} like these, and allows for rare ones that are more "
        "extreme than any in the data."
    )
    tail = " A reliability cannot pass 1, but can fall a long way."
    return text + tail * (run.value == "reliability")


def _point_mass(run: Run) -> Iterator[str]:
    places, sizes = point_masses(run.shown.prior)
    # A G of atoms alone, as the NPMLE's is, has them by its method and not as a finding.
    if not _may_be_equal(run) and sizes.size and NOTABLE_MASS <= sizes.max() <= sizes.sum() < 0.999:
        yield (
            f"About {share(sizes.max())} of the {run.noun} seem to share one and the same true "
            f"{run.value}, at about {run.write(places[sizes.argmax()])}."
        )


def _levels(run: Run) -> Iterator[str]:
    if run.levels is not None:
        parts = [f"{share(part)} for “{name}”" for name, part in run.levels["estimate"].items()]
        yield f"The true share at each level is {in_words(parts)}."
    if run.classification is not None:
        right = run.classification["estimate"]["overall", "accuracy"]
        yield f"The observed {run.values} put {share(right)} of the {run.noun} at their true level."


def _new_one(run: Run) -> Iterator[str]:
    if run.fit.row_counts.persons <= FEW_ROWS and run.landmarks[1].high > 0:
        low, high = map(run.write, prediction(run.shown, run.level))
        yield (
            f"Allowing for all the uncertainty, the chance is {100 * run.level:g}% that one more "
            f"of these {run.noun} would have a true {run.value} between {low} and {high}."
        )


def _outliers(run: Run) -> Iterator[str]:
    """Rows that neither the others' spread nor their own error explains. No value is given."""
    if not run.fit.has_rows or len(run.fit.rows.sample.data) < FEW:
        return
    data, weights = run.fit.rows.sample
    (centre, width), rows = data.approximation(), len(data)
    tail = np.clip(1.5 / rows, 0.05, 0.3)  # which leaves out at least the most extreme row
    low, middle, high = weighted_quantile(centre, weights, [tail, 0.5, 1 - tail])
    # The SD of a normal with these percentiles. The longer side of a skewed G has its own.
    side = np.where(centre > middle, high - middle, middle - low)
    spread = np.maximum(side, (high - low) / 2) / -ndtri(tail)
    # Bonferroni's limit at 1%. A range of percentiles has about half an SD's degrees of freedom.
    limit = max(FAR, stdtrit(rows / 2, 1 - 0.005 / rows))
    if count := np.count_nonzero(np.abs(centre - middle) > limit * np.hypot(spread, width)):
        lie, they = ("row lies", "It counts") if count == 1 else ("rows lie", "They count")
        yield (
            f"{count:,} {lie} far from the rest, further than chance error explains. {they} in the "
            "average and the standard deviation, so make sure that this is no mistake in the data."
        )
    elif 1 < (clusters := run.fit.solution.details.get("clusters", 1)) <= rows / FEW:
        yield (
            f"The {run.noun} fall into {clusters} clusters that lie far apart, so one average and "
            "one standard deviation describe them poorly."
        )


def _weak_evidence(run: Run) -> Iterator[str]:
    sd = run.landmarks[1]
    if run.fit.regression is None and edge_note(run.fit.prior):
        yield (
            f"The true {run.values} pile up at an end of the range that the analysis allowed. If "
            "they can lie beyond it, they differ more than this page says."
        )
    if UNBOUNDED_NOTE in run.fit.solution.notes:
        yield (
            "Every observation is at an end of its scale, as with zero or perfect scores. How far "
            "out the true values lie is a guess, and not a finding."
        )
    elif sd.high > 2 * sd.low and not _may_be_equal(run):
        yield (
            f"How much the true {run.values} differ is known only roughly: the data allow a "
            f"standard deviation as small as {run.write(sd.low)} or as large as "
            f"{run.write(sd.high)}."
        )
