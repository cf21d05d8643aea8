"""New data like the fitted data: person by person, or as a table of how many get each score."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from gmodel.arrays import Array, chunks, frozen
from gmodel.data.base import Data
from gmodel.data.cells import Cells
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.irt.scores.kind import Scores
from gmodel.links import IDENTITY
from gmodel.posterior.persons import Persons

MOST_PERSONS = 10**8
CHUNK_ROWS = 2**14
SLICES, STRAIGHT = 2048, 0.002  # a line this near a slice's middle puts the CDF off by 1e-6
TILT_STEP = 0.05  # rows whose η differ by less share a prior, whose odds are then off by under 3%
TRIALS = 1000  # simulated scores that show which can occur; rounding to them adds 0.005% variance
FARTHEST_TRIAL = 6.5  # in SDs of G and of the noise; one person in 10^10 lies farther out
FEWEST_PER_ROW = 50  # with fewer persons in a row, to find its design takes as long as they do
MOST_CHANCES = 5 * 10**7  # held at once for a table, which is 400 MB
FINE_ROUNDING = 0.05  # the most chance that lies in half a step which is under 1/4 of an SE
SUBDIVISIONS = 8  # between G's nodes, for rows that are narrower than that


class Scored(NamedTuple):
    """Scores, and how many persons have each if that is not one."""

    scores: Array
    counts: Array | None = None


class Places(NamedTuple):
    """Each row's score lies among its replicates at a share between `low` and `high`."""

    low: Array
    high: Array
    counts: Array


def given_draw(persons: Persons, level: float) -> Persons:
    """On the working scale, under the draw of G at this level of their weights."""
    return persons.with_link(IDENTITY).given(int(persons.draws.pick(level)))


def replicate(given: Persons, generator: np.random.Generator) -> Data:
    """New data for new true values."""
    prior, theta = given.draws[0], generator.random(len(given))
    if (eta := _tilts(given)) is not None:
        theta = _tilted_levels(given, eta, theta)
    theta = _quantiles(prior, theta)
    return given.observations.simulate(_placed(given, theta[:, None])[:, 0], generator)


def _quantiles(prior: Distribution, levels: Array) -> Array:
    """`prior.ppf`. Of many levels, most are read off lines across thin slices of G."""
    if len(levels) < 8 * SLICES:
        return prior.ppf(levels)
    table = prior.ppf(np.linspace(0, 1, 2 * SLICES + 1))
    low, middle, rise = table[:-1:2], table[1::2], np.diff(table[::2])
    with np.errstate(invalid="ignore"):  # a slice with no end gives NaN, and so counts as bent
        rise[~(np.abs(middle - low - rise / 2) - STRAIGHT * rise <= 0)] = np.nan
    values = levels * SLICES
    for rows in chunks(len(levels), CHUNK_ROWS):
        place = values[rows].astype(np.intp).clip(0, SLICES - 1)
        values[rows] = low.take(place) + rise.take(place) * (values[rows] - place)
    bent = np.flatnonzero(np.isnan(values))
    values[bent] = prior.ppf(levels[bent])
    return values


def one_by_one(counts: Array) -> Array:
    """The row of each person."""
    if counts.sum() > MOST_PERSONS:
        raise InputError(
            f"This needs a value for each of {counts.sum():,.0f} persons, and the limit is "
            f"{MOST_PERSONS:,}. Check a fit of a random sample of them."
        )
    return np.repeat(np.arange(len(counts)), counts.astype(np.intp))


class Simulation:
    """Replicates of each person, which keep count of how many fall below and on their score."""

    def __init__(self, persons: Persons) -> None:
        self.persons = persons.take(one_by_one(persons.counts))
        self.seen, self.size = (
            Scored(frozen(self.persons.observations.replicable())),
            len(self.persons),
        )
        self.below, self.equal = np.zeros((2, self.size), np.int32)

    def draw(self, level: float, generator: np.random.Generator) -> Scored:
        again = replicate(given_draw(self.persons, level), generator).replicable()
        self.below += again < self.seen.scores
        self.equal += again == self.seen.scores
        return Scored(again)

    def places(self, replicates: int, generator: np.random.Generator) -> Places:
        # With ties broken at random these are uniform, however few the replicates or the outcomes.
        values = (self.below + (self.equal + 1) * generator.random(self.size)) / (replicates + 1)
        return Places(values, values, np.broadcast_to(1.0, self.size))


@dataclass
class Table:
    """Replicates of weighted rows, whose persons are dealt out among the possible `outcomes`.

    `scores` are those as far as they can be replicated, and `own` is each row's place among them.
    Rows of one `design` have the same chances, so one of them, in `alike`, stands for all.
    `chances` adds up each design's chance of each outcome over the replicates.
    """

    alike: Persons
    design: Array
    counts: Array
    scores: Array
    outcomes: Array
    own: Array
    chances: Array
    kernel: Array | None = None

    @classmethod
    def of(cls, persons: Persons, generator: np.random.Generator) -> "Table | None":
        """None if the kind of data cannot give the chances, or to simulate would be quicker."""
        data, counts = persons.observations, persons.counts
        if counts.sum() < FEWEST_PER_ROW * len(persons):
            return None
        if data.take(slice(1)).chance_below(data.observed()[:1], np.zeros(1)) is None:
            return None
        # A table of IRT scores shows best which scores its test can give.
        tried = [data] if isinstance(data, Scores) else [data, _trials(persons, generator)]
        observed = np.concatenate([part.observed() for part in tried])
        outcomes, first, place = np.unique(observed, return_index=True, return_inverse=True)
        scores = np.concatenate([part.replicable() for part in tried])[first]
        design, member = _designs(persons, outcomes)
        totals = np.bincount(design, counts).astype(np.int64)
        alike = replace(persons.take(member), draws=_fine_enough(persons), counts=totals)
        chances = np.zeros((len(member), len(scores)))
        table = cls(alike, design, counts, scores, outcomes, place[: len(persons)], chances)
        fits = chances.size * len(alike.draws.domain.points) <= MOST_CHANCES
        return table if fits and len(scores) > 1 and table.size < counts.sum() else None

    @property
    def cuts(self) -> Array:
        return _halfway(self.outcomes)

    @property
    def seen(self) -> Scored:
        return Scored(self.scores[self.own], self.counts)

    @property
    def size(self) -> int:
        """The work for a replicate, in simulated persons, if the kernel serves ten or only one."""
        domain = self.alike.draws.domain
        cells = self.chances.size * len(domain.points)
        return self.chances.size + (
            cells // 10 if self.alike.location is None and domain.nodes.size else cells
        )

    def draw(self, level: float, generator: np.random.Generator) -> Scored:
        given = given_draw(self.alike, level)
        # Drawn coefficients move every θ, and a draw on atoms drops those that have no mass.
        if self.kernel is None or given.location is not None or not given.draws.domain.nodes.size:
            self.kernel = self._kernel(given)
        chances = (_masses(given, _tilts(given))[:, None] @ self.kernel)[:, 0]
        chances /= chances.sum(axis=1, keepdims=True)
        self.chances += chances
        counts = generator.multinomial(self.alike.counts, chances).sum(axis=0)
        return Scored(self.scores[counts > 0], counts[counts > 0])

    def places(self, replicates: int, generator: np.random.Generator) -> Places:
        below = np.cumulative_sum(self.chances, axis=1, include_initial=True) / replicates
        exact = below[self.design, [self.own, self.own + 1]]
        # Rounding can be too fine for the fit to heed. A score then reaches halfway to the next.
        seen, place = np.unique(self.outcomes[self.own], return_inverse=True)
        edges = np.concatenate([seen[:1], _halfway(seen), seen[-1:]])
        reached = np.array([np.interp(edges, self.cuts, row[1:-1]) for row in below])
        wide = reached[self.design, [place, place + 1]]
        wide = np.where(np.abs(wide - exact) < FINE_ROUNDING, wide, exact)
        low, high = np.clip([np.minimum(wide[0], exact[0]), np.maximum(wide[1], exact[1])], 0, 1)
        return Places(low, high, self.counts)

    def _kernel(self, given: Persons) -> Array:
        """The chance of each score, shape (designs, G's points, scores)."""
        points = given.draws.domain.points
        thetas = np.broadcast_to(_placed(given, points), (len(given), len(points)))
        kernel = np.empty((*thetas.shape, len(self.scores)))
        for row, theta in enumerate(thetas):
            below = given.observations.take(np.full(len(theta), row)).chance_below(self.cuts, theta)
            kernel[row] = np.maximum(np.diff(np.asarray(below), prepend=0, append=1), 0)
        return kernel


def _designs(persons: Persons, outcomes: Array) -> tuple[Array, Array]:
    """Each row's design, and one row of each: those that have the same chances at a few θ."""
    cuts = np.quantile(outcomes, np.linspace(0, 1, 32), method="nearest")
    levels = np.linspace(0.1, 0.9, 5)
    thetas = _placed(persons, persons.draws.with_link(IDENTITY).predictive.ppf(levels))
    thetas = np.broadcast_to(thetas, (len(persons), len(levels)))
    data = persons.observations
    sums = [np.asarray(data.chance_below(cuts, theta)).sum(axis=1) for theta in thetas.T]
    eta = _tilts(persons)
    marks = np.vstack([np.round(sums, 12), thetas.T, *([] if eta is None else eta)])
    _, member, design = np.unique(marks, axis=1, return_index=True, return_inverse=True)
    return design, member


def _halfway(values: Array) -> Array:
    return values[:-1] + np.diff(values) / 2


def _placed(given: Persons, u: Array) -> Array:
    if given.location is None or given.scale is None:
        return u
    return given.location[:, None] + given.scale[:, None] * u


def _tilts(given: Persons) -> Array | None:
    """Each row's η, shape (k, rows), if its prior has a shape of its own."""
    if given.placement is None or (regression := given.placement.regression).tilt is None:
        return None
    precision = regression.precision(given.observations)
    return regression.tilt.eta(*regression.designs(given.placement.predictors, precision))


def _masses(given: Persons, eta: Array | None) -> Array:
    """The priors on G's points, shape (1 or rows, points)."""
    if eta is None:
        return given.draws.mass
    tilt = given.placement and given.placement.regression.tilt
    assert tilt
    return tilt.masses(given.draws.domain.points, given.draws.mass, eta)


def _tilted_levels(given: Persons, eta: Array, levels: Array) -> Array:
    """The levels of G whose quantiles are those of the rows' own priors at `levels`."""
    cells = Cells.of(list(np.rint(eta / TILT_STEP)), np.ones(len(levels)))
    order = np.argsort(given.draws.domain.points)
    own = _masses(given, np.array([cells.mean(values) for values in eta]))[:, order]
    # The cells' CDFs are laid end to end, so that one search serves them all.
    reached = np.cumulative_sum(own.ravel(), include_initial=True)
    of_g = np.cumulative_sum(np.tile(given.draws.mass[0, order], len(own)), include_initial=True)
    return (np.interp(cells.cell + levels, reached, of_g) - cells.cell).clip(1e-15, 1 - 1e-15)


def _trials(persons: Persons, generator: np.random.Generator) -> Data:
    """New rows, whose scores cover evenly all that any replicate is likely to give."""
    width = np.median(persons.data.approximation()[1])
    z = np.linspace(-FARTHEST_TRIAL, FARTHEST_TRIAL, TRIALS)
    u = persons.draws.with_link(IDENTITY).predictive.ppf(ndtr(z)) + z * width
    chosen = persons.take(generator.integers(len(persons), size=TRIALS))
    return chosen.observations.simulate(_placed(chosen, u[:, None])[:, 0], generator)


def _fine_enough(persons: Persons) -> Draws:
    """The draws, on more nodes if the noise is too slight to smooth over the gaps between them."""
    data, domain = persons.data, persons.draws.domain
    centre, width = data.approximation()
    if not domain.nodes.size or (width >= domain.spacing(centre)).all():
        return persons.draws
    steps = np.arange(len(domain.nodes))
    nodes = np.interp(np.arange(steps[-1] * SUBDIVISIONS + 1) / SUBDIVISIONS, steps, domain.nodes)
    return persons.draws.on(replace(domain.affine(0.0, 1.0), nodes=nodes))
