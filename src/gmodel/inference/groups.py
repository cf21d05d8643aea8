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
from gmodel.regression.covariates import Table, columns_of
from gmodel.regression.location_scale import Regression
from gmodel.regression.population import Members
from gmodel.regression.request import Predictors

if TYPE_CHECKING:
    import pandas as pd

    from gmodel.fitting import Fit

CELLS_PER_GROUP = 24


class Coefficient(NamedTuple):
    part: str
    term: str
    estimate: float
    se: float
    low: float
    high: float


def coefficients(fit: "Fit", level: float = 0.95) -> "pd.DataFrame":
    """The coefficients of the mean of θ ("location") and of the log of its SD ("log scale").

    They are on the working scale, such as the logit of a proportion. With groups, the intercept is
    that of an average group. The term "log(se)" is the average slope of a smooth curve.

    Returns
    -------
    pandas.DataFrame
        `estimate`, `se`, `low` and `high`, indexed by part and term.
    """
    import pandas as pd

    rows = list(listed_coefficients(_regression(fit), level))
    return pd.DataFrame(rows).set_index(["part", "term"])


def listed_coefficients(regression: Regression, level: float = 0.95) -> Iterator[Coefficient]:
    reach, recipe = _reach(regression, level), regression.recipe
    for part, formula, (centre, spread), linear in (
        ("location", recipe.location, regression.location_units, regression.location),
        ("log scale", recipe.scale, regression.scale_units, regression.log_scale),
    ):
        names = [*(formula.names if formula else []), *["log(se)"] * bool(regression.curve)]
        at_zero = np.append(1.0, -centre / spread)
        values = [at_zero @ linear.coefficients + linear.shares @ linear.effects]
        errors = [np.sqrt(linear.pooled_variance(at_zero))]
        values.extend(linear.coefficients[1:] / spread)
        errors.extend(np.sqrt(np.diag(linear.covariance))[1:] / spread)
        for name, value, se in zip(["Intercept", *names], values, errors, strict=False):
            yield Coefficient(part, name, value, se, value - reach * se, value + reach * se)


def given(
    fit: "Fit", covariates: Any = None, *, group: Any = None, se: ArrayLike | None = None
) -> "Fit":
    """A fit whose G is that of persons with the given covariates, group or standard error.

    Use it for intervals, as in `fit.given(group="b").infer(lambda g: g.sf(0))`. The arguments are
    those of `conditional`.
    """
    regression = _regression(fit)
    recipe = regression.recipe
    if covariates is None and se is None:
        if group is None:
            raise InputError("Give covariates, group= or se=. For everybody, use fit.prior.")
        members = _groups(regression)[_group_code(regression, group)]
    else:
        if se is not None and regression.curve is None:
            raise InputError("This prior does not depend on se. See precision_dependence=True.")
        if covariates is not None and not recipe.reads and recipe.group_column is None:
            raise InputError("This prior has no covariates. Give group= or se= by name.")
        columns = {} if covariates is None else columns_of(covariates)
        described: list[Any] = [group, se, *columns.values()]
        size = max(map(np.size, described))
        if not size or any(np.size(v) == 0 for v in columns.values()):
            raise InputError("The covariates have no rows. Give one or more.")
        predictors = recipe.predictors(columns or None, group, np.ones(size, bool), None)
        members = Members(*regression.designs(predictors, _read_se(se, size)), np.ones(size))
    solution = regression.solution_for(members, sampled=covariates is None and se is None)
    note = "This G is conditional: it is that of the persons who were described to given()."
    return replace(fit, solution=solution, regression=None, data_notes=(note,), _origin=None)


def conditional(
    fit: "Fit", covariates: Any = None, *, group: Any = None, se: ArrayLike | None = None
) -> Distribution:
    """The prior of persons with the given covariates, group or standard error.

    Parameters
    ----------
    covariates : dict or table, optional
        One value of each covariate, as in `{"age": 12}`. Several rows give their mixture.
    group : label, optional
        Alone, it gives G among the members of that group, with their own covariates and SEs.
    se : float, optional
        For a prior that depends on precision. By default, an average one.
    """
    return given(fit, covariates, group=group, se=se).prior


def group_summary(fit: "Fit", cut: ArrayLike = (), level: float = 0.95) -> "pd.DataFrame":
    """Each group's mean and SD of true values, and its share above each `cut`, with intervals.

    Returns
    -------
    pandas.DataFrame
        `estimate`, `se`, `low` and `high`, indexed by group and measure.
    """
    regression, cuts = _regression(fit), _read_cuts(cut)
    tail = tail_of(level)
    rows = []
    for estimate, draws in group_measures(regression, cuts):
        ends = np.quantile(draws, [tail, 1 - tail], axis=1)
        low, high = np.minimum(ends[0], estimate), np.maximum(ends[1], estimate)
        rows.append(np.column_stack([estimate, draws.std(axis=1), low, high]))
    return _frame(rows, regression.recipe.levels, cuts)


def group_differences(
    fit: "Fit", cut: ArrayLike = (), *, reference: Any = None, level: float = 0.95
) -> "pd.DataFrame":
    """Each group less the `reference`, in the mean and SD of true values and in shares above a cut.

    Groups are compared as they are, each with its own covariates. For differences at equal
    covariates, put the group in the formula and read `coefficients`.

    Parameters
    ----------
    cut : float or array_like, optional
    reference : label, optional
        By default the first group.
    level : float

    Returns
    -------
    pandas.DataFrame
        `estimate`, `se`, `low` and `high`, indexed by group and measure.
    """
    regression, cuts = _regression(fit), _read_cuts(cut)
    reach, levels = _reach(regression, level), regression.recipe.levels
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
        cells = regression.cells(members, CELLS_PER_GROUP)
        estimate = regression.mixture(cells).summary(prior.domain, prior.mass[None], cuts)
        draws = regression.mixtures(cells, generator).summary(domain, regression.shapes, cuts)
        yield estimate[:, 0], draws


def _groups(regression: Regression) -> list[Members]:
    """The members of each group."""
    recipe, size = regression.recipe, len(regression.recipe.levels)
    if not size:
        raise InputError("This fit has no groups. Fit again with groups=.")
    predictors = Predictors.none(size)._replace(group=np.arange(size))
    if not recipe.reads and regression.curve is None:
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
            f"The group {recipe.levels[sizes.argmin()]!r} has no informative row, so its G is "
            "unknown. Leave its rows out."
        )
    order = np.argsort(group, kind="stable")
    return [members.take(rows) for rows in np.split(order, sizes.cumsum()[:-1])]


def _group_code(regression: Regression, group: Any) -> int:
    if np.ndim(group):
        raise InputError("Give one group's label.")
    codes = regression.recipe.group_codes([group], Table({}, np.ones(1, bool)))
    assert codes is not None
    return int(codes[0])


def _regression(fit: "Fit") -> Regression:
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
