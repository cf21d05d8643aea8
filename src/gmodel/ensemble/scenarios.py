"""The uncertainty in G that persons share, as a few scenarios within which they are independent."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gmodel.arrays import Array
from gmodel.distribution.draws import Draws
from gmodel.distribution.pieces import Pieces
from gmodel.distribution.posterior import Marginals


def scenarios(posterior: Marginals, most: int, levels: Array) -> Iterator[tuple[float, Marginals]]:
    """Split the draws of G into a few sets of like draws, and yield each set's weight and posterior.

    Persons are independent given G, and nearly so given a set. The sets are cut where G's
    quantiles at `levels` differ most. Mixed again, they give each person's posterior exactly.
    """
    blocks = posterior.blocks
    if most == 1 or all(len(block.draws) == 1 for block in blocks):
        yield 1.0, posterior
        return
    # Blocks pass through their draws in step, as they do in `rvs`.
    ends = [np.cumsum(block.draws.weights)[:-1] for block in blocks]
    cuts = np.unique(np.concatenate([[0, 1], *ends]).round(12))
    weights = np.diff(cuts)
    chosen = [np.searchsorted(end, cuts[:-1] + weights / 2) for end in ends]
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


def _quantiles(draws: Draws, levels: Array) -> Array:
    domain, split = draws.domain, len(draws.domain.nodes)
    mass = draws.mass
    return Pieces(domain.nodes[None], mass[:, :split], domain.atoms, mass[:, split:]).ppf(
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
