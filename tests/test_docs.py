"""Everything that the manual shows as code is run: its pages, the examples and the docstrings."""

import doctest
import importlib
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import gmodel as gm
from gmodel.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NOT_RUN = {"text", "r", "json"}
DOCTESTED = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts)
    for path in sorted(ROOT.glob("src/**/*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GMODEL_DEBUG", "1")
    monkeypatch.setenv("MPLBACKEND", "agg")
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def run_commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            assert words[0] == "gmodel", f"Fence other commands as text: {line}"
            result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"


def run_example(name, arguments, monkeypatch):
    path = str(ROOT / "examples" / name)
    monkeypatch.setattr(sys, "argv", [path, *arguments])
    runpy.run_path(path, run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page_runs_from_top_to_bottom(page):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    assert "```" not in FENCE.sub("", text), "An indented or unclosed block would not be run."
    for block in FENCE.finditer(text):
        language, code = block.groups()
        if language == "python":
            # Blank lines in front give a traceback the page's own line numbers.
            padding = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(padding + code, page, "exec"), namespace)
        elif language == "sh":
            run_commands(code)
        else:
            assert language in NOT_RUN, f"Fence this as python, sh or one of {NOT_RUN}:\n{code}"


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_example_runs_on_bundled_data(name, monkeypatch, capsys):
    run_example(name, [], monkeypatch)
    assert_reports_numbers(capsys.readouterr().out)


@pytest.mark.parametrize(
    "command",
    [
        "true_scores.py sat12_responses.csv sat12_2pl_items.csv",
        "scoring_prior.py science_responses.csv science_grm_items.csv grm",
        "reliability.py --alphas reliability_demir2022.csv --thetas reliability_irw_theta.csv",
    ],
)
def test_example_runs_on_real_files(command, shared, monkeypatch, capsys):
    name, *words = command.split()
    arguments = [str(shared / "data" / word) if word.endswith(".csv") else word for word in words]
    run_example(name, arguments, monkeypatch)
    assert_reports_numbers(capsys.readouterr().out)


def assert_reports_numbers(output):
    assert re.search(r"\d\.\d", output)
    assert not re.search(r"\bnan\b", output, re.IGNORECASE), output


@pytest.mark.parametrize("module", DOCTESTED)
def test_docstring_examples(module):
    found = doctest.testmod(importlib.import_module(module), verbose=False)
    assert found.attempted
    assert not found.failed


def test_the_api_reference_has_every_public_name():
    text = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/api/*.md"))
    assert set(gm.__all__) <= set(re.findall(r"^::: gmodel\.(\w+)$", text, re.MULTILINE))


@pytest.mark.parametrize("public", [gm.Fit, gm.Posterior])
def test_every_public_member_is_documented(public):
    """The reference lists all that these classes show."""
    members = {name: getattr(public, name) for name in dir(public) if name[0] != "_"}
    assert [name for name, member in members.items() if not member.__doc__] == []
