"""Fitting one candidate: penalised maximum likelihood, with the penalties tuned on the way.

The curvature is the sum of the scores' outer products (Berndt, Hall, Hall and Hausman 1974),
corrected along the last step. Steps are damped as by Levenberg and Marquardt.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from gmodel.arrays import Array
from gmodel.errors import ConvergenceError
from gmodel.joint.candidates import ShrunkenMixture
from gmodel.joint.normals import Sites, Update, chances_of
from gmodel.joint.propagation import Propagation

MOST_STEPS = 400
TUNING_STEPS = range(2, 30)  # before them the fit is too rough; after them it only has to settle
LONGEST_STEP = 1.0  # in any coefficient: an SD, or a factor of e
LEAST_BEND = 0.2  # the share of the curvature along a step that a correction must leave (Powell)
MOST_LEVERAGE = 0.9  # beyond it, the formula for leaving a person out has no meaning


class Point(NamedTuple):
    """Coefficients, and for each person the log marginal likelihood and its gradient."""

    coefficients: Array
    log_marginal: Array
    scores: Array
    sites: list[Sites]


@dataclass(frozen=True, eq=False)
class Ascent:
    """A fitted candidate. `covariance` is the inverse of its penalised curvature."""

    candidate: ShrunkenMixture
    point: Point
    prior_precision: Array
    covariance: Array

    def left_out(self, each: Array) -> Array:
        """Each person's log marginal likelihood, had one Newton step taken them out of the fit."""
        scores = self.point.scores
        leverage = each * np.einsum("pn,pn->n", self.covariance.astype("f4") @ scores, scores)
        leverage = np.clip(leverage, 0, MOST_LEVERAGE)
        return self.point.log_marginal - leverage / (1 - leverage)


def ascend(
    candidate: ShrunkenMixture, blocks: list[Propagation], weights: Array, tolerance: float
) -> Ascent:
    """Climb until two steps in a row gain less than `tolerance`, or raise ConvergenceError."""
    start = candidate.normals(candidate.start)
    point = _evaluate(candidate, candidate.start, blocks, [b.first_sites(start) for b in blocks])
    if blocks[0].tables:  # the first sites were rough
        point = _evaluate(candidate, candidate.start, blocks, point.sites)
    spreads, damping, small_gains = candidate.spreads, 1.0, 0
    gradient, curvature = _derivatives(point, weights)
    last: tuple[Array, Array] | None = None  # a step, and how far the gradient fell over it
    for step in range(MOST_STEPS):
        if step in TUNING_STEPS and len(candidate.variances):
            spreads = _tuned(candidate, point.coefficients, curvature, spreads)
        precision, here = candidate.prior_precision(spreads).ravel(), point.coefficients.ravel()
        if small_gains == 2:
            return Ascent(candidate, point, precision, _inverse(curvature, precision))
        slope, bend = gradient - precision * here, curvature + np.diag(precision)
        if last is not None:
            bend = _corrected(bend, last[0], last[1] + precision * last[0])
        change = cho_solve(_factor(bend + damping * np.eye(len(bend))), slope)
        change /= max(1, np.abs(change).max() / LONGEST_STEP)
        promise = change @ (slope - bend @ change / 2)
        there = (here + change).reshape(point.coefficients.shape)
        trial = _evaluate(candidate, there, blocks, point.sites)
        gain = weights @ (trial.log_marginal - point.log_marginal)
        gain -= precision @ (change * (here + change / 2))
        if gain > 0:
            before, point, (gradient, curvature) = gradient, trial, _derivatives(trial, weights)
            last = (change, before - gradient) if step > TUNING_STEPS.start else None
            small_gains = small_gains + 1 if gain < tolerance else 0
        elif promise < tolerance:
            small_gains += 1
        elif blocks[0].tables:  # the loss may be that of sites which had yet to settle
            point = _evaluate(candidate, point.coefficients, blocks, point.sites)
        if gain > promise / 2:
            damping /= 3
        elif not gain > promise / 4:
            # At least enough to shorten this step, however many persons there are.
            along = change @ (curvature @ change + precision * change) / (change @ change + 1e-300)
            damping = max(4 * damping, along / 2)
    raise ConvergenceError(
        f"The joint fit had not settled after {MOST_STEPS} steps, so there is no result. Check "
        "that no value repeats another, and try fewer values or prior=Gaussian()."
    )


def _evaluate(
    candidate: ShrunkenMixture, coefficients: Array, blocks: list[Propagation], sites: list[Sites]
) -> Point:
    """After one sweep of expectation propagation from the given sites."""
    normals, jacobian = candidate.normals(coefficients), candidate.jacobian(coefficients)
    persons = sum(len(block.data) for block in blocks)
    # Single precision halves the time of the curvature, which is the largest product.
    scores, log_marginal = np.empty((coefficients.size, persons), np.float32), np.empty(persons)
    swept, at = [], 0
    for block, own in zip(blocks, sites, strict=True):
        update, rows = Update.of(normals, own), slice(at, at := at + len(block.data))
        if block.tables:
            own = block.sweep(update, own)
            update = Update.of(normals, own)
        chances, log_marginal[rows] = chances_of(update.log_joint)
        by_component = jacobian @ update.scores(np.where(chances > 1e-9, chances, 0)).swapaxes(0, 1)
        by_column = candidate.basis.T @ by_component.reshape(len(jacobian), -1)
        scores[:, rows] = by_column.reshape(coefficients.size, -1)
        swept.append(own)
    return Point(coefficients, log_marginal, scores, swept)


def _derivatives(point: Point, weights: Array) -> tuple[Array, Array]:
    roots = np.sqrt(weights).astype(np.float32)
    scaled = point.scores * roots
    curvature = (scaled @ scaled.T).astype(float)
    curvature.flat[:: len(curvature) + 1] *= 1 + 1e-5  # so that rounding leaves it positive
    return (scaled @ roots).astype(float), curvature


def _corrected(bend: Array, step: Array, fall: Array) -> Array:
    """The BFGS update. Under heavy tails a few squared scores overstate the curvature greatly."""
    expected = bend @ step
    along, seen = step @ expected, step @ fall
    if seen < LEAST_BEND * along:
        fall = expected + (fall - expected) * (1 - LEAST_BEND) * along / (along - seen)
    return bend - np.outer(expected, expected) / along + np.outer(fall, fall) / (step @ fall)


def _factor(bend: Array) -> tuple[Array, bool]:
    try:
        return cho_factor(bend)
    except (ValueError, np.linalg.LinAlgError):
        raise ConvergenceError(
            "The joint likelihood could not be computed, so there is no result. Look for codes "
            "such as 999 among the estimates or their SEs, and mark them as missing."
        ) from None


def _inverse(curvature: Array, precision: Array) -> Array:
    return cho_solve(_factor(curvature + np.diag(precision)), np.eye(len(precision)))


def _tuned(
    candidate: ShrunkenMixture, coefficients: Array, curvature: Array, spreads: Array
) -> Array:
    """MacKay's (1992) update: τ² is the sum of squares over the effective number of coefficients.

    One more coefficient of modest size keeps τ above 0, and no step changes τ² over threefold.
    """
    precision = candidate.prior_precision(spreads)
    variances = np.diag(_inverse(curvature, precision.ravel())).reshape(precision.shape)
    effective = np.bincount(candidate.groups, (1 - precision * variances)[1:].sum(axis=0), 7)
    squares = np.bincount(candidate.groups, (1 / candidate.variances) @ coefficients[1:] ** 2, 7)
    wanted = (squares + 0.1 * candidate.spreads**2) / (effective + 1)
    return np.sqrt(np.clip(wanted, spreads**2 / 3, spreads**2 * 3))
