"""The reliability of a set of scores. The named coefficients differ, so each is given."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import stdtrit

from gmodel.arrays import TINY, Array, chunks
from gmodel.data.base import Data, Sample
from gmodel.data.binomial import Binomial
from gmodel.data.compression import without_exact_rows
from gmodel.data.estimates import Estimates
from gmodel.data.poisson import Poisson
from gmodel.data.tied import even_sample
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.errors import InputError
from gmodel.grid.bayes import likelihood_matrix

if TYPE_CHECKING:
    import pandas as pd

    from gmodel.fitting import Fit

ERROR_LEVELS = 64  # rows are grouped by the size of their error, to average over them quickly


def reliability(fit: "Fit", level: float = 0.95) -> "pd.DataFrame":
    """The share of the variance of scores that is true, by each named definition, with intervals.

    With s² = Var(G), information J(θ), scores x, and posterior means m and variances v:

    ===========  =========================  ==================================================
    separation   1 - mean(se²) / var(x)     Rasch person separation; KR-21 for `Binomial`
    eap          var(m) / (var(m) + E v)    of the posterior means; mirt's "empirical"
    information  s² / (s² + E[1 / J])       true over total variance, for unbiased scores
    marginal     E[s² J / (s² J + 1)]       the average of the conditional reliability
    ===========  =========================  ==================================================

    Everything is on the reporting scale, and over the rows that say something. A coefficient that
    the data do not define is left out: separation for MAP and EAP scores, and all but eap for a
    kind with no information function, such as `LogLikelihood`.

    Returns
    -------
    DataFrame
        One row per coefficient, with `estimate`, `se`, `low` and `high`.

    Examples
    --------
    >>> import gmodel as gm
    >>> scores = gm.datasets.number_right_scores()
    >>> fit = gm.fit(gm.Binomial(scores["score"], 20), weights=scores["examinees"])
    >>> print(f"{fit.reliability().loc['separation', 'estimate']:.2f}")
    0.62
    """
    import pandas as pd

    origin = fit.origin
    weights = fit_weights(fit)
    counted = weights > 0
    counted[counted] = np.isfinite(origin.data.take(counted).approximation()[1])
    data, weights = Sample(origin.data, weights).take(counted)
    if origin.counts[counted].sum() < 3:
        raise InputError("Reliability needs 3 or more persons with a usable score.")

    posterior = fit.posterior(plug_in=True)
    error = np.average(posterior.var()[counted], weights=weights)
    spread = np.cov(posterior.mean()[counted], aweights=weights, ddof=0)
    eap = float(spread / max(spread + error, TINY))
    table = fit.infer(_of_prior(Sample(data, weights), fit.prior, eap), level=level).to_frame()
    if (scores := _scores(data)) is not None:
        design = origin.design
        clusters = None if design is None or design.clusters is None else design.clusters[counted]
        row = _separation(*scores, weights, origin.counts[counted], clusters, level)
        if row is not None:
            table = pd.concat([pd.DataFrame([row], ["separation"], table.columns), table])
    return table.rename_axis("coefficient")


def fit_weights(fit: "Fit") -> Array:
    """How much of the population each fitted row stands for; 0 if it has a missing value."""
    origin = fit.origin
    return np.where(origin.complete, origin.weights, 0.0)


def _of_prior(sample: Sample, fitted: Distribution, eap: float) -> Callable[[Distribution], dict]:
    """The coefficients that are functionals of G, given the persons' tests."""
    rows, repeats = np.unique(even_sample(len(sample.data), sample.weights), return_counts=True)
    few = sample if len(sample.data) <= repeats.sum() else Sample(sample.data.take(rows), repeats)
    few = without_exact_rows(few)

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
    if (parts := _error_factors(data, theta)) is not None:
        by_row, by_point = parts
        error, chance = _grouped(by_row[:, None], sample.weights[:, None])
        return error * by_point, np.broadcast_to(chance, (len(chance), len(theta)))
    if not hasattr(data, "information"):
        return None
    # Which items a person meets can depend on θ, as in an adaptive test: condition on it.
    own = likelihood_matrix(few.data, fitted.domain)[0] @ fitted.mass
    information = few.data.information(domain.points)  # type: ignore[attr-defined]
    return _grouped(1 / np.maximum(information, 1e-12), matrix * (few.weights / own)[:, None])


def _error_factors(data: Data, theta: Array) -> tuple[Array, Array] | None:
    """1 / J as a factor per row times a factor per θ, for the kinds where it is one."""
    if isinstance(data, Estimates):
        return data.se**2 * (1 if data.df is None else (data.df + 3) / (data.df + 1)), theta**0
    if isinstance(data, Binomial):
        return 1 / data.trials, theta * (1 - theta)
    if isinstance(data, Poisson) and not data.zero_truncated:
        return 1 / data.exposure, theta
    if hasattr(data, "noise_variance"):
        return data.approximation()[1] ** 2, (1 - theta) ** 2
    return None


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


def _scores(data: Data) -> tuple[Array, Array] | None:
    """Each row's unshrunken score and the estimate of its error variance, NaN if it has none."""
    if isinstance(data, Binomial):
        rate = data.observed()
        return rate, rate * (1 - rate) / np.where(data.trials > 1, data.trials - 1, np.nan)
    if isinstance(data, Poisson):
        return None if data.zero_truncated else (data.observed(), data.observed() / data.exposure)
    if getattr(data, "scoring_prior", None):
        return None
    if hasattr(data, "se"):
        extreme = getattr(data, "extreme", False)
        return data.observed(), np.where(extreme, np.nan, data.se**2)
    if hasattr(data, "noise_variance"):
        return data.observed(), data.noise_variance() * (1 - data.observed()) ** 2
    if hasattr(data, "information"):
        score = data.observed()
        parts = (data.take(rows).information(score[rows, None]) for rows in chunks(len(data), 2048))
        return score, 1 / np.concatenate(list(parts))[:, 0]
    return None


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
