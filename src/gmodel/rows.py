"""What a model is fitted to: the data, with their weights, sampling design and predictors."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Data, Sample
from gmodel.data.compression import without_exact_rows
from gmodel.data.dependence import tested_persons
from gmodel.errors import InputError
from gmodel.priors.base import Family
from gmodel.regression.spec import Predictors
from gmodel.survey.design import SurveyDesign

NO_USABLE_ROW = (
    "There is no usable row: each one is missing, has weight 0 or says nothing (as with se=inf). "
    "Check that the right columns were given."
)


@dataclass(frozen=True)
class RowCounts:
    """How many rows were given, how many persons the complete ones stand for, how many are not."""

    rows: int
    persons: float
    missing: int

    def described(self, missing_as: str) -> str:
        text = f"{self.rows:,} row{'s' if self.rows > 1 else ''}"
        if self.persons != self.rows - self.missing:
            text += f" for {self.persons:,.10g} persons"
        return f"{text}, {self.missing:,} {missing_as}" if self.missing else text


@dataclass(frozen=True)
class Rows:
    """The rows of one fit. None of this is saved.

    Attributes
    ----------
    counts, complete
        How many persons each row stands for, and whether it has every value.
    is_compressed
        Whether these rows already stand in for many, as after a pass over a large file.
    persons
        In that case, an even sample of the original persons, if the SEs are to be tested.
    """

    data: Data
    counts: Array
    complete: Array
    design: SurveyDesign | None = None
    predictors: Predictors | None = None
    is_compressed: bool = False
    persons: Sample | None = None

    @classmethod
    def compressed(cls, sample: Sample, persons: Sample | None = None) -> "Rows":
        return cls(*sample, np.ones(len(sample.data), bool), is_compressed=True, persons=persons)

    @cached_property
    def weights(self) -> Array:
        """Each row's count, times any sampling weight; 0 if the row has a missing value."""
        weights = self.counts if self.design is None else self.design.weights
        return weights if self.complete.all() else np.where(self.complete, weights, 0.0)

    @cached_property
    def counted(self) -> Array:
        """Which rows bear on G. The others still get a posterior, or a missing one."""
        return self._informative & (self.weights > 0)

    @property
    def sample(self) -> Sample:
        """The rows that bear on G."""
        return Sample(self.data, self.weights).where(self.counted)

    @cached_property
    def counted_design(self) -> SurveyDesign | None:
        return self.design and self.design.take(self.counted)

    @cached_property
    def counted_predictors(self) -> Predictors | None:
        if self.predictors is None or self.counted.all():
            return self.predictors
        return self.predictors.take(self.counted)

    @property
    def alone(self) -> Array | None:
        """Which of the counted rows stand for one person, if they have covariates or groups."""
        return None if self.predictors is None else self.counts[self.counted] <= 1

    @property
    def can_compress(self) -> bool:
        """Compression keeps a row's precision, but not its covariates or its place in a design."""
        return self.predictors is None and self.design is None

    @property
    def row_counts(self) -> RowCounts:
        persons = float(np.sum(self.counts, where=self.complete))
        return RowCounts(len(self.data), persons, int(np.count_nonzero(~self.complete)))

    @property
    def gaps(self) -> int:
        """How many of the counted rows lack a covariate."""
        return int((self.counted_predictors or Predictors.none(0)).gaps().sum())

    def notes(self) -> tuple[str, ...]:
        """What the summary should say of these rows."""
        return (*self.data.notes(), *note_on_gaps(self.gaps))

    def calibrated(self) -> "Rows":
        """With what the rows learn from each other, such as pooled variances."""
        rows = replace(self, data=self.data.calibrated(self.counts))
        if not rows.counted.any():
            raise InputError(NO_USABLE_ROW)
        return rows

    def prepared(self, family: Family) -> Sample:
        """The rows for the family. Those of weight 0 stay, as outcomes that could have occurred."""
        sample = Sample(self.data, self.weights).where(self._informative)
        return without_exact_rows(sample) if self.is_compressed else family.prepare(sample)

    def tested(self, sample: Sample) -> Sample:
        """The persons on whom a relation to the SEs is tested, given the rows that bear on G."""
        return tested_persons(sample) if self.persons is None else self.persons

    @cached_property
    def _informative(self) -> Array:
        return Sample(self.data, self.weights).is_informative() & self.complete


def note_on_gaps(rows: int) -> tuple[str, ...]:
    note = (
        f"Rows with a missing covariate ({rows:,}) were kept. Their priors rest on what their "
        "other covariates tell of it, and are wider for what they do not."
    )
    return (note,) * bool(rows)
