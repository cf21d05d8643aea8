"""Bases for log g."""

from functools import cache

import numpy as np

from gmodel.arrays import Array

CUBIC = 3


def natural_spline(x: Array, df: int) -> Array:
    """R's `ns(x, df)`, centred, with columns of length one.

    Efron's penalty depends on the basis and not just on its span, so this is that very basis:
    cubic B-splines with knots at quantiles, less the first, turned by a QR decomposition into the
    subspace with no curvature at the ends.
    """
    from scipy.interpolate import BSpline

    x = (x - x[0]) / (x[-1] - x[0])
    knots = np.pad(np.quantile(x, np.linspace(0, 1, df + 1)), CUBIC, mode="edge")
    splines = BSpline(knots, np.eye(df + CUBIC)[:, 1:], CUBIC)
    rotation, _ = np.linalg.qr(splines(np.array([0.0, 1.0]), nu=2).T, mode="complete")
    basis = splines(x) @ rotation[:, 2:]
    basis -= basis.mean(axis=0)
    return basis / np.linalg.norm(basis, axis=0)


def penalised_splines(axis: Array, size: int) -> Array:
    """The part of `size` cubic B-splines on `axis` that is not a line.

    The columns are scaled so that the squared length of their coefficients is the sum of squared
    second differences of the B-spline coefficients (Eilers and Marx 1996), normalised to ∫ (f'')².
    """
    step = (axis[-1] - axis[0]) / (size - CUBIC)
    distance = np.abs((axis - axis[0])[:, None] / step - np.arange(-1, size - 1))
    # On even knots they have a closed form, and importing SciPy's takes as long as ten fits.
    outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
    splines = (outer * outer**2 - 4 * inner * inner**2) / 6
    return splines @ _unit_roughness(size) * step**1.5


@cache
def _unit_roughness(size: int) -> Array:
    _, singular, directions = np.linalg.svd(np.diff(np.eye(size), n=2, axis=0), full_matrices=False)
    return (directions.T / singular)[:, ::-1]  # the smoothest first
