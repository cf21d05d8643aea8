"""An adaptive test: one examinee's posterior, updated answer by answer, picks the next item."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array, frozen
from gmodel.data.base import Data
from gmodel.data.columns import tail_of
from gmodel.distribution.densities import Densities, locate
from gmodel.distribution.draws import Draws
from gmodel.distribution.known import as_distribution
from gmodel.errors import InputError, listed
from gmodel.grid.bayes import posteriors
from gmodel.irt.item_models import Bank
from gmodel.irt.item_tables import as_labels
from gmodel.irt.items import Items
from gmodel.irt.responses import Responses, peak
from gmodel.links import IDENTITY

#: Where the items' information is tabulated, in spans of their region. The steps near its middle
#: are 0.01, over which a line is good to 1e-3 for the usual slopes.
KNOTS = np.sinh(np.linspace(-3, 3, 601))


class AdaptiveTest:
    """A bank of items and a prior, prepared once for any number of examinees.

    Parameters
    ----------
    items : Items
        The bank.
    prior : Distribution, Fit or a SciPy distribution
        On the items' scale, and taken as known, as in `score`.

    Examples
    --------
    >>> import gmodel as gm
    >>> from scipy import stats
    >>> items = gm.Items({"item": ["easy", "middle", "hard"], "a": 1.5, "b": [-1.0, 0.0, 1.0]})
    >>> examinee = gm.AdaptiveTest(items, stats.norm()).start()
    >>> examinee.next_item()
    'middle'
    >>> examinee = examinee.answer("middle", 1)
    >>> examinee.next_item(), round(examinee.mean(), 2)
    ('hard', 0.53)
    """

    def __init__(self, items: Items, prior: Any) -> None:
        if not isinstance(items, Items):
            raise InputError("Give the bank as Items, as in AdaptiveTest(Items(table), prior).")
        self.items = items
        self.prior = as_distribution(getattr(prior, "prior", prior), IDENTITY)
        self._draws = Draws.of(self.prior).for_scoring()
        middle, span = items.bank.region
        self._knots = middle + span * KNOTS
        self._information = items.item_information(self._knots)

    def start(self) -> Examinee:
        """An examinee who has answered nothing, and whose posterior is the prior."""
        return Examinee(self, {})

    def __repr__(self) -> str:
        return f"AdaptiveTest({self.items!r}, {self.prior!r})"


class Examinee:
    """One person's `answers` so far, by item, and the posterior that they give.

    It comes from `AdaptiveTest.start` and never changes: `answer` returns a new one.
    """

    def __init__(self, test: AdaptiveTest, answers: dict[str, int]) -> None:
        self.test, self._answers = test, answers
        self._rows = test.items.positions(list(answers))

    @property
    def answers(self) -> Mapping[str, int]:
        return MappingProxyType(self._answers)

    def answer(self, item: Any, response: int) -> Examinee:
        """The examinee after one more answer.

        Parameters
        ----------
        item : name
            One that has not been answered.
        response : int
            Its score: 0, 1, ...

        Returns
        -------
        Examinee
            A new one; this one is unchanged.
        """
        (row,) = self._rows_of([item])
        name, size = self.test.items.names[row], self.test.items.bank.sizes[row]
        if name in self._answers:
            raise InputError(f"Item {name} has been answered. Give each item once.")
        if np.ndim(response) or response not in range(size):
            raise InputError(
                f"The response to item {name} is {response!r}. Give one from 0 to {size - 1}."
            )
        return Examinee(self.test, {**self._answers, name: int(response)})

    def information(self) -> Array:
        """Each item's information averaged over the posterior, in the order of `items.names`."""
        posterior, knots = self._posterior, self.test._knots
        points = np.append(posterior.nodes, posterior.atoms)
        mass = np.append(posterior.node_mass, posterior.atom_mass)
        (cell,), (fraction,) = locate(knots[None], np.clip(points, *knots[[0, -1]])[None])
        shares = np.bincount(cell, mass * (1 - fraction), len(knots))
        shares += np.bincount(cell + 1, mass * fraction, len(knots))
        return frozen(shares @ self.test._information)

    def next_item(self, among: ArrayLike | None = None) -> str:
        """The unanswered item with the most `information`.

        Parameters
        ----------
        among : array_like, optional
            The items that content or exposure rules allow; by default, all.

        Returns
        -------
        str
            The item's name.
        """
        names = self.test.items.names
        allowed = np.full(len(names), among is None)
        if among is not None:
            allowed[self._rows_of(among)] = True
        allowed[self._rows] = False
        if not allowed.any():
            raise InputError("No unanswered item is left to choose from. End the test sooner.")
        return names[np.where(allowed, self.information(), -1).argmax()]

    def mean(self) -> float:
        """The posterior mean, or EAP."""
        return self._moments[0]

    def std(self) -> float:
        """The posterior SD."""
        return self._moments[1]

    def sf(self, cut: float) -> float:
        """P(θ > cut), for a test that ends once a pass or a fail is clear.

        Parameters
        ----------
        cut : float
            The pass mark, on the scale of θ.

        Returns
        -------
        float
            The posterior probability.
        """
        return self._posterior.sf(np.full((1, 1), float(cut))).item()

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The posterior's central interval.

        Parameters
        ----------
        level : float
            The coverage of each interval.

        Returns
        -------
        low, high : float
            The interval's ends.
        """
        tail = tail_of(level)
        low, high = self._posterior.ppf(np.array([[tail, 1 - tail]]))[0].tolist()
        return low, high

    def responses(self) -> Responses:
        """The answers as one row of data, for `score` and every other summary."""
        row = np.full(len(self.test.items), np.nan)
        row[self._rows] = list(self._answers.values())
        return Responses(row, self.test.items)

    def __repr__(self) -> str:
        return (
            f"Examinee({len(self._answers)} answered, mean={self.mean():.4g}, sd={self.std():.4g})"
        )

    def _rows_of(self, names: ArrayLike) -> Array:
        rows = self.test.items.positions(names)
        if (rows < 0).any():
            raise InputError(f"The bank lacks {listed('item', as_labels(names)[rows < 0])}.")
        return rows

    @cached_property
    def _posterior(self) -> Densities:
        bank = self.test.items.bank
        curves = bank.curve_of[self._rows, np.array(list(self._answers.values()), dtype=np.intp)]
        return next(posteriors(_Answered(bank, curves), self.test._draws))[1]

    @cached_property
    def _moments(self) -> tuple[float, float]:
        mean, sd = self._posterior.moments()
        return mean.item(), sd.item()


class _Answered(Data):
    """One row of `Responses`, without the tables that pay off only for many persons."""

    def __init__(self, bank: Bank, curves: Array) -> None:
        self.bank, self.curves = bank, curves
        centre, width = peak(bank, lambda _, theta: self.log_likelihood(theta), curves[None])
        super().__init__({"centre": centre, "width": width})

    def log_likelihood(self, theta: Array) -> Array:
        return self.bank.log_chances(self.curves, theta.reshape(1, -1)).sum(axis=0, keepdims=True)

    def approximation(self) -> tuple[Array, Array]:
        return self.columns["centre"], self.columns["width"]
