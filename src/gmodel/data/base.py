"""What every kind of data provides."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array, frozen, robust_centre_and_sd
from gmodel.errors import InputError
from gmodel.links import IDENTITY, Link

LOG_SCALE_STEP = 0.25  # the height of a cell of similar rows, in log(scale)
GOLDEN_FRACTION = (5**0.5 - 1) / 2  # its multiples, less whole numbers, fall most evenly of any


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

    Parameters
    ----------
    columns : dict of ndarray
        What differs by row, as `read_columns` returns it.
    index : optional
        The input's pandas index, which labels the results.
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
        """Each row's log-likelihood at each value of θ.

        Parameters
        ----------
        theta : ndarray
            On the working scale, of shape (k,) or (rows, k).

        Returns
        -------
        ndarray
            A new array of shape (rows, k).
        """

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

    def replicable(self) -> Array:
        """`observed`, in as much detail as `simulate` can reproduce."""
        return self.observed()

    def reach(self, weights: Array) -> tuple[float, float] | None:
        """A working-scale range that the grid must cover although no row points to it."""
        return None

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        """New observations under the same design.

        Parameters
        ----------
        theta : ndarray
            One true value per row, on the working scale.
        rng : Generator
            The source of randomness.

        Returns
        -------
        Data
            Of the same kind as these.
        """
        raise InputError(
            f"{type(self).__name__} does not say how new data would arise, so nothing can be "
            "simulated from it. Use a kind of data that does, such as Estimates."
        )

    def notes(self) -> tuple[str, ...]:
        """Sentences about the data for a fit's summary."""
        return ()

    def note_counts(self) -> dict[str, int]:
        """Counts that `notes` reports and takes as its argument. They add up over parts."""
        return {}

    # What is known of the noise

    @property
    def is_normal(self) -> bool:
        """Whether `approximation` is the exact likelihood, and its width is known in advance."""
        return False

    def at_limit(self) -> Array | None:
        """1 for a score at a ceiling, -1 for one at a floor and otherwise 0, if there are such."""
        return None

    def likelihood_error(self) -> Array | None:
        """If the likelihood is approximate, by what share it may misjudge each row's noise."""
        return None

    def chance_below(self, cuts: Array, theta: Array) -> Array | None:
        """P(`observed` < cut) at one working-scale θ per row, shape (rows, cuts), if known."""
        return None

    @property
    def has_stated_ses(self) -> bool:
        """Whether the rows are an `estimate` and an `se` that is known only on the user's word."""
        return False

    def stated_se(self) -> Array | None:
        """Standard errors that the prior may be asked to depend on."""
        return None

    def size(self) -> Array | None:
        """Each row's trials, exposure or sample size, if that is fixed before θ is observed."""
        return None

    def error_factors(self, theta: Array) -> tuple[Array, Array] | None:
        """1 / information on the reporting scale, if it is a factor per row times one per θ."""
        return None

    def unbiased(self, weights: Array) -> tuple[Array, Array] | None:
        """Estimates, and SEs that do not follow their noise, if `approximation`'s SEs would."""
        return None

    def information(self, theta: ArrayLike) -> Array | None:
        """Each row's Fisher information at working-scale `theta`, if it varies by row and by θ."""
        return None

    def error_variance(self) -> Array | None:
        """An estimate of the error variance of each `observed` value; NaN where there is none."""
        return None

    def standardised(self, location: Array, scale: Array) -> Self | None:
        """Rows of this kind that observe (θ - location) / scale, if there are such."""
        return None

    def with_errors_times(self, factor: float) -> Self | None:
        """Rows of this kind with standard errors `factor` times as large, if there are such."""
        return None

    # Pooling like rows

    def coordinates(self) -> Coordinates | None:
        """What lets similar rows be pooled and their results interpolated; None if nothing."""
        return None

    @property
    def has_coordinates(self) -> bool:
        return self.take(slice(1)).coordinates() is not None

    @classmethod
    def can_stream(cls) -> bool:
        """Whether summaries of the rows add up over the parts of a table."""
        return cls.coordinates is not Data.coordinates

    def at(self, coordinates: Coordinates) -> Self:
        """Rows of this kind at the given coordinates."""
        raise NotImplementedError

    def pooled(self, weights: Array) -> "Sample":
        """Fewer weighted rows with the same likelihood, for a kind without coordinates."""
        return Sample(self, weights)

    # Calibration: what a row's likelihood owes to the rest of its table

    def calibrated(self, weights: Array) -> Self:
        """These rows, with whatever they learn from each other."""
        return self

    def calibration(self) -> dict[str, Any]:
        """What a saved fit must keep, as JSON, to score one new row alone. Never a row's data."""
        return {}

    def with_calibration(self, calibration: Mapping[str, Any]) -> Self:
        """These rows, read by the calibration of other rows of the same kind."""
        return self

    @classmethod
    def from_columns(cls, calibration: Mapping[str, Any], *columns: Any, **named: Any) -> "Data":
        """New rows from bare columns, read as the fitted ones were."""
        return cls(*columns, **{**calibration, **named})

    @classmethod
    def needs_digest(cls, arguments: Collection[str]) -> bool:
        """Whether a table made from these arguments must be seen whole before a row is read."""
        return False

    def digest(self, weights: Array) -> "Sample":
        """A few rows that give the same calibration, alone or joined with other digests."""
        raise NotImplementedError

    # Rows

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self):,} rows)"

    def take(self, rows: Array | slice) -> Self:
        """The chosen rows, as data of the same kind.

        Parameters
        ----------
        rows : ndarray or slice
            Their positions, or a mask.

        Returns
        -------
        Data
            Of the same kind as these.
        """
        return self.with_columns(**{name: values[rows] for name, values in self.columns.items()})

    def joined(self, others: Sequence[Self]) -> Self:
        """A copy of these rows, followed by those of `others` with the same settings."""
        tables = [data.columns for data in (self, *others)]
        return self.with_columns(
            **{name: np.concatenate([table[name] for table in tables]) for name in self.columns}
        )

    def with_columns(self, **columns: Array) -> Self:
        """A copy with the same settings and the named columns replaced, unchecked."""
        changed = copy.copy(self)
        changed.columns, changed.index = {**self.columns, **columns}, None
        return changed


class Sample(NamedTuple):
    """Rows of `data`, and the `weights` that say how many persons each stands for."""

    data: Data
    weights: Array

    def take(self, rows: Array | slice) -> "Sample":
        return Sample(self.data.take(rows), self.weights[rows])

    def where(self, chosen: Array) -> "Sample":
        """The rows of a mask, with no copy if that is all of them."""
        return self if chosen.all() else self.take(chosen)

    def is_informative(self) -> Array:
        """Which rows are complete and say something about θ, whatever their weight."""
        used = ~self.data.missing() & ~np.isnan(self.weights)
        widths = self.where(used).data.approximation()[1] if used.any() else np.empty(0)
        used[used.copy()] = np.isfinite(widths)
        return used

    def is_counted(self) -> Array:
        """Which rows bear on G: those that are informative and have a weight."""
        return self.is_informative() & (self.weights > 0)

    def informative(self) -> "Sample":
        return self.where(self.is_informative())

    def worth(self) -> float:
        """The share of its weight that the sample's evidence is worth. It is 1 if exact.

        If the noise is a share s of the scores' variance and is misjudged by e, that variance is
        off by e·s. Sampling n persons puts it off by √(2 / n). The two errors add in squares.
        """
        if (error := self.data.likelihood_error()) is None:
            return 1.0
        centre, width = self.data.approximation()
        _, sd = robust_centre_and_sd(centre, width, self.weights)
        bias = np.average(error * np.minimum(width / sd, 1) ** 2, weights=self.weights)
        return float(1 / (1 + self.weights.sum() * bias**2 / 2))

    def thin(self, persons: int) -> "Sample":
        """An even sample of at most so many persons, who stand for them all."""
        if len(self.data) <= persons:
            return self
        rows, repeats = np.unique(even_rows(self.weights, persons), return_counts=True)
        return Sample(self.data.take(rows), repeats * (self.weights.sum() / repeats.sum()))


def even_rows(weights: Array, persons: int) -> Array:
    """The rows of an even sample of persons, the same as if weighted rows were repeated."""
    if not (counted := int(np.count_nonzero(weights > 0))):
        return np.empty(0, np.intp)
    if (weights == 1).all():  # which spares a running total of millions
        return even_marks(counted, counted, persons).astype(np.intp)
    passed = np.cumsum(weights)
    return np.searchsorted(passed, even_marks(passed[-1], counted, persons))


def even_marks(total_weight: float, rows: int, most: int) -> Array:
    """The running totals of weight at which an even sample takes a person."""
    persons = max(round(total_weight), rows)  # weights that average under 1 are shares
    steps = np.arange(min(persons, most), dtype=float)
    if persons > most:  # irregular steps, which no cycle in the rows can match
        steps = np.floor((steps + steps * GOLDEN_FRACTION % 1) * (persons / most))
    return (steps + 0.5) * (total_weight / persons)
