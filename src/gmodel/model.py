"""`Model` is what was asked for, and its `estimate` is the whole method. `Fitted` is the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Data, Sample
from gmodel.data.dependence import QUESTION, dependence_on_se, dependence_on_size, unbiased
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.errors import GmodelError, InputError
from gmodel.priors.base import Family, Solution
from gmodel.regression.conditional import Regression
from gmodel.regression.precision import Curve, Measure
from gmodel.regression.spec import Predictors, RegressionSpec
from gmodel.regression.trend import Trend
from gmodel.rows import RowCounts, Rows
from gmodel.survey.draws import adjust

# The log-likelihood that a dependence on size must gain: about what chance gives, once in a
# hundred times, to a slope and a bend in each of the mean and the SD.
SIZE_GAIN = 6.6
SAVED = (
    "This needs the original rows, and a saved fit holds no person's data. To score persons, pass "
    "them: fit.posterior(estimate, se). Otherwise fit the data again."
)


@dataclass(frozen=True)
class Model:
    """All that was asked for.

    Attributes
    ----------
    grid
        The user's own values of θ, if any.
    precision
        What the prior depends on beside any covariates: each row's "se", its "size", nothing
        (False), or whatever the data suggest (None).
    """

    family: Family
    grid: Array | None = None
    regression: RegressionSpec = field(default_factory=RegressionSpec)
    precision: Measure | Literal[False] | None = None

    def estimate(self, rows: Rows) -> "Fitted":
        """Take out any location and scale, fit G to what is left, and allow for the design."""
        rows = rows.calibrated()
        trend, sample = self._standardised(rows)  # which also compresses many rows into few
        notes = (*self._ask_about_ses(rows, trend), *rows.data.notes())
        if self.precision and (trend is None or trend.fit.curve is None):
            notes += (f"Every row has nearly one {self.precision}, so nothing can depend on it.",)

        grid = sample.data.grid if self.grid is None else self.grid
        solution = self.family.solve(sample, grid)
        if rows.design is not None:
            seen = (
                rows.data if trend is None else trend.fit.standardised(rows.data, rows.predictors)
            )
            solution = adjust(solution, rows.design, seen, self.family, sample, grid)

        regression = None if trend is None else trend.with_shape(solution)
        settled = replace(self, precision=self.precision or False)  # a refit decides nothing anew
        fitted = Fitted(
            solution if regression is None else regression.marginal(),
            regression,
            type(rows.data),
            rows.data.calibration(),
            repr(self.family),
            rows.row_counts,
            notes,
            (settled, rows),
        )
        return self._by_size(fitted) if self._size_matters(rows, trend, sample) else fitted

    def _standardised(self, rows: Rows) -> tuple[Trend | None, Sample]:
        """Any location and scale, and the rows as the family is to see them."""
        family = self.family
        if rows.predictors is None and not self.precision:
            return None, rows.prepared(family)
        if family.constrained:
            raise InputError(
                "A shape constraint holds for one G, and would not for a mixture over covariates, "
                "groups or SEs. Leave out one or the other."
            )
        # Compression keeps each row's precision, but not its covariates or its place in a design.
        compress_first = rows.predictors is None and rows.design is None
        sample = rows.prepared(family) if compress_first else rows.sample
        sample = sample.where(sample.weights > 0)
        curve = Curve.of(*sample, self.precision) if self.precision else None
        if rows.predictors is None and curve is None:
            return None, rows.prepared(family)
        predictors = Predictors.none(len(sample.data))
        if rows.predictors is not None:
            predictors = (
                rows.predictors if rows.counted.all() else rows.predictors.take(rows.counted)
            )
        trend = Trend.of(sample, predictors, self.regression, curve, family.normal_method)
        if rows.design is not None:
            trend = trend.under(rows.design, rows.counted)
        return trend, trend.sample if compress_first else family.prepare(trend.sample)

    def _ask_about_ses(self, rows: Rows, trend: Trend | None) -> tuple[str, ...]:
        """Stop if it matters why the SEs follow the estimates. A chosen family only gets a note."""
        if self.precision is not None or not rows.data.has_stated_ses:
            return ()
        sample = rows.sample
        if trend is not None:
            sample = sample._replace(data=sample.data.with_columns(estimate=trend.residuals()[0]))
        found = dependence_on_se(rows.tested(sample))
        if found.matters and self.family.is_default:
            raise InputError(QUESTION.format(finding=found.finding))
        note = (
            "The SEs are related to the estimates, but were taken as known, with one prior for "
            "all rows. The default prior's fit lists the other readings."
        )
        return (note,) * found.matters

    def _size_matters(self, rows: Rows, trend: Trend | None, sample: Sample) -> bool:
        """Whether the default should try a dependence on a size that was fixed in advance."""
        if self.precision is not None or self.grid is not None or not self.family.is_default:
            return False
        data, weights = sample if trend is None else rows.sample
        if (size := data.size()) is None:
            return False
        estimates = unbiased(Sample(data, weights)) if trend is None else trend.residuals()
        return estimates is not None and dependence_on_size(*estimates, size, weights).matters

    def _by_size(self, plain: "Fitted") -> "Fitted":
        """The fit in which true values depend on size, if it can be made and is clearly better."""
        try:
            sized = replace(self, precision="size").estimate(plain.rows)
        except GmodelError:
            return plain
        return sized if sized.log_likelihood > plain.log_likelihood + SIZE_GAIN else plain


@dataclass(frozen=True)
class Fitted:
    """What a fit found. All but `source` is saved.

    Attributes
    ----------
    solution
        G in the population, with its draws.
    regression
        How the prior depends on covariates, groups or precision; None if it is one for everybody.
    kind, calibration
        The kind of data, and what it needs to read new rows as it read these.
    method, row_counts, notes
        For the summary.
    source
        The model and its rows, or else a sentence that says why they are not at hand.
    """

    solution: Solution
    regression: Regression | None
    kind: type[Data]
    calibration: Mapping[str, Any]
    method: str
    row_counts: RowCounts
    notes: tuple[str, ...] = ()
    source: tuple[Model, Rows] | str = SAVED

    @property
    def prior(self) -> Distribution:
        return self.solution.prior

    @property
    def draws(self) -> Draws:
        return self.solution.draws

    @property
    def log_likelihood(self) -> float:
        return self.solution.log_likelihood

    @property
    def shape(self) -> Solution:
        """What the family found: G for u if there is a regression, and otherwise for θ."""
        return self.solution if self.regression is None else self.regression.solution

    @property
    def has_rows(self) -> bool:
        return not isinstance(self.source, str)

    @property
    def model(self) -> Model:
        return self._source[0]

    @property
    def rows(self) -> Rows:
        return self._source[1]

    def with_shape(self, shape: Solution) -> "Fitted":
        if self.regression is None:
            return replace(self, solution=shape)
        regression = replace(self.regression, solution=shape)
        return replace(self, solution=regression.marginal(), regression=regression)

    def refit(
        self, data: Data | None = None, counts: Array | None = None, family: Family | None = None
    ) -> "Fitted":
        """The same model fitted again, with whatever is given in place of the original."""
        model, rows = self._source
        if counts is not None:
            rows = replace(rows, counts=counts, design=None)
        data = rows.data if data is None else data
        complete = rows.complete & ~data.missing() & ~np.isnan(rows.counts)
        rows = replace(rows, data=data, complete=complete)
        return replace(model, family=family or model.family).estimate(rows)

    @property
    def _source(self) -> tuple[Model, Rows]:
        if isinstance(self.source, str):
            raise InputError(self.source)
        return self.source


class Facade(Protocol):
    """The `Fit` that users hold, which nothing here may import."""

    @property
    def _fitted(self) -> Fitted: ...


AnyFit: TypeAlias = Fitted | Facade


def behind(given: Any) -> Any:
    """The `Fitted` behind a user's `Fit`. Anything else is returned as it is."""
    return getattr(given, "_fitted", given)
