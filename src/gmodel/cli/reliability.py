"""`gmodel reliability`."""

import gmodel as gm
from gmodel.cli.cohort import Cohort
from gmodel.cli.job import Job
from gmodel.cli.kinds import stated_kind
from gmodel.cli.model import FitOptions
from gmodel.cli.results import Results
from gmodel.cli.scoring import Scorer
from gmodel.cli.settings import Settings
from gmodel.tables.table import Table


def run(settings: Settings, table: Table) -> None:
    kind = stated_kind(settings) or "any reliability"
    model = FitOptions.of(settings, Cohort.of(table, settings, kind, {}))
    results = Results.of(settings, model.cohort)
    options = settings.keywords("thresholds", "level")
    job = Job(settings, model.cohort, needs_all_rows=["gmodel reliability"])

    fit, missing = model.fit()
    summary = gm.reliability_summary(fit, **options)
    scorer = Scorer(fit, model.cohort, results, is_fitted=True, more=summary.columns())
    job.finish(scorer, [str(summary)], missing)
