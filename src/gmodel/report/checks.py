"""A report's checks, each as a question with a plain answer."""

from contextlib import suppress
from functools import partial

import numpy as np

from gmodel import plots
from gmodel.checks.levels import on_scale
from gmodel.checks.predictive import predictive_check
from gmodel.checks.sensitivity import sensitivity
from gmodel.distribution.prior import Distribution
from gmodel.errors import GmodelError, in_words
from gmodel.report.page import Block, Table
from gmodel.report.pictures import picture
from gmodel.report.run import Run

MOST_CHECKED = 50_000
FEWEST_FOR_BARS = 20  # a histogram of fewer agrees with anything
FEATURES = {
    "maximum": "the highest value",
    "minimum": "the lowest value",
    "sd": "the spread",
    "skewness": "the balance of high and low values",
    "uniformity": "the overall shape",
}
ERRORS = {0.8: "Errors 20% smaller", 1.25: "Errors 25% larger"}


def checks(
    run: Run, wanted: bool | None, rng: np.random.Generator
) -> tuple[list[Block], list[str]]:
    """The section, and a caution for the page's opening if a check failed."""
    fit = run.fit
    if not fit.has_rows:
        return [Block("", ["This fit holds no data, so it cannot be checked against them."])], []
    blocks: list[Block] = []
    cautions: list[str] = []
    if fit.row_counts.persons >= FEWEST_FOR_BARS:
        with suppress(GmodelError):  # some data cannot be simulated, as the next block says
            blocks.append(_histogram(run, rng))
    if wanted is False or (wanted is None and fit.row_counts.persons > MOST_CHECKED):
        why = "" if wanted is False else ", as they are slow for so many data"
        return [*blocks, Block("", [f"The formal checks were not run{why}."])], []
    heading = "Does the estimate reproduce the data's main features?"
    try:
        block, cautions = _simulations(run, heading, rng)
    except GmodelError:
        why = "It needs data that can be simulated one by one, with no unequal sampling weights."
        block = Block(heading, [f"This check was not made. {why}"])
    return [*blocks, block, *_other_errors(run)], cautions


def _histogram(run: Run, rng: np.random.Generator) -> Block:
    caption = (
        "The line is what would be observed if the true values are as estimated, once chance error "
        "is added. The grey bars are the data. Their tops should follow the line, within any band."
    )
    plot = partial(plots.marginal, run.fit, scale=run.scale, rng=rng)
    return Block("Does the estimate agree with the data?", [caption], picture(plot))


def _simulations(run: Run, heading: str, rng: np.random.Generator) -> tuple[Block, list[str]]:
    replicates = 1000 if run.fit.row_counts.persons <= 500 else 200
    check = predictive_check(run.fit, replicates=replicates, rng=rng)
    table: Table = [("Feature of the data", "Result")]
    for name in check.p_values:
        verdict = "passed" if name not in check.failed else "failed"
        if name in check.failed and name in ("maximum", "minimum", "sd"):
            is_higher = check.observed[name] > np.median(check.replicated[name])
            verdict += f": {'higher' if is_higher else 'lower'} than expected"
        table.append((FEATURES[name].capitalize(), verdict))
    method = (
        f"The data were compared with {replicates:,} sets simulated from the estimate. A feature "
        "fails if fewer than 1 in 100 of those are as unusual."
    )
    block = Block(heading, [("Yes. " if check.passed else "Not all. ") + method], tables=[table])
    if check.passed:
        return block, []
    failed = in_words([FEATURES[name] for name in check.failed])
    return block, [
        f"A check failed: data simulated from the estimate do not match the real data in {failed}. "
        "Outliers, wrong standard errors, a floor or ceiling, or a mix of unlike groups can cause "
        "this. Treat the figures as approximate, above all those for the extremes."
    ]


def _other_errors(run: Run) -> list[Block]:
    """The sensitivity to the size of the errors, unless the fit was sampled."""
    # Refitting a sampled fit would be slow, and its noise would pass for sensitivity.
    if "chains" in run.fit.solution.details:
        return []

    def measure(prior: Distribution) -> tuple[float, float]:
        prior = on_scale(prior, run.scale)
        return prior.mean(), prior.std()

    table: Table = [("Supposing", "True average", "True SD")]
    table.append(("Errors as stated", *map(run.write, measure(run.fit.prior))))
    for factor, name in ERRORS.items():
        try:
            (found,) = sensitivity(run.fit, measure, penalty=(), prior_sd=(), se=factor).variations
            table.append((name, *map(run.write, found.value)))
        except GmodelError:
            table.append((name, *["could not be estimated"] * 2))
    text = (
        "The analysis trusts what the data say about the size of their chance errors. The less "
        "these figures move, the less that matters."
    )
    heading = "What if the errors are larger or smaller than stated?"
    return [Block(heading, [text], tables=[table])]
