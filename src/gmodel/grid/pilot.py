"""A rough normal fit to one cluster of rows, which sets the place and the unit of its grid."""

from dataclasses import dataclass, replace

import numpy as np

from gmodel.arrays import Array, weighted_quantile
from gmodel.data.base import Sample
from gmodel.data.compression import exact_ties
from gmodel.distribution.support import Support
from gmodel.grid.bayes import likelihood_matrix
from gmodel.links import IDENTITY

# The SDs from the centre at which nodes start to spread out, and the splines' tails to grow heavy.
# On a log scale that comes later, since a heavy tail there would run away with G's mean and SD.
STRETCH_FROM, LINKED_STRETCH_FROM = 2.5, 5.0
MARGIN = np.array([-0.15, 0.15])  # on the axis, past the farthest row: two more nodes
REACH = 4.5  # SDs that the grid covers at least; a normal has 3 in a million beyond


@dataclass(frozen=True)
class Pilot:
    """G as a normal, and the stretch from `low` to `high` in which true values may lie.

    Attributes
    ----------
    centre, sd
        The estimates, ignoring heavy tails.
    spread
        An upper limit for that SD, which is the unit of the grid.
    noise
        The width of a typical informative row's likelihood.
    """

    centre: float
    sd: float
    spread: float
    noise: float
    low: float = -np.inf
    high: float = np.inf
    stretch: float = STRETCH_FROM

    def to_axis(self, theta: Array) -> Array:
        """An axis in SDs near the centre. It grows as log log θ, so the heaviest tail is short."""
        z = (theta - self.centre) / (self.stretch * self.spread)
        return self.stretch * 1.5 * np.arcsinh(np.arcsinh(z) / 1.5)

    def from_axis(self, axis: Array) -> Array:
        z = np.sinh(1.5 * np.sinh(axis / (1.5 * self.stretch)))
        return self.centre + self.stretch * self.spread * z

    def nodes(self, low: float, high: float, per_sd: float) -> Array:
        """Nodes evenly spaced on that axis, from just above `low` to just below `high`."""
        first, last = self.to_axis(np.array([low, high])) * per_sd
        return self.from_axis(np.arange(np.ceil(first + 0.25), np.floor(last - 0.25) + 1) / per_sd)


def fit_pilot(sample: Sample) -> Pilot:
    """For rows of positive weight."""
    # Many exact zeros, say, make an atom, and tell nothing of the scale of the rest.
    rows, _, sharing = exact_ties(sample)
    data, weights = sample.data, sample.weights.copy()
    weights[rows] /= np.maximum(sharing, 1)
    sample, (x, width) = Sample(data, weights), data.approximation()

    pilot, reach = _fit_bulk(x, width, weights)
    if not data.is_normal:
        start = np.array(data.reach(weights) or [pilot.centre] * 2)
        # Each pass is a step of Newton's method, and rare events start some steps from the top.
        for _ in range(3):
            better, reach = _fit_bulk(*_matched(sample, pilot, start), weights, most=pilot.noise)
            pilot = replace(better, noise=pilot.noise)
    if data.link is not IDENTITY:
        pilot = replace(pilot, stretch=LINKED_STRETCH_FROM)
    ends = np.concatenate([_needed(sample, pilot), data.reach(weights) or []])
    low, high = pilot.from_axis(pilot.to_axis(np.array([ends.min(), ends.max()])) + MARGIN)
    down = up = reach
    if data.link is not IDENTITY:
        # Where results grow as exp θ, a few rows' normal tail would run away with G's mean and SD.
        most = (
            np.abs([ends.min(), ends.max()] - np.array(pilot.centre)) + 2 * pilot.noise + np.log(10)
        )
        down, up = np.where(
            np.isinf([data.link.low, data.link.high]), np.minimum(most, reach), reach
        )
    return replace(pilot, low=min(low, pilot.centre - down), high=max(high, pilot.centre + up))


def fit_normal(x: Array, width: Array, weights: Array) -> tuple[float, float, float, float]:
    """For x ~ N(mean, SD² + width²): the mean, its SE, the SD by REML and its upper limit."""
    unit, origin = _precise_width(width, weights, 0.25), x[width.argmin()]
    x, noise = (x - origin) / unit, np.minimum(width / unit, 1e30) ** 2
    widest = max(np.ptp(x[noise <= 25]), (np.abs(x) - 5 * np.sqrt(noise)).max(), 1.0)
    trials = np.geomspace(noise.min() / np.sqrt(weights.sum() + 1) / 10, widest**2, 12)
    precision = 1 / (noise + trials[:, None])
    totals = precision @ weights
    means = precision @ (weights * x) / totals
    deviance = (precision * (x - means[:, None]) ** 2 - np.log(precision)) @ weights
    variance = trials[(deviance + np.log(totals)).argmin()]
    for _ in range(8):  # Fisher scoring, from the best of the trials
        precision = 1 / (noise + variance)
        weighted, total = weights * precision, weights @ precision
        excess = (x - weighted @ x / total) ** 2 + 1 / total - noise
        variance = max((weighted * precision) @ excess / (weighted @ precision), variance / 10)
    # The variance that is 1.4 of its own SEs above the estimate. It is approached from above,
    # since one exact row would pin it to 0 from below.
    limit = variance + 1
    for _ in range(8):
        limit = variance + 2 / np.sqrt(weights @ (noise + limit) ** -2)
    weighted = weights / (noise + limit)
    mean, mean_se = weighted @ x / weighted.sum(), weighted.sum() ** -0.5
    return float(origin + unit * mean), unit * mean_se, unit * variance**0.5, unit * limit**0.5


def _fit_bulk(x: Array, width: Array, weights: Array, most: float = np.inf) -> tuple[Pilot, float]:
    """A normal that heavy tails do not widen, and how far from its centre the grid must reach.

    Where rows say next to nothing of the SD, it is taken to be of the order of `most`.
    """
    centre, centre_se, sd, limit = fit_normal(x, width, weights)
    information = weights / (1 + np.minimum(width / limit, 1e30) ** 2)
    noise = max(
        float(weighted_quantile(width, information, 0.5)), _precise_width(width, weights, 0)
    )
    low, middle, high = weighted_quantile(x, information, [0.1, 0.5, 0.9])
    bulk = max((high - low) / 2, noise)  # 1.3 SDs of a normal
    if limit > 2 * bulk:
        centre, centre_se, limit = float(middle), min(centre_se, bulk), 2 * bulk
    limit = min(float(np.hypot(limit, centre_se)), max(most, 1.5 * sd))
    spread = min(limit, float(bulk))
    return Pilot(centre, min(sd, spread), spread, noise), REACH * limit


def _precise_width(width: Array, weights: Array, share: float) -> float:
    """A low quantile of the widths, which no one person can set alone."""
    return float(weighted_quantile(width, weights, np.clip(1.5 / weights.sum(), share, 1)))


def _matched(sample: Sample, pilot: Pilot, start: Array) -> tuple[Array, Array]:
    """Normal likelihoods that give each row its true posterior mean and variance under the pilot.

    A count of 0 with almost no exposure looks like a very high rate, but here it says nothing.
    """
    x, width = sample.data.approximation()
    sd = max(pilot.spread, pilot.noise / 4)
    centre = float(np.clip(pilot.centre, start[0] - sd, start[1] + sd))
    z = np.linspace(-6, 6, 37)
    wide = width > sd / 2  # narrower ones are nearly normal, and fall between these nodes
    if not wide.any():
        return x, width
    matrix = likelihood_matrix(sample.data.take(wide), Support(atoms=centre + sd * z))[0]
    total, first, second = (np.vander(z, 3, increasing=True).T * np.exp(-(z**2) / 2)) @ matrix.T
    shift = first / total
    # The share of the prior's variance that is kept. A row that moves the mean and keeps it all
    # would be matched by a normal infinitely far out, so it is held to about two widths away.
    kept = np.clip(second / total - shift**2, 0.05, 1 - np.clip(shift**2 / 4, 1e-9, 0.1))
    x, width = x.copy(), width.copy()
    x[wide], width[wide] = centre + sd * shift / (1 - kept), sd * np.sqrt(kept / (1 - kept))
    return x, width


def _needed(sample: Sample, pilot: Pilot) -> Array:
    """How far out the rows need G to go. A row that noise can explain needs only the centre.

    A row prefers its own place to the centre by a likelihood ratio. Against that stand the odds on
    being one of the few rows so far out, and the chance of such a place under Cauchy tails.
    """
    (data, weights), (x, width) = sample, sample.data.approximation()
    if data.is_normal:
        log_ratio = np.minimum(np.abs(x - pilot.centre) / width, 1e100) ** 2 / 2
    else:
        at_centre = data.log_likelihood(np.array([pilot.centre]))[:, 0]
        log_ratio = data.log_likelihood(x[:, None])[:, 0] - at_centre
    order = np.argsort(-log_ratio)
    distance, width = (x - pilot.centre)[order], width[order]
    odds = np.log1p(weights.sum() / np.maximum(np.cumsum(weights[order]), 1))
    price = odds + np.log1p((distance / np.hypot(pilot.spread, width)) ** 2)
    believed = np.clip(
        (log_ratio[order] - price) / 2, 0, 1
    )  # gradual, so that the grid never jumps
    return (
        pilot.centre + np.outer([-3, 3], believed * width).ravel() + np.tile(believed * distance, 2)
    )
