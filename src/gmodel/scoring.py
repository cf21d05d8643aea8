"""Posteriors under a given prior."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array
from gmodel.data.base import Data
from gmodel.data.columns import name_rows, read_weights
from gmodel.distribution.blocks import Block
from gmodel.distribution.draws import Draws
from gmodel.distribution.known import as_distribution
from gmodel.ensemble.posterior import Posterior
from gmodel.errors import InputError, MissingValuesWarning


def score(data: Data, prior: Any, *, weights: ArrayLike | None = None) -> Posterior:
    """Every person's posterior under a prior that is taken as known.

    Parameters
    ----------
    data : Data
        Any kind of data, such as `Estimates(estimate, se)`.
    prior : Distribution, Fit or a SciPy distribution
        On the reporting scale of the data.
    weights : array_like, optional
        How many persons each row stands for. They matter only to results about the whole group.

    Examples
    --------
    >>> import gmodel as gm
    >>> from scipy import stats
    >>> gm.score(gm.Estimates([2.0], se=1), stats.norm(0, 1)).mean().round(6)
    array([1.])
    """
    if not isinstance(data, Data):
        raise InputError(
            "score takes data and a prior, as in score(Estimates(estimate, se), prior)."
        )
    counts = read_weights(weights, len(data), data.index)
    complete = complete_rows(data, counts)
    return posterior_under(
        data, known_prior(getattr(prior, "prior", prior), data), counts, complete
    )


def known_prior(prior: Any, data: Data) -> Draws:
    return Draws.of(as_distribution(prior, data.link, data.grid))


def posterior_under(data: Data, draws: Draws, counts: Array, complete: Array) -> Posterior:
    rows = np.flatnonzero(complete)
    block = Block(rows, data if len(rows) == len(data) else data.take(rows), draws)
    return Posterior((block,), counts, data.index)


def complete_rows(data: Data, weights: Array) -> Array:
    """Which rows have every value. The others are named in one warning."""
    missing = data.missing() | np.isnan(weights)
    if missing.all():
        cause = f"a value is missing in {name_rows(np.flatnonzero(missing), data.index)}"
        raise InputError(
            f"There is no usable row: {cause if len(data) else 'the data are empty'}. "
            "Check that the right columns were given."
        )
    if missing.any():
        rows = np.flatnonzero(missing)
        message = (
            f"{len(rows):,} of {len(data):,} rows {'have' if len(rows) > 1 else 'has'} a missing "
            f"value ({name_rows(rows, data.index)}). Such rows keep their place, with missing results."
        )
        warnings.warn(message, MissingValuesWarning, stacklevel=3)
    return ~missing
