"""A fit in a few lines that a person can read."""

import textwrap
from dataclasses import dataclass
from html import escape

import numpy as np

from gmodel.arrays import as_percent
from gmodel.distribution.prior import Distribution
from gmodel.inference.functionals import Inference, spread
from gmodel.inference.groups import coefficient_scale, group_measures, listed_coefficients
from gmodel.inference.heterogeneity import prediction
from gmodel.model import Fitted
from gmodel.priors.base import Solution
from gmodel.regression.conditional import Regression

PERCENTILES = {"5th percentile": 0.05, "median": 0.5, "95th percentile": 0.95}
WIDTH = 88
FEW_ROWS = 100  # past this, a prediction interval is hardly wider than the percentiles say
PREDICTION = "A new unit's true value:"
MOST_LINES = 20  # of coefficients or of groups


@dataclass(frozen=True)
class Summary:
    """Lines about what was fitted, tables whose first row is a header, and notes."""

    facts: list[str]
    tables: list[list[tuple[str, ...]]]
    notes: list[str]

    def text(self) -> str:
        notes = [textwrap.fill(note, WIDTH) for note in self.notes]
        return "\n\n".join(["\n".join(self.facts), *map(_aligned, self.tables), *notes])

    def html(self) -> str:
        def row(cells: tuple[str, ...], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        tables = (
            row(head, "th") + "".join(row(r, "td") for r in body) for head, *body in self.tables
        )
        return (
            f"<p>{'<br>'.join(map(escape, self.facts))}</p>"
            + "".join(f"<table>{table}</table>" for table in tables)
            + "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        )


def summarise(fit: Fitted) -> Summary:
    counts = fit.row_counts
    size = counts.described("with a missing value")
    facts = [
        f"Data: {fit.kind.__name__}, {size}",
        f"Prior: {fit.method}, log-likelihood {fit.log_likelihood:,.2f}",
    ]
    found = _landmarks(fit)
    digits = decimals(float(found.high[1]) or abs(float(found.estimate[0])))
    table: list[tuple[str, ...]] = [("True values", "estimate", "95% interval")]
    for name, *values in zip(
        ["mean", "SD", *PERCENTILES], found.estimate, found.low, found.high, strict=True
    ):
        value, low, high = (number(v, _own_decimals(values, digits)) for v in values)
        table.append((name, value, f"{low} to {high}"))
    predicted = []
    if counts.persons <= FEW_ROWS:
        low, high = (number(end, digits) for end in prediction(fit))
        predicted = [f"{PREDICTION} {low} to {high} (95% prediction interval)."]
    regression = fit.regression
    if regression is None:
        notes = [
            *predicted,
            *fit.notes,
            *_findings(fit.solution, found.low[1]),
            *fit.solution.interval_notes,
            *edge_note(fit.prior),
        ]
        return Summary(facts, [table], notes)
    facts.append(f"Depends on: {_dependence(regression)}")
    public = regression.for_others()
    tables = [table, _coefficient_table(public), _group_table(public, digits)]
    notes = [
        *predicted,
        *fit.notes,
        *_regression_notes(regression, _findings(regression.solution, np.nan)),
        *fit.solution.interval_notes,
    ]
    return Summary(facts, [table for table in tables if len(table) > 1], notes)


def decimals(spread: float) -> int:
    """Decimal places that show a spread to three digits."""
    return 2 - int(np.floor(np.log10(spread))) if 0 < spread < np.inf else 2


def number(value: float, digits: int) -> str:
    if not -4 <= digits <= 7:
        return f"{value:.4g}"
    return f"{round(value, max(digits, 0)) + 0.0:,.{max(digits, 0)}f}"


def _own_decimals(values: list[float], digits: int) -> int:
    """More than the table's decimals, for a figure that an outlier's large SD would round away."""
    value, low, high = values
    finest = decimals(max(high - low, 1e-5 * abs(value), 1e-4 * min(abs(low), abs(high)))) - 1
    is_one_digit = high - low < abs(value) < 10.0 ** (1 - digits)
    return digits if high == low or finest <= digits + 1 - is_one_digit else min(finest, 7)


def _findings(solution: Solution, least_sd: float) -> list[str]:
    """What the family says of G, and what the table beside it allows to be said of its spread."""
    if least_sd == 0 and solution.details.get("homogeneity_p", 0) > 0.05:
        return [
            "There is no detectable spread: noise alone could explain the differences between "
            "rows. The data limit the SD only from above, and the true values may all be equal."
        ]
    prior, notes = solution.prior, list(solution.notes)
    for low, high in prior.domain.link.report(prior.domain.atom_ranges):
        for place, size in zip(*prior.atoms, strict=True):
            if low <= place <= high:
                digits = min(decimals(max(high - low, 1e-5 * abs(place))) - 1, 7)
                notes.append(
                    f"A point mass at {number(place, digits)} ({number(low, digits)} to "
                    f"{number(high, digits)}) holds about {as_percent(size)} of G."
                )
    return notes


def _dependence(regression: Regression) -> str:
    encoder = regression.encoder
    formulas = {"location": encoder.location, "scale": encoder.scale}
    parts = [
        f"{role} ~ {textwrap.shorten(f.text.strip('~ '), 4 * WIDTH, placeholder=' ...')}"
        for role, f in formulas.items()
        if f and f.names
    ]
    parts += [f"{len(encoder.levels):,} groups"] * bool(encoder.levels)
    return "; ".join(parts + ["precision"] * bool(regression.curve))


def _coefficient_table(regression: Regression) -> list[tuple[str, ...]]:
    scale = coefficient_scale(regression)
    title = "Coefficients" if scale == "θ" else f"Coefficients, of {scale}"
    rows = list(listed_coefficients(regression)) if regression.encoder.reads else []
    table: list[tuple[str, ...]] = [(title, "estimate", "SE", "95% interval")]
    for part, term, *values in rows[:MOST_LINES]:
        value, se, low, high = (number(v, decimals(values[1]) - 1) for v in values)
        table.append((f"{part}: {term}", value, se, f"{low} to {high}"))
    return table + [(f"and {len(rows) - MOST_LINES} more", "", "", "")] * (len(rows) > MOST_LINES)


def _group_table(regression: Regression, digits: int) -> list[tuple[str, ...]]:
    levels = regression.encoder.levels
    if not regression.knows_groups or len(levels) > MOST_LINES:
        return []
    table: list[tuple[str, ...]] = [("Group", "mean", "SE", "SD", "SE")]
    for level, (value, draws) in zip(levels, group_measures(regression, np.empty(0)), strict=True):
        values = np.column_stack([value, draws.std(axis=1)]).ravel()
        table.append((level, *(number(v, digits) for v in values)))
    return table


def _regression_notes(regression: Regression, found: list[str]) -> list[str]:
    notes = []
    if regression.curve is not None:
        measure = {"se": "SE", "size": "size (its trials, exposure, n or df)"}[
            regression.curve.measure
        ]
        notes.append(
            "True values are modelled as depending on precision: their mean and SD are smooth "
            f"functions of each row's {measure}, and each row is shrunk towards rows like it. The "
            "table is for all rows together. For one prior for everybody, pass "
            "precision_dependence=False (--no-precision-dependence)."
        )
    if regression.ridge is not None:
        notes.append(
            f"The location's coefficients have a ridge of strength {regression.ridge:.3g}."
        )
    if regression.is_anchored:
        notes.append(
            "Each person's prior is G, tilted by what the prior depends on. So any bound or point "
            "mass lies at the same place for everybody, and the point mass's share may differ."
        )
    elif regression.tilt:
        notes.append("The groups differ in shape, so each has its own, drawn towards the others'.")
    if regression.public:
        notes.append(
            "Anyone who is alone in a group or a level is left out of its figures, here and in a "
            "saved fit. fit.coefficients() and fit.group_summary() include them."
        )
    if regression.is_anchored:
        notes += found
    elif found:
        notes.append(f"Among persons who are alike in what the prior depends on: {' '.join(found)}")
    return notes


def _landmarks(fit: Fitted) -> Inference:
    """G's mean, SD and percentiles. The draws are taken all at once, in a tenth of the time."""
    prior, draws, levels = fit.prior, fit.draws.densities, np.array([*PERCENTILES.values()])
    estimate = np.array([prior.mean(), prior.std(), *prior.ppf(levels)])
    values = np.column_stack([*draws.moments(), draws.ppf(levels[None])])
    return Inference(estimate, *spread(estimate, values, fit.draws.weights, 0.95), 0.95)


def edge_note(prior: Distribution) -> list[str]:
    """Mass piled at an end that the user's grid, and not the scale itself, puts there."""
    domain, grid = prior.domain, prior.grid
    if any(domain.open_ends) or len(grid) < 5:
        return []
    outer = max(1, len(grid) // 50)
    near_limit = 0.02 * np.ptp(grid)
    ends = {
        "lower": (prior.weights[:outer].sum(), grid[0] - domain.link.low),
        "upper": (prior.weights[-outer:].sum(), domain.link.high - grid[-1]),
    }
    return [
        f"{mass:.0%} of G lies at the {name} edge of the grid. If true values can lie beyond it, "
        "widen the grid or leave it out."
        for name, (mass, room) in ends.items()
        if mass > 0.5 * outer / len(grid) and mass > 0.01 and room > near_limit
    ]


def _aligned(table: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table
    )
