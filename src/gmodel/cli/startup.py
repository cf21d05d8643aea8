"""Starting a job quickly: its file is read on a thread while Python imports the rest."""

import gc
import importlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gmodel.cli.settings import Settings
    from gmodel.tables.table import Table


def start(module: str, function: str, settings: "Settings") -> None:
    """Run a function of this package on the settings, and on the table if there is a FILE."""
    # The matrices are small, so that BLAS threads would only spin beside those of Polars.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()  # imports make many objects and no garbage
    try:
        opening = [_open_meanwhile(settings)] if settings["file"] is not None else []
        run = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    finally:
        gc.freeze()
        gc.enable()
    run(settings, *(table() for table in opening))


def _open_meanwhile(settings: "Settings") -> Callable[[], "Table"]:
    from gmodel.tables.options import FileOptions
    from gmodel.tables.table import open_table

    options = FileOptions(**settings.keywords("file"), flag_prefix="--")
    table: Future[Table] = Future()

    def read() -> None:
        try:
            table.set_result(open_table(settings["file"], options, progress=settings["progress"]))
        except BaseException as error:
            table.set_exception(error)

    threading.Thread(target=read, daemon=True).start()  # a daemon, so that Ctrl-C need not wait
    return table.result
