"""A random subsample of bounded size, in which each row's chance of being taken is known.

This is priority sampling (Duffield, Lund and Thorup, 2007). A row's key is a uniform number over
its size, and each stratum takes its rows of least key. The least keys of a table are among the
least keys of its parts, so subsamples merge over any split of the rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gmodel.arrays import TINY, Array
from gmodel.data.cells import number_cells
from gmodel.partitions.parts import Part
from gmodel.regression.covariates import CovariateTable
from gmodel.regression.formulas import FEWEST_MISSING, MAX_COLUMNS
from gmodel.regression.spec import MAX_GROUPS

ROWS = 30_000  # taken by weight, and as many again by influence if that is known
GROUP_ROWS = 200_000  # shared among the groups
# For each group. The fewest are several for each of its calibrated totals; more gain little.
FEWEST_IN_GROUP, MOST_IN_GROUP = 100, 1_000

#: Covariates whose values together make strata, as those of one term of a formula do.
Term = tuple[str, ...]


@dataclass(frozen=True)
class Subsample:
    """Complete rows: those that were drawn, and a few that only show what values occur.

    Attributes
    ----------
    luck, size
        Each row's uniform number, and its weight if it bears on G.
    influence
        How much more than others a row can move the fit, if that is known.
    terms
        Each level of these gets rows of its own. A term is dropped once it has too many levels.
    """

    rows: Part
    luck: Array
    size: Array
    influence: Array | None
    terms: frozenset[Term]

    @classmethod
    def of(
        cls, part: Part, terms: Iterable[Term], influence: Array | None = None
    ) -> "Subsample | None":
        """None if no row is complete. `influence` has a value for each row."""
        complete = part.complete()
        if not len(rows := np.flatnonzero(complete)):
            return None
        if (groups := part.about.get("groups")) is not None:  # a missing one is named here
            CovariateTable({}, complete, part.data.index).codes(groups, "groups")
        # The seed is fixed, so that a fit is reproducible. Each pass has numbers of its own.
        luck = np.random.default_rng([part.number, int(influence is None)]).random(len(rows))
        size = np.where(part.counted(), part.total_weights(), 0.0)[rows]
        influence = None if influence is None else influence[rows]
        return cls(part.take(rows), luck, size, influence, frozenset(terms))._thinned()

    @classmethod
    def merge(cls, samples: Sequence["Subsample | None"]) -> "Subsample | None":
        if not (parts := [sample for sample in samples if sample is not None]):
            return None
        influences = [part.influence for part in parts if part.influence is not None]
        return cls(
            Part.joined([part.rows for part in parts]),
            np.concatenate([part.luck for part in parts]),
            np.concatenate([part.size for part in parts]),
            np.concatenate(influences) if influences else None,
            frozenset.intersection(*(part.terms for part in parts)),
        )._thinned()

    def expansion(self) -> Array:
        """How many rows each stands for: 1 over its chance if it was drawn, and otherwise 0."""
        chance = self._drawn(self._levels())[0]
        return (self.luck < chance) / np.maximum(chance, TINY)

    def _thinned(self) -> "Subsample":
        levels = self._levels()
        needed = self._drawn(levels)[1]
        for values in self.rows.covariates.values():  # a spline's knots span the whole range
            if values.dtype.kind in "iuf" and values.notna().any():
                needed[[values.argmin(), values.argmax()]] = True
        rows = np.flatnonzero(needed)
        return replace(
            self,
            rows=Part.joined([self.rows.take(rows)]),
            luck=self.luck[rows],
            size=self.size[rows],
            influence=None if self.influence is None else self.influence[rows],
            terms=frozenset(levels),
        )

    def _levels(self) -> dict[Term, Array]:
        """Each row's level of every term that has few."""
        names = {name for term in self.terms for name in term}
        codes = {name: self.rows.covariates[name].factorize()[0] for name in names}
        levels = {term: number_cells([codes[name] for name in term])[0] for term in self.terms}
        return {term: level for term, level in levels.items() if level.max() <= MAX_COLUMNS}

    def _strata(self, levels: dict[Term, Array]) -> Iterator[tuple[Array, Array, int]]:
        """Each way of drawing: the rows' strata, their sizes, and how many a stratum takes."""
        everybody = np.zeros(len(self.size), np.int16)
        yield everybody, self.size, ROWS
        if self.influence is not None:
            yield everybody, self.size * self.influence, ROWS
        for level in levels.values():
            each = ROWS // 4 // (level.max() + 1)
            yield level, self.size, int(np.clip(each, FEWEST_MISSING, FEWEST_IN_GROUP))
        for values in self.rows.covariates.values():
            if (is_missing := values.isna().to_numpy()).any():
                yield is_missing.astype(np.int16), self.size, FEWEST_IN_GROUP
        if (groups := self.rows.about.get("groups")) is not None:
            # Past the limit, one stratum holds enough further groups for the fit to refuse them.
            group = np.minimum(groups.factorize()[0], MAX_GROUPS)
            each = GROUP_ROWS // (group.max() + 1)
            yield group, self.size, int(np.clip(each, FEWEST_IN_GROUP, MOST_IN_GROUP))

    def _drawn(self, levels: dict[Term, Array]) -> tuple[Array, Array]:
        """Each row's chance, and which rows are drawn or set a stratum's threshold."""
        chance, needed = np.zeros(len(self.luck)), np.zeros(len(self.luck), bool)
        for stratum, size, quota in self._strata(levels):
            key = self.luck / np.maximum(size, TINY)
            order = np.argsort(key)
            order = order[np.argsort(stratum[order].astype(np.int16), kind="stable")]
            counts = np.bincount(stratum)
            rank = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
            needed[order[rank <= quota]] = True
            threshold, first_left = np.full(len(counts), np.inf), order[rank == quota]
            threshold[stratum[first_left]] = key[first_left]
            with np.errstate(over="ignore", invalid="ignore"):
                own = np.where(size > 0, np.minimum(size * threshold[stratum], 1), 0)
            own[first_left] = 0  # their chance equals their luck, and rounding must not let them in
            chance = np.maximum(chance, own)
        return chance, needed
