"""A picture of several true values: each one's G, and each pair's."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from scipy.ndimage import gaussian_filter

from gmodel.arrays import Array, Seed
from gmodel.errors import InputError
from gmodel.joint.model import JointFitted
from gmodel.plots.canvas import AS_TYPED, BLUE, PALE

SHARES = (0.95, 0.8, 0.5)  # of G, inside the contours
POINTS, CELLS = 200_000, 100  # the random values that are counted, and the cells along an axis
SHOWN = 0.002  # the tail that is left off each end of an axis
MOST_LETTERS = 20


def size_of_pairs(values: int) -> tuple[float, float]:
    side = max(4.8, 1.3 * values)
    return side, side


def pairs(fit: JointFitted, figure: Any = None, rng: Seed = 0) -> Figure:
    """Densities on the diagonal, contours below it and correlations above, without outliers."""
    prior, d = fit.bulk, len(fit.traits)
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=size_of_pairs(d), layout="constrained")
    elif not isinstance(figure, FigureBase):
        raise InputError(f"figure is a {type(figure).__name__}. Give a matplotlib Figure, or none.")
    axes, values = figure.subplots(d, d, sharex="col"), prior.rvs(POINTS, rng=rng)
    low, high = np.quantile(values, [SHOWN, 1 - SHOWN], axis=0)
    edges = np.linspace(low - (high - low) / 20, high + (high - low) / 20, CELLS + 1).T
    middles = (edges[:, 1:] + edges[:, :-1]) / 2
    for (row, column), ax in np.ndenumerate(axes):
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize="small", labelleft=column == 0 and row > 0, left=row > column)
        if row < column:
            ax.set_axis_off()
            text = f"r = {prior.corr()[row, column]:.2f}"
            ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes)
        elif row == column:
            height = np.diff(prior[prior.names[row]].cdf(edges[row])) / np.diff(edges[row])
            ax.fill_between(middles[row], height, facecolor=(PALE, 0.45), edgecolor=BLUE)
            ax.set_ylim(bottom=0)
        else:
            counts = np.histogram2d(values[:, row], values[:, column], edges[[row, column]])[0]
            _contours(ax, middles[column], middles[row], gaussian_filter(counts, 1.2))
    for j, name in enumerate(prior.names):
        label = "".join(filter(str.isprintable, str(name)))
        label = label if len(label) <= MOST_LETTERS else f"{label[:10]}…{label[-9:]}"
        axes[-1, j].set_xlabel(label, **AS_TYPED)
        axes[j, 0].set_ylabel(label, **AS_TYPED)
    return figure


def _contours(ax: Axes, x: Array, y: Array, counts: Array) -> None:
    falling = np.sort(counts, axis=None)[::-1]
    inside = np.searchsorted(falling.cumsum(), np.multiply(SHARES, POINTS))
    levels = np.unique([*falling[inside.clip(max=counts.size - 1)], 2 * falling[0]])
    ax.contourf(x, y, counts, levels, colors=[(PALE, 0.3), (PALE, 0.7), (BLUE, 0.8)])
    ax.contour(x, y, counts, levels[:-1], colors=BLUE, linewidths=0.5)
