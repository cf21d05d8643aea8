"""fit() and Fit: where data, a prior family and the results meet."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array, Seed
from gmodel.checks import levels, predictive, sensitivity
from gmodel.checks import score_reliability as reliabilities
from gmodel.data.base import Data, Sample
from gmodel.data.columns import read_grid, read_weights, refuse_path
from gmodel.data.compression import without_exact_rows
from gmodel.data.tied import plain_estimates
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.inference import bands, bootstrap, bounds, functionals, sampling
from gmodel.inference import groups as results
from gmodel.partitions import is_partitioned
from gmodel.priors.base import Family, Solution
from gmodel.priors.mcmc import diagnostics
from gmodel.priors.spline.family import Spline
from gmodel.regression import stages
from gmodel.regression.location_scale import Regression
from gmodel.regression.request import Request, read_request
from gmodel.scoring import complete_rows, posterior, simulate_true
from gmodel.summary import summarise
from gmodel.survey import draws as survey

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from gmodel.report.page import Report


def fit(
    data: Data | ArrayLike | None = None,
    se: ArrayLike | None = None,
    *,
    estimate: ArrayLike | None = None,
    prior: Family | None = None,
    grid: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    location: Any = None,
    scale: Any = None,
    covariates: Any = None,
    groups: Any = None,
    precision_dependence: bool | None = None,
    ridge: bool | float | None = None,
    tikhonov: ArrayLike | None = None,
    sampling_weights: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    replicate_weights: ArrayLike | None = None,
    replicate_scale: ArrayLike | None = None,
    rng: Seed = None,
) -> "Fit":
    """Estimate G, the distribution of true values, from noisy observations of them.

    The prior may depend on what is known of each person, z: θ = location(z) + scale(z) · u, where
    u has one distribution of the chosen family. `Fit.prior` is then G in the whole population.

    Parameters
    ----------
    data : array_like or Data
        The estimates, or any kind of data such as `Binomial(successes, trials)`.
    se : array_like or float
        The standard errors, when `data` are bare estimates.
    estimate : array_like, optional
        The estimates by name, in place of `data`: `fit(estimate=x, se=s)`.
    prior : Family, optional
        The family that G is chosen from. The default, `Spline()`, needs no tuning.
    grid : array_like, optional
        Values of θ that carry G and bound it. By default the grid follows the data. With
        covariates or groups it carries the prior of an average person, and moves with the others'.
    weights : array_like, optional
        Frequency weights: a weight of 3 is the same as three such rows.
    location, scale : str or table, optional
        What the mean of θ, and the log of its SD, are linear in: a formula such as
        `"~ age + C(school)"`, or a table of which every column is used.
    covariates : table, optional
        The columns that the formulas name.
    groups : array_like or str, optional
        Each row's group, or its column in `covariates`. Each group gets a mean and an SD of its
        own, pooled towards the others' as far as the data suggest.
    precision_dependence : bool, optional
        Whether location and scale are smooth functions of log se. By default they are if the
        evidence is clear, for `Estimates` under the default prior and grid.
    ridge : bool or float, optional
        λ in a penalty λ · β' T β / 2 on the location's coefficients; True lets the data choose it.
    tikhonov : array_like, optional
        T. By default it holds the columns' variances, as in a ridge on standardised columns.
    sampling_weights : array_like, optional
        Inverse chances of selection. Rescaling them changes nothing.
    clusters, strata : array_like, optional
        Each row's primary sampling unit and stratum, which the intervals then reflect.
    replicate_weights, replicate_scale : array_like, optional
        One column of sampling weights per replicate, and the multiplier of its squared deviation.
    rng : int or Generator, optional
        For a family that is fitted by random sampling.

    Examples
    --------
    >>> import gmodel as gm
    >>> schools = gm.datasets.eight_schools()
    >>> fit = gm.fit(schools["estimate"], schools["se"])
    >>> fit.posterior().to_frame().shape
    (8, 4)
    """
    data = _one_of(data, estimate)
    if is_partitioned(data, se, weights):
        options = dict(locals())  # the arguments, as nothing else is bound yet
        del options["estimate"]
        from gmodel.partitions.lazy import fit_partitioned

        return fit_partitioned(**options)
    rows, signs = _as_data(data, se, weights)
    family, points = read_model(rows, prior, grid, rng)
    counts = read_weights(weights, len(rows), rows.index)
    design = survey.read_design(
        rows, counts, sampling_weights, clusters, strata, replicate_weights, replicate_scale
    )
    complete = complete_rows(rows, counts if design is None else design.weights)
    request = read_request(
        complete,
        rows.index,
        location=location,
        scale=scale,
        covariates=covariates,
        groups=groups,
        precision=precision_dependence,
        ridge=ridge,
        tikhonov=tikhonov,
    )
    request = stages.settled(request, rows, family, points)
    if request.predictors is not None and grid is None:
        points = None  # the data's own grid is one of θ, not of u
    unprepared = Sample(rows, counts)
    origin = Origin(rows, counts, complete, family, points, unprepared, design, request)
    return _fit_rows(origin, signs)


def fit_sample(
    sample: Sample,
    *,
    family: Family,
    grid: Array | None,
    precision: bool | None,
    calibration: Mapping[str, Any],
    census: "RowCounts",
    notes: tuple[str, ...],
) -> "Fit":
    """The fit to informative rows that were compressed elsewhere, as when they come in parts."""
    stages.require_rows(sample.weights)
    request = stages.settled(Request(precision=precision), sample.data, family, grid)
    stage = stages.by_precision(without_exact_rows(sample), request, family)
    shape = family.solve(stage.sample, grid)
    bare = Fit(shape, type(sample.data), calibration, repr(family), census, (*notes, *stage.notes))
    return replace(bare, regression=stage.regression).with_shape(stage.exact(shape))


def read_model(
    data: Data, prior: Family | None, grid: ArrayLike | None, rng: Seed = None
) -> tuple[Family, Array | None]:
    """The family and the grid, checked against the data."""
    family: Any = Spline() if prior is None else prior
    if not isinstance(family, Family):
        raise InputError(
            "prior must be a family to fit, such as Spline() or Efron(df=5). "
            "To use a prior that you already have, call score(data, prior)."
        )
    if rng is not None and hasattr(family, "rng"):
        family = replace(family, rng=rng)  # type: ignore[type-var]
    if grid is None:
        return family, data.grid
    points, link = read_grid(grid), data.link
    low, high = (link.low, link.high) if data.grid is None else data.grid[[0, -1]]
    if points[0] < low or points[-1] > high:
        raise InputError(f"grid must lie from {low:g} to {high:g} for these data. Narrow it.")
    return family, points


def _fit_rows(origin: "Origin", signs: tuple[str, ...] = ()) -> "Fit":
    """Fit what `origin` describes, and put the prepared rows in it."""
    rows, family, grid, design = origin.data, origin.family, origin.grid, origin.design
    stage = stages.first_stage(rows, origin.weights, origin.request, family, design)
    shape, regression = stage.exact(family.solve(stage.sample, grid)), stage.regression
    if design is not None:
        seen = regression.standardised(rows, origin.request.predictors) if regression else rows
        shape = survey.adjust(shape, design, seen, family, stage.sample, grid)
    # A refit keeps what the data decided here.
    request = replace(origin.request, precision=bool(regression and regression.curve))
    origin = replace(origin, sample=stage.sample, request=request)
    census = RowCounts(
        len(rows), float(origin.counts[origin.complete].sum()), int((~origin.complete).sum())
    )
    notes = (*signs, *rows.notes(), *stage.notes)
    bare = Fit(
        shape, type(rows), rows.calibration(), repr(family), census, notes, origin, regression
    )
    return bare.with_shape(shape)


def _one_of(data: Data | ArrayLike | None, estimate: ArrayLike | None) -> Data | ArrayLike:
    if estimate is None and data is not None:
        return data
    if data is None and estimate is not None:
        return estimate
    raise InputError("Give the data once, as in fit(estimate, se) or fit(Binomial(hits, trials)).")


def _as_data(
    data: Data | ArrayLike, se: ArrayLike | None, weights: ArrayLike | None
) -> tuple[Data, tuple[str, ...]]:
    """The rows, and any signs that bare estimates are not what they are taken for."""
    if isinstance(data, Data):
        if se is not None:
            raise InputError(f"{type(data).__name__} needs no se. Pass a family as prior=.")
        return data, ()
    refuse_path(data, "estimate")
    if se is None:
        raise InputError("Give the standard errors too, as in fit(estimate, se).")
    return plain_estimates(data, se, weights)


@dataclass(frozen=True)
class RowCounts:
    """How many rows were given, how many persons the complete ones stand for, how many are not."""

    rows: int
    persons: float
    missing: int


@dataclass(frozen=True)
class Origin:
    """What a fit was made from. None of it is saved."""

    data: Data
    counts: Array
    complete: Array
    family: Family
    grid: Array | None
    #: The informative rows as the family saw them: compressed, if they were many, and
    #: observations of u if there is a regression.
    sample: Sample
    design: survey.Design | None = None
    request: Request = field(default_factory=Request)

    @property
    def weights(self) -> Array:
        """Each row's weight in the fit: its count, times any sampling weight."""
        return self.counts if self.design is None else self.design.weights


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted G with its uncertainty. Print it for a summary."""

    solution: Solution
    kind: type[Data]
    calibration: Mapping[str, Any]
    method: str
    census: RowCounts
    data_notes: tuple[str, ...] = ()
    _origin: Origin | None = None
    #: How the prior depends on covariates, groups or precision; None if it is one for everybody.
    regression: Regression | None = None

    @property
    def prior(self) -> Distribution:
        """G, the estimated distribution of true values."""
        return self.solution.prior

    @property
    def draws(self) -> Draws:
        """Weighted draws of G that express its uncertainty."""
        return self.solution.draws

    @property
    def log_likelihood(self) -> float:
        """The marginal log-likelihood of the fitted rows under `prior`."""
        return self.solution.log_likelihood

    @property
    def details(self) -> Mapping[str, Any]:
        """Numbers particular to the prior family, such as the chosen penalty."""
        return MappingProxyType(dict(self.solution.details))

    @property
    def has_rows(self) -> bool:
        """Whether the fitted rows are at hand. They are not after `load`."""
        return self._origin is not None

    @property
    def origin(self) -> Origin:
        """The rows and settings that were fitted."""
        if self._origin is None:
            raise InputError(
                "This needs the original rows, and a saved fit holds no person's data. To score "
                "persons, pass them: fit.posterior(estimate, se). Otherwise fit the data again."
            )
        return self._origin

    @property
    def shape_solution(self) -> Solution:
        """What the family found for `origin.sample`: G for u if there is a regression."""
        return self.solution if self.regression is None else self.regression.solution

    def with_shape(self, solution: Solution) -> "Fit":
        """This fit with another `shape_solution`."""
        if self.regression is None:
            return replace(self, solution=solution)
        regression = replace(self.regression, solution=solution)
        return replace(self, solution=regression.marginal(), regression=regression)

    def refit(
        self,
        data: Data | None = None,
        *,
        counts: ArrayLike | None = None,
        family: Family | None = None,
    ) -> "Fit":
        """The same model fitted again, with whatever is given in place of the original.

        Parameters
        ----------
        data : Data, optional
            Other observations of the same rows, which keep their covariates and groups.
        counts : array_like, optional
            Other frequency weights. They replace any sampling design. A row of weight 0 is left
            out, and still gets a posterior.
        family : Family, optional
        """
        origin = self.origin
        rows = origin.data if data is None else data
        if len(rows) != len(origin.data):
            raise InputError(f"refit needs the same {len(origin.data):,} rows. Call fit instead.")
        if counts is not None:
            counts = read_weights(counts, len(rows), rows.index)
            origin = replace(origin, counts=counts, design=None)
        complete = origin.complete & ~rows.missing() & ~np.isnan(origin.counts)
        counts = origin.counts if complete.all() else np.where(complete, origin.counts, np.nan)
        family = family or origin.family
        request = stages.settled(origin.request, rows, family, origin.grid)
        changes = {"counts": counts, "complete": complete, "family": family, "request": request}
        return _fit_rows(replace(origin, data=rows, **changes))  # type: ignore[arg-type]

    posterior = posterior
    simulate_true = simulate_true
    infer = functionals.infer
    band = bands.band
    bootstrap = bootstrap.bootstrap
    bounds = bounds.bounds
    sample = sampling.sample
    chains = diagnostics.chains
    levels = levels.levels
    reliability = reliabilities.reliability
    predictive_check = predictive.predictive_check
    sensitivity = sensitivity.sensitivity
    coefficients = results.coefficients
    conditional = results.conditional
    given = results.given
    group_summary = results.group_summary
    group_differences = results.group_differences

    def table(self) -> "pd.DataFrame":
        """G at each grid point: theta, its mass g, the cumulative G, their SEs, and g's bias."""
        return functionals.table(self.solution)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write G and its uncertainty as JSON, for `load`. No person's data is written."""
        from gmodel.io.saved import save

        save(self, path)

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """G with its band over the observed histogram. The options are those of `plots.prior`."""
        from gmodel.plots import prior

        return prior(self, ax=ax, **options)

    def report(self, path: str | os.PathLike[str] | None = None, **options: Any) -> "Report":
        """One web page of findings, plots, checks and settings, with no person's row or id.

        The options, such as `title=` and `persons=True`, are those of `gmodel.report.page.report`.
        """
        from gmodel.report.page import report

        return report(self, path, **options)

    def __repr__(self) -> str:
        return summarise(self).text()

    def _repr_html_(self) -> str:
        return summarise(self).html()
