"""Whether each estimator wins on its own loss, how the checks behave, and what it all costs.

python benchmarks/ensembles.py [losses] [checks] [speed] [--replicates N]
"""

import argparse
import time
from collections import defaultdict

import numpy as np
from scipy import stats
from shapes import SE_SPREADS, SHAPES, Case, simulate
from tables import markdown

import gmodel as gm

CASES = [
    Case(f"{shape}, se {se}", SHAPES[shape], SE_SPREADS[se])
    for shape in ("normal", "gamma", "bimodal", "t5")
    for se in ("U(0.3, 0.8)", "log-uniform(0.1, 2)")
]


def losses(replicates: int) -> None:
    for n in 200, 2000:
        scores, coverage, ratio = defaultdict(list), defaultdict(list), defaultdict(list)
        for case in CASES:
            for replicate in range(replicates):
                theta, estimate, se = simulate(case, n, replicate)
                posterior = gm.fit(gm.Estimates(estimate, se)).posterior()
                ranks, true_ranks = posterior.rank_columns(0.9), stats.rankdata(theta)
                estimators = {
                    "raw estimates": estimate,
                    "posterior means": posterior.mean(),
                    "constrained": posterior.constrained(),
                    "triple-goal": posterior.triple_goal(),
                }
                for name, values in estimators.items():
                    scores[name].append(
                        [
                            np.mean((values - theta) ** 2),
                            stats.wasserstein_distance(values, theta),
                            np.mean((stats.rankdata(values) - true_ranks) ** 2),
                            values.std() / theta.std(),
                        ]
                    )
                rank_error = np.mean((ranks["expected"] - true_ranks) ** 2)
                scores["expected ranks"].append([np.nan, np.nan, rank_error, np.nan])
                covered = (ranks["low"] <= true_ranks) & (true_ranks <= ranks["high"])
                coverage[case.name].append(covered.mean())
                ratio[case.name].append(scores["constrained"][-1][-1])

        rows = []
        for name, values in scores.items():
            squared, distance, rank_error, spread = np.mean(values, axis=0)
            figures = squared, distance, np.sqrt(rank_error) / n, spread
            rows.append([name, *("" if np.isnan(v) else f"{v:.3f}" for v in figures)])
        header = [f"N = {n:,}", "Squared error", "W1", "RMS rank error / N", "SD / true SD"]
        print(markdown(header, rows))
        for label, by_case in ("90% rank intervals cover", coverage), ("Constrained SD", ratio):
            means = np.mean(list(by_case.values()), axis=1)
            print(f"{label}: {means.mean():.1%} ({means.min():.1%} to {means.max():.1%} by case)")
        print(flush=True)


def checks(replicates: int) -> None:
    """How often the predictive check fails, by the mean square of the stated SEs."""
    rows, cases = [], CASES[::2]
    for n in 100, 1000:
        failures = defaultdict(list)
        for case in cases:
            for replicate in range(replicates):
                _, estimate, se = simulate(case, n, replicate)
                whole = estimate.var() / np.mean(se**2)
                factors = {"right": 1, "SEs x 1.5": 1.5}
                factors |= {f"{share} x variance": np.sqrt(share * whole) for share in (1.1, 1.5)}
                for name, factor in factors.items():
                    fit = gm.fit(estimate, factor * se, precision_dependence=False)
                    check = fit.predictive_check(replicates=400, rng=replicate)
                    failures[name].append(not check.passed)
        rows.append([f"{n:,}", *(f"{np.mean(failed):.0%}" for failed in failures.values())])
    print(markdown(["N", *failures], rows), end="\n\n", flush=True)


def speed(replicates: int) -> None:
    """CPU seconds for a million persons."""
    rng, n = np.random.default_rng(0), 10**6
    theta, covariate = SHAPES["bimodal"].rvs(n, rng=rng), rng.normal(size=n)
    usual = rng.uniform(0.3, 0.8, n)
    designs = {
        "SEs 0.3 to 0.8": (usual, None),
        "with a covariate": (usual, covariate),
        "SEs 0.001 to 10": (10 ** rng.uniform(-3, 1, n), None),
    }
    jobs = {
        "intervals": gm.Posterior.interval,
        "ranks": gm.Posterior.rank_columns,
        "triple-goal": gm.Posterior.triple_goal,
        "one plausible value": gm.Posterior.plausible_values,
        "chance of top 10%": lambda posterior: posterior.chance_of_top(share=0.1),
    }
    rows = []
    gm.fit(covariate[:100], 1)  # so that imports are not timed
    for name, (se, location) in designs.items():
        data = gm.Estimates(rng.normal(theta + (0 if location is None else location), se), se)
        seconds, posterior = _timed(_fit_and_means, data, location)
        times = [seconds, *(_timed(job, posterior)[0] for job in jobs.values())]
        rows.append([name, *(f"{value:.2f}" for value in times)])
    print(markdown(["Data", "fit and means", *jobs], rows), end="\n\n", flush=True)


def _fit_and_means(data: gm.Data, location: np.ndarray | None) -> gm.Posterior:
    posterior = gm.fit(data, location=location).posterior()
    posterior.mean()
    return posterior


def _timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


if __name__ == "__main__":
    parts = {part.__name__: part for part in (losses, checks, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--replicates", type=int, default=10, help="for each case")
    options = parser.parse_args()
    for chosen in options.parts or parts:
        parts[chosen](options.replicates)
