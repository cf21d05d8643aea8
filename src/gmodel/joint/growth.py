"""True growth percentiles: the rank of a true value among persons with the same earlier ones.

A person's percentile is 100 · F(θ_later | θ_earlier) under G. It is as uncertain as their true
values are, so it has a posterior (Lockwood and Castellano 2015).
"""

import numpy as np
from scipy.special import ndtr, ndtri

from gmodel.arrays import TINY, Array, normalised_exp
from gmodel.distribution.draws import normal_scores
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.joint.bayes import Posteriors
from gmodel.joint.marginals import NEGLIGIBLE, Piece
from gmodel.joint.normals import LOG_2PI, Normals, chances_of, matrix_power
from gmodel.links import Link

POINTS_PER_VALUE = 8  # at which a component of a posterior is sampled; exact for a normal G
_SCORES = np.linspace(-8, 8, 161)


def _percent(score: Array) -> Array:
    return 100 * ndtr(score)


def _score(percent: Array) -> Array:
    return ndtri(percent / 100)


def _log_slope(score: Array) -> Array:
    return np.log(100) - (score**2 + LOG_2PI) / 2


#: In the population, percentiles are uniform, and so their normal scores are standard normal.
UNIFORM = Distribution(
    Support(_SCORES, link=Link("percentile", _percent, _score, _log_slope, 0, 100)),
    normalised_exp(-(_SCORES**2) / 2),
)


def of_percentile(
    posteriors: Posteriors, prior: list[tuple[float, Normals]], values: list[int]
) -> list[Piece]:
    """The pieces of the percentile's normal score. The last of `values` is the one ranked."""
    points, pieces = normal_scores(POINTS_PER_VALUE * len(values), len(values)), []
    for part, chances in posteriors:
        means, covs = part.means[values], part.covs[np.ix_(values, values)]
        for k in np.flatnonzero(chances.max(axis=1) > NEGLIGIBLE):
            roots = matrix_power(covs[:, :, k].transpose(2, 0, 1), 0.5)
            z = means[:, k, None] + (roots @ points.T).transpose(1, 2, 0)
            theta = np.array([part.normals.theta(j, v) for j, v in zip(values, z, strict=True)])
            scores = _rank(prior, values, theta.reshape(len(values), -1)).reshape(z.shape[1:])
            sd = scores.std(axis=0) + 1e-9
            pieces.append(Piece(chances[k], scores.mean(axis=0), sd, np.zeros_like(sd)))
    return pieces


def _rank(prior: list[tuple[float, Normals]], values: list[int], theta: Array) -> Array:
    """Φ⁻¹ F(last | the others) at points `theta` (values, m)."""
    logs, scores = [], []
    for share, g in prior:
        z = np.array([g.z(j, v) for j, v in zip(values, theta, strict=True)])
        # With the ranked value last, the last of Cholesky's residuals is its conditional score.
        roots = np.linalg.cholesky(g.covs[:, values][:, :, values] * (1 + 1e-12 * np.eye(len(z))))
        residuals = np.linalg.inv(roots) @ (z - g.means[:, values, None])
        volume = np.log(np.diagonal(roots, axis1=1, axis2=2)[:, :-1]).sum(axis=1)
        slope = sum(g.log_slope(j, v) for j, v in zip(values[:-1], theta, strict=False))
        height = (np.log(share * g.weights + TINY) - volume)[:, None] + slope
        logs.append(height - (residuals[:, :-1] ** 2).sum(axis=1) / 2)
        scores.append(residuals[:, -1])
    below = (chances_of(np.vstack(logs))[0] * ndtr(np.vstack(scores))).sum(axis=0)
    return ndtri(np.clip(below, 1e-14, 1 - 1e-14))
