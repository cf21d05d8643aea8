"""Everything that the manual shows as code is run: its pages, the examples and the docstrings."""

import doctest
import importlib
import inspect
import os
import pkgutil
import re
import runpy
import shlex
import sys
from decimal import Decimal
from functools import cached_property
from itertools import chain
from pathlib import Path

import pytest
from click.testing import CliRunner

import gmodel as gm
from gmodel.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NOT_RUN = {"text", "r", "json"}
NUMBER = re.compile(r"(-?\d[\d,]*\.?\d*(?:e[-+]?\d+)?)")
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
            print(result.output, end="")


def says(printed, shown):
    """Whether words agree, and numbers to about their last digit. A line "..." is any text."""

    def pattern(part):
        pieces = NUMBER.split(part.strip())
        texts = (r"\s*".join(map(re.escape, text.split())) for text in pieces[::2])
        return rf"\s*{NUMBER.pattern}\s*".join(texts), pieces[1::2]

    patterns, numbers = zip(*map(pattern, re.split(r"(?m)^\.\.\.$", shown)), strict=True)
    found = re.fullmatch(".*?".join(patterns), printed.strip(), re.DOTALL)

    def is_close(ours, theirs):
        ours, theirs = (Decimal(text.replace(",", "")) for text in (ours, theirs))
        digit = min(theirs.as_tuple().exponent, 0)
        return abs(ours - theirs) <= Decimal(1).scaleb(digit) * (digit < 0) + abs(theirs) / 1000

    return bool(found) and all(map(is_close, found.groups(), chain(*numbers)))


def run_example(name, arguments, monkeypatch):
    path = str(ROOT / "examples" / name)
    monkeypatch.setattr(sys, "argv", [path, *arguments])
    runpy.run_path(path, run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page_runs_from_top_to_bottom_and_prints_what_it_shows(page, capsys):
    """With GMODEL_REFRESH=1, each `output` block that is out of date is written again."""
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    assert "```" not in FENCE.sub("", text), "An indented or unclosed block would not be run."
    for block in FENCE.finditer(text):
        language, code = block.groups()
        printed = capsys.readouterr().out
        if language == "output":
            if os.environ.get("GMODEL_REFRESH") and not says(printed, code):
                fresh = "\n".join(line.rstrip() for line in printed.strip("\n").splitlines())
                now = page.read_text(encoding="utf-8")
                page.write_text(now.replace(block[0], f"```output\n{fresh}\n```", 1), "utf-8")
            else:
                assert says(printed, code), (
                    f"The page shows\n{code}\nbut this is printed:\n{printed}"
                )
        elif language == "python":
            # Blank lines in front give a traceback the page's own line numbers.
            padding = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(padding + code, page, "exec"), namespace)
        elif language == "sh":
            run_commands(code)
        else:
            assert language in NOT_RUN, (
                f"Fence this as python, sh, output or one of {NOT_RUN}:\n{code}"
            )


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


def reference():
    """What docs/api shows, by name: the object, and whether users call it."""
    text = "".join(page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/api/*.md")))
    for name, options in re.findall(r"^::: (\S+)\n((?: .*\n)*)", text, re.MULTILINE):
        owner = pkgutil.resolve_name(name)
        yield name, (owner, "merge_init_into_class: false" not in options)
        listed = re.search(r"members: \[(.*)\]", options)
        members = listed[1].split(", ") if listed else []
        if "members: null" in options:
            hidden = re.findall(r'"!(.*?)"', options) or ["^_"]
            public = getattr(owner, "__all__", vars(owner))
            members = [each for each in public if not re.match("|".join(hidden), each)]
        for member in members:
            yield f"{name}.{member}", (getattr(owner, member, None), True)


def faults(documented, is_called):
    """What a numpydoc docstring lacks. A method with no parameter can say its result in a line."""
    text = inspect.cleandoc(documented.__doc__ or "")
    if not text:
        return ["a docstring"]
    if not (is_called and callable(documented)):
        return []
    signature = inspect.signature(documented)
    parameters = [name for name in signature.parameters if name != "self"]
    sections = re.findall(r"^(?:Parameters|Attributes)\n-+\n((?:.+\n?)*)", text, re.MULTILINE)
    described = []
    for heading in re.findall(r"^(\S[^:\n]*).*\n +\S", "".join(sections), re.MULTILINE):
        names = [name for name in re.findall(r"\w+", heading) if name in parameters]
        # The site shows the first one's default for all that share a heading.
        if len({repr(signature.parameters[name].default) for name in names}) == 1:
            described += names
    lacking = [name for name in parameters if name not in described]
    has_result = inspect.isroutine(documented) and signature.return_annotation not in (None, "None")
    if parameters and has_result and not re.search(r"Returns\n-+\n.+\n +\S", text):
        lacking.append("Returns")
    return lacking


def test_the_api_reference_has_every_public_name():
    assert {f"gmodel.{name}" for name in gm.__all__} <= dict(reference()).keys()


def test_all_that_the_api_reference_shows_has_its_parameters_and_its_result():
    found = {
        name: faults(shown, is_called)
        for name, (shown, is_called) in reference()
        if isinstance(shown, property | cached_property)
        or (
            getattr(shown, "__module__", "").startswith("gmodel")
            and (inspect.isroutine(shown) or inspect.isclass(shown))
        )
    }
    assert {"gmodel.Posterior.ranks", "gmodel.Distribution.cdf", "gmodel.Fit.prior"} <= found.keys()
    assert {name: lacking for name, lacking in found.items() if lacking} == {}


def test_a_docstring_that_lacks_something_is_noticed():
    def method(self, cut, level) -> float:
        """A share.

        Parameters
        ----------
        cut : float
            Where.
        level : float
        """

    assert faults(method, is_called=True) == ["level", "Returns"]
    assert faults(lambda: 0, is_called=True) == ["a docstring"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_a_file_and_a_heading_in_the_raw_markdown(page):
    prose = re.sub(r"`.*?`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    assert "][gmodel" not in prose, "Only the built site can follow such a link."
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_command_line_page_names_every_option():
    text = (ROOT / "docs/command-line.md").read_text(encoding="utf-8")
    named = set(re.findall(r"--[a-z\d-]+", text))
    named |= {flag.replace("--", "--items-") for flag in named}
    for command in "fit", "score", "export", "reliability", "joint":
        listed = CliRunner().invoke(main, [command, "--help-all"]).output
        assert set(re.findall(r"^  (--[a-z\d-]+)", listed, re.MULTILINE)) <= named, command


def test_shown_output_is_compared_word_by_word_and_number_by_number():
    assert says("mean  -0.52\nSD 1,204\nend", "mean -0.51\n...\nend\n")
    assert not says("mean -0.52", "mean -0.55")
    assert not says("mean -0.52", "SD -0.52")
    assert not says("8 rows", "9 rows")
    assert not says("8 rows", "")
