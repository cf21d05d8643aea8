"""`gmodel fit`."""

import click

import gmodel as gm
from gmodel.cli.command import Settings
from gmodel.cli.kinds import numbered_as_in_file, reader_for
from gmodel.cli.messages import tell
from gmodel.io.tables import open_table
from gmodel.io.writing import check_output, refuse_overwriting, write_table


def run(settings: Settings) -> None:
    table = open_table(
        settings["file"], **settings.keywords("sheet", "encoding", "delimiter", "decimal")
    )
    reader = reader_for(settings["kind"] or "normal", table, settings)
    out, save, level, weights = (settings[name] for name in ("out", "save", "level", "weights"))
    settings.refuse_unused()
    if out:
        check_output(out, table)
    if save:
        refuse_overwriting(save, table, *[out] if out else [])
    tell(f"Read {reader}.", *table.notes)
    with numbered_as_in_file(table, {"weights": weights}):
        fit = gm.fit(reader.read(table), weights=table.numbers(weights) if weights else None)
    if out:
        new = fit.posterior().columns(level)
        tell(
            *write_table(out, table, lambda b: {k: v[b.start :][: len(b)] for k, v in new.items()})
        )
    if save:
        fit.save(save)
    click.echo(fit)
