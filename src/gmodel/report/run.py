"""A fit with the settings of its run, and the figures that several parts of its page share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array
from gmodel.checks.classification import classification
from gmodel.checks.levels import levels, observed_on_scale
from gmodel.checks.reliability_summary import THRESHOLDS, just_under, read_thresholds
from gmodel.data.binomial import Binomial
from gmodel.data.correlations import Correlations
from gmodel.data.estimates import Ratios
from gmodel.data.poisson import Poisson
from gmodel.data.reliability import ReliabilityData
from gmodel.data.two_by_two import TwoByTwo
from gmodel.distribution.prior import Distribution
from gmodel.errors import GmodelError
from gmodel.inference.functionals import infer
from gmodel.irt.responses import Responses
from gmodel.irt.scores.kind import Scores
from gmodel.irt.sum_scores import SumScores
from gmodel.model import Fitted
from gmodel.plots.scaled import Scale, fit_on_scale
from gmodel.report import wording
from gmodel.report.wording import Estimate, Writer

if TYPE_CHECKING:
    import pandas as pd

PERCENTILES = (0.05, 0.5, 0.95)
#: For each kind of data, what its rows are and what they measure. The first match counts.
WORDS: dict[type, tuple[str, str]] = {
    Correlations: ("studies", "correlation"),
    ReliabilityData: ("studies", "reliability"),
    TwoByTwo: ("studies", "log odds ratio"),
    Ratios: ("studies", "ratio"),
    Binomial: ("units", "proportion"),
    Poisson: ("units", "rate"),
    Scores: ("persons", "score"),
    Responses: ("persons", "score"),
    SumScores: ("persons", "score"),
}


@dataclass(frozen=True, eq=False)
class Run:
    """The arguments are those of `Fit.report`."""

    fit: Fitted
    source: str | None
    given_noun: str | None
    level: float
    scale: Scale
    cuts: ArrayLike | None
    level_names: Sequence[str] | None
    given_thresholds: ArrayLike | None

    @cached_property
    def shown(self) -> Fitted:
        """G as the page shows it: on the run's scale, and with no lone member's value in it."""
        return fit_on_scale(self.fit.for_others(), self.scale)

    @property
    def noun(self) -> str:
        """What the rows are, in the plural."""
        return self.given_noun or self._words[0]

    @property
    def value(self) -> str:
        """What was measured."""
        return self._words[1] if self.scale is None or self._words[1] == "score" else "value"

    @property
    def values(self) -> str:
        return re.sub("y$", "ie", self.value) + "s"

    @property
    def _words(self) -> tuple[str, str]:
        known = (words for kind, words in WORDS.items() if issubclass(self.fit.kind, kind))
        return next(known, ("units", "value"))

    @property
    def interval(self) -> str:
        return wording.interval_name(self.level)

    @cached_property
    def landmarks(self) -> list[Estimate]:
        """G's mean and SD, and its `PERCENTILES`."""

        def measure(prior: Distribution) -> list[float]:
            return [prior.mean(), prior.std(), *prior.ppf(PERCENTILES)]

        found = infer(self.shown, measure, self.level)
        return wording.estimates(found.estimate, found.low, found.high)

    @cached_property
    def write(self) -> Writer:
        """Writes a value on the page's scale."""
        mean, sd, _, median, _ = self.landmarks
        return wording.writer(sd.high or abs(mean.value), median.high - median.low)

    @cached_property
    def observed(self) -> tuple[Array, Array] | None:
        """The finite observed values and their weights, if the fit holds two or more."""
        if not self.fit.has_rows:
            return None
        values, weights = observed_on_scale(self.fit, self.scale)
        finite = np.isfinite(values)
        return (values[finite], weights[finite]) if finite.sum() > 1 else None

    @cached_property
    def observed_moments(self) -> tuple[float, float] | None:
        """Their mean and SD."""
        if self.observed is None:
            return None
        values, weights = self.observed
        mean = np.average(values, weights=weights)
        return float(mean), float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))

    @cached_property
    def levels(self) -> "pd.DataFrame | None":
        if self.cuts is None:
            return None
        return levels(
            self.fit, self.cuts, names=self.level_names, scale=self.scale, level=self.level
        )

    @cached_property
    def classification(self) -> "pd.DataFrame | None":
        """None without cuts, or if the data cannot say how a second measurement would fall."""
        if self.cuts is None or not self.fit.has_rows:
            return None
        try:
            return classification(self.fit, self.cuts, scale=self.scale, level=self.level)
        except GmodelError:
            return None

    @cached_property
    def below(self) -> dict[float, Estimate]:
        """For reliabilities, the true share below each threshold.

        Correlations need not be reliabilities, so they get the usual thresholds only if they reach
        them.
        """
        kind, given = self.fit.kind, self.given_thresholds
        cuts = read_thresholds(THRESHOLDS if given is None else given)
        if self.scale is not None or not issubclass(kind, ReliabilityData):
            return {}
        if given is None and issubclass(kind, Correlations) and self.landmarks[-1].value < cuts[0]:
            return {}
        found = infer(self.fit, lambda prior: prior.cdf(just_under(cuts)), self.level)
        shares = wording.shares(found.estimate, found.low, found.high)
        return dict(zip(cuts.tolist(), shares, strict=True))
