"""Persons who share one G, and how any statistic of their posteriors is computed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from gmodel.arrays import TINY, Array, chunks, normalised_exp
from gmodel.data.base import Data
from gmodel.distribution.densities import Densities
from gmodel.distribution.draws import Draws
from gmodel.grid.bayes import chunk_rows, own_posteriors, posteriors
from gmodel.grid.interpolation import interpolate
from gmodel.links import IDENTITY

#: Takes a chunk of posteriors, and returns (results, rows). The first result is the yardstick:
#: where rows are interpolated, the error in every result is a small share of it.
Statistic = Callable[..., Any]

SMALL_TAIL = 1e-6  # a tail below this is summed again on nodes of its own
_SHARP_NODES = np.linspace(-38, 38, 305)[None]
_SHARP_MASS = normalised_exp(-(_SHARP_NODES**2) / 2)
SCORE_YARDSTICK = 0.4
_NIL, _SURE = 1e-250, 1 - 1e-11  # beyond these a probability is reported as 0 or 1


@dataclass(frozen=True)
class Block:
    """The persons at `rows`, for whom θ = link(location + scale · u) and u follows G.

    `data` holds those persons alone, with their likelihood as a function of u.
    """

    rows: Array
    data: Data
    draws: Draws
    location: Array | None = None
    scale: Array | None = None

    def take(self, chosen: Array | slice) -> "Block":
        location, scale = (None if v is None else v[chosen] for v in (self.location, self.scale))
        return Block(self.rows[chosen], self.data.take(chosen), self.draws, location, scale)

    def given(self, draw: int) -> "Block":
        """The same persons, with one draw of G taken as known."""
        return replace(self, draws=Draws.of(self.draws[draw]))

    def summarise(self, statistic: Statistic, *by_row: Array) -> Array:
        """statistic(pieces, *the same rows of `by_row`), shape (results, rows)."""
        if by_row or self.location is not None:
            return self._exactly(statistic, *by_row)
        return self._interpolated(lambda block: block._exactly(statistic))

    def moments(self) -> Array:
        """The SD and the mean."""
        statistic: Statistic = lambda pieces: pieces.moments()[::-1]  # noqa: E731
        if self.draws.domain.link is IDENTITY:
            return self._equivariant(statistic)
        return self.summarise(statistic)

    def quantiles(self, q: Array, upper: bool) -> Array:
        """At levels `q` (1 or rows, m), shape (m, rows)."""
        method = Densities.isf if upper else Densities.ppf
        if len(q) > 1:
            return self._exactly(lambda pieces, q: method(pieces, q).T, q)
        # Quantiles ripple between nodes, so they are held to a looser yardstick than means.
        return self._equivariant(lambda u: [2 * u.moments()[1], *method(u, q).T])[1:]

    def tail(self, x: Array, upper: bool) -> Array:
        """P(θ > x) or P(θ ≤ x) at `x` (1 or rows, m), shape (m, rows)."""
        if len(x) > 1 or self.location is not None:
            return self._exact_tail(x, upper)

        def scores(block: Block) -> Array:
            tail = np.clip(block._exact_tail(x, upper), _NIL, _SURE)
            return np.vstack([np.full(len(block.data), SCORE_YARDSTICK), ndtri(tail)])

        # As normal scores, tails are nearly linear in the data however small they are.
        tail = ndtr(self._interpolated(scores)[1:])
        return np.where(tail < 2 * _NIL, 0.0, np.where(tail > 2 * _SURE - 1, 1.0, tail))

    def log_marginal(self) -> Array:
        """Each row's log-likelihood under the average G."""

        def evaluate(block: Block) -> Array:
            results = np.ones((2, len(block.data)))
            for chunk in chunks(len(block.data), chunk_rows(self.draws.domain)):
                for rows, _, values in posteriors(block.data.take(chunk), self.draws):
                    results[1, chunk.start + rows] = values
            return results

        return self._interpolated(evaluate)[1]

    def pieces(self) -> Iterator[tuple[Array, Densities]]:
        """The exact posteriors, a chunk at a time, with their places in this block."""
        for chunk in chunks(len(self.data), chunk_rows(self.draws.domain)):
            data = self.data.take(chunk)
            centre, width = data.approximation()
            sharp = self._is_sharp(centre, width)
            ordinary = np.flatnonzero(~sharp)
            if len(ordinary):
                for rows, pieces, _ in posteriors(data.take(ordinary), self.draws):
                    yield (
                        chunk.start + ordinary[rows],
                        self._placed(pieces, chunk.start + ordinary[rows]),
                    )
            if sharp.any():
                rows = chunk.start + np.flatnonzero(sharp)
                mass = np.broadcast_to(_SHARP_MASS, (len(rows), _SHARP_MASS.size))
                link = self.draws.domain.link
                place = centre[sharp, None], width[sharp, None]
                yield (
                    rows,
                    self._placed(
                        Densities(_SHARP_NODES, mass, np.empty(0), mass[:, :0], link, *place), rows
                    ),
                )

    def _is_sharp(self, centre: Array, width: Array) -> Array:
        """Rows so precise that the posterior is the likelihood, and nodes would round together."""
        nodes = self.draws.domain.nodes
        return width <= (
            1e-11 * np.maximum(np.abs(centre), np.diff(nodes).min()) if nodes.size else TINY * 2
        )

    def _placed(self, pieces: Densities, rows: Array) -> Densities:
        if self.location is None or self.scale is None:
            return pieces
        location, scale = self.location[rows, None], self.scale[rows, None]
        return replace(
            pieces, location=location + scale * pieces.location, scale=scale * pieces.scale
        )

    def _exactly(self, statistic: Statistic, *by_row: Array) -> Array:
        results = None
        for rows, pieces in self.pieces():
            values = np.asarray(statistic(pieces, *(values[rows] for values in by_row)))
            if results is None:
                results = np.empty((len(values), len(self.data)))
            results[:, rows] = values
        assert results is not None
        return results

    def _interpolated(self, evaluate: Callable[["Block"], Array]) -> Array:
        def at(data: Data) -> Array:
            return evaluate(Block(np.arange(len(data)), data, self.draws))

        return interpolate(self.data, at, self.draws.domain)

    def _equivariant(self, statistic: Statistic) -> Array:
        """For an SD and then places, which can be found for u and carried to θ afterwards."""
        results = self._interpolated(
            lambda block: block._exactly(lambda pieces: statistic(replace(pieces, link=IDENTITY)))
        )
        if self.location is not None:
            results *= self.scale
            results[1:] += self.location
        results[1:] = self.draws.domain.link.report(results[1:])
        return results

    def _exact_tail(self, x: Array, upper: bool) -> Array:
        method, domain = Densities.sf if upper else Densities.cdf, self.draws.domain
        x = np.broadcast_to(x, (len(self.data), x.shape[1]))
        tails = self._exactly(lambda pieces, x: method(pieces, x).T, x)
        if not domain.nodes.size:
            return np.where(tails < _NIL, 0.0, tails)
        ordinary = ~self._is_sharp(*self.data.approximation())
        for tail, cuts in zip(tails, x.T, strict=True):
            cut = domain.link.work(cuts)
            cut = cut if self.location is None else (cut - self.location) / self.scale
            small = np.flatnonzero((tail < SMALL_TAIL) & ordinary & np.isfinite(cut))
            nil = self._rules_out(small, cut, upper)
            tail[small[nil]], small = 0, small[~nil]
            for chunk in chunks(len(small), 128):
                rows = small[chunk]
                pieces, _ = own_posteriors(self.data.take(rows), self.draws, cut[rows])
                tail[rows] = method(self._placed(pieces, rows), cuts[rows, None])[:, 0]
        return np.where(tails < _NIL, 0.0, tails)

    def _rules_out(self, rows: Array, cut: Array, upper: bool) -> Array:
        """Which of these rows' likelihoods leave nothing past the cut that a float could hold."""
        data = self.data.take(rows)
        centre = data.approximation()[0]
        at_centre, at_cut = data.log_likelihood(np.column_stack([centre, cut[rows]])).T
        return ((cut[rows] > centre) == upper) & (at_cut < at_centre - 1000) & data.bell_shaped
