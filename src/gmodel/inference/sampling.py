"""Full Bayes for the g-model: a posterior over G, by Markov chain Monte Carlo."""

from dataclasses import replace
from typing import TYPE_CHECKING

from gmodel.arrays import Seed
from gmodel.distribution.layout import lay_out
from gmodel.errors import InputError
from gmodel.inference import mcmc
from gmodel.inference.spline_sampler import SplineSampler
from gmodel.priors.base import Likelihood
from gmodel.priors.smooth import SmoothModel
from gmodel.priors.spline import Spline

if TYPE_CHECKING:
    from gmodel.fitting import Fit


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
    origin, family = fit.origin, _spline_of(fit)
    schedule = mcmc.Schedule(chains, effective_draws, max_sweeps, progress)
    layout = lay_out(origin.sample, origin.grid)
    likelihood = Likelihood.of(origin.sample, layout.domain)
    model = SmoothModel.of(layout, layout.reduce(likelihood.matrix), likelihood.weights)
    sampler = SplineSampler(model, chains, mcmc.generator(rng), family.penalty)
    solution = mcmc.sampled_solution(sampler, schedule, layout, likelihood)
    return replace(fit, solution=solution, method=f"{family!r}, sampled")


def _spline_of(fit: "Fit") -> Spline:
    family = fit.origin.family
    if not isinstance(family, Spline):
        raise InputError(
            f"sample() draws the coefficients of the default prior, and this fit is {fit.method}. "
            "Fit again without prior=. DirichletProcess() and Gaussian(hyperprior=...) are "
            "already full Bayes."
        )
    return family
