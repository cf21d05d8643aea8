"""Scoring rows part by part, so that each gets what it would get among all the others."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from gmodel.model import SAVED, Fitted
from gmodel.partitions.parts import Part, Parts
from gmodel.partitions.passes import calibrate
from gmodel.posterior.posterior import Posterior
from gmodel.scoring import posterior_of_new, score


class PartScorer(NamedTuple):
    """All that a worker needs: how to make a posterior, and the whole table's calibration.

    Making one costs a pass over `Scores` or estimated SEs that no fit has calibrated.
    """

    score: Callable[..., Posterior]
    calibration: Mapping[str, Any] | None

    @classmethod
    def under_fit(cls, parts: Parts, fit: Fitted, plug_in: bool | None) -> "PartScorer":
        is_known = parts.kind.func is fit.kind and bool(fit.calibration)
        return cls(
            partial(posterior_of_new, replace(fit, source=SAVED), plug_in=plug_in),
            fit.calibration if is_known else calibrate(parts),
        )

    @classmethod
    def under_prior(cls, parts: Parts, prior: Any) -> "PartScorer":
        return cls(partial(score, prior=prior), calibrate(parts))

    def posterior(self, part: Part, **predictors: Any) -> Posterior | None:
        """With missing results where a row lacks a value, and None if every row does."""
        part = part.with_calibration(self.calibration)
        if not part.complete().any():
            return None
        return self.score(part.data, weights=part.weights, warn=False, **predictors)
