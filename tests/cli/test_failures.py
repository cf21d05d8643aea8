"""Whatever goes wrong gets a sentence, and leaves every file as it was. `run` checks the files."""

import errno
import os
import re
import signal
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmodel as gm
from gmodel.cli import main
from gmodel.cli.kinds import KINDS
from gmodel.cli.settings import name_of
from gmodel.tables.options import FileOptions


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere.csv", "There is no file nowhere.csv"),
        ("fit people.csv --se error", "There is no column 'error'"),
        ("fit people.csv --estimate region --se se", "has text in lines 2 ('"),
        ("fit people.csv --se -1", "--se -1 is negative"),
        ("fit people.csv --kind eap", "--scoring-prior 0 1"),
        ("fit people.csv --kind responses", "--items"),
        ("fit people.csv --grid 1 0 5", "--grid takes"),
        ("fit people.csv --cuts 1,0", "increasing"),
        ("fit people.csv --cuts 0 --level-names a,A", "different names"),
        ("fit people.csv --top nan", "nan is not a number"),
        ("fit people.csv --level nan", "nan is not a number"),
        ("fit people.csv --rescale 0 nan", "nan is not a number"),
        ("fit people.csv --bounds 0,nan", "nan is not a number"),
        ("fit people.csv --top 2.5", "--top takes"),
        ("fit people.csv --add nonsense", "'nonsense' is not one of"),
        ("fit people.csv --location height", "There is no column 'height'"),
        ("fit people.csv --groups region --show compare", "cannot go with --groups"),
        ("fit people.csv --groups region --reference west", "'west'"),
        ("fit people.csv --bootstrap person --sample", "cannot go with --sample"),
        ("fit people.csv --replicate-weights 'x*'", "No column matches"),
        ("fit people.csv --out people.csv", "would overwrite"),
        ("fit people.csv --save ./people.csv", "would overwrite"),
        ("fit people.csv --out a.csv --table a.csv", "--out and --table both name"),
        ("fit people.csv --save a.json --out no/a.csv", "folder does not exist"),
        ("fit people.csv --save ..", "not an ordinary file"),
        ("fit people.csv --out a.pdf", "End its name in"),
        ("fit people.csv --report a.csv", "End its name in .html"),
        ("score nowhere.json people.csv", "There is no file nowhere.json"),
        ("score people.csv people.csv", "not a saved gmodel fit"),
        ("export people.csv --table g.csv", "not a saved gmodel fit"),
        ("fit people.csv --show coefficients", "it needs --location, --scale or --precision-dep"),
        ("fit people.csv --n 5", "it needs --kind means, two-by-two, alpha, correlation or icc"),
        ("fit people.csv --weights w --no-weights", "cannot go with --weights"),
        ("example nothing", "eight_schools"),
    ],
)
def test_refusals(run, people, line, message):
    run(line, fails=message)


VALUES = {"MEAN SD": "0 1", "A B": "1 1", "LATER EARLIER": "a b", "P": "0.1", "": ""}
VALUES["LOW HIGH"] = "0 1"
# Commands under which as few options apply as can be.
BARE = {
    "fit": ["fit people.csv --kind normal --prior npmle", "fit people.csv --kind means"],
    "score": [
        "score prior.json people.csv --kind normal",
        "score prior.json people.csv --kind means",
    ],
    "joint": ["joint people.csv"],
    "export": ["export prior.json"],
}


@pytest.mark.parametrize("command", BARE)
def test_an_option_that_cannot_apply_is_refused(run, people, command):
    gm.fit([1, 2, 4], 1, prior=gm.Gaussian()).save("prior.json")
    options = [o for o in main.commands[command].params if hasattr(o, "when") and o.when.needs]
    assert options
    for option in options:
        value = getattr(option.type, "choices", [VALUES.get(option.metavar or "", "2")])[0]
        bare = BARE[command][option.name in ("estimate", "se", "variance", "limits", "step")]
        run(
            f"{bare} {option.opts[0]} {value}",
            fails=f"{option.opts[0]} does not apply here: it needs",
        )


def test_every_option_that_a_rule_or_a_kind_names_is_declared():
    options = [o for c in main.commands.values() for o in c.params if hasattr(o, "when")]
    rules = [o.when for o in options]
    rules += [entry.when for o in options for entry in getattr(o, "choices", {}).values()]
    named = {name for rule in rules for name in rule.clashes}
    named |= {name_of(text) for rule in rules for text, _ in rule.needs if text.startswith("--")}
    named |= {name for kind in KINDS.values() for name in kind.options + kind.implied_by.split()}
    assert named <= {option.name for option in options}
    declared = {o.keyword for o in options if o.call == "item_file"}
    assert declared == {field.name for field in fields(FileOptions)} - {"flag_prefix"}


@pytest.mark.parametrize("command", main.commands)
def test_help_is_short_and_the_long_one_is_whole(run, command):
    short, long = (run(f"{command} {flag}").stdout for flag in ("--help", "--help-all"))
    assert len(re.findall(r"^  --", short, re.MULTILINE)) <= 15
    assert long.isascii()  # or else a legacy code page could not print it
    flags = {o.opts[0] for o in main.commands[command].params if hasattr(o, "when")}
    listed = re.findall(r"^  (--\S+)", long.replace("[no-]", ""), re.MULTILINE)
    assert set(listed) == flags - {"--help-all"}


def test_the_other_inputs_are_not_overwritten(run, people):
    gm.fit([1, 2, 4], 1, prior=gm.Gaussian()).save("prior.csv")
    run("score prior.csv people.csv --out prior.csv", fails="would overwrite")
    os.link("people.csv", "twin.csv")
    run("fit people.csv --save twin.csv", fails="would overwrite")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--se bad", "se (column 'bad') is negative in line 6 ('-2') of a.csv"),
        ("--variance bad", "variance (column 'bad') is negative in line 6 ('-2') of a.csv"),
        ("--weights bad", "weights (column 'bad') is negative or infinite in line 6 ('-2')"),
        ("--location log(bad)", "'log(bad)' is not a finite number in line 6"),
        ("--groups gap", "groups (column 'gap') is missing in line 4"),
        ("--clusters gap", "clusters (column 'gap') is missing in line 4"),
        ("--location slip", "has text in line 7 ('4 years')"),
        ("--se void", "a value is missing in lines 4, 6, 7 of a.csv"),
    ],
)
def test_rows_are_named_as_the_file_numbers_them(run, options, message):
    Path("a.csv").write_text(
        "Title\n\nestimate,se,bad,gap,slip,void\n1,1,1,,2,\n\n2,1,-2,1,3,\n4,1,1,2,4 years,\n"
    )
    run(f"fit a.csv {options}", fails=message)


def test_labels_that_may_be_one_are_not_taken_for_two(run, people):
    people["region"] = people["region"].replace("north", "Zürich")
    people.loc[7, "region"] = "Zu\u0308rich "
    people.to_csv("people.csv", index=False)
    assert "2 groups" in run("fit people.csv --groups region --prior gaussian").stdout
    people.loc[7, "region"] = "zürich."
    people.to_csv("people.csv", index=False)
    run("fit people.csv --groups region", fails="much like 'Zürich' in line 9 ('zürich.')")
    assert (
        "3 groups" in run("fit people.csv --groups region --prior gaussian --exact-labels").stdout
    )


def test_reading_options_that_a_format_has_no_use_for_are_refused(run, people):
    people.to_parquet("people.parquet")
    run("fit people.parquet --delimiter ;", fails="leave out --delimiter")
    run("fit people.parquet --encoding cp1252", fails="leave out --encoding")


def test_missing_rows_keep_their_place_and_get_one_warning(run, people):
    people.loc[[2, 50], "se"] = np.nan
    people.loc[70, "w"] = np.nan
    people.to_csv("people.csv", index=False)
    for command in "fit people.csv --prior gaussian --save p.json", "score p.json people.csv":
        said = run(f"{command} --weights w --select 0 --add ranks,conflict --out out.csv").stderr
        assert said.count("Warning") == 1
        assert "3 of 120 rows have a missing value (lines 4, 52, 72 of people.csv)" in said
        lacking = pd.read_csv("out.csv").loc[:, "posterior_mean":].isna()
        assert lacking.sum().eq(3).all()
        assert lacking.loc[[2, 50, 70]].all(axis=None)


def test_standard_errors_that_follow_the_estimates_need_a_kind(run, people):
    people.assign(se=0.3 + people["estimate"] ** 2 / 10).to_csv("people.csv", index=False)
    run("fit people.csv --out out.csv", fails="--kind wle")
    run("fit people.csv --kind normal --prior gaussian")


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "Cannot write out.csv: No space left"),
        (KeyboardInterrupt(), "Interrupted"),
        (MemoryError(), "not enough memory"),
        (ZeroDivisionError("oh"), "failed unexpectedly (ZeroDivisionError: oh)"),
    ],
)
def test_a_failure_while_writing_leaves_every_output_as_it_was(
    run, people, monkeypatch, failure, message
):
    def fail(frame, file, **options):
        file.write(b"half")
        raise failure

    Path("out.csv").write_text("earlier results")
    monkeypatch.delenv("GMODEL_DEBUG")
    monkeypatch.setattr("polars.DataFrame.write_csv", fail)
    run("fit people.csv --prior gaussian --save prior.json --out out.csv", fails=message)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
@pytest.mark.parametrize("out", ["out.csv", "out.xlsx"])
def test_being_terminated_is_an_interruption(run, people, monkeypatch, name, out):
    def stop(*_, **__):
        assert signal.getsignal(signal.Signals[name]) is not signal.SIG_DFL
        signal.raise_signal(signal.Signals[name])

    monkeypatch.setattr("polars.DataFrame.write_csv", stop)
    monkeypatch.setattr("xlsxwriter.worksheet.Worksheet.write_number", stop)
    before = signal.signal(signal.Signals[name], signal.SIG_DFL)
    line = f"fit people.csv --prior gaussian --save prior.json --out {out}"
    assert run(line, fails="Interrupted").exit_code == 130
    signal.signal(signal.Signals[name], before)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_under_nohup_a_hangup_changes_nothing(run, people, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: signal.raise_signal(signal.SIGHUP))
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    run("fit people.csv --prior gaussian --out out.csv")
    signal.signal(signal.SIGHUP, before)
    assert len(pd.read_csv("out.csv")) == len(people)


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_replaced_output_keeps_its_mode_and_a_new_one_gets_the_usual(run, people):
    Path("out.csv").touch(0o600)
    run("fit people.csv --prior gaussian --out out.csv --save prior.json")
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600
    assert Path("prior.json").stat().st_mode == Path("people.csv").stat().st_mode


def test_an_output_that_another_program_holds_is_refused_before_the_fit(run, people, monkeypatch):
    def locked(path, mode="r", *more, usual=Path.open, **options):
        if path.name == "out.xlsx" and "+" in mode:
            raise PermissionError(errno.EACCES, "Permission denied")
        return usual(path, mode, *more, **options)

    Path("out.xlsx").touch()
    monkeypatch.setattr(Path, "open", locked)
    monkeypatch.setattr("gmodel.fit", None)
    run("fit people.csv --out out.xlsx", fails="open in another program")


def test_dates_are_not_taken_for_categories_unasked(run, people):
    days = pd.Timestamp("2024-01-30") + pd.to_timedelta(people["w"], "D")
    people.assign(day=days).to_parquet("days.parquet")
    people.assign(day=days.dt.strftime("%d.%m.%Y")).to_csv("days.csv", index=False)
    for file in "days.parquet", "days.csv":
        run(f"fit {file} --location day", fails="holds dates")
    run("fit days.csv --location 'C(day)' --prior gaussian")


def test_an_unreadable_file(run, people, monkeypatch):
    def refuse(path, *_, **__):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    Path("prior.json").write_text("{}")
    monkeypatch.setattr("gmodel.load", refuse)
    run("score prior.json people.csv", fails="prior.json: Permission denied.")


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "gmodel", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    assert not imported_by("fit", "--help") & {"numpy", "polars", "scipy"}


def test_the_main_job_imports_only_what_it_needs(people):
    heavy = {"pandas", "matplotlib", "statsmodels", "scipy.stats", "patsy", "dask"}
    assert not imported_by("fit", "people.csv", "--out", "out.csv") & heavy
    assert len(pd.read_csv("out.csv")) == len(people)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [("--se vi", "--variance"), ("--variance se", "--se"), ("--variance vi", ""), ("--se se", "")],
)
def test_a_variance_given_as_an_se_is_questioned(run, people, options, remedy):
    people.assign(vi=people.se**2).to_csv("both.csv", index=False)
    said = run(f"fit both.csv --estimate estimate {options} --prior gaussian").stderr
    assert f"If so, use {remedy}." in said if remedy else "Warning" not in said


@pytest.mark.parametrize(
    ("fitted", "column", "named"),
    [("normal", "EAP", "eap"), ("wle", "EAP", "eap"), ("eap --scoring-prior 0 3", "WLE", "wle")],
)
def test_scores_are_not_read_as_another_kind_than_their_name(run, people, fitted, column, named):
    people.rename(columns={"estimate": column}).to_csv("new.csv", index=False)
    run(f"fit people.csv --kind {fitted} --prior gaussian --save prior.json")
    run("score prior.json new.csv --out out.csv", fails=f"Give --kind {named}")
    assert f"If so, give --kind {named}" in run(f"score prior.json new.csv --kind {fitted}").stderr


def test_new_test_scores_are_not_silently_taken_for_estimates(run, people):
    people.assign(se=0.3 + 0.1 * people.estimate**2).to_csv("tied.csv", index=False)
    run("fit people.csv --prior gaussian --save prior.json")
    run("score prior.json tied.csv", fails="--kind wle")
    for line in "score prior.json people.csv", "score prior.json tied.csv --kind normal":
        assert "Warning" not in run(line).stderr
