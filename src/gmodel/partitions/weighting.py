"""A fit to rows that cannot be pooled into few cells: a subsample, weighted to stand for them all.

Item responses, covariates, groups and sampling weights each make too many cells. So a pilot is
fitted to a first subsample. One more pass sums every row's terms in the pilot's estimating
equations, and draws a second subsample that favours the rows with large terms. That is raked to
the sums, and then fitted as any weighted rows are.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from gmodel.arrays import Array, chunks
from gmodel.data.columns import RowError
from gmodel.errors import InputError
from gmodel.model import Fitted, Model
from gmodel.partitions.influence import Pilot
from gmodel.partitions.parts import Part, Parts
from gmodel.partitions.raking import CHUNK_ROWS, Features, Totals, raked
from gmodel.partitions.subsample import Subsample, Term
from gmodel.priors.spline.family import Spline
from gmodel.regression.formulas import covariates_by_term
from gmodel.regression.spec import Encoder, Predictors, read_regression
from gmodel.rows import Rows, note_on_gaps
from gmodel.survey.design import read_design

TOLERANCE = 0.1  # in SEs: the error expected of the fit, above which it is the pilot of another
MOST_ROUNDS = 4
# A total whose variance is v keeps the share slack / (slack + v) of its error, whose square is
# v times the expansion. So a slack of SLACK / expansion leaves a square of SLACK / 4 at most.
SLACK = 0.01
GROUP_SLACK = 0.3  # in rows; a group's few rows may lack the rare ones that a total needs
SHAPE_PARAMETERS = 10  # about as many as a smooth G has


@dataclass(frozen=True)
class Request:
    """What is to be fitted to the parts: `regression` has the formulas and any ridge."""

    parts: Parts
    model: Model
    regression: Mapping[str, Any]
    calibration: Mapping[str, Any] | None

    def fit(self, first: Subsample, counted: int) -> Fitted:
        """From a `first` subsample of so many `counted` rows."""
        kept, expansion = first.rows.with_calibration(self.calibration), first.expansion()
        if np.count_nonzero(expansion) == counted:
            return self._estimate(self.model, kept, np.ones(len(expansion)))  # these are all

        # The pilot is of as many persons as there are rows, so that it is as smooth as they need.
        weights = np.maximum(expansion, 1) * first.size
        weights *= weights.sum() / (weights @ weights)
        pilot_rows = kept._replace(weights=weights, about=kept.predictors)
        fitted = self._estimate(self.model, pilot_rows, np.ones(len(weights)))
        # A dependence on size stays as the pilot chose, since rows are raked to its equations.
        model = self.model
        if not kept.data.has_stated_ses:
            model = replace(model, precision=fitted.model.precision)
        error = expansion @ kept.weights / np.count_nonzero(expansion)  # the pilot's, in SEs²
        sampling_weight = float(first.size.sum() / kept.weights.sum())
        for _ in range(MOST_ROUNDS):
            pilot = Pilot.of(self._spread_out(fitted), sampling_weight)
            summarise = partial(
                SecondPass.of, pilot=pilot, terms=first.terms, calibration=self.calibration
            )
            second = self.parts.reduce(summarise, SecondPass.merge)
            rows, expansion = second.weighted(pilot)
            fitted = self._estimate(model, rows, expansion)
            error *= _parameters(fitted) / np.count_nonzero(expansion)
            if error < TOLERANCE**2 and _form(fitted.regression) == _form(pilot.regression):
                break
        own = note_on_gaps(fitted.rows.gaps)
        notes = [note for note in fitted.notes if note not in own]
        return replace(fitted, notes=(*notes, *note_on_gaps(second.gaps)))

    def _estimate(self, model: Model, part: Part, expansion: Array) -> Fitted:
        counts, complete = part.weights * expansion, np.ones(len(expansion), bool)
        design = read_design(part.data, counts, part.about.get("sampling_weights"))
        weights = counts if design is None else design.weights
        try:
            spec, predictors = read_regression(
                complete, None, weights=weights, **part.predictors, **self.regression
            )
        except RowError as error:  # it counts the rows of the subsample, so seek it in the parts
            self.parts.reduce(partial(_refuse_bad_rows, regression=self.regression), len)
            raise InputError(f"{error.column} {error.problem}. {error.remedy}") from None
        rows = Rows(part.data, counts, complete, design, predictors)
        return replace(model, regression=spec).estimate(rows)

    def _spread_out(self, fitted: Fitted) -> Fitted:
        """A G of few points would say nothing of the places between them."""
        if fitted.shape.prior.domain.nodes.size or fitted.model.grid is not None:
            return fitted
        return fitted.refit(family=Spline())


class SecondPass(NamedTuple):
    """A subsample, the totals of every row's features, and how many rows lack a covariate."""

    subsample: Subsample | None
    totals: Totals
    gaps: int

    @classmethod
    def of(
        cls, part: Part, pilot: Pilot, terms: Iterable[Term], calibration: Mapping[str, Any] | None
    ) -> "SecondPass":
        part, totals = part.with_calibration(calibration), Totals(np.zeros(1), np.zeros(1))
        if not part.complete().any():
            return cls(None, totals, 0)
        counted, weights = np.flatnonzero(part.counted()), part.total_weights()
        predictors, influence = _predictors(pilot, part), np.zeros(len(weights))
        for chunk in chunks(len(counted), CHUNK_ROWS):
            rows = counted[chunk]
            features, influence[rows] = _features(pilot, part, predictors, rows)
            totals = _added([totals, features.totals(weights[rows], pilot.groups)])
        gaps = 0 if predictors is None else int(predictors.gaps()[counted].sum())
        return cls(Subsample.of(part, terms, influence), totals, gaps)

    @classmethod
    def merge(cls, parts: Sequence["SecondPass"]) -> "SecondPass":
        subsamples, totals, gaps = zip(*parts, strict=True)
        return cls(Subsample.merge(subsamples), _added(totals), sum(gaps))

    def weighted(self, pilot: Pilot) -> tuple[Part, Array]:
        """The rows, and how many each stands for: itself, and others whose number is raked."""
        assert self.subsample is not None
        part, expansion = self.subsample.rows, self.subsample.expansion()
        if not len(rows := np.flatnonzero(expansion > 1)):
            return part, expansion
        seen = SecondPass.of(part._replace(weights=part.weights * (expansion > 0)), pilot, (), None)
        unseen = Totals(*map(np.subtract, self.totals, seen.totals))
        predictors, weights = _predictors(pilot, part), part.total_weights()[rows]
        pieces = (
            _features(pilot, part, predictors, rows[chunk])[0]
            for chunk in chunks(len(rows), CHUNK_ROWS)
        )
        features = Features(*map(np.concatenate, zip(*pieces, strict=True)))
        slack = SLACK * np.median(weights / expansion[rows]), GROUP_SLACK * np.median(weights)
        others = raked(features, weights * (expansion[rows] - 1), unseen, slack)
        expansion[rows] = 1 + others / weights
        return part, expansion


def terms_of(regression: Mapping[str, Any]) -> list[Term]:
    """Each covariate alone, and those that meet in a term."""
    texts = [text for role in ("location", "scale") if (text := regression.get(role))]
    terms = [term for text in texts for term in covariates_by_term(text) if term]
    return [*terms, *((name,) for term in terms for name in term)]


def _predictors(pilot: Pilot, part: Part) -> Predictors | None:
    if pilot.regression is None or pilot.regression.by_precision_alone:
        return None
    encoder: Encoder = pilot.regression.encoder
    covariates, groups = part.predictors.values()
    return encoder.predictors(covariates, groups, part.complete(), part.data.index)


def _features(
    pilot: Pilot, part: Part, predictors: Predictors | None, rows: Array
) -> tuple[Features, Array]:
    features, influence = pilot.features(part.data.take(rows), predictors and predictors.take(rows))
    if (sampling := part.about.get("sampling_weights")) is not None:
        # The sum of the squared weights gives the effective sample size.
        relative = np.asarray(sampling, float)[rows] / pilot.sampling_weight
        features = features._replace(own=np.column_stack([features.own, relative]))
    return features, influence


def _added(totals: Sequence[Totals]) -> Totals:
    return Totals(*(reduce(np.add, each) for each in zip(*totals, strict=True)))


def _refuse_bad_rows(part: Part, regression: Mapping[str, Any]) -> None:
    try:
        read_regression(part.complete(), part.data.index, **part.predictors, **regression)
    except RowError:
        raise
    except InputError:
        pass  # a part need not have every level


def _parameters(fit: Fitted) -> int:
    fits = (fit.regression.location, fit.regression.log_scale) if fit.regression else ()
    return SHAPE_PARAMETERS + sum(len(each.coefficients) + len(each.effects) for each in fits)


def _form(regression: Any) -> tuple[bool, bool]:
    """What decides which equations a fit solves."""
    return (regression.is_anchored, regression.tilt is None) if regression else (False, True)
