"""Successes out of a known number of trials."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, expit

from gmodel.arrays import TINY, Array
from gmodel.data.base import Column, Coordinates, Data
from gmodel.data.columns import read_columns
from gmodel.data.counts import ZERO_REACH, count_at, count_coordinates, times
from gmodel.links import LOGIT


class Binomial(Data):
    """Number-right scores or rates: successes ~ Binomial(trials, θ).

    G is smooth in logit θ, and every result is reported as a proportion.

    Parameters
    ----------
    successes : array_like
    trials : array_like or int
        A row with no trials says nothing, and gets the prior.
    """

    link = LOGIT

    successes = Column()
    trials = Column()

    def __init__(self, successes: ArrayLike, trials: ArrayLike) -> None:
        columns = read_columns(successes=successes, trials=trials)
        columns.require_counts("successes")
        columns.require_counts("trials")
        too_many = columns["successes"] > columns["trials"]
        columns.refuse("successes", too_many, "exceeds trials", "Check the order of the two.")
        super().__init__({k: np.rint(v) for k, v in columns.arrays.items()}, columns.index)

    @property
    def failures(self) -> Array:
        return self.trials - self.successes

    def log_likelihood(self, theta: Array) -> Array:
        log_choices = -np.log1p(self.trials) - betaln(self.successes + 1, self.failures + 1)
        log_commoner = -np.log1p(np.exp(-np.abs(theta)))
        kernel = times(self.successes, log_commoner + np.minimum(theta, 0))
        kernel += times(self.failures, log_commoner - np.maximum(theta, 0))
        return kernel + log_choices[:, None]

    def approximation(self) -> tuple[Array, Array]:
        right, wrong = self.successes + 0.5, self.failures + 0.5
        scale = np.where(self.trials == 0, np.inf, np.sqrt(1 / (right + 0.5) + 1 / (wrong + 0.5)))
        return np.log(right / wrong), scale

    def observed(self) -> Array:
        return np.where(self.trials > 0, self.successes / np.maximum(self.trials, TINY), np.nan)

    def reach(self, weights: Array) -> tuple[float, float]:
        pooled = np.log((weights @ self.successes + 0.5) / (weights @ self.failures + 0.5))
        return (
            pooled - ZERO_REACH * (self.successes == 0).any(),
            pooled + ZERO_REACH * (self.failures == 0).any(),
        )

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        successes = rng.binomial(np.rint(self.trials).astype(np.int64), expit(theta))
        return self.with_columns(successes=successes.astype(float))

    def size(self) -> Array:
        return self.trials

    def error_factors(self, theta: Array) -> tuple[Array, Array]:
        return 1 / self.trials, theta * (1 - theta)

    def error_variance(self) -> Array:
        rate = self.observed()
        return rate * (1 - rate) / np.where(self.trials > 1, self.trials - 1, np.nan)

    def coordinates(self) -> Coordinates:
        log_scale, key = count_coordinates(np.minimum(self.successes, self.failures))
        position = self.approximation()[0]
        return Coordinates([position, log_scale], 2 * key + (position > 0))

    def at(self, coordinates: Coordinates) -> Self:
        (position, log_scale), key = coordinates
        assert key is not None
        rarer, mostly_right = count_at(log_scale, key // 2), key % 2 == 1
        log_ratio = np.where(mostly_right, position, -position)
        commoner = np.maximum((rarer + 0.5) * np.exp(log_ratio) - 0.5, 0)
        successes = np.where(mostly_right, commoner, rarer)
        return self.with_columns(successes=successes, trials=rarer + commoner)
