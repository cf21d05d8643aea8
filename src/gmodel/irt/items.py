"""Calibrated items."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array, Seed, chunks, frozen
from gmodel.data.columns import as_numbers, read_columns
from gmodel.errors import InputError, listed
from gmodel.irt.item_reading import read_bank
from gmodel.irt.item_tables import ItemTable, as_labels

if TYPE_CHECKING:
    import pandas as pd

CHUNK_CELLS = 2**18
SLOPE_ROUNDING = 0.03  # by how much an item's equal steps in slope can differ once printed


class Items:
    """Items with known parameters. Models can be mixed in one test.

    - Binary (Rasch to 4PL): P(X = 1) = g + (u − g) · logistic(D a (θ − b)).
    - Graded: P(X ≥ k) = logistic(D a (θ − b_k)).
    - Partial credit: P(X = k) ∝ exp(Σ_{j ≤ k} D a (θ − b_j)).

    Parameters
    ----------
    table : DataFrame, dict of columns, or path
        One row per item, with `a` (1 if absent), `b` or `b1, b2, ...`, and optionally `g`, `u`,
        `item` and `model`. Empty last cells mean fewer categories. Tables from mirt and TAM, and
        those with a location and steps, are read as they are.
    model : str, sequence or mapping, optional
        "grm" or "gpcm" ("pcm" for equal slopes), for all items or for each. It is needed only for
        items of several categories whose columns fit either model.
    D : float
        The scaling constant: 1.7 or 1.702 for parameters on the normal metric. A column `D` gives
        it by item.
    ignore : str or sequence of str
        Columns to leave out. A column of numbers that is not understood is otherwise refused,
        unless it plainly holds SEs, fit statistics or counts.

    Examples
    --------
    >>> import gmodel as gm
    >>> items = gm.Items({"a": [1.0, 2.0], "b": [0.0, 0.0]})
    >>> float(items.expected_score(0.0)), round(float(items.information(0.0)), 6)
    (1.0, 1.25)
    >>> items
    Items(2 items, 2PL)
    """

    def __init__(
        self,
        table: Any,
        model: str | Sequence[str] | Mapping[str, str] | None = None,
        *,
        D: float = 1.0,
        ignore: str | Sequence[str] = (),
    ) -> None:
        if isinstance(D, bool) or not 0 < D < np.inf:
            raise InputError(f"D is {D}. Give a number above 0, such as 1.7.")
        if isinstance(table, str | os.PathLike):
            from gmodel.tables.table import read_table

            table = read_table(table)
        read = ItemTable(table)
        read.ignore(ignore)
        self.bank, self._constants = read_bank(read, model, D)
        self._unused = read.unused()
        self.names: tuple[str, ...] = tuple(read.names)
        self._row = {name: i for i, name in enumerate(self.names)}
        #: Whether the table named its items. If not, they are matched by position.
        self.named = read.named

    def __len__(self) -> int:
        return len(self.bank)

    def __repr__(self) -> str:
        return f"Items({self._description()})"

    def notes(self) -> tuple[str, ...]:
        """How the table was read, for a fit's summary."""
        unused = f" Not used: {listed('column', self._unused)}." * bool(self._unused)
        return (f"The item table was read as {self._description()}.{unused}",)

    @property
    def n_categories(self) -> Array:
        return frozen(self.bank.sizes)

    @property
    def max_score(self) -> int:
        return int(self.bank.sizes.sum()) - len(self)

    def select(self, names: ArrayLike) -> Items:
        """The named items, such as one form of a bank.

        Parameters
        ----------
        names : array_like
            Those of the items to keep.

        Returns
        -------
        Items
            In the order given.
        """
        rows = self.positions(names)
        if (rows < 0).any():
            raise InputError(f"The item table lacks {listed('item', as_labels(names)[rows < 0])}.")
        return Items({key: [column[i] for i in rows] for key, column in self.to_dict().items()})

    def positions(self, names: ArrayLike) -> Array:
        """Each name's row in the table, or −1."""
        return np.array([self._row.get(name, -1) for name in as_labels(names)], dtype=np.intp)

    def probabilities(self, theta: ArrayLike) -> Array:
        """The chance of each category of each item, P(X = k | θ).

        Parameters
        ----------
        theta : array_like
            Values of θ.

        Returns
        -------
        ndarray
            Of shape (*θ, items, categories), with 0 past an item's last category.
        """
        points, (category, item) = as_numbers(theta, "theta"), self.bank.curves
        chances = np.zeros((points.size, len(self), self.bank.sizes.max()))
        logs = self.bank.log_chances(np.arange(len(item)), _finite(points).reshape(1, -1))
        chances[:, item, category] = np.exp(logs).T
        return chances.reshape(*points.shape, *chances.shape[1:])

    def expected_score(self, theta: ArrayLike) -> Any:
        """The test characteristic curve: the number-correct true score Σ E[X | θ].

        Parameters
        ----------
        theta : array_like
            Values of θ.

        Returns
        -------
        float or ndarray
            Shaped like `theta`.
        """
        category = self.bank.curves[0]
        curves = np.flatnonzero(category)
        return self._total(
            lambda at: category[curves] @ np.exp(self.bank.log_chances(curves, at)), theta
        )

    def information(self, theta: ArrayLike) -> Any:
        """The test information at θ.

        Parameters
        ----------
        theta : array_like
            Values of θ.

        Returns
        -------
        float or ndarray
            Shaped like `theta`.
        """
        one_curve_each = np.arange(len(self))
        return self._total(lambda at: self.bank.information(one_curve_each, at).sum(axis=0), theta)

    def item_information(self, theta: ArrayLike) -> Array:
        """Each item's Fisher information at θ.

        Parameters
        ----------
        theta : array_like
            Values of θ.

        Returns
        -------
        ndarray
            Of shape (*θ, items).
        """
        points = as_numbers(theta, "theta")
        values = self.bank.information(np.arange(len(self)), _finite(points).reshape(1, -1))
        return values.T.reshape(*points.shape, len(self))

    def simulate(self, theta: ArrayLike, *, rng: Seed = None) -> Array:
        """Simulated answers of persons with the given true values.

        Parameters
        ----------
        theta : array_like
            One true value per person.
        rng : int or Generator, optional
            A seed, or the source of randomness.

        Returns
        -------
        ndarray
            Of shape (persons, items).
        """
        columns, generator = read_columns(theta=theta), np.random.default_rng(rng)
        values = columns["theta"]
        columns.refuse("theta", ~np.isfinite(values), "is not finite", "Give finite true values.")
        answers = np.empty((len(values), len(self)), dtype=np.int8)
        for rows in chunks(len(values), 1 + CHUNK_CELLS // len(self)):
            item, at = np.meshgrid(np.arange(len(self)), values[rows])
            answers[rows] = self.bank.draw(item.ravel(), at.ravel(), generator).reshape(at.shape)
        return answers

    def to_dict(self) -> dict[str, list]:
        """The items as JSON columns that `Items` reads back: slopes and intercepts, with D = 1."""
        bank = self.bank
        numbers = {"a": bank.slope, "g": bank.lower, "u": bank.upper}
        for k, (scoring, intercept) in enumerate(
            zip(bank.scoring.T, bank.intercepts.T, strict=True)
        ):
            numbers[f"ak{k}"] = np.where(bank.graded, np.nan, scoring)
            numbers[f"d{k}"] = np.where(bank.graded & (k == 0), np.nan, intercept)
        return {
            "item" if self.named else "": list(self.names),
            "model": self._models().tolist(),
        } | {
            key: np.where(np.isnan(values), np.array(None), values).tolist()
            for key, values in numbers.items()
            if not np.isnan(values).all()
        }

    def to_frame(self) -> pd.DataFrame:
        """The items as they were understood, in the columns of `to_dict`."""
        import pandas as pd

        return pd.DataFrame(self.to_dict())

    def _models(self) -> Array:
        bank = self.bank
        conditions = [~bank.graded, bank.sizes > 2, bank.upper < 1, bank.lower > 0]
        return np.select(conditions, ["gpcm", "grm", "4pl", "3pl"], "2pl")

    def _description(self) -> str:
        bank, models = self.bank, np.char.upper(self._models()).astype(object)
        rates = bank.slope[:, None] * np.where(bank.graded[:, None], 1, np.diff(bank.scoring))
        models[np.nanmax(rates, axis=1) - np.nanmin(rates, axis=1) > SLOPE_ROUNDING] = "nominal"
        if np.allclose(rates[:, 0], self._constants):
            models[models == "2PL"], models[models == "GPCM"] = "Rasch", "PCM"
        counts = Counter(models).most_common()
        parts = [f"{model} ({count:,})" if len(counts) > 1 else model for model, count in counts]
        if (constants := np.unique(self._constants)).tolist() != [1]:
            parts.append(f"D = {constants[0]:g}" if len(constants) == 1 else "D by item")
        return ", ".join([f"{len(self):,} item{'s' * (len(self) > 1)}", *parts])

    def _total(self, function: Any, theta: ArrayLike) -> Any:
        points = as_numbers(theta, "theta")
        flat, total = _finite(points).ravel(), np.empty(points.size)
        for part in chunks(points.size, 1 + CHUNK_CELLS // len(self)):
            with np.errstate(invalid="ignore"):  # a missing θ gives a missing result
                total[part] = function(flat[None, part])
        return total.reshape(points.shape)[()]


def _finite(theta: Array) -> Array:
    return np.clip(theta, -1e100, 1e100)
