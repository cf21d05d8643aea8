import numpy as np
import pytest
from scipy.linalg import hadamard

import gmodel as gm

rng = np.random.default_rng(0)
LABELS = np.repeat(np.arange(60), 10)
X = rng.normal(0, 0.7, 60)[LABELS] + rng.normal(0, 0.9, 600)
WEIGHTS = rng.lognormal(0, 0.7, 600)
DATA = gm.Estimates(X, 0.5)
T_FACTOR = 1.021  # Student's over the normal's 97.5% point, with 59 degrees of freedom


def mean(fit):
    return fit.infer(lambda g: g.mean())


def margin(data, family):
    """How much wider than the textbook's a family's own standard error is, with no design."""
    return mean(gm.fit(data, prior=family)).se / (data.observed().std() / np.sqrt(len(data)))


def sandwich(weights, labels):
    totals = np.bincount(labels, weights * (X - np.average(X, weights=weights)))
    return np.sqrt(totals @ totals * len(totals) / (len(totals) - 1)) / weights.sum()


@pytest.mark.parametrize(
    "family", [gm.Spline(), gm.Gaussian(), gm.Efron(c0=0.1), gm.NPMLE()], ids=repr
)
def test_the_mean_has_the_sandwich_standard_error(family):
    found = mean(gm.fit(DATA, prior=family, sampling_weights=WEIGHTS, clusters=LABELS))
    assert found.estimate == pytest.approx(np.average(X, weights=WEIGHTS), abs=0.02)
    expected = T_FACTOR * sandwich(WEIGHTS, LABELS) * margin(DATA, family)
    assert found.se == pytest.approx(expected, rel=0.12)


def test_weights_alone_are_fitted_at_kishs_size_in_any_units():
    fit, scaled = (gm.fit(DATA, sampling_weights=WEIGHTS * unit) for unit in (1, 3e7))
    kish = WEIGHTS.sum() ** 2 / (WEIGHTS @ WEIGHTS)
    assert fit.details["design"]["effective_size"] == pytest.approx(kish)
    expected = sandwich(WEIGHTS, np.arange(600)) * margin(DATA, gm.Spline())
    assert mean(fit).se == pytest.approx(expected, rel=0.12)
    np.testing.assert_allclose(fit.posterior().to_frame(), scaled.posterior().to_frame(), atol=1e-6)


def test_copies_within_a_cluster_add_nothing():
    plain = gm.fit(DATA)
    copied = gm.fit(np.repeat(X, 20), 0.5, clusters=np.repeat(np.arange(600), 20))
    assert copied.details["design"]["effective_size"] == pytest.approx(600, rel=0.01)
    assert mean(copied).se == pytest.approx(mean(plain).se, rel=0.1)
    assert copied.prior.std() == pytest.approx(plain.prior.std(), rel=0.01)


@pytest.mark.parametrize("family", [gm.Spline(), gm.Gaussian()], ids=repr)
def test_errors_shared_within_clusters_count_when_g_has_no_spread(family):
    generator, labels = np.random.default_rng(2), np.arange(3000) // 50
    shared = generator.normal(0, 0.22, 60)[labels]
    x = shared + generator.normal(0, 0.42, 3000)
    found = mean(gm.fit(x, 0.5, prior=family, clusters=labels))
    expected = x.reshape(60, 50).mean(axis=1).std() / np.sqrt(59)
    assert found.se == pytest.approx(expected * margin(gm.Estimates(x, 0.5), family), rel=0.2)


def test_many_rows_are_scored_by_interpolation():
    generator, labels = np.random.default_rng(2), np.arange(40_000) // 20
    se = np.exp(generator.uniform(-7, 0, 40_000))
    x = generator.normal(generator.normal(0, 0.7, 2000)[labels], np.hypot(0.7, se))
    fit = gm.fit(x, se, prior=gm.Gaussian(), clusters=labels)
    precision = 1 / (fit.prior.var() + se**2)
    totals = np.bincount(labels, precision * (x - fit.prior.mean()))
    assert mean(fit).se == pytest.approx(np.sqrt(totals @ totals) / precision.sum(), rel=0.05)


def test_frequency_weights_are_repeated_rows():
    options = {"prior": gm.Gaussian()}
    counted = gm.fit(DATA, weights=np.full(600, 2), sampling_weights=WEIGHTS, **options)
    repeated = gm.fit(np.tile(X, 2), 0.5, sampling_weights=np.tile(WEIGHTS, 2), **options)
    assert mean(counted).se == pytest.approx(mean(repeated).se, rel=1e-3)


def test_strata_remove_the_variance_between_them():
    strata = (np.argsort(np.argsort(X)) // 300).astype(str)
    within = X - np.where(strata == "0", X[strata == "0"].mean(), X[strata == "1"].mean())
    found = mean(gm.fit(DATA, prior=gm.Gaussian(), strata=strata))
    assert found.se == pytest.approx(within.std() / np.sqrt(600), rel=0.1)


HALVES = hadamard(32)[1 + LABELS // 2] * np.where(LABELS % 2, 1, -1)[:, None]


@pytest.mark.parametrize(
    ("factors", "scale"),
    [
        ((LABELS[:, None] != np.arange(60)) * 60 / 59, 59 / 60),
        (1 + HALVES, 1 / 32),
        (1 + HALVES / 2, 4 / 32),
    ],
    ids=["jackknife", "balanced halves", "Fay"],
)
def test_the_scale_of_replicate_weights_is_recognised(factors, scale):
    replicates = WEIGHTS[:, None] * factors
    fit = gm.fit(
        DATA, prior=gm.Gaussian(), sampling_weights=WEIGHTS, replicate_weights=7 * replicates
    )
    assert fit._fitted.rows.design.replicate_scale == pytest.approx(scale, rel=0.01)
    deviations = X @ replicates / replicates.sum(axis=0) - np.average(X, weights=WEIGHTS)
    assert mean(fit).se == pytest.approx(np.sqrt(scale * deviations @ deviations), rel=0.12)


def test_few_clusters_widen_as_students_t_does(tmp_path):
    order = np.argsort(np.argsort(X + np.random.default_rng(1).normal(0, 4, 600)))
    fit = gm.fit(DATA, prior=gm.Gaussian(), clusters=order // 100)
    assert mean(fit).se == pytest.approx(
        sandwich(np.ones(600), order // 100) * 2.571 / 1.96, rel=0.1
    )
    fit.save(tmp_path / "fit.json")
    assert "5 degrees of freedom" in " ".join(repr(gm.load(tmp_path / "fit.json")).split())


def test_rows_without_weight_keep_their_place():
    weights = np.append([0, np.nan], WEIGHTS[2:])
    with pytest.warns(gm.MissingValuesWarning):
        fit = gm.fit(DATA, sampling_weights=weights, clusters=LABELS)
    rest = gm.fit(X[2:], 0.5, sampling_weights=WEIGHTS[2:], clusters=LABELS[2:])
    assert mean(fit).se == pytest.approx(mean(rest).se, rel=0.02)
    assert np.isnan(fit.posterior().mean()[:3]).tolist() == [False, True, False]


def test_draws_under_a_design_keep_their_shape(monkeypatch):
    monkeypatch.setattr("gmodel.priors.spline.constrained.DRAWS", 48)
    family = gm.Spline(log_concave=True, variance=1.1)
    fit = gm.fit(DATA, prior=family, clusters=LABELS)
    assert mean(fit).se == pytest.approx(T_FACTOR * sandwich(np.ones(600), LABELS), rel=0.2)
    for draw in fit.draws:
        assert draw.var() == pytest.approx(1.1, abs=1e-6)
        assert np.diff(np.log(draw.pdf(np.linspace(-3, 3, 200))), 2).max() < 1e-6


def test_counts_take_a_design_too(monkeypatch):
    monkeypatch.setattr("gmodel.priors.spline.constrained.DRAWS", 48)
    counts = np.random.default_rng(0).poisson(np.exp(X / 2 + 1))
    totals = np.bincount(LABELS, counts - counts.mean())
    for family in gm.Spline(), gm.Spline(support=(0.1, None)):
        found = mean(gm.fit(gm.Poisson(counts), prior=family, clusters=LABELS))
        expected = np.sqrt(totals @ totals) / 600 * margin(gm.Poisson(counts), family)
        assert found.se == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampling_weights": -WEIGHTS}, "negative"),
        ({"sampling_weights": 0 * WEIGHTS}, "no usable row"),
        ({"clusters": LABELS // 20}, "3 distinct values"),
        ({"clusters": LABELS[1:]}, "one label per row"),
        ({"clusters": [None, *LABELS[1:]]}, "missing in row 0"),
        ({"clusters": LABELS, "replicate_weights": 1 + HALVES}, "already reflect"),
        ({"sampling_weights": WEIGHTS, "replicate_weights": 1 + HALVES / 2}, "not factors"),
        ({"replicate_weights": np.ones((600, 8))}, "do not vary"),
        ({"replicate_scale": 1}, "goes with"),
    ],
)
def test_a_bad_design_is_refused(options, message):
    with pytest.raises(gm.InputError, match=message):
        gm.fit(DATA, **options)
