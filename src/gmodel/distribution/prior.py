"""G: one distribution of θ, with SciPy's methods."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array, Seed, frozen
from gmodel.data.columns import tail_of
from gmodel.distribution import export
from gmodel.distribution.densities import Densities
from gmodel.distribution.scales import linear_link, true_score_link
from gmodel.distribution.support import Support, working_grid
from gmodel.errors import InputError
from gmodel.irt.items import Items
from gmodel.links import Link


@dataclass(frozen=True, eq=False, repr=False)
class Distribution:
    """A distribution of true values: a density between the grid's points, and any atoms.

    It has the methods of a frozen SciPy distribution, on the reporting scale.
    """

    domain: Support
    mass: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "mass", frozen(self.mass))

    @property
    def grid(self) -> Array:
        """The points at which G is held, in increasing order."""
        return self._listed[0]

    @property
    def weights(self) -> Array:
        """The mass that each point of `grid` stands for. They sum to one."""
        return self._listed[1]

    @property
    def atoms(self) -> tuple[Array, Array]:
        """The places and the sizes of the point masses."""
        return frozen(self.domain.link.report(self.domain.atoms)), self._split[1]

    def mean(self) -> float:
        """The mean of the true values."""
        return self._moments[0]

    def std(self) -> float:
        """The SD of the true values."""
        return self._moments[1]

    def var(self) -> float:
        """The variance of the true values."""
        return self.std() ** 2

    def median(self) -> float:
        """The median of the true values."""
        return self.ppf(0.5)

    def expect(self, function: Callable[[Array], Array]) -> float:
        """The mean of function(θ).

        Parameters
        ----------
        function : callable
            A smooth function of an array of θ. For a probability, use `cdf` or `sf`.

        Returns
        -------
        float
            The mean over G.
        """
        return float(self._body.expect(function)[0])

    def pdf(self, x: ArrayLike) -> Any:
        """The density beside any atoms. With atoms alone, each is spread over its neighbourhood.

        Parameters
        ----------
        x : float or array_like
            Values of θ.

        Returns
        -------
        float or ndarray
            Shaped like `x`.
        """
        return _elementwise(self._body.pdf, x)

    def pmf(self, x: ArrayLike) -> Any:
        """The point mass at exactly `x`.

        Parameters
        ----------
        x : float or array_like
            Values of θ.

        Returns
        -------
        float or ndarray
            Shaped like `x`.
        """
        return _elementwise(self._body.pmf, x)

    def cdf(self, x: ArrayLike) -> Any:
        """P(θ ≤ x): the share of true values at or below `x`.

        Parameters
        ----------
        x : float or array_like
            Values of θ.

        Returns
        -------
        float or ndarray
            Shaped like `x`.
        """
        return _elementwise(self._body.cdf, x)

    def sf(self, x: ArrayLike) -> Any:
        """P(θ > x), summed directly so that a tiny tail keeps its digits.

        Parameters
        ----------
        x : float or array_like
            Values of θ.

        Returns
        -------
        float or ndarray
            Shaped like `x`.
        """
        return _elementwise(self._body.sf, x)

    def ppf(self, q: ArrayLike) -> Any:
        """The quantile that has a share `q` of the true values at or below it.

        Parameters
        ----------
        q : float or array_like
            Probabilities, from 0 to 1.

        Returns
        -------
        float or ndarray
            Shaped like `q`.
        """
        return self._to_the_ends(_elementwise(self._body.ppf, q), q, lowest=0)

    def isf(self, q: ArrayLike) -> Any:
        """The quantile that has a share `q` of the true values above it.

        Parameters
        ----------
        q : float or array_like
            Probabilities, from 0 to 1.

        Returns
        -------
        float or ndarray
            Shaped like `q`.
        """
        return self._to_the_ends(_elementwise(self._body.isf, q), q, lowest=1)

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The central range of the true values, with G taken as known.

        Parameters
        ----------
        level : float
            The share of the true values that it holds.

        Returns
        -------
        low, high : float
            The interval's ends.
        """
        tail = tail_of(level)
        return self.ppf(tail), self.ppf(1 - tail)

    def rvs(self, size: int | tuple[int, ...] | None = None, *, rng: Seed = None) -> Any:
        """Random true values.

        Parameters
        ----------
        size : int or tuple of int, optional
            How many draws.
        rng : int or Generator, optional
            A seed, or the source of randomness.

        Returns
        -------
        float or ndarray
            Of shape `size`.
        """
        return self.ppf(np.random.default_rng(rng).random(size))

    def rescaled(self, intercept: float, slope: float) -> Distribution:
        """The distribution of intercept + slope · θ.

        Parameters
        ----------
        intercept, slope : float
            The new scale, such as 500 and 100.

        Returns
        -------
        Distribution
            G on the new scale.
        """
        return self._reported_by(linear_link(self.domain.link, intercept, slope))

    def number_correct(self, items: Items) -> Distribution:
        """The distribution of the number-correct true score Σ E[X | θ] on the given items.

        Parameters
        ----------
        items : Items
            Calibrated on the same scale as θ.

        Returns
        -------
        Distribution
            G on the scale of raw scores.
        """
        return self._reported_by(true_score_link(self.domain.link, items))

    def quadrature(
        self, n: int | None = None, *, bounds: tuple[float, float] | None = None
    ) -> export.Quadrature:
        """Nodes and positive weights that stand in for G in another scoring program.

        Parameters
        ----------
        n : int, optional
            By default the nodes are G's own, which reproduce the plug-in scores. Otherwise each
            atom gets a node and the rest are evenly spaced, with G's mean and SD. Fewer than ten
            are Gaussian nodes, which keep G's first 2n − 1 moments.
        bounds : (float, float), optional
            Makes the nodes exactly `np.linspace(*bounds, n)`. Mass beyond goes to the ends.

        Returns
        -------
        nodes, weights : ndarray
            The weights sum to one.
        """
        return export.quadrature(self, n, bounds)

    def to_csv(
        self,
        path: str | os.PathLike[str],
        n: int | None = None,
        *,
        bounds: tuple[float, float] | None = None,
    ) -> None:
        """Write `quadrature` as the columns `node` and `weight`.

        Parameters
        ----------
        path : path
            The file to write.
        n : int, optional
            As for `quadrature`.
        bounds : (float, float), optional
            As for `quadrature`.
        """
        self.quadrature(n, bounds=bounds).to_csv(path)

    def snippet(
        self, program: str, n: int | None = None, *, bounds: tuple[float, float] | None = None
    ) -> str:
        """R code that scores a fitted model under this G, which must be on the θ scale.

        Parameters
        ----------
        program : {"mirt", "tam"}
            The package that calibrated the items.
        n : int, optional
            As for `quadrature`.
        bounds : (float, float), optional
            As for `quadrature`.

        Returns
        -------
        str
            It expects the model as `mod`, and leaves each person's EAP and SD in `scores`.
        """
        return export.snippet(self, program, n, bounds)

    def density(self, width: float | None = None) -> export.Density:
        """A function of θ that integrates to one: `pdf`, plus a normal bump for each atom.

        Parameters
        ----------
        width : float, optional
            The SD of a bump, a tenth of G's by default. Keep it above two thirds of the spacing of
            the points at which the function will be summed.

        Returns
        -------
        callable
            It takes an array of θ.
        """
        return export.density(self, width)

    def affine(self, location: float, scale: float) -> Distribution:
        """The distribution of location + scale · θ on the working scale."""
        return Distribution(self.domain.affine(location, scale), self.mass)

    def on_link(self, link: Link) -> Distribution:
        """The same distribution, held on the working scale of another kind of data."""
        domain = self.domain
        if link is domain.link:
            return self
        points = domain.link.report(domain.points)
        is_node = np.arange(len(points)) < len(domain.nodes)
        possible = np.where(
            is_node,
            (points > link.low) & (points < link.high) & (np.diff(points, prepend=-np.inf) > 0),
            (points >= link.low) & (points <= link.high),
        )
        refuse_impossible_mass(self.mass[(points < link.low) | (points > link.high)].sum(), link)
        nodes, atoms = (working_grid(points[possible & part], link) for part in (is_node, ~is_node))
        mass = self.mass[possible]
        return Distribution(
            Support(nodes, atoms, link, domain.open_ends, domain.guarded), mass / mass.sum()
        )

    def __repr__(self) -> str:
        return f"Distribution(mean={self.mean():.4g}, sd={self.std():.4g})"

    def _reported_by(self, link: Link) -> Distribution:
        return Distribution(replace(self.domain, link=link), self.mass)

    def _to_the_ends(self, quantiles: Any, q: ArrayLike, lowest: int) -> Any:
        """An open tail reaches the end of the scale."""
        domain = self.domain
        ends = zip(
            domain.open_ends, (lowest, 1 - lowest), (domain.link.low, domain.link.high), strict=True
        )
        for is_open, level, end in ends:
            quantiles = np.where(is_open & np.equal(q, level), end, quantiles)[()]
        return quantiles

    @cached_property
    def _split(self) -> list[Array]:
        return [self.mass[: len(self.domain.nodes)], self.mass[len(self.domain.nodes) :]]

    @cached_property
    def _listed(self) -> tuple[Array, Array]:
        points, place = np.unique(self.domain.points, return_inverse=True)
        return frozen(self.domain.link.report(points)), frozen(np.bincount(place, self.mass))

    @cached_property
    def _moments(self) -> tuple[float, float]:
        mean, sd = self._body.moments()
        return float(mean[0]), float(sd[0])

    @cached_property
    def _body(self) -> Densities:
        domain, (node_mass, atom_mass) = self.domain, self._split
        return Densities(
            domain.nodes[None], node_mass[None], domain.atoms, atom_mass[None], domain.link
        )


def refuse_impossible_mass(mass: float, link: Link) -> None:
    if mass > 1e-3:
        raise InputError(
            f"The prior puts {mass:.1%} of its mass outside {link.low:g} to {link.high:g}, where "
            "these data's true values lie. Give a prior on that scale."
        )


def _elementwise(method: Callable[[Array], Array], values: ArrayLike) -> Any:
    array = np.asarray(values, dtype=float)
    return method(array.reshape(1, -1)).reshape(array.shape)[()]
