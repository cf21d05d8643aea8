"""Seeded slices of the benchmarks: a floor on accuracy, and random problems."""

import numpy as np
import pandas as pd
import pytest
from candidates import SPARSE, regret, simulated
from random_problems import draw_problem, judge
from shapes import SUITES

CASES = {case.name: case for case in SUITES["standard"] + SUITES["held-out"] + SPARSE}


@pytest.mark.parametrize(
    ("case", "rows", "replicates", "most", "needs"),
    [
        ("normal", 20, 30, 0.012, "normal"),
        ("spike and slab", 200, 8, 0.0022, "a point and a normal"),
        ("one-sided effects", 2000, 3, 0.003, "a point and a spline"),
        ("half-normal, se 0.6", 2000, 3, 0.00065, "beta"),
        ("triangular, se U(0.8, 1.5)", 2000, 3, 0.0033, "tilted beta"),
        ("contaminated normal, se 0.35", 2000, 3, 0.0004, "spline"),
    ],
)
def test_regret_is_low_and_each_candidate_is_needed_for_that(case, rows, replicates, most, needs):
    trials = list(simulated([CASES[case]], replicates, (rows,)))
    whole, without = (np.mean([regret(part, t) for t in trials]) for part in (None, needs))
    assert whole < most < without


def test_random_problems():
    results = pd.DataFrame([judge(draw_problem(seed, (3, 10, 30, 300))) for seed in range(120)])
    assert not results[["exception", "stop", "absurd SD"]].any(axis=None), results.get("error")
    assert results["persons"].mean() > 0.87
    assert results["mean"].mean() > 0.87
    assert results.query("outliers == 0")["SD"].mean() > 0.83
    assert results.query("rows == 300")["error over raw"].quantile(0.95) < 1.05
