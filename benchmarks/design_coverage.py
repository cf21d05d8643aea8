"""Coverage of 95% intervals under sampling designs."""

import argparse

import numpy as np
from scipy import stats
from tables import markdown, markdown_row

import gmodel as gm

CUTS = np.array([-1.0, 0.0, 1.0])
ICC = 0.25


def noisy(theta, rng):
    se = rng.uniform(0.3, 0.8, len(theta))
    return gm.Estimates(theta + se * rng.standard_normal(len(theta)), se)


def landmarks(g):
    return [g.mean(), g.std(), *g.cdf(CUTS)]


def clustered(sizes, rng, icc=ICC):
    """Standard normal true values, of whose variance `icc` is between clusters."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    between = np.sqrt(icc) * rng.standard_normal(len(sizes))[labels]
    return noisy(between + np.sqrt(1 - icc) * rng.standard_normal(len(labels)), rng), labels


def oversampled(rng, size=2000):
    """High true values are up to six times as likely to be drawn."""
    theta = rng.standard_normal(size)
    chance = 0.15 + 0.75 * stats.norm.cdf(1.5 * theta)
    drawn = rng.random(size) < chance
    return noisy(theta[drawn], rng), {"sampling_weights": 1 / chance[drawn]}


def by_cluster(sizes, icc=ICC):
    def design(rng):
        data, labels = clustered(sizes, rng, icc)
        return data, {"clusters": labels}

    return design


def jackknifed(rng):
    data, labels = clustered([25] * 40, rng)
    return data, {"replicate_weights": (labels[:, None] != np.arange(40)) * 40 / 39}


DESIGNS = {
    "informative weights": oversampled,
    "40 clusters of 25": by_cluster([25] * 40),
    "30 clusters of 5 to 150": by_cluster(np.geomspace(5, 150, 30).astype(int)),
    "10 clusters of 100": by_cluster([100] * 10),
    "5 clusters of 100": by_cluster([100] * 5),
    "40 clusters that do not differ": by_cluster([25] * 40, icc=0),
    "40 jackknife replicates": jackknifed,
}


def covers(found, truth):
    return (found.low <= truth) & (truth <= found.high)


def show(name, *shares):
    print(markdown_row([name, *(f"{share:.0%}" for share in shares)]), flush=True)


def survey(replicates, rng):
    truth = landmarks(stats.norm())
    print(markdown(["Design", "Mean", "SD", "CDF", "Mean, design ignored"]))
    cases = [(name, design, gm.Spline()) for name, design in DESIGNS.items()]
    for family in gm.Gaussian(), gm.Efron(c0=0.1):
        cases.append((f"40 clusters of 25, {type(family).__name__}", cases[1][1], family))
    for name, design, family in cases:
        hits = []
        for _ in range(replicates):
            data, options = design(rng)
            found = gm.fit(data, prior=family, **options).infer(landmarks)
            error = data.estimate.std(ddof=1) / np.sqrt(len(data))
            hits.append([*covers(found, truth), abs(data.estimate.mean()) < 1.96 * error])
        share = np.mean(hits, axis=0)
        show(name, share[0], share[1], share[2:5].mean(), share[5])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    survey(parser.parse_args().replicates, np.random.default_rng(1))
