"""Plausible values: random draws from each posterior, which together have the shape of G."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from gmodel.arrays import Array, Seed
from gmodel.data.base import Coordinates, Data
from gmodel.data.cells import Lattice
from gmodel.distribution.densities import Densities
from gmodel.distribution.draws import Draws
from gmodel.distribution.support import Support
from gmodel.errors import InputError
from gmodel.grid.interpolation import FEWEST_ROWS, cell_floor
from gmodel.links import IDENTITY
from gmodel.posterior.persons import Persons

SEAT_STEP = 1.4  # batches within this factor in size are drawn together, as one rectangle
FINENESS = 6  # rows in a batch differ by at most 0.1 SE in position, and by 4% in SE
SHARP, FINENESS_IF_SHARP = 0.6, 2  # of `cell_floor`: under 1.2 nodes, and 1/7 of the way to an atom
MOST_VALUES = 2**31


def plausible_values(posterior: Persons, n: int, rng: Seed) -> Array:
    """Shape (n, rows)."""
    most, generator = MOST_VALUES // len(posterior), np.random.default_rng(rng)
    if not isinstance(n, Integral) or not 1 <= n <= most:
        raise InputError(f"n is {n}. Give a whole number of draws from 1 to {most:,}.")
    if len(posterior) < FEWEST_ROWS:
        return posterior.random(n, generator)
    working, batched, batches = posterior.with_link(IDENTITY), None, None
    values = np.empty((n, len(posterior)))
    for row, draw in enumerate(posterior.draws.pick(generator.random(n))):
        given = working.given(draw)
        # A regression's rows move with the draw of its coefficients.
        if given.data is not batched:
            batched, batches = given.data, Batches.of(given.data, given.draws.domain)
        if batches is None:
            u = _draw(given.data, given.draws, 1, generator)
        else:
            u = batches.draw(given.draws, generator)
        u = u if given.location is None else given.location + given.scale * u
        values[row] = posterior.link.report(u)
    return values


@dataclass(frozen=True)
class Batches:
    """Sets of nearly equal rows, each of which draws from the posterior of its mean row.

    The `means` are in order of how many `seats` each has, which is a few more than it has rows.
    `rows` are the batched rows, and `seat` their places among all the seats. A row that is much
    narrower than G has a wider batch, so its draw is then moved to `shift` + `stretch` · draw.
    """

    data: Data
    means: Data
    seats: Array
    rows: Array
    seat: Array
    shift: Array
    stretch: Array

    @classmethod
    def of(cls, data: Data, domain: Support) -> "Batches | None":
        centre, width = data.approximation()
        rows = np.flatnonzero((width > 0) & (width < np.inf))
        if not len(rows) or (coordinates := data.take(rows).coordinates()) is None:
            return None
        cell, member = _cells(coordinates, domain)
        sizes = np.bincount(cell)
        axes = [np.bincount(cell, axis) / sizes for axis in coordinates.axes]
        by_size = np.argsort(sizes)
        keys = None if coordinates.key is None else coordinates.key[member]
        means = data.at(Coordinates(axes, keys).take(by_size))
        batch, sizes = np.argsort(by_size)[cell], sizes[by_size]
        seats = np.ceil(SEAT_STEP ** np.ceil(np.log(sizes) / np.log(SEAT_STEP))).astype(np.intp)
        spare = (seats := np.maximum(seats, sizes)) - sizes
        seat = np.empty(len(rows), np.intp)
        order = np.argsort(batch.astype(np.min_scalar_type(len(sizes))), kind="stable")
        seat[order] = np.arange(len(rows)) + np.repeat(np.cumsum(spare) - spare, sizes)

        middle, typical = means.approximation()
        narrow = (typical < (3 * domain.spacing(middle) if domain.nodes.size else 0))[batch]
        stretch = np.where(narrow, width[rows] / typical[batch], 1.0)
        shift = np.where(narrow, centre[rows] - stretch * middle[batch], 0.0)
        return cls(data, means, seats, rows, seat, shift, stretch)

    def draw(self, given: Draws, generator: np.random.Generator) -> Array:
        values, single = np.empty(len(self.data)), np.ones(len(self.data), bool)
        single[self.rows] = False
        if single.any():
            values[single] = _draw(self.data.take(single), given, 1, generator)
        parts = [
            _draw(self.means.take(self.seats == size), given, size, generator)
            for size in np.unique(self.seats)
        ]
        drawn, domain = np.concatenate(parts)[self.seat], given.domain
        if domain.nodes.size:
            moved = np.clip(self.shift + self.stretch * drawn, *domain.bounds)
            drawn = np.where(np.isin(drawn, domain.atoms), drawn, moved)
        values[self.rows] = drawn
        return values


def _cells(coordinates: Coordinates, domain: Support) -> tuple[Array, Array]:
    """Each row's cell, and one row of each cell."""
    position, log_scale = coordinates.axes[:2]
    floor = cell_floor(domain, coordinates)
    # Within a node or so, and far from G's atoms and ends, a posterior just moves with its row.
    sharp = np.exp(log_scale) < SHARP * floor(position)
    cell, members = np.empty(len(position), np.intp), np.empty(0, np.intp)
    for chosen, fineness in (~sharp, FINENESS), (sharp, FINENESS_IF_SHARP):
        if len(rows := np.flatnonzero(chosen)):
            lattice = Lattice(float(np.median(domain.points)), log_scale[0], floor, fineness)
            local, member = lattice.number(coordinates.take(rows))
            cell[rows], members = local + len(members), np.append(members, rows[member])
    return cell, members


def _draw(data: Data, given: Draws, size: int, generator: np.random.Generator) -> Array:
    levels = generator.random((len(data), size))
    return Persons.of(data, given).exactly_at(Densities.ppf, levels).T.ravel()
