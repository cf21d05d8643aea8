"""The sum of many persons' CDFs: how many are expected below each value, and how surely."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gmodel.arrays import TINY, Array
from gmodel.distribution.densities import locate
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.links import Link
from gmodel.posterior.ranks.linear_cdfs import NEGLIGIBLE, LinearCDFs, Places

OCTAVES_PER_LAYER = 20
MOST_EDGES_LISTED = 20_000


class Slices(NamedTuple):
    """The count below, across slices: `mean` and `variance` at both ends, (2, rows, slices).

    `average` is the mean's average over each slice, and `tied` is Σ p² if the slice is an atom.
    """

    mean: Array
    average: Array
    variance: Array
    tied: Array


@dataclass(frozen=True)
class CountBelow:
    """How many persons lie below each value: Σ H and its variance Σ H(1 - H), over CDFs H.

    `mean` and `variance` have shape (knots, 2), for just before and just after each of `knots`.
    `tied` is Σ p² over the persons' masses p at each knot.
    """

    knots: Array
    mean: Array
    variance: Array
    tied: Array

    @classmethod
    def of(cls, parts: Iterable[tuple[LinearCDFs, Array]]) -> "CountBelow":
        """Add up ogives, each row standing for a number of persons."""
        edges, rises = _slices(parts)
        knots, place = np.unique(edges, return_inverse=True)
        start, width = place[:-1], np.diff(edges)
        steps = np.zeros((2, len(knots), 2))
        atom = np.flatnonzero((width == 0) & (rises[0] > 0))
        at_knots = [np.bincount(start[atom], rise[atom], len(knots)) for rise in rises]
        steps[:, :, 1] = at_knots[:2]
        # Slopes are switched on and off by a running sum. Slices of like width are summed apart
        # from the rest, or the rounding left by a steep one would swamp the gentle ones.
        spread = np.flatnonzero((width > 0) & (rises[0] > 0))
        layer = np.frexp(width[spread] / np.max(width, where=rises[0] > 0, initial=TINY))[1]
        layer = (1 - layer) // OCTAVES_PER_LAYER
        for level in np.flatnonzero(np.bincount(layer)):
            chosen = spread[layer == level]
            on, off = start[chosen], place[chosen + 1]
            gaps = np.diff(knots) * (_running(on, off, None, len(knots)) > 0)
            for step, rise in zip(steps, rises[:2], strict=True):
                step[1:, 0] += gaps * _running(on, off, rise[chosen] / width[chosen], len(knots))
        mean = np.maximum(steps[0], 0).cumsum().reshape(-1, 2)
        return cls(knots, mean, np.maximum(steps[1].cumsum(), 0).reshape(-1, 2), at_knots[2])

    @property
    def total(self) -> float:
        return float(self.mean[-1, 1])

    @property
    def mean_sd(self) -> float:
        """Roughly, the persons' mean SD: for a normal CDF, ∫ H(1 - H) is SD / √π."""
        area = np.diff(self.knots) @ (self.variance[:-1, 1] + self.variance[1:, 0]) / 2
        return float(np.sqrt(np.pi) * area / self.total)

    def over(self, edges: Array) -> Slices:
        """What happens to the count across each slice between `edges`."""
        cell, fraction = (v.reshape(edges.shape) for v in self._locate(edges.ravel()))
        on_knot, outside, widths = fraction == 0, fraction < 0, np.diff(edges)
        tie = (widths == 0) & on_knot[:, 1:]
        following = np.minimum(cell + 1, len(self.knots) - 1)

        def ends(values: Array) -> tuple[Array, Array]:
            at_knot = values[:, 1][cell]
            leaving = np.where(outside, 0, at_knot + fraction * (values[:, 0][following] - at_knot))
            arriving = np.where(on_knot, values[:, 0][cell], leaving)
            first = np.where(tie, arriving[:, :-1], leaving[:, :-1])
            pair = np.stack([first, np.where(tie, leaving[:, 1:], arriving[:, 1:])])
            return pair, (at_knot + leaving) / 2

        mean, since_knot = ends(self.mean)
        area = np.where(outside, 0, self._area[cell] + since_knot * (edges - self.knots[cell]))
        # The count may leap within a slice. Its area shows where, unless rounding hides that.
        clear = widths > 1e-13 * area[:, 1:]
        average = np.clip(np.diff(area) / np.where(clear, widths, 1), *mean)
        average = np.where(clear & (mean[1] - mean[0] > 0.1), average, (mean[0] + mean[1]) / 2)
        return Slices(mean, average, ends(self.variance)[0], tie * self.tied[cell[:, 1:]])

    def places(self, count: Array) -> Places:
        """Where `count` persons are expected below."""
        step, fraction = self._step(count)
        left, right = self.knots[step // 2], self.knots[(step + 1) // 2]
        theta = np.minimum(left + fraction * (right - left), right)
        return Places(theta, np.where(step % 2 == 0, fraction, 1.0 * (theta < right)))

    def variance_at(self, count: Array) -> Array:
        """The variance where `count` persons are expected below."""
        (step, fraction), variance = self._step(count), self.variance.ravel()
        bulge = (step % 2 == 0) * self.tied[step // 2] * fraction * (1 - fraction)
        return (1 - fraction) * variance[step] + fraction * variance[step + 1] + bulge

    def distribution(self, link: Link) -> Distribution:
        """Mean / total as a distribution, whose density is constant between knots."""
        jumps = np.diff(self.mean)[:, 0]
        atoms = jumps > NEGLIGIBLE * self.total
        smooth = np.append(0, np.cumsum(self.mean[1:, 0] - self.mean[:-1, 1]))
        last = len(self.knots) - 1
        kept = np.append(np.arange(0, last, 1 + last // MOST_EDGES_LISTED), last)
        kept = kept if smooth[-1] > NEGLIGIBLE * self.total else kept[:0]
        nodes = np.repeat(self.knots[kept], 2)[1:-1]
        mass = np.append(np.repeat(np.diff(smooth[kept]) / 2, 2), jumps[atoms])
        return Distribution(Support(nodes, self.knots[atoms], link), mass / mass.sum())

    @cached_property
    def _area(self) -> Array:
        """The integral of the mean, up to each knot."""
        cells = np.diff(self.knots) * (self.mean[:-1, 1] + self.mean[1:, 0]) / 2
        return np.cumulative_sum(cells, include_initial=True)

    def _step(self, count: Array) -> tuple[Array, Array]:
        """Even steps pass through a knot's tie, and odd ones lead on to the next knot."""
        step, fraction = locate(self.mean.reshape(1, -1), np.maximum(count, TINY)[None])
        return step[0], fraction[0]

    def _locate(self, theta: Array) -> tuple[Array, Array]:
        """The knot at or before each value, and the way on to the next (below 0 if none)."""
        cell = np.maximum(np.searchsorted(self.knots, theta, "right") - 1, 0)
        gap = self.knots[np.minimum(cell + 1, len(self.knots) - 1)] - self.knots[cell]
        return cell, np.clip((theta - self.knots[cell]) / np.where(gap > 0, gap, TINY**0.5), -1, 1)


def _slices(parts: Iterable[tuple[LinearCDFs, Array]]) -> tuple[Array, Array]:
    """All edges end to end, and from each to the next the rise in Σ H, Σ H(1 - H) and Σ p²."""
    shared: dict[bytes, Array] = {}
    listed = []
    for ogives, counts in parts:
        below = ogives.below
        mass = np.diff(below, append=1.0)
        rises = np.stack([mass, mass * (1 - 2 * below - mass), mass**2])
        if len(ogives.edges) == 1:
            key = ogives.edges.tobytes()
            shared[key] = shared.get(key, 0) + counts @ rises
            continue
        matters = np.broadcast_to(mass > NEGLIGIBLE, ogives.edges.shape)
        needed = matters | np.roll(matters, 1, axis=1)
        listed.append((ogives.edges[needed], (rises * (matters * counts[:, None]))[:, needed]))
    listed += [(np.frombuffer(key), rises) for key, rises in shared.items()]
    edges, all_rises = (np.concatenate(part, axis=-1) for part in zip(*listed, strict=True))
    return edges, all_rises[:, :-1]


def _running(on: Array, off: Array, values: Array | None, knots: int) -> Array:
    return np.cumsum(np.bincount(on, values, knots) - np.bincount(off, values, knots))[:-1]
