"""Pearson correlations from many samples. G is smooth in Fisher's z, and reported in ρ."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln

from gmodel.arrays import Array
from gmodel.data.base import Column, Coordinates
from gmodel.data.columns import read_columns
from gmodel.data.reliability import BELOW_ONE, ReliabilityData
from gmodel.links import FISHER_Z, log_cosh

# The series below ends at a negligible term. Under 8 pairs it may be cut short, by 1e-5 at most.
NEGLIGIBLE, MOST_TERMS = 1e-9, 100


class Correlations(ReliabilityData):
    """Pearson correlations, such as validities or test-retest reliabilities.

    The likelihood is the exact density of r in a bivariate normal sample (Hotelling 1953). G is
    smooth in Fisher's z, and every result is reported as a correlation.

    Parameters
    ----------
    r : array_like
        Between -1 and 1.
    n : array_like or int
        The number of pairs, 4 or more. For a partial correlation, subtract the number of variables
        that were held fixed.

    Examples
    --------
    >>> import gmodel as gm
    >>> fit = gm.fit(gm.Correlations([0.62, 0.81, 0.74, 0.55, 0.70], [25, 40, 18, 60, 32]))
    >>> print(f"{fit.prior.median():.1f}")
    0.7
    """

    link = FISHER_Z

    r = Column()
    n = Column()

    def __init__(self, r: ArrayLike, n: ArrayLike) -> None:
        columns = read_columns(r=r, n=n)
        remedy = (
            "Divide percentages by 100, and give r rather than Fisher's z. For a value rounded to "
            "±1, give more digits or mark it as missing."
        )
        columns.refuse("r", np.abs(columns["r"]) >= 1, "is not between -1 and 1", remedy)
        remedy = "A correlation needs 4 or more pairs: correct the value, or mark it as missing."
        bad = (columns["n"] < 4) | np.isinf(columns["n"])
        columns.refuse("n", bad, "is below 4 or infinite", remedy)
        super().__init__(columns.arrays, columns.index)

    def log_likelihood(self, theta: Array) -> Array:
        """Hotelling's density, as one of z = atanh r."""
        r, n = self.r[:, None], self.n[:, None]
        z = np.arctanh(r)
        constant = np.log((n - 2) / np.pi / np.sqrt(2)) + betaln(n - 1, 0.5)
        kernel = (log_cosh(z) - log_cosh(theta)) / 2 - (n - 1.5) * log_cosh(z - theta)
        return constant + kernel + np.log(_gauss_series(n - 0.5, (1 + r * np.tanh(theta)) / 2))

    def approximation(self) -> tuple[Array, Array]:
        return np.arctanh(self.r), (self.n - 3) ** -0.5

    def observed(self) -> Array:
        return self.r

    def size(self) -> Array:
        return self.n

    def simulate(self, theta: Array, rng: np.random.Generator) -> Self:
        # Bartlett's decomposition of the Wishart matrix; sinh z is r / √(1 - r²).
        along = np.sinh(theta) * np.sqrt(rng.chisquare(self.n - 1)) + rng.standard_normal(len(self))
        return self._from(np.arcsinh(along / np.sqrt(rng.chisquare(self.n - 2))), self.n)

    def coordinates(self) -> Coordinates:
        # The exact likelihood's width, which unlike 1 / √(n - 3) is smooth down to 4 pairs.
        return Coordinates([np.arctanh(self.r), -np.log(self.n - 2) / 2])

    def at(self, coordinates: Coordinates) -> Self:
        z, log_width = coordinates.axes
        return self._from(z, 2 + np.maximum(np.exp(-2 * log_width), 1.1))

    def notes(self) -> tuple[str, ...]:
        return (
            "The noise in r is that of normal pairs. Outliers or heavy tails in the pairs add to "
            "it, and that excess would be read as a spread of true values.",
        )

    def _from(self, z: Array, n: Array) -> Self:
        return self.with_columns(r=np.clip(np.tanh(z), -BELOW_ONE, BELOW_ONE), n=n)


def _gauss_series(c: Array, x: Array) -> Array:
    """₂F₁(½, ½; c; x) for x from 0 to 1. SciPy's is slower, and overflows at a large c."""
    k = np.arange(MOST_TERMS)
    coefficients = np.cumprod((k + 0.5) ** 2 / ((k + 1) * (c + k)), axis=1)
    total = np.zeros(x.shape)
    for coefficient in coefficients.T[(coefficients > NEGLIGIBLE).any(axis=0)][::-1]:
        total += coefficient[:, None]
        total *= x
    return 1 + total
