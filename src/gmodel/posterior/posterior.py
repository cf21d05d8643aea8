"""The posterior that users hold: each person's distribution, and decisions about the group."""

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from gmodel.arrays import Array, Seed
from gmodel.distribution import scales
from gmodel.distribution.prior import Distribution
from gmodel.posterior import conflict, mode, plausible, selection, spread
from gmodel.posterior.conflict import Conflict
from gmodel.posterior.marginals import Marginals
from gmodel.posterior.ranks import extremes, order, ranks
from gmodel.posterior.ranks.extremes import Extreme
from gmodel.posterior.ranks.group import Group
from gmodel.posterior.ranks.order import Order
from gmodel.posterior.selection import Selection
from gmodel.posterior.spread import Decomposition

if TYPE_CHECKING:
    import pandas as pd


class Posterior(Marginals):
    """The posterior of each person's true value, in input order.

    It has the methods of a frozen SciPy distribution, with one result per row, and answers
    questions about the group that the rows make up. A row counts as often as its weight says. One
    with a missing value is not counted, and its results are NaN.
    """

    rescaled = scales.rescaled
    number_correct = scales.number_correct

    # Each person

    def mode(self) -> Array:
        """The MAP estimate: the peak of `pdf`, or an atom that outweighs the whole density."""
        return self.summarise(mode.mode)[1]

    def level_probabilities(self, cuts: ArrayLike) -> Array:
        """The chance of each level, shape (persons, len(cuts) + 1).

        The lowest level comes first. A value equal to a cut has reached the level above it.
        """
        return selection.level_probabilities(self, cuts)

    def plausible_values(self, n: int = 1, *, rng: Seed = None) -> Array:
        """Random true values, shape (persons, n). Each column has the shape of G.

        The persons in a column share one draw of G, as the rules of multiple imputation require.
        """
        return plausible.plausible_values(self, n, rng)

    def shrinkage(self) -> Array:
        """The weight that G has in each estimate: Var(θ | data) / Var(θ), on the working scale.

        It is 0 for an exact value and 1 for a row that says nothing. Under a normal G it is the
        classical se² / (se² + τ²). Data that fall between two modes of G can take it above 1.
        """
        return spread.shrinkage(self)

    def conflict(self, alpha: float = 0.01) -> Conflict:
        """Flag the rows whose data lie in the outer `alpha` of what G predicts for them.

        Shrinkage wins in total, but wrongs a person who does not belong to the population. A
        share `alpha` of ordinary persons is flagged too.
        """
        return conflict.conflict(self, alpha)

    # The spread of the group

    def constrained(self) -> Array:
        """Posterior means, stretched until they vary as much as the true values (Louis 1984).

        With means m and variances v: mean(m) + (m - mean(m)) · √(1 + mean(v) / var(m)). On a
        bounded scale the line is cut off at the limits, and keeps the same mean and variance.
        """
        return spread.constrained(self)

    def triple_goal(self, ties: str = "equal", *, rng: Seed = None) -> Array:
        """Estimates whose histogram and order are both right (Shen and Louis 1998).

        The person with the r-th lowest expected rank of P gets the (2r - 1) / 2P quantile of
        `group_distribution()`.

        Parameters
        ----------
        ties : {"equal", "random"}
            Persons with equal data share the score of their middle rank, or are put in a random
            order. That gives a better histogram, but unequal scores for equal answers.
        """
        return spread.triple_goal(self, ties, rng)

    def group_distribution(self) -> Distribution:
        """The distribution of these persons' true values: the mean of their posteriors.

        G describes the population that they came from. This describes the persons themselves.
        """
        group = Group(self)
        return group.tally.distribution(group.link)

    def variance_decomposition(self) -> Decomposition:
        """Var(θ) = var(posterior means) + mean(posterior variances), for this group."""
        return spread.decomposition(self)

    # Ranks

    def ranks(
        self, level: float = 0.95, *, top: int | None = None, top_share: float | None = None
    ) -> "pd.DataFrame":
        """Each person's rank among the true values, where 1 is the lowest.

        Persons who tie on an atom fall in random order. A row of weight below 1 gets the rank
        that it would take on joining the group.

        Returns
        -------
        DataFrame
            `expected` and `sd`; `low` and `high`, whole ranks that hold at least `level`; and
            `percentile`, 100 (expected - ½) / P. Given `top` or `top_share`, also `p_top`.
        """
        import pandas as pd

        columns = self.rank_columns(level, top=top, top_share=top_share)
        return pd.DataFrame(columns, index=self.index)

    def rank_columns(
        self, level: float = 0.95, *, top: int | None = None, top_share: float | None = None
    ) -> dict[str, Array]:
        """What `ranks` holds, as plain arrays."""
        wanted = top is not None or top_share is not None
        chances = {"p_top": self.chance_of_top(top, share=top_share)} if wanted else {}
        return ranks.rank_columns(self, level) | chances

    def chance_of_top(self, k: int | None = None, *, share: float | None = None) -> Array:
        """The chance of being among the `k` highest true values, or in the highest `share`."""
        return extremes.chance_of_top(self, k, share, lowest=False)

    def chance_of_bottom(self, k: int | None = None, *, share: float | None = None) -> Array:
        """The chance of being among the `k` lowest true values, or in the lowest `share`."""
        return extremes.chance_of_top(self, k, share, lowest=True)

    def largest(self, k: int = 1) -> Extreme:
        """The posterior of the k-th largest true value, and of who holds it."""
        return extremes.extreme(self, k, smallest=False)

    def smallest(self, k: int = 1) -> Extreme:
        """The posterior of the k-th smallest true value, and of who holds it."""
        return extremes.extreme(self, k, smallest=True)

    def stochastic_order(self) -> Order:
        """Whether ranking by posterior mean is optimal and, if not, who moves and how far."""
        return order.stochastic_order(self)

    # Selection

    def select(self, cut: float, fdr: float = 0.05, *, side: str = "above") -> Selection:
        """The persons whose true value is beyond `cut`, at a false discovery rate of `fdr`.

        Parameters
        ----------
        side : {"above", "below", "either"}
            With "either", a discovery is false unless it is on the side where it seems to be.
        """
        return selection.select(self, cut, fdr, side)
