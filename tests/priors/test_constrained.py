import numpy as np
import pytest
from scipy import stats

import gmodel as gm

rng = np.random.default_rng(0)
SE = rng.uniform(0.3, 0.8, 400)
TWO_PEAKS = gm.Estimates(rng.normal(rng.choice([-1.3, 1], 400), np.hypot(0.3, SE)), SE)
SKEWED = gm.Estimates(rng.normal(rng.exponential(size=400), SE), SE)
RATES = gm.Binomial(rng.binomial(20, rng.beta(1, 3, 400)), 20)
COUNTS = gm.Poisson(rng.poisson(rng.gamma(2, 2, 400) * (rng.random(400) < 0.7)))


@pytest.fixture(autouse=True)
def few_draws(monkeypatch):
    monkeypatch.setattr("gmodel.priors.spline.constrained.DRAWS", 8)


def assert_obeys(prior, family):
    x = np.linspace(*prior.ppf([1e-6, 1 - 1e-6]), 1001)[1:-1]
    density, (low, high) = prior.pdf(x), family.limits
    peak = {"decreasing": 0, "increasing": len(x)}.get(family.monotone, density.argmax())
    errors = [prior.cdf(np.nextafter(low, -np.inf)), prior.sf(high), abs(prior.mass.sum() - 1)]
    if family.unimodal or family.monotone:
        errors += [*-np.diff(density[: peak + 1]), *np.diff(density[peak:])]
    if family.log_concave:
        errors += list(np.diff(np.log(density[density > 0]), 2))
    if family.symmetric_about is not None:
        errors += list(abs(density - prior.pdf(2 * family.symmetric_about - x)))
    if family.known_mean is not None:
        errors.append(abs(prior.mean() - family.known_mean))
    if family.variance is not None:
        errors.append(abs(prior.var() - family.variance))
    assert np.max(errors) < 1e-6
    if family.has_shape:
        assert prior.atoms[0].tolist() == ([] if family.atom is None else [family.atom])


CASES = [
    (TWO_PEAKS, gm.Spline(support=(-1.5, 2))),
    (TWO_PEAKS, gm.Spline(log_concave=True)),
    (TWO_PEAKS, gm.Spline(symmetric_about=0)),
    (TWO_PEAKS, gm.Spline(unimodal=True, mean=0, variance=1)),
    (TWO_PEAKS, gm.Spline(log_concave=True, mean=0.3, variance=2, atom=1)),
    (TWO_PEAKS, gm.Spline(0.1, unimodal=True, symmetric_about=0.2, support=(-3, None))),
    (gm.Estimates(500 + 100 * TWO_PEAKS.estimate, 100 * SE), gm.Spline(mean=500, variance=1e4)),
    (gm.Estimates([1e5, *TWO_PEAKS.estimate[1:]], SE), gm.Spline(unimodal=True)),
    (gm.Estimates([0.3], 1), gm.Spline(log_concave=True, support=(0, None))),
    (SKEWED, gm.Spline(support=(0, None), monotone="decreasing", log_concave=True, mean=1)),
    (SKEWED, gm.Spline(support=(-1, 4), monotone="increasing")),
    (RATES, gm.Spline(monotone="decreasing")),
    (RATES, gm.Spline(log_concave=True, variance=0.03)),
    (RATES, gm.Spline(symmetric_about=0.3)),
    (COUNTS, gm.Spline(atom=0, unimodal=True, mean=3)),
]


@pytest.mark.parametrize(("data", "family"), CASES, ids=repr)
def test_the_estimate_and_every_draw_obey(data, family, tmp_path):
    fit = gm.fit(data, prior=family)
    for prior in fit.prior, *fit.draws:
        assert_obeys(prior, family)
    fit.save(tmp_path / "fit.json")
    few = data.take(slice(5))
    means = gm.load(tmp_path / "fit.json").posterior(few).mean()
    np.testing.assert_allclose(means, fit.posterior(few).mean())
    assert ((family.limits[0] <= means) & (means <= family.limits[1])).all()


def test_a_million_persons_who_contradict_a_moment_converge():
    family = gm.Spline(variance=9)
    fit = gm.fit(TWO_PEAKS, prior=family, weights=np.full(400, 2500))
    assert_obeys(fit.prior, family)
    assert "disagree with the constraints" in repr(fit)


def test_a_true_shape_is_recovered_with_the_right_uncertainty(monkeypatch):
    monkeypatch.setattr("gmodel.priors.spline.constrained.DRAWS", 128)
    generator = np.random.default_rng(1)
    x = generator.exponential(size=20_000) + generator.normal(0, 0.5, 20_000)
    fit = gm.fit(x, 0.5, prior=gm.Spline(support=(0, None), monotone="decreasing"))
    cuts = np.linspace(0, 4, 30)
    np.testing.assert_allclose(fit.prior.cdf(cuts), stats.expon.cdf(cuts), atol=0.015)
    assert fit.infer(lambda g: g.mean()).se == pytest.approx(x.std() / 20_000**0.5, rel=0.15)
    assert "disagree" not in repr(fit)


def test_rates_get_no_heavy_tail_that_the_data_lack():
    generator = np.random.default_rng(3)
    rates = np.exp(generator.normal(0, 0.55, 300))
    fit = gm.fit(gm.Poisson(generator.poisson(5 * rates), 5), prior=gm.Spline(unimodal=True))
    assert fit.prior.std() == pytest.approx(rates.std(), rel=0.1)


def test_an_atom_gets_its_size_and_persons_their_chance_of_it():
    fit = gm.fit(COUNTS, prior=gm.Spline(atom=0, log_concave=True))
    assert fit.prior.pmf(0) == pytest.approx(0.3, abs=0.08)
    chances = fit.posterior(gm.Poisson([0, 1])).pmf(0)
    assert chances[0] > 0.6
    assert chances[1] < 1e-12


def test_a_monotone_density_starts_at_the_limit_of_the_scale():
    density = gm.fit(RATES, prior=gm.Spline(monotone="decreasing")).prior.pdf(np.linspace(0, 1, 99))
    assert np.diff(density).max() < 1e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"support": (2, 1)}, "in that order"),
        ({"support": (0, 1), "mean": 2}, "inside its support"),
        ({"support": (0, 1), "atom": 2}, "outside the support"),
        ({"support": (0, 1), "variance": 0.3}, "below 0.25"),
        ({"symmetric_about": 0, "mean": 1}, "at its centre"),
        ({"symmetric_about": True}, "finite number"),
        ({"monotone": "decreasing"}, r"support=\(0, None\)"),
        ({"monotone": "decreasing", "support": (0, 1), "mean": 0.7}, "has mean 0.5"),
        ({"unimodal": True, "support": (0, 1), "mean": 0.5, "variance": 0.2}, "variance 0.083"),
    ],
)
def test_an_impossible_combination_is_refused(options, message):
    with pytest.raises(gm.InputError, match=message):
        gm.fit(SKEWED, prior=gm.Spline(**options))


def test_constraints_off_the_scale_are_refused():
    with pytest.raises(gm.InputError, match="from 0 to 1"):
        gm.fit(RATES, prior=gm.Spline(support=(10, 90)))


def test_the_repr_lists_only_what_is_set():
    assert repr(gm.Spline()) == "Spline()"
    assert repr(gm.Spline(mean=0, unimodal=True)) == "Spline(unimodal=True, mean=0.0)"
    assert not gm.Spline(2.0, support=(None, np.inf)).constrained
