"""Draws of one candidate, from the sandwich covariance of its coefficients.

The data pin down G's mean and covariance, which are curved functions of the coefficients. Normal
draws of those would leave the ridge of the likelihood. So each draw is moved and stretched to
have the mean and covariance that the delta method gives it.
"""

from dataclasses import replace

import numpy as np

from gmodel.arrays import Array
from gmodel.distribution.draws import positive_factor, student_scores
from gmodel.joint.candidates import ShrunkenMixture
from gmodel.joint.copula import Margins
from gmodel.joint.normals import Normals, matrix_power, mixture_moments

DRAWS = 200  # enough for the 65 moments of ten values to have exactly their covariance
NUDGE = 1e-5  # for forward differences
LEAST_DF = 3  # with fewer, a draw's variance would be infinite


def draw(
    candidate: ShrunkenMixture,
    coefficients: Array,
    covariance: Array,
    persons: float,
    margins: Margins | None = None,
) -> list[Normals]:
    """Equally likely draws. Each is followed by its mirror image, so any first few are balanced."""
    shape, d = coefficients.shape, len(candidate.origin)
    centre, cov = mixture_moments(*candidate.parameters(coefficients))
    root, whiten = matrix_power(cov, 0.5), matrix_power(cov, -0.5)
    # On the scale where G is spherical, even a nearly singular one keeps its digits.
    origin, axes = whiten @ (candidate.origin - centre), whiten @ candidate.axes
    candidate = replace(candidate, origin=origin, axes=axes)
    mean, cov = mixture_moments(*candidate.parameters(coefficients))
    nudged = coefficients + NUDGE * np.eye(coefficients.size).reshape(-1, *shape)
    means, covs = mixture_moments(*candidate.parameters(nudged))
    mean_slopes, cov_slopes = (means - mean) / NUDGE, (covs - cov) / NUDGE

    # The first scores are exactly uncorrelated, so they go to the directions that move the moments.
    factor = matrix_power(covariance, 0.5)
    slopes = np.hstack([mean_slopes, cov_slopes[:, *np.triu_indices(d)]])
    factor = factor @ np.linalg.qr(factor @ slopes, mode="complete").Q
    scores = student_scores(DRAWS, coefficients.size, max(persons - d, LEAST_DF))
    changes = scores.reshape(2, DRAWS // 2, -1).swapaxes(0, 1).reshape(DRAWS, -1) @ factor.T

    values, vectors = np.linalg.eigh(np.tensordot(changes, cov_slopes, 1))
    values = positive_factor(values, least=-5)
    wanted = (vectors * np.sqrt(values)[:, None]) @ vectors.mT
    # Student's tails are for the moments; a logarithm so far out would overflow them.
    drawn = coefficients + np.clip(changes, -6, 6).reshape(-1, *shape)
    weights, means, covs = candidate.parameters(drawn)
    own_mean, own_cov = mixture_moments(weights, means, covs)
    stretch = root @ wanted @ matrix_power(own_cov, -0.5)
    wanted_mean = centre + changes @ mean_slopes @ root
    means = wanted_mean[:, None] + (means - own_mean[:, None]) @ stretch.mT
    covs = stretch[:, None] @ covs @ stretch.mT[:, None]
    quantiles = None if margins is None else margins.drawn(DRAWS)
    return [
        Normals(weights[r], means[r], covs[r], None if quantiles is None else quantiles[r])
        for r in range(DRAWS)
    ]
