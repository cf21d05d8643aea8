"""The reliability of a set of scores. The named coefficients differ, so each is given."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import stdtrit

from gmodel import scoring
from gmodel.arrays import TINY, Array
from gmodel.data.base import Sample
from gmodel.data.compression import without_exact_rows
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.errors import InputError
from gmodel.grid.bayes import likelihood_matrix
from gmodel.inference.functionals import infer
from gmodel.model import Fitted

if TYPE_CHECKING:
    import pandas as pd

PERSONS_AVERAGED = 2_000  # they give the ratio of two priors' posterior variances to about 0.1%
ERROR_LEVELS = 64  # rows are grouped by the size of their error, to average over them quickly


def reliability(fit: Fitted, level: float = 0.95) -> "pd.DataFrame":
    """The share of the scores' variance that is true, by each definition, with intervals."""
    import pandas as pd

    rows, counted = fit.rows, fit.rows.counted
    data, weights = rows.sample
    if rows.counts[counted].sum() < 3:
        raise InputError("Reliability needs 3 or more persons with a usable score.")

    posterior = scoring.posterior(fit, plug_in=True)
    error = np.average(posterior.var()[counted], weights=weights)
    spread = np.cov(posterior.mean()[counted], aweights=weights, ddof=0)
    eap = float(spread / max(spread + error, TINY))
    table = infer(fit, _of_prior(Sample(data, weights), fit.prior, eap), level=level).to_frame()
    if (errors := data.error_variance()) is not None:
        design = rows.design
        clusters = None if design is None or design.clusters is None else design.clusters[counted]
        row = _separation(data.observed(), errors, weights, rows.counts[counted], clusters, level)
        if row is not None:
            table = pd.concat([pd.DataFrame([row], ["separation"], table.columns), table])
    return table.rename_axis("coefficient")


def _of_prior(sample: Sample, fitted: Distribution, eap: float) -> Callable[[Distribution], dict]:
    """The coefficients that are functionals of G, given the persons' tests."""
    few = without_exact_rows(sample.thin(PERSONS_AVERAGED))

    @cache
    def tables(domain: Support) -> tuple[Array, tuple[Array, Array] | None]:
        matrix = likelihood_matrix(few.data, domain)[0]
        return matrix, _errors(sample, few, matrix, domain, fitted)

    def unexplained(prior: Distribution) -> float:
        """E Var(θ | data) / Var(θ) on G's own points, which is only compared between priors."""
        theta = prior.domain.link.report(prior.domain.points) - prior.mean()
        powers = prior.mass * theta ** np.arange(3)[:, None]
        total, first, second = powers @ tables(prior.domain)[0].T
        variance = second / (total + TINY) - (first / (total + TINY)) ** 2
        return np.average(variance.clip(0), weights=few.weights) / max(prior.var(), TINY)

    reference = unexplained(fitted)

    def coefficients(prior: Distribution) -> dict[str, float]:
        variance = prior.var()
        left = (1 - eap) * unexplained(prior) / reference if reference > 0 else 1 - eap
        found = {"eap": max(1 - left, 0.0) if variance else 0.0}
        if (errors := tables(prior.domain)[1]) is not None:
            error, chance = errors[0], errors[1] * prior.mass
            found["information"] = variance / (variance + np.vdot(chance, error) + TINY)
            found["marginal"] = np.vdot(chance, variance / (variance + error + TINY))
        return found

    return coefficients


def _errors(
    sample: Sample, few: Sample, matrix: Array, domain: Support, fitted: Distribution
) -> tuple[Array, Array] | None:
    """Values of 1 / J at each point of `domain`, and their chances: both (levels, points)."""
    data, theta = sample.data, domain.link.report(domain.points)
    if (parts := data.error_factors(theta)) is not None:
        by_row, by_point = parts
        error, chance = _grouped(by_row[:, None], sample.weights[:, None])
        return error * by_point, np.broadcast_to(chance, (len(chance), len(theta)))
    if (information := few.data.information(domain.points)) is None:
        return None
    # Which items a person meets can depend on θ, as in an adaptive test: condition on it.
    own = likelihood_matrix(few.data, fitted.domain)[0] @ fitted.mass
    return _grouped(1 / np.maximum(information, 1e-12), matrix * (few.weights / own)[:, None])


def _grouped(values: Array, weights: Array) -> tuple[Array, Array]:
    """Each column as the means and chances of groups of like values."""
    logs = np.log(np.maximum(values, 1e-12 * values.max(axis=0) + TINY))
    place = (logs - logs.min(axis=0)) / (np.ptp(logs, axis=0) + 1e-9)
    columns = values.shape[1]
    cell = ((place * (ERROR_LEVELS - 1)).astype(np.intp) * columns + np.arange(columns)).ravel()
    mass, total = (
        np.bincount(cell, terms.ravel(), ERROR_LEVELS * columns).reshape(-1, columns)
        for terms in (weights, weights * values)
    )
    return total / (mass + TINY), mass / mass.sum(axis=0)


def _separation(
    score: Array, error: Array, weights: Array, counts: Array, clusters: Array | None, level: float
) -> list[float] | None:
    """1 - mean(error) / var(score), with a delta-method interval for the log of that ratio."""
    known = np.isfinite(error)
    score, error, weights, counts = (values[known] for values in (score, error, weights, counts))
    if counts.sum() < 3 or not np.ptp(score):
        return None
    share, units = weights / weights.sum(), counts.sum()
    squares = (score - share @ score) ** 2 * units / (units - 1)
    ratio = (share @ error) / (share @ squares)
    influence = share * (error / max(share @ error, TINY) - squares / (share @ squares))
    variance = (influence**2 / counts).sum()
    if clusters is not None:
        variance = (np.bincount(clusters[known], influence) ** 2).sum()
        units = max(len(np.unique(clusters[known])), 2)
    se = np.sqrt(variance * units / (units - 1))
    margin = np.exp(stdtrit(units - 1, (1 + level) / 2) * se)
    return [1 - ratio, ratio * se, 1 - ratio * margin, 1 - ratio / margin]
