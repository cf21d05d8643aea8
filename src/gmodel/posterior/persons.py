"""Persons under one G, and how any statistic of their posteriors is computed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from gmodel.arrays import TINY, Array, by_blocks, chunks, frozen, normalised_exp
from gmodel.data.base import Data
from gmodel.data.views import AffineView, log_jacobian
from gmodel.distribution.densities import Densities
from gmodel.distribution.draws import Draws
from gmodel.errors import InputError
from gmodel.grid.bayes import chunk_rows, posteriors
from gmodel.grid.interpolation import FEWEST_ROWS, interpolate
from gmodel.links import IDENTITY, Link
from gmodel.posterior.tabulated import Tabulated
from gmodel.regression.conditional import Regression
from gmodel.regression.spec import Predictors
from gmodel.threads import by_rows

#: Takes a chunk of posteriors, and returns (results, rows). The first result is the unit of error:
#: where rows are interpolated, the error in every result is a small share of it.
Statistic = Callable[..., Any]

MOST_PLACES = 64  # distinct locations and scales that are each worth pooling on their own
_SHARP_NODES = np.linspace(-38, 38, 305)[None]  # as far as a normal density is above 0 in floats
_SHARP_MASS = normalised_exp(-(_SHARP_NODES**2) / 2)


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
        if self.link is IDENTITY and not (
            self.data.has_coordinates or isinstance(self.data, Tabulated)
        ):
            # Every posterior is computed, so the moments are kept from the same pass.
            results = self._equivariant(lambda u: [*u.moments()[::-1], *method(u, q).T])
            vars(self).setdefault("_moments", frozen(results[:2].copy()))
            return results[2:]
        # Quantiles ripple between nodes, so they are allowed twice the error of means.
        return self._equivariant(lambda u: [2 * u.moments()[1], *method(u, q).T])[1:]

    def pmf(self, x: Array) -> Array:
        """P(θ = x). A pass is made only over the rows that can have an atom there."""
        on_atom = bool(self.draws.domain.atoms.size)
        if self.location is None:
            on_atom = on_atom and self.draws.predictive.pmf(x).any()
        x = np.broadcast_to(x, (len(self), x.shape[1]))
        chances = np.zeros(x.shape[::-1])
        if len(rows := np.flatnonzero(self.is_sharp(*self.data.approximation()) | on_atom)):
            chances[:, rows] = self.take(rows).exactly_at(Densities.pmf, x[rows])
        return chances

    def exactly_at(self, method: Callable[[Densities, Array], Array], x: Array) -> Array:
        """A method of `Densities`, with no interpolation between rows."""
        x = np.broadcast_to(x, (len(self), x.shape[1]))
        return self._exactly(lambda densities, x: method(densities, x).T, x)

    def summarise(self, statistic: Statistic) -> Array:
        """Any statistic of `Densities`, shape (results, rows)."""
        return self.interpolated(lambda persons: persons._exactly(statistic))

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
        return self.unplaced().interpolated(evaluate)[1] + change

    def densities(self) -> Iterator[tuple[Array, Densities]]:
        """The exact posteriors, a chunk at a time, with the numbers of their rows."""
        for chunk in chunks(len(self), chunk_rows(self.draws.domain)):
            data = self.data.take(chunk)
            if isinstance(data, Tabulated):
                yield np.arange(chunk.start, chunk.stop), data.densities(self.link)
                continue
            centre, width = data.approximation()
            sharp = self.is_sharp(centre, width)
            if len(ordinary := np.flatnonzero(~sharp)):
                for among, densities, _ in posteriors(data.take(ordinary), self.draws):
                    rows = chunk.start + ordinary[among]
                    yield rows, self.in_place(densities, rows)
            if sharp.any():
                rows = chunk.start + np.flatnonzero(sharp)
                mass = np.broadcast_to(_SHARP_MASS, (len(rows), _SHARP_MASS.size))
                place = centre[sharp, None], width[sharp, None]
                normals = Densities(_SHARP_NODES, mass, np.empty(0), mass[:, :0], self.link, *place)
                yield rows, self.in_place(normals, rows)

    @cached_property
    def _moments(self) -> Array:
        """The SD and the mean."""
        data = self.data
        if isinstance(data, Tabulated) and self.link is data.link and "sd" in data.columns:
            return frozen([data.columns["sd"], data.columns["mean"]])
        summarise = self._equivariant if self.link is IDENTITY else self.summarise
        return frozen(summarise(lambda densities: densities.moments()[::-1]))

    def is_sharp(self, centre: Array, width: Array) -> Array:
        """Rows so precise that the posterior is the likelihood, and nodes would round together."""
        nodes = self.draws.domain.nodes
        return width <= (
            1e-11 * np.maximum(np.abs(centre), np.diff(nodes).min()) if nodes.size else TINY * 2
        )

    def in_place(self, densities: Densities, rows: Array) -> Densities:
        """These rows' posteriors of u, as posteriors of θ."""
        if self.location is None or self.scale is None:
            return densities
        location, scale = self.location[rows, None], self.scale[rows, None]
        location = location + scale * densities.location
        return replace(densities, location=location, scale=scale * densities.scale)

    def _exactly(self, statistic: Statistic, *by_row: Array) -> Array:
        def of_block(block: slice) -> Array:
            # Neighbours need the same nodes, and can leave out the same others.
            order = np.argsort(self.data.take(block).approximation()[0])
            chosen = block.start + order
            persons, given = self.take(chosen), [values[chosen] for values in by_row]
            found = (
                (order[rows], np.asarray(statistic(densities, *(values[rows] for values in given))))
                for rows, densities in persons.densities()
            )
            return by_blocks(len(persons), found)

        return by_rows(len(self), of_block)

    def by_place(self) -> list[Array] | None:
        """The sets of rows that share a location and scale, unless there would be too many."""
        if self.location is None or self.scale is None:
            return [np.arange(len(self))]
        place = self.location + 1j * self.scale
        if len(np.unique(place[:: 1 + len(place) // 4096])) > MOST_PLACES:
            return None
        distinct, which = np.unique(place, return_inverse=True)
        if len(distinct) > MOST_PLACES:
            return None
        return [np.flatnonzero(which == k) for k in range(len(distinct))]

    def interpolated(self, evaluate: Callable[["Persons"], Array]) -> Array:
        """`evaluate(self)` from a few stand-in rows, if their locations and scales can be told."""
        placement, draws = self.placement, self.draws
        by_precision = placement is not None and placement.regression.by_precision_alone
        if not (self.location is None or by_precision or isinstance(self.data, AffineView)):
            return self._place_by_place(evaluate)

        def at(data: Data) -> Array:
            persons = Persons.of(data, draws)
            if placement is not None and by_precision:
                rows = placement._replace(observations=data, predictors=Predictors.none(len(data)))
                persons = self.placed(rows, draws, persons.counts)
            elif self.location is not None and isinstance(data, AffineView):
                persons = replace(persons, location=data.location, scale=data.scale)
            return evaluate(persons)

        data = self.observations if by_precision else self.data
        return interpolate(data, at, draws.domain, is_costly=len(draws) > 1)

    def _place_by_place(self, evaluate: Callable[["Persons"], Array]) -> Array:
        if len(self) < FEWEST_ROWS or (sets := self.by_place()) is None:
            return evaluate(self)

        def at(row: int, data: Data) -> Array:
            placed = replace(self, placement=None).take(np.full(len(data), row))
            return evaluate(replace(placed, data=data))

        domain = self.draws.domain
        parts = [interpolate(self.data.take(rows), partial(at, rows[0]), domain) for rows in sets]
        return np.hstack(parts)[:, np.argsort(np.concatenate(sets))]

    def _equivariant(self, statistic: Statistic) -> Array:
        """For an SD and then means or quantiles, which are found for u and carried to θ."""
        results = self.unplaced().summarise(lambda u: statistic(replace(u, link=IDENTITY)))
        if self.location is not None:
            results *= self.scale
            results[1:] += self.location
        results[1:] = self.link.report(results[1:])
        return results
