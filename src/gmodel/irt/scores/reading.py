"""Rows of a score table, read by what the table taught about its test."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from gmodel.arrays import TINY, Array, chunks
from gmodel.data.estimates import Estimates
from gmodel.data.reporting import log_between
from gmodel.irt.scores.rebuilt import Rebuilt, Scoring, rescore
from gmodel.irt.scores.table import ROUNDS_FROM, TestCalibration

SE_RANGE = 1e5  # an SE this far from the others is no test's, and gets a normal likelihood
CHUNK_ROWS = 2**13
#: A row's group is its form, or one of these: an exact or empty row, and the two extreme scores.
NORMAL, ZERO, PERFECT = -3, -2, -1
SIDES = {ZERO: -1, PERFECT: 1}


@dataclass(frozen=True)
class Reading:
    test: TestCalibration
    scoring: Scoring
    estimate: Array
    se: Array

    @cached_property
    def side(self) -> Array:
        """1 for a perfect score, -1 for a zero score, and 0 for any other."""
        if self.scoring.prior is not None:
            return np.zeros(len(self.se), np.int8)
        return self.test.side(self.estimate, self.se)

    @cached_property
    def past(self) -> Array:
        """As `side`, but also for a score at a limit, whose own SE says little."""
        return self.side + self.test.reporting.side(self.estimate)

    @cached_property
    def unshrunk(self) -> tuple[Array, Array]:
        """Each row's ML score and SE, roughly. An end score is put just past the others."""
        centre, width = self.scoring.unshrunk(self.estimate, self.se)
        for side in np.unique(self.past[self.past != 0]).tolist():
            (end, se), rows = self.test.end(side), self.past == side
            centre, width = (
                np.where(rows, end + side * se / 2, centre),
                np.where(rows, 1.3 * se, width),
            )
        return centre, width

    @cached_property
    def group(self) -> Array:
        width, usual = self.unshrunk[1], self.test.widest_se
        group = self.test.forms.nearest(self.estimate, -2 * np.log(np.maximum(width, TINY)))
        ordinary = (width > usual / SE_RANGE) & (width < usual * SE_RANGE)
        group[~ordinary | np.isnan(self.estimate)] = NORMAL
        return np.select([self.side < 0, self.side > 0], [ZERO, PERFECT], group)

    def log_likelihood(self, theta: Array) -> Array:
        logs, (centre, width) = np.zeros((len(self.se), theta.shape[1])), self.unshrunk
        reporting = self.test.reporting
        low, high = reporting.intervals(self.estimate)
        is_interval = (low < high) & (self.group >= 0)
        for group, rows, at in self._groups(theta, ~is_interval):
            if group == NORMAL:
                logs[rows] = Estimates(centre[rows], width[rows] + TINY).log_likelihood(at)
            elif group in SIDES:
                logs[rows] = self.test.forms.log_extreme(at, SIDES[group])
            else:
                peak = -np.log(width[rows, None] * np.sqrt(2 * np.pi))
                logs[rows] = self._own(group, rows).log_likelihood(at) + peak
        for form, rows, at in self._groups(theta, is_interval):
            start, end = (self._normal_score(form, rows, x[rows], at) for x in (low, high))
            logs[rows] = log_between(start, end) - np.log(reporting.step or 1.0)
        return logs

    def information(self, theta: Array) -> Array:
        values = np.zeros((len(self.se), theta.shape[1]))
        for group, rows, at in self._groups(theta):
            if group == NORMAL:
                values[rows] = np.maximum(self.unshrunk[1][rows, None], 1e-150) ** -2.0
            elif group in SIDES:
                values[rows] = self.test.forms.information_if_extreme(at, SIDES[group])
            else:
                values[rows] = self._own(group, rows).information(at)
        return values

    def chance_below(self, cuts: Array, theta: Array) -> Array:
        # A conversion table has gaps, and a cut acts midway between the scores on either side.
        scores = np.unique(self.estimate[np.isfinite(self.estimate)])
        above = np.searchsorted(scores, cuts - 1e-9 * np.abs(cuts))
        inside, cuts = (above > 0) & (above < len(scores)), cuts.astype(float)
        cuts[inside] = (scores[above[inside] - 1] + scores[above[inside]]) / 2
        chances = np.empty((len(theta), len(cuts)))
        for column, cut in enumerate(self.test.reporting.least_to_reach(cuts)):
            for group, rows, at in self._groups(theta[:, None]):
                z = self._normal_score(max(group, 0), rows, np.full(len(rows), cut), at)
                chances[rows, column] = ndtr(z[:, 0])
        return chances

    def simulate(self, theta: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """New scores and SEs, on the test that each person took."""
        estimate, se, forms = self.estimate.copy(), self.se.copy(), self.test.forms.forms
        which, (offset, size) = np.full(len(se), -1), np.zeros((2, len(se)))
        for group, rows, _ in self._groups(theta[:, None]):
            if group == NORMAL:
                rows = rows[np.isfinite(self.unshrunk[1][rows])]
                estimate[rows] = rng.normal(theta[rows], se[rows])
            elif group in SIDES:
                which[rows] = rng.choice(len(forms), len(rows), p=[form.share for form in forms])
                tests = np.array([form.extreme(SIDES[group]) for form in forms])
                offset[rows], size[rows] = tests[which[rows]].T
            else:
                which[rows] = group
                for part in (rows[chunk] for chunk in chunks(len(rows), CHUNK_ROWS)):
                    own = self._own(group, part)
                    offset[part], size[part] = own.place - own.estimate, own.size
        for number, form in enumerate(forms):
            rows = np.flatnonzero(which == number)
            for part in (rows[chunk] for chunk in chunks(len(rows), CHUNK_ROWS)):
                estimate[part], se[part] = rescore(
                    form.curve, self.scoring, theta[part], offset[part], size[part], rng
                )
        return self.test.reporting.report(estimate), se

    def _groups(
        self, theta: Array, chosen: Array | None = None
    ) -> Iterator[tuple[int, Array, Array]]:
        """Each group, its `chosen` rows, and their own θ."""
        chosen = np.ones(len(self.se), bool) if chosen is None else chosen
        for group in np.unique(self.group[chosen]).tolist():
            rows = np.flatnonzero(chosen & (self.group == group))
            yield group, rows, theta if len(theta) == 1 else theta[rows]

    def _own(self, form: int, rows: Array) -> Rebuilt:
        """The rows' likelihoods. A score at a limit is taken where that limit begins."""
        past, edges = self.past[rows], self.test.reporting.edges
        return self._rebuilt(
            form, rows, np.select([past < 0, past > 0], edges, self.estimate[rows])
        )

    def _rebuilt(self, form: int, rows: Array, scores: Array) -> Rebuilt:
        """The likelihoods that these persons would have had with other `scores`."""
        curve, se = self.test.forms.forms[form].curve, self.se[rows]
        own, other = (
            self.scoring.se_at(np.exp(curve.log(x))) for x in (self.estimate[rows], scores)
        )
        slack = ROUNDS_FROM * self.test.se_step
        ratio = np.clip(own, se - slack, se + slack) / own
        ratio = np.where((self.past[rows] == 0) & (self.group[rows] >= 0), ratio, 1.0)
        return Rebuilt.of(curve, self.scoring, scores, ratio * other, self.test.slack)

    def _normal_score(self, form: int, rows: Array, scores: Array, theta: Array) -> Array:
        """z such that Φ(z) is each person's chance of scoring below `scores`, which may be ±inf."""
        is_finite = np.isfinite(scores)
        rebuilt = self._rebuilt(form, rows, np.where(is_finite, scores, self.test.low))
        return np.where(is_finite[:, None], rebuilt.normal_score(theta), scores[:, None])
