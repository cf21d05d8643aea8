"""Where the informative rows lie: clusters, each with a pilot normal fit, and strays."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gmodel.arrays import Array, weighted_quantile
from gmodel.data.base import Sample
from gmodel.data.compression import least_width

NODES_PER_SD = 13
STRETCH_FROM = 2.5  # SDs from the centre at which nodes start to spread out
RANGE_IN_SDS = 4.5
MAX_ISLANDS = 12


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


def find_islands(sample: Sample) -> tuple[list[Island], Array]:
    """The islands in increasing order, and which rows are strays."""
    sample = _exact_values_once(sample)
    groups, stray = _split(sample)
    return _separated([_island(sample.take(rows)) for rows in groups]), stray


def one_island(sample: Sample) -> Island:
    return _island(_exact_values_once(sample))


def exact_ties(sample: Sample) -> tuple[Array, Array, Array]:
    """The exact rows, their values, and for each how many persons share that value."""
    centre, scale = sample.data.approximation()
    rows = np.flatnonzero(scale <= 2 * least_width(sample.data))
    value = np.unique(centre[rows], return_inverse=True)[1]
    return rows, centre[rows], np.bincount(value, sample.weights[rows])[value]


def _exact_values_once(sample: Sample) -> Sample:
    """Many exact zeros, say, make an atom, and tell nothing of the scale of the rest."""
    rows, _, sharing = exact_ties(sample)
    weights = sample.weights.copy()
    weights[rows] /= np.maximum(sharing, 1)
    return Sample(sample.data, weights)


def _split(sample: Sample) -> tuple[list[Array], Array]:
    """The rows of each island, in increasing order, and which rows are strays."""
    (centre, scale), weights = sample.data.approximation(), sample.weights
    # A row that is noisy beside the spread of the precise ones can neither bridge a gap nor make
    # one, unless it stands out all the same.
    precise = scale <= 5 * _precise_scale(scale, weights, 0.1)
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


def _precise_scale(scale: Array, weights: Array, share: float) -> float:
    """A low quantile of the widths, which no one person can set alone."""
    return float(weighted_quantile(scale, weights, np.clip(1.5 / weights.sum(), share, 1)))


def _spread(values: Array, weights: Array) -> float:
    """About one SD, measured within clusters, so that neither gaps nor outliers count."""
    windows = int(np.clip(weights.sum() - 1, 1, 20))
    edges = weighted_quantile(values, weights, (np.arange(windows + 1) + 0.5) / (windows + 1))
    return 0.35 * windows * float(np.quantile(np.diff(edges), 0.5, method="lower"))


def _island(sample: Sample) -> Island:
    (x, scale), weights = sample.data.approximation(), sample.weights
    rough_noise = _precise_scale(scale, weights, 0.25)
    scale = np.minimum(scale, 1e30 * rough_noise)
    centre, centre_se, sd_limit = _pilot(x, scale, weights, rough_noise)
    information = weights / (1 + (scale / sd_limit) ** 2)
    noise = float(weighted_quantile(scale, information, 0.5))
    noise = max(noise, _precise_scale(scale, weights, 0))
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
