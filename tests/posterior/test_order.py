import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import gmodel as gm


@pytest.mark.parametrize("n", [1, 30, 8000])
@pytest.mark.parametrize("prior", [stats.gamma(2), stats.binom(3, 0.3)])
def test_equal_errors_give_ordered_posteriors(n, prior):
    estimate = np.random.default_rng(0).normal(1, 1.2, n)
    order = gm.score(gm.Estimates(estimate, 0.6), prior).stochastic_order()
    assert order.holds
    assert not order.moves.any()


def test_one_rasch_form_gives_ordered_posteriors():
    items = gm.Items({"a": np.ones(8), "b": np.linspace(-1, 1, 8)})
    answers = items.simulate(np.linspace(-3, 3, 300), rng=0)
    posterior = gm.score(gm.Responses(answers, items), stats.skewnorm(4))
    assert posterior.stochastic_order().holds
    assert len(np.unique(posterior.triple_goal())) == len(np.unique(answers.sum(axis=1)))


def test_unequal_errors_move_persons_as_the_normal_formula_says(make):
    posterior = make("density", 40)
    mean, variance = posterior.mean(), posterior.var()
    beats = stats.norm.cdf((mean[:, None] - mean) / np.sqrt(variance[:, None] + variance))
    moves = stats.rankdata(beats.sum(axis=1)) - stats.rankdata(mean)
    order = posterior.stochastic_order()
    assert not order.holds
    assert_array_equal(order.moves, moves)
    assert (order.moved, order.largest_move) == (np.count_nonzero(moves), np.abs(moves).max())
    assert order.moved > 0
