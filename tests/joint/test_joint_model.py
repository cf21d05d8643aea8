"""The joint fit against closed forms, quadrature, TAM and simulations with a known G."""

import json
from pathlib import Path

import joint as benchmark
import numpy as np
import pytest
from scipy import special, stats

import gmodel as gm
from gmodel.joint import ascent, phases

COV = np.array([[1.0, 0.8], [0.8, 1.0]])


def normal_sample(n, seed=0, se=0.6, cov=COV):
    rng = np.random.default_rng(seed)
    theta = rng.multivariate_normal(np.zeros(len(cov)), cov, n)
    return rng.normal(theta, se), theta


def test_a_normal_with_equal_errors_has_its_closed_form():
    errors = np.array([[0.4, 0.15], [0.15, 0.3]])
    x = normal_sample(3000, cov=COV + errors, se=0)[0] * [1, 100] + [0, 500]
    errors = errors * np.outer([1, 100], [1, 100])
    fit = gm.fit_joint(x, cov=errors, prior=gm.Gaussian())
    total = np.cov(x.T, bias=True)
    np.testing.assert_allclose(fit.prior.cov(), total - errors, rtol=1e-3)
    height = stats.multivariate_normal(x.mean(0), total).logpdf(x).sum()
    assert fit.log_likelihood == pytest.approx(height, abs=0.01)

    gain = (total - errors) @ np.linalg.inv(total)
    means, cov = x.mean(0) + (x - x.mean(0)) @ gain.T, gain @ errors
    post = fit.posterior(plug_in=True)
    assert np.abs((post.mean() - means) / np.sqrt(np.diag(cov))).max() < 0.01
    np.testing.assert_allclose(post.cov()[0], cov, rtol=2e-3)
    weights = np.array([100, -1])
    exact = stats.norm(means @ weights, np.sqrt(weights @ cov @ weights))
    summed = post.combine({0: 100, 1: -1})
    np.testing.assert_allclose(summed.ppf(0.05), exact.ppf(0.05), atol=0.01 * exact.std()[0])
    np.testing.assert_allclose(summed.sf(-500), exact.sf(-500), atol=0.003)

    # The percentile's normal score is the residual from the true regression, over its SD.
    true = total - errors
    residual = np.array([-true[0, 1] / true[0, 0], 1])
    score = (means - x.mean(0)) @ residual
    expected = 100 * special.ndtr(score / np.sqrt(residual @ (true + cov) @ residual))
    np.testing.assert_allclose(post.growth_percentile(1, given=0).mean(), expected, atol=0.2)


def test_propagation_agrees_with_quadrature_for_mixed_kinds():
    rng, theta = np.random.default_rng(1), normal_sample(1500)[1]
    right, events = (
        rng.binomial(8, special.expit(theta[:, 0] + 1)),
        rng.poisson(np.exp(theta[:, 1])),
    )
    fit = gm.fit_joint(
        {"p": gm.Binomial(right, 8), "rate": gm.Poisson(events)}, prior=gm.Gaussian()
    )
    cloud = fit.prior.rvs(400_000, rng=0)
    np.testing.assert_allclose(fit.prior.mean(), cloud.mean(0), rtol=0.01)
    np.testing.assert_allclose(fit.prior.cov(), np.cov(cloud.T), rtol=0.05)
    post = fit.posterior(plug_in=True)
    summed = post.combine({"p": 4, "rate": -1})
    for row in range(8):
        mass = stats.binom.pmf(right[row], 8, cloud[:, 0]) * stats.poisson.pmf(
            events[row], cloud[:, 1]
        )
        mean, cov = np.average(cloud, 0, mass), np.cov(cloud.T, aweights=mass)
        sd = np.sqrt(np.diag(cov))
        assert np.abs((post.mean()[row] - mean) / sd).max() < 0.03
        np.testing.assert_allclose(post.std()[row], sd, rtol=0.04)
        for one, values in (post["p"], cloud[:, 0]), (summed, cloud @ [4, -1]):
            for level in 0.05, 0.95:
                below = np.average(values <= one.ppf(level)[row], weights=mass)
                assert below == pytest.approx(level, abs=0.02)


def test_a_normal_agrees_with_tam():
    """The fixture is `run_tam(*item_responses(2, 1000))`, with the first 50 EAPs."""
    tam = json.loads((Path(__file__).parent / "tam.json").read_text())
    fit = gm.fit_joint(benchmark.as_data(*benchmark.item_responses(2, 1000)), prior=gm.Gaussian())
    np.testing.assert_allclose(fit.prior.cov(), tam["cov"], atol=0.01)
    np.testing.assert_allclose(fit.posterior().mean()[:50], tam["eap"], atol=0.01)


def test_independent_values_are_scored_as_by_separate_fits():
    rng = np.random.default_rng(2)
    theta = np.column_stack([rng.gamma(2, 0.7, 4000), rng.normal(rng.choice([-1, 1], 4000), 0.4)])
    x = rng.normal(theta, 0.5)
    post = gm.fit_joint(x, 0.5).posterior()
    for j in 0, 1:
        alone = gm.fit(x[:, j], 0.5).posterior()
        assert np.sqrt(np.mean((post[j].mean() - alone.mean()) ** 2)) < 0.05 * alone.std().mean()


@pytest.mark.parametrize("name", ["weakest_link", "learners"])
def test_shape_is_worth_fitting_and_intervals_cover(name):
    normal, flexible = benchmark.regret(name, 2000, 0, ["normal G", "fit_joint"])
    assert flexible < normal / 2
    values, differences, _ = np.mean([benchmark.coverage(name, 1000, s) for s in range(4)], axis=0)
    assert 0.87 < values < 0.93
    assert 0.87 < differences < 0.93


def test_a_correlation_has_the_standard_error_of_theory_and_of_repetition():
    exact = gm.fit_joint(normal_sample(4000, se=0)[0], 0).infer(lambda g: g.corr()[0, 1])
    assert exact.se == pytest.approx((1 - 0.8**2) / 4000**0.5, rel=0.1)
    found = []
    for seed in range(60):
        x = normal_sample(1200, seed)[0]
        chance = np.where(x[:, 0] > 0, 0.9, 0.25)
        kept = np.random.default_rng(seed + 99).random(len(x)) < chance
        fit = gm.fit_joint(x[kept], 0.6, sampling_weights=1 / chance[kept], prior=gm.Gaussian())
        found.append(fit.infer(lambda g: [g.mean()[0], g.corr()[0, 1]]))
    estimates, ses = np.array([(one.estimate, one.se) for one in found]).swapaxes(0, 1)
    np.testing.assert_allclose(estimates.mean(0), [0, 0.8], atol=0.02)
    np.testing.assert_allclose(ses.mean(0), estimates.std(0), rtol=0.25)


def test_frequencies_are_repeated_rows():
    x, counts = normal_sample(300)[0], np.arange(300) % 4
    weighted, repeated = (
        gm.fit_joint(x, 0.6, weights=counts),
        gm.fit_joint(x.repeat(counts, 0), 0.6),
    )
    np.testing.assert_allclose(
        weighted.posterior().mean(), repeated.posterior(x, 0.6).mean(), atol=0.01
    )


def test_a_calibrated_sample_keeps_the_precision_of_all(monkeypatch):
    x, se, _ = benchmark.simulate("normal", 30_000, 0)
    whole = gm.fit_joint(x, se, prior=gm.Gaussian()).infer(lambda g: g.corr()[0, 1:])
    monkeypatch.setattr(phases, "MOST_FITTED", 3000)
    thinned = gm.fit_joint(x, se, prior=gm.Gaussian()).infer(lambda g: g.corr()[0, 1:])
    assert (np.abs(thinned.estimate - whole.estimate) < 0.5 * whole.se).all()
    np.testing.assert_allclose(thinned.se, whole.se, rtol=0.15)


@pytest.mark.parametrize("outlier", [(12, 0), (5, -5), (1e4, 1e4)])
def test_an_outlier_neither_spoils_nor_is_crushed(outlier):
    x = normal_sample(1000)[0]
    x[:100, 0] = np.nan
    clean, fit = gm.fit_joint(x, 0.6), gm.fit_joint(np.vstack([x, outlier]), 0.6)
    means = fit.posterior().mean()
    np.testing.assert_allclose(means[:-1], clean.posterior().mean(), atol=0.02)
    np.testing.assert_allclose(means[-1], outlier, atol=0.6)
    np.testing.assert_allclose(clean.posterior([outlier], 0.6).mean()[0], outlier, atol=0.6)
    assert "far from all the others: 1 " in " ".join(repr(fit).split())


def test_wild_errors_of_t_noise_are_not_taken_for_true_values():
    theta = normal_sample(2000)[1]
    x = theta + 0.3 * np.random.default_rng(0).standard_t(2, theta.shape)
    x[0], theta[0] = (40, 0), (0, 0)
    fit = gm.fit_joint({j: gm.Estimates(x[:, j], 0.3, df=2) for j in (0, 1)})
    np.testing.assert_allclose(fit.prior.cov(), np.cov(theta.T), atol=0.07)
    assert np.abs(fit.posterior().mean()[0]).max() < 0.3


def test_missing_values_are_inferred_from_the_others():
    x, theta = normal_sample(3000)
    x[x[:, 0] > 0.5, 1] = np.nan
    x[0] = np.nan
    with pytest.warns(gm.MissingValuesWarning, match="row 0"):
        fit = gm.fit_joint(x, 0.6)
    assert fit.prior.mean()[1] == pytest.approx(0, abs=0.08)
    low, high = fit.posterior().interval(0.9)
    assert np.isnan(low[0]).all()
    assert np.mean(((low < theta) & (theta < high))[np.isnan(x[:, 1]), 1]) == pytest.approx(
        0.9, abs=0.03
    )


def test_one_true_value_measured_three_times():
    x, theta = normal_sample(2000, cov=np.ones((3, 3)))
    fit = gm.fit_joint(x, 0.6)
    assert fit.prior.corr().min() > 0.96
    assert np.mean((fit.posterior().mean() - theta) ** 2) < 1.1 / (1 + 3 / 0.36)
    assert "nearly follows" in repr(fit)


def test_five_persons_get_wide_intervals():
    fit = gm.fit_joint(normal_sample(5)[0], 0.6)
    found = fit.infer(lambda g: g.corr()[0, 1])
    assert found.high - found.low > 0.7
    assert (fit.posterior().std() > fit.posterior(plug_in=True).std()).all()


def test_plausible_values_have_the_joint_shape():
    fit = gm.fit_joint(benchmark.as_data(*benchmark.item_responses(2, 3000)))
    values = fit.posterior().plausible_values(4, rng=0)
    assert values.shape == (3000, 2, 4)
    np.testing.assert_allclose(np.cov(np.hstack(values.T)), [[1, 0.7], [0.7, 1]], atol=0.08)
    np.testing.assert_array_equal(values, fit.posterior().plausible_values(4, rng=0))


def test_added_value_has_habermans_formulas():
    x = normal_sample(2000)[0]
    found = gm.fit_joint(x, 0.6, prior=gm.Gaussian()).added_value()
    observed = np.cov(x.T, bias=True)
    true = observed - 0.36 * np.eye(2)
    own, total = true[0, 0] / observed[0, 0], true[0].sum() ** 2 / true[0, 0] / observed.sum()
    augmented = true[0] @ np.linalg.solve(observed, true[0]) / true[0, 0]
    np.testing.assert_allclose(
        found.loc[0, "estimate"], [own, total, augmented, own - total], atol=1e-3
    )
    assert ((found["low"] < found["estimate"]) & (found["estimate"] < found["high"])).all()


def test_a_fit_that_does_not_settle_is_not_returned(monkeypatch):
    monkeypatch.setattr(ascent, "MOST_STEPS", 2)
    with pytest.raises(gm.ConvergenceError):
        gm.fit_joint(*benchmark.simulate("fan", 500, 0)[:2])


def test_heavy_tails_do_not_make_the_search_crawl(monkeypatch):
    monkeypatch.setattr(ascent, "MOST_STEPS", 60)  # squared scores alone take 80
    rng = np.random.default_rng(1)
    z = rng.multivariate_normal(np.zeros(3), 0.5 + 0.5 * np.eye(3), 10_000)
    theta = z / np.sqrt(rng.chisquare(4, (10_000, 1)) / 3)
    x = rng.normal(theta, 0.5)
    low, high = gm.fit_joint(x, np.full(x.shape, 0.5)).posterior()[0].interval(0.9)
    assert np.mean((low < theta[:, 0]) & (theta[:, 0] < high)) == pytest.approx(0.9, abs=0.01)


def test_halves_of_a_real_test_measure_one_thing(shared):
    import pandas as pd

    answers = pd.read_csv(shared / "data" / "sat12_responses.csv", index_col="person")
    items = pd.read_csv(shared / "data" / "sat12_2pl_items.csv")[["item", "a", "b"]]
    halves = {"odd": items[0::2], "even": items[1::2]}
    fit = gm.fit_joint(
        {k: gm.Responses(answers[v["item"]], gm.Items(v)) for k, v in halves.items()}
    )
    assert fit.prior.corr()[0, 1] > 0.9
    assert (fit.added_value().xs("added", level="measure")["high"] < 0).all()
