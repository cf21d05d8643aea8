"""Posteriors under a given prior, or under a fit."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array, Seed
from gmodel.data.base import Data
from gmodel.data.columns import name_rows, read_weights
from gmodel.data.estimates import Estimates
from gmodel.distribution.draws import Draws
from gmodel.distribution.known import as_distribution
from gmodel.distribution.support import working_grid
from gmodel.errors import InputError, MissingValuesWarning
from gmodel.partitions import is_partitioned
from gmodel.posterior.persons import Block
from gmodel.posterior.posterior import Posterior
from gmodel.posterior.regressed import RegressionBlock, Source
from gmodel.priors.base import Solution
from gmodel.regression.request import Predictors

if TYPE_CHECKING:
    from gmodel.fitting import Fit


def score(data: Data, prior: Any, *, weights: ArrayLike | None = None) -> Posterior:
    """Every person's posterior under a prior that is taken as known.

    Parameters
    ----------
    data : Data
        Any kind of data, such as `Estimates(estimate, se)`.
    prior : Distribution, Fit or a SciPy distribution
        On the reporting scale of the data. A `Fit` stands for its `prior`, the population's G; for
        priors that depend on covariates, groups or precision, use `Fit.posterior`.
    weights : array_like, optional
        How many persons each row stands for. They matter only to results about the whole group.

    Examples
    --------
    >>> import gmodel as gm
    >>> from scipy import stats
    >>> gm.score(gm.Estimates([2.0], se=1), stats.norm(0, 1)).mean().round(6)
    array([1.])
    """
    if is_partitioned(data):
        from gmodel.partitions.lazy import score_partitioned

        return score_partitioned(data, prior, weights)  # type: ignore[return-value]
    if not isinstance(data, Data):
        raise InputError(
            "score takes data and a prior, as in score(Estimates(estimate, se), prior)."
        )
    counts = read_weights(weights, len(data), data.index)
    complete = complete_rows(data, counts)
    return posterior_under(
        data, known_prior(getattr(prior, "prior", prior), data), counts, complete
    )


def posterior(
    fit: "Fit",
    data: Data | ArrayLike | None = None,
    *columns: ArrayLike,
    plug_in: bool | None = None,
    weights: ArrayLike | None = None,
    covariates: Any = None,
    groups: Any = None,
    **named: ArrayLike,
) -> Posterior:
    """The posterior of each fitted person, or of new ones.

    Parameters
    ----------
    data, *columns : optional
        New persons: any kind of data, or the columns of the fitted kind, as in
        `fit.posterior(new_estimate, new_se)`.
    plug_in : bool, optional
        Whether to take G, and any coefficients, as known. By default their uncertainty is
        included, except under `Efron`, `NPMLE` and `Gaussian` without a hyperprior.
    weights : array_like, optional
        Frequency weights of the new persons, for results about the whole group.
    covariates, groups : optional
        Those of the new persons, if the prior depends on them.
    """
    if is_partitioned(data, *columns, *named.values()):
        from gmodel.partitions.lazy import posterior_partitioned

        if covariates is not None or groups is not None:
            raise InputError("Covariates and groups cannot go with Dask columns. Compute them all.")
        return posterior_partitioned(fit, data, columns, named, weights, plug_in)  # type: ignore[return-value]
    regression = fit.regression
    if data is None and not named:
        if any(given is not None for given in (weights, covariates, groups)):
            raise InputError("weights, covariates and groups describe new persons. Pass them too.")
        origin = fit.origin
        rows, counts, complete = origin.data, origin.counts, origin.complete
        predictors = origin.request.predictors or Predictors.none(len(rows))
    else:
        rows = _new_rows(fit, data, *columns, **named)
        counts = read_weights(weights, len(rows), rows.index)
        complete = complete_rows(rows, counts)
        if regression is not None and not regression.by_precision_alone:
            predictors = regression.recipe.predictors(covariates, groups, complete, rows.index)
        elif covariates is not None or groups is not None:
            raise InputError("This prior depends on no covariates or groups. Leave them out.")
        else:
            predictors = Predictors.none(len(rows))
            regression = regression if type(rows) is Estimates else None

    plug_in = fit.solution.plug_in if plug_in is None else plug_in
    if regression is None:
        return posterior_under(rows, _draws_for(fit.solution, rows, plug_in), counts, complete)
    shape = regression.solution
    if rows.link is not shape.prior.domain.link:
        raise InputError(
            f"The coefficients were fitted for {fit.kind.__name__}, and {type(rows).__name__} has "
            "another working scale. Use the population's prior: score(data, fit.prior)."
        )
    index, places = rows.index, np.flatnonzero(complete)
    if len(places) < len(rows):
        rows, predictors = rows.take(places), predictors.take(places)
    draws = Draws.of(shape.prior) if plug_in else shape.draws
    block = RegressionBlock.of(places, draws, Source(regression, rows, predictors, not plug_in))
    return Posterior((block,), counts, index)


def simulate_true(fit: "Fit", rng: Seed = None, draw: int | None = None) -> Array:
    """A random θ on the working scale for each fitted row, from that row's own prior.

    `draw` picks one of `fit.shape_solution.draws`, and one draw of any coefficients, in place of
    the point estimate.
    """
    origin, regression, shape = fit.origin, fit.regression, fit.shape_solution
    prior = shape.prior if draw is None else shape.draws[draw]
    u = working_grid(prior.rvs(len(origin.data), rng=rng), origin.data.link)
    if regression is None:
        return u
    regression = regression if draw is None else regression.drawn(draw)
    location, scale = regression.place_rows(origin.data, origin.request.predictors, doubt=False)
    return location + scale * u


def _new_rows(fit: "Fit", data: Any, *columns: Any, **named: Any) -> Data:
    if isinstance(data, Data):
        if columns or named:
            raise InputError(f"{type(data).__name__} already holds every column. Pass it alone.")
        return data.with_calibration(fit.calibration) if isinstance(data, fit.kind) else data
    try:
        return fit.kind.from_columns(
            fit.calibration, *([] if data is None else [data]), *columns, **named
        )
    except TypeError as error:
        raise InputError(
            f"Give the new persons as {fit.kind.__name__}(...), or all its columns: {error}"
        ) from None


def _draws_for(solution: Solution, rows: Data, plug_in: bool) -> Draws:
    if plug_in:
        return known_prior(solution.prior, rows)
    draws = solution.draws
    if rows.link is not draws.domain.link or (rows.grid is not None and draws.domain.nodes.size):
        moved = [known_prior(draw, rows) for draw in draws]
        return Draws(moved[0].domain, np.vstack([d.mass for d in moved]), draws.weights)
    return draws


def known_prior(prior: Any, data: Data) -> Draws:
    return Draws.of(as_distribution(prior, data.link, data.grid))


def posterior_under(data: Data, draws: Draws, counts: Array, complete: Array) -> Posterior:
    rows = np.flatnonzero(complete)
    block = Block(rows, data if len(rows) == len(data) else data.take(rows), draws)
    return Posterior((block,), counts, data.index)


def complete_rows(data: Data, weights: Array) -> Array:
    """Which rows have every value. The others are named in one warning."""
    missing = data.missing() | np.isnan(weights)
    if missing.all():
        cause = f"a value is missing in {name_rows(np.flatnonzero(missing), data.index)}"
        raise InputError(
            f"There is no usable row: {cause if len(data) else 'the data are empty'}. "
            "Check that the right columns were given."
        )
    if missing.any():
        rows = np.flatnonzero(missing)
        message = (
            f"{len(rows):,} of {len(data):,} rows {'have' if len(rows) > 1 else 'has'} a missing "
            f"value ({name_rows(rows, data.index)}). Such rows keep their place, "
            "with missing results."
        )
        warnings.warn(message, MissingValuesWarning, stacklevel=3)
    return ~missing
