"""The observed scores that a fit predicts, to set beside the real ones."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gmodel.arrays import Array, Seed
from gmodel.checks.predictive import replicate_scores, with_ends
from gmodel.checks.score_reliability import fit_weights
from gmodel.errors import InputError
from gmodel.irt.scores.kind import Scores
from gmodel.posterior.spread import observed

if TYPE_CHECKING:
    from gmodel.fitting import Fit

MOST_PERSONS = 20_000
USUAL_VALUES = 200_000


class Marginal(NamedTuple):
    """The share of persons in each bin, and the central 95% of that share over replicates.

    `limits` is None unless a replicate is a sample of the same size and design as the data.
    """

    shares: Array
    limits: Array | None


def observed_scores(fit: "Fit") -> tuple[Array, Array]:
    """Each fitted row's unshrunken score, and its weight: 0 if it is missing or says nothing."""
    data, weights = fit.origin.data, fit_weights(fit)
    rows = np.flatnonzero(weights > 0)
    rows = rows[np.isfinite(data.take(rows).approximation()[1])]
    scores = np.full(len(data), np.nan)
    scores[rows] = data.take(rows).observed()
    return scores, np.where(np.isnan(scores), 0.0, weights)


def marginal(fit: "Fit", edges: Array, rng: Seed) -> Marginal:
    """The fitted distribution of observed scores between `edges`, by simulation.

    Simulation serves every kind of data alike, whatever its scores' sampling distribution.
    """
    generator = np.random.default_rng(rng)
    (block,) = fit.posterior(plug_in=False).blocks
    weights = fit_weights(fit)[block.rows] * np.isfinite(block.data.approximation()[1])
    if not weights.any():
        raise InputError("No row says anything, so there are no scores to compare.")
    whole = fit.origin.design is None and not (weights % 1).any() and weights.sum() <= MOST_PERSONS
    size = int(weights.sum()) if whole else MOST_PERSONS
    marks = (np.arange(size) + generator.uniform(0.1, 0.9, size)) * weights.sum() / size
    block = block.take(np.searchsorted(np.cumsum(weights), marks))
    seen = observed(block) if issubclass(fit.kind, Scores) else None
    count = int(np.clip(USUAL_VALUES // size, 40, 200))
    shares = np.empty((count, len(edges) - 1))
    for row in range(count):
        again = replicate_scores(block, (row + 0.5) / count, generator)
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
    scores = with_ends(scores, *ends)
    widths = np.interp(scores, (edges[1:] + edges[:-1]) / 2, np.diff(edges))
    return scores + generator.uniform(-0.5, 0.5, len(scores)) * widths * ~np.isin(scores, ends)
