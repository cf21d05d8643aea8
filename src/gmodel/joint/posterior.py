"""The joint posterior that users hold."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gmodel.arrays import TINY, Array, Seed, chunks, frozen
from gmodel.data.columns import tail_of
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.joint import growth, marginals
from gmodel.joint.battery import BLOCK, Standardised
from gmodel.joint.bayes import Posteriors
from gmodel.joint.model import JointFitted, JointRows
from gmodel.joint.normals import Normals
from gmodel.joint.uncertainty import DRAWS
from gmodel.posterior.persons import Persons
from gmodel.posterior.plausible import MOST_VALUES
from gmodel.posterior.posterior import Posterior, RowOrder
from gmodel.posterior.tabulated import Tabulated
from gmodel.threads import on_threads

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

# The uncertainty in G adds a share of about 20 / persons to a posterior variance, so ever fewer
# draws measure it well enough: 64 up to 500 persons, 2 at 16,000, and none past that.
MOST_DRAWS, DRAWS_TIMES_PERSONS = 64, 32_000
#: Fewer outliers than this are no group to borrow from. They are scored by the heavy tail.
FEWEST_IN_A_GROUP = 10


@dataclass(frozen=True, eq=False, repr=False)
class JointPosterior:
    """The posterior of each person's true values, in input order.

    `post["algebra"]` is one value's `Posterior`, with its intervals, ranks and levels. Means are
    those under the estimated G. SDs and intervals also carry the uncertainty in G.
    """

    _fit: JointFitted
    _rows: JointRows
    _plug_in: bool = False
    _margins: dict[int, Posterior] = field(default_factory=dict)

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The names of the true values, in the order of the arrays' last axes."""
        return self._fit.traits.names

    def __len__(self) -> int:
        return len(self._rows.complete)

    def __repr__(self) -> str:
        return f"JointPosterior({len(self):,} persons; {', '.join(map(str, self.names))})"

    def mean(self) -> Array:
        """The posterior means, shape (rows, d)."""
        return self._mean

    def cov(self) -> Array:
        """The posterior covariances, shape (rows, d, d)."""
        return frozen(self._order.spread(self._cov).transpose(2, 0, 1))

    def std(self) -> Array:
        """The posterior SDs, shape (rows, d)."""
        return np.sqrt(np.diagonal(self.cov(), axis1=1, axis2=2))

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Each value's central interval.

        Parameters
        ----------
        level : float
            The coverage of each interval.

        Returns
        -------
        low, high : ndarray
            Each of shape (rows, d).
        """
        _, _, low, high = self._summaries(level)
        return low.T, high.T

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
        found = list(zip(("mean", "sd", "low", "high"), self._summaries(level), strict=True))
        return {f"{name}_{what}": v[j] for j, name in enumerate(self.names) for what, v in found}

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Each person's means, SDs and central intervals.

        Parameters
        ----------
        level : float
            The coverage of each interval.

        Returns
        -------
        DataFrame
            For each value the columns `<name>_mean`, `_sd`, `_low` and `_high`.
        """
        import pandas as pd

        return pd.DataFrame(self.columns(level), index=self._order.index)

    def __getitem__(self, name: Any) -> Posterior:
        j = self._fit.traits.position(name)
        if j not in self._margins:
            observed = self._observed(np.eye(len(self.names))[j])
            tables = self._with_covs(partial(self._margin, j))
            self._margins[j] = self._as_posterior(self._fit.prior[name], tables, observed=observed)
        return self._margins[j]

    def combine(self, weights: Mapping[Any, float]) -> Posterior:
        """The posterior of a weighted sum of the values, on their reporting scales.

        Parameters
        ----------
        weights : dict
            The weight of each value by name. `{"post": 1, "pre": -1}` is the true gain.

        Returns
        -------
        Posterior
            One for each row, in input order.
        """
        vector = self._fit.traits.coefficients(weights)
        if np.count_nonzero(vector) == 1 and vector.sum() == 1:
            return self[self.names[int(vector.argmax())]]

        def table(block: Posteriors, cov: Array) -> dict[str, Array]:
            columns = marginals.tabulate(
                marginals.of_sum(block, vector), _ratio(vector, block, cov)
            )
            return columns | {"mean": vector @ block.mean, "sd": _sd(vector, cov)}

        prior, tables = self._fit.prior.combine(weights), self._with_covs(table)
        return self._as_posterior(prior, tables, observed=self._observed(vector))

    def growth_percentile(self, value: Any, *, given: Any) -> Posterior:
        """The posterior of each person's true growth percentile, from 0 to 100.

        That is the rank of their true `value` among persons with the same true values of `given`.
        Its `mean()` is the estimate. Unlike a percentile from observed scores, it is not raised
        by a high true start.

        Parameters
        ----------
        value : name
            The later value.
        given : name or list of names
            The earlier ones.

        Returns
        -------
        Posterior
            One for each row, in input order.
        """
        traits = self._fit.traits
        earlier = given if isinstance(given, list | tuple) and given not in self.names else [given]
        values = [traits.position(name) for name in (*earlier, value)]
        if len(set(values)) < max(len(values), 2):
            raise InputError('Name different values, as in growth_percentile("post", given="pre").')
        # The percentile is about as uncertain as the residual from the regression on `given`.
        vector, spread = np.zeros(len(traits)), self._fit.bulk.cov()[np.ix_(values, values)]
        vector[values] = np.append(-np.linalg.lstsq(spread[:-1, :-1], spread[:-1, -1])[0], 1)
        prior = self._prior()

        def table(block: Posteriors, cov: Array) -> dict[str, Array]:
            pieces = growth.of_percentile(block, prior, values)
            return marginals.tabulate(pieces, _ratio(vector, block, cov))

        return self._as_posterior(growth.UNIFORM, self._with_covs(table))

    def plausible_values(self, n: int = 1, *, rng: Seed = None) -> Array:
        """Random true values. Each set `[:, :, i]` has the joint shape of G.

        A person's values are drawn together. The persons in one set share one draw of G, as the
        rules of multiple imputation require.

        Parameters
        ----------
        n : int
            How many sets.
        rng : int or Generator, optional
            A seed, or the source of randomness.

        Returns
        -------
        ndarray
            Of shape (rows, d, n).
        """
        most, generator = MOST_VALUES // (len(self) * len(self.names)), np.random.default_rng(rng)
        if not isinstance(n, Integral) or not 1 <= n <= most:
            raise InputError(f"n is {n}. Give a whole number of draws from 1 to {most:,}.")
        members, values = self._fit.members, np.empty((n, len(self.names), len(self._data)))
        for column in values:
            prior = self._prior()
            if not self._plug_in:
                member = members[generator.choice(len(members), p=[m.share for m in members])]
                prior = self._prior([(1.0, member.draws[generator.integers(DRAWS)])])
            for rows in chunks(len(self._data), BLOCK):
                column[:, rows] = Posteriors.of(self._data.take(rows), prior).random(generator)
        return self._order.spread(values).T

    @cached_property
    def _order(self) -> RowOrder:
        return RowOrder(self._rows.complete, self._rows.battery.index)

    @cached_property
    def _data(self) -> Standardised:
        data, complete = Standardised(self._rows.battery, self._fit.traits), self._rows.complete
        return data if complete.all() else data.take(complete)

    def _prior(
        self, bulk: list[tuple[float, Normals]] | None = None
    ) -> list[tuple[float, Normals]]:
        """The parts of G that persons are scored with."""
        bulk, far = bulk or list(self._fit.bulk.parts), self._fit.outlying
        if far is None or far.persons < FEWEST_IN_A_GROUP:
            return bulk
        return [*((share * (1 - far.share), g) for share, g in bulk), (far.share, far.normals)]

    @cached_property
    def _draws(self) -> list[list[Normals]]:
        pairs = (
            0 if self._plug_in else int(min(MOST_DRAWS, DRAWS_TIMES_PERSONS / self._fit.size) / 2)
        )
        return [[member.draws[r] for member in self._fit.members] for r in range(2 * pairs)]

    def _each(self, result: Callable[[slice, Posteriors], T]) -> Iterator[T]:
        """For each block of rows."""
        data, prior = self._data, self._prior()
        return on_threads(
            lambda rows: result(rows, Posteriors.of(data.take(rows), prior)),
            chunks(len(data), BLOCK),
        )

    def _with_covs(self, result: Callable[[Posteriors, Array], T]) -> Iterator[T]:
        """The same, given covariances that carry the uncertainty in G."""
        if not self._draws:
            return self._each(lambda _, block: result(block, block.cov))
        cov = self._cov
        return self._each(lambda rows, block: result(block, cov[..., rows]))

    def _collected(self, result: Callable[[Posteriors], Array]) -> Array:
        return np.concatenate(list(self._each(lambda _, block: result(block))), axis=-1)

    @cached_property
    def _mean(self) -> Array:
        return frozen(self._order.spread(self._collected(lambda block: block.mean)).T)

    @cached_property
    def _cov(self) -> Array:
        return self._collected(lambda block: block.cov_over(self._draws))

    def _margin(self, j: int, block: Posteriors, cov: Array) -> dict[str, Array]:
        traits, vector = self._fit.traits, np.eye(len(self.names))[j]
        table = marginals.tabulate(marginals.of_value(block, j), _ratio(vector, block, cov))
        table["centre"] = traits.origin[j] + traits.unit[j] * table["centre"]
        table["scale"] = traits.unit[j] * table["scale"]
        return table | {"mean": block.mean[j], "sd": _sd(vector, cov)}

    def _summaries(self, level: float) -> Array:
        """The means, SDs and intervals' ends in one pass, shape (4, d, rows)."""
        levels = np.array([[tail := tail_of(level), 1 - tail]])
        priors = [self._fit.prior[name] for name in self.names]

        def summaries(block: Posteriors, cov: Array) -> Array:
            tables = (Tabulated(g, **self._margin(j, block, cov)) for j, g in enumerate(priors))
            rows = [
                [t.columns["mean"], t.columns["sd"], *t.densities(t.link).ppf(levels).T]
                for t in tables
            ]
            return np.array(rows).swapaxes(0, 1)

        return self._order.spread(np.concatenate(list(self._with_covs(summaries)), axis=-1))

    def _observed(self, vector: Array) -> Array:
        """The same sum of the unshrunken estimates; NaN if one of them is lacking."""
        battery, total = self._data.battery, np.zeros(len(self._data))
        for j in np.flatnonzero(vector):
            seen = battery.seen[j]
            total[~seen] = np.nan
            if seen.any():
                total[seen] += vector[j] * battery.kinds[j].take(seen).observed()
        return total

    def _as_posterior(
        self, prior: Distribution, tables: Iterable[dict[str, Array]], **columns: Array
    ) -> Posterior:
        blocks = list(tables)
        for name in list(blocks[0]):
            columns[name] = np.concatenate([block.pop(name) for block in blocks])
        counts = self._rows.counts[self._rows.complete]
        return Posterior(Persons(Tabulated(prior, **columns), Draws.of(prior), counts), self._order)


def _sd(vector: Array, cov: Array) -> Array:
    return np.sqrt(np.maximum(np.tensordot(np.outer(vector, vector), cov, 2), TINY))


def _ratio(vector: Array, block: Posteriors, cov: Array) -> Array:
    """How much the uncertainty in G widens the posterior of a weighted sum."""
    return _sd(vector, cov) / _sd(vector, block.cov)
