"""The default prior for one cluster: a few penalised fits, averaged by their evidence.

    share ∝ prior odds · evidence ^ TEMPERING

`_shares` has the details, and benchmarks/candidates.py measures what each part is worth.
"""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, ndtr

from gmodel.arrays import Array, chunks, normalised_exp
from gmodel.data.base import Sample
from gmodel.errors import ConvergenceError
from gmodel.grid.clusters import Cluster
from gmodel.grid.nodes import Grid
from gmodel.priors.base import Likelihood, Solution, bounded_persons
from gmodel.priors.spline import atoms
from gmodel.priors.spline.candidates import (
    Candidate,
    ParametricCandidate,
    SpikedCandidate,
    SplineCandidate,
    StandardRows,
)
from gmodel.priors.spline.log_spline import PENALTIES, LogSpline, path
from gmodel.priors.spline.parametric import BETA, NORMAL, POINT, SPIKE
from gmodel.solver.newton import finish

#: The prior odds on each candidate. Those on a spline hold for each penalty on its path.
PRIOR_ODDS = {
    "normal": 1.5,
    "one point": 0.15,
    "beta": 1.5,
    "a point and a normal": 0.4,
    "spline": 1.0,
    "tilted beta": 1.5,
    "a point and a spline": 0.5,
}
TEMPERING = 0.6  # no candidate is the true model, so none should win as fast as Bayes's rule has it
FEW_PERSONS = 15  # with so many, the odds on a model of shape are a quarter of the above
ROUGH_PERSONS = 100  # an approximate likelihood that is worth fewer would only mislead on shape
NO_SPREAD_SHARE = 0.03  # enough for a 95% interval for the SD to start at 0
LEAST_SHARE = 0.01
OUT_OF_REACH = 6.0  # a fit whose log evidence is this far below the best could get 2% at most
PEAKED = 0.6  # a density this high, per SD, hints at an atom; a normal's is 0.4
CLEAR_EVIDENCE = np.log(20)  # "strong", on Kass and Raftery's (1995) scale
DRAWS = 216  # about 240 after rounding up, which puts six beyond each end of a 95% interval
UNBOUNDED_NOTE = (
    "No row bounds its true value on both sides, as when every score is zero or perfect. How far "
    "out G lies is then the prior's guess, and not a finding."
)


def average(cluster: Cluster, shows_shape: bool, penalty: float | None = None) -> Solution:
    """The default prior, or with a `penalty` the one spline that has it.

    A cluster of a few outliers, which `shows_shape` is false for, is a normal.
    """
    grid, data = cluster.grid, cluster.sample.data
    likelihood = Likelihood.of(cluster.sample, grid.domain)
    too_rough = data.likelihood_error() is not None and likelihood.weights.sum() < ROUGH_PERSONS
    any_shape = shows_shape and bool(np.ptp(data.approximation()[0])) and not too_rough

    # The splines come first, as they also give the others their units and their starting values.
    spline = LogSpline.on(grid, likelihood)
    splines = list(
        path(spline.fit, [penalty] if penalty else PENALTIES[: None if any_shape else 1])
    )
    evidence = normalised_exp(np.array([s.log_evidence for s in splines]))
    masses = spline.objective.mass(np.array([s.optimum.point for s in splines]))
    rows = StandardRows.of(grid, likelihood, evidence @ masses, roughest=masses[-1])

    found: list[Candidate] = [
        SplineCandidate("spline", s.optimum, s.log_evidence, spline.objective) for s in splines
    ]
    if not (penalty and shows_shape):
        others = _simple_models(rows, shows_shape)
        if any_shape:
            others += _models_of_shape(rows, spline, max(c.log_evidence for c in found + others))
        others = [c for c in others if atoms.is_plausible(c.estimate, rows, grid.domain)]
        found = found + others if any_shape else (others or found)
    is_bounded = any(bounded_persons(cluster.sample.take(rows)) for rows in chunks(len(data), 64))
    notes = _notes(found, grid) if is_bounded else (UNBOUNDED_NOTE,)

    homogeneity = _homogeneity(found, likelihood.sample)
    # If either test allows one true value for all, so must the SD's interval. The summary says
    # so only if both do.
    chosen, shares = _shares(found, rows, may_be_equal=max(homogeneity, default=0) > 0.05)
    chosen = [
        replace(c, optimum=o)
        for c, o in zip(chosen, finish([c.optimum for c in chosen]), strict=True)
    ]
    drawn = [c.draws(_draw_count(share)) for c, share in zip(chosen, shares, strict=True)]
    draws = atoms.as_draws(drawn, shares, rows, grid.domain)

    estimates = [c.estimate for c in chosen]
    shown = atoms.shown_shares(estimates, shares)
    marginals = shown @ np.vstack([rows.marginals(estimate) for estimate in estimates])
    by_name: Counter = Counter()
    for candidate, share in zip(chosen, shown.tolist(), strict=True):
        by_name[candidate.name] += share
    return Solution(
        atoms.as_distribution(estimates, shown, rows, draws.domain),
        draws,
        float(likelihood.weights @ (likelihood.offset + np.log(marginals))),
        notes=notes,
        details={
            "penalty": float(np.exp(evidence @ np.log([s.strength for s in splines]))),
            "shares": dict((+by_name).most_common()),
        }
        | ({"homogeneity_p": min(homogeneity)} if homogeneity and is_bounded else {}),
    )


def _simple_models(rows: StandardRows, with_point: bool) -> list[Candidate]:
    """A normal and one point. Here and below, a model that cannot be fitted gets no share."""
    found: list[Candidate] = []
    for family in [NORMAL, POINT] if with_point else [NORMAL]:
        least = found[0].log_evidence - 2 * OUT_OF_REACH if found else -np.inf
        with suppress(ConvergenceError), np.errstate(all="ignore"):
            found.append(ParametricCandidate.fitted(family, rows, least))
    return found


def _models_of_shape(rows: StandardRows, spline: LogSpline, best: float) -> list[Candidate]:
    """A beta and a spike, and splines that refine each, if they near the `best` evidence."""
    found: list[Candidate] = []
    with suppress(ConvergenceError), np.errstate(all="ignore"):
        found.append(beta := ParametricCandidate.fitted(BETA, rows, best - OUT_OF_REACH))
        # A trace of the first fit lets the tilt put mass past the beta's edges.
        tilted = spline.tilting(beta.estimate.density[0] + 1e-4 * rows.grid.mass)
        # A tilt's evidence is the beta's, times what its splines add to a tilt that has none.
        log_factor = beta.log_evidence - (stiff := tilted.fit(1e6)).log_evidence
        for s in path(tilted.fit, PENALTIES[1:], stiff):
            found.append(
                SplineCandidate(
                    "tilted beta", s.optimum, s.log_evidence + log_factor, tilted.objective
                )
            )
    peaked = (rows.grid.mass / rows.grid.widths).max() * rows.grid.sd > PEAKED
    with suppress(ConvergenceError), np.errstate(all="ignore"):
        # Even beside a normal that fits badly, an atom shows where to try one beside a spline.
        found.append(
            spike := ParametricCandidate.fitted(
                SPIKE, rows, -np.inf if peaked else best - OUT_OF_REACH
            )
        )
        if peaked:
            found += SpikedCandidate.path(spline, rows, spike.estimate)
    return found


def _shares(
    found: Sequence[Candidate], rows: StandardRows, may_be_equal: bool
) -> tuple[list[Candidate], Array]:
    """The candidates that get a share, and their shares."""
    names, log_evidence = (
        np.array([c.name for c in found]),
        np.array([c.log_evidence for c in found]),
    )
    odds, is_point = np.array([PRIOR_ODDS[name] for name in names]), names == POINT.name
    # With little to go on, a model of shape has a posterior that its draws cannot follow. A row's
    # information about G's skewness is its reliability cubed, times that of an exact value.
    noise = np.minimum(
        rows.likelihood.sample.data.approximation()[1] / rows.unit / rows.grid.sd, 1e30
    )
    persons = rows.weights @ (1 + noise**2) ** -3
    odds[~is_point & (names != NORMAL.name)] *= (persons / (persons + FEW_PERSONS)) ** 2 + 1e-9
    # Whether there is any spread is a question with a true answer, so it is not tempered.
    behind = log_evidence - log_evidence.max()
    shares = normalised_exp(np.log(odds) + np.where(is_point, 1, TEMPERING) * behind)
    # Lowering every share alike lets a fit enter the average gradually as the data change.
    shares = np.maximum(shares - LEAST_SHARE, 0)
    shares = np.maximum(
        shares / shares.sum(),
        NO_SPREAD_SHARE * (is_point & may_be_equal & (behind > -OUT_OF_REACH)),
    )
    kept = np.flatnonzero(shares)
    return [found[k] for k in kept.tolist()], shares[kept] / shares[kept].sum()


def _draw_count(share: float) -> int:
    """A multiple of 8, as draws are mirrored twice."""
    return 8 * math.ceil(share * DRAWS / 8)


def _homogeneity(found: Sequence[Candidate], sample: Sample) -> list[float]:
    """The p-values for one true value: by the likelihood ratio to a normal, and by Cochran's Q."""
    log_likelihoods = {c.name: c.optimum.log_likelihood for c in found}
    if not {POINT.name, NORMAL.name} <= log_likelihoods.keys():
        return []
    p_values = [
        ndtr(-np.sqrt(2 * max(log_likelihoods[NORMAL.name] - log_likelihoods[POINT.name], 0)))
    ]
    if sample.data.bell_shaped and (df := sample.weights.sum() - 1) > 0:
        x, width = sample.data.approximation()
        z = (x - np.average(x, weights=sample.weights * (width.min() / width) ** 2)) / width
        p_values.append(chdtrc(df, sample.weights @ z**2))
    return [float(p) for p in p_values]


def _notes(found: Sequence[Candidate], grid: Grid) -> tuple[str, ...]:
    """Whether the data can tell G from a normal."""
    normal = [c.log_evidence for c in found if c.name == NORMAL.name]
    if not normal or max(c.log_evidence for c in found) - normal[0] >= CLEAR_EVIDENCE:
        return ()
    link = grid.domain.link.name
    scale = {"identity": "", "reliability": " in -log(1 - reliability)"}.get(
        link, f" on the {link} scale"
    )
    return (f"The shape of G is not distinguishable from normal{scale}.",)
