"""Persons under one G, and how any statistic of their posteriors is computed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from gmodel.arrays import TINY, Array, chunks, frozen, normalised_exp
from gmodel.data.base import Data
from gmodel.data.views import AffineView, log_jacobian
from gmodel.distribution.densities import Densities
from gmodel.distribution.draws import Draws
from gmodel.errors import InputError
from gmodel.grid.bayes import chunk_rows, own_posteriors, posteriors
from gmodel.grid.interpolation import interpolate
from gmodel.links import IDENTITY, Link
from gmodel.posterior.tabulated import Tabulated
from gmodel.regression.conditional import Regression
from gmodel.regression.spec import Predictors

#: Takes a chunk of posteriors, and returns (results, rows). The first result is the unit of error:
#: where rows are interpolated, the error in every result is a small share of it.
Statistic = Callable[..., Any]

SMALL_TAIL = 1e-6  # a tail below this is summed again on nodes of its own
FAR_CUT = 5.5, 40  # so many likelihood widths from a row, a cut is expected to leave such a tail
BRINK = 35.5  # so many SDs out, a normal tail is below _NIL, and still within a float's range
SCORE_ERROR_UNIT = 0.4  # lets the normal score of an interpolated tail be off by 0.002
_SHARP_NODES = np.linspace(-38, 38, 305)[None]  # as far as a normal density is above 0 in floats
_SHARP_MASS = normalised_exp(-(_SHARP_NODES**2) / 2)
_NIL = 1e-250  # below this a probability is reported as 0


class Placement(NamedTuple):
    """What the persons' locations and scales were computed from.

    If `uncertain`, the scales are widened by the coefficients' error, and a joint draw varies it.
    """

    regression: Regression
    observations: Data
    predictors: Predictors
    uncertain: bool

    def take(self, chosen: Array | slice) -> "Placement":
        observations, predictors = self.observations.take(chosen), self.predictors.take(chosen)
        return self._replace(observations=observations, predictors=predictors)


@dataclass(frozen=True)
class Persons:
    """Complete rows for which θ = link(location + scale · u), where u follows G.

    `data` is their likelihood of u, and `draws` are those of G. Without a location, θ = link(u).
    Row i stands for `counts[i]` persons.
    """

    data: Data
    draws: Draws
    counts: Array
    location: Array | None = None
    scale: Array | None = None
    placement: Placement | None = None

    @classmethod
    def of(cls, data: Data, draws: Draws) -> "Persons":
        """One person per row."""
        return cls(data, draws, np.broadcast_to(1.0, len(data)))

    @classmethod
    def placed(cls, placement: Placement, draws: Draws, counts: Array) -> "Persons":
        regression, observations, predictors, uncertain = placement
        data, location, scale = regression.of_u(observations, predictors, uncertain)
        return cls(data, draws, counts, location, scale, placement)

    def __len__(self) -> int:
        return len(self.data)

    @property
    def link(self) -> Link:
        return self.draws.domain.link

    @property
    def observations(self) -> Data:
        """The rows as they were given."""
        return self.data if self.placement is None else self.placement.observations

    def take(self, chosen: Array | slice) -> "Persons":
        location, scale = (None if v is None else v[chosen] for v in (self.location, self.scale))
        placement = None if self.placement is None else self.placement.take(chosen)
        data, counts = self.data.take(chosen), self.counts[chosen]
        return Persons(data, self.draws, counts, location, scale, placement)

    def with_link(self, link: Link) -> "Persons":
        """The same persons, reported on another scale. `IDENTITY` gives the working one."""
        return replace(self, draws=self.draws.with_link(link))

    def unplaced(self) -> "Persons":
        """The same persons' u."""
        return Persons(self.data, self.draws, self.counts)

    def given(self, draw: int) -> "Persons":
        """The same persons, with one draw of G and of any coefficients taken as known."""
        known, placement = Draws.of(self.draws[draw]), self.placement
        if placement is None or not placement.uncertain:
            return replace(self, draws=known)
        drawn = placement._replace(regression=placement.regression.drawn(draw), uncertain=False)
        return self.placed(drawn, known, self.counts)

    def group_counts(self) -> Array:
        """`counts`, for a question about the group."""
        if not self.counts.any():
            raise InputError("Every weight is 0, so there is no group. Give some row a weight.")
        return self.counts

    # Results. An argument has shape (1 or rows, m), and its result (m, rows).

    @property
    def mean(self) -> Array:
        return self._moments[1]

    @property
    def sd(self) -> Array:
        return self._moments[0]

    def quantiles(self, q: Array, upper: bool = False) -> Array:
        method = Densities.isf if upper else Densities.ppf
        if len(q) > 1:
            return self.exactly_at(method, q)
        # Quantiles ripple between nodes, so they are allowed twice the error of means.
        return self._equivariant(lambda u: [2 * u.moments()[1], *method(u, q).T])[1:]

    def tail(self, x: Array, upper: bool) -> Array:
        """P(θ > x) if `upper`, and otherwise P(θ ≤ x)."""
        return self.tails(x)[int(upper)]

    def tails(self, x: Array) -> Array:
        """P(θ ≤ x) and P(θ > x), shape (2, m, rows). The smaller keeps its digits."""

        def scores(persons: Persons) -> Array:
            z = persons._normal_scores(x)
            # A tail that will be reported as 0 need only stay well past the brink.
            unit = SCORE_ERROR_UNIT + 50 * np.maximum(np.abs(z).min(axis=0) + ndtri(_NIL), 0)
            return np.vstack([unit, z]) * persons._rough_sd()

        if len(x) > 1:
            tails = self._exact_tails(x)
        else:  # A normal score times the SD is nearly linear in the data, however small the tail.
            z = self._interpolated(scores)[1:] / self._rough_sd()
            small = ndtr(-np.abs(z))
            tails = np.where(z < 0, [small, 1 - small], [1 - small, small])
        return np.where(tails < _NIL, 0.0, tails)

    def exactly_at(self, method: Callable[[Densities, Array], Array], x: Array) -> Array:
        """A method of `Densities`, with no interpolation between rows."""
        x = np.broadcast_to(x, (len(self), x.shape[1]))
        return self._exactly(lambda densities, x: method(densities, x).T, x)

    def summarise(self, statistic: Statistic) -> Array:
        """Any statistic of `Densities`, shape (results, rows)."""
        return self._interpolated(lambda persons: persons._exactly(statistic))

    def random(self, size: int, generator: np.random.Generator) -> Array:
        """True values, shape (size, rows). Those in one draw share one draw of G."""
        chosen = self.draws.pick(generator.random(size))
        values = generator.random((size, len(self)))
        for draw in np.unique(chosen):
            values[chosen == draw] = self.given(draw).quantiles(values[chosen == draw].T)
        return values

    def observed(self) -> Array:
        """Each row's unshrunken estimate; NaN if the row says nothing."""
        data = self.observations
        centre, width = data.approximation()
        if self.placement is None and self.location is not None:
            values = self.link.report(self.location + self.scale * centre)
        else:
            values = data.observed()
            values = values if self.link is data.link else self.link.report(data.link.work(values))
        return np.where(np.isinf(width), np.nan, values)

    def log_marginal(self) -> Array:
        """Each row's log-likelihood under the average G."""

        def evaluate(persons: Persons) -> Array:
            results = np.ones((2, len(persons)))
            for chunk in chunks(len(persons), chunk_rows(self.draws.domain)):
                for rows, _, values in posteriors(persons.data.take(chunk), self.draws):
                    results[1, chunk.start + rows] = values
            return results

        change = 0.0 if self.scale is None else log_jacobian(self.data, self.scale)
        return self.unplaced()._interpolated(evaluate)[1] + change

    def densities(self) -> Iterator[tuple[Array, Densities]]:
        """The exact posteriors, a chunk at a time, with the numbers of their rows."""
        for chunk in chunks(len(self), chunk_rows(self.draws.domain)):
            data = self.data.take(chunk)
            if isinstance(data, Tabulated):
                yield np.arange(chunk.start, chunk.stop), data.densities(self.link)
                continue
            centre, width = data.approximation()
            sharp = self._is_sharp(centre, width)
            if len(ordinary := np.flatnonzero(~sharp)):
                for among, densities, _ in posteriors(data.take(ordinary), self.draws):
                    rows = chunk.start + ordinary[among]
                    yield rows, self._placed(densities, rows)
            if sharp.any():
                rows = chunk.start + np.flatnonzero(sharp)
                mass = np.broadcast_to(_SHARP_MASS, (len(rows), _SHARP_MASS.size))
                place = centre[sharp, None], width[sharp, None]
                normals = Densities(_SHARP_NODES, mass, np.empty(0), mass[:, :0], self.link, *place)
                yield rows, self._placed(normals, rows)

    @cached_property
    def _moments(self) -> Array:
        """The SD and the mean."""
        data = self.data
        if isinstance(data, Tabulated) and self.link is data.link and "sd" in data.columns:
            return frozen([data.columns["sd"], data.columns["mean"]])
        summarise = self._equivariant if self.link is IDENTITY else self.summarise
        return frozen(summarise(lambda densities: densities.moments()[::-1]))

    def _is_sharp(self, centre: Array, width: Array) -> Array:
        """Rows so precise that the posterior is the likelihood, and nodes would round together."""
        nodes = self.draws.domain.nodes
        return width <= (
            1e-11 * np.maximum(np.abs(centre), np.diff(nodes).min()) if nodes.size else TINY * 2
        )

    def _placed(self, densities: Densities, rows: Array) -> Densities:
        if self.location is None or self.scale is None:
            return densities
        location, scale = self.location[rows, None], self.scale[rows, None]
        location = location + scale * densities.location
        return replace(densities, location=location, scale=scale * densities.scale)

    def _exactly(self, statistic: Statistic, *by_row: Array) -> Array:
        results = None
        for rows, densities in self.densities():
            values = np.asarray(statistic(densities, *(values[rows] for values in by_row)))
            if results is None:
                results = np.empty((len(values), len(self)))
            results[:, rows] = values
        assert results is not None
        return results

    def _interpolated(self, evaluate: Callable[["Persons"], Array]) -> Array:
        """From a few stand-in rows, if a row's coordinates tell its location and scale too."""
        placement, draws = self.placement, self.draws
        by_precision = placement is not None and placement.regression.by_precision_alone
        if not (self.location is None or by_precision or isinstance(self.data, AffineView)):
            return evaluate(self)

        def at(data: Data) -> Array:
            persons = Persons.of(data, draws)
            if placement is not None and by_precision:
                rows = placement._replace(observations=data, predictors=Predictors.none(len(data)))
                persons = self.placed(rows, draws, persons.counts)
            elif self.location is not None and isinstance(data, AffineView):
                persons = replace(persons, location=data.location, scale=data.scale)
            return evaluate(persons)

        return interpolate(self.observations if by_precision else self.data, at, draws.domain)

    def _equivariant(self, statistic: Statistic) -> Array:
        """For an SD and then means or quantiles, which are found for u and carried to θ."""
        results = self.unplaced().summarise(lambda u: statistic(replace(u, link=IDENTITY)))
        if self.location is not None:
            results *= self.scale
            results[1:] += self.location
        results[1:] = self.link.report(results[1:])
        return results

    def _rough_sd(self) -> Array:
        """Each posterior's SD if all were normal, in units of G's."""
        width = self.data.approximation()[1] / (self.draws.spread or 1.0)
        return (1 + np.clip(width, 1e-100, 1e100) ** -2) ** -0.5

    def _as_u(self, x: Array) -> Array:
        working = self.link.work(x)
        return working if self.location is None else (working - self.location) / self.scale

    def _normal_scores(self, x: Array) -> Array:
        """Φ⁻¹ of the CDF at x (1, m), with no kink to spoil interpolation where a tail underflows.

        Past the brink a normal row's score goes on from there, at one unit to each width.
        """

        def scores(persons: Persons, x: Array) -> Array:
            below, above = persons._exact_tails(x)
            return ndtri(np.maximum(np.minimum(below, above), TINY)) * np.where(
                below < above, 1, -1
            )

        if not (self.data.is_normal and self.draws.domain.nodes.size):
            return scores(self, x)
        centre, width = self.data.approximation()
        usable = ~self._is_sharp(centre, width) & np.isfinite(width)
        width = np.where(usable, width, 1.0)
        distance = ((self._as_u(x.T) - centre) / width).clip(-1e9, 1e9)
        past = np.where(usable, distance - distance.clip(-BRINK, BRINK), 0)
        brink = centre + width * (distance - past)
        brink = brink if self.location is None else self.location + self.scale * brink
        z = scores(self, np.where(past != 0, self.link.report(brink), x.T).T) + past
        # G can pull a posterior so far that it still has a tail there.
        if (pulled := ((past != 0) & (np.sign(past) * (z - past) < -ndtri(_NIL))).any(0)).any():
            z[:, pulled] = scores(self.take(pulled), x)
        return z

    def _exact_tails(self, x: Array) -> Array:
        cuts = self._as_u(x := np.broadcast_to(x, (len(self), x.shape[1])).T)
        centre, width = self.data.approximation()
        zoomable = ~self._is_sharp(centre, width) & np.isfinite(cuts)
        zoomable &= bool(self.draws.domain.nodes.size)
        distance = np.abs(cuts - centre)
        far = zoomable & (FAR_CUT[0] * width < distance) & (distance < FAR_CUT[1] * width)
        tails = np.zeros((2, *x.shape))
        if len(rows := np.flatnonzero(~far.all(axis=0))):
            found = self.take(rows)._exactly(lambda u, x: np.hstack(u.tails(x)).T, x.T[rows])
            tails[:, :, rows] = found.reshape(2, -1, len(rows))
        for j, cut in enumerate(cuts):
            small = np.flatnonzero((tails[:, j].min(axis=0) < SMALL_TAIL) & zoomable[j])
            upper = tails[1, j, small] < tails[0, j, small]
            nil = self._rules_out(small, cut, upper) & ~far[j, small]
            tails[:, j, small[nil]], small = [upper[nil], ~upper[nil]], small[~nil]
            for chunk in chunks(len(small), 128):
                rows = small[chunk]
                densities, _ = own_posteriors(self.data.take(rows), self.draws, cut[rows])
                tails[:, j, rows] = self._placed(densities, rows).tails(x[j, rows, None])[..., 0]
        return tails

    def _rules_out(self, rows: Array, cut: Array, upper: Array) -> Array:
        """Which of these rows' likelihoods leave nothing past the cut that a float could hold."""
        data = self.data.take(rows)
        centre = data.approximation()[0]
        at_centre, at_cut = data.log_likelihood(np.column_stack([centre, cut[rows]])).T
        return ((cut[rows] > centre) == upper) & (at_cut < at_centre - 1000) & data.bell_shaped
