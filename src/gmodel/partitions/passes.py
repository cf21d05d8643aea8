"""A fit in passes over the parts, which is the fit in memory however the rows are split.

The first pass fixes the cells of `data.compression`. The next pools the rows into them.
Rows that cannot be pooled are sampled instead, and `weighting` makes the sample stand for them all.
A kind that learns its likelihood from the whole table, as `Scores` do, needs one more before these.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gmodel.arguments import read_model
from gmodel.arrays import Array, chunks
from gmodel.data.base import Data, Sample, even_marks
from gmodel.data.compression import CHUNK_ROWS, Moments, Outline, compress
from gmodel.data.dependence import PERSONS_TESTED
from gmodel.errors import InputError
from gmodel.model import Fitted, Model
from gmodel.partitions.parts import Missing, Part, Parts
from gmodel.partitions.subsample import Subsample, Term
from gmodel.partitions.weighting import Request, terms_of
from gmodel.priors.base import Family
from gmodel.regression.spec import read_regression
from gmodel.rows import NO_USABLE_ROW, RowCounts, Rows

FEW_ROWS = Family.exact_rows  # so many are gathered as they are, for a family to fit exactly

IN_PARTS = (
    "This needs every row at once, and the fit was made from Dask partitions or in passes over a "
    "file. Call .compute() on the table, or on a sample of it, and fit that."
)

OF_REGRESSION = "location", "scale", "ridge", "tikhonov"

Columns = Mapping[str, Array]
Calibration = Mapping[str, Any] | None


def fit_parts(parts: Parts, **options: Any) -> tuple[Fitted, Missing]:
    """The fit, and which rows lack a value.

    The options are those of `read_model`, and the formulas and ridge of `read_regression`.
    """
    regression = {name: options.pop(name) for name in OF_REGRESSION if name in options}
    kind: Any = parts.kind.func
    can_pool = not parts.about and kind.coordinates is not Data.coordinates
    calibration = calibrate(parts)
    summarise = partial(
        FirstPass.of, calibration=calibration, terms=None if can_pool else terms_of(regression)
    )
    first = parts.reduce(summarise, partial(FirstPass.merge, kind=parts.kind))
    if not first.counted or first.extremes is None:
        raise InputError(NO_USABLE_ROW)
    kind = first.extremes
    if first.digest is not None:
        calibration = _learnt(parts, first.digest)
        kind = kind.with_calibration(calibration or {})
    model = read_model(kind, **options)
    if first.informative > FEW_ROWS:
        _require_compression(model.family, kind)

    if first.subsample is None:
        read_regression(np.ones(1, bool), None, **regression)  # refuses a ridge on nothing
        fitted = _fit_pooled(parts, model, first, kind, calibration)
    else:
        fitted = Request(parts, model, regression, calibration).fit(first.subsample, first.counted)

    # The summary describes the rows that were read, and not the few that stood in for them.
    notes: Any = kind.notes
    own = [note for note in fitted.notes if note not in fitted.rows.data.notes()]
    fitted = replace(
        fitted,
        calibration=kind.calibration(),
        row_counts=RowCounts(first.missing.rows, first.persons, first.missing.lacking),
        notes=(*own, *(notes(first.note_counts) if first.note_counts else notes())),
        source=IN_PARTS,
    )
    return fitted, first.missing


def _fit_pooled(
    parts: Parts, model: Model, first: "FirstPass", kind: Data, calibration: Calibration
) -> Fitted:
    is_few = first.informative <= FEW_ROWS
    marks = first.marks() if kind.has_stated_ses and model.precision is None else {}
    plan = Plan(calibration, None if is_few else first.outline, marks)
    pool = parts.reduce(partial(Pool.of, plan=plan), Pool.merge)
    if is_few:
        sample = _joined(pool.samples)
        sample = sample if model.family.fits_exactly(sample) else compress(sample)
    else:
        sample = pool.moments[0].sample(kind)
    return model.estimate(Rows.compressed(sample, _joined(pool.marked) if marks else None))


@dataclass(frozen=True)
class FirstPass:
    """What the first pass finds.

    Attributes
    ----------
    extremes
        The rows with each column's least and greatest value, which show what all rows share.
    sizes
        Each part's total weight, and its number of rows of positive weight.
    outline, subsample
        The one for rows that will be pooled, or else the other.
    digest
        Of plain estimates, which may turn out to be rounded or clipped. That moves no cell, so
        it needs no pass of its own.
    """

    missing: Missing
    persons: float
    informative: int
    note_counts: Counter[str]
    sizes: dict[int, tuple[float, int]]
    extremes: Data | None
    outline: Outline | None
    subsample: Subsample | None
    digest: tuple[Columns, Array] | None

    @classmethod
    def of(cls, part: Part, calibration: Calibration, terms: list[Term] | None) -> "FirstPass":
        """Given the `terms` of any formulas, rows are sampled and not outlined."""
        part = part.with_calibration(calibration)
        complete, sample = part.complete(), Sample(part.data, part.total_weights()).informative()
        positive = sample.weights[sample.weights > 0]
        outlines = [Outline.of(chunk) for chunk in _counted_chunks(sample) if terms is None]
        return cls(
            Missing.of(complete),
            float(part.weights[complete].sum()),
            len(sample.data),
            Counter(part.data.note_counts()),
            {part.number: (float(positive.sum()), len(positive))},
            _extremes(part.data) if len(part.data) else None,
            Outline.merge(outlines) if outlines else None,
            None if terms is None else Subsample.of(part, terms),
            _digest(part) if calibration is None and part.data.has_stated_ses else None,
        )

    @classmethod
    def merge(cls, parts: Sequence["FirstPass"], kind: Any) -> "FirstPass":
        digests = [part.digest for part in parts if part.digest is not None]
        extremes = [part.extremes for part in parts if part.extremes is not None]
        outlines = [part.outline for part in parts if part.outline is not None]
        return cls(
            Missing.merge([part.missing for part in parts]),
            sum(part.persons for part in parts),
            sum(part.informative for part in parts),
            sum((part.note_counts for part in parts), Counter()),
            {number: size for part in parts for number, size in part.sizes.items()},
            _extremes(extremes[0].joined(extremes[1:])) if extremes else None,
            Outline.merge(outlines) if outlines else None,
            Subsample.merge([part.subsample for part in parts]),
            _merge_digests(digests, kind) if digests else None,
        )

    @property
    def counted(self) -> int:
        """How many rows bear on G."""
        return sum(rows for _, rows in self.sizes.values())

    def marks(self) -> dict[int, Array]:
        """Where in each part's running weight lie the persons on whom the SEs are tested."""
        totals, rows = zip(*self.sizes.values(), strict=True)
        ends = np.cumsum(totals)
        marks = even_marks(ends[-1], sum(rows), PERSONS_TESTED)
        shares = np.split(marks, np.searchsorted(marks, ends[:-1], "right"))
        return dict(zip(self.sizes, map(np.subtract, shares, ends - totals), strict=True))


class Plan(NamedTuple):
    """What the second pass needs from the first. With no outline, rows are kept as they are."""

    calibration: Calibration
    outline: Outline | None
    marks: Mapping[int, Array]


class Pool(NamedTuple):
    """What the second pass finds: moments or rows, and the marked persons."""

    moments: list[Moments]
    samples: list[Sample]
    marked: list[Sample]

    @classmethod
    def of(cls, part: Part, plan: Plan) -> "Pool":
        _, data, weights, _ = part.with_calibration(plan.calibration)
        sample, marked = Sample(data, weights).informative(), []
        if len(marks := plan.marks.get(part.number, np.empty(0))):
            rows = np.searchsorted(np.cumsum(sample.weights)[:-1], marks)
            marked = [Sample(sample.data.take(rows), np.ones(len(rows)))]
        if plan.outline is None:
            # Taking rows by number copies them, so that the rest of the part can be freed.
            return cls([], [sample.take(np.arange(len(sample.data)))], marked)
        lattice = plan.outline.lattice()
        moments = [Moments.of(chunk, lattice) for chunk in _counted_chunks(sample)]
        return cls.merge([cls(moments, [], marked)])

    @classmethod
    def merge(cls, parts: Sequence["Pool"]) -> "Pool":
        moments = [each for part in parts for each in part.moments]
        return cls(
            [Moments.merge(moments)] if moments else [],
            [sample for part in parts for sample in part.samples],
            [sample for part in parts for sample in part.marked],
        )


def calibrate(parts: Parts) -> Calibration:
    """What a kind must learn from all the rows before it can read any one of them."""
    kind: Any = parts.kind.func
    if not kind.needs_digest([*parts.arguments, *parts.kind.keywords]):
        return None
    return _learnt(parts, parts.reduce(_digest, partial(_merge_digests, kind=parts.kind)))


def _learnt(parts: Parts, digest: tuple[Columns, Array]) -> Calibration:
    columns, weights = digest
    return parts.kind(**columns).calibrated(weights).calibration() if len(weights) else None


# Digests travel as bare columns: data that were sent whole would first learn from themselves.
def _digest(part: Part) -> tuple[Columns, Array]:
    data, weights = part.data.digest(part.weights)
    return data.columns, weights


def _merge_digests(digests: Sequence[tuple[Columns, Array]], kind: Any) -> tuple[Columns, Array]:
    columns, weights = zip(*digests, strict=True)
    return _digest(Part(0, kind(**_end_to_end(columns)), np.concatenate(weights)))


def _require_compression(family: Family, extremes: Data) -> None:
    many = FEW_ROWS + 1
    if family.fits_exactly(Sample(extremes.take(np.zeros(many, np.intp)), np.ones(many))):
        raise InputError(
            f"{family!r} needs every row at once, so it cannot take more than {FEW_ROWS:,} rows "
            "in parts. Give one weighted row for each outcome, or choose another prior."
        )


def _extremes(data: Data) -> Data:
    rows = []
    for values in data.columns.values():
        absent = np.isnan(values)
        rows += [
            np.where(absent, np.inf, values).argmin(),
            np.where(absent, -np.inf, values).argmax(),
        ]
    return data.take(np.unique(rows)).joined([])


def _counted_chunks(sample: Sample) -> list[Sample]:
    pieces = (sample.take(rows) for rows in chunks(len(sample.data), CHUNK_ROWS))
    return [piece for piece in pieces if piece.weights.any()]


def _end_to_end(tables: Sequence[Columns]) -> dict[str, Array]:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _joined(samples: Sequence[Sample]) -> Sample:
    data, weights = zip(*samples, strict=True)
    return Sample(data[0].joined(data[1:]), np.concatenate(weights))
