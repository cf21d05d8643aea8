"""Priors that differ in shape: G, tilted by what is known of each person.

    g(u | z) ∝ g(u) · exp Σₖ ηₖ(z) hₖ(u)

Each ηₖ is a regression, with pooled effects for groups. Unlike a shift or a stretch, a tilt leaves
G's bounds and its atom where they are. It also gives a group a shape of its own.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy.special import chdtrc, logsumexp, ndtri

from gmodel.arrays import TINY, Array, chunks, normalised_exp, weighted_quantile
from gmodel.data.base import Coordinates, Data, Sample
from gmodel.data.views import DataView
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.grid.bayes import likelihood_matrix
from gmodel.priors.base import Likelihood
from gmodel.priors.spline.family import Spline
from gmodel.regression.estimation import OUTLYING, no_convergence
from gmodel.regression.linear import Design, Equation, Linear, Shrinkage

# With 6, shares of two mirrored gammas were off by 1.4 points at 8,000 persons each; with 10, 0.7.
SHAPE_DEGREE = 10
FULL_DEGREE = 4  # a higher degree's tilt is expected to be smaller, as 1 / degree²
LARGEST_SCORE = 2.5  # the normal score past which those polynomials are level
TYPICAL_TILT, VAGUE_TILT = 1.0, 10.0  # SDs of a pooled effect and of a slope, for h with SD 1
CLEAR = 1e-3  # the p-value at which groups get shapes of their own
FEWEST_TESTED = 100  # persons in a group; fewer could show no difference in shape
MOST_ROWS = 100_000  # past this, tilts are fitted to pooled rows or else to a sample of so many
MOST_POOLS = 300_000  # whose likelihoods take 250 MB
MOST_CLASSES = 200  # distinct tilts among which rows are still interpolated
SETTLED = 0.01  # the log-likelihood that another step may gain, per tilt
MOST_STEPS, SWEEPS, LONGEST_STEP = 200, 8, 3.0
CHUNK_ROWS = 4096


class Basis(NamedTuple):
    """Functions h: `values` (k, knots), with lines between, and `on_atoms` (k,) at any `atoms`."""

    knots: Array
    values: Array
    atoms: Array
    on_atoms: Array

    @classmethod
    def moments(cls, prior: Distribution, persons: float, atoms: Array, degree: int) -> Self:
        """Being on an atom, then z, z² and higher Hermite polynomials in G's normal scores.

        They are level past where the farthest of so many `persons` is expected.
        """
        points, first = np.unique(prior.domain.points, return_inverse=True)
        off_atoms = prior.mass * ~np.isin(prior.domain.points, atoms) + TINY
        mass = np.bincount(first, off_atoms / off_atoms.sum())
        ends = weighted_quantile(points, mass, np.array([0.5, persons + 0.5]) / (persons + 1))
        z = np.clip(points, *ends) - mass @ points
        for _ in range(3):  # so that outliers do not set the unit
            z = np.clip(z / np.sqrt(mass @ z**2), -OUTLYING, OUTLYING)
        scores = np.clip(
            ndtri(np.cumsum(mass) * (1 - 1e-9) - mass / 2), -LARGEST_SCORE, LARGEST_SCORE
        )
        values = [z, z**2, *hermevander(scores, degree).T[3:]]
        if not atoms.size:
            return cls(points, np.array(values), atoms, np.zeros(len(values)))
        centred = np.array([0 * z, *(h - mass @ h for h in values)])
        return cls(points, centred, atoms, np.eye(len(centred))[0])

    def __call__(self, u: Array) -> Array:
        """Shape (k, *u.shape)."""
        values = np.array([np.interp(u, self.knots, h) for h in self.values])
        values[:, np.isin(u, self.atoms)] = self.on_atoms[:, None]
        return values

    def mixed(self, matrix: Array, shift: Array) -> "Basis":
        """matrix @ (h - shift)."""
        values, on_atoms = self.values - shift[:, None], self.on_atoms - shift
        return self._replace(values=matrix @ values, on_atoms=matrix @ on_atoms)


@dataclass(frozen=True)
class Tilt:
    """The functions h, and a regression for each one's η.

    If `is_anchored`, persons differ by the tilt alone. Its last η is then a regression on the
    scale's columns, and the others on the location's. Otherwise the tilt is of the u that location
    and scale leave, and depends on the group alone.
    """

    basis: Basis
    fits: tuple[Linear, ...]
    is_anchored: bool

    def designs(self, location: Design, scale: Design) -> list[Design]:
        return _designs(location, scale, len(self.fits), self.is_anchored)

    def eta(self, location: Design, scale: Design) -> Array:
        """Each row's η, shape (k, rows)."""
        pairs = zip(self.fits, self.designs(location, scale), strict=True)
        return np.array([fit(design) for fit, design in pairs])

    def masses(self, points: Array, mass: Array, eta: Array) -> Array:
        """Priors (1 or rows, points), tilted by `eta` (k, rows)."""
        return normalised_exp(np.log(mass + TINY) + eta.T @ self.basis(points))

    def applied(
        self, data: Data, prior: Distribution, location: Design, scale: Design, uncertain: bool
    ) -> "TiltedView":
        """The rows, with likelihoods that carry their tilts.

        If η is `uncertain` with variance v, the average tilt is exp(η h + v h² / 2).
        """
        pairs = zip(self.fits, self.designs(location, scale), strict=True)
        variance = np.array([fit.departure_variance(design) for fit, design in pairs])
        # Past 1 / OUTLYING that average would be ruled by the tails.
        variance = np.minimum(variance, 1 / OUTLYING) * (uncertain and self.is_anchored)
        return TiltedView(data, self.basis, prior, np.vstack([self.eta(location, scale), variance]))


class TiltedView(DataView):
    """Each row's likelihood, times the ratio of its own prior to G."""

    def __init__(self, data: Data, basis: Basis, prior: Distribution, tilts: Array) -> None:
        _, member, classes = np.unique(
            np.sqrt(np.arange(2, len(tilts) + 2)) @ tilts, return_index=True, return_inverse=True
        )
        super().__init__(data, _class=classes)
        self._basis, self._tilts = basis, tilts[:, member]
        terms, log_mass = self._terms(prior.domain.points), np.log(prior.mass + TINY)
        parts = (self._tilts[:, rows].T for rows in chunks(len(member), CHUNK_ROWS))
        self._log_totals = np.concatenate([logsumexp(t @ terms + log_mass, axis=1) for t in parts])

    def log_likelihood(self, theta: Array) -> Array:
        classes = self.columns["_class"]
        tilts, terms = self._tilts[:, classes], self._terms(theta)
        logs = tilts.T @ terms if theta.ndim == 1 else np.einsum("kn,knm->nm", tilts, terms)
        return self.inner.log_likelihood(theta) + logs - self._log_totals[classes, None]

    def approximation(self) -> tuple[Array, Array]:
        return self.inner.approximation()

    def coordinates(self) -> Coordinates | None:
        inner, count = self.inner.coordinates(), len(self._log_totals)
        if inner is None or count > MOST_CLASSES:
            return None
        key = self.columns["_class"] + (0 if inner.key is None else count * (1 + inner.key))
        return inner._replace(key=key)

    def at(self, coordinates: Coordinates) -> Self:
        assert coordinates.key is not None
        key, classes = np.divmod(coordinates.key.astype(np.intp), len(self._log_totals))
        inner = self._kind.at(coordinates._replace(key=key - 1 if key.any() else None))
        return self.with_columns(**inner.columns, _class=classes)

    def _terms(self, u: Array) -> Array:
        h = self._basis(u)
        return np.concatenate([h, h**2 / 2])


def anchored_tilt(
    sample: Sample,
    prior: Distribution,
    atoms: Array,
    equations: tuple[Equation, Equation],
    is_symmetric: bool,
) -> tuple[Tilt, float]:
    """Tilts of the chance of an atom, and of the rest's mean and spread; and what they gain."""
    basis = Basis.moments(prior, sample.weights.sum(), atoms, 2)
    if is_symmetric:  # then z, the last but one, is left out
        size = len(basis.values)
        basis = basis.mixed(np.delete(np.eye(size), -2, axis=0), np.zeros(size))
    by_group_alone = all(len(equation.design.columns) == 1 for equation in equations)
    group = equations[0].design.group if by_group_alone else None
    return _Tilting.of(sample, prior, basis, group).fitted(equations, is_anchored=True)


def own_shapes(
    sample: Sample, prior: Distribution, equations: tuple[Equation, Equation]
) -> tuple[Tilt | None, float]:
    """A tilt for each group if large ones clearly differ in shape, and what that gains."""
    group = equations[0].design.group
    if group is None or np.count_nonzero(np.bincount(group, sample.weights) >= FEWEST_TESTED) < 2:
        return None, 0.0
    basis = Basis.moments(prior, sample.weights.sum(), np.empty(0), SHAPE_DEGREE)
    rows = _Tilting.of(sample, prior, basis, group)
    if rows.p_value(group[rows.chosen]) > CLEAR:
        return None, 0.0
    return rows.fitted(equations, is_anchored=False)


@dataclass(frozen=True)
class _Tilting:
    """The `chosen` rows' likelihoods at the points of G."""

    chosen: Array
    share: float  # of all the rows' weight
    matrix: Array
    weights: Array
    prior: Distribution
    basis: Basis

    @classmethod
    def of(
        cls, sample: Sample, prior: Distribution, basis: Basis, group: Array | None
    ) -> "_Tilting":
        """Given the `group` if tilts depend on nothing else.

        The functions are mixed to have uncorrelated scores, and SDs of 1 or less.
        """
        pooled = None if group is None else _pooled(sample, group, prior.domain)
        chosen, matrix, weights = pooled or _sampled(sample, prior.domain)
        rows = cls(chosen, weights.sum() / sample.weights.sum(), matrix, weights, prior, basis)
        scores, mean = rows.untilted[0], rows.h @ prior.mass
        information = (scores * weights) @ scores.T
        ridge = 1e-9 * (np.trace(information) + 1) * np.eye(len(scores))
        whiten = np.linalg.inv(np.linalg.cholesky(information + ridge))
        sd = np.sqrt((whiten @ (rows.h - mean[:, None])) ** 2 @ prior.mass) + TINY
        sd *= np.maximum(np.arange(1, len(sd) + 1) / FULL_DEGREE, 1) ** 2
        return replace(rows, basis=basis.mixed(whiten / sd[:, None], mean))

    @cached_property
    def h(self) -> Array:
        return self.basis(self.prior.domain.points)

    @cached_property
    def untilted(self) -> tuple[Array, float]:
        return self.scores(None)

    def scores(self, eta: Array | None) -> tuple[Array, float]:
        """E(h | data) - E h for each row under its tilt, (k, rows); and the log-likelihood."""
        scores, logs = np.empty((len(self.h), len(self.weights))), np.empty(len(self.weights))
        for rows in chunks(len(self.weights), CHUNK_ROWS):
            mass = self.prior.mass[None]
            if eta is not None:
                mass = normalised_exp(np.log(mass + TINY) + eta[:, rows].T @ self.h)
            joint = self.matrix[rows] * mass
            marginal = joint.sum(axis=1) + TINY
            scores[:, rows], logs[rows] = (
                self.h @ joint.T / marginal - self.h @ mass.T,
                np.log(marginal),
            )
        return scores, float(self.weights @ logs)

    def p_value(self, group: Array) -> float:
        """The score test that the large groups are alike in their third to sixth moments."""
        sizes, scores = np.bincount(group, self.weights), self.untilted[0][2:6]
        if np.count_nonzero(large := sizes >= FEWEST_TESTED) < 2:
            return 1.0
        totals, variances = (
            np.array([np.bincount(group, self.weights * s)[large] for s in scores**power])
            for power in (1, 2)
        )
        # A group may lack the few rows with large scores, and so its own variance is not enough.
        pooled = np.outer(scores**2 @ self.weights, sizes[large] / sizes.sum())
        variances = np.maximum(variances, pooled) + TINY
        common = totals.sum(axis=1) ** 2 / variances.sum(axis=1)
        statistic = (totals**2 / variances).sum() - common.sum()
        return float(chdtrc(totals.size - len(scores), statistic))

    def fitted(self, of: tuple[Equation, Equation], is_anchored: bool) -> tuple[Tilt, float]:
        """By Fisher scoring, with the squared scores as the information."""
        location, scale = (equation.design.take(self.chosen) for equation in of)
        designs = _designs(location, scale, len(self.h), is_anchored)
        sources = [of[0]] * (len(designs) - 1) + [of[1]]
        equations = [_for_a_tilt(*pair) for pair in zip(sources, designs, strict=True)]
        fits = [equation.start(0.0) for equation in equations]
        eta, untilted = np.zeros((len(fits), len(self.weights))), self.untilted[1]
        last, reach = np.zeros_like(eta), 1.0
        for _ in range(MOST_STEPS):
            scores, log_likelihood = self.scores(eta)
            targets, change = self._step(equations, fits, eta, scores)
            # Squared scores can understate the curvature, which shows as a step that turns back.
            moves = np.vecdot(scores.T, change.T)
            turns_back = self.weights @ (moves * np.vecdot(scores.T, last.T)) < 0
            last, reach = change, reach / 2 if turns_back else min(1.3 * reach, 1)
            length = min(reach, LONGEST_STEP / (np.abs(change).max() + TINY))
            fits = [fit.towards(target, length) for fit, target in zip(fits, targets, strict=True)]
            eta += length * change
            equations = [e.updated(fit) for e, fit in zip(equations, fits, strict=True)]
            if self.weights @ moves**2 < 2 * SETTLED * len(fits):
                gain = (log_likelihood - untilted) / self.share
                return Tilt(self.basis, tuple(fits), is_anchored), gain
        raise no_convergence()

    def _step(
        self, equations: list[Equation], fits: list[Linear], eta: Array, scores: Array
    ) -> tuple[list[Linear], Array]:
        """The regressions take turns, as their scores are correlated once tilts are large."""
        fits, change = list(fits), np.zeros_like(eta)
        # A floor, since a few rows' squared scores can all be near 0 by chance.
        floors = 0.05 * (scores**2 @ self.weights) / self.weights.sum() + 1e-12
        for _ in range(SWEEPS):
            for k, equation in enumerate(equations):
                left = scores[k] * (1 - np.vecdot(scores.T, change.T)) - floors[k] * change[k]
                information = scores[k] ** 2 + floors[k]
                fits[k] = equation.step(fits[k], self.weights * left, self.weights * information)
                change[k] = fits[k](equation.design) - eta[k]
        return fits, change


def _pooled(sample: Sample, group: Array, domain: Support) -> tuple[Array, Array, Array] | None:
    """Each group's rows, compressed: a member for each, their likelihoods and their weights.

    None if they are few as they are, or still too many.
    """
    if len(group) <= MOST_ROWS:
        return None
    order = np.flatnonzero(sample.weights > 0)
    order = order[np.argsort(group[order].astype(np.int16), kind="stable")]
    parts, total = [], 0
    for members in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        own = Likelihood.of(Spline().prepare(sample.take(members)), domain)
        if (total := total + len(own.weights)) > MOST_POOLS:
            return None
        parts.append((np.full(len(own.weights), members[0]), own.matrix, own.weights))
    chosen, matrix, weights = map(np.concatenate, zip(*parts, strict=True))
    return chosen, matrix, weights


def _sampled(sample: Sample, domain: Support) -> tuple[Array, Array, Array]:
    """The same of an even sample of the rows."""
    chosen = np.arange(0, len(sample.data), -(-len(sample.data) // MOST_ROWS))
    data, weights = sample.take(chosen)
    if len(data) < len(sample.data):  # they tell no more than so many persons would
        weights = weights * min(weights.sum() / (weights @ weights), 1)
    return chosen, likelihood_matrix(data, domain)[0], weights


def _designs(location: Design, scale: Design, count: int, is_anchored: bool) -> list[Design]:
    if is_anchored:
        return [location] * (count - 1) + [scale]
    return [Design(location.columns[:1], location.group)] * count


def _for_a_tilt(equation: Equation, design: Design) -> Equation:
    """The same pooling and penalties, in the units of a tilt."""
    size = len(design.columns)
    shrinkages = {
        name: Shrinkage.estimated(shrinkage.matrix, shrinkage.rank, TYPICAL_TILT)
        for name, shrinkage in equation.shrinkages.items()
        if shrinkage.matrix is None or len(shrinkage.matrix) == size
    }
    return Equation(design, equation.groups, np.full(size, VAGUE_TILT**-2), shrinkages)
