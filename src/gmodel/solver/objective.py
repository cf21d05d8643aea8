"""What the solver minimises: a smooth objective, a penalty, and any constraints."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from gmodel.arrays import TINY, Array, normalised_exp


class Objective(Protocol):
    """A smooth function of the coefficients, usually minus a log-likelihood."""

    def value(self, point: Array) -> float: ...

    def expand(self, point: Array) -> tuple[float, Array, Array]:
        """The value, the gradient and the curvature, which need not be positive definite."""


@dataclass(frozen=True)
class Penalty:
    """Σ ridge · (a - centre)² / 2 + norm · ‖a‖. `norm` is Efron's c₀; the default has a ridge."""

    ridge: Array | float = 0.0
    centre: Array | float = 0.0
    norm: float = 0.0

    def __call__(self, point: Array) -> float:
        deviation = point - self.centre
        value = float((self.ridge * deviation) @ deviation) / 2
        return value + self.norm * float(point @ point) ** 0.5 if self.norm else value

    def change(self, point: Array, step: Array) -> float:
        """self(point + step) - self(point), without losing the digits of a short step."""
        change = (self.ridge * step) @ (point - self.centre + step / 2)
        lengths = np.linalg.norm(point + step) + np.linalg.norm(point)
        return float(change + self.norm * step @ (2 * point + step) / (lengths or 1))


class LinearConstraints(NamedTuple):
    """Constraints on a step s: at_most @ s ≤ limit, and exactly @ s = target."""

    at_most: Array
    limit: Array
    exactly: Array
    target: Array

    def violation(self) -> float:
        """How far they are broken without a step."""
        return float(np.maximum(-self.limit, 0).sum() + np.abs(self.target).sum())


class Constraints:
    """Constraints on the coefficients. These are none."""

    def __call__(self, point: Array) -> LinearConstraints:
        """The constraints on a step, linearised at `point` if they are not linear."""
        return LinearConstraints(
            np.empty((0, len(point))), np.empty(0), np.empty((0, len(point))), np.empty(0)
        )

    def curvature(self, point: Array, multipliers: Array) -> Array:
        """The second derivative of Σ multipliers · (the errors in the equalities)."""
        return np.zeros((len(point), len(point)))


@dataclass(frozen=True)
class LogLinear:
    """-Σ weights · log(matrix @ g), for g = softmax(basis @ a + offset).

    In Efron's notation `matrix` is P, `basis` is Q and a `point` is α. `offset` is the log of the
    base measure, such as the nodes' widths.
    """

    matrix: Array
    weights: Array
    basis: Array
    offset: Array | float = 0.0
    #: The least log g, below the greatest. Lower ones would make slow, subnormal products.
    floor: float = -200.0
    total: float = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "total", float(self.weights.sum()))
        object.__setattr__(self, "basis", np.asfortranarray(self.basis))  # its columns are long

    @property
    def rows(self) -> tuple[Array, Array]:
        return self.matrix, self.weights

    def mass(self, point: Array) -> Array:
        """g, for one point or for a stack of them."""
        return normalised_exp(point @ self.basis.T + self.offset, self.floor)

    def value(self, point: Array) -> float:
        return -float(self.weights @ np.log(self.matrix @ self.mass(point) + TINY))

    def scores(self, mass: Array) -> tuple[Array, Array]:
        """Each row's marginal likelihood under this g, and the gradient of its log."""
        marginal = self.matrix @ mass + TINY
        return marginal, self.matrix @ (mass[:, None] * self.centred(mass)) / marginal[:, None]

    def information(self, mass: Array) -> Array:
        """The sum of the squared scores, which is the curvature if g is taken as linear in a."""
        scores = self.scores(mass)[1]
        return (scores.T * self.weights) @ scores

    def centred(self, mass: Array) -> Array:
        """The derivative of log g."""
        return self.basis - mass @ self.basis

    def expand(self, point: Array) -> tuple[float, Array, Array]:
        mass = self.mass(point)
        centred = self.centred(mass)
        marginal = self.matrix @ mass + TINY
        scores = self.matrix @ (mass[:, None] * centred)
        ratio = self.weights / marginal
        # The persons that G puts at each point, less those that the posteriors put there.
        excess = mass * (self.total - ratio @ self.matrix)
        curvature = (scores.T * (ratio / marginal)) @ scores + (centred.T * excess) @ centred
        return -float(self.weights @ np.log(marginal)), excess @ centred, curvature
