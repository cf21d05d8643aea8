"""Full Bayes for the g-model: a posterior over G, by Markov chain Monte Carlo."""

from dataclasses import dataclass, replace

from numpy.random import Generator

from gmodel.arrays import Array, Seed
from gmodel.data.base import Sample
from gmodel.errors import InputError
from gmodel.grid.nodes import Grid
from gmodel.model import Fitted
from gmodel.priors.base import Family, Likelihood, Solution
from gmodel.priors.mcmc import chains as mcmc
from gmodel.priors.mcmc.diagnostics import Chains
from gmodel.priors.mcmc.spline_sampler import SplineSampler
from gmodel.priors.spline.family import Spline
from gmodel.priors.spline.log_spline import LogSpline

REGRESSION_NOTE = (
    "Only the shape of G is sampled, and the chains describe it for an average person. The "
    "regression's coefficients keep their normal approximation."
)


def sample(
    fit: Fitted,
    *,
    rng: Seed = None,
    chains: int = mcmc.CHAINS,
    effective_draws: int = mcmc.EFFECTIVE_DRAWS,
    max_sweeps: int = mcmc.MAX_SWEEPS,
    progress: bool | None = None,
) -> Fitted:
    """The same fit, with G's posterior sampled instead of approximated."""
    spline = fit.model.family
    if not isinstance(spline, Spline):
        raise InputError(
            f"sample() draws the coefficients of the default prior, and this fit is {fit.method}. "
            "Fit again without prior=. DirichletProcess() and Gaussian(hyperprior=...) are "
            "already full Bayes."
        )
    if spline.constrained:
        raise InputError(
            f"sample() cannot keep the constraints of {spline!r}. Fit again without them, or use "
            "this fit's own intervals or bootstrap()."
        )
    schedule = mcmc.Schedule(chains, effective_draws, max_sweeps, progress)
    sampled = fit.refit(family=_Sampled(spline, schedule, mcmc.generator(rng)))
    notes = fit.notes if fit.regression is None else (*fit.notes, REGRESSION_NOTE)
    # Whatever refits the result, such as the bootstrap, gets the quick family back.
    return replace(sampled, notes=tuple(dict.fromkeys(notes)), source=fit.source)


@dataclass(frozen=True, repr=False)
class _Sampled(Family):
    """The spline, solved by sampling. As a family it serves under covariates and designs too."""

    spline: Spline
    schedule: mcmc.Schedule
    generator: Generator

    def prepare(self, sample: Sample) -> Sample:
        return self.spline.prepare(sample)

    def fits_exactly(self, sample: Sample) -> bool:
        return self.spline.fits_exactly(sample)

    def solve(self, sample: Sample, grid: Array | None) -> Solution:
        def sampler(grid: Grid, likelihood: Likelihood) -> SplineSampler:
            model = LogSpline.on(grid, likelihood)
            return SplineSampler(model, self.schedule.chains, self.generator, self.spline.penalty)

        return mcmc.sampled_solution(sample, grid, sampler, self.schedule)

    def __repr__(self) -> str:
        return f"{self.spline!r}, sampled"


def chains(fit: Fitted) -> Chains:
    """The Markov chains behind a sampled fit, with their diagnostics. Print it for a table."""
    if "chains" not in fit.solution.details:
        raise InputError(
            "This fit was not sampled, so it has no chains. Call fit.sample() first, or fit with "
            "prior=DirichletProcess()."
        )
    return Chains(**fit.solution.details["chains"])
