"""Fitting in two stages: location and scale by regression, then G for what they leave."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Data, Sample
from gmodel.data.compression import informative
from gmodel.data.estimates import Estimates
from gmodel.data.views import log_jacobian, placed
from gmodel.distribution.known import Normal
from gmodel.errors import InputError
from gmodel.priors.base import Family, Solution
from gmodel.priors.spline.family import Spline
from gmodel.regression import precision
from gmodel.regression.equations import equations, ridge_strength
from gmodel.regression.estimation import Estimation, Method, bulk, estimate
from gmodel.regression.location_scale import Regression
from gmodel.regression.population import Members
from gmodel.regression.precision import Curve, Verdict
from gmodel.regression.request import Predictors, Request
from gmodel.regression.sandwich import under_design

if TYPE_CHECKING:
    from gmodel.survey.design import Design

MOST_ROWS_JUDGED = 20_000
SPENT_LEVERAGE = 0.99  # a row that fixes a coefficient alone says nothing about G

TIED = (
    "The SEs are nearly a function of the estimates, so true values cannot be modelled as "
    "depending on them: that would take noise for truth. If the SEs were computed from the "
    "estimates, use Scores, Binomial or Poisson."
)


@dataclass(frozen=True)
class Stage:
    """The rows that the family is given. With a regression, they are observations of u."""

    sample: Sample
    notes: tuple[str, ...] = ()
    #: Complete but for its solution.
    regression: Regression | None = None
    estimation: Estimation | None = None

    def exact(self, shape: Solution) -> Solution:
        """The family's solution, unless the regression has already fitted that very model."""
        state = self.estimation
        if state is None or not state.method.classical or not isinstance(shape.prior, Normal):
            return shape
        mean, sd = state.location.level, float(np.exp(state.log_scale.level))
        sd *= shape.prior.scale > 0 or sd > 1e-3 * state.spread
        details = {**shape.details, "mean": mean, "tau2": sd**2}
        return replace(shape, prior=Normal(mean, sd, shape.prior.domain.link), details=details)


def settled(request: Request, data: Data, family: Family, grid: Array | None) -> Request:
    """Refuse what cannot work, and leave precision to the data only under the defaults."""
    if request.precision and type(data) is not Estimates:
        raise InputError(
            "precision_dependence is for Estimates, whose SEs are known in advance. For "
            f'{type(data).__name__}, use a covariate that is, as in location="~ log(trials)".'
        )
    if getattr(family, "constrained", False) and (request.precision or request.predictors):
        raise InputError(
            "A shape constraint holds for one G, and would not for a mixture over covariates, "
            "groups or SEs. Leave out one or the other."
        )
    if request.precision is None and (
        type(data) is not Estimates or family != Spline() or grid is not None
    ):
        return replace(request, precision=False)
    return request


def first_stage(
    data: Data, weights: Array, request: Request, family: Family, design: "Design | None"
) -> Stage:
    """Prepare the rows for the family, taking out any location and scale."""
    if request.predictors is None:
        sample = informative(data, weights)
        require_rows(sample.weights)
        stage = by_precision(family.prepare(sample), request, family)
        if design is None or stage.regression is None:
            return stage
        request = replace(request, precision=True)  # a design needs each row's own score
    predictors = request.predictors or Predictors.none(len(data))
    sample = Sample(data, weights)
    used = (weights > 0) & ~data.missing() & np.isfinite(data.approximation()[1])
    require_rows(used)
    if not used.all():
        sample, predictors = sample.take(used), predictors.take(used)
    stage = _by_covariates(sample, predictors, request, family)
    if design is None:
        return stage
    assert stage.regression is not None
    assert stage.estimation is not None
    location, log_scale = under_design(stage.estimation, design, used)
    return replace(
        stage, regression=replace(stage.regression, location=location, log_scale=log_scale)
    )


def require_rows(weights: Array) -> None:
    if not weights.any():
        raise InputError(
            "There is no usable row: each one is missing, has weight 0 or says nothing (as with "
            "se=inf). Check that the right columns were given."
        )


def by_precision(prepared: Sample, request: Request, family: Family) -> Stage:
    """With no covariates, all is done on the rows that were prepared for the family."""
    if request.precision is False:
        return Stage(prepared)
    counted = prepared if prepared.weights.all() else prepared.take(prepared.weights > 0)
    if not (request.precision or precision.is_suggested(counted)):
        return Stage(prepared)
    predictors = Predictors.none(len(counted.data))
    return _with_precision(counted, predictors, request, family, Stage(prepared))


def _by_covariates(
    sample: Sample, predictors: Predictors, request: Request, family: Family
) -> Stage:
    stage = _regress(sample, predictors, request, family, None)
    if request.precision or (request.precision is None and _suggests_more(stage, sample)):
        stage = _with_precision(sample, predictors, request, family, stage)
    return replace(stage, sample=family.prepare(stage.sample))


def _suggests_more(stage: Stage, sample: Sample) -> bool:
    """Whether what the covariates' location leaves still depends on precision."""
    assert stage.estimation is not None
    assert isinstance(sample.data, Estimates)
    residual = sample.data.with_columns(estimate=sample.data.estimate - stage.estimation.mean)
    return precision.is_suggested(Spline().prepare(Sample(residual, sample.weights)))


def _with_precision(
    sample: Sample,
    predictors: Predictors,
    request: Request,
    family: Family,
    without: Stage,
) -> Stage:
    """The stage that models precision if that is worth while, or else the one `without`."""
    assert isinstance(sample.data, Estimates)
    curve = Curve.of(sample.data.se, sample.weights)
    if curve is None:
        note = "The SEs are all alike, so true values cannot depend on them."
        return replace(without, notes=(note,) * bool(request.precision))
    stage = _regress(sample, predictors, request, family, curve)
    before = sample if without.regression is None else without.sample
    # Every so many rows show as much as all of them.
    rows = slice(None, None, 1 + len(sample.data) // MOST_ROWS_JUDGED)
    verdict = precision.judge(before.take(rows), stage.sample.take(rows), sample.data.se[rows])
    if verdict is Verdict.IMPOSSIBLE and request.precision:
        raise InputError(f"{TIED} Otherwise leave out precision_dependence.")
    if request.precision or verdict is Verdict.USEFUL:
        return stage
    return without if verdict is Verdict.NO_BETTER else replace(without, notes=(TIED,))


def _regress(
    sample: Sample, predictors: Predictors, request: Request, family: Family, curve: Curve | None
) -> Stage:
    (data, weights), (middle, spread) = sample, bulk(sample)
    (location_units, location), (scale_units, scale) = equations(
        sample, predictors, request, curve, spread
    )
    state = estimate(sample, location, scale, _method(family), (middle, spread))
    unsolved: Any = None
    regression = Regression(
        request.recipe,
        curve,
        location_units,
        scale_units,
        state.location,
        state.log_scale,
        spread,
        max(float(weights.sum() - weights @ (leverage := state.leverage())), 1.0),
        ridge_strength(state.location_equation, request, location_units),
        unsolved,
        Members(location.design, scale.design, weights),
    )
    shift, stretch = regression.place(location.design, scale.design)
    rows = placed(data, shift + state.leverage_shift(), stretch, spread)
    spent = (leverage > SPENT_LEVERAGE) & state.method.restricted
    left = weights if spent.all() else np.where(spent, 0.0, weights)
    regression = replace(regression, log_jacobian=float(left @ log_jacobian(rows, stretch)))
    return Stage(Sample(rows, left), (), regression, state)


def _method(family: Family) -> Method:
    """A normal G that is taken as known gets the textbook estimates."""
    if getattr(family, "hyperprior", True) is None:
        return Method(getattr(family, "method", None) == "reml", classical=True, tolerance=1e-14)
    return Method()
