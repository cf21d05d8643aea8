import json
import pickle
import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gmodel as gm

irt = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "irt.py"))
KINDS = ["ml", "wle", "map", "eap"]
NORMAL = gm.Gaussian()


@cache
def simulated(model="2pl", design="one form", length=10):
    return irt["simulate"](model, length, design, 1000, np.random.default_rng(3))


def as_scores(estimate, se, kind):
    return gm.Scores(estimate, se, kind, (0, 1) if kind in ("map", "eap") else None)


@cache
def table(kind, model="2pl", design="one form"):
    return as_scores(*simulated(model, design)[2].scores(kind), kind)


def exact(model="2pl", design="one form"):
    _, form, answers = simulated(model, design)
    return gm.Responses(answers.matrix, gm.Items(form.parameters))


def means(data, prior=None):
    return gm.score(data, prior or stats.norm(0.5, 1.3)).mean()


@pytest.mark.parametrize("kind", KINDS)
def test_one_rasch_form_gives_the_exact_posterior_under_any_prior(kind):
    assert_allclose(means(table(kind, "rasch")), means(exact("rasch")), atol=0.025)


def normal_sd(data):
    """The ML estimate of a normal G's SD, by EM on a grid that is the same for any data."""
    grid = np.linspace(-8, 8, 65)
    logs = data.log_likelihood(grid)
    likelihood, mean, sd = np.exp(logs - logs.max(axis=1, keepdims=True)), 0, 1
    for _ in range(60):
        prior = np.exp(-(((grid - mean) / sd) ** 2) / 2)
        mass = prior * ((1 / (likelihood @ prior)) @ likelihood) / len(data)
        mean = mass @ grid
        sd = np.sqrt(mass @ (grid - mean) ** 2)
    return sd


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("design", irt["DESIGNS"][:5])
def test_the_sd_of_g_is_that_of_the_item_responses(kind, design):
    found, truth = normal_sd(table(kind, "rasch", design)), normal_sd(exact("rasch", design))
    assert found == pytest.approx(truth, rel=0.03 if design == "one form" else 0.05)


@pytest.mark.parametrize("program", ["wle", "mirt"])
@pytest.mark.parametrize("model", ["rasch", "2pl"])
@pytest.mark.parametrize(("design", "length"), [("six forms", 20), ("missing answers", 10)])
def test_warm_scores_from_many_tests_keep_the_sd_of_g(design, length, model, program):
    _, form, answers = simulated(model, design, length)
    truth = normal_sd(gm.Responses(answers.matrix, gm.Items(form.parameters)))
    found = normal_sd(gm.Scores(*answers.scores(program), "wle"))
    assert found == pytest.approx(truth, rel=0.03 if length > 10 else 0.05)


@pytest.mark.parametrize("design", ["one form", "missing answers"])
def test_eap_scores_come_back_under_their_own_prior(design):
    data = table("eap", "2pl", design)
    posterior = gm.score(data, stats.norm())
    assert_allclose(posterior.mean(), data.estimate, atol=0.02)
    assert_allclose(posterior.std(), data.se, rtol=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_the_learnt_information_is_the_tests(kind):
    theta = np.linspace(-1.5, 1.5, 7)
    middle = [np.nanargmin(np.abs(table(kind).estimate))]
    learnt = table(kind).take(middle).information(theta)[0]
    assert_allclose(learnt, exact().items.information(theta), atol=0.08)


@pytest.mark.parametrize(
    ("design", "count"),
    [
        ("one form", 1),
        ("missing answers", 1),
        ("easy and hard forms", 2),
        ("short and long forms", 2),
    ],
)
def test_forms_are_counted(design, count):
    assert len(table("wle", "2pl", design).calibration()["test"]["forms"]) == count


@pytest.mark.parametrize(("code", "se"), [(9.0, np.nan), (99.0, 999.0), (6.0, 0.0), (6.0, np.inf)])
def test_extreme_scores_mean_the_same_however_they_are_written(code, se):
    data = table("ml")
    assert 0 < data.extreme.sum() == np.isinf(data.estimate).sum()
    written = gm.Scores(
        np.where(data.extreme, code * np.sign(data.estimate), data.estimate),
        np.where(data.extreme, se, data.se),
        "ml",
    )
    assert not written.missing().any()
    assert_allclose(means(written), means(data), atol=0.005)


def test_many_perfect_scores_do_not_put_part_of_g_far_past_the_test():
    theta, _, answers = irt["simulate"](
        "2pl", 10, "far population", 2000, np.random.default_rng([0, 10, 1, 1])
    )
    fit = gm.fit(gm.Scores(*answers.scores("ml"), "ml"))
    assert fit.prior.std() == pytest.approx(theta.std(), rel=0.06)


@pytest.mark.parametrize("model", ["rasch", "2pl"])
def test_perfect_scores_on_unknown_forms_give_g_no_long_tails(model):
    data = table("ml", model, "six forms")
    found = gm.fit(data).prior
    assert found.std() == pytest.approx(normal_sd(data), rel=0.02)
    assert np.abs(found.interval(0.998)).max() < 4  # 3.1 in truth


@pytest.mark.parametrize("persons", [2000, 8000])
@pytest.mark.parametrize(
    ("model", "design"),
    [("3pl", "easy and hard forms"), ("rasch", "six forms"), ("2pl", "short and long forms")],
)
def test_perfect_scores_on_unknown_forms_are_placed_by_their_share(model, design, persons):
    rng = np.random.default_rng([1, 10, irt["MODELS"].index(model), irt["DESIGNS"].index(design)])
    theta, _, answers = irt["simulate"](model, 10, design, persons, rng)
    found = gm.fit(gm.Scores(*answers.scores("ml"), "ml")).infer(lambda g: g.std())
    assert found.estimate == pytest.approx(theta.std(), rel=0.12)
    assert found.low < theta.std() < found.high


def test_a_short_test_with_guessing_gives_g_no_false_lumps():
    theta, _, answers = irt["simulate"](
        "3pl", 10, "missing answers", 2000, np.random.default_rng([0, 10, 2, 2])
    )
    fit = gm.fit(gm.Scores(*answers.scores("wle"), "wle"))
    low, high = fit.posterior().interval(0.9)
    assert np.mean((low < theta) & (theta < high)) == pytest.approx(0.9, abs=0.03)
    assert "The likelihood is approximate" in repr(fit)


def test_an_ordinary_score_with_no_se_is_missing():
    data = table("ml")
    data = gm.Scores(np.append(data.estimate, [0.2, np.nan]), np.append(data.se, [np.nan, 1]), "ml")
    with pytest.warns(gm.MissingValuesWarning, match="2 of 1,002"):
        assert_array_equal(np.flatnonzero(np.isnan(means(data))), [1000, 1001])


@pytest.mark.parametrize("kind", KINDS)
def test_stray_rows_get_sensible_results_and_spoil_no_others(kind):
    data = table(kind)
    stray = as_scores(np.append(data.estimate, [0.3, 0.0]), np.append(data.se, [0, np.inf]), kind)
    assert_allclose(means(stray), [*means(data), 0.3, 0.5], atol=0.005)


def test_a_person_with_no_answers_gets_the_prior():
    data = table("eap")
    silent = as_scores(np.append(data.estimate, 1e-17), np.append(data.se, 0.99999), "eap")
    assert means(silent)[-1] == pytest.approx(0.5)


@pytest.mark.parametrize("kind", KINDS)
def test_results_follow_a_linear_reporting_scale(kind):
    data = table(kind)
    prior = data.scoring_prior and (500, 100)
    moved = gm.Scores(500 + 100 * data.estimate, 100 * data.se, kind, prior)
    assert_allclose(means(moved, stats.norm(550, 130)), 500 + 100 * means(data), atol=0.05)


@pytest.mark.parametrize("kind", ["ml", "eap"])
def test_weights_are_repeated_rows(kind):
    data = table(kind).take(slice(200))
    weights = np.random.default_rng(0).integers(1, 4, 200)
    once = gm.fit(as_scores(data.estimate, data.se, kind), prior=NORMAL, weights=weights)
    repeated = as_scores(np.repeat(data.estimate, weights), np.repeat(data.se, weights), kind)
    assert gm.fit(repeated, prior=NORMAL).prior.std() == pytest.approx(once.prior.std(), rel=1e-6)


@cache
def large(kind):
    data = table(kind, "2pl", "missing answers")
    rng = np.random.default_rng(5)
    rows = rng.integers(len(data), size=20_000)
    jitter = rng.normal(0, 0.005, (2, len(rows)))
    return as_scores(data.estimate[rows] + jitter[0], data.se[rows] * np.exp(jitter[1]), kind)


def test_the_curve_does_not_depend_on_order_or_partition():
    data = large("ml")
    parts = [data.take(slice(start, None, 3)) for start in (2, 0, 1)]
    parts, weights = zip(*(part.digest(np.ones(len(part))) for part in parts), strict=True)
    joined = (np.concatenate([part.columns[name] for part in parts]) for name in data.columns)
    assert sum(map(len, parts)) < len(data) / 2
    whole = gm.Scores(*joined, "ml").calibrated(np.concatenate(weights))
    assert whole.calibration() == data.calibration()


@pytest.mark.parametrize("kind", ["ml", "eap"])
def test_many_rows_are_compressed_and_interpolated_faithfully(kind):
    data = large(kind)
    fit = gm.fit(data, prior=NORMAL, precision_dependence=False)
    assert len(fit._fitted.rows.prepared(fit._fitted.model.family).data) < len(data) / 10
    grid = np.linspace(-7, 7, 57)
    likelihood = np.exp(data.log_likelihood(grid))

    def log_likelihood(sd):
        return np.log(likelihood @ stats.norm.pdf(grid, fit.prior.mean(), sd)).sum()

    sd = fit.prior.std()
    assert log_likelihood(sd) > max(log_likelihood(0.99 * sd), log_likelihood(1.01 * sd))
    few = fit.posterior(data.estimate[:500], data.se[:500])
    assert_allclose(fit.posterior().mean()[:500], few.mean(), atol=0.004)


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_fit_scores_one_person_alone_and_holds_no_row(kind, tmp_path):
    data = table(kind)
    fit = gm.fit(data, prior=NORMAL)
    fit.save(tmp_path / "fit.json")
    loaded, together = gm.load(tmp_path / "fit.json"), fit.posterior().mean()
    for row in 0, data.estimate.argmax(), data.estimate.argmin():
        person = data.estimate[[row]], data.se[[row]]
        assert loaded.posterior(*person).mean() == pytest.approx(together[row])
        assert loaded.posterior(as_scores(*person, kind)).mean() == pytest.approx(together[row])
    saved = json.dumps(fit._fitted.calibration)
    values = np.append(data.estimate, data.se)
    assert len(saved) < 2000
    assert not any(repr(value)[:9] in saved for value in values[np.isfinite(values)].tolist())


def test_a_new_person_far_past_the_table_is_believed():
    fit = gm.fit(table("wle"), prior=NORMAL)
    assert fit.posterior([12.0], [0.05]).mean() == pytest.approx(12, abs=0.1)


def test_a_subset_sent_to_another_process_carries_the_curve_and_not_the_table():
    part = large("ml").take(np.arange(5))
    sent = pickle.dumps(part)
    assert len(sent) < 50_000
    assert_array_equal(means(pickle.loads(sent)), means(part))


@pytest.mark.parametrize("kind", KINDS)
def test_simulated_scores_are_distributed_as_real_ones(kind):
    data = table(kind)
    again = data.simulate(simulated()[0], np.random.default_rng(1))
    assert not again.missing().any()
    assert again.observed().mean() == pytest.approx(data.observed().mean(), abs=0.1)  # 3 SEs
    assert again.observed().std() == pytest.approx(data.observed().std(), rel=0.06)
    assert np.nanmedian(again.se) == pytest.approx(np.nanmedian(data.se), rel=0.05)
    assert again.extreme.mean() == pytest.approx(data.extreme.mean(), abs=0.025)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [[0], [0, 0, 0], [0, 1], [0, 1, 2, 3]])
def test_tiny_tables_give_finite_results(kind, rows):
    estimate, se = np.array([[0.3, -0.9, 1.4, 0.0], [0.5, 0.55, 0.7, 0.48]])[:, rows]
    assert (np.abs(means(as_scores(estimate, se, kind), stats.norm()) - estimate) < se).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Name the estimator"),
        ({"kind": "eap"}, r"scoring_prior=\(0, 1\)"),
        ({"kind": "map", "scoring_prior": (0, -1)}, "mean and SD"),
        ({"kind": "wle", "scoring_prior": (0, 1)}, "without a prior"),
        ({"kind": "eap", "scoring_prior": (0, 1)}, "exceeds the scoring prior's SD"),
    ],
)
def test_settings_that_cannot_be_right_are_refused(arguments, message):
    with pytest.raises(gm.InputError, match=message):
        gm.Scores([480, 510, 620], [30, 31, 38], **arguments)


def test_a_table_of_extreme_scores_alone_is_refused():
    with pytest.raises(gm.InputError, match="No row has a finite score"):
        gm.fit(gm.Scores([np.inf, -np.inf], [np.nan, np.nan], "ml"))


@pytest.mark.parametrize(
    ("name", "estimate", "se", "kind"),
    [
        ("mirt_fscores_ml", "F1", "SE_F1", "ml"),
        ("mirt_fscores_wle", "F1", "SE_F1", "wle"),
        ("mirt_fscores_eap", "F1", "SE_F1", "eap"),
        ("tam_wle", "theta", "error", "wle"),
        ("tam_person", "EAP", "SD.EAP", "eap"),
    ],
)
def test_real_exports_agree_with_their_item_responses(shared, name, estimate, se, kind):
    folder = shared / "data"
    scores = pd.read_csv(folder / "as_exported" / f"sat12_{name}.csv")
    answers = pd.read_csv(folder / "sat12_responses.csv").drop(columns="person")
    responses = gm.Responses(answers, gm.Items(folder / "sat12_2pl_items.csv"))
    found, truth = (
        gm.fit(data, prior=NORMAL)
        for data in (as_scores(scores[estimate], scores[se], kind), responses)
    )
    assert found.prior.std() == pytest.approx(truth.prior.std(), rel=0.01)
    assert np.abs(found.posterior().mean() - truth.posterior().mean()).mean() < 0.01
