"""The automatic grid, which follows the informative rows wherever they lie.

Rows fall into islands, with empty stretches between them. G is modelled on the islands. A row far
from them all is a stray, and gets a small bump of its own, so that it costs the others nothing.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from gmodel.arrays import Array, normalised_exp, weighted_quantile
from gmodel.data.base import Sample
from gmodel.distribution.support import Support, working_grid
from gmodel.errors import InputError
from gmodel.links import IDENTITY

NODES_PER_SD = 13
STRETCH_FROM = 2.5  # SDs from the centre at which nodes start to spread out
RANGE_IN_SDS = 4.5
WIDEST_LINKED_GAP = 0.25  # on a log scale, a wider bump would distort G's mean
MAX_ISLANDS = 12
UNSEEN_PERSONS = 0.01  # the mass kept for values unlike any seen, in persons


@dataclass(frozen=True)
class Island:
    """A stretch of θ that holds many rows, with a pilot normal fit to them.

    `spread` is an upper limit for the SD of the bulk, and `noise` a typical likelihood's width.
    """

    low: float
    high: float
    centre: float
    spread: float
    noise: float

    def straighten(self, theta: Array) -> Array:
        """An axis in SDs near the centre, on which even the heaviest tail is short."""
        z = (theta - self.centre) / (STRETCH_FROM * self.spread)
        return STRETCH_FROM * 1.5 * np.arcsinh(np.arcsinh(z) / 1.5)

    def place(self, axis: Array) -> Array:
        """The θ at a point of that axis."""
        z = np.sinh(1.5 * np.sinh(axis / (1.5 * STRETCH_FROM)))
        return self.centre + STRETCH_FROM * self.spread * z

    def widened(self, low: float, high: float, nodes: float) -> Array:
        """The stretch from `low` to `high`, with room for this many more nodes on each side."""
        ends = self.straighten(np.array([low, high]))
        return self.place(ends + np.array([-nodes, nodes]) / NODES_PER_SD)

    def nodes(self, low: float, high: float, per_sd: float) -> Array:
        """Nodes evenly spaced on that axis, from just above `low` to just below `high`."""
        first, last = self.straighten(np.array([low, high])) * per_sd
        return self.place(np.arange(np.ceil(first + 0.25), np.floor(last - 0.25) + 1) / per_sd)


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
        pilot = _island(sample)
        middle = float(np.clip(pilot.centre, points[0], points[-1]))
        spread = float(np.clip(pilot.spread, np.ptp(points) / len(points), np.ptp(points)))
        island = Island(points[0], points[-1], middle, spread, pilot.noise)
        discrete = sample.data.grid is not None
        domain = Support(atoms=points, link=link) if discrete else Support(points, link=link)
        return Layout.of(domain, [island], np.zeros(len(points)))

    groups, stray = _split(sample)
    islands = _separated([_island(sample.take(rows)) for rows in groups])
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


def _split(sample: Sample) -> tuple[list[Array], Array]:
    """The rows of each island, in increasing order, and which rows are strays."""
    (centre, scale), weights = sample.data.approximation(), sample.weights
    # A row that is noisy beside the spread of the precise ones can neither bridge a gap nor make
    # one, unless it stands out all the same.
    precise = scale <= 5 * weighted_quantile(scale, weights, 0.1)
    middle = weighted_quantile(centre[precise], weights[precise], 0.5)
    witness = precise | (scale <= 2 * _spread(centre[precise], weights[precise]))
    witness |= np.abs(centre - middle) > 5 * scale
    order = np.flatnonzero(witness)[np.argsort(centre[witness])]
    x, reach = centre[order], 5 * scale[order]
    covered = (
        np.maximum.accumulate(x + reach)[:-1] > np.minimum.accumulate((x - reach)[::-1])[-2::-1]
    )
    gaps = np.flatnonzero(~covered & (np.diff(x) > 3 * _spread(x, weights[order])))
    starts, ends = x[np.append(0, gaps + 1)], x[np.append(gaps, -1)]
    group = np.searchsorted((ends[:-1] + starts[1:]) / 2, centre)
    size = np.bincount(group[witness], weights[witness])
    large = (size >= max(5, 0.01 * size.sum())) | (size == size.max())
    kept = np.sort(np.argsort(-size, kind="stable")[: min(large.sum(), MAX_ISLANDS)])
    distance = np.maximum(starts[kept] - centre[:, None], centre[:, None] - ends[kept])
    nearest = distance.argmin(axis=1)
    stray = np.where(witness, ~np.isin(group, kept), distance.min(axis=1) > 5 * scale)
    return [np.flatnonzero((nearest == k) & ~stray) for k in range(len(kept))], stray


def _spread(values: Array, weights: Array) -> float:
    """About one SD, measured within clusters, so that neither gaps nor outliers count."""
    windows = int(np.clip(weights.sum() - 1, 1, 20))
    edges = weighted_quantile(values, weights, (np.arange(windows + 1) + 0.5) / (windows + 1))
    return 0.35 * windows * float(np.quantile(np.diff(edges), 0.5, method="lower"))


def _island(sample: Sample) -> Island:
    (x, scale), weights = sample.data.approximation(), sample.weights
    rough_noise = float(weighted_quantile(scale, weights, 0.25))
    scale = np.minimum(scale, 1e30 * rough_noise)
    centre, centre_se, sd_limit = _pilot(x, scale, weights, rough_noise)
    information = weights / (1 + (scale / sd_limit) ** 2)
    noise = float(weighted_quantile(scale, information, 0.5))
    low, middle, high = weighted_quantile(x, information, [0.1, 0.5, 0.9])
    bulk = max((high - low) / 2, noise)  # 1.3 SDs of a normal, but blind to heavy tails
    if not sample.data.bell_shaped:
        sd_limit = max(sd_limit, 0.7 * noise)
    if sd_limit > 2 * bulk:
        centre, centre_se, sd_limit = float(middle), min(centre_se, bulk), 2 * bulk
    margin = RANGE_IN_SDS * np.hypot(sd_limit, centre_se)
    # A row that noise cannot explain pulls the range out to take in its own likelihood.
    chance = np.sqrt(2 * np.log1p(weights.sum()))
    pull = np.clip(np.abs(x - centre) / scale - chance, 0, 1)
    if not sample.data.bell_shaped:
        pull[scale <= 3 * noise] = 1
    sides = [centre + pull * (x - centre + side * 3 * scale) for side in (-1, 1)]
    ends = np.concatenate([*sides, sample.data.reach(weights) or []])
    spread = min(float(np.hypot(sd_limit, centre_se)), float(bulk))
    island = Island(centre - margin, centre + margin, centre, spread, noise)
    low, high = island.widened(ends.min(), ends.max(), nodes=2)
    return replace(island, low=min(low, island.low), high=max(high, island.high))


def _pilot(x: Array, scale: Array, weights: Array, noise: float) -> tuple[float, float, float]:
    """A normal G's mean, that mean's SE, and an upper limit for its SD."""
    origin = x[scale.argmin()]
    x, variance = (x - origin) / noise, (scale / noise) ** 2
    widest = max(np.ptp(x[variance <= 25]), (np.abs(x) - 5 * np.sqrt(variance)).max(), 1.0)
    trials = np.geomspace(variance.min() / np.sqrt(weights.sum() + 1) / 10, widest**2, 12)
    precision = 1 / (variance + trials[:, None])
    totals = precision @ weights
    means = precision @ (weights * x) / totals
    deviance = (precision * (x - means[:, None]) ** 2 - np.log(precision)) @ weights
    between = trials[(deviance + np.log(totals)).argmin()]
    for _ in range(8):  # Fisher scoring, from the best of the trials
        precision = 1 / (variance + between)
        pull = weights * precision
        excess = (x - pull @ x / pull.sum()) ** 2 + 1 / pull.sum() - variance
        between = max((pull * precision) @ excess / (pull @ precision), between / 10)
    # Approached from above, since one exact row would pin the limit to 0 from below.
    limit = between + 1
    for _ in range(8):
        limit = between + 2 / np.sqrt(weights @ (variance + limit) ** -2)
    pull = weights / (variance + limit)
    return (
        float(origin + noise * (pull @ x) / pull.sum()),
        noise / np.sqrt(pull.sum()),
        noise * np.sqrt(limit),
    )


def _separated(islands: list[Island]) -> list[Island]:
    """The same islands, each ending short of halfway to the next."""
    borders = [
        np.clip(
            (left.high + right.low) / 2, *np.interp([0.1, 0.9], [0, 1], [left.centre, right.centre])
        )
        for left, right in pairwise(islands)
    ]
    return [
        replace(island, low=max(island.low, below), high=min(island.high, above))
        for island, (below, above) in zip(
            islands, pairwise([-np.inf, *borders, np.inf]), strict=True
        )
    ]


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
