"""The uncertainty in G, as weighted draws of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import chdtri, ndtri

from gmodel.arrays import TINY, Array, frozen, normalised_exp, trapezoid_widths, weighted_quantile
from gmodel.distribution.densities import Densities
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import TAIL_MASS, Support
from gmodel.links import FARTHEST, Link

MOST_ATOMS = 300  # on a support that is common to many draws; each costs every posterior time
NODES_PER_NODE = 3  # such a support is at most this much finer than a draw's own
NOTICEABLE = 0.25  # the squared share of added mass, times the persons
RESTORING_STEPS = 12
# A fit keeps each draw's masses to so many bits. That is within 2e-5 of each, where sampling only
# some hundred draws leaves errors of 1e-2. Draws that must meet constraints keep more.
USUAL_BITS, FINE_BITS = 15, 32
EVEN_DEPTH = 4.0  # for a mass over e^4 times below the largest, they are the bits of its log


@dataclass(frozen=True, eq=False)
class Draws:
    """Weighted distributions on one support.

    Little may be needed to give them back exactly: their `codes` if they were rounded to so many
    `bits`, or their means and SDs (2, draws) if they are `normals`. A changed copy has neither.

    Parameters
    ----------
    domain : Support
        The points that carry the mass.
    mass : ndarray
        Of shape (draws, points).
    weights : ndarray
        One for each draw. They sum to one.
    """

    domain: Support
    mass: Array
    weights: Array
    bits: int | None = field(default=None, init=False)
    normals: Array | None = field(default=None, init=False)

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

    @classmethod
    def of_normals(cls, domain: Support, normals: Array, weights: Array) -> "Draws":
        draws = cls(domain, normal_masses(domain, *normals), weights)
        vars(draws).update(normals=frozen(normals))
        return draws

    @classmethod
    def of_codes(cls, domain: Support, codes: Array, bits: int, weights: Array) -> "Draws":
        depth = EVEN_DEPTH * np.sinh(np.ascontiguousarray(codes) / (EVEN_DEPTH * 2.0**bits))
        mass = np.exp(-depth)
        mass[mass < 2 * TINY] = 0
        draws = cls(domain, mass / mass.sum(axis=1, keepdims=True), weights)
        vars(draws).update(bits=bits)
        return draws

    def codes(self, bits: int) -> Array:
        """Whole numbers for the masses: 0 for each draw's largest, and more for smaller ones."""
        depth = -np.log(np.maximum(self.mass / self.mass.max(axis=1, keepdims=True), TINY))
        return np.rint(np.arcsinh(depth / EVEN_DEPTH) * (EVEN_DEPTH * 2.0**bits)).astype(np.int64)

    def compacted(self, bits: int = USUAL_BITS) -> "Draws":
        """Rounded, once, so that a small file gives the very same results as the fit in memory."""
        if self.bits or self.normals is not None:
            return self
        return self.of_codes(self.domain, self.codes(bits), bits, self.weights)

    @classmethod
    def joined(cls, parts: Sequence["Draws"], shares: Array) -> "Draws":
        """Sets of draws with these shares of the weight, moved to one support if theirs differ."""
        domain = parts[0].domain
        if not all(np.array_equal(part.domain.points, domain.points) for part in parts):
            domain = _common_support(parts)
        weights = np.concatenate([s * part.weights for part, s in zip(parts, shares, strict=True)])
        mass = np.vstack([part.on(domain).mass for part in parts])
        # A formula for the density would be that of the first part alone.
        return cls(domain.affine(0.0, 1.0), mass, weights / weights.sum())

    def on(self, domain: Support) -> "Draws":
        """The same draws on another support.

        A density's mass goes to the nearest node. An atom is shared between the atoms on either
        side, which keeps its mean. So is each node's mass, if the new support has no nodes.
        """
        old, split = self.domain, len(self.domain.nodes)
        if np.array_equal(old.nodes, domain.nodes) and np.array_equal(old.atoms, domain.atoms):
            return replace(self, domain=domain)
        density = np.zeros((len(self), len(domain.nodes)))
        points, sizes = old.points, self.mass
        if split and domain.nodes.size:
            points, sizes = old.atoms, self.mass[:, split:]
            if np.array_equal(old.nodes, domain.nodes):
                density = self.mass[:, :split]
            else:
                body = Densities(old.nodes[None], self.mass[:, :split], points[:0], sizes[:, :0])
                borders = np.concatenate([[-np.inf], (domain.nodes[1:] + domain.nodes[:-1]) / 2])
                total = self.mass[:, :split].sum(axis=1, keepdims=True)
                density = np.maximum(np.diff(body.cdf(borders[None]), append=total), 0)
        if domain.atoms.size:
            mass = np.hstack([density, sizes @ _sharing(points, domain.atoms)])
        else:
            mass = density + sizes @ _sharing(points, domain.nodes)
        return Draws(domain, mass / mass.sum(axis=1, keepdims=True), self.weights)

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, draw: int) -> Distribution:
        return Distribution(self.domain, self.mass[draw])

    def __iter__(self) -> Iterator[Distribution]:
        return (self[draw] for draw in range(len(self)))

    @property
    def densities(self) -> Densities:
        """All the draws at once."""
        domain, (on_nodes, on_atoms) = self.domain, np.hsplit(self.mass, [len(self.domain.nodes)])
        return Densities(domain.nodes[None], on_nodes, domain.atoms, on_atoms, domain.link)

    def pick(self, levels: Array | float) -> Array:
        """The numbers of the draws at these levels, from 0 to 1, of the cumulative weight."""
        return np.searchsorted(np.cumsum(self.weights)[:-1], levels)

    def evenly_picked(self, count: int) -> Array:
        """The masses of `count` equally likely draws."""
        return self.mass[self.pick((np.arange(count) + 0.5) / count)]

    def for_scoring(self) -> "Draws":
        """With a trace of mass on every node, if a person may lie where G has none."""
        split = len(self.domain.nodes)
        if not (self.domain.guarded and split):
            return self
        floor = np.append(np.full(split, TAIL_MASS / split), np.zeros(len(self.domain.atoms)))
        return replace(self, mass=np.maximum(self.mass, floor))

    def with_link(self, link: Link) -> "Draws":
        """The same draws on the working scale, reported through another link."""
        return replace(self, domain=replace(self.domain, link=link))

    @cached_property
    def average(self) -> Array:
        return np.maximum(self.weights @ self.mass, TINY)

    @cached_property
    def spread(self) -> float:
        """The SD of the average draw, on the working scale."""
        weights, points = self.average / self.average.sum(), self.domain.points
        return float(np.sqrt(weights @ (points - weights @ points) ** 2))

    @property
    def predictive(self) -> Distribution:
        """The average draw, from which a new true value comes."""
        return Distribution(self.domain, self.average)

    @cached_property
    def relative(self) -> Array:
        """Each draw over the average, with ratios so small that they only slow BLAS set to 0."""
        ratio = self.mass / self.average
        return np.where(ratio > 1e-100, ratio, 0.0)

    @cached_property
    def relative_covariance(self) -> Array:
        deviations = np.minimum(np.sqrt(self.weights)[:, None] * (self.relative - 1), 1e100)
        return deviations.T @ deviations


def normal_masses(domain: Support, mean: Array, tau: Array) -> Array:
    """Normals on a support, (len(mean), points). One too narrow for it falls on a single point."""
    inner = inner_points(domain)
    points = domain.points[inner]
    widths = trapezoid_widths(points) if domain.nodes.size else np.gradient(points)
    scores = (points - mean[:, None]) / np.maximum(tau, 1e-3 * widths.min())[:, None]
    masses = np.zeros((len(mean), len(inner)))
    masses[:, inner] = normalised_exp(np.log(widths) - scores**2 / 2)
    return masses


def inner_points(domain: Support) -> Array:
    """Which points a normal can reach: not a limit of θ, such as a proportion of 0 on a grid."""
    return (np.abs(domain.points) != FARTHEST) | bool(domain.nodes.size)


def _sharing(points: Array, targets: Array) -> Array:
    """(points, targets): each point's mass shared between the targets on either side of it."""
    place = np.interp(points, targets, np.arange(len(targets)))
    return np.maximum(1 - np.abs(place[:, None] - np.arange(len(targets))), 0)


def _common_support(parts: Sequence[Draws]) -> Support:
    """All the parts' nodes and atoms, or an even selection if they are too many."""
    domains = [part.domain for part in parts]
    nodes = np.concatenate([domain.nodes for domain in domains])
    most = NODES_PER_NODE * max(len(domain.nodes) for domain in domains)
    if len(np.unique(nodes)) > most:
        nodes = np.quantile(nodes, np.linspace(0, 1, most), method="nearest")
    atoms = np.concatenate([domain.atoms for domain in domains])
    sizes = np.concatenate([(part.weights @ part.mass)[len(part.domain.nodes) :] for part in parts])
    atoms, sizes = atoms[sizes > 0], sizes[sizes > 0]
    if len(np.unique(atoms)) > MOST_ATOMS:
        # By size, so that a shared atom stays in place; and by number, so that light tails are
        # kept.
        levels = np.linspace(0, 1, MOST_ATOMS // 2)
        by_number = np.quantile(atoms, levels, method="nearest")
        atoms = np.append(weighted_quantile(atoms, sizes, levels), by_number)
    below, above = np.any([domain.open_ends for domain in domains], axis=0).tolist()
    return replace(
        domains[0].affine(0.0, 1.0),
        nodes=np.unique(nodes),
        atoms=np.unique(atoms),
        open_ends=(below, above),
    )


@lru_cache(maxsize=256)
def even_levels(count: int, dimension: int) -> Array:
    """A fixed, even stand-in for `count` uniform vectors, so that a fit needs no seed.

    The points follow Kronecker's sequence in the roots of the primes. In each coordinate they are
    then moved to the middles of `count` equal steps.
    """
    order = np.argsort(np.argsort(_kronecker(count, dimension), axis=0), axis=0)
    return frozen((order + 0.5) / count)


def _kronecker(count: int, dimension: int) -> Array:
    numbers = np.arange(2, 20 * dimension + 10)
    primes = numbers[(numbers[:, None] % numbers[:50] == 0).sum(axis=1) == (numbers <= 51)]
    return np.arange(1, count + 1)[:, None] * np.sqrt(primes[:dimension]) % 1


@lru_cache(maxsize=256)
def normal_scores(count: int, dimension: int) -> Array:
    """The same for standard normal vectors, in mirrored pairs with exactly unit covariance."""
    scores = ndtri(_kronecker(count // 2, dimension))
    leading = scores[:, : max(1, 2 * len(scores) // 3)]
    rotation, triangle = np.linalg.qr(leading)
    leading[:] = rotation * np.sign(np.diag(triangle))
    scores /= np.sqrt(np.mean(scores**2, axis=0))
    return frozen(np.concatenate([scores, -scores]))


@lru_cache(maxsize=256)
def student_scores(count: int, dimension: int, df: float) -> Array:
    """The same for vectors of Student's t."""
    chi_squares = chdtri(df, even_levels(count // 2, 9)[:, -1:])  # a prime of their own, mostly
    return frozen(normal_scores(count, dimension) * np.sqrt(df / np.tile(chi_squares, (2, 1))))


def positive_factor(change: Array, least: float = -50.0) -> Array:
    """1 + change, bent smoothly below 1/2 so that it stays above 0, and level past `least`."""
    factor, is_bent = 1 + change, change < -0.5
    factor[is_bent] = np.exp(2 * np.maximum(change[is_bent], least) + 1) / 2
    return factor


def perturbed(mass: Array, change: Array, rows: tuple[Array, Array] | None = None) -> Array:
    """mass · (1 + change), bent where it would near 0, and scaled to sum to one.

    The data pin down linear functionals of G, so the delta method holds on this scale. Normal
    draws of log g would instead put heaps of mass where there are no data.

    Bending adds mass. Given the `rows`' likelihood matrix and weights, any excess that the data
    would notice is taken back, by Richardson and Lucy's steps towards the unbent marginals.
    """
    draws = mass * positive_factor(change)
    if rows is not None and (draws.sum(axis=-1).mean() - 1) ** 2 * rows[1].sum() > NOTICEABLE:
        matrix, weights = rows
        fitted = matrix @ mass + TINY
        wanted = np.maximum((mass * change) @ matrix.T / fitted + 1, 0.1) * weights
        exposure = (weights / fitted) @ matrix + TINY
        for _ in range(RESTORING_STEPS):
            draws *= np.maximum((wanted / (draws @ matrix.T + TINY)) @ matrix / exposure, 1e-3)
    return draws / draws.sum(axis=-1, keepdims=True)
