"""What the kinds of data that count events have in common."""

import numpy as np

from gmodel.arrays import Array

EXACT_COUNTS = 32  # rows are pooled across different counts only from here on
ZERO_REACH = 5.0  # how far below the pooled log rate the rates of zero counts may lie


def count_coordinates(counts: Array) -> tuple[Array, Array]:
    """The log width of a count's likelihood, and the key that keeps small counts exact."""
    # A row that stands in for pooled ones can have a fraction of a count, which no key can hold.
    key = np.where(counts == np.rint(counts), np.minimum(counts, EXACT_COUNTS), EXACT_COUNTS)
    return -np.log(counts + 0.5) / 2, key


def count_at(log_scale: Array, key: Array) -> Array:
    return np.where(key < EXACT_COUNTS, key, np.maximum(np.exp(-2 * log_scale) - 0.5, 0))


def times(counts: Array, logs: Array) -> Array:
    """counts · logs, where a count of 0 makes even log(0) vanish."""
    return counts[:, None] * logs.clip(-1e200, np.inf)
