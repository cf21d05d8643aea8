"""Scoring rows part by part, so that each gets what it would get among all the others."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gmodel.irt.responses import Responses
from gmodel.model import SAVED, Fitted
from gmodel.partitions.parts import Part, Parts
from gmodel.partitions.passes import calibrate
from gmodel.partitions.subsample import Subsample
from gmodel.posterior.posterior import Posterior
from gmodel.scoring import posterior_of_new, score


class PartScorer(NamedTuple):
    """All that a worker needs: how to make a posterior, and the whole table's calibration.

    Making one costs a pass over new item responses, to check them against their items, and over
    `Scores` or estimated SEs that no fit has calibrated.
    """

    score: Callable[..., Posterior]
    calibration: Mapping[str, Any] | None

    @classmethod
    def under_fit(
        cls, parts: Parts, fit: Fitted, plug_in: bool | None, is_new: bool = True
    ) -> "PartScorer":
        if is_new:
            _check_answers(parts)
        is_known = parts.kind.func is fit.kind and bool(fit.calibration)
        regression = fit.regression and replace(fit.regression, members=None)
        fit = replace(fit, regression=regression, source=SAVED)
        return cls(
            partial(posterior_of_new, fit, plug_in=plug_in),
            fit.calibration if is_known else calibrate(parts),
        )

    @classmethod
    def under_prior(cls, parts: Parts, prior: Any) -> "PartScorer":
        _check_answers(parts)
        return cls(partial(score, prior=prior), calibrate(parts))

    def posterior(self, part: Part) -> Posterior | None:
        """With missing results where a row lacks a value, and None if every row does."""
        part = part.with_calibration(self.calibration)
        if not (complete := part.complete()).any():
            return None
        data = part.data.trusted() if isinstance(part.data, Responses) else part.data
        predictors = {role: given for role, given in part.predictors.items() if given is not None}
        weights = np.where(complete, part.weights, np.nan)
        return self.score(data, weights=weights, warn=False, **predictors)


def _check_answers(parts: Parts) -> None:
    """Once, on a sample of all the persons. A part of a sorted table is no sample of them."""
    if parts.kind.func is not Responses or not parts.kind.keywords.get("check", True):
        return
    if sample := parts.reduce(_sampled, Subsample.merge):
        sample.rows.data.calibrated(sample.rows.weights * sample.expansion())


def _sampled(part: Part) -> Subsample | None:
    return Subsample.of(part._replace(about={}), ())
