import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import gmodel as gm
from gmodel import plots

OF_PERSONS = plots.shrinkage, plots.caterpillar, plots.league, plots.histograms
AWKWARD = ["$5 & $6", r"$\frac{$", "_hidden", "007", "Zoë", "a^b_c", "<b>", "50%"]


def drawn(ax, label):
    (artist,) = (child for child in ax.get_children() if child.get_label() == label)
    return artist


def words(ax):
    return "\n".join(text.get_text() for text in ax.texts)


def row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_prior_draws_the_normal_density_inside_its_band(fit, scores, ax):
    assert fit.plot(ax=ax) is ax
    x, y = drawn(ax, "True values (G)").get_data()
    truth = stats.norm(scores.mean(), np.sqrt(scores.var() - 0.25))
    np.testing.assert_allclose(y, truth.pdf(x), atol=2e-3)
    band = drawn(ax, "95% band").get_paths()[0]
    assert band.contains_point((0, truth.pdf(0)))
    assert not band.contains_point((0, 1.3 * truth.pdf(0)))
    heights, edges, _ = drawn(ax, "Observed").get_data()
    np.testing.assert_allclose(heights, np.histogram(scores, edges, density=True)[0])


def test_the_distribution_function_is_drawn_beside_the_observed_one(fit, scores, ax):
    fit.plot(ax, curve="cdf")
    x, y = drawn(ax, "Observed").get_data()
    np.testing.assert_allclose(y, (scores[:, None] < x).mean(axis=0), atol=1e-12)
    x, y = drawn(ax, "True values (G)").get_data()
    np.testing.assert_allclose(y, stats.norm.cdf(x), atol=0.03)


@pytest.mark.parametrize(
    ("options", "places"),
    [
        ({"prior": gm.NPMLE()}, [0, 3]),
        ({"prior": gm.Efron(atom=0), "grid": np.arange(-9, 46) / 9}, [0]),
    ],
)
def test_atoms_are_stems_against_an_axis_of_shares(options, places, ax):
    noise = 0.1 if len(places) == 2 else 1
    values = (
        np.r_[np.zeros(300), np.full(100, 3)]
        + stats.norm.ppf(np.arange(400) * 0.618 % 1 * 0.9 + 0.05) * noise
    )
    gm.fit(values, noise, **options).plot(ax)
    x, y = drawn(ax, "Point mass").get_data()
    np.testing.assert_allclose(x, places, atol=0.02)
    ax.figure.draw_without_rendering()
    shares = y * ax.child_axes[0].get_ylim()[1] / ax.get_ylim()[1]
    np.testing.assert_allclose(shares, [0.75, 0.25][: len(places)], atol=0.05)


def test_weights_count_as_rows():
    counts = np.array([3, 30, 80, 50, 20, 0])
    fits = (
        gm.fit(gm.Binomial(np.arange(6), 5), weights=counts, prior=gm.Gaussian()),
        gm.fit(gm.Binomial(np.repeat(np.arange(6), counts), 5), prior=gm.Gaussian()),
    )
    for fit in fits:
        heights, edges, _ = drawn(fit.plot(Figure().add_subplot()), "Observed").get_data()
        np.testing.assert_allclose(heights * np.diff(edges), counts[:5] / counts.sum())


@pytest.mark.parametrize(
    "plot", [plots.prior, plots.marginal, plots.shrinkage, plots.caterpillar, plots.histograms]
)
def test_a_far_outlier_is_counted_and_flattens_nothing(plot, scores, ax):
    plot(gm.fit(np.r_[scores[:25], 1e5], 0.5), ax=ax)
    assert np.ptp(ax.get_xlim()) < 10
    assert "1 above" in words(ax)


def test_marginal_is_the_convolution(fit, scores, ax):
    plots.marginal(fit, ax=ax)
    edges = drawn(ax, "Observed").get_data().edges
    truth = np.diff(stats.norm(scores.mean(), scores.std()).cdf(edges)) / np.diff(edges)
    np.testing.assert_allclose(drawn(ax, "Predicted by the fit").get_ydata(), truth, atol=0.01)


def test_marginal_follows_weights_too_many_to_simulate(ax):
    chances = stats.nbinom(2, 0.5).pmf(np.arange(30))
    fit = gm.fit(gm.Poisson(np.arange(30)), weights=np.rint(1e6 * chances))
    x, y = drawn(plots.marginal(fit, ax=ax), "Predicted by the fit").get_data()
    np.testing.assert_allclose(y, chances[np.rint(x).astype(int)], atol=0.003)
    assert not ax.collections


def test_marginal_makes_no_comb_of_rasch_scores(ax):
    items = gm.Items(pd.DataFrame({"a": 1.0, "b": np.linspace(-2, 2, 15)}))
    theta = np.random.default_rng(3).normal(size=3000)
    wle = gm.Responses(items.simulate(theta, rng=4), items).observed()
    data = gm.Scores(wle, items.information(wle) ** -0.5, kind="wle")
    plots.marginal(gm.fit(data, prior=gm.Gaussian()), ax=ax)
    predicted = drawn(ax, "Predicted by the fit").get_ydata()
    sums = items.simulate(np.random.default_rng(5).normal(size=100_000), rng=6).sum(axis=1)
    truth = np.bincount(sums.astype(int)) / len(sums) / np.diff(drawn(ax, "Observed").get_data()[1])
    np.testing.assert_allclose(predicted, truth, atol=0.035)


def test_shortening_keeps_labels_apart(ax):
    labels = [f"The comprehensive {number} of the north district" for number in (1, 2)]
    plots.league(gm.score(gm.Estimates([1, 2], 1), stats.norm()), labels=labels, ax=ax)
    assert row_labels(ax) == labels


def test_shrinkage_follows_the_normal_formula(scores, ax):
    plots.shrinkage(gm.score(gm.Estimates(scores, 0.5), stats.norm()), ax=ax)
    x, y = np.asarray(ax.collections[0].get_offsets()).T
    np.testing.assert_allclose(x, scores)
    np.testing.assert_allclose(y, 0.8 * scores, atol=1e-4)


def test_caterpillar_puts_many_persons_at_their_percentiles(ax):
    scores = np.random.default_rng(0).permutation(
        stats.norm.ppf((np.arange(30_000) + 0.5) / 30_000)
    )
    plots.caterpillar(gm.score(gm.Estimates(scores, 1), stats.norm()), ax=ax)
    x, y = drawn(ax, "Posterior mean").get_data()
    np.testing.assert_allclose(y, stats.norm.ppf(x / 100) / 2, atol=0.005)
    widths = [np.ptp(line[:, 1]) for line in drawn(ax, "95% interval").get_segments()]
    np.testing.assert_allclose(widths, 2 * 1.96 * 0.5**0.5, rtol=1e-3)
    assert "150 of 30,000 rows" in words(ax)


@pytest.mark.filterwarnings("ignore::gmodel.errors.MissingValuesWarning")
def test_league_lists_both_ends_in_order_without_missing_rows(ax):
    scores = pd.Series([3, np.nan, -3, 1, -1, 2, -2], index=list("abcdefg"))
    plots.league(gm.score(gm.Estimates(scores, 0.01), stats.norm()), top=2, bottom=1, ax=ax)
    assert row_labels(ax) == ["c", "f", "a"]
    np.testing.assert_allclose(drawn(ax, "Expected rank").get_xdata(), [1, 5, 6], atol=0.01)
    assert "The highest 2 and lowest 1 of 6 rows" in words(ax)


def test_histograms_show_the_spread_of_each_estimate(ax):
    scores = 2**0.5 * stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    plots.histograms(gm.score(gm.Estimates(scores, 1), stats.norm()), ax=ax)
    sds = dict(zip(row_labels(ax), (line.get_xdata()[1] / 1.645 for line in ax.lines), strict=True))
    truth = {"Observed": 2**0.5, "Posterior mean": 0.5**0.5, "Constrained": 1, "Triple-goal": 1}
    assert sds == pytest.approx(truth, rel=0.01)


@pytest.mark.parametrize("plot", [plots.caterpillar, plots.league])
def test_labels_stay_as_typed(plot, ax):
    plot(gm.score(gm.Estimates(np.arange(8), 1), stats.norm()), labels=AWKWARD, ax=ax)
    ax.figure.draw_without_rendering()
    assert row_labels(ax) == AWKWARD
    assert not any(label.get_parse_math() for label in ax.get_yticklabels())


def test_groups_are_in_order_of_their_means(scores, ax):
    group = np.arange(600) % 3
    fit = gm.fit(scores - 3 * group, 0.5, groups=np.array(AWKWARD)[group], prior=gm.Gaussian())
    plots.groups(fit, ax=ax).figure.draw_without_rendering()
    assert row_labels(ax) == AWKWARD[2::-1]
    np.testing.assert_allclose(drawn(ax, "Mean").get_xdata(), [-6, -3, 0], atol=0.2)


def test_reliability_states_the_share_below_each_threshold(ax):
    summary = gm.reliability_summary(gm.Alphas(np.repeat([0.6, 0.9], [10, 30]), 5000, 10))
    plots.reliability(summary, thresholds=[0.3, 0.75], ax=ax)
    assert "25% below 0.75" in words(ax)
    assert ax.get_xlim()[0] < 0.3


def test_predictive_marks_what_fails(scores, ax):
    fit = gm.fit(np.exp(scores), 0.1, prior=gm.Gaussian())
    check = fit.predictive_check({"$top": np.max, "mean": np.mean}, replicates=200, rng=0)
    plots.predictive(check, ax=ax).figure.draw_without_rendering()
    assert row_labels(ax) == ["mean", "$top"]
    assert [text.get_text().endswith("fails") for text in ax.texts[:2]] == [False, True]
    assert [line.get_marker() for line in ax.lines] == ["D", ">"]
    for name in "$top", "uniformity":
        one = plots.predictive(check, name, ax=Figure().add_subplot())
        one.figure.draw_without_rendering()
        assert one.get_xlabel().endswith("fails")


def test_sensitivity_draws_the_chosen_quantity(fit, ax):
    plots.sensitivity(fit.sensitivity(prior_sd=[0.5, 2], se=()), "sd", ax=ax)
    assert row_labels(ax) == ["SD of G × 2", "SD of G × 0.5"]
    np.testing.assert_allclose(ax.lines[-1].get_xdata() / fit.prior.std(), [2, 0.5])


def test_chains_are_drawn_whole(scores, ax):
    sampled = gm.fit(scores[:100], 0.5).sample(rng=0, effective_draws=50)
    plots.trace(sampled, "median", ax=ax)
    traces = sampled.chains().traces["median"]
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], traces)
    other = plots.autocorrelation(sampled, "median", lags=5, ax=Figure().add_subplot())
    lag_one = np.mean([np.corrcoef(chain[1:], chain[:-1])[0, 1] for chain in traces])
    assert drawn(other, "Average").get_ydata()[:2] == pytest.approx([1, lag_one], abs=0.02)


def kinds():
    rng = np.random.default_rng(2)
    theta, grid = rng.normal(size=60), np.linspace(-5, 5, 41)
    items = gm.Items(pd.DataFrame({"a": 1.0, "b": np.linspace(-2, 2, 12)}))
    return {
        "odd rows": (gm.Estimates(np.r_[theta, np.nan, 0, 1], np.r_[[0.5] * 61, np.inf, 0]), None),
        "one row": (gm.Estimates([1.0], 1), None),
        "no spread": (gm.Estimates(theta / 10, 1), gm.Gaussian()),
        "all wrong": (gm.Binomial(np.zeros(60), 5), None),
        "rates": (gm.Poisson(rng.poisson(np.exp(theta))), gm.NPMLE()),
        "responses": (gm.Responses(items.simulate(theta, rng=rng), items), gm.Efron()),
        "likelihood": (gm.LogLikelihood(-((theta[:, None] - grid) ** 2), grid), gm.Efron()),
    }


@pytest.mark.filterwarnings("ignore::gmodel.errors.MissingValuesWarning")
@pytest.mark.parametrize("kind", kinds())
def test_every_kind_of_fit_is_drawn_on_finite_axes(kind):
    data, family = kinds()[kind]
    fit = gm.fit(data, prior=family)
    for plot in plots.prior, *OF_PERSONS:
        ax = plot(fit, ax=Figure().add_subplot())
        assert ax.has_data()
        assert 0 < np.ptp(ax.get_xlim()) < 200


def test_a_loaded_fit_draws_g_and_says_what_the_rest_need(fit, tmp_path, ax):
    fit.save(tmp_path / "prior.json")
    loaded = gm.load(tmp_path / "prior.json")
    assert loaded.plot(ax).get_legend_handles_labels()[1] == ["True values (G)", "95% band"]
    for plot in plots.marginal, plots.predictive, plots.sensitivity, *OF_PERSONS:
        with pytest.raises(gm.InputError, match="original rows"):
            plot(loaded, ax=ax)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: plots.prior([1, 2]), "takes a Fit"),
        (lambda fit: fit.plot(Figure()), "one matplotlib Axes"),
        (lambda fit: fit.plot(limits=(2, 1)), "limits"),
        (lambda fit: fit.plot(curve="pmf"), "curve"),
        (lambda fit: plots.league(fit, top=0), "1 to 200"),
        (lambda fit: plots.league(fit, labels=["a"]), "each of the 600 rows"),
        (plots.reliability, "Alphas or Reliabilities"),
        (plots.groups, "groups="),
        (plots.trace, "not sampled"),
    ],
)
def test_a_wrong_request_names_its_remedy(fit, call, message):
    with pytest.raises(gm.InputError, match=message):
        call(fit)


def test_a_new_figure_is_the_only_trace_left(fit):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    settings, figures = dict(matplotlib.rcParams), pyplot.get_fignums()
    fit.plot(Figure().add_subplot())
    assert pyplot.get_fignums() == figures
    pyplot.close(plots.league(fit).figure)
    assert pyplot.get_fignums() == figures
    assert dict(matplotlib.rcParams) == settings


def test_a_scale_moves_g_the_scores_and_the_cuts(fit, scores, ax):
    fit.plot(ax, scale=(500, 100), cuts=[450, 5000])
    x, y = drawn(ax, "True values (G)").get_data()
    truth = stats.norm(500 + 100 * scores.mean(), 100 * np.sqrt(scores.var() - 0.25))
    np.testing.assert_allclose(y, truth.pdf(x), atol=2e-5)
    assert words(ax) == "450"
    other = plots.marginal(fit, scale=(500, 100), ax=Figure().add_subplot())
    for own in ax, other:
        heights, edges, _ = drawn(own, "Observed").get_data()
        np.testing.assert_allclose(
            heights, np.histogram(500 + 100 * scores, edges, density=True)[0]
        )
    x, y = drawn(other, "Predicted by the fit").get_data()
    np.testing.assert_allclose(y, stats.norm(truth.mean(), 100 * scores.std()).pdf(x), atol=2e-4)


def test_draws_of_g_replace_a_band_that_would_be_a_wall(ax):
    schools = gm.datasets.eight_schools()
    gm.fit(schools["estimate"], schools["se"]).plot(ax)
    assert ax.get_legend_handles_labels()[1] == ["Observed", "True values (G)", "Also plausible"]
    assert "cut off" not in words(ax)


def test_a_spike_does_not_flatten_the_rest_of_a_group(ax):
    rng = np.random.default_rng(0)
    is_null = np.r_[np.arange(300) < 240, np.arange(300) < 150]
    values = rng.normal(np.where(is_null, 0, rng.normal(4, 1, 600)), 0.3)
    plots.groups(gm.fit(values, 0.3, groups=np.repeat(["a", "b"], 300)), ax=ax)
    for row, ridge in enumerate(ax.patches):
        heights, edges, _ = ridge.get_data()
        assert heights[np.searchsorted(edges, 4)] - row > 0.6
    shares = [float(text.get_text().rstrip("%")) for text in ax.texts]
    assert shares == pytest.approx([80, 50], abs=4)
