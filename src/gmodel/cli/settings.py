"""How an option is declared, with when it applies, and the options of one run."""

import math
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import click
from click.core import ParameterSource

from gmodel.cli.messages import tell
from gmodel.errors import InputError, in_words


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def name_of(flags: str) -> str:
    """`plug_in`, of "--plug-in/--no-plug-in"."""
    return flags.split()[0].partition("/")[0].removeprefix("--").replace("-", "_")


@dataclass(frozen=True)
class When:
    """When an option applies: if any of `needs` holds, and none of `clashes` was typed.

    Each need is a test under its wording, for the refusal.
    """

    needs: tuple[tuple[str, Callable[["Settings"], bool]], ...] = ()
    clashes: tuple[str, ...] = ()

    def __or__(self, other: "When") -> "When":
        return When(self.needs + other.needs, self.clashes + other.clashes)

    def without(self, *names: str) -> "When":
        return replace(self, clashes=self.clashes + names)

    def check(self, subject: str, settings: "Settings") -> None:
        if self.needs and not any(holds(settings) for _, holds in self.needs):
            needs = in_words(list(dict(self.needs)), "or")
            raise InputError(
                f"{subject} does not apply here: it needs {needs}. Leave it out, or change the "
                "others."
            )
        for name in self.clashes:
            if name in settings:
                raise InputError(f"{subject} cannot go with {flag(name)}. Leave out one of them.")


ALWAYS = When()


def given(name: str, *others: str) -> When:
    """If any of these options was typed."""
    one = When(((flag(name), lambda settings: name in settings),))
    return one | given(*others) if others else one


def chosen(name: str, *values: str) -> When:
    """If the option has one of these values, whether typed or settled."""

    def holds(settings: "Settings") -> bool:
        value = settings[name]
        return not set(values).isdisjoint(value if isinstance(value, list) else [value])

    return When(((f"{flag(name)} {in_words(values, 'or')}", holds),))


class Listed(click.ParamType):
    """Values of one type, separated by commas."""

    name = "list"

    def __init__(self, each: click.ParamType) -> None:
        self.each = each

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        return [self.each.convert(text.strip(), param, ctx) for text in value.split(",")]


def one_of(*names: str) -> click.Choice:
    return click.Choice(names, case_sensitive=False)


PROBABILITY = click.FloatRange(0, 1, min_open=True, max_open=True)
COUNT = click.IntRange(min=1)
NUMBERS, NAMES = Listed(click.FLOAT), Listed(click.STRING)


class Option(click.Option):
    """An option. Further keywords are click's.

    Parameters
    ----------
    flags, takes, help
        For --help. One that takes nothing is a switch.
    when
        When it applies. If it is typed at any other time, it is refused.
    to
        The library call whose keyword it is: "prior", or "prior.df" if the keyword has another
        name. See `Settings.keywords`.
    all_rows
        Whether it needs every row at once, so that a large table cannot be streamed.
    """

    def __init__(
        self,
        flags: str,
        takes: str,
        help: str,
        when: When = ALWAYS,
        to: str = "",
        all_rows: bool = False,
        **details: Any,
    ) -> None:
        name = name_of(flags)
        super().__init__(
            [name, *flags.split()], metavar=takes or None, is_flag=not takes or None, **details
        )
        self.help, self.when, self.all_rows = help, when, all_rows
        self.call, _, keyword = to.partition(".")
        self.keyword = keyword or name

    def type_cast_value(self, ctx: click.Context, value: Any) -> Any:
        cast = super().type_cast_value(ctx, value)
        values = cast if isinstance(cast, list | tuple) else [cast]
        # NaN passes every one of click's ranges.
        if any(isinstance(each, float) and math.isnan(each) for each in values):
            raise click.BadParameter("nan is not a number.", ctx, self)
        return cast

    def requests(self, value: Any) -> Mapping[str, "Option | Entry"]:
        """What typing this value asks for, by its wording."""
        return {self.opts[0]: self}

    def line(self) -> tuple[str, str]:
        """For --help."""
        shown = self.opts[0].replace("--", "--[no-]") if self.secondary_opts else self.opts[0]
        return f"{shown} {self.metavar or ''}".strip(), self.help or ""


Sections = Mapping[str, Sequence[Option]]


class Entry(NamedTuple):
    """One of a menu's choices: the function that does it, and the rest as for an `Option`."""

    compute: Callable[..., Any]
    when: When = ALWAYS
    all_rows: bool = True


class Menu(Option):
    """An option that takes any of several names."""

    def __init__(self, flags: str, help: str, choices: Mapping[str, Entry]) -> None:
        super().__init__(
            flags, "A,B", f"{help}: {', '.join(choices)}.", type=Listed(one_of(*choices))
        )
        self.choices = choices

    def requests(self, value: Any) -> Mapping[str, Entry]:
        return {f"{self.opts[0]} {name}": self.choices[name] for name in value}


class Settings:
    """The values of a command's options. An option that the command lacks is None."""

    def __init__(self, context: click.Context) -> None:
        self._values = dict(context.params)
        self._typed = {
            str(option.name): option
            for option in context.command.params
            if isinstance(option, Option)
            and context.get_parameter_source(str(option.name)) is ParameterSource.COMMANDLINE
        }
        self._requests = {
            wording: request
            for name, option in self._typed.items()
            for wording, request in option.requests(self[name]).items()
        }

    def __getitem__(self, name: str) -> Any:
        return self._values.get(name)

    def __contains__(self, name: str) -> bool:
        """Whether the user typed this option."""
        return name in self._typed

    def settle(self, **found: Any) -> None:
        """Take what was found out, such as the kind of data, and refuse what cannot apply."""
        self._values |= found
        for wording, request in self._requests.items():
            request.when.check(wording, self)

    def keywords(self, call: str) -> dict[str, Any]:
        """The typed options that go to this call. For the others the library's defaults hold."""
        return {o.keyword: self[name] for name, o in self._typed.items() if o.call == call}

    def needing_all_rows(self) -> list[str]:
        return [wording for wording, request in self._requests.items() if request.all_rows]

    def taking(self, what: str) -> dict[str, Any]:
        """The typed options that take this, such as "COL", or "COL|X" for a column or a number."""
        return {name: self[name] for name, option in self._typed.items() if option.metavar == what}

    def seed(self) -> int:
        """The seed of anything random. One is drawn and shown, if the user gave none."""
        if self["seed"] is None:
            self._values["seed"] = secrets.randbelow(10**9)
            tell(f"To repeat this run exactly, add --seed {self['seed']}.")
        return self["seed"]
