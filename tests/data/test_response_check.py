import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import gmodel as gm

NORMAL = stats.norm()
NAMES = [f"q{j}" for j in range(12)]
A, B = np.tile([0.9, 1.3, 1.7], 4), np.linspace(-1.8, 1.8, 12)
BINARY = {"item": NAMES, "a": A, "b": B}
STEPS = {"item": NAMES, "a": A, "b1": B / 2 - 1.2, "b2": B / 2, "b3": B / 2 + 1.2}
THETA = np.random.default_rng(0).normal(size=800)
REAL = ["lsat7_2pl", "lsat7_rasch", "sat12_2pl", "sat12_3pl", "science_gpcm", "science_grm"]


def answers(table, model=None, theta=THETA, **options):
    return gm.Items(table, model, **options).simulate(theta, rng=1)


def chance(p):
    return np.random.default_rng(2).random(np.shape(p)) < p


def changed(matrix, columns, change):
    matrix[:, columns] = change(matrix[:, columns])
    return matrix


def sequential():
    passed = chance([expit(A * (THETA[:, None] - STEPS[f"b{k}"])) for k in (1, 2, 3)])
    return passed.cumprod(axis=0).sum(axis=0)


def check(matrix, items, **options):
    return gm.score(gm.Responses(matrix, items), NORMAL, **options)


@pytest.mark.parametrize(
    ("matrix", "model", "message"),
    [
        (changed(answers(BINARY), [2, 6], lambda x: 1 - x), None, "items q2, q6: .* key"),
        (changed(answers(BINARY), 7, lambda x: chance((1 - x) / 3)), None, "item q7: .* key"),
        (changed(answers(BINARY), [1, 10], lambda x: x[:, ::-1]), None, "items q1, q10: "),
        (changed(answers(BINARY), 10, lambda x: x * 0 + 1), None, "item q10: "),
        (answers(BINARY, D=1.7), None, "1.7 times"),
        (answers(BINARY, D=1 / 1.7), None, "0.6 times"),
        (1 - answers(BINARY), None, "sign of b|key"),
        (answers(BINARY | {"b": -B}), None, "sign of b"),
        (chance(np.exp(-((A * (THETA[:, None] - B)) ** 2) / 2)), None, "ideal"),
        (sequential(), "grm", "sequential"),
        (answers(STEPS, "grm"), "gpcm", "the other of"),
        (answers(STEPS, "gpcm"), "grm", "the other of"),
        (changed(answers(STEPS, "grm"), 4, lambda x: 3 - x), "grm", "item q4: .* reverse"),
        (np.minimum(answers(STEPS, "grm", THETA - 1) + 1, 3), "grm", "one too high"),
        (changed(answers(STEPS, "grm"), 2, lambda x: (x - 1).clip(0)), "grm", "q2: .* too low"),
    ],
)
def test_each_mistake_is_named(matrix, model, message):
    with pytest.raises(gm.InputError, match=message):
        check(matrix, gm.Items(STEPS if model else BINARY, model))


@pytest.mark.parametrize(
    ("matrix", "table"),
    [
        (answers(BINARY, theta=3 + THETA / 10), BINARY),
        (answers(BINARY | {"g": 0.25}, theta=THETA - 3), BINARY | {"g": 0.25}),
        (answers(BINARY, theta=3 * np.sign(THETA)), BINARY),
        (answers(BINARY | {"b": B + np.eye(12)[5]}), BINARY),
        (answers(BINARY | {"b": B + np.eye(12)[5] / 2}, theta=0 * THETA), BINARY),
        (answers(BINARY | {"a": np.where(np.arange(12) == 5, 0.01, A)}), BINARY),
        (answers(BINARY, D=1.25), BINARY),
        (answers(BINARY), {"b": A * B}),
    ],
)
def test_odd_populations_and_ordinary_misfit_pass_however_many_persons(matrix, table):
    assert len(check(np.tile(matrix, (50, 1)), gm.Items(table)).mean()) == 40_000


@pytest.mark.parametrize("name", REAL)
def test_real_answers_pass_whole_and_in_sorted_parts_but_not_with_a_mistake(shared, name):
    path = shared / "data" / f"{name}_items.csv"
    table = pd.read_csv(path.with_stem(name.split("_")[0] + "_responses"), index_col="person")
    items = gm.Items(path)
    for rows in table.sort_values(list(table)), table.loc[table.sum(axis=1).sort_values().index]:
        for count in 1, 3, 10:
            for part in np.array_split(rows.to_numpy(), count):
                check(part, items)
    check(table.drop_duplicates(), items)
    with pytest.raises(gm.InputError, match="Check D"):
        check(table, gm.Items(path, D=1.7))
    with pytest.raises(gm.InputError, match=f"at item {items.names[1]}:"):
        check(changed(table.to_numpy(copy=True), 1, lambda x: np.nanmax(x) - x), items)


def test_frequencies_count():
    table, matrix = {"a": A[::3], "b": B[::3]}, answers(BINARY, D=1.7)[:, ::3]
    patterns, counts = np.unique(matrix, axis=0, return_counts=True)
    check(patterns, gm.Items(table, D=1.7), weights=counts)
    with pytest.raises(gm.InputError, match="Check D"):
        check(patterns, gm.Items(table), weights=counts)


def test_sparse_adaptive_answers_pass_and_show_a_wrong_key():
    rng, bank = np.random.default_rng(3), gm.Items({"a": 1.5, "b": np.linspace(-3, 3, 400)})
    theta, place, rows = rng.normal(size=3000), rng.integers(8, 12, 3000), []
    for step in range(20):  # up after a right answer, and down after a wrong one
        item = 20 * place + step
        right = bank.bank.draw(item, theta, rng)
        rows.append([np.arange(3000), item, right])
        place = np.clip(place + 2 * right - 1, 0, 19)
    person, item, right = np.hstack(rows)
    gm.score(gm.Responses.from_long(person, item, right, bank), NORMAL)
    with pytest.raises(gm.InputError, match="item 180: "):
        gm.score(gm.Responses.from_long(person, item, right ^ (item == 180), bank), NORMAL)


def test_every_way_in_is_checked_and_check_false_goes_on(tmp_path):
    items, wrong = gm.Items(BINARY), changed(answers(BINARY), 2, lambda x: 1 - x)
    sound = gm.fit(gm.Responses(answers(BINARY), items))
    by_total = wrong[np.argsort(wrong.sum(axis=1))]
    parts = dd.from_pandas(pd.DataFrame(by_total, columns=NAMES), npartitions=4)
    for call in (
        lambda: gm.fit(gm.Responses(wrong, items)),
        lambda: sound.posterior(wrong),
        lambda: sound.posterior(parts).mean().compute(),
    ):
        with pytest.raises(gm.InputError, match=r"item q2: .* check=False"):
            call()
    gm.fit(gm.Responses(wrong, items, check=False)).save(tmp_path / "prior.json")
    saved = gm.load(tmp_path / "prior.json")
    assert "not checked" in str(saved)
    assert np.corrcoef(saved.posterior(wrong).mean(), THETA)[0, 1] > 0.7
