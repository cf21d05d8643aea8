"""The margins of the Gaussian copula: each value's own G, as `fit` finds it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from gmodel.arrays import Array, normalised_exp
from gmodel.data.base import Sample
from gmodel.distribution.densities import Densities
from gmodel.distribution.draws import even_levels
from gmodel.distribution.support import Support
from gmodel.joint.battery import Standardised, Traits
from gmodel.joint.normals import KNOTS
from gmodel.priors.base import Solution
from gmodel.priors.spline.family import Spline

LEAST_SLOPE = 0.02  # SDs per normal score; it spreads an atom just enough for θ to determine z
_KNOT_MASS = np.pad(normalised_exp(-(KNOTS[1:-1] ** 2) / 2), 1)


@dataclass(frozen=True)
class Margins:
    """A separate fit of each value."""

    solutions: list[Solution]
    traits: Traits

    @classmethod
    def of(cls, data: Standardised, weights: Array) -> "Margins":
        family, solutions = Spline(), []
        for kind, seen in zip(data.battery.kinds, data.battery.seen, strict=True):
            sample = family.prepare(Sample(kind, weights).where(seen))
            solutions.append(family.solve(sample, kind.grid))
        return cls(solutions, data.traits)

    def quantiles(self) -> Array:
        """Shape (d, knots), in standard units."""
        priors = enumerate(solution.prior for solution in self.solutions)
        return np.vstack([self._at_knots(j, g.domain, g.mass[None]) for j, g in priors])

    def drawn(self, count: int) -> Array:
        """Draws of their shapes. The means and SDs stay, as the draws of z already vary those."""
        levels, tables = even_levels(count, len(self.traits)), []
        for j, solution in enumerate(self.solutions):
            draws = solution.draws
            tables.append(self._at_knots(j, draws.domain, draws.mass[draws.pick(levels[:, j])]))
        drawn = np.stack(tables, axis=1)
        (mean, sd), (own_mean, own_sd) = _moments(self.quantiles()), _moments(drawn)
        return mean + (drawn - own_mean) * (sd / own_sd)

    def _at_knots(self, j: int, domain: Support, mass: Array) -> Array:
        split = len(domain.nodes)
        working = Densities(domain.nodes[None], mass[:, :split], domain.atoms, mass[:, split:])
        inner = (working.ppf(ndtr(KNOTS[None, 1:-1])) - self.traits.origin[j]) / self.traits.unit[j]
        slopes = np.maximum(np.diff(inner) / np.diff(KNOTS[1:-1]), LEAST_SLOPE)
        rises = np.pad(slopes, ((0, 0), (1, 1)), "edge") * np.diff(KNOTS)
        table = np.cumulative_sum(rises[:, 1:], axis=1, include_initial=True)
        table = np.hstack([-rises[:, :1], table])
        return table + ((np.pad(inner, ((0, 0), (1, 1))) - table) @ _KNOT_MASS)[:, None]


def _moments(quantiles: Array) -> tuple[Array, Array]:
    mean = (quantiles @ _KNOT_MASS)[..., None]
    return mean, np.sqrt((quantiles - mean) ** 2 @ _KNOT_MASS)[..., None]
