"""Mixtures of multivariate normals, and Bayes's rule for them under normal errors.

Arrays that hold persons are laid out as (d, d, components, persons), so that every operation runs
along the long axis and nothing loops over persons.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gmodel.arrays import TINY, Array, floored

LOG_2PI = float(np.log(2 * np.pi))
#: The normal scores at which a copula's margins are held. The two far ones continue the tails.
KNOTS = np.concatenate([[-1e6], np.linspace(-4, 4, 161), [1e6]])


@dataclass(frozen=True, eq=False)
class Normals:
    """z ~ Σ weights[k] · N(means[k], covs[k]), with θ = z in standard units.

    A Gaussian copula has `quantiles` (d, knots) too, and then θ_j = quantiles[j] at z_j.
    """

    weights: Array
    means: Array
    covs: Array
    quantiles: Array | None = None

    def theta(self, j: int, z: Array) -> Array:
        return z if self.quantiles is None else np.interp(z, KNOTS, self.quantiles[j])

    def z(self, j: int, theta: Array) -> Array:
        return theta if self.quantiles is None else np.interp(theta, self.quantiles[j], KNOTS)

    def log_slope(self, j: int, theta: Array) -> Array | float:
        """log dz/dθ."""
        if self.quantiles is None:
            return 0.0
        slopes = np.log(np.diff(KNOTS) / np.diff(self.quantiles[j]))
        return slopes[np.searchsorted(self.quantiles[j, 1:-1], theta)]

    @property
    def sds(self) -> Array:
        return np.sqrt(np.diagonal(self.covs, axis1=1, axis2=2))


def mixture_moments(weights: Array, means: Array, covs: Array) -> tuple[Array, Array]:
    """The mean and covariance of a mixture, or of each in a stack of mixtures."""
    mean = np.einsum("...k,...ka->...a", weights, means)
    offsets = means - mean[..., None, :]
    spread = covs + offsets[..., :, None] * offsets[..., None, :]
    return mean, np.einsum("...k,...kab->...ab", weights, spread)


def correlations(cov: Array) -> Array:
    sd = np.sqrt(np.diagonal(cov, axis1=-2, axis2=-1)) + TINY
    scaled = np.clip(cov / sd[..., :, None] / sd[..., None, :], -1, 1)
    return np.where(np.eye(cov.shape[-1], dtype=bool), 1.0, scaled)


def matrix_power(matrices: Array, power: float) -> Array:
    """Of symmetric matrices. An eigenvalue that rounding has made negative counts as tiny."""
    values, vectors = np.linalg.eigh(matrices)
    values = np.maximum(values, 1e-15 * values[..., -1:] + TINY)
    return (vectors * values[..., None, :] ** power) @ vectors.mT


class Sites(NamedTuple):
    """Normal likelihoods, exp(offset) · N(centre; z, diag(variance) + shared).

    `centre` and `variance` have shape (d, 1 or components, persons). `shared` (d, d, 1, persons)
    holds the covariances of correlated errors.
    """

    centre: Array
    variance: Array
    offset: Array
    shared: Array | None = None


class Update(NamedTuple):
    """Bayes's rule in each component: P = (Σ + S)⁻¹, u = P (x − μ), and log w N(x; μ, Σ + S)."""

    normals: Normals
    precision: Array
    pull: Array
    log_joint: Array

    @classmethod
    def of(cls, normals: Normals, sites: Sites) -> "Update":
        d, persons = len(sites.centre), sites.centre.shape[-1]
        total = np.repeat(normals.covs.transpose(1, 2, 0)[..., None], persons, axis=-1)
        if sites.shared is not None:
            total += sites.shared
        for j in range(d):
            total[j, j] += sites.variance[j]
        log_determinant = _invert(total)
        residual = sites.centre - normals.means.T[..., None]
        pull = np.einsum("abkn,bkn->akn", total, residual)
        distance = np.einsum("akn,akn->kn", residual, pull)
        log_joint = sites.offset - (distance + log_determinant + d * LOG_2PI) / 2
        return cls(normals, total, pull, log_joint + np.log(normals.weights + TINY)[:, None])

    def means(self) -> Array:
        """μ + Σ u, shape (d, components, persons)."""
        moved = self.normals.covs @ self.pull.transpose(1, 0, 2) + self.normals.means[..., None]
        return moved.transpose(1, 0, 2)

    def covs(self) -> Array:
        """Σ − Σ P Σ, shape (d, d, components, persons)."""
        d, _, components, persons = self.precision.shape
        prior = self.normals.covs
        half = prior @ self.precision.transpose(0, 2, 1, 3)
        result = np.empty_like(half, shape=(d, d, components, persons), order="C")
        for b in range(d):
            np.matmul(-prior, half[:, :, b].transpose(1, 0, 2), out=result[b].transpose(1, 0, 2))
        result += prior.transpose(1, 2, 0)[..., None]
        for j in range(d):
            np.maximum(result[j, j], 1e-15 * prior[:, j, j, None], out=result[j, j])
        return result

    def scores(self, chances: Array) -> Array:
        """The slopes of log f in each component's logit, mean and upper triangle of Σ."""
        d = len(self.pull)
        scores = np.empty((1 + d + d * (d + 1) // 2, *chances.shape))
        scores[0], scores[1 : 1 + d], at = 1, self.pull, 1 + d
        for a in range(d):
            row = scores[at : at + d - a]
            np.multiply(self.pull[a], self.pull[a:], out=row)
            row -= self.precision[a, a:]
            row[0] /= 2
            at += d - a
        scores *= chances
        scores[0] -= self.normals.weights[:, None]
        return scores


def chances_of(log_joint: Array) -> tuple[Array, Array]:
    """Each person's chance of each component, and their log marginal likelihood."""
    peak = log_joint.max(axis=0)
    chances = np.exp(floored(log_joint - peak, -100))  # smaller products would be subnormal
    total = chances.sum(axis=0)
    return chances / total, peak + np.log(total)


def _invert(matrices: Array) -> Array:
    """Invert in place by Goodnight's (1979) sweep, and return the log determinants."""
    d, determinant = len(matrices), np.ones(matrices.shape[2:])
    for j in range(d):
        row = np.concatenate([matrices[:j, j], matrices[j, j:]])
        pivot = np.maximum(row[j], 1e-25)
        determinant *= pivot
        scaled = row / pivot
        for a in range(d):
            if a != j:
                matrices[a, a:] -= row[a] * scaled[a:]
        matrices[:j, j], matrices[j, j:] = scaled[:j], scaled[j:]
        matrices[j, j] = -1 / pivot
    for a in range(d):
        np.negative(matrices[a, a:], out=matrices[a, a:])
        matrices[a + 1 :, a] = matrices[a, a + 1 :]
    return np.log(determinant)
