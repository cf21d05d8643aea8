"""Private names stay private, and importing the package costs next to nothing."""

import ast
import subprocess
import sys
import tomllib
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


def test_every_required_package_is_imported():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    required = {name.partition(">=")[0].replace("-", "_") for name in project["dependencies"]}
    nodes = [node for tree in MODULES.values() for node in ast.walk(tree)]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
    assert required <= {str(module).partition(".")[0] for module in modules}


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import gmodel.cli", "numpy scipy polars pandas"),
        ("import gmodel.cli.jobs; gmodel.fit([1, 3, 8, 2], 1)", "scipy.interpolate scipy.optimize"),
        ("from gmodel import fit", "pandas polars matplotlib cvxpy scipy.stats statsmodels dask"),
    ],
)
def test_heavy_libraries_wait_until_they_are_needed(statement, unwanted):
    code = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "gmodel" in loaded
    assert not set(loaded) & set(unwanted.split())
