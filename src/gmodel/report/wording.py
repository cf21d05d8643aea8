"""The words and the ways of writing numbers that every report shares."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gmodel.plots.canvas import percent
from gmodel.report.page import Table
from gmodel.rows import RowCounts
from gmodel.summary import decimals, number

Writer = Callable[[float], str]

# A flag, a keyword argument or a call, which a reader of the page has no way to use.
_CODE = re.compile(r"--[a-z]|\w=\w|\w\(\)")


class Estimate(NamedTuple):
    """A figure and the ends of its interval."""

    value: float
    low: float
    high: float

    def cells(self, write: Writer) -> tuple[str, str]:
        """A line can break only after "to", so that no table grows wider than a phone."""
        return write(self.value), f"{write(self.low)}\N{NO-BREAK SPACE}to {write(self.high)}"

    def phrase(self, write: Writer, interval: str) -> str:
        return f"{write(self.value)} ({interval} {write(self.low)} to {write(self.high)})"


def estimates(
    values: Iterable[float], low: Iterable[float], high: Iterable[float]
) -> list[Estimate]:
    return [Estimate(*map(float, row)) for row in zip(values, low, high, strict=True)]


def writer(*figures: Estimate) -> Writer:
    """Writes numbers with the decimals that show the narrowest of these intervals to two digits."""
    widths = [high - low for _, low, high in figures if high > low]
    size = max(abs(figure.value) for figure in figures)
    # Floats that differ by rounding alone must not ask for every digit.
    digits = decimals(max(min(widths), 1e-5 * size) if widths else size) - bool(widths)
    return lambda value: number(value, digits).replace("-", "\N{MINUS SIGN}")


def share(value: float) -> str:
    return "–" if np.isnan(value) else percent(value)


def interval_name(level: float) -> str:
    return f"{100 * level:g}% interval"


def listed(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"


def about(counts: RowCounts, noun: str, source: str | None) -> str:
    """The page's first sentences: what was analysed, and why."""
    size = "one observation" if counts.persons == 1 else f"{counts.persons:,.10g} {noun}"
    text = f"The data are {size}" + (f" from {source}." if source else ".")
    if counts.missing:
        rows = "row has" if counts.missing == 1 else "rows have"
        text += f" Another {counts.missing:,} {rows} a missing value, and took no part."
    return (
        f"{text} Each observed value is a true value plus some chance error. This page estimates "
        "what would be seen without that error."
    )


def terms(level: float, individual: bool) -> dict[str, str]:
    meanings = {
        "True value": "What would be observed with no chance error, as with an endless test or an "
        "endless sample. A bias that every measurement shares is not removed.",
        "Standard deviation (SD)": "The typical distance of a value from the average. The larger "
        "it is, the more the values differ.",
        "Standard error": "The typical size of the chance error in one observed value.",
        interval_name(level): "The range of figures that agree with the data. Ranges made in this "
        f"way should hold the right figure {100 * level:g}% of the time. The wider, the less sure.",
    }
    best = (
        "An observed value, moved towards what is usual for the others: the less precise it is, "
        "the further. On average it is nearer the true value than the observed one is. "
        "Statisticians call it the posterior mean."
    )
    return meanings | ({"Best estimate": best} if individual else {})


def analysts_notes(notes: Iterable[str]) -> list[str]:
    """A fit's notes, less the sentences that say what to type."""
    kept = (
        " ".join(part for part in re.split(r"(?<=\.) (?=\D)", note) if not _CODE.search(part))
        for note in notes
    )
    return [
        "In these notes G, or the prior, is the distribution of true values.",
        *filter(None, kept),
    ]


def settings(facts: Iterable[str]) -> Table:
    return [("Setting", "Value"), *(tuple(fact.split(": ", 1)) for fact in facts)]
