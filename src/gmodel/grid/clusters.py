"""Clusters of rows with empty stretches between them, down to a single outlier.

Across an empty stretch the likelihood falls apart into one factor for each side, and one for their
shares. So each cluster can have its own grid and its own fit, at no cost to the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.special import ndtr, stdtrit

from gmodel.arrays import TINY, Array, weighted_quantile
from gmodel.data.base import Sample
from gmodel.grid.bayes import likelihood_matrix
from gmodel.grid.nodes import UNBOUNDED, Bounds, Grid, automatic_grid, choose_grid, with_empty_nodes
from gmodel.grid.pilot import Pilot, fit_pilot

GAPS_TRIED = 96  # the widest gaps between rows, of which most prove to lie within a cluster
MOST_CLUSTERS = 40  # each adds about a hundred nodes, and so time to every posterior
# Two equal clusters are apart if the point between them is this many SDs from each, so that one
# row in a thousand is in doubt.
APART = 3.0
CROWDED = 0.01  # of the persons, within an SE; between such clusters there are half as many
RULED_OUT = 25.0  # a loss of log-likelihood that no cluster's larger share could make up for
CLUSTER_ODDS = 0.02  # the prior odds on one more cluster, where noise could be its cause


@dataclass(frozen=True)
class Cluster:
    """A part of G, which lies within `bounds`.

    Attributes
    ----------
    sample
        Every row that may belong to it, weighted by the chance that it does.
    share
        Its share of G.
    persons
        How many persons that share is known from. Rows that could lie anywhere do not count.
    """

    sample: Sample
    grid: Grid
    bounds: Bounds
    share: float
    persons: float


def find_clusters(
    sample: Sample, grid: Array | None = None, bounds: Bounds = UNBOUNDED
) -> list[Cluster]:
    """The clusters in increasing order. On a user's `grid` there is only one."""
    counted = sample.where(sample.weights > 0)
    pieces = _Pieces.apart(counted) if grid is None else None
    if (
        pieces is None
        or len(pieces.centre) == 1
        or (np.clip(pieces.centre, *bounds) != pieces.centre).any()
    ):
        return [
            Cluster(sample, choose_grid(sample, grid, bounds), bounds, 1.0, sample.weights.sum())
        ]

    borders = list(pairwise([bounds[0], *pieces.borders(), bounds[1]]))
    x = counted.data.approximation()[0]
    chances = np.searchsorted(pieces.borders(), x) == np.arange(len(borders))[:, None]
    # A noisy row may belong to a cluster other than the nearest, so membership is fitted by EM.
    at_borders = counted.data.log_likelihood(pieces.borders()).max(axis=1)
    noisy = at_borders > counted.data.log_likelihood(x[:, None])[:, 0] - RULED_OUT
    likelihoods, shares = 1.0 * chances, pieces.persons / pieces.persons.sum()
    for _ in range(2):
        grids = [
            automatic_grid(_pilot(_members(counted, chance), sd), counted.data.link, border)
            for chance, sd, border in zip(chances, pieces.true_sd, borders, strict=True)
        ]
        if not noisy.any():
            break
        likelihoods[:, noisy] = _likelihoods(counted.take(noisy), grids)
        for _ in range(20):
            chances = shares[:, None] * likelihoods / (shares @ likelihoods)
            shares = np.maximum(chances @ counted.weights / counted.weights.sum(), TINY)
    # The information about the shares, in persons whose cluster is certain.
    certainty = ((chances**2 / shares[:, None]).sum(axis=0) - 1) / (len(shares) - 1)
    persons = shares * (certainty @ counted.weights)
    return [
        Cluster(_members(counted, chances[k]), grids[k], borders[k], shares[k], persons[k])
        for k in range(len(grids))
    ]


def all_nodes(clusters: Sequence[Cluster]) -> Array:
    """Every cluster's nodes, and sparser ones through the stretches between."""
    parts = [(c.grid.points, *with_empty_nodes(c.grid.points, *c.bounds)) for c in clusters]
    return np.unique(np.concatenate([nodes for part in parts for nodes in part]))


def _members(sample: Sample, chance: Array) -> Sample:
    return Sample(sample.data, sample.weights * chance).take(chance > 1e-4 * chance.max())


def _pilot(members: Sample, sd: float) -> Pilot:
    """A few rows cannot tell how wide their cluster is, so it may be as wide as the others."""
    pilot = fit_pilot(members)
    spread = max(pilot.spread, sd / np.sqrt(1 + members.weights.sum()))
    low, high = (
        min(pilot.low, pilot.centre - 5 * spread),
        max(pilot.high, pilot.centre + 5 * spread),
    )
    return replace(pilot, spread=spread, low=low, high=high)


def _likelihoods(sample: Sample, grids: list[Grid]) -> Array:
    """(clusters, rows): each row's likelihood under a heavy-tailed G of each pilot's size."""
    logs = []
    for grid in grids:
        matrix, offset = likelihood_matrix(sample.data, grid.domain)
        mass = grid.widths * np.exp(-(grid.pilot.to_axis(grid.points) ** 2) / 2)
        logs.append(offset + np.log(matrix @ mass / mass.sum() + TINY))
    return np.exp(np.array(logs) - np.max(logs, axis=0))


@dataclass(frozen=True)
class _Pieces:
    """Runs of neighbouring rows, with the mean and SD of each one's estimates.

    Rows that are noisier than most count for less, so that they neither bridge a gap nor make one.
    """

    starts: Array
    persons: Array
    centre: Array
    sd: Array
    true_sd: Array
    #: The SD of a normal whose tails reach as far, which is larger if the tails are heavy.
    tail_sd: Array

    @classmethod
    def apart(cls, sample: Sample) -> "_Pieces":
        """Cut the rows at their widest gaps, and join the pieces until all lie apart."""
        sample = sample.take(np.argsort(sample.data.approximation()[0]))
        x, width = sample.data.approximation()
        typical = weighted_quantile(width, sample.weights, 0.5)
        weights = sample.weights / np.maximum(np.minimum(width / typical, 1e30) ** 2, 1)
        gaps = np.diff(x)
        middles, passed = x[1:] - gaps / 2, np.cumulative_sum(weights, include_initial=True)
        below, above = passed[np.searchsorted(x, middles + typical * np.array([[-0.5], [0.5]]))]
        gaps[above - below > CROWDED * passed[-1] + 3] = 0
        widest = np.argsort(gaps)[-GAPS_TRIED:]
        starts = np.append(0, np.sort(widest[gaps[widest] > 0]) + 1)
        while len((pieces := cls._of(starts, x, width, weights, sample.weights)).starts) > 1:
            distance = pieces._distance()
            joined = distance < 1
            if not joined.any():
                joined = pieces._could_be_noise(sample)
            if not joined.any():
                if len(starts) <= MOST_CLUSTERS:
                    break
                joined = distance == distance.min()
            # A piece joins one neighbour at a time, the nearer first.
            order = np.concatenate([[np.inf], np.where(joined, distance, np.inf), [np.inf]])
            joined &= (order[1:-1] < order[:-2]) & (order[1:-1] <= order[2:])
            starts = starts[np.append(True, ~joined)]
        return pieces

    @classmethod
    def _of(
        cls, starts: Array, x: Array, width: Array, weights: Array, persons: Array
    ) -> "_Pieces":
        sizes = np.diff(starts, append=len(x))
        total = np.add.reduceat(weights, starts)
        offset = x - np.repeat(x[starts], sizes)  # keeps the digits of a far piece
        mean, square, noise = (
            np.add.reduceat(weights * [offset, offset**2, width**2], starts, axis=1) / total
        )
        persons = np.add.reduceat(persons, starts)
        variance = np.maximum(square - mean**2, 0)
        # One more person is supposed in each piece, who lies as far out as is usual in the others.
        usual = weighted_quantile(variance, persons, 0.5)
        variance = (persons * variance + usual) / np.maximum(persons, 1)
        sd, true_sd = np.sqrt(np.maximum(variance, noise)), np.sqrt(np.maximum(variance - noise, 0))
        squares = ((offset - np.repeat(mean, sizes)) / np.repeat(sd + TINY, sizes)) ** 2
        kurtosis = np.add.reduceat(weights * squares * squares, starts) / total
        tail_sd = sd * np.sqrt(np.maximum(kurtosis / 3, 1))
        return cls(starts, persons, x[starts] + mean, sd, true_sd, tail_sd)

    def _reach(self) -> tuple[Array, Array]:
        """How far each pair's lower and upper piece extend towards the other."""
        lower, upper = self.persons[:-1], self.persons[1:]
        # The larger piece's tail must fall as low as the smaller one's does at `APART`.
        score = np.sqrt(APART**2 + 2 * np.abs(np.log(lower / upper)))
        df = self.persons.sum() - len(self.persons)
        if df < 100:  # the SDs are themselves uncertain
            score = -stdtrit(max(df, 0.5), ndtr(-score))
        return score * self.tail_sd[:-1], score * self.tail_sd[1:]

    def _distance(self) -> Array:
        """Between neighbours, in units of what makes them apart."""
        return np.diff(self.centre) / np.add(*self._reach())

    def borders(self) -> Array:
        up, down = self._reach()
        return self.centre[:-1] + np.diff(self.centre) * np.clip(up / (up + down), 0.1, 0.9)

    def _could_be_noise(self, sorted_rows: Sample) -> Array:
        """For each pair, whether the smaller piece's own likelihood is too vague to set it apart.

        Its rows prefer their place to the near side of the larger piece by a likelihood ratio.
        Against that stand the odds on each row's being there, and on that place under Cauchy tails.
        """
        if sorted_rows.data.is_normal:  # then `_distance` has said it all
            return np.zeros(len(self.centre) - 1, bool)
        ends, found = np.append(self.starts, len(sorted_rows.data)), []
        for pair in pairwise(range(len(self.centre))):
            small = min(pair, key=lambda piece: self.persons[piece])
            # The rows may have strayed from any larger piece on that side, not just the next.
            side = (
                np.arange(pair[0] + 1) if small == pair[1] else np.arange(pair[1], len(self.centre))
            )
            large = side[self.persons[side].argmax()]
            data, weights = sorted_rows.take(slice(ends[small], ends[small + 1]))
            gap = self.centre[small] - self.centre[large]
            near = self.centre[large] + np.sign(gap) * 2 * self.true_sd[large]
            own = data.log_likelihood(data.approximation()[0][:, None])[:, 0]
            gain = weights @ (own - data.log_likelihood(np.array([near]))[:, 0])
            # A piece that is wider than its noise leaves each row's place open by that much.
            scatter = np.log(
                self.sd[small] / np.sqrt(self.sd[small] ** 2 - self.true_sd[small] ** 2 + TINY)
            )
            each = 1 + np.log1p(self.persons[large] / self.persons[small]) + min(scatter, 3)
            place = np.log(np.pi * (1 + (gap / self.sd[large]) ** 2) / CLUSTER_ODDS)
            found.append(gain < self.persons[small] * each + place)
        return np.array(found)
