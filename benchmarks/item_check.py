"""How often the check of answers against item curves stops: on sound data, and on mistakes."""

import argparse
import time
from collections.abc import Callable

import numpy as np
from scipy.special import expit
from tables import markdown, markdown_row

import gmodel as gm

Rng = np.random.Generator
Case = tuple[np.ndarray, gm.Items]  # answers, and the items as the analyst has them


def binary(rng: Rng, size: int = 20, guessing: float = 0.0) -> dict:
    return {"a": rng.lognormal(0.1, 0.3, size), "b": rng.normal(size=size), "g": guessing}


def graded(rng: Rng, size: int = 8) -> dict:
    b = rng.normal(0, 0.6, size)
    return {"a": rng.uniform(1, 2.2, size), "b1": b - 1.2, "b2": b, "b3": b + 1.2}


def answered(table: dict, theta: np.ndarray, rng: Rng, model: str | None = None) -> Case:
    items = gm.Items(table, model)
    return items.simulate(theta, rng=rng).astype(float), items


def rasch_for_2pl(n: int, rng: Rng) -> Case:
    """Slopes from 0.1 to 2.5, and the Rasch difficulties that match each item's share right."""
    table = binary(rng) | {"a": rng.uniform(0.1, 2.5, 20)}
    answers, items = answered(table, rng.normal(size=n), rng)
    theta, b = rng.normal(0, 1.1, 400), np.linspace(-8, 8, 161)
    shares = items.probabilities(theta / 1.1)[:, :, 1].mean(axis=0)
    return answers, gm.Items({"b": np.interp(-shares, -expit(theta - b[:, None]).mean(axis=1), b)})


def drifted(n: int, rng: Rng, sd: float = 1.0) -> Case:
    table = binary(rng)
    moved = {"a": table["a"] * rng.lognormal(0, 0.2, 20), "b": table["b"] + rng.normal(0, 0.2, 20)}
    return answered(moved, rng.normal(0, sd, n), rng)[0], gm.Items(table)


def careless(n: int, rng: Rng) -> Case:
    answers, items = answered(binary(rng, guessing=0.2), rng.normal(size=n), rng)
    answers[: n // 20], answers[n // 20 : n // 10] = 0, rng.random((n // 10 - n // 20, 20)) < 0.25
    return answers, items


def sorted_part(n: int, rng: Rng, size: int) -> Case:
    answers, items = answered(binary(rng, size, 0.2), rng.normal(size=20 * n), rng)
    return np.split(answers[np.argsort(answers.sum(axis=1))], 20)[rng.integers(20)], items


def adaptive(n: int, rng: Rng, D: float = 1.0) -> Case:
    """20 of 300 items each, chosen near a running estimate."""
    table = binary(rng, 300)
    theta, estimate, answers = rng.normal(size=n), np.zeros(n), np.full((n, 300), np.nan)
    for step in range(20):
        distance = np.abs(table["b"] - estimate[:, None] - rng.normal(0, 0.2, (n, 1)))
        item = np.where(np.isnan(answers), distance, np.inf).argmin(axis=1)
        right = rng.random(n) < expit(D * table["a"][item] * (theta - table["b"][item]))
        answers[np.arange(n), item] = right
        estimate += (right - 0.5) * 4 / (step + 3)
    return answers, gm.Items(table)


def first_item(change: Callable[[np.ndarray, Rng], np.ndarray], steps: bool = False) -> Callable:
    def case(n: int, rng: Rng) -> Case:
        table, model = (graded(rng), "grm") if steps else (binary(rng), None)
        answers, items = answered(table, rng.normal(size=n), rng, model)
        answers[:, 0] = change(answers[:, 0], rng)
        return answers, items

    return case


def misread(make: Callable[[Rng], dict], true: dict, read: dict) -> Callable:
    def case(n: int, rng: Rng) -> Case:
        table = make(rng)
        answers = gm.Items(table, **true).simulate(rng.normal(size=n), rng=rng)
        return answers, gm.Items(table, **read)

    return case


def sequential(n: int, rng: Rng) -> Case:
    table, theta = graded(rng), rng.normal(size=(n, 1))
    chances = np.array([expit(table["a"] * (theta - table[f"b{k}"])) for k in (1, 2, 3)])
    return np.cumprod(rng.random(chances.shape) < chances, axis=0).sum(0), gm.Items(table, "grm")


def ideal(n: int, rng: Rng) -> Case:
    table = binary(rng)
    z = table["a"] * (rng.normal(size=(n, 1)) - table["b"])
    return rng.random(z.shape) < np.exp(-(z**2) / 2), gm.Items(table)


def shifted(n: int, rng: Rng) -> Case:
    answers, items = answered(graded(rng), rng.normal(-1, 1, n), rng, "grm")
    return np.minimum(answers + 1, 3), items


CASES: dict[str, Callable[[int, Rng], Case]] = {
    "Sound: 2PL": lambda n, rng: answered(binary(rng), rng.normal(size=n), rng),
    "Sound: 3 items": lambda n, rng: answered(binary(rng, 3), rng.normal(size=n), rng),
    "Sound: graded, skewed G": lambda n, r: answered(graded(r), r.gamma(1, 1, n) - 1, r, "grm"),
    "Sound: 3PL, G is N(−2, 0.2²)": lambda n, r: answered(
        binary(r, 20, 0.2), r.normal(-2, 0.2, n), r
    ),
    "Sound: Rasch table, 2PL answers": rasch_for_2pl,
    "Sound: every a and b has drifted": drifted,
    "Sound: the same, G's SD is 0.2": lambda n, rng: drifted(n, rng, 0.2),
    "Sound: 10% guess or leave all wrong": careless,
    "Sound: 1/20 of a sorted file": lambda n, rng: sorted_part(n, rng, 20),
    "Sound: the same, 5 items": lambda n, rng: sorted_part(n, rng, 5),
    "Sound: adaptive": adaptive,
    "One item reversed": first_item(lambda x, rng: 1 - x),
    "One wrong option keyed": first_item(lambda x, rng: (1 - x) * (rng.random(len(x)) < 1 / 3)),
    "One Likert item reversed": first_item(lambda x, rng: 3 - x, steps=True),
    "One Likert item shifted": first_item(lambda x, rng: np.minimum(x + 1, 3), steps=True),
    "All categories shifted": shifted,
    "D = 1.7 left out": misread(binary, {"D": 1.7}, {}),
    "D = 1.7 given wrongly": misread(binary, {}, {"D": 1.7}),
    "D left out, 3PL": misread(lambda rng: binary(rng, 20, 0.2), {"D": 1.7}, {}),
    "D left out, adaptive": lambda n, rng: adaptive(n, rng, 1.7),
    "Graded read as partial credit": misread(graded, {"model": "grm"}, {"model": "gpcm"}),
    "Partial credit read as graded": misread(graded, {"model": "gpcm"}, {"model": "grm"}),
    "Sequential read as graded": sequential,
    "Ideal point read as 2PL": ideal,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--persons", type=int, nargs="+", default=[30, 200, 2000])
    parser.add_argument("--repeats", type=int, default=100)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    print(markdown(["Case", *(f"{n:,} persons" for n in options.persons), "ms"]))
    for name, case in CASES.items():
        stops = []
        for n in options.persons:
            stopped, seconds = 0, 0.0
            for _ in range(options.repeats):
                responses, start = gm.Responses(*case(n, rng)), time.process_time()
                try:
                    responses.calibrated(np.ones(n))
                except gm.InputError:
                    stopped += 1
                seconds += time.process_time() - start
            stops.append(f"{stopped / options.repeats:.0%}")
        print(markdown_row([name, *stops, f"{1000 * seconds / options.repeats:.0f}"]), flush=True)


if __name__ == "__main__":
    main()
