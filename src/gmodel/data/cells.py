"""Sorting rows into cells so small that the rows in one have nearly the same likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gmodel.arrays import Array, chunks
from gmodel.data.base import LOG_SCALE_STEP, Coordinates

CHUNK_ROWS = 2**15
POSITION_STEP = 0.6  # the width of a cell, in widths of its rows' likelihoods


@dataclass(frozen=True)
class Lattice:
    """Cells anchored at a row of the data, so that they follow any change of units.

    `floor` gives the least useful cell width at each position: rows far more precise than that
    would otherwise each have a cell of their own.
    """

    origin: float
    log_scale: float
    floor: Callable[[Array], Array | float]
    fineness: float = 1.0

    def locate(self, coordinates: Coordinates) -> list[Array]:
        """Whole numbers that together name each row's cell."""
        (position, log_scale, *others), key = coordinates
        layer = np.rint((log_scale - self.log_scale) * (self.fineness / LOG_SCALE_STEP))
        level = layer
        if np.any(floor := self.floor(position)):
            with np.errstate(divide="ignore"):
                least = (np.log(floor / POSITION_STEP) - self.log_scale) / LOG_SCALE_STEP
            level = np.maximum(layer, 2 * np.floor(least / 2) * self.fineness)
        width = np.exp(level * (LOG_SCALE_STEP / self.fineness) + self.log_scale)
        with np.errstate(over="ignore"):
            place = np.rint((position - self.origin) / width * (self.fineness / POSITION_STEP))
        names = [np.clip(place, -1e300, 1e300), layer]
        names += [np.rint(axis * self.fineness) for axis in others]
        names += [level - layer] if np.ndim(floor) else []
        return names if key is None else [*names, key]

    def number(self, coordinates: Coordinates) -> tuple[Array, Array]:
        """As `number_cells`, but a chunk at a time, which stays in the processor's cache."""
        if len(coordinates.axes[0]) <= CHUNK_ROWS:
            return number_cells(self.locate(coordinates))
        cell = np.empty(len(coordinates.axes[0]), dtype=np.intp)
        names, members, seen = [], [], 0
        for rows in chunks(len(cell), CHUNK_ROWS):
            located = self.locate(coordinates.take(rows))
            local, member = number_cells(located)
            cell[rows], seen = local + seen, seen + len(member)
            names.append([name[member] for name in located])
            members.append(member + rows.start)
        merged, first = number_cells(list(np.hstack(names)))
        return merged[cell], np.concatenate(members)[first]


@dataclass(frozen=True)
class Cells:
    """Weighted rows, pooled wherever they have the same names.

    `cell` is each row's cell, as 0, 1, 2, ..., and `member` is one row of each cell.
    """

    cell: Array
    member: Array
    row_weights: Array

    @classmethod
    def of(cls, names: Sequence[Array], weights: Array) -> "Cells":
        return cls(*number_cells(names), weights)

    def __len__(self) -> int:
        return len(self.member)

    @cached_property
    def weights(self) -> Array:
        """The total weight in each cell."""
        return np.bincount(self.cell, self.row_weights)

    @cached_property
    def shares(self) -> Array:
        """Each row's share of its cell."""
        return self.row_weights / self.weights[self.cell]

    def mean(self, values: Array) -> Array:
        """The weighted mean in each cell. It is exact where all the cell's rows agree."""
        first = values[self.member]
        return first + np.bincount(self.cell, self.shares * (values - first[self.cell]))

    def variance(self, values: Array) -> Array:
        return np.bincount(self.cell, self.shares * (values - self.mean(values)[self.cell]) ** 2)


def number_cells(names: Sequence[Array]) -> tuple[Array, Array]:
    """Each row's cell as 0, 1, 2, ... in the order of the names, and one row of each cell."""
    length = len(names[0])
    code, size = np.zeros(length, dtype=np.int64), 1
    for name in names:
        low, high = name.min(), name.max()
        if high - low < 2**20:
            digit, base = (name - low).astype(np.int64), int(high - low) + 1
        else:
            distinct, digit = np.unique(name, return_inverse=True)
            base = len(distinct)
        code, size = code * base + digit, size * base
        if size > 16 * length:
            distinct, code = np.unique(code, return_inverse=True)
            size = len(distinct)
    member = np.full(size, -1)
    member[code] = np.arange(length)
    occupied = member >= 0
    return (np.cumsum(occupied) - 1)[code], member[occupied]
