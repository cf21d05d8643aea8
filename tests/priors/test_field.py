"""The default prior on data as people have them: outliers, few rows, rare events, null effects."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm


def text(fit):
    return " ".join(repr(fit).split())


def covers(interval, truth):
    return (interval.low <= truth) & (truth <= interval.high)


def test_the_share_of_one_outlier_in_ten_is_as_uncertain_as_a_binomial():
    alphas = [0.88, 0.89, 0.9, 0.87, 0.91, 0.89, 0.9, 0.88, 0.89, 0.45]
    share = gm.fit(gm.Alphas(alphas, 300, 10)).infer(lambda g: g.cdf(0.7))
    assert_allclose([share.low, share.high], stats.beta(1.5, 9.5).interval(0.95), atol=0.03)


def test_an_outliers_place_is_uncertain_and_it_is_named():
    x = np.append(np.random.default_rng(0).normal(0.5, 0.02, 60), 5000)
    fit = gm.fit(x, np.append(np.full(60, 0.01), 100))
    top = fit.infer(lambda g: g.ppf(0.9999))
    assert 100 < top.high - 5000 < 1000
    assert "an outlier near 5,000 (1.6% of G)" in text(fit)
    assert re.search(r"median 0\.\d{3}", text(fit))


def test_a_heavy_tail_is_not_cut_into_clusters():
    rng = np.random.default_rng(0)
    counts = [
        gm.fit(rng.normal(rng.standard_t(3, 2000), 0.5), 0.5).details.get("clusters", 1)
        for _ in range(6)
    ]
    assert max(counts) <= 3


@pytest.mark.parametrize("count", [3, 9, 25])
def test_every_far_cluster_is_shrunk(count):
    rng = np.random.default_rng(count)
    centres = 100.0 * rng.integers(count, size=60 * count)
    theta = centres + rng.normal(0, 0.5, len(centres))
    x = rng.normal(theta, 1)
    assert np.mean((gm.fit(x, 1).posterior().mean() - theta) ** 2) < 1.35 * 0.2


def test_a_tail_draw_of_t_noise_is_not_believed():
    rng = np.random.default_rng(1)
    theta = rng.normal(size=2000)
    x = np.append(theta + 0.5 * rng.standard_t(2, 2000), 60)
    fit = gm.fit(gm.Estimates(x, 0.5, df=2))
    assert fit.prior.std() == pytest.approx(1, abs=0.1)
    assert abs(fit.posterior().mean()[-1]) < 2


def test_insurance_claims_have_the_sd_of_their_moments(shared):
    table = pd.read_csv(shared / "data" / "insurance_norberg.csv")
    counts, exposure = table["deaths"].to_numpy(), table["exposure"].to_numpy()
    for data in gm.Poisson(counts, exposure), gm.Poisson([*counts, 0], [*exposure, 1e-6]):
        assert 0.0012 < gm.fit(data).prior.std() < 0.0025


@pytest.mark.parametrize("rows", [2, 3, 5, 10])
def test_a_few_alphas_have_an_sd_that_alphas_can_have(rows):
    rng = np.random.default_rng(rows)
    for _ in range(5):
        alphas = gm.Alphas(rng.uniform(0.5, 0.95, rows), rng.integers(15, 200, rows), 8)
        assert gm.fit(alphas).prior.std() < 0.5


@pytest.mark.parametrize("data", [gm.Poisson(np.zeros(10), 10), gm.Binomial(np.zeros(20), 5)])
def test_no_event_in_a_hundred_follows_the_rule_of_three(data):
    assert 0.025 < gm.fit(data).infer(lambda g: g.mean()).high < 0.05


def test_five_precise_rows_get_intervals_as_wide_as_students():
    rng, hits = np.random.default_rng(2), []
    for _ in range(120):
        fit = gm.fit(rng.normal(size=5), 0.05)
        hits.append(covers(fit.infer(lambda g: [g.mean(), g.std()]), np.array([0, 1])))
    assert (np.mean(hits, axis=0) > 0.87).all()


def test_the_sd_starts_at_zero_just_when_the_summary_says_all_may_be_equal():
    rng = np.random.default_rng(3)
    for rows, sd in [(4, 0), (8, 0.3), (20, 0.3), (100, 0.2), (20, 1)] * 6:
        se = rng.uniform(0.3, 0.7, rows)
        x = rng.normal(0, np.hypot(sd, se))
        fit = gm.fit(x, se)
        q = np.sum(((x - np.average(x, weights=se**-2)) / se) ** 2)
        is_rejected, least = stats.chi2.sf(q, rows - 1) < 0.05, fit.infer(lambda g: g.std()).low
        if "may all be equal" in text(fit):
            assert least == 0
            assert not is_rejected
        if not is_rejected:
            assert least == 0


def mostly_null(rng, place=0.0, n=3000):
    theta = place + np.where(rng.random(n) < 0.8, 0, rng.normal(0, 3, n))
    return theta, gm.fit(rng.normal(theta, 1), 1)


@pytest.mark.parametrize("cut", [0, 7.3])
@pytest.mark.parametrize("side", ["above", "below", "either"])
def test_selection_among_mostly_null_effects_keeps_its_rate(cut, side):
    rng, rates = np.random.default_rng(4), []
    for _ in range(8):
        theta, fit = mostly_null(rng, cut)
        found = fit.posterior().select(cut, fdr=0.05, side=side)
        is_false = {"above": theta <= cut, "below": theta >= cut, "either": theta == cut}[side]
        rates.append(is_false[found.selected].mean())
        assert found.lfdr[theta == cut].mean() > 0.7
    assert 0.02 < np.mean(rates) < 0.07


def test_lfdr_without_an_atom_is_the_chance_of_the_other_side():
    x = np.random.default_rng(5).normal(0, 2, 500)
    posterior = gm.fit(x, 1, prior=gm.Gaussian()).posterior()
    lfdr = posterior.select(0, fdr=0.05, side="either").lfdr
    assert_allclose(lfdr, np.minimum(posterior.cdf(0), posterior.sf(0)), atol=1e-6)


def test_the_summary_gives_a_spikes_share():
    share = re.search(
        r"point mass .* holds about (\d+)%", text(mostly_null(np.random.default_rng(6))[1])
    )
    assert int(share[1]) == pytest.approx(80, abs=5)
