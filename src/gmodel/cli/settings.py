"""The options of one run, and which of them have been used."""

import math
import secrets
from typing import Any

import click

from gmodel.cli.messages import tell
from gmodel.errors import InputError


class Option(click.Option):
    """An option. `needs` says when it applies, for the refusal when it does not."""

    def __init__(self, flag: str, takes: str, help: str, needs: str = "", **details: Any) -> None:
        flags = flag.split()
        name = flags[0].partition("/")[0].removeprefix("--").replace("-", "_")
        super().__init__(
            [name, *flags], metavar=takes or None, is_flag=not takes or None, **details
        )
        self.help, self.needs = help, needs

    def type_cast_value(self, ctx: click.Context, value: Any) -> Any:
        cast = super().type_cast_value(ctx, value)
        values = cast if isinstance(cast, list | tuple) else [cast]
        # NaN passes every one of click's ranges.
        if any(isinstance(each, float) and math.isnan(each) for each in values):
            raise click.BadParameter("nan is not a number.", ctx, self)
        return cast

    def line(self) -> tuple[str, str]:
        """For --help."""
        flag = self.opts[0].replace("--", "--[no-]") if self.secondary_opts else self.opts[0]
        return f"{flag} {self.metavar or ''}".strip(), self.help or ""


class Settings:
    """The values of a command's options. It remembers which ones the job asked for."""

    def __init__(self, context: click.Context) -> None:
        self._values = context.params
        self._asked: set[str] = set()
        self._typed = {
            str(option.name): option
            for option in context.command.params
            if isinstance(option, Option)
            and context.get_parameter_source(str(option.name)) is click.ParameterSource.COMMANDLINE
        }

    def __getitem__(self, name: str) -> Any:
        self._asked.add(name)
        return self._values.get(name)

    def __contains__(self, name: str) -> bool:
        """Whether the user typed this option. Looking does not count as using it."""
        return name in self._typed

    def peek(self, name: str) -> Any:
        """An option's value, without counting it as used."""
        return self._values.get(name)

    def flag(self, name: str) -> str:
        return self._typed[name].opts[0]

    def seed(self) -> int:
        """The seed of anything random. One is drawn and shown, if the user gave none."""
        if self["seed"] is None:
            self._values["seed"] = secrets.randbelow(10**9)
            tell(f"To repeat this run exactly, add --seed {self['seed']}.")
        return self["seed"]

    def keywords(self, *names: str, **renamed: str) -> dict[str, Any]:
        """The typed ones among these options, as keywords, so that the library's defaults hold."""
        wanted = {name: name for name in names} | renamed
        return {keyword: self[name] for keyword, name in wanted.items() if name in self}

    def refuse_beside(self, wanted: str, *others: str) -> None:
        for name in others:
            if name in self:
                raise InputError(
                    f"{wanted} cannot go with {self.flag(name)}. Leave out one of them."
                )

    def refuse_unused(self) -> None:
        """Call once the job is planned: whatever it has not asked for would be ignored."""
        for name, option in self._typed.items():
            if name not in self._asked:
                raise InputError(
                    f"{option.opts[0]} does not apply here: it needs "
                    f"{option.needs or 'other options'}. Leave it out, or change the others."
                )
