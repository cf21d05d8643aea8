"""Precision dependence: whether true values vary with their standard errors, and in what form."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from gmodel.arrays import TINY, Array, weighted_quantile
from gmodel.data.base import Sample
from gmodel.data.estimates import Estimates

WAVES = 4
FEWEST_PERSONS = 30
FARTHEST = 4.0  # robust SDs of log se beyond which a row counts as if it lay there
LEAST_RANGE = 0.02  # of log se, below which the SEs count as equal
CLEAR = float(chdtri(4, 1e-4))  # the test statistic that chance exceeds once in 10,000 times
LEAST_GAIN = 0.001  # log-likelihood per person, below which dependence does not matter
TIED_SHARE = 0.85  # of the estimates' variance, if explained by the SEs
# SEs that hardly differ (their 90th percentile over their 10th), and yet tell much about the
# estimates (in log-likelihood per person), were computed from them.
ALIKE, TELLING_GAIN = 1.45, 0.1
COMPONENTS = 24


@dataclass(frozen=True)
class Curve:
    """A line in log se, and waves around it. Both are constant outside `low` to `high`.

    `trend` (waves, 2) is taken out of the waves, so that the line has the average slope.
    """

    low: float
    high: float
    trend: Array

    @classmethod
    def of(cls, se: Array, weights: Array) -> "Curve | None":
        """None if the SEs do not vary."""
        limits = _limits(se, weights)
        if limits is None:
            return None
        plain = cls(*limits, np.zeros((WAVES, 2))).columns(se)
        line = np.vstack([np.ones(len(se)), plain[0] - limits[0]])
        weighted = line * weights
        return cls(*limits, np.linalg.lstsq(weighted @ line.T, weighted @ plain[1:].T)[0].T)

    def clamped(self, se: Array) -> Array:
        return np.clip(np.log(np.fmax(se, TINY)), self.low, self.high)

    def columns(self, se: Array) -> Array:
        log_se, frequency = self.clamped(se), np.arange(1, WAVES + 1)[:, None]
        rise = log_se - self.low
        waves = np.sin(frequency * (np.pi / (self.high - self.low) * rise)) / frequency**2
        return np.vstack([log_se, waves - self.trend[:, :1] - self.trend[:, 1:] * rise])


def _limits(se: Array, weights: Array) -> tuple[float, float] | None:
    """The range of log se, without exact rows and strays."""
    usable = (weights > 0) & (se > 1e-3 * weighted_quantile(se, weights, 0.5))
    if not usable.any():
        return None
    log_se, weights = np.log(se[usable]), weights[usable]
    low, middle, high = weighted_quantile(log_se, weights, [0.1, 0.5, 0.9])
    reach = max(FARTHEST * (high - low) / 2.56, 1.0)
    near = np.abs(log_se - middle) <= reach
    log_se, weights = log_se[near], weights[near]
    mean = np.average(log_se, weights=weights)
    if np.ptp(log_se) < LEAST_RANGE:
        return None
    # Rounded outwards, so that a saved fit holds no person's SE.
    step = np.sqrt(np.average((log_se - mean) ** 2, weights=weights)) / 8
    ends = (
        np.floor((log_se.min() - mean) / step - 0.13),
        np.ceil((log_se.max() - mean) / step + 0.13),
    )
    return float(mean + step * ends[0]), float(mean + step * ends[1])


class Rows(NamedTuple):
    """Estimates in units of their own spread, the variances of their noise, and weights."""

    value: Array
    noise: Array
    weights: Array

    @classmethod
    def of(cls, sample: Sample) -> "Rows":
        data, weights = sample
        assert isinstance(data, Estimates)
        low, middle, high = weighted_quantile(data.estimate, weights, [0.1, 0.5, 0.9])
        spread = max((high - low) / 2.56, float(weighted_quantile(data.se, weights, 0.5))) or 1.0
        noise = np.clip(data.se / spread, 1e-6, 1e50) ** 2
        if data.df is not None:
            noise *= data.df / np.maximum(data.df - 2, 0.5)
        return cls((data.estimate - middle) / spread, noise, weights)

    def reined(self) -> Array:
        limit = 5 * np.sqrt(1 + self.noise)
        return np.clip(self.value, -limit, limit)


def is_suggested(sample: Sample) -> bool:
    """A score test of whether the mean or variance of θ is linear or quadratic in log se.

    Neither moment of the estimates depends on the shape of G, and so the test does not.
    """
    data, weights = sample
    assert isinstance(data, Estimates)
    persons = weights.sum()
    limits = _limits(data.se, weights) if persons >= FEWEST_PERSONS else None
    if limits is None:
        return False
    rows = Rows.of(sample)
    value, variance = rows.reined(), 1.0
    for _ in range(4):
        # The floor keeps a few precise rows from taking all the weight.
        precision = 1 / (max(variance, 0.02) + rows.noise)
        residual = value - (weights * precision) @ value / (weights @ precision)
        share = weights * precision**2
        variance = share @ (residual**2 - rows.noise) / share.sum()
    low, high = limits
    place = (np.clip(np.log(np.maximum(data.se, TINY)), low, high) - low) / (high - low)
    powers = np.vstack([place, place**2])
    excess = precision**2 * (residual**2 - rows.noise - variance) / 2
    robust = assumed = 0.0
    for score, information in (precision * residual, precision), (excess, precision**2 / 2):
        weighted = weights * information
        contrasts = powers - (powers @ weighted / weighted.sum())[:, None]
        total = contrasts @ (weights * score)
        robust += _distance(total, (contrasts * (weights * score**2)) @ contrasts.T)
        assumed += _distance(total, (contrasts * weighted) @ contrasts.T)
    return bool(min(robust, assumed) > max(CLEAR, 2 * LEAST_GAIN * persons))


def _distance(total: Array, covariance: Array) -> float:
    """Mahalanobis's, squared. The covariance is singular if there are only two SEs."""
    ridge = 1e-9 * np.trace(covariance) + TINY
    return float(total @ np.linalg.solve(covariance + ridge * np.eye(2), total))


class Verdict(Enum):
    """What a fitted dependence is worth."""

    USEFUL = "useful"
    #: One flexible G for all rows describes them as well.
    NO_BETTER = "no better"
    #: The SEs all but determine the estimates, so the model would take noise for truth.
    DETERMINED = "determined"
    #: Rows of like SE vary less than their noise, so the SEs cannot be what they claim.
    IMPOSSIBLE = "impossible"


def judge(raw: Sample, standardised: Sample, se: Array) -> Verdict:
    """Compare the rows before and after the fitted location and scale are taken out."""
    weights, persons = raw.weights, raw.weights.sum()
    before, after = Rows.of(raw), Rows.of(Sample(standardised.data, weights))
    if _is_too_tight(after, se) and not _is_too_tight(before, np.zeros(len(weights))):
        return Verdict.IMPOSSIBLE
    # Each set of rows has its own unit, which the noise's two sizes give back.
    stretch = np.sqrt(before.noise / after.noise)
    typical = weights / (1 + before.noise)
    total = np.cov(before.reined(), aweights=typical, bias=True)
    if typical @ (after.reined() * stretch) ** 2 / typical.sum() < (1 - TIED_SHARE) * total:
        return Verdict.DETERMINED
    gain = _flexible_fit(after) - _flexible_fit(before)
    low, high = weighted_quantile(se, weights, [0.1, 0.9])
    if gain > TELLING_GAIN * persons and high < ALIKE * low:
        return Verdict.DETERMINED
    return Verdict.USEFUL if gain > max(3.0, LEAST_GAIN * persons / 2) else Verdict.NO_BETTER


def _is_too_tight(rows: Rows, se: Array) -> bool:
    """Whether, in any fifth of the rows by SE, the estimates vary clearly less than noise would."""
    edges = weighted_quantile(se, rows.weights, [0.2, 0.4, 0.6, 0.8])
    part = np.searchsorted(edges, se)
    persons = np.bincount(part, rows.weights)
    precision = rows.weights / rows.noise
    mean = np.bincount(part, precision * rows.value) / (np.bincount(part, precision) + TINY)
    ratio = np.bincount(part, precision * (rows.value - mean[part]) ** 2) / np.maximum(
        persons - 1, 1
    )
    # The cube root of a chi-square is nearly normal.
    z = (np.cbrt(ratio) - 1) * np.sqrt(4.5 * np.maximum(persons - 1, 0))
    return bool(((ratio < 0.7) & (z < -3.5)).any())


def _flexible_fit(rows: Rows) -> float:
    """The log-likelihood of estimate / se under a rough mixture of normals, fitted by EM."""
    levels = (np.arange(COMPONENTS) + 0.5) / COMPONENTS
    centres = weighted_quantile(rows.value, rows.weights, levels)
    gaps = np.diff(centres, prepend=centres[0], append=centres[-1])
    widths = np.minimum(gaps[:-1], gaps[1:]) + 1e-3
    variance = rows.noise[:, None] + np.append(widths**2, [1.0, 9.0])
    square = (rows.value[:, None] - np.append(centres, [0.0, 0.0])) ** 2
    matrix = np.exp(-np.minimum(square / variance, 200) / 2) / np.sqrt(variance)
    # A heavy tail, so that an outlier costs both models alike.
    tail = 1e-3 / (np.sqrt(1 + rows.noise) + rows.value**2 / np.sqrt(1 + rows.noise))
    matrix += tail[:, None]
    mass = np.ones(matrix.shape[1])
    for _ in range(25):
        mass *= ((rows.weights / (matrix @ mass)) @ matrix) ** 1.5
        mass /= mass.sum()
    return float(rows.weights @ np.log((matrix @ mass) * np.sqrt(rows.noise)))
