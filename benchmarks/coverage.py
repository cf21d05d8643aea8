"""Coverage of the default's intervals, and its error with few persons, by simulation.

Intervals for G's CDF are judged at the true 5th, 10th, 20th, ..., 90th and 95th percentiles.
"""

import argparse

import numpy as np
from scipy.optimize import brentq
from shapes import SUITES, Case, real_cases, simulate
from tables import markdown
from tqdm import tqdm

import gmodel as gm

LEVELS = np.array([0.05, *np.arange(1, 10) / 10, 0.95])
PERSON_REPLICATES = {10: 100, 30: 50, 200: 40, 2000: 20}
CDF_SIZES = (200, 2000)
FIRST_SEED = 1000  # apart from the accuracy suite's samples


def coverage(case: Case, n: int, replicates: int) -> tuple[float, float]:
    """The share of persons inside their 90% intervals, and of G's CDF inside its 95% ones."""
    cuts = [brentq(lambda t, q=q: case.shape.cdf(t) - q, -50, 50) for q in LEVELS]
    persons, cdf = [], []
    for replicate in range(replicates):
        sample = simulate(case, n, FIRST_SEED + replicate)
        fit = gm.fit(gm.Estimates(sample.estimate, sample.se))
        low, high = fit.posterior().interval(0.9)
        persons.append(np.mean((low <= sample.theta) & (sample.theta <= high)))
        if case.shape.continuous and n in CDF_SIZES:
            band = fit.band("cdf", at=cuts, simultaneous=False)
            cdf.append(np.mean((band.low <= LEVELS) & (band.high >= LEVELS)))
    return np.mean(persons), np.mean(cdf) if cdf else np.nan


def error_beside_reml(n: int, replicates: int) -> float:
    """The default's squared error over a REML normal prior's, when G is normal."""
    errors = np.zeros(2)
    for replicate in range(replicates):
        sample = simulate(SUITES["standard"][0], n, FIRST_SEED + replicate)
        data = gm.Estimates(sample.estimate, sample.se)
        fits = gm.fit(data), gm.fit(data, prior=gm.Gaussian("reml"))
        errors += [np.sum((fit.posterior().mean() - sample.theta) ** 2) for fit in fits]
    return errors[0] / errors[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--suite", choices=SUITES, default="standard")
    parser.add_argument("--effort", type=float, default=1, help="a factor on the replicates")
    parser.add_argument("--populations", help="a CSV file of real ones, in place of a suite")
    options = parser.parse_args()
    cases = real_cases(options.populations) if options.populations else SUITES[options.suite]
    sizes = {n: int(count * options.effort) for n, count in PERSON_REPLICATES.items()}
    results = np.array(
        [[coverage(case, *size) for size in sizes.items()] for case in tqdm(cases, disable=None)]
    )
    table = np.hstack([results[:, :, 0], results[:, np.isin(list(sizes), CDF_SIZES), 1]])
    average = table[[case.shape.continuous for case in cases]].mean(axis=0)
    names = [*(case.name for case in cases), "average of the continuous shapes"]
    header = ["G", *(f"Persons, N = {n:,}" for n in sizes), *(f"CDF, N = {n:,}" for n in CDF_SIZES)]
    rows = [
        (name, *("" if np.isnan(value) else f"{value:.1%}" for value in values))
        for name, values in zip(names, [*table, average], strict=True)
    ]
    print(markdown(header, rows), end="\n\n")
    if cases is SUITES["standard"]:
        ratios = [(n, f"{error_beside_reml(n, 2 * sizes[10]):.3f}") for n in (10, 20, 50)]
        print(markdown(["N", "Squared error over REML's"], ratios))


if __name__ == "__main__":
    main()
