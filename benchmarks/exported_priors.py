"""Run the exported snippets in R, and compare their scores with gmodel's plug-in scores.

Each program calibrates its own items on simulated answers from a skewed population. gmodel reads
the program's item table, fits G, and hands it back as a snippet.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from peers import run_r
from tables import markdown, markdown_row

import gmodel as gm

PERSONS, ITEMS = 1000, 12
NODES = {"G's own nodes": None, "61 nodes": 61, "21 nodes": 21}
FAMILIES = {"Spline": gm.Spline(), "NPMLE": gm.NPMLE()}
MIXED = ["graded"] * 3 + ["gpcm"] * 3 + ["2PL"] * 6
#: The program, its name for the model, and how many of the items have several categories.
CASES = [
    ("mirt", "2PL", 0),
    ("mirt", "3PL", 0),
    ("mirt", MIXED, 6),
    ("TAM", "2PL", 0),
    ("TAM", "3PL", 0),
    ("TAM", "PCM", 6),
    ("TAM", "GPCM", 6),
]


def simulated_answers(polytomous: int, guessing: float) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    b, several = rng.uniform(-1.2, 1.2, ITEMS), np.arange(ITEMS) < polytomous
    table = {"a": rng.uniform(1, 2, ITEMS), "b1": b, "b2": np.where(several, b + 1, np.nan)}
    items = gm.Items(table | {"g": guessing}, "grm")
    answers = pd.DataFrame(items.simulate(rng.gamma(4, 0.5, PERSONS) - 2, rng=rng))
    return answers.mask(rng.random(answers.shape) < 0.05).add_prefix("item")


def compare(program: str, model: str | list[str], polytomous: int, folder: Path) -> np.ndarray:
    """The largest gap in any EAP or SD, by family and number of nodes."""
    answers = simulated_answers(polytomous, 0.15 * (model == "3PL"))
    answers.to_csv(folder / "responses.csv", index=False)
    request = {"folder": str(folder), "program": program, "type": model}
    run_r("exported_priors.R", request)
    responses = gm.Responses(answers, gm.Items(folder / "items.csv"))
    priors = [gm.fit(responses, prior=family).prior for family in FAMILIES.values()]
    snippets = [prior.snippet(program, n) for prior in priors for n in NODES.values()]
    theirs = np.array(run_r("exported_priors.R", request | {"snippets": snippets}))
    ours = [gm.score(responses, prior).to_frame().iloc[:, :2] for prior in priors]
    gaps = theirs.reshape(len(priors), len(NODES), PERSONS, 2) - np.array(ours)[:, None]
    return np.abs(gaps).max(axis=(2, 3))


def main() -> None:
    print(markdown(["Program", "Items", "Prior", *NODES]))
    for program, model, polytomous in CASES:
        with tempfile.TemporaryDirectory() as folder:
            gaps = compare(program, model, polytomous, Path(folder))
        name = model if isinstance(model, str) else ", ".join(dict.fromkeys(model))
        for family, row in zip(FAMILIES, gaps, strict=True):
            print(markdown_row([program, name, family, *(f"{gap:.0e}" for gap in row)]), flush=True)


if __name__ == "__main__":
    main()
