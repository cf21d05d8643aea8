"""Priors with a few parameters, for what a smooth log-spline approaches only slowly.

A spline needs much data to grow an atom, a hard edge or a long tail. Where one of these simple
forms explains the data as well, its evidence is higher, and it takes over part of the average.
Parameters are in the units of a `Frame`, and have independent normal priors.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from gmodel.arrays import Array, normalised_exp

LOCATION_SD = 1.5
LOG_SCALE = (0.1, 1.1)  # mean and SD; close to a half-Cauchy prior on G's SD
EDGE_BLUR = 0.4  # in node spacings: an edge must move smoothly between nodes
NARROWEST_BUMP = 0.7


@dataclass(frozen=True)
class Frame:
    """The modelled points `z` in standard units, with a smooth first fit `mass` of mean 0."""

    z: Array
    widths: Array
    mass: Array
    peak: float

    @cached_property
    def sd(self) -> float:
        return float(np.sqrt(self.mass @ self.z**2))

    @cached_property
    def skewness(self) -> float:
        return float(self.mass @ self.z**3) / self.sd**3

    @cached_property
    def spacing(self) -> float:
        return float(self.widths[self.mass.argmax()])

    @cached_property
    def log_widths(self) -> Array:
        return np.log(self.widths)

    def masses(self, log_density: Array) -> Array:
        return normalised_exp(log_density + self.log_widths, floor=-200)

    def matching_atoms(self, count: int) -> tuple[Array, Array]:
        """Gauss's rule: the atoms that share the first fit's lowest 2 · count - 1 moments."""
        powers = np.vander(self.z, count, increasing=True)
        polynomials, _ = np.linalg.qr(np.sqrt(self.mass)[:, None] * powers)
        places, vectors = np.linalg.eigh((polynomials.T * self.z) @ polynomials)
        return places, np.maximum(vectors[0] ** 2, 1e-3)


class Shapes(NamedTuple):
    """A stack of priors: `density` (stack, points), `places` and `sizes` (stack, atoms)."""

    density: Array
    places: Array
    sizes: Array

    def sizes_at(self, places: Array) -> Array:
        """Each prior's point mass at each of these places."""
        return (self.sizes[:, None] @ (self.places[..., None] == places))[:, 0]


class Setup(NamedTuple):
    """Where the search starts, and the mean and SD of the prior on each parameter."""

    start: Array
    mean: Array
    sd: Array


@dataclass(frozen=True)
class Form(ABC):
    name: str
    #: The log of the prior odds on this form.
    favour: float

    def log_odds(self, frame: Frame) -> float:
        return self.favour

    @abstractmethod
    def setup(self, frame: Frame) -> Setup: ...

    @abstractmethod
    def shapes(self, parameters: Array, frame: Frame) -> Shapes:
        """The priors for a stack of parameter vectors. The places of any atoms come first."""


@dataclass(frozen=True)
class Bumps(Form):
    """Some atoms, and some normal bumps of one SD: places, log odds of sizes, then the log SD."""

    atoms: int = 0
    normals: int = 0

    def log_odds(self, frame: Frame) -> float:
        if self.atoms + self.normals == 1:
            return self.favour
        # Several bumps get priors in the first fit's SD, so they must pay for knowing it.
        return self.favour + np.log(frame.sd) + log_prior_of_sd(frame.sd)

    def setup(self, frame: Frame) -> Setup:
        count = self.atoms + self.normals
        if count == 1:
            places, sizes, sd = np.zeros(1), np.ones(1), frame.sd
        elif self.atoms and self.normals:
            places, sizes, sd = frame.peak * np.array([1, -0.5]), np.ones(2), 1.3 * frame.sd
        else:
            places, sizes = frame.matching_atoms(count)
            places, sd = places * (0.87 if self.normals else 1), frame.sd / 2
        rows = [(place, 0, LOCATION_SD * (frame.sd if count > 1 else 1)) for place in places]
        rows += [(log_odds, 0, 1.5) for log_odds in np.log(sizes[1:] / sizes[0])]
        if self.normals:
            rows.append((np.log(sd), *(LOG_SCALE if count == 1 else (np.log(sd), 0.6))))
        return Setup(*np.array(rows).T)

    def shapes(self, parameters: Array, frame: Frame) -> Shapes:
        count = self.atoms + self.normals
        places, log_odds = parameters[:, :count], np.zeros((len(parameters), count))
        log_odds[:, 1:] = parameters[:, count : 2 * count - 1]
        sizes = normalised_exp(log_odds)
        density = np.zeros((len(parameters), len(frame.z)))
        variance = _exp(2 * parameters[:, -1:]) + (NARROWEST_BUMP * frame.spacing) ** 2
        for bump in range(self.atoms, count):
            squares = (frame.z - places[:, bump, None]) ** 2
            density += sizes[:, bump, None] * frame.masses(squares / (-2 * variance))
        return Shapes(density, places[:, : self.atoms], sizes[:, : self.atoms])


@dataclass(frozen=True)
class Curve(Form):
    """A density of mean 0 and SD about 1, moved and stretched: mean, log SD, then any shape.

    `log_density(y, blur, *shape)` leans to the right, and is mirrored for data that lean left.
    """

    log_density: Callable[..., Array]
    #: For each shape parameter, where to start, and the mean and SD of its prior.
    shape: tuple[tuple[float, float, float], ...] = ()

    def setup(self, frame: Frame) -> Setup:
        rows = [(0, 0, LOCATION_SD), (np.log(frame.sd), *LOG_SCALE)]
        return Setup(*np.array([*rows, *self.shape]).T)

    def shapes(self, parameters: Array, frame: Frame) -> Shapes:
        mean, log_sd, *shape = parameters.T[:, :, None]
        precision = _exp(-log_sd)
        y = (frame.z - mean) * (precision if frame.skewness >= 0 else -precision)
        logs = self.log_density(y, EDGE_BLUR * frame.spacing * precision, *shape)
        return Shapes(frame.masses(logs), parameters[:, :0], parameters[:, :0])


def log_prior_of_sd(sd: float) -> float:
    """The log density of the prior on G's log SD, less that of a standard normal at 0."""
    centre, width = LOG_SCALE
    return float(-np.log(width) - ((np.log(sd) - centre) / width) ** 2 / 2)


def _exp(logs: Array) -> Array:
    return np.exp(np.minimum(np.maximum(logs, -30), 30))


def _log_step(y: Array) -> Array:
    return np.log(expit(y) + 1e-100)


def _ramp(y: Array, blur: Array) -> Array:
    """max(y, 0), with its corner rounded."""
    return blur * np.logaddexp(0, y / blur)


def _uniform(y: Array, blur: Array) -> Array:
    return _log_step((np.sqrt(3) + y) / blur) + _log_step((np.sqrt(3) - y) / blur)


def _exponential(y: Array, blur: Array) -> Array:
    return _log_step((y + 1) / blur) - np.logaddexp(y, -3)


def _lognormal(y: Array, blur: Array, log_sigma: Array) -> Array:
    variance = _exp(2 * np.minimum(log_sigma, 1))
    stretch = np.sqrt(np.expm1(variance))
    logs = np.log(_ramp(1 + y * stretch, blur * stretch) + 1e-30)
    return -logs - (logs + variance / 2) ** 2 / (2 * variance)


def _student(y: Array, blur: Array, log_df: Array) -> Array:
    df = _exp(log_df)
    return -(df + 1) / 2 * np.log1p(y**2 * ((df + 2.5) / df**2))


def _exponential_power(y: Array, blur: Array, log_power: Array) -> Array:
    power = np.exp(np.clip(log_power, -2, 3))
    return -np.minimum(((y**2 + blur**2) * (1 + 3.5 / power**2) / 3) ** (power / 2), 500)


def _beta(y: Array, blur: Array, log_a: Array, log_b: Array) -> Array:
    a, b = np.exp(np.clip([log_a, log_b], -1, 5))
    sd = np.sqrt(a * b / (a + b + 1)) / (a + b)
    share, blur = a / (a + b) + y * sd, blur * sd
    below, above = (
        (power - 1) * np.log(_ramp(side, blur) + 0.3 * blur) + _log_step(side / blur)
        for power, side in ((a, share), (b, 1 - share))
    )
    return below + above


NORMAL = Bumps("normal", 1.0, normals=1)
POINT = Bumps("one point", -1.0, atoms=1)
SPIKE = Bumps("a point and a normal", -1.5, atoms=1, normals=1)
FORMS = (
    NORMAL,
    POINT,
    Curve("lognormal", -0.5, _lognormal, ((-0.8, -0.8, 0.6),)),
    Curve("Student's t", -0.5, _student, ((1.5, 1.5, 0.7),)),
    Curve("uniform", -1.7, _uniform),
    Curve("exponential", -1.5, _exponential),
    Curve("exponential power", -0.5, _exponential_power, ((0.6, 0.5, 0.7),)),
    Curve("beta", -0.5, _beta, ((0.5, 0.5, 0.8), (1.0, 0.5, 0.8))),
    Bumps("two normals", -1.5, normals=2),
    Bumps("two points", -1.0, atoms=2),
    Bumps("three points", -2.0, atoms=3),
    SPIKE,
)
