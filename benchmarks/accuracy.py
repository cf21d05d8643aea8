"""Accuracy of gmodel's default beside the R peers, on data simulated from known priors.

W1 is the Wasserstein-1 distance from the true G. Regret is the mean squared distance of the
posterior means from those under the true G. Each is averaged over the replicates of a cell (one
case at one N), and cells are combined by the geometric mean.

Any function from ``(estimate, se)`` to ``(cdf, posterior means)`` can be judged the same way::

    methods = {"default": gmodel_method(), "NPMLE": gmodel_method(prior=gm.NPMLE())}
    results = evaluate(methods, "standard")
    print(summary_table(results))
    print(report(results, "NPMLE"))
"""

import argparse
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from peers import PEERS, Answer, peer_answers
from shapes import REPLICATES, SIZES, SUITES, Case, Sample, Shape, simulate
from tables import markdown
from tqdm import tqdm

import gmodel as gm

Method = Callable[[np.ndarray, np.ndarray], tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]]

METRICS = ["w1", "regret"]
BEST = "the best peer in each cell"

# Steps of 0.0005 SD at the centre, widening into tails that reach past 500 SD.
W1_EDGES = np.sinh(np.linspace(-7, 7, 28_001))


def gmodel_method(**options: Any) -> Method:
    """gmodel as a method; the options go to `gm.fit`."""

    def method(estimate: np.ndarray, se: np.ndarray) -> Answer:
        fit = gm.fit(gm.Estimates(estimate, se), **options)
        return Answer(fit.prior.cdf, fit.posterior().mean())

    return method


def evaluate(
    methods: Mapping[str, Method],
    suite: str = "standard",
    *,
    replicates: int | None = None,
    sizes: Iterable[int] = SIZES,
    match: str = "",
    peers: bool = True,
) -> pd.DataFrame:
    """W1 and regret, with one row for each case, N, replicate and method.

    Only cases with `match` in their name are run. With ``peers=False`` R is not needed.
    A peer that fails gets missing values; an error in one of `methods` stops the run.
    """
    cells = [(case, n) for case in SUITES[suite] if match in case.name for n in sizes]
    if not cells:
        raise ValueError(f"No case in the {suite} suite has {match!r} in its name.")
    rows = []
    for case, n in tqdm(cells, unit="cell", disable=None, leave=False):
        samples = [simulate(case, n, r) for r in range(replicates or REPLICATES[suite])]
        from_peers = peer_answers(samples) if peers else [{}] * len(samples)
        for replicate, (sample, answers) in enumerate(zip(samples, from_peers, strict=True)):
            try:
                errors = _errors(case, sample, methods, answers)
            except Exception as error:
                error.add_note(f"In case {case.name!r} with N = {n}, replicate {replicate}.")
                raise
            rows += [(case.name, n, replicate, name, *pair) for name, pair in errors.items()]
    return pd.DataFrame(rows, columns=["case", "n", "replicate", "method", *METRICS])


def _errors(
    case: Case, sample: Sample, methods: Mapping[str, Method], answers: Mapping[str, Answer | None]
) -> dict[str, tuple[float, float]]:
    """Each method's and each peer's (W1, regret) on one sample."""
    oracle = case.shape.posterior_mean(sample.estimate, sample.se)
    ours = {name: Answer(*method(sample.estimate, sample.se)) for name, method in methods.items()}
    w1 = wasserstein_from(case.shape)
    errors = {}
    for name, answer in {**ours, **answers}.items():
        if answer is None:
            errors[name] = (np.nan, np.nan)
            continue
        errors[name] = (w1(answer.cdf), np.mean((np.asarray(answer.posterior_mean) - oracle) ** 2))
        if not np.isfinite(errors[name]).all():
            raise ValueError(f"{name} gave a CDF or a posterior mean that is not finite.")
    return errors


@cache
def wasserstein_from(truth: Shape) -> Callable[[Callable[[np.ndarray], np.ndarray]], float]:
    """The function that takes a CDF F to ∫|F - G|, by the midpoint rule."""
    edges = np.union1d(W1_EDGES, truth.atoms)
    middles, widths = (edges[:-1] + edges[1:]) / 2, np.diff(edges)
    true_cdf = truth.cdf(middles)
    return lambda cdf: float(np.abs(cdf(middles) - true_cdf) @ widths)


def cell_means(results: pd.DataFrame, metric: str) -> pd.DataFrame:
    """A metric's mean over replicates: a row for each cell, a column for each method."""
    means = results.pivot_table(metric, index=["case", "n"], columns="method", sort=False)
    if peers := [peer for peer in PEERS if peer in means]:
        means[BEST] = means[peers].min(axis=1)
    return means


def geometric_means(results: pd.DataFrame) -> pd.DataFrame:
    """The geometric mean over cells: a row for each method, a column for each metric."""
    logs = {metric: np.log(cell_means(results, metric)).mean(skipna=False) for metric in METRICS}
    return np.exp(pd.DataFrame(logs))


def summary_table(results: pd.DataFrame) -> str:
    rows = [
        (method, f"{w1:.3f}", f"{1000 * regret:.2f}")
        for method, w1, regret in geometric_means(results).itertuples()
    ]
    return markdown(["Method", "W1", "Regret × 1000"], rows)


def cell_table(results: pd.DataFrame, method: str = "gmodel") -> str:
    """Each cell beside its best peer; a ratio above 1 is in the method's favour."""
    w1, regret = cell_means(results, "w1"), 1000 * cell_means(results, "regret")

    def beside_best(errors: pd.Series, digits: int) -> list[str]:
        winner = errors.reindex(PEERS).idxmin()
        ours, best = errors[method], errors[BEST]
        return [f"{ours:.{digits}f}", f"{best:.{digits}f} ({winner})", f"{best / ours:.2f}"]

    rows = [
        (*cell, *beside_best(w1.loc[cell], 3), *beside_best(regret.loc[cell], 2))
        for cell in w1.index
    ]
    beside = ["Best peer", "Times lower"]
    return markdown(["Case", "N", "W1", *beside, "Regret × 1000", *beside], rows)


def ratio_table(results: pd.DataFrame, method: str = "gmodel") -> str:
    means = geometric_means(results)
    ratios = means.reindex([*PEERS, BEST]) / means.loc[method]
    rows = ratios.map("{:.2f}".format).itertuples()
    return markdown(["Times lower than", "W1", "Regret"], rows)


def report(results: pd.DataFrame, method: str = "gmodel") -> str:
    """All three tables for one method, and how often each peer failed."""
    parts = [
        cell_table(results, method),
        summary_table(results),
        ratio_table(results, method),
    ]
    failures = results.loc[results["w1"].isna(), "method"].value_counts()
    parts += [
        f"{peer} failed on {count} of the samples; its means leave those out."
        for peer, count in failures.items()
    ]
    return "\n\n".join(parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--suite", choices=SUITES, default="standard")
    parser.add_argument("--replicates", type=int, help="default: 20 for standard, otherwise 10")
    parser.add_argument("--match", default="", help="run only the cases with this in their name")
    options = parser.parse_args()
    results = evaluate(
        {"gmodel": gmodel_method()},
        options.suite,
        replicates=options.replicates,
        match=options.match,
    )
    print(report(results))


if __name__ == "__main__":
    main()
