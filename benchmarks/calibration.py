"""Simulation-based calibration of both samplers (Talts and others, 2018).

Draw G from the prior and data from G, sample the posterior, and rank the truth among the draws.
If the sampler is right, the ranks are uniform for every quantity. A prior may not depend on the
data here, so the grid and the pilot fit, which normally follow the data, are fixed beforehand.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from tables import markdown
from tqdm import tqdm

import gmodel as gm
from gmodel.data.base import Sample
from gmodel.grid.nodes import choose_grid
from gmodel.priors.base import Likelihood
from gmodel.priors.mcmc.chains import Sampler, landmarks
from gmodel.priors.mcmc.components import BaseMeasure
from gmodel.priors.mcmc.dirichlet_sampler import CONCENTRATION_LEVELS, MixtureSampler
from gmodel.priors.mcmc.spline_sampler import SplineSampler, hyperpriors
from gmodel.priors.spline.log_spline import LogSpline

ROWS = Sample(gm.Estimates(np.linspace(-2, 2, 20), 0.5), np.ones(20))
GRID = choose_grid(ROWS, np.linspace(-4, 4, 41))
CONCENTRATIONS = stats.gamma(2, scale=1 / 2).ppf(CONCENTRATION_LEVELS)
COMPONENTS = 20
SIGNIFICANCE = 0.01  # for each sampler, shared among its quantities

#: Many G's drawn from a prior, as masses on the grid, with their hyperparameters.
PriorDraws = tuple[np.ndarray, dict[str, np.ndarray]]


@dataclass(frozen=True)
class Model:
    draw_prior: Callable[[np.random.Generator, int], PriorDraws]
    sampler: Callable[[Likelihood, int, np.random.Generator], Sampler]


def spline_prior(rng: np.random.Generator, count: int) -> PriorDraws:
    model = LogSpline.on(GRID, Likelihood.of(ROWS, GRID.domain))
    priors, ridge = hyperpriors(model, None)
    for prior in priors:
        gamma = stats.gamma(prior.shape, scale=1 / prior.rate)
        strength = gamma.ppf(rng.uniform(gamma.cdf(prior.least), 1, count))
        ridge = ridge + np.outer(strength, prior.pattern)
    return model.objective.mass(rng.normal(0, ridge**-0.5)), {"log penalty": np.log(strength)}


def spline_sampler(likelihood: Likelihood, chains: int, rng: np.random.Generator) -> Sampler:
    return SplineSampler(LogSpline.on(GRID, likelihood), chains, rng)


def mixture_prior(rng: np.random.Generator, count: int) -> PriorDraws:
    base, alpha = BaseMeasure.of(GRID), rng.choice(CONCENTRATIONS, count)
    weights = np.array([rng.dirichlet(np.full(COMPONENTS, a / COMPONENTS)) for a in alpha])
    kernels = base.kernels(*base.draw(rng, weights.shape))
    return np.einsum("gk,gkp->gp", weights, kernels), {"concentration": alpha}


def mixture_sampler(likelihood: Likelihood, chains: int, rng: np.random.Generator) -> Sampler:
    return MixtureSampler(GRID, likelihood, CONCENTRATIONS, (chains, COMPONENTS), rng)


MODELS = {
    "spline": Model(spline_prior, spline_sampler),
    "Dirichlet process": Model(mixture_prior, mixture_sampler),
}


def quantities(likelihood: Likelihood, mass: np.ndarray, hyperparameters: dict) -> pd.DataFrame:
    """A row for each G. The log-likelihood exposes a sampler that ignores the data."""
    log_likelihood = np.log(mass @ likelihood.matrix.T) @ likelihood.weights
    found = landmarks(GRID.domain, mass) | hyperparameters
    return pd.DataFrame(found | {"log-likelihood": log_likelihood})


def final_states(
    model: Model, likelihood: Likelihood, chains: int, sweeps: int, rng: np.random.Generator
) -> pd.DataFrame:
    """The last state of each chain, so that the draws are independent and need no thinning."""
    sampler = model.sampler(likelihood, chains, rng)
    for _ in range(sweeps):
        sampler.sweep()
    return quantities(likelihood, sampler.mass(), sampler.hyperparameters())


def ranks(
    model: Model, replicates: int, persons: int, chains: int, sweeps: int, seed: int = 0
) -> pd.DataFrame:
    """The truth's rank among the draws, spread over (0, 1): a row for each replicate."""
    rng, rows = np.random.default_rng(seed), []
    for _ in tqdm(range(replicates), disable=None, leave=False):
        mass, hyperparameters = model.draw_prior(rng, 1)
        theta = rng.choice(GRID.domain.points, persons, p=mass[0])
        se = rng.uniform(0.3, 0.8, persons)
        sample = Sample(gm.Estimates(rng.normal(theta, se), se), np.ones(persons))
        likelihood = Likelihood.of(sample, GRID.domain)
        truth = quantities(likelihood, mass, hyperparameters).iloc[0]
        draws = final_states(model, likelihood, chains, sweeps, rng)
        below, tied = (draws < truth).sum(), (draws == truth).sum()
        rows.append((below + rng.random(len(truth)) * (tied + 1)) / (chains + 1))
    return pd.DataFrame(rows)


def p_values(found: pd.DataFrame) -> pd.DataFrame:
    """Kolmogorov-Smirnov tests of the ranks, for bias, and of the folded ranks, for width."""
    versions = {"bias": found, "width": (2 * found - 1).abs()}
    return pd.DataFrame(
        {name: stats.kstest(values, "uniform").pvalue for name, values in versions.items()},
        index=found.columns,
    )


def passes(tests: pd.DataFrame) -> bool:
    return bool(tests.min(axis=None) > SIGNIFICANCE / tests.size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--persons", type=int, default=50)
    parser.add_argument("--chains", type=int, default=9)
    parser.add_argument("--sweeps", type=int, default=200)
    options = vars(parser.parse_args())
    verdicts = []
    for name, model in MODELS.items():
        tests = p_values(ranks(model, **options))
        verdicts.append(passes(tests))
        print(f"{name}: {'passes' if verdicts[-1] else 'FAILS'}\n")
        print(markdown(["Quantity", "p, bias", "p, width"], tests.round(3).itertuples()), "\n")
    raise SystemExit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
