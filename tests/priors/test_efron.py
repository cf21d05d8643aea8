import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm
from gmodel.priors.bases import natural_spline

CASES = [
    *("krw_gender", "krw_race", "krw_race_c0_0p1", "neighborhoods", "woba", "woba_narrow_grid"),
    *("prostate", "prostate_no_atom", "shakespeare", "surg"),
]


def reference_data(settings, table):
    grid = np.array(settings["grid"])
    if "bin_edges" in settings:
        edges = np.array(settings["bin_edges"])[:, None]
        lower, upper = edges[:-1] - grid, edges[1:] - grid
        chance = np.where(lower > 0, *(s * (f(upper) - f(lower)) for s, f in SIDES))
        return gm.LogLikelihood(np.log(chance), grid), settings["bin_counts"]
    if settings["family"] == "Poisson":
        return gm.Poisson(table["occurrences"], zero_truncated=True), table["n_words"]
    if settings["family"] == "Binomial":
        return gm.Binomial(table["nodes_malignant"], table["nodes_removed"]), None
    return gm.Estimates(table[settings["estimate_column"]], table[settings["se_column"]]), None


SIDES = ((-1, stats.norm.sf), (1, stats.norm.cdf))


def assert_same_table(table, expected):
    names = {"g": "g", "se_g": "SE.g", "G": "G", "se_G": "SE.G", "bias_g": "Bias.g"}
    for ours, theirs in names.items():
        # The last SE.G is 0, which R reports as the root of a rounding error.
        values = np.nan_to_num(np.array(expected[theirs], dtype=float))
        assert_allclose(table[ours], values, atol=1e-6, rtol=0, err_msg=ours)


@pytest.mark.parametrize("case", CASES)
def test_matches_deconvolver_on_real_data(case, shared, reference):
    expected = reference(f"deconv_{case}")
    settings = expected["settings"]
    data, weights = reference_data(settings, pd.read_csv(shared / "data" / expected["input"]))
    family = gm.Efron(
        settings["df"], settings["c0"], settings.get("delta_at"), settings["information"]
    )
    fit = gm.fit(data, prior=family, grid=settings["grid"], weights=weights)
    assert_same_table(fit.table(), expected["stats"])
    assert fit.log_likelihood == pytest.approx(expected["loglik"], abs=1e-5)
    if "posterior_mean" in expected["polished"]:
        assert_allclose(fit.posterior().mean(), expected["polished"]["posterior_mean"], atol=1e-6)
        assert_allclose(fit.posterior().std(), expected["polished"]["posterior_sd"], atol=1e-6)


def test_basis_is_rs(reference):
    settings = reference("deconv_woba")["settings"]
    assert_allclose(natural_spline(np.array(settings["grid"]), 5), settings["Q"], atol=1e-12)


def test_a_heavy_penalty_holds_g_exactly_uniform():
    fit = gm.fit([0.1, 0.4, -0.3], 1, prior=gm.Efron(c0=50), grid=np.linspace(-2, 2, 21))
    assert_allclose(fit.prior.weights, 1 / 21, atol=1e-12)


def test_without_a_grid_a_precise_row_keeps_its_own_error():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    posterior = gm.fit(x, 1e-4, prior=gm.Efron()).posterior()
    assert_allclose(posterior.mean(), x, atol=1e-6)
    assert_allclose(posterior.std(), 1e-4, rtol=1e-2)


def test_an_atom_without_a_grid_finds_the_nulls():
    rng = np.random.default_rng(1)
    theta = np.where(rng.random(4000) < 0.8, 0, rng.normal(0, 4, 4000))
    fit = gm.fit(theta + rng.normal(size=4000), 1, prior=gm.Efron(atom=0))
    assert fit.prior.pmf(0) == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("settings", [{"df": 0}, {"df": 2.5}, {"c0": -1}, {"information": "x"}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(gm.InputError, match=next(iter(settings))):
        gm.Efron(**settings)


def test_an_atom_off_the_grid_is_refused():
    with pytest.raises(gm.InputError, match="not on the grid"):
        gm.fit([0, 1], 1, prior=gm.Efron(atom=0.01), grid=np.linspace(-2, 2, 21))


@pytest.mark.parametrize("case", ["normal", "binomial", "truncated_poisson"])
def test_matches_deconvolver_on_simulated_data(case):
    run = json.loads((Path(__file__).parents[1] / "fixtures" / "deconvolver.json").read_text())[
        case
    ]
    data = {
        "normal": lambda: gm.Estimates(run["estimate"], run["se"]),
        "binomial": lambda: gm.Binomial(run["successes"], run["trials"]),
        "truncated_poisson": lambda: gm.Poisson(run["counts"], zero_truncated=True),
    }[case]()
    family = gm.Efron(run["df"], run["c0"], information=run["information"])
    fit = gm.fit(data, prior=family, grid=run["grid"], weights=run.get("weights"))
    assert_same_table(fit.table(), run)


def test_converges_where_the_likelihood_starts_flat():
    scores, grid = gm.datasets.number_right_scores(), np.linspace(0.02, 0.98, 49)
    data = gm.Binomial(scores["score"], 20)
    plain, spiked = (
        gm.fit(data, weights=scores["examinees"], prior=gm.Efron(atom=atom), grid=grid)
        for atom in (None, 0.5)
    )
    assert plain.log_likelihood - 0.1 < spiked.log_likelihood < plain.log_likelihood + 10
