"""The range that a picture shows, and the bins of a histogram within it."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from gmodel.arrays import Array, weighted_quantile
from gmodel.data.columns import as_numbers
from gmodel.errors import InputError
from gmodel.plots.canvas import GREY, LIGHT

REACH = 2  # a value this many central ranges beyond the central range is off the scale
NEGLIGIBLE = 1e-4  # so is this share at each end, which no histogram could show
MOST_BINS = 60


class Window(NamedTuple):
    low: float
    high: float

    @classmethod
    def given(cls, limits: ArrayLike) -> "Window":
        ends = as_numbers(limits, "limits")
        if ends.shape != (2,) or not -np.inf < ends[0] < ends[1] < np.inf:
            raise InputError(f"limits are {limits!r}. Give (low, high), both finite.")
        return cls(*ends.tolist())

    @property
    def span(self) -> float:
        return self.high - self.low

    def holds(self, values: Array) -> Array:
        return (values >= self.low) & (values <= self.high)

    def including(self, values: ArrayLike, reach: float = 0.5) -> "Window":
        """Widened to those of `values` that lie within `reach` spans of it."""
        points = np.ravel(values)
        near = np.append(points[self.padded(reach).holds(points)], self)
        return Window(float(near.min()), float(near.max()))

    def padded(self, share: float = 0.03) -> "Window":
        return Window(self.low - share * self.span, self.high + share * self.span)


class Values(NamedTuple):
    """Values in increasing order, each with the number of persons who have it."""

    distinct: Array
    weights: Array
    #: Whether the weights count persons, and are not shares or sampling weights.
    counted: bool

    @classmethod
    def of(cls, values: Array, weights: Array | None = None) -> "Values":
        weights = np.ones(len(values)) if weights is None else weights
        kept = (weights > 0) & ~np.isnan(values)
        distinct, which = np.unique(values[kept], return_inverse=True)
        return cls(distinct, np.bincount(which, weights[kept]), not (weights[kept] % 1).any())

    @property
    def size(self) -> float:
        return float(self.weights.sum()) if self.counted else len(self.distinct)

    def quantiles(self, levels: ArrayLike) -> Array:
        return weighted_quantile(self.distinct, self.weights, levels)

    def within(self, window: Window) -> "Values":
        kept = window.holds(self.distinct)
        return Values(self.distinct[kept], self.weights[kept], self.counted)

    def window(self) -> Window:
        """The values' range without any that are so far out that they would flatten the rest."""
        finite = self.within(Window(-np.finfo(float).max, np.finfo(float).max))
        values = finite.distinct
        if len(values) < 2:
            centre = values.sum()
            return Window(centre - (abs(centre) or 1) / 10, centre + (abs(centre) or 1) / 10)
        if (step := _step(values)) and np.ptp(values) <= step * MOST_BINS / 2:
            return Window(values[0], values[-1])
        for tail in np.clip(1.5 / finite.size, 0.05, 0.3), 0.005, 0:
            least, low, high, most = finite.quantiles([NEGLIGIBLE, tail, 1 - tail, 1 - NEGLIGIBLE])
            if high > low:
                return Window(low, high).including(values[Window(least, most).holds(values)], REACH)
        return Window(values[0], values[-1])

    def edges(self, window: Window) -> Array:
        """Bins for the window. Scores that take few values get bins that cannot make a comb."""
        inside = self.within(window)
        values, wanted = inside.distinct, int(np.clip(2.5 * inside.size ** (1 / 3), 6, MOST_BINS))
        places = values[np.diff(values, prepend=-np.inf) > 1e-5 * window.span]  # up to rounding
        tied = 1 < len(places) <= min(MOST_BINS * 1.5, inside.size / 5)
        if step := _step(values):
            steps = np.ptp(values) / step
            width = step * (1 if tied and steps < 2 * len(values) else np.ceil(steps / wanted))
            first = (
                values[0] - step / 2 - (np.rint(values[0] / step) % np.rint(width / step)) * step
            )
            return first + width * np.arange(int((values[-1] - first) / width) + 2)
        if tied and np.diff(places).min() > window.span / (20 * len(places)):
            middles = (places[1:] + places[:-1]) / 2
            return np.r_[2 * places[0] - middles[0], middles, 2 * places[-1] - middles[-1]]
        edges = np.array(MaxNLocator(wanted + 2, steps=[1, 2, 2.5, 5, 10]).tick_values(*window))
        edges[[0, -1]] = min(edges[0], window.low), max(edges[-1], window.high)  # despite rounding
        return edges

    def heights(self, edges: Array) -> Array:
        """A histogram on the scale of a density, of which any values outside keep their share."""
        return np.histogram(self.distinct, edges, weights=self.weights)[0] / (
            self.weights.sum() * np.diff(edges)
        )

    def shares_below(self, edges: Array) -> Array:
        """The histogram, summed up to each of its edges."""
        before = self.weights[self.distinct < edges[0]].sum() / self.weights.sum()
        return np.cumsum(np.r_[before, self.heights(edges) * np.diff(edges)])

    def off_scale(self, window: Window, noun: str = "observed") -> str:
        """A sentence that counts the values outside the window, and gives none of them."""
        sides = {"below": self.distinct < window.low, "above": self.distinct > window.high}
        amounts = {side: self.weights[out].sum() for side, out in sides.items() if out.any()}
        parts = [
            f"{amount:,.0f} {side}"
            if self.counted
            else f"{100 * amount / self.weights.sum():.2g}% {side}"
            for side, amount in amounts.items()
        ]
        return f"Off the scale ({noun}): {' and '.join(parts)}." if parts else ""


def draw_histogram(ax: Axes, values: Values, edges: Array) -> float:
    """The observed scores as a backdrop. Returns the height of the tallest bar."""
    heights = values.heights(edges)
    ax.stairs(heights, edges, fill=True, color=LIGHT, label="Observed", zorder=0.5)
    ax.stairs(heights, edges, color=GREY, linewidth=0.7, zorder=1.2)
    return float(heights.max())


def _step(values: Array) -> float:
    """The spacing of a lattice that holds the sorted values, such as 1 for counts; else 0."""
    if not 2 < len(values) <= 20_000:
        return 0.0
    gaps = np.diff(values)
    multiples = gaps / gaps.min()
    regular = multiples.max() < 1e4 and np.allclose(multiples, np.rint(multiples), 0, 1e-4)
    return float(np.ptp(values) / np.rint(multiples).sum()) if regular else 0.0
