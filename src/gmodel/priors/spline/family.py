"""The default prior."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Sample
from gmodel.distribution.draws import Draws
from gmodel.errors import InputError
from gmodel.grid.clusters import find_clusters
from gmodel.grid.nodes import UNBOUNDED, Bounds
from gmodel.priors.base import Family, Solution
from gmodel.priors.clustered import by_cluster
from gmodel.priors.spline.average import average
from gmodel.priors.spline.constrained import ShapeModel
from gmodel.priors.spline.shape import Shape, is_number

MOST_PERSONS_UNCOMPRESSED = 500  # compression leaves about so many rows
CONFLICT = 10.0  # a loss of log-likelihood that chance gives a few constraints once in a thousand


@dataclass(frozen=True, repr=False)
class Spline(Shape, Family):
    """The default: log g is a cubic spline, with a roughness penalty chosen from the data.

    The options after `penalty` constrain G, on the reporting scale and in any combination. With
    any but `support` the fit is one spline and not an average, since an average could break the
    constraint, and it has no atom that was not asked for.

    Parameters
    ----------
    penalty : float, optional
        Fixes the penalty's strength, and so fits one spline and nothing else.
    support : (low, high), optional
        Where G lies, with None for an open end.
    unimodal, log_concave : bool
        Whether the density has one peak, and whether its log is concave.
    monotone : {"increasing", "decreasing"}, optional
        The density's direction. It needs a bound at the end where the density is highest.
    symmetric_about : float, optional
        The centre of a symmetric G.
    mean, variance : float, optional
        Of the whole of G, with any atom.
    atom : float, optional
        A value that has a point mass, whose size is fitted. The density's shape is apart from it.

    Examples
    --------
    >>> import gmodel as gm
    >>> schools = gm.datasets.eight_schools()
    >>> fit = gm.fit(schools["estimate"], schools["se"], prior=gm.Spline(support=(0, None), mean=8))
    >>> round(fit.prior.mean(), 6), float(fit.prior.cdf(0))
    (8.0, 0.0)
    """

    penalty: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        penalty = self.penalty
        if penalty is not None and not (is_number(penalty) and 0 < penalty < np.inf):
            raise InputError(f"penalty is {penalty!r}. Give a number above 0, or leave it out.")

    def __repr__(self) -> str:
        return f"Spline({self._listed()})"

    @property
    def is_default(self) -> bool:
        return self.penalty is None and not self.constrained

    def with_penalty_times(self, factor: float, details: Mapping[str, Any]) -> Self | None:
        chosen = self.penalty or details.get("penalty")
        return replace(self, penalty=factor * chosen) if chosen else None

    def fits_exactly(self, sample: Sample) -> bool:
        # By persons and not by rows, so that weights give just what repeated rows give.
        return max(sample.weights.sum(), len(sample.data)) <= MOST_PERSONS_UNCOMPRESSED

    def solve(self, sample: Sample, grid: Array | None) -> Solution:
        if not self.constrained:
            return self._averaged(sample, grid)
        link = sample.data.link
        shape = self.within(link, grid)
        if self.has_shape:
            found = ShapeModel.of(shape, sample).solve(self.penalty)
        elif grid is None:
            found = self._averaged(sample, None, tuple(link.work(np.array(shape.limits))))
        else:
            found = self._averaged(sample, np.unique(np.clip(grid, *shape.limits)))
        if (loss := self._averaged(sample, grid).log_likelihood - found.log_likelihood) < CONFLICT:
            return found
        note = (
            "The data disagree with the constraints: without them the log-likelihood is higher by "
            f"{loss:,.0f}. Estimates and intervals take the constraints as true."
        )
        return replace(found, notes=(*found.notes, note))

    def conform(self, draws: Draws, sample: Sample, grid: Array | None) -> Draws:
        if not self.has_shape:
            return draws
        return ShapeModel.of(self.within(sample.data.link, grid), sample).nearest(
            draws, self.penalty
        )

    def _averaged(self, sample: Sample, grid: Array | None, bounds: Bounds = UNBOUNDED) -> Solution:
        return by_cluster(
            sample, find_clusters(sample, grid, bounds), partial(average, penalty=self.penalty)
        )
