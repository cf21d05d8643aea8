import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gmodel as gm

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(2), 12_000
    theta, se = rng.gamma(3, 0.6, n) - 1.5, rng.uniform(0.3, 0.8, n)
    hits = rng.binomial(20, 1 / (1 + np.exp(-theta)))
    columns = {"estimate": rng.normal(theta, se), "se": se, "hits": hits, "w": hits % 3}
    return pd.DataFrame(columns, index=pd.Index(5 * np.arange(n), name="pupil"))


@pytest.fixture(scope="module")
def whole(table):
    return gm.fit(table["estimate"], table["se"])


def assert_same(fit, scores, whole):
    assert str(fit) == str(whole)
    assert_allclose(fit.prior.weights, whole.prior.weights, atol=1e-7)
    expected = whole.posterior().to_frame()
    assert scores.index.equals(expected.index)
    assert scores.isna().equals(expected.isna())
    assert (scores - expected).abs().div(expected["posterior_sd"], axis=0).max(axis=None) < 0.01


@pytest.mark.parametrize("npartitions", [1, 19])
def test_the_result_is_the_one_in_memory(table, whole, npartitions):
    parts = dd.from_pandas(table, npartitions=npartitions)
    fit = gm.fit(parts["estimate"], parts["se"])
    scores = fit.posterior().to_frame()
    assert isinstance(scores, dd.DataFrame)
    assert_same(fit, scores.compute(), whole)


def test_other_kinds_with_weights_and_with_empty_and_missing_partitions(table):
    table = table[:600].assign(hits=table["hits"].mask(table.index < 500))

    def kept(t):
        return t[(t["se"] > 0.4) & ~t.index.to_series().between(1000, 1495)]

    parts = dd.from_pandas(table, npartitions=6).map_partitions(kept)
    with pytest.warns(gm.MissingValuesWarning) as warned:
        fit = gm.fit(gm.Partitioned(gm.Binomial, parts["hits"], 20), weights=parts["w"])
    assert len(warned) == 1
    with pytest.warns(gm.MissingValuesWarning):
        whole = gm.fit(gm.Binomial(kept(table)["hits"], 20), weights=kept(table)["w"])
    assert_same(fit, fit.posterior().to_frame().compute(), whole)
    assert_allclose(fit.posterior().compute().constrained(), whole.posterior().constrained(), 1e-5)


def test_a_saved_fit_scores_dask_columns_only_when_asked(table, tmp_path):
    table = table[:200].assign(se=0.4 + table["estimate"] ** 2 / 20)
    fit = gm.fit(gm.Scores(table["estimate"], table["se"], "wle"), prior=gm.Gaussian())
    fit.save(tmp_path / "prior.json")
    parts, fitted = dd.from_pandas(table, npartitions=3), fit.posterior()
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too soon")):
        lazy = gm.load(tmp_path / "prior.json").posterior(parts["estimate"], parts["se"])
        results = lazy.mean(), lazy.sf(0.5), lazy.interval(0.8)[0]
    assert_allclose(dask.compute(*results), [fitted.mean(), fitted.sf(0.5), fitted.ppf(0.1)])
    with pytest.raises(AttributeError, match=r"call \.compute\(\)"):
        lazy.ranks()


def test_scoring_under_a_known_prior(table):
    table, parts = table[:50], dd.from_pandas(table[:50], npartitions=3)
    lazy = gm.score(gm.Partitioned(gm.Estimates, parts["estimate"], parts["se"]), stats.norm())
    assert_allclose(lazy.mean().compute(), table["estimate"] / (1 + table["se"] ** 2), atol=1e-5)


def test_arrays_with_different_chunks(table):
    import dask.array as da

    estimate, se = (table[name].to_numpy()[:300] for name in ("estimate", "se"))
    fit = gm.fit(da.from_array(estimate, 70), da.from_array(se, 110), prior=gm.Gaussian())
    expected = gm.fit(estimate, se, prior=gm.Gaussian()).posterior().mean()
    assert_allclose(fit.posterior().mean().compute(), expected)


def test_refusals(table):
    parts = dd.from_pandas(table[:300], npartitions=3)
    estimate, se = parts["estimate"], parts["se"]
    calls = {
        "held in memory": lambda: gm.fit(estimate, table["se"][:300]),
        "differ in their partitions": lambda: gm.fit(estimate, se.repartition(npartitions=2)),
        "index that disagrees": lambda: gm.fit(estimate, se.reset_index(drop=True)),
        r"In partition \d, se is negative in rows \d*0 ": lambda: gm.fit(estimate, -se),
        "function of estimate": lambda: gm.fit(estimate, 0.3 + estimate**2 / 10),
        "groups= needs every row": lambda: gm.fit(estimate, se, groups=parts["w"]),
        "Dask partitions": lambda: gm.fit(estimate, se, prior=gm.Gaussian()).bootstrap(),
    }
    for message, call in calls.items():
        with pytest.raises(gm.InputError, match=message):
            call()


def test_a_cluster_that_loses_a_worker_midway(table, whole, tmp_path):
    def read(partition, number):
        # Each partition is read once in each pass. The second reading of this one is fatal.
        if partition.index[0] == number and distributed.get_worker():
            with Path(tmp_path, "readings").open("a") as readings:
                readings.write(f"{os.getpid()}\n")
            if len(Path(tmp_path, "readings").read_text().split()) == 2:
                os._exit(1)
        return partition

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(scheduler=None, temporary_directory=str(tmp_path)),
        distributed.LocalCluster(2, threads_per_worker=1, silence_logs=50, **options) as cluster,
        distributed.Client(cluster),
    ):
        parts = dd.from_pandas(table, npartitions=6)
        parts = parts.map_partitions(read, parts.divisions[3], meta=table[:0])
        fit = gm.fit(parts["estimate"], parts["se"])
        _, lost, successor = Path(tmp_path, "readings").read_text().split()[:3]
        scores = fit.posterior().to_frame().compute()
    assert successor != lost
    assert_same(fit, scores, whole)


def test_partitions_without_weight_or_without_values_keep_their_place():
    table = pd.DataFrame({"x": np.arange(9.0), "w": np.repeat([0.0, 1, 2], 3)})
    table.loc[[3, 4, 5, 7], "x"] = np.nan
    fit, parts = gm.fit([1, 4, 9], 1, prior=gm.Gaussian()), dd.from_pandas(table, npartitions=3)
    with pytest.warns(gm.MissingValuesWarning):
        expected = fit.posterior(table["x"], 1, weights=table["w"]).mean()
    found = fit.posterior(parts["x"], 1, weights=parts["w"]).mean().compute()
    np.testing.assert_allclose(found, expected)
