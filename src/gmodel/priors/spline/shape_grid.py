"""The log-spline of a constrained prior: its nodes, and the columns that a shape needs.

Constraints are stated on the reporting scale, so the prior is held there whatever the data's link:
its log density is then linear between nodes, and a shape that holds at the nodes holds everywhere.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Sample
from gmodel.distribution.support import Support, working_support
from gmodel.grid.clusters import find_clusters
from gmodel.grid.nodes import NODES_PER_SD, TOWARDS_A_LIMIT
from gmodel.grid.pilot import REACH, Pilot
from gmodel.links import Link
from gmodel.priors.base import Likelihood
from gmodel.priors.spline.log_spline import LogSpline
from gmodel.priors.spline.shape import Shape

NODES = (101, 301)  # the fewest and the most; each adds a constraint
LEAST_SPAN = 4.0  # a short support counts as this many SDs, so that the penalty suits it
NEAREST = 1e-12  # nodes stay this far from a limit such as 1, relative to its size
LEAST_LOG_MASS = -600.0  # so low a floor on g that it cannot bend a log-concave tail


def shaped_spline(shape: Shape, sample: Sample) -> tuple[LogSpline, Support, Likelihood, Array]:
    """The model, its support, the rows' likelihood there, and coefficients to start from."""
    axis, link = _Axis.of(shape, sample), sample.data.link
    nodes = axis.nodes()
    below, above = (bool(np.isinf(end)) for end in shape.limits)
    atoms = np.array([] if shape.atom is None else [shape.atom])
    domain = Support(nodes, atoms, open_ends=(below, above), guarded=True)
    likelihood = Likelihood.of(sample, working_support(domain, link))

    places, free = axis.columns(nodes)

    def coefficients(**values: float) -> Array:
        return np.array([values.get(name, 0.0) for name in free])

    start = centre = coefficients(axis_squared=-0.5, jacobian=1.0)
    if shape.log_concave:  # a normal, and at the start one so wide that it reaches every node
        centre = coefficients(x_squared=-0.5)
        start = centre * min(1.0, 100 / free["x_squared"].max())
    elif shape.monotone:
        start = coefficients()
    on_nodes = replace(likelihood, matrix=likelihood.matrix[:, : len(nodes)])
    spline = LogSpline.of(
        on_nodes, places, np.column_stack(list(free.values())), centre, np.log(domain.widths)
    )
    basis = spline.objective.basis
    basis = basis if shape.symmetric_about is None else (basis + basis[::-1]) / 2
    spline = replace(spline, objective=replace(spline.objective, basis=basis, floor=LEAST_LOG_MASS))
    if atoms.size:
        spline = spline.with_atom(likelihood.matrix[:, -1], size=0.25)
    return spline, domain, likelihood, np.pad(start, (0, len(spline.centre) - len(start)))


@dataclass(frozen=True)
class _Axis:
    """The sum of the clusters' own axes from `low` to `high`, so that one spline spans them all."""

    shape: Shape
    link: Link
    pilots: tuple[Pilot, ...]
    low: float
    high: float

    @classmethod
    def of(cls, shape: Shape, sample: Sample) -> "_Axis":
        clusters, link = find_clusters(sample), sample.data.link
        pilots = tuple(c.grid.pilot for c in sorted(clusters, key=lambda cluster: -cluster.share))
        ends = np.array([clusters[0].grid.points[0], clusters[-1].grid.points[-1]])
        main, mean, sides = pilots[0], shape.known_mean, np.array([-1.0, 1.0])
        limits, natural = np.array(shape.limits), np.array([link.low, link.high])
        walls = link.work(limits)

        # Wherever the constraints may push G, there must be nodes as well as at the data.
        place = np.clip(main.centre, *walls) if mean is None else link.work(np.array(mean))
        spread, slope = min(main.spread, float(np.diff(walls)[0])), np.exp(link.log_slope(place))
        sd = spread * slope if shape.variance is None else shape.variance**0.5
        if shape.variance is not None and sd / slope < spread / 2:
            pilots += (replace(main, centre=float(place), spread=float(sd / slope)),)
        elif not ends[0] < place < ends[1]:
            pilots += (replace(main, centre=float(place)),)
        ends = sides * np.maximum(sides * ends, sides * place + REACH * spread)
        if shape.log_concave and np.isinf(natural).all():  # its support ends with its nodes
            ends += sides * np.ptp(ends) / 2
        ends += sides * TOWARDS_A_LIMIT * np.isfinite(natural)
        reach = np.where(np.isinf(natural), sides * link.report(place) + REACH * sd, -np.inf)
        span = np.where(
            np.isfinite(walls), limits, sides * np.maximum(sides * link.report(ends), reach)
        )
        if (centre := shape.symmetric_about) is not None:
            radius = min(np.abs(span - centre).max(), (1 - 1e-6) * np.abs(natural - centre).min())
            span = np.clip(centre + sides * radius, *limits)
        inner = natural - sides * NEAREST * np.abs(np.nan_to_num(natural, posinf=0, neginf=0))
        low, high = np.clip(span, *inner)
        return cls(shape, link, pilots, float(low), float(high))

    def __call__(self, x: Array) -> Array:
        def one_way(x: Array) -> Array:
            working = self.link.work(np.clip(x, self.low, self.high))
            # Dividing by a root keeps the axis short, and yet gives each cluster several knots.
            return sum(pilot.to_axis(working) for pilot in self.pilots) / np.sqrt(len(self.pilots))

        centre = self.shape.symmetric_about
        return one_way(x) if centre is None else (one_way(x) - one_way(2 * centre - x)) / 2

    @cached_property
    def ends(self) -> Array:
        return self(np.array([self.low, self.high]))

    def nodes(self) -> Array:
        """Evenly spaced on the axis, and odd in number, so that one is a symmetric G's centre."""
        from scipy.optimize.elementwise import find_root

        count = int(np.clip(NODES_PER_SD * np.ptp(self.ends), *NODES)) | 1
        marks = np.linspace(self.ends[0], self.ends[1], count)[1:-1]
        found = find_root(lambda x, mark: self(x) - mark, (self.low, self.high), args=(marks,))
        nodes = np.concatenate([[self.low], found.x, [self.high]])
        if (centre := self.shape.symmetric_about) is not None:
            nodes[1:-1] = centre + (found.x - found.x[::-1]) / 2
        # A monotone density must start at the very limit, or it would first rise from zero.
        peak = {"decreasing": self.shape.limits[:1], "increasing": self.shape.limits[1:]}
        return np.union1d(nodes, peak.get(self.shape.monotone or "", ()))

    def columns(self, nodes: Array) -> tuple[Array, dict[str, Array]]:
        """The nodes' places on the axis, and the columns that the penalty leaves free."""
        main, x = self.pilots[0], np.clip(nodes, self.low, self.high)
        centres = [pilot.centre for pilot in self.pilots]
        place = np.clip(np.mean(centres), *self.link.work(np.array([self.low, self.high])))
        if (centre := self.shape.symmetric_about) is not None:
            place = self.link.work(np.array(centre))
        origin = self.link.report(place)
        axis = (self(x) - self(origin)) * max(1.0, LEAST_SPAN / np.ptp(self.ends))

        free = {"axis": axis, "axis_squared": axis**2}
        if np.ptp(slope := self.link.log_slope(self.link.work(x))):
            free["jacobian"] = self.link.log_slope(place) - slope
        # Splines only come near a line or a parabola in x, on which these shapes may have to rest.
        if self.shape.log_concave or self.shape.monotone:
            spread = np.hypot(main.spread, np.std(centres)) * np.exp(self.link.log_slope(place))
            free["x"] = (x - origin) / min(spread, np.ptp(x) / LEAST_SPAN)
        if self.shape.log_concave:
            free["x_squared"] = free["x"] ** 2
        return axis, free
