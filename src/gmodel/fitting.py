"""The entry points: from users' arguments to a `Model` and its `Rows`, and back to a `Fit`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from gmodel import scoring
from gmodel.arguments import read_data, read_model
from gmodel.arrays import Seed
from gmodel.checks.reliability_summary import (
    THRESHOLDS,
    ReliabilitySummary,
    summarise_reliabilities,
)
from gmodel.data.base import Data
from gmodel.data.columns import read_weights
from gmodel.data.missing import complete_rows
from gmodel.data.reliability import ReliabilityData
from gmodel.errors import InputError
from gmodel.facade import Fit
from gmodel.joint import arguments as joint_arguments
from gmodel.joint import model as joint_model
from gmodel.joint_facade import JointFit
from gmodel.model import Fitted, behind
from gmodel.partitions import is_partitioned
from gmodel.posterior.posterior import Posterior
from gmodel.priors.base import Family
from gmodel.regression.spec import read_regression
from gmodel.rows import Rows
from gmodel.survey.design import read_design

if TYPE_CHECKING:
    import pandas as pd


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
) -> Fit:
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
        The columns that the formulas name. A missing value widens that row's prior.
    groups : array_like or str, optional
        Each row's group, or its column in `covariates`. Each group gets a mean and an SD of its
        own, pooled towards the others' as far as the data suggest.
    precision_dependence : bool, optional
        Whether location and scale are smooth functions of each row's SE or, for counts and alphas,
        of its trials, exposure or n. If this is left out, the default prior models a clear
        dependence on such a size, and asks about one on the SEs.
    ridge : bool or float, optional
        λ in a penalty λ · β' T β / 2 on the location's coefficients; True lets the data choose it,
        as they do by default with over 200 columns.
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

    Returns
    -------
    Fit
        Print it for a summary. `prior` is G, and `posterior()` scores the persons.

    Examples
    --------
    >>> import gmodel as gm
    >>> schools = gm.datasets.eight_schools()
    >>> fit = gm.fit(schools["estimate"], schools["se"])
    >>> fit.posterior().to_frame().shape
    (8, 4)
    """
    if (data is None) == (estimate is None):
        raise InputError(
            "Give the data once, as in fit(estimate, se) or fit(Binomial(hits, trials))."
        )
    given: Any = estimate if data is None else data
    of_model: dict[str, Any] = {
        "prior": prior,
        "grid": grid,
        "precision_dependence": precision_dependence,
        "rng": rng,
    }
    of_regression: dict[str, Any] = {
        "location": location,
        "scale": scale,
        "covariates": covariates,
        "groups": groups,
        "ridge": ridge,
        "tikhonov": tikhonov,
    }
    of_design: dict[str, Any] = {
        "sampling_weights": sampling_weights,
        "clusters": clusters,
        "strata": strata,
        "replicate_weights": replicate_weights,
        "replicate_scale": replicate_scale,
    }
    if is_partitioned(given, se, weights):
        from gmodel.partitions.lazy import fit_partitioned

        return Fit(*fit_partitioned(given, se, weights, of_model, of_regression, of_design))

    observed = read_data(given, se)
    model = read_model(observed, **of_model)
    counts = read_weights(weights, len(observed), observed.index)
    design = read_design(observed, counts, **of_design)
    persons = counts if design is None else design.weights
    complete = complete_rows(observed, persons)
    regression, predictors = read_regression(
        complete, observed.index, weights=persons, **of_regression
    )
    rows = Rows(observed, counts, complete, design, predictors)
    return Fit(replace(model, regression=regression).estimate(rows))


def fit_joint(
    data: Mapping[Any, Data] | ArrayLike,
    se: ArrayLike | None = None,
    *,
    cov: ArrayLike | None = None,
    prior: Family | None = None,
    weights: ArrayLike | None = None,
    sampling_weights: ArrayLike | None = None,
    precision_dependence: bool | None = None,
) -> JointFit:
    """Estimate the joint distribution of 2 to 10 true values per person.

    Each person's values are then scored together, so that each borrows from the others.

    Parameters
    ----------
    data : array_like of shape (n, d), or dict of Data
        Estimates, with a column for each value and NaN where one is missing. Or a kind of data
        for each value, such as `{"algebra": Responses(answers, items), "fluency": Binomial(k, n)}`,
        with the same persons in the same order.
    se : array_like, optional
        The standard errors of bare estimates: shape (n, d), one for each column, or one for all.
    cov : array_like, optional
        In place of `se`, the errors' covariances, shape (n, d, d) or (d, d). Scores that share
        items need it.
    prior : Gaussian, optional
        `Gaussian()` makes G normal on the working scales, which gives augmented subscores. By
        default G is an average of a normal, two normal mixtures and a Gaussian copula.
    weights, sampling_weights : array_like, optional
        Frequency weights, and inverse chances of selection, as for `fit`.
    precision_dependence : False, optional
        Takes the SEs as known even if they are clearly related to the estimates.

    Returns
    -------
    JointFit
        Print it for a summary. `prior` is G, and `posterior()` scores the persons.

    Examples
    --------
    >>> import numpy as np
    >>> import gmodel as gm
    >>> rng = np.random.default_rng(0)
    >>> theta = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 5000)
    >>> fit = gm.fit_joint(rng.normal(theta, 0.6), 0.6)
    >>> fit.prior.corr().round(1)
    array([[1. , 0.8],
           [0.8, 1. ]])
    >>> fit.posterior().mean().shape
    (5000, 2)
    """
    flexible = joint_arguments.is_flexible(prior)
    battery = joint_arguments.read_battery(data, se, cov)
    rows = joint_arguments.read_rows(battery, weights, sampling_weights)
    joint_arguments.refuse_too_few(rows)
    notes = joint_arguments.notes_on_data(rows, flexible, precision_dependence)
    return JointFit(joint_model.estimate(rows, flexible, notes))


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

    Returns
    -------
    Posterior
        One for each row, in input order.

    Examples
    --------
    >>> import gmodel as gm
    >>> from scipy import stats
    >>> gm.score(gm.Estimates([2.0], se=1), stats.norm(0, 1)).mean().round(6)
    array([1.])
    """
    prior = prior.prior if isinstance(prior, Fit) else prior
    if is_partitioned(data):
        from gmodel.partitions.lazy import LazyPosterior

        return LazyPosterior.under_prior(data, prior, weights)  # type: ignore[return-value]
    if not isinstance(data, Data):
        raise InputError(
            "score takes data and a prior, as in score(Estimates(estimate, se), prior)."
        )
    return scoring.score(data, prior, weights)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a fit that `save` wrote. It scores persons as the original did.

    Parameters
    ----------
    path : path
        The JSON file.

    Returns
    -------
    Fit or JointFit
        It holds no rows, so it scores new persons only.
    """
    from gmodel.io import document, joint, saved

    fitted = document.read(path, saved.FORMAT, joint.FORMAT)
    return Fit(fitted) if isinstance(fitted, Fitted) else JointFit(fitted)


def compare(
    data: Data | ArrayLike,
    se: ArrayLike | None = None,
    *,
    priors: Sequence[Family] | Mapping[str, Family] | None = None,
    cuts: ArrayLike | None = None,
    folds: int = 5,
    grid: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    precision_dependence: bool | None = None,
    rng: Seed = 0,
) -> pd.DataFrame:
    """Fit several prior families, and tabulate how well each predicts and what it says of G.

    Parameters
    ----------
    data : Data or array_like
        As for `fit`.
    se : array_like, optional
        As for `fit`.
    priors : list or dict of Family, optional
        By default Spline, Efron, NPMLE and Gaussian. A dict's keys name the rows.
    cuts : (low, high), optional
        Where the tails begin. By default, near the 5th and 95th percentiles of the first G.
    folds : int
        For cross-validation. With fewer persons than this, each is left out in turn.
    grid : array_like, optional
        As for `fit`.
    weights : array_like, optional
        As for `fit`. The persons of a weighted row are dealt into the folds one by one.
    precision_dependence : bool, optional
        As for `fit`. It is settled once, as under the default prior, and holds for every family.
    rng : int or Generator
        Deals the folds. The default gives the same ones every time, in any order of the rows.

    Returns
    -------
    DataFrame
        A row per family, in the given order. `cv_log_likelihood` sums the held-out persons' log
        marginal likelihoods, and higher is better. `difference` is its distance from the best, with
        the standard error `difference_se`. Then, from the fit to all rows: `log_likelihood`, G's
        `mean` and `sd`, its `share_below` the `low_cut` and its `share_above` the `high_cut`.
    """
    from gmodel.checks import comparison

    observed = read_data(data, se)
    counts = read_weights(weights, len(observed), observed.index)
    rows = Rows(observed, counts, complete_rows(observed, counts))
    model = read_model(observed, grid=grid, precision_dependence=precision_dependence)
    return comparison.compare(model, rows, priors, cuts, folds, rng)


def reliability_summary(
    data: ReliabilityData | Fit,
    *,
    thresholds: ArrayLike = THRESHOLDS,
    level: float = 0.95,
    clusters: ArrayLike | None = None,
    **options: Any,
) -> ReliabilitySummary:
    """The distribution of true reliabilities, how many fall short, and each study's own value.

    Parameters
    ----------
    data : Alphas, Reliabilities, Correlations, IntraclassCorrelations, or a Fit of one
        The estimates.
    thresholds : array_like
        Reliabilities to compare with. A value equal to a threshold meets it.
    level : float
        The coverage of every interval.
    clusters : array_like, optional
        Each row's study, if some studies gave several estimates. The intervals then allow for it.
    **options
        Passed to `fit`, such as `prior=` or `weights=`.

    Returns
    -------
    ReliabilitySummary
        Print it for a report. `studies()` has each study's results.

    Examples
    --------
    >>> import gmodel as gm
    >>> studies = gm.datasets.depression_alphas()
    >>> summary = gm.reliability_summary(gm.Alphas(studies["alpha"], studies["n"], 20))
    >>> summary.observed_below.round(2).tolist()
    [0.0, 0.0, 0.33]
    """
    options = options if clusters is None else {**options, "clusters": clusters}
    if isinstance(data, ReliabilityData):
        return summarise_reliabilities(fit(data, **options), thresholds, level)
    if not (isinstance(data, Fit) and issubclass(behind(data).kind, ReliabilityData)):
        raise InputError(
            "Give Alphas(alpha, n, n_items), Reliabilities(estimate, se), Correlations(r, n), "
            "IntraclassCorrelations(icc, n, raters), or a fit of one. For "
            "the reliability of a set of scores, call fit.reliability()."
        )
    if options:
        raise InputError(f"These data are already fitted. Give {', '.join(options)} to fit().")
    return summarise_reliabilities(data, thresholds, level)
