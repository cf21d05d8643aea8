"""Priors that are known by formula: SciPy's distributions, and the normal."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from gmodel.arrays import Array, normalised_exp
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution, refuse_impossible_mass
from gmodel.distribution.support import Support, working_grid
from gmodel.errors import InputError
from gmodel.links import IDENTITY, Link

# Nodes at the quantiles of equally spaced normal scores make the trapezoid rule accurate to many
# digits, whatever the prior's tails or bounds.
SCORES = np.linspace(-7.5, 7.5, 121)
MAX_DISCRETE_POINTS = 100_000


@dataclass(frozen=True, eq=False)
class FormulaSupport(Support):
    """Nodes for a density that is known everywhere, so nothing need be interpolated."""

    formula: Callable[[Array], Array] = np.zeros_like

    @property
    def outside_mass(self) -> float:
        return float(ndtr(SCORES[0]))

    def log_density(self, node_mass: Array, theta: Array) -> Array:
        return self.formula(theta)

    def tail_log_density(self, theta: Array) -> Array:
        return self.formula(theta)


class Normal(Distribution):
    """N(location, scale²) on the working scale; a point mass if the scale is 0."""

    location: float
    scale: float

    def __init__(self, location: float, scale: float, link: Link = IDENTITY) -> None:
        object.__setattr__(self, "location", float(location))
        object.__setattr__(self, "scale", float(scale))
        if scale <= 1e-13 * abs(location):
            super().__init__(Support(atoms=np.array([float(location)]), link=link), np.ones(1))
            return
        nodes = location + scale * SCORES
        domain = FormulaSupport(nodes, link=link, open_ends=(True, True), formula=self._log_density)
        super().__init__(domain, normalised_exp(-(SCORES**2) / 2))

    def pdf(self, x: ArrayLike) -> Any:
        if self.domain.atoms.size:
            return super().pdf(x)
        working = working_grid(np.asarray(x, dtype=float), self.domain.link)
        return np.exp(self._log_density(working) - self.domain.link.log_slope(working))[()]

    def cdf(self, x: ArrayLike) -> Any:
        return super().cdf(x) if self.domain.atoms.size else ndtr(self._score(x))

    def sf(self, x: ArrayLike) -> Any:
        return super().sf(x) if self.domain.atoms.size else ndtr(-self._score(x))

    def ppf(self, q: ArrayLike) -> Any:
        return super().ppf(q) if self.domain.atoms.size else self._at_score(ndtri(q))

    def isf(self, q: ArrayLike) -> Any:
        return super().isf(q) if self.domain.atoms.size else self._at_score(-ndtri(q))

    def affine(self, location: float, scale: float) -> "Normal":
        return Normal(location + scale * self.location, scale * self.scale, self.domain.link)

    def _reported_by(self, link: Link) -> "Normal":
        return Normal(self.location, self.scale, link)

    def _score(self, x: ArrayLike) -> Array:
        return (self.domain.link.work(np.asarray(x, dtype=float)) - self.location) / self.scale

    def _at_score(self, score: Array) -> Any:
        return self.domain.link.report(np.asarray(self.location + self.scale * score))[()]

    def _log_density(self, theta: Array) -> Array:
        score = (theta - self.location) / self.scale
        return -(score**2) / 2 - np.log(self.scale * np.sqrt(2 * np.pi))


def as_distribution(prior: Any, link: Link, grid: Array | None = None) -> Distribution:
    """A fitted G or a SciPy distribution, on the working scale of `link`.

    A likelihood that is known only on `grid` takes a density as point masses there.
    """
    distribution = prior.on_link(link) if isinstance(prior, Distribution) else _read(prior, link)
    if grid is None or not distribution.domain.nodes.size:
        return distribution
    atoms, atom_mass = distribution.atoms
    mass = prior.pdf(grid) * np.gradient(grid)
    if not 0 < mass.sum() < np.inf:
        raise InputError("The prior has no finite density on the data's grid. Widen the grid.")
    points, place = np.unique(np.append(grid, atoms), return_inverse=True)
    mass = np.append(mass / mass.sum() * (1 - atom_mass.sum()), atom_mass)
    return Distribution(Support(atoms=points), np.bincount(place, mass))


def draws_for(draws: Draws, link: Link, grid: Array | None = None) -> Draws:
    """`as_distribution` for each draw."""
    if link is draws.domain.link and (grid is None or not draws.domain.nodes.size):
        return draws
    moved = [as_distribution(draw, link, grid) for draw in draws]
    return Draws(moved[0].domain, np.vstack([draw.mass for draw in moved]), draws.weights)


def _read(prior: Any, link: Link) -> Distribution:
    ppf = getattr(prior, "ppf", None) or getattr(prior, "icdf", None)
    if ppf is None:
        raise InputError(
            f"prior is a {type(prior).__name__}. Give a fitted G (fit.prior) or a SciPy "
            "distribution such as scipy.stats.norm(0, 1)."
        )
    isf = getattr(prior, "isf", None) or prior.iccdf
    if np.ndim(ppf(0.5)) or np.isnan(ppf(0.5)):
        raise InputError("The prior must be one distribution with valid parameters. Check them.")
    below = prior.cdf(np.nextafter(link.low, -np.inf))
    refuse_impossible_mass(below + 1 - prior.cdf(link.high), link)
    # A link stretches the ends of the scale, so the nodes need to be closer.
    scores = SCORES if link is IDENTITY else np.linspace(SCORES[0], SCORES[-1], 2 * len(SCORES) - 1)
    points = np.where(scores < 0, ppf(ndtr(scores)), isf(ndtr(-scores)))
    if hasattr(prior, "pmf") and prior.pmf(ppf(0.5)) > 0:
        return _read_discrete(prior, points, link)

    # Near a bound, neighbouring quantiles can round to the same number.
    nodes = link.work(points)
    usable = np.isfinite(nodes) & (nodes > np.fmax.accumulate(np.append(-np.inf, nodes[:-1])))
    low, high = link.work(np.array(prior.support(), dtype=float))

    log_density = partial(_working_log_density, prior, link)
    open_ends = (bool(np.isinf(low)), bool(np.isinf(high)))
    domain = FormulaSupport(nodes[usable], link=link, open_ends=open_ends, formula=log_density)
    return Distribution(domain, normalised_exp(-(scores[usable] ** 2) / 2))


def _read_discrete(prior: Any, quantiles: Array, link: Link) -> Distribution:
    low, high = np.nanmin(quantiles), np.nanmax(quantiles)
    if high - low > MAX_DISCRETE_POINTS:
        raise InputError(f"A discrete prior may span at most {MAX_DISCRETE_POINTS:,} values.")
    points = np.asarray(getattr(prior, "xk", np.union1d(quantiles, np.arange(low, high))), float)
    points = points[prior.pmf(points) > 0]
    mass = prior.pmf(points)
    return Distribution(Support(atoms=working_grid(points, link), link=link), mass / mass.sum())


def _working_log_density(prior: Any, link: Link, theta: Array) -> Array:
    values = prior.logpdf(link.report(theta)) + link.log_slope(theta)
    return np.nan_to_num(values, nan=-1e200, posinf=-1e200, neginf=-1e200)
