"""Posteriors under a given prior, or under a fit."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array, Seed
from gmodel.data.base import Data
from gmodel.data.columns import read_weights
from gmodel.data.missing import complete_rows
from gmodel.distribution.draws import Draws
from gmodel.distribution.known import as_distribution, draws_for
from gmodel.distribution.support import working_grid
from gmodel.errors import InputError
from gmodel.model import Fitted
from gmodel.posterior.persons import Persons, Placement
from gmodel.posterior.posterior import Posterior, RowOrder, parts_of
from gmodel.priors.base import Solution
from gmodel.regression.spec import Predictors
from gmodel.rows import Rows


def score(data: Data, prior: Any, weights: ArrayLike | None = None, warn: bool = True) -> Posterior:
    """Posteriors under a prior that is taken as known. `warn` names rows that lack a value."""
    rows = _read_rows(data, weights, warn)
    data = data.calibrated(rows.counts)  # which can settle the working scale
    return _under(Rows(data, rows.counts, rows.complete), _known(prior, data))


def posterior(fit: Fitted, plug_in: bool | None = None) -> Posterior:
    """The posteriors of the fitted rows."""
    return _of_rows(fit, fit.rows, plug_in)


def fitted_persons(fit: Fitted, plug_in: bool | None = None) -> Persons:
    """The same, for the complete rows alone."""
    return parts_of(posterior(fit, plug_in))[0]


def posterior_of_new(
    fit: Fitted,
    data: Data,
    plug_in: bool | None = None,
    weights: ArrayLike | None = None,
    covariates: Any = None,
    groups: Any = None,
    warn: bool = True,
) -> Posterior:
    """The posteriors of rows that were not fitted."""
    data = data.with_calibration(fit.calibration) if isinstance(data, fit.kind) else data
    rows, regression, predictors = _read_rows(data, weights, warn), fit.regression, None
    if regression is not None and not regression.by_precision_alone:
        predictors = regression.encoder.predictors(covariates, groups, rows.complete, data.index)
    elif covariates is not None or groups is not None:
        raise InputError("This prior depends on no covariates or groups. Leave them out.")
    rows = Rows(data.calibrated(rows.counts), rows.counts, rows.complete, predictors=predictors)
    return _of_rows(fit, rows, plug_in)


def new_data(fit: Fitted, data: Any, *columns: Any, **named: Any) -> Data:
    """Data as they are, or bare columns read as the fitted ones were."""
    if isinstance(data, Data):
        if columns or named:
            raise InputError(f"{type(data).__name__} already holds every column. Pass it alone.")
        return data
    given = columns if data is None else (data, *columns)
    try:
        return fit.kind.from_columns(fit.calibration, *given, **named)
    except TypeError as error:
        raise InputError(
            f"Give the new persons as {fit.kind.__name__}(...), or all its columns: {error}"
        ) from None


def simulate_true(fit: Fitted, rng: Seed = None) -> Array:
    """A random θ on the working scale for each fitted row, from that row's own prior."""
    data, predictors = fit.rows.data, fit.rows.predictors
    if fit.regression is None:
        return working_grid(fit.prior.rvs(len(data), rng=rng), data.link)
    predictors = predictors or Predictors.none(len(data))
    return fit.regression.simulate(data, predictors, np.random.default_rng(rng))


def _read_rows(data: Data, weights: ArrayLike | None, warn: bool) -> Rows:
    counts = read_weights(weights, len(data), data.index)
    return Rows(data, counts, complete_rows(data, counts, stacklevel=5, warn=warn))


def _of_rows(fit: Fitted, rows: Rows, plug_in: bool | None) -> Posterior:
    regression, data = fit.regression, rows.data
    plug_in = fit.solution.plug_in if plug_in is None else plug_in
    # Rows of a kind that lacks the SE or size on which alone the prior depends get the
    # population's.
    if regression is None or (
        regression.by_precision_alone
        and (regression.precision(data) is None or data.link is not fit.shape.prior.domain.link)
    ):
        return _under(rows, _draws_for(fit.solution, data, plug_in))
    shape = regression.solution
    if data.link is not shape.prior.domain.link:
        raise InputError(
            f"The coefficients were fitted for {fit.kind.__name__}, and {type(data).__name__} has "
            "another working scale. Use the population's prior: score(data, fit.prior)."
        )
    placement = Placement(
        regression, data, rows.predictors or Predictors.none(len(data)), not plug_in
    )
    counts = rows.counts
    if not rows.complete.all():
        placement, counts = placement.take(rows.complete), counts[rows.complete]
    draws = Draws.of(shape.prior) if plug_in else shape.draws
    persons = Persons.placed(placement, draws.for_scoring(), counts)
    return Posterior(persons, RowOrder(rows.complete, data.index))


def _under(rows: Rows, draws: Draws) -> Posterior:
    persons = Persons(rows.data, draws.for_scoring(), rows.counts)
    persons = persons if rows.complete.all() else persons.take(rows.complete)
    return Posterior(persons, RowOrder(rows.complete, rows.data.index))


def _draws_for(solution: Solution, data: Data, plug_in: bool) -> Draws:
    if plug_in:
        return _known(solution.prior, data)
    return draws_for(solution.draws, data.link, data.grid)


def _known(prior: Any, data: Data) -> Draws:
    return Draws.of(as_distribution(prior, data.link, data.grid))
