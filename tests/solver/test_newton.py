from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gmodel as gm
from gmodel.errors import ConvergenceError
from gmodel.solver.convex import Expansion, InfeasibleError, solve_problem, solve_step
from gmodel.solver.newton import finish, minimise, minimise_within
from gmodel.solver.objective import LinearConstraints, LogLinear, Penalty
from gmodel.solver.step import inverse_root, projected_step

GRID = np.linspace(-3, 3, 40)
BASIS = np.cos(np.outer(GRID + 3, np.arange(1, 7)) * np.pi / 6)
START, RIDGE = np.zeros(6), Penalty(np.full(6, 0.5))


def objective(seed):
    x = np.random.default_rng(seed).normal(0.3, 1.2, 200)
    return LogLinear(np.exp(-((x[:, None] - GRID) ** 2)), np.ones(200), BASIS)


def decreasing(point):
    rises = np.diff(BASIS, axis=0)
    return LinearConstraints(rises, -rises @ point, rises[:0], np.empty(0))


@dataclass
class Distance:
    goal: np.ndarray

    def value(self, point):
        return (point - self.goal) @ (point - self.goal) / 2

    def expand(self, point):
        return self.value(point), point - self.goal, np.eye(len(point))


class OnTheSphere:
    def __call__(self, point):
        return LinearConstraints(
            np.empty((0, 3)), np.empty(0), 2 * point[None], np.array([1 - point @ point])
        )

    def curvature(self, point, multipliers):
        return 2 * multipliers[0] * np.eye(3)


@pytest.mark.parametrize("constraints", [None, decreasing])
def test_a_search_and_cvxpy_reach_one_optimum(constraints):
    quick, full = (
        minimise_within(objective(0), START, RIDGE, constraints, is_search=search, tolerance=1e-7)
        for search in (True, False)
    )
    assert quick.value == pytest.approx(full.value, abs=1e-5)
    np.testing.assert_allclose(quick.point, full.point, atol=2e-3)


@pytest.mark.parametrize("norm", [0.5, 2.0, 4.9, 5.1, 20.0])
def test_efrons_penalty_gives_the_soft_threshold(norm):
    goal = np.array([3.0, 4, 0])
    found = minimise_within(Distance(goal), np.zeros(3), Penalty(norm=norm), tolerance=1e-7)
    np.testing.assert_allclose(found.point, max(1 - norm / 5, 0) * goal, atol=1e-6)


def test_a_finished_fit_is_at_cvxpys_point_which_is_nearer_the_optimum():
    searches = [minimise(objective(seed), START, RIDGE) for seed in range(3)]
    small = Penalty(np.ones(2), np.ones(2))
    searches.insert(1, minimise(Distance(np.array([3.0, 5])), np.zeros(2), small))
    first, exact, *_ = finished = finish(searches)
    np.testing.assert_allclose(exact.point, [2, 3], atol=1e-7)
    slopes = [objective(0).expand(o.point)[1] + 0.5 * o.point for o in (searches[0], first)]
    assert np.abs(slopes[1]).max() < 0.05 * np.abs(slopes[0]).max()
    assert [len(o.point) for o in finished] == [6, 2, 6, 6]


@given(st.integers(0, 10**6))
def test_a_projection_is_cvxpys_step_with_its_multipliers(seed):
    rng = np.random.default_rng(seed)
    root, inside, gradient = rng.normal(size=(5, 9)), rng.normal(size=5), rng.normal(0, 9, 5)
    rows, level = rng.normal(size=(12, 5)), rng.normal(size=(2, 5))
    linear = LinearConstraints(rows, rows @ inside + rng.random(12), level, level @ inside)
    quick = projected_step(inverse_root(root @ root.T + np.eye(5)), gradient, linear)
    full = solve_step(Expansion(np.zeros(5), gradient, root @ root.T, Penalty(np.ones(5))), linear)
    for ours, theirs in zip(quick, full, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("search", [True, False])
def test_a_curved_constraint_is_followed_in_few_steps(search):
    goal, start = Distance(np.array([30.0, 40, 0])), np.array([0, 0.6, 0.8])
    found = minimise_within(goal, start, Penalty(), OnTheSphere(), is_search=search, max_steps=15)
    np.testing.assert_allclose(found.point, [0.6, 0.8, 0], atol=1e-3)


def test_threads_that_share_a_compiled_problem_get_their_own_answers():
    def solve(seed):
        return minimise_within(objective(seed), START, RIDGE, decreasing).point

    alone = [solve(seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(solve, range(8))), alone, atol=1e-12)


@pytest.mark.parametrize("solve", [minimise, minimise_within])
def test_a_search_that_did_not_converge_raises(solve):
    with pytest.raises(ConvergenceError):
        solve(objective(0), START, RIDGE, max_steps=1)
    with pytest.raises(ConvergenceError):
        solve(replace(objective(0), weights=np.full(200, np.nan)), START, RIDGE)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_only_an_optimal_status_counts_as_solved():
    x = cp.Variable(3)
    with pytest.raises(ConvergenceError, match="user_limit"):
        solve_problem(cp.Problem(cp.Minimize(cp.norm(x - 1) + cp.sum(x**2)), [x >= 2]), max_iter=1)
    with pytest.raises(ConvergenceError, match="unbounded"):
        solve_problem(cp.Problem(cp.Minimize(cp.sum(x)), [x <= 2]))


@pytest.mark.parametrize("family", [gm.Spline(), gm.Efron(), gm.Spline(1.0, log_concave=True)])
def test_the_reported_prior_is_cvxpys_answer(family, monkeypatch):
    x = np.random.default_rng(0).normal(size=100)
    before = gm.fit(x, 0.5, prior=family).prior.mean()

    def nudged(problem, **settings):
        solve_problem(problem, **settings)
        for variable in problem.variables():
            variable.value = variable.value + 1e-6 * (np.arange(variable.size) == 0)

    monkeypatch.setattr("gmodel.solver.convex.solve_problem", nudged)
    assert 1e-10 < abs(gm.fit(x, 0.5, prior=family).prior.mean() - before) < 1e-3


def test_contradictory_constraints_raise():
    def contradictory(point):
        rows = np.array([[1.0, 0, 0, 0, 0, 0], [-1, 0, 0, 0, 0, 0]])
        return LinearConstraints(rows, -1 - rows @ point, rows[:0], np.empty(0))

    with pytest.raises(InfeasibleError):
        minimise_within(objective(0), START, RIDGE, contradictory)
