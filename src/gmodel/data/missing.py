"""Rows with a missing value keep their place, and are named in one warning."""

import warnings

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Data
from gmodel.data.columns import name_rows
from gmodel.errors import InputError, MissingValuesWarning


def complete_rows(data: Data, weights: Array, stacklevel: int = 3, warn: bool = True) -> Array:
    """Which rows have every value. The others are named in one warning."""
    missing = data.missing() | np.isnan(weights)
    if missing.all():
        cause = f"a value is missing in {name_rows(np.flatnonzero(missing), data.index)}"
        raise InputError(
            f"There is no usable row: {cause if len(data) else 'the data are empty'}. "
            "Check that the right columns were given."
        )
    if warn and missing.any():
        rows = np.flatnonzero(missing)
        message = (
            f"{len(rows):,} of {len(data):,} rows {'have' if len(rows) > 1 else 'has'} a missing "
            f"value ({name_rows(rows, data.index)}). Such rows keep their place, "
            "with missing results."
        )
        warnings.warn(message, MissingValuesWarning, stacklevel=stacklevel)
    return ~missing
