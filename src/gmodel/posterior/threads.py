"""Blocks of rows side by side. NumPy frees Python's lock while it works, so threads do gain."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from gmodel.arrays import Array

MOST_THREADS = 4  # more would wait on the Python between NumPy's calls


def on_threads(function: Callable[[slice], Array], blocks: Iterable[slice]) -> list[Array]:
    """The results in order."""
    from threadpoolctl import threadpool_limits

    if (
        threading.current_thread() is not threading.main_thread()
    ):  # as under Dask, which has its own
        return list(map(function, blocks))
    # BLAS's own threads would compete with these, and gain less on such small matrices.
    with threadpool_limits(1), ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        # Each gets the caller's context, which holds `np.errstate`.
        tasks = [pool.submit(copy_context().run, function, block) for block in blocks]
        try:
            return [task.result() for task in tasks]
        finally:
            pool.shutdown(cancel_futures=True)  # so that Ctrl-C need not wait for them all
