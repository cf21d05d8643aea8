"""The nodes and the basis of a constrained prior.

Constraints are stated on the reporting scale, so the prior is held there whatever the data's link:
its log density is then linear between nodes, and a shape that holds at the nodes holds everywhere.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from gmodel.arrays import Array
from gmodel.data.base import Sample
from gmodel.distribution.support import Support, working_grid
from gmodel.grid.clusters import Island
from gmodel.grid.nodes import lay_out
from gmodel.links import Link
from gmodel.priors.bases import wiggles
from gmodel.priors.spline.shape import Shape

NODES_PER_SD = 14
NODES = (101, 301)  # the fewest and the most
KNOTS_PER_SD = 3.0
SPLINES = (14, 40)
LEAST_SPAN = 4.0  # a short support counts as this many SDs, so that the penalty suits it
TOWARDS_A_LIMIT = 6.0  # how much further the working scale is followed towards a limit such as 0
NEAREST = 1e-12  # nodes stay this far from such a limit, relative to its size
FAR_ROW, FAR_NODE = 6.0, 100.0  # in SDs: past these a normal is no start for the search
FIXED_REACH = 6.0  # SDs that the nodes cover around a fixed mean


@dataclass(frozen=True)
class ShapeGrid:
    """log g = basis @ a + offset, at the nodes of `domain` and then its atom.

    `rough` marks the coefficients that the roughness penalty acts on. The others have a vague
    prior around `centre`, and `start` is a first guess.
    """

    domain: Support
    basis: Array
    offset: Array
    rough: Array
    centre: Array
    start: Array

    @classmethod
    def of(cls, shape: Shape, sample: Sample) -> "ShapeGrid":
        ruler = _Ruler.of(shape, sample)
        nodes = ruler.nodes()
        quadratic, extra, rough = ruler.columns(nodes)
        basis = np.hstack([quadratic, *(column[:, None] for column in extra.values()), rough])
        if shape.symmetric_about is not None:
            basis = (basis + basis[::-1]) / 2
        names = ["axis", "axis²", *extra, *["rough"] * rough.shape[1]]

        def coefficients(values: dict[str, float]) -> Array:
            return np.array([values.get(name, 0.0) for name in names])

        start = centre = coefficients({"axis²": -0.5, "jacobian": 1.0})
        if shape.log_concave:  # a normal that reaches every node
            centre = coefficients({"x²": -0.5})
            start = centre * min(1.0, 100 / extra["x²"].max())
        elif shape.monotone:
            start = coefficients({})
        below, above = (bool(np.isinf(end)) for end in shape.limits)
        atoms = np.array([] if shape.atom is None else [shape.atom])
        domain = Support(nodes, atoms, open_ends=(below, above))
        offset = np.log(domain.widths)
        is_rough = coefficients({"rough": 1}) > 0
        if atoms.size:
            offset = np.append(offset, np.logaddexp.reduce(basis @ centre + offset) - 1)
            basis, is_rough = block_diag(basis, 1.0), np.append(is_rough, False)
            centre, start = np.append(centre, 0.0), np.append(start, 0.0)
        return cls(domain, basis, offset, is_rough, centre, start)


def working_support(domain: Support, link: Link) -> Support:
    """The same points on the data's working scale, where a limit such as 0 is infinitely far."""
    if domain.link is link:
        return domain
    nodes = link.work(domain.link.report(domain.nodes))
    for end, inward in (0, 1), (-1, -1):
        if nodes.size and np.isinf(nodes[end]):
            nodes[end] = 2 * nodes[end + inward] - nodes[end + 2 * inward]
    atoms = working_grid(domain.link.report(domain.atoms), link)
    return Support(nodes, atoms, link, domain.open_ends)


@dataclass(frozen=True)
class _Ruler:
    """An axis from `low` to `high`, in SDs where there are data and much shorter elsewhere."""

    shape: Shape
    link: Link
    islands: tuple[Island, ...]
    low: float
    high: float
    #: Whether one normal reaches every row.
    compact: bool

    @classmethod
    def of(cls, shape: Shape, sample: Sample) -> "_Ruler":
        layout, link = lay_out(sample), sample.data.link
        islands, ends = layout.islands, layout.domain.nodes[[0, -1]]
        main, mean = islands[0], shape.known_mean
        limits = np.array(shape.limits)
        walls = link.work(limits)
        # Wherever the constraints may push G, there must be nodes as well as at the data.
        place = np.clip(main.centre, *walls) if mean is None else link.work(np.array(mean))
        spread = min(main.spread, float(np.diff(walls)[0]))
        sd = (
            spread * np.exp(link.log_slope(place))
            if shape.variance is None
            else shape.variance**0.5
        )
        fixed_spread = min(float(sd / np.exp(link.log_slope(place))), max(spread, 3 * main.spread))
        if shape.variance is not None and fixed_spread < spread / 2:
            islands += (replace(main, centre=float(place), spread=fixed_spread),)
        elif not ends[0] < place < ends[1]:
            islands += (replace(main, centre=float(place)),)
        sides = np.array([-1.0, 1.0])
        ends = sides * np.maximum(sides * ends, sides * place + FIXED_REACH * spread)
        if shape.log_concave and link.low == -np.inf == -link.high:
            ends += sides * np.ptp(ends) / 2
        natural = np.array([link.low, link.high])
        ends += sides * TOWARDS_A_LIMIT * np.isfinite(natural)
        reach = sides * link.report(place) + FIXED_REACH * sd
        span = sides * np.maximum(
            sides * link.report(ends), np.where(np.isinf(natural), reach, -np.inf)
        )
        span = np.where(np.isfinite(walls), limits, span)
        if (centre := shape.symmetric_about) is not None:
            radius = np.abs(span - centre).max()
            radius = min(radius, (1 - 1e-6) * np.abs(natural - centre).min())
            span = np.clip(centre + sides * radius, *limits)
        inner = natural - sides * NEAREST * np.abs(np.nan_to_num(natural, posinf=0, neginf=0))
        low, high = np.clip(span, *inner)
        centres, widths = sample.take(sample.weights > 0).data.approximation()
        near = np.abs(centres - main.centre) < FAR_ROW * np.hypot(main.spread, widths)
        compact = len(islands) == 1 and bool(near.all())
        return cls(shape, link, islands, float(low), float(high), compact)

    def axis(self, x: Array) -> Array:
        def one_way(x: Array) -> Array:
            working = self.link.work(np.clip(x, self.low, self.high))
            return sum(i.straighten(working) for i in self.islands) / len(self.islands) ** 0.4

        centre = self.shape.symmetric_about
        return one_way(x) if centre is None else (one_way(x) - one_way(2 * centre - x)) / 2

    @cached_property
    def ends(self) -> Array:
        return self.axis(np.array([self.low, self.high]))

    def nodes(self) -> Array:
        """Evenly spaced on the axis."""
        from scipy.optimize.elementwise import find_root

        count = int(np.clip(NODES_PER_SD * np.ptp(self.ends), *NODES)) | 1
        marks = np.linspace(self.ends[0], self.ends[1], count)[1:-1]
        found = find_root(lambda x, mark: self.axis(x) - mark, (self.low, self.high), args=(marks,))
        nodes = np.concatenate([[self.low], found.x, [self.high]])
        if (centre := self.shape.symmetric_about) is not None:
            nodes[1:-1] = centre + (found.x - found.x[::-1]) / 2
        # A monotone density must start at the very limit, or it would first rise from zero.
        peak = {"decreasing": self.shape.limits[:1], "increasing": self.shape.limits[1:]}
        return np.union1d(nodes, peak.get(self.shape.monotone or "", ()))

    def columns(self, nodes: Array) -> tuple[Array, dict[str, Array], Array]:
        """A quadratic in the axis, the columns that a shape needs exactly, and the wiggles."""
        main, x = self.islands[0], np.clip(nodes, self.low, self.high)
        working, middle = self.link.work(x), self.link.work(np.array([self.low, self.high]))
        place = np.clip(np.mean([island.centre for island in self.islands]), *middle)
        if (centre := self.shape.symmetric_about) is not None:
            place = self.link.work(np.array(centre))
        origin = self.link.report(place)
        zoom = max(1.0, LEAST_SPAN / np.ptp(self.ends))
        axis = (self.axis(x) - self.axis(origin)) * zoom
        rough = wiggles(axis, int(np.clip(KNOTS_PER_SD * np.ptp(axis) + 3, *SPLINES)))
        quadratic = np.vander(axis, 3, increasing=True)
        bulk = np.exp(-(axis**2) / 4)[:, None] + 1e-6
        rough -= quadratic @ np.linalg.lstsq(quadratic * bulk, rough * bulk)[0]
        # A quadratic in the axis has heavy tails, which would inflate the SD of a rate. So unless
        # some rows lie far out, the penalty pulls towards a true normal on the working scale.
        scores = (working - place) / main.spread * zoom
        if self.compact and np.abs(scores).max() < FAR_NODE and not self.shape.log_concave:
            quadratic = np.vander(scores, 3, increasing=True)

        extra = {}
        if np.ptp(slope := self.link.log_slope(working)):
            extra["jacobian"] = self.link.log_slope(place) - slope
        if self.shape.log_concave or self.shape.monotone:
            spread = np.hypot(main.spread, np.std([island.centre for island in self.islands]))
            unit = min(spread * np.exp(self.link.log_slope(place)), np.ptp(x) / LEAST_SPAN)
            extra["x"] = (x - origin) / unit
        if self.shape.log_concave:
            extra["x²"] = extra["x"] ** 2
        return quadratic[:, 1:], extra, rough
