"""Array types, and the few array helpers that every layer shares."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | None

TINY = 1e-300  # stands in for zero under a logarithm or a division


def frozen(values: ArrayLike) -> Array:
    """A read-only view, so that a result cannot be changed by accident."""
    view = np.asarray(values).view()
    view.flags.writeable = False
    return view


def chunks(length: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def by_blocks(length: int, blocks: Iterable[tuple[Array | slice, Array]]) -> Array:
    """(results, length), from (results, rows) at a time. Later blocks overwrite earlier ones."""
    results = None
    for rows, values in blocks:
        if isinstance(rows, slice) and values.shape[1] == length:
            results = values
            continue
        if results is None:
            results = np.empty((len(values), length))
        results[:, rows] = values
    assert results is not None
    return results


def floored(values: Array, least: float) -> Array:
    """In place. Clipping takes a third of the time that `np.maximum` takes with a scalar."""
    return values.clip(least, np.inf, out=values)


def normalised_exp(logs: Array, floor: float = -np.inf) -> Array:
    """exp(logs), scaled to sum to one along the last axis.

    A `floor` below the largest log keeps products of the results from underflowing, which is slow.
    """
    values = np.subtract(logs, np.maximum.reduce(logs, -1, keepdims=True), dtype=float)
    np.exp(np.maximum(values, floor, out=values), out=values)
    values /= np.add.reduce(values, -1, keepdims=True)
    return values


def exp_from_peak(logs: Array, floor: float = -700.0) -> tuple[Array, Array]:
    """exp(logs - peak) and each row's peak. Overwrites `logs`."""
    peak = logs[np.arange(len(logs)), logs.argmax(axis=1)]  # quicker than `max` on short rows
    logs -= peak[:, None]
    return np.exp(floored(logs, floor), out=logs), peak


def trapezoid_widths(nodes: Array) -> Array:
    """The trapezoid rule's weights, for nodes sorted along the last axis."""
    half_gaps = np.diff(nodes) / 2
    widths = np.zeros(nodes.shape)
    widths[..., 1:] = half_gaps
    widths[..., :-1] += half_gaps
    return widths


def weighted_quantile(values: Array, weights: Array, levels: ArrayLike) -> Array:
    """Quantiles of a weighted sample, the same as if each value were repeated."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    # The margin keeps rounding from deciding a level that falls exactly between two values.
    found = np.searchsorted(cumulative, np.asarray(levels) * cumulative[-1] * (1 - 1e-12))
    return values[order[found]]


def robust_centre_and_sd(centres: Array, widths: Array, weights: Array) -> tuple[float, float]:
    """Noisy values' median, and an SD that ignores outliers and is at least a typical width."""
    low, middle, high = weighted_quantile(centres, weights, [0.1, 0.5, 0.9])
    sd = max((high - low) / 2.56, float(weighted_quantile(widths, weights, 0.5)))  # 2.56 if normal
    return float(middle), float(sd or np.ptp(centres) or abs(middle) or 1.0)


def vertex(values: Array) -> tuple[Array, Array]:
    """Where the parabola through each row's highest values peaks, in columns, and its bend."""
    best = np.clip(values.argmax(axis=1), 1, values.shape[1] - 2)
    flat = best + values.shape[1] * np.arange(len(values))
    before, top, after = (values.ravel()[flat + shift] for shift in (-1, 0, 1))
    bend = np.maximum(2 * top - before - after, 1e-100)
    return best + np.clip((after - before) / (2 * bend), -1, 1), bend


def as_percent(share: float) -> str:
    """To two significant digits, so that a small share does not read as 0%."""
    return np.format_float_positional(100 * share, 2, fractional=False, trim="-") + "%"
