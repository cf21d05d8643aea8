"""Rows seen as observations of u, when θ = location + scale · u."""

from typing import Self

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Coordinates, Data, Sample
from gmodel.data.cells import Lattice, number_cells
from gmodel.data.estimates import Estimates

LOG_SCALE_UNIT = 0.5
MOST_STRATA = 20_000
_OWN = "_location", "_scale"


def placed(data: Data, location: Array, scale: Array, spread: float) -> Data:
    """The rows' likelihood for u. `spread` is the size of a large change in θ."""
    if type(data) is Estimates:
        return data.with_columns(estimate=(data.estimate - location) / scale, se=data.se / scale)
    return Placed(data, location, scale, spread)


def log_jacobian(standardised: Data, scale: Array) -> Array:
    """What to add to the log-likelihood of `placed` rows, to get that of the original ones."""
    if isinstance(standardised, Placed):
        return np.zeros(len(scale))
    return np.where(np.isinf(standardised.approximation()[1]), 0.0, -np.log(scale))


class Placed(Data):
    """Any kind of data, with a location and a scale for each row."""

    def __init__(self, data: Data, location: Array, scale: Array, spread: float) -> None:
        super().__init__({**data.columns, **dict(zip(_OWN, (location, scale), strict=True))})
        self._kind, self._spread = data.take(slice(0)), spread
        # These belong to the kind inside, so they cannot be class variables here.
        vars(self).update(link=data.link, bell_shaped=data.bell_shaped)

    @property
    def inner(self) -> Data:
        return self._kind.with_columns(**{k: v for k, v in self.columns.items() if k not in _OWN})

    @property
    def location(self) -> Array:
        return self.columns["_location"]

    @property
    def scale(self) -> Array:
        return self.columns["_scale"]

    def log_likelihood(self, theta: Array) -> Array:
        return self.inner.log_likelihood(self.location[:, None] + self.scale[:, None] * theta)

    def approximation(self) -> tuple[Array, Array]:
        centre, width = self.inner.approximation()
        return (centre - self.location) / self.scale, width / self.scale

    def missing(self) -> Array:
        return self.inner.missing()

    def reach(self, weights: Array) -> tuple[float, float] | None:
        # u is θ itself for an average row, so the kind's own range serves.
        return self.inner.reach(weights)

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        simulated = self.inner.simulate(self.location + self.scale * theta, rng)
        return Placed(simulated, self.location, self.scale, self._spread)  # type: ignore[return-value]

    def coordinates(self) -> Coordinates | None:
        inner = self.inner.coordinates()
        if inner is None:
            return None
        (position, log_width, *others), key = inner
        log_scale = np.log(self.scale)
        own = [(position - self.location) / self.scale, log_width - log_scale]
        return Coordinates(
            [*own, position / self._spread, log_scale / LOG_SCALE_UNIT, *others], key
        )

    def at(self, coordinates: Coordinates) -> Self:
        (u, log_width, position, log_scale, *others), key = coordinates
        position, log_scale = position * self._spread, log_scale * LOG_SCALE_UNIT
        inner = self._kind.at(Coordinates([position, log_width + log_scale, *others], key))
        scale = np.exp(log_scale)
        return Placed(inner, position - scale * u, scale, self._spread)  # type: ignore[return-value]

    def pooled(self, weights: Array) -> Sample:
        """The most typical row of each small cell of centre and width, with the cell's weight."""
        sample = Sample(self, weights).take(weights > 0)
        if len(sample.data) <= MOST_STRATA:
            return sample
        centre, width = sample.data.approximation()
        axes = [centre, np.log(np.maximum(width, 1e-4 * self._spread))]
        for fineness in 16, 8, 4, 2, 1:
            lattice = Lattice(0.0, np.log(self._spread), lambda position: 0.0, fineness)
            cell, member = number_cells(lattice.locate(Coordinates(axes)))
            if len(member) <= MOST_STRATA:
                break
        total = np.bincount(cell, sample.weights)
        distance = np.abs(centre - (np.bincount(cell, sample.weights * centre) / total)[cell])
        least = distance[member]
        np.minimum.at(least, cell, distance)
        nearest = np.flatnonzero(distance == least[cell])
        member[cell[nearest]] = nearest
        return Sample(sample.data.take(member), total)
