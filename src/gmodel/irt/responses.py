"""Item responses: the exact likelihood of a test."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, vstack

from gmodel.arrays import TINY, Array, chunks, frozen, vertex
from gmodel.data.base import Data, Sample, even_rows
from gmodel.data.cells import Cells
from gmodel.errors import InputError
from gmodel.irt import response_check as checking
from gmodel.irt import response_pooling as pooling
from gmodel.irt.item_models import Bank
from gmodel.irt.item_sums import Counts, CurveSums
from gmodel.irt.items import Items
from gmodel.irt.response_tables import Answers, count_answers, read_long, read_wide

CHUNK_ROWS = 2**11
SEARCH_STEP = 0.2  # between the points where a peak is sought, in arcsinh(spans of the items)


class Responses(Data):
    """Answers to calibrated items: L(θ) = Π P(X_j = x_j | θ) over the items that were answered.

    Parameters
    ----------
    matrix : DataFrame or array_like
        One row per person and one column per item, scored 0, 1, ..., with NaN for no answer. A
        person with no answers gets the prior. Columns are matched to items by name if both have
        names, and otherwise by position. For one row per answer, see `from_long`.
    items : Items
        Their parameters, which are taken as known.
    lowest : int
        The code of each item's lowest category: 1 for Likert answers from 1 to 5. `sum_score`
        still counts that category as 0.
    check : bool
        Whether fitting or scoring stops if the answers grossly contradict the items' curves, as
        after a wrong key, D or model.

    Examples
    --------
    >>> import gmodel as gm
    >>> from scipy import stats
    >>> items = gm.Items({"a": [1.0, 1.0], "b": [-1.0, 1.0]})
    >>> gm.score(gm.Responses([[1, 1], [0, 0]], items), stats.norm()).mean().round(2)
    array([ 0.74, -0.74])
    """

    items: Items
    lowest: int
    check: bool
    _is_trusted: bool

    def __init__(self, matrix: Any, items: Items, *, lowest: int = 0, check: bool = True) -> None:
        self._set(items, lowest, check)
        self._hold(read_wide(matrix, items, self.lowest))

    @classmethod
    def from_long(
        cls,
        person: ArrayLike,
        item: ArrayLike,
        response: ArrayLike,
        items: Items,
        *,
        lowest: int = 0,
        check: bool = True,
    ) -> Self:
        """From three columns with one row per answer.

        Parameters
        ----------
        person, item, response : array_like
            Whose answer it is, to which item, and its score.
        items : Items
            As for `Responses`.
        lowest : int
            As for `Responses`.
        check : bool
            As for `Responses`.

        Returns
        -------
        Responses
            One row per person, in order of first appearance and indexed by `person`.
        """
        responses = cls.__new__(cls)
        responses._set(items, lowest, check)
        responses._hold(read_long(person, item, response, items, responses.lowest))
        return responses

    @property
    def n_answered(self) -> Array:
        """How many items each person answered."""
        return self._sum_over_answers(np.ones_like(self._bank.curves[0]))

    @property
    def sum_score(self) -> Array:
        """Each person's total, with the lowest category counted as 0."""
        return self._sum_over_answers(self._bank.curves[0])

    def log_likelihood(self, theta: Array) -> Array:
        logs = self._log_chances(self._own_counts(), theta)
        if "offset" in self.columns:
            logs += self.columns["offset"][:, None]
        return logs

    def information(self, theta: ArrayLike) -> Array:
        """Fisher's information in the items that each person answered.

        Parameters
        ----------
        theta : array_like
            Values of θ.

        Returns
        -------
        ndarray
            Of shape (rows, len(theta)).
        """
        return self._information(self._own_counts(), np.atleast_1d(np.asarray(theta, dtype=float)))

    def approximation(self) -> tuple[Array, Array]:
        return self.columns["centre"], self.columns["width"]

    def missing(self) -> Array:
        return np.zeros(len(self), dtype=bool)

    def observed(self) -> Array:
        """The weighted likelihood estimate, which maximises L(θ) √I(θ) and is always finite."""
        parts = [self.take(rows)._weighted_estimate() for rows in chunks(len(self), CHUNK_ROWS)]
        return np.where(np.isinf(self.columns["width"]), np.nan, np.concatenate([[], *parts]))

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        bank, parts = self._bank, []
        curves = len(bank.curves[0])
        item_of_curve = csr_array((np.ones(curves), (np.arange(curves), bank.curves[1])))
        for rows in chunks(len(self), CHUNK_ROWS):
            given = csr_array(self.take(rows)._own_counts() @ item_of_curve).tocoo()
            asked = rng.random(given.nnz) < given.data  # a pool met only a share of an item
            row, item = given.row[asked], given.col[asked]
            category = bank.draw(item, theta[rows][row], rng)
            parts.append(count_answers(row, item, category, given.shape[0], bank))
        return self._with_counts(_stacked(parts))

    def note_counts(self) -> dict[str, int]:
        return {"silent": int(np.isinf(self.columns["width"]).sum())}

    def notes(self, note_counts: Mapping[str, int] | None = None) -> tuple[str, ...]:
        silent = (note_counts or self.note_counts())["silent"]
        note = f"Persons with no answers, whose posterior is G itself: {silent:,}."
        unchecked = ("The answers were not checked against the items.",) * (not self.check)
        return self._notes + (note,) * bool(silent) + self.items.notes() + unchecked

    def error_variance(self) -> Array:
        score = self.observed()
        parts = (self.take(rows).information(score[rows, None]) for rows in chunks(len(self), 2048))
        return 1 / np.concatenate(list(parts))[:, 0]

    def pooled(self, weights: Array) -> Sample:
        data, weights = Sample(self, weights).take(weights > 0)

        def averaged(cells: Cells, factor: Array) -> Data:
            rows = data.columns["row"]
            return self._with_counts(pooling.average_counts(self._counts, rows, cells.cell, factor))

        return pooling.pooled(Sample(data, weights), averaged)

    def standardised(self, location: Array, scale: Array) -> Any:
        return pooling.PlacedResponses(self, location, scale, spread=1.0)

    def calibrated(self, weights: Array) -> Self:
        """These rows, once they are seen not to contradict their items."""
        if self._is_trusted:
            return self
        weights = np.where(np.isinf(self.columns["width"]), 0, np.nan_to_num(weights))
        pilot = self.take(even_rows(weights, checking.PERSONS))
        if len(pilot) >= checking.FEWEST_PERSONS:
            answers_each = pilot._own_counts().sum() / len(pilot)
            sample = self.take(checking.persons_to_check(weights, answers_each, len(self._bank)))
            names = np.array(self.items.names)[self._given]
            counts = sample._own_counts()
            checking.refuse_contradictions(self._bank, names, counts, *sample.approximation())
        return self.trusted()  # so that refits and resamples are not checked again

    def trusted(self) -> Self:
        """The same rows, with no check of them against their items still to come."""
        checked = copy.copy(self)
        checked._is_trusted = True
        return checked

    @classmethod
    def can_stream(cls) -> bool:
        return True

    def joined(self, others: Sequence[Self]) -> Self:
        rows = super().joined(others)
        rows._keep(_stacked([data._own_counts() for data in (self, *others)]))
        return rows.with_columns(row=np.arange(len(rows)))

    def calibration(self) -> dict[str, Any]:
        return {"items": self.items.to_dict(), "lowest": self.lowest, "check": self.check}

    @classmethod
    def from_columns(cls, calibration: Mapping[str, Any], *columns: Any, **named: Any) -> Data:
        if len(columns) < 2 and "items" not in named:
            named["items"] = Items(calibration["items"])
        settings = {name: value for name, value in calibration.items() if name != "items"}
        return cls(*columns, **settings | named)

    def _set(self, items: Items, lowest: int, check: bool) -> None:
        if not isinstance(items, Items):
            raise InputError(
                "Give the item parameters as Items, as in Responses(matrix, Items(table))."
            )
        if not (isinstance(lowest, Real) and float(lowest).is_integer()):
            raise InputError(f"lowest is {lowest!r}. Give one whole number, such as 1.")
        self.items, self.lowest, self.check = items, int(lowest), bool(check)
        self._is_trusted = not check
        # Pools and simulations of these rows reuse the tables of curves.
        self._sums: dict[tuple[str, bool], CurveSums] = {}

    def _hold(self, answers: Answers) -> None:
        """Subsets share `_counts`, and keep their places in it as the column "row"."""
        self._given, counts, index, self._notes = answers
        self._bank = self.items.bank.take(self._given)
        self._keep(counts)
        centre, width = np.empty((2, size := counts.shape[0]))
        for rows in chunks(size, CHUNK_ROWS):
            centre[rows], width[rows] = peak(self._bank, self._log_chances, counts[rows])
        super().__init__({"row": np.arange(size), "centre": centre, "width": width}, index)

    def _keep(self, counts: Counts) -> None:
        self._counts = counts
        persons = isinstance(counts, np.ndarray) and counts.dtype == np.uint8
        complete = bool(persons and np.count_nonzero(counts) == len(counts) * len(self._bank))
        self._log_chances, self._information = (
            self._sums.setdefault(
                (name, complete), CurveSums(self._bank, getattr(self._bank, name), complete)
            )
            for name in ("log_chances", "information")
        )

    def _with_counts(self, counts: Counts) -> Self:
        other = copy.copy(self)
        other._hold(Answers(self._given, counts))
        other._is_trusted = True  # pools and simulations follow from the items
        return other

    def _own_counts(self) -> Counts:
        rows = self.columns["row"]
        if len(rows) and (np.diff(rows) == 1).all():  # a stretch needs no copy
            return self._counts[rows[0] : rows[-1] + 1]
        is_sparse = isinstance(self._counts, csr_array)
        return self._counts[rows] if is_sparse else self._counts.take(rows, 0)

    def _sum_over_answers(self, values: Array) -> Array:
        parts = (self.take(rows)._own_counts() @ values for rows in chunks(len(self), CHUNK_ROWS))
        return frozen(np.concatenate([values[:0], *parts]))

    def _weighted_estimate(self) -> Array:
        def objective(theta: Array) -> Array:
            return (
                self.log_likelihood(theta) + np.log(np.maximum(self.information(theta), TINY)) / 2
            )

        (middle, span), end = self._bank.region, _search_axis(self._bank)[-1]
        step = SEARCH_STEP / 8
        axis = np.arange(-end, end, step)
        place = axis[0] + step * vertex(objective(middle + span * np.sinh(axis)))[0]
        nearby = place[:, None] + step / 8 * np.arange(-1, 2)
        place += step / 8 * (vertex(objective(middle + span * np.sinh(nearby)))[0] - 1)
        return middle + span * np.sinh(place)


def _stacked(parts: Sequence[Counts]) -> Counts:
    if any(isinstance(part, csr_array) for part in parts):
        return vstack(list(map(csr_array, parts)), "csr")
    return np.concatenate(parts)


def _search_axis(bank: Bank) -> Array:
    """Even steps in arcsinh((θ − middle) / span), to well past every item's thresholds."""
    steps = np.ceil(np.arcsinh(min(bank.farthest, 50) + 2.5) / SEARCH_STEP)
    return SEARCH_STEP * np.arange(-steps, steps + 1)


def peak(
    bank: Bank, log_likelihood: Callable[[Counts, Array], Array], counts: Counts
) -> tuple[Array, Array]:
    """The mode and width under a vague normal prior, which keeps perfect scores finite."""
    (middle, span), axis = bank.region, _search_axis(bank)
    logs = log_likelihood(counts, middle + span * np.sinh(axis))
    silent = logs[:, 0] + logs[:, -1] == 0
    logs -= np.sinh(axis) ** 2 / 2
    place, bend = vertex(logs)
    place = axis[0] + SEARCH_STEP * place
    centre, step = middle + span * np.sinh(place), SEARCH_STEP * span * np.cosh(place)
    width = np.minimum(step / np.sqrt(bend), span)
    # Thousands of answers make a peak too sharp to be placed from so far off.
    if len(sharp := np.flatnonzero(width < step / 10)):
        step = step[sharp] / 5
        nearby = centre[sharp, None] + step[:, None] * np.arange(-1, 2)
        place, bend = vertex(log_likelihood(counts[sharp], nearby))
        centre[sharp] += step * (place - 1)
        width[sharp] = np.minimum(step / np.sqrt(bend), 2 * width[sharp])
    return centre, np.where(silent, np.inf, width)
