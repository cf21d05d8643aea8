"""A fit in passes over the parts, which is the fit in memory however the rows are split.

The first pass fixes the cells of `data.compression`. The next pools the rows into them.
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
from gmodel.model import Fitted
from gmodel.partitions.parts import Missing, Part, Parts
from gmodel.priors.base import Family
from gmodel.rows import NO_USABLE_ROW, RowCounts, Rows

FEW_ROWS = Family.exact_rows  # so many are gathered as they are, for a family to fit exactly

IN_PARTS = (
    "This needs every row at once, and the fit was made from Dask partitions or in passes over a "
    "file. Call .compute() on the table, or on a sample of it, and fit that."
)

Columns = Mapping[str, Array]


def fit_parts(parts: Parts, **options: Any) -> tuple[Fitted, Missing]:
    """The fit, and which rows lack a value. The options are those of `read_model`."""
    calibration = calibrate(parts)
    first = parts.reduce(
        partial(FirstPass.of, calibration=calibration), partial(FirstPass.merge, kind=parts.kind)
    )
    if first.outline is None or first.extremes is None:
        raise InputError(NO_USABLE_ROW)
    kind = first.extremes
    if first.digest is not None:
        calibration = _learnt(parts, first.digest)
        kind = kind.with_calibration(calibration or {})
    model = read_model(kind, **options)
    is_few = first.informative <= FEW_ROWS
    if not is_few:
        _require_compression(model.family, kind)

    marks = first.marks() if kind.has_stated_ses and model.precision is None else {}
    plan = Plan(calibration, None if is_few else first.outline, marks)
    pool = parts.reduce(partial(Pool.of, plan=plan), Pool.merge)
    if is_few:
        sample = _joined(pool.samples)
        sample = sample if model.family.fits_exactly(sample) else compress(sample)
    else:
        sample = pool.moments[0].sample(kind)
    fitted = model.estimate(Rows.compressed(sample, _joined(pool.marked) if marks else None))

    # The summary describes the rows that were read, and not the few that stood in for them.
    notes: Any = kind.notes
    own = [note for note in fitted.notes if note not in sample.data.notes()]
    fitted = replace(
        fitted,
        calibration=kind.calibration(),
        row_counts=RowCounts(first.missing.rows, first.persons, first.missing.lacking),
        notes=(*own, *(notes(first.note_counts) if first.note_counts else notes())),
        source=IN_PARTS,
    )
    return fitted, first.missing


@dataclass(frozen=True)
class FirstPass:
    """What the first pass finds.

    Attributes
    ----------
    extremes
        The rows with each column's least and greatest value, which show what all rows share.
    sizes
        Each part's total weight, and its number of rows of positive weight.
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
    digest: tuple[Columns, Array] | None

    @classmethod
    def of(cls, part: Part, calibration: Mapping[str, Any] | None) -> "FirstPass":
        part = part.with_calibration(calibration)
        complete, sample = part.complete(), Sample(part.data, part.weights).informative()
        positive = sample.weights[sample.weights > 0]
        outlines = [Outline.of(chunk) for chunk in _counted_chunks(sample)]
        return cls(
            Missing.of(complete),
            float(part.weights[complete].sum()),
            len(sample.data),
            Counter(part.data.note_counts()),
            {part.number: (float(positive.sum()), len(positive))},
            _extremes(part.data) if len(part.data) else None,
            Outline.merge(outlines) if outlines else None,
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
            _extremes(_concatenated(extremes)) if extremes else None,
            Outline.merge(outlines) if outlines else None,
            _merge_digests(digests, kind) if digests else None,
        )

    def marks(self) -> dict[int, Array]:
        """Where in each part's running weight lie the persons on whom the SEs are tested."""
        totals, rows = zip(*self.sizes.values(), strict=True)
        ends = np.cumsum(totals)
        marks = even_marks(ends[-1], sum(rows), PERSONS_TESTED)
        shares = np.split(marks, np.searchsorted(marks, ends[:-1], "right"))
        return dict(zip(self.sizes, map(np.subtract, shares, ends - totals), strict=True))


class Plan(NamedTuple):
    """What the second pass needs from the first. With no outline, rows are kept as they are."""

    calibration: Mapping[str, Any] | None
    outline: Outline | None
    marks: Mapping[int, Array]


class Pool(NamedTuple):
    """What the second pass finds: moments or rows, and the marked persons."""

    moments: list[Moments]
    samples: list[Sample]
    marked: list[Sample]

    @classmethod
    def of(cls, part: Part, plan: Plan) -> "Pool":
        _, data, weights = part.with_calibration(plan.calibration)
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


def calibrate(parts: Parts) -> Mapping[str, Any] | None:
    """What a kind must learn from all the rows before it can read any one of them."""
    kind: Any = parts.kind.func
    if not kind.needs_digest([*parts.arguments, *parts.kind.keywords]):
        return None
    return _learnt(parts, parts.reduce(_digest, partial(_merge_digests, kind=parts.kind)))


def _learnt(parts: Parts, digest: tuple[Columns, Array]) -> Mapping[str, Any] | None:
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
    return data.take(np.unique(rows))


def _counted_chunks(sample: Sample) -> list[Sample]:
    pieces = (sample.take(rows) for rows in chunks(len(sample.data), CHUNK_ROWS))
    return [piece for piece in pieces if piece.weights.any()]


def _end_to_end(tables: Sequence[Columns]) -> dict[str, Array]:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _concatenated(parts: Sequence[Data]) -> Data:
    return parts[0].with_columns(**_end_to_end([data.columns for data in parts]))


def _joined(samples: Sequence[Sample]) -> Sample:
    data, weights = zip(*samples, strict=True)
    return Sample(_concatenated(data), np.concatenate(weights))
