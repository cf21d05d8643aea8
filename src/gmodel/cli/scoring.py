"""Every row's columns, computed all at once if the table is held and otherwise batch by batch."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from gmodel.cli.cohort import Cohort
from gmodel.cli.reader import Rows
from gmodel.cli.results import REFITTED, Columns, Results
from gmodel.cli.settings import Settings
from gmodel.data.base import Sample
from gmodel.data.dependence import PERSONS_TESTED, dependence_on_se
from gmodel.errors import InputError
from gmodel.model import behind
from gmodel.partitions.parts import Missing, Part
from gmodel.partitions.scoring import PartScorer
from gmodel.tables.batch import Batch

if TYPE_CHECKING:
    from gmodel.checks.sensitivity import Sensitivity
    from gmodel.facade import Fit
    from gmodel.posterior.posterior import Posterior

WHOLE_NUMBERS = "rank_low", "rank_high"


@dataclass
class Scorer:
    """Scores a cohort under a fit. The cohort is the fitted one if the fit holds its rows.

    `more` has further columns for the whole table, which do not come from the posterior.
    """

    fit: "Fit"
    cohort: Cohort
    results: Results
    is_fitted: bool = False
    more: Columns = field(default_factory=dict)
    _missing: dict[int, Missing] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return self.results.settings

    @property
    def level(self) -> float:
        return self.settings["level"]

    @cached_property
    def posterior(self) -> "Posterior":
        """Of the whole table."""
        if self.is_fitted:
            return self.results.on_scale(self.fit.posterior(plug_in=self.settings["plug_in"]))
        if (posterior := self._posterior(self.cohort.table, 0)) is None:
            raise self.cohort.nothing_usable(self.missing)
        return posterior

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
        for name in REFITTED.keys() & (self.settings["add"] or ()):
            columns |= REFITTED[name].compute(self)
        return _as_frame({**columns, **self.more})

    def _of_batch(self, batch: Batch) -> pl.DataFrame | None:
        posterior = self._posterior(batch, batch.start)
        return None if posterior is None else _as_frame(self.results.columns(posterior))

    @cached_property
    def _empty(self) -> pl.DataFrame:
        """Columns to leave empty for a batch that has no complete row."""
        for batch in self.cohort.table:
            if (found := self._of_batch(batch)) is not None:
                return found.clear()
        raise self.cohort.nothing_usable(self.missing)

    @cached_property
    def _of_parts(self) -> PartScorer:
        return PartScorer.under_fit(self.cohort.stream, behind(self.fit), self.settings["plug_in"])

    def _posterior(self, rows: Rows, start: int) -> "Posterior | None":
        part = self.cohort.part(rows).with_calibration(self._of_parts.calibration)
        if not self._missing:
            self._ask_about_ses(part)
        self._missing[start] = Missing.of(part.complete())
        with self.cohort.numbered(rows):
            posterior = self._of_parts.posterior(part, **self.cohort.keywords(rows))
        return None if posterior is None else self.results.on_scale(posterior)

    def _ask_about_ses(self, part: Part) -> None:
        """New test scores are not taken for plain estimates only because the fitted rows were."""
        is_assumed = self.settings["saved"] and "kind" not in self.settings
        if not is_assumed or self.settings["kind"] != "normal" or self.fit.regression is not None:
            return
        persons = Sample(part.data, np.nan_to_num(part.weights)).thin(PERSONS_TESTED)
        if (found := dependence_on_se(persons)).is_curve and found.matters:
            raise InputError(
                f"{found.finding}, as for test scores, but the saved fit took SEs as known. Give "
                "--kind wle (or ml, map, eap) or, to do as the fit did, --kind normal."
            )


def _as_frame(columns: Columns) -> pl.DataFrame:
    """With truth values as 1 and 0, whole ranks as integers, and nothing in a missing row."""
    whole = [name for name, v in columns.items() if v.dtype == bool or name in WHOLE_NUMBERS]
    complete = pl.col("posterior_mean").is_not_null()
    frame = pl.DataFrame(dict(columns), nan_to_null=True)
    return frame.with_columns(pl.when(complete).then(pl.col(name).cast(pl.Int64)) for name in whole)
