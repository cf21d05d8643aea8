"""Whatever goes wrong gets a sentence, and leaves every file as it was. `run` checks the files."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gmodel as gm
from gmodel.cli import main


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
        ("example nothing", "eight_schools"),
    ],
)
def test_refusals(run, people, line, message):
    run(line, fails=message)


VALUES = {
    "MEAN SD": "0 1",
    "A B": "1 1",
    "P": "0.1",
    "HOW": "",
    "": "",
    "SIDE": "below",
    "WAY": "increasing",
}


@pytest.mark.parametrize(
    "option", [o for o in main.commands["fit"].params if getattr(o, "needs", "")], ids=str
)
def test_an_option_that_cannot_apply_is_refused(run, people, option):
    value = VALUES.get(option.metavar or "", "2") or getattr(option.type, "choices", [""])[0]
    if option.name in ("estimate", "se", "variance"):
        kind = "--kind binomial --trials 20"
    else:
        kind = "--kind normal"
    value = "flat" if option.name == "hyperprior" else value
    line = f"fit people.csv {kind} --prior npmle {option.opts[0]} {value}"
    run(line, fails=f"{option.opts[0]} does not apply here: it needs {option.needs}")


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
def test_being_terminated_is_an_interruption(run, people, monkeypatch):
    monkeypatch.setattr("polars.DataFrame.write_csv", lambda *_, **__: signal.raise_signal(15))
    assert (
        run("fit people.csv --prior gaussian --out out.csv", fails="Interrupted").exit_code == 130
    )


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
    assert run("score prior.json tied.csv").stderr.count("se is a function of") == 1
    for line in "score prior.json people.csv", "score prior.json tied.csv --kind normal":
        assert "Warning" not in run(line).stderr
