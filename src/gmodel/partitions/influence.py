"""What each row adds to the equations that a fit solves, under a pilot fit.

Weighted rows with the whole table's totals of these features have its estimating equations at the
pilot. Their fit then differs from the whole table's only by the product of two errors of a
subsample: the pilot's, and that in the equations' slopes.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from gmodel.arrays import TINY, Array
from gmodel.data.base import Data, Sample
from gmodel.data.compression import without_exact_rows
from gmodel.data.views import log_jacobian, standardised
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.grid.bayes import likelihood_matrix
from gmodel.model import Fitted
from gmodel.partitions.raking import Features
from gmodel.regression.conditional import Regression
from gmodel.regression.estimation import Method, normal_scores
from gmodel.regression.spec import Predictors
from gmodel.regression.tilt import SHAPE_DEGREE, Basis
from gmodel.regression.trend import moment_functions

PLACES = np.linspace(-3, 3, 13)  # in spreads: where the distribution of the locations is matched
MOST_INFLUENCE = 1e4  # a row with so much is all but sure to be drawn


@dataclass(frozen=True)
class Pilot:
    """A fit to a first subsample, with nothing of its rows.

    Attributes
    ----------
    shape
        G, or G for u, on the working scale.
    polynomials
        At its points, the functions by which groups' shapes may differ.
    sampling_weight
        A typical one.
    """

    shape: Distribution
    polynomials: Array
    regression: Regression | None
    sampling_weight: float
    method: Method

    @classmethod
    def of(cls, fit: Fitted, sampling_weight: float) -> "Pilot":
        shape = Draws.of(fit.shape.prior.on_link(fit.rows.data.link))[0]
        if (regression := fit.regression) is None:
            return cls(shape, np.empty((0, len(shape.mass))), None, sampling_weight, Method())
        basis = Basis.moments(shape, fit.rows.weights.sum(), np.empty(0), SHAPE_DEGREE)
        values = np.nan_to_num(basis(shape.domain.points))  # G may be one point
        values -= (values @ shape.mass)[:, None]
        values /= np.sqrt(values**2 @ shape.mass)[:, None] + 1e-9
        solution = replace(regression.solution, prior=shape, draws=Draws.of(shape))
        regression = replace(regression, members=None, public={}, solution=solution)
        method = Method(classical=fit.model.family.normal_method is not None)
        return cls(shape, values, regression, sampling_weight, method)

    @property
    def groups(self) -> int:
        return max(len(self.regression.encoder.levels), 1) if self.regression else 1

    def features(self, data: Data, predictors: Predictors | None) -> tuple[Features, Array]:
        """Of rows that bear on G; and each row's influence, which is 1 or more."""
        data = without_exact_rows(Sample(data, np.ones(len(data)))).data
        ones, group = np.ones(len(data)), np.zeros(len(data), np.intp)
        if (fit := self.regression) is None:
            posterior, log_marginal, surprise = self._posteriors(data)
            features = Features(np.column_stack([posterior, log_marginal]), ones[:, None], group)
            return features, _influence(surprise)

        location, scale = fit.designs(predictors or Predictors.none(len(data)), fit.precision(data))
        shift, stretch = (0 * ones, ones) if fit.is_anchored else fit.place(location, scale)
        rows = standardised(data, shift, stretch, fit.spread)
        posterior, log_marginal, surprise = self._posteriors(rows)
        log_marginal += log_jacobian(rows, stretch)

        mean, log_sd = fit.location(location), fit.log_scale(scale)
        fits = fit.location, fit.log_scale
        if data.is_normal or fit.is_anchored or self.method.classical:
            scores = normal_scores(data, fits, (location, scale), fit.spread, self.method)
        else:
            scores = moment_functions(self.shape, *fits) @ posterior.T
            scores[0] *= fit.spread / np.exp(log_sd)
        tilts = np.empty((0, len(data)))
        if fit.tilt is not None:
            points, mass = self.shape.domain.points, self.shape.mass
            priors = fit.tilt.masses(points, mass, fit.tilt.eta(location, scale))
            tilted = posterior * priors / (mass + TINY)
            gain = tilted.sum(axis=1) + TINY
            tilts = fit.tilt.basis(points) @ (tilted / gain[:, None] - priors).T
            log_marginal += np.log(gain)

        place, width = (mean - fit.location.level) / fit.spread, log_sd - fit.log_scale.level
        own = [ones, place, place**2, width, *scores, *tilts, *(self.polynomials @ posterior.T)]
        shared = [log_marginal[None], expit(4 * (place - PLACES[:, None])), posterior.T]
        leverage = 0 * ones
        for design, score in zip((location, scale), scores, strict=True):
            columns = design.columns[1:]
            by = [ones, columns, score, *(tilts if fit.is_anchored else ())]
            shared += [columns * factor for factor in by]
            leverage += (columns**2).sum(axis=0) / max(len(columns), 1)
        group = group if location.group is None else location.group
        features = Features(np.vstack(shared).T, np.column_stack(own), group)
        return features, _influence(surprise * (1 + leverage))

    def _posteriors(self, data: Data) -> tuple[Array, Array, Array]:
        """Posterior masses, whose totals are G's scores; log marginals; and peak over marginal."""
        matrix, offset = likelihood_matrix(data, self.shape.domain)
        marginal = matrix @ self.shape.mass + TINY
        matrix *= self.shape.mass
        matrix /= marginal[:, None]
        # A far outlier's log marginal must not swamp the others'. Such a row is drawn anyway.
        return matrix, np.clip(offset + np.log(marginal), -1e3, 1e3), 1 / marginal


def _influence(bound: Array) -> Array:
    """A total is best estimated with chances in proportion to the root of its terms' squares."""
    return np.sqrt(np.minimum(bound, MOST_INFLUENCE**2))
