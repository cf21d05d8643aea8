"""The default fit: a few penalised fits, averaged by their evidence."""

import numpy as np

from gmodel.arrays import Array, normalised_exp
from gmodel.data.base import Sample
from gmodel.distribution.draws import Draws, normal_scores, perturbed
from gmodel.distribution.layout import lay_out
from gmodel.distribution.prior import Distribution
from gmodel.priors.base import Likelihood, Solution
from gmodel.priors.smooth import SmoothModel
from gmodel.solver.newton import confirm


def average_fits(sample: Sample, grid: Array | None, penalty: float | None = None) -> Solution:
    layout = lay_out(sample, grid)
    likelihood = Likelihood.of(sample, layout.domain)
    model = SmoothModel.of(layout, layout.reduce(likelihood.matrix), likelihood.weights)
    path = list(model.path()) if penalty is None else [model.fit(penalty, model.centre)]
    shares = normalised_exp(np.array([point.log_evidence for point in path]))
    path, shares = [p for p, s in zip(path, shares, strict=True) if s > 0.02], shares[shares > 0.02]
    shares /= shares.sum()
    confirm([point.optimum for point in path])
    masses = [model.objective.mass(point.optimum.point) for point in path]
    scores = normal_scores(64, len(model.centre))
    draws = [
        perturbed(mass, scores @ (model.objective.centred(mass) @ point.optimum.model.axes).T)
        for mass, point in zip(masses, path, strict=True)
    ]
    prior = Distribution(layout.domain, layout.restore(shares @ np.array(masses)))
    return Solution(
        prior,
        Draws(layout.domain, layout.restore(np.vstack(draws)), np.repeat(shares / 64, 64)),
        likelihood(prior.mass),
        details={"penalty": float(np.exp(shares @ np.log([p.strength for p in path])))},
    )
