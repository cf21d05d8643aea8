"""The rows that a command works on: their data, weights, design and covariates."""

import fnmatch
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gmodel.cli.finder import ColumnFinder
from gmodel.cli.kinds import KINDS
from gmodel.cli.messages import tell, warn
from gmodel.cli.reader import Reader, Rows, numbered_as_in_file
from gmodel.cli.settings import Settings
from gmodel.data.columns import read_weights
from gmodel.errors import InputError
from gmodel.partitions.parts import Missing, Part
from gmodel.regression.formulas import columns_named
from gmodel.tables.table import Table

NUMBERS, LABELS = False, True
DESIGN = {"sampling_weights": NUMBERS, "clusters": LABELS, "strata": LABELS}


@dataclass(frozen=True)
class CohortColumn:
    """A column that is read as labels or as numbers."""

    name: str
    is_labels: bool = NUMBERS

    def read(self, rows: Rows) -> Any:
        return rows.labels(self.name).to_numpy() if self.is_labels else rows.numbers(self.name)


@dataclass(frozen=True)
class Cohort:
    """A table with one row per person, and how to read it.

    Attributes
    ----------
    design
        Columns by the keyword of `fit` that takes them.
    covariates
        Columns by the name that the formulas give them.
    """

    table: Table
    reader: Reader
    finder: ColumnFinder
    weights: str | None = None
    design: Mapping[str, CohortColumn] = field(default_factory=dict)
    replicates: tuple[str, ...] = ()
    covariates: Mapping[str, CohortColumn] = field(default_factory=dict)
    groups: str | None = None

    @classmethod
    def of(
        cls, table: Table, settings: Settings, kind: str, calibration: Mapping[str, Any]
    ) -> "Cohort":
        finder = ColumnFinder(table, settings, calibration)
        reader = KINDS[kind](finder)
        table = reader.persons or table
        return cls(table, reader, finder, settings["weights"] and table.column(settings["weights"]))

    def with_design(self, settings: Settings) -> "Cohort":
        design = {
            role: CohortColumn(self.table.column(settings[role]), is_labels)
            for role, is_labels in DESIGN.items()
            if role in settings
        }
        pattern = settings["replicate_weights"]
        return replace(self, design=design, replicates=self._matching(pattern) if pattern else ())

    def with_covariates(self, reads: Mapping[str, bool]) -> "Cohort":
        columns = {
            name: CohortColumn(self.table.column(name), text) for name, text in reads.items()
        }
        return replace(self, covariates={**self.covariates, **columns})

    def with_groups(self, name: str) -> "Cohort":
        return replace(self, groups=self.table.column(name))

    def named_in(self, formula: str) -> dict[str, bool]:
        """The columns that a formula names, and whether each is to be read as labels."""
        return {
            name: not self.table.holds_numbers(name)
            or re.search(rf"""\bC\(\s*(Q\(\s*['"])?{re.escape(name)}\b""", formula) is not None
            for name in columns_named(formula)
        }

    @property
    def labelled(self) -> list[str]:
        """The columns that are read as labels."""
        columns = [*self.design.values(), *self.covariates.values()]
        return [c.name for c in columns if c.is_labels] + ([self.groups] if self.groups else [])

    # Reading

    def part(self, rows: Rows, number: int = 0) -> Part:
        data = self.reader.read(rows)
        with self.numbered(rows):
            weights = rows.numbers(self.weights) if self.weights else None
            return Part(number, data, read_weights(weights, len(data), None))

    def parts(self) -> Iterator[Part]:
        return (self.part(batch, number) for number, batch in enumerate(self.table))

    def keywords(self, rows: Rows) -> dict[str, Any]:
        """The design and covariates, as `fit` takes them."""
        keywords = {role: column.read(rows) for role, column in self.design.items()}
        if self.replicates:
            keywords["replicate_weights"] = np.column_stack(
                list(map(rows.numbers, self.replicates))
            )
        if self.covariates:
            keywords["covariates"] = {name: c.read(rows) for name, c in self.covariates.items()}
        if self.groups:
            keywords["groups"] = rows.labels(self.groups)  # a saved fit keeps the series' name
        return keywords

    def numbered(self, rows: Rows) -> AbstractContextManager[None]:
        titles = {role: column.name for role, column in self.design.items()}
        for name, column in self.covariates.items():
            titles[f"The covariate {name!r}"] = column.name
        titles |= {role: name for role in ("weights", "groups") if (name := getattr(self, role))}
        return numbered_as_in_file(rows, {**self.reader.columns, **titles})

    # Telling the user

    def introduce(self) -> None:
        weights = f", weights from {self.weights!r}" if self.weights else ""
        replicates = f", {len(self.replicates)} replicate weights" if self.replicates else ""
        tell(f"Using {self.reader}{weights}{replicates}.")

    def nothing_usable(self, missing: Missing) -> InputError:
        return InputError(
            f"There is no usable row: a value is missing in {self._where(missing)}. Check that "
            "the right columns were used."
        )

    def conclude(self, missing: Missing | None) -> None:
        tell(*self.table.notes)
        if missing and missing.lacking:
            warn(missing.sentence(self._where(missing)))

    def _where(self, missing: Missing) -> str:
        return self.table.locate(missing.first, total=missing.lacking)

    def _matching(self, pattern: str) -> tuple[str, ...]:
        patterns = [text.strip().casefold() for text in pattern.split(",")]
        found = {
            text: [
                name for name in self.table.columns if fnmatch.fnmatchcase(name.casefold(), text)
            ]
            for text in patterns
        }
        if unmatched := [text for text, names in found.items() if not names]:
            raise InputError(
                f"No column matches {unmatched[0]!r}. Give --replicate-weights a pattern such as "
                "'w_fstr*', or names with commas between them."
            )
        names = tuple(dict.fromkeys(name for names in found.values() for name in names))
        if (main := self.finder.settings.peek("sampling_weights")) and self.table.column(
            main
        ) in names:
            raise InputError(f"{pattern!r} matches the sampling weights too. Narrow the pattern.")
        return names
