"""Every row's columns, computed all at once if the table is held and otherwise batch by batch."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gmodel.cli.cohort import Cohort
from gmodel.cli.messages import warn
from gmodel.cli.reader import Rows
from gmodel.cli.results import Columns, Results, as_frame
from gmodel.data.base import Sample
from gmodel.data.dependence import PERSONS_TESTED, dependence_on_se
from gmodel.model import behind
from gmodel.partitions.parts import Missing, Part
from gmodel.tables.batch import Batch

if TYPE_CHECKING:
    from gmodel.checks.sensitivity import Sensitivity
    from gmodel.facade import Fit
    from gmodel.posterior.posterior import Posterior


@dataclass
class Scorer:
    """Scores a cohort under a fit. The cohort is the fitted one if the fit holds its rows.

    Attributes
    ----------
    plain
        Whether new rows are taken for bare estimates only because the fitted ones were.
    more
        Further columns for the whole table, which do not come from the posterior.
    """

    fit: "Fit"
    cohort: Cohort
    results: Results
    is_fitted: bool = False
    plain: bool = False
    more: Columns = field(default_factory=dict)
    _missing: dict[int, Missing] = field(default_factory=dict)

    @cached_property
    def posterior(self) -> "Posterior":
        """Of the whole table."""
        if self.is_fitted:
            return self.results.on_scale(self.fit.posterior(plug_in=self.results.plug_in))
        table = self.cohort.table
        part = self._part(table, 0)
        if not part.complete().any():
            raise self.cohort.nothing_usable(self.missing)
        return self._posterior(table, part)

    @cached_property
    def sensitivity(self) -> "Sensitivity":
        return self.fit.sensitivity()

    @property
    def missing(self) -> Missing:
        """Among the new rows that have been scored."""
        return Missing.merge([self._missing[start] for start in sorted(self._missing)])

    def __call__(self, batch: Batch) -> pl.DataFrame:
        if self.cohort.table.in_memory:
            return self._whole.slice(batch.start, len(batch))
        found = self._of_batch(batch)
        return self._empty.clear(len(batch)) if found is None else found

    @cached_property
    def _whole(self) -> pl.DataFrame:
        columns = self.results.columns(self.posterior)
        if self.results.sensitivity:
            columns |= self.sensitivity.columns()
        return as_frame({**columns, **self.more})

    def _of_batch(self, batch: Batch) -> pl.DataFrame | None:
        part = self._part(batch, batch.start)
        if not part.complete().any():
            return None
        return as_frame(self.results.columns(self._posterior(batch, part)))

    @cached_property
    def _empty(self) -> pl.DataFrame:
        """Columns to leave empty for a batch that has no complete row."""
        for batch in self.cohort.table:
            if (found := self._of_batch(batch)) is not None:
                return found.clear()
        raise self.cohort.nothing_usable(self.missing)

    def _part(self, rows: Rows, start: int) -> Part:
        part = self.cohort.part(rows)
        if isinstance(part.data, (fitted := behind(self.fit)).kind):
            part = part._replace(data=part.data.with_calibration(fitted.calibration))
        persons = Sample(part.data, np.nan_to_num(part.weights))
        if (
            self.plain
            and not self._missing
            and dependence_on_se(persons.thin(PERSONS_TESTED)).is_curve
        ):
            warn(
                "se is a function of the estimate, as it is for test scores, but was taken as "
                "known, as in the saved fit. For test scores, give --kind wle (or ml, map, eap)."
            )
        self._missing[start] = Missing.of(part.complete())
        return part

    def _posterior(self, rows: Rows, part: Part) -> "Posterior":
        with self.cohort.numbered(rows):
            posterior = self.fit.posterior(
                part.data,
                weights=part.weights if self.cohort.weights else None,
                plug_in=self.results.plug_in,
                **self.cohort.keywords(rows),
            )
        return self.results.on_scale(posterior)
