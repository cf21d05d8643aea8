"""What a regression tells: coefficients, conditional priors, and how groups differ."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from gmodel.arrays import Array
from gmodel.data.columns import as_numbers, read_columns, read_level, tail_of
from gmodel.data.estimates import refuse_negative_se
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.model import SAVED, Fitted
from gmodel.regression.conditional import Regression
from gmodel.regression.covariates import CovariateTable, columns_of
from gmodel.regression.population import Members
from gmodel.regression.spec import Predictors

if TYPE_CHECKING:
    import pandas as pd

STRATA_PER_GROUP = 24


class Coefficient(NamedTuple):
    part: str
    term: str
    estimate: float
    se: float
    low: float
    high: float


def coefficients(fit: Fitted, level: float = 0.95) -> "pd.DataFrame":
    """The coefficients of the mean of θ ("location") and of the log of its SD ("log scale")."""
    import pandas as pd

    rows = list(listed_coefficients(_regression(fit), level))
    table = pd.DataFrame(rows).set_index(["part", "term"])
    scale = coefficient_scale(_regression(fit))
    return table if scale == "θ" else table.rename_axis(columns=scale)


def coefficient_scale(regression: Regression) -> str:
    """What the coefficients are linear in."""
    link = regression.solution.prior.domain.link.name
    return {"identity": "θ", "reliability": "-log(1 - reliability)"}.get(link, f"{link} θ")


def listed_coefficients(regression: Regression, level: float = 0.95) -> Iterator[Coefficient]:
    reach, encoder, curve = _reach(regression, level), regression.encoder, regression.curve
    for part, formula, (centre, spread, _), linear in (
        ("location", encoder.location, regression.location_units, regression.location),
        ("log scale", encoder.scale, regression.scale_units, regression.log_scale),
    ):
        names = [*(formula.names if formula else []), *([f"log({curve.measure})"] if curve else [])]
        at_zero = np.append(1.0, -centre / spread)
        values = [at_zero @ linear.coefficients + linear.shares @ linear.effects]
        errors = [np.sqrt(linear.pooled_variance(at_zero))]
        values.extend(linear.coefficients[1:] / spread)
        errors.extend(np.sqrt(np.diag(linear.covariance))[1:] / spread)
        for name, value, se in zip(["Intercept", *names], values, errors, strict=False):
            yield Coefficient(part, name, value, se, value - reach * se, value + reach * se)


def given(
    fit: Fitted,
    covariates: Any = None,
    *,
    group: Any = None,
    se: ArrayLike | None = None,
    size: ArrayLike | None = None,
) -> Fitted:
    """A fit whose G is that of persons with the given covariates, group or standard error."""
    regression = _regression(fit)
    encoder = regression.encoder
    for measure, values in ("se", se), ("size", size):
        if values is not None and not (regression.curve and regression.curve.measure == measure):
            raise InputError(
                f"This prior does not depend on {measure}. See precision_dependence=True."
            )
    precision = size if se is None else se
    whole_group = covariates is None and precision is None
    if whole_group:
        if group is None:
            raise InputError("Give covariates, group= or se=. For everybody, use fit.prior.")
        members = _groups(regression)[_group_code(regression, group)]
    else:
        if covariates is not None and not encoder.reads and encoder.group_column is None:
            raise InputError("This prior has no covariates. Give group= or se= by name.")
        columns = {} if covariates is None else columns_of(covariates)
        described: list[Any] = [group, precision, *columns.values()]
        count = max(map(np.size, described))
        if not count or any(np.size(v) == 0 for v in columns.values()):
            raise InputError("The covariates have no rows. Give one or more.")
        predictors = encoder.predictors(columns or None, group, np.ones(count, bool), None)
        members = Members(
            *regression.designs(predictors, _read_se(precision, count)), np.ones(count)
        )
    solution = regression.solution_for(members, sampled=whole_group)
    note = "This G is conditional: it is that of the persons who were described to given()."
    return replace(fit, solution=solution, regression=None, notes=(note,), source=SAVED)


def conditional(
    fit: Fitted,
    covariates: Any = None,
    *,
    group: Any = None,
    se: ArrayLike | None = None,
    size: ArrayLike | None = None,
) -> Distribution:
    """The prior of persons with the given covariates, group or standard error."""
    return given(fit, covariates, group=group, se=se, size=size).prior


def group_summary(fit: Fitted, cut: ArrayLike = (), level: float = 0.95) -> "pd.DataFrame":
    """Each group's mean and SD of true values, and its share above each `cut`, with intervals."""
    regression, cuts = _regression(fit), _read_cuts(cut)
    tail = tail_of(level)
    rows = []
    for estimate, draws in group_measures(regression, cuts):
        ends = np.quantile(draws, [tail, 1 - tail], axis=1)
        low, high = np.minimum(ends[0], estimate), np.maximum(ends[1], estimate)
        rows.append(np.column_stack([estimate, draws.std(axis=1), low, high]))
    return _frame(rows, regression.encoder.levels, cuts)


def group_differences(
    fit: Fitted, cut: ArrayLike = (), *, reference: Any = None, level: float = 0.95
) -> "pd.DataFrame":
    """Each group less the `reference`, in true values' mean, SD and shares above a cut."""
    regression, cuts = _regression(fit), _read_cuts(cut)
    reach, levels = _reach(regression, level), regression.encoder.levels
    base = 0 if reference is None else _group_code(regression, reference)
    measures = list(group_measures(regression, cuts))
    if len(measures) < 2:
        raise InputError(f"There is only one group, {levels[0]!r}, so nothing to compare.")
    (base_estimate, base_draws), rows = measures.pop(base), []
    limit = np.append([np.inf, np.inf], np.ones(len(cuts)))
    for estimate, draws in measures:
        gap, se = estimate - base_estimate, (draws - base_draws).std(axis=1)
        ends = np.clip([gap - reach * se, gap + reach * se], -limit, limit)
        rows.append(np.column_stack([gap, se, *ends]))
    frame = _frame(rows, levels[:base] + levels[base + 1 :], cuts)
    frame.insert(0, "reference", levels[base])
    return frame


def group_measures(regression: Regression, cuts: Array) -> Iterator[tuple[Array, Array]]:
    """For each group, its mean, SD and shares: the estimates, and draws (measures, draws)."""
    prior, generator = regression.solution.prior, np.random.default_rng(1)
    domain = regression.solution.draws.domain
    for members in _groups(regression):
        strata = regression.strata(members, STRATA_PER_GROUP)
        estimate = regression.mixture(strata).summary(prior.domain, prior.mass[None], cuts)
        draws = regression.mixtures(strata, generator).summary(domain, regression.shapes, cuts)
        yield estimate[:, 0], draws


def _groups(regression: Regression) -> list[Members]:
    """The members of each group."""
    encoder, size = regression.encoder, len(regression.encoder.levels)
    if not size:
        raise InputError("This fit has no groups. Fit again with groups=.")
    predictors = Predictors.none(size)._replace(group=np.arange(size))
    if not encoder.reads and regression.curve is None:
        one_each = Members(*regression.designs(predictors, None), np.ones(size))
        return [one_each.take(np.array([group])) for group in range(size)]
    members = regression.members
    if members is None:
        raise InputError(
            "A group's G depends on its members' covariates or SEs, and a saved fit holds no "
            "person's data. Pass them, as in conditional(covariates, group=...), or fit again."
        )
    group = members.location.group
    assert group is not None
    sizes = np.bincount(group, minlength=size)
    if not sizes.all():
        raise InputError(
            f"The group {encoder.levels[sizes.argmin()]!r} has no informative row, so its G is "
            "unknown. Leave its rows out."
        )
    order = np.argsort(group, kind="stable")
    return [members.take(rows) for rows in np.split(order, sizes.cumsum()[:-1])]


def _group_code(regression: Regression, group: Any) -> int:
    if np.ndim(group):
        raise InputError("Give one group's label.")
    codes = regression.encoder.group_codes([group], CovariateTable({}, np.ones(1, bool)))
    assert codes is not None
    return int(codes[0])


def _regression(fit: Fitted) -> Regression:
    if fit.regression is None:
        raise InputError(
            "This fit has one prior for everybody. Fit again with location=, scale=, groups= or "
            "precision_dependence=True."
        )
    return fit.regression


def _reach(regression: Regression, level: float) -> float:
    return float(stdtrit(regression.df, (1 + read_level(level)) / 2))


def _read_se(se: ArrayLike | None, size: int) -> Array | None:
    if se is None:
        return None
    columns = read_columns(se=se, covariates=np.zeros(size))
    refuse_negative_se(columns)
    columns.refuse("se", np.isnan(columns["se"]), "is missing", "Give a standard error.")
    return columns["se"]


def _read_cuts(cut: ArrayLike) -> Array:
    cuts = as_numbers(cut, "cut").ravel()
    if np.isnan(cuts).any():
        raise InputError("cut is missing. Give a number on the scale of the true values.")
    return cuts


def _frame(rows: list[Array], levels: list[str], cuts: Array) -> "pd.DataFrame":
    import pandas as pd

    measures = ["mean", "sd", *(f"share above {cut:g}" for cut in cuts)]
    index = pd.MultiIndex.from_product([levels, measures], names=["group", "measure"])
    return pd.DataFrame(np.vstack(rows), index, ["estimate", "se", "low", "high"])
