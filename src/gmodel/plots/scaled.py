"""A fit as it is shown on a reporting scale: (intercept, slope), or number correct on items."""

from dataclasses import replace
from typing import TypeAlias

from gmodel.arrays import Array
from gmodel.checks.levels import on_scale
from gmodel.distribution.prior import Distribution
from gmodel.irt.items import Items
from gmodel.model import SAVED, Fitted
from gmodel.priors.base import Solution

Scale: TypeAlias = tuple[float, float] | Items | None


def fit_on_scale(fit: Fitted, scale: Scale) -> Fitted:
    """G, its draws and its groups on the scale. The rows are on another, so they stay behind."""
    if scale is None:
        return fit
    link = on_scale(fit.prior, scale).domain.link

    def moved(found: Solution) -> Solution:
        prior = Distribution(replace(found.prior.domain, link=link), found.prior.mass)
        return replace(found, prior=prior, draws=found.draws.with_link(link))

    regression = fit.regression and replace(fit.regression, solution=moved(fit.shape))
    return replace(fit, solution=moved(fit.solution), regression=regression, source=SAVED)


def scores_on_scale(fit: Fitted, scores: Array, scale: Scale) -> Array:
    """Any values from the scale of the data, even those past its ends, as a bin's edge can be."""
    on_scale(fit.prior, scale)  # which refuses a scale that does not suit
    if isinstance(scale, Items):
        return scale.expected_score(scores)
    return scores if scale is None else scale[0] + scale[1] * scores
