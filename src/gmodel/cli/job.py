"""What every command does before its work, and after it."""

from collections.abc import Sequence

import click

from gmodel.cli.cohort import Cohort
from gmodel.cli.outputs import Outputs, preview
from gmodel.cli.scoring import Scorer
from gmodel.cli.settings import Settings
from gmodel.partitions.parts import Missing


class Job:
    """Made once the options are read. It refuses now whatever would stop the work later.

    `needs_all_rows` names anything that keeps a large table from being streamed.
    """

    def __init__(self, settings: Settings, cohort: Cohort, needs_all_rows: Sequence[str]) -> None:
        self._outputs = Outputs(settings, cohort.table)
        settings.refuse_unused()
        reasons = [*needs_all_rows, *["--report"] * ("report" in settings)]
        if reasons:
            cohort.table.hold(reasons[0])
        cohort.introduce()

    def finish(self, scorer: Scorer, texts: Sequence[str], missing: Missing | None = None) -> None:
        """Write the files, and only then print, so that a closed pipe costs no file."""
        shown = [] if self._outputs.has_rows else [preview(scorer)]
        self._outputs.write(scorer)
        scored_all = self._outputs.has_rows or scorer.cohort.table.in_memory
        scorer.cohort.conclude(missing or (scorer.missing if scored_all else None))
        click.echo("\n\n".join([*texts, *shown]))
        self._outputs.announce()
