"""Piecewise-linear CDFs, which can be added up over persons however much their widths differ.

Everything here is on the working scale. Persons who tie on an atom fall in random order, so an
atom is a slice of no width, through which each CDF rises evenly.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gmodel.arrays import TINY, Array
from gmodel.distribution.pieces import Pieces, count_below, locate
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.links import IDENTITY, Link

SLICES_PER_CELL = 3
SLICES_PER_OWN_CELL = 2  # a row's own nodes lie closer together than G's
NEGLIGIBLE = 1e-13  # of one person
OCTAVES_PER_LAYER = 20
MOST_EDGES_LISTED = 20_000


class Places(NamedTuple):
    """Values of θ, and for those on an atom, how far through the tie they lie."""

    theta: Array
    through: Array


@dataclass(frozen=True)
class Ogives:
    """One CDF per row, linear between `edges`, where it is `below`. Each is (1 or rows, k)."""

    edges: Array
    below: Array

    @classmethod
    def of(cls, pieces: Pieces) -> "Ogives":
        bare = replace(pieces, link=IDENTITY, location=0.0, scale=1.0)
        bare = _trimmed(bare) if len(bare.nodes) > 1 else bare
        nodes, atoms = bare.nodes, bare.atoms[None]
        slices = SLICES_PER_CELL if len(nodes) == 1 else SLICES_PER_OWN_CELL
        steps = np.arange(slices) / slices
        inner = nodes[:, :-1, None] + np.diff(nodes)[..., None] * steps
        edges = np.hstack([inner.reshape(len(nodes), -1), nodes[:, -1:]])
        below = bare.cdf(edges)
        if atoms.size:
            after = bare.cdf(atoms)
            twice = np.broadcast_to(np.tile(atoms, 2), (len(edges), 2 * atoms.size))
            # Both rise together, so sorting each on its own keeps them paired.
            edges = np.sort(np.hstack([edges, twice]), kind="stable")
            below = np.sort(np.hstack([below, after - bare.atom_mass, after]), kind="stable")
        below[:, 0], below[:, -1] = 0, 1
        return cls(edges, below).placed(pieces.location, pieces.scale)

    def placed(self, location: Array | float, scale: Array | float) -> "Ogives":
        """Moved and stretched, with each run of equal edges holding its mass in one slice."""
        edges, below = location + scale * self.edges, self.below
        repeated = np.diff(edges) == 0
        if (repeated[:, 1:] & repeated[:, :-1]).any():
            below = np.array(np.broadcast_to(below, np.broadcast_shapes(edges.shape, below.shape)))
            ends = np.where(np.pad(repeated, ((0, 0), (0, 1))), np.inf, below)
            ends = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
            np.copyto(below[:, 1:], ends[:, 1:], where=repeated)
        return Ogives(edges, below)

    def __len__(self) -> int:
        return max(len(self.edges), len(self.below))

    def take(self, rows: Array) -> "Ogives":
        return Ogives(*(v if len(v) == 1 else v[rows] for v in (self.edges, self.below)))

    def variance(self) -> Array:
        mass, middles = np.diff(self.below), (self.edges[:, 1:] + self.edges[:, :-1]) / 2
        return np.vecdot(mass, (middles - np.vecdot(mass, middles)[:, None]) ** 2)

    def at(self, places: Places) -> Array:
        """Each CDF at each place, shape (rows, places)."""
        theta = places.theta[None]
        after = count_below(self.edges, theta)
        following = np.minimum(after + 1, self.edges.shape[1] - 1)
        on_atom = pick(self.edges, following) == theta
        cell, fraction = locate(self.edges, theta)
        cell = np.where(on_atom, np.minimum(after, self.edges.shape[1] - 2), cell)
        fraction = np.where(on_atom, places.through, fraction)
        fraction[theta > self.edges[:, -1:]] = 1
        fraction[on_atom & (pick(self.edges, cell) < theta)] = 1
        return (1 - fraction) * pick(self.below, cell) + fraction * pick(self.below, cell + 1)


@dataclass(frozen=True)
class Tally:
    """How many persons lie below each value: Σ H and its variance Σ H(1 - H), over CDFs H.

    `mean` and `variance` have shape (knots, 2), for just before and just after each of `knots`.
    `tied` is Σ p² over the persons' masses p at each knot.
    """

    knots: Array
    mean: Array
    variance: Array
    tied: Array

    @classmethod
    def of(cls, parts: Iterable[tuple[Ogives, Array]]) -> "Tally":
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

    def over(self, edges: Array) -> tuple[Array, Array, Array]:
        """The mean and the variance at the ends of each slice, (2, rows, slices), and `tied`."""
        cell, fraction = (v.reshape(edges.shape) for v in self._locate(edges.ravel()))
        on_knot = fraction == 0
        tie = (np.diff(edges) == 0) & on_knot[:, 1:]
        following = np.minimum(cell + 1, len(self.knots) - 1)
        results = []
        for values in self.mean, self.variance:
            leaving = values[:, 1][cell]
            leaving += np.maximum(fraction, 0) * (values[:, 0][following] - leaving)
            arriving = np.where(on_knot, values[:, 0][cell], leaving)
            arriving[fraction < 0] = leaving[fraction < 0] = 0
            first = np.where(tie, arriving[:, :-1], leaving[:, :-1])
            results.append(np.stack([first, np.where(tie, leaving[:, 1:], arriving[:, 1:])]))
        return results[0], results[1], tie * self.tied[cell[:, 1:]]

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

    def _step(self, count: Array) -> tuple[Array, Array]:
        """Even steps pass through a knot's tie, and odd ones lead on to the next knot."""
        step, fraction = locate(self.mean.reshape(1, -1), np.maximum(count, TINY)[None])
        return step[0], fraction[0]

    def _locate(self, theta: Array) -> tuple[Array, Array]:
        """The knot at or before each value, and the way on to the next (below 0 if none)."""
        cell = np.maximum(np.searchsorted(self.knots, theta, "right") - 1, 0)
        gap = self.knots[np.minimum(cell + 1, len(self.knots) - 1)] - self.knots[cell]
        return cell, np.clip((theta - self.knots[cell]) / np.where(gap > 0, gap, TINY**0.5), -1, 1)


def pick(table: Array, columns: Array) -> Array:
    return table[:, columns[0]] if len(columns) == 1 else np.take_along_axis(table, columns, 1)


def _trimmed(pieces: Pieces) -> Pieces:
    """Without the many nodes at either end of each row that have no mass."""
    matters = pieces.node_mass > NEGLIGIBLE
    size = matters.shape[1]
    first, last = matters.argmax(axis=1), size - 1 - matters[:, ::-1].argmax(axis=1)
    length = min(size, np.max(last - first, where=matters.any(axis=1), initial=0) + 3)
    kept = np.clip(first - 1, 0, size - length)[:, None] + np.arange(length)
    return replace(pieces, nodes=pick(pieces.nodes, kept), node_mass=pick(pieces.node_mass, kept))


def _slices(parts: Iterable[tuple[Ogives, Array]]) -> tuple[Array, Array]:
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
