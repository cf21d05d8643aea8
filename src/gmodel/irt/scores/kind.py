"""Tables of IRT scores, whose standard errors are a function of the scores."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import TINY, Array
from gmodel.data.base import Column, Coordinates, Data, Sample
from gmodel.data.columns import Columns, read_columns
from gmodel.data.estimates import refuse_negative_se
from gmodel.data.reporting import Limits, read_limits
from gmodel.errors import InputError
from gmodel.irt.scores.extremes import with_extremes_placed
from gmodel.irt.scores.reading import NORMAL, SIDES, Reading
from gmodel.irt.scores.rebuilt import Scoring
from gmodel.irt.scores.table import (
    ScoreTable,
    TestCalibration,
    digest_rows,
    expanded,
    learn_test,
)

KINDS = ("ml", "wle", "map", "eap")
NEAR_AN_END = (
    0.16  # of a test's greatest information; with less, few items are left to pass or fail
)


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
        self._limits = None if limits is None else read_limits(limits, columns)
        # Shared with every subset of these rows, so that all are read by the same curve.
        self._table, self._is_whole_table = self._learning(np.ones(len(self))), True

    @property
    def kind(self) -> str:
        return self.scoring.kind

    @property
    def scoring_prior(self) -> tuple[float, float] | None:
        return self.scoring.prior

    @property
    def extreme(self) -> Array:
        """Which rows are zero or perfect scores, known only to lie past the finite ones."""
        return self._reading.side != 0

    def log_likelihood(self, theta: Array) -> Array:
        return self._reading.log_likelihood(np.atleast_2d(theta))

    def approximation(self) -> tuple[Array, Array]:
        # A score with a huge SE can lie far out, where its likelihood is nearly flat. As for item
        # responses, it is drawn in to where that falls away.
        (centre, width), (middle, span) = self._reading.unshrunk, self._test.region
        kept = np.where(np.isinf(width), 1, 1 / (1 + np.minimum(width / span, 1e10) ** 4))
        return centre + (1 - kept) * (middle - centre), width * kept**0.25

    def missing(self) -> Array:
        return super().missing() & (self._reading.past == 0)

    def observed(self) -> Array:
        """The scores as given; a perfect or zero score is put just past the last finite one."""
        return np.where(self.extreme, self._reading.unshrunk[0], self.estimate)

    def replicable(self) -> Array:
        # Which scores a test can give near its ends depends on single items, which no curve shows.
        curve, (low, high) = self._test.forms.forms[0].curve, self._test.inner
        most = curve(curve.nodes).max()
        middle = curve.nodes[curve(curve.nodes) > NEAR_AN_END * most]
        is_near = self.extreme | (self._reading.unshrunk[1] > (NEAR_AN_END**0.5 * most) ** -0.5)
        clipped = self.observed().clip(max(low, middle[0]), min(high, middle[-1]))
        return np.where(is_near, clipped, self.observed())

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        estimate, se = self._reading.simulate(theta, rng)
        return self.with_columns(estimate=estimate, se=se)

    def note_counts(self) -> dict[str, int]:
        side = self._reading.side
        return {"perfect": int((side > 0).sum()), "zero": int((side < 0).sum())}

    def notes(self, note_counts: Mapping[str, int] | None = None) -> tuple[str, ...]:
        note = f"The likelihood was rebuilt from {self.kind.upper()} scores {self._test.source}."
        perfect, zero = ((note_counts or self.note_counts())[name] for name in ("perfect", "zero"))
        if perfect or zero:
            note += f" Rows with perfect scores ({perfect:,}) and zero scores ({zero:,}) are kept."
        return (note, *self._test.reporting.notes())

    # What is known of the noise

    def information(self, theta: ArrayLike) -> Array:
        """The learnt information in each person's test, shaped as the likelihood."""
        return self._reading.information(np.atleast_2d(np.asarray(theta, dtype=float)))

    def error_variance(self) -> Array | None:
        # The SD beside a MAP or EAP score is that of a posterior, and not of an error.
        return None if self.scoring_prior else np.where(self._reading.past, np.nan, self.se**2)

    def likelihood_error(self) -> Array:
        return self._test.error_at(self.estimate)

    def at_limit(self) -> Array:
        return self._test.reporting.side(self.estimate)

    def chance_below(self, cuts: Array, theta: Array) -> Array:
        return self._reading.chance_below(cuts, theta)

    # Pooling like rows

    def coordinates(self) -> Coordinates:
        centre, width = self._reading.unshrunk
        key = 3 * (self._reading.group - NORMAL) + self.at_limit() + 1
        return Coordinates([centre, np.log(np.maximum(width, TINY))], key)

    def at(self, coordinates: Coordinates) -> Self:
        (centre, log_width), key = coordinates
        assert key is not None
        estimate, se = self.scoring.shrunk(centre, np.exp(log_width))
        for group, side in SIDES.items():
            estimate = np.where(key // 3 + NORMAL == group, side * np.inf, estimate)
        return self.with_columns(estimate=self._test.reporting.placed(estimate, key % 3 - 1), se=se)

    # Calibration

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
        vars(changed).pop("_reading", None)
        changed._is_whole_table = False
        return changed

    def _learning(self, weights: Array) -> ScoreTable:
        return ScoreTable(
            partial(_learnt, self.scoring, self._limits, self.estimate, self.se, weights)
        )

    def _read_by(self, table: ScoreTable) -> Self:
        rows = self.with_columns()
        rows.index, rows._table = self.index, table
        return rows

    @property
    def _test(self) -> TestCalibration:
        return self._table.calibration

    @cached_property
    def _reading(self) -> Reading:
        return Reading(self._test, self.scoring, self.estimate, self.se)


def _learnt(
    scoring: Scoring, limits: Limits | None, estimate: Array, se: Array, weights: Array
) -> TestCalibration:
    rows, weights = digest_rows(estimate, se, weights)
    estimate, se = estimate[rows], se[rows]
    test = learn_test(scoring, limits, estimate, se, weights)
    return with_extremes_placed(
        Reading(test, scoring, estimate, se), expanded(estimate, se, weights)
    )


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
