"""What every kind of data provides."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gmodel.arrays import Array, frozen
from gmodel.errors import InputError
from gmodel.links import IDENTITY, Link

LOG_SCALE_STEP = 0.25  # the height of a cell of similar rows, in log(scale)


class Coordinates(NamedTuple):
    """A few numbers per row on which its likelihood depends smoothly.

    `axes` holds the position on the working scale, then the log of the likelihood's width, then
    any others, in units of which 1 is a small change. Rows are pooled only if they share `key`.
    """

    axes: list[Array]
    key: Array | None = None

    def take(self, rows: Array | slice) -> "Coordinates":
        key = None if self.key is None else self.key[rows]
        return Coordinates([axis[rows] for axis in self.axes], key)


class Column:
    """One of a kind's `columns`, as an attribute of the same name."""

    def __set_name__(self, kind: type, name: str) -> None:
        self.name = name

    def __get__(self, data: "Data | None", kind: type) -> Array:
        return self if data is None else data.columns[self.name]  # type: ignore[return-value]


class Data(ABC):
    """Rows of observations, each with a likelihood for its own true value θ.

    A kind keeps what differs by row in `columns`, and settings in other attributes. It must
    define `log_likelihood` and `approximation`; the rest adds speed or features.
    """

    link: ClassVar[Link] = IDENTITY
    #: Whether each likelihood is a bell of known width, so that `approximation` can be trusted.
    bell_shaped: ClassVar[bool] = False
    #: The only values of θ at which the likelihood is known, if it is not known everywhere.
    grid: Array | None = None

    def __init__(self, columns: Mapping[str, Array], index: Any = None) -> None:
        self.columns = {name: frozen(values) for name, values in columns.items()}
        self.index = index

    @abstractmethod
    def log_likelihood(self, theta: Array) -> Array:
        """A new array (rows, k), at working-scale `theta` of shape (k,) or (rows, k)."""

    @abstractmethod
    def approximation(self) -> tuple[Array, Array]:
        """Each likelihood's rough centre and width on the working scale.

        The width is 0 for an exact value and inf for a row that says nothing.
        """

    def missing(self) -> Array:
        """Which rows lack a value."""
        return np.logical_or.reduce([np.isnan(values) for values in self.columns.values()])

    def observed(self) -> Array:
        """Each row's own unshrunken estimate, on the reporting scale."""
        return self.link.report(self.approximation()[0])

    def reach(self, weights: Array) -> tuple[float, float] | None:
        """A working-scale range that the grid must cover although no row points to it."""
        return None

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        """New observations under the same design, given one working-scale θ per row."""
        raise InputError(
            f"{type(self).__name__} does not say how new data would arise, so nothing can be "
            "simulated from it. Use a kind of data that does, such as Estimates."
        )

    @property
    def blurs_shape(self) -> bool:
        """Whether the likelihood is too approximate to show the detail of G's shape."""
        return False

    @property
    def blurs_tails(self) -> bool:
        """Whether even the weight of G's tails is blurred, so that only a normal is safe."""
        return False

    def notes(self) -> tuple[str, ...]:
        """Sentences about the data for a fit's summary."""
        return ()

    # Compression

    def coordinates(self) -> Coordinates | None:
        """What lets similar rows be pooled and their results interpolated; None if nothing."""
        return None

    @property
    def has_coordinates(self) -> bool:
        return self.take(slice(1)).coordinates() is not None

    def at(self, coordinates: Coordinates) -> Self:
        """Rows of this kind at the given coordinates."""
        raise NotImplementedError

    def pooled(self, weights: Array) -> "Sample":
        """Fewer weighted rows with the same likelihood, for a kind without coordinates."""
        return Sample(self, weights)

    # New rows under an old fit

    def calibration(self) -> dict[str, Any]:
        """What a saved fit must keep, as JSON, to score one new row alone. Never a row's data."""
        return {}

    @classmethod
    def from_columns(cls, calibration: Mapping[str, Any], *columns: Any, **named: Any) -> "Data":
        """New rows from bare columns, read as the fitted ones were."""
        return cls(*columns, **{**calibration, **named})

    def with_calibration(self, calibration: Mapping[str, Any]) -> Self:
        """These rows, given what was learnt from the fitted rows of the same kind."""
        return self

    # Rows

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} rows)"

    def take(self, rows: Array | slice) -> Self:
        return self.with_columns(**{name: values[rows] for name, values in self.columns.items()})

    def with_columns(self, **columns: Array) -> Self:
        """A copy with the same settings and the named columns replaced, unchecked."""
        changed = copy.copy(self)
        changed.columns, changed.index = {**self.columns, **columns}, None
        return changed


class Sample(NamedTuple):
    """What a prior family is fitted to: informative rows, and how many persons each stands for."""

    data: Data
    weights: Array

    def take(self, rows: Array | slice) -> "Sample":
        return Sample(self.data.take(rows), self.weights[rows])
