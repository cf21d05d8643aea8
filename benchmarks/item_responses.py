"""What fitting item responses costs, and how far pooling persons moves their posterior means.

The comparison fits every person unpooled, which needs a persons-by-grid matrix; `--no-exact`
leaves it out. `--adaptive` times one step of an adaptive test instead.
"""

import argparse
import time

import numpy as np
from tables import markdown, markdown_row

import gmodel as gm
from gmodel.data.base import Sample

#: The number of items, and the most answers per person if not everyone meets every item.
TESTS = {
    "2PL": (40, None),
    "3PL": (40, None),
    "short 3PL": (10, None),
    "graded": (8, None),
    "long 2PL": (300, None),
    "sparse 3PL": (5000, 24),
}


def simulate(name: str, persons: int, rng: np.random.Generator) -> gm.Responses:
    size, most = TESTS[name]
    theta = np.where(rng.random(persons) < 0.4, -1.2, 0.8) + 0.45 * rng.normal(size=persons)
    a, b = rng.uniform(0.7, 2.2, size), rng.normal(size=size)
    if name == "graded":
        items = gm.Items({"a": a, "b1": b - 1, "b2": b, "b3": b + 1}, "grm")
    else:
        items = gm.Items({"a": a, "b": b, "g": rng.uniform(0.1, 0.3, size) * ("3PL" in name)})
    if most is None:
        return gm.Responses(items.simulate(theta, rng=rng), items)
    person = np.repeat(np.arange(persons), rng.integers(1, most + 1, persons))
    item = (rng.integers(size, size=persons)[person] + 7 * np.arange(len(person))) % size
    return gm.Responses.from_long(person, item, items.bank.draw(item, theta[person], rng), items)


def time_adaptive_steps(rng: np.random.Generator) -> None:
    """One step updates the posterior, finds its SD, and chooses among 500 items."""
    a, b = rng.uniform(0.7, 2.2, 500), rng.normal(size=500)
    banks = {
        "3PL": gm.Items({"a": a, "b": b, "g": 0.2}),
        "graded": gm.Items({"a": a, "b1": b - 1, "b2": b, "b3": b + 1}, "grm"),
    }
    fit = gm.fit(simulate("2PL", 2000, rng))
    print(markdown(["Bank", "Steps 1-20 (ms)", "21-40", "41-60"]))
    for name, bank in banks.items():
        test, seconds = gm.AdaptiveTest(bank, fit), np.empty((30, 60))
        for person, answers in enumerate(bank.simulate(fit.prior.rvs(30, rng=rng), rng=rng)):
            examinee = test.start()
            for step in range(60):
                start, item = time.process_time(), examinee.next_item()
                examinee = examinee.answer(item, answers[int(item)])
                examinee.std()
                seconds[person, step] = time.process_time() - start
        means = 1000 * seconds.mean(axis=0).reshape(3, 20).mean(axis=1)
        print(markdown_row([name, *(f"{mean:.1f}" for mean in means)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--persons", type=float, default=1e5)
    parser.add_argument("--tests", nargs="+", choices=TESTS, default=list(TESTS))
    parser.add_argument("--no-exact", action="store_true")
    parser.add_argument("--adaptive", action="store_true")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    if options.adaptive:
        return time_adaptive_steps(rng)
    gm.fit(simulate("2PL", 1000, rng))  # imports are not timed
    print(markdown(["Test", "Items", "Pools", "Fit (s)", "Means (s)", "Largest move (SDs)"]))
    for name in options.tests:
        responses = simulate(name, int(options.persons), rng)
        start = time.process_time()
        fit = gm.fit(responses)
        fitted = time.process_time()
        fit.posterior().mean()
        seconds = f"{fitted - start:.2f}", f"{time.process_time() - fitted:.2f}"
        move = "not run"
        if not options.no_exact:
            exact = gm.Spline().solve(Sample(responses, np.ones(len(responses))), None)
            moved, right = gm.score(responses, fit.prior), gm.score(responses, exact.prior)
            move = f"{np.max(np.abs(moved.mean() - right.mean()) / right.std()):.4f}"
        sizes = (
            f"{len(responses.items):,}",
            f"{len(fit._fitted.rows.prepared(fit._fitted.model.family).data):,}",
        )
        print(markdown_row([name, *sizes, *seconds, move]), flush=True)


if __name__ == "__main__":
    main()
