"""The uncertainty in G, as weighted draws of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import ndtri

from gmodel.arrays import TINY, Array, frozen
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support

NOTICEABLE = 0.25  # the squared share of added mass, times the persons
RESTORING_STEPS = 12


@dataclass(frozen=True, eq=False)
class Draws:
    """Distributions on one support: `mass` (draws, points), with `weights` that sum to one."""

    domain: Support
    mass: Array
    weights: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "mass", frozen(self.mass))
        object.__setattr__(self, "weights", frozen(self.weights))

    @classmethod
    def of(cls, prior: Distribution) -> "Draws":
        """A G that is taken as known."""
        domain, mass = prior.domain, prior.mass
        if not domain.nodes.size and not mass.all():  # as the NPMLE leaves most of its grid
            domain, mass = Support(atoms=domain.atoms[mass > 0], link=domain.link), mass[mass > 0]
        return cls(domain, mass[None], np.ones(1))

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, draw: int) -> Distribution:
        return Distribution(self.domain, self.mass[draw])

    def __iter__(self) -> Iterator[Distribution]:
        return (self[draw] for draw in range(len(self)))

    @cached_property
    def average(self) -> Array:
        return np.maximum(self.weights @ self.mass, TINY)

    @cached_property
    def relative(self) -> Array:
        """Each draw over the average, with ratios so small that they only slow BLAS set to 0."""
        ratio = self.mass / self.average
        return np.where(ratio > 1e-100, ratio, 0.0)


@lru_cache(maxsize=256)
def normal_scores(count: int, dimension: int) -> Array:
    """A fixed, even stand-in for `count` standard normal vectors, in mirrored pairs.

    No seed is involved, so a fit is reproducible. The points follow a Kronecker sequence, and the
    leading coordinates are then given exactly unit covariance.
    """
    numbers = np.arange(2, 20 * dimension + 10)
    primes = numbers[(numbers[:, None] % numbers[:50] == 0).sum(axis=1) == (numbers <= 51)]
    steps = np.arange(1, count // 2 + 1)[:, None]
    scores = ndtri((steps * np.sqrt(primes[:dimension])) % 1)
    leading = scores[:, : max(1, 2 * len(scores) // 3)]
    rotation, triangle = np.linalg.qr(leading)
    leading[:] = rotation * np.sign(np.diag(triangle))
    scores /= np.sqrt(np.mean(scores**2, axis=0))
    return frozen(np.concatenate([scores, -scores]))


def perturbed(mass: Array, change: Array, rows: tuple[Array, Array] | None = None) -> Array:
    """mass · (1 + change), bent where it would near 0, and scaled to sum to one.

    The data pin down linear functionals of G, so the delta method holds on this scale. Normal
    draws of log g would instead put heaps of mass where there are no data.

    Bending adds mass. Given the `rows`' likelihood matrix and weights, any excess that the data
    would notice is taken back, by Richardson and Lucy's steps towards the unbent marginals.
    """
    factor = np.where(change > -0.5, 1 + change, np.exp(2 * np.clip(change, -50, -0.5) + 1) / 2)
    draws = mass * factor
    if rows is not None and (draws.sum(axis=-1).mean() - 1) ** 2 * rows[1].sum() > NOTICEABLE:
        matrix, weights = rows
        fitted = matrix @ mass + TINY
        wanted = np.maximum((mass * change) @ matrix.T / fitted + 1, 0.1) * weights
        exposure = (weights / fitted) @ matrix + TINY
        for _ in range(RESTORING_STEPS):
            draws *= np.maximum((wanted / (draws @ matrix.T + TINY)) @ matrix / exposure, 1e-3)
    return draws / draws.sum(axis=-1, keepdims=True)
