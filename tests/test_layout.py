"""Private names stay private, and importing the package costs next to nothing."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import gmodel

ROOT = Path(gmodel.__file__).parent
MODULES = {path.relative_to(ROOT): ast.parse(path.read_bytes()) for path in ROOT.rglob("*.py")}


def imported(nodes):
    """The dotted name of everything of gmodel's that these statements import, in parts."""
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = ((prefix + alias.name).split(".") for alias in node.names)
            yield from (name[1:] for name in names if name[0] == "gmodel" and name[1:])


def test_private_names_stay_in_their_module():
    assert not [
        (str(path), name)
        for path, tree in MODULES.items()
        for name in imported(ast.walk(tree))
        if name[-1].startswith("_")
    ]


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import gmodel.cli", "numpy scipy polars pandas"),
        ("from gmodel import fit", "pandas polars matplotlib cvxpy scipy.stats statsmodels dask"),
    ],
)
def test_heavy_libraries_wait_until_they_are_needed(statement, unwanted):
    code = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "gmodel" in loaded
    assert not set(loaded) & set(unwanted.split())
