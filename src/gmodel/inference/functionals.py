"""Estimates and intervals for any functional of G."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from gmodel.arrays import Array, chunks, frozen
from gmodel.data.columns import read_level
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.model import Fitted
from gmodel.priors.base import Solution

if TYPE_CHECKING:
    import pandas as pd

Functional = Callable[[Distribution], Any]

MAX_VALUES = 100_000
CHUNK_VALUES = 2**16  # sorted at a time, since that takes ten times their memory


@dataclass(frozen=True, eq=False, repr=False)
class Inference:
    """An estimate with its standard error and interval.

    Attributes
    ----------
    estimate, se, low, high
        Each in the form that the functional returns.
    level : float
        The coverage of the interval from `low` to `high`.
    """

    estimate: Any
    se: Any
    low: Any
    high: Any
    level: float

    def to_frame(self) -> "pd.DataFrame":
        """One row per value, with columns estimate, se, low and high."""
        import pandas as pd

        form = _Form.of(self.estimate)
        names = ("estimate", "se", "low", "high")
        return pd.DataFrame({n: form.flatten(getattr(self, n)) for n in names}, index=form.index())

    def __repr__(self) -> str:
        interval = f"{100 * self.level:g}% interval"
        if isinstance(self.estimate, float):
            ends = f"{self.low:.4g} to {self.high:.4g}"
            return f"{self.estimate:.4g} (se {self.se:.2g}; {interval} {ends})"
        table = self.to_frame().to_string(float_format="{:.4g}".format, max_rows=30)
        return f"Estimates with {interval}s\n{table}"


def infer(fit: Fitted, functional: Functional, level: float = 0.95) -> Inference:
    """Estimate any functional of G, with its uncertainty."""
    read_level(level)
    if not callable(functional):
        raise InputError("infer takes a function of G, as in fit.infer(lambda g: g.cdf(0)).")
    returned = functional(fit.prior)
    form = _Form.of(returned)
    estimate = form.flatten(returned)
    if len(estimate) > MAX_VALUES:
        raise InputError(
            f"The functional returns {len(estimate):,} values, and the limit is {MAX_VALUES:,}. "
            "For an interval per person use fit.posterior().interval()."
        )
    values = np.empty((len(fit.draws.weights), len(estimate)))
    for row, draw in enumerate(fit.draws):
        values[row] = form.flatten(functional(draw))
    results = estimate, *spread(estimate, values, fit.draws.weights, level)
    estimate, se, low, high = (form.restore(result) for result in results)
    return Inference(estimate, se, low, high, level)


def spread(
    estimate: Array, values: Array, weights: Array, level: float
) -> tuple[Array, Array, Array]:
    """The SD and the central interval of each column of `values` (draws, m)."""
    live, tail = np.flatnonzero(weights > 0), (1 - level) / 2
    se, low, high = np.empty((3, values.shape[1]))
    for columns in chunks(len(se), CHUNK_VALUES // len(live) + 1):
        part = np.asfortranarray(values[live, columns])
        se[columns] = _deviation(part, weights[live])
        low[columns], high[columns] = smooth_quantiles(part, weights[live], [tail, 1 - tail])
    return se, np.minimum(low, estimate), np.maximum(high, estimate)


def smooth_quantiles(values: Array, weights: Array, levels: Sequence[float]) -> Array:
    """Quantiles of each column of a small weighted sample, shape (levels, m).

    Each is an average of neighbouring order statistics, over a window of normal scores as wide as
    that quantile's own sampling error. This is steadier than one order statistic, and has no bias
    where the values are normal.
    """
    order = np.argsort(values, axis=0)
    ordered = np.take_along_axis(values, order, axis=0)
    edges = ndtri(np.clip(np.cumsum(weights[order][:-1], axis=0), 0, 1))
    quantiles = []
    for level in levels:
        score = ndtri(level)
        error = np.sqrt(2 * np.pi * level * (1 - level) * (weights @ weights) * np.exp(score**2))
        window = np.clip((edges - score) / min(3 * error, 1.0) + 0.5, 0, 1)
        shares = np.diff(window, axis=0, prepend=0, append=1)
        with np.errstate(invalid="ignore"):
            average = (shares * np.where(shares > 0, ordered, 0)).sum(axis=0)
        # Draws that agree at the lowest value, as on an SD of 0, are not blurred with the next.
        average = np.where(weights @ (values == ordered[0]) >= level, ordered[0], average)
        quantiles.append(np.clip(average, ordered[0], ordered[-1]))  # also passes on any NaN
    return np.array(quantiles)


def table(solution: Solution) -> "pd.DataFrame":
    import pandas as pd

    prior, draws = solution.prior, solution.draws
    columns = {"theta": prior.grid, "g": prior.weights, "G": np.minimum(prior.weights.cumsum(), 1)}
    if "se_g" not in solution.table:
        mass = _on_grid(draws, prior)
        columns["se_g"] = _deviation(mass, draws.weights)
        columns["se_G"] = _deviation(mass.cumsum(axis=1), draws.weights)
        # Refits stray from the estimate as it does from the truth; other draws stand for the truth.
        sign = 1 if "bootstrap" in solution.details else -1
        columns["bias_g"] = sign * (draws.weights @ mass - prior.weights)
    names = ["theta", "g", "se_g", "G", "se_G", "bias_g"]
    return pd.DataFrame(columns | dict(solution.table))[names]


def _on_grid(draws: Draws, prior: Distribution) -> Array:
    """Each draw's mass nearest to each point of the estimate's grid."""
    borders = (prior.grid[1:] + prior.grid[:-1]) / 2
    if np.isin(draws.domain.nodes, prior.domain.nodes).all():
        nearest = np.searchsorted(borders, draws.domain.link.report(draws.domain.points))
        return np.array([np.bincount(nearest, row, len(prior.grid)) for row in draws.mass])
    return np.diff([draw.cdf(borders) for draw in draws], prepend=0, append=1)


def _deviation(values: Array, weights: Array) -> Array:
    with np.errstate(invalid="ignore"):
        offsets = values - values[0]  # so that a constant has an SD of exactly 0
        return np.sqrt(weights @ (offsets - weights @ offsets) ** 2)


@dataclass(frozen=True)
class _Form:
    """How a functional's values are arranged: a number, an array, a Series or a dict of these."""

    shape: tuple[int, ...] = ()
    labels: Any = None
    parts: Mapping[Any, "_Form"] = field(default_factory=dict)

    @classmethod
    def of(cls, value: Any) -> "_Form":
        if isinstance(value, Mapping) and value:
            return cls(parts={key: cls.of(part) for key, part in value.items()})
        shape = _numbers(value).shape
        is_series = len(shape) == 1 and hasattr(getattr(value, "index", None), "equals")
        return cls(shape, value.index if is_series else None)

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts.values()) or int(np.prod(self.shape))

    def flatten(self, value: Any) -> Array:
        if self.parts:
            if isinstance(value, Mapping) and value.keys() == self.parts.keys():
                return np.concatenate([p.flatten(value[key]) for key, p in self.parts.items()])
        elif (numbers := _numbers(value)).shape == self.shape and (
            self.labels is None or self.labels.equals(value.index)
        ):
            return numbers.ravel()
        raise InputError(
            "The functional returns a different shape or different labels for different draws of "
            "G. Evaluate it at fixed values, as in lambda g: g.cdf(cuts), and not on g.grid."
        )

    def restore(self, flat: Array) -> Any:
        if self.parts:
            pieces = np.split(flat, np.cumsum([part.size for part in self.parts.values()])[:-1])
            pairs = zip(self.parts.items(), pieces, strict=True)
            return {key: part.restore(piece) for (key, part), piece in pairs}
        if self.labels is None:
            return frozen(flat.reshape(self.shape))[()]
        import pandas as pd

        return pd.Series(frozen(flat), self.labels, copy=False)

    def index(self) -> Any:
        import pandas as pd

        if self.parts:
            return [
                f"{key}[{label}]" if part.shape or part.parts else key
                for key, part in self.parts.items()
                for label in part.index()
            ]
        if len(self.shape) > 1:
            return pd.MultiIndex.from_product([range(length) for length in self.shape])
        return pd.RangeIndex(self.size) if self.labels is None else self.labels


def _numbers(value: Any) -> Array:
    try:
        if value is not None:
            return np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"The functional returned a {type(value).__name__} that is not made of numbers. Return a "
        "number, an array, a dict of these or a Series, as in lambda g: g.std()."
    )
