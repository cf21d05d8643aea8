"""The observed scores that a fit predicts, to set beside the real ones."""

from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array, Seed
from gmodel.checks.replicates import given_draw, replicate
from gmodel.irt.scores.kind import Scores
from gmodel.model import Fitted
from gmodel.scoring import fitted_persons

MOST_PERSONS = 20_000
USUAL_VALUES = 200_000


class Marginal(NamedTuple):
    """The share of persons in each bin, and the central 95% of that share over replicates.

    `limits` is None unless a replicate is a sample of the same size and design as the data.
    """

    shares: Array
    limits: Array | None


def observed_scores(fit: Fitted) -> tuple[Array, Array]:
    """Each fitted row's unshrunken score, and its weight: 0 if it is missing or says nothing."""
    rows = fit.rows
    scores = np.full(len(rows.data), np.nan)
    scores[rows.counted] = rows.sample.data.observed()
    return scores, np.where(np.isnan(scores), 0.0, rows.weights)


def marginal(fit: Fitted, edges: Array, rng: Seed) -> Marginal:
    """The fitted distribution of observed scores between `edges`, by simulation.

    Simulation serves every kind of data alike, whatever its scores' sampling distribution.
    """
    generator = np.random.default_rng(rng)
    persons = fitted_persons(fit, plug_in=False)
    weights = (fit.rows.weights * fit.rows.counted)[fit.rows.complete]
    whole = fit.rows.design is None and not (weights % 1).any() and weights.sum() <= MOST_PERSONS
    size = int(weights.sum()) if whole else MOST_PERSONS
    marks = (np.arange(size) + generator.uniform(0.1, 0.9, size)) * weights.sum() / size
    persons = persons.take(np.searchsorted(np.cumsum(weights), marks))
    seen = persons.observed() if issubclass(fit.kind, Scores) else None
    count = int(np.clip(USUAL_VALUES // size, 40, 200))
    shares = np.empty((count, len(edges) - 1))
    for row in range(count):
        again = replicate(given_draw(persons, (row + 0.5) / count), generator).observed()
        if seen is not None:
            again = _blurred(again, (seen.min(), seen.max()), edges, generator)
        shares[row] = np.histogram(again, edges)[0] / size
    limits = np.quantile(shares, [0.025, 0.975], axis=0, method="weibull") if whole else None
    return Marginal(shares.mean(axis=0), limits)


def _blurred(
    scores: Array, ends: tuple[float, float], edges: Array, generator: np.random.Generator
) -> Array:
    """Simulated IRT scores, each spread over a bin's width.

    They take a few values that only come close to the real test's, and would make a comb.
    """
    for end in ends:  # simulated zero and perfect scores would just miss the real ones
        scores = np.where(np.abs(scores - end) < 0.02 * np.ptp(ends), end, scores)
    widths = np.interp(scores, (edges[1:] + edges[:-1]) / 2, np.diff(edges))
    return scores + generator.uniform(-0.5, 0.5, len(scores)) * widths * ~np.isin(scores, ends)
