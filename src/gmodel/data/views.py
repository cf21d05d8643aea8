"""Any kind of data, seen through a change of scale or of precision."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Coordinates, Data, Sample
from gmodel.data.cells import Cells, Lattice

LOG_SCALE_UNIT = 0.5  # a change in a row's log scale that counts as small when rows are pooled
MOST_STRATA = 20_000  # rows kept of a kind that has no coordinates, which bounds a fit's time


def standardised(data: Data, location: Array, scale: Array, spread: float) -> Data:
    """The rows as observations of u = (θ - location) / scale. `spread` is a large change in θ."""
    exact = data.standardised(location, scale)
    return AffineView(data, location, scale, spread) if exact is None else exact


def log_jacobian(rows: Data, scale: Array) -> Array:
    """What to add to the log-likelihood of `standardised` rows, to get that of the original."""
    if "_scale" in rows.columns:  # an AffineView, perhaps within another view
        return np.zeros(len(scale))
    return np.where(np.isinf(rows.approximation()[1]), 0.0, -np.log(scale))


def with_errors_times(data: Data, factor: float) -> Data:
    """Data whose standard errors are `factor` times as large."""
    exact = data.with_errors_times(factor)
    return PowerView(data, factor) if exact is None else exact


class DataView(Data):
    """Rows of another kind, with columns of its own beside theirs.

    Whatever a view does not define, the kind inside answers. So a method that is added to `Data`
    cannot be forgotten here.
    """

    #: What concerns the view as a table, or would return the rows without the view.
    _NOT_FORWARDED = frozenset(
        {"take", "with_columns", "has_coordinates", "calibrated", "with_calibration", "at"}
        | {"standardised", "with_errors_times", "simulate", "pooled", "is_normal"}
    )

    def __init__(self, data: Data, **own: Array) -> None:
        self._kind, self._own = data.take(slice(0)), tuple(own)
        super().__init__({**data.columns, **own}, data.index)

    def __init_subclass__(cls) -> None:
        if DataView not in cls.__bases__:  # it inherits a view that forwards already
            return

        def forward(name: str) -> Callable[[DataView], Any]:
            is_setting = name in ("link", "bell_shaped", "grid")
            return lambda view: getattr(view._kind if is_setting else view.inner, name)

        for name in vars(Data).keys() - vars(cls).keys() - cls._NOT_FORWARDED:
            if not name.startswith("_"):
                setattr(cls, name, property(forward(name)))

    @property
    def inner(self) -> Data:
        theirs = {name: values for name, values in self.columns.items() if name not in self._own}
        return self._kind.with_columns(**theirs)


class AffineView(DataView):
    """The likelihood of u, where θ = location + scale · u with a location and scale per row."""

    def __init__(self, data: Data, location: Array, scale: Array, spread: float) -> None:
        super().__init__(data, _location=location, _scale=scale)
        self._spread = spread

    @property
    def location(self) -> Array:
        return self.columns["_location"]

    @property
    def scale(self) -> Array:
        return self.columns["_scale"]

    @property
    def grid(self) -> None:  # type: ignore[override]
        """The kind's own grid is one of θ, and each row moves it."""

    def log_likelihood(self, theta: Array) -> Array:
        return self.inner.log_likelihood(self.location[:, None] + self.scale[:, None] * theta)

    def approximation(self) -> tuple[Array, Array]:
        centre, width = self.inner.approximation()
        return (centre - self.location) / self.scale, width / self.scale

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
        return type(self)(inner, position - scale * u, scale, self._spread)

    def pooled(self, weights: Array) -> Sample:
        """The most typical row of each small cell of centre and width, with the cell's weight."""
        sample = Sample(self, weights).where(weights > 0)
        if len(sample.data) <= MOST_STRATA:
            return sample
        centre, width = sample.data.approximation()
        axes = [centre, np.log(np.maximum(width, 1e-4 * self._spread))]
        for fineness in 16, 8, 4, 2, 1:
            lattice = Lattice(0.0, np.log(self._spread), lambda position: 0.0, fineness)
            cells = Cells.of(lattice.locate(Coordinates(axes)), sample.weights)
            if len(cells) <= MOST_STRATA:
                break
        distance = np.abs(centre - cells.mean(centre)[cells.cell])
        typical, least = cells.member.copy(), distance[cells.member]
        np.minimum.at(least, cells.cell, distance)
        nearest = np.flatnonzero(distance == least[cells.cell])
        typical[cells.cell[nearest]] = nearest
        return Sample(sample.data.take(typical), cells.weights)


class PowerView(DataView):
    """The likelihood to the power 1 / factor², which for normal noise multiplies each SE."""

    def __init__(self, data: Data, factor: float) -> None:
        super().__init__(data)
        self._factor = factor

    def log_likelihood(self, theta: Array) -> Array:
        return self.inner.log_likelihood(theta) / self._factor**2

    def approximation(self) -> tuple[Array, Array]:
        centre, width = self.inner.approximation()
        return centre, self._factor * width

    def coordinates(self) -> Coordinates | None:
        inner = self.inner.coordinates()
        return None if inner is None else _widened(inner, self._factor)

    def at(self, coordinates: Coordinates) -> Self:
        return type(self)(self._kind.at(_widened(coordinates, 1 / self._factor)), self._factor)

    def pooled(self, weights: Array) -> Sample:
        data, weights = self.inner.pooled(weights)
        return Sample(type(self)(data, self._factor), weights)


def _widened(coordinates: Coordinates, factor: float) -> Coordinates:
    (position, log_width, *others), key = coordinates
    return Coordinates([position, log_width + np.log(factor), *others], key)
