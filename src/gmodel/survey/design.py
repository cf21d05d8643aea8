"""How the rows were sampled: weights, clusters, strata and replicate weights."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtrit

from gmodel.arrays import TINY, Array
from gmodel.data.base import Data, Sample
from gmodel.data.columns import (
    Columns,
    RowError,
    as_numbers,
    read_weights,
    shared_index,
)
from gmodel.errors import InputError

FEWEST_CLUSTERS = 4
SHAPE_DEGREES = slice(3, 7)  # the moments past the variance, which a penalty is chosen to smooth


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """A sampling design, which gives the variance of any weighted total of the rows.

    Attributes
    ----------
    each
        The sampling weight of each person in a row, scaled so that all sum to the effective
        sample size.
    counts
        How many persons each row stands for.
    clusters, strata
        Each row's cluster and stratum, numbered from 0.
    replicates, replicate_scale
        Replicate weights (rows, r) over the sampling weights, less one; and the multiplier of
        each replicate's squared deviation.
    """

    each: Array
    counts: Array
    clusters: Array | None = None
    strata: Array | None = None
    replicates: Array | None = None
    replicate_scale: Array | None = None

    @cached_property
    def weights(self) -> Array:
        """The weight of each row in the fit; NaN where one is missing."""
        return self.each * self.counts

    @cached_property
    def size(self) -> float:
        """The effective sample size."""
        return float(self._known.sum())

    @cached_property
    def df(self) -> float:
        """The degrees of freedom of a variance. Unequal clusters count as fewer."""
        if self.replicates is not None:
            return self.replicates.shape[1] - 1.0
        if self.clusters is None:
            return np.inf
        weights, strata = self._units
        squares = np.bincount(strata, weights**2)
        # Satterthwaite's rule, for cluster totals whose variances go with their squared weights.
        within = np.bincount(strata, weights) ** 2 / np.maximum(squares, TINY) - 1
        return max(2.0, squares.sum() ** 2 / (squares**2 / np.maximum(within, 1)).sum())

    def meat(self, scores: Array) -> Array:
        """The covariance of Σ weights · scores, for `scores` (rows, k) with a total of 0.

        With few clusters it is enlarged, so that a normal 95% interval is as wide as Student's.
        """
        return self._covariance(scores) * student_factor(self.df)

    def concentration(self, indicators: Array) -> Array:
        """For sets of rows (rows, k): 1 if a set lies in one cluster, and 1 / m if evenly in m."""
        totals = self._known @ indicators
        variances = np.diag(self._covariance(indicators - totals / self.size))
        return np.minimum(variances / np.maximum(totals * (1 - totals / self.size), 1e-9) ** 2, 1)

    def take(self, rows: Array) -> "SurveyDesign":
        """The design of these rows, if the others have no weight."""
        parts = {name: getattr(self, name) for name in ("clusters", "strata", "replicates")}
        taken = {name: values[rows] for name, values in parts.items() if values is not None}
        return replace(self, each=self.each[rows], counts=self.counts[rows], **taken)

    @cached_property
    def lonely_strata(self) -> Array:
        """Which strata have one sampled unit, and so no variance of their own."""
        if self.strata is None:
            return np.zeros(1, bool)
        if self.clusters is None:
            return np.bincount(self.strata, np.where(self._known > 0, self.counts, 0)) == 1
        weights, strata = self._units
        return np.bincount(strata, weights > 0, self.strata.max() + 1) == 1

    @cached_property
    def _known(self) -> Array:
        return np.nan_to_num(self.weights)

    @cached_property
    def _stratum(self) -> Array:
        return np.zeros(len(self.each), np.intp) if self.strata is None else self.strata

    @cached_property
    def _units(self) -> tuple[Array, Array]:
        """Each cluster's weight and stratum."""
        assert self.clusters is not None
        weights = np.bincount(self.clusters, self._known)
        strata = np.zeros(len(weights), np.intp)
        strata[self.clusters] = self._stratum
        return weights, strata

    def _covariance(self, scores: Array) -> Array:
        if self.replicates is not None:
            totals = self.replicates.T @ (self._known[:, None] * scores)
            return (totals.T * self.replicate_scale) @ totals
        if self.strata is not None:
            means = _totals(self.strata, self._known, scores)
            means /= np.maximum(np.bincount(self.strata, self._known), TINY)[:, None]
            means[self.lonely_strata] = 0
            scores = scores - means[self.strata]
        if self.clusters is None:
            totals, repeats = scores, self._known * np.nan_to_num(self.each)
            weights, strata = np.nan_to_num(self.each) * (self._known > 0), self._stratum
        else:
            totals, repeats = _totals(self.clusters, self._known, scores), np.ones(1)
            weights, strata = self._units
        # A unit pulls its stratum's mean towards itself, which hides that share of its variance.
        leverage = weights / np.maximum(np.bincount(self._stratum, self._known), TINY)[strata]
        leverage[self.lonely_strata[strata]] = 0
        return (totals.T * (repeats / np.maximum(1 - leverage, 0.1))) @ totals


def student_factor(df: float) -> float:
    """What a variance is multiplied by, for a normal 95% interval to be Student's."""
    return float(stdtrit(max(df, 2), 0.975) / ndtri(0.975)) ** 2


def read_design(
    data: Data,
    counts: Array,
    sampling_weights: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    strata: ArrayLike | None = None,
    replicate_weights: ArrayLike | None = None,
    replicate_scale: ArrayLike | None = None,
) -> SurveyDesign | None:
    """Check a design and scale its weights to the effective sample size; None if none is given."""
    if replicate_weights is None and replicate_scale is not None:
        raise InputError("replicate_scale goes with replicate_weights. Give those too.")
    if all(given is None for given in (sampling_weights, clusters, strata, replicate_weights)):
        return None
    if replicate_weights is not None and (clusters is not None or strata is not None):
        raise InputError(
            "Replicate weights already reflect the clusters and strata. Give one only."
        )
    each = read_weights(sampling_weights, len(data), data.index, "sampling_weights")
    used = Sample(data, each * counts).is_counted()
    if not used.any():
        return SurveyDesign(each, counts)  # the fit refuses it, and says why
    counts = np.where(used | np.isnan(counts), counts, 0.0)
    each = each / each[used].max()
    design = SurveyDesign(each, counts, *read_units(data, used, clusters, strata))
    if replicate_weights is not None:
        design = _with_replicates(design, data, replicate_weights, replicate_scale)
    # Kish's effective size, and then what clustering takes from it.
    kish = design.size / (design._known[used] @ each[used])
    return replace(design, each=each * (kish / _clustering_effect(design, data, used)))


def read_units(
    data: Data, used: Array, clusters: ArrayLike | None, strata: ArrayLike | None
) -> tuple[Array | None, Array | None]:
    """Each row's cluster and stratum as numbers. Clusters may be numbered anew in each stratum."""
    cluster, stratum = None, None
    if strata is not None:
        stratum, names = _read_labels(strata, "strata", data, used)
    if clusters is not None:
        cluster, _ = _read_labels(clusters, "clusters", data, used)
        if stratum is not None:
            cluster = np.unique(cluster * len(names) + stratum, return_inverse=True)[1]
        if (found := np.count_nonzero(np.bincount(cluster[used]))) < FEWEST_CLUSTERS:
            raise InputError(
                f"clusters has {found} distinct value{'s' if found > 1 else ''}, too few to tell "
                f"how much clusters differ. Give {FEWEST_CLUSTERS} or more, or leave clusters out "
                "to describe just these."
            )
    return cluster, stratum


def _read_labels(labels: Any, role: str, data: Data, used: Array) -> tuple[Array, Any]:
    import pandas as pd

    _check_rows(labels, role, data, dimensions=1)
    codes, names = pd.factorize(pd.Series(labels if np.ndim(labels) else [labels]))
    if (absent := np.flatnonzero((codes < 0) & used)).size:
        values, remedy = np.full(absent.size, np.nan), "Give every row a label."
        raise RowError(role, "is missing", remedy, absent, values, data.index)
    return np.maximum(codes, 0), names


def _check_rows(values: Any, role: str, data: Data, dimensions: int) -> None:
    shape = np.shape(values)
    if len(shape) != dimensions or shape[0] != len(data):
        wanted = "one label per row" if dimensions == 1 else "one column per replicate"
        raise InputError(f"{role} has shape {shape}, for {len(data):,} rows. Give {wanted}.")
    if data.index is not None:
        shared_index({"the data": data.index.to_series(), role: values})


def _with_replicates(
    design: SurveyDesign, data: Data, given: Any, scale: ArrayLike | None
) -> SurveyDesign:
    role, weights = "replicate_weights", design._known
    _check_rows(given, role, data, dimensions=2)
    table, used = as_numbers(given, role, data.index), weights > 0
    count = table.shape[1]
    if count < FEWEST_CLUSTERS:
        raise InputError(f"{role} has {count} columns. Give {FEWEST_CLUSTERS} replicates or more.")
    totals = table.sum(axis=1)
    Columns({role: totals}, {role: role}, data.index).refuse(
        role, used & ~np.isfinite(totals), "is missing or infinite", "Give every row its weights."
    )
    table[~used] = 0
    # On average the replicates have the sampling weights' total, whatever the units of either.
    unit = design.counts[used] @ totals[used] / (count * design.size)
    table /= np.where(used, design.each * unit, 1)[:, None]
    table -= used[:, None]
    squares = weights * np.nan_to_num(design.each)
    variation = squares @ np.einsum("ir,ir->i", table, table)
    if not squares @ table.mean(axis=1) ** 2 < 0.5 * variation / count > 1e-20 * squares.sum():
        raise InputError(
            f"{role} do not vary around the sampling weights. Give the full weights as "
            "sampling_weights, and replicates that are weights too, not factors to multiply by."
        )
    # Every scheme is scaled so that a single row's total gets its own square as variance.
    factors = squares.sum() / variation if scale is None else as_numbers(scale, "replicate_scale")
    if np.shape(factors) not in ((), (count,)) or not np.all((factors > 0) & (factors < np.inf)):
        raise InputError("replicate_scale must be a number above 0, or one for each replicate.")
    return replace(design, replicates=table, replicate_scale=np.broadcast_to(factors, count))


def _clustering_effect(design: SurveyDesign, data: Data, used: Array) -> float:
    """How many times less the rows say about G's shape than if each were drawn alone."""
    if design.clusters is None and design.replicates is None:
        return 1.0
    centres, weights = data.take(used).approximation()[0], design._known[used]
    _, place = np.unique(centres, return_inverse=True)
    shares = np.bincount(place, weights) / design.size
    normal = ndtri(np.clip(np.cumsum(shares) - shares / 2, 0.02, 0.98))
    powers = np.vander(normal, min(SHAPE_DEGREES.stop, len(normal)), increasing=True)
    moments = (powers.T * shares) @ powers + 1e-12 * np.eye(powers.shape[1])
    polynomials = (powers @ np.linalg.inv(np.linalg.cholesky(moments)).T)[:, SHAPE_DEGREES]
    if not polynomials.size:
        return 1.0
    scores = np.zeros((len(data), polynomials.shape[1]))
    scores[used] = polynomials[place]
    alone = SurveyDesign(design.each, design.counts)._covariance(scores)
    return max(1.0, float(np.trace(design._covariance(scores)) / np.trace(alone)))


def _totals(groups: Array, weights: Array, scores: Array) -> Array:
    return np.column_stack([np.bincount(groups, weights * column) for column in scores.T])
