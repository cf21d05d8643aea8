"""Priors that depend on precision, covariates and groups, on data simulated with known truth.

Run `python benchmarks/covariates.py [section ...]`. Each section prints a Markdown table.
"""

import argparse
import time
from collections.abc import Callable
from itertools import product

import numpy as np
from scipy.special import expit
from shapes import SHAPES, SIZES, SUITES, simulate
from tables import markdown

import gmodel as gm
from gmodel.data.dependence import dependence_on_se

#: The mean and SD of θ given the SE, which is uniform in its logarithm from 0.25 to 1.5.
DEPENDENCES: dict[str, Callable] = {
    "mean": lambda se: (1.6 * np.log(se), np.full(len(se), 0.3)),
    "SD": lambda se: (0 * se, 0.25 * se**-1.2),
    "curved mean and SD": lambda se: (1.2 * np.sin(3 * np.log(se)), 0.5 * np.sqrt(se)),
}


def precision(replicates: int) -> str:
    """Squared error over the oracle's at N = 5,000, when θ depends strongly on its SE."""
    rows = []
    for name, dependence in DEPENDENCES.items():
        for shape in "normal", "gamma", "bimodal":
            errors = np.zeros(3)
            for replicate in range(max(2, replicates // 25)):
                rng = np.random.default_rng(replicate)
                se = np.exp(rng.uniform(np.log(0.25), np.log(1.5), 5000))
                mean, sd = dependence(se)
                theta = mean + sd * SHAPES[shape].rvs(len(se), rng=rng)
                data = gm.Estimates(rng.normal(theta, se), se)
                oracle = SHAPES[shape].posterior_mean((data.estimate - mean) / sd, se / sd)
                fits = (gm.fit(data, precision_dependence=choice) for choice in (True, False))
                answers = [mean + sd * oracle, *(fit.posterior().mean() for fit in fits)]
                errors += [np.mean((answer - theta) ** 2) for answer in answers]
            rows.append([name, shape, *(f"{error / errors[0]:.3f}" for error in errors[1:])])
    return markdown(["depends on the SE", "shape", "modelled", "one prior"], rows)


def false_stops(replicates: int) -> str:
    """How often the default asks about SEs that are independent of the true values."""
    rows, rng = [], np.random.default_rng(0)
    for suite, cases in SUITES.items():
        stops = []
        for case, n, replicate in product(cases, (10, 30, *SIZES), range(replicates)):
            data = gm.Estimates(*simulate(case, n, replicate)[1:])
            weights = np.ones(n), np.ceil(rng.lognormal(2, 2, n))
            stops.append([dependence_on_se(gm.Sample(data, w)).matters for w in weights])
        rows.append([suite, f"{len(stops):,}", *np.sum(stops, axis=0)])
    return markdown(["suite", "data sets", "stops", "with frequency weights"], rows)


def coverage(replicates: int) -> str:
    """Coverage of 95% intervals for coefficients and for the mean of G, and 90% for persons."""
    rows = []
    for n, shape, spread in (
        (20, "normal", 1.0),
        (50, "gamma", 1.0),
        (50, "normal", 0.1),
        (500, "bimodal", 1.0),
        (500, "t5", 1.0),
    ):
        covered = []
        for replicate in range(replicates):
            rng = np.random.default_rng(replicate)
            z = {name: rng.normal(size=n) for name in "abc"}
            u = SHAPES[shape].rvs(n, rng=rng)
            theta = 0.6 * z["a"] - 0.3 * z["b"] + spread * np.exp(0.2 * z["a"]) * u
            se = rng.uniform(0.3, 0.8, n)
            fit = gm.fit(rng.normal(theta, se), se, location=z, scale="~ a")
            table = fit.coefficients()
            truth = [0, 0.6, -0.3, 0, np.log(spread), 0.2]
            inside = ((table["low"] <= truth) & (truth <= table["high"])).to_numpy()
            low, high = fit.posterior().interval(0.9)
            mean = fit.infer(lambda g: g.mean())
            persons = np.mean((low <= theta) & (theta <= high))
            covered.append([inside[1:4].mean(), inside[5], mean.low <= 0 <= mean.high, persons])
        rows.append([n, shape, spread, *(f"{share:.1%}" for share in np.mean(covered, axis=0))])
    header = ["N", "shape", "SD of u", "location slopes", "scale slope", "mean of G", "persons"]
    return markdown(header, rows)


def groups(replicates: int) -> str:
    """Coverage of 95% intervals for a gap of 0.5 in means and 0.3 in SDs, on skewed true values."""
    rows, shape = [], SHAPES["gamma"]
    for sizes in (15, 15), (200, 15), (500, 500):
        label, covered = np.repeat([0, 1], sizes), []
        truth = [0.5, 0.3, shape.cdf(0.5) - shape.cdf(0.0)]
        for replicate in range(replicates):
            rng = np.random.default_rng(replicate)
            theta = 0.5 * label + (1 + 0.3 * label) * shape.rvs(len(label), rng=rng)
            se = rng.uniform(0.3, 0.8, len(label))
            fit = gm.fit(rng.normal(theta, se), se, groups=label)
            table = fit.group_differences(cut=0.5)
            low, high = (ends[label == 1] for ends in fit.posterior().interval(0.9))
            persons = np.mean((low <= theta[label == 1]) & (theta[label == 1] <= high))
            covered.append([*((table["low"] <= truth) & (truth <= table["high"])), persons])
        rows.append([" and ".join(map(str, sizes)), *(f"{s:.1%}" for s in np.mean(covered, 0))])
    header = ["group sizes", "mean", "SD", "share above a cut", "persons of the second (90%)"]
    return markdown(header, rows)


def item_responses(replicates: int) -> str:
    """A true gap of 0.5 between two groups of 1,000, on a ten-item Rasch test."""
    items, label = (
        gm.Items({"a": np.ones(10), "b": np.linspace(-1.5, 1.5, 10)}),
        np.arange(2000) % 2,
    )
    rows = []
    for shape in "normal", "gamma", "bimodal":
        gaps = []
        for replicate in range(max(2, replicates // 5)):
            rng = np.random.default_rng(replicate)
            theta = 0.5 * label + SHAPES[shape].rvs(len(label), rng=rng)
            data = gm.Responses(items.simulate(theta, rng=rng), items)
            slope = gm.fit(data, location={"x": label}).coefficients()["estimate"].iloc[1]
            fits = gm.fit(data, groups=label), gm.fit(data)
            values = [theta, *(fit.posterior().rvs(3, rng=rng).mean(axis=0) for fit in fits)]
            gaps.append([*(v[label == 1].mean() - v[label == 0].mean() for v in values), slope])
        rows.append([shape, *(f"{gap:.3f}" for gap in np.mean(gaps, axis=0))])
    header = ["shape", "true values", "draws, groups=", "draws, one prior", "coefficient"]
    return markdown(header, rows)


def speed(replicates: int) -> str:
    """CPU seconds for a fit and every posterior mean; the best of three at the smaller N."""

    def jobs(n: int) -> dict[str, Callable[[], gm.Fit]]:
        rng = np.random.default_rng(0)
        z = {name: rng.normal(size=n) for name in "abc"}
        label, se = rng.integers(20, size=n), rng.uniform(0.3, 0.8, n)
        u, noise = SHAPES["bimodal"].rvs(n, rng=rng), se * rng.normal(size=n)
        theta = u + 0.5 * z["a"]
        items = gm.Items({"a": np.ones(20), "b": np.linspace(-2, 2, 20)})
        answers = gm.Responses(items.simulate(theta, rng=rng), items)
        scores = gm.Binomial(rng.binomial(20, expit(theta)), 20)
        return {
            "one prior, no check": lambda: gm.fit(u + noise, se, precision_dependence=False),
            "default, no dependence": lambda: gm.fit(u + noise, se),
            "precision dependence": lambda: gm.fit(
                u + noise + 2 * np.log(se), se, precision_dependence=True
            ),
            "20 groups": lambda: gm.fit(u + noise + label / 20, se, groups=label),
            "3 + 1 covariates": lambda: gm.fit(theta + noise, se, location=z, scale="~ a"),
            "3 covariates, ridge": lambda: gm.fit(theta + noise, se, location=z, ridge=True),
            "3 covariates, Binomial": lambda: gm.fit(scores, location=z),
            "3 covariates, 20 items": lambda: gm.fit(answers, location=z),
        }

    def seconds(job: Callable[[], gm.Fit]) -> float:
        start = time.process_time()
        job().posterior().mean()
        return time.process_time() - start

    small, large = jobs(1_000), jobs(1_000_000)
    rows = [
        [name, f"{min(seconds(job) for _ in range(3)):.3f}", f"{seconds(large[name]):.2f}"]
        for name, job in small.items()
    ]
    return markdown(["", "N = 1,000", "N = 1,000,000"], rows)


SECTIONS = {
    f.__name__: f for f in (precision, false_stops, coverage, groups, item_responses, speed)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--replicates", type=int, default=100)
    arguments = parser.parse_args()
    for section in arguments.sections or SECTIONS:
        run = SECTIONS[section]
        print(run.__doc__, run(arguments.replicates), "", sep="\n\n", flush=True)
