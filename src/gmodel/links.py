"""Monotone maps from the scale on which G is smooth to the scale on which it is reported."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit

from gmodel.arrays import Array

FARTHEST = 700.0  # stands in for ±inf on the working scale, as at a proportion of 0 or 1


@dataclass(frozen=True, eq=False)
class Link:
    """An increasing map from the working scale, the real line, onto (low, high).

    Parameters
    ----------
    name : str
        What summaries call the working scale.
    report, inverse : callable
        From the working scale to that of the results, and back.
    log_slope : callable
        The log of the derivative of `report`.
    low : float
        The lower limit of the results.
    high : float
        Their upper limit.
    """

    name: str
    report: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    log_slope: Callable[[Array], Array]
    low: float = -np.inf
    high: float = np.inf

    def work(self, reported: Array) -> Array:
        """Reported values on the working scale; those out of range go to ±inf."""
        with np.errstate(divide="ignore"):
            return self.inverse(np.clip(reported, self.low, self.high))

    def __reduce_ex__(self, protocol: object) -> tuple:
        # Links are compared by identity, which a copy in another process must keep.
        if LINKS.get(self.name) is self:
            return _named, (self.name,)
        return Link, tuple(vars(self).values())


def _named(name: str) -> Link:
    return LINKS[name]


def _exp(working: Array) -> Array:
    # Capped so that a variance over far nodes of no mass stays finite.
    return np.exp(np.minimum(working, 300))


def log_cosh(x: Array) -> Array:
    """Without overflow, and with its digits near 0, where a large sample size multiplies it."""
    size = np.abs(x)
    return size + np.log1p(np.expm1(-2 * size) / 2)


IDENTITY = Link("identity", np.asarray, np.asarray, np.zeros_like)
LOG = Link("log", _exp, np.log, np.asarray, low=0)
LOGIT = Link("logit", expit, logit, lambda u: log_expit(u) + log_expit(-u), low=0, high=1)
RELIABILITY = Link(
    "reliability", lambda u: 1 - _exp(-u), lambda r: -np.log1p(-r), np.negative, high=1
)
FISHER_Z = Link("Fisher z", np.tanh, np.arctanh, lambda u: -2 * log_cosh(u), low=-1, high=1)

LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT, RELIABILITY, FISHER_Z)}
