"""The arithmetic of distributions made of atoms and pieces of density, many at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gmodel.arrays import TINY, Array, floored, trapezoid_widths
from gmodel.links import FARTHEST, IDENTITY, Link
from gmodel.threads import cached_property

FEWEST_TRIMMED = 500  # rows; for fewer, leaving out nodes would save less than it costs
UNFELT = 1e-7  # of a tail's mass
MOST_BEND = 6.0
FEWEST_BISECTED = 4000  # from here on, NumPy's own search of unsorted values takes thrice as long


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
        return self._tail(self._standardise(x), upper=False)

    def sf(self, x: Array) -> Array:
        """Summed from the top, so that a small tail keeps its digits."""
        return self._tail(self._standardise(x), upper=True)

    def ppf(self, q: Array) -> Array:
        return self.report(self._within(q)._quantile(q))

    def isf(self, q: Array) -> Array:
        return self.report(-self._within(q)._mirror._quantile(q))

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
        chord = pick(self._log_density, cell) + fraction * pick(self._rise, cell)
        log_density = chord + pick(self._bend, cell) * fraction * (1 - fraction) / 2
        log_slope = self.link.log_slope(self.location + self.scale * np.where(inside, u, 0))
        density = np.exp(log_density - log_slope) * self._rescale / np.maximum(self.scale, TINY)
        return np.where(inside, density, np.where(np.isnan(u), np.nan, 0.0))

    def _spread_atoms_pdf(self, x: Array) -> Array:
        if len(self.atoms) < 2:
            return np.where(self.pmf(x) > 0, np.inf, 0.0)
        points = self.report(self.atoms[None])
        height = self.atom_mass / np.maximum(trapezoid_widths(points), TINY)
        cell, fraction = locate(points, x)
        density = (1 - fraction) * pick(height, cell) + fraction * pick(height, cell + 1)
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

    def _within(self, q: Array) -> "Densities":
        """Without the nodes at which no row has mass enough to move these quantiles."""
        if len(self) < FEWEST_TRIMMED or len(self.nodes) > 1 or not self.nodes.size:
            return self
        felt = np.flatnonzero(self.node_mass.max(axis=0) > UNFELT * np.minimum(q, 1 - q).min())
        if not len(felt):
            return self
        kept = slice(max(felt[0] - 2, 0), felt[-1] + 3)
        return replace(self, nodes=self.nodes[:, kept], node_mass=self.node_mass[:, kept])

    @cached_property
    def _mirror(self) -> "Densities":
        return Densities(
            -self.nodes[:, ::-1],
            self.node_mass[:, ::-1],
            -self.atoms[::-1],
            self.atom_mass[:, ::-1],
        )

    @cached_property
    def _gaps(self) -> Array:
        return np.diff(self.nodes)

    @cached_property
    def _log_density(self) -> Array:
        # In units of the whole span, so that the floor means the same on any scale.
        span = self.nodes[:, -1:] - self.nodes[:, :1]
        widths = np.maximum(trapezoid_widths(self.nodes) / span, TINY)
        heights = self.node_mass / widths
        np.log(floored(heights, TINY), out=heights)
        return np.subtract(heights, np.log(span), out=heights)

    @cached_property
    def _rise(self) -> Array:
        rise = np.diff(self._log_density)
        return rise.clip(-700, 700, out=rise)

    @cached_property
    def _bend(self) -> Array:
        """How far each cell's log density bows above its chord, as bend · t (1 - t) / 2.

        Without it a narrow peak would lose mass to a wide one. The gentler of the curvatures at
        the cell's two ends is taken, which keeps a density monotone or log-concave if it was.
        """
        gaps = self._gaps / (self.nodes[:, -1:] - self.nodes[:, :1]) + 1e-100
        is_curve = np.minimum(gaps[:, 1:], gaps[:, :-1]) > 1e-100  # a step is none
        curvature = np.diff(self._rise * (1 / gaps))
        curvature *= -2 * is_curve / (gaps[:, 1:] + gaps[:, :-1])
        left, right = curvature[:, :-1], curvature[:, 1:]
        bend = np.zeros(self._rise.shape)
        least, most = np.minimum(left, right), np.maximum(left, right)
        np.maximum(least, most.clip(-np.inf, 0, out=most), out=bend[:, 1:-1])
        bend *= gaps**2
        return np.clip(bend, -MOST_BEND, MOST_BEND, out=bend)

    @cached_property
    def _log_start(self) -> Array:
        """Where each cell's chord starts, once it is lifted by the mean of its bow."""
        lift = 4.8 * self._rise**2 + 144
        np.divide(self._bend, np.sqrt(lift, out=lift), out=lift)
        return np.add(lift, self._log_density[:, :-1], out=lift)

    @cached_property
    def _cells(self) -> Array:
        """The integral of the interpolated density from each node to the next."""
        return _integral(self._log_start, self._rise) * self._gaps

    @cached_property
    def _cumulative(self) -> Array:
        return _from_bottom(self._cells)

    @cached_property
    def _from_top(self) -> Array:
        return _from_top(self._cells)

    @cached_property
    def _rescale(self) -> Array:
        """What makes that integral agree with the trapezoid rule's."""
        return self.node_mass.sum(axis=1, keepdims=True) / np.maximum(
            self._cumulative[:, -1:], TINY
        )

    @cached_property
    def _atom_cumulative(self) -> Array:
        return _from_bottom(self.atom_mass)

    def _atoms_below(self, u: Array, side: str) -> Array:
        passed = np.searchsorted(self.atoms, u, "right" if side == "right" else "left")
        return pick(self._atom_cumulative, passed)

    def _density_past(self, u: Array, upper: bool) -> Array:
        """The density's mass above u if `upper`, and otherwise below it."""
        if not self.nodes.size:
            return np.zeros((len(self), u.shape[1]))
        cell, fraction = locate(self.nodes, u)
        start, rise = pick(self._log_start, cell), pick(self._rise, cell)
        if upper:
            start, fraction = start + fraction * rise, 1 - fraction
        whole = pick(self._from_top, cell + 1) if upper else pick(self._cumulative, cell)
        part = fraction * pick(self._gaps, cell) * _integral(start, fraction * rise)
        return (whole + part) * self._rescale

    def _tail(self, u: Array, upper: bool) -> Array:
        total = self._density_past(u, upper)
        if self.atoms.size:
            passed = np.searchsorted(self.atoms, u, "right")
            total += pick(_from_top(self.atom_mass) if upper else self._atom_cumulative, passed)
        total = np.where(u == np.inf, float(not upper), np.minimum(total, 1.0))
        return np.where(np.isnan(u), np.nan, total)

    def _quantile(self, q: Array) -> Array:
        level = np.broadcast_to(np.clip(q, TINY, 1 - 1e-15), (len(self), q.shape[1]))
        if not self.atoms.size:
            u = self._density_quantile(level)
        else:
            reached = self._density_past(self.atoms[None], False) + self._atom_cumulative[:, 1:]
            passed = count_below(reached, level * (1 - 1e-14))
            u = np.append(self.atoms, np.inf if self.nodes.size else self.atoms[-1])[passed]
            if self.nodes.size:
                rest = level - pick(self._atom_cumulative, passed)
                previous = np.append(-np.inf, self.atoms)[passed]
                u = np.clip(self._density_quantile(rest), previous, u)
        return np.where((q >= 0) & (q <= 1), u, np.nan)

    def _density_quantile(self, level: Array) -> Array:
        cell, share = locate(self._cumulative, level / np.maximum(self._rescale, TINY))
        rise = pick(self._rise, cell)
        rise = np.where(np.abs(rise) < 1e-9, 1e-9, rise)
        fraction = np.log1p(np.maximum(share * np.expm1(rise), -1 + 1e-16)) / rise
        return pick(self.nodes, cell) + fraction * pick(self._gaps, cell)


def locate(knots: Array, values: Array) -> tuple[Array, Array]:
    """Row by row, the interval of `knots` that holds each value, and how far along it lies."""
    cell = np.clip(count_below(knots, values) - 1, 0, knots.shape[1] - 2)
    left, right = pick(knots, cell), pick(knots, cell + 1)
    return cell, (np.clip(values, left, right) - left) / np.maximum(right - left, TINY)


def count_below(knots: Array, values: Array) -> Array:
    """np.searchsorted, row by row."""
    if len(knots) == 1 and values.size < FEWEST_BISECTED:
        return np.searchsorted(knots[0], values)
    # All rows are bisected together, as places in the flat table.
    flat, size = knots.ravel(), knots.shape[1]
    start = size * np.arange(len(knots))[:, None]
    place = start + np.zeros(values.shape, np.intp)
    while size > 1:
        half = size // 2
        place += half * (flat[half - 1 :].take(place) < values)
        size -= half
    return place + (flat.take(place) < values) - start if size else place


def pick(table: Array, columns: Array) -> Array:
    """Each row's own `columns` of its row of the table, or of the only one."""
    if len(table) == 1:
        return table.take(columns)
    if len(columns) == 1:
        return table.take(columns[0], axis=1)
    return table.take(columns + table.shape[1] * np.arange(len(table))[:, None])


def _from_bottom(parts: Array) -> Array:
    """The sum of the parts before each gap between them, from the first gap to the last."""
    sums = np.zeros((len(parts), parts.shape[1] + 1))
    np.cumsum(parts, axis=1, out=sums[:, 1:])
    return sums


def _from_top(parts: Array) -> Array:
    return _from_bottom(parts[:, ::-1])[:, ::-1].copy()


def _integral(log_start: Array, rise: Array) -> Array:
    """The mean of exp(log_start + rise · t) over t in (0, 1), for a rise under 700."""
    rise = rise + 1e-100
    mean = np.expm1(rise)
    mean /= rise
    return np.multiply(mean, np.exp(log_start, out=rise), out=mean)
