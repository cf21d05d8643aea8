"""Estimates and intervals for any functional of G."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gmodel.arrays import weighted_quantile
from gmodel.data.columns import read_level
from gmodel.distribution.prior import Distribution
from gmodel.priors.base import Solution

if TYPE_CHECKING:
    import pandas as pd

    from gmodel.fitting import Fit


@dataclass(frozen=True)
class Inference:
    """An estimate with its standard error and interval, each of the functional's own shape."""

    estimate: Any
    se: Any
    low: Any
    high: Any
    level: float


def infer(fit: "Fit", functional: Callable[[Distribution], Any], level: float = 0.95) -> Inference:
    """Estimate any functional of G, with its uncertainty."""
    tail = (1 - read_level(level)) / 2
    estimate = np.asarray(functional(fit.prior), dtype=float)
    values = np.array([functional(draw) for draw in fit.draws], dtype=float).reshape(
        len(fit.draws), -1
    )
    weights = fit.draws.weights
    se = np.sqrt(weights @ (values - weights @ values) ** 2)
    low, high = np.transpose([weighted_quantile(v, weights, [tail, 1 - tail]) for v in values.T])
    return Inference(estimate[()], *(v.reshape(estimate.shape)[()] for v in (se, low, high)), level)


def table(solution: Solution) -> "pd.DataFrame":
    import pandas as pd

    prior, draws = solution.prior, solution.draws
    columns = {"theta": prior.grid, "g": prior.weights, "G": np.minimum(prior.weights.cumsum(), 1)}
    if not solution.table:
        # Each draw's mass goes to the nearest point of the estimate's grid.
        nearest = np.searchsorted(
            (prior.grid[1:] + prior.grid[:-1]) / 2, draws.domain.link.report(draws.domain.points)
        )
        mass = np.array([np.bincount(nearest, row, len(prior.grid)) for row in draws.mass])
        for name, values in ("g", mass), ("G", mass.cumsum(axis=1)):
            columns[f"se_{name}"] = np.sqrt(draws.weights @ (values - draws.weights @ values) ** 2)
        columns["bias_g"] = columns["g"] - draws.weights @ mass
    return pd.DataFrame(columns | dict(solution.table))[
        ["theta", "g", "se_g", "G", "se_G", "bias_g"]
    ]
