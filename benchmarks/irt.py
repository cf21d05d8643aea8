"""Simulated IRT score tables, with the exact likelihood of the answers behind them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

GRID = np.linspace(-12, 12, 481)
MODELS = ("rasch", "2pl", "3pl", "graded")
DESIGNS = (
    "one form",
    "far population",
    "missing answers",
    "easy and hard forms",
    "short and long forms",
    "six forms",
)


@dataclass(frozen=True)
class Form:
    """Item parameters, and category probabilities on GRID of shape (items, categories, points)."""

    parameters: dict
    probability: np.ndarray

    @classmethod
    def draw(cls, model, n_items, rng, centre=0.0):
        a = np.ones(n_items) if model == "rasch" else rng.lognormal(0.15, 0.3, n_items)
        b = rng.normal(centre, 1, (n_items, 1))
        if model == "graded":
            b = 0.6 * b + np.array([-1.2, 0, 1.2]) + rng.uniform(-0.3, 0.3, (n_items, 3))
        above = expit(a[:, None, None] * (GRID - b[..., None]))
        parameters = {"a": a} | {
            f"b{k + 1}" if model == "graded" else "b": v for k, v in enumerate(b.T)
        }
        if model == "3pl":
            parameters["g"] = rng.uniform(0.1, 0.25, n_items)
            guess = parameters["g"][:, None, None]
            above = guess + (1 - guess) * above
        return cls(parameters, np.maximum(-np.diff(above, axis=1, prepend=1, append=0), 1e-12))

    def __add__(self, other):
        joined = {k: np.append(v, other.parameters[k]) for k, v in self.parameters.items()}
        return Form(joined, np.concatenate([self.probability, other.probability]))

    def __len__(self):
        return len(self.probability)

    def answer(self, theta, rng, seen=None):
        """Random answers to the items that each person has `seen`."""
        seen = np.ones((len(theta), len(self))) if seen is None else seen.astype(float)
        p = self.probability
        at_theta = p[:, :, np.searchsorted(GRID + (GRID[1] - GRID[0]) / 2, theta)]
        answers = (at_theta.cumsum(axis=1)[:, :-1] < rng.random((len(p), 1, len(theta)))).sum(1).T
        logs = sum(((answers == k) * seen) @ np.log(p[:, k]) for k in range(p.shape[1]))
        slope = np.gradient(p, GRID, axis=2)
        bend = np.gradient(slope, GRID, axis=2)
        information = seen @ (slope**2 / p).sum(axis=1)
        return Answers(
            np.where(seen > 0, answers, np.nan),
            logs,
            information,
            seen @ (slope * bend / p).sum(axis=1),
        )


@dataclass(frozen=True)
class Answers:
    """The answers, and per person on GRID: the log-likelihood, the information, and Warm's J."""

    matrix: np.ndarray
    log_likelihood: np.ndarray
    information: np.ndarray
    warm: np.ndarray

    def scores(self, kind):
        """Estimates and SEs as scoring programs report them; MAP and EAP under N(0, 1)."""
        logs = self.log_likelihood
        if kind == "eap":
            mass = np.exp(logs - GRID**2 / 2 - logs.max(axis=1, keepdims=True))
            mass /= mass.sum(axis=1, keepdims=True)
            return mass @ GRID, np.sqrt(mass @ GRID**2 - (mass @ GRID) ** 2)
        if kind == "mirt":
            # mirt's WLE maximises L √I, and takes the SE from the curvature of that product.
            return _peak(logs + np.log(self.information + 1e-9) / 2)
        if kind == "wle":
            drift = self.warm / (2 * self.information)
            estimate, _ = _peak(logs + (drift.cumsum(axis=1) - drift / 2) * (GRID[1] - GRID[0]))
            return estimate, _at(self.information, estimate) ** -0.5
        estimate, se = _peak(logs - GRID**2 / 2 * (kind == "map"))
        extreme = np.abs(estimate) > 10
        return np.where(extreme, np.copysign(np.inf, estimate), estimate), np.where(
            extreme, np.nan, se
        )


def simulate(model, n_items, design, persons, rng):
    """True values, the items and the answers under one of DESIGNS."""
    theta, form, seen = rng.normal(size=persons), Form.draw(model, n_items, rng), None
    takes_first = rng.random((persons, 1)) < 0.5
    if design == "far population":
        theta = 1 + 1.3 * theta
    elif design == "missing answers":
        seen = rng.random((persons, n_items)) > rng.uniform(0, 0.5, (persons, 1))
        seen[:, 0] = True
    elif design == "easy and hard forms":
        form = Form.draw(model, n_items, rng, -0.7) + Form.draw(model, n_items, rng, 0.7)
        seen = (np.arange(len(form)) < n_items) == takes_first
    elif design == "short and long forms":
        form += Form.draw(model, 3 * n_items, rng)
        seen = (np.arange(len(form)) < n_items) == takes_first
    elif design == "six forms":
        centres = np.linspace(-0.8, 0.8, 6)
        first, *others = (Form.draw(model, n_items, rng, centre) for centre in centres)
        form = sum(others, first)
        seen = np.arange(len(form)) // n_items == rng.integers(6, size=(persons, 1))
    return theta, form, form.answer(theta, rng, seen)


def _at(values, theta):
    place = np.clip(np.interp(theta, GRID, np.arange(len(GRID))), 0, len(GRID) - 1.001)
    left, rows = place.astype(int), np.arange(len(values))
    return values[rows, left] + (place - left) * (values[rows, left + 1] - values[rows, left])


def _peak(logs):
    """Each row's maximum, and the SE that its curvature there gives."""
    step, rows = GRID[1] - GRID[0], np.arange(len(logs))
    top = np.clip(logs.argmax(axis=1), 1, len(GRID) - 2)
    bend = np.maximum(-np.gradient(np.gradient(logs, step, axis=1), step, axis=1), 1e-12)
    shift = (logs[rows, top + 1] - logs[rows, top - 1]) / (2 * step * bend[rows, top])
    estimate = GRID[top] + np.clip(shift, -step, step)
    return estimate, _at(bend, estimate) ** -0.5
