"""What any source of parts provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Data
from gmodel.data.columns import ROWS_NAMED

T = TypeVar("T")


class Part(NamedTuple):
    """Consecutive rows with their frequency weights. Parts are numbered in the rows' order."""

    number: int
    data: Data
    weights: Array

    def complete(self) -> Array:
        return ~self.data.missing() & ~np.isnan(self.weights)

    def with_calibration(self, calibration: Mapping[str, Any] | None) -> "Part":
        if calibration is None:
            return self
        return self._replace(data=self.data.with_calibration(calibration))


class Parts(ABC):
    """Rows that can be passed over any number of times, always split in the same way."""

    #: The kind of data with its settings, which makes data of the kind's columns.
    kind: "partial[Data]"
    #: The names of those columns.
    arguments: Collection[str]

    @abstractmethod
    def reduce(self, summarise: Callable[[Part], T], merge: Callable[[Sequence[T]], T]) -> T:
        """One pass. `merge` is given the summaries of neighbouring runs of parts, in order."""


@dataclass
class Stream(Parts):
    """Parts that `read` yields one after another, so that only one is held at a time."""

    kind: "partial[Data]"
    read: Callable[[], Iterable[Part]]
    arguments: Collection[str] = ()

    def reduce(self, summarise: Callable[[Part], T], merge: Callable[[Sequence[T]], T]) -> T:
        summaries = map(summarise, self.read())
        total = next(summaries)
        for summary in summaries:
            total = merge([total, summary])
        return total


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
