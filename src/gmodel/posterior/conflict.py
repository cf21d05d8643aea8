"""Persons whose data are hard to reconcile with G, and whom shrinkage may therefore wrong."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from gmodel.arrays import TINY, Array, chunks, frozen
from gmodel.data.base import Data
from gmodel.data.estimates import Estimates
from gmodel.distribution.draws import Draws
from gmodel.errors import InputError
from gmodel.grid.bayes import chunk_rows
from gmodel.grid.interpolation import interpolate
from gmodel.posterior.persons import Persons
from gmodel.posterior.tabulated import Tabulated

LEEWAY = 5.0  # lets an interpolated z be off by 0.01
_SEARCH = np.concatenate([[-30], np.linspace(-4, 4, 17), [30]])


@dataclass(frozen=True, eq=False, repr=False)
class Conflict:
    """Where each row's data lie among those that G predicts for such a row.

    Attributes
    ----------
    z : ndarray
        The normal score of the predictive CDF: above 0 for data higher than G expects.
    p_value : ndarray
        Its two-sided tail.
    flagged : ndarray of bool
    """

    z: Array
    p_value: Array
    flagged: Array

    def columns(self) -> dict[str, Array]:
        """The results for each person, as a dict of arrays."""
        return {"conflict_z": self.z, "conflict_p": self.p_value, "conflict": self.flagged}

    def __repr__(self) -> str:
        return f"Conflict({self.flagged.sum():,} of {len(self.flagged):,} rows flagged)"


def conflict(posterior: Persons, alpha: float) -> Conflict:
    if not 0 < alpha < 1:
        raise InputError(f"alpha is {alpha}. Give a probability between 0 and 1, such as 0.01.")
    if isinstance(posterior.data, Tabulated):
        raise InputError(
            "conflict compares one value's own data with G, and this posterior draws on several. "
            "Use score(data, fit.prior[name]).conflict()."
        )
    draws = posterior.draws
    z = interpolate(posterior.data, partial(_scores, draws=draws), draws.domain)[1]
    p_value = 2 * ndtr(-np.abs(z))
    return Conflict(frozen(z), frozen(p_value), frozen(p_value < alpha))


def _scores(data: Data, draws: Draws) -> Array:
    """The unit for errors and z."""
    domain, mass = draws.domain, draws.average
    results = np.full((2, len(data)), LEEWAY)
    for rows in chunks(len(data), chunk_rows(domain)):
        part = data.take(rows)
        centre, width = part.approximation()
        tail, higher = _tails(part, domain.points)
        if split := len(domain.nodes):
            # A node stands for its whole cell, which matters to a row narrower than that.
            blur = domain.spacing(centre) / 2
            narrow = width < blur
            distance = (centre[narrow, None] - domain.nodes) / blur[narrow, None]
            tail[narrow, :split] = np.maximum(tail[narrow, :split], ndtr(-np.abs(distance)))
        above, below = (np.where(side, tail, 1 - tail) @ mass for side in (higher, ~higher))
        size = -ndtri(np.clip(np.minimum(above, below), TINY, 0.5))
        results[1, rows] = np.where(np.isinf(width), 0, np.where(above < below, size, -size))
    return results


def _tails(data: Data, theta: Array) -> tuple[Array, Array]:
    """Given each θ, the chance of data as far out as these, and whether they lie above it.

    This is exact for estimates. Otherwise the signed root of the deviance is taken as normal.
    """
    centre, width = data.approximation()
    width = np.where(np.isinf(width), 1.0, np.maximum(width, TINY**0.5))[:, None]
    if isinstance(data, Estimates):
        z = (centre[:, None] - theta) / width
        return ndtr(-np.abs(z)) if data.df is None else stdtr(data.df[:, None], -np.abs(z)), z > 0
    logs = data.log_likelihood(theta)
    trials = centre[:, None] + width * _SEARCH
    best = data.log_likelihood(trials).argmax(axis=1)[:, None]
    trials = np.take_along_axis(trials, best, axis=1) + width * _SEARCH[1:-1] / 16
    values = data.log_likelihood(trials)
    peak_at = np.take_along_axis(trials, values.argmax(axis=1)[:, None], axis=1)
    drop = np.maximum(values.max(axis=1, keepdims=True) - logs, 0)
    # For a zero or perfect score the likelihood is the chance itself, of which half is counted.
    is_end = (best == 0) | (best == len(_SEARCH) - 1)
    return np.where(is_end, np.exp(-drop) / 2, ndtr(-np.sqrt(2 * drop))), peak_at > theta
