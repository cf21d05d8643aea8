"""What gmodel raises and warns, and the lists in its messages."""

from collections.abc import Sequence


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
