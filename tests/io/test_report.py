import base64
import re
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gmodel as gm
from gmodel.report import page as pages

MARKUP = "<script>alert(1)</script> & {{ 7 * 7 }} $x$"
JARGON = r"--[a-z]|\w=\w|\(\)|[Pp]osterior|triple-goal|\bG\b|\bprior\b|Not available"


class Page(HTMLParser):
    """A report's `text`, the text of each of its `sections`, and its tables' `rows`."""

    def __init__(self, report):
        super().__init__()
        self.tags, self.links, self.text, self.rows = [], [], "", []
        self.sections, self.section = {}, "top"
        self.feed(report.html.replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " "))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "section":
            self.section = dict(attributes)["id"]
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, data):
        if data.strip() and self.tags[-1:] != ["style"]:
            self.text += data + " "
            self.sections[self.section] = self.sections.get(self.section, "") + data + " "
            if self.tags[-1] in ("td", "th"):
                self.rows[-1].append(data)

    def row(self, name):
        return next(cells for first, *cells in self.rows if first == name)

    def numbers(self, name):
        return [
            float(x) for x in re.findall(r"-?[\d.]+", " ".join(self.row(name)).replace(",", ""))
        ]


@pytest.fixture(autouse=True)
def small_pictures(monkeypatch):
    monkeypatch.setattr(pages, "DPI", 40)


def normal_scores(count):
    return stats.norm.ppf((np.arange(count) + 0.5) / count)


@pytest.fixture(scope="module")
def scores():
    values = np.r_[np.random.default_rng(0).normal(50, 5, 59), 87.7771]
    return pd.Series(values, [f"pupil-{number}" for number in range(60)])


@pytest.fixture(scope="module")
def fit(scores):
    return gm.fit(scores, 3, prior=gm.Gaussian())


def test_the_page_stands_alone_opens_with_the_answer_and_names_nobody(fit, scores, tmp_path):
    report = fit.report(tmp_path / "out.html", source="marks.csv, column total", noun="children")
    assert (tmp_path / "out.html").read_text("utf-8") == report.html
    page = Page(report)
    assert list(page.sections)[:3] == ["top", "in-short", "take-care"]
    assert "60 children, and come from marks.csv, column total" in page.sections["top"]
    answer, cautions = page.sections["in-short"], page.sections["take-care"]
    assert f"average {scores.mean():.2f}" in answer
    assert f"from that average, is {np.sqrt(scores.var(ddof=0) - 9):.2f}" in answer
    assert f"observed values have a standard deviation of {scores.std(ddof=0):.2f}" in answer
    assert re.search("check failed.* the highest value", cautions)
    assert "1 row lies far from the rest" in cautions
    assert "pupil" not in page.text
    assert "87.7" not in page.text
    assert len(page.links) == 2
    for link in page.links:
        assert base64.b64decode(link.removeprefix("data:image/png;base64,"))[:4] == b"\x89PNG"


def test_the_whole_page_has_the_scale_the_cuts_and_the_level_of_the_run():
    values = normal_scores(400) * 2**0.5 / normal_scores(400).std()  # so G is N(0, 1)
    fit = gm.fit(values, 1, prior=gm.Gaussian())
    names = ["Basic", "Good", "Top"]
    page = Page(
        fit.report(scale=(500, 100), cuts=[400, 600], level_names=names, level=0.8, persons=True)
    )
    z, near = stats.norm.ppf(0.9), {"abs": 1.5}
    assert "take-care" not in page.sections
    assert "95% interval" not in page.text
    reach = z * 100 * (2 / 400) ** 0.5
    assert page.numbers("Average") == pytest.approx([500, 500, 500 - reach, 500 + reach], **near)
    assert page.numbers("Standard deviation")[:2] == pytest.approx([141.4, 100], **near)
    assert page.row("Top (from 600)")[:2] == ["24%", "16%"]
    assert "16% for “Basic”, 68% for “Good” and 16% for “Top”" in page.sections["in-short"]
    assert page.numbers("Errors 25% larger") == pytest.approx([500, 100 * 0.4375**0.5], **near)
    last = stats.norm(500 + 50 * values[-2], 100 * 0.5**0.5)
    person = [500 + 100 * values[-2], last.mean(), *last.interval(0.8), 100 * last.sf(600)]
    assert page.numbers("399") == pytest.approx(person, **near)
    assert page.row("399")[-1].startswith("Top")
    assert list(page.sections).index("checks") < list(page.sections).index("individual-results")


def test_the_levels_say_how_often_they_are_right():
    values = normal_scores(400) * 2**0.5 / normal_scores(400).std()
    fit = gm.fit(values, 1, prior=gm.Gaussian())
    page = Page(fit.report(scale=(500, 100), cuts=[500], checks=False))
    # Two normals of correlation r fall on one side of their means with chance ½ + asin(r) / π.
    assert page.row("Placed at their true level")[0] == "75%"
    assert page.row("Placed alike if measured twice")[0] == "67%"
    assert "put 75% of the units at their true level" in page.sections["in-short"]
    page = Page(fit.report(cuts=[0, 1], checks=False))
    wrongly_above = stats.multivariate_normal([0, 0], [[1, -1], [-1, 2]]).cdf([1, -1])
    assert page.numbers("1")[1] == pytest.approx(100 * wrongly_above, abs=1)


def test_on_the_number_correct_scale_a_person_has_the_score_that_was_counted():
    items = gm.Items(pd.DataFrame({"a": np.linspace(0.5, 2, 10), "b": np.linspace(-1, 1, 10)}))
    answers = items.simulate(normal_scores(60), rng=0)
    fit = gm.fit(gm.Responses(answers, items), prior=gm.Gaussian())
    page = Page(fit.report(scale=items, persons=True, checks=False))
    assert [page.numbers(str(row + 1))[0] for row in range(60)] == answers.sum(axis=1).tolist()
    assert page.numbers("Average")[:2] == pytest.approx([answers.sum() / 60] * 2, abs=0.15)


def test_no_spread_is_the_first_thing_said_of_the_eight_schools():
    schools = gm.datasets.eight_schools()
    page = Page(gm.fit(schools["estimate"], schools["se"]).report(checks=False))
    assert page.sections["in-short"].startswith("In short The data do not show that the true")
    assert page.row("High end")[0] == "–"


def test_a_point_mass_is_in_the_opening():
    noise = np.random.default_rng(0).normal(0, 0.2, 400)
    fit = gm.fit(np.r_[np.zeros(280), 3 + normal_scores(120)] + noise, 0.2)
    answer = Page(fit.report(scale=(50, 10), checks=False)).sections["in-short"]
    found = re.search(r"About (\d+)% .* one and the same true value, at about (\d+\.\d)", answer)
    assert list(map(float, found.groups())) == pytest.approx([70, 50], abs=1.5)


def test_clusters_far_apart_are_in_the_opening():
    fit = gm.fit(np.r_[normal_scores(50), 1000 + normal_scores(50)], 0.5)
    assert "2 clusters" in Page(fit.report(checks=False)).sections["take-care"]


@pytest.mark.parametrize("true", [stats.expon(), stats.t(8), stats.uniform()])
def test_an_ordinary_tail_is_no_outlier(true):
    values = true.ppf((np.arange(300) + 0.5) / 300)
    page = Page(gm.fit(values, 0.1, prior=gm.Gaussian()).report(checks=False))
    assert "far from the rest" not in page.text


def test_the_reader_meets_no_flag_no_jargon_and_no_error_message(monkeypatch):
    def refuse(*_, **__):
        raise gm.InputError("Leave out precision_dependence.")

    se = np.linspace(0.3, 1, 80)
    values = np.random.default_rng(0).normal(2 * se, 1)
    fit = gm.fit(values, se, precision_dependence=True, prior=gm.Gaussian())
    monkeypatch.setattr("gmodel.model.Fitted.refit", refuse)
    page = Page(fit.report(persons=True))
    assert "could not be estimated" in page.text
    assert "--no-precision-dependence" in str(fit).replace("\n", "")
    assert "precision_dependence" not in page.text
    assert "precision-dependence" not in page.text
    for name in page.sections.keys() - {"terms", "for-the-analyst"}:
        assert not re.search(JARGON, page.sections[name])


def test_the_seed_decides_the_page_and_the_users_style_does_not(scores):
    fit = gm.fit(scores[:20], 3, prior=gm.Gaussian())
    first, other = (Page(fit.report(checks=False, rng=seed)) for seed in (1, 2))
    style = {"font.size": 20, "axes.facecolor": "black", "savefig.bbox": "tight"}
    with matplotlib.rc_context(style):
        again = Page(fit.report(checks=False, rng=1))
        assert matplotlib.rcParams["font.size"] == 20
    assert (first.text, first.links) == (again.text, again.links)
    assert first.links != other.links


def test_persons_are_listed_on_request_and_users_text_stays_text():
    with pytest.warns(gm.MissingValuesWarning):
        fit = gm.fit([1, 5, np.nan, 9], 1, prior=gm.Gaussian())
    labels = [MARKUP, "007", "absent", "Zoë"]
    texts = {"title": MARKUP, "source": MARKUP, "noun": MARKUP, "level_names": [MARKUP, "b"]}
    page = Page(fit.report(persons=True, labels=labels, cuts=[3], checks=False, **texts))
    assert "script" not in page.tags
    for section in "top", "in-short", "levels", "individual-results":
        assert MARKUP in page.sections[section]
    assert page.numbers("007")[:2] == [5, 5]
    assert page.row("absent") == ["missing"]
    assert "Zoë" in page.text
    assert "1 row has a missing value" in page.text


def test_a_group_of_one_is_a_person(scores, monkeypatch):
    shown, groups = [], gm.plots.groups

    def spy(fit, only, **options):
        shown.extend(only)
        return groups(fit, only=only, **options)

    monkeypatch.setattr(gm.plots, "groups", spy)
    fit = gm.fit(scores, 3, groups=[MARKUP] * 30 + ["b"] * 29 + ["loner"], prior=gm.Gaussian())
    page = Page(fit.report(checks=False, scale=(0, 10)))
    assert page.numbers(MARKUP)[0] == pytest.approx(10 * scores[:30].mean(), abs=15)
    assert "loner" not in page.text
    assert shown == [MARKUP, "b"]


@pytest.mark.parametrize(
    "model",
    [
        {"location": "school"},
        {"location": "school", "ridge": 1},
        {"location": "school + school:age", "ridge": 1},
        {"scale": "school"},
    ],
)
def test_a_level_of_one_is_a_person(scores, model):
    table = {"school": ["a"] * 30 + ["b"] * 29 + ["loner"], "age": np.arange(60) % 7}
    fit = gm.fit(scores, 3, covariates=table, prior=gm.Gaussian(), **model)
    text = Page(fit.report(checks=False)).text
    assert "school = b" in text
    assert "loner" not in text
    # Nor does the printed fit hold the loner's distance from the others.
    assert float(re.search(r"school\[T.loner\] +(\S+)", str(fit))[1]) == pytest.approx(0, abs=0.1)


def test_reliabilities_lead_with_the_share_below_and_are_of_studies():
    fit = gm.fit(gm.Alphas(np.repeat([0.6, 0.9], [10, 30]), 5000, 10))
    page = Page(fit.report(checks=False, persons=True))
    assert re.match(r"In short [^.]* below 0.70 is 2[456]%", page.sections["in-short"])
    assert page.row("0.80")[0] == "25%"
    assert page.row("1")[-1] in ("over 99%", "100%")
    assert "person" not in page.text


def test_a_true_sd_above_the_observed_one_is_explained():
    alphas = 1 - np.exp(-2 + 0.8 * normal_scores(12))
    page = Page(gm.fit(gm.Alphas(alphas, 5000, 10), prior=gm.Gaussian()).report(checks=False))
    observed, true, *_ = page.numbers("Standard deviation")
    assert observed == pytest.approx(alphas.std(), abs=0.001)
    assert true > observed
    assert "smaller than the true one, which is no mistake" in page.sections["in-short"]


@pytest.mark.parametrize(
    ("middle", "thresholds", "said"),
    [(0.75, None, "0.70"), (0.2, None, None), (0.2, [0.1], "0.10")],
)
def test_correlations_meet_thresholds_that_they_reach_or_that_are_given(middle, thresholds, said):
    fit = gm.fit(gm.Correlations(middle + normal_scores(9) / 12, 200), prior=gm.Gaussian())
    text = Page(fit.report(thresholds=thresholds, checks=False)).text
    found = re.search(r"true correlation below (\S+)", text)
    assert (found and found[1]) == said


def test_what_cannot_be_checked_is_said(fit, scores, tmp_path):
    fit.save(tmp_path / "prior.json")
    loaded = Page(gm.load(tmp_path / "prior.json").report(cuts=[100], scale=(0, 2)))
    assert "holds no data" in loaded.text
    assert loaded.numbers("Average")[0] == pytest.approx(2 * scores.mean(), abs=0.1)
    assert len(loaded.links) == 1
    grid = np.linspace(20, 90, 36)
    data = gm.LogLikelihood(-((scores.to_numpy()[:40, None] - grid) ** 2) / 18, grid)
    checks = Page(gm.fit(data, prior=gm.Efron()).report()).sections["checks"]
    assert "This check was not made" in checks
    assert "LogLikelihood" not in checks


def test_slow_checks_are_left_out_of_a_large_report_and_it_says_so():
    fit = gm.fit(gm.Binomial([0, 1, 2, 3], 3), weights=[1e6, 2e6, 2e6, 1e6], prior=gm.Gaussian())
    assert "checks were not run, as they are slow" in fit.report().html


def test_the_joint_page_opens_with_the_true_correlation():
    rng = np.random.default_rng(0)
    seen = rng.multivariate_normal([0, 0], [[2, 0.8], [0.8, 2]], 300)
    fit = gm.fit_joint(pd.DataFrame(seen, columns=["a", "b"]), 1.0, prior=gm.Gaussian())
    page = Page(fit.report(source="two.csv", level=0.9, persons=True))
    true = np.cov(seen.T, ddof=0) - np.eye(2)
    said = re.search(r"have a correlation of (\S+) \(90% interval", page.sections["in-short"])
    assert said[1] == f"{fit.prior.corr()[0, 1]:.2f}"
    assert float(said[1]) == pytest.approx(true[0, 1] / np.diag(true).prod() ** 0.5, abs=0.03)
    assert "two.csv" in page.sections["top"]
    assert page.numbers("0")[0] == pytest.approx(seen[0, 0], abs=0.01)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("data.csv", {}, "End its name in .html"),
        ("old.html", {"labels": ["one"]}, "persons=True"),
        ("old.html", {"persons": True, "labels": ["one"]}, "each of the 60 rows"),
        ("old.html", {"level_names": ["a", "b"]}, "Pass cuts too"),
        ("old.html", {"cuts": [1], "level_names": ["a"]}, "2 levels"),
        ("old.html", {"cuts": [2, 1]}, "increasing"),
        ("old.html", {"scale": 100}, "intercept, slope"),
        ("old.html", {"level": 95}, "level"),
    ],
)
def test_a_failure_leaves_the_old_file(fit, tmp_path, name, options, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(gm.InputError, match=message):
        fit.report(tmp_path / name, **options)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
