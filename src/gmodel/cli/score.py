"""`gmodel score`."""

from pathlib import Path
from typing import Any

import gmodel as gm
from gmodel.cli.cohort import Cohort
from gmodel.cli.findings import Findings
from gmodel.cli.job import Job
from gmodel.cli.kinds import saved_kind, stated_kind
from gmodel.cli.results import Results
from gmodel.cli.scoring import Scorer
from gmodel.cli.settings import Settings
from gmodel.errors import InputError
from gmodel.model import behind
from gmodel.tables.table import Table


def run(settings: Settings, table: Table) -> None:
    loaded = _load(Path(settings["saved"]).expanduser())
    fit = behind(loaded)
    stated = stated_kind(settings)
    kind = stated or saved_kind(fit)
    cohort = Cohort.of(table, settings, kind, fit.calibration)
    if fit.regression is not None:
        encoder = fit.regression.encoder
        cohort = cohort.with_covariates(encoder.reads)
        if encoder.levels:
            groups = settings["groups"] or encoder.group_column
            if groups is None:
                raise InputError("The prior depends on the group. Name its column with --groups.")
            cohort = cohort.with_groups(groups)
    results = Results.of(settings, cohort)
    findings = Findings.of_cohort(settings)
    needs = [*results.needs_all_rows, *findings.needs_all_rows]
    new_kind: Any = cohort.reader.kind.func
    if new_kind.needs_digest(cohort.reader.columns) and not (
        new_kind is fit.kind and fit.calibration
    ):
        needs.append("Learning the test from its scores, or pooling the variances,")
    job = Job(settings, cohort, needs_all_rows=needs)

    scorer = Scorer(loaded, cohort, results, plain=kind == "normal" and not stated)
    source = f"Prior: {fit.method}, fitted to {fit.row_counts.rows:,} rows of {fit.kind.__name__}"
    job.finish(scorer, [source, *findings.texts(scorer)])


def _load(path: Path) -> "gm.Fit":
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give one that `gmodel fit --save` wrote.")
    if not isinstance(fit := gm.load(path), gm.Fit):
        raise InputError(f"{path} is a joint fit. Score with `gmodel joint FILE --load {path}`.")
    return fit
