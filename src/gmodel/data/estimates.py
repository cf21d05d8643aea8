"""Estimates with standard errors."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, ndtr, stdtr

from gmodel.arrays import TINY, Array
from gmodel.data.base import Column, Coordinates, Data, Sample
from gmodel.data.cells import Cells
from gmodel.data.columns import Columns, read_columns
from gmodel.data.factor_effects import FactorEffects
from gmodel.data.intervals import from_limits, from_margin
from gmodel.data.reporting import (
    NO_LIMITS,
    Frequencies,
    Limits,
    Reporting,
    log_between,
    looked_at,
    read_limits,
    seen_in_estimates,
)
from gmodel.data.variances import PooledVariances
from gmodel.errors import InputError
from gmodel.links import LOG

LARGEST = 1e100  # squares of larger estimates could overflow
NORMAL_DF = 1e12  # stands in for df=inf
DF_STEPS = 25  # cells of similar rows per unit of 1/df
DIGEST_STEP = 0.01  # in log se and log df; it takes 1e-5 from the variance of either


class Estimates(Data):
    """Estimates with standard errors: estimate = θ + se · noise.

    Parameters
    ----------
    estimate : array_like
        One estimate per person, in any units. NaN marks a missing value.
    se : array_like or float
        Standard errors. 0 marks an exact value, and inf a row that says nothing.
    df : array_like or float, optional
        Says that each SE is itself an estimate, on so many degrees of freedom. The variances are
        then pooled across rows, and the noise is Student's t. SEs that vary too little to be such
        estimates, such as one number for all, are kept as the scales of t noise. Without `df` the
        SEs are known, and the noise is normal.
    limits : (low, high), optional
        The lowest and highest obtainable scores, with None for an open end. A score at a limit
        stands for all beyond it. Without `df`, a pile-up at either end is seen unaided.
    step : float, optional
        What the estimates were rounded to, or 0 to take them as they are. Without `df`, rounding
        that is coarse beside the SEs is seen unaided.
    """

    bell_shaped = True

    estimate = Column()
    se = Column()

    #: Set once the rows are calibrated. If there are `_variances`, `se` is the moderated SE.
    _is_calibrated: bool = False
    _variances: PooledVariances | None = None
    #: The level of any intervals that the SEs came from, and any doubts about their source.
    _level: float | None = None
    _cautions: tuple[str, ...] = ()
    #: The limits and the step that the user stated, and what holds once the rows are calibrated.
    _stated: tuple[Limits | None, float | None] = (None, None)
    reporting = Reporting()

    def __init__(
        self,
        estimate: ArrayLike,
        se: ArrayLike,
        df: ArrayLike | None = None,
        *,
        limits: ArrayLike | None = None,
        step: float | None = None,
    ) -> None:
        columns = read_columns(estimate=estimate, se=se, **({} if df is None else {"df": df}))
        refuse_negative_se(columns)
        columns.refuse(
            "estimate",
            np.isinf(columns["estimate"]),
            "is infinite",
            'For perfect and zero test scores use Scores(estimate, se, kind="ml") or --kind ml; '
            "otherwise mark the value as missing.",
        )
        is_blank = (columns["se"] == 0) & (columns["se"] > 0).any()
        is_blank &= not (np.abs(columns["estimate"][is_blank]) > 0).any()  # or some rows are exact
        is_blank &= columns["estimate"] == 0
        remedy = (
            "Mark both as missing. For proportions or rates give the counts, as Binomial or "
            "Poisson. For a true value of exactly 0, give an SE of 1e-12."
        )
        columns.refuse("se", is_blank, "and the estimate are both 0, as placeholders are,", remedy)
        too_large = np.abs(columns["estimate"]) > LARGEST
        remedy = "Rescale the data, or mark the value as missing if it is a code."
        columns.refuse("estimate", too_large, f"is beyond ±{LARGEST:g}", remedy)
        if df is not None:
            columns.refuse("df", columns["df"] <= 0, "is not positive", "Give df above 0.")
            columns.arrays["df"] = np.minimum(columns["df"], NORMAL_DF)
        if step is not None and not (isinstance(step, Real) and 0 <= step < np.inf):
            raise InputError(f"step is {step!r}. Give what the estimates were rounded to, or 0.")
        self._stated = (None if limits is None else read_limits(limits, columns)), step
        super().__init__(columns.arrays, columns.index)

    @staticmethod
    def from_interval(
        estimate: ArrayLike,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
        level: float = 0.95,
        ratio: bool = False,
        *,
        margin: ArrayLike | None = None,
    ) -> Estimates:
        """Estimates with confidence limits, or with margins of error.

        Parameters
        ----------
        estimate : array_like
            The estimates.
        low, high : array_like, optional
            The limits. If one is infinite, or a ratio's is 0, the other gives the SE.
        level : float
            The intervals' confidence level. The US Census Bureau's margins have 0.9.
        ratio : bool
            Whether these are odds, risk or hazard ratios. G is then smooth in their logs, and
            every result is reported as a ratio.
        margin : array_like, optional
            In place of the limits, half the interval's width.

        Returns
        -------
        Estimates
            With the SEs that the limits imply.

        Examples
        --------
        >>> import gmodel as gm
        >>> trials = gm.Estimates.from_interval([0.5, 0.8], [0.25, 0.5], [1.0, 1.28], ratio=True)
        >>> trials.observed().round(2).tolist(), trials.se.round(2).tolist()
        ([0.5, 0.8], [0.35, 0.24])
        """
        if margin is None and low is not None and high is not None:
            columns, se = from_limits(estimate, low, high, level, ratio)
        elif margin is not None and low is None and high is None and not ratio:
            columns, se = from_margin(estimate, margin, level)
        else:
            raise InputError("Give low and high, or else margin. Ratios need low and high.")
        rows = Ratios(np.log(columns["estimate"]), se) if ratio else Estimates(estimate, se)
        rows.index, rows._level = columns.index, float(level)
        return rows

    @staticmethod
    def from_regression(result: Any, term: str) -> Estimates:
        """The effects of a factor's levels in a statsmodels regression, such as value added.

        There is a row for every level, the reference too, labelled by the level. The effects are
        centred on their mean. The SEs are quasi-standard errors, which leave out the error that
        all coefficients share. If the errors are still materially correlated, a warning and the
        fit's summary say so.

        Parameters
        ----------
        result : statsmodels result
            Of a formula with one outcome, such as `ols`, `wls`, `glm` or `logit`, in any coding.
        term : str
            The factor as the formula has it, such as "C(school)".

        Returns
        -------
        Estimates
            Its `index` holds the levels.

        Examples
        --------
        >>> import pandas as pd, statsmodels.formula.api as smf, gmodel as gm
        >>> pupils = pd.DataFrame({"school": list("aabbcc"), "score": [1, 3, 4, 6, 7, 9]})
        >>> result = smf.ols("score ~ C(school)", pupils).fit()
        >>> schools = gm.Estimates.from_regression(result, "C(school)")
        >>> schools.index.tolist(), schools.se.round(2).tolist()
        (['a', 'b', 'c'], [1.0, 1.0, 1.0])
        """
        import pandas as pd

        found = FactorEffects.of(result, term)
        rows = Estimates(pd.Series(found.effects, found.levels), found.se)
        rows._cautions = found.caution()
        for caution in rows._cautions:
            warnings.warn(caution, stacklevel=2)
        return rows

    @property
    def df(self) -> Array | None:
        """The degrees of freedom of the noise: each row's own, and those gained by pooling."""
        own = self.columns.get("df")
        return own if own is None or self._variances is None else own + self._variances.prior_df

    def log_likelihood(self, theta: Array) -> Array:
        logs = self._log_density(theta)
        if self.reporting:
            low, high = self.reporting.intervals(self.estimate)
            rows = np.flatnonzero((low < high) & (self.se > 0) & np.isfinite(self.se))
            at = np.broadcast_to(theta, logs.shape)[rows]
            logs[rows] = self.take(rows)._log_chance(low[rows, None], high[rows, None], at)
        return logs

    def _log_chance(self, low: Array, high: Array, theta: Array) -> Array:
        """Of an estimate between these. It is per step, to compare with other fits' densities."""
        low, high, df = (low - theta) / self.se[:, None], (high - theta) / self.se[:, None], self.df
        if df is None:
            logs = log_between(low, high)
        else:
            logs = log_between(low, high, lambda z: np.log(stdtr(df[:, None], z) + TINY))
        return logs - np.log(self.reporting.step or 1.0)

    def _log_density(self, theta: Array) -> Array:
        se = np.maximum(self.se, TINY)[:, None]
        log_se = np.log(np.where(np.isinf(se), 1.0, se))
        with np.errstate(over="ignore"):
            half_square = theta - self.estimate[:, None]
            half_square *= np.sqrt(0.5) / se
            half_square *= half_square
        half_square.clip(0, 1e300, out=half_square)
        if self.df is None:
            return np.subtract(-log_se - np.log(2 * np.pi) / 2, half_square, out=half_square)
        df = self.df[:, None]
        return -(df + 1) / 2 * np.log1p(half_square * (2 / df)) - (
            log_se + np.log(df) / 2 + betaln(df / 2, 0.5)
        )

    def approximation(self) -> tuple[Array, Array]:
        if step := self.reporting.step:  # Sheppard's correction
            return self.estimate, np.hypot(self.se, (self.se > 0) * step / np.sqrt(12))
        return self.estimate, self.se

    def at_limit(self) -> Array | None:
        return self.reporting.side(self.estimate) if self.reporting else None

    def reach(self, weights: Array) -> tuple[float, float] | None:
        return self.reporting.reach(self.estimate, weights)

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        noise = rng.standard_normal(len(self)) if self.df is None else rng.standard_t(self.df)
        estimate = theta + np.where(np.isinf(self.se), 0, self.se) * noise
        return self.with_columns(
            estimate=self.reporting.report(estimate) if self.reporting else estimate
        )

    def notes(self) -> tuple[str, ...]:
        return (*self._cautions, *self.reporting.notes(), *self._notes_on_variances())

    def _notes_on_variances(self) -> tuple[str, ...]:
        if not self._is_calibrated or "df" not in self.columns:
            return ()
        if self._variances is None:
            return (
                "The SEs are too few or too much alike to be estimates on their df, so each was "
                "kept as the scale of t noise.",
            )
        gained = self._variances.prior_df
        how = f"which adds {gained:.3g} df to each" if gained < 1000 else "and hardly differ"
        return (f"The SEs are estimates. Their variances were pooled across rows, {how}.",)

    # What is known of the noise

    @property
    def is_normal(self) -> bool:
        return "df" not in self.columns and self._has_own_likelihood

    @property
    def _has_own_likelihood(self) -> bool:
        """False for intervals, or if a subclass replaces the likelihood: no closed form holds."""
        return type(self).log_likelihood is Estimates.log_likelihood and not self.reporting

    def chance_below(self, cuts: Array, theta: Array) -> Array | None:
        if type(self).log_likelihood is not Estimates.log_likelihood:
            return None
        edges = self.reporting.least_to_reach(self.link.work(cuts))
        with np.errstate(over="ignore"):
            z = (edges - theta[:, None]) / np.maximum(self.se, TINY)[:, None]
        return ndtr(z) if self.df is None else stdtr(self.df[:, None], z)

    @property
    def has_stated_ses(self) -> bool:
        return "df" not in self.columns

    def stated_se(self) -> Array:
        return self.se

    def size(self) -> Array | None:
        return self.columns.get("df")

    def error_factors(self, theta: Array) -> tuple[Array, Array]:
        # Student's t has an information of (df + 1) / (df + 3) about its centre.
        return self.se**2 * (1 if self.df is None else (self.df + 3) / (self.df + 1)), theta**0

    def error_variance(self) -> Array:
        return self.se**2

    def standardised(self, location: Array, scale: Array) -> Self | None:
        moved = self.with_columns(estimate=(self.estimate - location) / scale, se=self.se / scale)
        return moved if self._has_own_likelihood else None

    def with_errors_times(self, factor: float) -> Self:
        return self.with_columns(se=factor * self.se)

    # Pooling like rows

    def coordinates(self) -> Coordinates:
        axes = [self.estimate, np.log(np.maximum(self.se, TINY))]
        axes += [DF_STEPS / self.columns["df"]] if "df" in self.columns else []
        return Coordinates(axes, self.reporting.side(self.estimate) if self.reporting else None)

    def at(self, coordinates: Coordinates) -> Self:
        estimate, log_se, *inverse_df = coordinates.axes
        if coordinates.key is not None:
            estimate = self.reporting.placed(estimate, side=coordinates.key)
        columns = {"estimate": estimate, "se": np.exp(log_se)}
        if inverse_df:
            columns["df"] = DF_STEPS / np.maximum(inverse_df[0], DF_STEPS / NORMAL_DF)
        return self.with_columns(**columns)

    # Calibration

    def calibrated(self, weights: Array) -> Self:
        if self._is_calibrated:
            return self
        (limits, step), variances = self._stated, None
        if "df" in self.columns:
            data, counts = self.digest(weights)
            variances = PooledVariances.of(data.columns["se"], data.columns["df"], counts)
            if self._stated == (None, None):  # with df, only what is stated counts
                return self._read_as(Reporting(), variances)
            limits, step = limits or NO_LIMITS, step or 0.0
        data, counts = looked_at(Sample(self, weights))
        if not len(data):
            return self._read_as(Reporting(), variances)
        table = Frequencies.of(data.columns["estimate"], data.columns["se"], counts)
        return self._read_as(seen_in_estimates(table, limits, step), variances)

    def calibration(self) -> dict[str, Any]:
        found: dict[str, Any] = {"reporting": self.reporting.as_json()} if self.reporting else {}
        if (df := self.columns.get("df")) is None:
            return found if self._level is None else found | {"level": self._level}
        low, high = np.nanmin(df), np.nanmax(df)
        found["df"] = float(low) if low == high else "by row"
        return found | ({"variances": self._variances._asdict()} if self._variances else {})

    def with_calibration(self, calibration: Mapping[str, Any]) -> Self:
        has_df, reporting = "df" in self.columns, Reporting.from_json(calibration.get("reporting"))
        limits, step = self._stated
        differs = limits not in (None, reporting.limits) or bool(step == 0 and reporting.step)
        if self._is_calibrated or differs or (has_df and "df" not in calibration):
            return self
        variances = calibration.get("variances") if has_df else None
        return self._read_as(reporting, PooledVariances(**variances) if variances else None)

    @classmethod
    def from_columns(cls, calibration: Mapping[str, Any], *columns: Any, **named: Any) -> Data:
        if "level" in calibration and (len(columns) == 3 or {"low", "margin"} & named.keys()):
            return cls.from_interval(*columns, **{"level": calibration["level"], **named})
        if len(columns) <= 2 and "df" not in named and "df" in calibration:
            if calibration["df"] == "by row":
                raise InputError(
                    "The fitted rows each had their own df. Give the new rows' df too."
                )
            named["df"] = calibration["df"]
        return cls(*columns, **named).with_calibration(calibration)

    @classmethod
    def needs_digest(cls, arguments: Collection[str]) -> bool:
        return not {"df", "limits", "step"}.isdisjoint(arguments)

    def digest(self, weights: Array) -> Sample:
        """With df, a row for each small cell of se and df, but for SEs of 0, which have no log."""
        if "df" not in self.columns:
            return looked_at(Sample(self, weights))
        used = Sample(self, weights).is_counted() & (self.se > 0)
        if not used.any():
            return Sample(self, weights).take(used)
        logs = np.log([self.se[used], self.columns["df"][used]])
        cells = Cells.of(list(np.rint(logs / DIGEST_STEP)), weights[used])
        se, df = (np.exp(cells.mean(values)) for values in logs)
        return Sample(self.with_columns(estimate=0 * se, se=se, df=df), cells.weights)

    def _read_as(self, reporting: Reporting, variances: PooledVariances | None) -> Self:
        se = self.se if variances is None else variances.moderated(self.se, self.columns["df"])
        rows = self.with_columns(se=se)
        rows.index, rows._variances, rows._is_calibrated = self.index, variances, True
        rows.reporting = reporting
        return rows


class Ratios(Estimates):
    """Logs of ratios with their SEs, reported as ratios. `Estimates.from_interval` makes them."""

    link = LOG

    def error_factors(self, theta: Array) -> tuple[Array, Array]:
        return self.se**2, theta**2

    def error_variance(self) -> Array:
        return (self.se * self.observed()) ** 2

    def calibration(self) -> dict[str, Any]:
        return super().calibration() | {"ratio": True}

    @classmethod
    def from_columns(cls, calibration: Mapping[str, Any], *columns: Any, **named: Any) -> Data:
        settings = {name: calibration[name] for name in ("level", "ratio") if name in calibration}
        return cls.from_interval(*columns, **{**settings, **named})


def refuse_negative_se(columns: Columns) -> None:
    remedy = "Standard errors are 0 or more: correct the values, or mark them as missing."
    columns.refuse("se", columns["se"] < 0, "is negative", remedy)
