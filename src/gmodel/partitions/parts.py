"""What any source of parts provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Data, Sample
from gmodel.data.columns import ROWS_NAMED, RowError, read_weights

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


class Part(NamedTuple):
    """Consecutive rows with their frequency weights. Parts are numbered in the rows' order.

    `about` has their other columns by the keywords of `fit`, with "covariates" a dict of columns.
    """

    number: int
    data: Data
    weights: Array
    about: Mapping[str, Any] = {}

    @property
    def covariates(self) -> dict[str, Any]:
        return self.about.get("covariates") or {}

    @property
    def predictors(self) -> dict[str, Any]:
        return {"covariates": self.covariates or None, "groups": self.about.get("groups")}

    def total_weights(self) -> Array:
        """The frequency weights times any sampling weights."""
        if (each := self.about.get("sampling_weights")) is None:
            return self.weights
        return self.weights * read_weights(each, len(self.data), None, "sampling_weights")

    def complete(self) -> Array:
        return ~self.data.missing() & ~np.isnan(self.total_weights())

    def counted(self) -> Array:
        return Sample(self.data, self.total_weights()).is_counted()

    def with_calibration(self, calibration: Mapping[str, Any] | None) -> "Part":
        if calibration is None:
            return self
        return self._replace(data=self.data.with_calibration(calibration))

    def take(self, rows: Array) -> "Part":
        about = _by_column(lambda values: _series(values).iloc[rows], self.about)
        return Part(self.number, self.data.take(rows), self.weights[rows], about)

    @classmethod
    def joined(cls, parts: Sequence["Part"]) -> "Part":
        """End to end, sharing no memory with the rows that they were taken from."""
        _, data, weights, about = zip(*parts, strict=True)
        joined = data[0].joined(data[1:])
        return cls(0, joined, np.concatenate(weights), _by_column(_end_to_end, *about))


def _by_column(function: Callable[..., Any], *tables: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: (partial(_by_column, function) if isinstance(first, dict) else function)(
            *(table[name] for table in tables)
        )
        for name, first in tables[0].items()
        if first is not None
    }


def _series(values: Any) -> "pd.Series":
    import pandas as pd

    if isinstance(values, pd.Series):
        return values
    return pd.Series(np.asarray(values), name=getattr(values, "name", None))


def _end_to_end(*columns: "pd.Series") -> "pd.Series":
    import pandas as pd

    return pd.concat(columns, ignore_index=True)


class Parts(ABC):
    """Rows that can be passed over any number of times, always split in the same way."""

    #: The kind of data with its settings, which makes data of the kind's columns.
    kind: "partial[Data]"
    #: The names of those columns.
    arguments: Collection[str]
    #: The keywords of `fit` that each part has columns for, beside its data and weights.
    about: Collection[str]

    @abstractmethod
    def reduce(self, summarise: Callable[[Part], T], merge: Callable[[Sequence[T]], T]) -> T:
        """One pass. `merge` is given the summaries of neighbouring runs of parts, in order."""


@dataclass
class Stream(Parts):
    """Parts that `read` yields one after another, so that only one is held at a time."""

    kind: "partial[Data]"
    read: Callable[[], Generator[Part, None, None]]
    arguments: Collection[str] = ()
    about: Collection[str] = ()

    def reduce(self, summarise: Callable[[Part], T], merge: Callable[[Sequence[T]], T]) -> T:
        parts, total = self.read(), list[T]()
        for part in parts:
            try:
                total.append(summarise(part))
            except RowError as error:
                parts.throw(error)  # the reader knows where these rows are in its file
            total = [merge(total)] if len(total) > 1 else total
        return total[0]


class Missing(NamedTuple):
    """How many of the `rows` lack a value, and the positions of the `first` few."""

    rows: int
    lacking: int
    first: Array

    @classmethod
    def of(cls, complete: Array) -> "Missing":
        places = np.flatnonzero(~complete)
        return cls(len(complete), len(places), places[:ROWS_NAMED])

    @classmethod
    def merge(cls, parts: Sequence["Missing"]) -> "Missing":
        starts = np.cumsum([0, *(part.rows for part in parts)])
        first = np.concatenate([part.first + at for part, at in zip(parts, starts, strict=False)])
        return cls(int(starts[-1]), sum(part.lacking for part in parts), first[:ROWS_NAMED])

    def sentence(self, where: str) -> str:
        return (
            f"{self.lacking:,} of {self.rows:,} rows {'have' if self.lacking > 1 else 'has'} a "
            f"missing value ({where}). Such rows keep their place, with missing results."
        )
