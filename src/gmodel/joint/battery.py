"""The data on several true values, and the standard units in which they are fitted."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from gmodel.arrays import Array, robust_centre_and_sd
from gmodel.data.base import Data, Sample
from gmodel.errors import InputError
from gmodel.joint.normals import LOG_2PI, Sites
from gmodel.links import IDENTITY, Link

EXACT = 1e-6  # an SE of 0 counts as this many SDs, so that every likelihood has a density
FLAT = 1e7  # the variance that stands for a missing value; more would cost the cavities digits
RAREST = 30.0  # nats; a θ is never taken to be less likely than this, however far out it lies
BLOCK = 2048  # persons at a time, whose arrays stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Traits:
    """The names of the true values. Value j is links[j](origin[j] + unit[j] · θ_j)."""

    names: tuple[Hashable, ...]
    links: tuple[Link, ...]
    origin: Array
    unit: Array

    def __len__(self) -> int:
        return len(self.names)

    def report(self, j: int, theta: Array) -> Array:
        return self.links[j].report(self.origin[j] + self.unit[j] * theta)

    def position(self, name: Any) -> int:
        """Of a value that is given by its name, or else by its position."""
        if isinstance(name, Hashable) and name in self.names:
            return self.names.index(name)
        if isinstance(name, Integral) and 0 <= int(name) < len(self):
            return int(name)
        listed = ", ".join(map(repr, self.names))
        raise InputError(f"There is no true value named {name!r}. Choose from {listed}.")

    def coefficients(self, weights: Mapping[Any, float]) -> Array:
        """The weights of a linear combination, with 0 for each value that it leaves out."""
        example = 'as in {"post": 1, "pre": -1}'
        if not hasattr(weights, "items"):
            raise InputError(f"Give the weights of a combination by name, {example}.")
        vector = np.zeros(len(self))
        for name, weight in weights.items():
            if not isinstance(weight, Real) or not np.isfinite(float(weight)):
                raise InputError(f"The weight of {name!r} is {weight!r}. Give a finite number.")
            vector[self.position(name)] += float(weight)
        if not vector.any():
            raise InputError(f"Every weight is 0. Give some value a weight, {example}.")
        return vector


@dataclass(frozen=True, eq=False)
class Battery:
    """One kind of data for each true value, all with the same persons in the same order.

    `error_correlations` (d, d, persons) has a diagonal of zeros, and is None if the errors are
    independent.
    """

    names: tuple[Hashable, ...]
    kinds: tuple[Data, ...]
    error_correlations: Array | None = None
    index: Any = None

    def __len__(self) -> int:
        return len(self.kinds[0])

    def take(self, rows: Array | slice) -> "Battery":
        shared = self.error_correlations
        kinds = tuple(data.take(rows) for data in self.kinds)
        return Battery(self.names, kinds, None if shared is None else shared[..., rows])

    def calibrated(self, counts: Array) -> "Battery":
        return replace(self, kinds=tuple(data.calibrated(counts) for data in self.kinds))

    @cached_property
    def seen(self) -> Array:
        """(d, persons): which of a person's values the data say something about."""
        return np.array([Sample(data, np.ones(len(self))).is_informative() for data in self.kinds])

    def traits(self, weights: Array) -> Traits:
        """Units in which the middle of each value's estimates has mean 0 and SD 1."""
        origin, unit = np.empty((2, len(self.kinds)))
        for j, (data, used) in enumerate(zip(self.kinds, self.seen & (weights > 0), strict=True)):
            centre, width = data.take(used).approximation()
            median, unit[j] = robust_centre_and_sd(centre, width, weights[used])
            # A winsorised mean, since the median is one person's score and the origin is saved.
            trimmed = np.clip(centre, median - 2 * unit[j], median + 2 * unit[j])
            origin[j] = np.average(trimmed, weights=weights[used])
        return Traits(self.names, tuple(data.link for data in self.kinds), origin, unit)


@dataclass(frozen=True, eq=False)
class Standardised:
    """A battery's likelihoods of θ, in standard units."""

    battery: Battery
    traits: Traits

    def __len__(self) -> int:
        return len(self.battery)

    def take(self, rows: Array | slice) -> "Standardised":
        return Standardised(self.battery.take(rows), self.traits)

    def is_normal(self, j: int) -> bool:
        """Whether the likelihood of the reported value is exactly normal."""
        return self.battery.kinds[j].is_normal and self.traits.links[j] is IDENTITY

    @cached_property
    def rough(self) -> tuple[Array, Array]:
        """Each likelihood's rough centre and variance, shape (d, persons)."""
        seen = self.battery.seen
        centre, variance = np.zeros(seen.shape), np.full(seen.shape, FLAT)
        for j, data in enumerate(self.battery.kinds):
            if seen[j].any():
                place, width = (data if seen[j].all() else data.take(seen[j])).approximation()
                centre[j, seen[j]] = (place - self.traits.origin[j]) / self.traits.unit[j]
                variance[j, seen[j]] = np.clip(width / self.traits.unit[j], EXACT, 1e10) ** 2
            if not data.is_normal:
                rows = np.flatnonzero((np.abs(centre[j]) > 2) & (variance[j] > 2 * EXACT**2))
                noisy = rows[self._is_noise(j, rows, centre[j, rows], variance[j, rows])]
                variance[j, noisy] = np.maximum(variance[j, noisy], centre[j, noisy] ** 2)
        return centre, variance

    def _is_noise(self, j: int, rows: Array, centre: Array, variance: Array) -> Array:
        """Whether a far estimate is likelier a wild error, as under t noise, than a far θ."""
        if not len(rows):
            return np.zeros(0, bool)
        theta = self.traits.origin[j] + self.traits.unit[j] * np.outer(centre, [0, 1])
        among_others, out_there = self.battery.kinds[j].take(rows).log_likelihood(theta).T
        return among_others > out_there + np.log(variance) / 2 - np.minimum(centre**2 / 2, RAREST)

    @cached_property
    def constants(self) -> Array:
        """(d, persons): what turns a rough normal density into a likelihood in the data's units."""
        change_of_units = -np.log(self.traits.unit)[:, None]
        return np.where(self.battery.seen, change_of_units, (LOG_2PI + np.log(FLAT)) / 2)

    def sites(self) -> Sites:
        """The rough normal likelihoods, which are exact for estimates with known SEs."""
        (centre, variance), shared = self.rough, self.battery.error_correlations
        if shared is not None:
            se = np.sqrt(variance) * self.battery.seen
            shared = (shared * se * se[:, None])[:, :, None]
        return Sites(centre[:, None], variance[:, None], self.constants.sum(axis=0)[None], shared)

    def log_likelihood(self, j: int, theta: Array) -> Array:
        """At `theta` (nodes, persons)."""
        centre, variance = (part[j] for part in self.rough)
        logs = self.constants[j] - (LOG_2PI + np.log(variance)) / 2
        logs = logs - (theta - centre) ** 2 / (2 * variance)
        own = self.battery.seen[j] & (variance > 2 * EXACT**2)
        if not self.battery.kinds[j].is_normal and own.any():
            working = self.traits.origin[j] + self.traits.unit[j] * theta.T[own]
            logs[:, own] = self.battery.kinds[j].take(own).log_likelihood(working).T
        return logs
