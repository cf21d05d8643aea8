"""What gmodel raises and warns, and the lists in its messages."""

from collections.abc import Sequence
from typing import Any


class GmodelError(Exception):
    """Base of every error whose message is meant for the user."""


class InputError(GmodelError, ValueError):
    """The data or settings cannot be used. The message names the cause and the remedy."""


class ConvergenceError(GmodelError, RuntimeError):
    """A fit did not reach its optimum, so there is no result."""


class MissingValuesWarning(UserWarning):
    """Some rows have a missing value. They keep their place, with missing results."""


def in_words(parts: Sequence[str], conjunction: str = "and") -> str:
    """As in "a, b and c"."""
    return f" {conjunction} ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def first_few(parts: Sequence[str], total: int) -> str:
    """As in "a, b and 3 more", for the first `parts` of so many."""
    return ", ".join(parts) + f" and {total - len(parts):,} more" * (total > len(parts))


def listed(noun: str, names: Any, most: int = 5) -> str:
    """As in "items q1, q2 and 3 more"."""
    shown = first_few([str(name) for name in names[:most]], len(names))
    return f"{noun}{'s' * (len(names) > 1)} {shown}"


def quoted(names: Sequence[str], most: int = 20) -> str:
    """As in "'north', 'south' and 3 more"."""
    return first_few([repr(name) for name in names[:most]], len(names))
