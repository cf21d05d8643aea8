"""The grid: where the nodes of G go, for one cluster of rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Sample
from gmodel.distribution.support import Support, working_grid
from gmodel.errors import InputError
from gmodel.grid.pilot import Pilot, fit_pilot
from gmodel.links import IDENTITY, Link

# The trapezoid rule's error for a normal likelihood is about 2 exp(-2π² (se / spacing)²), which is
# 3e-5 at se = 0.75 spacings. So rows down to a reliability of 0.997 need no nodes of their own.
NODES_PER_SD = 13
FEWEST_NODES = 40  # between bounds that are close together
WIDEST_LINKED_GAP = 0.25  # on a log or logit scale, a wider gap would move G's mean by over 0.5%
MOST_ADDED = 400  # nodes to keep to that gap, which then span a factor of e¹⁰⁰
TOWARDS_A_LIMIT = 6.0  # how far the working scale is followed towards a limit such as 0

Bounds = tuple[float, float]
UNBOUNDED: Bounds = (-np.inf, np.inf)


@dataclass(frozen=True)
class Grid:
    """The points that carry G, and the pilot fit that placed them."""

    domain: Support
    pilot: Pilot

    @property
    def points(self) -> Array:
        return self.domain.points

    @cached_property
    def widths(self) -> Array:
        """How much of the line each point stands for."""
        return self.domain.widths if self.domain.nodes.size else np.gradient(self.domain.atoms)


def choose_grid(sample: Sample, grid: Array | None = None, bounds: Bounds = UNBOUNDED) -> Grid:
    """Nodes that follow the rows, or else the user's own `grid`, which then also bounds G.

    Parameters
    ----------
    sample : Sample
        As a family's `solve` is given them.
    grid : array_like, optional
        As a family's `solve` is given them.
    bounds
        On the working scale. Nodes stop there, if the rows would take them further.

    Returns
    -------
    Grid
        Its `domain` is what G's masses lie on.
    """
    sample = sample.where(sample.weights > 0)
    link, pilot = sample.data.link, fit_pilot(sample)
    if grid is None:
        return automatic_grid(pilot, link, bounds)
    points = _density_nodes(grid, link)
    discrete = sample.data.grid is not None
    domain = Support(atoms=points, link=link) if discrete else Support(points, link=link)
    return Grid(domain, _within(pilot, points[0], points[-1], len(points)))


def automatic_grid(pilot: Pilot, link: Link, bounds: Bounds = UNBOUNDED) -> Grid:
    """Nodes over the pilot's range, even in its bulk and ever sparser in the tails."""
    centre = float(np.clip(pilot.centre, *bounds))  # bounds may exclude the rows' own place
    shift = centre - pilot.centre
    low, high = np.clip(
        [min(pilot.low, pilot.low + shift), max(pilot.high, pilot.high + shift)], *bounds
    )
    open_ends = (bool(low > bounds[0]), bool(high < bounds[1]))
    if all(open_ends):
        nodes = pilot.nodes(low, high, NODES_PER_SD)
    else:
        pilot = _within(pilot, low, high, FEWEST_NODES)
        ends = pilot.to_axis(np.array([low, high]))
        count = max(int(NODES_PER_SD * np.ptp(ends)), FEWEST_NODES)
        nodes = np.concatenate(
            [[low], pilot.from_axis(np.linspace(ends[0], ends[1], count)[1:-1]), [high]]
        )
    if link is not IDENTITY:
        widest = max(WIDEST_LINKED_GAP, 2 * pilot.spread / NODES_PER_SD, np.ptp(nodes) / MOST_ADDED)
        nodes = _no_wider(nodes, widest)
    return Grid(Support(nodes, link=link, open_ends=open_ends, guarded=True), pilot)


def _within(pilot: Pilot, low: float, high: float, nodes: int) -> Pilot:
    """The pilot, moved and scaled to suit so many nodes from `low` to `high`."""
    spread = float(np.clip(pilot.spread, (high - low) / nodes, high - low))
    centre = float(np.clip(pilot.centre, low, high))
    return replace(
        pilot, centre=centre, sd=min(pilot.sd, spread), spread=spread, low=low, high=high
    )


def _density_nodes(grid: Array, link: Link) -> Array:
    """A user's grid on the working scale, where a limit such as 0 or 1 is infinitely far."""
    inner = working_grid(grid[(grid > link.low) & (grid < link.high)], link)
    if len(inner) < 3:
        raise InputError("grid has too few points for a smooth prior. Give 20 or more.")
    beyond = np.arange(1, TOWARDS_A_LIMIT / WIDEST_LINKED_GAP + 1) * WIDEST_LINKED_GAP
    below = inner[0] - beyond[::-1] if grid[0] <= link.low else []
    return np.concatenate([below, inner, inner[-1] + beyond if grid[-1] >= link.high else []])


def _no_wider(nodes: Array, widest: float) -> Array:
    """The nodes, with more wherever their gaps are wider than this."""
    if np.diff(nodes).max() <= widest:
        return nodes
    count = np.cumulative_sum(np.maximum(np.diff(nodes) / widest, 1), include_initial=True)
    return np.interp(np.linspace(0, count[-1], round(count[-1]) + 1), count, nodes)


def with_empty_nodes(nodes: Array, low: float, high: float) -> tuple[Array, Array]:
    """Further nodes below and above, at growing steps out to any finite `low` and `high`."""

    def towards(end: float, step: float, bound: float) -> Array:
        if not np.isfinite(bound) or bound == end:
            return np.empty(0)
        # Steps that grow by half keep the trapezoid rule sound, and reach 1e15 steps away in 85.
        count = int(np.log1p((bound - end) / step / 2) / np.log(1.5) + 0.5)
        return np.append(end + 2 * step * np.expm1(np.arange(1, count) * np.log(1.5)), bound)

    below = towards(nodes[0], nodes[0] - nodes[1], low)
    return below[::-1], towards(nodes[-1], nodes[-1] - nodes[-2], high)
