"""The uncertainty in G that persons share, as a few scenarios within which they are independent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gmodel.arrays import Array
from gmodel.distribution.densities import Densities
from gmodel.distribution.draws import Draws
from gmodel.grid.bayes import likelihood_matrix
from gmodel.posterior.marginals import Marginals
from gmodel.posterior.persons import Block

DRAWS = 128
TYPICAL_ROWS = 400


def scenarios(posterior: Marginals, most: int, levels: Array) -> Iterator[tuple[float, Marginals]]:
    """Split the draws of G into sets of like draws, and yield each set's weight and posterior.

    Persons are independent given G, and nearly so given a set. The sets are cut where G's
    quantiles at `levels` differ most. Mixed again, they give each person's posterior exactly.
    """
    blocks = posterior.blocks
    if most == 1 or all(len(block.draws) == 1 for block in blocks):
        yield 1.0, posterior
        return
    weights, chosen = _in_step(blocks)
    features = np.hstack(
        [
            _quantiles(block.draws, levels)[which]
            for block, which in zip(blocks, chosen, strict=True)
        ]
    )
    for members in _bisect(features, weights, most):
        share = weights[members].sum()
        given = (
            replace(
                b, draws=Draws(b.draws.domain, b.draws.mass[c[members]], weights[members] / share)
            )
            for b, c in zip(blocks, chosen, strict=True)
        )
        yield share, replace(posterior, blocks=tuple(given))


def shared_variance(posterior: Marginals, theta: Array) -> Array:
    """The variance, over draws of G, of the expected number of persons below each `theta`."""
    weights, chosen = _in_step(posterior.blocks)
    picked = np.searchsorted(weights.cumsum(), (np.arange(DRAWS) + 0.5) / DRAWS)
    below = np.zeros((len(theta), DRAWS))
    present = sum(len(block.rows) for block in posterior.blocks)
    for block, which in zip(posterior.blocks, chosen, strict=True):
        if len(block.draws) == 1:
            continue
        size = max(16, TYPICAL_ROWS * len(block.rows) // present)
        block, counts = _typical(block, posterior.counts[block.rows], size)
        domain = block.draws.domain
        order = np.argsort(domain.points)
        mass = block.draws.mass[which[picked]][:, order]
        matrix = likelihood_matrix(block.data, domain)[0][:, order]
        shares = counts[:, None] / np.maximum(matrix @ mass.T, 1e-200)
        points = domain.points[order][None]
        if block.location is not None and block.scale is not None:
            points = block.location[:, None] + block.scale[:, None] * points
        for place, cut in enumerate(theta):
            below[place] += np.vecdot(shares.T @ (matrix * (points <= cut)), mass)
    return below.var(axis=1)


def _typical(block: Block, counts: Array, size: int) -> tuple[Block, Array]:
    """An even sample of the rows that G can move, and how many persons each stands for."""
    centre, width = block.data.approximation()
    rows = np.flatnonzero((width > 0) & (counts > 0))
    total = counts[rows].sum()
    if len(rows) <= size:
        return block.take(rows), counts[rows]
    rows = rows[:: 1 + len(rows) // (64 * size)]
    rows = rows[np.lexsort([centre[rows], width[rows]])]
    reached = counts[rows].cumsum()
    rows = rows[np.searchsorted(reached, (np.arange(size) + 0.5) / size * reached[-1])]
    return block.take(rows), np.full(size, total / size)


def _in_step(blocks: Sequence[Block]) -> tuple[Array, list[Array]]:
    """Weights, and each block's draw of G under each. Blocks move in step, as they do in `rvs`."""
    ends = [np.cumsum(block.draws.weights)[:-1] for block in blocks]
    cuts = np.unique(np.concatenate([[0, 1], *ends]).round(12))
    weights = np.diff(cuts)
    return weights, [np.searchsorted(end, cuts[:-1] + weights / 2) for end in ends]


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
