"""The default prior."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Sample
from gmodel.distribution.draws import Draws
from gmodel.errors import InputError
from gmodel.priors.base import Family, Solution
from gmodel.priors.spline.average import average_fits
from gmodel.priors.spline.shape import Shape, is_number

MOST_PERSONS_UNCOMPRESSED = 500


@dataclass(frozen=True, repr=False)
class Spline(Shape, Family):
    """The default: log g is a cubic spline, with a roughness penalty chosen from the data.

    The options after `penalty` constrain G, on the reporting scale and in any combination. With
    any of them the fit is one spline and not an average, and has no atom that was not asked for.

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
            return average_fits(sample, grid, self.penalty)
        from gmodel.priors.spline.constrained import constrained_fit

        return constrained_fit(self, sample, grid, self.penalty)

    def conform(self, draws: Draws, sample: Sample, grid: Array | None) -> Draws:
        if not self.constrained:
            return draws
        from gmodel.priors.spline.constrained import conforming

        return conforming(self, sample, grid, self.penalty, draws)
