"""The regression as others may see it: no named group or level gives one person's value back."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gmodel.arrays import Array
from gmodel.regression.estimation import SPENT_LEVERAGE, Estimation
from gmodel.regression.linear import Equation, Linear
from gmodel.regression.location_scale import LocationScale
from gmodel.regression.tilt import Tilt

VAGUE = 10.0  # in spreads: the SD of a coefficient that no row is left to tell


def without_lone_members(
    state: Estimation, fit: LocationScale, tilt: Tilt | None, alone: Array
) -> dict[str, Any]:
    """The fields that change without the persons who have a group or a term to themselves.

    `alone` marks the rows that stand for one person. Nothing changes if there are no such persons.
    """
    owners = {name: row for name, row in _sole_rows(state, fit) if alone[row]}
    lone = alone & (state.leverage() > SPENT_LEVERAGE)
    lone[list(owners.values())] = True
    if not lone.any():
        return {}
    counts, variance = state.counts * ~lone + 1e-12 * lone.all(), state.variance

    def refitted(old: Linear, equation: Equation, derivatives: Any, unit: float) -> Linear:
        floor = np.append(0, np.full(len(equation.ridge) - 1, (VAGUE * unit) ** -2))
        equation = replace(equation, ridge=np.maximum(equation.ridge, floor))
        score, information = derivatives
        # The others' errors stay as the design has them, if they are the larger.
        new = equation.step(old, counts * score * ~lone, counts * information)
        widening = np.sqrt(np.maximum(np.diag(old.covariance) / np.diag(new.covariance), 1))
        return replace(new, covariance=new.covariance * np.outer(widening, widening))

    of_location = state.location_derivatives(state.mean, variance)
    location, scale = state.location_equation, state.scale_equation
    fields: dict[str, Any] = {
        "lone": frozenset(owners),
        "location": refitted(fit.location, location, of_location, state.spread),
        "log_scale": refitted(fit.log_scale, scale, state.scale_derivatives(variance), 1.0),
        "location_units": fit.location_units.correlated_as(location.design.columns[1:], counts),
        "scale_units": fit.scale_units.correlated_as(scale.design.columns[1:], counts),
    }
    if tilt is not None:
        designs = tilt.designs(location.design, scale.design)
        fits = []
        for old, design in zip(tilt.fits, designs, strict=True):
            # The same tilts for the others, in the smallest coefficients that give them.
            size = len(old.coefficients)
            blank = Linear.constant(0.0, size, len(old.effects))
            new = blank.step(design, counts * old(design), counts, 1e-6 * np.eye(size), 1e-6)
            fits.append(replace(old, coefficients=new.coefficients, effects=new.effects))
        fields["tilt"] = replace(tilt, fits=tuple(fits))
    return fields


def _sole_rows(state: Estimation, fit: LocationScale) -> Iterator[tuple[tuple[str, str], int]]:
    """Each group or term that has a single row, with that row.

    Leverage alone would miss a term of the scale, and one that a ridge holds back.
    """
    encoder, group = fit.encoder, state.location_equation.design.group
    if group is not None:
        for row in np.flatnonzero(np.bincount(group)[group] == 1):
            yield ("group", encoder.levels[group[row]]), int(row)
    for part, formula, equation in (
        ("location", encoder.location, state.location_equation),
        ("log scale", encoder.scale, state.scale_equation),
    ):
        names = formula.names if formula else []
        for name, column in zip(names, equation.design.columns[1:], strict=False):
            # If all rows but one agree, so do two of the first three.
            if len(odd := np.flatnonzero(column != np.median(column[:3]))) == 1:
                yield (part, name), int(odd[0])
