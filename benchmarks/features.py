"""Seconds and peak memory for every feature, through Python and through the command line.

The data are simulated to be unlike those that gmodel was tuned on: heavy tails, SEs over three
decades, and sparse item responses. Each measurement runs in a process of its own. Python's times
leave out imports; the command line's are of the whole process, from CSV to CSV.

With --targets it prints instead the CPU time of the dearest questions as multiples of a fit, and
the sizes of saved fits.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import special, stats
from tables import markdown, markdown_row

import gmodel as gm
from gmodel.priors.mcmc import dirichlet

ITEMS = pd.DataFrame(
    {"item": [f"q{j}" for j in range(40)], "a": np.resize([0.8, 1.2, 1.7], 40)}
).assign(b=np.linspace(-2, 2, 40))


class Inputs:
    """One simulated table for each kind of data."""

    def __init__(self, n: int) -> None:
        self.n, self.rng = n, np.random.default_rng(n)
        self.theta = 0.7 * self.rng.standard_t(4, n)

    @cached_property
    def estimates(self) -> dict:
        rng, n = self.rng, self.n
        se = 10 ** rng.uniform(-2, 1, n)
        extras = {"z": rng.normal(size=n), "group": rng.integers(10, size=n)}
        extras |= {"w": rng.lognormal(0, 0.5, n), "cluster": rng.integers(50, size=n)}
        return {"estimate": self.theta + se * rng.normal(size=n), "se": se, **extras}

    @cached_property
    def binomial(self) -> dict:
        trials = np.rint(10 ** self.rng.uniform(0, 3, self.n)).astype(int)
        return {"successes": self.rng.binomial(trials, special.expit(self.theta)), "trials": trials}

    @cached_property
    def poisson(self) -> dict:
        exposure = 10 ** self.rng.uniform(-1, 2, self.n)
        rate = np.exp(np.minimum(self.theta, 10))
        return {"counts": self.rng.poisson(exposure * rate), "exposure": exposure}

    @cached_property
    def alphas(self) -> dict:
        n = self.rng.integers(15, 500, self.n)
        alpha = 1 - np.exp(-1.6 - 0.3 * self.theta) / self.rng.f(n - 1, 9 * (n - 1))
        return {"alpha": alpha, "n": n, "n_items": np.full(self.n, 10)}

    @cached_property
    def responses(self) -> dict:
        """Each person answers about half of the items."""
        table = {}
        for item, a, b in ITEMS.itertuples(index=False):
            right = self.rng.random(self.n) < special.expit(a * (self.theta - b))
            table[item] = np.where(self.rng.random(self.n) < 0.5, right, np.nan).astype(np.float32)
        return table

    @cached_property
    def published(self) -> dict:
        """Raw scores on all the items, their scale scores and CSEMs, and classical scores."""
        items, line = gm.Items(ITEMS), np.linspace(-9, 9, 1801)
        raw = items.simulate(self.theta, rng=self.rng).sum(axis=1)
        theta = np.interp(raw.clip(0.3, 39.7), items.expected_score(line), line).clip(-3, 3)
        table = {"raw": raw, "estimate": np.rint(500 + 50 * theta)}
        table["se"] = np.rint(50 / np.sqrt(items.information(theta)))
        return table | {"rounded": np.rint(2 * self.rng.normal(self.theta, 0.4)).clip(-4, 4)}

    @cached_property
    def studies(self) -> dict:
        rng, n = self.rng, self.rng.integers(8, 200, self.n)
        table = {"n": n, "mean": rng.normal(self.theta, 2 / np.sqrt(n))}
        table["sd"] = 2 * np.sqrt(rng.chisquare(n - 1) / (n - 1))
        table["r"] = np.tanh(rng.normal(0.5 + 0.2 * self.theta, 1 / np.sqrt(n - 3)))
        for name, side in ("events", 1), ("control_events", -1):
            table[name] = rng.binomial(n, special.expit(side * self.theta / 2 - 1.5))
        return table | {"control_n": n}

    @cached_property
    def subscores(self) -> dict:
        return {name: self.rng.normal(self.theta, 0.7) for name in "abc"}

    @cached_property
    def scores(self) -> dict:
        posterior = gm.score(responses(self.responses), stats.norm())
        return {"estimate": posterior.mean(), "se": posterior.std()}


def responses(table: dict) -> gm.Responses:
    return gm.Responses(pd.DataFrame(table), gm.Items(ITEMS))


def fit(table: dict, **options) -> gm.Fit:
    return gm.fit(table["estimate"], table["se"], **options)


def fitting(table: str, make_fit, options: str | None = "") -> tuple:
    """A feature that is timed as a fit and all posterior means."""
    return table, lambda t: lambda: make_fit(t).posterior().mean(), options


def after_fit(work, options: str | None) -> tuple:
    """A feature that is timed on a fit which exists already."""
    return "estimates", lambda t: partial(work, fit(t)), options


def save_and_load(made: gm.Fit) -> None:
    made.save("prior.json")
    gm.load("prior.json")


def kind(table: str, make_data, options: str) -> tuple:
    return fitting(table, lambda t: gm.fit(make_data(t)), options)


def family(prior: gm.Family, options: str) -> tuple:
    return fitting("estimates", lambda t: fit(t, prior=prior), options)


# Each feature's table, the function that prepares its timed call, and its command-line options.
FEATURES = {
    "Estimates": fitting("estimates", fit),
    "t noise": kind(
        "estimates", lambda t: gm.Estimates(t["estimate"], t["se"], 6), "--kind t --df 6"
    ),
    "Binomial": kind("binomial", lambda t: gm.Binomial(**t), "--kind binomial"),
    "Poisson": kind("poisson", lambda t: gm.Poisson(**t), "--kind poisson"),
    "Alphas": kind("alphas", lambda t: gm.Alphas(**t), "--kind alpha"),
    "Scores": kind(
        "scores", lambda t: gm.Scores(*t.values(), "eap", (0, 1)), "--kind eap --scoring-prior 0 1"
    ),
    "Responses": kind("responses", responses, "--kind responses --items items.csv"),
    "a published table": kind(
        "published", lambda t: gm.Scores(t["estimate"], t["se"], "ml"), "--kind ml"
    ),
    "rounded and clipped": kind(
        "published", lambda t: gm.Estimates(t["rounded"], 0.8), "--estimate rounded --se 0.8"
    ),
    "SumScores": kind(
        "published",
        lambda t: gm.SumScores(t["raw"], gm.Items(ITEMS)),
        "--sum-score raw --items items.csv",
    ),
    "kr20": kind(
        "published",
        lambda t: gm.Binomial(t["raw"], 40, kr20=0.85),
        "--successes raw --trials 40 --kr20 0.85",
    ),
    "Means": kind("studies", lambda t: gm.Means(t["mean"], t["sd"], t["n"]), "--kind means"),
    "Correlations": kind("studies", lambda t: gm.Correlations(t["r"], t["n"]), "--r r"),
    "TwoByTwo": kind(
        "studies",
        lambda t: gm.TwoByTwo(t["events"], t["n"], t["control_events"], t["n"]),
        "--kind two-by-two --n n",
    ),
    "three values jointly": fitting(
        "subscores",
        lambda t: gm.fit_joint(frame := pd.DataFrame(t), np.full(frame.shape, 0.5)),
        "joint --estimates a,b,c --ses 0.5,0.5,0.5",
    ),
    "Efron": family(gm.Efron(), "--prior efron"),
    "NPMLE": family(gm.NPMLE(), "--prior npmle"),
    "Gaussian": family(gm.Gaussian(), "--prior gaussian"),
    "hierarchical normal": family(
        gm.Gaussian(hyperprior="flat"), "--prior gaussian --hyperprior flat"
    ),
    "DirichletProcess": family(gm.DirichletProcess(rng=0), "--prior dirichlet --seed 0"),
    "unimodal": family(gm.Spline(unimodal=True), "--unimodal"),
    "covariates": fitting(
        "estimates", lambda t: fit(t, location=pd.DataFrame({"z": t["z"]})), "--location z"
    ),
    "groups": fitting("estimates", lambda t: fit(t, groups=t["group"]), "--groups group"),
    "survey design": fitting(
        "estimates",
        lambda t: fit(t, sampling_weights=t["w"], clusters=t["cluster"]),
        "--sampling-weights w --clusters cluster",
    ),
    "intervals": after_fit(lambda f: f.posterior().interval(), None),
    "ranks": after_fit(lambda f: f.posterior().ranks(), "--add ranks"),
    "triple-goal": after_fit(lambda f: f.posterior().triple_goal(), "--add triple-goal"),
    "selection": after_fit(lambda f: f.posterior().select(0), "--select 0"),
    "5 plausible values": after_fit(
        lambda f: f.posterior().plausible_values(5, rng=0), "--plausible-values 5"
    ),
    "classification": after_fit(
        lambda f: f.classification([-1, 0, 1]), "--cuts -1,0,1 --show classification"
    ),
    "infer": after_fit(lambda f: f.infer(lambda g: g.cdf([-1, 0, 1])), None),
    "bootstrap, 50 refits": after_fit(
        lambda f: f.bootstrap(replicates=50, rng=0), "--bootstrap person --replicates 50"
    ),
    "sample": after_fit(lambda f: f.sample(rng=0), "--sample --seed 0"),
    "predictive check": after_fit(lambda f: f.predictive_check(rng=0), "--show predictive"),
    "save and load": after_fit(save_and_load, "--save prior.json"),
    "report": after_fit(lambda f: f.report("report.html"), "--report report.html"),
}


def cpu_seconds(call) -> float:
    """The least of three runs."""
    return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=3))


def estimates(n: int, low: float, high: float) -> gm.Estimates:
    inputs = Inputs(n)
    se = np.exp(inputs.rng.uniform(np.log(low), np.log(high), n))
    return gm.Estimates(inputs.rng.normal(inputs.theta, se), se)


def raw_scores(n: int) -> tuple[gm.Binomial, np.ndarray]:
    inputs = Inputs(n)
    scores = inputs.rng.binomial(40, special.expit(inputs.theta))
    return gm.Binomial(np.arange(41), 40), np.bincount(scores, minlength=41)


def with_intervals(data: gm.Data, weights: np.ndarray | None) -> gm.Fit:
    made = gm.fit(data, weights=weights)
    made.posterior().columns()
    return made


def print_multiples() -> None:
    questions = {
        "`select`": lambda f: f.posterior().select(0.5),
        "five plausible values": lambda f: f.posterior().plausible_values(5, rng=0),
        "`predictive_check`": lambda f: f.predictive_check(rng=0),
    }
    cases = {
        "500,000 rows, SEs 0.03 to 3": lambda: (estimates(500_000, 0.03, 3), None),
        "10,000 such rows": lambda: (estimates(10_000, 0.03, 3), None),
        "1,000,000 such rows": lambda: (estimates(1_000_000, 0.03, 3), None),
        "500,000 rows, SEs 0.3 to 0.8": lambda: (estimates(500_000, 0.3, 0.8), None),
        "500,000 `Binomial` rows": lambda: (gm.Binomial(**Inputs(500_000).binomial), None),
        "41 raw scores of 100,000 persons": lambda: raw_scores(100_000),
        "41 raw scores of 10,000,000 persons": lambda: raw_scores(10_000_000),
    }
    print(markdown(["Data", "Fit with intervals (s)", *(f"{name} (×)" for name in questions)]))
    for name, make in cases.items():
        run = partial(with_intervals, *make())
        made, unit = run(), cpu_seconds(run)
        multiples = (cpu_seconds(partial(ask, made)) / unit for ask in questions.values())
        print(markdown_row([name, f"{unit:.2g}", *(f"{m:.1f}" for m in multiples)]), flush=True)


def print_limits() -> None:
    print(markdown(["Work", "Figure"]))
    seconds = cpu_seconds(partial(gm.fit, estimates(10_000, 0.01, 10), prior=gm.NPMLE()))
    print(markdown_row(["`NPMLE`, 10,000 rows with SEs 0.01 to 10", f"{seconds:.2g} s"]))
    made, at = gm.fit(estimates(1000, 0.3, 0.8)), np.linspace(-3, 3, 100_000)
    tracemalloc.start()
    made.infer(lambda g: g.cdf(at))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(markdown_row(["`infer` of 100,000 values", f"{peak / 1e6:.0f} MB"]))


def print_sizes() -> None:
    schools, data = gm.datasets.eight_schools(), estimates(1000, 0.3, 0.8)
    rng = np.random.default_rng(0)
    subscores = rng.multivariate_normal(np.zeros(3), 0.5 + 0.75 * np.eye(3), 1000)
    fits = {
        "eight schools": lambda: fit(schools),
        "eight schools, `Gaussian`": lambda: fit(schools, prior=gm.Gaussian()),
        "1,000 persons": lambda: gm.fit(data),
        "the same, `Gaussian`": lambda: gm.fit(data, prior=gm.Gaussian()),
        "the same, `NPMLE`": lambda: gm.fit(data, prior=gm.NPMLE()),
        "the same, unimodal": lambda: gm.fit(data, prior=gm.Spline(unimodal=True)),
        "the same, in ten groups": lambda: gm.fit(data, groups=np.arange(1000) % 10),
        "the same, bootstrapped": lambda: gm.fit(data).bootstrap(rng=0),
        "the same, sampled, with its chains": lambda: gm.fit(data).sample(rng=0),
        "three subscores, jointly": lambda: gm.fit_joint(subscores, np.full((1000, 3), 0.5)),
    }
    print(markdown(["Fit", "kB"]))
    with tempfile.TemporaryDirectory() as scratch:
        for name, make in fits.items():
            make().save(path := Path(scratch) / "fit.json")
            print(markdown_row([name, f"{path.stat().st_size / 1000:.0f}"]), flush=True)


def time_in_python(name: str, n: int) -> float:
    table, prepare, _ = FEATURES[name]
    prepare(getattr(Inputs(60), table))()  # imports and cvxpy's compilation
    call = prepare(getattr(Inputs(n), table))
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(command: list[str], folder: Path, reports_time: bool) -> str:
    """Seconds and peak MB of a process. Linux counts memory in kB, and macOS in bytes."""
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        return "failed"
    seconds = json.loads(output) if reports_time else time.perf_counter() - start
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return (
        f"{seconds:.2g} ({megabytes:.0f})" if seconds < 10 else f"{seconds:.0f} ({megabytes:.0f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=float, nargs="+", default=[1e2, 1e4, 1e6])
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument(
        "--through", nargs="+", choices=["Python", "CLI"], default=["Python", "CLI"]
    )
    parser.add_argument("--targets", action="store_true", help="multiples of a fit, and file sizes")
    parser.add_argument("--child", choices=["time", "write"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    sizes = [int(n) for n in options.sizes]
    if options.targets:
        for table in print_multiples, print_limits, print_sizes:
            table()
            print()
        return
    if options.child == "time":
        print(time_in_python(options.only[0], sizes[0]))
        return
    if options.child == "write":
        table = FEATURES[options.only[0]][0]
        columns = getattr(Inputs(sizes[0]), table)
        pl.DataFrame(columns, nan_to_null=True).write_csv(f"{table}{sizes[0]}.csv")
        return

    print(
        markdown(
            ["Seconds (peak MB)", *(f"{w}, N = {n:,}" for w in options.through for n in sizes)]
        )
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        ITEMS.to_csv(folder / "items.csv", index=False)
        for name in options.only:
            cells = [cell(name, way, n, folder) for way in options.through for n in sizes]
            print(markdown_row([name, *cells]), flush=True)


def cell(name: str, way: str, n: int, folder: Path) -> str:
    table, _, flags = FEATURES[name]
    child = [sys.executable, str(Path(__file__).resolve()), "--only", name, "--sizes", str(n)]
    if name == "DirichletProcess" and n > dirichlet.MOST_PERSONS:
        return "refused"
    if way == "Python":
        return measure([*child, "--child", "time"], folder, reports_time=True)
    if flags is None:
        return "always"
    if not (folder / f"{table}{n}.csv").exists():  # by a child, so that this process stays small
        subprocess.run([*child, "--child", "write"], cwd=folder, check=True)
    job, *options = (flags if flags.startswith("joint") else f"fit {flags}").split()
    command = [sys.executable, "-m", "gmodel", job, f"{table}{n}.csv", "--out", "out.csv"]
    return measure([*command, *options], folder, reports_time=False)


if __name__ == "__main__":
    main()
