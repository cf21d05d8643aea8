"""Work that is shared among threads."""

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import gmodel as gm
from gmodel import threads


def test_results_come_in_order_and_few_blocks_are_held():
    taken = []

    def blocks():
        for block in range(50):
            taken.append(block)
            yield block

    for done, result in enumerate(threads.on_threads(lambda block: block**2, blocks())):
        assert result == done**2
        assert len(taken) <= done + threads.MOST_THREADS + 1
    assert done == 49


def test_the_first_failure_is_the_one_raised_and_under_the_callers_settings():
    def divide(block):
        if block > 3:
            raise KeyError(block)
        return np.ones(1) / (3 - block)

    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        list(threads.on_threads(divide, range(9)))


def test_the_users_number_of_blas_threads_is_restored():
    x = np.random.default_rng(0).normal(size=200)
    gm.fit(x, 0.5, prior=gm.NPMLE())
    with threadpool_limits(2):
        before = threadpool_info()
        gm.fit(x, 0.5, prior=gm.NPMLE())
        assert threadpool_info() == before
