"""Coverage of 95% intervals with groups and covariates, under sampling designs and without.

Every design is simulated for three kinds of data. The truth is that of the population from which
schools and pupils are drawn. The first table compares SEs with a jackknife that refits.
"""

import argparse
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from tables import markdown, markdown_row

import gmodel as gm

Rng = np.random.Generator
ITEMS = gm.Items(
    {"a": np.resize([0.9, 1.3, 1.8], 24), "b": np.linspace(-1.8, 1.8, 24), "g": [0.15] * 24}
)
#: The data for given θ, and θ on the scale of their results.
KINDS: dict[str, tuple[Callable, Callable]] = {
    "Estimates": (lambda t, rng: gm.Estimates(rng.normal(t, 0.45), 0.45), np.asarray),
    "Binomial": (lambda t, rng: gm.Binomial(rng.binomial(20, expit(t)), 20), expit),
    "Responses": (lambda t, rng: gm.Responses(ITEMS.simulate(t, rng=rng), ITEMS), np.asarray),
}


class Study(NamedTuple):
    theta: np.ndarray
    options: dict[str, Any]
    #: The two groups that are compared, if any.
    group: np.ndarray | None = None


def skewed(rng: Rng, n: int) -> np.ndarray:
    return (3 - rng.gamma(3, size=n)) / np.sqrt(3)


def schools(rng: Rng, size: int, model: str) -> Study:
    """Schools of 25, of which a fifth of the variance is between schools."""
    school, effect = np.repeat(np.arange(size // 25), 25), rng.normal(size=size // 25)
    theta = 0.45 * effect[school] + 0.9 * rng.normal(size=size)
    wealth = {"wealth": rng.normal(0.95 * effect, 0.3)[school]}
    if model == "schools as groups":
        return Study(theta, {"clusters": school, "groups": school})
    if model == "a school's covariate":
        return Study(theta, {"clusters": school, "location": wealth})
    sector = school % 2
    options = {"clusters": school, "location": wealth, "groups": sector}
    return Study(theta + 0.4 * sector, options, sector)


def two_groups(rng: Rng, size: int, mirrored: bool) -> Study:
    group, u = rng.integers(2, size=size), skewed(rng, size)
    return Study(
        np.where(group, (-1 if mirrored else 1) * 0.85 * u - 0.8, u + 0.3), {"groups": group}, group
    )


def weighted(rng: Rng, size: int) -> Study:
    """Pupils with a high covariate are three times as likely to be drawn."""
    high = rng.random(size) < 0.75
    z = np.abs(rng.normal(size=size)) * np.where(high, 1, -1)
    options = {"location": {"z": z}, "sampling_weights": np.where(high, 1.0, 3.0)}
    return Study(0.6 * z + 0.8 * skewed(rng, size), options)


DESIGNS: dict[str, Callable[[Rng, int], Study]] = {
    "schools as groups": lambda rng, n: schools(rng, n, "schools as groups"),
    "a school's covariate": lambda rng, n: schools(rng, n, "a school's covariate"),
    "two sectors, and that covariate": lambda rng, n: schools(rng, n, "both"),
    "two skewed groups": lambda rng, n: two_groups(rng, n, mirrored=False),
    "groups skewed opposite ways": lambda rng, n: two_groups(rng, n, mirrored=True),
    "a covariate, with weights": weighted,
}


def measures(values: np.ndarray, weights: Any, cut: float) -> np.ndarray:
    mean = np.average(values, weights=weights)
    variance = np.average((values - mean) ** 2, weights=weights)
    return np.array([mean, variance**0.5, np.average(values > cut, weights=weights)])


def coverage(design: str, kind: str, size: int, replicates: int) -> np.ndarray:
    """For G's mean, SD and share above a cut, and then for the groups' differences in these."""
    (observe, report), rng = KINDS[kind], np.random.default_rng(0)
    theta, options, group = DESIGNS[design](rng, 4_000_000)
    values, cut = report(theta), report(0.0)
    truth, gap = measures(values, options.get("sampling_weights"), cut), np.full(3, np.nan)
    if group is not None:
        gap = np.subtract(*(measures(values[group == k], None, cut) for k in (1, 0)))
    hits = np.full((replicates, 6), np.nan)
    for hit in hits:
        theta, options, _ = DESIGNS[design](rng, size)
        fit = gm.fit(observe(theta, rng), **options)
        found = fit.infer(lambda g: [g.mean(), g.std(), g.sf(cut)])
        hit[:3] = (found.low <= truth) & (truth <= found.high)
        if group is not None:
            gaps = fit.group_differences(cut)
            hit[3:] = (gaps["low"] <= gap) & (gap <= gaps["high"])
    return hits.mean(axis=0)


def over_jackknife(design: str, size: int, seed: int = 0) -> np.ndarray:
    """The SEs of G's mean, SD and share above 0, over those from refits without each school."""
    rng = np.random.default_rng(seed)
    theta, options, _ = DESIGNS[design](rng, size)
    data, school = KINDS["Estimates"][0](theta, rng), options["clusters"]

    def functional(g: gm.Distribution) -> list[float]:
        return [g.mean(), g.std(), g.sf(0)]

    model = {name: value for name, value in options.items() if name != "clusters"}
    refits = [functional(gm.fit(data, weights=school != k, **model).prior) for k in set(school)]
    jackknife = np.std(refits, axis=0) * np.sqrt(len(refits) - 1)
    return gm.fit(data, **options).infer(functional).se / jackknife


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--size", type=int, default=1500)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    args = parser.parse_args()
    names = ["mean", "SD", "share"]
    ratios = ([d, *over_jackknife(d, args.size).round(2)] for d in list(DESIGNS)[:3])
    print(markdown(["SE over the jackknife's", *names], ratios), end="\n\n", flush=True)
    print(markdown(["Design", "Data", *names, *(f"gap in {name}" for name in names)]))
    for design in DESIGNS:
        for kind in args.kinds:
            found = coverage(design, kind, args.size, args.replicates)
            print(
                markdown_row([design, kind, *("" if np.isnan(v) else f"{v:.0%}" for v in found)]),
                flush=True,
            )


if __name__ == "__main__":
    main()
