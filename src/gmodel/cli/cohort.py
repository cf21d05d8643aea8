"""The rows that a command works on: their data, weights, design and covariates."""

import fnmatch
import re
from collections.abc import Generator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gmodel.cli import questions
from gmodel.cli.finder import ColumnFinder
from gmodel.cli.kinds import KINDS
from gmodel.cli.messages import tell, warn
from gmodel.cli.reader import Reader, Rows, numbered_as_in_file, refuse_lookalikes
from gmodel.cli.settings import Settings, flag
from gmodel.data.columns import read_weights
from gmodel.errors import InputError
from gmodel.model import Fitted
from gmodel.partitions import OF_WHOLE_TABLE
from gmodel.partitions.parts import Missing, Part, Stream
from gmodel.regression.formulas import columns_named
from gmodel.tables.batch import Batch
from gmodel.tables.table import Table
from gmodel.threads import on_threads

NUMBERS, LABELS = False, True
DESIGN = {"sampling_weights": NUMBERS, "clusters": LABELS, "strata": LABELS}
DATE = r"^\s*(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)(?:[ T].*)?$"


class CohortColumn(NamedTuple):
    name: str
    is_labels: bool

    def read(self, rows: Rows) -> Any:
        return rows.labels(self.name).to_numpy() if self.is_labels else rows.numbers(self.name)


@dataclass(frozen=True)
class Cohort:
    """A table with one row per person, and how to read it.

    `design` has columns by the keyword of `fit`, and `covariates` by their names in the formulas.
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
    def to_fit(cls, table: Table, settings: Settings) -> "Cohort":
        cohort = cls._of(table, settings, {}, [flag(n) for n in OF_WHOLE_TABLE if n in settings])
        table, pattern = cohort.table, settings["replicate_weights"]
        cohort = replace(
            cohort,
            design={
                role: CohortColumn(table.column(settings[role]), is_labels)
                for role, is_labels in DESIGN.items()
                if role in settings
            },
            replicates=cohort._matching(pattern) if pattern else (),
            covariates=_covariates(table, settings["location"])
            | _covariates(table, settings["scale"]),
            groups=settings["groups"] and table.column(settings["groups"]),
        )
        kind: Any = cohort.reader.kind.func
        if not kind.can_stream():
            table.hold(f"A fit to {kind.__name__}")
        cohort._keep_columns()._question()
        return cohort

    @classmethod
    def to_score(cls, table: Table, settings: Settings, fit: Fitted) -> "Cohort":
        cohort = cls._of(table, settings, fit.calibration, [])
        if fit.regression is None:
            return cohort._keep_columns()
        table, encoder = cohort.table, fit.regression.encoder
        reads = {n: CohortColumn(table.column(n), text) for n, text in encoder.reads.items()}
        if not encoder.levels:
            return replace(cohort, covariates=reads)._keep_columns()
        if (groups := settings["groups"] or encoder.group_column) is None:
            raise InputError("The prior depends on the group. Name its column with --groups.")
        return replace(cohort, covariates=reads, groups=table.column(groups))._keep_columns()

    @classmethod
    def _of(
        cls, table: Table, settings: Settings, calibration: Mapping[str, Any], reasons: list[str]
    ) -> "Cohort":
        """The table is held if any option needs all its rows, or there are further `reasons`."""
        for reason in (*reasons, *settings.needing_all_rows()):
            table.hold(reason)
        finder = ColumnFinder(table, settings, calibration)
        reader = KINDS[settings["kind"]].reader(finder)
        table = reader.persons or table
        return cls(table, reader, finder, settings["weights"] and table.column(settings["weights"]))

    def _keep_columns(self) -> "Cohort":
        """Those beside the data, which may be a great many answers."""
        names = [column.name for column in (*self.design.values(), *self.covariates.values())]
        self.table.keep([*names, *self.replicates, *filter(None, (self.weights, self.groups))])
        return self

    def _question(self) -> None:
        """Stop at whatever would make a fit mean something else than was meant."""
        settings, columns = self.finder.settings, [*self.design.values(), *self.covariates.values()]
        groups = [self.groups] if self.groups else []
        if not settings["exact_labels"]:
            for name in [column.name for column in columns if column.is_labels] + groups:
                refuse_lookalikes(self.table, name)
        if not (self.weights or settings["no_weights"]):
            data = [name for name in self.reader.columns.values() if isinstance(name, str)]
            others = [*(column.name for column in columns), *self.replicates, *groups]
            scores = None if settings["kind"] == "responses" else data[0]
            questions.ask_about_frequencies(self.table, {*data, *others}, scores)

    # Reading

    def part(self, rows: Rows, number: int = 0) -> Part:
        data = self.reader.read(rows)
        with self.numbered(rows):
            weights = rows.numbers(self.weights) if self.weights else None
            return Part(number, data, read_weights(weights, len(data), None), self.keywords(rows))

    @property
    def stream(self) -> Stream:
        def read(numbered: tuple[int, Batch]) -> tuple[Batch, Part]:
            number, batch = numbered
            return batch, self.part(batch, number)

        def parts() -> Generator[Part, None, None]:
            for batch, part in on_threads(read, enumerate(self.table)):
                with self.numbered(batch):
                    yield part

        about = {**self.design, "covariates": self.covariates, "groups": self.groups}
        roles = [role for role, columns in about.items() if columns]
        return Stream(self.reader.kind, parts, self.reader.columns, roles)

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

    @property
    def source(self) -> str:
        """Where the data came from, for a reader of the report."""
        is_one = self.finder.settings["kind"] != "responses"
        column = f", column {next(iter(self.reader.columns.values()))}" * is_one
        return f"{self.table.path.name}{column}"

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
        main = self.finder.settings["sampling_weights"]
        if main and self.table.column(main) in names:
            raise InputError(f"{pattern!r} matches the sampling weights too. Narrow the pattern.")
        return names


def _covariates(table: Table, formula: str | None) -> dict[str, CohortColumn]:
    """The columns that a formula names. Text, and whatever stands inside C(), is read as labels."""
    found = {}
    for name in columns_named(formula) if formula else ():
        is_factor = re.search(rf"""\bC\(\s*(Q\(\s*['"])?{re.escape(name)}\b""", str(formula))
        if not is_factor and next(iter(table)).labels(name).str.contains(DATE).mean() == 1:
            raise InputError(
                f"Column {name!r} holds dates. For a trend, give a column of numbers such as days "
                f"since the first. To make each date a category, write C({name})."
            )
        is_labels = bool(is_factor) or not table.holds_numbers(name)
        found[name] = CohortColumn(table.column(name), is_labels)
    return found
