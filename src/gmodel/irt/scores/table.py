"""What a whole table of scores teaches about the test behind it.

The curve is learnt from distinct rows, and from a sample of them if they are many. A hash of the
values picks that sample. So the calibration does not depend on the order of the rows, on how they
are split, or on whether repeats are written as weights.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from gmodel.arrays import Array, robust_centre_and_sd, trapezoid_widths
from gmodel.data.reporting import (
    FEWEST_PERSONS,
    FINEST_STEP,
    NO_LIMITS,
    Frequencies,
    Limits,
    Reporting,
)
from gmodel.errors import InputError
from gmodel.irt.scores.forms import Form, Forms
from gmodel.irt.scores.information import ONE_CURVE, InformationCurve
from gmodel.irt.scores.rebuilt import Rebuilt, Scoring

MOST_ROWS = 1000
END_ROWS = 16  # distinct scores that are kept at each end, to fix the range
CODE_RATIO = 20  # an SE this many times the median is a code for "none", as 999 is
CURVE_SLACK = 1.6  # the most that a curve misses its own outermost points by
ROUNDS_FROM = 0.75  # steps from a rounded SE: half a step, and as much again for the curve's error
# By how much a rebuilt likelihood misjudges the noise's variance: on full-precision Rasch and 2PL
# forms, on published or several ones, and with guessing or skipped items. See
# benchmarks/score_tables.py.
EXACT_ERROR, PUBLISHED_ERROR, ROUGH_ERROR = 0.01, 0.1, 0.25
ROUND = 0.01  # a multiple of a power of ten that is above this many SEs was rounded for print


@dataclass(frozen=True)
class TestCalibration:
    """The forms, and how their scores were reported.

    Attributes
    ----------
    low, high, widest_se
        Past these, a score with no SE is a zero or a perfect one.
    se_step
        What the SEs were rounded to, or 0.
    slack
        A person whose information is within this factor of a curve's is taken to be on it.
    """

    forms: Forms
    low: float
    high: float
    widest_se: float
    reporting: Reporting = field(default_factory=Reporting)
    se_step: float = 0.0
    slack: float = 1.0

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "TestCalibration":
        return cls(
            Forms.from_json(saved["forms"]),
            saved["low"],
            saved["high"],
            saved["widest_se"],
            Reporting.from_json(saved.get("reporting")),
            saved.get("se_step", 0.0),
            saved.get("slack", 1.0),
        )

    def as_json(self) -> dict[str, Any]:
        plain = {each.name: getattr(self, each.name) for each in fields(self)}
        return {**plain, "forms": self.forms.as_json(), "reporting": self.reporting.as_json()}

    def side(self, estimate: Array, se: Array) -> Array:
        """1 for a perfect score, -1 for a zero score, and 0 for any other."""
        lacks_se = ~((se > 0) & (se < self.widest_se)) | np.isinf(estimate)
        lacks_se &= self.reporting.side(estimate) == 0
        return ((estimate > self.high).astype(np.int8) - (estimate < self.low)) * lacks_se

    def end(self, side: int) -> tuple[float, float]:
        """Where the forms' ordinary scores end on one side, and the SE there."""
        ends = np.array([form.curve.high if side > 0 else form.curve.low for form in self.forms])
        logs = [form.curve.log(end) for form, end in zip(self.forms, ends, strict=True)]
        return float(ends.mean()), min(float(np.exp(-np.mean(logs) / 2)), self.widest_se / 5)

    @property
    def inner(self) -> tuple[float, float]:
        """The range of all but the outermost scores."""
        (low, below), (high, above) = self.end(-1), self.end(1)
        return low + below / 4, high - above / 4

    @cached_property
    def region(self) -> tuple[float, float]:
        """The middle of the range in which the forms measure, and an SD for it."""
        nodes = np.concatenate([form.curve.nodes for form in self.forms])
        curves = (form.curve for form in self.forms)
        mass = np.concatenate([c(c.nodes) * trapezoid_widths(c.nodes) for c in curves])
        return robust_centre_and_sd(nodes, 0 * nodes, mass)

    @property
    def scatter(self) -> float:
        return max(form.curve.scatter for form in self.forms)

    @property
    def is_sharp(self) -> bool:
        return all(form.curve.is_sharp for form in self.forms)

    def error_at(self, scores: Array) -> Array:
        """The share by which each score's likelihood may misjudge the variance of the noise."""
        curves = [form.curve for form in self.forms]
        if not self.is_sharp or any(curve.shows_guessing for curve in curves):
            error = ROUGH_ERROR
        else:
            error = PUBLISHED_ERROR if self.reporting or self.se_step or curves[1:] else EXACT_ERROR
        # A very short test shows its curve at a few points only.
        error += (2 / min(curve.items for curve in curves)) ** 2
        # The outermost scores rest on the curve's tails, which are a guess.
        low, high = self.inner
        at_ends = ROUGH_ERROR if self.is_sharp else 3 * ROUGH_ERROR
        return error + np.where((scores > low) & (scores < high), 0, at_ends)

    @property
    def source(self) -> str:
        if len(self.forms) > 1:
            return f"whose SEs lie on {len(self.forms)} curves, taken as that many forms"
        if self.is_sharp:
            return "whose SEs lie on one curve"
        return (
            f"whose SEs scatter by {self.scatter / 2:.0%} about one curve, as with skipped items, "
            "many forms or guessing"
        )


class ScoreTable:
    """Learns from a table when first asked, since new rows under an old fit never need to."""

    def __init__(self, learn: Callable[[], TestCalibration]) -> None:
        self._learn = learn

    @classmethod
    def of(cls, calibration: TestCalibration) -> "ScoreTable":
        return cls(lambda: calibration)

    def __reduce__(self) -> tuple:
        return ScoreTable.of, (self.calibration,)

    @cached_property
    def calibration(self) -> TestCalibration:
        return self._learn()


def digest_rows(estimate: Array, se: Array, weights: Array) -> tuple[Array, Array]:
    """Distinct rows with their total weights: those of least hash, and the extreme scores."""
    rows = np.flatnonzero(~np.isnan(estimate))
    estimate, hashed = estimate[rows], _hashed(estimate[rows], se[rows])
    scores = _distinct(estimate)
    chosen = _least(hashed, MOST_ROWS)
    if len(scores) and not chosen.all():
        for end in estimate <= scores[:END_ROWS][-1], estimate >= scores[-END_ROWS:][0]:
            chosen[end] |= _least(hashed[end], MOST_ROWS)
    _, first, place = np.unique(hashed[chosen], return_index=True, return_inverse=True)
    return rows[chosen][first], np.bincount(place, np.nan_to_num(weights[rows[chosen]]))


def expanded(estimate: Array, se: Array, weights: Array) -> Array:
    """Weights with which the rows of a digest stand for the whole table."""
    hashed = _hashed(estimate, se)
    if (sampled := _least(hashed, MOST_ROWS)).all():
        return weights
    scores = _distinct(estimate)
    at_an_end = (estimate <= scores[:END_ROWS][-1]) | (estimate >= scores[-END_ROWS:][0])
    # Hashes are uniform, so the greatest of those taken tells what share of the rows they are.
    return weights * np.where(at_an_end, 1, sampled * 2.0**64 / hashed[sampled].max())


def learn_test(
    scoring: Scoring, limits: Limits | None, estimate: Array, se: Array, weights: Array
) -> TestCalibration:
    """From the rows of a digest."""
    width = scoring.unshrunk(estimate, se)[1]
    usable = np.isfinite(estimate) & (width > 0) & np.isfinite(width)
    if not usable.any():
        raise InputError(
            "No row has a finite score with a usable SE, so the test's information cannot be "
            "learnt. Check the columns. To score new persons, use fit.posterior(estimate, se)."
        )
    least, typical = np.quantile(width[usable], [0.05, 0.5])
    widest_se = CODE_RATIO * float(
        np.exp(np.log(width[usable]).clip(max=np.log(typical) + 1).mean())
    )
    usable &= width < widest_se
    # In a table that was rounded for print, an end score with no SE is a limit like any other.
    shown = usable | (np.isfinite(estimate) & bool(_rounding(estimate[usable], typical)))
    table = Frequencies.of(estimate[shown], se[shown], weights[shown])
    beyond = estimate[~shown]
    ends = int((beyond < table.end(-1)).any()) + int((beyond > table.end(1)).any())
    if len(table.scores) + ends <= 4 and weights.sum() >= FEWEST_PERSONS:
        raise InputError(
            "The table has four different scores or fewer, which cannot show how precise the test "
            "is. Give the answers as Responses, or the raw scores as SumScores or Binomial."
        )
    limits = limits or _limits(table, scoring, beyond)
    if (inner := usable & (Reporting(limits=limits).side(estimate) == 0)).any():
        usable = inner

    # Stray rows still get a likelihood, but may not bend the curve.
    low, high = np.quantile(estimate[usable], [0.02, 0.98], method="nearest")
    room = high - low + 3 * typical
    room = room * np.maximum(width / typical / 3, 1)  # a far score with a large SE is no stray
    regular = usable & (width > least / 2) & (estimate > low - room) & (estimate < high + room)
    theta, se = estimate[regular], se[regular]
    margin = 5e-4 * widest_se
    low, high = float(theta.min() - margin), float(theta.max() + margin)
    beyond = beyond if scoring.kind == "ml" else np.empty(0)
    closed = bool((beyond < low).any()), bool((beyond > high).any())
    se_step = _rounding(se, 2 * ONE_CURVE / ROUND * table.se)
    forms = _forms(scoring, theta, se, se_step, closed)

    step = _rounding(theta, FINEST_STEP / ROUND * table.se)
    edges = [_edge(forms.forms[0].curve, table, limits, side) for side in (-1, 1)]
    reporting = Reporting(step, 0.0, limits, (edges[0], edges[1]))
    # Persons who share one curve exactly are ordered by their scores under any G. EAP scores
    # never reach the curve's tails, so their own SDs say more.
    is_shared = scoring.kind != "eap" and all(form.curve.is_sharp for form in forms)
    slack = CURVE_SLACK if is_shared else 1.0
    return TestCalibration(forms, low, high, widest_se, reporting, se_step, slack)


def _forms(
    scoring: Scoring, theta: Array, se: Array, se_step: float, closed: tuple[bool, bool]
) -> Forms:
    def log_information(se: Array) -> Array:
        return -2 * np.log(scoring.unshrunk(theta, se)[1])

    if se_step:  # so that steps in the SEs pass neither for forms nor for skipped items
        smooth = InformationCurve.learn(theta, log_information(se), edge=False)
        slack = ROUNDS_FROM * se_step
        se = np.clip(scoring.se_at(smooth(theta)), se - slack, se + slack)
    logs = log_information(se)
    forms = Forms.learn(theta, logs, closed)
    if scoring.kind == "wle" and len(forms) == 1:
        forms = Forms(tuple(form.typical(theta, logs) for form in forms))
    if scoring.kind == "eap":
        which = forms.nearest(theta, logs)
        parts = ((form, which == number) for number, form in enumerate(forms))
        forms = Forms(tuple(_sharpened(f, scoring, theta[g], se[g]) for f, g in parts))
    return forms


def _rounding(values: Array, se: float) -> float:
    """The largest power of ten that divides the values, or 0 if that is fine beside `se`."""
    steps = 10.0 ** np.ceil(np.log10(ROUND * se) + np.arange(3)[::-1, None])
    whole = (np.abs(values / steps - np.rint(values / steps)) < 1e-6).all(axis=1)
    return float(steps[whole.argmax(), 0]) if whole.any() else 0.0


def _limits(table: Frequencies, scoring: Scoring, beyond: Array) -> Limits:
    """The end scores that stand for all beyond them.

    WLE, MAP and EAP give perfect scores a finite value of their own, which is no round number. ML
    does not, so its last shared score was set by rule unless there are others `beyond` it.
    """
    found = list(NO_LIMITS)
    for side in (-1, 1):
        end = table.end(side)
        by_rule = scoring.kind == "ml" or _rounding(np.array([end]), table.se)
        if by_rule and not (side * beyond > side * end).any() and table.piles_up(side, 0):
            found[side > 0] = end
    return found[0], found[1]


def _edge(curve: InformationCurve, table: Frequencies, limits: Limits, side: int) -> float:
    """Where the scores that get a limit begin: half a raw-score step past the last other one."""
    limit = limits[side > 0]
    if len(table.scores) < 3 or table.end(side) != limit:
        return limit
    last, before = curve.expected_score(np.array([table.end(side, 1), table.end(side, 2)]))
    # No raw score lies past zero or perfect, so at most half of the way there.
    raw = np.clip(last + (last - before) / 2, last / 2, (last + curve.total) / 2)
    return float(curve.inverse(raw))


def _sharpened(form: Form, scoring: Scoring, estimate: Array, sd: Array) -> Form:
    """A posterior SD reflects the information all around the score. Undo that blur."""
    for _ in range(3):
        rows = Rebuilt.of(form.curve, scoring, estimate, sd)
        logs = np.log(rows.size) + form.curve.log(rows.place)
        form = Form.learn(estimate, logs, (False, False), form.share)
    return form


def _hashed(estimate: Array, se: Array) -> Array:
    se = np.nan_to_num(se, nan=np.inf, posinf=np.inf)
    return _mixed(_mixed(estimate.view(np.uint64)) + se.view(np.uint64))


def _mixed(bits: Array) -> Array:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))


def _distinct(values: Array) -> Array:
    """np.unique, which is many times slower than this sort on a million integers."""
    values = np.sort(values)
    return np.append(values[:1], values[1:][values[1:] != values[:-1]])


def _least(keys: Array, count: int) -> Array:
    """Which rows have one of the `count` least distinct keys."""
    return keys <= _distinct(keys)[:count].max(initial=0)
