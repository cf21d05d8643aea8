"""Tables of IRT scores, whose standard errors are a function of the scores."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from gmodel.arrays import TINY, Array, chunks
from gmodel.data.base import Column, Coordinates, Data, Sample
from gmodel.data.columns import Columns, read_columns
from gmodel.data.estimates import Estimates, refuse_negative_se
from gmodel.data.reporting import Reporting, log_between, read_limits
from gmodel.errors import InputError
from gmodel.irt.scores.information import ONE_CURVE
from gmodel.irt.scores.rebuilt import Rebuilt, Scoring, rescore
from gmodel.irt.scores.table import (
    ROUGH_ERROR,
    ROUNDS_FROM,
    ScoreTable,
    TestCalibration,
    digest_rows,
    learn_test,
)

KINDS = ("ml", "wle", "map", "eap")
SE_RANGE = 1e5  # an SE this far from the others is no test's, and gets a normal likelihood
CHECKED_SES = 2.5  # a score with this many times the test's least SE is within items of an end


class Scores(Data):
    """IRT scores with their standard errors, when the item responses are not at hand.

    The test's information curve I(θ) is learnt from how the SEs vary with the scores. Each row's
    likelihood is then rebuilt as log L(θ) = T θ - c A(θ), where A'' = I, and T and c are the raw
    score and the test length that would have given that row's score and SE. A score that was
    coarsely rounded, or that is the lowest or highest obtainable, stands for an interval.

    Parameters
    ----------
    estimate : array_like
        On any linear scale. A perfect or zero score may be ±inf, or a number beyond every other
        score whose SE is missing, 0, or a code such as 999.
    se : array_like
        Standard errors, or for EAP scores the posterior SDs.
    kind : {"ml", "wle", "map", "eap"}
        The estimator that made the scores. It cannot be told from the table.
    scoring_prior : (mean, sd)
        The normal prior that MAP or EAP scores were made under, on the scale of the scores. It has
        no default, because a wrong one changes the SD of G greatly.
    limits : (low, high), optional
        The lowest and highest obtainable scores, with None for an open end. A pile-up at either
        end is seen unaided.

    Examples
    --------
    >>> import gmodel as gm
    >>> gm.Scores([-0.8, 0.1, 1.2], [0.45, 0.41, 0.5], kind="eap", scoring_prior=(0, 1))
    Scores(3 rows)
    """

    estimate = Column()
    se = Column()

    def __init__(
        self,
        estimate: ArrayLike,
        se: ArrayLike,
        kind: str | None = None,
        scoring_prior: ArrayLike | None = None,
        *,
        limits: ArrayLike | None = None,
    ) -> None:
        self.scoring = _read_scoring(kind, scoring_prior)
        columns = read_columns(estimate=estimate, se=se)
        refuse_negative_se(columns)
        if self.scoring.prior is not None:
            _refuse_unshrunk(columns, self.scoring.prior[1])
        super().__init__(columns.arrays, columns.index)
        # Shared with every subset of these rows, so that all are read by the same curve.
        self._limits = None if limits is None else read_limits(limits, columns)
        self._table = self._learning(np.ones(len(self)))
        self._is_whole_table = True

    @property
    def kind(self) -> str:
        return self.scoring.kind

    @property
    def scoring_prior(self) -> tuple[float, float] | None:
        return self.scoring.prior

    @property
    def approximate(self) -> bool:
        """Whether the SEs scatter about the curves, so that each person's own test is unknown."""
        return self._test.scatter > ONE_CURVE

    def likelihood_error(self) -> Array:
        # The likelihoods of the outermost scores rest on the curve's tails, which are a guess.
        low, high = self._test.inner
        inner = (self.estimate > low) & (self.estimate < high)
        return self._test.error + np.where(
            inner, 0, 3 * ROUGH_ERROR if self.approximate else ROUGH_ERROR
        )

    def replicable(self) -> Array:
        # Which scores a test can give near its ends depends on single items, which no curve shows.
        curve = self._test.forms.forms[0].curve
        least = np.exp(-curve.log(curve.nodes).max() / 2)
        middle = curve.nodes[curve(curve.nodes) > (CHECKED_SES * least) ** -2]
        low, high = self._test.inner
        near_end = (self._unshrunk()[1] > least * CHECKED_SES**0.5) | self.extreme
        clipped = self.observed().clip(max(low, middle[0]), min(high, middle[-1]))
        return np.where(near_end, clipped, self.observed())

    @property
    def extreme(self) -> Array:
        """Which rows are zero or perfect scores, known only to lie past the finite ones."""
        return self._side != 0

    def information(self, theta: ArrayLike) -> Array:
        """The learnt information in each person's test, shaped as the likelihood."""
        theta, forms = np.atleast_2d(np.asarray(theta, dtype=float)), self._test.forms
        values = np.zeros((len(self), theta.shape[1]))
        for group, rows in self._groups():
            at = theta if len(theta) == 1 else theta[rows]
            if group == _NORMAL:
                values[rows] = np.maximum(self._unshrunk()[1][rows, None], 1e-150) ** -2.0
            elif group < 0:
                values[rows] = forms.information_if_extreme(at, _SIDES[group])
            else:
                values[rows] = self._rebuilt(group, rows).information(at)
        return values

    def log_likelihood(self, theta: Array) -> Array:
        theta, forms = np.atleast_2d(theta), self._test.forms
        logs = np.zeros((len(self), theta.shape[1]))
        centre, width = self._unshrunk()
        low, high = self.reporting.intervals(self.estimate)
        for group, rows in self._groups():
            at = theta if len(theta) == 1 else theta[rows]
            if group == _NORMAL:
                logs[rows] = Estimates(centre[rows], width[rows]).log_likelihood(at)
            elif group < 0:
                logs[rows] = forms.log_extreme(at, _SIDES[group])
            else:
                peak = -np.log(width[rows, None] * np.sqrt(2 * np.pi))
                logs[rows] = self._rebuilt(group, rows).log_likelihood(at) + peak
                if len(rows := rows[low[rows] < high[rows]]):
                    at = theta if len(theta) == 1 else theta[rows]
                    start, end = (self._normal_score(group, rows, x[rows], at) for x in (low, high))
                    logs[rows] = log_between(start, end) - np.log(self.reporting.step or 1.0)
        return logs

    def chance_below(self, cuts: Array, theta: Array) -> Array | None:
        chances = np.empty((len(self), len(cuts)))
        group = np.maximum(self._group, 0)
        # A conversion table has gaps, and its cut acts midway between two scores.
        scores = np.unique(self.estimate[np.isfinite(self.estimate)])
        above = np.searchsorted(scores, cuts - 1e-9 * np.abs(cuts))
        inside = (above > 0) & (above < len(scores))
        cuts = cuts.astype(float)
        cuts[inside] = (scores[above[inside] - 1] + scores[above[inside]]) / 2
        for column, cut in enumerate(self.reporting.least_to_reach(cuts)):
            for form in np.unique(group).tolist():
                rows = np.flatnonzero(group == form)
                z = self._normal_score(form, rows, np.full(len(rows), cut), theta[rows, None])
                chances[rows, column] = ndtr(z[:, 0])
        return chances

    def approximation(self) -> tuple[Array, Array]:
        # A score with a huge SE can lie far out, where its likelihood is nearly flat. As for item
        # responses, a vague prior says where it falls away.
        centre, width = self._unshrunk()
        middle, span = self._test.region
        kept = np.where(np.isinf(width), 1, 1 / (1 + np.minimum(width / span, 1e10) ** 4))
        return centre + (1 - kept) * (middle - centre), width * kept**0.25

    def _unshrunk(self) -> tuple[Array, Array]:
        """Each row's ML score and SE, roughly. An end score is put just past the others."""
        centre, width = self.scoring.unshrunk(self.estimate, self.se)
        if not (past := self._past).any():
            return centre, width
        centre, width = centre.copy(), width.copy()
        for side in (-1, 1):
            end, se = self._test.end(side)
            centre[past == side], width[past == side] = end + side * se / 2, 1.3 * se
        return centre, width

    def missing(self) -> Array:
        return super().missing() & (self._past == 0)

    def observed(self) -> Array:
        """The scores as given; a perfect or zero score is put just past the last finite one."""
        return np.where(self.extreme, self._unshrunk()[0], self.estimate)

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        estimate, se = self.estimate.copy(), self.se.copy()
        forms = self._test.forms.forms
        which = np.full(len(self), -1)
        offset, size = np.zeros((2, len(self)))
        for group, rows in self._groups():
            if group == _NORMAL:
                rows = rows[np.isfinite(self._unshrunk()[1][rows])]
                estimate[rows] = rng.normal(theta[rows], se[rows])
            elif group < 0:
                which[rows] = rng.choice(len(forms), len(rows), p=[form.share for form in forms])
                tests = np.array([form.extreme(_SIDES[group]) for form in forms])
                offset[rows], size[rows] = tests[which[rows]].T
            else:
                for part in (rows[chunk] for chunk in chunks(len(rows), 2**13)):
                    own = self._rebuilt(group, part)
                    which[part], offset[part], size[part] = (
                        group,
                        own.place - own.estimate,
                        own.size,
                    )
        for number, form in enumerate(forms):
            rows = np.flatnonzero(which == number)
            for part in (rows[chunk] for chunk in chunks(len(rows), 2**13)):
                estimate[part], se[part] = rescore(
                    form.curve, self.scoring, theta[part], offset[part], size[part], rng
                )
        return self.with_columns(estimate=self.reporting.report(estimate), se=se)

    def error_variance(self) -> Array | None:
        # The SD beside a MAP or EAP score is that of a posterior, and not of an error.
        return None if self.scoring_prior else np.where(self._past != 0, np.nan, self.se**2)

    def note_counts(self) -> dict[str, int]:
        return {"perfect": int((self._side > 0).sum()), "zero": int((self._side < 0).sum())}

    def notes(self, note_counts: Mapping[str, int] | None = None) -> tuple[str, ...]:
        note = f"The likelihood was rebuilt from {self.kind.upper()} scores {self._test.source}."
        perfect, zero = ((note_counts or self.note_counts())[name] for name in ("perfect", "zero"))
        if perfect or zero:
            note += f" Rows with perfect scores ({perfect:,}) and zero scores ({zero:,}) are kept."
        return (note, *self.reporting.notes())

    def coordinates(self) -> Coordinates:
        centre, width = self._unshrunk()
        key = 3 * (self._group - _NORMAL) + self.reporting.side(self.estimate) + 1
        return Coordinates([centre, np.log(np.maximum(width, TINY))], key)

    def at(self, coordinates: Coordinates) -> Self:
        (centre, log_width), key = coordinates
        assert key is not None
        estimate, se = self.scoring.shrunk(centre, np.exp(log_width))
        for group, side in _SIDES.items():
            estimate = np.where(key // 3 + _NORMAL == group, side * np.inf, estimate)
        return self.with_columns(estimate=self.reporting.placed(estimate, key % 3 - 1), se=se)

    def calibrated(self, weights: Array) -> Self:
        if not self._is_whole_table or (weights == 1).all():
            return self
        return self._read_by(self._learning(weights))

    def calibration(self) -> dict[str, Any]:
        prior = self.scoring.prior and list(self.scoring.prior)
        return {"kind": self.kind, "scoring_prior": prior, "test": self._test.as_json()}

    @classmethod
    def from_columns(cls, calibration: Mapping[str, Any], *columns: Any, **named: Any) -> Data:
        restated = len(columns) > 2 or "kind" in named
        settings = (
            {} if restated else {name: calibration[name] for name in ("kind", "scoring_prior")}
        )
        return cls(*columns, **{**settings, **named}).with_calibration(calibration)

    def with_calibration(self, calibration: Mapping[str, Any]) -> Self:
        return self._read_by(ScoreTable.of(TestCalibration.from_json(calibration["test"])))

    @classmethod
    def needs_digest(cls, arguments: Collection[str]) -> bool:
        return True

    def digest(self, weights: Array) -> Sample:
        rows, totals = digest_rows(self.estimate, self.se, weights)
        return Sample(self.take(rows), totals)

    def with_columns(self, **columns: Array) -> Self:
        changed = super().with_columns(**columns)
        vars(changed).pop("_side", None)
        changed._is_whole_table = False
        return changed

    def _learning(self, weights: Array) -> ScoreTable:
        return ScoreTable(
            partial(learn_test, self.scoring, self._limits, self.estimate, self.se, weights)
        )

    def _read_by(self, table: ScoreTable) -> Self:
        rows = self.with_columns()
        rows.index, rows._table = self.index, table
        return rows

    @property
    def reporting(self) -> Reporting:
        return self._test.reporting

    @property
    def _past(self) -> Array:
        """As `_side`, but also for a score at a limit, whose own SE says little."""
        return self._side + self.reporting.side(self.estimate)

    @property
    def _test(self) -> TestCalibration:
        return self._table.calibration

    @cached_property
    def _side(self) -> Array:
        """1 for a perfect score, -1 for a zero score, and 0 for any other."""
        if self.scoring.prior is not None:
            return np.zeros(len(self), np.int8)
        return self._test.side(self.estimate, self.se)

    @property
    def _group(self) -> Array:
        """Each row's form, or a negative code for a row that is not read from a curve."""
        width, calibration = self.scoring.unshrunk(self.estimate, self.se)[1], self._test
        group = calibration.forms.nearest(self.estimate, -2 * np.log(np.maximum(width, TINY)))
        ordinary = (width > calibration.widest_se / SE_RANGE) & (
            width < calibration.widest_se * SE_RANGE
        )
        group[~ordinary | np.isnan(self.estimate)] = _NORMAL
        group[self._past != 0] = 0
        for code, side in _SIDES.items():
            group[self._side == side] = code
        return group

    def _groups(self) -> list[tuple[int, Array]]:
        group = self._group
        return [(int(code), np.flatnonzero(group == code)) for code in np.unique(group)]

    def _rebuilt(self, form: int, rows: Array) -> Rebuilt:
        curve = self._test.forms.forms[form].curve
        past, estimate = self._past[rows], self.estimate[rows]
        estimate = np.select([past < 0, past > 0], self.reporting.edges, estimate)
        return Rebuilt.of(
            curve, self.scoring, estimate, self._se_at(form, rows, estimate), self._test.slack
        )

    def _se_at(self, form: int, rows: Array, scores: Array) -> Array:
        """The unrounded SEs that these persons' tests would have given at other scores."""
        curve, estimate, se = self._test.forms.forms[form].curve, self.estimate[rows], self.se[rows]
        expected = self.scoring.se_at(np.exp(curve.log(estimate)))
        slack = ROUNDS_FROM * self._test.se_step
        ratio = np.clip(expected, se - slack, se + slack) / expected
        ratio = np.where((self._past[rows] == 0) & (self._group[rows] >= 0), ratio, 1.0)
        return ratio * self.scoring.se_at(np.exp(curve.log(scores)))

    def _normal_score(self, form: int, rows: Array, scores: Array, theta: Array) -> Array:
        """z such that Φ(z) is each person's chance of scoring below `scores`, which may be ±inf."""
        curve = self._test.forms.forms[form].curve
        finite = np.where(np.isfinite(scores), scores, curve.low)
        rebuilt = Rebuilt.of(
            curve, self.scoring, finite, self._se_at(form, rows, finite), self._test.slack
        )
        return np.where(np.isfinite(scores)[:, None], rebuilt.normal_score(theta), scores[:, None])


# Codes of the rows that are not read from a curve: exact or empty ones, and extreme scores.
_NORMAL = -3
_SIDES = {-2: -1, -1: 1}


def _read_scoring(kind: str | None, prior: Any) -> Scoring:
    name = str(kind).lower()
    if name not in KINDS:
        raise InputError(
            f"kind is {kind!r}. Name the estimator that made the scores: "
            'kind="ml", "wle", "map" or "eap". It cannot be told from the table.'
        )
    if name in ("ml", "wle"):
        if prior is not None:
            raise InputError(
                f"{name.upper()} scores are made without a prior. Leave out scoring_prior, or "
                'give kind="eap" or "map".'
            )
        return Scoring(name, None)
    try:
        mean, sd = map(float, prior)
    except (TypeError, ValueError):
        mean = sd = np.nan
    if not (np.isfinite(mean) and 0 < sd < np.inf):
        raise InputError(
            f"{name.upper()} scores need the mean and SD of the normal prior that they were made "
            f"under, and scoring_prior is {prior!r}. For most 2PL, 3PL and graded models give "
            "scoring_prior=(0, 1) or --scoring-prior 0 1. For a Rasch model give the latent mean "
            "and SD that the program estimated, and for rescaled scores rescale the prior too."
        )
    return Scoring(name, (mean, sd))


def _refuse_unshrunk(columns: Columns, prior_sd: float) -> None:
    remedy = 'Scores made under a prior are finite: give kind="ml", or mark them as missing.'
    columns.refuse("estimate", np.isinf(columns["estimate"]), "is infinite", remedy)
    se = columns["se"]
    wide = (se > 1.05 * prior_sd) & np.isfinite(se)
    # Guessing makes a few posteriors a little wider than the prior, but never most, or by much.
    if wide.sum() > len(se) / 5 + 5 or (se[wide] > 2 * prior_sd).sum() > len(se) / 2:
        remedy = "Give the prior on the scale of the scores, and check that they are not ML or WLE."
        columns.refuse("se", wide, f"exceeds the scoring prior's SD of {prior_sd:g}", remedy)
