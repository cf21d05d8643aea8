"""Shares by achievement level: observed beside deconvolved."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array
from gmodel.data.base import Data
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.inference.functionals import infer
from gmodel.irt.items import Items
from gmodel.irt.responses import Responses
from gmodel.irt.sum_scores import SumScores
from gmodel.model import Fitted
from gmodel.posterior.selection import read_cuts

if TYPE_CHECKING:
    import pandas as pd
ROUNDING = 1e-12  # 11 of 20 reaches a cut of 0.55, however the two were computed


def levels(
    fit: Fitted,
    cuts: ArrayLike,
    *,
    names: Sequence[str] | None = None,
    scale: tuple[float, float] | Items | None = None,
    cumulative: bool = False,
    level: float = 0.95,
) -> "pd.DataFrame":
    """The share of persons whose true value is in each level, beside the observed share."""
    import pandas as pd

    edges = read_cuts(cuts)
    labels = level_names(names, edges, cumulative)
    link = on_scale(fit.prior, scale).domain.link
    if ((edges < link.low) | (edges > link.high)).all():
        raise InputError(
            f"Every cut is outside {link.low:g} to {link.high:g}, where the true values lie. Give "
            "the cuts on that scale, or say theirs, as in scale=(0, 20) for scores out of 20."
        )

    def shares(reached: Array) -> Array:
        reached = np.minimum.accumulate(np.append(1.0, reached))
        return reached if cumulative else reached - np.append(reached[1:], 0.0)

    def true_shares(draw: Distribution) -> Array:
        draw = on_scale(draw, scale)
        return shares(draw.sf(edges) + draw.pmf(edges))

    found = infer(fit, true_shares, level)
    ends = np.full(len(edges) + 1, np.inf) if cumulative else np.append(edges, np.inf)
    columns = {"start": np.append(-np.inf, edges), "end": ends}
    if fit.has_rows:
        observed, weights = observed_on_scale(fit, scale)
        lowered = edges - ROUNDING * np.abs(edges)
        totals = np.bincount(np.searchsorted(lowered, observed, "right"), weights, len(labels))
        with np.errstate(invalid="ignore"):
            columns["observed"] = shares(totals[::-1].cumsum()[-2::-1] / totals.sum())
    columns |= {name: getattr(found, name) for name in ("estimate", "se", "low", "high")}
    return pd.DataFrame(columns, index=pd.Index(labels, name="level"))


def on_scale(prior: Any, scale: Any) -> Any:
    """G, or a posterior, on the scale."""
    if scale is None:
        return prior
    if isinstance(scale, Sequence) and len(scale) == 2:
        return prior.rescaled(*scale)
    if isinstance(scale, Items):
        return prior.number_correct(scale)
    raise InputError(f"scale is {scale!r}. Give (intercept, slope), or Items for number correct.")


def raw_scores(data: Data) -> SumScores | None:
    """The summed scores, if everybody took one calibrated form whole."""
    if isinstance(data, Responses) and np.isin(data.n_answered, [0, len(data.items)]).all():
        return SumScores(data.sum_score, data.items)
    return data if isinstance(data, SumScores) else None


def observed_on_scale(fit: Fitted, scale: Any) -> tuple[Array, Array]:
    """The informative rows' own scores on the scale of the cuts, and their weights."""
    data, weights = fit.rows.sample
    if isinstance(data, Responses) and isinstance(scale, Items):
        scores = _number_correct(data, scale)
    elif isinstance(data, SumScores) and isinstance(scale, Items) and data.is_on(scale):
        scores = data.score
    elif isinstance(scale, Sequence):
        scores = scale[0] + scale[1] * data.observed()
    else:
        scores = data.observed() if scale is None else scale.expected_score(data.observed())
    usable = ~np.isnan(scores)
    return scores[usable], weights[usable]


def _number_correct(data: Responses, items: Items) -> Array:
    """The sum score of those who answered just these items; for others, that of their estimate."""
    scores = data.sum_score.astype(float)
    others = (data.n_answered < len(items)) | (data.items.to_dict() != items.to_dict())
    scores[others] = items.expected_score(data.take(others).observed())
    return scores


def level_names(names: Sequence[str] | None, edges: Array, cumulative: bool = False) -> list[str]:
    if names is None and cumulative:
        return ["all", *(f"{edge:g} and above" for edge in edges)]
    if names is None:
        between = (f"{low:g} to {high:g}" for low, high in pairwise(edges))
        return [f"below {edges[0]:g}", *between, f"{edges[-1]:g} and above"]
    if isinstance(names, str) or len(names) != len(edges) + 1:
        raise InputError(f"The cuts make {len(edges) + 1} levels. Give that many names.")
    return list(names)
