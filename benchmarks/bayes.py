"""The default fit, its sampled version, the Dirichlet process mixture and the NPMLE, side by side.

Errors are those of accuracy.py. Coverage is that of 95% intervals: for G's mean, its SD and its
CDF at three points, and for each person's true value. Times are CPU seconds for one fit.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from accuracy import geometric_means, wasserstein_from
from shapes import SIZES, STANDARD, Case, Sample, simulate
from tables import markdown
from tqdm import tqdm

import gmodel as gm

METHODS: dict[str, Callable[[gm.Data], gm.Fit]] = {
    "default": gm.fit,
    "sampled": lambda data: gm.fit(data).sample(rng=0, progress=False),
    "DirichletProcess": lambda data: gm.fit(data, prior=gm.DirichletProcess(progress=False), rng=0),
    "NPMLE": lambda data: gm.fit(data, prior=gm.NPMLE()),
}
CUTS = np.array([-1.0, 0.5, 1.5])
COVERED = ["mean", "SD", "CDF", "persons"]


def judge(method: Callable[[gm.Data], gm.Fit], case: Case, sample: Sample) -> dict[str, float]:
    start = time.process_time()
    fit = method(gm.Estimates(sample.estimate, sample.se))
    seconds = time.process_time() - start

    truth, posterior = case.shape, fit.posterior()
    found = fit.infer(lambda g: [g.mean(), g.std(), *g.cdf(CUTS)])
    target = np.array([truth.mean, truth.sd, *truth.cdf(CUTS)])
    covered = (found.low <= target) & (target <= found.high)
    inside = (target[2:] > 0) & (target[2:] < 1)  # no interval from a density reaches 0 or 1
    low, high = posterior.interval(0.95)
    oracle = truth.posterior_mean(sample.estimate, sample.se)
    return {
        "w1": wasserstein_from(truth)(fit.prior.cdf),
        "regret": np.mean((posterior.mean() - oracle) ** 2),
        "mean": covered[0],
        "SD": covered[1],
        "CDF": covered[2:][inside].mean(),
        "persons": np.mean((low <= sample.theta) & (sample.theta <= high)),
        "SD width": found.high[1] - found.low[1],
        "CDF width": np.mean((found.high - found.low)[2:][inside]),
        "seconds": seconds,
        "ess": fit.chains().ess["SD"] if "chains" in fit.details else np.nan,
    }


def compare(replicates: int) -> pd.DataFrame:
    """A row for each case, N, replicate and method."""
    for method in METHODS.values():  # so that no time includes an import
        method(gm.Estimates(*simulate(STANDARD["normal"], 100, 0)[1:]))
    runs = [(c, n, r) for r in range(replicates) for c in STANDARD.values() for n in SIZES]
    return pd.DataFrame(
        {"case": case.name, "n": n, "replicate": replicate, "method": name}
        | judge(method, case, simulate(case, n, replicate))
        for case, n, replicate in tqdm(runs, disable=None, leave=False)
        for name, method in METHODS.items()
    )


def report(results: pd.DataFrame) -> str:
    continuous = results["case"].map(lambda name: STANDARD[name].shape.continuous)
    tables = []
    for title, part in (
        ("G has a density", results[continuous]),
        ("G has atoms", results[~continuous]),
    ):
        coverage = part.groupby("method")[[*COVERED, "SD width"]].mean()
        rows = [
            (
                name,
                f"{w1:.3f}",
                f"{1000 * regret:.2f}",
                *(f"{share:.0%}" for share in coverage.loc[name, COVERED]),
                f"{coverage.loc[name, 'SD width']:.3f}",
            )
            for name, w1, regret in geometric_means(part).itertuples()
        ]
        header = [title, "W1", "Regret × 1000", *COVERED, "Width for SD"]
        tables.append(markdown(header, rows))

    times = results.groupby(["method", "n"], sort=False)["seconds"].agg(["median", "max"])
    rows = [
        (name, *("{:.2g} ({:.2g})".format(*times.loc[name, n]) for n in SIZES)) for name in METHODS
    ]
    tables.append(markdown(["Median (longest) seconds", *(f"N = {n:,}" for n in SIZES)], rows))
    ess = results.query("method == 'sampled' and n == 2000")["ess"].min()
    return "\n\n".join([*tables, f"Fewest effective draws of SD(G), sampled, N = 2,000: {ess:.0f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=2)
    parser.add_argument("--out", help="a CSV file for every fit's results")
    options = parser.parse_args()
    results = compare(options.replicates)
    if options.out:
        results.to_csv(options.out, index=False)
    print(report(results))


if __name__ == "__main__":
    main()
