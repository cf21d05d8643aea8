"""Pictures of the persons. Each takes a fit, or any posterior, such as that of new persons."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gmodel import scoring
from gmodel.arrays import Array
from gmodel.data.base import even_rows
from gmodel.data.columns import tail_of
from gmodel.errors import InputError
from gmodel.model import AnyFit, Fitted
from gmodel.plots import canvas as look
from gmodel.plots.canvas import BLUE, GREY, INK, ORANGE, PALE, canvas, expect, footnote, legend
from gmodel.plots.window import Values, Window
from gmodel.posterior.posterior import Posterior, parts_of

MOST_NAMED = 30
MOST_INTERVALS = 150
MOST_POINTS = 5_000
LONGEST_LEAGUE = 200


def shrinkage(fit: AnyFit | Posterior, *, ax: Axes | None = None) -> Axes:
    """How far each observed score moves to its posterior mean.

    Up to 30 rows are joined by lines. More are points, shaded by their posterior SD; of more than
    5,000 an even sample is drawn.

    Parameters
    ----------
    fit : Fit or Posterior
        The persons to draw.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
        The one that was drawn on.
    """
    posterior, counts = _persons(fit)
    raw, means = observed_of(posterior), posterior.mean()
    counts = np.where(np.isnan(raw), 0, counts)
    rows, notes = np.flatnonzero(counts), []
    if (total := len(rows)) > MOST_POINTS:
        rows = np.unique(even_rows(counts, MOST_POINTS))
        notes.append(f"An even sample of {len(rows):,} of the {total:,} rows.")
    window = Values.of(raw[rows]).window().including(means[rows]).padded()
    rows = rows[window.holds(raw[rows])]
    ax = canvas(ax)
    if total <= MOST_NAMED:
        ax.plot([raw[rows], means[rows]], [1, 0], color=GREY, linewidth=0.9)
        ax.plot(raw[rows], np.ones(len(rows)), "o", color=INK, markerfacecolor="white")
        ax.plot(means[rows], np.zeros(len(rows)), "o", color=BLUE)
        look.name_rows(ax, ["Posterior mean", "Observed"])
        ax.set(xlim=window, ylim=(-0.12, 1.12), xlabel="Value")
    else:
        size, sd = np.clip(4000 / max(len(rows), 1), 5, 24), posterior.std()[rows]
        points = ax.scatter(raw[rows], means[rows], size, sd, cmap="cividis", linewidths=0)
        least, most = np.quantile(sd, [0.01, 0.99]) if len(sd) else (0, 1)
        points.set_clim(0.9 * least, 1.15 * most or 1)
        ax.figure.colorbar(points, ax.inset_axes((1.02, 0, 0.025, 1)), label="Posterior SD")
        ax.plot(window, window, label="No shrinkage", **look.REFERENCE)
        ax.set(xlim=window, ylim=window, xlabel="Observed", ylabel="Posterior mean")
        ax.legend(loc="upper left", fontsize="small", frameon=False)
    footnote(ax, [*notes, Values.of(raw, counts).off_scale(window)])
    return ax


def caterpillar(
    fit: AnyFit | Posterior,
    *,
    labels: Sequence[object] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Posterior means in order, each with its interval.

    Up to 30 rows are named, by `labels` (one per row) or else the input's pandas index. Of more
    than 150, those at evenly spaced percentiles are drawn.

    Parameters
    ----------
    fit : Fit or Posterior
        The persons to draw.
    labels : sequence, optional
        One name per row. The default is the input's pandas index.
    level : float
        The coverage of each interval.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
        The one that was drawn on.
    """
    posterior, counts = _persons(fit)
    names, means = row_names(posterior, labels), posterior.mean()
    rows = np.flatnonzero(counts)
    rows = rows[np.argsort(means[rows], kind="stable")]
    passed, total = counts[rows].cumsum() / counts.sum(), len(rows)
    place = 100 * (passed - counts[rows] / counts.sum() / 2)
    if total > MOST_INTERVALS:
        place = 100 * (np.arange(MOST_INTERVALS) + 0.5) / MOST_INTERVALS
        rows = rows[np.searchsorted(passed, place / 100)]
    persons, order = parts_of(posterior)
    drawn = persons.take(np.cumsum(order.complete)[rows] - 1)
    low, high = drawn.quantiles(np.array([[tail_of(level), 1 - tail_of(level)]]))
    values = Values.of(means[rows])
    window = Values.of(np.r_[low, high]).window().including(values.window(), np.inf)
    interval = f"{100 * level:g}% interval"

    if total <= MOST_NAMED:
        ax, raw, place = canvas(ax, total), observed_of(posterior)[rows], np.arange(total)
        window = window.including(raw, reach=1).padded()
        ax.plot(means[rows], place, "o", color=BLUE, label="Posterior mean", zorder=3)
        ax.hlines(place, low, high, PALE, linewidth=2.5, label=interval)
        ax.plot(raw, place, "x", color=INK, markersize=5, label="Observed")
        look.name_rows(ax, [names[row] for row in rows])
        ax.set(xlim=window, xlabel="True value")
        notes = [Values.of(raw).off_scale(window)]
    else:
        ax, window = canvas(ax), window.padded()
        ax.plot(place, means[rows], "o", color=BLUE, markersize=2.5, label="Posterior mean")
        ax.vlines(place, low, high, PALE, linewidth=1.2, label=interval, zorder=1)
        ax.set(xlim=(-1, 101), ylim=window, xlabel="Percentile", ylabel="True value")
        notes = [f"{len(rows)} of {total:,} rows, at even percentiles." * (total > len(rows))]
    legend(ax)
    footnote(ax, [*notes, values.off_scale(window, "posterior means")])
    return ax


def league(
    fit: AnyFit | Posterior,
    *,
    labels: Sequence[object] | None = None,
    top: int = 20,
    bottom: int = 0,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """A league table: expected ranks with their intervals. As in `ranks`, 1 is the lowest.

    Parameters
    ----------
    fit : Fit or Posterior
        The persons to draw.
    labels : sequence, optional
        One per row. The default is the input's pandas index.
    top : int
        How many rows to show from the top.
    bottom : int
        How many from the bottom. Both together may be up to 200.
    level : float
        The coverage of each interval.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
        The one that was drawn on.
    """
    ends = top, bottom
    if not all(isinstance(n, Integral) and n >= 0 for n in ends) or not (
        0 < sum(ends) <= LONGEST_LEAGUE
    ):
        raise InputError(f"top and bottom are {ends}. Ask for 1 to {LONGEST_LEAGUE} rows in all.")
    posterior, counts = _persons(fit)
    names, ranks = row_names(posterior, labels), posterior.rank_columns(level)
    rows = np.flatnonzero(counts)
    rows, total = rows[np.argsort(ranks["expected"][rows], kind="stable")], len(rows)
    if total > top + bottom:
        rows = np.r_[rows[:bottom], rows[total - top :]]
    expected, low, high = (ranks[name][rows] for name in ("expected", "low", "high"))

    ax, place = canvas(ax, len(rows)), np.arange(len(rows))
    ax.plot(expected, place, "o", color=BLUE, label="Expected rank", zorder=3)
    ax.hlines(place, low, high, PALE, linewidth=2.5, label=f"{100 * level:g}% interval")
    if top and bottom and total > len(rows):
        ax.axhline(bottom - 0.5, **look.REFERENCE)
    look.name_rows(ax, [names[row] for row in rows])
    look.right_column(ax, [f"{a:,.0f} to {b:,.0f}" for a, b in zip(low, high, strict=True)])
    ax.xaxis.set_major_locator(MaxNLocator(4 if high.max() > 9999 else 8, integer=True))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set_xlabel(f"Rank among {counts.sum():,.0f} (1 is the lowest)")
    legend(ax)
    shown = [f"{name} {n}" for name, n in (("highest", top), ("lowest", bottom)) if n]
    footnote(ax, [f"The {' and '.join(shown)} of {total:,} rows." * (total > len(rows))])
    return ax


def histograms(fit: AnyFit | Posterior, *, ax: Axes | None = None) -> Axes:
    """The observed scores, posterior means, constrained and triple-goal estimates together.

    Observed scores are too spread out and posterior means too little. Under each histogram a bar
    spans its central 90%, and the dashed lines mark that of the persons' true values.

    Parameters
    ----------
    fit : Fit or Posterior
        The persons to draw.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
        The one that was drawn on.
    """
    posterior, counts = _persons(fit)
    estimates = {
        "Triple-goal": posterior.triple_goal(),
        "Constrained": posterior.constrained(),
        "Posterior mean": posterior.mean(),
        "Observed": observed_of(posterior),
    }
    series = {name: Values.of(values, counts) for name, values in estimates.items()}
    series = {name: values for name, values in series.items() if values.size}
    truth = posterior.group_distribution().interval(0.9)
    window = series[list(series)[-1]].window().including(series["Triple-goal"].window())
    shown, lost, ax = window.including(truth), {}, canvas(ax)
    for row, (name, values) in enumerate(series.items()):
        inside = values.within(window).distinct
        own = Window(*inside[[0, -1]]) if inside.size else window
        edges = values.edges(own if own.span > window.span / 10 else window)
        heights = values.heights(edges)
        heights = row + 0.75 * heights / (heights.max() or 1)
        colour = look.LIGHT if name == "Observed" else PALE
        ax.stairs(heights, edges, baseline=row, fill=True, color=colour)
        ax.stairs(heights, edges, baseline=row, color=GREY, linewidth=0.7)
        bar: dict[str, Any] = {"color": INK, "label": None if row else "Central 90%"}
        ax.plot(values.quantiles([0.05, 0.95]), [row - 0.07] * 2, "|-", **bar)
        shown = shown.including(edges)
        drawn = Window(*edges[[0, -1]])
        outside = values.weights[~drawn.holds(values.distinct)].sum()
        lost[outside] = values.off_scale(drawn, name.lower())
    ax.vlines(truth, -0.3, len(series) - 0.2, ORANGE, "--", label="Central 90% of true values")
    look.name_rows(ax, list(series))
    ax.set(xlim=shown.padded(0.01), ylim=(-0.3, len(series) - 0.2), xlabel="Value")
    legend(ax)
    footnote(ax, [f"{lost[max(lost)]} No other kind has more."] if max(lost) else [])
    return ax


def _persons(fit: AnyFit | Posterior) -> tuple[Posterior, Array]:
    given = expect(fit, Posterior)
    posterior = scoring.posterior(given) if isinstance(given, Fitted) else given
    persons, order = parts_of(posterior)
    return posterior, np.nan_to_num(order.spread(persons.group_counts()))


def observed_of(posterior: Posterior) -> Array:
    persons, order = parts_of(posterior)
    return order.spread(persons.observed())


def row_names(posterior: Posterior, labels: Sequence[object] | None) -> Any:
    if labels is None:
        index = parts_of(posterior)[1].index
        return range(len(posterior)) if index is None else index
    if isinstance(labels, str) or len(labels) != len(posterior):
        raise InputError(f"labels must hold one name for each of the {len(posterior):,} rows.")
    return list(labels)
