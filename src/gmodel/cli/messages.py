"""What the command line says on standard error: notes, warnings, and errors without tracebacks."""

import errno
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from gmodel.errors import GmodelError, MissingValuesWarning


def tell(*sentences: str) -> None:
    for sentence in sentences:
        click.echo(sentence, err=True)


def warn(message: Warning | str, *_: Any, **__: Any) -> None:
    tell(f"Warning: {message}")


class Interrupted(click.ClickException):
    exit_code = 130


@contextmanager
def plain_messages() -> Iterator[None]:
    """Turn whatever stops a job into a sentence or two and a non-zero exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a legacy code page has no θ
    try:
        with warnings.catch_warnings(), _terminating_as_interrupt():
            warnings.showwarning = warn
            # The commands give their own, which numbers the rows as the file does.
            warnings.simplefilter("ignore", MissingValuesWarning)
            yield
    except GmodelError as error:
        raise click.ClickException(str(error)) from None
    except KeyboardInterrupt:
        raise Interrupted("Interrupted. No partial output was left.") from None
    except MemoryError:
        raise click.ClickException(
            "There is not enough memory for this job. Ask for fewer results, or use fewer rows."
        ) from None
    except OSError as error:
        if error.errno == errno.EPIPE:  # as under `| head`; click leaves quietly
            raise
        where = f"{error.filename}: " if error.filename else ""
        raise click.ClickException(f"{where}{error.strerror or error}.") from None
    except BaseException as error:  # a panic in Polars is not an Exception
        if os.environ.get("GMODEL_DEBUG") or isinstance(error, SystemExit):
            raise
        raise click.ClickException(
            f"gmodel failed unexpectedly ({type(error).__name__}: {error}). "
            "Set GMODEL_DEBUG=1 for the details to put in a bug report."
        ) from None


@contextmanager
def _terminating_as_interrupt() -> Iterator[None]:
    """Let a scheduler's SIGTERM and a closed terminal's SIGHUP clean up, as Ctrl-C does."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, signal.default_int_handler)
        for number in signal.Signals
        if is_main
        and number.name in ("SIGTERM", "SIGHUP")  # Windows lacks the second
        and signal.getsignal(number) is not signal.SIG_IGN  # as under nohup
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
