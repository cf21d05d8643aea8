"""The distribution of θ over many persons: a mixture of one shape, moved and stretched."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array
from gmodel.data.cells import Cells, number_cells
from gmodel.distribution.densities import Densities, locate
from gmodel.distribution.support import Support
from gmodel.regression.linear import Design
from gmodel.regression.tilt import Tilt
from gmodel.survey.design import SurveyDesign

FEWEST_NODES, MOST_NODES = 100, 400
_SMOOTHING = np.array([1, 4, 6, 4, 1]) / 16


class Members(NamedTuple):
    """Rows of the two regressions, and how many persons each stands for."""

    location: Design
    scale: Design
    weights: Array
    design: SurveyDesign | None = None

    def take(self, rows: Array) -> "Members":
        # Few of a stratum's clusters may be left, so the gain from strata is given up.
        design = self.design and replace(self.design.take(rows), strata=None)
        return Members(self.location.take(rows), self.scale.take(rows), self.weights[rows], design)


@dataclass(frozen=True)
class Strata:
    """Sets of persons with nearly one prior: their number, and their average predictors.

    `makeup` (groups, cells) is each cell's share from each of `groups`, and `within` the variance
    of the location inside it. `sampling` is the covariance of the cells' sizes, relative to them.
    """

    persons: Array
    location: Array
    scale: Array
    groups: Array
    makeup: Array
    within: Array
    sampling: Array

    @classmethod
    def of(
        cls, members: Members, axes: list[Array], mean: Array, unexplained: Array | float, most: int
    ) -> "Strata":
        """Cells with sides of 1 along the `axes`, or wider if there would be over `most`.

        `mean` is the members' fitted location, and `unexplained` the true one's variance about it.
        """
        weights = members.weights
        places = [np.rint(axis - weights @ axis / weights.sum()) for axis in axes]
        cell, member = number_cells(places)
        places = [place[member] for place in places]
        while len(member) > most:
            wider = [np.floor((place + 0.5) / 1.5) for place in places]
            # Three cells along each of many axes are still too many. The last axis matters least.
            places = wider[:-1] if np.array_equal(wider, places) else wider
            merged, member = number_cells(places)
            cell, places = merged[cell], [place[member] for place in places]
        cells = Cells.of([cell], weights)
        groups = np.empty(0, dtype=np.intp)
        makeup: Array = np.empty((0, len(cells)))
        if (group := members.location.group) is not None:
            which, first = number_cells([group])
            groups, size = group[first], len(cells)
            makeup = np.bincount(which * size + cell, cells.shares, len(groups) * size)
            makeup = makeup.reshape(-1, size)
        location, scale = (
            np.array([np.bincount(cell, cells.shares * column) for column in design.columns])
            for design in (members.location, members.scale)
        )
        sampling = np.diag(1 / np.maximum(cells.weights, 0.1))
        if members.design is not None and len(cells) > 1:
            departures = np.eye(len(cells))[cell] - cells.weights / weights.sum()
            sampling = members.design.meat(departures / cells.weights)
        within = cells.variance(mean) + cells.mean(unexplained + 0 * mean)
        return cls(cells.weights, location, scale, groups, makeup, within, sampling)


class LocationScaleMixture(NamedTuple):
    """θ = location + scale · u with probability `shares`. All are (draws, components).

    With a `tilt`, each component's u is tilted by its `eta` (k, draws, components).
    """

    location: Array
    scale: Array
    shares: Array
    tilt: Tilt | None = None
    eta: Array | None = None

    def laid_out(self, shape: Support, mass: Array, spread: float) -> tuple[Support, Array]:
        """Each draw's G, given `mass` (draws, points) for u. Atoms that move become small bumps."""
        if self.tilt and self.tilt.is_anchored:
            parts = zip(self.shares.T, self._components(shape, mass), strict=True)
            masses = (s[:, None] * np.hstack([u.node_mass, u.atom_mass]) for s, u in parts)
            return shape, sum(masses, np.zeros(1))
        nodes = self._nodes(_guide(shape, spread))
        result = (self._of_own_shapes if self.tilt else self._of_one_shape)(shape, mass, nodes)
        result = np.maximum(result, 1e-18)
        domain = Support(nodes, link=shape.link, open_ends=(True, True), guarded=shape.guarded)
        return domain, result / result.sum(axis=1, keepdims=True)

    def _of_own_shapes(self, shape: Support, mass: Array, nodes: Array) -> Array:
        edges, below = shape.link.report((nodes[1:] + nodes[:-1]) / 2), np.zeros(1)
        for share, component in zip(self.shares.T, self._components(shape, mass), strict=True):
            below = below + share[:, None] * component.cdf(edges[None])
        return np.diff(below, prepend=0, append=1)

    def _of_one_shape(self, shape: Support, mass: Array, nodes: Array) -> Array:
        edges, split = (nodes[1:] + nodes[:-1]) / 2, len(shape.nodes)
        result = np.zeros((len(mass), len(nodes)))
        if split:
            fine = np.interp(np.arange(3 * split - 2) / 3, np.arange(split), shape.nodes)
            density = Densities(shape.nodes[None], mass[:, :split], shape.atoms[:0], mass[:, :0])
            below = density.cdf(fine[None])
        for draw, (location, scale, shares) in enumerate(zip(*self[:3], strict=True)):
            location, scale = location[:, None], scale[:, None]
            if split:
                cdf = shares @ np.interp((edges - location) / scale, fine, below[draw])
                result[draw] = np.diff(cdf, prepend=0, append=below[draw, -1])
            if len(held := np.flatnonzero(mass[draw, split:] > 1e-12)):
                places = location + scale * shape.atoms[held]
                result[draw] += _bumps(nodes, places, np.outer(shares, mass[draw, split + held]))
        return result

    def _components(self, shape: Support, mass: Array) -> Iterator[Densities]:
        """Each component's distribution of θ under every draw."""
        split = len(shape.nodes)
        for c, place in enumerate(
            zip(self.location.T[..., None], self.scale.T[..., None], strict=True)
        ):
            own = mass
            if self.tilt and self.eta is not None:
                own = self.tilt.masses(shape.points, mass, self.eta[:, :, c])
            yield Densities(
                shape.nodes[None], own[:, :split], shape.atoms, own[:, split:], shape.link, *place
            )

    def summary(self, shape: Support, mass: Array, cuts: Array) -> Array:
        """The mean, the SD and the share above each cut, shape (2 + cuts, draws)."""
        parts = [
            [*component.moments(), *(component.sf(cuts[None]).T if len(cuts) else [])]
            for component in self._components(shape, mass)
        ]
        values, shares = np.array(parts).swapaxes(0, 1), self.shares.T
        results = (values * shares).sum(axis=1)
        results[1] = np.sqrt(
            (shares * (values[1] ** 2 + (values[0] - results[0]) ** 2)).sum(axis=0)
        )
        return results

    def _nodes(self, guide: Support) -> Array:
        """Nodes that are everywhere about as close as those of the nearest component."""
        location, scale = self.location.ravel(), self.scale.ravel()
        low, high = guide.nodes[[0, -1]]
        order = np.argsort(location)
        chosen = [
            *order[np.linspace(0, len(order) - 1, min(len(order), 40)).astype(int)],
            (location + scale * low).argmin(),
            (location + scale * high).argmax(),
        ]
        location, scale = location[chosen, None], scale[chosen, None]
        pooled = np.sort(location + scale * guide.nodes, axis=None)
        pooled = pooled[np.linspace(0, len(pooled) - 1, 400).astype(int)]
        middle = (pooled[1:] + pooled[:-1]) / 2
        spacing = (scale * guide.spacing((middle - location) / scale)).min(axis=0)
        count = np.cumulative_sum(np.diff(pooled) / spacing, include_initial=True)
        size = int(np.clip(count[-1], FEWEST_NODES, MOST_NODES))
        return np.unique(np.interp(np.linspace(0, count[-1], size), count, pooled))


def _guide(shape: Support, spread: float) -> Support:
    """Nodes that span the shape, even if it has only atoms."""
    if shape.nodes.size:
        beyond = shape.atoms[(shape.atoms < shape.nodes[0]) | (shape.atoms > shape.nodes[-1])]
        return Support(np.union1d(shape.nodes, beyond))
    window = spread * np.linspace(-0.5, 0.5, 41)
    step = window[1] - window[0]
    return Support(step * np.unique(np.rint((shape.atoms[:, None] + window) / step)))


def _bumps(nodes: Array, places: Array, mass: Array) -> Array:
    """Point masses, each spread over a few nodes."""
    cell, fraction = (values[0] for values in locate(nodes[None], places.reshape(1, -1)))
    upper = mass.ravel() * fraction
    binned = np.bincount(cell, mass.ravel() - upper, len(nodes))
    binned += np.bincount(cell + 1, upper, len(nodes))
    return np.convolve(binned, _SMOOTHING, "same")
