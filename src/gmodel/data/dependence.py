"""Whether true values seem to vary with how precisely they were measured.

If the SEs were fixed before the estimates were seen, such a dependence is real, and one prior
shrinks every row towards the wrong place. If they were computed from the same observations it is
noise, and modelling it takes that noise for truth. The two can give the same table, so where the
difference matters the user is asked. A size that is fixed in advance leaves nothing to ask.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import chdtr, chdtrc, fdtrc

from gmodel.arrays import TINY, Array, robust_centre_and_sd, weighted_quantile
from gmodel.data.base import Sample, even_rows
from gmodel.data.cells import Cells

PERSONS_TESTED = 4_000  # a dependence that so many cannot show would hardly move a posterior
CLEAR = 1e-4  # the p-value; it keeps false stops under one in a thousand
# The root mean square distance between the two readings' posterior means, in posterior SDs, that
# counts as material. Under it, choosing wrongly adds less than 4% to the squared error.
MATERIAL = 0.2
WINSORISED_AT = 5.0  # marginal SDs; an outlier would otherwise decide the test of the variance
# Known SEs make a funnel, about which log se scatters by 0.5 or more. SEs that were computed from
# the estimates lie on a curve, to within the rounding or the differences between test forms.
CURVE_SCATTER, CURVE_SHARE = 0.15, 0.35
LEAST_SPREAD = 0.035  # SEs whose logs have a smaller SD are as good as equal

QUESTION = """\
{finding}, and the data cannot tell why. The answer changes the results, so say which it is.
If each SE was computed from the same observations as its estimate, give those:
  test scores      Scores(estimate, se, kind="wle")   --kind wle (or ml, map, eap)
  proportions      Binomial(successes, trials)        --kind binomial
  counts, rates    Poisson(counts, exposure)          --kind poisson
  means            Means(mean, sd, n)                 --kind means
  correlations     Correlations(r, n)                 --kind correlation
  log odds ratios  TwoByTwo(events, n, control_events, control_n)   --kind two-by-two
  ratios           Estimates.from_interval(estimate, low, high, ratio=True)   --ratio
  SEs on few df    Estimates(estimate, se, df=n - 1)  --df
If the SEs were fixed before the estimates were seen, let true values depend on them:
  precision_dependence=True    --precision-dependence
To take the SEs as known and the noise as normal, with one prior for all rows:
  precision_dependence=False   --no-precision-dependence"""
TOO_STEADY = """\
The noisiest rows vary less than their SEs say: the tenth with the largest SEs show {share:.0%} of
the variance that noise alone would give. No distribution of true values explains that.
Check that se holds standard errors, and not SDs or variances, and that the estimates were not
already shrunk or capped. If each SE was computed from the same observations as its estimate,
give those instead (on the command line, see --kind). To take the SEs as they are:
  precision_dependence=False   --no-precision-dependence"""


class Dependence(NamedTuple):
    """How the estimates are related to their SEs.

    Attributes
    ----------
    p_value
        For the hypothesis that the true values are independent of the SEs.
    move
        How far modelling a clear dependence would move the posterior means, in posterior SDs.
    is_curve
        Whether the SEs are a function of the estimates.
    noise_shown
        The variance of the noisiest rows, over what their SEs alone would give, if that is clearly
        under 1.
    """

    p_value: float = 1.0
    move: float = 0.0
    is_curve: bool = False
    noise_shown: float | None = None

    @property
    def matters(self) -> bool:
        return self.p_value < CLEAR and self.move > MATERIAL

    @property
    def finding(self) -> str:
        if self.is_curve:
            return "se is a function of estimate"
        return "The SEs are related to the estimates"

    @property
    def question(self) -> str:
        if self.noise_shown is not None and not self.is_curve:
            return TOO_STEADY.format(share=self.noise_shown)
        return QUESTION.format(finding=self.finding)


def tested_persons(sample: Sample) -> Sample:
    """An even sample of persons, one to a row."""
    rows = even_rows(sample.weights, PERSONS_TESTED)
    return Sample(sample.data.take(rows), np.ones(len(rows)))


def dependence_on_se(sample: Sample) -> Dependence:
    """The test for estimates whose SEs are said to be known.

    Each distinct row is one piece of evidence whatever its weight, since rows that repeat exactly
    cannot have had independent noise.
    """
    data, weights = sample.where(sample.is_counted())
    estimate, se = data.approximation()
    if not len(se) or not np.ptp(se):
        return Dependence()
    ranks = [np.unique(values, return_inverse=True)[1] for values in (estimate, se)]
    cells = Cells.of(ranks, weights)
    estimate, se = estimate[cells.member], se[cells.member]
    if (log_se := _winsorised_logs(se, cells.weights)) is None:
        return Dependence()
    moments = _Moments.of(estimate, se, log_se, cells.weights)
    on_curve = _curve_p_value(estimate, log_se)
    p_value = min(moments.p_value(evidence=np.ones(len(se))), on_curve)
    if p_value >= CLEAR:
        return Dependence(p_value)
    return Dependence(p_value, moments.move(), on_curve < CLEAR, moments.noise_shown())


def dependence_on_size(estimate: Array, se: Array, size: Array, weights: Array) -> Dependence:
    """The test for unbiased estimates whose noise has a known variance, se²."""
    estimate, se, size, weights = (values[weights > 0] for values in (estimate, se, size, weights))
    if (log_size := _winsorised_logs(size, weights)) is None:
        return Dependence()
    moments = _Moments.of(estimate, se, log_size, weights)
    evidence = weights * min(PERSONS_TESTED / weights.sum(), 1)
    return Dependence(moments.p_value(evidence), moments.move())


def unbiased(sample: Sample) -> tuple[Array, Array] | None:
    """Each row's own estimate, and an SE for it that does not depend on the row's outcome."""
    data, weights = sample
    if (own := data.unbiased(weights)) is not None:
        return own
    if data.bell_shaped:
        return data.approximation()
    estimate = data.observed()
    factors = data.error_factors(np.zeros(1))
    if factors is None:
        return None
    # The noise is that at the mean true value, less the outliers that the test will winsorise.
    limit = centre = np.inf
    for _ in range(2):
        bulk = np.minimum(estimate, centre + limit)
        if (
            typical := data.error_factors(np.average(bulk, weights=weights / factors[0])[None])
        ) is None:
            return None
        se = np.sqrt(typical[0] * typical[1])
        centre, spread = robust_centre_and_sd(estimate, se, weights)
        limit = WINSORISED_AT * np.hypot(spread, se)
    return estimate, se


class _Moments(NamedTuple):
    """Estimates less their mean, in units of their spread, under one prior for all.

    E residual = 0 and E residual² = variance + noise whatever the shape of G, and so the test of
    whether either follows a quadratic in the log precision does not depend on that shape.
    """

    residual: Array
    noise: Array
    variance: float
    powers: Array
    weights: Array

    @classmethod
    def of(cls, estimate: Array, se: Array, log_precision: Array, weights: Array) -> "_Moments":
        centre, spread = robust_centre_and_sd(estimate, se, weights)
        noise = np.clip(se / spread, 1e-6, 1e50) ** 2
        limit = WINSORISED_AT * np.sqrt(1 + noise)
        value, variance = np.clip((estimate - centre) / spread, -limit, limit), 1.0
        for _ in range(4):  # Fisher scoring for the variance, which has settled by then
            precision = 1 / (_floored(variance) + noise)
            residual = value - (weights * precision) @ value / (weights @ precision)
            share = weights * precision**2
            variance = share @ (residual**2 - noise) / share.sum()
        place = (log_precision - log_precision.min()) / np.ptp(log_precision)
        return cls(residual, noise, variance, np.vander(place, 3, increasing=True).T, weights)

    def p_value(self, evidence: Array) -> float:
        """The score test, where each row is worth `evidence` independent persons.

        The scores' variance is taken once from the rows and once from normal theory. Heavy tails
        mislead the second and skewness the first, so the weaker result counts.
        """
        robust = normal = 0.0
        repeats = self.weights**2 / evidence
        for score, information in self._scores():
            weighted = self.weights * information
            contrasts = self.powers[1:] - (self.powers[1:] @ weighted / weighted.sum())[:, None]
            total = contrasts @ (self.weights * score)
            robust += total @ _solve((contrasts * (repeats * score**2)) @ contrasts.T, total)
            normal += total @ _solve((contrasts * (repeats * information)) @ contrasts.T, total)
        return float(chdtrc(4, min(robust, normal)))

    def move(self) -> float:
        """The distance between the two readings' posterior means, for a normal G."""
        mean, excess = (
            _solve(
                (self.powers * (self.weights * i)) @ self.powers.T, self.powers @ (self.weights * s)
            )
            @ self.powers
            for s, i in self._scores()
        )
        one, each = _floored(self.variance), _floored(self.variance + excess)
        pooled = self.residual * one / (one + self.noise)
        apart = mean + (self.residual - mean) * each / (each + self.noise)
        squares = (apart - pooled) ** 2 * (1 / one + 1 / self.noise)
        return float(np.sqrt(np.average(squares, weights=self.weights)))

    def noise_shown(self) -> float | None:
        """Whatever G is, the sum of squares is about χ² or larger."""
        noisiest = self.noise >= np.quantile(self.noise, 0.9)
        squares = (self.residual**2 / self.noise)[noisiest]
        return float(squares.mean()) if chdtr(len(squares), squares.sum()) < CLEAR else None

    def _scores(self) -> list[tuple[Array, Array]]:
        """Each row's score and information for the mean of G, and for its variance."""
        precision = 1 / (_floored(self.variance) + self.noise)
        excess = self.residual**2 - self.noise - self.variance
        return [
            (precision * self.residual, precision),
            (precision**2 * excess / 2, precision**2 / 2),
        ]


def _floored(variance: Array | float) -> Array:
    """A variance of at least 2% of the estimates', so that no few precise rows take all weight."""
    return np.maximum(variance, 0.02)


def _curve_p_value(estimate: Array, log_se: Array) -> float:
    """The F test of a polynomial in the estimates' ranks, if the SEs lie as close as on a curve.

    A frequency table of test scores has too few distinct rows for the test of moments.
    """
    rows, (distinct, which) = len(estimate), np.unique(estimate, return_inverse=True)
    degree = int(np.clip(len(distinct) // 4, 2, 8))
    if len(distinct) < degree + 2:
        return 1.0
    basis, centred = (
        legvander(np.linspace(-1, 1, len(distinct))[which], degree),
        log_se - log_se.mean(),
    )
    left = np.sum((centred - basis @ _solve(basis.T @ basis, centred @ basis)) ** 2) + TINY
    explained, df = centred @ centred - left, rows - degree - 1
    if left > CURVE_SCATTER**2 * df or explained < CURVE_SHARE * (centred @ centred):
        return 1.0
    return float(fdtrc(degree, df, explained / degree / (left / df)))


def _winsorised_logs(values: Array, weights: Array) -> Array | None:
    """Logs with their outer 1% pulled in, as an SE of 0 must be. None if they hardly vary."""
    positive = values > 0
    if not positive.any():
        return None
    logs = np.log(
        np.clip(values, *weighted_quantile(values[positive], weights[positive], [0.01, 0.99]))
    )
    shares = weights / weights.sum()
    return logs if shares @ (logs - shares @ logs) ** 2 > LEAST_SPREAD**2 else None


def _solve(matrix: Array, vector: Array) -> Array:
    """With a trace of a ridge, as the matrix is singular if there are only two SEs."""
    ridge = 1e-9 * np.trace(matrix) + TINY
    return np.linalg.solve(matrix + ridge * np.eye(len(matrix)), vector)
