"""`gmodel fit`."""

from gmodel.cli.cohort import Cohort
from gmodel.cli.findings import Findings
from gmodel.cli.job import Job
from gmodel.cli.kinds import stated_kind
from gmodel.cli.model import FitOptions
from gmodel.cli.results import Results
from gmodel.cli.scoring import Scorer
from gmodel.cli.settings import Settings
from gmodel.tables.table import Table


def run(settings: Settings, table: Table) -> None:
    kind = stated_kind(settings)
    model = FitOptions.of(settings, Cohort.of(table, settings, kind or "normal", {}))
    cohort = model.cohort
    results = Results.of(settings, cohort)
    findings = Findings.of_fit(settings, results)
    needs = [*model.needs_all_rows, *results.needs_all_rows, *findings.needs_all_rows]
    job = Job(settings, cohort, needs_all_rows=needs)

    fit, missing = model.fit()
    scorer = Scorer(fit, cohort, results, is_fitted=cohort.table.in_memory)
    job.finish(scorer, [str(fit), *findings.texts(scorer)], missing)
