"""Means, correlations and 2 × 2 tables, beside the same data as estimates with known SEs.

python benchmarks/kinds.py accuracy [WORD]   simulations with a known G
python benchmarks/kinds.py prediction        coverage of the interval for a new study
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy import special, stats
from tables import markdown, markdown_row

import gmodel as gm

# Each design returns the true values, the data, and the estimates and SEs of a textbook.


def means(outcome, rng, units, sizes=(3, 12)):
    n = rng.integers(*sizes, units, endpoint=True)
    theta, values = outcome(rng, (units, sizes[1]))
    seen = np.arange(sizes[1]) < n[:, None]
    mean, sd = values.mean(axis=1, where=seen), values.std(axis=1, ddof=1, where=seen)
    # An SE of 0 would be taken for an exact value.
    se = np.where(sd > 0, sd, np.median(sd)) / np.sqrt(n)
    return theta[:, 0], gm.Means(mean, sd, n), (mean, se)


def normal(rng, shape, unequal=0.0):
    theta = rng.normal(50, 5, (shape[0], 1))
    return theta, rng.normal(theta, 10 * rng.lognormal(0, unequal, theta.shape), shape)


def positive(noise, rng, shape):
    theta = rng.lognormal(1.5, 0.4, (shape[0], 1))
    return theta, theta * noise.rvs(shape, random_state=rng) / noise.mean()


def two_kinds_of_unit(rng, shape):
    theta = rng.choice([3, 8], (shape[0], 1), p=[0.7, 0.3]) * rng.lognormal(0, 0.1, (shape[0], 1))
    return theta, rng.gamma(2, theta / 2, shape)


def shifted(noise, rng, shape):
    theta = rng.normal(0, 0.5, (shape[0], 1))
    return theta, theta + (noise.rvs(shape, random_state=rng) - noise.mean()) / noise.std()


def days(rng, shape):
    theta = rng.lognormal(1, 0.4, (shape[0], 1))
    return theta, rng.negative_binomial(2, 2 / (2 + theta), shape)


def costs_with_zeros(rng, shape):
    theta, costs = positive(stats.gamma(2), rng, shape)
    return theta, costs * (rng.random(shape) < 0.6) / 0.6


def ratings(rng, shape):
    chance = rng.beta(9, 3, (shape[0], 1))
    return 1 + 4 * chance, 1 + rng.binomial(4, chance, shape)


def correlations(rng, units, centre=0.5, sizes=(6, 25), digits=12):
    rho, n = np.tanh(rng.normal(centre, 0.3, units)), rng.integers(*sizes, units, endpoint=True)
    x, noise = rng.normal(size=(2, units, sizes[1]))
    y, seen = (
        rho[:, None] * x + np.sqrt(1 - rho**2)[:, None] * noise,
        np.arange(sizes[1]) < n[:, None],
    )
    x, y = ((v - v.mean(axis=1, where=seen, keepdims=True)) * seen for v in (x, y))
    r = np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))
    r = np.clip(r.round(digits), 10.0**-digits - 1, 1 - 10.0**-digits)
    return rho, gm.Correlations(r, n), (r, (1 - r**2) / np.sqrt(n - 1))


def intraclass(rng, units):
    rho, n, k = rng.beta(6, 4, units), rng.integers(8, 31, units), rng.integers(2, 6, units)
    between = (1 + (k - 1) * rho) * rng.chisquare(n - 1) / (n - 1)
    within = (1 - rho) * rng.chisquare((n - 1) * (k - 1)) / ((n - 1) * (k - 1))
    icc = (between - within) / (between + (k - 1) * within)
    se = (1 - icc) * (1 + (k - 1) * icc) * np.sqrt(2 / (k * (k - 1) * (n - 1)))
    return rho, gm.IntraclassCorrelations(icc, n, k), (icc, se)


def tables(rng, units, risk=0.05, sizes=(30, 150), sd=0.6, treated_share=0.5):
    """`treated_share` of each effect moves the treated arm, and the rest the control arm."""
    theta, (n, m) = rng.normal(-0.5, sd, units), rng.integers(*sizes, (2, units), endpoint=True)
    control = rng.normal(special.logit(risk), 0.5, units) - (1 - treated_share) * theta
    a, c = rng.binomial(n, special.expit(control + theta)), rng.binomial(m, special.expit(control))
    cells = np.array([a, n - a, c, m - c], float)
    cells += 0.5 * (cells == 0).any(axis=0)
    textbook = [1, -1, -1, 1] @ np.log(cells), np.sqrt((1 / cells).sum(axis=0))
    return theta, gm.TwoByTwo(a, n, c, m), textbook


def ratios(rng, units):
    theta, se = rng.lognormal(-0.2, 0.35, units), rng.uniform(0.15, 0.5, units)
    ratio = theta * rng.lognormal(0, se)
    estimate, low, high = (np.round(ratio * np.exp(z * se), 2) for z in (0, -1.96, 1.96))
    data = gm.Estimates.from_interval(estimate, low, high, ratio=True)
    return theta, data, (estimate, (high - low) / 3.92)


def value_added(rng, units):
    import statsmodels.formula.api as smf

    units = min(units, 200)  # the regression is dense
    theta = rng.normal(0, 0.25, units)
    school = np.repeat(np.arange(units), rng.integers(5, 25, units))
    before = rng.normal(size=len(school))
    after = theta[school] + 0.7 * before + rng.normal(0, 0.7, len(school))
    pupils = {"after": after, "before": before, "school": school}
    result = smf.ols("after ~ before + C(school)", pd.DataFrame(pupils)).fit()
    effects, ses = (v.filter(like="school").to_numpy() for v in (result.params, result.bse))
    by_hand = np.append(0, effects), np.append(np.median(ses), ses)
    data = gm.Estimates.from_regression(result, "C(school)")
    return theta - theta.mean(), data, (by_hand[0] - by_hand[0].mean(), by_hand[1])


DESIGNS = {
    "Means, normal": partial(means, normal),
    "Means, unequal variances": partial(means, partial(normal, unequal=0.35)),
    "Means, exponential": partial(means, partial(positive, stats.expon())),
    "Means, exponential, n = 4": partial(means, partial(positive, stats.expon()), sizes=(4, 4)),
    "Means, lognormal(0.6)": partial(means, partial(positive, stats.lognorm(0.6))),
    "Means, lognormal(1)": partial(means, partial(positive, stats.lognorm(1))),
    "Means, lognormal(1), n to 40": partial(
        means, partial(positive, stats.lognorm(1)), sizes=(5, 40)
    ),
    "Means, gamma, G with two modes": partial(means, two_kinds_of_unit),
    "Means, whole days": partial(means, days),
    "Means, costs with zeros": partial(means, costs_with_zeros),
    "Means, added skewed noise": partial(means, partial(shifted, stats.expon())),
    "Means, added t(4) noise": partial(means, partial(shifted, stats.t(4))),
    "Means, ratings of 1 to 5": partial(means, ratings),
    "Correlations": correlations,
    "Correlations, retest, rounded": partial(correlations, centre=1.1, sizes=(8, 40), digits=2),
    "IntraclassCorrelations": intraclass,
    "TwoByTwo, rare events": tables,
    "TwoByTwo, small arms": partial(tables, risk=0.3, sizes=(8, 30)),
    "TwoByTwo, conversions": partial(tables, sizes=(500, 5000), sd=0.2),
    "TwoByTwo, rare, control arm fixed": partial(tables, treated_share=1),
    "from_interval, ratios": ratios,
    "from_regression": value_added,
}


def errors(fit, theta):
    """G's SD over the true one, its mean's error in SDs, coverage of 90%, and the squared error."""
    posterior, sd = fit.posterior(), theta.std()
    low, high = posterior.interval(0.9)
    return [
        fit.prior.std() / sd,
        (fit.prior.mean() - theta.mean()) / sd,
        np.mean((low <= theta) & (theta <= high)),
        np.mean((posterior.mean() - theta) ** 2),
    ]


def accuracy_of(design, units, replicates):
    """The mean `errors` of the kind, and of the same data as `Estimates`."""
    found = []
    for seed in range(replicates):
        theta, data, textbook = DESIGNS[design](np.random.default_rng(seed), units)
        fits = gm.fit(data), gm.fit(*textbook, precision_dependence=False)
        found.append([errors(fit, theta) for fit in fits])
    return np.mean(found, axis=0)


def accuracy(options):
    header = ["Data", "SD of G", "Mean's error, in SDs", "Coverage of 90%", "Squared error"]
    print(markdown(header))
    for design in (name for name in DESIGNS if options.word in name):
        own, plain = accuracy_of(design, options.units, options.replicates or 10)
        forms = "{:.2f} ({:.2f})", "{:+.2f} ({:+.2f})", "{:.1%} ({:.0%})"
        cells = [form.format(*pair) for form, *pair in zip(forms, own, plain, strict=False)]
        print(markdown_row([design, *cells, f"{own[3] / plain[3]:.2f}"]), flush=True)


def prediction(options):
    print(markdown(["Studies", "SD 0.1", "SD 0.3", "SD 1"]))
    for studies in 3, 5, 10, 30:
        rng, cells = np.random.default_rng(studies), []
        for sd in 0.1, 0.3, 1:
            covered = []
            for _ in range(options.replicates or 60):
                se = rng.uniform(0.1, 0.5, studies)
                fit = gm.fit(rng.normal(0, np.hypot(sd, se)), se, precision_dependence=False)
                covered.append(np.diff(stats.norm.cdf(fit.prediction(), 0, sd)))
            cells.append(f"{np.mean(covered):.1%}")
        print(markdown_row([studies, *cells]), flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, prediction)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("word", nargs="?", default="")
    parser.add_argument("--units", type=int, default=2000)
    parser.add_argument("--replicates", type=int)
    options = parser.parse_args()
    parts[options.part](options)
