"""The same observations, taken to be more or less precise than they claim."""

from typing import Self

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Coordinates, Data, Sample
from gmodel.data.estimates import Estimates


def with_scaled_errors(data: Data, factor: float) -> Data:
    """Data whose standard errors are `factor` times as large."""
    if type(data) is Estimates:
        return data.with_columns(se=factor * data.se)
    return Tempered(data, factor)


class Tempered(Data):
    """The likelihood to the power 1 / factor², which for normal noise multiplies each SE."""

    def __init__(self, data: Data, factor: float) -> None:
        super().__init__(data.columns, data.index)
        self._kind, self._factor = data.take(slice(0)), factor
        # These belong to the kind inside, so they cannot be class variables here.
        vars(self).update(link=data.link, bell_shaped=data.bell_shaped, grid=data.grid)

    @property
    def _inner(self) -> Data:
        return self._kind.with_columns(**self.columns)

    def log_likelihood(self, theta: Array) -> Array:
        return self._inner.log_likelihood(theta) / self._factor**2

    def approximation(self) -> tuple[Array, Array]:
        centre, width = self._inner.approximation()
        return centre, self._factor * width

    def missing(self) -> Array:
        return self._inner.missing()

    def reach(self, weights: Array) -> tuple[float, float] | None:
        return self._inner.reach(weights)

    def coordinates(self) -> Coordinates | None:
        inner = self._inner.coordinates()
        return None if inner is None else _widened(inner, self._factor)

    def at(self, coordinates: Coordinates) -> Self:
        return type(self)(self._kind.at(_widened(coordinates, 1 / self._factor)), self._factor)

    def pooled(self, weights: Array) -> Sample:
        data, weights = self._inner.pooled(weights)
        return Sample(Tempered(data, self._factor), weights)


def _widened(coordinates: Coordinates, factor: float) -> Coordinates:
    (position, log_width, *others), key = coordinates
    return Coordinates([position, log_width + np.log(factor), *others], key)
