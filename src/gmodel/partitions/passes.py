"""A fit in passes over the parts, which is the fit in memory however the rows are split.

One pass takes stock and fixes the cells of `data.compression`. The next pools the rows into them.
A kind that learns its likelihood from the whole table, as `Scores` do, needs one more before these.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array, Seed, chunks
from gmodel.data import tied
from gmodel.data.base import Data, Sample
from gmodel.data.cells import Lattice
from gmodel.data.compression import CHUNK_ROWS, Moments, Outline, compress, informative
from gmodel.errors import InputError
from gmodel.fitting import Fit, RowCounts, fit_sample, read_model
from gmodel.partitions.parts import Missing, Part, Parts
from gmodel.priors.base import Family
from gmodel.regression.stages import require_rows

FEW_ROWS = Family.exact_rows  # so many are gathered as they are, for a family to fit exactly

Columns = Mapping[str, Array]


def can_merge(kind: Any) -> bool:
    """Whether summaries of this kind's rows add up over parts."""
    return kind.coordinates is not Data.coordinates


def fit_parts(
    parts: Parts,
    *,
    prior: Family | None = None,
    grid: ArrayLike | None = None,
    precision_dependence: bool | None = None,
    rng: Seed = None,
    plain: bool = False,
) -> tuple[Fit, Missing]:
    """The fit, and which rows lack a value. `plain` says that the data are bare estimates."""
    calibration = _learn(parts)
    stock = parts.reduce(partial(Stock.of, calibration=calibration), Stock.merge)
    require_rows(np.array([stock.outline is not None]))
    assert stock.outline is not None
    assert stock.witnesses is not None
    family, points = read_model(stock.witnesses, prior, grid, rng)
    is_few = stock.informative <= FEW_ROWS
    if not is_few:
        _require_compression(family, stock.witnesses)

    plan = Plan(calibration, None if is_few else stock.outline, stock.marks() if plain else {})
    pool = parts.reduce(partial(Pool.of, plan=plan), Pool.merge)
    signs = tied.check_known(*pool.marked) if plain else ()
    if is_few:
        sample = _joined(pool.samples)
        sample = sample if family.fits_exactly(sample) else compress(sample)
    else:
        sample = pool.moments[0].sample(stock.witnesses)
    notes: Any = stock.witnesses.notes
    fit = fit_sample(
        sample,
        family=family,
        grid=points,
        precision=precision_dependence,
        calibration=stock.witnesses.calibration(),
        census=RowCounts(stock.missing.rows, stock.persons, stock.missing.lacking),
        notes=(*signs, *(notes(stock.tallies) if stock.tallies else notes())),
    )
    return fit, stock.missing


@dataclass(frozen=True)
class Stock:
    """What the first pass finds.

    Attributes
    ----------
    witnesses
        The rows with each column's least and greatest value, which show what all rows share.
    sizes
        Each part's total weight, and its number of rows of positive weight.
    """

    missing: Missing
    persons: float
    informative: int
    tallies: Counter[str]
    sizes: dict[int, tuple[float, int]]
    witnesses: Data | None
    outline: Outline | None

    @classmethod
    def of(cls, part: Part, calibration: Mapping[str, Any] | None) -> "Stock":
        part = _calibrated(part, calibration)
        complete, sample = part.complete(), informative(part.data, part.weights)
        positive = part.weights[part.weights > 0]
        outlines = [Outline.of(chunk) for chunk in _counted_chunks(sample)]
        return cls(
            Missing.of(complete),
            float(part.weights[complete].sum()),
            len(sample.data),
            Counter(getattr(part.data, "tallies", dict)()),
            {part.number: (float(positive.sum()), len(positive))},
            _witnesses(part.data) if len(part.data) else None,
            Outline.merge(outlines) if outlines else None,
        )

    @classmethod
    def merge(cls, parts: Sequence["Stock"]) -> "Stock":
        witnesses = [part.witnesses for part in parts if part.witnesses is not None]
        outlines = [part.outline for part in parts if part.outline is not None]
        return cls(
            Missing.merge([part.missing for part in parts]),
            sum(part.persons for part in parts),
            sum(part.informative for part in parts),
            sum((part.tallies for part in parts), Counter()),
            {number: size for part in parts for number, size in part.sizes.items()},
            _witnesses(_concatenated(witnesses)) if witnesses else None,
            Outline.merge(outlines) if outlines else None,
        )

    def marks(self) -> dict[int, Array]:
        """Where in each part's running weight lie the persons that `tied` judges a table by."""
        totals, rows = zip(*self.sizes.values(), strict=True)
        ends = np.cumsum(totals)
        marks = tied.person_marks(ends[-1], sum(rows))
        shares = np.split(marks, np.searchsorted(marks, ends[:-1], "right"))
        return dict(zip(self.sizes, map(np.subtract, shares, ends - totals), strict=True))


class Plan(NamedTuple):
    """What the second pass needs from the first. With no outline, rows are kept as they are."""

    calibration: Mapping[str, Any] | None
    outline: Outline | None
    marks: Mapping[int, Array]


class Pool(NamedTuple):
    """What the second pass finds: moments or rows, and the marked persons' estimates and SEs."""

    moments: list[Moments]
    samples: list[Sample]
    marked: Array

    @classmethod
    def of(cls, part: Part, plan: Plan) -> "Pool":
        _, data, weights = _calibrated(part, plan.calibration)
        marked = np.empty((2, 0))
        if len(marks := plan.marks.get(part.number, marked[0])):
            passed = np.cumsum(np.where(weights > 0, weights, 0.0))
            rows = np.minimum(np.searchsorted(passed, marks), len(passed) - 1)
            marked = np.array([data.columns[name][rows] for name in ("estimate", "se")])
        sample = informative(data, weights)
        if plan.outline is None:
            # Taking rows by number copies them, so that the rest of the part can be freed.
            return cls([], [sample.take(np.arange(len(sample.data)))], marked)
        lattice: Lattice = plan.outline.lattice()
        moments = [Moments.of(chunk, lattice) for chunk in _counted_chunks(sample)]
        return cls.merge([cls(moments, [], marked)])

    @classmethod
    def merge(cls, parts: Sequence["Pool"]) -> "Pool":
        moments = [each for part in parts for each in part.moments]
        return cls(
            [Moments.merge(moments)] if moments else [],
            [sample for part in parts for sample in part.samples],
            np.hstack([part.marked for part in parts]),
        )


def _learn(parts: Parts) -> Mapping[str, Any] | None:
    """What a kind must learn from all the rows before it can read any one of them."""
    if not hasattr(parts.kind.func, "digest"):
        return None
    digest = parts.reduce(_digest, partial(_merge_digests, kind=parts.kind))
    return parts.kind(**digest).calibration()


# Digests travel as bare columns: data that were sent whole would first learn from themselves.
def _digest(part: Part) -> Columns:
    data: Any = part.data
    return data.digest().columns


def _merge_digests(digests: Sequence[Columns], kind: Any) -> Columns:
    return kind(**_end_to_end(digests)).digest().columns


def _calibrated(part: Part, calibration: Mapping[str, Any] | None) -> Part:
    return (
        part if calibration is None else part._replace(data=part.data.with_calibration(calibration))
    )


def _require_compression(family: Family, witnesses: Data) -> None:
    many = FEW_ROWS + 1
    if family.fits_exactly(Sample(witnesses.take(np.zeros(many, np.intp)), np.ones(many))):
        raise InputError(
            f"{family!r} needs every row at once, so it cannot take more than {FEW_ROWS:,} rows "
            "in parts. Give one weighted row for each outcome, or choose another prior."
        )


def _witnesses(data: Data) -> Data:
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
