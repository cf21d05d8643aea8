"""Input, files, the report and the command line, for several true values."""

import joint as benchmark
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

import gmodel as gm
from gmodel.cli import main

X, SE, _ = benchmark.simulate("fan", 600, 0)
FRAME = pd.DataFrame(X, columns=["pre", "<b>$post"], index=[f"id{i}" for i in range(600)])


@pytest.fixture(scope="module")
def fit():
    return gm.fit_joint(FRAME, SE)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((X,), {}, "errors once"),
        ((X[:, :1], 1), {}, "two or more"),
        ((X.T, 1), {}, "limit is 10"),
        ((X[:2], 1), {}, "at least 3"),
        ((X, SE[:5]), {}, "se has shape"),
        ((FRAME, SE * np.where(np.arange(600) == 7, -1, 1)[:, None]), {}, "'pre'.*negative.*id7"),
        ((X,), {"cov": [[1, 2], [2, 1]]}, "not a possible covariance"),
        ((X,), {"cov": [[1, 0.5], [0, 1]]}, "not symmetric"),
        ((X, SE), {"prior": gm.NPMLE()}, "no form for several"),
        ((X, 0.2 + np.abs(X) / 2), {}, "precision_dependence=False"),
        ((np.where(np.arange(1200).reshape(600, 2) % 4 % 3, X, np.nan), 1), {}, "both 0 and 1"),
        (({"a": gm.Binomial([1, 2], 3), "b": gm.Poisson([1])},), {}, "differ in length"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(gm.InputError, match=message):
        gm.fit_joint(*arguments, **options)


def test_results_keep_names_and_labels(fit):
    post = fit.posterior()
    frame = post.to_frame()
    assert frame.index.equals(FRAME.index)
    np.testing.assert_allclose(frame.filter(like="pre_"), post["pre"].to_frame(), atol=1e-6)
    assert post["pre"].ranks()["expected"].mean() == pytest.approx(300.5, abs=0.5)
    with pytest.raises(gm.InputError, match="no true value named 'past'"):
        post.combine({"past": 1})


def test_a_saved_fit_scores_alike_and_holds_nobody(fit, tmp_path):
    fit.save(path := tmp_path / "fit.json")
    loaded, text = gm.load(path), path.read_text()
    new = loaded.posterior(FRAME.iloc[:20, ::-1], SE[:20, ::-1])
    np.testing.assert_allclose(new.to_frame(), fit.posterior().to_frame()[:20], atol=1e-6)
    assert repr(loaded) == repr(fit)
    assert "id7" not in text
    assert not any(repr(value) in text for value in X.ravel().tolist())
    with pytest.raises(gm.InputError, match="no person's data"):
        loaded.posterior()
    for damaged in text[:-9], text.replace('"size": 600', '"size": 601'):
        path.write_text(damaged)
        with pytest.raises(gm.InputError, match="damaged"):
            gm.load(path)


def test_the_report_keeps_text_as_text(fit):
    page = fit.report(title="<script>").html
    assert "<script>" not in page
    assert "<b>" not in page
    assert "&lt;b&gt;$post" in page
    assert "id7" not in page
    assert fit.plot(Figure()).axes[2].get_ylabel() == "<b>$post"


def test_the_command_gives_the_librarys_results(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(np.hstack([X, SE]), columns=["pre", "post", "pre_se", "post_se"])
    table.to_csv("in.csv", index=False)

    def run(line):
        return CliRunner().invoke(main, f"joint in.csv --estimates pre,post {line}".split())

    more = "--growth post pre --plausible-values 2 --seed 1 --added-value --report page.html"
    result = run(f"--combine gain=post-pre --save fit.json --out a.csv {more}")
    assert result.exit_code == 0, result.output
    found = pd.read_csv("a.csv")
    np.testing.assert_allclose(found["gain_mean"], fit.posterior().mean() @ [-1, 1], atol=1e-5)
    assert {"growth_percentile_mean", "post_pv2"} <= set(found)
    assert run("--load fit.json --out b.csv").exit_code == 0
    np.testing.assert_allclose(pd.read_csv("b.csv")["pre_low"], found["pre_low"], atol=1e-5)

    assert "Cannot read --combine" in run("--combine gain=post-past").output
    table.loc[3, "post_se"] = -1
    table.to_csv("in.csv", index=False)
    assert "line 5" in run("--out c.csv").output
    assert not (tmp_path / "c.csv").exists()


def test_correlations_means_and_tables_can_be_joined():
    rng, n = np.random.default_rng(0), 800
    z = rng.multivariate_normal([0, 0, 0], 0.3 * np.eye(3) + 0.7, n)
    stays = rng.exponential(np.exp(0.4 * z[:, :1]), (n, 10))
    treated = rng.binomial(100, 1 / (1 + np.exp(1 - 0.6 * z[:, 2])))
    data = {
        "stay": gm.Means(stays.mean(axis=1), stays.std(axis=1, ddof=1), 10),
        "r": gm.Correlations(np.tanh(0.3 * z[:, 1] + rng.normal(size=n) / 6), 39),
        "effect": gm.TwoByTwo(treated, 100, rng.binomial(100, 0.269, n), 100),
    }
    fit = gm.fit_joint(data)
    np.testing.assert_allclose(fit.posterior(data).mean(), fit.posterior().mean())
    assert np.abs(np.asarray(fit.prior.corr())[np.triu_indices(3, 1)] - 0.68).max() < 0.1
