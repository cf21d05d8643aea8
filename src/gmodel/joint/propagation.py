"""Expectation propagation (Minka 2001): any likelihood as a normal one, for each component of G.

A person's likelihood of one value is replaced by the normal *site* that gives the same posterior
mass, mean and variance, when the prior is the *cavity*: what the component and the person's other
sites say of that value. So only one-dimensional sums are needed, in any number of dimensions.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array
from gmodel.joint.battery import FLAT, Standardised
from gmodel.joint.normals import LOG_2PI, Normals, Sites, Update, chances_of

# Each person has nodes of their own, centre + scale · NODES: 3/8 apart in the middle, where the
# trapezoid rule is then exact to six digits, and reaching to ±10 for one-sided likelihoods.
STEP, CORE = 0.15, 2.5
NODES = CORE * np.sinh(STEP * np.arange(-14, 15))
_LOG_WIDTHS = np.log(STEP * np.hypot(CORE, NODES))[:, None]
_POWERS = (NODES ** np.arange(3)[:, None]).astype(np.float32)
REACH = 3.5  # a site is matched no farther out than this, and extended as the normal that it is
LEAST_PRECISION = 0.01  # of a site; a likelihood that is not log-concave would ask for under 0
LEAST_LOG = -35.0  # two such factors still make a normal single-precision number
SETTLED = 0.02  # of a table's scale; the next sweep would move a mean about a tenth as far
MOST_SWEEPS, MOST_ZOOMS = 12, 5


class Tilted(NamedTuple):
    """Likelihood times cavity on the nodes, up to the factor exp(log_factor), in their units."""

    mass: Array
    log_factor: Array
    cavity_mean: Array
    cavity_variance: Array


@dataclass(frozen=True)
class Tabulation:
    """One value's likelihoods at z = centre + scale · NODES: exp(peak) · mass, with the widths."""

    centre: Array
    scale: Array
    mass: Array
    peak: Array

    @classmethod
    def of(cls, data: Standardised, j: int, normals: Normals) -> "Tabulation":
        place, noise = (part[j] for part in data.rough)
        spread = np.maximum(1, place**2 - noise)  # a prior that is wide enough for a far person
        centre, scale = place * spread / (spread + noise), (1 / spread + 1 / noise) ** -0.5
        if normals.quantiles is not None:
            low, high = (np.clip(normals.z(j, centre + side * scale), -4, 4) for side in (-3, 3))
            centre, scale = (low + high) / 2, np.where(high > low, (high - low) / 6, 1.0)
            spread = np.ones(len(data))
        logs, rows, part = np.empty((len(NODES), len(data))), np.arange(len(data)), data
        for zoom in range(MOST_ZOOMS):
            z = centre[rows] + scale[rows] * NODES[:, None]
            logs[:, rows] = found = part.log_likelihood(j, normals.theta(j, z)) + _LOG_WIDTHS
            mass, _ = chances_of(found - z**2 / (2 * spread[rows]))
            mean = NODES @ mass
            sd = np.sqrt(np.maximum(NODES**2 @ mass - mean**2, 0.01))
            astray = (np.abs(mean) > 2) | (sd < 0.4) | (sd > 2)
            if not astray.any() or zoom == MOST_ZOOMS - 1:
                break
            rows, part = rows[astray], part.take(astray)
            centre[rows] += scale[rows] * mean[astray]
            scale[rows] *= np.maximum(sd, np.abs(mean) / 8)[astray]
        peak = logs.max(axis=0)
        mass = np.exp(np.maximum(logs - peak, LEAST_LOG).astype(np.float32))
        return cls(centre, scale, mass[:, None], peak)

    def tilted(self, mean: Array, variance: Array) -> Tilted:
        """For cavities of shape (components, persons).

        One that is too narrow or too far out for the nodes is widened or brought in. The site
        then matches the likelihood a little to one side of where it is wanted.
        """
        mean, variance = (mean - self.centre) / self.scale, variance / self.scale**2
        gap = STEP**2 * (CORE**2 + np.minimum(mean**2, REACH**2))
        variance = np.maximum(variance, gap / 2)
        peak = np.clip(mean / (1 + variance), -REACH, REACH)  # roughly, of the product
        mean = peak * (1 + variance)
        terms = np.array([peak * (peak / 2 - mean), mean, np.full_like(mean, -0.5)]) / variance
        mass = _POWERS.T @ terms.astype(np.float32).reshape(3, -1)
        np.exp(np.maximum(mass, LEAST_LOG, out=mass), out=mass)
        mass = mass.reshape(-1, *mean.shape)
        mass *= self.mass
        log_factor = self.peak - (peak**2 * variance + LOG_2PI + np.log(variance)) / 2
        return Tilted(mass, log_factor, mean, variance)

    def site(self, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
        """The centre, variance and log height of the normal that acts as the likelihood does."""
        mass, log_factor, mean, variance = self.tilted(mean, variance)
        sums = (_POWERS @ mass.reshape(len(NODES), -1)).astype(float)
        total, first, second = sums.reshape(3, *mean.shape)
        first /= total
        spread = np.maximum(second / total - first**2, 1e-3)
        noise = 1 / np.maximum(1 / spread - 1 / variance, LEAST_PRECISION * self.scale**2)
        centre = first + noise * (first - mean) / variance
        both = variance + noise
        log_normal = -((centre - mean) ** 2 / both + LOG_2PI + np.log(both * self.scale**2)) / 2
        height = np.log(total) + log_factor - log_normal
        return self.centre + self.scale * centre, noise * self.scale**2, height


@dataclass(frozen=True)
class Propagation:
    """A block of persons, with their likelihoods tabulated wherever those are not normal in z."""

    data: Standardised
    tables: dict[int, Tabulation]

    @classmethod
    def of(cls, data: Standardised, normals: Normals) -> "Propagation":
        values = range(len(data.traits))
        bent = (j for j in values if normals.quantiles is not None or not data.is_normal(j))
        return cls(data, {j: Tabulation.of(data, j, normals) for j in bent})

    def first_sites(self, normals: Normals) -> Sites:
        sites = self.data.sites()
        if normals.quantiles is None:
            return sites
        windows = np.array([(table.centre, table.scale**2) for table in self.tables.values()])
        variance = np.where(self.data.battery.seen, windows[:, 1], FLAT)
        return sites._replace(centre=windows[:, :1], variance=variance[:, None])

    def sweep(self, update: Update, sites: Sites) -> Sites:
        """New sites for every value at once."""
        exact, constants = self.data.sites(), self.data.constants
        centre, variance = (np.broadcast_to(part, update.pull.shape).copy() for part in exact[:2])
        offset = np.broadcast_to(exact.offset, update.log_joint.shape).copy()
        for j, table in self.tables.items():
            seen = self.data.battery.seen[j]
            place, noise, height = table.site(*cavity(update, sites, j))
            np.copyto(centre[j], place, where=seen)
            np.copyto(variance[j], noise, where=seen)
            offset += np.where(seen, height - constants[j], 0)
        return Sites(centre, variance, offset, exact.shared)

    def settle(self, normals: Normals) -> tuple[Update, Sites]:
        """Sweep until each person's means stop moving. No one's result depends on the others."""
        sites = self.first_sites(normals)
        update, moving = Update.of(normals, sites), np.ones(len(self.data), bool)
        for _ in range(MOST_SWEEPS if self.tables else 0):
            before, swept = update.means(), self.sweep(update, sites)
            new = swept.centre, swept.variance, swept.offset
            old = sites.centre, sites.variance, sites.offset
            sites = Sites(*(np.where(moving, *pair) for pair in zip(new, old, strict=True)))
            update = Update.of(normals, sites)
            moved = (np.abs(update.means() - before) * chances_of(update.log_joint)[0]).sum(axis=1)
            moving &= np.any([moved[j] > SETTLED * t.scale for j, t in self.tables.items()], axis=0)
            if not moving.any():
                break
        return update, sites


def cavity(update: Update, sites: Sites, j: int) -> tuple[Array, Array]:
    """The mean and variance of z_j, given all the person's sites but its own."""
    total = 1 / update.precision[j, j]
    return sites.centre[j] - update.pull[j] * total, total - sites.variance[j]
