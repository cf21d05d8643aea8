"""`Model` is what was asked for, and its `estimate` is the whole method. `Fitted` is the result."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Data, Sample
from gmodel.data.dependence import dependence_on_se, dependence_on_size, unbiased
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.errors import ConvergenceError, GmodelError, InputError
from gmodel.priors.base import Family, Solution
from gmodel.priors.spline.family import Spline
from gmodel.regression.conditional import Regression
from gmodel.regression.precision import Curve, Measure
from gmodel.regression.spec import Predictors, RegressionSpec
from gmodel.regression.trend import Trend
from gmodel.rows import RowCounts, Rows
from gmodel.survey.draws import adjust

# The log-likelihood that a dependence on size must gain: about what chance gives, once in a
# hundred times, to a slope and a bend in each of the mean and the SD.
SIZE_GAIN = 6.6
CLEARLY_BETTER = 3.0  # in log-likelihood; two fits to groups that do not differ lie closer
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
        """Fit G, in turn with any location and scale, and allow for the design."""
        rows = rows.calibrated()
        self._refuse_if_hidden(rows)
        trend = self._trend(rows)
        notes = (*self._ask_about_ses(rows, trend), *rows.notes())
        if self.precision and (trend is None or trend.curve is None):
            notes += (f"Every row has nearly one {self.precision}, so nothing can depend on it.",)

        if trend is None:
            sample, regression = rows.prepared(self.family), None  # many rows become few here
            solution = self._under_design(self._solve(sample), rows, sample)
        else:
            sample = rows.sample
            solution, regression = self._regressed(rows, trend)

        fitted = Fitted(
            solution,
            regression,
            type(rows.data),
            rows.data.calibration(),
            repr(self.family),
            rows.row_counts,
            notes,
            (replace(self, precision=self.precision or False), rows),  # a refit decides nothing
        )
        return self._by_size(fitted) if self._size_matters(rows, trend, sample) else fitted

    def _solve(self, sample: Sample) -> Solution:
        return self.family.solve_within_error(sample, self._grid(sample))

    def _grid(self, sample: Sample) -> Array | None:
        return sample.data.grid if self.grid is None else self.grid

    def _under_design(
        self, found: Solution, rows: Rows, sample: Sample, seen: Data | None = None
    ) -> Solution:
        """What was `found` for a `sample` that stands for the counted rows, as is or as `seen`."""
        if (design := rows.counted_design) is None:
            return found
        seen = rows.sample.data if seen is None else seen
        return adjust(found, design, seen, self.family, sample, self._grid(sample))

    def _trend(self, rows: Rows) -> Trend | None:
        """A first fit of location and scale, if they depend on anything."""
        if rows.predictors is None and not self.precision:
            return None
        sample = rows.prepared(self.family) if rows.can_compress else rows.sample
        sample = sample.where(sample.weights > 0)
        curve = Curve.of(*sample, self.precision) if self.precision else None
        if rows.predictors is None and curve is None:
            return None
        predictors = rows.counted_predictors or Predictors.none(len(sample.data))
        return Trend.of(sample, predictors, self.regression, curve, self.family.normal_method)

    def _regressed(self, rows: Rows, trend: Trend) -> tuple[Solution, Regression]:
        """G in the population, and each person's prior: G shifted and stretched, or else tilted."""
        family, found = self.family, []
        if not family.is_anchored and not (family.is_default and rows.predictors is not None):
            return self._shifted(rows, trend)
        whole = self._solve(sample := rows.prepared(family))
        if not family.is_anchored:
            with suppress(ConvergenceError):
                found.append(self._shifted(rows, trend))
        # A shift would smear a point mass, and a stretch can fit far clusters worse than none.
        to_beat = found[0][0].log_likelihood + CLEARLY_BETTER if found else -np.inf
        if has_spike(whole) or whole.log_likelihood > to_beat:
            whole = self._under_design(whole, rows, sample)
            tilt, shape = trend.anchored(whole, family.is_symmetric)
            whole = replace(whole, log_likelihood=shape.log_likelihood)
            found.append((whole, trend.regression(shape, tilt, rows.counted_design, rows.alone)))
        return max(found, key=lambda pair: pair[0].log_likelihood)

    def _shifted(self, rows: Rows, trend: Trend) -> tuple[Solution, Regression]:
        def prepared(sample: Sample) -> Sample:
            return sample if rows.can_compress else self.family.prepare(sample)

        trend, shape = trend.in_turn_with(lambda sample: self._solve(prepared(sample)))
        tilt, shape = trend.own_shapes(shape) if self.family.is_default else (None, shape)
        if rows.design is None:
            regression = trend.regression(shape, tilt, alone=rows.alone)
            return regression.marginal(), regression
        population = trend.regression(shape, tilt).marginal()
        shape = self._under_design(shape, rows, prepared(trend.sample), trend.sample.data)
        # Which groups and covariates were drawn shows in the rows as they are, and not in u.
        draws = partial(self._population_draws, population, rows)
        population = replace(
            population, draws=draws, details=shape.details, interval_notes=shape.interval_notes
        )
        return population, trend.regression(shape, tilt, rows.counted_design, rows.alone)

    def _population_draws(self, independent: Solution, rows: Rows) -> Draws:
        model = replace(self, family=Spline()) if self.family.constrained else self
        return model._under_design(independent, rows, rows.prepared(model.family)).draws

    def _refuse_if_hidden(self, rows: Rows) -> None:
        """If most of G lies past a limit, its shape there is an assumption: the user's to make."""
        if not self.family.is_default or (side := rows.data.at_limit()) is None:
            return
        for end, name in (-1, "lowest"), (1, "highest"):
            if (share := np.average(side == end, weights=rows.weights * rows.counted)) > 0.5:
                raise InputError(
                    f"{share:.0%} of the persons have the {name} obtainable score, so the data say "
                    "nothing of how most true values are spread. To assume that they are normal, "
                    "give prior=Gaussian() or --prior gaussian."
                )

    def _ask_about_ses(self, rows: Rows, trend: Trend | None) -> tuple[str, ...]:
        """Stop if it matters why the SEs follow the estimates. A chosen family only gets a note."""
        if self.precision is not None or not rows.data.has_stated_ses:
            return ()
        sample = rows.sample
        if trend is not None:
            sample = sample._replace(data=sample.data.with_columns(estimate=trend.residuals()[0]))
        found = dependence_on_se(rows.tested(sample))
        if found.matters and self.family.is_default:
            raise InputError(found.question)
        note = (
            "The SEs are related to the estimates, but were taken as known, with one prior for "
            "all rows. The default prior's fit lists the other readings."
        )
        return (note,) * found.matters

    def _size_matters(self, rows: Rows, trend: Trend | None, sample: Sample) -> bool:
        """Whether the default should try a dependence on a size that was fixed in advance."""
        if self.precision is not None or self.grid is not None or not self.family.is_default:
            return False
        data, weights = sample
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


def has_spike(solution: Solution) -> bool:
    """Whether G has a large point mass, and is not all one point."""
    return bool(solution.prior.domain.nodes.size and 0.2 < solution.prior.atoms[1].sum() < 0.995)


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

    def for_others(self) -> "Fitted":
        """As it is printed and saved."""
        return replace(self, regression=self.regression and self.regression.for_others())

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
