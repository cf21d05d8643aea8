"""`gmodel score`."""

import gmodel as gm
from gmodel.cli.command import Settings
from gmodel.cli.kinds import reader_for
from gmodel.cli.messages import tell
from gmodel.io.tables import open_table
from gmodel.io.writing import refuse_overwriting, write_table


def run(settings: Settings) -> None:
    fit = gm.load(settings["saved"])
    table = open_table(
        settings["file"], **settings.keywords("sheet", "encoding", "delimiter", "decimal")
    )
    kind = {"Estimates": "normal"}.get(fit.kind.__name__, fit.kind.__name__.lower())
    reader = reader_for(settings["kind"] or kind, table, settings)
    out, level = settings["out"], settings["level"]
    settings.refuse_unused()
    refuse_overwriting(out, settings["saved"])
    tell(*write_table(out, table, lambda batch: fit.posterior(reader.read(batch)).columns(level)))
