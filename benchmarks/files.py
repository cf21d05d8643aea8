"""Time the command line on a simulated table, beside bare Polars, each as a whole process.

Usage: python benchmarks/files.py [ROWS] [RUNS] [--responses]

With --responses the table has 40 items, half of the answers missing, a group and a covariate.
The jobs take turns, and each figure is the least over the runs.
"""

import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

SIMULATE = r"""
import sys, numpy as np, polars as pl
rng, n_rows = np.random.default_rng(0), int(sys.argv[1])
n = min(10**6, n_rows)  # a larger table repeats these rows
theta = rng.normal(np.where(rng.random(n) < 0.4, -1.2, 0.8), 0.45)
se = rng.uniform(0.3, 0.8, n)
frame = pl.DataFrame({"id": np.arange(n), "estimate": rng.normal(theta, se), "se": se})
if sys.argv[2:]:
    items = pl.DataFrame({"item": [f"q{j}" for j in range(40)], "b": np.linspace(-2, 2, 40)})
    items.with_columns(a=1.2).write_csv("items.csv")
    frame = pl.DataFrame({"region": rng.integers(20, size=n), "z": rng.normal(size=n).round(2)})
    theta += 0.3 * frame["z"].to_numpy() + 0.02 * frame["region"].to_numpy()
    for item, b in items.iter_rows():
        right = np.where(rng.random(n) < 0.5, rng.logistic(size=n) < 1.2 * (theta - b), np.nan)
        frame = frame.with_columns(pl.Series(item, right, nan_to_null=True).cast(pl.Int8))
header, rows = frame.write_csv(float_precision=6).encode().split(b"\n", 1)
with open("in.csv", "wb") as file:
    file.writelines([header + b"\n", *[rows] * (n_rows // n)])
"""
POLARS = """
import polars as pl
x, se = pl.col("estimate"), pl.col("se")
frame = pl.read_csv("in.csv").with_columns(a=x / 3, b=se / 3, c=x - se / 3, d=x + se / 3)
frame.write_csv("out.csv")
"""
GMODEL = ["-m", "gmodel"]
JOBS = {
    "bare Polars, CSV to CSV": ["-c", POLARS],
    "gmodel --help": [*GMODEL, "--help"],
    "gmodel fit, CSV to CSV": [*GMODEL, "fit", "in.csv", "--out", "out.csv", "--save", "g.json"],
    "gmodel score, CSV to Parquet": [*GMODEL, "score", "g.json", "in.csv", "--out", "out.parquet"],
}
FIT_ANSWERS = [*GMODEL, "fit", "in.csv", "--items", "items.csv", "--out", "out.csv"]
RESPONSE_JOBS = {
    "responses, CSV to CSV": FIT_ANSWERS,
    "with groups and a covariate": [*FIT_ANSWERS, "--groups", "region", "--location", "z"],
}
MOST_ROWS_FOR_POLARS = 10**7  # it holds the whole table


def run(folder, arguments):
    """Wall seconds, CPU seconds, and peak megabytes."""
    # Bytecode is cached, as it is in an installed package.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments],
        cwd=folder,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    said = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(said.decode())
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def main(n_rows=10**6, n_runs=5, flags=()):
    jobs = {k: v for k, v in JOBS.items() if n_rows <= MOST_ROWS_FOR_POLARS or "Polars" not in k}
    jobs = RESPONSE_JOBS if flags else jobs
    with TemporaryDirectory() as folder:
        run(folder, ["-c", SIMULATE, "1000", *flags])
        for job in jobs.values():
            run(folder, job)
        run(folder, ["-c", SIMULATE, str(n_rows), *flags])
        runs = [{name: run(folder, job) for name, job in jobs.items()} for _ in range(n_runs)]
    print(f"{f'{n_rows:,} rows':<30}{'wall s':>9}{'CPU s':>9}{'MB':>7}")
    for name in jobs:
        wall, cpu, megabytes = map(min, zip(*(each[name] for each in runs), strict=True))
        print(f"{name:<30}{wall:9.2f}{cpu:9.2f}{megabytes:7.0f}")


if __name__ == "__main__":
    given = [text for text in sys.argv[1:] if text == "--responses"]
    main(*(int(float(text)) for text in sys.argv[1:] if text not in given), flags=given)
