"""The columns and penalties of the two regressions, and the refusal of collinear ones."""

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Sample
from gmodel.errors import InputError, quoted
from gmodel.regression.linear import Design, Equation, Shrinkage
from gmodel.regression.precision import WAVES, Curve, measured
from gmodel.regression.spec import Predictors, RegressionSpec
from gmodel.regression.units import Units

# SDs of weak normal priors, for one SD of a column. They keep estimates finite where the data
# would not, as for a level in which every answer is right.
LOCATION_SD = 10.0  # in spreads of the observations; normal estimates need none
LOG_SCALE_SD = 1.0
# Typical sizes of pooled departures, whose actual size is learnt.
LOCATION_DEPARTURE = 2.0
LOG_SCALE_DEPARTURE = 0.5
COLLINEAR = 1e-10


def equations(
    sample: Sample, predictors: Predictors, spec: RegressionSpec, curve: Curve | None, spread: float
) -> tuple[tuple[Units, Equation], tuple[Units, Equation]]:
    """For the location and for the log scale."""
    (data, weights), encoder = sample, spec.encoder
    values = None if curve is None else measured(data, curve.measure)
    extra = np.empty((0, len(data))) if curve is None or values is None else curve.columns(values)

    def build(role: str, columns: Array, ridge: float, departure: float) -> tuple[Units, Equation]:
        formula = getattr(encoder, role)
        names = formula.names if formula else []
        both = np.vstack([columns, extra]) if len(extra) else columns
        units = Units.of(both, weights, names)
        design = units.design(both, predictors.group)
        ridges = np.append(0.0, np.full(len(both), ridge))
        shrinkages = {}
        if role == "location" and spec.ridge:
            shrinkages["ridge"] = _ridge(spec, units, len(names), departure)
        if role == "scale" or spec.tikhonov is not None or not spec.ridge:
            penalty = shrinkages["ridge"].matrix if shrinkages else None
            _refuse_collinear(design, weights, names, role, penalty)
        if curve is not None:
            is_wave = np.arange(len(ridges)) >= len(ridges) - WAVES
            shrinkages["waves"] = Shrinkage.estimated(np.diag(1.0 * is_wave), WAVES, departure)
            # The line may repeat a covariate, such as log(n).
            ridges[-WAVES - 1] = max(ridge, (LOCATION_SD * departure) ** -2)
        if len(encoder.levels) > 1:
            shrinkages["groups"] = Shrinkage.estimated(None, len(encoder.levels), departure)
        elif encoder.levels:
            shrinkages["groups"] = Shrinkage(None, 1, 1e-6 * departure**2)
        return units, Equation(design, len(encoder.levels), ridges, shrinkages)

    weak = 0.0 if data.is_normal else (LOCATION_SD * spread) ** -2
    return (
        build("location", predictors.location, weak, LOCATION_DEPARTURE * spread),
        build("scale", predictors.scale, LOG_SCALE_SD**-2, LOG_SCALE_DEPARTURE),
    )


def ridge_strength(equation: Equation, spec: RegressionSpec, units: Units) -> float | None:
    """λ in the penalty λ · β' T β / 2, where T is `tikhonov` or holds the columns' variances."""
    if not spec.ridge:
        return None
    assert spec.encoder.location is not None
    size = _penalty(spec, units, len(spec.encoder.location.names))[1]
    return 1 / (size * equation.shrinkages["ridge"].variance)


def _ridge(spec: RegressionSpec, units: Units, columns: int, departure: float) -> Shrinkage:
    penalty, size = _penalty(spec, units, columns)
    matrix = np.zeros((len(units.centre) + 1,) * 2)
    matrix[1 : columns + 1, 1 : columns + 1] = penalty / size
    rank = int(np.linalg.matrix_rank(penalty, hermitian=True))
    if spec.ridge is True:
        return Shrinkage.estimated(matrix, rank, departure)
    return Shrinkage(matrix, rank, 1 / (spec.ridge * size))


def _penalty(spec: RegressionSpec, units: Units, columns: int) -> tuple[Array, float]:
    """The penalty's matrix for standardised columns, and its mean diagonal."""
    if spec.tikhonov is None:
        return np.eye(columns), 1.0
    matrix = spec.tikhonov / np.outer(units.spread[:columns], units.spread[:columns])
    return matrix, float(np.trace(matrix)) / columns


def _refuse_collinear(
    design: Design, weights: Array, names: list[str], role: str, penalty: Array | None
) -> None:
    if not names:
        return
    remedy = ", or pass ridge=True" if role == "location" and penalty is None else ""
    if penalty is None and weights.sum() < len(names) + 3:
        raise InputError(
            f"{role} has {len(names) + 1} coefficients, too many for {weights.sum():g} "
            f"informative rows. Use fewer{remedy}."
        )
    own = slice(1, len(names) + 1)
    correlation = (design.columns[own] * (weights / weights.sum())) @ design.columns[own].T
    values, vectors = np.linalg.eigh(correlation + (0 if penalty is None else penalty[own, own]))
    if values[0] < COLLINEAR:
        involved = [name for name, v in zip(names, vectors[:, 0], strict=True) if abs(v) > 1e-4]
        raise InputError(
            f"The columns {quoted(involved)} of {role} are collinear: one follows from the rest, "
            f"so their coefficients cannot be told apart. Leave one out{remedy}."
        )
