"""The likelihood of item responses, rebuilt from a score, its SE and the information curve.

For Rasch, 2PL and partial credit items, log L(θ) = T θ - A(θ), where A'' = I. A score is the root
of an equation in the weighted raw score T, so it gives T back.
"""

from dataclasses import dataclass, replace

import numpy as np

from gmodel.arrays import TINY, Array, normalised_exp
from gmodel.irt.scores.forms import offsets
from gmodel.irt.scores.information import InformationCurve

_STEPS = np.linspace(-5.5, 5.5, 23)  # the quadrature for an EAP score, in posterior SDs


@dataclass(frozen=True)
class Scoring:
    """How scores were made: the estimator, and for MAP and EAP the normal prior's mean and SD."""

    kind: str
    prior: tuple[float, float] | None

    def pull(self, theta: Array) -> Array:
        """Minus the slope of the log prior."""
        return 0 * theta if self.prior is None else (theta - self.prior[0]) / self.prior[1] ** 2

    def unshrunk(self, estimate: Array, se: Array) -> tuple[Array, Array]:
        """The centre and width of a normal likelihood that would have given each score."""
        if self.prior is None:
            return estimate, se
        mean, sd = self.prior
        gap = estimate - mean
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            # Guessing can leave a posterior wider than the prior. One that moved says a little.
            precision = np.maximum((sd / se) ** 2 - 1, np.abs(gap) / (4 * sd))
            precision = np.where((precision < 1e-3) | np.isinf(se), 0, precision)
            return estimate + np.where(precision == 0, 0, gap / precision), sd / np.sqrt(precision)

    def shrunk(self, centre: Array, width: Array) -> tuple[Array, Array]:
        """The inverse of `unshrunk`."""
        if self.prior is None:
            return centre, width
        mean, sd = self.prior
        total = np.hypot(sd, width)
        return mean + (centre - mean) * (sd / total) ** 2, sd * (width / total)

    def se_at(self, information: Array) -> Array:
        """The SE that is reported where the test has this information."""
        return (information + (0 if self.prior is None else self.prior[1] ** -2) + TINY) ** -0.5


@dataclass(frozen=True)
class Rebuilt:
    """log L(estimate + u) = slope · u - size · [A(place + u) - A(place) - A'(place) u], by row."""

    curve: InformationCurve
    estimate: Array
    place: Array
    size: Array
    slope: Array

    @classmethod
    def of(
        cls,
        curve: InformationCurve,
        scoring: Scoring,
        estimate: Array,
        se: Array,
        slack: float = 1.0,
    ) -> "Rebuilt":
        """A size that is within a factor of `slack` of 1 is taken as 1."""
        information = scoring.unshrunk(estimate, se)[1] ** -2.0
        place = estimate + offsets(curve, estimate, np.log(information))
        slope = -curve.warm_correction(place) if scoring.kind == "wle" else scoring.pull(estimate)
        if scoring.prior is not None:
            place = curve.within_reach(place, slope / information)
        rows = cls(curve, estimate, place, information / curve(place), slope)
        if scoring.kind == "eap":
            rows = rows._with_moments(scoring, se)
            information = rows.size * curve(place)
            place = curve.within_reach(place, rows.slope / information)
            rows = replace(rows, place=place, size=information / curve(place))._with_moments(
                scoring, se
            )
        rows = replace(rows, size=np.clip(1, rows.size / slack, rows.size * slack))
        # No raw score lies below zero or above perfect, so no likelihood rises without end.
        passed = curve.expected_score(place)
        limits = -rows.size * passed, rows.size * (curve.total - passed)
        return replace(rows, slope=np.clip(rows.slope, *limits))

    def log_likelihood(self, theta: Array) -> Array:
        step = theta - self.estimate[:, None]
        return self.slope[:, None] * step - self.size[:, None] * self._bend(step)

    def normal_score(self, theta: Array) -> Array:
        """z such that Φ(z) is the chance of a lower raw score than each row's.

        This is Barndorff-Nielsen's r* = r + log(q / r) / r, from the signed root r of the
        likelihood ratio and Wald's q. It allows for the raw score's skewness.
        """
        peak = self.curve.inverse(self.curve.expected_score(self.place) + self.slope / self.size)
        centre, root = self.estimate + peak - self.place, np.sqrt(self.size * self.curve(peak))
        at_peak = Rebuilt(self.curve, centre, peak, self.size, 0 * peak)
        q = (centre[:, None] - theta) * (root := np.maximum(root, TINY)[:, None])
        near = np.abs(q) < 0.01  # there the correction is 0 / 0, and is taken from close by
        far = np.where(near, 0.01, q)
        r = np.sqrt(np.maximum(2 * self.size[:, None] * at_peak._bend(-far / root), 1e-12))
        r = np.copysign(r, far)
        return r + np.log(far / r) / r + (q - far)

    def information(self, theta: Array) -> Array:
        place = theta + (self.place - self.estimate)[:, None]
        return self.size[:, None] * np.exp(self.curve.log(place))

    def _bend(self, step: Array) -> Array:
        place, curve = self.place[:, None], self.curve
        bend = curve.cumulant(place + step)
        bend -= curve.cumulant(place) + curve.expected_score(place) * step
        return bend

    def _with_moments(self, scoring: Scoring, sd: Array) -> "Rebuilt":
        """The size and slope at which the scoring prior gives each row's posterior mean and SD."""
        assert scoring.prior is not None
        step, information = sd[:, None] * _STEPS, self.size * self.curve(self.place)
        bend, prior_bend = self._bend(step), (step / scoring.prior[1]) ** 2 / 2
        pull = scoring.pull(self.estimate)
        size, tilt = self.size, self.slope - pull
        for _ in range(3):
            mass = normalised_exp(tilt[:, None] * step - size[:, None] * bend - prior_bend)
            mean = mass @ _STEPS
            variance = mass @ _STEPS**2 - mean**2
            growth = np.clip((1 - 1 / variance) / (information * sd**2), -0.3, 0.5)
            skew = np.vecdot(mass * (_STEPS - mean[:, None]), bend)
            tilt += (growth * size * skew - mean) / sd
            size = size * (1 + growth)
        return replace(self, size=size, slope=pull + tilt)


def rescore(
    curve: InformationCurve,
    scoring: Scoring,
    theta: Array,
    offset: Array,
    size: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """New scores and SEs of persons at `theta` whose information is size · I(θ + offset)."""
    # A binomial count with the raw score's mean and variance is as skewed and as bounded.
    chance = np.clip(curve.expected_score(theta + offset) / curve.total, 1e-12, 1 - 1e-12)
    items = size * chance * (1 - chance) * curve.total**2 / np.exp(curve.log(theta + offset))
    trials = np.clip(items + rng.random(len(theta)), 1, 1e15).astype(np.int64)
    share = rng.binomial(trials, chance) / trials

    def slope(place: Array) -> Array:
        likelihood = size * (share * curve.total - curve.expected_score(place))
        if scoring.kind == "wle":
            return likelihood + curve.warm_correction(place)
        return likelihood - scoring.pull(place - offset)

    place, reach = np.full(len(theta), curve.nodes[[0, -1]].mean()), np.ptp(curve.nodes) / 2
    for _ in range(32):
        reach /= 2
        place += reach * np.sign(slope(place))
    estimate, information = place - offset, size * np.exp(curve.log(place))
    if scoring.prior is None:
        extreme = (scoring.kind == "ml") & ((share == 0) | (share == 1))
        estimate = np.where(extreme, np.copysign(np.inf, share - 0.5), estimate)
        return estimate, np.where(extreme, np.nan, information**-0.5)
    se = scoring.se_at(information)
    if scoring.kind == "map":
        return estimate, se
    step = se[:, None] * _STEPS
    bend = Rebuilt(curve, estimate, place, size, size)._bend(step)
    mass = normalised_exp(-size[:, None] * bend - (step / scoring.prior[1]) ** 2 / 2)
    mean = mass @ _STEPS
    return estimate + se * mean, se * np.sqrt(mass @ _STEPS**2 - mean**2)
