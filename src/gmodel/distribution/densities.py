"""The arithmetic of distributions made of atoms and pieces of density, many at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmodel.arrays import TINY, Array, trapezoid_widths
from gmodel.links import FARTHEST, IDENTITY, Link

MOST_BEND = 6.0


@dataclass(frozen=True)
class Densities:
    """One distribution per row, of θ = link(location + scale · u).

    u has point masses `atom_mass` (rows, a) at the sorted `atoms` (a,), and a density that is
    nearly log-linear between the sorted `nodes` (1 or rows, k). `node_mass` (rows, k) is that
    density times the trapezoid rule's weights. Arguments and results are on the scale of θ, with
    shape (1 or rows, m).
    """

    nodes: Array
    node_mass: Array
    atoms: Array
    atom_mass: Array
    link: Link = IDENTITY
    location: Array | float = 0.0
    scale: Array | float = 1.0

    def __len__(self) -> int:
        return len(self.node_mass)

    def report(self, u: Array) -> Array:
        return self.link.report(self.location + self.scale * u)

    def expect(self, function: Callable[[Array], Array]) -> Array:
        """E function(θ), shape (rows,)."""
        total = np.zeros(len(self))
        for points, mass in (self.nodes, self.node_mass), (self.atoms[None], self.atom_mass):
            if mass.size:
                values = np.asarray(function(self.report(points)), dtype=float)
                values = np.broadcast_to(values, np.broadcast_shapes(values.shape, points.shape))
                total += mass @ values[0] if len(values) == 1 else np.vecdot(mass, values)
        return total

    def moments(self, function: Callable[[Array], Array] | None = None) -> tuple[Array, Array]:
        """The mean and SD of θ, or of function(θ)."""
        if function is None and self.link is IDENTITY:
            # Taken on the scale of u, where even a tiny SD keeps its digits.
            mean, sd = replace(self, location=0.0, scale=1.0).moments(np.asarray)
            return self.report(mean[:, None])[:, 0], np.ravel(self.scale) * sd
        values = function or np.asarray
        mean = self.expect(values)
        middle = mean[len(mean) // 2]
        square = self.expect(lambda theta: (values(theta) - middle) ** 2)
        variance = square - (mean - middle) ** 2
        if (variance < 1e-6 * square).any():  # the quick formula has cancelled
            variance = self.expect(lambda theta: (values(theta) - mean[:, None]) ** 2)
        return mean, np.sqrt(variance)

    def cdf(self, x: Array) -> Array:
        return self._below(self._standardise(x), "right")

    def sf(self, x: Array) -> Array:
        """Summed from the top, so that a small tail keeps its digits."""
        return self._mirror._below(-self._standardise(x), "left")

    def ppf(self, q: Array) -> Array:
        return self.report(self._quantile(q))

    def isf(self, q: Array) -> Array:
        return self.report(-self._mirror._quantile(q))

    def pmf(self, x: Array) -> Array:
        """The mass of an atom at exactly x."""
        upper, lower = self._standardise(x), self._standardise(x, nudge=-1)
        if not np.all(self.scale):
            return np.where(np.equal(self.scale, 0), 1.0 * (self.report(0 * x) == x), 0.0)
        return self._atoms_below(upper, "right") - self._atoms_below(lower, "left")

    def pdf(self, x: Array) -> Array:
        """The density beside any atoms. With atoms alone, each is spread over its neighbourhood."""
        if not self.nodes.size:
            return self._spread_atoms_pdf(x)
        u = self._standardise(x, nudge=0)
        inside = (u >= self.nodes[:, :1]) & (u <= self.nodes[:, -1:]) & np.isfinite(u)
        cell, fraction = locate(self.nodes, u)
        chord = _pick(self._log_density, cell) + fraction * _pick(self._rise, cell)
        log_density = chord + _pick(self._bend, cell) * fraction * (1 - fraction) / 2
        log_slope = self.link.log_slope(self.location + self.scale * np.where(inside, u, 0))
        density = np.exp(log_density - log_slope) * self._rescale / np.maximum(self.scale, TINY)
        return np.where(inside, density, np.where(np.isnan(u), np.nan, 0.0))

    def _spread_atoms_pdf(self, x: Array) -> Array:
        if len(self.atoms) < 2:
            return np.where(self.pmf(x) > 0, np.inf, 0.0)
        points = self.report(self.atoms[None])
        height = self.atom_mass / np.maximum(trapezoid_widths(points), TINY)
        cell, fraction = locate(points, x)
        density = (1 - fraction) * _pick(height, cell) + fraction * _pick(height, cell + 1)
        return np.where((x < points[:, :1]) | (x > points[:, -1:]), 0.0, density)

    def _standardise(self, x: Array, nudge: int = 1) -> Array:
        working = self.link.work(x)
        if self.link is not IDENTITY:
            # An atom must stay on its side of x despite rounding in the link.
            working = np.clip(working, -FARTHEST, FARTHEST)
            working = working + nudge * 1e-12 * (1 + np.abs(working))
            working = np.select([x < self.link.low, x > self.link.high], [-np.inf, np.inf], working)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            u = (working - self.location) / self.scale
        return np.where(np.isnan(u) & ~np.isnan(x), np.inf, u)  # at an exact value, 0/0

    @cached_property
    def _mirror(self) -> "Densities":
        return Densities(
            -self.nodes[:, ::-1],
            self.node_mass[:, ::-1],
            -self.atoms[::-1],
            self.atom_mass[:, ::-1],
        )

    @cached_property
    def _log_density(self) -> Array:
        # In units of the whole span, so that the floor means the same on any scale.
        span = self.nodes[:, -1:] - self.nodes[:, :1]
        widths = np.maximum(trapezoid_widths(self.nodes) / span, TINY)
        return np.log(np.maximum(self.node_mass / widths, TINY)) - np.log(span)

    @cached_property
    def _rise(self) -> Array:
        return np.clip(np.diff(self._log_density), -700, 700)

    @cached_property
    def _bend(self) -> Array:
        """How far each cell's log density bows above its chord, as bend · t (1 - t) / 2.

        Without it a narrow peak would lose mass to a wide one. The gentler of the curvatures at
        the cell's two ends is taken, which keeps a density monotone or log-concave if it was.
        """
        gaps = np.diff(self.nodes) / (self.nodes[:, -1:] - self.nodes[:, :1]) + 1e-100
        curvature = np.diff(self._rise / gaps) * (-2 / (gaps[:, 1:] + gaps[:, :-1]))
        curvature *= np.minimum(gaps[:, 1:], gaps[:, :-1]) > 1e-100  # a step is no curve
        left, right = curvature[:, :-1], curvature[:, 1:]
        bend = np.zeros(self._rise.shape)
        bend[:, 1:-1] = np.clip(0, np.minimum(left, right), np.maximum(left, right))
        bend *= gaps**2
        return np.clip(bend, -MOST_BEND, MOST_BEND, out=bend)

    @cached_property
    def _log_start(self) -> Array:
        """Where each cell's chord starts, once it is lifted by the mean of its bow."""
        return self._log_density[:, :-1] + self._bend / np.sqrt(144 + 4.8 * self._rise**2)

    @cached_property
    def _cumulative(self) -> Array:
        """The integral of the interpolated density up to each node."""
        cumulative = np.zeros(self.node_mass.shape)
        cells = _integral(self._log_start, self._rise) * np.diff(self.nodes)
        np.cumsum(cells, axis=1, out=cumulative[:, 1:])
        return cumulative

    @cached_property
    def _rescale(self) -> Array:
        """What makes that integral agree with the trapezoid rule's."""
        return self.node_mass.sum(axis=1, keepdims=True) / np.maximum(
            self._cumulative[:, -1:], TINY
        )

    @cached_property
    def _atom_cumulative(self) -> Array:
        return np.cumulative_sum(self.atom_mass, axis=1, include_initial=True)

    def _atoms_below(self, u: Array, side: str) -> Array:
        passed = np.searchsorted(self.atoms, u, "right" if side == "right" else "left")
        return _pick(self._atom_cumulative, passed)

    def _density_below(self, u: Array) -> Array:
        if not self.nodes.size:
            return np.zeros((len(self), u.shape[1]))
        cell, fraction = locate(self.nodes, u)
        width = fraction * _pick(np.diff(self.nodes), cell)
        part = width * _integral(_pick(self._log_start, cell), fraction * _pick(self._rise, cell))
        return (_pick(self._cumulative, cell) + part) * self._rescale

    def _below(self, u: Array, side: str) -> Array:
        total = np.minimum(self._density_below(u) + self._atoms_below(u, side), 1.0)
        return np.where(
            np.isnan(u), np.nan, np.where((u == np.inf) & (side == "right"), 1.0, total)
        )

    def _quantile(self, q: Array) -> Array:
        level = np.broadcast_to(np.clip(q, TINY, 1 - 1e-15), (len(self), q.shape[1]))
        if not self.atoms.size:
            u = self._density_quantile(level)
        else:
            reached = self._density_below(self.atoms[None]) + self._atom_cumulative[:, 1:]
            passed = count_below(reached, level * (1 - 1e-14))
            u = np.append(self.atoms, np.inf if self.nodes.size else self.atoms[-1])[passed]
            if self.nodes.size:
                rest = level - _pick(self._atom_cumulative, passed)
                previous = np.append(-np.inf, self.atoms)[passed]
                u = np.clip(self._density_quantile(rest), previous, u)
        return np.where((q >= 0) & (q <= 1), u, np.nan)

    def _density_quantile(self, level: Array) -> Array:
        cell, share = locate(self._cumulative, level / np.maximum(self._rescale, TINY))
        rise = _pick(self._rise, cell)
        rise = np.where(np.abs(rise) < 1e-9, 1e-9, rise)
        fraction = np.log1p(np.maximum(share * np.expm1(rise), -1 + 1e-16)) / rise
        return _pick(self.nodes, cell) + fraction * _pick(np.diff(self.nodes), cell)


def locate(knots: Array, values: Array) -> tuple[Array, Array]:
    """Row by row, the interval of `knots` that holds each value, and how far along it lies."""
    cell = np.clip(count_below(knots, values) - 1, 0, knots.shape[1] - 2)
    left, right = _pick(knots, cell), _pick(knots, cell + 1)
    return cell, (np.clip(values, left, right) - left) / np.maximum(right - left, TINY)


def count_below(knots: Array, values: Array) -> Array:
    """np.searchsorted, row by row."""
    if len(knots) == 1:
        return np.searchsorted(knots[0], values)
    if values.shape[1] <= 4:
        return np.stack([np.count_nonzero(knots < v[:, None], axis=1) for v in values.T], axis=1)
    size = knots.shape[1]
    count = np.zeros((len(knots), values.shape[1]), dtype=np.intp)
    for power in reversed(range(size.bit_length())):
        trial = np.minimum(count + 2**power, size)
        count = np.where(_pick(knots, trial - 1) < values, trial, count)
    return count


def _pick(table: Array, columns: Array) -> Array:
    return table[0][columns] if len(table) == 1 else np.take_along_axis(table, columns, axis=1)


def _integral(log_start: Array, rise: Array) -> Array:
    """The mean of exp(log_start + rise · t) over t in (0, 1), without overflow."""
    drop = np.minimum(-np.abs(rise), -1e-12)
    return np.exp(log_start + np.maximum(rise, 0)) * (np.expm1(drop) / drop)
