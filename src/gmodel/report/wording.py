"""The words and the ways of writing numbers that every report shares."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gmodel.plots.canvas import percent
from gmodel.report.page import Table
from gmodel.rows import RowCounts
from gmodel.summary import decimals, number

Writer = Callable[[float], str]

MOST_EXTRA_DIGITS = 6  # an interval that is narrower still is rounding error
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


def shares(values: ArrayLike, low: ArrayLike, high: ArrayLike) -> list[Estimate]:
    """With ends near 0 or 1 rounded outwards, since "under 1% to 1%" would puzzle."""
    low, high = np.asarray(low), np.asarray(high)
    low = np.where(low < 0.005, 0, np.minimum(low, 0.99))
    return estimates(np.asarray(values), low, np.where(high > 0.995, 1, np.maximum(high, 0.01)))


def writer(spread: float, width: float = 0) -> Writer:
    """Writes numbers that show a `spread` to three digits, as a printed fit does.

    An outlier can inflate a spread, so an interval of this `width` keeps a digit in any case.
    """
    digits = decimals(spread)
    if width > 0:
        digits = int(np.clip(decimals(width) - 2, digits, digits + MOST_EXTRA_DIGITS))
    return lambda value: number(value, digits).replace("-", "\N{MINUS SIGN}")


def share(value: float) -> str:
    return "–" if np.isnan(value) else percent(value)


def interval_name(level: float) -> str:
    return f"{100 * level:g}% interval"


def about(counts: RowCounts, noun: str, source: str | None) -> str:
    """The page's first sentences: what was analysed, and why."""
    size = "a single row" if counts.persons == 1 else f"{counts.persons:,.10g} {noun}"
    text = f"The data describe {size}" + (f", and come from {source}." if source else ".")
    if counts.missing:
        rows = "row has" if counts.missing == 1 else "rows have"
        text += f" Another {counts.missing:,} {rows} a missing value, and took no part."
    return (
        f"{text} Every measurement has some chance error. This page estimates the true values, "
        "which would be seen without it."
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
        "The estimate of one row's true value, from its own data and from what is usual for the "
        "others. The less precise its own data, the more the others count. Statisticians call it "
        "the posterior mean."
    )
    return meanings | ({"Best estimate": best} if individual else {})


def analysts_notes(notes: Iterable[str], noun: str) -> list[str]:
    """A fit's notes, with the page's name for the rows and no sentence that says what to type."""
    kept = ["In these notes G, or the prior, is the distribution of true values."]
    for note in notes:
        sentences = re.split(r"(?<=\.) ", note.replace("person's", "row's"))
        text = " ".join(part for part in sentences if not _CODE.search(part))
        kept += [text.replace(" persons", f" {noun}")] * bool(text)
    return kept


def settings(facts: Iterable[str]) -> Table:
    return [("Setting", "Value"), *(tuple(fact.split(": ", 1)) for fact in facts)]
