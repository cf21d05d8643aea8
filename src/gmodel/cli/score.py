"""`gmodel score`."""

from pathlib import Path

import gmodel as gm
from gmodel.cli.cohort import Cohort
from gmodel.cli.command import Settings
from gmodel.cli.findings import Findings
from gmodel.cli.job import Job
from gmodel.cli.kinds import saved_kind, stated_kind
from gmodel.cli.results import Results
from gmodel.cli.scoring import Scorer
from gmodel.errors import InputError
from gmodel.tables.table import Table


def run(settings: Settings, table: Table) -> None:
    fit = _load(Path(settings["saved"]).expanduser())
    stated = stated_kind(settings)
    kind = stated or saved_kind(fit)
    cohort = Cohort.of(table, settings, kind, fit.calibration)
    if fit.regression is not None:
        recipe = fit.regression.recipe
        cohort = cohort.with_covariates(recipe.reads)
        if recipe.levels:
            groups = settings["groups"] or recipe.group_column
            if groups is None:
                raise InputError("The prior depends on the group. Name its column with --groups.")
            cohort = cohort.with_groups(groups)
    results = Results.of(settings, cohort)
    findings = Findings.of_cohort(settings)
    needs = [*results.needs_all_rows, *findings.needs_all_rows]
    if cohort.reader.kind.func is gm.Scores and fit.kind is not gm.Scores:
        needs.append("Learning the test from its scores")
    job = Job(settings, cohort, needs_all_rows=needs)

    scorer = Scorer(fit, cohort, results, plain=kind == "normal" and not stated)
    source = f"Prior: {fit.method}, fitted to {fit.census.rows:,} rows of {fit.kind.__name__}"
    job.finish(scorer, [source, *findings.texts(scorer)])


def _load(path: Path) -> "gm.Fit":
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give one that `gmodel fit --save` wrote.")
    return gm.load(path)
