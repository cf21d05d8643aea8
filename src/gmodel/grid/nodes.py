"""The automatic grid, which follows the informative rows wherever they lie.

Rows fall into islands, with empty stretches between them. G is modelled on the islands. A row far
from them all is a stray, and gets a small bump of its own, so that it costs the others nothing.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from gmodel.arrays import Array, normalised_exp
from gmodel.data.base import Sample
from gmodel.distribution.support import Support, working_grid
from gmodel.errors import InputError
from gmodel.grid.clusters import NODES_PER_SD, Island, find_islands, one_island
from gmodel.links import IDENTITY

WIDEST_LINKED_GAP = 0.25  # on a log scale, a wider bump would distort G's mean
UNSEEN_PERSONS = 0.01  # the mass kept for values unlike any seen, in persons


@dataclass(frozen=True)
class Layout:
    """Where G lives.

    A family fits the masses of the points numbered in `modelled`. `fixed` is the mass of the
    strays and of the unseen, which is not fitted.
    """

    domain: Support
    islands: tuple[Island, ...]
    fixed: Array
    modelled: Array
    has_strays: bool = False

    @classmethod
    def of(cls, domain: Support, islands: list[Island], fixed: Array) -> "Layout":
        on_land = [(domain.points >= i.low) & (domain.points <= i.high) for i in islands]
        return cls(domain, tuple(islands), fixed, np.flatnonzero(np.any(on_land, axis=0)))

    @cached_property
    def territories(self) -> list[Array]:
        """For each island, the numbers of its points."""
        points = self.domain.points
        return [np.flatnonzero((points >= i.low) & (points <= i.high)) for i in self.islands]

    @cached_property
    def widths(self) -> Array:
        """How much of the line each point stands for."""
        return self.domain.widths if self.domain.nodes.size else np.gradient(self.domain.atoms)

    def reduce(self, matrix: Array) -> Array:
        """A likelihood matrix for the modelled points alone, with the fixed mass folded in."""
        return (1 - self.fixed.sum()) * matrix[:, self.modelled] + (matrix @ self.fixed)[:, None]

    def restore(self, mass: Array) -> Array:
        """Masses on the whole support, from masses on the modelled points."""
        whole = np.tile(self.fixed, (*mass.shape[:-1], 1))
        whole[..., self.modelled] += (1 - self.fixed.sum()) * mass
        return whole


def lay_out(sample: Sample, grid: Array | None = None) -> Layout:
    """The automatic grid, or the user's own, which then also bounds G."""
    sample = sample.take(sample.weights > 0)
    link, total = sample.data.link, sample.weights.sum()
    if grid is not None:
        points = _density_nodes(sample, grid)
        pilot = one_island(sample)
        middle = float(np.clip(pilot.centre, points[0], points[-1]))
        spread = float(np.clip(pilot.spread, np.ptp(points) / len(points), np.ptp(points)))
        island = Island(points[0], points[-1], middle, spread, pilot.noise)
        discrete = sample.data.grid is not None
        domain = Support(atoms=points, link=link) if discrete else Support(points, link=link)
        return Layout.of(domain, [island], np.zeros(len(points)))

    islands, stray = find_islands(sample)
    centre, scale = (values[stray] for values in sample.data.approximation())
    nodes = _nodes(islands, centre, scale, np.inf if link is IDENTITY else WIDEST_LINKED_GAP)
    domain = Support(nodes, link=link, open_ends=(True, True))
    place = np.interp(centre, nodes, np.arange(len(nodes)))[:, None]
    width = np.maximum(1, scale / domain.spacing(centre))[:, None]
    bumps = normalised_exp(-(((np.arange(len(nodes)) - place) / width) ** 2) / 2)
    fixed = (sample.weights[stray] @ bumps + UNSEEN_PERSONS / len(nodes)) / (total + UNSEEN_PERSONS)
    return replace(Layout.of(domain, islands, fixed), has_strays=bool(stray.any()))


def _density_nodes(sample: Sample, grid: Array) -> Array:
    """A user's grid on the working scale, where a limit such as 0 or 1 is infinitely far."""
    link = sample.data.link
    inner = working_grid(grid[(grid > link.low) & (grid < link.high)], link)
    if len(inner) < 3:
        raise InputError("grid has too few points for a smooth prior. Give 20 or more.")
    beyond = np.arange(1, 25) / 4
    below = inner[0] - beyond[::-1] if grid[0] <= link.low else []
    return np.concatenate([below, inner, inner[-1] + beyond if grid[-1] >= link.high else []])


def _nodes(islands: list[Island], stray_centre: Array, stray_scale: Array, widest: float) -> Array:
    low, high = islands[0].low, islands[-1].high
    lowest = np.min(stray_centre - 4 * stray_scale, initial=low)
    highest = np.max(stray_centre + 4 * stray_scale, initial=high)
    borders = [(left.high + right.low) / 2 for left, right in pairwise(islands)]
    # A stray's bump is about as wide as the nodes are apart out there.
    first = islands[0].widened(lowest, high, nodes=6 if lowest < low else 2)[0]
    last = islands[-1].widened(low, highest, nodes=6 if highest > high else 2)[1]
    widest = max(widest, 2 * max(island.spread for island in islands) / NODES_PER_SD)
    ends = [max(first, lowest - 6 * widest), *borders, min(last, highest + 6 * widest)]
    per_sd = NODES_PER_SD / len(islands) ** 0.4
    stretches = zip(islands, pairwise(ends), strict=True)
    nodes = np.concatenate([island.nodes(*stretch, per_sd) for island, stretch in stretches])
    if np.diff(nodes).max() <= widest:
        return nodes
    nodes = np.concatenate([ends[:1], nodes, ends[-1:]])
    count = np.cumulative_sum(np.maximum(np.diff(nodes) / widest, 1), include_initial=True)
    return np.interp(np.linspace(0, count[-1], round(count[-1]) + 1), count, nodes)
