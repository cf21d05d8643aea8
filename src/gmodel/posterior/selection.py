"""Choosing the persons whose true value lies beyond a cut, at a known rate of error."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import TINY, Array, frozen
from gmodel.data.columns import as_numbers
from gmodel.distribution.densities import Densities
from gmodel.errors import InputError
from gmodel.posterior.persons import Persons
from gmodel.posterior.tails import tails

SIDES = ("above", "below", "either")
LEAST_NULL_SHARE = 0.05  # with less of the group on the cut, an lfdr of that alone would mislead


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """The largest set of persons whose expected share of false discoveries is within the limit.

    Attributes
    ----------
    selected : ndarray of bool
        False for a row with a missing value.
    lfdr : ndarray
        The local false discovery rate: the chance that the true value is not beyond the cut. For
        side="either", the chance that it equals the cut if G has an atom there, and otherwise the
        chance that it lies on the other side, which is `lfsr`.
    lfsr : ndarray
        The local false sign rate, min(P(θ ≤ cut), P(θ ≥ cut)).
    q_value : ndarray
        The least false discovery rate at which the person is selected. For side="either" a
        discovery is false unless its sign is right, so this averages `lfsr`.
    size, false_discoveries, missed : float
        How many persons are selected, how many of them wrongly, and how many others should have
        been. The last two are posterior expectations.
    """

    selected: Array
    lfdr: Array
    lfsr: Array
    q_value: Array
    size: float
    false_discoveries: float
    missed: float

    @property
    def fdr(self) -> float:
        """The expected share of false discoveries among those selected."""
        return self.false_discoveries / self.size if self.size else 0.0

    @property
    def misclassified(self) -> float:
        """The expected number of persons on the wrong side of the decision."""
        return self.false_discoveries + self.missed

    def columns(self) -> dict[str, Array]:
        """The results for each person, as a dict of arrays."""
        return {name: getattr(self, name) for name in ("selected", "lfdr", "lfsr", "q_value")}

    def __repr__(self) -> str:
        return (
            f"Selection({self.size:,.10g} persons; expect {self.false_discoveries:,.1f} false "
            f"({self.fdr:.1%}) and {self.missed:,.1f} missed)"
        )


def select(posterior: Persons, cut: float, fdr: float, side: str) -> Selection:
    if side not in SIDES:
        raise InputError(f'side is {side!r}. Use "above", "below" or "either".')
    if not 0 < fdr < 1:
        raise InputError(f"fdr is {fdr}. Give a share between 0 and 1, such as 0.05.")
    if np.ndim(cut) or not np.isfinite(as_numbers(cut, "cut")):
        raise InputError(f"cut is {cut}. Give one finite value on the scale of the results.")
    counts = posterior.group_counts()
    at_most, above = tails(posterior, np.full((1, 1), cut, float))[:, 0]
    on_cut = posterior.pmf(np.full((1, 1), cut, float))[0]
    just_below, just_above = _chance_of_null(posterior, cut)
    at_most, at_least = np.minimum([at_most + just_above, above + on_cut + just_below], 1)
    lfsr, null = np.minimum(at_most, at_least), on_cut + just_below + just_above
    has_null = bool(counts @ null > LEAST_NULL_SHARE * counts.sum())
    lfdr = {"above": at_most, "below": at_least, "either": null if has_null else lfsr}[side]
    error = lfsr if side == "either" else lfdr
    q_value = q_values(error, counts)
    selected = q_value <= fdr
    chosen, passed = counts * selected, counts * ~selected
    return Selection(
        frozen(selected),
        frozen(lfdr),
        frozen(lfsr),
        frozen(q_value),
        size=float(chosen.sum()),
        false_discoveries=float(chosen @ error),
        missed=float(passed @ (1 - lfdr)),
    )


def q_values(error: Array, counts: Array) -> Array:
    """The mean chance of error among those at least as sure. Equal persons share one value."""
    rows = np.argsort(error)
    ordered = error[rows]
    tie = np.cumsum(np.diff(ordered, prepend=-1) > 1e-10 * ordered) - 1
    persons, errors = (np.bincount(tie, counts[rows] * v).cumsum()[tie] for v in (1, ordered))
    results = np.full(len(error), np.nan)
    results[rows] = np.where(counts[rows] > 0, errors / np.maximum(persons, TINY), np.nan)
    # A row of weight 0 is selected along with the next counted row, or else on its own merits.
    following = np.fmin.accumulate(results[rows][::-1])[::-1]
    results[rows] = np.where(counts[rows] > 0, results[rows], np.fmin(following, ordered))
    return results


def read_cuts(cuts: ArrayLike) -> Array:
    edges = np.atleast_1d(as_numbers(cuts, "cuts"))
    if not (
        edges.ndim == 1 and edges.size and np.isfinite(edges).all() and all(np.diff(edges) > 0)
    ):
        raise InputError(f"cuts are {cuts!r}. Give one or more finite numbers in increasing order.")
    return edges


def level_probabilities(posterior: Persons, cuts: ArrayLike) -> Array:
    """Shape (levels, rows)."""
    edges = read_cuts(cuts)[None]
    reached = tails(posterior, edges)[1] + posterior.pmf(edges)
    nobody = 0 * reached[0]
    # Rounding must not let a higher level be reached more often than a lower one.
    at_least = np.minimum.accumulate([nobody + 1, *reached, nobody])
    return at_least[:-1] - at_least[1:]


def _chance_of_null(posterior: Persons, cut: float) -> Array:
    """Each row's mass just below and just above the cut, on an atom that cannot be told from it.

    Such an atom is a spike of nulls whose place was estimated. If it fell a hair past the cut,
    every null would pass for a discovery.
    """
    ranges, working = posterior.draws.domain.atom_ranges, posterior.link.work(np.array(float(cut)))
    if posterior.location is None:
        ranges = ranges[(ranges[:, 0] <= working) & (working <= ranges[:, 1])]
    if not (len(ranges) and posterior.draws.domain.atoms.size):
        return np.zeros((2, len(posterior)))

    def masses(u: Densities) -> Array:
        at = np.reshape((working - u.location) / np.maximum(u.scale, TINY), (-1, 1))
        near = np.any(
            [
                (low <= u.atoms) & (u.atoms <= high) & (low <= at) & (at <= high)
                for low, high in ranges
            ],
            0,
        )
        sides = [np.vecdot(u.atom_mass, near & side) for side in (u.atoms < at, u.atoms > at)]
        return np.array([np.full(len(u), 0.05), *sides])  # each is interpolated to within 0.0002

    return np.maximum(posterior.summarise(masses)[1:], 0)
