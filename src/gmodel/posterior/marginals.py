"""One posterior per person, with SciPy's methods."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array, Seed, frozen
from gmodel.data.columns import tail_of
from gmodel.distribution.densities import Densities
from gmodel.errors import InputError
from gmodel.posterior.persons import Block, Statistic

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Marginals:
    """The posterior of each person's true value, in input order.

    Every method returns one value per person, NaN for a row with a missing value. An argument
    broadcasts against the persons as in SciPy: give a scalar, one value per person, or a column
    of shape (m, 1) for a result of shape (m, persons).
    """

    blocks: tuple[Block, ...]
    #: How many persons each row stands for.
    counts: Array
    index: Any = None

    def __len__(self) -> int:
        return len(self.counts)

    def mean(self) -> Array:
        return self._moments[1]

    def std(self) -> Array:
        return self._moments[0]

    def var(self) -> Array:
        return self.std() ** 2

    def median(self) -> Array:
        return self.ppf(0.5)

    def expect(self, function: Callable[[Array], Array]) -> Array:
        """E function(θ), for a smooth function of an array. For a chance, use `cdf` or `sf`."""
        return self.summarise(lambda pieces: pieces.moments(function)[::-1])[1]

    def pdf(self, x: ArrayLike) -> Array:
        """The density beside any atoms. With atoms alone, each is spread over its neighbourhood."""
        return self._at(x, _exact(Densities.pdf))

    def pmf(self, x: ArrayLike) -> Array:
        """The probability of exactly `x`, which is 0 unless G has an atom there."""
        return self._at(x, _exact(Densities.pmf))

    def cdf(self, x: ArrayLike) -> Array:
        return self._at(x, lambda block, x: block.tail(x, upper=False))

    def sf(self, x: ArrayLike) -> Array:
        """P(θ > x), summed directly so that a tiny tail keeps its digits."""
        return self._at(x, lambda block, x: block.tail(x, upper=True))

    def ppf(self, q: ArrayLike) -> Array:
        return self._at(q, lambda block, q: block.quantiles(q, upper=False))

    def isf(self, q: ArrayLike) -> Array:
        return self._at(q, lambda block, q: block.quantiles(q, upper=True))

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The central interval that holds `level` of each posterior."""
        tail = tail_of(level)
        low, high = self.ppf([[tail], [1 - tail]])
        return low, high

    def rvs(self, size: int | tuple[int, ...] | None = None, *, rng: Seed = None) -> Array:
        """Random true values, shape (*size, persons).

        Within one draw the persons share one draw of G, so statistics of the whole group carry
        the uncertainty that they have in common.
        """
        generator = np.random.default_rng(rng)
        shape = () if size is None else tuple(np.atleast_1d(size))
        choice = generator.random(int(np.prod(shape)))

        def draw(block: Block) -> Array:
            chosen = np.searchsorted(np.cumsum(block.draws.weights)[:-1], choice)
            values = generator.random((len(choice), len(block.rows)))
            for which in np.unique(chosen):
                given = block.given(which)
                values[chosen == which] = given.quantiles(values[chosen == which].T, upper=False)
            return values

        return self.gather(draw).reshape(*shape, len(self))

    def columns(self, level: float = 0.95) -> dict[str, Array]:
        """What `to_frame` holds, as plain arrays."""
        low, high = self.interval(level)
        results = {"mean": self.mean(), "sd": self.std(), "low": low, "high": high}
        return {f"posterior_{name}": values for name, values in results.items()}

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """Each person's mean, SD and central interval, under the input's pandas index."""
        import pandas as pd

        return pd.DataFrame(self.columns(level), index=self.index)

    def summarise(self, statistic: Statistic) -> Array:
        """Any statistic of `Densities`, for every person: shape (results, persons)."""
        return self.gather(lambda block: block.summarise(statistic))

    def __repr__(self) -> str:
        return f"Posterior({len(self):,} persons)"

    @cached_property
    def _moments(self) -> Array:
        return frozen(self.gather(Block.moments))

    def gather(self, compute: Callable[[Block], Array]) -> Array:
        """Each block's (results, rows), in the persons' order, with NaN for missing rows."""
        parts = [compute(block) for block in self.blocks]
        if len(parts) == 1 and parts[0].shape[1] == len(self):
            return parts[0]
        results = np.full((len(parts[0]), len(self)), np.nan)
        for block, part in zip(self.blocks, parts, strict=True):
            results[:, block.rows] = part
        return results

    def _at(self, argument: ArrayLike, method: Callable[[Block, Array], Array]) -> Array:
        values = np.asarray(argument, dtype=float)
        if len(self) == 1:
            shape = values.shape or (1,)
            return self.gather(lambda block: method(block, values.reshape(1, -1))).reshape(shape)
        last = values.shape[-1] if values.ndim else 1
        if last not in (1, len(self)):
            raise InputError(
                f"Got {last:,} values for {len(self):,} persons. Give one value, one per person, "
                "or a column such as values[:, None] for every value and every person."
            )
        table = values.reshape(-1, last).T
        results = self.gather(
            lambda block: method(block, table if last == 1 else table[block.rows])
        )
        return results.reshape(*values.shape[:-1], len(self))


def _exact(method: Callable[[Densities, Array], Array]) -> Callable[[Block, Array], Array]:
    def compute(block: Block, x: Array) -> Array:
        x = np.broadcast_to(x, (len(block.rows), x.shape[1]))
        return block.summarise(lambda pieces, x: method(pieces, x).T, x)

    return compute
