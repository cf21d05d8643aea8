"""Running any sampler of G until its chains have mixed."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Protocol

import numpy as np

from gmodel.arrays import TINY, Array, Seed
from gmodel.data.base import Sample
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.errors import ConvergenceError, InputError
from gmodel.grid.clusters import Cluster, find_clusters
from gmodel.grid.nodes import Grid
from gmodel.priors.base import Likelihood, Solution
from gmodel.priors.clustered import by_cluster
from gmodel.priors.mcmc.diagnostics import Chains, arviz
from gmodel.priors.spline.average import average

CHAINS = 8
EFFECTIVE_DRAWS = 400
MAX_SWEEPS = 20_000
MOST_CHAINS = 64
FIRST_CHECK = 200  # sweeps after the warm-up
LONGEST_TRACE = 1_000  # per chain; a longer one is thinned
MOST_DRAWS = 1_000
PERCENTILES = {"10th percentile": 0.1, "median": 0.5, "90th percentile": 0.9}
#: G's mean and SD must reach the whole effective size and the first R-hat. The other quantities
#: must reach a quarter of that size and the second.
MOMENTS, RHAT, LOOSER_RHAT = ("mean", "SD"), 1.01, 1.05


class Sampler(Protocol):
    """Several Markov chains that move together. Every array's first axis is the chain."""

    warm_up: int

    def sweep(self) -> None:
        """Update everything once. The first `warm_up` sweeps may also tune the sampler."""

    def mass(self) -> Array:
        """Each chain's G."""

    def hyperparameters(self) -> dict[str, Array]: ...


@dataclass(frozen=True)
class Schedule:
    """How many chains to run, and for how long."""

    chains: int = CHAINS
    effective_draws: int = EFFECTIVE_DRAWS
    max_sweeps: int = MAX_SWEEPS
    progress: bool | None = None

    def __post_init__(self) -> None:
        check_count("chains", self.chains, 2, MOST_CHAINS)
        check_count("effective_draws", self.effective_draws, 50, self.chains * LONGEST_TRACE // 4)
        check_count("max_sweeps", self.max_sweeps, 10, 10_000_000)
        arviz()  # its absence is better learnt before the chains have run

    def shortfall(self, chains: Chains) -> str | None:
        """What has not yet mixed, if anything."""
        for name in chains.traces:
            size, limit = self.effective_draws, RHAT
            if name not in MOMENTS:
                size, limit = size // 4, LOOSER_RHAT
            if not (chains.ess[name] >= size and chains.rhat[name] <= limit):
                return (
                    f"the {name} has {chains.ess[name]:.0f} effective draws ({size} needed) and "
                    f"R-hat {chains.rhat[name]:.3f} (at most {limit})"
                )
        return None


def check_count(name: str, value: int, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= value <= most:
        raise InputError(f"{name} is {value!r}. Give a whole number from {least} to {most:,}.")


def generator(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(
            f"rng is {rng!r}. Give a whole number of 0 or more, or a NumPy Generator."
        ) from None


def accepted(log_ratio: Array, rng: np.random.Generator) -> Array:
    """The Metropolis-Hastings decision. A ratio that is not a number is a rejection."""
    return log_ratio > -rng.standard_exponential(log_ratio.shape)


def sampled_solution(
    sample: Sample,
    grid: Array | None,
    sampler: Callable[[Grid, Likelihood], Sampler],
    schedule: Schedule,
) -> Solution:
    """The posterior mean of G, with equally weighted draws, or a ConvergenceError."""

    def solve(cluster: Cluster, shows_shape: bool) -> Solution:
        if not shows_shape:
            return average(cluster, shows_shape)
        likelihood = Likelihood.of(cluster.sample, cluster.grid.domain)
        return _sampled(
            sampler(cluster.grid, likelihood), schedule, cluster.grid.domain, likelihood
        )

    return by_cluster(sample, find_clusters(sample, grid), solve)


def _sampled(
    sampler: Sampler, schedule: Schedule, domain: Support, likelihood: Likelihood
) -> Solution:
    mass, chains = run_until_mixed(sampler, schedule, domain)
    count, length, size = mass.shape
    kept = np.linspace(0, length - 1, min(length, MOST_DRAWS // count)).astype(int)
    draws = mass[:, kept].reshape(-1, size)
    prior = Distribution(domain, mass.mean(axis=(0, 1)))
    note = (
        f"Sampled by {count} chains of {length * chains.thinning:,} sweeps after warm-up. The SD "
        f"of G has {chains.ess['SD']:,.0f} effective draws, and the largest R-hat is "
        f"{max(chains.rhat.values()):.3f}."
    )
    return Solution(
        prior,
        Draws(domain, draws, np.full(len(draws), 1 / len(draws))),
        likelihood(prior.mass),
        notes=(note,),
        details={"chains": chains.as_json()},
    )


def run_until_mixed(sampler: Sampler, schedule: Schedule, domain: Support) -> tuple[Array, Chains]:
    """G along the chains, shape (chains, draws, points), and the traces that vouch for it."""
    from tqdm import tqdm

    states: list[tuple[Array, dict[str, Array]]] = []
    done, thinning, goal = 0, 1, min(FIRST_CHECK, schedule.max_sweeps)
    hidden = None if schedule.progress is None else not schedule.progress
    with tqdm(desc="Sampling", total=sampler.warm_up + goal, unit="sweep", disable=hidden) as bar:
        for _ in range(sampler.warm_up):
            sampler.sweep()
            bar.update()
        while True:
            while done < goal:
                sampler.sweep()
                bar.update()
                done += 1
                if done % thinning == 0:
                    states.append((sampler.mass(), sampler.hyperparameters()))
                    if len(states) > LONGEST_TRACE and done % (2 * thinning) == 0:
                        states, thinning = states[::-2][::-1], 2 * thinning
            mass = np.stack([mass for mass, _ in states], axis=1)
            hyper = {name: np.transpose([s[name] for _, s in states]) for name in states[0][1]}
            chains = Chains(landmarks(domain, mass) | hyper, thinning)
            if (shortfall := schedule.shortfall(chains)) is None:
                return mass, chains
            if done >= schedule.max_sweeps:
                raise ConvergenceError(
                    f"The chains had not mixed after {done:,} sweeps, so there is no result: "
                    f"{shortfall}. Raise max_sweeps, or use the default fit, which needs no chains."
                )
            # Chains that are slow to mix were also slow to forget their start.
            del states[: len(states) // 10]
            goal = min(int(1.5 * goal), schedule.max_sweeps)
            bar.total = sampler.warm_up + goal


def landmarks(domain: Support, mass: Array) -> dict[str, Array]:
    """The mean, the SD and some percentiles of each G in a stack, on the reporting scale."""
    points = domain.link.report(domain.points)
    mean = mass @ points
    found = {"mean": mean, "SD": np.sqrt(np.vecdot(mass, (points - mean[..., None]) ** 2))}
    edges = np.concatenate([points[:1], (points[:-1] + points[1:]) / 2, points[-1:]])
    cumulative = mass.cumsum(axis=-1)
    for name, level in PERCENTILES.items():
        share_below = np.clip(1 - (cumulative - level) / (mass + TINY), 0, 1)
        found[name] = edges[0] + share_below @ np.diff(edges)
    return found
