"""Sums of item curves over each person's answers, by the cheapest route."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from gmodel.arrays import Array, chunks
from gmodel.irt.item_models import Bank

#: How often each row met each curve, (rows, curves): 0 or 1 for a person, a share for a pool.
Counts: TypeAlias = Array | csr_array

LARGEST_TABLE = 2**24  # cells
CHUNK_CELLS = 2**19
TABLES_KEPT = 4
KNOT_STEP = 0.1  # in logits of the steepest item, which makes a cubic good to 3e-7 an answer
KNOT_REACH = 5.0  # sinh(5) = 74 spans of the items' region


class CurveSums:
    """Σ over curves c of counts[row, c] · function(c, θ).

    At shared θ this is one matrix product. At each row's own θ it is the same product on fine
    knots, interpolated; or else a sum answer by answer, if answers are few or the table too large.
    `complete` promises that every row answered every item, which halves the product.
    """

    def __init__(
        self, bank: Bank, function: Callable[[Array, Array], Array], complete: bool = False
    ) -> None:
        self.bank, self.function, self.complete = bank, function, complete
        self.curves = np.arange(len(bank.curves[0]))
        self._tables: dict[bytes, Array] = {}

    def __call__(self, counts: Counts, theta: Array) -> Array:
        theta = np.asarray(theta, dtype=float)
        if not (theta.size and counts.shape[0]):
            return np.zeros((counts.shape[0], theta.shape[-1]))
        if theta.ndim == 1 and len(self.curves) * len(theta) <= LARGEST_TABLE:
            return self._product(counts, self._table(theta))
        theta = np.broadcast_to(theta, (counts.shape[0], theta.shape[-1]))
        answers = counts.nnz if isinstance(counts, csr_array) else np.count_nonzero(counts)
        table_size = len(self.curves) * (2 * self._last_knot + 1)
        cost = answers * theta.shape[1]
        worthwhile = cost > max(table_size / 20, 2 * theta.size, len(theta) * self._last_knot / 25)
        if worthwhile and table_size <= LARGEST_TABLE:
            return self._interpolated(counts, theta)
        return self._answer_by_answer(counts, theta)

    def _table(self, theta: Array) -> Array:
        """The curves at `theta`, kept because each chunk of rows asks for the same points."""
        table = self._tables.get(key := theta.tobytes())
        if table is None:
            table = self._tabulate(theta)
            kept = list(self._tables.items())[1 - TABLES_KEPT :]
            self._tables = dict([*kept, (key, table)])
        return table

    def _tabulate(self, theta: Array) -> Array:
        table = self.function(self.curves, theta[None])
        if not self.complete:
            return table
        # The total with every answer in category 0, then what each other category adds to it.
        lowest, others = np.split(table, [len(self.bank)])
        return np.vstack([lowest.sum(axis=0), others - lowest[self.bank.curves[1][len(lowest) :]]])

    def _product(self, counts: Counts, table: Array) -> Array:
        if isinstance(counts, csr_array):
            return counts @ table
        total = np.empty((len(counts), table.shape[1]))
        for rows in chunks(len(counts), 1 + CHUNK_CELLS // len(table)):
            factors = counts[rows, -len(table) :].astype(float)
            if self.complete:
                factors[:, 0] = 1
            np.matmul(factors, table, out=total[rows])
        return total

    def _answer_by_answer(self, counts: Counts, theta: Array) -> Array:
        answers = csr_array(counts).tocoo()
        total = np.zeros(theta.shape)
        for chunk in chunks(answers.nnz, 1 + CHUNK_CELLS // theta.shape[1]):
            row = answers.row[chunk]
            values = self.function(answers.col[chunk], theta[row]) * answers.data[chunk, None]
            starts = np.flatnonzero(np.diff(row, prepend=-1))
            total[row[starts]] += np.add.reduceat(values, starts)
        return total

    @cached_property
    def _last_knot(self) -> int:
        """Knots −n to n are even in arcsinh((θ − middle) / span), as the curves straighten out."""
        middle, span = self.bank.region
        farthest = np.nanmax(np.abs(self.bank.thresholds - middle), axis=1)
        rate = np.max(self.bank.steepness * np.hypot(span, farthest), initial=5.0)
        return int(KNOT_REACH * rate / KNOT_STEP)

    @cached_property
    def _knot_table(self) -> Array:
        middle, span = self.bank.region
        axis = np.linspace(-KNOT_REACH, KNOT_REACH, 2 * self._last_knot + 1)
        return self._tabulate(middle + span * np.sinh(axis))

    def _interpolated(self, counts: Counts, theta: Array) -> Array:
        (middle, span), last = self.bank.region, 2 * self._last_knot
        total = np.empty(theta.shape)
        for rows in chunks(len(theta), 1 + CHUNK_CELLS // 4 // max(last, theta.shape[1])):
            place = np.arcsinh((theta[rows] - middle) / span)
            place *= self._last_knot / KNOT_REACH
            place += self._last_knot
            is_within = (place >= 1) & (place <= last - 2)
            if len(beyond := rows.start + np.flatnonzero(~is_within.all(axis=1))):
                place[~is_within] = self._last_knot
            low, high = int(place.min()) - 1, int(place.max()) + 3
            at_knots = self._product(counts[rows], self._knot_table[:, low:high])
            total[rows] = _cubic(at_knots, place - low)
            if len(beyond):
                total[beyond] = self._answer_by_answer(counts[beyond], theta[beyond])
        return total


def _cubic(values: Array, place: Array) -> Array:
    """Row by row, the cubic through the four `values` around each fractional `place`."""
    cell = place.astype(np.intp)
    t = place - cell
    cell += values.shape[1] * np.arange(len(values))[:, None]
    before, left, right, after = (values.ravel().take(cell + shift) for shift in range(-1, 3))
    bend = (before - 2 * left + right) * (2 - t) + (left - 2 * right + after) * (1 + t)
    return left + t * (right - left + (t - 1) / 6 * bend)
