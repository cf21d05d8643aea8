"""Estimating location and scale, with u taken as normal for this purpose only.

For normal estimates the equations use no more than means and variances, so they hold whatever
the shape of G. Any other likelihood is stood in for by the normal one that gives the same
posterior mean and variance; at convergence that is marginal maximum likelihood.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array, weighted_quantile
from gmodel.data.base import Data, Sample
from gmodel.errors import ConvergenceError
from gmodel.regression.linear import Design, Equation, Linear, with_correlated_scores
from gmodel.regression.normal_approximation import NormalApproximation

MAX_STEPS = 1_000
MAX_PASSES = 200
# Unless u is normal, the fit goes on under its own shape, and converges there. So it needs no more
# passes than these, nor a smaller squared change for each person.
PASSES_FOR_START, CHANGE_FOR_START = 12, 3e-5
MEMORY = 4  # passes from which the next is extrapolated
# A row pulls no harder than one whose posterior mean is this many SDs out. Its pull on the scale
# fades as far from all the rows, or a twentieth of them lying out there would run away with it.
OUTLYING = 4.5
SPENT_LEVERAGE = 0.99  # a row that fixes a coefficient alone says nothing about G
UNRESOLVED = 0.1  # of a precise row's SE; such an SD adds a hundredth to its variance
LOG_SCALE_RANGE = 16.0  # how far the log scale may stray from that of the rows' whole spread
PASS_TOLERANCE = 1e-3  # the squared change, in SEs, at which the approximations are left alone


class Method(NamedTuple):
    """How the scale is estimated. The defaults suit a G of unknown shape.

    `classical` is the textbook normal model: no row is winsorised, and the scale may reach 0.
    """

    restricted: bool = True
    classical: bool = False
    #: The squared size of a step, in SEs, at which the iteration ends.
    tolerance: float = 1e-3


@dataclass(frozen=True)
class Estimation:
    """The two regressions, θ ~ N(location, exp(2 · log_scale)), on their way to a solution."""

    counts: Array
    method: Method
    spread: float
    least_sd: float
    #: The rows' own estimates, and the normal likelihoods that now stand in for theirs.
    observed: NormalApproximation
    rows: NormalApproximation
    location_equation: Equation
    scale_equation: Equation
    location: Linear
    log_scale: Linear
    #: What the fitted shape of u adds to each row's two scores, over a normal one. (2, rows)
    corrections: Array = field(default_factory=lambda: np.zeros((2, 1)))

    @property
    def mean(self) -> Array:
        return self.location(self.location_equation.design)

    @property
    def variance(self) -> Array:
        return np.exp(2 * self._log_sd(self.log_scale))

    @property
    def seen(self) -> NormalApproximation:
        """The rows, with what their missing covariates leave open of the location as more noise."""
        if (design := self.location_equation.design).gaps is None:
            return self.rows
        return replace(self.rows, variance=self.rows.variance + self.location.unexplained(design))

    def solved(self, tolerance: float, enough: int | None = None) -> "Estimation":
        """Alternate between the regressions until a step is `tolerance` in squared SEs.

        Within a larger iteration, which judges convergence itself, so many steps are `enough`.
        """
        state, length, last = self, 1.0, None
        for number in range(MAX_STEPS):
            if number == enough:
                return state
            variance = state.variance
            state, moved = state._location_step(variance)
            score, information = (self.counts * v for v in state.scale_derivatives(variance))
            target = state.scale_equation.step(state.log_scale, score, information)
            change = state._log_sd(target) - np.log(variance) / 2
            size = information @ change**2
            if not np.isfinite(moved + size):
                break
            design = state.scale_equation.design
            most = 1 / max(np.abs(target(design) - state.log_scale(design)).max(), 1e-9)
            if moved + size < tolerance:
                return replace(state, log_scale=state.log_scale.towards(target, min(most, 1)))
            if last is not None:
                # The information is only roughly the curvature. Two steps show how far off it is.
                ratio = information @ (change * last) / (information @ last**2 + 1e-300)
                length = float(np.clip(length / max(1 - ratio, 0.5), 0.05, 1.5))
            reach = min(length, most)
            state = replace(
                state,
                log_scale=state.log_scale.towards(target, reach),
                location_equation=state.location_equation.updated(state.location),
                scale_equation=state.scale_equation.updated(target),
            )
            last = change if reach == length else None
        raise no_convergence()

    def leverage_shift(self) -> Array:
        """How far to move each row's location so that its residual has the right variance.

        The regression has been drawn towards every row, which would make G too narrow.
        """
        score, information = self.location_derivatives(self.mean, self.variance)
        variance = self.location.departure_variance(self.location_equation.design)
        root = np.sqrt(1 - np.minimum(variance * information, 0.9))
        return -variance * score / (root * (1 + root)) * self.method.restricted

    def leverage(self) -> Array:
        information = self.seen.derivatives(self.mean, self.variance)[1]
        return information * self.location.variance(self.location_equation.design)

    def _log_sd(self, log_scale: Linear) -> Array:
        middle = np.log(self.spread)
        values = log_scale(self.scale_equation.design)
        return np.clip(values, middle - LOG_SCALE_RANGE, middle + LOG_SCALE_RANGE)

    def location_derivatives(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Each person's score and information for the location, with Huber's weights."""
        score, information = self.seen.derivatives(mean, variance)
        if self.method.classical:
            return score, information
        share = OUTLYING / np.maximum(np.abs(score) * np.sqrt(variance), OUTLYING)
        return score * share + self.corrections[0], information * share

    def _location_step(self, variance: Array) -> tuple["Estimation", float]:
        mean = self.mean
        score, information = (
            self.counts * values for values in self.location_derivatives(mean, variance)
        )
        state = replace(
            self, location=self.location_equation.step(self.location, score, information)
        )
        change = np.maximum(np.abs(state.mean - mean) - 1e-14 * np.abs(mean), 0)  # beyond rounding
        return state, float(information @ change**2)

    def scale_derivatives(self, variance: Array) -> tuple[Array, Array]:
        """Each person's score and information for the log scale."""
        slope, curvature = self._scale_likelihood(variance)
        # Tails heavier than the normal's make the scale less sure than its likelihood says.
        least = 0.5 if self.rows.bend is None else 1.0
        dispersion = (
            1.0 if self.method.classical else max(self._dispersion(slope, curvature), least)
        )
        # A half-normal prior keeps the scale off 0, where its logarithm would have no optimum.
        prior = (1e-9 if self.method.classical else 1.0) / self.counts.sum()
        wide = variance / self.spread**2 / (4 if self.rows.bend is None else 1)
        # Rows that vary less than their noise would overpower that prior, and leave the ratios of
        # the scales, which stretch G, to chance. A barrier stops them where no row could tell.
        barrier = UNRESOLVED**2 * np.minimum(self.least_sd**2 / variance, 1e6) ** 2
        return (
            slope / dispersion + prior * (1 - wide) + barrier,
            curvature / dispersion + 2 * prior * (1 + wide) + 4 * barrier,
        )

    def _scale_likelihood(self, variance: Array) -> tuple[Array, Array]:
        score, information = self.seen.derivatives(self.mean, variance)
        reliability, square = variance * information, variance * score**2
        if not self.method.classical:
            # Measured by the spread of all rows, since the fitted scale would feed back on itself.
            far = (self.observed.centre - self.mean) ** 2 / (
                self.spread**2 + self.observed.variance
            )
            square = np.minimum(square, OUTLYING**2) * fading(far)
        slope = square - reliability + self.corrections[1]
        if self.rows.bend is not None:
            slope -= variance * self.rows.bend
        if self.method.restricted:
            slope += (
                reliability * information * self.location.variance(self.location_equation.design)
            )
        return slope, reliability * (square + reliability)

    def _dispersion(self, slope: Array, curvature: Array) -> float:
        """The variance of the scores over what normal theory expects, drawn a little towards 1."""
        return float((self.counts @ slope**2 + 20) / (self.counts @ curvature + 20))

    # For likelihoods that are not normal

    def corrected(self, first: Array, second: Array) -> "Estimation":
        """Solved again, given each row's posterior mean of z and of z², less their means under G.

        z is u in SDs. Under a normal G these are the scores for the location and the scale. Under
        any other they still have a mean of 0, which the normal ones then lack.
        """
        plain = replace(self, corrections=np.zeros((2, 1)), method=Method(restricted=False))
        mean, variance = self.mean, self.variance
        normal = plain.location_derivatives(mean, variance)[0], plain._scale_likelihood(variance)[0]
        corrections = np.array([first / np.sqrt(variance), second]) - normal
        # The levels are left to the shape, so only differences between rows are to be mended.
        for own, score, weight in zip(corrections, normal, self._informations(), strict=True):
            own -= weight * (self.counts @ (own + score)) / (self.counts @ weight)
        return self.towards(replace(self, corrections=corrections).solved(PASS_TOLERANCE, 4), 1.0)

    def distance(self, other: "Estimation") -> float:
        """The largest change in a coefficient or an effect, in SEs."""
        moves = np.abs(self.point - other.point) / self._standard_errors()
        moves[[0, len(self.location.coefficients) + len(self.location.effects)]] = 0
        return float(moves.max())

    def _informations(self) -> tuple[Array, Array]:
        information = self.seen.derivatives(self.mean, self.variance)[1]
        return information, (information * self.variance) ** 2

    def _standard_errors(self) -> Array:
        fits = self.location, self.log_scale
        parts = (part for fit in fits for part in (np.diag(fit.covariance), fit.effect_variance))
        return np.sqrt(np.concatenate(list(parts)))

    @property
    def point(self) -> Array:
        fits = self.location, self.log_scale
        return np.concatenate([part for fit in fits for part in (fit.coefficients, fit.effects)])

    def extrapolated(self, visited: Array, reached: Array) -> "Estimation":
        """Anderson's acceleration. Passes are slow where rows say little, as single counts do."""
        moves = (reached - visited) / self._standard_errors()
        mixing = np.linalg.lstsq(np.diff(moves, axis=0).T, moves[-1], rcond=1e-3)[0]
        leap = -mixing @ np.diff(reached, axis=0)
        sizes = self.location.coefficients, self.location.effects, self.log_scale.coefficients
        parts = np.split(leap, np.cumsum([len(part) for part in sizes]))
        location, log_scale = self.location.moved(*parts[:2]), self.log_scale.moved(*parts[2:])
        return self.towards(replace(self, location=location, log_scale=log_scale), 0.3)

    def towards(self, target: "Estimation", trust: float) -> "Estimation":
        """Go no farther than the approximations hold: `trust` in the log scale, or in spreads."""
        shift = np.sqrt(np.average((target.mean - self.mean) ** 2, weights=self.counts))
        stretch = np.abs(self._log_sd(target.log_scale) - self._log_sd(self.log_scale)).max()
        length = trust / max(shift / self.spread, stretch, trust)
        return replace(
            target,
            location=self.location.towards(target.location, length),
            log_scale=self.log_scale.towards(target.log_scale, length),
        )

    def with_full_errors(self) -> "Estimation":
        """Allow for what the normal approximations hide.

        They tell more of the scale than the rows do, and they keep it apart from the location.
        """
        variance, counts = self.variance, self.counts
        slope, curvature = self.scale_derivatives(variance)
        share = min(self._dispersion(*self._scale_likelihood(variance)), 1.0)
        wider = self.scale_equation.step(self.log_scale, counts * slope, counts * curvature * share)
        fits = self.location, self.log_scale.towards(wider, 0.0)
        scores = self.location_derivatives(self.mean, variance)[0], slope
        designs = self.location_equation.design, self.scale_equation.design
        location, log_scale = with_correlated_scores(fits, designs, scores, counts)
        return replace(self, location=location, log_scale=log_scale)


def fading(square: Array) -> Array:
    """A weight of 1 up to `OUTLYING`, given a squared distance in SDs, that then falls fast."""
    return (OUTLYING**2 / np.maximum(square, OUTLYING**2)) ** 3


def normal_scores(
    data: Data,
    fits: tuple[Linear, Linear],
    designs: tuple[Design, Design],
    spread: float,
    method: Method,
) -> Array:
    """Any rows' scores under fitted regressions, (2, rows): the location's is per `spread`."""
    rows, counts = _approximated(data, spread), np.ones(len(data))
    location, scale = (Equation(design, 0, np.empty(0), {}) for design in designs)
    method = method._replace(restricted=False)
    state = Estimation(counts, method, spread, 0.0, rows, rows, location, scale, *fits)
    mean, variance = state.mean, state.variance
    if not data.is_normal:
        state = replace(
            state, rows=rows.matched(data, mean, variance).matched(data, mean, variance)
        )
    of_location = state.location_derivatives(mean, variance)[0]
    return np.array([spread * of_location, state._scale_likelihood(variance)[0]])


def _approximated(data: Data, spread: float) -> NormalApproximation:
    centre, width = data.approximation()
    return NormalApproximation(centre, np.clip(width, 1e-9 * spread, 1e100 * spread) ** 2)


def estimate(
    sample: Sample, location: Equation, scale: Equation, method: Method, start: tuple[float, float]
) -> Estimation:
    """Solve both regressions, from the rows' robust centre and SD."""
    (data, counts), (middle, spread) = sample, start
    fits = location.start(middle), scale.start(np.log(spread))
    rows = _approximated(data, spread)
    width = np.sqrt(rows.variance)
    least_sd = (
        0.0 if method.classical else UNRESOLVED * float(weighted_quantile(width, counts, 0.1))
    )
    state = Estimation(counts, method, spread, least_sd, rows, rows, location, scale, *fits)
    if data.is_normal:
        return state.solved(method.tolerance)

    tolerance = PASS_TOLERANCE + (0 if method.classical else CHANGE_FOR_START * counts.sum())
    visited: list[Array] = []
    reached: list[Array] = []
    for _ in range(MAX_PASSES if method.classical else PASSES_FOR_START):
        mean, variance = state.mean, state.variance
        unexplained = state.location.unexplained(location.design)
        rows = state.rows.matched(data, mean, variance + unexplained)
        visited.append(state.point)
        enough = 2 if len(visited) <= 2 else None  # the first approximations are soon replaced
        state = state.towards(replace(state, rows=rows).solved(PASS_TOLERANCE / 100, enough), 1.0)
        reached.append(state.point)
        information = rows.derivatives(mean, variance)[1]
        change = information * (state.mean - mean) ** 2
        change += (information * (state.variance - variance)) ** 2 / 2
        if counts @ change < tolerance:
            return state
        if len(visited) > 2:
            state = state.extrapolated(
                np.array(visited[1:][-MEMORY:]), np.array(reached[1:][-MEMORY:])
            )
    if method.classical:
        raise no_convergence()
    return state


def no_convergence() -> ConvergenceError:
    return ConvergenceError(
        "The regression of location and scale did not converge, so there is no result. Fewer "
        "terms, above all for the scale, or ridge=True may help."
    )
