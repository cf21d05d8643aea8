"""The posterior of one quantity, a value or a sum of values, as a table for each person."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from gmodel.arrays import Array, floored
from gmodel.joint.bayes import Posteriors
from gmodel.joint.normals import Normals
from gmodel.posterior.tabulated import CORE, NODES, STEP, WIDTHS

MOST_SKEW = 1.2  # Hall's transformation gives a believable density up to about here
NEGLIGIBLE = 1e-9  # a component that is less likely than this for a whole block is passed over
_BORDERS = ((NODES[1:] + NODES[:-1]) / 2)[:, None]
_NODES = NODES.astype(np.float32)[:, None]


class Piece(NamedTuple):
    """One component for each person: its chance and three moments.

    For value j of a `copula`, given as (normals, j), they are moments of z and not of θ.
    """

    chance: Array
    mean: Array
    sd: Array
    skew: Array
    copula: tuple[Normals, int] | None = None

    def place(self) -> tuple[Array, Array]:
        """Roughly the mean and SD of θ."""
        if self.copula is None:
            return self.mean, self.sd
        normals, j = self.copula
        low, middle, high = (normals.theta(j, self.mean + z * self.sd) for z in (-2, 0, 2))
        return middle, (high - low) / 4

    def density(self, centre: Array, scale: Array) -> Array:
        """At the nodes, times the chance."""
        if self.copula is not None:  # from the cdf, as an atom may lie between two nodes
            normals, j = self.copula
            x = (normals.z(j, centre + scale * _BORDERS) - self.mean) / self.sd
            below = ndtr(_without_skew(np.clip(x, -30, 30), self.skew)[0])
            return np.diff(below, axis=0, prepend=0, append=1) * self.chance / WIDTHS[:, None]
        mean = np.clip((self.mean - centre) / scale, -1e6, 1e6)
        least = 0.7 * STEP * np.hypot(CORE, np.minimum(np.abs(mean), NODES[-1]))  # nodes resolve it
        sd = np.maximum(self.sd / scale, least)
        x = (_NODES - mean.astype(np.float32)) * (1 / sd).astype(np.float32)
        height = (self.chance / (sd * np.sqrt(2 * np.pi))).astype(np.float32)
        if self.skew.any():
            x, slope = _without_skew(np.clip(x, -30, 30), self.skew.astype(np.float32))
            height = height * slope
        return np.exp(floored(x * x * -0.5, -60)) * height


def of_value(posteriors: Posteriors, j: int) -> list[Piece]:
    """The pieces of θ_j, in standard units."""
    pieces = []
    for part, chances in posteriors:
        skew = part.expansion.skew[j] if j in part.block.tables else np.zeros_like(chances)
        copula = None if part.normals.quantiles is None else (part.normals, j)
        moments = zip(chances, part.means[j], part.sds[j], skew, strict=True)
        pieces += [Piece(q, mean, sd, own, copula) for q, mean, sd, own in moments]
    return pieces


def of_sum(posteriors: Posteriors, weights: Array) -> list[Piece]:
    """The pieces of a weighted sum of the reported values."""
    pieces = []
    for part, chances in posteriors:
        _, means, covs = part.reported()
        variance = np.tensordot(np.outer(weights, weights), covs, 2)
        sd = np.sqrt(np.maximum(variance, 1e-15 * np.einsum("a,aakn->kn", weights**2, covs)))
        sd, skew = sd + 1e-100, np.zeros_like(sd)
        if part.block.tables:
            # The third cumulant to first order, from each value's own bend and skew.
            _, slope, bend, _, own = part.expansion
            loadings = np.einsum("abkn,b->akn", covs, weights) / (slope + 1e-100) / sd
            bends = 6 * weights[:, None, None] * bend / sd
            skew = (np.clip(loadings, -1, 1) ** 2 * (bends + own * np.clip(loadings, -1, 1))).sum(0)
        moments = zip(chances, np.tensordot(weights, means, 1), sd, skew, strict=True)
        pieces += [Piece(*row) for row in moments]
    return pieces


def tabulate(pieces: list[Piece], stretch: Array) -> dict[str, Array]:
    """The columns of `Tabulated`. Each posterior is widened about its mean by its `stretch`."""
    pieces = [piece for piece in pieces if piece.chance.max() > NEGLIGIBLE]
    chances = np.array([piece.chance for piece in pieces])
    means, sds = np.array([piece.place() for piece in pieces]).swapaxes(0, 1)
    centre = means[chances.argmax(axis=0), np.arange(chances.shape[1])]
    squares = sds**2 + (means - centre) ** 2 + 1e-200
    # The SD, unless it comes from a remote component that would leave the rest without nodes.
    typical = np.exp((chances * np.log(squares)).sum(axis=0) / 2)
    scale = np.minimum(np.sqrt((chances * squares).sum(axis=0)), 3 * typical)
    density = np.zeros((len(NODES), len(centre)), np.float32)
    for piece in pieces:
        density += piece.density(centre, scale)
    mean = centre + scale * ((NODES * WIDTHS) @ density) / (WIDTHS @ density)
    return {
        "centre": mean + stretch * (centre - mean),
        "scale": stretch * scale,
        "log_density": np.log(np.maximum(density, 1e-35)).T,
    }


def _without_skew(x: Array, skew: Array) -> tuple[Array, Array]:
    """Hall's (1992) monotone map from a skewed standard score to a normal one, and its slope."""
    a = np.clip(skew, -MOST_SKEW, MOST_SKEW) / 6
    widening = np.sqrt(1 + 8 * a * a)  # the SD of a normal score carried back through the map
    x = x * widening
    bent = a * x
    return x * (1 - bent + bent * bent / 3) + a, widening * (1 - bent) ** 2
