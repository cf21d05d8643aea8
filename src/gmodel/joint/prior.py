"""G in several dimensions."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import factorial, ndtr, ndtri

from gmodel.arrays import Array, Seed, frozen, normalised_exp
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.joint.battery import Traits
from gmodel.joint.normals import Normals, correlations, matrix_power, mixture_moments
from gmodel.links import IDENTITY

NODES = 301  # of a margin; 50 to the SD in the middle
REACH = 6.5  # SDs from a component's mean, beyond which it has a mass of 1e-10
TERMS = 16  # of Mehler's series; the rest of a variance is taken as shared in full at ρ = 1
_SCORES = np.linspace(-7, 7, 141)
_MASS = normalised_exp(-(_SCORES**2) / 2)
_HERMITE = (hermevander(_SCORES, TERMS) / np.sqrt(factorial(np.arange(TERMS + 1))))[:, 1:]
CLOUD = 2**12  # even points per component, where a sum of values has no formula
BLUR = 0.15  # the share of a component's SD by which those points are smoothed


@dataclass(frozen=True, eq=False, repr=False)
class JointDistribution:
    """The distribution of several true values, on their reporting scales.

    Arrays list the values in the order of `names`. `prior["algebra"]` is one value's
    `Distribution`.
    """

    traits: Traits
    parts: tuple[tuple[float, Normals], ...]

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The names of the true values."""
        return self.traits.names

    def mean(self) -> Array:
        """Shape (d,)."""
        return self._moments[0]

    def cov(self) -> Array:
        """The covariances of the true values, shape (d, d)."""
        return self._moments[1]

    def std(self) -> Array:
        """Shape (d,)."""
        return np.sqrt(np.diag(self.cov()))

    def corr(self) -> Array:
        """The correlations of the true values, free of measurement error, shape (d, d)."""
        return correlations(self.cov())

    def __getitem__(self, name: Any) -> Distribution:
        j, traits = self.traits.position(name), self.traits
        nodes = _nodes([(s * g.weights, g.theta(j, _ends(g, j))) for s, g in self.parts])
        borders = (nodes[1:] + nodes[:-1])[:, None] / 2
        below = sum(
            share * ndtr((g.z(j, borders) - g.means[:, j]) / g.sds[:, j]) @ g.weights
            for share, g in self.parts
        )
        margin = _on_nodes(traits.origin[j] + traits.unit[j] * nodes, below, traits.links[j])
        if traits.links[j] is not IDENTITY:
            return margin
        return _with_moments(margin, self.mean()[j], self.std()[j])

    def combine(self, weights: Mapping[Any, float]) -> Distribution:
        """The distribution of a weighted sum of the values.

        Parameters
        ----------
        weights : dict
            The weight of each value by name. `{"post": 1, "pre": -1}` is the true gain.

        Returns
        -------
        Distribution
            That of the sum in the population.
        """
        vector = self.traits.coefficients(weights)
        if np.count_nonzero(vector) == 1 and vector.sum() == 1:
            return self[self.names[int(vector.argmax())]]
        pieces = [(share, *self._sum_of(g, vector)) for share, g in self.parts]
        reaches = [(s * w, m[:, None] + sd[:, None] * [-REACH, 0, REACH]) for s, w, m, sd in pieces]
        nodes = _nodes(reaches)
        borders = (nodes[1:] + nodes[:-1])[:, None] / 2
        below = sum(share * ndtr((borders - m) / sd) @ w for share, w, m, sd in pieces)
        sd = np.sqrt(max(vector @ self.cov() @ vector, 1e-24 * (vector**2 @ self.std() ** 2)))
        return _with_moments(_on_nodes(nodes, below, IDENTITY), float(vector @ self.mean()), sd)

    def rvs(self, size: int = 1, *, rng: Seed = None) -> Array:
        """Random true values.

        Parameters
        ----------
        size : int
            How many persons.
        rng : int or Generator, optional
            A seed, or the source of randomness.

        Returns
        -------
        ndarray
            Of shape (size, d).
        """
        generator = np.random.default_rng(rng)
        values = generator.standard_normal((size, len(self.traits)))
        components = [(g, k) for _, g in self.parts for k in range(len(g.weights))]
        chances = np.concatenate([share * g.weights for share, g in self.parts])
        chosen = generator.choice(len(components), size, p=chances / chances.sum())
        for number, (g, k) in enumerate(components):
            values[chosen == number] = self._reported(g, k, values[chosen == number])
        return values

    def mixed_with(self, normals: Normals, share: float) -> "JointDistribution":
        """With a further part that has this share of the mass."""
        parts = tuple(((1 - share) * own, g) for own, g in self.parts)
        return JointDistribution(self.traits, (*parts, (share, normals)))

    def __repr__(self) -> str:
        return f"JointDistribution({', '.join(map(str, self.names))})"

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        weights = np.concatenate([share * g.weights for share, g in self.parts])
        means, covs = zip(*(self._component_moments(g) for _, g in self.parts), strict=True)
        mean, cov = mixture_moments(weights, np.concatenate(means), np.concatenate(covs))
        return frozen(mean), frozen((cov + cov.T) / 2)

    def _is_linear(self, g: Normals, used: Array | None = None) -> bool:
        links = (link for j, link in enumerate(self.traits.links) if used is None or used[j])
        return g.quantiles is None and all(link is IDENTITY for link in links)

    def _component_moments(self, g: Normals) -> tuple[Array, Array]:
        traits = self.traits
        if self._is_linear(g):
            means = traits.origin + traits.unit * g.means
            return means, g.covs * np.outer(traits.unit, traits.unit)
        # Mehler: Cov(f(x), g(y)) = Σ f_n g_n ρⁿ, with the coefficients of Hermite's polynomials.
        z = g.means[..., None] + g.sds[..., None] * _SCORES
        values = np.stack([traits.report(j, g.theta(j, z[:, j])) for j in range(len(traits))], 1)
        means = values @ _MASS
        values -= means[..., None]
        terms = (values * _MASS) @ _HERMITE
        rest = np.sqrt(np.maximum(values**2 @ _MASS - (terms**2).sum(axis=-1), 0))
        terms = np.concatenate([terms, rest[..., None]], axis=-1)
        powers = correlations(g.covs)[..., None] ** np.arange(1, TERMS + 2)
        return means, np.einsum("kan,kbn,kabn->kab", terms, terms, powers)

    def _reported(self, g: Normals, k: int, scores: Array) -> Array:
        z = g.means[k] + scores @ matrix_power(g.covs[k], 0.5)
        return np.column_stack([self.traits.report(j, g.theta(j, v)) for j, v in enumerate(z.T)])

    def _sum_of(self, g: Normals, vector: Array) -> tuple[Array, Array, Array]:
        """The weights, means and SDs of a normal mixture that describes a weighted sum."""
        if self._is_linear(g, vector != 0):
            scaled = vector * self.traits.unit
            least = 1e-15 * g.sds**2 @ scaled**2  # rounding, along an axis with no spread
            sds = np.sqrt(np.maximum(g.covs @ scaled @ scaled, least))
            return g.weights, vector @ self.traits.origin + g.means @ scaled, sds
        cloud, groups = _cloud(len(vector)), 64
        sums = np.sort([self._reported(g, k, cloud) @ vector for k in range(len(g.weights))])
        mean, sd = sums.mean(axis=1, keepdims=True), sums.std(axis=1, keepdims=True)
        sums = (mean + np.sqrt(1 - BLUR**2) * (sums - mean)).reshape(len(sums), groups, -1)
        sds = np.sqrt(sums.var(axis=2) + (BLUR * sd) ** 2) + 1e-15 * np.abs(mean) + 1e-100
        return np.repeat(g.weights / groups, groups), sums.mean(axis=2).ravel(), sds.ravel()


@dataclass(frozen=True, eq=False)
class JointDraws:
    """Draws of G, with `weights` that sum to one."""

    distributions: list[JointDistribution]
    weights: Array

    def __iter__(self) -> Iterator[JointDistribution]:
        return iter(self.distributions)


@cache
def _cloud(d: int) -> Array:
    from scipy.stats import qmc

    return frozen(ndtri(qmc.Sobol(d, scramble=False).random(CLOUD) + 0.5 / CLOUD))


def _ends(g: Normals, j: int) -> Array:
    return g.means[:, j, None] + g.sds[:, j, None] * [-REACH, 0, REACH]


def _nodes(parts: list[tuple[Array, Array]]) -> Array:
    """Nodes for components with these weights and (low, middle, high), finest where most lie."""
    weights, ends = (np.concatenate(column) for column in zip(*parts, strict=True))
    low, middle, high = ends[weights > 1e-9].T
    weights = weights[weights > 1e-9]
    centre = middle[weights.argmax()]
    # A geometric mean, which a light and distant component hardly moves.
    unit = np.exp(weights @ np.log(np.hypot((high - low) / (2 * REACH), middle - centre)))
    # A light component far out, such as an outlier's, falls between these and gets its own.
    near = np.abs(middle - centre) < 4 * unit + (high - low)
    first, last = np.arcsinh((np.array([low[near].min(), high[near].max()]) - centre) / unit)
    nodes = centre + unit * np.sinh(np.linspace(first, last, NODES))
    own = np.linspace(low[~near], high[~near], 41).ravel()
    return np.union1d(nodes, own[(own < nodes[0]) | (own > nodes[-1])])


def _on_nodes(nodes: Array, below: Any, link: Any) -> Distribution:
    """From the mass below each point halfway between two nodes."""
    mass = np.maximum(np.diff(below, prepend=0, append=1), 1e-30)
    domain = Support(nodes, link=link, open_ends=(True, True))
    return Distribution(domain, mass / mass.sum())


def _with_moments(rounded: Distribution, mean: float, sd: float) -> Distribution:
    """Undo the little that rounding to nodes did to the mean and SD."""
    scale = sd / rounded.std()
    return rounded.affine(mean - scale * rounded.mean(), scale)
