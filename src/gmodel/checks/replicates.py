"""New data like the fitted data: person by person, or as a table of how many get each score."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from gmodel.arrays import Array, chunks, frozen
from gmodel.data.base import Data
from gmodel.distribution.draws import Draws
from gmodel.errors import InputError
from gmodel.irt.scores.kind import Scores
from gmodel.links import IDENTITY
from gmodel.posterior.persons import Persons

MOST_PERSONS = 10**8
CHUNK_ROWS = 2**14
TRIALS = 1000  # simulated scores that show which can occur; rounding to them adds 0.005% variance
FARTHEST_TRIAL = 6.5  # in SDs of G and of the noise; one person in 10^10 lies farther out
PERSONS_PER_CELL = 3  # with fewer, a table takes longer to draw than its persons
SUBDIVISIONS = 8  # between G's nodes, for rows that are narrower than that


class Scored(NamedTuple):
    """Scores, and how many persons have each if that is not one."""

    scores: Array
    counts: Array | None = None


class Places(NamedTuple):
    """Where each row's score lies among replicates: anywhere from `low` to `high`, within 0 to 1."""

    low: Array
    high: Array
    counts: Array


def given_draw(persons: Persons, level: float) -> Persons:
    """On the working scale, under the draw of G at this level of their weights."""
    return persons.with_link(IDENTITY).given(int(persons.draws.pick(level)))


def replicate(given: Persons, generator: np.random.Generator) -> Data:
    """New data for new true values."""
    prior, theta = given.draws[0], generator.random(len(given))
    for rows in chunks(len(given), CHUNK_ROWS):
        theta[rows] = prior.ppf(theta[rows])
    return given.observations.simulate(_placed(given, theta[:, None])[:, 0], generator)


def one_by_one(counts: Array) -> Array:
    """The row of each person."""
    if counts.sum() > MOST_PERSONS:
        raise InputError(
            f"This needs a value for each of {counts.sum():,.0f} persons, and the limit is "
            f"{MOST_PERSONS:,}. The default statistics of a frequency table need none."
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
    """Replicates of weighted rows, each of which spreads its persons over the possible `scores`.

    `cuts` lie between those scores, `own` is each row's place among them, and `chances` adds up
    each row's chance of each score over the replicates.
    """

    persons: Persons
    scores: Array
    cuts: Array
    own: Array
    chances: Array
    kernel: Array | None = None

    @classmethod
    def of(cls, persons: Persons, generator: np.random.Generator) -> "Table | None":
        """None if the kind of data cannot give the chances, or to simulate would be quicker."""
        data, rows, total = persons.observations, len(persons), persons.counts.sum()
        if total < 2 * PERSONS_PER_CELL * rows:
            return None
        if data.take(slice(1)).chance_below(data.observed()[:1], np.zeros(1)) is None:
            return None
        # A table of IRT scores shows best which scores its test can give.
        tried = [data] if isinstance(data, Scores) else [data, _trials(persons, generator)]
        observed = np.concatenate([part.observed() for part in tried])
        outcomes, first, place = np.unique(observed, return_index=True, return_inverse=True)
        # A draw of any coefficients moves every θ, and then the chances are worked out anew.
        cost = PERSONS_PER_CELL if persons.location is None else len(persons.draws.domain.points)
        if total < cost * rows * len(outcomes) or len(outcomes) < 2:
            return None
        scores = np.concatenate([part.replicable() for part in tried])[first]
        cuts = outcomes[:-1] + np.diff(outcomes) / 2
        persons = replace(persons, draws=_fine_enough(persons))
        return cls(persons, scores, cuts, place[:rows], np.zeros((rows, len(scores))))

    @property
    def seen(self) -> Scored:
        return Scored(self.scores[self.own], self.persons.counts)

    @property
    def size(self) -> int:
        return self.chances.size

    def draw(self, level: float, generator: np.random.Generator) -> Scored:
        draw = int(self.persons.draws.pick(level))
        if self.kernel is None or self.persons.location is not None:
            self.kernel = self._kernel(given_draw(self.persons, level))
        chances = self.persons.draws.mass[draw] @ self.kernel
        chances /= chances.sum(axis=1, keepdims=True)
        self.chances += chances
        counts = generator.multinomial(self.persons.counts.astype(np.int64), chances).sum(axis=0)
        return Scored(self.scores[counts > 0], counts[counts > 0])

    def places(self, replicates: int, generator: np.random.Generator) -> Places:
        below = np.cumulative_sum(self.chances, axis=1, include_initial=True) / replicates
        low, high = below[np.arange(len(below)), [self.own, self.own + 1]].clip(0, 1)
        return Places(low, high, self.persons.counts)

    def _kernel(self, given: Persons) -> Array:
        """The chance of each score, shape (rows, G's points, scores)."""
        points = self.persons.draws.domain.points
        thetas = np.broadcast_to(_placed(given, points), (len(given), len(points)))
        below = [
            given.observations.take(np.full(len(theta), row)).chance_below(self.cuts, theta)
            for row, theta in enumerate(thetas)
        ]
        return np.maximum(np.diff(np.array(below), prepend=0, append=1), 0)


def _placed(given: Persons, u: Array) -> Array:
    if given.location is None or given.scale is None:
        return u
    return given.location[:, None] + given.scale[:, None] * u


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
