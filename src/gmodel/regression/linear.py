"""Penalised weighted regression on a few columns and any number of groups."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gmodel.arrays import Array


class Gaps(NamedTuple):
    """Each row's `pattern` of missing values, and for each pattern its columns' covariance."""

    pattern: Array
    covariances: list[tuple[Array, Array]]


class Design(NamedTuple):
    """`columns` (p, rows), of which the first is all ones, and each row's group, if any."""

    columns: Array
    group: Array | None = None
    gaps: Gaps | None = None

    def take(self, rows: Array | slice) -> "Design":
        gaps = self.gaps and self.gaps._replace(pattern=self.gaps.pattern[rows])
        return Design(self.columns[:, rows], None if self.group is None else self.group[rows], gaps)


@dataclass(frozen=True)
class Linear:
    """A fitted function, a · columns + b[group], with a normal posterior.

    Given a, the groups' effects are independent: b has variance `effect_variance`, and moves by
    -`coupling` @ δ when a moves by δ. So no groups-by-groups matrix is ever formed.

    `average` and `shares` give the function's precision-weighted mean over the fitted rows. That
    mean is independent of every departure from it, and its uncertainty is left to G.
    """

    coefficients: Array
    covariance: Array
    effects: Array
    effect_variance: Array
    coupling: Array
    average: Array
    shares: Array
    #: A root of the covariance of b given a, if a sampling design correlates the groups.
    effect_root: Array | None = None

    @classmethod
    def constant(cls, value: float, columns: int, groups: int) -> "Linear":
        first, none = np.eye(columns)[0], np.zeros(groups)
        square, coupling = np.zeros((columns, columns)), np.zeros((groups, columns))
        return cls(value * first, square, none, none, coupling, first, none)

    def __call__(self, design: Design) -> Array:
        values = self.coefficients @ design.columns
        return values if design.group is None else values + self.effects[design.group]

    @property
    def level(self) -> float:
        return float(self.average @ self.coefficients + self.shares @ self.effects)

    def variance(self, design: Design) -> Array:
        columns, group, _ = design
        if group is None:
            return np.einsum("jn,jn->n", self.covariance @ columns, columns)
        columns = columns - self.coupling.T.take(group, axis=1)
        return self.variance(Design(columns)) + self.effect_variance[group]

    def unexplained(self, design: Design) -> Array | float:
        """The variance of the function over the values that a row's missing columns may have."""
        if design.gaps is None:
            return 0.0
        parts = ((self.coefficients[gap], of_gap) for gap, of_gap in design.gaps.covariances)
        return np.array([slopes @ of_gap @ slopes for slopes, of_gap in parts])[design.gaps.pattern]

    def departure_variance(self, design: Design) -> Array:
        """The variance of the function less its `level`."""
        return np.maximum(self.variance(design) - self.pooled_variance(self.average), 0)

    def pooled_variance(self, columns: Array) -> float:
        """The variance of the function at `columns` (p,), averaged over the groups."""
        columns = columns - self.shares @ self.coupling
        effects = self._correlated(self.shares)
        return float(columns @ self.covariance @ columns + effects @ effects)

    def departures(self, scores: Array) -> tuple[Array, Array]:
        """Changes in a and b that keep the `level`, from normal `scores` (draws, p + groups)."""
        size = len(self.coefficients)
        a = scores[:, :size] @ symmetric_root(self.covariance)
        b = self._correlated(scores[:, size:]) - a @ self.coupling.T
        a[:, 0] -= a @ self.average + b @ self.shares
        return a, b

    def moved(self, a: Array, b: Array) -> "Linear":
        return replace(self, coefficients=self.coefficients + a, effects=self.effects + b)

    def widened(self, factor: float) -> "Linear":
        """With SEs that are `factor` times as large."""
        return replace(
            self,
            covariance=self.covariance * factor**2,
            effect_variance=self.effect_variance * factor**2,
            effect_root=None if self.effect_root is None else self.effect_root * factor,
        )

    def towards(self, target: "Linear", length: float) -> "Linear":
        back = 1 - length
        return target.moved(
            back * (self.coefficients - target.coefficients), back * (self.effects - target.effects)
        )

    def step(
        self, design: Design, score: Array, information: Array, penalty: Array, pooling: float
    ) -> "Linear":
        """One Newton step, given each row's derivatives of the log-likelihood.

        The penalty is (a' `penalty` a + `pooling` · b'b) / 2.
        """
        (columns, group, _), size = design, len(self.effects)
        weighted = columns * information
        curvature = weighted @ columns.T
        total, average = curvature[0, 0], curvature[0] / curvature[0, 0]
        gradient = columns @ score - penalty @ self.coefficients
        sums, pull = np.zeros_like(self.coupling), np.zeros(size)
        if group is not None:
            sums = np.column_stack([np.bincount(group, column, size) for column in weighted])
            pull = np.bincount(group, score, size) - pooling * self.effects
        variance = 1 / (sums[:, 0] + pooling)
        coupling = sums * variance[:, None]
        covariance = np.linalg.inv(curvature + penalty - coupling.T @ sums)
        change = covariance @ (gradient - pull @ coupling)
        return Linear(
            self.coefficients + change,
            (covariance + covariance.T) / 2,
            self.effects + variance * pull - coupling @ change,
            variance,
            coupling,
            average,
            sums[:, 0] / total,
        )

    def _correlated(self, values: Array) -> Array:
        if self.effect_root is None:
            return values * np.sqrt(self.effect_variance)
        return values @ self.effect_root


def with_correlated_scores(
    fits: tuple[Linear, Linear],
    designs: tuple[Design, Design],
    scores: tuple[Array, Array],
    counts: Array,
) -> tuple[Linear, Linear]:
    """Two fits, each less sure by as much as its rows' scores are correlated with the other's."""
    roots, whitened = [symmetric_root(fit.covariance) for fit in fits], []
    for fit, (columns, group, _), score, root in zip(fits, designs, scores, roots, strict=True):
        own = columns if group is None else columns - fit.coupling.T.take(group, axis=1)
        terms = root @ own * (score * np.sqrt(counts))
        values, vectors = np.linalg.eigh(terms @ terms.T)
        # Where a penalty gives the information, the rows' correlation does not count.
        whitened.append((vectors / np.sqrt(np.maximum(values, 1))) @ vectors.T @ terms)
    cross = whitened[0] @ whitened[1].T * 0.999
    first, second = (
        replace(fit, covariance=root @ np.linalg.solve(np.eye(len(root)) - part @ part.T, root))
        for fit, root, part in zip(fits, roots, (cross, cross.T), strict=True)
    )
    return first, second


def symmetric_root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T


@dataclass(frozen=True)
class Shrinkage:
    """A penalty a' `matrix` a / (2 · `variance`), or with no matrix, b'b / (2 · `variance`).

    Unless it is fixed, the variance maximises the evidence times a half-normal prior, of scale
    `typical`, on its root. That prior keeps it off zero, where intervals would close.
    """

    matrix: Array | None
    rank: int
    variance: float
    typical: float | None = None

    @classmethod
    def estimated(cls, matrix: Array | None, rank: int, typical: float) -> "Shrinkage":
        return cls(matrix, rank, typical**2, typical)

    def updated(self, fit: Linear) -> "Shrinkage":
        """MacKay's fixed-point step."""
        if self.typical is None:
            return self
        if self.matrix is None:
            size = fit.effects @ fit.effects
            posterior = fit.effect_variance.sum() + np.vdot(
                fit.coupling @ fit.covariance, fit.coupling
            )
        else:
            size = fit.coefficients @ self.matrix @ fit.coefficients
            posterior = np.vdot(self.matrix, fit.covariance)
        used = max(self.rank - posterior / self.variance, 0) + self.variance / self.typical**2
        target = (size + self.variance) / used
        return replace(self, variance=float(np.clip(target, self.variance / 10, self.variance * 3)))


@dataclass(frozen=True)
class Equation:
    """One of the two regressions: its design, a fixed ridge by column, and other penalties."""

    design: Design
    groups: int
    ridge: Array
    shrinkages: dict[str, Shrinkage]

    def start(self, value: float) -> Linear:
        return Linear.constant(value, len(self.ridge), self.groups)

    def step(self, fit: Linear, score: Array, information: Array) -> Linear:
        penalty, pooling = np.diag(self.ridge), 1.0
        for shrinkage in self.shrinkages.values():
            if shrinkage.matrix is None:
                pooling = 1 / shrinkage.variance
            else:
                penalty = penalty + shrinkage.matrix / shrinkage.variance
        return fit.step(self.design, score, information, penalty, pooling)

    def updated(self, fit: Linear) -> "Equation":
        return replace(self, shrinkages={k: s.updated(fit) for k, s in self.shrinkages.items()})
