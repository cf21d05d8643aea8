"""What fitting item responses costs, and how far pooling persons moves their posterior means.

The comparison fits every person unpooled, which needs a persons-by-grid matrix; `--no-exact`
leaves it out.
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--persons", type=float, default=1e5)
    parser.add_argument("--tests", nargs="+", choices=TESTS, default=list(TESTS))
    parser.add_argument("--no-exact", action="store_true")
    options, rng = parser.parse_args(), np.random.default_rng(0)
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
