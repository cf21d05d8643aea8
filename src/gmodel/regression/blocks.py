"""Posteriors under a regression."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from gmodel.arrays import Array
from gmodel.data.base import Data
from gmodel.distribution.blocks import Block
from gmodel.distribution.draws import Draws
from gmodel.regression.model import Regression
from gmodel.regression.placed import log_jacobian, placed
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

    def log_marginal(self) -> Array:
        change = 0.0 if self.scale is None else log_jacobian(self.data, self.scale)
        return super().log_marginal() + change
