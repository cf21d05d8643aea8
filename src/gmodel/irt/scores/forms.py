"""The test forms behind a table of scores, and where each person lies on one.

A person's own information is taken to be `size` · I(θ + `offset`) for a form's curve I. Skipped
items make the size less than 1, and easier items make the offset positive.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

from gmodel.arrays import Array, chunks, normalised_exp
from gmodel.irt.scores.information import InformationCurve

MOST_FORMS = 4
ROWS_TO_SEPARATE = 240
#: Offsets that are tried, in units of 1 / the items' slope.
OFFSETS = np.linspace(-3, 3, 41)
LIKELIEST_EXTREME = np.log(0.7)
OFFSET_COST = 0.4  # of an offset of 1, against 1 for a size of 1/e


@dataclass(frozen=True)
class Form:
    """A curve, its share of the table, and the (offset, size) of a zero and of a perfect score."""

    curve: InformationCurve
    share: float
    extremes: list[list[float]]

    @classmethod
    def learn(
        cls, theta: Array, log_information: Array, closed: tuple[bool, bool], share: float
    ) -> "Form":
        curve = InformationCurve.learn(theta, log_information, closed)
        extremes = [[0.0, 1.0], [0.0, 1.0]]
        if any(closed):
            # An extreme score has no SE, so its test is taken from those who nearly had one.
            offset = offsets(curve, theta, log_information)
            log_size = log_information - curve.log(theta + offset)
            passed = curve.expected_score(theta + offset)
            for end, left in enumerate([passed, curve.total - passed]):
                near = normalised_exp(-2 * np.exp(log_size) * left / curve.decay[end])
                extremes[end] = [float(near @ offset), float(np.exp(near @ log_size))]
        return cls(curve, share, extremes)

    def typical(self, theta: Array, log_information: Array) -> "Form":
        """This form with the curve of one typical test, in place of the top edge of them all.

        Warm's correction is half the slope of a person's own log I. Tests of unequal difficulty
        blur into a flatter curve, so each person is moved onto it, and it is learnt again.
        """
        if self.curve.is_sharp:
            return self
        blurred = InformationCurve.learn(theta, log_information, edge=False)
        if blurred.shows_guessing:
            return self
        # Unequal lengths scatter the SEs everywhere, and unequal difficulties only on the slopes.
        squares = (log_information - blurred.log(theta)) ** 2
        on_top, on_slopes = np.array_split(
            squares[np.argsort(np.abs(blurred.warm_correction(theta)))], 2
        )
        by_difficulty = max(1 - on_top.mean() / on_slopes.mean(), 0)
        aligned = theta + by_difficulty * offsets(blurred, theta, log_information)
        curve = InformationCurve.learn(aligned, log_information, edge=False)
        return replace(self, curve=replace(curve, scatter=blurred.scatter))

    def shifted(self, *by: float) -> "Form":
        """With the tests of a zero and of a perfect score easier by these."""
        moved = [[offset + x, size] for (offset, size), x in zip(self.extremes, by, strict=True)]
        return replace(self, extremes=moved)

    def extreme(self, side: int) -> list[float]:
        return self.extremes[side > 0]


@dataclass(frozen=True)
class Forms:
    """Everything that is learnt from a score table. It holds curves, and no person's row."""

    forms: tuple[Form, ...]

    @classmethod
    def learn(cls, theta: Array, log_information: Array, closed: tuple[bool, bool]) -> "Forms":
        whole = Form.learn(theta, log_information, closed, 1.0)
        if whole.curve.is_sharp:
            return cls((whole,))
        groups = _separate(theta, log_information, whole.curve.scatter)
        parts = (Form.learn(theta[g], log_information[g], closed, float(g.mean())) for g in groups)
        return cls(tuple(parts) or (whole,))

    @classmethod
    def from_json(cls, saved: list[Mapping[str, Any]]) -> "Forms":
        return cls(
            tuple(Form(InformationCurve(**f["curve"]), f["share"], f["extremes"]) for f in saved)
        )

    def as_json(self) -> list[dict[str, Any]]:
        return [asdict(form) for form in self.forms]

    def __iter__(self) -> Iterator[Form]:
        return iter(self.forms)

    def __len__(self) -> int:
        return len(self.forms)

    def nearest(self, theta: Array, log_information: Array) -> Array:
        """The form whose curve passes closest to each person."""
        if len(self) == 1:
            return np.zeros(len(theta), dtype=np.intp)
        return np.argmin([np.abs(log_information - f.curve.log(theta)) for f in self], axis=0)

    def log_extreme(self, theta: Array, side: int) -> Array:
        """The log chance of a zero (side -1) or a perfect (side 1) score, on an unknown form."""
        logs = []
        for form in self:
            offset, size = form.extreme(side)
            logs.append(np.log(form.share) + size * form.curve.log_extreme(theta + offset, side))
        total = np.logaddexp.reduce(logs)
        if len(self) == 1 and self.forms[0].curve.is_sharp:
            return total
        # Where unknown tests end is a guess. Were the last of the climb kept, a small error in it
        # could be paid for by putting part of G far past their range. This is a smooth minimum.
        return LIKELIEST_EXTREME - np.logaddexp(0, 8 * (LIKELIEST_EXTREME - total)) / 8

    def information_if_extreme(self, theta: Array, side: int) -> Array:
        total = np.zeros(theta.shape)
        for form in self:
            offset, size = form.extreme(side)
            total += form.share * size * np.exp(form.curve.log(theta + offset))
        return total


def offsets(curve: InformationCurve, theta: Array, log_information: Array) -> Array:
    """How much of each person's gap to the curve is put down to easier or harder items."""
    slope, offset = np.mean(curve.decay), np.zeros(len(theta))
    if not curve.is_sharp:
        for rows in chunks(len(theta), 2048):
            gap = log_information[rows, None] - curve.log(theta[rows, None] + OFFSETS / slope)
            cost = (gap**2 + OFFSET_COST * OFFSETS**2) / max(curve.scatter, 0.1) ** 2
            offset[rows] = normalised_exp(-cost / 2) @ OFFSETS / slope
    # A person far past the learnt range borrows the shape of the curve's tail.
    below, above = curve.decay
    return np.clip(theta + offset, curve.low - 3 / below, curve.high + 3 / above) - theta


def _separate(theta: Array, values: Array, scatter: float) -> list[Array]:
    """Masks of the points on each of a few sharp, arched curves; none if they form a cloud."""
    place = 2 * (theta - theta.min()) / np.ptp(theta) - 1 if np.ptp(theta) else theta * 0
    every = np.argsort(place)[:: 1 + len(place) // ROWS_TO_SEPARATE]
    for count in range(2, MOST_FORMS + 1):
        degree = min(len(place) // count // 2, 7)
        if degree < 3:
            break
        basis = legvander(place, degree)
        gaps = np.abs(_heights(*_fit_curves(basis[every], values[every], count), basis) - values)
        groups = [gaps.argmin(axis=0) == k for k in range(count)]
        if np.quantile(gaps.min(axis=0), 0.8) < 0.1 * scatter and all(
            g.sum() > degree + 1 and _is_arch(place[g], values[g]) for g in groups
        ):
            return groups
    return []


def _fit_curves(basis: Array, values: Array, count: int) -> tuple[Array, Array]:
    """The best mixture of polynomials, and of parabolas, from starts that cross and stack them."""
    residual = values - basis[:, :3] @ np.linalg.lstsq(basis[:, :3], values)[0]
    angle = np.linspace(0, np.pi, 12, endpoint=False)[:, None]
    order = residual * np.sign(np.cos(angle) + 2 * np.sin(angle) * basis[:, 1])
    start = order.argsort(axis=1).argsort(axis=1) * count // len(values)
    share = 1.0 * (start[:, None] == np.arange(count)[:, None])
    misfit = np.zeros(len(angle))
    for step in range(18):
        columns = basis[
            :, : max(step // 2, 3)
        ]  # stiff curves first, so that they cannot swap branches
        weighted = share[:, :, None] * columns.T
        gram = weighted @ columns + 1e-8 * np.eye(columns.shape[1])
        influence = np.linalg.inv(gram) @ weighted
        curves = influence @ values
        if columns.shape[1] == 3:
            # Each point is judged as if left out, or a far one would hold the wrong curve to it.
            parabolas, leverage = curves, (influence * columns.T).sum(axis=2)
        squares = (_heights(curves, parabolas, columns) - values) ** 2
        if columns.shape[1] == 3:
            squares /= np.maximum(1 - leverage, 0.01) ** 2
        variance = squares.min(axis=1).mean(axis=1) + 1e-12
        share = np.exp((squares.min(axis=1, keepdims=True) - squares) / 2 / variance[:, None, None])
        share /= share.sum(axis=1, keepdims=True)
        misfit += np.log(variance)
    return curves[misfit.argmin()], parabolas[misfit.argmin()]


def _heights(curves: Array, parabolas: Array, basis: Array) -> Array:
    """Each polynomial, but its parabola where it curls up past its own points toward others'."""
    fine, rough = curves @ basis.T, parabolas @ basis[:, :3].T
    return np.where(fine > rough + 1, rough, fine)


def _is_arch(place: Array, values: Array) -> bool:
    return np.ptp(place) > 0.6 and np.linalg.lstsq(legvander(place, 2), values)[0][2] < 0
