"""The look that the pictures share. It is set on each artist, never in rcParams."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gmodel.errors import InputError
from gmodel.model import Fitted, behind

# The colours differ in lightness, and no two things differ by colour alone.
INK, BLUE, PALE, ORANGE, GREY, LIGHT = (
    "#1b1b1b",
    "#0b4f8a",
    "#5ba3d9",
    "#d9730d",
    "#767676",
    "#dedede",
)
BAND: dict[str, Any] = {"facecolor": (PALE, 0.45), "edgecolor": (BLUE, 0.6), "linewidth": 0.4}
REFERENCE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1, "zorder": 1.5}
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
SIZE = 6.4, 3.8
ROW_HEIGHT = 0.24
LETTER = 0.062  # inches
LABEL_LENGTHS = 28, 56


def canvas(ax: Axes | None, rows: int = 0) -> Axes:
    """The user's Axes, or those of a new figure that is tall enough for labelled `rows`."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size_for(rows), layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise InputError(f"ax is a {type(ax).__name__}. Give one matplotlib Axes, or leave it out.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def size_for(rows: int) -> tuple[float, float]:
    return SIZE[0], max(SIZE[1], 1.3 + ROW_HEIGHT * rows)


def expect(given: Any, *others: type) -> Any:
    """The `Fitted` behind a fit, or a result of one of the other kinds that the plot takes."""
    if not isinstance(found := behind(given), (Fitted, *others)):
        names = " or a ".join(["Fit", *(kind.__name__ for kind in others)])
        raise InputError(f"This plot takes a {names}, not a {type(given).__name__}.")
    return found


def legend(ax: Axes) -> None:
    """A legend in a strip of its own above the data, which leaves room for a title."""
    low, high = ax.get_ylim()
    ticks = [tick for tick in ax.get_yticks() if low <= tick <= high]
    names = ax.get_legend_handles_labels()[1]
    width, inches = np.divide(ax.bbox.size, ax.figure.dpi)
    # The layout comes later, so the room beside any row labels is judged by counting letters.
    room = 1.1 * width - LETTER * max((len(y.get_text()) for y in ax.get_yticklabels()), default=0)
    lines = int(np.clip(np.ceil(sum(0.5 + LETTER * len(name) for name in names) / room), 1, 3))
    columns, inches = max(-(-len(names) // lines), 1), max(inches, 1.5)
    ax.set_ylim(low, high + (high - low) * (0.12 + 0.2 * lines) / inches)
    if ax.yaxis.isDefault_majloc:
        ax.set_yticks(ticks)
    ax.legend(
        loc="upper left",
        ncols=columns,
        fontsize="small",
        edgecolor="none",
        borderaxespad=0.2,
        columnspacing=1.2,
        handletextpad=0.5,
    ).set_in_layout(False)


def footnote(ax: Axes, sentences: Iterable[str]) -> None:
    """Say under the x label what the picture leaves out."""
    if text := "\n".join(filter(None, sentences)):
        place: dict[str, Any] = {"xycoords": ax.xaxis.label, "textcoords": "offset points"}
        ax.annotate(
            text, (0.5, 0), (0, -4), ha="center", va="top", size="small", **place, **AS_TYPED
        )


def name_rows(ax: Axes, labels: Sequence[object]) -> None:
    """Label the rows at y = 0, 1, ... with users' text, as typed."""
    short, longer = ([_short(label, most) for label in labels] for most in LABEL_LENGTHS)
    names = short if len(set(short)) == len(set(longer)) else longer
    ax.set_yticks(np.arange(len(labels)), names, **AS_TYPED)
    ax.set_ylim(-0.6, len(labels) - 0.4)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def right_column(ax: Axes, texts: Sequence[str]) -> None:
    """A text beside each row, on the right."""
    place: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
    for row, text in enumerate(texts):
        ax.annotate(text, (1, row), (6, 0), va="center", size="small", **place, **AS_TYPED)


def percent(share: float) -> str:
    """A share that is never rounded to none or to all."""
    if 0 < share < 0.005 or 0.995 < share < 1:
        return "under 1%" if share < 0.5 else "over 99%"
    return f"{share:.0%}"


def _short(label: object, most: int) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(label))
    half = most // 2  # ids often differ only at the end
    return text if len(text) <= most else f"{text[:half]}…{text[1 - half :]}"
