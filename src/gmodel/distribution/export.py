"""G in the forms that other scoring programs take: nodes and weights, a density, or R code."""

import os
import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh_tridiagonal

from gmodel.arrays import Array, chunks, frozen, normalised_exp
from gmodel.atomic import write_whole
from gmodel.distribution.densities import Densities
from gmodel.distribution.support import Support
from gmodel.errors import InputError

MAX_NODES = 100_000
FEWEST_EVEN_NODES = 10  # fewer cannot follow a shape, and do better to keep its moments
LEAST_WEIGHT = 1e-100  # other programs take the log of a weight
LEAST_ATOM = 1e-9
SLICES = 8  # of the density, between two nodes
SHARPENINGS = 100
BUMP_WIDTH = 0.1  # of an atom in a density, in SDs of G
THETA_REACH = 6.0  # both programs calibrate on nodes from −6 to 6, which no mean or SD of θ passes

SNIPPETS = {
    "mirt": """\
# `mod` is the mirt model whose items made the scores that this prior was fitted to.
{vectors}
scores <- mirt::fscores(
  mod, method = "EAP", full.scores.SE = TRUE,
  custom_theta = matrix(nodes), custom_den = function(Theta, ...) weights
)
""",
    "tam": """\
# `mod` is the TAM model whose items made the scores that this prior was fitted to.
{vectors}
scores <- TAM::tam.mml.3pl(
  mod$resp, pid = mod$pid, A = mod$A, guess = mod$guess,
  E = array(mod$B, c(dim(mod$B), 1)), gammaslope = 1, gammaslope.fixed = cbind(1, 1),
  xsi.fixed = cbind(seq_along(mod$xsi$xsi), mod$xsi$xsi),
  skillspace = "discrete", theta.k = matrix(nodes), delta.designmatrix = diag(length(nodes)),
  delta.fixed = cbind(seq_along(nodes), 1, log(weights)),
  control = list(maxiter = 2), verbose = FALSE
)$person
""",
}


class Exportable(Protocol):
    """What an export reads of a `Distribution`."""

    @property
    def domain(self) -> Support: ...
    @property
    def mass(self) -> Array: ...
    @property
    def grid(self) -> Array: ...
    @property
    def weights(self) -> Array: ...
    @property
    def atoms(self) -> tuple[Array, Array]: ...
    def mean(self) -> float: ...
    def std(self) -> float: ...
    def pdf(self, x: ArrayLike) -> Any: ...
    def cdf(self, x: ArrayLike) -> Any: ...
    def sf(self, x: ArrayLike) -> Any: ...
    def ppf(self, q: ArrayLike) -> Any: ...
    def isf(self, q: ArrayLike) -> Any: ...


class Quadrature(NamedTuple):
    """Increasing `nodes`, and positive `weights` that sum to one."""

    nodes: Array
    weights: Array

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the columns `node` and `weight`, with every digit."""
        rows = zip(self.nodes.tolist(), self.weights.tolist(), strict=True)
        lines = (f"{node!r},{weight!r}\n" for node, weight in rows)
        write_whole(path, ("node,weight\n" + "".join(lines)).encode())


def snippet(
    prior: Exportable, program: str, n: int | None, bounds: tuple[float, float] | None
) -> str:
    if str(program).lower() not in SNIPPETS:
        raise InputError(f"program is {program!r}. Choose from {', '.join(SNIPPETS)}.")
    link, mean, sd = prior.domain.link, prior.mean(), prior.std()
    if np.isfinite([link.low, link.high]).any():
        raise InputError(
            f"{program} needs a prior for θ, and this G is on a scale from {link.low:g} to "
            f"{link.high:g}. Fit the item responses or the θ scores, and export that G."
        )
    if max(abs(mean), sd) > THETA_REACH:
        raise InputError(
            f"{program} needs a prior for θ, and this G has mean {mean:.4g} and SD {sd:.4g}, as on "
            "a reporting scale. Fit the θ scores, or undo the scale: for 500 + 100 θ, export "
            "prior.rescaled(-5, 0.01)."
        )
    vectors = (
        f"{name} <- c(\n{_wrapped(values)}\n)"
        for name, values in quadrature(prior, n, bounds)._asdict().items()
    )
    return SNIPPETS[program.lower()].format(vectors="\n".join(vectors))


def quadrature(
    prior: Exportable, n: int | None = None, bounds: tuple[float, float] | None = None
) -> Quadrature:
    if n is None:
        if bounds is not None:
            raise InputError(
                "With bounds, give the number of nodes too, as in quadrature(61, ...)."
            )
        return _tidy(prior.grid, prior.weights)
    if not (isinstance(n, int | np.integer) and 1 <= n <= MAX_NODES):
        raise InputError(f"n is {n}. Give a whole number of nodes from 1 to {MAX_NODES:,}.")
    if bounds is not None:
        if not (np.shape(bounds) == (2,) and -np.inf < bounds[0] < bounds[1] < np.inf and n > 1):
            raise InputError(
                f"bounds are {bounds}. Give a finite (low, high), and 2 or more nodes."
            )
        nodes = np.linspace(*bounds, n)
        return _tidy(nodes, _shared_out(prior, nodes, np.ones(len(prior.atoms[0]), dtype=bool)))
    if n < FEWEST_EVEN_NODES and n < np.count_nonzero(prior.weights > LEAST_ATOM):
        return _tidy(*_gauss(prior, n))
    return _tidy(*_even(prior, n))


@dataclass(frozen=True)
class Density:
    """G's density as a function, each atom being a normal bump with SD `width`."""

    prior: Exportable
    width: float

    def __call__(self, x: ArrayLike) -> Array:
        points, link = np.asarray(x, dtype=float), self.prior.domain.link
        places, sizes = self.prior.atoms
        # What would spill over an end of the scale is reflected.
        mirrored = [2 * end - places for end in (link.low, link.high) if np.isfinite(end)]
        places, sizes = np.concatenate([places, *mirrored]), np.tile(sizes, 1 + len(mirrored))
        bumps = np.empty(points.size)
        for part in chunks(points.size, 1 + 2**18 // (1 + len(places))):
            z = (points.ravel()[part, None] - places) / self.width
            bumps[part] = np.exp(-(z**2) / 2) @ sizes / (self.width * np.sqrt(2 * np.pi))
        body = self.prior.pdf(points) if self.prior.domain.nodes.size else 0.0
        outside = (points < link.low) | (points > link.high)
        return (body + np.where(outside, 0.0, bumps.reshape(points.shape)))[()]


def density(prior: Exportable, width: float | None = None) -> Density:
    width = BUMP_WIDTH * prior.std() if width is None else width
    if not 0 < width < np.inf:
        raise InputError(
            f"An atom cannot be spread over a width of {width}. Give a width above 0, such as "
            "the spacing of the nodes at which the density will be used."
        )
    return Density(prior, width)


def _even(prior: Exportable, n: int) -> tuple[Array, Array]:
    """A node for each atom if there is room, and the others evenly spaced."""
    places, sizes = prior.atoms
    own = sizes > LEAST_ATOM
    room = n // 2 if prior.domain.nodes.size else n
    if own.sum() > room:
        own = (sizes > 2 / n) & (n > 3)
    tail = 10.0 ** -min(6, n / 3)
    low, high = prior.ppf(tail), prior.isf(tail)
    if high <= low:
        reach = 5 * prior.std() or 1.0
        link = prior.domain.link
        low, high = max(low - reach, link.low), min(high + reach, link.high)
    nodes = np.linspace(low, high, n - own.sum())
    # An even node that falls on an atom makes way, so that there are still n.
    step = (high - low) / max(len(nodes) - 1, 1)
    distinct = nodes + np.isin(nodes, places[own]) * np.where(nodes < high, 1e-6, -1e-6) * step
    weights = _shared_out(prior, nodes, ~own) if len(nodes) > 1 else np.zeros(len(nodes))
    nodes, weights = np.append(distinct, places[own]), np.append(weights, sizes[own])
    return nodes, _with_moments(nodes, weights, prior.mean(), prior.std())


def _shared_out(prior: Exportable, nodes: Array, atoms: Array) -> Array:
    """Weights on even `nodes` that integrate smooth functions as the density and `atoms` do.

    Handing each mass to its nearest nodes would blur G. So Richardson-Lucy steps sharpen the
    weights until each cubic B-spline on the nodes has its integral under G.
    """
    from scipy.interpolate import BSpline

    domain, (points, mass) = prior.domain, (values[atoms] for values in prior.atoms)
    if (body_mass := prior.mass[: len(domain.nodes)]).sum() > 0:
        edges = np.linspace(nodes[0], nodes[-1], SLICES * (len(nodes) - 1) + 1)
        cdf, sf = prior.cdf(edges), prior.sf(edges)
        if domain.atoms.size:
            shares = body_mass[None] / body_mass.sum()
            body = Densities(domain.nodes[None], shares, np.empty(0), shares[:, :0], domain.link)
            cdf, sf = body.cdf(edges[None])[0], body.sf(edges[None])[0]
        below, above = np.diff(cdf, prepend=0, append=1), -np.diff(sf, prepend=1, append=0)
        slices = np.maximum(np.where(below.cumsum() < 0.5, below, above), 0)
        points = np.concatenate([points, edges[:1], (edges[1:] + edges[:-1]) / 2, edges[-1:]])
        mass = np.append(mass, body_mass.sum() * slices)
    if not mass.size:
        return np.zeros(len(nodes))
    last = len(nodes) - 1
    place = np.clip((points - nodes[0]) / (nodes[-1] - nodes[0]) * last, 0, last)
    knots = np.arange(-3.0, last + 4)
    integrals = mass @ BSpline.design_matrix(place, knots, 3)
    splines = BSpline.design_matrix(np.arange(last + 1.0), knots, 3)
    weights = np.ones(len(nodes))
    for _ in range(SHARPENINGS):
        weights *= splines @ (integrals / (splines.T @ weights + LEAST_WEIGHT))
    return weights


def _with_moments(nodes: Array, weights: Array, mean: float, sd: float) -> Array:
    """The least exponential tilt that gives the weights this mean and SD, if there is one."""
    z = (nodes - mean) / (sd or 1.0)
    excess, tilt = np.array([z, z**2 - 1]), np.zeros(2)
    for _ in range(30 if sd else 0):
        tilted = normalised_exp(np.log(weights + LEAST_WEIGHT) + tilt @ excess)
        gap = excess @ tilted
        if np.abs(gap).max() < 1e-11:
            return tilted
        step = np.linalg.lstsq((excess * tilted) @ excess.T - np.outer(gap, gap), gap)[0]
        tilt -= step / max(1, np.abs(step @ excess).max() / 2)
    return weights


def _gauss(prior: Exportable, n: int) -> tuple[Array, Array]:
    """The n nodes that have G's first 2n − 1 moments, by Lanczos's recurrence."""
    z = (prior.grid - prior.mean()) / prior.std()
    basis, off_diagonal = [np.sqrt(prior.weights / prior.weights.sum())], []
    for _ in range(n - 1):
        vector, earlier = z * basis[-1], np.array(basis)
        for _ in range(2):  # twice keeps the basis orthogonal
            vector = vector - earlier @ vector @ earlier
        off_diagonal.append(np.linalg.norm(vector))
        basis.append(vector / off_diagonal[-1])
    nodes, vectors = eigh_tridiagonal(np.square(basis) @ z, np.array(off_diagonal))
    return prior.mean() + prior.std() * nodes, vectors[0] ** 2


def _tidy(nodes: Array, weights: Array) -> Quadrature:
    distinct, place = np.unique(nodes, return_inverse=True)
    positive = np.maximum(np.bincount(place, weights), LEAST_WEIGHT)
    return Quadrature(frozen(distinct), frozen(positive / positive.sum()))


def _wrapped(values: Array) -> str:
    text = ", ".join(map(repr, values.tolist()))
    return textwrap.indent(textwrap.fill(text, 96, break_on_hyphens=False), "  ")
