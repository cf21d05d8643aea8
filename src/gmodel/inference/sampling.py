"""Full Bayes for the g-model: a posterior over G, by Markov chain Monte Carlo."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from numpy.random import Generator

from gmodel.arrays import Array, Seed
from gmodel.data.base import Sample
from gmodel.errors import InputError
from gmodel.grid.nodes import lay_out
from gmodel.priors.base import Family, Likelihood, Solution
from gmodel.priors.mcmc import chains as mcmc
from gmodel.priors.mcmc.spline_sampler import SplineSampler
from gmodel.priors.spline.family import Spline
from gmodel.priors.spline.log_spline import SmoothModel

if TYPE_CHECKING:
    from gmodel.fitting import Fit

REGRESSION_NOTE = (
    "Only the shape of G is sampled, and the chains describe it for an average person. The "
    "regression's coefficients keep their normal approximation."
)


def sample(
    fit: "Fit",
    *,
    rng: Seed = None,
    chains: int = mcmc.CHAINS,
    effective_draws: int = mcmc.EFFECTIVE_DRAWS,
    max_sweeps: int = mcmc.MAX_SWEEPS,
    progress: bool | None = None,
) -> "Fit":
    """The same fit, with G's posterior sampled instead of approximated.

    log g = a quadratic + Σ bⱼ wiggleⱼ, with bⱼ ~ N(0, 1/λ) and a vague gamma prior on λ.

    The prior on the quadratic is about flat in the mean and the SD of a normal G. Only the spline
    is sampled: the point masses and named shapes that the default fit also weighs are left out.
    Covariates and sampling designs are allowed for just as they are in the default fit.

    Parameters
    ----------
    rng : int or numpy.random.Generator, optional
        The source of randomness. Give it for a result that can be repeated.
    chains : int
        They move together, so eight cost little more than four.
    effective_draws : int
        The chains run until G's mean and SD have this effective sample size and R-hat ≤ 1.01,
        and every other trace has a quarter of that size and R-hat ≤ 1.05.
    max_sweeps : int
        If they have not mixed by then, a `ConvergenceError` is raised.
    progress : bool, optional
        Whether to show a progress bar. By default it is shown on a terminal.

    Returns
    -------
    Fit
        Its `prior` is the posterior mean of G, its `draws` are up to 1,000 samples, and
        `chains()` gives the diagnostics.
    """
    spline = fit.origin.family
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
    notes = fit.data_notes if fit.regression is None else (*fit.data_notes, REGRESSION_NOTE)
    # Whatever refits the result, such as the bootstrap, gets the quick family back.
    return replace(sampled, data_notes=tuple(dict.fromkeys(notes)), _origin=fit.origin)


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
        layout = lay_out(sample, grid)
        likelihood = Likelihood.of(sample, layout.domain)
        model = SmoothModel.of(layout, layout.reduce(likelihood.matrix), likelihood.weights)
        sampler = SplineSampler(model, self.schedule.chains, self.generator, self.spline.penalty)
        return mcmc.sampled_solution(sampler, self.schedule, layout, likelihood)

    def __repr__(self) -> str:
        return f"{self.spline!r}, sampled"
