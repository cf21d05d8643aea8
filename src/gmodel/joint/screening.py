"""A first look at the persons by moments: where most of them lie, and who is far from them."""

import numpy as np
from scipy.special import chdtri

from gmodel.arrays import TINY, Array, chunks
from gmodel.joint.battery import BLOCK, EXACT, Standardised
from gmodel.joint.normals import Normals, Update

FAR_ALONE = 8.0  # robust SDs on one value, past which a person is kept out of the first moments
FAR = 1e-9  # the tail of χ² within which nobody is an outlier; a million normal rows stay in it
GAP = 1.5  # neighbouring distances in a lognormal tail are seldom in so large a ratio


def rough_normal(data: Standardised, weights: Array) -> Normals:
    """The moments of the estimates less those of their errors, with vague rows counting less."""
    (centre, variance), shared = data.rough, data.sites().shared
    trust = data.battery.seen / (1 + variance)
    counted = trust * weights
    mean = np.vecdot(counted, centre) / (counted.sum(axis=1) + TINY)
    residual, pairs = centre - mean[:, None], counted @ trust.T + TINY
    noise = np.diag(np.vecdot(counted * trust, variance))
    if shared is not None:
        noise += np.einsum("an,bn,abn->ab", counted, trust, shared[:, :, 0])
    values, vectors = np.linalg.eigh(((counted * residual) @ (trust * residual).T - noise) / pairs)
    # A variance cannot be told from 0 to within the sampling error of the noise along its axis.
    persons = (data.battery.seen @ weights).min()
    error = vectors.T**2 @ np.diag(noise / pairs) * np.sqrt(2 / max(persons, 2))
    values = np.maximum(values, np.maximum(error, np.maximum(-values, EXACT**2)))
    return Normals(np.ones(1), mean[None], ((vectors * values) @ vectors.T)[None])


def outliers(data: Standardised, weights: Array) -> Array:
    """Who lies past an empty stretch, on one value or in profile, and would bend the fit.

    A long tail has no such stretch. It is part of G's shape, and the candidates fit it.
    """
    centre, variance = data.rough
    remote = (centre**2 > FAR_ALONE**2 * (1 + variance)).any(axis=0)
    normal, squares = rough_normal(data, weights * ~remote), np.empty(len(data))
    for rows in chunks(len(data), 8 * BLOCK):
        pull = Update.of(normal, data.take(rows).sites()).pull[:, 0]
        squares[rows] = ((centre[:, rows] - normal.means.T) * pull).sum(axis=0)
    # Mahalanobis's distance, in units of the farthest that a normal person goes.
    limits = chdtri(np.arange(len(centre) + 1).clip(1), FAR)[data.battery.seen.sum(axis=0)]
    distance = np.sqrt(np.maximum(squares, 0) / limits) * (weights > 0)
    ordered = np.sort(distance)
    past_a_gap = ordered[1:][ordered[1:] > np.maximum(GAP * ordered[:-1], 1)]
    return distance >= past_a_gap.min(initial=np.inf)


def outlying_normal(data: Standardised, weights: Array, others: Array) -> Normals:
    """One normal for all the outliers, widened by its mean's error as judged from the `others`.

    It is made from estimates rounded to whole SDs, so that it gives away no person's own.
    """
    centre, shares = np.rint(data.rough[0]), weights / weights.sum()
    mean = centre @ shares
    offsets = centre - mean[:, None]
    cov = (offsets * shares) @ offsets.T + others / len(shares) + np.eye(len(mean)) / 12
    return Normals(np.ones(1), mean[None], cov[None])
