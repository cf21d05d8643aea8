"""Bayes's rule for a block of persons: a posterior that is a mixture over G's components."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gmodel.arrays import TINY, Array
from gmodel.joint.battery import Standardised
from gmodel.joint.normals import Normals, Sites, Update, chances_of, matrix_power
from gmodel.joint.propagation import NODES, Propagation, cavity
from gmodel.links import IDENTITY
from gmodel.threads import cached_property

#: Scoring, and nothing else, adds normals with these SDs and masses to G. A person six SDs from
#: all of it is then believed and not pulled back. The masses fall fast enough to add no variance.
TAIL_SDS, TAIL_MASSES = np.array([3.0, 30.0, 1000.0]), np.array([1e-6, 1e-10, 1e-16])
METROPOLIS_STEPS = 3  # the proposal is nearly the posterior, so nearly all of them are accepted


class Hermite(NamedTuple):
    """Each reported value as mean + slope · x + bend · (x² − 1) + noise of variance `rest`.

    x is z in posterior SDs from its mean, and has this `skew`. Arrays are (d, components, persons).
    """

    mean: Array
    slope: Array
    bend: Array
    rest: Array
    skew: Array


@dataclass(frozen=True, eq=False)
class Conditioned:
    """The persons' posteriors in each component of one normal mixture or copula."""

    block: Propagation
    sites: Sites
    update: Update

    @classmethod
    def of(cls, block: Propagation, normals: Normals) -> "Conditioned":
        update, sites = block.settle(normals)
        return cls(block, sites, update)

    @property
    def normals(self) -> Normals:
        return self.update.normals

    @cached_property
    def means(self) -> Array:
        return self.update.means()

    @cached_property
    def covs(self) -> Array:
        return self.update.covs()

    @cached_property
    def sds(self) -> Array:
        return np.sqrt([self.covs[j, j] for j in range(len(self.covs))])

    @cached_property
    def is_linear(self) -> bool:
        links = self.block.data.traits.links
        return self.normals.quantiles is None and all(link is IDENTITY for link in links)

    @cached_property
    def expansion(self) -> Hermite:
        traits = self.block.data.traits
        mean = traits.origin[:, None, None] + traits.unit[:, None, None] * self.means
        found = Hermite(mean, traits.unit[:, None, None] * self.sds, *np.zeros((3, *mean.shape)))
        for j, table in self.block.tables.items():
            # The shape is that of likelihood times cavity; the mean and SD are known already.
            mass = table.tilted(*cavity(self.update, self.sites, j)).mass.astype(float)
            mass[..., ~self.block.data.battery.seen[j]] = _NORMAL_MASS
            mass /= mass.sum(axis=0)
            x = NODES[:, None, None] - np.tensordot(NODES, mass, 1)
            x /= np.sqrt(_sum(mass, x, x)) + 1e-12
            weighted = mass * x
            found.skew[j] = _sum(weighted, x, x)
            if self.normals.quantiles is None and traits.links[j] is IDENTITY:
                continue
            values = traits.report(j, self.normals.theta(j, self.means[j] + self.sds[j] * x))
            found.mean[j] = np.einsum("tkn,tkn->kn", mass, values)
            values -= found.mean[j]
            found.slope[j] = np.einsum("tkn,tkn->kn", weighted, values)
            values -= found.slope[j] * x
            rest = _sum(mass, values, values)
            limit = np.sqrt(rest / 2)
            found.bend[j] = np.clip(_sum(weighted, x, values) / 2, -limit, limit)
            found.rest[j] = rest - 2 * found.bend[j] ** 2
        return found

    def reported(self, under: Normals | None = None) -> tuple[Array, Array, Array]:
        """Each component's log weight, and the means and covariances of the reported values.

        `under` is a draw of G. It is so near the estimate that the same sites serve.
        """
        own = (
            self
            if under is None
            else Conditioned(self.block, self.sites, Update.of(under, self.sites))
        )
        if self.is_linear:
            origin, unit = self.block.data.traits.origin, self.block.data.traits.unit
            means = origin[:, None, None] + unit[:, None, None] * own.means
            return own.update.log_joint, means, own.covs * np.outer(unit, unit)[..., None, None]
        mean, slope, bend, rest, _ = self.expansion
        scaled = own.covs / (self.sds * self.sds[:, None])
        covs = scaled * (slope * slope[:, None] + 2 * bend * bend[:, None] * scaled)
        for j in range(len(covs)):
            covs[j, j] += rest[j]
        return own.update.log_joint, mean + slope * (own.means - self.means) / self.sds, covs

    def random(self, components: Array, generator: np.random.Generator) -> Array:
        """θ (d, persons) from the given component of each. Metropolis's rule corrects the sites."""
        persons, data = np.arange(len(components)), self.block.data
        mean, cov = self.means[:, components, persons], self.covs[:, :, components, persons]
        steps = 1 + METROPOLIS_STEPS * bool(self.block.tables)
        noise = generator.standard_normal((len(persons), len(mean), steps))
        z = mean[:, None] + (matrix_power(cov.transpose(2, 0, 1), 0.5) @ noise).transpose(1, 2, 0)
        theta = np.array([self.normals.theta(j, values) for j, values in enumerate(z)])
        excess, kept = np.zeros(z.shape[1:]), np.zeros(len(persons), np.intp)
        for j in self.block.tables:
            centre, variance = (part[j, components, persons] for part in self.sites[:2])
            log_site = -((z[j] - centre) ** 2) / (2 * variance)
            excess += data.battery.seen[j] * (data.log_likelihood(j, theta[j]) - log_site)
        for step in range(1, steps):
            luck = generator.standard_exponential(len(persons))
            kept = np.where(excess[step] - excess[kept, persons] > -luck, step, kept)
        return theta[:, kept, persons]


_NORMAL_MASS = (np.exp(-(NODES**2) / 2) * np.gradient(NODES))[:, None, None]


@dataclass(frozen=True, eq=False)
class Posteriors:
    """A block of persons under a G that has these `parts`, with these `shares`."""

    parts: list[Conditioned]
    shares: list[float]

    @classmethod
    def of(cls, data: Standardised, prior: list[tuple[float, Normals]]) -> "Posteriors":
        d, total = len(data.traits), TAIL_MASSES.sum()
        covs = TAIL_SDS[:, None, None] ** 2 * np.eye(d)
        tail = Normals(TAIL_MASSES / total, np.zeros((len(covs), d)), covs)
        plain = Propagation.of(data, tail)
        parts = [
            Conditioned.of(plain if g.quantiles is None else Propagation.of(data, g), g)
            for _, g in prior
        ]
        shares = [share for share, _ in prior]
        return cls([*parts, Conditioned.of(plain, tail)], [*shares, total])

    @cached_property
    def chances(self) -> list[Array]:
        """Each person's chance of each component, part by part."""
        return self._chances([part.update.log_joint for part in self.parts])

    def __iter__(self) -> Iterator[tuple[Conditioned, Array]]:
        return zip(self.parts, self.chances, strict=True)

    @cached_property
    def mean(self) -> Array:
        """Shape (d, persons)."""
        traits = self.parts[0].block.data.traits
        origin, unit = traits.origin[:, None, None], traits.unit[:, None, None]
        means = [
            np.einsum("akn,kn->an", origin + unit * p.means if p.is_linear else p.expansion.mean, q)
            for p, q in self
        ]
        return np.sum(means, axis=0)

    @cached_property
    def cov(self) -> Array:
        """Shape (d, d, persons)."""
        return self._squares_about(self.mean, [None] * len(self.parts))

    def cov_over(self, draws: list[list[Normals]]) -> Array:
        """The mean square about `mean` over draws of G, each of which lists its first parts."""
        if not draws:
            return self.cov
        mean, fixed = self.mean, [None] * (len(self.parts) - len(draws[0]))
        return np.mean([self._squares_about(mean, [*drawn, *fixed]) for drawn in draws], axis=0)

    def random(self, generator: np.random.Generator) -> Array:
        """Reported values, shape (d, persons)."""
        cumulative = np.cumsum(np.vstack(self.chances), axis=0)
        chosen = (cumulative[:-1] < generator.random(cumulative.shape[1])).sum(axis=0)
        traits = self.parts[0].block.data.traits
        theta = np.empty((len(traits), len(chosen)))
        for part, chances in self:
            if (here := (chosen >= 0) & (chosen < len(chances))).any():
                theta[:, here] = part.random(np.where(here, chosen, 0), generator)[:, here]
            chosen = chosen - len(chances)
        return np.array([traits.report(j, values) for j, values in enumerate(theta)])

    def _chances(self, log_joints: list[Array]) -> list[Array]:
        logs = [np.log(s + TINY) + own for s, own in zip(self.shares, log_joints, strict=True)]
        return np.split(chances_of(np.vstack(logs))[0], np.cumsum([len(v) for v in logs])[:-1])

    def _squares_about(self, centre: Array, drawn: list[Normals | None]) -> Array:
        found = [part.reported(under) for part, under in zip(self.parts, drawn, strict=True)]
        total = np.zeros((len(centre), *centre.shape))
        for (_, means, covs), q in zip(found, self._chances([f[0] for f in found]), strict=True):
            offsets = means - centre[:, None]
            total += np.einsum("abkn,kn->abn", covs, q)
            total += np.einsum("akn,bkn->abn", offsets * q, offsets)
        return total


def _sum(mass: Array, first: Array, second: Array) -> Array:
    return np.einsum("tkn,tkn,tkn->kn", mass, first, second)
