"""Where a distribution of θ can put its mass."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gmodel.arrays import TINY, Array, trapezoid_widths
from gmodel.distribution.densities import locate, pick
from gmodel.links import FARTHEST, IDENTITY, Link

#: Scoring, and nothing else, adds a heavy tail of this mass past each open end, and as much again
#: over `guarded` nodes. A new person over six SEs from all of G is then believed, and not clamped.
TAIL_MASS = 1e-9
TAIL_POWER = 4


def _none() -> Array:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class Support:
    """Sorted `nodes` that carry a density, and sorted `atoms`, all on the working scale.

    Masses are listed for the nodes, then the atoms. A node's mass is its density times its
    trapezoid width. `open_ends` says whether θ can lie below and above the nodes, and `guarded`
    whether it can lie where G has no mass between them. `atom_ranges` (k, 2) are the stretches in
    which G's point masses may lie, if their places were estimated.
    """

    nodes: Array = field(default_factory=_none)
    atoms: Array = field(default_factory=_none)
    link: Link = IDENTITY
    open_ends: tuple[bool, bool] = (False, False)
    guarded: bool = False
    atom_ranges: Array = field(default_factory=lambda: np.empty((0, 2)))

    @cached_property
    def points(self) -> Array:
        return np.concatenate([self.nodes, self.atoms])

    @cached_property
    def widths(self) -> Array:
        return trapezoid_widths(self.nodes)

    @property
    def bounds(self) -> tuple[float, float]:
        """Where the density ends."""
        below, above = self.open_ends
        return -np.inf if below else self.nodes[0], np.inf if above else self.nodes[-1]

    @property
    def outside_mass(self) -> float:
        """The mass beyond an open end."""
        return TAIL_MASS

    def affine(self, location: float, scale: float) -> "Support":
        """The points moved to location + scale · θ."""
        nodes, atoms, ranges = (
            location + scale * v for v in (self.nodes, self.atoms, self.atom_ranges)
        )
        return Support(nodes, atoms, self.link, self.open_ends, self.guarded, ranges)

    def spacing(self, theta: Array) -> Array:
        """The distance between nodes near `theta`, taken to keep growing past the ends."""
        gaps = np.diff(self.nodes)
        within = np.interp(theta, self.nodes[:-1] + gaps / 2, gaps)
        return within + 0.4 * self._distance_outside(theta)

    def log_density(self, node_mass: Array, theta: Array) -> Array:
        """At `theta` (rows, k), given `node_mass` (1 or rows, nodes)."""
        heights = np.log(np.maximum(node_mass, TINY)) - np.log(self.widths)
        cell, fraction = locate(self.nodes[None], theta)
        left, right = pick(heights, cell), pick(heights, cell + 1)
        log_density = left + fraction * (right - left)
        outside = (theta < self.nodes[0]) | (theta > self.nodes[-1])
        log_density[outside] = self.tail_log_density(theta[outside])
        return log_density

    def tail_log_density(self, theta: Array) -> Array:
        distance = self._distance_outside(theta) / self.tail_scale
        return np.log(TAIL_MASS * TAIL_POWER / self.tail_scale) - (TAIL_POWER + 1) * np.log1p(
            distance
        )

    @property
    def tail_scale(self) -> float:
        return float(self.nodes[-1] - self.nodes[0]) / 4

    def _distance_outside(self, theta: Array) -> Array:
        return np.maximum(np.maximum(self.nodes[0] - theta, theta - self.nodes[-1]), 0)


def working_grid(grid: Array, link: Link) -> Array:
    """A grid on the reporting scale, moved to the working scale with its limits kept finite."""
    return np.nan_to_num(link.work(grid), posinf=FARTHEST, neginf=-FARTHEST)


def working_support(domain: Support, link: Link) -> Support:
    """The same points on the data's working scale, where a limit such as 0 is infinitely far."""
    if domain.link is link:
        return domain
    nodes = link.work(domain.link.report(domain.nodes))
    for end, inward in (0, 1), (-1, -1):
        if nodes.size and np.isinf(nodes[end]):
            nodes[end] = 2 * nodes[end + inward] - nodes[end + 2 * inward]
    atoms = working_grid(domain.link.report(domain.atoms), link)
    return Support(nodes, atoms, link, domain.open_ends)
