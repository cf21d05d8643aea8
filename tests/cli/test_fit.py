"""Each option gives what the library call that it stands for gives."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gmodel as gm
from gmodel.priors.gaussian.hyperpriors import HalfCauchy, InverseGamma

BASIC = ["posterior_mean", "posterior_sd", "posterior_low", "posterior_high"]
QUICK = gm.Efron()


@pytest.fixture(autouse=True)
def short_summaries(request, monkeypatch):
    """A summary takes longer than these small fits, so only the tests that read it make it."""
    if request.node.name not in ("test_the_main_job", "test_bootstrap"):
        monkeypatch.setattr(gm.Fit, "__repr__", lambda fit: fit._fitted.method)


def read(path="out.csv"):
    return pd.read_csv(path, dtype={"id": str})


def assert_scores(posterior, path="out.csv"):
    assert_allclose(read(path)[BASIC], posterior.to_frame(), rtol=1e-7, atol=1e-9)


def test_the_main_job(run, people):
    result = run("fit people.csv --out out.csv --save prior.json")
    fit = gm.fit(people["estimate"], people["se"])
    assert result.stdout == f"{fit}\n"
    assert "estimate from 'estimate', se from 'se'" in result.stderr
    assert_scores(fit.posterior())
    typed = Path("people.csv").read_text().splitlines()
    written = Path("out.csv").read_text().splitlines()
    assert [line.rsplit(",", 4)[0] for line in written] == typed
    run("score prior.json people.csv --out again.csv")
    assert_scores(fit.posterior(), "again.csv")


def test_without_out_the_first_rows_are_shown_and_nothing_is_written(run, people):
    shown = run("fit people.csv --prior efron").stdout.splitlines()
    means = gm.fit(people["estimate"], people["se"], prior=QUICK).posterior().mean()
    assert shown[-1].split()[:2] == ["009", f"{means[9]:.4g}"]
    assert [path.name for path in Path().iterdir()] == ["people.csv"]


KINDS = {
    "--se 0.5": lambda t: gm.Estimates(t["estimate"], 0.5),
    "--variance se --estimate estimate": lambda t: gm.Estimates(t["estimate"], t["se"] ** 0.5),
    "--kind t": lambda t: gm.Estimates(t["estimate"], t["se"], t["dof"]),
    "--df 4": lambda t: gm.Estimates(t["estimate"], t["se"], 4),
    "--kind wle": lambda t: gm.Scores(t["estimate"], t["se"], "wle"),
    "--kind eap --scoring-prior 0.5 2": lambda t: gm.Scores(
        t["estimate"], t["se"], "eap", (0.5, 2)
    ),
    "--kind binomial --trials 20": lambda t: gm.Binomial(t["hits"], 20),
    "--counts events --exposure years": lambda t: gm.Poisson(t["events"], t["years"]),
    "--counts w --zero-truncated": lambda t: gm.Poisson(t["w"], zero_truncated=True),
    "--kind alpha --n-items 8 --inflation 2": lambda t: gm.Alphas(t["alpha"], t["n"], 8, 2),
    "--kind reliability --estimate alpha --se 0.05": lambda t: gm.Reliabilities(t["alpha"], 0.05),
}


@pytest.mark.parametrize("options", KINDS)
def test_kinds_of_data(run, people, options):
    run(f"fit people.csv {options} --prior efron --out out.csv")
    assert_scores(gm.fit(KINDS[options](people), prior=QUICK).posterior())


@pytest.mark.parametrize(
    ("options", "repeated"),
    [
        ("--df 4", ""),
        ("--kind eap --scoring-prior 0.5 2", ""),
        ("--counts w --zero-truncated", "--counts w"),
        ("--kind alpha --n-items 8 --inflation 2", "--n-items 8"),
        ("--location age+C(w) --groups region", ""),
    ],
)
def test_a_saved_fit_scores_a_few_rows_alone_as_it_did_among_all(run, people, options, repeated):
    people = people.drop(columns="dof")
    people.to_csv("people.csv", index=False)
    people[:2].to_csv("two.csv", index=False)
    run(f"fit people.csv {options} --prior efron --out all.csv --save prior.json")
    run(f"score prior.json two.csv {repeated} --out out.csv")
    assert_allclose(read()[BASIC], read("all.csv")[BASIC][:2], rtol=1e-7)


MODELS = {
    "--penalty 3 --atom 0": lambda t: {"prior": gm.Spline(penalty=3, atom=0)},
    "--lower -4 --log-concave --fix-mean 0.3 --penalty 1": lambda t: {
        "prior": gm.Spline(penalty=1, support=(-4, None), log_concave=True, mean=0.3)
    },
    "--prior efron --spline-df 4 --c0 0.5 --grid -4 4 41": lambda t: {
        "prior": gm.Efron(df=4, c0=0.5),
        "grid": np.linspace(-4, 4, 41),
    },
    "--prior gaussian --method reml --weights w": lambda t: {
        "prior": gm.Gaussian("reml"),
        "weights": t["w"],
    },
    "--hyperprior flat-variance": lambda t: {"prior": gm.Gaussian(hyperprior="flat_variance")},
    "--hyperprior half-cauchy --hyper-scale 0.1": lambda t: {
        "prior": gm.Gaussian(hyperprior=HalfCauchy(0.1))
    },
    "--hyperprior inverse-gamma --hyper-shape 9 --hyper-scale 2": lambda t: {
        "prior": gm.Gaussian(hyperprior=InverseGamma(9, 2))
    },
    "--prior efron --location AGE,region --scale w --ridge 2": lambda t: {
        "prior": QUICK,
        "location": "age + region",
        "scale": "w",
        "covariates": t,
        "ridge": 2,
    },
    "--prior efron --location 'age,C(w)'": lambda t: {
        "prior": QUICK,
        "location": "age + C(w)",
        "covariates": t,
    },
    "--prior efron --groups region --precision-dependence": lambda t: {
        "prior": QUICK,
        "groups": t["region"],
        "precision_dependence": True,
    },
    "--penalty 1 --sampling-weights years --clusters school --strata region": lambda t: {
        "prior": gm.Spline(penalty=1),
        "sampling_weights": t["years"],
        "clusters": t["school"],
        "strata": t["region"],
    },
    "--penalty 1 --sampling-weights years --replicate-weights 'rep*' --replicate-scale 0.3": (
        lambda t: {
            "prior": gm.Spline(penalty=1),
            "sampling_weights": t["years"],
            "replicate_weights": t.filter(like="rep"),
            "replicate_scale": 0.3,
        }
    ),
}


@pytest.mark.parametrize("options", MODELS)
def test_models(run, people, options):
    run(f"fit people.csv {options} --out out.csv")
    assert_scores(gm.fit(people["estimate"], people["se"], **MODELS[options](people)).posterior())


def test_bootstrap(run, people):
    options = "--prior efron --bootstrap parametric --replicates 40 --seed 1"
    shown = run(f"fit people.csv {options} --out out.csv").stdout
    fit = gm.fit(people["estimate"], people["se"], prior=QUICK)
    assert shown == f"{fit.bootstrap('parametric', 40, rng=1)}\n"


def test_samplers_get_their_settings(run, people):
    pytest.importorskip("arviz_stats")
    for sampler in "--sample", "--prior dirichlet --components 5":
        run(f"fit people.csv {sampler} --chains 1 --seed 1 --out out.csv", fails="chains")


def test_more_columns(run, people):
    run(
        "fit people.csv --prior efron --level 0.8 --rescale 500 100 --top 5 --bottom 0.1 "
        "--add median,map,shrinkage,conflict,constrained,triple-goal,ranks,largest "
        "--select 500 --fdr 0.1 --side below --cuts 450,550 --level-names low,mid,high "
        "--plausible-values 2 --seed 7 --out out.csv"
    )
    out, plain = read(), gm.fit(people["estimate"], people["se"], prior=QUICK).posterior()
    selection = plain.select(0, 0.1, side="below")
    on_scale = {
        "posterior_low": plain.interval(0.8)[0],
        "posterior_median": plain.median(),
        "posterior_map": plain.mode(),
        "constrained": plain.constrained(),
        "triple_goal": plain.triple_goal(),
        "pv_2": plain.plausible_values(2, rng=7)[:, 1],
    }
    expected = {name: 500 + 100 * values for name, values in on_scale.items()} | {
        "shrinkage": plain.shrinkage(),
        "conflict_z": plain.conflict().z,
        "rank_expected": plain.ranks(0.8)["expected"],
        "rank_high": plain.ranks(0.8)["high"],
        "p_top": plain.chance_of_top(5),
        "p_bottom": plain.chance_of_bottom(share=0.1),
        "p_largest": plain.largest().holder,
        "selected": selection.selected,
        "q_value": selection.q_value,
        "p_mid": plain.cdf(0.5) - plain.cdf(-0.5),
    }
    for name, values in expected.items():
        assert_allclose(out[name], values, rtol=1e-4, atol=1e-6, err_msg=name)
    assert out["selected"].dtype == out["rank_low"].dtype == np.int64


def test_a_seed_that_was_drawn_is_shown_and_repeats_the_run(run, people):
    line = "fit people.csv --prior efron --plausible-values 1"
    seed = run(f"{line} --out out.csv").stderr.split("--seed ")[1].partition(".")[0]
    run(f"{line} --seed {seed} --out again.csv")
    assert Path("out.csv").read_text() == Path("again.csv").read_text()


def test_findings(run, people):
    shown = run(
        "fit people.csv --prior efron --cuts 0 --bounds 0 --seed 1 --add sensitivity "
        "--show variance,order,extremes,reliability,sensitivity,predictive --out out.csv"
    ).stdout
    fit = gm.fit(people["estimate"], people["se"], prior=QUICK)
    for figure in (
        fit.prior.sf(0),
        (people["estimate"] >= 0).mean(),
        fit.posterior().variance_decomposition().between,
        fit.posterior().largest().value.median(),
        fit.reliability().loc["eap", "estimate"],
    ):
        assert f"{figure:.4g}" in shown
    assert all(title in shown for title in ("Predictive check: passed", "Sensitivity", "Order"))
    assert read().filter(like="sensitivity").shape[1] == 3


def test_groups_are_compared_with_the_reference(run, people):
    options = "--prior efron --groups region --reference south --show groups"
    shown = run(f"fit people.csv {options} --out out.csv").stdout
    fit = gm.fit(people["estimate"], people["se"], prior=QUICK, groups=people["region"])
    gap = fit.group_differences(reference="south").loc[("north", "mean"), "estimate"]
    assert gap < 0
    assert f"{gap:.4g}" in shown


def test_exports(run, people):
    run(
        "fit people.csv --prior efron --table g.csv --quadrature q.csv --mirt m.R --tam t.R "
        "--nodes 21"
    )
    fit = gm.fit(people["estimate"], people["se"], prior=gm.Efron())
    assert_allclose(read("g.csv"), fit.table())
    assert_allclose(read("q.csv").T, fit.prior.quadrature(21))
    assert Path("m.R").read_text("utf-8") == fit.prior.snippet("mirt", 21)
    assert Path("t.R").read_text("utf-8") == fit.prior.snippet("tam", 21)


def test_export_needs_only_the_saved_fit(run, people):
    exports = "--table {0}.csv --quadrature {0}_q.csv --mirt {0}.R --nodes 21"
    run(f"fit people.csv --prior efron --save prior.json {exports.format('fitted')}")
    run(f"export prior.json {exports.format('saved')}")
    for ending in ".csv", "_q.csv":
        assert_allclose(read(f"saved{ending}"), read(f"fitted{ending}"), atol=1e-12)
    assert Path("saved.R").read_text("utf-8") == Path("fitted.R").read_text("utf-8")
    run("export prior.json", fails="Name a file to write")
    run("export prior.json --mirt prior.json", fails="would overwrite")


def test_the_report_gets_its_options_and_names_nobody_unless_asked(run, people, monkeypatch):
    got = []
    monkeypatch.setattr(gm.Fit, "report", lambda fit, path, **options: got.append(options))
    run("fit people.csv --prior efron --report a.html")
    assert got.pop() == {"source": "people.csv, column estimate", "scale": None}
    options = "--title T --seed 3 --thresholds 0.6 --report-persons id --prior efron"
    run(f"reliability people.csv --n-items 8 --report a.html {options}")
    expected = {"persons": True, "labels": people["id"].tolist(), "scale": None}
    expected |= {"title": "T", "thresholds": [0.6], "rng": 3, "source": "people.csv, column alpha"}
    assert got.pop() == expected


def test_the_report_says_what_the_run_said(run, people):
    options = "--rescale 500 100 --cuts 480 --level-names Under,Over --level 0.8 --noun pupils"
    run(f"fit people.csv --prior gaussian {options} --report a.html")
    fit = gm.fit(people["estimate"], people["se"], prior=gm.Gaussian())
    page = Path("a.html").read_text("utf-8")
    for text in "Over", "80%", "120 pupils", "people.csv", f"{500 + 100 * fit.prior.mean():.0f}":
        assert text in page


@pytest.fixture
def test(run):
    """Simulated answers to five items, saved wide and long."""
    table = pd.DataFrame({"item": list("ABCDE"), "a": 1.2, "b": np.linspace(-1, 1, 5)})
    table.to_csv("items.csv", index=False)
    items = gm.Items(table, D=1.7)
    answers = items.simulate(np.random.default_rng(0).normal(size=80), rng=1).astype(float)
    answers[3, 1] = np.nan
    wide = pd.DataFrame(answers, columns=items.names)
    wide.insert(0, "id", [f"{i:03d}" for i in range(80, 0, -1)])
    wide["girl"] = np.arange(80) % 2
    wide.to_csv("wide.csv", index=False)
    long = wide.melt(["id", "girl"], var_name="item", value_name="response")
    long.assign(seconds=np.arange(len(long))).to_csv("long.csv", index=False)
    return gm.Responses(answers, items)


@pytest.mark.parametrize("file", ["wide.csv", "long.csv"])
def test_item_responses(run, test, file):
    options = "--items items.csv --scaling-constant 1.7 --prior efron --location girl"
    run(f"fit {file} {options} --out out.csv --save prior.json")
    posterior = gm.fit(test, prior=QUICK, location={"girl": np.arange(80) % 2}).posterior()
    assert_scores(posterior)
    assert read()["id"].equals(read("wide.csv")["id"])
    run(f"score prior.json {file} --number-correct --out out.csv")
    assert_allclose(read()["posterior_mean"], posterior.expect(test.items.expected_score), 1e-4)


def test_answers_that_start_at_one(run, test):
    wide = read("wide.csv")
    wide[list("ABCDE")] += 1
    wide.to_csv("wide.csv", index=False)
    options = "--items items.csv --scaling-constant 1.7 --prior efron"
    run(f"fit wide.csv {options}", fails="--lowest 1")
    run(f"fit wide.csv {options} --lowest 1 --no-item-check --save prior.json --out out.csv")
    run("score prior.json wide.csv --out again.csv")
    for path in "out.csv", "again.csv":
        assert_scores(gm.fit(test, prior=QUICK).posterior(), path)


def test_each_file_has_its_own_options(run, test):
    answers, items = read("wide.csv"), read("items.csv").assign(pages=[1.5, 2, 3, 4, 5])
    with pd.ExcelWriter("both.xlsx", engine="xlsxwriter") as book:
        answers.to_excel(book, sheet_name="Answers", index=False)
        items.to_excel(book, sheet_name="Items", index=False)
    answers.fillna(-9).to_csv("commas.csv", index=False, sep=";", decimal=",")
    items.to_csv("points.csv", index=False, sep=";", float_format="%.3f")
    for files in (
        "both.xlsx --sheet Answers --items both.xlsx --items-sheet Items",
        "commas.csv --decimal , --missing -9 --items points.csv --items-decimal .",
    ):
        run(f"fit {files} --items-ignore pages --scaling-constant 1.7 --prior efron --out out.csv")
        assert_scores(gm.fit(test, prior=QUICK).posterior())
    run("fit both.xlsx --sheet Answers --items both.xlsx", fails="--items-sheet")


def test_a_misspelt_item_is_not_passed_over(run, test):
    read("wide.csv").rename(columns={"C": "CC"}).to_csv("wide.csv", index=False)
    run("fit wide.csv --items items.csv", fails="CC")


def test_items_match_in_any_letter_case_and_an_absent_one_is_named(run, test):
    gm.fit(test, prior=QUICK).save("prior.json")
    read("wide.csv").drop(columns=["E", "girl"]).rename(columns=str.lower).to_csv("a.csv")
    assert "No column holds item E" in run("score prior.json a.csv --out out.csv").stderr
    four = gm.Responses(read("wide.csv")[list("ABCD")], test.items)
    assert_scores(gm.load("prior.json").posterior(four))


def test_a_bad_answer_is_placed_in_the_file(run, test):
    for file, column in ("wide.csv", "C"), ("long.csv", "response"):
        table = read(file)
        table.loc[5, column] = 9
        table.to_csv(file, index=False)
        run(f"fit {file} --items items.csv", fails=f"line 7 ('9.0') of {file}")


def test_reliability(run, people):
    options = "--n-items 8 --clusters school --thresholds 0.75,0.8 --level 0.9 --prior efron"
    shown = run(f"reliability people.csv {options} --out out.csv").stdout
    summary = gm.reliability_summary(
        gm.Alphas(people["alpha"], people["n"], 8),
        thresholds=[0.75, 0.8],
        level=0.9,
        clusters=people["school"],
        prior=QUICK,
    )
    assert shown == f"{summary}\n"
    for name, values in summary.columns().items():
        assert_allclose(read()[name], values, rtol=1e-7)


def test_reliabilities_with_their_own_standard_errors(run):
    Path("omega.csv").write_text("study,omega,se\na,0.8,0.03\nb,0.7,0.05\nc,0.9,0.01\nd,0.6,0.05\n")
    run("reliability omega.csv --prior efron --out out.csv")
    data = gm.Reliabilities([0.8, 0.7, 0.9, 0.6], [0.03, 0.05, 0.01, 0.05])
    assert_scores(gm.fit(data, prior=QUICK).posterior())


def test_each_example_runs_as_it_says(run):
    for name in [line.split()[0] for line in run("example").stdout.splitlines()]:
        suggestion = run(f"example {name}").stdout.rpartition("gmodel ")[2]
        run(f"{suggestion.strip()} --prior efron")
        assert len(read("scores.csv").dropna()) == len(getattr(gm.datasets, name)())


def test_an_example_replaces_no_other_file(run):
    Path("baseball.csv").write_text("mine")
    run("example baseball", fails="exists already")
