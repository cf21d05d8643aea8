"""The uncertainty in G that persons share, as a few scenarios within which they are independent."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import even_rows
from gmodel.distribution.densities import Densities
from gmodel.distribution.draws import Draws
from gmodel.grid.bayes import likelihood_matrix
from gmodel.posterior.persons import Persons

DRAWS = 128
TYPICAL_ROWS = 400


def scenarios(posterior: Persons, most: int, levels: Array) -> Iterator[tuple[float, Persons]]:
    """Split the draws of G into sets of like draws, and yield each set's weight and posterior.

    Persons are independent given G, and nearly so given a set. The sets are cut where G's
    quantiles at `levels` differ most. Mixed again, they give each person's posterior exactly.
    """
    draws = posterior.draws
    if most == 1 or len(draws) == 1:
        yield 1.0, posterior
        return
    live = np.flatnonzero(draws.weights > 1e-12)
    for members in _bisect(_quantiles(draws, levels)[live], draws.weights[live], most):
        weights = draws.weights[live[members]]
        given = Draws(draws.domain, draws.mass[live[members]], weights / weights.sum())
        yield weights.sum(), replace(posterior, draws=given)


def shared_variance(posterior: Persons, theta: Array) -> Array:
    """The variance, over draws of G, of the expected number of persons below each `theta`."""
    persons, domain = _typical(posterior), posterior.draws.domain
    order = np.argsort(domain.points)
    mass = posterior.draws.evenly_picked(DRAWS)[:, order]
    matrix = likelihood_matrix(persons.data, domain)[0][:, order]
    shares = persons.counts[:, None] / np.maximum(matrix @ mass.T, 1e-200)
    points = domain.points[order][None]
    if persons.location is not None and persons.scale is not None:
        points = persons.location[:, None] + persons.scale[:, None] * points
    return np.var([np.vecdot(shares.T @ (matrix * (points <= cut)), mass) for cut in theta], axis=1)


def _typical(persons: Persons) -> Persons:
    """An even sample, by precision and by place, of the rows that G can move."""
    centre, width = persons.data.approximation()
    rows = np.flatnonzero((width > 0) & (persons.counts > 0))
    if len(rows) <= TYPICAL_ROWS:
        return persons.take(rows)
    total, rows = persons.counts[rows].sum(), rows[:: 1 + len(rows) // (64 * TYPICAL_ROWS)]
    rows = rows[np.lexsort([centre[rows], width[rows]])]
    rows = rows[even_rows(persons.counts[rows], TYPICAL_ROWS)]
    return replace(persons.take(rows), counts=np.full(len(rows), total / len(rows)))


def _quantiles(draws: Draws, levels: Array) -> Array:
    domain, split = draws.domain, len(draws.domain.nodes)
    mass = draws.mass
    return Densities(domain.nodes[None], mass[:, :split], domain.atoms, mass[:, split:]).ppf(
        levels[None]
    )


def _bisect(features: Array, weights: Array, most: int) -> list[Array]:
    """Keep halving the most varied set across its principal axis."""

    def halves(members: Array) -> tuple[float, Array, Array]:
        share = weights[members]
        centred = features[members] - share @ features[members] / share.sum()
        _, sizes, axes = np.linalg.svd(np.sqrt(share)[:, None] * centred, full_matrices=False)
        upper = centred @ axes[0] > 0
        return sizes[0] * (0 < upper.sum() < len(upper)), members[upper], members[~upper]

    sets = [halves(np.arange(len(weights)))]
    while len(sets) < most and max(sets, key=lambda cut: cut[0])[0] > 0:
        sets.sort(key=lambda cut: cut[0])
        sets += map(halves, sets.pop()[1:])
    return [np.concatenate(cut[1:]) for cut in sets]
