"""Uncertainty for the NPMLE, which has no standard errors of its own.

Bootstrap refits show how its atoms move, but agree wrongly wherever none of them has mass, as in
the tails or when G is fitted as one point. The default prior's draws leave no such gaps, but know
nothing of the NPMLE's roughness. Each kind gets half of the weight.
"""

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Sample
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.priors.base import Likelihood
from gmodel.priors.spline.family import Spline
from gmodel.solver.mixture import Mixture, Table, maximise

MOST_ROWS_UNPOOLED = 1000  # for a start or a refit; to pool fewer would save no time
REFITS = 100
REFIT_GAP = 0.05
MOST_ATOMS_MOVED = 60
EM_STEPS = 5


def pooled_draws(sample: Sample, prior: Distribution, points: Array | None) -> Draws:
    """`points` are where a refit may put mass, beside the prior's atoms; None if G has bumps."""
    family = Spline()
    pooled = family.prepare(sample)
    refitted = pooled if len(sample.data) > MOST_ROWS_UNPOOLED else sample
    parts = [family.solve(pooled, sample.data.grid).draws, _refits(refitted, prior, points)]
    if not prior.domain.nodes.size:  # G must stay on the user's grid
        parts = [part.on(prior.domain) for part in parts]
    return Draws.joined(parts, np.ones(2))


def _refits(sample: Sample, prior: Distribution, points: Array | None) -> Draws:
    """The Bayesian bootstrap. Its weights are a fixed sequence, so a fit is reproducible."""
    domain, mass = prior.domain, prior.mass
    if points is not None:
        atoms, mass = domain.atoms, prior.atoms[1]
        domain = Support(atoms=np.union1d(points, atoms), link=domain.link)
        mass = np.bincount(np.searchsorted(domain.atoms, atoms), mass, len(domain.atoms))
    held = mass > 0
    likelihood = Likelihood.of(sample, domain)
    order = np.lexsort(likelihood.sample.data.approximation())
    candidates = Table(np.arange(len(held)), np.ascontiguousarray(likelihood.matrix[order].T))
    start = Mixture(candidates.points[held], candidates.likelihood[held], mass[held])
    generator, masses = np.random.default_rng(0), []
    for _ in range(REFITS):
        weights, mixture = generator.gamma(likelihood.weights[order]) + 1e-12, start
        if points is not None and held.sum() <= MOST_ATOMS_MOVED:
            mixture, _ = maximise(candidates, weights, REFIT_GAP, start, confirm=False)
        else:  # only sharp rows give so many atoms, and for those EM converges at once
            for _ in range(EM_STEPS):
                mixture = mixture.em_step(weights)
        masses.append(np.bincount(mixture.points, mixture.mass, len(held)))
    return Draws(domain, np.array(masses), np.full(REFITS, 1 / REFITS))
