"""Bayes's rule for a chunk of rows, and the likelihood matrix that a fit needs.

A row whose likelihood is wide is evaluated on G's own nodes, where the trapezoid rule is all but
exact. A row that is narrower than their spacing, or beyond their range, gets nodes of its own.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gmodel.arrays import TINY, Array, chunks, exp_from_peak, floored, trapezoid_widths
from gmodel.data.base import Data
from gmodel.distribution.densities import Densities, locate
from gmodel.distribution.draws import Draws
from gmodel.distribution.support import Support

CHUNK_CELLS = 2**17  # rows times points at a time, which stays near the processor's cache
WIDE_FOR_POSTERIOR = 1.25  # likelihood width over node spacing; quantiles need more than sums do
WIDE_FOR_FIT = 0.75
NEGLIGIBLE_LOG = -200.0  # below this, exp would make subnormal products, which are slow
LEAST_LOG = -600.0  # with one G there are no such products, and exp underflows at -708
NEGLIGIBLE_MASS = 1e-6  # of a posterior; it moves no mean or interval
THIRD_ORDER = 1e-3  # var(f) · sd(r), under which leaving it out moves a mean by about 1e-4 SDs
RULED_OUT_LOG = -1000.0
MAX_ZOOMS = 30

_WINDOW = 3 * np.sinh(np.arange(-44, 45) / 12)  # steps of 1/4 near 0, reaching to ±58
_WINDOW_STEPS = np.gradient(_WINDOW)
_TAIL = np.sinh(np.linspace(-8, 8, 65)) / 30  # crowds around a cut, from which a tail falls steeply


def chunk_rows(domain: Support) -> int:
    return max(16, CHUNK_CELLS // len(domain.points))


def likelihood_matrix(data: Data, domain: Support) -> tuple[Array, Array]:
    """P and c, such that row i has marginal likelihood exp(c[i]) · P[i] @ mass."""
    matrix, offset = np.empty((len(data), len(domain.points))), np.empty(len(data))
    for rows in chunks(len(data), chunk_rows(domain)):
        part = data.take(rows)
        logs = part.log_likelihood(domain.points)
        if domain.nodes.size and (narrow := ~_is_wide(part, domain, WIDE_FOR_FIT)).any():
            closed, sharp = replace(domain, open_ends=(False, False)), part.take(narrow)
            nodes = _own_nodes(sharp, closed, *sharp.approximation())
            values, peak = exp_from_peak(sharp.log_likelihood(nodes))
            means = _mean_at_nodes(domain, nodes, values * trapezoid_widths(nodes))
            logs[narrow, : len(domain.nodes)] = np.log(np.maximum(means, TINY)) + peak[:, None]
        matrix[rows], offset[rows] = exp_from_peak(logs, NEGLIGIBLE_LOG)
    return matrix, offset


def posteriors(data: Data, draws: Draws) -> Iterator[tuple[Array, Densities, Array]]:
    """Yield row numbers, those rows' posteriors, and their log marginal likelihoods.

    With several draws of G, a posterior is the weighted average of those under each draw.
    """
    domain, split = draws.domain, len(draws.domain.nodes)
    wide = _is_wide(data, domain, WIDE_FOR_POSTERIOR) if split else np.ones(len(data), bool)
    if wide.any():
        rows = np.flatnonzero(wide)
        logs = (data if wide.all() else data.take(rows)).log_likelihood(domain.points)
        at_ends = logs[:, [0, split - 1]]
        logs += np.log(draws.average)
        mass, peak = exp_from_peak(logs, NEGLIGIBLE_LOG if len(draws) > 1 else LEAST_LOG)
        total = mass.sum(axis=1)
        log_marginal = peak + np.log(total)
        mass /= total[:, None]
        if len(draws) > 1:
            _average_over_draws(mass, draws)
        # A row with posterior mass past an open end is done again below, on nodes of its own.
        beyond = at_ends - log_marginal[:, None] + np.log(domain.outside_mass)
        leaks = (beyond > np.log(NEGLIGIBLE_MASS)) & domain.open_ends
        if leaks.any():
            stays = ~leaks.any(axis=1)
            wide[rows[~stays]] = False
            rows, mass, log_marginal = rows[stays], mass[stays], log_marginal[stays]
        if len(rows):
            nodes = domain.nodes[None]
            densities = Densities(
                nodes, mass[:, :split], domain.atoms, mass[:, split:], domain.link
            )
            yield rows, densities, log_marginal
    if not wide.all():
        rows = np.flatnonzero(~wide)
        yield rows, *own_posteriors(data.take(rows), draws)


def _average_over_draws(mass: Array, draws: Draws) -> None:
    """Turn posteriors under the average ḡ into Σ_d w_d L g_d / f_d, in place.

    With r_d = g_d / ḡ the factor is Σ_d w_d r_d / f_d, where f_d = mass @ r_d. If a row's marginal
    is well known that is 1 - cov(r, f) + var(f), to second order, which takes a fifth of the time.
    """
    if mass.shape[1] > len(draws):  # then the covariances would be no shorter a way
        unsure, factor = np.arange(len(mass)), np.empty(mass.shape)
    else:
        factor = mass @ draws.relative_covariance
        variance = np.vecdot(factor, mass)
        third_order = variance * np.sqrt(mass @ np.diag(draws.relative_covariance))
        unsure = np.flatnonzero(third_order > THIRD_ORDER)
        np.subtract(1 + variance[:, None], factor, out=factor)
        floored(factor, 0.5)  # far from the row's own mass, r may vary widely
    for some in chunks(len(unsure), max(16, CHUNK_CELLS // 4 // len(draws))):
        marginals = mass[unsure[some]] @ draws.relative.T
        factor[unsure[some]] = _weights_over_marginals(draws, marginals) @ draws.relative
    mass *= factor
    mass /= mass.sum(axis=1, keepdims=True)


def own_posteriors(data: Data, draws: Draws, cut: Array | None = None) -> tuple[Densities, Array]:
    """Posteriors on nodes of each row's own, crowded also around `cut` if a tail is wanted."""
    domain = draws.domain
    centre, scale = (np.array(values) for values in data.approximation())
    vague = ~(scale < 10 * np.ptp(domain.nodes))
    centre[vague], scale[vague] = domain.nodes.mean(), np.ptp(domain.nodes)
    extra = None if cut is None else cut[:, None] + scale[:, None] * _TAIL
    every_row = np.arange(len(data))
    for zoom in range(MAX_ZOOMS):
        nodes = _own_nodes(data, domain, centre, scale, extra)
        densities, log_marginal = _posteriors_on(nodes, data, draws)
        # The posterior can lie far from the likelihood's centre, or be narrower: zoom in on it.
        mode = densities.node_mass.argmax(axis=1)
        share = densities.node_mass[every_row, mode] / np.maximum(
            densities.node_mass.sum(axis=1), TINY
        )
        width, place = trapezoid_widths(nodes)[every_row, mode], nodes[every_row, mode]
        coarse = (share > 0.25) & (width > 1e-13 * np.abs(place))
        near = np.abs(nodes - centre[:, None]) < 2 * scale[:, None]
        astray = np.vecdot(densities.node_mass, near) < 1e-3 * densities.node_mass.sum(axis=1)
        astray &= (zoom == 0) & ~coarse
        if not (coarse | astray).any():
            break
        centre[coarse | astray] = place[coarse | astray]
        scale[coarse] = (width * 0.4 / np.maximum(share, 0.25))[coarse]
        scale[astray] = np.minimum(scale, width * 0.4 / np.maximum(share, TINY))[astray]
    return densities, log_marginal


def _posteriors_on(nodes: Array, data: Data, draws: Draws) -> tuple[Densities, Array]:
    domain, split, count = draws.domain, len(draws.domain.nodes), nodes.shape[1]
    widths = np.maximum(trapezoid_widths(nodes), TINY)
    logs = np.hstack(
        [data.log_likelihood(nodes) + np.log(widths), data.log_likelihood(domain.atoms)]
    )
    prior_mass = draws.average[None]
    if len(draws) > 1:
        values, _ = exp_from_peak(logs.copy(), NEGLIGIBLE_LOG)
        on_nodes, on_atoms = values[:, :count], values[:, count:]
        outside = (nodes < domain.nodes[0]) | (nodes > domain.nodes[-1])
        tail = np.zeros(nodes.shape)
        tail[outside] = np.exp(domain.tail_log_density(nodes[outside]))
        means = np.hstack([_mean_at_nodes(domain, nodes, on_nodes * ~outside), on_atoms])
        marginals = (means * draws.average) @ draws.relative.T + np.vecdot(on_nodes, tail)[:, None]
        shares = _weights_over_marginals(draws, marginals)
        prior_mass = (shares / shares.sum(axis=1, keepdims=True)) @ draws.relative * draws.average
    logs[:, :count] += domain.log_density(prior_mass[:, :split], nodes)
    logs[:, count:] += np.log(np.maximum(prior_mass[:, split:], TINY))
    mass, peak = exp_from_peak(logs, np.log(TINY))
    total = mass.sum(axis=1)
    mass /= total[:, None]
    densities = Densities(nodes, mass[:, :count], domain.atoms, mass[:, count:], domain.link)
    return densities, peak + np.log(total)


def _weights_over_marginals(draws: Draws, marginals: Array) -> Array:
    """Each draw's weight over the row's marginal likelihood under it. Overwrites `marginals`."""
    marginals += 1e-100
    return np.divide(draws.weights, marginals, out=marginals)


def _is_wide(data: Data, domain: Support, ratio: float) -> Array:
    centre, scale = data.approximation()
    return scale >= ratio * domain.spacing(centre)


def _own_nodes(
    data: Data, domain: Support, centre: Array, scale: Array, extra: Array | None = None
) -> Array:
    """Sorted nodes per row: G's or those of a window around `centre`, whichever are finer."""
    centre, scale = np.clip(centre, *domain.bounds)[:, None], scale[:, None]
    window = centre + scale * _WINDOW
    low, high = domain.nodes[[0, -1]]
    inside = (window > low) & (window < high)
    too_coarse = inside & (scale * _WINDOW_STEPS > domain.spacing(window))

    score = np.abs(domain.nodes - centre) / scale
    step = scale * np.sqrt(9 + np.minimum(score, 1e100) ** 2) / 12
    unwanted = (score < _WINDOW[-1]) & (step < domain.spacing(domain.nodes))
    unwanted[:, [0, -1]] = False
    reference = centre if extra is None else extra[:, [extra.shape[1] // 2]]
    ruled_out = data.log_likelihood(domain.nodes) < data.log_likelihood(reference) + RULED_OUT_LOG
    unwanted |= ruled_out & (score > _WINDOW[-1])
    # The density drops just outside an open end.
    brinks = np.array([low, high]) + 1e-6 * np.minimum(scale, domain.widths.min()) * [-1, 1]
    parts = [
        np.where(too_coarse, np.nan, window),
        np.where(unwanted, np.nan, domain.nodes),
        np.where(unwanted[:, [0, -1]], np.nan, brinks),
    ]
    nodes = np.clip(np.hstack(parts if extra is None else [*parts, extra]), *domain.bounds)
    nodes.sort(axis=1)
    # Rows with fewer nodes than the others repeat their last, which adds no width.
    nodes = nodes[:, : np.count_nonzero(~np.isnan(nodes).all(axis=0))]
    return np.fmin(nodes, np.nanmax(nodes, axis=1, keepdims=True))


def _mean_at_nodes(domain: Support, nodes: Array, integrand: Array) -> Array:
    """The likelihood averaged around each of G's nodes, from its integrand on finer `nodes`."""
    rows, size = len(nodes), len(domain.nodes)
    cell, fraction = locate(domain.nodes[None], nodes)
    place = (cell + size * np.arange(rows)[:, None]).ravel()
    upper = (integrand * fraction).ravel()
    total = np.bincount(place, integrand.ravel() - upper, rows * size)
    total += np.bincount(place + 1, upper, rows * size)
    return total.reshape(rows, size) / domain.widths
