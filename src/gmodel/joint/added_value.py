"""Whether a subscore tells more of its true value than the total does (Haberman 2008)."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gmodel.arrays import TINY, Array
from gmodel.data.base import even_rows
from gmodel.data.columns import read_level
from gmodel.inference.functionals import spread
from gmodel.joint.model import JointFitted
from gmodel.joint.prior import JointDistribution
from gmodel.links import IDENTITY
from gmodel.scoring import score

if TYPE_CHECKING:
    import pandas as pd

MEASURES = ("subscore", "total", "augmented", "added")
PERSONS_AVERAGED = 20_000  # an error variance is then good to three digits


def added_value(
    fit: JointFitted, total: Mapping[Any, float] | None = None, level: float = 0.95
) -> "pd.DataFrame":
    import pandas as pd

    weights = np.ones(len(fit.traits)) if total is None else fit.traits.coefficients(total)
    errors = error_covariance(fit)
    estimate = _prmse(fit.prior, errors, weights)
    values = np.array([_prmse(draw, errors, weights) for draw in fit.draws])
    se, low, high = spread(estimate, values, fit.draws.weights, read_level(level))
    index = pd.MultiIndex.from_product([fit.traits.names, MEASURES], names=["value", "measure"])
    return pd.DataFrame({"estimate": estimate, "se": se, "low": low, "high": high}, index)


def error_covariance(fit: JointFitted) -> Array:
    """That of a parallel battery whose errors are alike for all, and which scores as well.

    A value's error variance e gives the mean squared error m of scoring it alone, by
    1/m = 1/σ² + 1/e. With one SE for all, e is that SE squared, as in Haberman's formulas.
    """
    rows, variances = fit.rows, fit.prior.std() ** 2
    errors = np.empty(len(variances))
    for j, (data, seen) in enumerate(zip(rows.battery.kinds, rows.battery.seen, strict=True)):
        sample = data.take(even_rows(rows.weights * seen, PERSONS_AVERAGED))
        if sample.is_normal and sample.link is IDENTITY:
            noise = sample.approximation()[1] ** 2
            loss = np.mean(noise / (variances[j] + noise))
        else:
            loss = np.mean(score(sample, fit.prior[fit.traits.names[j]]).var()) / variances[j]
        errors[j] = variances[j] * loss / max(1 - loss, 1e-12)
    correlations = np.eye(len(errors))
    if (shared := rows.battery.error_correlations) is not None:
        seen = rows.battery.seen
        correlations += shared @ rows.weights / ((seen * rows.weights) @ seen.T + TINY)
    return correlations * np.sqrt(np.outer(errors, errors))


def _prmse(prior: JointDistribution, errors: Array, weights: Array) -> Array:
    """The proportional reduction in mean squared error by each of the best linear predictors."""
    sd = prior.std()
    true, weights = prior.corr(), weights * sd
    observed = true + errors / np.outer(sd, sd)
    own = 1 / np.diag(observed)
    total = (true @ weights) ** 2 / (weights @ observed @ weights)
    augmented = np.diag(true @ np.linalg.pinv(observed, hermitian=True) @ true)
    return np.column_stack([own, total, augmented, own - total]).ravel()
