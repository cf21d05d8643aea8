"""Dask columns as data. Dask schedules the work, and recomputes whatever a lost worker held."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np

from gmodel.data.base import Data
from gmodel.data.columns import RowError, read_weights, shared_index
from gmodel.errors import InputError
from gmodel.partitions import is_partitioned
from gmodel.partitions.parts import Part, Parts, T

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

MERGED_AT_ONCE = 16
SETTINGS = ("scoring_prior", "limits", "items")  # any other list of values is a column


class Partitioned:
    """Any kind of data whose columns are Dask series or arrays. Nothing is computed yet.

    For bare estimates, `fit(estimate, se)` takes Dask columns directly.

    Parameters
    ----------
    kind : type
        Such as `Binomial` or `Scores`.
    *columns, **named
        The arguments of `kind`. The columns must be partitioned alike, as those of one table are.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import gmodel as gm
    >>> players = dd.from_pandas(gm.datasets.baseball(), npartitions=3)
    >>> gm.Partitioned(gm.Binomial, players["hits"], trials=45)
    Partitioned(Binomial, 3 partitions)
    """

    def __init__(self, kind: type[Data], /, *columns: Any, **named: Any) -> None:
        if not (isinstance(kind, type) and issubclass(kind, Data)):
            raise InputError("Name the kind of data first, as in Partitioned(Binomial, hits, 45).")
        try:
            arguments = inspect.signature(kind).bind(*columns, **named).arguments
        except TypeError as error:
            raise InputError(f"These are not the arguments of {kind.__name__}: {error}.") from None
        self.columns = {name: v for name, v in arguments.items() if is_partitioned(v)}
        fixed = {name: v for name, v in arguments.items() if name not in self.columns}
        for name, value in fixed.items():
            if name not in SETTINGS and np.ndim(value):
                raise _in_memory(name)
        if not self.columns:
            raise InputError(f"No column is a Dask collection. Use {kind.__name__}(...) itself.")
        self.kind = partial(kind, **fixed)

    @property
    def npartitions(self) -> int:
        return next(iter(self.columns.values())).npartitions

    def __repr__(self) -> str:
        return f"Partitioned({self.kind.func.__name__}, {self.npartitions:,} partitions)"


@dataclass(frozen=True)
class Reading:
    """How a worker makes a `Part` of one partition of each column."""

    kind: "partial[Data]"
    names: tuple[str, ...]
    weights: Any = None  # one number for all rows, unless a column has that name

    def part(self, number: int, pieces: Sequence[Any]) -> Part:
        columns = dict(zip(self.names, pieces, strict=True))
        with _in_partition(number):
            index = shared_index(columns)
            weights = columns.pop("weights", self.weights)
            data = self.kind(**columns)
            return Part(number, data, read_weights(weights, len(data), index))


class Partitions(Parts):
    """The parts of `Partitioned` data, and of their weights."""

    def __init__(self, data: Partitioned, weights: Any = None) -> None:
        if not is_partitioned(weights) and np.ndim(weights):
            raise _in_memory("weights")
        extra = {"weights": weights} if is_partitioned(weights) else {}
        columns = _partitioned_alike({**data.columns, **extra})
        self.kind, self.arguments = data.kind, tuple(data.columns)
        self._columns = list(columns.values())
        self._reading = Reading(data.kind, tuple(columns), None if extra else weights)

    def reduce(self, summarise: Callable[[Part], T], merge: Callable[[Sequence[T]], T]) -> T:
        import dask
        import pandas as pd

        boxed = self.map(partial(_boxed, summarise), pd.Series(dtype=object))
        level = [dask.delayed(_unboxed)(box) for box in boxed.to_delayed()]
        while len(level) > 1:
            runs = range(0, len(level), MERGED_AT_ONCE)
            level = [
                dask.delayed(_merged)(_Sealed(merge), level[i : i + MERGED_AT_ONCE]) for i in runs
            ]
        return level[0].compute().value

    def map(self, function: Callable[[Part], Any], meta: Any) -> "dd.DataFrame":
        """A lazy collection of `function(part)`, each a pandas object like `meta`."""
        import dask.dataframe as dd

        # Rows are paired by their place. Aligning them by index would shuffle them silently.
        return dd.map_partitions(
            _Task(self._reading, function), *self._columns, meta=meta, align_dataframes=False
        )

    def gathered(self) -> Part:
        """All the rows and their weights, in memory."""
        import dask

        return self._reading.part(0, dask.compute(*self._columns))

    @property
    def count(self) -> int:
        return self._columns[0].npartitions

    @property
    def empty_index(self) -> "pd.Index":
        return self._columns[0]._meta.index


@dataclass(frozen=True, eq=False)
class _Task:
    reading: Reading
    function: Callable[[Part], Any]
    token: str = field(default_factory=lambda: uuid4().hex)

    def __dask_tokenize__(self) -> str:
        return self.token  # or else Dask would hash a whole fit to name the task

    def __call__(self, *pieces: Any, partition_info: Mapping[str, Any] | None = None) -> Any:
        number = partition_info["number"] if partition_info else 0
        return self.function(self.reading.part(number, pieces))


class _Sealed:
    """Keeps Dask from taking a summary's tuples and dataclasses apart in search of tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _boxed(summarise: Callable[[Part], Any], part: Part) -> "pd.Series":
    import pandas as pd

    return pd.Series([_Sealed(summarise(part))])


def _unboxed(box: "pd.Series") -> _Sealed:
    return box.iloc[0]


def _merged(merge: _Sealed, summaries: Sequence[_Sealed]) -> _Sealed:
    return _Sealed(merge.value([summary.value for summary in summaries]))


def _partitioned_alike(columns: Mapping[str, Any]) -> dict[str, Any]:
    import dask.dataframe as dd

    arrays = [column for column in columns.values() if hasattr(column, "chunks")]
    frames = [column for column in columns.values() if not hasattr(column, "chunks")]

    def as_frame(column: Any) -> Any:
        if not hasattr(column, "chunks"):
            return column
        if not np.isnan(len_ := column.shape[0]) and len_ == arrays[0].shape[0]:
            column = column.rechunk({0: arrays[0].chunks[0]})
        beside = frames and frames[0].npartitions == column.numblocks[0]
        return dd.from_dask_array(column, index=frames[0].index if beside else None)

    converted = {name: as_frame(column) for name, column in columns.items()}
    if len({column.npartitions for column in converted.values()}) > 1:
        listed = ", ".join(f"{name} has {c.npartitions:,}" for name, c in converted.items())
        raise InputError(
            f"The columns differ in their partitions: {listed}. Take them from one Dask table."
        )
    return converted


@contextmanager
def _in_partition(number: int) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        raise InputError(f"In partition {number}, {error}") from None


def _in_memory(name: str) -> InputError:
    return InputError(
        f"{name} is held in memory, but the other columns are Dask's. Make it a column of the same "
        "Dask table, or give one number for all rows."
    )
