"""Events in two arms, as in a trial or an A/B test."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array
from gmodel.data.base import Column, Coordinates, Data
from gmodel.data.columns import read_columns
from gmodel.data.hypergeometric import log_probability

EXACT_COUNTS = 2  # tables are pooled across different counts in a cell only from here on
# Changes that count as small in a table's two measures of shape. At a given position and width
# they alter only the likelihood's skewness and kurtosis.
BALANCE_UNIT, RARITY_UNIT = 1.5, 2.5
LARGEST_DRAWN = 30.0  # a log odds ratio at which a drawn table is at the end of its range


class TwoByTwo(Data):
    """Events in a treated and a control arm. θ is the log odds ratio.

    The likelihood is conditional on each table's total of events, which removes its baseline risk:
    P(events) ∝ C(n, events) · C(control_n, control_events) · exp(θ · events). Zero cells need no
    correction. A table with no events at all, or nothing but events, says nothing and gets the
    prior.

    Parameters
    ----------
    events, n : array_like
        The events in the treated arm, and its size.
    control_events, control_n : array_like
        The same in the control arm.

    Examples
    --------
    >>> import gmodel as gm
    >>> trials = gm.TwoByTwo([0, 2, 1, 4], 100, [3, 6, 4, 9], 100)
    >>> print(f"{gm.fit(trials, prior=gm.Gaussian()).prior.mean():.1f}")
    -1.2
    """

    events = Column()
    n = Column()
    control_events = Column()
    control_n = Column()

    def __init__(
        self, events: ArrayLike, n: ArrayLike, control_events: ArrayLike, control_n: ArrayLike
    ) -> None:
        columns = read_columns(
            events=events, n=n, control_events=control_events, control_n=control_n
        )
        for role in columns.arrays:
            columns.require_counts(role)
        remedy = "Give each arm's events and then its whole size, not its non-events."
        for count, size in ("events", "n"), ("control_events", "control_n"):
            columns.refuse(count, columns[count] > columns[size], f"exceeds {size}", remedy)
        super().__init__({k: np.rint(v) for k, v in columns.arrays.items()}, columns.index)

    @property
    def cells(self) -> tuple[Array, Array, Array, Array]:
        """a, b, c and d, whose odds ratio is ad / bc."""
        a, c = self.events, self.control_events
        return a, self.n - a, c, self.control_n - c

    def log_likelihood(self, theta: Array) -> Array:
        return log_probability(*self.cells, theta)

    def approximation(self) -> tuple[Array, Array]:
        """Woolf's estimate, with the usual ½ added to a table that has a zero."""
        a, b, c, d = self.cells
        up, down = np.minimum(b, c), np.minimum(a, d)  # how far the margins let `a` move
        half = 0.5 * (np.minimum(up, down) < 0.5)
        a, b, c, d = a + half, b + half, c + half, d + half
        width = np.where(up + down == 0, np.inf, np.sqrt(1 / a + 1 / b + 1 / c + 1 / d))
        return np.log(a * d / (b * c)), width

    def observed(self) -> Array:
        centre, width = self.approximation()
        return np.where(np.isinf(width), np.nan, centre)

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        from scipy.stats import nchypergeom_fisher

        a, b, c, d = (np.rint(cell).astype(np.int64) for cell in self.cells)
        free = np.minimum(a, d) + np.minimum(b, c) > 0
        odds = np.exp(np.clip(theta, -LARGEST_DRAWN, LARGEST_DRAWN))
        margins = [values[free] for values in (a + b + c + d, a + b, a + c, odds)]
        drawn = a.astype(float)
        drawn[free] = nchypergeom_fisher.rvs(*margins, random_state=rng)
        return self._of_cells(drawn, a + b - drawn, a + c - drawn, d - a + drawn)

    def size(self) -> Array:
        return self.n + self.control_n

    def unbiased(self, weights: Array) -> tuple[Array, Array]:
        """One step of Fisher scoring from Mantel and Haenszel's pooled log odds ratio."""
        (a, b, c, d), shares, step = self.cells, weights / self.size(), 0.05
        pooled = np.log((shares @ (a * d) + 0.5) / (shares @ (b * c) + 0.5))
        below, at, above = self.log_likelihood(pooled + step * np.arange(-1, 2)).T
        information = np.maximum((2 * at - below - above) / step**2, 1e-9)
        return pooled + (above - below) / (2 * step) / information, information**-0.5

    def error_variance(self) -> Array:
        width = self.approximation()[1]
        return np.where(np.isinf(width), np.nan, width**2)

    # The likelihood is the same if a and d change places, or b and c. So a ≤ d and b ≤ c here.

    def coordinates(self) -> Coordinates:
        a, b, c, d = self.cells
        cells = np.minimum(a, d), np.minimum(b, c), np.maximum(b, c), np.maximum(a, d)
        key = np.zeros(len(self))
        for cell in cells:  # a pooled table's fractions are not counts to keep
            is_exact = (cell < EXACT_COUNTS) & (cell == np.rint(cell))
            key = key * (EXACT_COUNTS + 1) + np.where(is_exact, cell, EXACT_COUNTS)
        a, b, c, d = (cell + 0.5 for cell in cells)
        smaller, larger = 1 / a + 1 / b, 1 / c + 1 / d
        shape = [(a - b) / (a + b) / BALANCE_UNIT, np.log(smaller / larger) / RARITY_UNIT]
        return Coordinates([np.log(a * d / (b * c)), np.log(smaller + larger) / 2, *shape], key)

    def at(self, coordinates: Coordinates) -> Self:
        (position, log_width, balance, rarity), key = coordinates
        assert key is not None
        balance = np.clip(balance * BALANCE_UNIT, -1 + 1e-6, 1 - 1e-6)
        variance, rarity = np.exp(2 * log_width), np.exp(rarity * RARITY_UNIT)
        larger = variance / (1 + rarity)
        a_to_b = (1 + balance) / (1 - balance)
        d_to_c = np.exp(position) / a_to_b
        a, d = (1 + a_to_b) / (larger * rarity), (1 + d_to_c) / larger
        exact = np.unravel_index(np.rint(key).astype(int), [EXACT_COUNTS + 1] * 4)
        a, b, c, d = (
            np.where(count < EXACT_COUNTS, count, np.maximum(cell - 0.5, 0.5))
            for count, cell in zip(exact, (a, a / a_to_b, d / d_to_c, d), strict=True)
        )
        return self._of_cells(a, b, c, d)

    def _of_cells(self, a: Array, b: Array, c: Array, d: Array) -> Self:
        return self.with_columns(events=a, n=a + b, control_events=c, control_n=c + d)
