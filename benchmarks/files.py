"""Time reading and writing a simulated table, beside bare Polars, each as a whole process.

Usage: python benchmarks/files.py [ROWS]
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

SIMULATE = """
import sys, numpy as np, polars as pl
rng, n_rows = np.random.default_rng(0), int(sys.argv[1])
with open("in.csv", "wb") as file:
    for start in range(0, n_rows, 10**6):
        n = min(10**6, n_rows - start)
        columns = start + np.arange(n), rng.normal(size=n), rng.uniform(0.2, 1, n)
        frame = pl.DataFrame(columns, schema=["id", "estimate", "se"], orient="col")
        frame.write_csv(file, include_header=not start, float_precision=6)
"""
POLARS = """
import sys, numpy, polars as pl
frame = pl.read_csv(sys.argv[1])
x, se = frame["estimate"], frame["se"]
frame.with_columns(a=x / 3, b=se / 3, c=x - se / 3, d=x + se / 3).write_csv(sys.argv[2])
"""
GMODEL = """
import sys
from gmodel.io.columns import find_estimates
from gmodel.io.tables import open_table
from gmodel.io.writing import write_table
table = open_table(sys.argv[1])
columns = find_estimates(table.columns)
for batch in table:  # the pass that a fit makes
    columns.read(batch)
def new_columns(batch):
    x, se = columns.read(batch)
    return dict(a=x / 3, b=se / 3, c=x - se / 3, d=x + se / 3)
write_table(sys.argv[2], table, new_columns)
"""


def run(folder, script, *arguments):
    process = subprocess.Popen([sys.executable, "-c", script, *arguments], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The run failed.")
    return f"{usage.ru_utime + usage.ru_stime:.2f} CPU s, {usage.ru_maxrss / 1000:.0f} MB"


def main(n_rows):
    with TemporaryDirectory() as folder:
        run(folder, SIMULATE, str(n_rows))
        if n_rows <= 10**7:
            print("Polars, CSV to CSV:", run(folder, POLARS, "in.csv", "polars.csv"))
        print("gmodel, CSV to CSV:", run(folder, GMODEL, "in.csv", "out.csv"))
        Path(folder, "out.csv").unlink()
        print("gmodel, CSV to Parquet:", run(folder, GMODEL, "in.csv", "out.parquet"))


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if len(sys.argv) > 1 else 10**6)
