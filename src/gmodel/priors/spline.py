"""The default prior."""

from dataclasses import dataclass

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Sample
from gmodel.errors import InputError
from gmodel.priors.averaging import average_fits
from gmodel.priors.base import Family, Solution

MOST_PERSONS_UNCOMPRESSED = 500


@dataclass(frozen=True)
class Spline(Family):
    """The default: log g is a cubic spline, with a roughness penalty chosen from the data.

    Parameters
    ----------
    penalty : float, optional
        Fixes the penalty's strength, and so fits one spline and nothing else.
    """

    penalty: float | None = None

    def __post_init__(self) -> None:
        if self.penalty is not None and not 0 < self.penalty < np.inf:
            raise InputError(f"penalty is {self.penalty}. Give a number above 0, or leave it out.")

    def fits_exactly(self, sample: Sample) -> bool:
        # By persons and not by rows, so that weights give just what repeated rows give.
        return max(sample.weights.sum(), len(sample.data)) <= MOST_PERSONS_UNCOMPRESSED

    def solve(self, sample: Sample, grid: Array | None) -> Solution:
        return average_fits(sample, grid, self.penalty)
