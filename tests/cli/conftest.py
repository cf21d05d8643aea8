import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from gmodel.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in a folder of its own. With `fails`, it must stop with that in its message."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GMODEL_DEBUG", "1")

    def invoke(line, fails=None):
        before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert (result.exit_code != 0) == (fails is not None), result.output
        if fails is not None:
            assert fails in result.stderr
            assert not list(tmp_path.rglob(".gmodel-*"))
            assert before == {p: p.read_bytes() for p in tmp_path.rglob("*") if p.is_file()}
        return result

    return invoke


@pytest.fixture
def people(run):
    """A simulated table with columns for every kind of data, also saved as people.csv."""
    rng, n = np.random.default_rng(0), 120
    age, group = rng.integers(8, 16, n), rng.choice(["north", "south"], n)
    theta = 0.2 * (age - 12) + 0.8 * (group == "south") + rng.normal(0, 0.8, n)
    se = rng.uniform(0.3, 0.8, n).round(3)
    table = pd.DataFrame(
        {
            "id": [f"{i:03d}" for i in range(n)],
            "estimate": rng.normal(theta, se).round(3),
            "se": se,
            "dof": rng.integers(4, 20, n),
            "hits": rng.binomial(20, 1 / (1 + np.exp(-theta))),
            "events": rng.poisson(3 * np.exp(theta / 2)),
            "years": rng.uniform(1, 3, n).round(2),
            "alpha": (1 - np.exp(rng.normal(-1.5, 0.4, n))).round(3),
            "n": rng.integers(20, 200, n),
            "age": age,
            "region": group,
            "school": rng.integers(0, 30, n),
            "w": rng.integers(1, 4, n),
            **{f"rep{i}": rng.uniform(0.5, 3, n).round(2) for i in range(1, 9)},
        }
    )
    table.to_csv("people.csv", index=False)
    return table


@pytest.fixture
def streaming(monkeypatch):
    """Call it to treat every file as too large to hold, and to read it in many batches."""

    def start():
        monkeypatch.setattr("gmodel.tables.table.SMALL_BYTES", -1)
        monkeypatch.setattr("gmodel.tables.delimited.BLOCK_CHARACTERS", 40_000)
        monkeypatch.setattr("gmodel.tables.formats.BATCH_CELLS", 9_000)

    return start
