"""What a whole table of scores teaches about the test behind it.

Only distinct rows count, and of many a sample chosen by their bits. So the calibration does not
depend on the order of the rows, on how they are split, or on whether repeats are written as
weights.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gmodel.arrays import Array
from gmodel.errors import InputError
from gmodel.irt.scores.forms import Form, Forms
from gmodel.irt.scores.information import ONE_CURVE
from gmodel.irt.scores.rebuilt import Rebuilt, Scoring

MOST_ROWS = 1000
END_ROWS = 16  # distinct scores that are kept at each end, to fix the range
SHORT_TEST = 0.42  # the typical SE over the SD of the scores, at a reliability of about 0.8
CODE_RATIO = 20  # an SE this many times the median is a code for "none", as 999 is


@dataclass(frozen=True)
class TestCalibration:
    """The forms, and the limits past which a score with no SE is a zero or a perfect one.

    A table is `coarse` if its test is short and its SEs scatter. The rebuilt likelihood is then
    good for the mean and SD of G, but its errors could pass for lumps in G.
    """

    forms: Forms
    low: float
    high: float
    widest_se: float
    coarse: bool

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "TestCalibration":
        return cls(**{**saved, "forms": Forms.from_json(saved["forms"])})

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "forms": self.forms.as_json()}

    def side(self, estimate: Array, se: Array) -> Array:
        """1 for a perfect score, -1 for a zero score, and 0 for any other."""
        lacks_se = ~((se > 0) & (se < self.widest_se)) | np.isinf(estimate)
        return ((estimate > self.high).astype(np.int8) - (estimate < self.low)) * lacks_se

    def end(self, side: int) -> tuple[float, float]:
        """Where the forms' finite scores end on one side, and the SE there."""
        ends = np.array([form.curve.high if side > 0 else form.curve.low for form in self.forms])
        logs = [form.curve.log(end) for form, end in zip(self.forms, ends, strict=True)]
        return float(ends.mean()), min(float(np.exp(-np.mean(logs) / 2)), self.widest_se / 5)

    @property
    def scatter(self) -> float:
        return max(form.curve.scatter for form in self.forms)

    @property
    def source(self) -> str:
        if len(self.forms) > 1:
            return f"whose SEs lie on {len(self.forms)} curves, taken as that many forms"
        if self.scatter <= ONE_CURVE:
            return "whose SEs lie on one curve"
        return (
            f"whose SEs scatter by {self.scatter / 2:.0%} about one curve, as with skipped items, "
            "many forms or guessing. It is approximate, where Responses would be exact"
        )


class ScoreTable:
    """Learns from a table when first asked, since new rows under an old fit never need to."""

    def __init__(self, scoring: Scoring, estimate: Array, se: Array) -> None:
        self._rows = scoring, estimate, se

    @classmethod
    def of(cls, calibration: TestCalibration) -> "ScoreTable":
        table = cls.__new__(cls)
        table.calibration = calibration
        return table

    def __reduce__(self) -> tuple:
        return ScoreTable.of, (self.calibration,)

    @cached_property
    def calibration(self) -> TestCalibration:
        scoring, estimate, se = self._rows
        rows = digest_rows(estimate, se)
        return _learn(scoring, estimate[rows], se[rows])


def digest_rows(estimate: Array, se: Array) -> Array:
    """Distinct rows in a fixed order: those of least hash, and those with the extreme scores."""
    rows = np.flatnonzero(~np.isnan(estimate))
    estimate, se = estimate[rows], np.nan_to_num(se[rows], nan=np.inf, posinf=np.inf)
    hashed = _mixed(_mixed(estimate.view(np.uint64)) + se.view(np.uint64))
    scores = _distinct(estimate)
    chosen = [_least(hashed, MOST_ROWS)]
    if len(chosen[0]) == MOST_ROWS:
        for end in estimate <= scores[:END_ROWS][-1], estimate >= scores[-END_ROWS:][0]:
            chosen.append(np.flatnonzero(end)[_least(hashed[end], MOST_ROWS)])
    joined = np.concatenate(chosen)
    return rows[joined[_least(hashed[joined], len(joined))]]


def _learn(scoring: Scoring, estimate: Array, se: Array) -> TestCalibration:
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
    # Stray rows still get a likelihood, but may not bend the curve.
    low, high = np.quantile(estimate[usable], [0.02, 0.98], method="nearest")
    room = high - low + 3 * typical
    regular = usable & (width > least / 2) & (estimate > low - room) & (estimate < high + room)
    theta, logs = estimate[regular], -2 * np.log(width[regular])
    margin = 5e-4 * widest_se
    low, high = float(theta.min() - margin), float(theta.max() + margin)
    beyond = estimate[~usable] if scoring.kind == "ml" else np.empty(0)
    closed = bool((beyond < low).any()), bool((beyond > high).any())
    forms = Forms.learn(theta, logs, closed)
    if scoring.kind == "wle" and len(forms) == 1:
        forms = Forms(tuple(form.typical(theta, logs) for form in forms))
    if scoring.kind == "eap":
        which = forms.nearest(theta, logs)
        parts = ((form, which == number) for number, form in enumerate(forms))
        forms = Forms(tuple(_sharpened(f, scoring, theta[g], se[regular][g]) for f, g in parts))
    short = typical > SHORT_TEST * scoring.unshrunk(theta, se[regular])[0].std()
    scattered = any(form.curve.scatter > 1.5 * ONE_CURVE for form in forms)
    return TestCalibration(forms, low, high, widest_se, bool(short and scattered))


def _sharpened(form: Form, scoring: Scoring, estimate: Array, sd: Array) -> Form:
    """A posterior SD reflects the information all around the score. Undo that blur."""
    for _ in range(3):
        rows = Rebuilt.of(form.curve, scoring, estimate, sd)
        logs = np.log(rows.size) + form.curve.log(rows.place)
        form = Form.learn(estimate, logs, (False, False), form.share)
    return form


def _mixed(bits: Array) -> Array:
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(29))


def _distinct(values: Array) -> Array:
    """np.unique, which is many times slower than this sort on a million integers."""
    values = np.sort(values)
    return np.append(values[:1], values[1:][values[1:] != values[:-1]])


def _least(keys: Array, count: int) -> Array:
    """One row for each of the `count` least distinct keys."""
    least = _distinct(keys)[:count]
    rows = np.flatnonzero(keys <= least.max(initial=0))
    member = np.empty(len(least), np.intp)
    member[np.searchsorted(least, keys[rows])] = rows
    return member
