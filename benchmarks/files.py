"""Time the command line on a simulated table, beside bare Polars, each as a whole process.

Usage: python benchmarks/files.py [ROWS] [RUNS]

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


def main(n_rows=10**6, n_runs=5):
    jobs = {k: v for k, v in JOBS.items() if n_rows <= MOST_ROWS_FOR_POLARS or "Polars" not in k}
    with TemporaryDirectory() as folder:
        run(folder, ["-c", SIMULATE, "1000"])
        for job in jobs.values():
            run(folder, job)
        run(folder, ["-c", SIMULATE, str(n_rows)])
        runs = [{name: run(folder, job) for name, job in jobs.items()} for _ in range(n_runs)]
    print(f"{f'{n_rows:,} rows':<30}{'wall s':>9}{'CPU s':>9}{'MB':>7}")
    for name in jobs:
        wall, cpu, megabytes = map(min, zip(*(each[name] for each in runs), strict=True))
        print(f"{name:<30}{wall:9.2f}{cpu:9.2f}{megabytes:7.0f}")


if __name__ == "__main__":
    main(*(int(float(text)) for text in sys.argv[1:]))
