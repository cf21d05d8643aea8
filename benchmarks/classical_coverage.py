"""How often the 95% intervals of the NPMLE and of the normal families cover, on simulated data."""

import argparse

import numpy as np
from shapes import STANDARD, simulate
from tables import markdown, markdown_row

import gmodel as gm

CUTS = np.array([-1.0, 0.25, 1.5])
CELLS = [
    *((gm.NPMLE(), shape, 200) for shape in ("normal", "bimodal")),
    (gm.Gaussian("reml"), "normal", 10),
    (gm.Gaussian(hyperprior="flat"), "normal", 10),
]


def functionals(g) -> np.ndarray:
    return np.array([g.mean(), g.std(), *g.cdf(CUTS)])


def coverage(family: gm.Family, shape: str, n: int, replicates: int) -> np.ndarray:
    true = STANDARD[shape].shape
    truth, hits = np.array([true.mean, true.sd, *true.cdf(CUTS)]), []
    for replicate in range(replicates):
        sample = simulate(STANDARD[shape], n, replicate)
        found = gm.fit(gm.Estimates(sample.estimate, sample.se), prior=family).infer(functionals)
        # A share of exactly 0 or 1 is covered by an interval that comes this close to it.
        hits.append((found.low - 1e-3 <= truth) & (truth <= found.high + 1e-3))
    return np.mean(hits, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    replicates = parser.parse_args().replicates
    print(markdown(["Family", "True G", "N", "mean", "SD", *(f"G({cut:g})" for cut in CUTS)]))
    for family, shape, n in CELLS:
        shares = (f"{share:.0%}" for share in coverage(family, shape, n, replicates))
        print(markdown_row([f"`{family!r}`", shape, n, *shares]), flush=True)


if __name__ == "__main__":
    main()
