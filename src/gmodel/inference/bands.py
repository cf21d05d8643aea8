"""Pointwise and simultaneous bands for G and its density."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import TINY, Array, frozen
from gmodel.data.columns import MAX_GRID_POINTS, as_numbers, read_level
from gmodel.errors import InputError
from gmodel.inference.functionals import Inference, smooth_quantiles, spread
from gmodel.model import Fitted

if TYPE_CHECKING:
    import pandas as pd

POINTS = 101
LEAST_WIDTH = 0.1  # of the widest, so that a far tail with no mass does not set the whole band


@dataclass(frozen=True, eq=False, repr=False)
class Band(Inference):
    """A curve of G, with its standard errors and a band around it.

    Attributes
    ----------
    at : ndarray
        The values of θ.
    estimate, se, low, high : ndarray
        One for each value in `at`.
    curve, level, simultaneous
        As they were given to `Fit.band`.
    """

    at: Array
    curve: str
    simultaneous: bool

    def to_frame(self) -> "pd.DataFrame":
        """Columns estimate, se, low and high, indexed by θ."""
        return super().to_frame().set_axis(self.at).rename_axis("theta")

    def __repr__(self) -> str:
        kind = "Simultaneous" if self.simultaneous else "Pointwise"
        table = self.to_frame().to_string(float_format="{:.4g}".format, max_rows=12)
        return f"{kind} {100 * self.level:g}% band for the {self.curve} of G\n{table}"


def band(
    fit: Fitted,
    curve: str = "cdf",
    *,
    at: ArrayLike | None = None,
    level: float = 0.95,
    simultaneous: bool = False,
) -> Band:
    """G's distribution function or density, with a band for it."""
    if curve not in ("cdf", "pdf"):
        raise InputError(f'curve is {curve!r}. Use "cdf" or "pdf".')
    read_level(level)
    points = _span(fit) if at is None else np.atleast_1d(as_numbers(at, "at"))
    if points.ndim != 1 or not 0 < len(points) <= MAX_GRID_POINTS or np.isnan(points).any():
        raise InputError(f"at must list 1 to {MAX_GRID_POINTS:,} values of θ, with none missing.")
    estimate = getattr(fit.prior, curve)(points)
    values = getattr(fit.draws.densities, curve)(points[None])
    se, low, high = spread(estimate, values, fit.draws.weights, level)
    if simultaneous:
        lowest, highest = _envelope(values, fit.draws.weights, level, curve)
        low, high = np.fmin(low, lowest), np.fmax(high, highest)
    if curve == "cdf":
        order = np.argsort(points)
        low[order] = np.maximum.accumulate(low[order])
        high[order[::-1]] = np.minimum.accumulate(high[order[::-1]])
    estimate, se, low, high, points = map(frozen, (estimate, se, low, high, points))
    return Band(estimate, se, low, high, level, points, curve, simultaneous)


def _span(fit: Fitted) -> Array:
    low, high = fit.prior.ppf([0.001, 0.999])
    if low == high:  # one point mass: show how far it might have spread
        draws = fit.draws
        low, high = draws.predictive.ppf([0.001, 0.999])
    return np.unique(np.linspace(low, high, POINTS))


def _envelope(values: Array, weights: Array, level: float, curve: str) -> tuple[Array, Array]:
    """The pointwise band, stretched until it holds `level` of the draws whole.

    This is done on a square-root scale, on which shares and densities have an even spread.
    """
    roots = np.sqrt(np.minimum(values, 1e200))
    roots = np.arcsin(roots) if curve == "cdf" else roots
    low, middle, high = smooth_quantiles(roots, weights, [0.025, 0.5, 0.975])
    least = max(LEAST_WIDTH * (high - low).max() / 2, TINY**0.5)
    below, above = np.maximum(middle - low, least), np.maximum(high - middle, least)
    excursions = np.maximum((middle - roots) / below, (roots - middle) / above)
    stretch = smooth_quantiles(excursions.max(axis=1, keepdims=True), weights, [level])[0]
    ends = np.maximum([middle - stretch * below, middle + stretch * above], 0)
    lowest, highest = (np.sin(np.minimum(ends, np.pi / 2)) if curve == "cdf" else ends) ** 2
    return lowest, highest
