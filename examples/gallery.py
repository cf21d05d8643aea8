"""Draw the pictures of the README and of docs/plots.md.

    python examples/gallery.py docs/images

Without a folder they go into the current one.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import gmodel as gm

plots, folder = gm.plots, Path(sys.argv[1] if sys.argv[1:] else ".")


def save(name, *panels):
    figure = Figure((5.8 * len(panels), 4), layout="constrained")
    for draw, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False).flat, strict=True):
        draw(ax=ax)
    figure.savefig(folder / f"{name}.png", dpi=120 if len(panels) == 1 else 85)


test = gm.datasets.number_right_scores()
scores = gm.fit(gm.Binomial(test["score"], 20), weights=test["examinees"])
players = gm.datasets.baseball()
batting = gm.fit(gm.Binomial(players["hits"], players["at_bats"]))
studies = gm.datasets.depression_alphas()
alphas = gm.fit(gm.Alphas(studies["alpha"], studies["n"], studies["n_items"]))

# Simulated: skewed true values in four regions, of which one is ahead.
rng = np.random.default_rng(1)
region = rng.choice(["North", "East", "South", "West"], 2000)
se = rng.uniform(0.3, 0.9, 2000)
estimate = rng.normal(rng.gamma(3, 0.5, 2000) + (region == "North"), se)
regions = gm.fit(estimate, se, groups=region)


def readme(ax):
    scores.plot(ax=ax)
    ax.set(title="12,990 examinees on a test of 20 items", xlabel="Proportion correct")


save("readme", readme)
save("fit", partial(plots.marginal, scores), partial(plots.histograms, scores))
save("population", partial(plots.reliability, alphas), partial(plots.groups, regions))
save("persons", partial(plots.caterpillar, batting), partial(plots.league, batting))
save("shrinkage", partial(plots.shrinkage, batting), partial(plots.shrinkage, regions))
save("checks", partial(plots.predictive, regions), partial(plots.sensitivity, regions))
sampled = gm.fit(estimate, se).sample(rng=1)
save("chains", partial(plots.trace, sampled), partial(plots.autocorrelation, sampled))
print(f"The README's picture shows this fit:\n\n{scores}")
