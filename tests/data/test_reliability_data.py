import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import gmodel as gm


def alphas(size, rng):
    rho, n, k = rng.beta(16, 4, size), rng.integers(15, 61, size), rng.integers(3, 21, size)
    return 1 - (1 - rho) / rng.f(n - 1, (n - 1) * (k - 1)), n, k


@pytest.mark.parametrize("inflation", [1, 2.5])
def test_the_likelihood_is_feldts(inflation):
    alpha, n, k = np.array([[-0.4, 0.5, 0.97], [5, 40, 20_000], [2, 8, 60]])[..., None]
    rho = np.array([-1, 0.3, 0.97, 0.9999])
    ratio, df = (1 - rho) / (1 - alpha), (n - 1) / inflation
    expected = stats.f.logpdf(ratio, df, df * (k - 1)) + np.log(ratio)
    found = gm.Alphas(alpha, n, k, inflation).log_likelihood(-np.log1p(-rho))
    assert_allclose(found, expected, rtol=1e-8)


def test_a_posterior_is_on_the_reliability_scale():
    prior = stats.beta(8, 2)

    def moment(power):
        def density(rho):
            return stats.f.pdf((1 - rho) / 1.2, 19, 95) * (1 - rho) * prior.pdf(rho) * rho**power

        return integrate.quad(density, 0, 1)[0]

    found = gm.score(gm.Alphas([-0.2], 20, 6), prior).mean()
    assert found == pytest.approx(moment(1) / moment(0), abs=1e-4)


def test_an_se_is_carried_to_the_log_scale():
    theta = np.array([0.5, 1.6, 3.0])
    found = gm.Reliabilities([0.8], [0.04]).log_likelihood(theta)[0]
    assert_allclose(found, stats.norm.logpdf(np.log(5), theta, 0.2))


@pytest.mark.parametrize("with_se", [False, True])
def test_many_small_studies_give_the_true_share(with_se):
    alpha, n, k = alphas(30_000, np.random.default_rng(0))
    se = (1 - alpha) * np.sqrt(2 * k / ((k - 1) * (n - 2)))
    fit = gm.fit(gm.Reliabilities(alpha, se) if with_se else gm.Alphas(alpha, n, k))
    truth = stats.beta(16, 4).cdf(0.7)
    assert np.mean(alpha < 0.7) > truth + 0.05
    assert fit.prior.cdf(0.7) == pytest.approx(truth, abs=0.025 if with_se else 0.01)
    assert len(fit._fitted.rows.prepared(fit._fitted.model.family).data) < 5000
    few = fit.posterior(fit._fitted.rows.data.take(slice(200)))
    assert_allclose(fit.posterior().mean()[:200], few.mean(), atol=3e-4)


def test_coordinates_keep_the_likelihood():
    alpha, n, k = alphas(20, np.random.default_rng(1))
    theta = np.linspace(0, 3, 5)
    for data in gm.Alphas(alpha, n, k, inflation=2), gm.Reliabilities(alpha, 0.05):
        assert_allclose(
            data.at(data.coordinates()).log_likelihood(theta), data.log_likelihood(theta)
        )


def test_simulated_alphas_have_the_stated_noise():
    data = gm.Alphas(np.zeros(20_000), 15, 5)
    again = data.simulate(np.full(20_000, np.log(5)), np.random.default_rng(2))
    assert stats.kstest(0.2 / (1 - again.alpha), stats.f(14, 56).cdf).pvalue > 0.01
    assert np.log1p(-again.alpha).var() == pytest.approx(data.noise_variance()[0], rel=0.04)


def test_a_saved_fit_keeps_the_inflation(tmp_path):
    alpha, n, k = alphas(30, np.random.default_rng(3))
    fit = gm.fit(gm.Alphas(alpha, n, k, inflation=2))
    fit.save(tmp_path / "fit.json")
    alone = gm.load(tmp_path / "fit.json").posterior(alpha[:1], n[:1], k[:1])
    assert alone.std() == pytest.approx(fit.posterior().std()[0])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gm.Alphas([0.8, 1.0], 50, 5), r"alpha is 1 or more in row 1 \(1\)"),
        (lambda: gm.Reliabilities([85, 0.7], 0.1), "percentages"),
        (lambda: gm.Alphas([0.8], 1, 5), "2 or more persons"),
        (lambda: gm.Alphas([0.8], 50, 1), "2 or more items"),
        (lambda: gm.Alphas([0.8], 50, 5, inflation=0), "inflation"),
        (lambda: gm.Reliabilities([0.8], -0.1), "se is negative"),
    ],
)
def test_impossible_values_are_named(make, message):
    with pytest.raises(gm.InputError, match=message):
        make()
