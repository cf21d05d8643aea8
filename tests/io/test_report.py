import base64
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import gmodel as gm
from gmodel.report import page as reports

MARKUP = "<script>alert(1)</script> & {{ 7 * 7 }} $x$"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data + " "


@pytest.fixture(autouse=True)
def small_pictures(monkeypatch):
    monkeypatch.setattr(reports, "DPI", 40)


@pytest.fixture(scope="module")
def scores():
    values = np.r_[np.random.default_rng(0).normal(50, 5, 59), 77.7771]
    return pd.Series(values, [f"pupil-{number}" for number in range(60)])


@pytest.fixture(scope="module")
def fit(scores):
    return gm.fit(scores, 3, prior=gm.Gaussian())


def test_the_page_stands_alone_states_the_findings_and_names_nobody(fit, scores, tmp_path):
    report = fit.report(tmp_path / "out.html")
    assert (tmp_path / "out.html").read_text("utf-8") == report.html
    page = Page(report.html)
    assert f"average {scores.mean():.2f}" in page.text
    assert f"standard deviation of {np.sqrt(scores.var(ddof=0) - 9):.2f}" in page.text
    assert f"observed scores have a standard deviation of {scores.std(ddof=0):.2f}" in page.text
    assert re.search("failed .*maximum", page.text)
    assert "pupil" not in page.text
    assert "77.7" not in page.text
    assert len(page.links) == 5
    for link in page.links:
        assert base64.b64decode(link.removeprefix("data:image/png;base64,"))[:4] == b"\x89PNG"


def test_the_seed_decides_the_page(scores):
    fit = gm.fit(scores[:20], 3, prior=gm.Gaussian())
    first, again, other = (Page(fit.report(checks=False, rng=seed).html) for seed in (1, 1, 2))
    assert (first.text, first.links) == (again.text, again.links)
    assert first.links != other.links


def test_persons_are_listed_on_request_and_users_text_stays_text():
    with pytest.warns(gm.MissingValuesWarning):
        fit = gm.fit([1, 5, np.nan, 9], 1, prior=gm.Gaussian())
    labels = [MARKUP, "007", "absent", "Zoë"]
    page = Page(fit.report(title=MARKUP, persons=True, labels=labels, checks=False).html)
    assert "script" not in page.tags
    assert page.text.count(MARKUP) == 3
    assert re.search(r"007 5\.00 .*absent missing .*Zoë", page.text, re.DOTALL)
    assert "1 row has a missing value" in page.text
    with pytest.raises(gm.InputError, match="persons=True"):
        fit.report(labels=labels)


def test_a_group_of_one_is_a_person(scores, monkeypatch):
    shown = []
    monkeypatch.setattr(gm.plots, "groups", lambda fit, only, ax: shown.extend(only))
    fit = gm.fit(scores, 3, groups=[MARKUP] * 30 + ["b"] * 29 + ["loner"], prior=gm.Gaussian())
    page = Page(fit.report(checks=False).html)
    assert MARKUP in page.text
    assert "loner" not in page.text
    assert shown == [MARKUP, "b"]


@pytest.mark.parametrize("formula", ["school", "school + school:age"])
def test_a_level_of_one_is_a_person(scores, monkeypatch, formula):
    monkeypatch.setattr(reports, "_pictures", lambda *_: [])
    table = {"school": ["a"] * 30 + ["b"] * 29 + ["loner"], "age": np.arange(60) % 7}
    fit = gm.fit(scores, 3, location=formula, covariates=table, ridge=1, prior=gm.Gaussian())
    text = Page(fit.report(checks=False).html).text
    assert "loner" in str(fit)
    assert "school[T.b]" in text
    assert "loner" not in text


def test_reliabilities_are_set_against_thresholds_without_the_extreme_studies():
    studies = gm.datasets.depression_alphas()
    fit = gm.fit(gm.Alphas(studies["alpha"], studies["n"], 20))
    text = Page(fit.report(checks=False, thresholds=[0.895]).html).text
    assert "below 0.895 33.3%" in text
    assert "percentile 0.860 " not in text
    assert "percentile 0.940 " not in text


def test_what_cannot_be_checked_is_said(fit, scores, tmp_path):
    fit.save(tmp_path / "prior.json")
    loaded = Page(gm.load(tmp_path / "prior.json").report().html)
    assert "holds no data" in loaded.text
    assert len(loaded.links) == 1
    grid = np.linspace(20, 90, 36)
    data = gm.LogLikelihood(-((scores.to_numpy()[:40, None] - grid) ** 2) / 18, grid)
    text = Page(gm.fit(data, prior=gm.Efron()).report().html).text
    assert text.count("Not available for this fit. LogLikelihood") == 2


def test_slow_checks_are_left_out_of_a_large_report_and_it_says_so():
    fit = gm.fit(gm.Binomial([0, 1, 2, 3], 3), weights=[1e6, 2e6, 2e6, 1e6], prior=gm.Gaussian())
    assert "checks=True" in fit.report().html


def test_a_failure_leaves_the_old_file(fit, tmp_path):
    for name, options in ("data.csv", {}), ("old.html", {"persons": True, "labels": ["one"]}):
        (tmp_path / name).write_text("old")
        with pytest.raises(gm.InputError):
            fit.report(tmp_path / name, **options)
        assert (tmp_path / name).read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2
