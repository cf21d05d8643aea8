"""The candidates for G: normal mixtures that are shrunk towards one normal.

Let that normal be N(μ₀, W W'), with W's columns along its principal axes, longest first. Each
component is a row (η, m, b) of a table Φ:

    weight ∝ exp η      mean = μ₀ + W m      covariance = W expm(Σ_f b_f E_f) W'
    Φ = Φ₀ + B C        C_rf ~ N(0, v_r τ²_group(f))

E is an orthonormal basis of the symmetric matrices. B's first column is constant and has a vague
prior, so the mean and covariance are free. The other columns make the components differ.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.linalg import helmert
from scipy.special import exprel

from gmodel.arrays import Array, normalised_exp
from gmodel.joint.normals import Normals

VAGUE = 4.0  # the prior variance of a shift in SDs, or of a log variance, common to all components
#: Starting values of τ, for the groups: logit; mean on the first axis; on the others; log variance
#: on the first axis; common scale of the others; covariances with the first axis; the rest.
SPREADS = np.array([1.0, 1.0, 0.5, 0.7, 0.5, 0.3, 0.2])
CHAIN_PLACES = np.linspace(-2.8, 2.8, 10)  # in SDs along the first axis
CHAIN_OVERLAP = 0.7  # a link's SD over their spacing, at which their sum is smooth
CHAIN_LENGTH, CHAIN_RANK = 2.4, 6  # of the Matérn kernel by which neighbouring links are alike


@dataclass(frozen=True, eq=False)
class ShrunkenMixture:
    """μ₀ is `origin`, W `axes`, Φ₀ `base`, B `basis` and v `variances`. C starts at `start`."""

    origin: Array
    axes: Array
    base: Array
    basis: Array
    variances: Array
    spreads: Array
    start: Array
    quantiles: Array | None = None

    @property
    def groups(self) -> Array:
        d = len(self.origin)
        return np.repeat(np.arange(7), [1, 1, d - 1, 1, 1, d - 1, d * (d - 1) // 2 - 1])

    def prior_precision(self, spreads: Array) -> Array:
        variances = self.variances[:, None] * spreads[self.groups] ** 2
        return 1 / np.vstack([np.full(len(self.groups), VAGUE), variances])

    def normals(self, coefficients: Array) -> Normals:
        return Normals(*self.parameters(coefficients), self.quantiles)

    def parameters(self, coefficients: Array) -> tuple[Array, Array, Array]:
        """The weights, means and covariances, for one table C or a stack of them."""
        table, logs, vectors = self._decomposed(coefficients)
        root = self.axes @ vectors * np.exp(logs / 2)[..., None, :]
        means = self.origin + table[..., 1 : 1 + len(self.origin)] @ self.axes.T
        return normalised_exp(table[..., 0]), means, root @ root.mT

    def jacobian(self, coefficients: Array) -> Array:
        """For each component, d(logit, mean, upper triangle of Σ) / d(its row of Φ), transposed."""
        d, (table, logs, vectors) = len(self.origin), self._decomposed(coefficients)
        # Daleckii and Krein: d expm(A)[E] = U ((U'EU) ∘ D) U', with divided differences D of exp.
        divided = np.exp(logs[:, None, :]) * exprel(logs[:, :, None] - logs[:, None, :])
        turned = vectors.mT[:, None] @ symmetric_basis(d) @ vectors[:, None] * divided[:, None]
        outer = (self.axes @ vectors)[:, None]
        jacobian = np.zeros((*table.shape, table.shape[1]))
        jacobian[:, 0, 0], jacobian[:, 1 : 1 + d, 1 : 1 + d] = 1, self.axes.T
        rows, columns = np.triu_indices(d)
        jacobian[:, 1 + d :, 1 + d :] = (outer @ turned @ outer.mT)[..., rows, columns]
        return jacobian

    def _decomposed(self, coefficients: Array) -> tuple[Array, Array, Array]:
        d, table = len(self.origin), self.base + self.basis @ coefficients
        logs, vectors = np.linalg.eigh(np.tensordot(table[..., 1 + d :], symmetric_basis(d), 1))
        return table, logs, vectors


@cache
def symmetric_basis(d: int) -> Array:
    """In the order of the groups."""
    unit = np.eye(d)
    crosses = [
        (np.outer(unit[a], unit[b]) + np.outer(unit[b], unit[a])) / np.sqrt(2)
        for a, b in zip(*np.triu_indices(d, 1), strict=True)
    ]
    common, *contrasts = (np.diag(np.append(0, row)) for row in helmert(d - 1, full=True))
    return np.array([np.diag(unit[0]), common, *crosses, *contrasts])


def normal(mean: Array, cov: Array) -> ShrunkenMixture:
    """One component, which starts at this mean and covariance."""
    values, vectors = np.linalg.eigh(cov)
    axes = (vectors * np.sqrt(np.maximum(values, 1e-14)))[:, ::-1]
    axes = axes * np.where(axes.sum(axis=0) < 0, -1, 1)  # LAPACK's signs are arbitrary
    d = len(mean)
    # The prior's centre lies above the start, so that it pulls as a factor of √det Σ would. That
    # keeps a small sample's Σ from collapsing (Chung and others 2015), much as REML does.
    lift = VAGUE / 2 * np.trace(symmetric_basis(d), axis1=1, axis2=2)
    row = np.append(np.zeros(1 + d), lift)[None]
    return ShrunkenMixture(mean, axes, row, np.ones((1, 1)), np.empty(0), SPREADS, -row)


def classes(mean: Array, cov: Array, count: int) -> ShrunkenMixture:
    """Exchangeable components. They start in a row along the first axis."""
    one, places = normal(mean, cov), np.linspace(-1.4, 1.4, count)
    basis = np.column_stack([np.ones(count), helmert(count).T])
    row = _in_a_row(one, places, variance=0.4)
    row[:, 0] = -(places**2) / 3
    start, variances = np.linalg.solve(basis, row), np.ones(count - 1)
    return replace(one, base=0 * row, basis=basis, variances=variances, start=start)


def chain(mean: Array, cov: Array) -> ShrunkenMixture:
    """Components along a curve, which change smoothly. With C = 0 they add up to the normal."""
    one, places = normal(mean, cov), CHAIN_PLACES
    base = _in_a_row(one, places, variance=(CHAIN_OVERLAP * (places[1] - places[0])) ** 2)
    distance = np.sqrt(3) * np.abs(places - places[:, None]) / CHAIN_LENGTH
    centring = np.eye(len(places)) - 1 / len(places)
    values, vectors = np.linalg.eigh(centring @ ((1 + distance) * np.exp(-distance)) @ centring)
    return replace(
        one,
        base=base,
        basis=np.column_stack([np.ones(len(places)), vectors[:, -CHAIN_RANK:]]),
        variances=values[-CHAIN_RANK:],
        spreads=SPREADS * [1, 0.5, 1, 1, 1, 1, 1],  # the links are spread along the axis already
        start=np.zeros((1 + CHAIN_RANK, base.shape[1])),
    )


def _in_a_row(one: ShrunkenMixture, places: Array, variance: float) -> Array:
    table = np.zeros((len(places), one.base.shape[1]))
    table[:, 0], table[:, 1] = -(places**2) / (2 * (1 - variance)), places
    table[:, 1 + len(one.origin)] = np.log(variance)
    return table
