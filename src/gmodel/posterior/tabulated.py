"""Posteriors that were worked out elsewhere, as for one of several true values."""

import numpy as np

from gmodel.arrays import Array, normalised_exp, trapezoid_widths
from gmodel.data.base import Column, Data
from gmodel.distribution.densities import Densities, locate, pick
from gmodel.distribution.prior import Distribution
from gmodel.links import Link

# In units of each posterior's own scale: five nodes to the unit in the middle, and out to ±24.
STEP, CORE = 0.1, 2.0
NODES = CORE * np.sinh(STEP * np.arange(-32, 33))
WIDTHS = trapezoid_widths(NODES)


class Tabulated(Data):
    """Each row's posterior `log_density` at centre + scale · NODES, on the working scale.

    As data, a row has the likelihood that gives that posterior under `prior`, so everything that
    can be asked of persons can be asked of these. Any columns `mean` and `sd` are exact moments
    on the reporting scale, and `observed` is the unshrunken estimate.
    """

    centre = Column()
    scale = Column()
    log_density = Column()

    def __init__(self, prior: Distribution, **columns: Array) -> None:
        self.prior = prior
        super().__init__(columns)

    @property
    def link(self) -> Link:  # type: ignore[override]
        return self.prior.domain.link

    def densities(self, link: Link) -> Densities:
        mass = normalised_exp(self.log_density + np.log(WIDTHS))
        place = self.centre[:, None], self.scale[:, None]
        return Densities(NODES[None], mass, np.empty(0), mass[:, :0], link, *place)

    def log_likelihood(self, theta: Array) -> Array:
        u = (theta - self.centre[:, None]) / self.scale[:, None]
        cell, fraction = locate(NODES[None], u)
        left, right = pick(self.log_density, cell), pick(self.log_density, cell + 1)
        beyond = np.maximum(u**2 - NODES[-1] ** 2, 0) / 2  # a normal's tail
        prior = self.prior.domain.log_density(self.prior.mass[None], np.atleast_2d(theta))
        return left + fraction * (right - left) - beyond - prior

    def approximation(self) -> tuple[Array, Array]:
        return self.centre, self.scale

    def missing(self) -> Array:
        return np.zeros(len(self), bool)

    def observed(self) -> Array:
        return self.columns.get("observed", np.full(len(self), np.nan))
