"""The words and tables of a report."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np

from gmodel.arrays import Seed
from gmodel.checks.marginal import observed_scores
from gmodel.checks.predictive import PredictiveCheck
from gmodel.checks.sensitivity import Sensitivity
from gmodel.data.intraclass import IntraclassCorrelations
from gmodel.data.reliability import Alphas, Reliabilities
from gmodel.model import Fitted
from gmodel.plots.canvas import percent
from gmodel.plots.checks import ASSUMPTIONS
from gmodel.plots.persons import row_names
from gmodel.posterior.posterior import Posterior
from gmodel.summary import Summary, decimals, number

Table = list[tuple[str, ...]]

CAPTIONS = {
    "prior": (
        "True values",
        "G is the estimated distribution of true values: what would be seen without measurement "
        "error. Any band shows how uncertain it is at each point, and any stem marks a share that "
        "has one and the same value.",
    ),
    "cdf": (
        "The share at or below each value",
        "The data say more about these shares than about where exactly a point mass lies.",
    ),
    "groups": ("Groups", "Each group's true values, and their mean with its interval."),
    "histograms": (
        "Four kinds of score",
        "Posterior means are the best guess for each person, but are less spread out than the "
        "true values. For a histogram, or the share beyond a cut, use G or the triple-goal "
        "estimates.",
    ),
    "shrinkage": ("Shrinkage", "The less precise a score is, the more it borrows from the others."),
    "caterpillar": ("Estimates in order", "Each posterior mean, with its interval."),
    "league": ("League table", "Where the intervals overlap widely, the order is uncertain."),
    "marginal": (
        "Does the fit reproduce the data?",
        "G with measurement error added should give back the observed histogram.",
    ),
    "predictive": (
        "Predictive check",
        "Each statistic of the observed scores is set among those of data simulated from the fit.",
    ),
    "sensitivity": (
        "Sensitivity",
        "One assumption is changed at a time. A move of 1 is as large as the uncertainty that is "
        "already reported for that person.",
    ),
    "trace": ("Markov chains", "Chains that have mixed wander over the same range."),
    "autocorrelation": ("Autocorrelation", "The sooner it falls to 0, the more each draw tells."),
}


def is_of_reliabilities(fit: Fitted) -> bool:
    return issubclass(fit.kind, Alphas | Reliabilities | IntraclassCorrelations)


def findings(fit: Fitted, summary: Summary) -> list[str]:
    """What was found, in sentences whose numbers are those of the summary's first table."""
    mean, sd, low, _, high = (row[1:] for row in summary.tables[0][1:])
    census, noun = fit.row_counts, "reliabilities" if is_of_reliabilities(fit) else "values"
    seen_noun = "observation" if census.persons == 1 else "observations"
    sentences = [
        f"From {census.persons:,.10g} {seen_noun}, the true {noun} are estimated to average "
        f"{mean[0]} (95% interval {mean[1]}), with a standard deviation of {sd[0]} ({sd[1]}). "
        + (f"Nine in ten lie between {low[0]} and {high[0]}." if low[0] != high[0] else "")
    ]
    if fit.has_rows:
        scores, weights = observed_scores(fit)
        used = (weights > 0) & np.isfinite(scores)
        if used.sum() > 1:
            seen = float(np.sqrt(np.cov(scores[used], aweights=weights[used], ddof=0)))
            digits = len(sd[0].partition(".")[2]) or decimals(seen)
            why = "Measurement error spreads them out." * bool(seen > 1.01 * fit.prior.std())
            sentences.append(
                f"The observed scores have a standard deviation of {number(seen, digits)}. {why}"
            )
    if census.missing:
        rows = "row has" if census.missing == 1 else "rows have"
        sentences.append(f"Another {census.missing:,} {rows} a missing value, and took no part.")
    return sentences


def predictive(check: PredictiveCheck) -> str:
    if check.passed:
        return f"The fit passed all {len(check.p_values)} tests, each at the 1% level."
    return (
        f"The fit failed {len(check.failed)} of {len(check.p_values)} tests at the 1% level: "
        f"{', '.join(check.failed)}. It does not reproduce the data well. Look for "
        "outliers, wrong standard errors, or groups that differ."
    )


def sensitivity(found: Sensitivity) -> str:
    table = found.to_frame()
    name, factor = table["mean_move"].idxmax()
    least, most = (
        number(sd, decimals(table["sd"].max())) for sd in table["sd"].agg(["min", "max"])
    )
    return (
        f"The change that matters most is “{ASSUMPTIONS[name]} × {factor:g}”: it moves a posterior "
        f"mean by {percent(table['mean_move'].max())} of a posterior SD on average. Over all the "
        f"changes, the SD of the true values runs from {least} to {most}."
    )


def settings(fit: Fitted, summary: Summary, rng: Seed) -> Table:
    rows: Table = [("Setting", "Value")]
    rows += [tuple(fact.split(": ", 1)) for fact in summary.facts]
    rows += [
        (name.replace("_", " ").capitalize(), f"{value:.6g}")
        for name, value in fit.solution.details.items()
        if isinstance(value, int | float) and not isinstance(value, bool)
    ]
    if fit.has_rows:
        grid = fit.model.grid
        rows.append(("Grid", "automatic" if grid is None else f"{len(grid):,} given points"))
        rows += [("Sampling design", "allowed for")] * (fit.rows.design is not None)
    rows.append(("Posteriors take G as", "known" if fit.solution.plug_in else "uncertain"))
    return rows + [("Seed of the checks", str(rng))] * isinstance(rng, Integral)


def without_rows(summary: Summary, title: str, labels: list[str], what: str) -> Summary:
    """Less the labelled rows of the table with this title, and a note that names `what`."""
    hidden = set(labels)
    tables = [
        [head, *(row for row in body if not (head[0].startswith(title) and row[0] in hidden))]
        for head, *body in summary.tables
    ]
    note = f"{what}, of which there are {len(labels):,}, are not shown."
    tables = [table for table in tables if len(table) > 1]
    return replace(summary, tables=tables, notes=[*summary.notes, note])


def person_table(posterior: Posterior, labels: Sequence[object] | None, most: int) -> Table:
    names, columns = row_names(posterior, labels), posterior.columns()
    digits = decimals(float(np.nanmedian(posterior.std()))) - 1
    table: Table = [("Row", "mean", "SD", "95% interval")]
    for row in range(min(most, len(posterior))):
        mean, sd, low, high = (number(values[row], digits) for values in columns.values())
        cells = ("missing", "", "") if mean == "nan" else (mean, sd, f"{low} to {high}")
        table.append((str(names[row]), *cells))
    return table
