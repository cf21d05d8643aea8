import builtins
import json
import os
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import gmodel as gm
from gmodel.distribution.support import Support
from gmodel.io.document import packed, unpacked
from gmodel.io.saved import VERSION

rng = np.random.default_rng(0)
N = 200
THETA, SE = rng.normal(size=N), rng.uniform(0.3, 0.8, N)
X = rng.normal(THETA, SE)
ITEMS = gm.Items({"a": np.ones(12), "b": np.linspace(-2, 2, 12)})
ANSWERS = ITEMS.simulate(THETA, rng=rng)
WLE = gm.Responses(ANSWERS, ITEMS).observed()
GRID = np.linspace(-4, 4, 41)
PERSONS = pd.DataFrame({"age": rng.normal(THETA + 12), "town": rng.choice(["Ayr", "Łódź"], N)})

#: Each kind's columns, which differ by person, and its settings, which a fit remembers.
KINDS = {
    "Estimates": ((X, SE), {}),
    "Estimates with df": ((X, SE), {"df": 6}),
    "Scores": ((WLE, ITEMS.information(WLE) ** -0.5), {"kind": "wle"}),
    "Responses": ((ANSWERS,), {"items": ITEMS}),
    "Binomial": ((rng.binomial(15, expit(THETA)), np.full(N, 15)), {}),
    "Poisson": ((1 + rng.poisson(np.exp(THETA)), np.ones(N)), {"zero_truncated": True}),
    "Alphas": ((1 - np.exp(0.3 * X - 1.5), np.full(N, 80), np.full(N, 10)), {}),
    "Reliabilities": ((1 - np.exp(0.3 * X - 1.5), SE / 20), {}),
    "LogLikelihood": ((-(((X[:, None] - GRID) / SE[:, None]) ** 2) / 2,), {"grid": GRID}),
}
MODELS = {
    "Efron": {"prior": gm.Efron()},
    "Efron on a grid": {"prior": gm.Efron(), "grid": GRID},
    "NPMLE": {"prior": gm.NPMLE()},
    "Gaussian": {"prior": gm.Gaussian("reml")},
    "hierarchical": {"prior": gm.Gaussian(hyperprior="flat")},
    "precision": {"precision_dependence": True},
    "survey": {"sampling_weights": SE, "clusters": np.arange(N) % 40},
}
REGRESSION = {"location": "~ cr(age, 3)", "scale": "~ center(age)", "groups": "town"}


def reloaded(fit, folder):
    fit.save(folder / "fit.json")
    return gm.load(folder / "fit.json")


def assert_same(fit, loaded, *columns, **named):
    for plug_in in False, True:
        first, second = (f.posterior(*columns, plug_in=plug_in, **named) for f in (fit, loaded))
        assert_array_equal(first.to_frame(), second.to_frame())
    assert_array_equal(fit.table(), loaded.table())
    assert_array_equal(fit.draws.mass, loaded.draws.mass)


@pytest.fixture(scope="module")
def fit():
    return gm.fit(X, SE)


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("name", KINDS)
def test_every_kind_scores_new_persons_exactly_as_before(name, regression, tmp_path):
    columns, settings = KINDS[name]
    data = getattr(gm, name.split()[0])(*columns, **settings)
    fit = gm.fit(data, **(REGRESSION | {"covariates": PERSONS} if regression else {}))
    loaded = reloaded(fit, tmp_path)
    new, named = [c[:1] for c in columns], {"covariates": PERSONS[:1]} if regression else {}
    assert_same(fit, loaded, *new, **named)
    alone = loaded.posterior(*new, **named).mean()[0]
    assert alone == pytest.approx(fit.posterior().mean()[0], rel=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_survives(name, tmp_path):
    fit = gm.fit(X, SE, **MODELS[name])
    loaded = reloaded(fit, tmp_path)
    assert_same(fit, loaded, [-1.0, 0.2, 9.0], [0.5, 0.01, 2.0])
    assert (loaded._fitted.method, loaded._fitted.row_counts, loaded.details) == (
        fit._fitted.method,
        fit._fitted.row_counts,
        fit.details,
    )


def test_groups_and_coefficients_survive(tmp_path):
    fit = gm.fit(X, SE, groups=PERSONS["town"], clusters=np.arange(N) % 40)
    loaded = reloaded(fit, tmp_path)
    assert loaded.group_differences(0).equals(fit.group_differences(0))
    assert loaded.coefficients().equals(fit.coefficients())
    assert repr(loaded) == repr(fit)


@pytest.mark.parametrize("prior", [gm.Spline(), gm.Gaussian(), gm.Gaussian(hyperprior="flat")])
def test_eight_schools_take_under_50_kb(prior, tmp_path):
    schools = gm.datasets.eight_schools()
    gm.fit(schools["estimate"], schools["se"], prior=prior).save(tmp_path / "fit.json")
    assert (tmp_path / "fit.json").stat().st_size < 50_000


@given(arrays(st.sampled_from([np.int64, np.float64]), array_shapes(max_dims=2, max_side=9)))
def test_packing_keeps_every_bit(values):
    again = unpacked(json.loads(json.dumps(packed(values))))
    assert (again.dtype, again.shape) == (values.dtype, values.shape)
    assert again.tobytes() == values.tobytes()


def test_draws_are_rounded_once_and_only_in_their_fifth_digit():
    mass = np.exp(-np.random.default_rng(1).exponential([1, 1, 1, 30, 300, 3000], (200, 6)))
    mass /= mass.sum(axis=1, keepdims=True)
    draws = gm.Draws(Support(atoms=np.arange(6.0)), mass, np.full(200, 1 / 200)).compacted()
    assert np.abs(draws.mass - mass).max() < 1e-5
    assert_allclose(draws.mass, mass, rtol=3e-3, atol=1e-299)
    assert not draws.mass[mass == 0].any()
    assert_array_equal(replace(draws).compacted().mass, draws.mass)


def test_saving_a_loaded_fit_writes_the_same_file(tmp_path):
    reloaded(gm.fit(X, SE, covariates=PERSONS, **REGRESSION), tmp_path).save(
        tmp_path / "again.json"
    )
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "fit.json").read_bytes()


def test_no_persons_data_is_written(tmp_path):
    ids = [f"pupil-{i}" for i in range(N)]
    options = REGRESSION | {"covariates": PERSONS.set_axis(ids), "precision_dependence": True}
    gm.fit(pd.Series(X, ids), SE, **options).save(tmp_path / "fit.json")
    text, numbers = (tmp_path / "fit.json").read_text(), []
    json.loads(text, parse_float=lambda digits: numbers.append(float(digits)))
    assert "pupil" not in text
    private = np.concatenate([X, SE, np.log(SE), PERSONS["age"]])
    assert not np.isin(private.round(11), np.round(numbers, 11)).any()


def test_what_needs_the_rows_says_so(fit, tmp_path):
    with pytest.raises(gm.InputError, match="holds no person's data"):
        reloaded(fit, tmp_path).posterior()
    with pytest.raises(gm.InputError, match="holds no person's data"):
        reloaded(gm.fit(X, SE, covariates=PERSONS, **REGRESSION), tmp_path).group_differences()


def test_a_formula_is_never_evaluated(tmp_path, monkeypatch):
    fit = gm.fit(X, SE, location="~ log(age) * town", covariates=PERSONS)
    expected = fit.posterior(X, SE, covariates=PERSONS).mean()
    fit.save(tmp_path / "fit.json")
    with monkeypatch.context() as patch:
        for name in "eval", "exec":
            patch.setattr(builtins, name, None)
        found = gm.load(tmp_path / "fit.json").posterior(X, SE, covariates=PERSONS).mean()
    assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: "",
        lambda text: "[1, 2]",
        lambda text: "estimate,se\n1,2\n",
        lambda text: text.replace('"rows": 200', '"rows": 201'),
        lambda text: text.replace('"checksum"', '"sum"'),
        lambda text: text.replace(f'"version": {VERSION}', '"version": "one"'),
    ],
)
def test_a_damaged_file_is_refused(fit, tmp_path, damage):
    fit.save(path := tmp_path / "fit.json")
    path.write_text(damage(path.read_text()))
    with pytest.raises(gm.InputError, match="damaged or is not a saved gmodel fit"):
        gm.load(path)


def test_a_file_that_an_editor_has_reformatted_still_loads(fit, tmp_path):
    fit.save(path := tmp_path / "fit.json")
    text = json.dumps(json.loads(path.read_text()), indent=1, sort_keys=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_array_equal(gm.load(path).prior.mass, fit.prior.mass)


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    (path := tmp_path / "fit.json").write_text(json.dumps({"format": "gmodel fit", "version": 99}))
    with pytest.raises(gm.InputError, match="newer gmodel"):
        gm.load(path)


def test_a_missing_file_is_named(tmp_path):
    for path in tmp_path / "absent.json", tmp_path:
        with pytest.raises(gm.InputError, match="Cannot read"):
            gm.load(path)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(fit, tmp_path, monkeypatch):
    (path := tmp_path / "fit.json").write_text("old")

    def fill_the_disk(self, content):
        self.write_text(content[:100].decode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(gm.InputError, match="No space left"):
        fit.save(path)
    assert path.read_text() == "old"
    assert os.listdir(tmp_path) == ["fit.json"]


@pytest.mark.parametrize(
    ("name", "options", "means", "sd"),
    [
        ("plain", {}, [0.823877, -1.653137], 1.110256),
        ("regression", {"covariates": {"z": [0.5, -1.0]}}, [0.778598, -1.640833], 1.118268),
    ],
)
def test_files_of_format_version_1_still_open(name, options, means, sd):
    """The files are fits to simulated data, cut to four draws. The values are from when saved."""
    fit = gm.load(Path(__file__).parents[1] / "fixtures" / "saved_v1" / f"{name}.json")
    assert fit.posterior([1.0, -2.0], 0.5, **options).mean() == pytest.approx(means, abs=1e-5)
    assert fit.prior.std() == pytest.approx(sd, abs=1e-5)


OLD = runpy.run_path(str(Path(__file__).parents[1] / "fixtures" / "saved_sorts.py"))


@pytest.mark.parametrize(
    ("version", "sort"), [(v, sort) for v, sorts in OLD["VERSIONS"].items() for sort in sorts]
)
def test_each_sort_of_an_old_version_gives_the_numbers_that_it_gave(version, sort, tmp_path):
    path = OLD["path_of"](version, sort)
    expected = json.loads(path.with_stem("expected").read_text())[sort]
    # Version 1 read quantiles from a G with a few millionths of its mass past the grid.
    found = OLD["numbers"](path)
    assert found == pytest.approx(expected, rel=1e-4 if version == 1 else 1e-7)
    assert "True values" in repr(gm.load(path))
    gm.load(path).save(tmp_path / path.name)
    assert OLD["numbers"](tmp_path / path.name) == found
