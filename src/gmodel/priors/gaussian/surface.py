"""The likelihood of a normal G, as a surface over its mean μ and its SD τ."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gmodel.arrays import TINY, Array, chunks, weighted_quantile
from gmodel.data.base import Sample
from gmodel.distribution.draws import inner_points, normal_masses
from gmodel.distribution.support import Support
from gmodel.grid.bayes import CHUNK_CELLS, NEGLIGIBLE_LOG
from gmodel.grid.pilot import Pilot
from gmodel.links import Link
from gmodel.priors.base import Likelihood

NODES_PER_SD = 24
REACH = 8.0  # SDs of a normal that its nodes must cover
WIDEST = 1e6  # the largest τ, in units of the data's own spread
FINEST = 0.8  # the least τ that nodes can integrate, in units of their spacing
SCAN_POINTS = 120
NEGLIGIBLE_DROP = 25.0
NEWTON_STEPS = 40


class Profile(NamedTuple):
    """For each τ: the best μ, the information about μ, and the log-likelihood there."""

    tau: Array
    mean: Array
    information: Array
    log_likelihood: Array

    def unrestricted(self) -> Array:
        return self.log_likelihood

    def restricted(self) -> Array:
        """The log-likelihood with μ integrated out, up to a constant."""
        return self.log_likelihood - np.log(self.information) / 2


Criterion = Callable[[Profile], Array]


class Surface:
    """Σ weights · log N(x; μ, τ² + se²): exact for normal estimates, and a start for other data."""

    fewest_at_once = 1  # values of τ

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.centre, self.scale = sample.data.approximation()
        self.noise = float(weighted_quantile(self.scale, sample.weights, 0.5))
        self.scale = np.minimum(self.scale, 1e100 * self.noise)
        self._scanned: dict[tuple[float, float], Profile] = {}

    @cached_property
    def limits(self) -> tuple[float, float]:
        """A τ that is as good as 0, and one beyond any that matters."""
        middle = weighted_quantile(self.centre, self.sample.weights, 0.5)
        spread = max((np.abs(self.centre - middle) - 5 * self.scale).max(), 5 * self.noise)
        least = 1e-7 * self.scale.min() / np.sqrt(1 + self.sample.weights.sum())
        return least, WIDEST * spread

    def __call__(self, mean: Array, tau: Array) -> Array:
        return np.concatenate(
            [self._by_row(mean[c], tau[c]) @ self.sample.weights for c in self._chunks(tau)]
        )

    def profile(self, tau: Array) -> Profile:
        mean, information = self._weighted_mean(tau)
        return Profile(tau, mean, information, self(mean, tau))

    def scan(self, criterion: Criterion, limits: tuple[float, float] | None = None) -> Profile:
        """The profile at even steps of log τ, wherever `criterion` is near its top."""
        low, high = limits or self.limits
        while True:
            if (low, high) not in self._scanned:  # most stretches are the same for every criterion
                self._scanned[low, high] = self.profile(np.geomspace(low, high, SCAN_POINTS))
            profile = self._scanned[low, high]
            values = criterion(profile)
            first, last = np.flatnonzero(values >= values.max() - NEGLIGIBLE_DROP)[[0, -1]]
            if last - first > SCAN_POINTS // 2:
                return profile
            low, high = profile.tau[[max(first - 1, 0), min(last + 1, SCAN_POINTS - 1)]]

    def _weighted_mean(self, tau: Array) -> tuple[Array, Array]:
        origin = self.centre[self.scale.argmin()]
        terms = self.sample.weights * np.array([self.centre - origin, np.ones(len(self.centre))])
        shift, information = np.hstack(
            [terms @ (1 / self._variance(tau[c])).T for c in self._chunks(tau)]
        )
        return origin + shift / information, information

    def _by_row(self, mean: Array, tau: Array) -> Array:
        variance, deviance = self._variance(tau), (self.centre - mean[:, None]) ** 2
        deviance /= variance
        deviance += np.log(np.multiply(variance, 2 * np.pi, out=variance), out=variance)
        return np.multiply(deviance, -0.5, out=deviance)

    def _variance(self, tau: Array) -> Array:
        return tau[:, None] ** 2 + self.scale**2

    def _chunks(self, tau: Array) -> list[slice]:
        return list(
            chunks(len(tau), max(self.fewest_at_once, CHUNK_CELLS // 4 // len(self.centre)))
        )


class TabulatedSurface(Surface):
    """Σ weights · log ∫ L(θ) N(θ; μ, τ²) dθ for any likelihood L, summed over a support."""

    fewest_at_once = 48  # since each batch reads the whole table

    def __init__(self, sample: Sample, domain: Support) -> None:
        self.domain = domain
        self.likelihood = Likelihood.of(sample, domain)
        super().__init__(self.likelihood.sample)
        self.points = domain.points[inner_points(domain)]

    @cached_property
    def limits(self) -> tuple[float, float]:
        # Point masses bound G, and are close to uniform once τ is as large as their range.
        widest = np.ptp(self.points) / (4 * REACH if self.domain.nodes.size else 1)
        return FINEST * np.diff(self.points).min() / 2, widest

    def profile(self, tau: Array) -> Profile:
        """Newton's method for every τ at once, with differences over one SE of μ."""
        mean, rough = self._weighted_mean(tau)
        mean, information, height = np.clip(mean, *self.points[[0, -1]]), rough.copy(), 0 * tau
        moving, stride = np.arange(len(tau)), np.hypot(tau, self.noise)
        for _ in range(NEWTON_STEPS):
            here, step = mean[moving], rough[moving] ** -0.5
            below, middle, above = (self(here + side * step, tau[moving]) for side in (-1, 0, 1))
            bend = np.maximum(2 * middle - below - above, 1e-4)
            move = np.clip(step * (above - below) / (2 * bend), -stride[moving], stride[moving])
            move = np.clip(here + move, *self.points[[0, -1]]) - here
            reached = self(here + move, tau[moving])
            better = reached > middle - 0.01
            mean[moving] += move * better
            information[moving], height[moving] = bend / step**2, np.where(better, reached, middle)
            stride[moving] = np.where(better, 2 * stride[moving], np.abs(move) / 3)
            moving = moving[np.abs(move) > 1e-3 * step]
            if not moving.size:
                break
        return Profile(tau, mean, information, height)

    def resolved(self, mean: Array, tau: Array) -> Array:
        """τ, raised to the least that the points around μ can express."""
        gaps = np.diff(self.points)
        return np.maximum(tau, FINEST * np.interp(mean, self.points[:-1] + gaps / 2, gaps))

    def _by_row(self, mean: Array, tau: Array) -> Array:
        mass = normal_masses(self.domain, mean, self.resolved(mean, tau))
        logs = np.log(np.where(mass > 1e-100, mass, 0) @ self.likelihood.matrix.T + TINY)
        floor = NEGLIGIBLE_LOG + 1
        if self.domain.nodes.size and (lost := logs < floor).any():
            # The table ends here, but a row this far out must still pull on G.
            rough = -((self.centre - mean[:, None]) ** 2) / self._variance(tau) / 2
            logs[lost] = np.minimum(rough[lost], floor)
        return logs + self.likelihood.offset


def nodes_around(
    centre: float, spread: float, reach: float, link: Link, even: float = 1.0
) -> Support:
    """Nodes that resolve an SD of `spread` at the centre, and ever wider normals out to `reach`.

    They stay evenly spaced `even` times as far out as usual.
    """
    spread = max(spread, 1e-13 * NODES_PER_SD * abs(centre))
    low, high = centre + max(reach, REACH * spread) * np.array([-1, 1])
    nodes = Pilot(centre, spread, even * spread, spread).nodes(low, high, even * NODES_PER_SD)
    return Support(nodes, link=link, open_ends=(True, True))


def lattice() -> tuple[Array, Array]:
    """The Fibonacci lattice on the unit square: an accurate rule, with no coordinate repeated.

    A product rule would give μ and τ a few values each, and their quantiles would come in steps.
    """
    size, stride = 610, 377
    steps = np.arange(size)
    return (steps + 0.5) / size, (steps * stride % size + 0.5) / size
