"""The bootstrap: a fit whose draws are refits to resampled or simulated data."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from gmodel.arrays import Array, Seed, weighted_quantile
from gmodel.data.base import Sample
from gmodel.data.compression import compress, informative
from gmodel.distribution.densities import Densities
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support, working_grid
from gmodel.errors import ConvergenceError, InputError
from gmodel.inference.functionals import is_about_intervals
from gmodel.survey.design import read_units

if TYPE_CHECKING:
    from gmodel.fitting import Fit

Refit = Callable[[Generator], Distribution]

KINDS = {"person": "by person", "parametric": "parametric", "cluster": "by cluster"}
FEWEST_REPLICATES, MOST_REPLICATES = 2, 20_000
MOST_FAILURES = 0.02  # more than this could fill the tail of a 95% interval
FEWEST_PERSONS = 5  # with fewer, many resamples are copies of one person
TRACE = 1e-4
MOST_SIMULATED = 50_000_000
MOST_ATOMS = 300
NODES_PER_NODE = 3  # the common support is this much finer than a refit's own
LEAST_MASS = 1e-15  # a refit has this much at a node past its own range


def bootstrap(
    fit: "Fit",
    kind: str | None = None,
    replicates: int = 200,
    *,
    clusters: ArrayLike | None = None,
    rng: Seed = None,
    progress: bool | None = None,
) -> "Fit":
    """The same fit, with bootstrap refits as its draws.

    `infer`, `band` and `table` of the result give percentile intervals and bootstrap standard
    errors, also after `save` and `load`. Each refit chooses its penalty afresh. With covariates,
    groups or precision dependence this concerns the marginal G alone: posteriors, coefficients and
    results by group keep their analytic uncertainty.

    Parameters
    ----------
    kind : {"person", "parametric", "cluster"}, optional
        Resample persons, simulate new data from the fitted G, or resample whole clusters within
        their strata. The default is by cluster if there are clusters, and otherwise by person.
    replicates : int
    clusters : array_like, optional
        One label per row, if the fit was not given them.
    rng : int or numpy.random.Generator, optional
    progress : bool, optional
        Whether to show a progress bar. By default one is shown at a terminal.

    Raises
    ------
    ConvergenceError
        If more than 2% of the refits fail. Fewer are named in a warning and in the summary.

    Examples
    --------
    >>> import gmodel as gm
    >>> schools = gm.datasets.eight_schools()
    >>> fit = gm.fit(schools["estimate"], schools["se"])
    >>> len(fit.bootstrap("parametric", 10, rng=1).draws)
    10
    """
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
    old = fit.solution
    solution = replace(
        old,
        draws=on_one_support(priors),
        notes=(*(line for line in old.notes if not is_about_intervals(line)), note),
        details={
            **old.details,
            "bootstrap": {"kind": kind, "replicates": len(priors), "failed": failures},
        },
        table={name: column for name, column in old.table.items() if name == "theta"},
    )
    return replace(fit, solution=solution)


def _scheme(fit: "Fit", kind: str | None, labels: ArrayLike | None) -> tuple[str, Refit]:
    origin = fit.origin
    design = origin.design
    weights = np.where(origin.complete, origin.counts if design is None else design.weights, 0.0)
    clusters, strata = (None, None) if design is None else (design.clusters, design.strata)
    if labels is not None:
        clusters, strata = read_units(origin.data, weights > 0, labels, strata)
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
        if fit.census.persons < FEWEST_PERSONS:
            raise InputError(
                f"Resampling fewer than {FEWEST_PERSONS} persons gives intervals that are far too "
                'short. Use the fit\'s own intervals, or kind="parametric".'
            )
        return kind, _by_person(fit, weights, strata)
    if design is not None:
        raise InputError('A sampling design cannot be simulated from G. Use kind="person".')
    return kind, _parametric(fit, weights)


def _by_person(fit: "Fit", weights: Array, strata: Array | None) -> Refit:
    origin = fit.origin
    if origin.design is None and fit.regression is None:
        # The prepared rows have the persons' distribution of likelihoods, and may be far fewer.
        data, counts = origin.sample

        def refit(rng: Generator) -> Distribution:
            drawn = _resampled(counts, rng)
            return origin.family.solve(Sample(data, drawn).take(drawn > 0), origin.grid).prior

        return refit
    counts = np.where(weights > 0, origin.counts, 0.0)
    each = weights / np.where(counts > 0, counts, 1)
    groups = _members(strata, counts > 0)

    def refit_rows(rng: Generator) -> Distribution:
        drawn = np.zeros(len(counts))
        for rows in groups:
            drawn[rows] = _resampled(counts[rows], rng, one_fewer=strata is not None)
        return _reweighted(fit, weights, each * drawn)

    return refit_rows


def _by_cluster(fit: "Fit", weights: Array, clusters: Array, strata: Array | None) -> Refit:
    present = np.bincount(clusters, weights) > 0
    stratum = np.zeros(len(present), np.intp)
    if strata is not None:
        stratum[clusters] = strata
    groups = _members(stratum, present)

    def refit(rng: Generator) -> Distribution:
        times = np.zeros(len(present))
        for members in groups:
            times[members] = _resampled(np.ones(len(members)), rng, one_fewer=True)
        return _reweighted(fit, weights, weights * times[clusters])

    return refit


def _reweighted(fit: "Fit", weights: Array, drawn: Array) -> Distribution:
    # A resample can miss a rare level. A trace of every row keeps its coefficient defined.
    trace = 0.0 if fit.regression is None else TRACE
    return fit.refit(counts=np.maximum(drawn, trace * weights)).prior


def _parametric(fit: "Fit", counts: Array) -> Refit:
    origin, link = fit.origin, fit.origin.data.link
    repeats = bool(((counts != 0) & (counts != 1)).any())
    if counts.sum() > MOST_SIMULATED or (repeats and fit.regression is not None):
        raise InputError(
            f"A parametric bootstrap simulates each person: at most {MOST_SIMULATED:,}, and one "
            'per row if there are covariates or precision dependence. Use kind="person".'
        )

    def refit(rng: Generator) -> Distribution:
        if fit.regression is not None:
            true = np.nan_to_num(fit.simulate_true(rng))
            return fit.refit(origin.data.simulate(true, rng)).prior
        persons = np.floor(counts + rng.random(len(counts))).astype(np.intp)
        rows = origin.data.take(np.repeat(np.arange(len(counts)), persons))
        true = working_grid(fit.prior.rvs(len(rows), rng=rng), link)
        sample = informative(rows.simulate(true, rng), np.ones(len(rows)))
        prepared = origin.family.prepare(compress(sample) if repeats else sample)
        return origin.family.solve(prepared, origin.grid).prior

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


def on_one_support(priors: Sequence[Distribution]) -> Draws:
    """Equally weighted draws from distributions that may each have their own grid and atoms."""
    first, weights = priors[0].domain, np.full(len(priors), 1 / len(priors))
    if all(np.array_equal(prior.domain.points, first.points) for prior in priors):
        domain = Support(first.nodes, first.atoms, first.link, first.open_ends)
        return Draws(domain, np.array([prior.mass for prior in priors]), weights)

    nodes = np.sort(np.concatenate([prior.domain.nodes for prior in priors]))
    count = NODES_PER_NODE * max(len(prior.domain.nodes) for prior in priors)
    if len(distinct := np.unique(nodes)) > count:
        distinct = np.unique(np.quantile(nodes, np.linspace(0, 1, count), method="nearest"))
    atoms = _common_atoms(priors)
    below, above = np.any([prior.domain.open_ends for prior in priors], axis=0).tolist()
    mass = np.array([np.append(_on_nodes(p, distinct), _on_atoms(p, atoms)) for p in priors])
    mass /= mass.sum(axis=1, keepdims=True)
    return Draws(Support(distinct, atoms, first.link, (below, above)), mass, weights)


def _common_atoms(priors: Sequence[Distribution]) -> Array:
    places = np.concatenate([prior.domain.atoms for prior in priors])
    sizes = np.concatenate([prior.atoms[1] for prior in priors])
    places, sizes = places[sizes > 0], sizes[sizes > 0]
    if len(distinct := np.unique(places)) <= MOST_ATOMS:
        return distinct
    levels = np.linspace(0, 1, MOST_ATOMS // 2)
    # By size, so that a shared atom stays in place; and by number, so that light tails are kept.
    return np.union1d(
        weighted_quantile(places, sizes, levels), np.quantile(places, levels, method="nearest")
    )


def _on_nodes(prior: Distribution, nodes: Array) -> Array:
    """The density's mass nearest to each node."""
    own = prior.domain.nodes
    if not own.size:
        return np.full(len(nodes), LEAST_MASS)
    mass = prior.mass[None, : len(own)]
    density = Densities(own[None], mass, own[:0], mass[:, :0])
    borders = np.concatenate([nodes[:1], (nodes[1:] + nodes[:-1]) / 2, nodes[-1:]])
    return np.maximum(np.diff(density.cdf(borders[None])[0]), LEAST_MASS)


def _on_atoms(prior: Distribution, atoms: Array) -> Array:
    """Each atom shared between its two neighbours, which keeps the mean."""
    if not atoms.size:
        return atoms
    place = np.interp(prior.domain.atoms, atoms, np.arange(len(atoms)))
    left, sizes = place.astype(np.intp), prior.atoms[1]
    upper = sizes * (place - left)
    shared = np.bincount(np.append(left, left + 1), np.append(sizes - upper, upper), len(atoms) + 1)
    return shared[:-1]
