"""Columns that let location and scale vary smoothly with each row's SE, or with its size."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gmodel.arrays import TINY, Array, weighted_quantile
from gmodel.data.base import Data

Measure = Literal["se", "size"]

WAVES = 4  # enough for a bend or two; their penalty is learnt from the data
FARTHEST = 4.0  # robust SDs of the logs beyond which a row counts as if it lay there
LEAST_RANGE = 0.02  # of the logs, below which the rows count as equally precise


def measured(data: Data, measure: Measure) -> Array | None:
    """Each row's SE or size, if its kind has one."""
    return data.stated_se() if measure == "se" else data.size()


@dataclass(frozen=True)
class Curve:
    """A line in the log of a `measure`, and sine waves around it, constant outside low to high.

    `trend` (waves, 2) is each wave's own least-squares line. It is subtracted, so that the line's
    coefficient is the curve's average slope.
    """

    low: float
    high: float
    trend: Array
    measure: Measure = "se"

    @classmethod
    def of(cls, data: Data, weights: Array, measure: Measure) -> "Curve | None":
        """None if the measure does not vary."""
        values = measured(data, measure)
        if values is None or (limits := _limits(values, weights)) is None:
            return None
        plain = cls(*limits, np.zeros((WAVES, 2))).columns(values)
        line = np.vstack([np.ones(len(values)), plain[0] - limits[0]])
        weighted = line * weights
        return cls(
            *limits, np.linalg.lstsq(weighted @ line.T, weighted @ plain[1:].T)[0].T, measure
        )

    def clamped(self, values: Array) -> Array:
        return np.clip(np.log(np.fmax(values, TINY)), self.low, self.high)

    def columns(self, values: Array) -> Array:
        logs, frequency = self.clamped(values), np.arange(1, WAVES + 1)[:, None]
        rise = logs - self.low
        waves = np.sin(frequency * (np.pi / (self.high - self.low) * rise)) / frequency**2
        return np.vstack([logs, waves - self.trend[:, :1] - self.trend[:, 1:] * rise])


def _limits(se: Array, weights: Array) -> tuple[float, float] | None:
    """The range of log se, or of log size, without exact rows and outliers."""
    usable = (weights > 0) & (se > 1e-3 * weighted_quantile(se, weights, 0.5))
    if not usable.any():
        return None
    log_se, weights = np.log(se[usable]), weights[usable]
    low, middle, high = weighted_quantile(log_se, weights, [0.1, 0.5, 0.9])
    reach = max(FARTHEST * (high - low) / 2.56, 1.0)
    near = np.abs(log_se - middle) <= reach
    log_se, weights = log_se[near], weights[near]
    mean = np.average(log_se, weights=weights)
    if np.ptp(log_se) < LEAST_RANGE:
        return None
    # Rounded outwards to eighths of an SD, so that a saved fit holds no person's SE. The margin of
    # 0.13 steps is no round number, so that rounding error cannot decide for two equal sets of SEs.
    step = np.sqrt(np.average((log_se - mean) ** 2, weights=weights)) / 8
    ends = (
        np.floor((log_se.min() - mean) / step - 0.13),
        np.ceil((log_se.max() - mean) / step + 0.13),
    )
    return float(mean + step * ends[0]), float(mean + step * ends[1])
