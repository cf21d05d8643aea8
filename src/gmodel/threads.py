"""Blocks of rows side by side. NumPy and Polars free Python's lock, so threads do gain."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from itertools import chain, islice
from typing import Any, TypeVar

from gmodel.arrays import Array, by_blocks, chunks

MOST_THREADS = 4  # more would wait on the Python between NumPy's calls
ROWS_PER_THREAD = 2**14  # about a twentieth of a second's work

Block = TypeVar("Block")
Result = TypeVar("Result")


def on_threads(function: Callable[[Block], Result], blocks: Iterable[Block]) -> Iterator[Result]:
    """As `map`. The caller's thread takes the next blocks meanwhile, and only a few are held."""
    blocks = iter(blocks)
    first = deque(islice(blocks, 2))
    # Another thread is one of these, or one of Dask's, and the processors are busy already.
    is_worthwhile = len(first) > 1 and _is_main_thread()
    blocks = chain((first.popleft() for _ in range(len(first))), blocks)
    if not is_worthwhile:
        yield from map(function, blocks)
        return
    threads, tasks = min(os.cpu_count() or 1, MOST_THREADS), deque[Future[Result]]()
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        for block in blocks:
            # Each gets the caller's context, which holds `np.errstate`.
            tasks.append(pool.submit(copy_context().run, function, block))
            if len(tasks) > threads:
                yield tasks.popleft().result()
        while tasks:
            yield tasks.popleft().result()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On small matrices NumPy's and SciPy's own threads only compete, with ours and each other."""
    # The limit is the whole process's, so two threads could undo each other's.
    with _libraries().limit(limits=1) if _is_main_thread() else nullcontext():
        yield


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@functools.cache
def _libraries() -> Any:
    """Finding them takes 10 ms."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def by_rows(length: int, function: Callable[[slice], Array], size: int = ROWS_PER_THREAD) -> Array:
    """(results, length), from a function that gives them for any stretch of the rows."""
    blocks = list(chunks(length, size))
    return by_blocks(length, zip(blocks, on_threads(function, blocks), strict=True))


class cached_property(functools.cached_property[Result]):
    """Without the lock by which Python 3.11 makes threads take turns, even on different objects."""

    def __init__(self, function: Callable[[Any], Result]) -> None:
        super().__init__(function)
        self.lock = nullcontext()
