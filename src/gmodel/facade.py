"""`Fit`, as users hold it: the public methods of a `Fitted`, with their documentation."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from gmodel import scoring
from gmodel.arrays import Seed
from gmodel.checks import predictive, score_reliability
from gmodel.checks.classification import classification, classification_table
from gmodel.checks.levels import levels
from gmodel.checks.predictive import PredictiveCheck, Statistic
from gmodel.checks.sensitivity import Sensitivity, sensitivity
from gmodel.data.base import Data
from gmodel.data.columns import read_weights
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.inference import bands, functionals, groups, sampling
from gmodel.inference.bands import Band
from gmodel.inference.bootstrap import bootstrap
from gmodel.inference.bounds import Bounds, bounds
from gmodel.inference.functionals import Functional, Inference
from gmodel.inference.heterogeneity import Heterogeneity, heterogeneity, prediction
from gmodel.irt.items import Items
from gmodel.model import Fitted
from gmodel.partitions import is_partitioned
from gmodel.posterior.posterior import Posterior
from gmodel.priors.base import Family
from gmodel.priors.mcmc import chains as mcmc
from gmodel.priors.mcmc.diagnostics import Chains
from gmodel.regression.conditional import Regression
from gmodel.summary import summarise

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from gmodel.partitions.dask import Partitions
    from gmodel.report.page import Report


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted G with its uncertainty. Print it for a summary."""

    _fitted: Fitted
    _partitions: Partitions | None = None

    def __repr__(self) -> str:
        return summarise(self._fitted).text()

    def _repr_html_(self) -> str:
        return summarise(self._fitted).html()

    @property
    def prior(self) -> Distribution:
        """G, the estimated distribution of true values."""
        return self._fitted.prior

    @property
    def draws(self) -> Draws:
        """Weighted draws of G that express its uncertainty."""
        return self._fitted.draws

    @property
    def log_likelihood(self) -> float:
        """The marginal log-likelihood of the fitted rows under `prior`."""
        return self._fitted.log_likelihood

    @property
    def details(self) -> dict[str, Any]:
        """A copy of the numbers particular to the prior family, such as the chosen penalty."""
        return copy.deepcopy(dict(self._fitted.solution.details))

    @property
    def regression(self) -> Regression | None:
        """None if one prior serves everybody. Otherwise `ridge` is the strength of any ridge."""
        return self._fitted.regression

    def posterior(
        self,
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
        data : Data or array_like, optional
            New persons: any kind of data, or the first column of the fitted kind. Dask columns give
            a lazy posterior.
        *columns : array_like
            Their other columns, as in `fit.posterior(new_estimate, new_se)`.
        plug_in : bool, optional
            Whether to take G, and any coefficients, as known. By default their uncertainty is
            included, except under `Efron`, `NPMLE` and `Gaussian` without a hyperprior.
        weights : array_like, optional
            Frequency weights of the new persons, for results about the whole group.
        covariates, groups : optional
            Those of the new persons, if the prior depends on them.
        **named : array_like
            The new persons' columns by name, as in `fit.posterior(alpha=a, n=n, n_items=k)`.

        Returns
        -------
        Posterior
            One for each row, in input order.
        """
        fitted, is_new = self._fitted, data is not None or bool(named)
        if not is_new and any(given is not None for given in (weights, covariates, groups)):
            raise InputError("weights, covariates and groups describe new persons. Pass them too.")
        if is_partitioned(data, *columns, *named.values()) or (self._partitions and not is_new):
            from gmodel.partitions import lazy

            parts = (
                lazy.new_partitions(fitted, data, columns, named, weights, covariates, groups)
                if is_new
                else self._partitions
            )
            return lazy.LazyPosterior.under_fit(parts, fitted, plug_in, is_new)  # type: ignore[arg-type, return-value]
        if not is_new:
            return scoring.posterior(fitted, plug_in)
        rows = scoring.new_data(fitted, data, *columns, **named)
        return scoring.posterior_of_new(fitted, rows, plug_in, weights, covariates, groups)

    def table(self) -> pd.DataFrame:
        """G at each grid point: theta, its mass g, the cumulative G, their SEs, and g's bias."""
        return functionals.table(self._fitted.solution)

    def refit(
        self,
        data: Data | None = None,
        *,
        counts: ArrayLike | None = None,
        family: Family | None = None,
    ) -> Fit:
        """The same model fitted again, with whatever is given in place of the original.

        Parameters
        ----------
        data : Data, optional
            Other observations of the same rows, which keep their covariates and groups.
        counts : array_like, optional
            Other frequency weights. They replace any sampling design. A row of weight 0 is left
            out, and still gets a posterior.
        family : Family, optional
            Another prior family.

        Returns
        -------
        Fit
            A new fit; this one is unchanged.
        """
        fitted_data = self._fitted.rows.data
        rows = fitted_data if data is None else data
        if len(rows) != len(fitted_data):
            raise InputError(f"refit needs the same {len(fitted_data):,} rows. Call fit instead.")
        weights = None if counts is None else read_weights(counts, len(rows), rows.index)
        return Fit(self._fitted.refit(rows, weights, family))

    # Uncertainty in G

    def infer(self, functional: Functional, level: float = 0.95) -> Inference:
        """Estimate any functional of G, with its uncertainty.

        The estimate is `functional(fit.prior)`. The standard error and the interval are the SD and
        the quantiles of the functional over `fit.draws`, so an interval never leaves the range of
        possible values. It is extended to the estimate if it would miss it.

        Parameters
        ----------
        functional : callable
            Takes a distribution, and returns a number, an array, a dict of these or a pandas
            Series.
        level : float
            The coverage of each interval.

        Returns
        -------
        Inference
            Its `estimate`, `se`, `low` and `high` each have the form that the functional returns.

        Examples
        --------
        >>> import gmodel as gm
        >>> schools = gm.datasets.eight_schools()
        >>> fit = gm.fit(schools["estimate"], schools["se"])
        >>> fit.infer(lambda g: {"mean": g.mean(), "harmful": g.cdf(0)}).to_frame().index.tolist()
        ['mean', 'harmful']
        """
        return functionals.infer(self._fitted, functional, level)

    def band(
        self,
        curve: str = "cdf",
        *,
        at: ArrayLike | None = None,
        level: float = 0.95,
        simultaneous: bool = False,
    ) -> Band:
        """G's distribution function or density, with a band for it.

        Parameters
        ----------
        curve : {"cdf", "pdf"}
            The distribution function, or the density beside any atoms.
        at : array_like, optional
            Values of θ. By default they span all but a thousandth of G at each end.
        level : float
            The coverage of each interval.
        simultaneous : bool
            Whether `level` is the chance of covering the curve at all the points at once, and not
            at each point by itself.

        Returns
        -------
        Band
            The curve's `estimate`, `se`, `low` and `high` at each point.

        Examples
        --------
        >>> import gmodel as gm
        >>> schools = gm.datasets.eight_schools()
        >>> fit = gm.fit(schools["estimate"], schools["se"])
        >>> fit.band("cdf", at=[0, 10, 20], simultaneous=True).to_frame().shape
        (3, 4)
        """
        return bands.band(self._fitted, curve, at=at, level=level, simultaneous=simultaneous)

    def bootstrap(
        self,
        kind: str | None = None,
        replicates: int = 200,
        *,
        clusters: ArrayLike | None = None,
        rng: Seed = None,
        progress: bool | None = None,
    ) -> Fit:
        """The same fit, with bootstrap refits as its draws.

        `infer`, `band` and `table` of the result give percentile intervals and bootstrap standard
        errors, also after `save` and `load`. Each refit chooses its penalty afresh. With
        covariates, groups or precision dependence this concerns the marginal G alone: posteriors,
        coefficients and results by group keep their analytic uncertainty.

        Parameters
        ----------
        kind : {"person", "parametric", "cluster"}, optional
            Resample persons, simulate new data from the fitted G, or resample whole clusters within
            their strata. The default is by cluster if there are clusters, and otherwise by person.
        replicates : int
            How many refits.
        clusters : array_like, optional
            One label per row, if the fit was not given them.
        rng : int or numpy.random.Generator, optional
            A seed, or the source of randomness.
        progress : bool, optional
            Whether to show a progress bar. By default one is shown at a terminal.

        Returns
        -------
        Fit
            With the same `prior`, and the refits as `draws`.

        Raises
        ------
        ConvergenceError
            If more than 2% of the refits fail. Fewer are named in a warning and in the summary.

        Examples
        --------
        >>> import gmodel as gm
        >>> schools = gm.datasets.eight_schools()
        >>> fit = gm.fit(schools["estimate"], schools["se"])
        >>> len(fit.bootstrap("parametric", 10, rng=1).draws)
        10
        """
        return Fit(
            bootstrap(self._fitted, kind, replicates, clusters=clusters, rng=rng, progress=progress)
        )

    def bounds(
        self,
        *,
        below: ArrayLike | None = None,
        above: ArrayLike | None = None,
        posterior_mean: Data | None = None,
        level: float = 0.95,
    ) -> Bounds:
        """Bounds on a share of G or on a posterior mean that hold whatever G's shape.

        The chance that every bound ever taken from these data holds is at least `level`. The rows
        must be independent, with true values unrelated to their precision. Only `estimate` depends
        on the prior family, its grid or its constraints.

        Parameters
        ----------
        below, above : float or array_like, optional
            The target is the share of G at or below `below` and above `above`. Give either or both.
        posterior_mean : Data, optional
            In place of a share: rows whose posterior means are wanted, such as `Estimates([2], 1)`.
        level : float
            The least chance that all bounds hold.

        Returns
        -------
        Bounds
            Each target's `estimate`, `low` and `high`.

        Examples
        --------
        >>> import numpy as np, gmodel as gm
        >>> rng = np.random.default_rng(1)
        >>> fit = gm.fit(rng.normal(0, 1, 1000) + rng.normal(0, 0.5, 1000), 0.5)
        >>> found = fit.bounds(below=0)
        >>> bool(found.low < 0.5 < found.high)
        True
        """
        return bounds(
            self._fitted, below=below, above=above, posterior_mean=posterior_mean, level=level
        )

    def sample(
        self,
        *,
        rng: Seed = None,
        chains: int = mcmc.CHAINS,
        effective_draws: int = mcmc.EFFECTIVE_DRAWS,
        max_sweeps: int = mcmc.MAX_SWEEPS,
        progress: bool | None = None,
    ) -> Fit:
        """The same fit, with G's posterior sampled instead of approximated.

        log g = a quadratic + Σ bⱼ splineⱼ, with bⱼ ~ N(0, 1/λ) and a vague gamma prior on λ.

        The prior on the quadratic is about flat in the mean and the SD of a normal G. Only the
        spline is sampled: the point masses and named shapes that the default fit also weighs are
        left out. Covariates and sampling designs are allowed for just as they are in the default
        fit.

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
        return Fit(
            sampling.sample(
                self._fitted,
                rng=rng,
                chains=chains,
                effective_draws=effective_draws,
                max_sweeps=max_sweeps,
                progress=progress,
            )
        )

    def chains(self) -> Chains:
        """The Markov chains behind a sampled fit, with their diagnostics. Print it for a table."""
        return sampling.chains(self._fitted)

    # Studies

    def prediction(self, level: float = 0.95) -> tuple[float, float]:
        """The interval in which a new unit's true value lies, allowing for the uncertainty in G.

        With few rows it is wider than `prior.interval`, which takes G as known. If the prior
        depends on covariates, it is for a unit like the fitted ones; `given` chooses the unit.

        Parameters
        ----------
        level : float
            The coverage of each interval.

        Returns
        -------
        low, high : float
            The interval's ends.

        Examples
        --------
        >>> import gmodel as gm
        >>> schools = gm.datasets.eight_schools()
        >>> low, high = gm.fit(schools["estimate"], schools["se"]).prediction()
        >>> low < 0 < 15 < high
        True
        """
        return prediction(self._fitted, level)

    def heterogeneity(self, level: float = 0.95) -> Heterogeneity:
        """Cochran's Q with its p-value, I-squared, and the share of the variance that is noise.

        They are on the working scale, such as log ratios or Fisher's z, and for all rows together,
        whatever the covariates. I-squared comes from the fitted G, so under `Gaussian("reml")` it
        is metafor's default. Q takes the rows as independent and their noise as normal.

        Parameters
        ----------
        level : float
            The coverage of each interval.

        Returns
        -------
        Heterogeneity
            Print it for a table.

        Examples
        --------
        >>> import gmodel as gm
        >>> schools = gm.datasets.eight_schools()
        >>> found = gm.fit(schools["estimate"], schools["se"]).heterogeneity()
        >>> print(f"{found.q:.1f} {found.p_value:.2f}")
        4.7 0.70
        """
        return heterogeneity(self._fitted, level)

    # Scores

    def levels(
        self,
        cuts: ArrayLike,
        *,
        names: Sequence[str] | None = None,
        scale: tuple[float, float] | Items | None = None,
        cumulative: bool = False,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The share of persons whose true value is in each level, beside the observed share.

        Noise pushes observed scores outward, so they overstate the lowest and highest levels.

        Parameters
        ----------
        cuts : array_like
            Increasing cut scores. A value equal to a cut has reached the level above it.
        names : sequence of str, optional
            One more name than there are cuts, lowest level first.
        scale : (intercept, slope) or Items, optional
            The scale of the cuts: intercept + slope · θ, or number correct on these items.
        cumulative : bool
            Whether to give the share at or above each level.
        level : float
            The intervals' coverage.

        Returns
        -------
        DataFrame
            One row per level: `start`, `end`, `observed`, and the true share's `estimate`, `se`,
            `low` and `high`. A loaded fit holds no observations, and has no column `observed`.

        Examples
        --------
        >>> import gmodel as gm
        >>> scores = gm.datasets.number_right_scores()
        >>> fit = gm.fit(gm.Binomial(scores["score"], 20), weights=scores["examinees"])
        >>> fit.levels([8, 15], scale=(0, 20))["observed"].round(2).tolist()
        [0.2, 0.66, 0.14]
        """
        return levels(
            self._fitted, cuts, names=names, scale=scale, cumulative=cumulative, level=level
        )

    def classification(
        self,
        cuts: ArrayLike,
        *,
        scale: tuple[float, float] | Items | None = None,
        raw_cuts: ArrayLike | None = None,
        by_group: bool = False,
        level: float = 0.95,
        rng: Seed = 0,
    ) -> pd.DataFrame:
        """How often persons' observed levels are their true ones, and would be the same again.

        Parameters
        ----------
        cuts : array_like
            Increasing cuts on the true values. A value equal to a cut has reached the level above.
        scale : (intercept, slope) or Items, optional
            The scale of the cuts: intercept + slope · θ, or number correct on these items.
        raw_cuts : array_like, optional
            The least raw score of each level above the lowest, if levels are given by raw scores.
            Otherwise a person's observed level is that of their own score, as in `levels`.
        by_group : bool
            Whether to give each of the fit's groups its own rows.
        level : float
            The intervals' coverage.
        rng : int or Generator
            For the kinds of data whose scores must be simulated.

        Returns
        -------
        DataFrame
            A row for each cut, or "overall", and each measure, with `estimate`, `se`, `low` and
            `high`. `accuracy` is the share whose observed level is the true one; `false_positive`
            and `false_negative` are the shares observed above and below it. `consistency` is the
            share who would get one level on two testings, and `kappa` is Cohen's for them.

        Examples
        --------
        >>> import gmodel as gm
        >>> scores = gm.datasets.number_right_scores()
        >>> fit = gm.fit(gm.Binomial(scores["score"], 20), weights=scores["examinees"])
        >>> found = fit.classification([12], scale=(0, 20))
        >>> print(f"{found.loc[('overall', 'accuracy'), 'estimate']:.2f}")
        0.80
        """
        options = {"scale": scale, "raw_cuts": raw_cuts, "by_group": by_group, "rng": rng}
        return classification(self._fitted, cuts, level=level, **options)

    def classification_table(
        self, cuts: ArrayLike, *, names: Sequence[str] | None = None, **options: Any
    ) -> pd.DataFrame:
        """The share of all persons in each true level (rows) and observed level (columns).

        Parameters
        ----------
        cuts : array_like
            Increasing cuts on the true values.
        names : sequence of str, optional
            One more name than there are cuts, lowest level first.
        **options
            `scale`, `raw_cuts`, `by_group` and `rng`, as for `classification`.

        Returns
        -------
        DataFrame
            Shares that sum to 1. The diagonal sums to the overall accuracy.
        """
        return classification_table(self._fitted, cuts, names=names, **options)

    def reliability(self, level: float = 0.95) -> pd.DataFrame:
        """The share of the scores' variance that is true, by each definition, with intervals.

        With s² = Var(G), information J(θ), scores x, and posterior means m and variances v:

        ===========  =========================  ==================================================
        separation   1 - mean(se²) / var(x)     Rasch person separation; KR-21 for `Binomial`
        eap          var(m) / (var(m) + E v)    of the posterior means; mirt's "empirical"
        information  s² / (s² + E[1 / J])       true over total variance, for unbiased scores
        marginal     E[s² J / (s² J + 1)]       the average of the conditional reliability
        ===========  =========================  ==================================================

        Everything is on the reporting scale, and over the rows that say something. A coefficient
        that the data do not define is left out: separation for MAP and EAP scores, and all but eap
        for a kind with no information function, such as `LogLikelihood`.

        Parameters
        ----------
        level : float
            The coverage of each interval.

        Returns
        -------
        DataFrame
            One row per coefficient, with `estimate`, `se`, `low` and `high`.

        Examples
        --------
        >>> import gmodel as gm
        >>> scores = gm.datasets.number_right_scores()
        >>> fit = gm.fit(gm.Binomial(scores["score"], 20), weights=scores["examinees"])
        >>> print(f"{fit.reliability().loc['separation', 'estimate']:.2f}")
        0.62
        """
        return score_reliability.reliability(self._fitted, level)

    # Checks

    def predictive_check(
        self,
        statistics: Statistic | Mapping[str, Statistic] | None = None,
        *,
        replicates: int | None = None,
        rng: Seed = None,
    ) -> PredictiveCheck:
        """Compare the observed scores with replicates of them under the fitted model.

        A replicate draws G from its uncertainty, new true values from that G, and new data under
        the same design. The data chose G, so the p-values are conservative: a failure is strong
        evidence.

        Parameters
        ----------
        statistics : callable or dict of them, optional
            Each takes the persons' unshrunken scores, in input order, and returns a number. The
            default is the maximum, minimum, SD and skewness.
        replicates : int, optional
            At least 200. The default is 1,000, falling to 200 for large data, or to as few as 40
            once no statistic can fail.
        rng : int or Generator, optional
            A seed, or the source of randomness.

        Returns
        -------
        PredictiveCheck
            Whether it `passed`, and the `p_values`.

        Examples
        --------
        >>> import gmodel as gm
        >>> schools = gm.datasets.eight_schools()
        >>> gm.fit(schools["estimate"], schools["se"]).predictive_check(rng=1).passed
        True
        """
        return predictive.predictive_check(self._fitted, statistics, replicates=replicates, rng=rng)

    def sensitivity(
        self,
        functional: Callable[[Distribution], Any] | None = None,
        *,
        penalty: ArrayLike | None = None,
        prior_sd: ArrayLike = (0.8, 1.25),
        se: ArrayLike = (0.8, 1.25),
    ) -> Sensitivity:
        """Vary one assumption at a time, and follow each person's estimate and a functional of G.

        Each keyword takes the factors to try, or `()` to skip that assumption.

        Parameters
        ----------
        functional : callable, optional
            As for `infer`. The default is G's mean and SD.
        penalty : array_like, optional
            Refits with `Efron`'s c0 or `Spline`'s penalty times each factor; by default 0.1 and 10,
            if the family has a penalty. A fixed penalty makes `Spline` one spline, not an average.
        prior_sd : array_like
            Stretches the fitted G about its mean, on the working scale, with no refit.
        se : array_like
            Refits with every standard error times each factor. Data that have none, such as counts,
            have their likelihood raised to the power 1 / factor².

        Returns
        -------
        Sensitivity
            `to_frame()` has a row for each variation, and `persons()` the posterior means.

        Examples
        --------
        >>> import gmodel as gm
        >>> schools = gm.datasets.eight_schools()
        >>> gm.fit(schools["estimate"], schools["se"]).sensitivity().persons().shape
        (8, 7)
        """
        return sensitivity(self._fitted, functional, penalty=penalty, prior_sd=prior_sd, se=se)

    # Covariates and groups

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients of the mean of θ ("location") and of the log of its SD ("log scale").

        They are on the working scale, such as the logit of a proportion. With groups, the intercept
        is that of an average group. The term "log(se)" or "log(size)" is the average slope of a
        smooth curve.

        Parameters
        ----------
        level : float
            The coverage of each interval.

        Returns
        -------
        pandas.DataFrame
            `estimate`, `se`, `low` and `high`, indexed by part and term.
        """
        return groups.coefficients(self._fitted, level)

    def conditional(
        self,
        covariates: Any = None,
        *,
        group: Any = None,
        se: ArrayLike | None = None,
        size: ArrayLike | None = None,
    ) -> Distribution:
        """The prior of persons with the given covariates, group or standard error.

        Parameters
        ----------
        covariates : dict or table, optional
            One value of each covariate, as in `{"age": 12}`. Several rows give their mixture.
        group : label, optional
            Alone, it gives G among the members of that group, with their own covariates and SEs.
        se, size : float, optional
            For a prior that depends on each row's SE, or on its trials, exposure, n or df. By
            default, an average one.

        Returns
        -------
        Distribution
            Their prior.
        """
        return groups.conditional(self._fitted, covariates, group=group, se=se, size=size)

    def given(
        self,
        covariates: Any = None,
        *,
        group: Any = None,
        se: ArrayLike | None = None,
        size: ArrayLike | None = None,
    ) -> Fit:
        """A fit whose G is that of persons with the given covariates, group or standard error.

        Use it for intervals, as in `fit.given(group="b").infer(lambda g: g.sf(0))`.

        Parameters
        ----------
        covariates : dict or table, optional
            As for `conditional`.
        group : label, optional
            As for `conditional`.
        se : array_like, optional
            As for `conditional`.
        size : array_like, optional
            As for `conditional`.

        Returns
        -------
        Fit
            Its `prior` and `draws` are those persons'.
        """
        return Fit(groups.given(self._fitted, covariates, group=group, se=se, size=size))

    def group_summary(self, cut: ArrayLike = (), level: float = 0.95) -> pd.DataFrame:
        """Each group's mean and SD of true values, and its share above each `cut`, with intervals.

        Parameters
        ----------
        cut : float or array_like, optional
            True values, for the share of each group above them.
        level : float
            The coverage of each interval.

        Returns
        -------
        pandas.DataFrame
            `estimate`, `se`, `low` and `high`, indexed by group and measure.
        """
        return groups.group_summary(self._fitted, cut, level)

    def group_differences(
        self, cut: ArrayLike = (), *, reference: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Each group less the `reference`, in true values' mean, SD and shares above a cut.

        Groups are compared as they are, each with its own covariates. For differences at equal
        covariates, put the group in the formula and read `coefficients`.

        Parameters
        ----------
        cut : float or array_like, optional
            True values, for the share of each group above them.
        reference : label, optional
            By default the first group.
        level : float
            The coverage of each interval.

        Returns
        -------
        pandas.DataFrame
            `estimate`, `se`, `low` and `high`, indexed by group and measure.
        """
        return groups.group_differences(self._fitted, cut, reference=reference, level=level)

    # Sharing

    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        title: str | None = None,
        source: str | None = None,
        noun: str | None = None,
        level: float = 0.95,
        scale: tuple[float, float] | Items | None = None,
        cuts: ArrayLike | None = None,
        level_names: Sequence[str] | None = None,
        thresholds: ArrayLike | None = None,
        persons: bool = False,
        labels: Sequence[object] | None = None,
        checks: bool | None = None,
        rng: Seed = 0,
    ) -> Report:
        """One self-contained web page, for a colleague who is not a statistician.

        It opens with the answer in plain sentences. Pictures, tables and checks follow.

        Parameters
        ----------
        path : path, optional
            An .html file to write. The page is returned in any case.
        title : str, optional
            The page's heading.
        source : str, optional
            Where the data came from, such as "scores.csv, column wle".
        noun : str, optional
            What the rows are, in the plural, such as "schools". The default is "studies",
            "persons" or "units", by the kind of data.
        level : float
            The coverage of every interval.
        scale : (intercept, slope) or Items, optional
            The scale of the page: intercept + slope · θ, or number correct on these items.
        cuts : array_like, optional
            Increasing cut scores on that scale. They add the share at each level.
        level_names : sequence of str, optional
            One more name than there are cuts, lowest level first.
        thresholds : array_like, optional
            For reliabilities, those to compare with; by default 0.7, 0.8 and 0.9. `Correlations`
            get that default only if 5% or more of the true ones reach 0.7.
        persons : bool
            Whether to add individual results: their plots, and a table of the first 1,000 rows.
        labels : sequence, optional
            The persons' names, one per row. The default is the input's pandas index.
        checks : bool, optional
            Whether to run the predictive and sensitivity checks; by default, up to 50,000 persons.
        rng : int or Generator
            For the checks that simulate. With the same seed, one fit always gives the same page.

        Returns
        -------
        Report
            A notebook shows it, and `html` is its text.
        """
        from gmodel.report.run import Run
        from gmodel.report.single import report

        run = Run(self._fitted, source, noun, level, scale, cuts, level_names, thresholds)
        return report(run, path, title, persons, labels, checks, rng)

    def plot(self, ax: Axes | None = None, **options: Any) -> Axes:
        """G with its band over the observed histogram.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, on a new figure.
        **options
            Those of `plots.prior`.

        Returns
        -------
        Axes
            The one that was drawn on.
        """
        from gmodel.plots import prior

        return prior(self, ax=ax, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write G and its uncertainty as JSON, for `load`. No person's data is written.

        Parameters
        ----------
        path : path
            The file to write.
        """
        from gmodel.io.saved import save

        save(self._fitted, path)
