"""`gmodel fit`, `score`, `reliability` and `export`: read, check the outputs, work, write."""

from collections.abc import Sequence

import click

import gmodel as gm
from gmodel.cli import model
from gmodel.cli.cohort import Cohort
from gmodel.cli.findings import about_fit, about_rows
from gmodel.cli.kinds import reliability_kind, saved_kind, stated_kind
from gmodel.cli.outputs import Outputs, load, preview
from gmodel.cli.results import Results
from gmodel.cli.scoring import Scorer
from gmodel.cli.settings import Settings
from gmodel.errors import InputError
from gmodel.model import behind
from gmodel.partitions.parts import Missing
from gmodel.tables.table import Table


def fit(settings: Settings, table: Table) -> None:
    settings.settle(kind=stated_kind(settings) or "normal", prior=model.family_name(settings))
    cohort = Cohort.to_fit(table, settings)
    results, outputs = _prepare(settings, cohort)
    fitted, missing = model.fit(settings, cohort)
    scorer = Scorer(fitted, cohort, results, is_fitted=cohort.table.in_memory)
    _finish(outputs, scorer, [str(fitted), *about_fit(scorer), *about_rows(scorer)], missing)


def reliability(settings: Settings, table: Table) -> None:
    kind = stated_kind(settings) or reliability_kind(settings, table.columns)
    settings.settle(kind=kind, prior=model.family_name(settings))
    table.hold("gmodel reliability")
    cohort = Cohort.to_fit(table, settings)
    results, outputs = _prepare(settings, cohort)
    fitted, missing = model.fit(settings, cohort)
    thresholds = {"thresholds": settings["thresholds"]} if "thresholds" in settings else {}
    summary = gm.reliability_summary(fitted, level=settings["level"], **thresholds)
    scorer = Scorer(fitted, cohort, results, is_fitted=True, more=summary.columns())
    _finish(outputs, scorer, [str(summary)], missing)


def score(settings: Settings, table: Table) -> None:
    saved = behind(fitted := load(settings["saved"], gm.Fit))
    has_groups = saved.regression is not None and bool(saved.regression.encoder.levels)
    settings.settle(kind=stated_kind(settings) or saved_kind(saved), has_groups=has_groups)
    cohort = Cohort.to_score(table, settings, saved)
    results, outputs = _prepare(settings, cohort)
    scorer = Scorer(fitted, cohort, results)
    rows = f"{saved.row_counts.rows:,} rows of {saved.kind.__name__}"
    _finish(outputs, scorer, [f"Prior: {saved.method}, fitted to {rows}", *about_rows(scorer)])


def export(settings: Settings) -> None:
    settings.settle()
    fitted, outputs = load(settings["saved"], gm.Fit), Outputs(settings)
    if not outputs.paths:
        raise InputError("Name a file to write, with --table, --quadrature, --mirt or --tam.")
    outputs.write(fitted)
    outputs.announce()


def _prepare(settings: Settings, cohort: Cohort) -> tuple[Results, Outputs]:
    """Refuse now whatever would stop the work later."""
    results, outputs = Results.of(settings, cohort), Outputs(settings, cohort.table)
    cohort.introduce()
    return results, outputs


def _finish(
    outputs: Outputs, scorer: Scorer, texts: Sequence[str], missing: Missing | None = None
) -> None:
    """Write the files, and only then print, so that a closed pipe costs no file."""
    cohort, has_rows = scorer.cohort, "out" in outputs.paths
    shown = [] if has_rows else [preview(cohort.table, scorer)]
    outputs.write(scorer.fit, scorer, source=cohort.source, scale=scorer.results.scale)
    scored_all = has_rows or cohort.table.in_memory
    cohort.conclude(missing or (scorer.missing if scored_all else None))
    click.echo("\n\n".join([*texts, *shown]))
    outputs.announce()
