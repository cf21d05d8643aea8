"""Posteriors under a regression."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Data
from gmodel.data.views import Placed, log_jacobian, placed
from gmodel.distribution.draws import Draws
from gmodel.grid.interpolation import interpolate
from gmodel.posterior.persons import Block, Statistic
from gmodel.regression.location_scale import Regression
from gmodel.regression.request import Predictors


class Source(NamedTuple):
    """What a block's locations and scales were computed from, and whether with `doubt`."""

    regression: Regression
    observations: Data
    predictors: Predictors
    doubt: bool


@dataclass(frozen=True)
class RegressionBlock(Block):
    """Persons whose locations and scales are estimates, which a joint draw must also vary."""

    source: Source | None = None

    @classmethod
    def of(cls, rows: Array, draws: Draws, source: Source) -> "RegressionBlock":
        regression, data, predictors, doubt = source
        location, scale = regression.place_rows(data, predictors, doubt)
        return cls(
            rows, placed(data, location, scale, regression.spread), draws, location, scale, source
        )

    @property
    def observations(self) -> Data:
        """The rows as they were given."""
        assert self.source is not None
        return self.source.observations

    def take(self, chosen: Array | slice) -> Block:
        plain = super().take(chosen)
        if self.source is None or plain.location is None:
            return Block(plain.rows, plain.data, plain.draws, plain.location, plain.scale)
        source = self.source._replace(
            observations=self.observations.take(chosen),
            predictors=self.source.predictors.take(chosen),
        )
        return RegressionBlock(
            plain.rows, plain.data, plain.draws, plain.location, plain.scale, source
        )

    def given(self, draw: int) -> Block:
        """The block under one draw of G and of the coefficients."""
        known = Draws.of(self.draws[draw])
        if self.source is None or self.location is None or not self.source.doubt:
            return replace(self, draws=known)
        regression, observations, predictors, _ = self.source
        return self.of(
            self.rows, known, Source(regression.drawn(draw), observations, predictors, False)
        )

    def summarise(self, statistic: Statistic, *by_row: Array) -> Array:
        smooth = None if by_row else self._smooth()
        return smooth.summarise(statistic) if smooth else super().summarise(statistic, *by_row)

    def tail(self, x: Array, upper: bool) -> Array:
        smooth = None if len(x) > 1 else self._smooth()
        return smooth.tail(x, upper) if smooth else super().tail(x, upper)

    def _smooth(self) -> "_Smooth | None":
        """A view that can be interpolated, if a row's few coordinates also tell its place."""
        source = self.source
        if source is None or self.location is None:
            return None

        def by_se(data: Data) -> Block:
            rows = source._replace(observations=data, predictors=Predictors.none(len(data)))
            return self.of(np.arange(len(data)), self.draws, rows)

        def by_own_place(data: Data) -> Block:
            assert isinstance(data, Placed)
            return Block(np.arange(len(data)), data, self.draws, data.location, data.scale)

        if isinstance(self.data, Placed):
            return _Smooth(self.rows, self.data, self.draws, rebuild=by_own_place)
        if source.regression.by_precision_alone:
            return _Smooth(self.rows, source.observations, self.draws, rebuild=by_se)
        return None

    def log_marginal(self) -> Array:
        change = 0.0 if self.scale is None else log_jacobian(self.data, self.scale)
        return super().log_marginal() + change


@dataclass(frozen=True, kw_only=True)
class _Smooth(Block):
    """Rows whose results are interpolated from those of the blocks that `rebuild` makes."""

    rebuild: Callable[[Data], Block]

    def _interpolated(self, evaluate: Callable[[Block], Array]) -> Array:
        return interpolate(self.data, lambda data: evaluate(self.rebuild(data)), self.draws.domain)
