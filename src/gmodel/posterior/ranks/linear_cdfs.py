"""Piecewise-linear CDFs, which can be added up over persons however much their widths differ.

Everything here is on the working scale. Persons who tie on an atom fall in random order, so an
atom is a slice of no width, through which each CDF rises evenly.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array
from gmodel.distribution.densities import Densities, count_below, locate, pick
from gmodel.links import IDENTITY

SLICES_PER_CELL = 3
SLICES_PER_OWN_CELL = 2  # a row's own nodes lie closer together than G's
NEGLIGIBLE = 1e-13  # of one person


class Places(NamedTuple):
    """Values of θ, and for those on an atom, how far through the tie they lie."""

    theta: Array
    through: Array


@dataclass(frozen=True)
class LinearCDFs:
    """One CDF per row, linear between `edges`, where it is `below`. Each is (1 or rows, k)."""

    edges: Array
    below: Array

    @classmethod
    def of(cls, pieces: Densities) -> "LinearCDFs":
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

    def placed(self, location: Array | float, scale: Array | float) -> "LinearCDFs":
        """Moved and stretched, with each run of equal edges holding its mass in one slice."""
        edges, below = location + scale * self.edges, self.below
        repeated = np.diff(edges) == 0
        if (repeated[:, 1:] & repeated[:, :-1]).any():
            below = np.array(np.broadcast_to(below, np.broadcast_shapes(edges.shape, below.shape)))
            ends = np.where(np.pad(repeated, ((0, 0), (0, 1))), np.inf, below)
            ends = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
            np.copyto(below[:, 1:], ends[:, 1:], where=repeated)
        return LinearCDFs(edges, below)

    def __len__(self) -> int:
        return max(len(self.edges), len(self.below))

    def take(self, rows: Array) -> "LinearCDFs":
        return LinearCDFs(*(v if len(v) == 1 else v[rows] for v in (self.edges, self.below)))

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


def _trimmed(pieces: Densities) -> Densities:
    """Without the many nodes at either end of each row that have no mass."""
    matters = pieces.node_mass > NEGLIGIBLE
    size = matters.shape[1]
    first, last = matters.argmax(axis=1), size - 1 - matters[:, ::-1].argmax(axis=1)
    length = min(size, np.max(last - first, where=matters.any(axis=1), initial=0) + 3)
    kept = np.clip(first - 1, 0, size - length)[:, None] + np.arange(length)
    return replace(pieces, nodes=pick(pieces.nodes, kept), node_mass=pick(pieces.node_mass, kept))
