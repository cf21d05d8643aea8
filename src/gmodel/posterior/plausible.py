"""Plausible values: random draws from each posterior, which together have the shape of G."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from gmodel.arrays import Array, Seed
from gmodel.data.base import Coordinates, Data
from gmodel.data.cells import Lattice
from gmodel.distribution.draws import Draws
from gmodel.errors import InputError
from gmodel.grid.interpolation import cell_floor
from gmodel.links import IDENTITY
from gmodel.posterior.persons import Persons

FEWEST_ROWS_BATCHED = 20_000
BATCH = 64
SMALLEST_BATCH = 4
FINENESS = 6  # rows in a batch differ by at most 0.1 SE in position, and by 4% in SE
MOST_VALUES = 2**31


def plausible_values(posterior: Persons, n: int, rng: Seed) -> Array:
    """Shape (n, rows)."""
    most, generator = MOST_VALUES // len(posterior), np.random.default_rng(rng)
    if not isinstance(n, Integral) or not 1 <= n <= most:
        raise InputError(f"n is {n}. Give a whole number of draws from 1 to {most:,}.")
    if len(posterior) < FEWEST_ROWS_BATCHED:
        return posterior.random(n, generator)
    working, batches = posterior.with_link(IDENTITY), None
    values = np.empty((n, len(posterior)))
    for row, draw in enumerate(posterior.draws.pick(generator.random(n))):
        given = working.given(draw)
        # A regression's rows move with the draw of its coefficients.
        if batches is None or batches.data is not given.data:
            batches = Batches.of(given.data, given.draws)
        u = batches.draw(given.draws, generator)
        u = u if given.location is None else given.location + given.scale * u
        values[row] = posterior.link.report(u)
    return values


@dataclass(frozen=True)
class Batches:
    """Sets of nearly equal rows, each of which draws from the posterior of its mean row.

    At half a million rows that is fifteen times as fast as a posterior for each.
    `rows` are the batched rows, and `seat` their places in an array of shape (batches, BATCH).
    """

    data: Data
    rows: Array
    seat: Array
    means: Data

    @classmethod
    def of(cls, data: Data, draws: Draws) -> "Batches":
        nothing = np.empty(0, np.intp)
        width = data.approximation()[1]
        usable = np.flatnonzero((width > 0) & (width < np.inf))
        coordinates = data.take(usable).coordinates() if len(usable) else None
        if coordinates is None:
            return cls(data, nothing, nothing, data)
        axes, key = coordinates
        origin = float(np.median(draws.domain.points))
        lattice = Lattice(origin, axes[1][0], cell_floor(draws.domain, coordinates), FINENESS)
        cell, _ = lattice.number(coordinates)
        sizes = np.bincount(cell)
        sizes[sizes < SMALLEST_BATCH] = 0
        order = np.argsort(cell.astype(np.min_scalar_type(len(sizes))), kind="stable")
        order = order[sizes[cell[order]] > 0]
        spare = -sizes % BATCH
        seat = np.arange(len(order)) + np.repeat(np.cumsum(spare) - spare, sizes)
        batch, first = seat // BATCH, order[seat % BATCH == 0]
        means = [np.bincount(batch, axis[order]) / np.bincount(batch) for axis in axes]
        return cls(
            data,
            usable[order],
            seat,
            data.at(Coordinates(means, key if key is None else key[first])),
        )

    def draw(self, given: Draws, generator: np.random.Generator) -> Array:
        values, single = np.empty(len(self.data)), np.ones(len(self.data), bool)
        single[self.rows] = False
        if single.any():
            values[single] = _draw(self.data.take(single), given, 1, generator)
        if len(self.rows):
            drawn = _draw(self.means, given, BATCH, generator)[self.seat]
            values[self.rows] = self._recentred(drawn, given) if given.domain.nodes.size else drawn
        return values

    def _recentred(self, drawn: Array, given: Draws) -> Array:
        """Rows much narrower than G share wider cells, so each draw is moved to its own row."""
        domain, (centre, width) = given.domain, self.means.approximation()
        narrow = (width < 3 * domain.spacing(centre))[self.seat // BATCH]
        moved = np.flatnonzero(narrow & ~np.isin(drawn, domain.atoms))
        batch = self.seat[moved] // BATCH
        own_centre, own_width = self.data.take(self.rows[moved]).approximation()
        scores = (drawn[moved] - centre[batch]) / width[batch]
        drawn[moved] = np.clip(own_centre + own_width * scores, *domain.bounds)
        return drawn


def _draw(data: Data, given: Draws, size: int, generator: np.random.Generator) -> Array:
    return Persons.of(data, given).quantiles(generator.random((len(data), size))).T.ravel()
