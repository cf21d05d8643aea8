"""A Dirichlet process mixture of normals."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from scipy.special import gammaincinv

from gmodel.arrays import Array, Seed
from gmodel.data.base import Sample
from gmodel.errors import InputError
from gmodel.grid.nodes import Grid
from gmodel.priors.base import Family, Likelihood, Solution
from gmodel.priors.mcmc import chains as mcmc
from gmodel.priors.mcmc.dirichlet_sampler import CONCENTRATION_LEVELS, MixtureSampler

MOST_PERSONS = 100_000  # unless max_sweeps is raised to match
PERSONS_PER_SWEEP = 5  # for a skewed G, the sweeps that mixing takes grow at about this rate


@dataclass(frozen=True)
class DirichletProcess(Family):
    """G is a mixture of any number of normals, and its posterior is sampled.

    G = ∫ N(μ, σ²) dP(μ, σ), with P ~ DP(α, H) and α ~ Gamma(shape, rate).

    The normals are on the working scale of the data, such as log-odds for proportions. The base
    measure H takes its centre and its unit from a normal fit to the data, so nothing depends on
    their scale. The fit's `prior` is the posterior mean of G, and its `draws` are the samples.
    Mixing slows as the data grow, so more than 100,000 persons need a larger `max_sweeps`.

    Parameters
    ----------
    concentration : (float, float)
        The shape and the rate of the gamma prior on α. A larger α expects more components.
    components : int
        The most components that G can have in each cluster of rows that lies far from the rest.
    rng : int or numpy.random.Generator, optional
        The source of randomness. Give it for a result that can be repeated.
    chains : int
        As for `Fit.sample`.
    effective_draws : int
        As for `Fit.sample`.
    max_sweeps : int
        As for `Fit.sample`.
    progress : bool, optional
        As for `Fit.sample`.
    """

    concentration: tuple[float, float] = (2.0, 2.0)
    components: int = 20
    _: KW_ONLY
    rng: Seed = field(default=None, repr=False)
    chains: int = field(default=mcmc.CHAINS, repr=False)
    effective_draws: int = field(default=mcmc.EFFECTIVE_DRAWS, repr=False)
    max_sweeps: int = field(default=mcmc.MAX_SWEEPS, repr=False)
    progress: bool | None = field(default=None, repr=False)

    exact_rows: ClassVar[int] = 200

    def __post_init__(self) -> None:
        try:
            shape, rate = map(float, self.concentration)
        except (TypeError, ValueError):
            shape = rate = np.nan
        if not (0.1 <= shape <= 1e6 and 1e-3 <= rate <= 1e6):
            raise InputError(
                f"concentration is {self.concentration!r}. Give the shape (0.1 to a million) and "
                "the rate (0.001 to a million) of a gamma prior, such as (2, 2)."
            )
        object.__setattr__(self, "concentration", (shape, rate))
        mcmc.check_count("components", self.components, 2, 200)
        mcmc.generator(self.rng)
        self._schedule()

    def with_rng(self, rng: Seed) -> Self:
        return replace(self, rng=rng)

    def solve(self, sample: Sample, grid: Array | None) -> Solution:
        persons = sample.weights.sum()
        if round(persons) > max(MOST_PERSONS, PERSONS_PER_SWEEP * self.max_sweeps):
            raise InputError(
                f"With {persons:,.0f} persons the chains of DirichletProcess() would need about "
                f"{persons / PERSONS_PER_SWEEP:,.0f} sweeps to mix. Use fit(...).sample(), whose "
                "time does not grow with the data, or raise max_sweeps above that number."
            )
        shape, rate = self.concentration
        concentrations = gammaincinv(shape, CONCENTRATION_LEVELS) / rate
        size, generator = (self.chains, self.components), mcmc.generator(self.rng)

        def sampler(grid: Grid, likelihood: Likelihood) -> MixtureSampler:
            return MixtureSampler(grid, likelihood, concentrations, size, generator)

        return mcmc.sampled_solution(sample, grid, sampler, self._schedule())

    def _schedule(self) -> mcmc.Schedule:
        return mcmc.Schedule(self.chains, self.effective_draws, self.max_sweeps, self.progress)
