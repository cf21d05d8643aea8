"""A test's information curve I(θ), learnt from scores and the information at each."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gmodel.arrays import TINY, Array

if TYPE_CHECKING:
    from scipy.interpolate import BSpline, PPoly

ONE_CURVE = 0.03  # with less scatter than this in log information, there is one form
SEGMENTS = 16
PENALTIES = np.geomspace(1e-4, 1e6, 16)
STIFFNESS = 20.0  # the least penalty, per unit of the residual sum of squares
WEIGHT_BELOW = 0.02
BODY_NODES = 161
#: Where a tail is tabulated, in units of 1 / its rate of decay.
TAIL_NODES = np.sinh(np.arange(1, 97) / 24)
SLOWEST_DECAY = 0.1  # per SE of a score at the end of the range
# How many items a person at the end of the range is expected to fail (or, at the bottom, to pass).
ITEMS_LEFT_BY_ML = 0.95
ITEMS_LEFT_BY_WLE = 0.45

_KNOTS = np.arange(-3, SEGMENTS + 4) / SEGMENTS
_OUTWARD = np.array([-1.0, 1.0])


@dataclass(frozen=True)
class InformationCurve:
    """log I is a cubic spline from `low` to `high`, and dies away like a logistic item's beyond.

    Attributes
    ----------
    decay
        The final rate of that decay below and above, which is the slope of the outermost items.
    scatter
        The SD of log information about its mean curve. It is near 0 for one Rasch or 2PL form.
    """

    low: float
    high: float
    coefficients: list[float]
    decay: list[float]
    scatter: float

    @classmethod
    def learn(
        cls,
        theta: Array,
        log_information: Array,
        closed: tuple[bool, bool] = (False, False),
        edge: bool = True,
    ) -> "InformationCurve":
        """The curve along the top `edge` of the points, or else through their middle.

        An end is `closed` if zero or perfect scores lie past the last finite one.
        """
        # The margin keeps the ends from being any person's score.
        margin = 0.01 * np.exp(-log_information.mean() / 2)
        low, high = float(theta.min() - margin), float(theta.max() + margin)
        coefficients, scatter = _smoothed((theta - low) / (high - low), log_information, edge)
        level, slope, bend = (
            _spline(coefficients)([0, 1], k) / (high - low) ** k for k in range(3)
        )
        decay = _decay(np.exp(level), -slope * _OUTWARD, bend, closed)
        return cls(low, high, coefficients.tolist(), decay.tolist(), scatter)

    def __call__(self, theta: Array) -> Array:
        return self._information(theta)

    def log(self, theta: Array) -> Array:
        """log I, which stays finite however far out."""
        return np.interp(theta, self.nodes, self._logs)

    def expected_score(self, theta: Array) -> Array:
        """A'(θ) = ∫ I, which rises from 0 to `total`."""
        return self._expected_score(theta)

    def inverse(self, raw: Array) -> Array:
        """The θ with this expected score, which is its ML estimate."""
        theta = np.interp(raw, self.expected_score(self.nodes), self.nodes)
        step = (raw - self.expected_score(theta)) / np.maximum(self(theta), TINY)
        return theta + np.clip(step, -(most := (self.high - self.low) / BODY_NODES), most)

    def cumulant(self, theta: Array) -> Array:
        """A(θ) = ∫∫ I."""
        return self._cumulant(theta)

    def log_extreme(self, theta: Array, side: int) -> Array:
        """The log chance of a zero (side -1) or a perfect (side 1) score."""
        if side < 0:
            return -self.cumulant(theta)
        theta = np.minimum(theta, top := self.nodes[-1])
        return self.cumulant(top) - self.cumulant(theta) - self.total * (top - theta)

    def warm_correction(self, theta: Array) -> Array:
        """I' / 2I, which Warm's estimator adds to the slope of the log-likelihood."""
        return np.interp(theta, self.nodes, np.gradient(self._logs, self.nodes)) / 2

    def within_reach(self, theta: Array, step: Array) -> Array:
        """`theta`, moved inward until the raw score has room to change by `step` · I(θ)."""
        body = self.nodes[np.exp(self._logs - self._logs.max()) > 1e-6]
        passed, information = self.expected_score(body), self(body)
        room_below = np.maximum.accumulate(passed / information)
        room_above = np.maximum.accumulate(((self.total - passed) / information)[::-1])
        lowest = np.interp(-step, room_below, body, left=-np.inf)
        highest = np.interp(step, room_above, body[::-1], left=np.inf)
        return np.clip(theta, lowest, highest)

    @cached_property
    def total(self) -> float:
        return float(self.expected_score(self.nodes[-1]))

    @property
    def is_sharp(self) -> bool:
        """Whether every SE lay on the curve, as on one form with no skipped item."""
        return self.scatter <= ONE_CURVE

    @property
    def items(self) -> float:
        """The number of like binary items that measure as well. For them, ∫ √I = π √n."""
        return float((np.trapezoid(np.exp(self._logs / 2), self.nodes) / np.pi) ** 2)

    @property
    def shows_guessing(self) -> bool:
        """Whether log I falls at an end much faster than logistic items would let it."""
        return bool((self._falls > 2 * np.array(self.decay)).any())

    @cached_property
    def nodes(self) -> Array:
        below, above = (TAIL_NODES / rate for rate in self.decay)
        body = np.linspace(self.low, self.high, BODY_NODES)
        return np.concatenate([self.low - below[::-1], body, self.high + above])

    @property
    def _falls(self) -> Array:
        """The outward fall of log I at each end of the spline."""
        return -_spline(np.array(self.coefficients))([0, 1], 1) / (self.high - self.low) * _OUTWARD

    @cached_property
    def _logs(self) -> Array:
        spline = _spline(np.array(self.coefficients))
        # I ∝ 1 / cosh²(logit / 2), from the logit at which it falls as the spline does.
        start = np.arctanh(np.clip(self._falls / self.decay, 0, 0.999))[:, None]
        below, above = spline([[0], [1]]) + 2 * np.log(
            np.cosh(start) / np.cosh(start + TAIL_NODES / 2)
        )
        return np.concatenate([below[::-1], spline(np.linspace(0, 1, BODY_NODES)), above])

    @cached_property
    def _information(self) -> "PPoly":
        """Linear between the nodes and 0 outside them, so that its integrals are exact."""
        from scipy.interpolate import PPoly

        nodes, values, room = self.nodes, np.exp(self._logs), np.ptp(self.nodes)
        pieces = np.array([np.diff(values) / np.diff(nodes), values[:-1]])
        breaks = np.concatenate([nodes[:1] - room, nodes, nodes[-1:] + room])
        return PPoly.construct_fast(np.pad(pieces, [(0, 0), (1, 1)]), breaks)

    @cached_property
    def _expected_score(self) -> "PPoly":
        return self._information.antiderivative()

    @cached_property
    def _cumulant(self) -> "PPoly":
        return self._expected_score.antiderivative()


def _decay(information: Array, fall: Array, bend: Array, closed: tuple[bool, bool]) -> Array:
    """The slope a of the outermost items, from log I's outward fall and its bend at each end."""
    fall = np.maximum(fall, 0)

    def leaving(items: float) -> Array:
        """The slope at which 2I / (a (a + fall)) items are left."""
        rounded = (np.sqrt(fall**2 + 8 * information / items) - fall) / 2
        return np.maximum(rounded, np.sqrt(information / items))

    # For logistic items, (log I)'² - 2 (log I)'' = a² everywhere.
    slope = np.sqrt(fall**2 + 2 * np.maximum(-bend, 0))
    last = leaving(ITEMS_LEFT_BY_ML)
    return np.where(
        closed,
        np.maximum(np.clip(1.5 * slope, last / 2, last), 0.9 * fall),
        np.clip(slope, SLOWEST_DECAY * np.sqrt(information), leaving(ITEMS_LEFT_BY_WLE)),
    )


def _spline(coefficients: Array) -> "BSpline":
    from scipy.interpolate import BSpline

    return BSpline.construct_fast(_KNOTS, coefficients, 3)


def _smoothed(place: Array, values: Array, edge: bool) -> tuple[Array, float]:
    """A penalised spline on (0, 1), and the points' SD about their mean curve.

    The top `edge` is those who answered every item. Only they can reach the last finite scores, so
    it says best where zero and perfect scores begin.
    """
    identity = np.eye(SEGMENTS + 3)
    basis, level = _spline(identity)(place), values.mean()
    first, second, third = (d.T @ d for d in (np.diff(identity, k, axis=0) for k in (1, 2, 3)))
    # The lower differences settle the curve where there are only one or two distinct scores.
    roughness = third + 1e-5 * second + 1e-7 * first
    values, gram = values - level, basis.T @ basis
    inverses = np.linalg.inv(gram + PENALTIES[:, None, None] * roughness)
    squares = ((inverses @ (values @ basis) @ basis.T - values) ** 2).sum(axis=1)
    freedom = np.maximum(len(values) - 1.4 * (inverses * gram).sum(axis=(1, 2)), 0.1)
    best = np.argmin(squares / freedom**2)  # generalised cross-validation
    # Neighbours' differences measure scatter without taking a wavy curve for it.
    noise = min(squares[best], (np.diff(values[np.argsort(place)]) ** 2).sum() / 2)
    # Scatter comes in bands of equal raw score, which cross-validation takes for signal.
    penalty = max(PENALTIES[best], STIFFNESS * noise)
    weights = np.ones(len(values))
    for _ in range(6 if edge else 1):
        weighted = basis.T * (weights / weights.mean())
        coefficients = np.linalg.solve(weighted @ basis + penalty * roughness, weighted @ values)
        weights = np.where(values > basis @ coefficients, 1.0, WEIGHT_BELOW)
    return coefficients + level, float(np.sqrt(noise / len(values)))
