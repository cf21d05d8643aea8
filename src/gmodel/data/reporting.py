"""Rounded and clipped scores, each of which stands for an interval."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_ndtr, ndtri

from gmodel.arrays import Array, weighted_quantile
from gmodel.data.base import Sample, even_rows
from gmodel.data.columns import Columns
from gmodel.errors import InputError

Limits = tuple[float, float]
NO_LIMITS: Limits = (-np.inf, np.inf)

FINEST_STEP = 0.25  # in SEs; rounding adds step² / 12, which is then 0.5% of the error variance
SAME = 1e-12  # scores that are relatively so close differ only by the arithmetic that made them
FEWEST_PERSONS = 30  # with fewer, sampling error dwarfs what rounding and ceilings do
PERSONS_LOOKED_AT = 2000  # for a lattice; the persons at the two ends are all counted
FEWEST_AT_A_LIMIT = 4  # a sample's own extreme is seldom shared by so many
FARTHEST = 4.5  # SDs; a normal has 3 in a million beyond
NEIGHBOURS = 8  # the distinct scores beside an end that its count is compared with
SLACK = 0.1  # in steps, for such as thirds that were written to two decimals
MANY_GAPS = 8  # so many fall that near whole steps by chance once in 100,000 times


@dataclass(frozen=True)
class Reporting:
    """How a table's scores were rounded and clipped.

    Attributes
    ----------
    step, origin
        Scores are origin + k · step. The step is 0 if it is too fine to matter.
    limits
        The lowest and highest obtainable scores.
    edges
        The unrounded scores past which a person is given those.
    """

    step: float = 0.0
    origin: float = 0.0
    limits: Limits = NO_LIMITS
    edges: Limits = NO_LIMITS

    def __bool__(self) -> bool:
        return self != Reporting()

    @classmethod
    def from_json(cls, saved: Mapping[str, Any] | None) -> Self:
        if saved is None:
            return cls()
        return cls(saved["step"], saved["origin"], *(read_limits(saved[k]) for k in _PAIRS))

    def as_json(self) -> dict[str, Any]:
        ends = {k: [x if np.isfinite(x) else None for x in getattr(self, k)] for k in _PAIRS}
        return asdict(self) | ends

    def side(self, scores: Array) -> Array:
        """1 at the ceiling, -1 at the floor, and 0 anywhere else."""
        low, high = (is_same(scores, limit) for limit in self.limits)
        return high.astype(np.int8) - low

    def intervals(self, scores: Array) -> tuple[Array, Array]:
        """The unrounded scores that each of these stands for."""
        side, (below, above) = self.side(scores), self.edges
        return (
            np.select([side < 0, side > 0], [-np.inf, above], scores - self.step / 2),
            np.select([side < 0, side > 0], [below, np.inf], scores + self.step / 2),
        )

    def report(self, values: Array) -> Array:
        """Unrounded scores as the table would show them."""
        shown = values
        if self.step:
            shown = self.origin + self.step * np.rint((values - self.origin) / self.step)
        (below, above), (floor, ceiling) = self.edges, self.limits
        return np.select([values < below, values > above], [floor, ceiling], shown)

    def placed(self, scores: Array, side: Array) -> Array:
        """The scores, with those of a `side` put exactly on its limit."""
        return np.select([side < 0, side > 0], self.limits, scores)

    def least_to_reach(self, cuts: Array) -> Array:
        """The unrounded score at which the reported one first reaches each cut."""
        (floor, ceiling), least = self.limits, cuts
        if self.step:
            steps = np.ceil((cuts - self.origin) / self.step - 1e-6)
            least = self.origin + self.step * (steps - 0.5)
        least = np.clip(least, *self.edges)
        return np.select([cuts <= floor, cuts > ceiling], NO_LIMITS, least)

    def reach(self, scores: Array, weights: Array) -> tuple[float, float] | None:
        """As far past the limits as a normal would go that had such shares of scores there."""
        if not self or not (side := self.side(scores)).any():
            return None
        shares = np.array([np.average(side == end, weights=weights) for end in (-1, 1)])
        levels = np.clip([shares[0], 1 - shares[1]], [0.02, 0.1], [0.9, 0.98])
        ends, z = weighted_quantile(scores, weights, levels), ndtri(levels)
        sd = np.ptp(ends) / max(z[1] - z[0], 0.1)
        low, high = ends + (shares > 0) * sd * (FARTHEST * np.array([-1, 1]) - z)
        return low, high

    def notes(self) -> tuple[str, ...]:
        seen = [f"come in steps of {self.step:.4g}"] if self.step else []
        for name, limit in zip(("floor", "ceiling"), self.limits, strict=True):
            seen += [f"have a {name} at {limit:g}"] * bool(np.isfinite(limit))
        note = f"The scores {' and '.join(seen)}. Such a score is taken as an interval."
        return (note,) * bool(seen)


_PAIRS = ("limits", "edges")


@dataclass(frozen=True)
class Frequencies:
    """A table's distinct scores in order, the persons at each, and the SE of its precise rows."""

    scores: Array
    persons: Array
    se: float
    #: Whether the SE differs between scores and never within one, as when both come from a count.
    se_follows_score: bool

    @classmethod
    def of(cls, scores: Array, se: Array, weights: Array) -> Self:
        usable = (se > 0) & np.isfinite(se)
        precise = float(weighted_quantile(se[usable], weights[usable] + 1e-9, 0.25))
        order = np.argsort(scores)
        scores, se = scores[order], se[order]
        is_new = np.diff(scores, prepend=-np.inf) > 1000 * SAME * precise
        follows = (changes := np.abs(np.diff(se)) > 1000 * SAME * precise).any()
        follows &= not (changes & ~is_new[1:]).any()
        persons = np.bincount(is_new.cumsum() - 1, weights[order])
        return cls(scores[is_new], persons, precise, bool(follows))

    def step(self) -> float:
        """The spacing of a lattice that holds all but the two ends, or 0 if there is none."""
        gaps = np.diff(self.scores[1:-1])
        if len(gaps) < 2:
            return 0.0
        step = gaps.sum() / np.rint(gaps / gaps.min()).sum()
        slack = SLACK if len(gaps) >= MANY_GAPS else 1e-6
        return float(step) if np.abs(gaps / step - np.rint(gaps / step)).max() < slack else 0.0

    def piles_up(self, side: int, over_neighbours: float) -> bool:
        """Whether the end score is shared by more persons than the thin end of a tail would be."""
        end, *others = self.persons[::-side][: NEIGHBOURS + 1]
        return len(others) > 1 and end >= FEWEST_AT_A_LIMIT + over_neighbours * max(others)

    def end(self, side: int, inward: int = 0) -> float:
        return float(self.scores[::-side][inward])


def looked_at(sample: Sample) -> Sample:
    """An even sample of the noisy estimates, and one row for all who are at each end."""
    scores, se = sample.data.columns["estimate"], sample.data.columns["se"]
    sample = sample.where((se > 0) & (se < np.inf) & (sample.weights > 0) & ~np.isnan(scores))
    if len(sample.data) <= PERSONS_LOOKED_AT:
        return sample
    scores, weights = sample.data.columns["estimate"], sample.weights
    ends = [np.flatnonzero(scores == end) for end in {scores.min(), scores.max()}]
    inner = even_rows(weights, PERSONS_LOOKED_AT)
    inner = inner[~np.isin(scores[inner], [scores[rows[0]] for rows in ends])]
    each = np.full(len(inner), weights.sum() / PERSONS_LOOKED_AT)
    rows = np.append([rows[0] for rows in ends], inner)
    return Sample(sample.data.take(rows), np.append([weights[rows].sum() for rows in ends], each))


def seen_in_estimates(table: Frequencies, limits: Limits | None, step: float | None) -> Reporting:
    """What estimates show of their rounding and their limits, where those are not stated."""
    # Scores that all occur equally often were laid out for a look-up table, and not observed.
    enough = table.persons.sum() >= FEWEST_PERSONS and bool(np.ptp(table.persons))
    if step is None:
        # The steps of a count are its noise, and are no rounding.
        has_ties = enough and table.persons.sum() > 2 * len(table.scores)
        step = table.step() if has_ties and not table.se_follows_score else 0.0
    coarse = step > FINEST_STEP * table.se

    def limit(side: int) -> float:
        # That a person is in the last cell or beyond is true even with no ceiling. So a cell that
        # is too wide to show a pile-up may as well be open, unless it holds outliers.
        piled = enough and table.piles_up(side, over_neighbours=0 if step > table.se / 20 else 2)
        if piled and abs(table.end(side) - table.end(side, 1)) < 2 * max(table.se, step):
            return table.end(side)
        return side * np.inf

    low, high = (limit(-1), limit(1)) if limits is None else limits
    if not step:
        return Reporting(limits=(low, high), edges=(low, high))
    # A limit takes in the lattice's points at and beyond it, and need not be one of them.
    origin = float(table.scores[len(table.scores) // 2] % step)
    below = origin + step * (np.floor((low - origin) / step + SLACK) + 0.5)
    above = origin + step * (np.ceil((high - origin) / step - SLACK) - 0.5)
    return Reporting(step * coarse, origin * coarse, (low, high), (float(below), float(above)))


def is_same(scores: Array, limit: float) -> Array:
    """As 0.1 * 3 is the same as 0.3."""
    if np.isinf(limit):
        return np.zeros(len(scores), bool)
    return np.abs(scores - limit) <= SAME * abs(limit)


def read_limits(limits: Any, columns: Columns | None = None) -> Limits:
    """The limits as numbers, which any `columns` must have their estimates within."""
    try:
        low, high = (x if y is None else float(y) for x, y in zip(NO_LIMITS, limits, strict=True))
    except (TypeError, ValueError):
        low = high = np.nan
    if not low < high:
        raise InputError(
            f"limits is {limits!r}. Give the lowest and highest obtainable scores, as in "
            "limits=(200, 800), with None for an end that has no limit."
        )
    if columns is not None:
        outside = (columns["estimate"] < low) | (columns["estimate"] > high)
        outside &= ~is_same(columns["estimate"], low) & ~is_same(columns["estimate"], high)
        remedy = "Correct the limits, or mark the value as missing if it is a code."
        columns.refuse("estimate", outside, f"is outside the limits {low:g} to {high:g}", remedy)
    return low, high


def log_between(low: Array, high: Array, log_cdf: Callable[[Array], Array] = log_ndtr) -> Array:
    """log P(low < Z < high) for a symmetric Z, from the tail in which no digits are lost."""
    low, high = np.minimum(low, -high), np.minimum(high, -low)
    upper = log_cdf(np.maximum(high, -1e100))
    return upper + np.log(-np.expm1(np.minimum(log_cdf(low) - upper, -1e-15)))
