"""Reading the arguments that every way of fitting shares."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Seed
from gmodel.data.base import Data
from gmodel.data.columns import read_grid, refuse_path
from gmodel.data.estimates import Estimates
from gmodel.errors import InputError
from gmodel.model import Model
from gmodel.priors.base import Family
from gmodel.priors.spline.family import Spline


def read_data(data: Data | ArrayLike, se: ArrayLike | None) -> Data:
    """A kind of data as it is, or bare columns as `Estimates`."""
    if isinstance(data, Data):
        if se is not None:
            raise InputError(f"{type(data).__name__} needs no se. Pass a family as prior=.")
        return data
    refuse_path(data, "estimate")
    if se is None:
        raise InputError("Give the standard errors too, as in fit(estimate, se).")
    return Estimates(data, se)


def read_model(
    data: Data,
    prior: Family | None = None,
    grid: ArrayLike | None = None,
    precision_dependence: bool | None = None,
    rng: Seed = None,
) -> Model:
    """The family, the grid and any dependence on precision, checked against the kind of data."""
    family: Any = Spline() if prior is None else prior
    if not isinstance(family, Family):
        raise InputError(
            "prior must be a family to fit, such as Spline() or Efron(df=5). "
            "To use a prior that you already have, call score(data, prior)."
        )
    points = None if grid is None else read_grid(grid)
    low, high = (data.link.low, data.link.high) if data.grid is None else data.grid[[0, -1]]
    if points is not None and (points[0] < low or points[-1] > high):
        raise InputError(f"grid must lie from {low:g} to {high:g} for these data. Narrow it.")
    family = family if rng is None else family.with_rng(rng)
    return Model(family, points, precision=_read_precision(precision_dependence, data))


def _read_precision(wanted: bool | None, data: Data) -> Any:
    if wanted is not None and not isinstance(wanted, bool | np.bool_):
        raise InputError(f"precision_dependence is {wanted!r}. Give True, False or None.")
    if not wanted:
        return None if wanted is None else False
    if data.stated_se() is None and data.size() is None:
        raise InputError(
            "precision_dependence needs an SE or a size that is fixed in advance, and "
            f'{type(data).__name__} has none. Use a covariate that is, as in location="~ log(n)".'
        )
    return "size" if data.stated_se() is None else "se"
