"""Fit a prior to one cohort, save it, score the next cohort with it, and export it.

python examples/scoring_prior.py                          Lord and Cressie's 12,990 raw scores
python examples/scoring_prior.py RESPONSES ITEMS [MODEL]  answers and calibrated items of your own

The two cohorts are random halves of the persons.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import gmodel as gm

match sys.argv[1:]:
    case []:
        table = gm.datasets.number_right_scores()
        persons: gm.Data = gm.Binomial(np.repeat(table["score"], table["examinees"]), 20)
        cuts = [0.4, 0.7]
    case [responses, items, *model] if len(model) < 2:
        persons = gm.Responses(gm.read_table(responses), gm.Items(items, *model))
        cuts = [-0.5, 1.0]
    case _:
        sys.exit(__doc__)

rng = np.random.default_rng(0)
first, second = map(persons.take, np.array_split(rng.permutation(len(persons)), 2))

with tempfile.TemporaryDirectory() as folder:
    gm.fit(first).save(Path(folder, "prior.json"))
    saved = gm.load(Path(folder, "prior.json"))

posterior = saved.posterior(second)
scores = posterior.to_frame().assign(map=posterior.mode(), median=posterior.median())
scores[["low", "middle", "high"]] = posterior.level_probabilities(cuts)
print(scores.head().round(3).to_string(), end="\n\n")

spreads = {
    "observed scores": np.nanstd(second.observed()),
    "posterior means": posterior.mean().std(),
    "plausible values": posterior.plausible_values(5, rng=rng).std(),
    "the prior": saved.prior.std(),
}
for name, sd in spreads.items():
    print(f"SD of {name}: {sd:.3f}")

if isinstance(persons, gm.Responses):
    print("\n" + saved.prior.snippet("mirt", 21))
else:
    print("\nSeven nodes and their weights:", *np.round(saved.prior.quadrature(7), 3), sep="\n")
