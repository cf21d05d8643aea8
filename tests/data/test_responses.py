import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import log_expit, softmax

import gmodel as gm
from gmodel.data.base import Sample
from gmodel.irt.response_tables import match_columns

NORMAL = stats.norm()


def make_items(kind, n, rng):
    a, b = rng.uniform(0.7, 2.2, n), rng.normal(size=n)
    table = {"item": [f"q{j}" for j in range(n)], "a": a}
    if kind in ("grm", "gpcm"):
        return gm.Items(table | {"b1": b - 1, "b2": b, "b3": np.where(b > 0, np.nan, b + 1)}, kind)
    return gm.Items(table | {"b": b, "g": rng.uniform(0.1, 0.3, n) * (kind == "3pl")})


def bimodal(n, rng):
    return np.where(rng.random(n) < 0.4, -1.2, 0.8) + 0.45 * rng.normal(size=n)


def sparse_responses(items, theta, rng):
    """1 to 24 answers each, to items scattered over the bank."""
    person = np.repeat(np.arange(len(theta)), rng.integers(1, 25, len(theta)))
    item = (rng.integers(len(items), size=len(theta))[person] + 7 * np.arange(len(person))) % len(
        items
    )
    answer = items.bank.draw(item, theta[person], rng)
    return gm.Responses.from_long(person, np.array(items.names)[item], answer, items)


def direct_log_likelihood(answers, items, theta):
    """Person by person, at theta (persons, k)."""
    totals = []
    for row, at in zip(answers, theta, strict=True):
        given = np.flatnonzero(~np.isnan(row))
        totals.append(np.log(items.probabilities(at)[:, given, row[given].astype(int)]).sum(axis=1))
    return np.array(totals)


@pytest.fixture
def small():
    items = make_items("grm", 4, rng := np.random.default_rng(0))
    frame = pd.DataFrame(items.simulate(rng.normal(size=30), rng=rng), columns=items.names)
    frame = frame.mask(rng.random(frame.shape) < 0.2).set_axis([f"p{i}" for i in range(30)])
    return frame, items


@pytest.mark.parametrize(
    "name", ["lsat7_2pl", "lsat7_rasch", "sat12_2pl", "sat12_3pl", "science_gpcm", "science_grm"]
)
def test_scores_match_mirt(shared, reference, name):
    mirt, data = reference(f"mirt_{name}"), shared / "data"
    items = gm.Items(pd.read_csv(data / mirt["items_file"]))
    responses = gm.Responses(pd.read_csv(data / mirt["input"]), items)
    posterior = gm.score(responses, NORMAL)
    assert_allclose(posterior.mean(), mirt["eap"], rtol=0, atol=1e-7)
    assert_allclose(posterior.std(), mirt["posterior_sd"], rtol=0, atol=1e-7)
    log_likelihood = posterior._persons.log_marginal().sum()
    assert log_likelihood == pytest.approx(mirt["loglik_standard_normal"], abs=1e-6)
    scores = pd.read_csv(data / f"{name}_scores.csv")
    assert_allclose(responses.observed(), scores["wle"], atol=1e-3)
    assert_array_equal(responses.sum_score, scores["sum_score"])
    assert_array_equal(responses.n_answered, scores["n_answered"])


@pytest.mark.parametrize("kind", ["2pl", "3pl", "grm", "gpcm"])
@pytest.mark.parametrize("missing", [0, 0.3, 0.95])
def test_every_route_gives_the_same_likelihood(kind, missing):
    items = make_items(kind, 60, rng := np.random.default_rng(1))
    answers = items.simulate(rng.normal(size=40), rng=rng).astype(float)
    answers[rng.random(answers.shape) < missing] = np.nan
    responses, own = gm.Responses(answers, items), rng.normal(0, 3, (40, 120))
    expected = direct_log_likelihood(answers, items, own)
    assert_allclose(responses.log_likelihood(own), expected, rtol=0, atol=1e-5)
    assert_allclose(responses.log_likelihood(own[:, :1]), expected[:, :1], atol=1e-10)
    assert_allclose(responses.log_likelihood(own[7])[7], expected[7], atol=1e-10)
    assert_allclose(responses.take([9, 7]).log_likelihood(own[7])[1], expected[7], atol=1e-10)
    own[3, 0] = 1e4
    assert responses.log_likelihood(own)[3, 0] == pytest.approx(
        responses.log_likelihood(np.array([1e4]))[3, 0]
    )


@pytest.mark.parametrize("n_items", [300, 20_000])
def test_thousands_of_answers_neither_underflow_nor_stick_to_a_node(n_items):
    rng = np.random.default_rng(2)
    a, b, true = rng.uniform(1, 2, n_items), rng.normal(size=n_items), np.array([0.0617, -2.44])
    items = gm.Items({"a": a, "b": b})
    answers = items.simulate(true, rng=rng)
    posterior = gm.score(gm.Responses(answers, items), NORMAL)
    for i, sign in enumerate(2.0 * answers - 1):
        theta = true[i] + np.linspace(-12, 12, 121) / np.sqrt(items.information(true[i]))
        mass = softmax(log_expit(sign * a * (theta[:, None] - b)).sum(axis=1) - theta**2 / 2)
        mean = mass @ theta
        sd = np.sqrt(mass @ (theta - mean) ** 2)
        assert posterior.mean()[i] == pytest.approx(mean, abs=2e-3 * sd)
        assert posterior.std()[i] == pytest.approx(sd, rel=3e-3)


def test_the_items_units_do_not_matter():
    rng = np.random.default_rng(3)
    a, b = rng.uniform(1, 2, 15), rng.normal(size=15)
    answers = gm.Items({"a": a, "b": b}).simulate(rng.normal(size=300), rng=rng)
    plain, scaled = (
        gm.fit(gm.Responses(answers, gm.Items({"a": a / unit, "b": origin + unit * b})))
        for origin, unit in [(0, 1), (500, 100)]
    )
    assert_allclose(scaled.posterior().mean(), 500 + 100 * plain.posterior().mean(), atol=0.1)


def test_every_layout_gives_the_same_scores(small):
    frame, items = small
    expected = gm.score(gm.Responses(frame.to_numpy(), items), NORMAL).mean()
    shuffled = frame.iloc[:, ::-1]
    tables = [
        shuffled,
        shuffled.astype("Int64").assign(person=range(30), name="text", age=np.arange(30) + 9),
        pl.DataFrame({name: frame[name].to_numpy() for name in shuffled}, nan_to_null=True),
        shuffled.to_dict("list"),
        shuffled.rename(columns=str.upper).assign(StudentID=1),
        pd.DataFrame(frame.to_numpy()),
        frame.astype(object).where(frame.notna(), None).to_numpy().tolist(),
        np.ma.masked_equal(frame.fillna(9).to_numpy(int), 9),
    ]
    for table in tables:
        assert_allclose(gm.score(gm.Responses(table, items), NORMAL).mean(), expected)
    alone = gm.Responses(shuffled.iloc[4], items)
    assert_allclose(gm.score(alone, NORMAL).mean(), expected[4])
    long = frame.reset_index(names="who").melt("who").sample(frac=1, random_state=0)
    responses = gm.Responses.from_long(long["who"], long["variable"], long["value"], items)
    scored = gm.score(pickle.loads(pickle.dumps(responses)), NORMAL).to_frame()
    assert list(scored.index) == list(long["who"].unique())
    assert_allclose(scored.loc[frame.index, "posterior_mean"], expected)


def test_an_absent_item_was_not_given_and_no_answers_give_the_prior(small):
    frame, items = small
    frame.iloc[0] = np.nan
    fewer, blank = (
        gm.Responses(t, items) for t in (frame.drop(columns="q1"), frame.assign(q1=np.nan))
    )
    posterior = gm.score(fewer, stats.norm(0.3, 2))
    assert_allclose(posterior.mean(), gm.score(blank, stats.norm(0.3, 2)).mean(), atol=1e-9)
    assert_allclose([posterior.mean()[0], posterior.std()[0]], [0.3, 2])
    assert "item q1" in fewer.notes()[0]
    assert "no answers" in fewer.notes()[1]
    assert np.isnan(fewer.observed()[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f + 1, "give lowest=1"),
        (lambda f: f.fillna(-1), r"item q0 is not a category .* p\d+ \(-1\)"),
        (lambda f: f.fillna(256).to_numpy(int), "256"),
        (lambda f: f.fillna(0.5).to_numpy(), "0.5"),
        (lambda f: f.assign(q2="B"), "item q2 holds text"),
        (lambda f: f.rename(columns={"q2": "q_2"}), "column q_2, and no column holds item q2"),
        (lambda f: f.assign(q_2=f["q2"].fillna(9)).drop(columns="q2"), "column q_2"),
        (lambda f: f.assign(q9=f["q0"]), "column q9"),
        (lambda f: f.rename(columns={"q2": "q1"}), "repeat column q1"),
        (lambda f: f.to_numpy().T, "one column per item"),
        (lambda f: sparse.csr_array(f.to_numpy()), "from_long"),
    ],
)
def test_bad_wide_tables_are_refused(small, change, message):
    with pytest.raises(gm.InputError, match=message):
        gm.Responses(change(small[0]), small[1])


@pytest.mark.parametrize(
    ("person", "item", "response", "message"),
    [
        ([1, 1], ["q0", "q0"], [0, 1], "answered again"),
        ([1, 2], ["q0", "zz"], [0, 1], r"not in the item table in row 1 \('zz'\)"),
        ([1, None], ["q0", "q1"], [0, 1], "person is missing"),
        ([1, 2], ["q0", "q1"], [0, 7], "not a category"),
        ([1, 2, 3], ["q0", "q1"], [0, 1], "differ in length"),
    ],
)
def test_bad_long_tables_are_refused(small, person, item, response, message):
    with pytest.raises(gm.InputError, match=message):
        gm.Responses.from_long(person, item, response, small[1])


@pytest.mark.parametrize("lowest", [1, -2])
def test_categories_may_start_anywhere_and_a_saved_fit_remembers(small, tmp_path, lowest):
    frame, items = small
    coded = frame + lowest
    long = coded.reset_index().melt("index")
    expected = gm.fit(gm.Responses(frame, items)).posterior().mean()
    for responses in (
        gm.Responses(coded, items, lowest=lowest),
        gm.Responses(coded.to_numpy(), items, lowest=lowest),
        gm.Responses.from_long(*(long[name] for name in long), items, lowest=lowest),
    ):
        gm.fit(responses).save(tmp_path / "prior.json")
        assert_allclose(gm.load(tmp_path / "prior.json").posterior(coded).mean(), expected, 1e-6)
    with pytest.raises(gm.InputError, match=f"from {lowest} to"):
        gm.Responses(coded - 1, items, lowest=lowest)
    with pytest.raises(gm.InputError, match="whole number"):
        gm.Responses(coded, items, lowest=0.5)


@pytest.mark.parametrize(
    ("names", "headings", "columns", "others"),
    [
        (["x", "X", "y"], ["Y", "id", "X", "age"], {"X": "X", "y": "Y"}, ["age"]),
        ([101, 205], ["person", "205", "101"], {"101": "101", "205": "205"}, []),
        (None, ["student_id", "u", "v"], {"0": "u", "1": "v"}, []),
        (None, ["sleep", "weight"], {"0": "sleep", "1": "weight"}, []),
        (None, ["u", "v", "w"], {}, ["u", "v", "w"]),
        (["x", "y"], [0, 1], {"x": 0, "y": 1}, []),
    ],
)
def test_columns_are_matched_to_items(names, headings, columns, others):
    items = gm.Items({"item": names, "b": 0} if names else {"b": [0, 1]})
    match = match_columns(headings, items)
    assert (match.columns, match.others) == (columns, others)


def test_a_saved_fit_scores_new_answers(small, tmp_path):
    frame, items = small
    fit = gm.fit(gm.Responses(frame, items))
    fit.save(tmp_path / "prior.json")
    loaded = gm.load(tmp_path / "prior.json")
    for new in frame.iloc[:3, ::-1], frame.to_numpy()[:3], gm.Responses(frame[:3], items):
        assert_allclose(loaded.posterior(new).mean(), fit.posterior().mean()[:3], atol=1e-9)


@pytest.mark.parametrize("dense", [True, False])
def test_simulation_keeps_who_was_asked_what(dense):
    items = make_items("gpcm", 8 if dense else 500, rng := np.random.default_rng(4))
    theta = rng.normal(size=3000)
    if dense:
        answers = np.where(rng.random((3000, 8)) < 0.2, np.nan, 0)
        design = gm.Responses(answers, items)
    else:
        design = sparse_responses(items, 0 * theta, rng)
    simulated = design.simulate(theta, rng)
    assert_allclose(simulated.information([0.3]), design.information([0.3]))
    posterior = gm.score(simulated, NORMAL)
    z = (theta - posterior.mean()) / posterior.std()
    assert_allclose([z.mean(), z.std()], [0, 1], atol=0.06)


@pytest.mark.parametrize(("kind", "n_items"), [("2pl", 30), ("3pl", 30), ("grm", 8), ("3pl", 900)])
def test_pooling_moves_no_posterior_mean_by_a_hundredth_of_its_sd(kind, n_items):
    items = make_items(kind, n_items, rng := np.random.default_rng(5))
    persons = 30_000 if n_items > 100 else 8000
    theta, weights = bimodal(persons, rng), rng.integers(3, size=persons).astype(float)
    if n_items > 100:
        responses = sparse_responses(items, theta, rng)
    else:
        responses = gm.Responses(items.simulate(theta, rng=rng), items)
    pools = responses.pooled(weights)
    assert len(pools.data) < 0.7 * np.count_nonzero(weights)
    assert pools.weights.sum() == weights.sum()
    pooled, exact = (gm.Spline().solve(rows, None) for rows in (pools, Sample(responses, weights)))
    moved, right = gm.score(responses, pooled.prior), gm.score(responses, exact.prior)
    assert np.max(np.abs(moved.mean() - right.mean()) / right.std()) < 0.01
    assert pooled.log_likelihood == pytest.approx(exact.log_likelihood, abs=1.5)


def test_a_large_fit_finds_g_without_a_persons_by_grid_matrix():
    items = make_items("2pl", 20, rng := np.random.default_rng(6))
    theta = bimodal(150_000, rng)
    responses = gm.Responses(items.simulate(theta, rng=rng), items)
    gm.fit(responses.take(slice(600)))  # imports are not the fit's memory
    tracemalloc.start()
    prior = gm.fit(responses).prior
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(theta) * len(prior.grid) * 8 / 3
    cuts = np.linspace(-2, 2, 9)
    assert_allclose(prior.cdf(cuts), (theta[:, None] <= cuts).mean(axis=0), atol=0.01)


def test_numbered_columns_are_not_guessed_against_a_reordered_item_table():
    table = pd.DataFrame({"a": [2.0, 0.5, 1.0], "b": [1.0, -1.0, 0.0]})
    answers = pd.DataFrame([[1, 0, 0], [0, 1, 1]])
    with pytest.raises(gm.InputError, match="another order"):
        gm.Responses(answers, gm.Items(table.sort_values("b")))
    named = gm.Items(table.rename_axis("item").sort_values("b"))
    expected = gm.score(gm.Responses(answers, gm.Items(table)), NORMAL).mean()
    assert_allclose(gm.score(gm.Responses(answers, named), NORMAL).mean(), expected)
    lazy = pl.DataFrame(answers.to_numpy()).lazy()
    assert_allclose(gm.score(gm.Responses(lazy, gm.Items(table)), NORMAL).mean(), expected)
