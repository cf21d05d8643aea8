"""A command whose options come in sections, and are refused where they cannot apply."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

from gmodel.cli.messages import plain_messages
from gmodel.cli.settings import Option, Settings
from gmodel.cli.startup import start


class Listed(click.ParamType):
    """Values of one type, separated by commas."""

    name = "list"

    def __init__(self, each: click.ParamType) -> None:
        self.each = each

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        return [self.each.convert(text.strip(), param, ctx) for text in value.split(",")]


Sections = Mapping[str, Sequence[Option]]


class Command(click.Command):
    """A job, with its options in sections."""

    def __init__(
        self, name: str, help: str, arguments: Sequence[click.Argument], sections: Sections
    ) -> None:
        options = [option for section in sections.values() for option in section]
        super().__init__(name, help=help, params=[*arguments, *options])
        self.sections = sections

    def invoke(self, ctx: click.Context) -> None:
        with plain_messages():
            start(str(self.name), Settings(ctx))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, options in self.sections.items():
            with formatter.section(title):
                formatter.write_dl([option.line() for option in options], col_max=26)
