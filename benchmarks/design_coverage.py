"""Coverage of intervals under sampling designs, under shape constraints, and of bounds.

python benchmarks/design_coverage.py {survey,shape,bounds,speed} [--replicates 200]
"""

import argparse
import time

import numpy as np
from scipy import stats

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
    print(f"| {name} | " + " | ".join(f"{share:.0%}" for share in shares) + " |", flush=True)


def survey(replicates, rng):
    truth = landmarks(stats.norm())
    print("| Design | Mean | SD | CDF | Mean, design ignored |")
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


SHAPES = {
    "exponential, decreasing": (stats.expon(), {"support": (0, None), "monotone": "decreasing"}),
    "gamma(3), log-concave": (stats.gamma(3, scale=0.6), {"log_concave": True}),
    "t(5), unimodal and symmetric": (stats.t(5), {"unimodal": True, "symmetric_about": 0}),
    "uniform, bounded": (stats.uniform(-2, 4), {"support": (-2, 2)}),
}


def shape(replicates, rng):
    print("| G and constraint | CDF coverage | CDF error, as a share of the default's |")
    for name, (truth, options) in SHAPES.items():
        levels = np.array([0.1, 0.3, 0.7, 0.9])
        cuts, hits, errors = truth.ppf(levels), [], []
        for _ in range(replicates):
            data = noisy(truth.rvs(500, random_state=rng), rng)
            found = gm.fit(data, prior=gm.Spline(**options)).band("cdf", at=cuts)
            hits.append(covers(found, levels))
            errors.append([found.estimate - levels, gm.fit(data).prior.cdf(cuts) - levels])
        constrained, default = np.sqrt(np.mean(np.square(errors), axis=(0, 2)))
        show(name, np.mean(hits), constrained / default)


def three_points(rng, size, points):
    return rng.choice(points, size, p=[0.3, 0.5, 0.2])


def bounds(replicates, rng, size=2000):
    """G is three points, and the cut lies on the middle one: the hardest case for a smooth fit."""
    cases = {
        "estimates, unequal SEs": ([-1, 0, 2], lambda t: noisy(t, rng), gm.Estimates([1.0], 0.5)),
        "binomial, 5 to 40 trials": (
            [0.2, 0.5, 0.8],
            lambda t: gm.Binomial(rng.binomial(n := rng.integers(5, 41, len(t)), t), n),
            gm.Binomial([7], 10),
        ),
        "Poisson, exposures 0.5 to 2": (
            [1, 3, 8],
            lambda t: gm.Poisson(rng.poisson((e := rng.uniform(0.5, 2, len(t))) * t), e),
            gm.Poisson([4]),
        ),
    }
    print("| Data | Share: coverage | width | Posterior mean: coverage | width |")
    for name, (points, observe, row) in cases.items():
        joint = np.exp(row.log_likelihood(row.link.work(np.array(points))))[0] * [0.3, 0.5, 0.2]
        results = []
        for _ in range(replicates):
            data = observe(three_points(rng, size, points))
            fit = gm.fit(data, prior=gm.Gaussian())
            share, mean = fit.bounds(below=points[1]), fit.bounds(posterior_mean=row)
            results.append([covers(share, 0.8), share.high - share.low])
            results[-1] += [
                covers(mean, joint @ points / joint.sum())[0],
                (mean.high - mean.low)[0],
            ]
        print("| {} | {:.0%} | {:.2f} | {:.0%} | {:.2f} |".format(name, *np.mean(results, axis=0)))


def speed(replicates, rng):
    def features(size):
        data, labels = clustered([25] * (size // 25), rng)
        weights, fit = rng.lognormal(0, 0.5, size), gm.fit(data)
        jackknife = weights[:, None] * (labels[:, None] % 20 != np.arange(20))
        return {
            "default fit": lambda: gm.fit(data),
            "infer": lambda: fit.infer(landmarks),
            "simultaneous band": lambda: fit.band(simultaneous=True),
            "bootstrap by person, 10 refits": lambda: fit.bootstrap("person", 10, rng=0),
            "parametric bootstrap, 10 refits": lambda: fit.bootstrap("parametric", 10, rng=0),
            "bootstrap by cluster, 10 refits": lambda: fit.bootstrap(None, 10, clusters=labels),
            "bounds on a share": lambda: fit.bounds(below=0),
            "sampling weights": lambda: gm.fit(data, sampling_weights=weights),
            "weights and clusters": lambda: gm.fit(data, sampling_weights=weights, clusters=labels),
            "20 replicate weights": lambda: gm.fit(
                data, sampling_weights=weights, replicate_weights=jackknife
            ),
            "support": lambda: gm.fit(data, prior=gm.Spline(support=(-5, 5))),
            "log-concave": lambda: gm.fit(data, prior=gm.Spline(log_concave=True)),
            "unimodal": lambda: gm.fit(data, prior=gm.Spline(unimodal=True)),
            "mean and variance": lambda: gm.fit(data, prior=gm.Spline(mean=0, variance=1)),
        }

    def seconds(run):
        start = time.process_time()
        run()
        return time.process_time() - start

    small, large = features(1000), features(1_000_000)
    print("| Processor seconds | N = 1,000 | N = 1,000,000 |")
    for name, run in small.items():
        run()  # imports, and cvxpy's compilation
        print(f"| {name} | {seconds(run):.2f} | {seconds(large[name]):.2f} |", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (survey, shape, bounds, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--replicates", type=int, default=200)
    arguments = parser.parse_args()
    studies[arguments.study](arguments.replicates, np.random.default_rng(1))
