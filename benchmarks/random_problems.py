"""Thousands of random problems with a known G, to find where the default fails.

Each draws its kind of data, size, shape, outliers, precision, rounding, weights and options. The
true values never depend on the precision, so any stop to ask about the SEs is a false one.
"""

import argparse
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats
from tables import markdown
from tqdm import tqdm

import gmodel as gm

SIZES = (3, 5, 10, 30, 100, 300, 1000, 5000)
POPULATION = 4000  # true values that stand for G
ABSURD = 5.0  # times the larger of the true SD and that of the raw estimates
Rng = np.random.Generator

#: Each has a mean near 0 and an SD near 1.
SHAPES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "normal": stats.norm.ppf,
    "skewed": lambda u: stats.gamma.ppf(u, 2) / 1.4 - 1.4,
    "heavy tails": lambda u: stats.t.ppf(u, 4) / 1.4,
    "flat": lambda u: 3.5 * (u - 0.5),
    "two peaks": lambda u: np.where(u < 0.4, -1.1, 0.7) + 0.35 * stats.norm.ppf(u * 997 % 1),
    "mostly null": lambda u: np.where(u < 0.8, 0, 2.2 * stats.norm.ppf(u * 997 % 1)),
    "ceiling": lambda u: np.minimum(1.2 * stats.norm.ppf(u), 0.8),
    "no spread": np.zeros_like,
}


@dataclass(frozen=True)
class Problem:
    """`population` stands for G, and `theta` holds the rows' own true values."""

    traits: dict[str, Any]
    population: np.ndarray
    theta: np.ndarray
    data: gm.Data
    options: dict[str, Any]


def estimates(z: np.ndarray, rows: np.ndarray, precision: np.ndarray, rng: Rng, estimated=False):
    unit, origin = 10 ** rng.uniform(-4, 4), rng.choice([0, 50])
    population, se = unit * (origin + z), unit / np.sqrt(precision)
    x = rng.normal(population[rows], se)
    if rng.random() < 0.3:  # rounded to a third of the least SE
        x = np.round(x / (step := se.min() / 3)) * step
    if not estimated:
        return population, gm.Estimates(x, se)
    df = rng.choice([2, 4, 20])
    return population, gm.Estimates(x, se * np.sqrt(rng.chisquare(df, len(se)) / df), df=df)


def means_of_a_few(z: np.ndarray, rows: np.ndarray, precision: np.ndarray, rng: Rng):
    return estimates(z, rows, precision, rng, estimated=True)


def binomial(z: np.ndarray, rows: np.ndarray, precision: np.ndarray, rng: Rng):
    centre = rng.choice([0, 1.5, -4])
    population = special.expit(centre + 0.6 * z)
    trials = np.ceil(precision / 0.36 * (2 + 2 * np.cosh(centre))).astype(int) + 1
    return population, gm.Binomial(rng.binomial(trials, population[rows]), trials)


def poisson(z: np.ndarray, rows: np.ndarray, precision: np.ndarray, rng: Rng):
    rate = 10 ** rng.uniform(-5, 2)
    population, exposure = rate * np.exp(0.4 * np.minimum(z, 10)), precision / 0.16 / rate
    return population, gm.Poisson(rng.poisson(exposure * population[rows]), exposure)


def alphas(z: np.ndarray, rows: np.ndarray, precision: np.ndarray, rng: Rng):
    population, items = 1 - 0.15 * np.exp(0.3 * np.minimum(z, 6)), 10
    persons = np.ceil(25 * precision) + 10
    ratio = rng.f(persons - 1, (persons - 1) * (items - 1))
    return population, gm.Alphas(1 - (1 - population[rows]) / ratio, persons, items)


KINDS = {
    "estimates": estimates,
    "means of a few": means_of_a_few,
    "binomial": binomial,
    "poisson": poisson,
    "alphas": alphas,
}


def draw_problem(seed: int, sizes: tuple[int, ...] = SIZES) -> Problem:
    rng = np.random.default_rng(seed)
    traits = {
        "kind": rng.choice(list(KINDS), p=[0.4, 0.15, 0.15, 0.15, 0.15]),
        "rows": rng.choice(sizes),
        "shape": rng.choice(list(SHAPES)),
        "outliers": rng.choice([0, 0.01, 0.08], p=[0.7, 0.15, 0.15]),
        "reliability": rng.choice([0.15, 0.5, 0.8, 0.98]),
        "SE spread": rng.choice([0, 0.3, 1.0]),
        "option": rng.choice(["none", "weights", "support", "groups"], p=[0.7, 0.1, 0.1, 0.1]),
    }
    z = SHAPES[traits["shape"]]((np.arange(POPULATION) + 0.5) / POPULATION)
    far = rng.choice(POPULATION, int(traits["outliers"] * POPULATION), replace=False)
    z[far] = rng.normal(rng.choice([0, 8]), 6, len(far))
    count, reliability = int(traits["rows"]), traits["reliability"]
    precision = reliability / (1 - reliability) * rng.lognormal(0, 2 * traits["SE spread"], count)
    rows = rng.integers(POPULATION, size=count)
    population, data = KINDS[traits["kind"]](z, rows, precision, rng)
    options = {
        "none": {},
        "weights": {"weights": (np.arange(count) < 3) | (rng.random(count) < 0.7)},
        "support": {"prior": gm.Spline(support=(population.min() - 1e-3 * population.std(), None))},
        "groups": {"groups": np.arange(count) % 2} if count >= 30 else {},
    }[traits["option"]]
    return Problem(traits, population, population[rows], data, options)


def judge(problem: Problem) -> dict[str, Any]:
    """What went wrong, and which 95% intervals for G and 90% intervals for persons covered."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            fit = gm.fit(problem.data, **problem.options)
            found, posterior = fit.infer(lambda g: [g.mean(), g.std()]), fit.posterior()
            (low, high), means = posterior.interval(0.9), posterior.mean()
            repr(fit)
    except Exception as error:
        stopped = "say which it is" in str(error)
        return problem.traits | {"stop": stopped, "exception": not stopped, "error": repr(error)}
    population, theta, raw = problem.population, problem.theta, problem.data.observed()
    slack = 1e-9 * np.abs(population).max()
    truth = np.array([population.mean(), population.std()])
    covered = (found.low - slack <= truth) & (truth <= found.high + slack)
    # An atom's place is estimated, so its interval may miss by a sliver that matters to nobody.
    sliver = 0.02 * np.median(np.abs(raw - theta))
    errors = [np.sum((values - theta) ** 2) for values in (means, raw)]
    return problem.traits | {
        "stop": False,
        "exception": False,
        "absurd SD": found.estimate[1] > ABSURD * max(truth[1], raw.std(), posterior.std().min()),
        "mean": covered[0],
        "SD": covered[1],
        "persons": np.mean((low - sliver <= theta) & (theta <= high + sliver)),
        "error over raw": errors[0] / (errors[1] + slack**2),
    }


def run(seed: int) -> dict[str, Any]:
    return {"seed": seed} | judge(draw_problem(seed))


def summarise(results: pd.DataFrame, by: Any) -> pd.DataFrame:
    counts = dict.fromkeys(["exception", "stop", "absurd SD"], "sum")
    means = dict.fromkeys(["mean", "SD", "persons"], "mean")
    table = results.astype(dict.fromkeys(counts | means, float)).groupby(by)
    return table.agg({"seed": "size"} | counts | means).rename(columns={"seed": "problems"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--problems", type=int, default=4000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--out", help="a CSV file for every problem's result")
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.problems)
    with ProcessPoolExecutor() as pool:
        found = tqdm(pool.map(run, seeds, chunksize=10), total=len(seeds), disable=None)
        results = pd.DataFrame(list(found))
    if args.out:
        results.to_csv(args.out, index=False)
    for by in np.full(len(results), "all"), "kind", "rows", "shape", "outliers", "option":
        table = summarise(results, by).map(lambda value: f"{round(value, 3):g}")
        print(markdown([table.index.name or "", *table], table.itertuples()), end="\n\n")
    if "error" in results:
        print(results.dropna(subset="error")[["seed", "error"]].to_string(index=False))


if __name__ == "__main__":
    main()
