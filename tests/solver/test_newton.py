from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmodel.errors import ConvergenceError
from gmodel.solver.newton import confirm, minimise
from gmodel.solver.objective import Linear, LogLinear, Penalty
from gmodel.solver.subproblem import InfeasibleError, Subproblem

GRID = np.linspace(-3, 3, 40)
BASIS = np.cos(np.outer(GRID + 3, np.arange(1, 7)) * np.pi / 6)
START, RIDGE = np.zeros(6), Penalty(np.full(6, 0.5))


def objective(seed):
    x = np.random.default_rng(seed).normal(0.3, 1.2, 200)
    return LogLinear(np.exp(-((x[:, None] - GRID) ** 2)), np.ones(200), BASIS)


def decreasing(point):
    rises = np.diff(BASIS, axis=0)
    return Linear(rises, -rises @ point, rises[:0], np.empty(0))


@dataclass
class Distance:
    goal: np.ndarray

    def value(self, point):
        return (point - self.goal) @ (point - self.goal) / 2

    def expand(self, point):
        return self.value(point), point - self.goal, np.eye(len(point))


class OnTheSphere:
    def __call__(self, point):
        return Linear(np.empty((0, 3)), np.empty(0), 2 * point[None], np.array([1 - point @ point]))

    def curvature(self, point, multipliers):
        return 2 * multipliers[0] * np.eye(3)


@pytest.mark.parametrize("constraints", [None, decreasing])
@pytest.mark.parametrize("penalty", [RIDGE, Penalty(norm=1.0)], ids=["ridge", "norm"])
def test_the_shortcut_and_cvxpy_reach_one_optimum(penalty, constraints):
    quick, full = (
        minimise(objective(0), START, penalty, constraints, shortcut=shortcut, tolerance=1e-7)
        for shortcut in (True, False)
    )
    assert quick.value == pytest.approx(full.value, abs=1e-5)
    np.testing.assert_allclose(quick.point, full.point, atol=2e-3)
    confirm([quick])


@given(st.integers(0, 10**6))
def test_a_projection_is_cvxpys_step_with_its_multipliers(seed):
    rng = np.random.default_rng(seed)
    root, inside = rng.normal(size=(5, 9)), rng.normal(size=5)
    model = Subproblem.around(np.zeros(5), rng.normal(0, 9, 5), root @ root.T, 0)
    rows, level = rng.normal(size=(12, 5)), rng.normal(size=(2, 5))
    linear = Linear(rows, rows @ inside + rng.random(12), level, level @ inside)
    for quick, full in zip(model.projection(linear), model.solve(linear), strict=True):
        np.testing.assert_allclose(quick, full, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("shortcut", [True, False])
def test_a_curved_constraint_is_followed_in_few_steps(shortcut):
    goal, start = Distance(np.array([30.0, 40, 0])), np.array([0, 0.6, 0.8])
    found = minimise(goal, start, Penalty(), OnTheSphere(), shortcut=shortcut, max_steps=15)
    np.testing.assert_allclose(found.point, [0.6, 0.8, 0], atol=1e-3)


def test_threads_that_share_a_compiled_problem_get_their_own_answers():
    def solve(seed):
        return minimise(objective(seed), START, RIDGE, decreasing, shortcut=False).point

    alone = [solve(seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(solve, range(8))), alone, atol=1e-12)


@pytest.mark.parametrize("constraints", [None, decreasing])
def test_a_search_that_did_not_converge_raises(constraints):
    with pytest.raises(ConvergenceError):
        minimise(objective(0), START, RIDGE, constraints, max_steps=1)
    with pytest.raises(ConvergenceError):
        minimise(replace(objective(0), weights=np.full(200, np.nan)), START, RIDGE, constraints)
    early = minimise(objective(0), START, RIDGE, constraints, tolerance=np.inf)
    with pytest.raises(ConvergenceError, match="short of its optimum"):
        confirm([early])


def test_contradictory_constraints_raise():
    def contradictory(point):
        rows = np.array([[1.0, 0, 0, 0, 0, 0], [-1, 0, 0, 0, 0, 0]])
        return Linear(rows, -1 - rows @ point, rows[:0], np.empty(0))

    with pytest.raises(InfeasibleError):
        minimise(objective(0), START, RIDGE, contradictory)
