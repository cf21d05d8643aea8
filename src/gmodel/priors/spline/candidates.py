"""The fits that compete for a share of the default prior, each with its evidence and its draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from gmodel.arrays import TINY, Array, normalised_exp
from gmodel.distribution.draws import normal_scores, perturbed
from gmodel.priors.spline.log_spline import PathPoint, SmoothModel, laplace_evidence
from gmodel.priors.spline.parametric import Form, Frame, Shapes
from gmodel.solver.newton import Optimum, minimise
from gmodel.solver.objective import Penalty

STEP = 1e-4  # for finite differences, in standard units
MOST_STEPS = 60
PROPOSAL_WIDTH = 1.2  # importance sampling needs a proposal wider than its target


@dataclass(frozen=True)
class Candidate:
    """`draw(count)` gives priors from the posterior around `estimate`, and their weights."""

    name: str
    optimum: Optimum
    log_evidence: float
    log_likelihood: float
    estimate: Shapes
    draw: Callable[[int], tuple[Shapes, Array]]

    @property
    def has_atoms(self) -> bool:
        return bool(self.estimate.places.size)


def spline_candidate(
    model: SmoothModel, found: PathPoint, log_odds: float, atom: tuple[float, float] | None = None
) -> Candidate:
    """`atom` gives the place of the model's last point and its SE, if that point is an atom."""
    optimum = found.optimum
    mass = model.objective.mass(optimum.point)

    def shapes(masses: Array, place_scores: Array) -> Shapes:
        if atom is None:
            return Shapes(masses, masses[:, :0], masses[:, :0])
        return Shapes(masses[:, :-1], atom[0] + atom[1] * place_scores, masses[:, -1:])

    def draw(count: int) -> tuple[Shapes, Array]:
        slopes = model.objective.centred(mass) @ optimum.model.axes
        scores = normal_scores(count, len(optimum.point) + 1)
        masses = perturbed(mass, scores[:, :-1] @ slopes.T, model.objective.rows)
        return shapes(masses, scores[:, -1:]), np.full(count, 1 / count)

    return Candidate(
        "spline" if atom is None else "a point and a spline",
        optimum,
        found.log_evidence + log_odds,
        model.penalty(found.strength)(optimum.point) - optimum.value,
        shapes(mass[None], np.zeros((1, 1))),
        draw,
    )


@dataclass(frozen=True)
class Rows:
    """The likelihood of weighted rows under priors in a frame's units.

    `matrix` is for the frame's points, and `at(places)` gives (places, rows) for atoms.
    `sharpest` is the width of the narrowest likelihood, if below 1.
    """

    frame: Frame
    matrix: Array
    weights: Array
    at: Callable[[Array], Array]
    sharpest: float

    def marginals(self, shapes: Shapes) -> Array:
        """(stack, rows)."""
        density, places, _ = shapes
        total = density @ self.matrix.T + TINY if density.any() else TINY
        if places.size:
            distinct = np.unique(places)
            total = total + shapes.sizes_at(distinct) @ self.at(distinct)
        return np.asarray(total)


@dataclass(frozen=True)
class FormObjective:
    """Minus the log-likelihood of a form's parameters."""

    form: Form
    rows: Rows
    steps: Array

    def marginals(self, parameters: Array) -> Array:
        return self.rows.marginals(self.form.shapes(parameters, self.rows.frame))

    def value(self, point: Array) -> float:
        return -float(np.log(self.marginals(point[None])[0]) @ self.rows.weights)

    def expand(self, point: Array) -> tuple[float, Array, Array]:
        # Differences of each row's marginal, not of the summed logs, keep their digits at any N.
        offsets, first, second = _differences(len(point))
        marginals, weights = self.marginals(point + offsets * self.steps), self.rows.weights
        changes = marginals / marginals[0] - 1
        scores = first @ changes
        curvature = (scores * weights) @ scores.T - second @ (changes @ weights)
        gradient = -(scores @ weights) / self.steps
        value = -float(np.log(marginals[0]) @ weights)
        return value, gradient, curvature / self.steps / self.steps[:, None]


def form_candidate(form: Form, rows: Rows, log_odds: float, least_evidence: float) -> Candidate:
    """Raises ConvergenceError if the fit fails, or has no prospect of `least_evidence`."""
    start, mean, sd = form.setup(rows.frame)
    steps = np.full(len(start), STEP)
    steps[: getattr(form, "atoms", 0)] *= rows.sharpest
    objective, penalty = FormObjective(form, rows, steps), Penalty(sd**-2, mean)
    least_price = len(start) / 2 * np.log1p(rows.weights.sum() / 30)  # of its parameters
    hopeless = log_odds - least_price - least_evidence
    optimum = minimise(objective, start, penalty, hopeless=hopeless, max_steps=MOST_STEPS)

    def draw(count: int) -> tuple[Shapes, Array]:
        # Mirrored in the first parameter, so that symmetric data give a symmetric answer.
        scores = PROPOSAL_WIDTH * normal_scores(count // 2, len(start))
        scores = np.vstack([scores, np.column_stack([-scores[:, 0], scores[:, 1:]])])
        points = optimum.point + scores @ optimum.model.axes.T
        shapes = form.shapes(points, rows.frame)
        log_prior = -(((points - mean) / sd) ** 2).sum(axis=1) / 2
        log_posterior = np.log(rows.marginals(shapes)) @ rows.weights + log_prior
        return shapes, _importance(log_posterior + ((scores / PROPOSAL_WIDTH) ** 2).sum(axis=1) / 2)

    return Candidate(
        form.name,
        optimum,
        laplace_evidence(optimum, penalty) + log_odds,
        penalty(optimum.point) - optimum.value,
        form.shapes(optimum.point[None], rows.frame),
        draw,
    )


def _importance(log_weights: Array) -> Array:
    """Importance weights, with the largest cut down so that no few draws hold them all."""
    ninth_decile = np.sort(log_weights)[int(0.9 * len(log_weights))]
    return normalised_exp(np.minimum(log_weights, ninth_decile + 1))


@cache
def _differences(size: int) -> tuple[Array, Array, Array]:
    """Offsets, and the matrices that turn values there into first and second differences."""
    unit, (i, j) = np.eye(size), np.triu_indices(size, 1)
    offsets = np.vstack([np.zeros(size), unit, -unit, unit[i] + unit[j], -unit[i] - unit[j]])
    pick = np.eye(len(offsets))[1:]
    up, down, both_up, both_down = np.split(pick, np.cumsum([size, size, len(i)]))
    second = np.zeros((size, size, len(offsets)))
    second[np.arange(size), np.arange(size)] = bend = up + down
    second[i, j] = second[j, i] = (both_up + both_down - bend[i] - bend[j]) / 2
    return offsets, (up - down) / 2, second
