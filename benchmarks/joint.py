"""Several true values per person: accuracy, coverage and speed.

    python benchmarks/joint.py regret      against the Bayes rule, beside three other methods
    python benchmarks/joint.py coverage    of persons' intervals, and of those for correlations
    python benchmarks/joint.py tam         item responses; needs Rscript (or RSCRIPT) with TAM
    python benchmarks/joint.py million     a million persons with five values

No setting of gmodel was chosen on these shapes. Keep it so: tune on others.
"""

import argparse
import resource
import time
import zlib
from functools import cache

import numpy as np
import pandas as pd
from peers import run_r
from scipy import special, stats
from tables import markdown, markdown_row

import gmodel as gm

SCORED = 1_000
ITEMS_PER_TRAIT = 12


# Each shape turns six independent standard normals per person into true values.


def normal(z):
    """Four subjects in two pairs."""
    return z[:, :4] @ np.linalg.cholesky(np.kron([[1, 0.5], [0.5, 1]], [[1, 0.7], [0.7, 1]])).T


def weakest_link(z):
    """The third skill needs both of the others."""
    first, second = z[:, 0], 0.4 * z[:, 0] + 0.9 * z[:, 1]
    return np.column_stack([first, second, np.minimum(first, second) + 0.3 * z[:, 2]])


def fan(z):
    """Those who start high gain more, and more variously."""
    return np.column_stack([z[:, 0], z[:, 0] + np.exp(0.5 * z[:, 0]) * (0.5 + 0.35 * z[:, 1])])


def learners(z):
    """A fifth of the pupils are far behind in two language scores, but not in two others."""
    behind = (z[:, 5:] > 0.84) * np.array([1.8, 1.5, 0.2, 0])
    return 0.7 * z[:, 4:5] + 0.4 * z[:, :4] - behind


def bounded(z):
    """Three U-shaped degrees of mastery."""
    return special.expit(2 * z[:, 3:4] + 1.2 * z[:, :3])


def responders(z):
    """Six in ten do not change at all."""
    return np.column_stack([z[:, 0], z[:, 0] + (z[:, 1] > 0.25) * (1.2 + 0.4 * z[:, 2])])


def gamma_factor(z):
    """Five values with one skewed factor and unequal loadings."""
    factor = stats.gamma.ppf(special.ndtr(z[:, 5:]), 3) / 3**0.5
    return factor * [0.9, 0.8, 0.7, 0.6, 0.5] + 0.45 * z[:, :5]


SHAPES = {
    shape.__name__: shape
    for shape in (normal, weakest_link, fan, learners, bounded, responders, gamma_factor)
}


@cache
def cloud(name):
    """Even points from G, with the means and SDs by which they were standardised."""
    points = SHAPES[name](special.ndtri(stats.qmc.Sobol(6, seed=0).random_base2(17).clip(1e-9)))
    return (points - points.mean(0)) / points.std(0), points.mean(0), points.std(0)


def simulate(name, n, seed):
    """Estimates, SEs and true values. A smaller sample is the start of a larger one."""
    streams = np.random.default_rng([zlib.crc32(name.encode()), seed]).spawn(3)
    theta = (SHAPES[name](streams[0].standard_normal((n, 6))) - cloud(name)[1]) / cloud(name)[2]
    se = streams[1].uniform(0.35, 0.8, theta.shape)
    return theta + se * streams[2].standard_normal(theta.shape), se, theta


def bayes_rule(name, x, se):
    rows = np.hstack([x / se**2, -0.5 / se**2, -0.5 * ((x / se) ** 2).sum(1, keepdims=True)])
    sums = 0
    for points in np.split(cloud(name)[0], 256):
        terms = np.column_stack([points, points**2, np.ones(len(points))]).astype("f4")
        sums = sums + (np.exp(np.maximum(rows.astype("f4") @ terms.T, -60)) @ terms).astype(float)
    return sums[:, : x.shape[1]] / sums[:, -1:]


def extreme_deconvolution(x, se):
    """Bovy, Hogg and Roweis's (2011) EM for a normal mixture, with its size chosen by BIC."""
    (n, d), best = x.shape, (np.inf, None)
    noise, order = se[:, :, None] ** 2 * np.eye(d), np.argsort(x.sum(axis=1))
    for size in range(1, 7):
        groups = [x[rows] for rows in np.array_split(order, size)]
        weights, means = np.full(size, 1 / size), np.array([g.mean(0) for g in groups])
        covs, before = np.array([np.cov(g.T) for g in groups]), -np.inf
        for _ in range(300):
            total, residual = covs[:, None] + noise, x - means[:, None]
            precision = np.linalg.inv(total)
            pull = np.einsum("knab,knb->kna", precision, residual)
            logs = np.vecdot(pull, residual) + np.linalg.slogdet(total)[1]
            logs = np.log(weights)[:, None] - logs / 2
            height, chances = special.logsumexp(logs, axis=0).sum(), special.softmax(logs, axis=0)
            found = means[:, None] + pull @ covs
            if height - before < 1e-5 * n:
                break
            before, weights = height, chances.mean(axis=1)
            shares = chances / chances.sum(axis=1, keepdims=True)
            means = np.einsum("kn,kna->ka", shares, found)
            offsets = found - means[:, None]
            within = covs - covs @ np.einsum("kn,knab->kab", shares, precision) @ covs
            covs = within + (offsets * shares[..., None]).mT @ offsets
        bic = size * (1 + d + d * (d + 1) / 2) * np.log(n) - 2 * height
        if bic > best[0]:
            break
        best = bic, np.einsum("kn,kna->na", chances, found)
    return best[1]


METHODS = {
    "separate fits": lambda x, se: np.transpose(
        [gm.fit(*pair).posterior().mean() for pair in zip(x.T, se.T, strict=True)]
    ),
    "normal G": lambda x, se: gm.fit_joint(x, se, prior=gm.Gaussian()).posterior().mean(),
    "extreme deconvolution": extreme_deconvolution,
    "fit_joint": lambda x, se: gm.fit_joint(x, se).posterior().mean(),
}


def regret(name, n, seed, methods=METHODS):
    """Each method's mean squared distance from the Bayes rule, per value."""
    x, se, _ = simulate(name, n, seed)
    best = bayes_rule(name, x[:SCORED], se[:SCORED])
    return [np.mean((METHODS[method](x, se)[:SCORED] - best) ** 2) for method in methods]


def regret_table(n, replicates):
    print(markdown([f"Regret × 1000, N = {n:,}", *METHODS, "best other / fit_joint"]))
    ratios = []
    for name in SHAPES:
        found = 1000 * np.mean([regret(name, n, seed) for seed in range(replicates or 3)], axis=0)
        ratios.append(found[:-1].min() / found[-1])
        print(markdown_row([name, *(f"{v:.2f}" for v in (*found, ratios[-1]))]), flush=True)
    print(f"\nGeometric mean of the ratios: {stats.gmean(ratios):.2f}")


def coverage(name, n, seed):
    """The shares covered of true values and differences (90%), and of correlations (95%)."""
    x, se, theta = simulate(name, n, seed)
    fit = gm.fit_joint(x, se)
    post, pairs = fit.posterior(x[:300], se[:300]), np.triu_indices(x.shape[1], 1)
    found = fit.infer(lambda g: g.corr()[pairs])
    checks = (
        (post.interval(0.9), theta[:300]),
        (post.combine({1: 1, 0: -1}).interval(0.9), theta[:300, 1] - theta[:300, 0]),
        ((found.low, found.high), np.corrcoef(cloud(name)[0].T)[pairs]),
    )
    return [np.mean((low <= true) & (true <= high)) for (low, high), true in checks]


def coverage_table(n, replicates):
    print(markdown([f"N = {n:,}", "values, 90%", "differences, 90%", "correlations, 95%"]))
    rows = []
    for name in SHAPES:
        rows.append(np.mean([coverage(name, n, seed) for seed in range(replicates or 40)], axis=0))
        print(markdown_row([name, *(f"{share:.1%}" for share in rows[-1])]), flush=True)
    print(markdown_row(["all", *(f"{share:.1%}" for share in np.mean(rows, axis=0))]))


def item_responses(traits, n, seed=0):
    """Answers to 2PL items that each measure one trait, and the table of those items."""
    rng, count = np.random.default_rng(seed), traits * ITEMS_PER_TRAIT
    theta = rng.multivariate_normal(np.zeros(traits), 0.3 * np.eye(traits) + 0.7, n)
    trait = np.repeat(np.arange(traits), ITEMS_PER_TRAIT)
    a, b = rng.uniform(0.8, 2, count), rng.normal(0, 1, count)
    answers = (rng.random((n, count)) < special.expit(a * (theta[:, trait] - b))).astype(int)
    return answers, pd.DataFrame({"trait": trait, "a": a, "b": b})


def as_data(answers, items):
    return {
        trait: gm.Responses(answers[:, own.index], gm.Items(own[["a", "b"]].to_dict("list")))
        for trait, own in items.groupby("trait")
    }


def run_tam(answers, items):
    """TAM's EAPs, latent covariance and CPU seconds."""
    found = run_r("joint.R", {"answers": answers.tolist(), "items": items.to_dict("list")})
    return np.array(found["eap"]), np.array(found["cov"]), found["seconds"]


def tam_table(n, replicates):
    header = [
        "Traits",
        "TAM, s",
        "default, s",
        "Gaussian(), s",
        "largest gap in Σ",
        "RMS gap in EAP",
    ]
    print(markdown(header))
    for traits in 2, 4:
        answers, items = item_responses(traits, n)
        eap, cov, seconds = run_tam(answers, items)
        cells = [traits, f"{seconds:.1f}"]
        for prior in None, gm.Gaussian():
            times = []
            for _ in range(replicates or 3):  # the first pays for imports
                start = time.process_time()
                fit = gm.fit_joint(as_data(answers, items), prior=prior)
                means = fit.posterior().mean()
                times.append(time.process_time() - start)
            cells.append(f"{min(times):.2f} ({seconds / min(times):.0f}×)")
        gaps = np.abs(fit.prior.cov() - cov).max(), np.sqrt(np.mean((means - eap) ** 2))
        print(markdown_row([*cells, *(f"{gap:.4f}" for gap in gaps)]), flush=True)


def million_table(n, replicates):
    x, se, _ = simulate("gamma_factor", n, 0)
    print(markdown([f"{n:,} persons, 5 values", "CPU s so far", "peak GB"]))
    start = time.process_time()

    def show(step):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(markdown_row([step, f"{time.process_time() - start:.1f}", f"{peak:.2f}"]), flush=True)

    post = gm.fit_joint(x, se).posterior()
    show("fit")
    post.mean()
    show("posterior means")
    post.to_frame()
    show("SDs and intervals")


TABLES = {
    "regret": (regret_table, 2_000),
    "coverage": (coverage_table, 2_000),
    "tam": (tam_table, 5_000),
    "million": (million_table, 1_000_000),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--n", type=int, help="persons")
    parser.add_argument("--replicates", type=int)
    asked = parser.parse_args()
    table, usual = TABLES[asked.table]
    table(asked.n or usual, asked.replicates)
