"""The posterior that users hold: each person's distribution, and decisions about the group."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array, Seed, frozen
from gmodel.data.columns import tail_of
from gmodel.distribution.densities import Densities
from gmodel.distribution.prior import Distribution
from gmodel.distribution.scales import linear_link, true_score_link
from gmodel.errors import InputError
from gmodel.irt.items import Items
from gmodel.posterior import conflict, mode, plausible, selection, spread
from gmodel.posterior.conflict import Conflict
from gmodel.posterior.persons import Persons
from gmodel.posterior.ranks import extremes, order, ranks
from gmodel.posterior.ranks.extremes import Extreme
from gmodel.posterior.ranks.group import Group
from gmodel.posterior.ranks.order import Order
from gmodel.posterior.selection import Selection
from gmodel.posterior.spread import Decomposition
from gmodel.posterior.tails import tails

if TYPE_CHECKING:
    import pandas as pd

Result = TypeVar("Result", Conflict, Extreme, Order, Selection)


@dataclass(frozen=True)
class RowOrder:
    """Which of the input's rows are `complete`, and its pandas `index` if it had one."""

    complete: Array
    index: Any = None

    def spread(self, values: Array) -> Array:
        """Results for the complete rows, along the last axis, with NaN or False for the others."""
        if values.shape[-1] == len(self.complete):
            return values
        shape = (*values.shape[:-1], len(self.complete))
        whole = np.zeros(shape, bool) if values.dtype == bool else np.full(shape, np.nan)
        whole[..., self.complete] = values
        return whole

    def spread_fields(self, result: Result) -> Result:
        arrays = {name: v for name, v in vars(result).items() if isinstance(v, np.ndarray)}
        return replace(result, **{name: frozen(self.spread(v)) for name, v in arrays.items()})  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """The posterior of each person's true value, in input order.

    It has the methods of a frozen SciPy distribution, with one result per row. An argument
    broadcasts against the rows as in SciPy: give a scalar, one value per row, or a column of shape
    (m, 1) for a result of shape (m, rows).

    It also answers questions about the group that the rows make up. A row counts as often as its
    weight says. One with a missing value is not counted, and its results are NaN.
    """

    _persons: Persons
    _rows: RowOrder

    def __len__(self) -> int:
        return len(self._rows.complete)

    def __repr__(self) -> str:
        return f"Posterior({len(self):,} persons)"

    # Each person

    def mean(self) -> Array:
        """The posterior mean, or EAP: the estimate with the least expected squared error."""
        return frozen(self._rows.spread(self._persons.mean))

    def std(self) -> Array:
        """The posterior SD."""
        return frozen(self._rows.spread(self._persons.sd))

    def var(self) -> Array:
        """The posterior variance."""
        return self.std() ** 2

    def median(self) -> Array:
        """The posterior median: the estimate with the least expected absolute error."""
        return self.ppf(0.5)

    def mode(self) -> Array:
        """The MAP estimate: the peak of `pdf`, or an atom that outweighs the whole density."""
        return self._rows.spread(self._persons.summarise(mode.mode)[1])

    def expect(self, function: Callable[[Array], Array]) -> Array:
        """The posterior mean of function(θ).

        Parameters
        ----------
        function : callable
            A smooth function of an array of θ. For a probability, use `cdf` or `sf`.

        Returns
        -------
        ndarray
            One value per row.
        """
        found = self._persons.summarise(lambda densities: densities.moments(function)[::-1])
        return self._rows.spread(found[1])

    def pdf(self, x: ArrayLike) -> Array:
        """The density beside any atoms. With atoms alone, each is spread over its neighbourhood.

        Parameters
        ----------
        x : float or array_like
            Values of θ.

        Returns
        -------
        ndarray
            One value per row, broadcast against `x`.
        """
        return self._at(x, lambda x: self._persons.exactly_at(Densities.pdf, x))

    def pmf(self, x: ArrayLike) -> Array:
        """The probability of exactly `x`, which is 0 unless G has an atom there.

        Parameters
        ----------
        x : float or array_like
            Values of θ.

        Returns
        -------
        ndarray
            One value per row, broadcast against `x`.
        """
        return self._at(x, self._persons.pmf)

    def cdf(self, x: ArrayLike) -> Array:
        """P(θ ≤ x).

        Parameters
        ----------
        x : float or array_like
            Values of θ.

        Returns
        -------
        ndarray
            One value per row, broadcast against `x`.
        """
        return self._at(x, lambda x: tails(self._persons, x)[0])

    def sf(self, x: ArrayLike) -> Array:
        """P(θ > x), summed directly so that a tiny tail keeps its digits.

        Parameters
        ----------
        x : float or array_like
            Values of θ.

        Returns
        -------
        ndarray
            One value per row, broadcast against `x`.
        """
        return self._at(x, lambda x: tails(self._persons, x)[1])

    def ppf(self, q: ArrayLike) -> Array:
        """The quantile that has a share `q` of the posterior at or below it.

        Parameters
        ----------
        q : float or array_like
            Probabilities, from 0 to 1.

        Returns
        -------
        ndarray
            One value per row, broadcast against `q`.
        """
        return self._at(q, self._persons.quantiles)

    def isf(self, q: ArrayLike) -> Array:
        """The quantile that has a share `q` of the posterior above it.

        Parameters
        ----------
        q : float or array_like
            Probabilities, from 0 to 1.

        Returns
        -------
        ndarray
            One value per row, broadcast against `q`.
        """
        return self._at(q, lambda q: self._persons.quantiles(q, upper=True))

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The central interval of each posterior.

        Parameters
        ----------
        level : float
            The coverage of each interval.

        Returns
        -------
        low, high : ndarray
            One value per row.
        """
        tail = tail_of(level)
        low, high = self.ppf([[tail], [1 - tail]])
        return low, high

    def rvs(self, size: int | tuple[int, ...] | None = None, *, rng: Seed = None) -> Array:
        """Random true values.

        Within one draw the persons share one draw of G, so statistics of the whole group carry the
        uncertainty that they have in common.

        Parameters
        ----------
        size : int or tuple of int, optional
            How many draws.
        rng : int or Generator, optional
            A seed, or the source of randomness.

        Returns
        -------
        ndarray
            Of shape (*size, rows).
        """
        shape = () if size is None else tuple(np.atleast_1d(size))
        values = self._persons.random(int(np.prod(shape)), np.random.default_rng(rng))
        return self._rows.spread(values).reshape(*shape, len(self))

    def plausible_values(self, n: int = 1, *, rng: Seed = None) -> Array:
        """Random true values, for further analysis. Each column has the shape of G.

        The persons in a column share one draw of G, as the rules of multiple imputation require.

        Parameters
        ----------
        n : int
            How many for each person.
        rng : int or Generator, optional
            A seed, or the source of randomness.

        Returns
        -------
        ndarray
            Of shape (rows, n).
        """
        return self._rows.spread(plausible.plausible_values(self._persons, n, rng)).T

    def level_probabilities(self, cuts: ArrayLike) -> Array:
        """Each person's chance of each level.

        Parameters
        ----------
        cuts : array_like
            Increasing cut scores. A value equal to a cut has reached the level above it.

        Returns
        -------
        ndarray
            Of shape (rows, len(cuts) + 1), with the lowest level first.
        """
        return self._rows.spread(selection.level_probabilities(self._persons, cuts)).T

    def shrinkage(self) -> Array:
        """The weight that G has in each estimate: Var(θ | data) / Var(θ), on the working scale.

        It is 0 for an exact value and 1 for a row that says nothing. Under a normal G it is the
        classical se² / (se² + τ²). Data that fall between two modes of G can take it above 1.
        """
        return self._rows.spread(spread.shrinkage(self._persons))

    def conflict(self, alpha: float = 0.01) -> Conflict:
        """Flag the rows whose data lie in the outer `alpha` of what G predicts for them.

        Shrinkage wins in total, but wrongs a person who does not belong to the population.

        Parameters
        ----------
        alpha : float
            The share of ordinary persons who are flagged too.

        Returns
        -------
        Conflict
            Each row's `z`, `p_value`, and whether it is `flagged`.
        """
        return self._rows.spread_fields(conflict.conflict(self._persons, alpha))

    def columns(self, level: float = 0.95) -> dict[str, Array]:
        """What `to_frame` holds, as plain arrays.

        Parameters
        ----------
        level : float
            The coverage of each interval.

        Returns
        -------
        dict of ndarray
            The columns, by name.
        """
        low, high = self.interval(level)
        results = {"mean": self.mean(), "sd": self.std(), "low": low, "high": high}
        return {f"posterior_{name}": values for name, values in results.items()}

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Each person's mean, SD and central interval, under the input's pandas index.

        Parameters
        ----------
        level : float
            The coverage of each interval.

        Returns
        -------
        DataFrame
            `posterior_mean`, `posterior_sd`, `posterior_low` and `posterior_high`.
        """
        import pandas as pd

        return pd.DataFrame(self.columns(level), index=self._rows.index)

    # Other scales

    def rescaled(self, intercept: float, slope: float) -> Posterior:
        """The posteriors of intercept + slope · θ.

        Parameters
        ----------
        intercept, slope : float
            The new scale, such as 500 and 100.

        Returns
        -------
        Posterior
            The same persons, on the new scale.
        """
        link = linear_link(self._persons.link, intercept, slope)
        return Posterior(self._persons.with_link(link), self._rows)

    def number_correct(self, items: Items) -> Posterior:
        """The posteriors of the number-correct true score Σ E[X | θ] on the given items.

        Parameters
        ----------
        items : Items
            Calibrated on the same scale as θ.

        Returns
        -------
        Posterior
            The same persons, on the scale of raw scores.
        """
        link = true_score_link(self._persons.link, items)
        return Posterior(self._persons.with_link(link), self._rows)

    # The spread of the group

    def constrained(self) -> Array:
        """Posterior means, stretched until they vary as much as the true values (Louis 1984).

        With means m and variances v: mean(m) + (m - mean(m)) · √(1 + mean(v) / var(m)). On a
        bounded scale the line is cut off at the limits, and keeps the same mean and variance.
        """
        return self._rows.spread(spread.constrained(self._persons))

    def triple_goal(self, ties: str = "equal", *, rng: Seed = None) -> Array:
        """Estimates whose histogram and order are both right (Shen and Louis 1998).

        The person with the r-th lowest expected rank of P gets the (2r - 1) / 2P quantile of
        `group_distribution()`.

        Parameters
        ----------
        ties : {"equal", "random"}
            Persons with equal data share the score of their middle rank, or are put in a random
            order. That gives a better histogram, but unequal scores for equal answers.
        rng : int or Generator, optional
            A seed, or the source of randomness.

        Returns
        -------
        ndarray
            One score per row.
        """
        return self._rows.spread(spread.triple_goal(self._persons, ties, rng))

    def group_distribution(self) -> Distribution:
        """The distribution of these persons' true values: the mean of their posteriors.

        G describes the population that they came from. This describes the persons themselves.
        """
        return Group(self._persons).count_below.distribution(self._persons.link)

    def variance_decomposition(self) -> Decomposition:
        """Var(θ) = var(posterior means) + mean(posterior variances), for this group."""
        return spread.decomposition(self._persons)

    # Ranks

    def ranks(
        self, level: float = 0.95, *, top: int | None = None, top_share: float | None = None
    ) -> pd.DataFrame:
        """Each person's rank among the true values, where 1 is the lowest.

        Persons who tie on an atom fall in random order. A row of weight below 1 gets the rank
        that it would take on joining the group.

        Parameters
        ----------
        level : float
            The coverage of each rank's interval.
        top : int, optional
            Adds each person's chance of being among so many of the highest.
        top_share : float, optional
            The same, for a share of the group.

        Returns
        -------
        DataFrame
            `expected` and `sd`; `low` and `high`, whole ranks that hold at least `level`; and
            `percentile`, 100 (expected - ½) / P. Given `top` or `top_share`, also `p_top`.
        """
        import pandas as pd

        columns = self.rank_columns(level, top=top, top_share=top_share)
        return pd.DataFrame(columns, index=self._rows.index)

    def rank_columns(
        self, level: float = 0.95, *, top: int | None = None, top_share: float | None = None
    ) -> dict[str, Array]:
        """What `ranks` holds, as plain arrays.

        Parameters
        ----------
        level : float
            As for `ranks`.
        top : int, optional
            As for `ranks`.
        top_share : float, optional
            As for `ranks`.

        Returns
        -------
        dict of ndarray
            The columns, by name.
        """
        wanted = top is not None or top_share is not None
        chances = {"p_top": self.chance_of_top(top, share=top_share)} if wanted else {}
        found = ranks.rank_columns(self._persons, level)
        return {name: self._rows.spread(values) for name, values in found.items()} | chances

    def chance_of_top(self, k: int | None = None, *, share: float | None = None) -> Array:
        """The chance of being among the `k` highest true values, or in the highest `share`.

        Parameters
        ----------
        k : int, optional
            How many persons. Give this or `share`.
        share : float, optional
            A share of the group, from 0 to 1.

        Returns
        -------
        ndarray
            One probability per row.
        """
        return self._rows.spread(extremes.chance_of_top(self._persons, k, share, lowest=False))

    def chance_of_bottom(self, k: int | None = None, *, share: float | None = None) -> Array:
        """The chance of being among the `k` lowest true values, or in the lowest `share`.

        Parameters
        ----------
        k : int, optional
            How many persons. Give this or `share`.
        share : float, optional
            A share of the group, from 0 to 1.

        Returns
        -------
        ndarray
            One probability per row.
        """
        return self._rows.spread(extremes.chance_of_top(self._persons, k, share, lowest=True))

    def largest(self, k: int = 1) -> Extreme:
        """The posterior of the k-th largest true value, and of who holds it.

        Parameters
        ----------
        k : int
            The place from the top; 1 is the maximum.

        Returns
        -------
        Extreme
            Its distribution as `value`, and each row's chance of holding it as `holder`.
        """
        return self._rows.spread_fields(extremes.extreme(self._persons, k, smallest=False))

    def smallest(self, k: int = 1) -> Extreme:
        """The posterior of the k-th smallest true value, and of who holds it.

        Parameters
        ----------
        k : int
            The place from the bottom; 1 is the minimum.

        Returns
        -------
        Extreme
            Its distribution as `value`, and each row's chance of holding it as `holder`.
        """
        return self._rows.spread_fields(extremes.extreme(self._persons, k, smallest=True))

    def stochastic_order(self) -> Order:
        """Whether ranking by posterior mean is optimal and, if not, who moves and how far."""
        return self._rows.spread_fields(order.stochastic_order(self._persons))

    # Selection

    def select(self, cut: float, fdr: float = 0.05, *, side: str = "above") -> Selection:
        """The persons whose true value is beyond `cut`, at a false discovery rate of `fdr`.

        If G has a point mass whose place cannot be told from the cut, it is taken to lie on the
        cut, so that its persons count as null.

        Parameters
        ----------
        cut : float
            On the scale of the results.
        fdr : float
            The most that the expected share of false discoveries may be.
        side : {"above", "below", "either"}
            With "either", a discovery is false unless it is on the side where it seems to be.

        Returns
        -------
        Selection
            Who is `selected`, and each row's `lfdr`, `lfsr` and `q_value`.
        """
        return self._rows.spread_fields(selection.select(self._persons, cut, fdr, side))

    def _at(self, argument: ArrayLike, method: Callable[[Array], Array]) -> Array:
        """A method of the complete rows, at an argument that broadcasts against all the rows."""
        values = np.asarray(argument, dtype=float)
        if len(self) == 1:
            return method(values.reshape(1, -1)).reshape(values.shape or (1,))
        last = values.shape[-1] if values.ndim else 1
        if last not in (1, len(self)):
            raise InputError(
                f"Got {last:,} values for {len(self):,} persons. Give one value, one per person, "
                "or a column such as values[:, None] for every value and every person."
            )
        table = values.reshape(-1, last).T
        results = self._rows.spread(method(table if last == 1 else table[self._rows.complete]))
        return results.reshape(*values.shape[:-1], len(self))


def parts_of(posterior: Posterior) -> tuple[Persons, RowOrder]:
    """What lies behind a posterior, for the library's own checks and plots."""
    return posterior._persons, posterior._rows
