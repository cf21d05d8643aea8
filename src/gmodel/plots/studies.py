"""The funnel plot of a meta-analysis or of providers."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter
from scipy.special import ndtri

from gmodel.data.base import even_rows
from gmodel.data.columns import tail_of
from gmodel.links import IDENTITY, LOG
from gmodel.model import AnyFit
from gmodel.plots import canvas as look
from gmodel.plots.canvas import BLUE, INK, canvas, expect, footnote, legend
from gmodel.plots.persons import MOST_POINTS
from gmodel.plots.window import Values

HEIGHTS, TRUE_VALUES, ERRORS = 40, 400, 100  # the points that draw the band


def funnel(fit: AnyFit, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
    """Each estimate against its standard error, with the limits that the fit implies.

    The dashed funnel would hold `level` of the rows if all had the same true value. The band holds
    that share under the fitted G, with its uncertainty. Both take the noise as normal on the
    working scale, which is that of the SEs. A gap on one side, among the large SEs, can mean that
    studies went unpublished.

    Parameters
    ----------
    fit : Fit
        What to draw.
    level : float
        The share of the rows that the limits should hold.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
        The one that was drawn on.
    """
    fitted, tail = expect(fit), tail_of(level)
    data, weights = fitted.rows.sample
    (estimate, se), link, notes = data.approximation(), data.link, []
    rows = np.arange(len(data))
    if len(rows) > MOST_POINTS:
        rows = np.unique(even_rows(weights, MOST_POINTS))
        notes.append(f"An even sample of {len(rows):,} of the {len(data):,} rows.")
    draws = fitted.draws.with_link(IDENTITY)
    true = draws.predictive
    centre, values = true.mean(), true.ppf((np.arange(TRUE_VALUES) + 0.5) / TRUE_VALUES)
    deepest = 1.05 * Values.of(se[rows]).window().high if se.any() else true.std() or 1.0
    heights = np.linspace(0, deepest, HEIGHTS)
    errors = ndtri((np.arange(ERRORS) + 0.5) / ERRORS)
    band = np.array([np.quantile(values[:, None] + h * errors, [tail, 1 - tail]) for h in heights])
    common = centre + np.outer(heights, ndtri([tail, 1 - tail]))
    window = Values.of(estimate[rows]).window().including(band.ravel(), np.inf).padded()

    ax, percent = canvas(ax), f"{100 * level:g}%"
    ax.fill_betweenx(heights, *link.report(band).T, label=f"{percent} under G", **look.BAND)
    left, _ = ax.plot(link.report(common), heights, **look.REFERENCE)
    left.set_label(f"{percent} if all were equal")
    ax.plot(link.report(np.full(2, centre)), [0, deepest], color=BLUE, linewidth=1)
    size = np.clip(4000 / len(rows), 3, 20)
    ax.scatter(link.report(estimate[rows]), se[rows], size, INK, linewidths=0, zorder=3)
    if link is LOG:
        ax.set_xscale("log")
        # Plain numbers, with 0.2, 0.5, 2 and 5 too unless the ratios span many powers of ten.
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if window.span < 7 else (1,)))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    scale = "" if link is IDENTITY else f" ({link.name} scale)"
    ax.set(xlim=link.report(np.array(window)), ylim=(deepest, 0))
    ax.set(xlabel="Estimate", ylabel=f"Standard error{scale}")
    ticks = [tick for tick in ax.get_yticks() if 0 <= tick <= deepest]
    legend(ax)
    ax.set_yticks(ticks)
    if hidden := np.count_nonzero(~window.holds(estimate[rows]) | (se[rows] > deepest)):
        notes.append(f"{hidden:,} of the rows {'is' if hidden == 1 else 'are'} off the scale.")
    footnote(ax, notes)
    return ax
