"""What each part of the default prior is worth: how much the regret rises without it.

Real populations are read from a CSV file with the columns population, value and count. Each serves
as G, after a blur that hides its rounding, and the noise is simulated.
"""

import argparse
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import softmax
from shapes import SIZES, SUITES, Case, Shape, simulate
from tables import markdown

import gmodel as gm
from gmodel.priors.spline import average

#: A cell's name, estimates, SEs and the posterior means under the true G.
Trial = tuple[str, np.ndarray, np.ndarray, np.ndarray]

SLABS = {
    "two-sided effects": (0.2, stats.norm()),
    "one-sided effects": (0.2, stats.gamma(2)),
    "rare effects": (0.05, stats.t(4)),
    "no effects to speak of": (0.002, stats.norm(0, 1)),
}
SPARSE = [
    Case(name, Shape((1 - share, 0.0), (share, slab)), lambda rng, n: rng.uniform(0.5, 1.2, n))
    for name, (share, slab) in SLABS.items()
]
CONSTANTS = {"tempering": ("TEMPERING", 1.0), "lower odds on shape in few rows": ("FEW_PERSONS", 0)}
PARTS = [*average.PRIOR_ODDS, *CONSTANTS]


def without(part: str | None) -> AbstractContextManager:
    if part in CONSTANTS:
        return patch.object(average, *CONSTANTS[part])
    return nullcontext() if part is None else patch.dict(average.PRIOR_ODDS, {part: 1e-300})


def simulated(
    cases: list[Case], replicates: int, sizes: tuple[int, ...] = SIZES
) -> Iterator[Trial]:
    for case in cases:
        for n in sizes:
            for _, x, se in (simulate(case, n, replicate) for replicate in range(replicates)):
                yield f"{case.name} {n}", x, se, case.shape.posterior_mean(x, se)


def real(path: str, replicates: int) -> Iterator[Trial]:
    rng = np.random.default_rng(0)
    for name, table in pd.read_csv(path).groupby("population"):
        mass = table["count"].to_numpy() / table["count"].sum()
        values = table["value"].to_numpy() - mass @ table["value"]
        values /= np.sqrt(mass @ values**2)
        blur = max(np.median(np.diff(np.sort(values))) / 2, 0.05)
        for n in SIZES * replicates:
            se = rng.choice([0.35, 0.55, 0.9]) * rng.lognormal(0, 0.3, n)
            x = rng.normal(rng.normal(rng.choice(values, n, p=mass), blur), se)
            variance, distance = blur**2 + se[:, None] ** 2, x[:, None] - values
            chances = softmax(np.log(mass) - distance**2 / variance / 2, axis=1)
            yield f"{name} {n}", x, se, np.vecdot(chances, values + distance * blur**2 / variance)


def regret(part: str | None, trial: Trial) -> float:
    _, x, se, oracle = trial
    with without(part):
        fit = gm.fit(x, se, precision_dependence=False)
    return np.mean((fit.posterior().mean() - oracle) ** 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--populations", help="a CSV file of real populations")
    parser.add_argument("--replicates", type=int, default=10)
    args = parser.parse_args()
    suites = {"real": real(args.populations, args.replicates)} if args.populations else {}
    suites["sparse"] = simulated(SPARSE, args.replicates)
    suites["held-out"] = simulated(SUITES["held-out"], args.replicates)
    suites["held-out, N = 20"] = simulated(SUITES["held-out"], 3 * args.replicates, (20,))
    rises = {}
    with ProcessPoolExecutor() as pool:
        for suite, trials in ((suite, list(trials)) for suite, trials in suites.items()):
            regrets = {p: list(pool.map(partial(regret, p), trials)) for p in [None, *PARTS]}
            cells = np.log(pd.DataFrame(regrets).groupby(np.array([t[0] for t in trials])).mean())
            rises[suite] = np.expm1(cells.iloc[:, 1:].mean() - cells.iloc[:, 0].mean())
    table = pd.DataFrame(rises).map("{:+.0%}".format)
    print(markdown(["Without", *table], table.itertuples()))


if __name__ == "__main__":
    main()
