"""A command, with a short help for a first use and a long one in sections."""

import click

from gmodel.cli.messages import plain_messages
from gmodel.cli.settings import Option, Sections, Settings
from gmodel.cli.startup import start


class Command(click.Command):
    """Runs the function of its name in `module`. `--help` shows the options that come `first`."""

    def __init__(
        self, usage: str, help: str, sections: Sections, first: str = "", module: str = "jobs"
    ) -> None:
        name, *words = usage.split()
        arguments = [click.Argument([w.strip("[]")], required="[" not in w) for w in words]
        options = {option.name: option for section in sections.values() for option in section}
        help_all = Option(
            "--help-all", "", "", is_eager=True, expose_value=False, callback=_show_all
        )
        super().__init__(name, help=help, params=[*arguments, *options.values(), help_all])
        self.module, self.sections = module, sections
        self.first = [options[name] for name in first.split()]

    def invoke(self, ctx: click.Context) -> None:
        with plain_messages():
            start(self.module, str(self.name), Settings(ctx))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        is_short = self.first and not ctx.meta.get("help_all")
        for title, options in ({"Options": self.first} if is_short else self.sections).items():
            with formatter.section(title):
                formatter.write_dl([option.line() for option in options], col_max=26)
        if is_short:
            formatter.write_paragraph()
            more = sum(map(len, self.sections.values())) - len(self.first)
            formatter.write_text(f"--help-all lists {more} more, by topic.")


def _show_all(ctx: click.Context, _: click.Parameter, is_wanted: bool) -> None:
    if is_wanted:
        ctx.meta["help_all"] = True
        click.echo(ctx.get_help())
        ctx.exit()
