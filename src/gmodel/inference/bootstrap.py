"""The bootstrap: a fit whose draws are refits to resampled or simulated data."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from gmodel.arrays import TINY, Array, Seed
from gmodel.data.base import Sample
from gmodel.data.compression import compress
from gmodel.distribution.draws import FINE_BITS, Draws
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import working_grid
from gmodel.errors import ConvergenceError, InputError
from gmodel.model import Fitted
from gmodel.rows import Rows
from gmodel.scoring import simulate_true
from gmodel.survey.design import read_units

Refit = Callable[[Generator], Distribution]

KINDS = {"person": "by person", "parametric": "parametric", "cluster": "by cluster"}
FEWEST_REPLICATES, MOST_REPLICATES = 2, 20_000
MOST_FAILURES = 0.02  # more than this could fill the tail of a 95% interval
FEWEST_PERSONS = 5  # with fewer, many resamples are copies of one person
TRACE = 1e-4  # of a row's weight, kept by every row in a regression's resample
MOST_SIMULATED = 50_000_000


def bootstrap(
    fit: Fitted,
    kind: str | None = None,
    replicates: int = 200,
    *,
    clusters: ArrayLike | None = None,
    rng: Seed = None,
    progress: bool | None = None,
) -> Fitted:
    """The same fit, with bootstrap refits as its draws."""
    from tqdm import tqdm

    if not isinstance(replicates, Integral) or not (
        FEWEST_REPLICATES <= replicates <= MOST_REPLICATES
    ):
        raise InputError(
            f"replicates is {replicates!r}. Give a whole number from {FEWEST_REPLICATES} to "
            f"{MOST_REPLICATES:,}; an interval needs 200 or so."
        )
    kind, refit = _scheme(fit, kind, clusters)
    priors, failures = [], 0
    streams = np.random.default_rng(rng).spawn(replicates)
    quiet = None if progress is None else not progress
    with tqdm(streams, desc="Bootstrap", unit="fit", disable=quiet) as bar:
        for stream in bar:
            try:
                priors.append(refit(stream))
            except ConvergenceError as error:
                if (failures := failures + 1) > MOST_FAILURES * replicates:
                    raise ConvergenceError(
                        f"{failures} of the first {failures + len(priors)} bootstrap refits did "
                        "not converge, and leaving them out could bias the intervals. Use the "
                        "fit's own intervals, or a stronger penalty."
                    ) from error

    note = f"Intervals come from {len(priors):,} bootstrap refits ({KINDS[kind]})."
    if failures:
        note += f" Another {failures:,} did not converge and are left out."
        warnings.warn(note, RuntimeWarning, stacklevel=2)
    if fit.regression is not None:
        note += " Those of coefficients, groups and persons are still analytic."
    facts = {"kind": kind, "replicates": len(priors), "failed": failures}
    draws = Draws.joined([Draws.of(prior) for prior in priors], np.ones(len(priors)))
    draws = draws.compacted(FINE_BITS) if fit.model.family.constrained else draws
    return replace(fit, solution=fit.solution.with_draws(draws, note, bootstrap=facts))


def _scheme(fit: Fitted, kind: str | None, labels: ArrayLike | None) -> tuple[str, Refit]:
    design, weights = fit.rows.design, fit.rows.weights
    clusters, strata = (None, None) if design is None else (design.clusters, design.strata)
    if labels is not None:
        clusters, strata = read_units(fit.rows.data, weights > 0, labels, strata)
    if kind is None:
        kind = "person" if clusters is None else "cluster"
    if kind not in KINDS:
        raise InputError(f'kind is {kind!r}. Use "person", "parametric" or "cluster".')
    if kind == "cluster":
        if clusters is None:
            raise InputError('kind="cluster" needs labels. Give clusters= here or to fit.')
        return kind, _by_cluster(fit, weights, clusters, strata)
    if clusters is not None or (design is not None and design.replicates is not None):
        raise InputError(
            f'kind="{kind}" would take clustered rows as independent. Use kind="cluster" with '
            "clusters=, or the fit's own intervals, which reflect the design."
        )
    if kind == "person":
        if fit.row_counts.persons < FEWEST_PERSONS:
            raise InputError(
                f"Resampling fewer than {FEWEST_PERSONS} persons gives intervals that are far too "
                'short. Use the fit\'s own intervals, or kind="parametric".'
            )
        return kind, _by_person(fit, weights, strata)
    if design is not None:
        raise InputError('A sampling design cannot be simulated from G. Use kind="person".')
    return kind, _parametric(fit, weights)


def _by_person(fit: Fitted, weights: Array, strata: Array | None) -> Refit:
    worth = fit.rows.sample.worth()  # fewer are drawn, so that refits vary by any model error too
    if fit.rows.design is None and fit.regression is None:
        # The prepared rows have the persons' distribution of likelihoods, and may be far fewer.
        data, counts = fit.rows.prepared(fit.model.family)

        def refit(rng: Generator) -> Distribution:
            drawn = _resampled(counts * worth, rng) / worth
            return fit.model.estimate(Rows.compressed(Sample(data, drawn).take(drawn > 0))).prior

        return refit
    counts = np.where(weights > 0, fit.rows.counts, 0.0)
    each = weights / np.where(counts > 0, counts, 1)
    groups = _members(strata, counts > 0)

    def refit_rows(rng: Generator) -> Distribution:
        drawn = np.zeros(len(counts))
        for rows in groups:
            drawn[rows] = _resampled(counts[rows] * worth, rng, strata is not None) / worth
        return _reweighted(fit, weights, each * drawn)

    return refit_rows


def _by_cluster(fit: Fitted, weights: Array, clusters: Array, strata: Array | None) -> Refit:
    present = np.bincount(clusters, weights) > 0
    stratum = np.zeros(len(present), np.intp)
    if strata is not None:
        stratum[clusters] = strata
    groups, worth = _members(stratum, present), fit.rows.sample.worth()
    # Each row's weight varies too, by what the likelihood's error adds to independent sampling.
    shape = np.where(weights > 0, fit.rows.counts, 1) * worth / max(1 - worth, TINY)

    def refit(rng: Generator) -> Distribution:
        times = np.zeros(len(present))
        for members in groups:
            times[members] = _resampled(np.ones(len(members)), rng, one_fewer=True)
        drawn = times[clusters] if worth == 1 else rng.gamma(shape * times[clusters]) / shape
        return _reweighted(fit, weights, weights * drawn)

    return refit


def _reweighted(fit: Fitted, weights: Array, drawn: Array) -> Distribution:
    # A resample can miss a rare level. A trace of every row keeps its coefficient defined.
    trace = 0.0 if fit.regression is None else TRACE
    return fit.refit(counts=np.maximum(drawn, trace * weights)).prior


def _parametric(fit: Fitted, counts: Array) -> Refit:
    data, worth = fit.rows.data, fit.rows.sample.worth()
    repeats = bool(((counts != 0) & (counts != 1)).any())
    if counts.sum() > MOST_SIMULATED or (repeats and fit.regression is not None):
        raise InputError(
            f"A parametric bootstrap simulates each person: at most {MOST_SIMULATED:,}, and one "
            'per row if there are covariates or precision dependence. Use kind="person".'
        )

    def refit(rng: Generator) -> Distribution:
        if fit.regression is not None:
            true = np.nan_to_num(simulate_true(fit, rng))
            return fit.refit(data.simulate(true, rng)).prior
        persons = np.floor(counts * worth + rng.random(len(counts))).astype(np.intp)
        rows = data.take(np.repeat(np.arange(len(counts)), persons))
        true = working_grid(fit.prior.rvs(len(rows), rng=rng), data.link)
        sample = Sample(rows.simulate(true, rng), np.full(len(rows), 1 / worth)).informative()
        prepared = fit.model.family.prepare(compress(sample) if repeats else sample)
        return fit.model.estimate(Rows.compressed(prepared)).prior

    return refit


def _resampled(counts: Array, rng: Generator, one_fewer: bool = False) -> Array:
    """Counts drawn with replacement, with the same total.

    Drawing `one_fewer` and scaling up (Rao and Wu) gives a small stratum its full variance.
    """
    total = counts.sum()
    size = max(round(total) - one_fewer, 1)
    return rng.multinomial(size, counts / total) * (total / size)


def _members(labels: Array | None, present: Array) -> list[Array]:
    rows = np.flatnonzero(present)
    if labels is None:
        return [rows]
    rows = rows[np.argsort(labels[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1)
