"""Starting a job quickly: its file is read on a thread while Python imports the rest."""

import gc
import importlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gmodel.cli.settings import Settings
    from gmodel.tables.table import Table


def start(command: str, settings: "Settings") -> None:
    """Run the module of this package that has the command's name."""
    # The matrices are small, so that BLAS threads would only spin beside those of Polars.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()  # imports make many objects and no garbage
    try:
        opening = [_open_meanwhile(settings)] if settings.peek("file") is not None else []
        job = importlib.import_module(f"{__package__}.{command}")
    finally:
        gc.freeze()
        gc.enable()
    job.run(settings, *(table() for table in opening))


def _open_meanwhile(settings: "Settings") -> Callable[[], "Table"]:
    from gmodel.tables.options import FileOptions
    from gmodel.tables.table import open_table

    given = settings.keywords("sheet", "encoding", "delimiter", "decimal")
    options: dict[str, Any] = {"options": FileOptions(**given, flag_prefix="--")}
    options |= {"path": settings["file"], "progress": settings["progress"]}
    table: Future[Table] = Future()

    def read() -> None:
        try:
            table.set_result(open_table(**options))
        except BaseException as error:
            table.set_exception(error)

    threading.Thread(target=read, daemon=True).start()  # a daemon, so that Ctrl-C need not wait
    return table.result
