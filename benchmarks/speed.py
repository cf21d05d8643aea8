"""Speed of gmodel beside the R peers, in one run on the same simulated data.

A time is the wall time of a fit and every posterior mean (for "eap", of scores with their SDs),
measured inside the process after a warm-up, as the median of several runs where they are cheap.
Up to N = 10,000 the two sides take several turns, since a machine's speed drifts, and each side's
best turn counts. Each of gmodel's turns runs in a fresh process. Its first call also pays for
imports and for compiling, and its peak memory includes the interpreter and the data.

At N = 1,000,000 deconvolveR needs minutes and several GB; ``--max-n 1e5`` leaves that out.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from peers import run_r
from scipy import special, stats
from shapes import STANDARD, simulate
from tables import markdown, markdown_row

import gmodel as gm

MOST_RUNS = 9
ENOUGH_SECONDS = 3.0
TURNS, MOST_ROWS_FOR_TURNS = 7, 10_000

# Forty 2PL items, whose slopes are not ordered by their difficulties.
ITEMS = {
    "a": np.random.default_rng(0).permutation(np.linspace(0.7, 2.0, 40)).tolist(),
    "b": np.linspace(-2.0, 2.0, 40).tolist(),
}


def unequal_ses(n: int) -> np.ndarray:
    sample = simulate(STANDARD["bimodal"], n, 0)
    return np.array([sample.estimate, sample.se]).T


def equal_ses(n: int) -> np.ndarray:
    sample = simulate(replace(STANDARD["bimodal"], draw_se=lambda rng, n: np.full(n, 0.55)), n, 0)
    return np.array([sample.estimate, sample.se]).T


def responses(n: int) -> np.ndarray:
    rng = np.random.default_rng(n)
    chance = special.expit(ITEMS["a"] * (rng.normal(size=(n, 1)) - ITEMS["b"]))
    return rng.binomial(1, chance)


def fit_default(data: np.ndarray) -> None:
    gm.fit(gm.Estimates(*data.T)).posterior().mean()


def fit_efron(data: np.ndarray) -> None:
    gm.fit(gm.Estimates(*data.T), prior=gm.Efron()).posterior().mean()


def fit_npmle(data: np.ndarray) -> None:
    gm.fit(gm.Estimates(*data.T), prior=gm.NPMLE()).posterior().mean()


def score_eap(data: np.ndarray) -> None:
    import pandas as pd  # Here, so that it adds nothing to the other rows' memory.

    posterior = gm.score(gm.Responses(data, gm.Items(pd.DataFrame(ITEMS))), stats.norm())
    posterior.mean()
    posterior.std()


@dataclass(frozen=True)
class Comparison:
    make_data: Callable[[int], np.ndarray]
    job: Callable[[np.ndarray], None]
    peer: str
    r_function: str
    sizes: tuple[int, ...] = (10**3, 10**4, 10**5, 10**6)


COMPARISONS = {
    "default": Comparison(
        unequal_ses,
        fit_default,
        "deconvolveR",
        "fit_deconvolver",
    ),
    "efron": Comparison(unequal_ses, fit_efron, "deconvolveR", "fit_deconvolver", (10**3,)),
    "equal-se": Comparison(
        equal_ses,
        fit_default,
        "deconvolveR, binned",
        "fit_deconvolver_binned",
    ),
    "npmle": Comparison(unequal_ses, fit_npmle, "mixsqp", "fit_mixsqp", (10**3, 10**5)),
    "eap": Comparison(responses, score_eap, "mirt", "fscores", (10**5,)),
}


class Timing(NamedTuple):
    seconds: float
    first_call: float
    peak_mb: float


def time_peer(name: str, n: int) -> float:
    comparison = COMPARISONS[name]
    data = comparison.make_data(n)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.bin")
        data.T.astype(float).tofile(path)
        request = {
            "peer": comparison.r_function,
            "data": str(path),
            "rows": n,
            "columns": data.shape[1],
            "items": ITEMS,
            "most_runs": MOST_RUNS,
            "enough_seconds": ENOUGH_SECONDS,
        }
        return run_r("speed.R", request)


def time_gmodel(name: str, n: int) -> Timing:
    # A spawned process would inherit this one's peak memory; a fork server's child does not.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        return process.submit(_time_here, name, n).result()


def _time_here(name: str, n: int) -> Timing:
    comparison = COMPARISONS[name]
    data = comparison.make_data(n)

    def run() -> float:
        start = time.perf_counter()
        comparison.job(data)
        return time.perf_counter() - start

    first_call = run()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_bytes = peak if sys.platform == "darwin" else 1024 * peak
    seconds: list[float] = []
    while len(seconds) < MOST_RUNS and sum(seconds) < ENOUGH_SECONDS:
        seconds.append(run())
    return Timing(statistics.median(seconds), first_call, peak_bytes / 1e6)


def compare(name: str, n: int, side: str | None) -> dict[str, str]:
    """One row of the table, from one side alone or from both."""
    comparison = COMPARISONS[name]
    row = {"Work": name, "N": f"{n:,}"}
    peer_times, our_times = [], []
    for _ in range(TURNS if n <= MOST_ROWS_FOR_TURNS else 1):
        peer_times += [time_peer(name, n)] if side != "gmodel" else []
        our_times += [time_gmodel(name, n)] if side != "peers" else []
    if peer_times:
        row |= {"Peer": comparison.peer, "Peer (s)": f"{min(peer_times):.3g}"}
    if our_times:
        ours = min(our_times)
        row |= {
            "gmodel (s)": f"{ours.seconds:.3g}",
            "First call (s)": f"{ours.first_call:.3g}",
            "Peak (MB)": f"{ours.peak_mb:.0f}",
        }
    if side is None:
        row["Times faster"] = f"{min(peer_times) / ours.seconds:.2f}"
    return row


def growth() -> str:
    """Ten million persons beside one million."""
    million, more = (time_gmodel("default", n) for n in (10**6, 10**7))
    ratio = more.seconds / million.seconds
    return (
        f"Ten million persons take {more.seconds:.2g} s, {ratio:.1f} times a million's, and "
        f"{more.peak_mb:.0f} MB."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--compare", choices=COMPARISONS, nargs="+", default=list(COMPARISONS))
    parser.add_argument("--min-n", type=float, default=0, help="the smallest N to run")
    parser.add_argument("--max-n", type=float, default=1e6, help="the largest N to run")
    parser.add_argument("--only", choices=["gmodel", "peers"], help="time one side, with no ratios")
    options = parser.parse_args()
    work = [
        (name, n)
        for name in options.compare
        for n in COMPARISONS[name].sizes
        if options.min_n <= n <= options.max_n
    ]
    if not work:
        parser.error("none of these comparisons has an N in that range")
    for index, (name, n) in enumerate(work):
        row = compare(name, n, options.only)
        if index == 0:
            print(markdown(list(row)))
        print(markdown_row(row.values()), flush=True)
    if ("default", 10**6) in work and options.only != "peers":
        print("\n" + growth())


if __name__ == "__main__":
    main()
