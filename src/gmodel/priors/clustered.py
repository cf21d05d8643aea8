"""G as a mixture of clusters, each fitted alone, with shares that are themselves uncertain."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import gammaincinv

from gmodel.arrays import Array, as_percent
from gmodel.data.base import Sample
from gmodel.distribution.draws import Draws, even_levels
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.errors import in_words
from gmodel.grid.clusters import Cluster
from gmodel.grid.nodes import with_empty_nodes
from gmodel.priors.base import Likelihood, Solution

DRAWS = 256
FEWEST_FOR_SHAPE = 8  # a smaller cluster beside others shows no shape, and is taken as normal
PRIOR_PERSONS = 0.5  # in each cluster: Jeffreys's prior for the shares
MOST_NAMED = 4

#: Fits one cluster, given whether it has persons enough to show a shape.
Solver = Callable[[Cluster, bool], Solution]


def by_cluster(sample: Sample, clusters: Sequence[Cluster], solve: Solver) -> Solution:
    """The clusters' solutions as one. Its details are those of the largest cluster."""
    shares = np.array([cluster.share for cluster in clusters])
    largest = int(shares.argmax())
    parts = [
        solve(c, k == largest or c.persons >= FEWEST_FOR_SHAPE) for k, c in enumerate(clusters)
    ]
    main = parts[largest]
    if len(parts) == 1 and np.isinf(clusters[0].bounds).all():
        return main
    domain, mass = _side_by_side(
        clusters, [(p.prior.domain, p.prior.mass[None]) for p in parts], shares[None]
    )
    prior = Distribution(domain, mass[0])
    if len(parts) == 1:  # only nodes out to the bounds are added
        domain, mass = _side_by_side(clusters, [(main.draws.domain, main.draws.mass)], shares[None])
        return replace(main, prior=prior, draws=Draws(domain, mass, main.draws.weights))

    # The shares have a Dirichlet posterior, independent of each cluster's own.
    of_shares, of_parts = np.split(even_levels(DRAWS, 2 * len(parts)), 2, axis=1)
    gammas = gammaincinv(np.array([c.persons for c in clusters]) + PRIOR_PERSONS, of_shares)
    picked = [
        (p.draws.domain, p.draws.mass[p.draws.pick(u)])
        for p, u in zip(parts, of_parts.T, strict=True)
    ]
    domain, mass = _side_by_side(clusters, picked, gammas / gammas.sum(axis=1, keepdims=True))
    return Solution(
        prior,
        Draws(domain, mass, np.full(DRAWS, 1 / DRAWS)),
        Likelihood.of(sample, prior.domain)(prior.mass),
        main.plug_in,
        (
            _note(clusters, parts, largest),
            *(f"In the largest cluster: {note}" for note in main.notes),
        ),
        {k: v for k, v in main.details.items() if k != "homogeneity_p"} | {"clusters": len(parts)},
    )


def _side_by_side(
    clusters: Sequence[Cluster], parts: Sequence[tuple[Support, Array]], shares: Array
) -> tuple[Support, Array]:
    """Each cluster's masses (draws, points) times its `shares` (draws, clusters), on one support.

    Nodes with no mass fill the stretches between, so that a new person can be scored there.
    """
    nodes: list[Array] = []
    densities: list[Array] = []
    sizes = []
    for cluster, (domain, mass), share in zip(clusters, parts, shares.T, strict=True):
        below, above = with_empty_nodes(domain.nodes, *cluster.bounds)
        own, weighted = np.concatenate([below, domain.nodes, above]), mass * share[:, None]
        density = np.pad(weighted[:, : len(domain.nodes)], ((0, 0), (len(below), len(above))))
        if nodes:  # the border is a node of both neighbours
            densities[-1][:, -1] += density[:, 0]
            own, density = own[1:], density[:, 1:]
        nodes.append(own)
        densities.append(density)
        sizes.append(weighted[:, len(domain.nodes) :])
    atoms = np.concatenate([domain.atoms for domain, _ in parts])
    order = np.argsort(atoms)
    domain = replace(
        parts[0][0],
        nodes=np.concatenate(nodes),
        atoms=atoms[order],
        open_ends=(bool(np.isinf(clusters[0].bounds[0])), bool(np.isinf(clusters[-1].bounds[1]))),
        atom_ranges=np.vstack([domain.atom_ranges for domain, _ in parts]),
    )
    return domain, np.hstack([*densities, np.hstack(sizes)[:, order]])


def _note(clusters: Sequence[Cluster], parts: Sequence[Solution], largest: int) -> str:
    others = sorted(set(range(len(parts))) - {largest}, key=lambda k: -clusters[k].share)
    spread = parts[largest].prior.std()

    def place(k: int) -> str:
        gap = abs(parts[k].prior.mean() - parts[largest].prior.mean())
        unit = 10 ** np.floor(np.log10(max(gap / 10, min(spread, gap))))  # no finer than is needed
        what = "an outlier" if clusters[k].persons < 1.5 else "a cluster"
        share = as_percent(clusters[k].share)
        return f"{what} near {unit * round(parts[k].prior.mean() / unit):,.12g} ({share} of G)"

    listed = [place(k) for k in others[:MOST_NAMED]]
    listed += [f"{len(others) - MOST_NAMED} more"] * (len(others) > MOST_NAMED)
    named = in_words(listed)
    return f"Apart from the rest there is {named}. G's mean and SD include what lies apart."
