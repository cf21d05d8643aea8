"""The share of true reliabilities below 0.70, from simulated alphas of small studies.

Each study has 15 to 60 persons and 4 to 20 parallel normal items, and its alpha is computed from
the item scores. Errors are in percentage points, and the target for the bias is 2.

    python benchmarks/reliability.py [--replicates 40]
"""

import argparse

import numpy as np
from scipy import stats
from tables import markdown, markdown_row

import gmodel as gm

POPULATIONS = {
    "beta(16, 4)": stats.beta(16, 4),
    "beta(30, 10)": stats.beta(30, 10),
    "beta(6, 2)": stats.beta(6, 2),
    "uniform(0.6, 0.95)": stats.uniform(0.6, 0.35),
}


def studies(reliability, rng):
    """Alphas, and their normal-theory standard errors."""
    n, n_items = rng.integers(15, 61, len(reliability)), rng.integers(4, 21, len(reliability))
    alpha = np.empty(len(n))
    for study, (rho, persons, k) in enumerate(zip(reliability, n, n_items, strict=True)):
        common = np.sqrt(rho / (k * (1 - rho))) * rng.normal(size=(persons, 1))
        items = common + rng.normal(size=(persons, k))
        alpha[study] = k / (k - 1) * (1 - items.var(axis=0).sum() / items.sum(axis=1).var())
    se = (1 - alpha) * np.sqrt(2 * n_items / ((n_items - 1) * (n - 2)))
    return gm.Alphas(alpha, n, n_items), gm.Reliabilities(alpha, se)


def replicate(population, count, rng):
    alphas, with_se = studies(population.rvs(count, random_state=rng), rng)
    truth = population.cdf(0.7)
    found = gm.fit(alphas).infer(lambda g: g.cdf(0.7))
    shares = np.mean(alphas.alpha < 0.7), found.estimate, gm.fit(with_se).prior.cdf(0.7)
    return 100 * np.append(np.array(shares) - truth, found.low <= truth <= found.high)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=40)
    replicates, rng = parser.parse_args().replicates, np.random.default_rng(1)
    print(
        markdown(
            [
                "True reliabilities",
                "Share below 0.70",
                "Studies",
                "Bias: observed",
                "`Alphas`",
                "`Reliabilities`",
                "RMS error: `Alphas`",
                "Coverage of 95%",
            ]
        )
    )
    for name, population in POPULATIONS.items():
        for count in 100, 1000:
            runs = np.array([replicate(population, count, rng) for _ in range(replicates)])
            *biases, coverage = runs.mean(axis=0)
            cells = [*map("{:+.1f}".format, biases), f"{np.sqrt(np.mean(runs[:, 1] ** 2)):.1f}"]
            row = [name, f"{population.cdf(0.7):.1%}", count, *cells, f"{coverage:.0f}%"]
            print(markdown_row(row), flush=True)
