"""Reading users' arguments as a battery and its weights."""

import warnings
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from gmodel.arrays import TINY, Array, chunks
from gmodel.data.base import Data, Sample
from gmodel.data.columns import (
    as_numbers,
    name_rows,
    read_weights,
    refuse_path,
    shared_index,
)
from gmodel.data.dependence import dependence_on_se, tested_persons
from gmodel.data.estimates import Estimates
from gmodel.errors import InputError, MissingValuesWarning
from gmodel.joint.battery import Battery
from gmodel.joint.model import JointFitted, JointRows
from gmodel.priors.gaussian.family import Gaussian
from gmodel.priors.spline.family import Spline
from gmodel.survey.design import read_design

MOST_VALUES = 10  # a mixture's coefficients grow as d², and the time of a step as d⁴
FEWEST_PERSONS = 3  # two always lie on a line
QUESTION = """\
For {name!r}: {finding}, and the data cannot tell why.
If each SE was computed from the same observations as its estimate, give those, as in
  fit_joint({{"reading": Scores(estimate, se, kind="wle"), "fluency": Binomial(right, tried)}})
  or --kind wle (or ml).
To take the SEs as known and the noise as normal, with one prior for all rows:
  precision_dependence=False   --no-precision-dependence"""


def read_battery(data: Any, se: Any, cov: Any) -> Battery:
    """From a kind of data for each name, or from a table of estimates with SEs or covariances."""
    if isinstance(data, list | tuple) and any(isinstance(kind, Data) for kind in data):
        data = dict(enumerate(data))
    if isinstance(data, Mapping) and any(isinstance(kind, Data) for kind in data.values()):
        if se is not None or cov is not None:
            raise InputError("Each kind of data holds its own errors. Leave out se and cov.")
        return _of_kinds(data)
    if isinstance(data, Data):
        raise InputError(
            f"{type(data).__name__} has one true value per person. Use fit(), or give a kind of "
            'data for each value, as in fit_joint({"algebra": ..., "geometry": ...}).'
        )
    if (se is None) == (cov is None):
        raise InputError(
            "Give the errors once: fit_joint(estimates, ses), or fit_joint(estimates, cov=...)."
        )
    estimates = _columns(data, "estimates")
    _refuse_count(len(estimates))
    shape = len(next(iter(estimates.values()))), len(estimates)
    index, shared = shared_index({"estimates": data, "se": se}), None
    if cov is None:
        errors = _standard_errors(se, list(estimates), shape)
    else:
        errors, shared = _covariances(cov, estimates, shape, index)
    kinds = {}
    for (name, column), error in zip(estimates.items(), errors, strict=True):
        with _about(name):
            kinds[name] = Estimates(column, error)
    return replace(_of_kinds(kinds), error_correlations=shared)


def read_rows(battery: Battery, weights: Any, sampling_weights: Any = None) -> JointRows:
    """The persons with their weights. Those who have no value at all are named in one warning."""
    counts = read_weights(weights, len(battery), battery.index)
    labelled = Estimates(np.zeros(len(battery)), 1)
    labelled.index = battery.index
    design = read_design(labelled, counts, sampling_weights)
    each = np.ones(len(battery)) if design is None else design.each
    absent = np.logical_and.reduce([data.missing() for data in battery.kinds])
    absent |= np.isnan(counts * each)
    if absent.all():
        raise InputError(
            "There is no usable row: each one lacks every value, or its weight. "
            "Check that the right columns were given."
        )
    if absent.any():
        where = name_rows(np.flatnonzero(absent), battery.index)
        warnings.warn(
            f"{absent.sum():,} of {len(battery):,} rows lack every value, or a weight ({where}). "
            "Such rows keep their place, with missing results.",
            MissingValuesWarning,
            stacklevel=3,
        )
    return JointRows(battery.calibrated(counts), counts, each, ~absent)


def refuse_too_few(rows: JointRows) -> None:
    counts = np.where(rows.weights > 0, rows.counts, 0)
    for name, seen in zip(rows.battery.names, rows.battery.seen, strict=True):
        if (persons := max(seen @ counts, np.count_nonzero(seen * counts))) < FEWEST_PERSONS:
            raise InputError(
                f"{name!r} has data on {persons:g} persons, and a joint fit needs at least "
                f"{FEWEST_PERSONS}. Check that column, or leave it out."
            )


def is_flexible(prior: Any) -> bool:
    if prior is None or (isinstance(prior, Spline) and prior.is_default):
        return True
    if isinstance(prior, Gaussian) and prior == Gaussian():
        return False
    raise InputError(
        f"prior is {prior!r}, which has no form for several true values. Leave it out for a "
        "flexible G, or give Gaussian() with no options."
    )


def notes_on_data(rows: JointRows, flexible: bool, dependence: bool | None) -> tuple[str, ...]:
    """As for one value, the default stops if it matters why the SEs follow the estimates."""
    if dependence not in (None, False):
        raise InputError(
            "A joint prior cannot depend on the SEs. Give precision_dependence=False to take them "
            "as known, or fit each value on its own with fit()."
        )
    battery, notes = rows.battery, []
    for name, data, seen in zip(battery.names, battery.kinds, battery.seen, strict=True):
        notes += [f"{name}: {note}" for note in data.notes()]
        if lacking := np.count_nonzero(data.missing() & rows.complete):
            notes.append(f"{name}: missing in {lacking:,} rows, and inferred from their others.")
        if dependence is None and data.has_stated_ses:
            found = dependence_on_se(tested_persons(Sample(data, rows.weights * seen)))
            if found.matters and flexible:
                raise InputError(QUESTION.format(name=name, finding=found.finding))
            if found.matters:
                notes.append(f"{name}: the SEs are related to the estimates, but taken as known.")
    return tuple(notes)


def as_fitted(battery: Battery, fit: JointFitted) -> Battery:
    """New persons' values in the fitted order, and read by the fitted calibrations."""
    names = fit.traits.names
    unnamed = battery.names == tuple(range(len(names)))
    if set(battery.names) != set(names) and not unnamed:
        raise InputError(
            f"The fit has the values {list(names)}, and these data have {list(battery.names)}. "
            "Give the same ones, with NaN for any that the new persons lack."
        )
    order = [battery.names.index(n) if n in battery.names else j for j, n in enumerate(names)]
    kinds = []
    for j, data in enumerate(battery.kinds[place] for place in order):
        if isinstance(data, fit.kinds[j]):  # first, since a calibration can set the link
            data = data.with_calibration(fit.calibrations[j])
        if data.link is not fit.traits.links[j]:
            raise InputError(
                f"{names[j]!r} was fitted as {fit.kinds[j].__name__}, and {type(data).__name__} is "
                "on another scale. Give the kind of data that was fitted."
            )
        kinds.append(data)
    shared = battery.error_correlations
    shared = None if shared is None else shared[np.ix_(order, order)]
    if shared is not None and any(m.normals.quantiles is not None for m in fit.members):
        raise InputError(
            "This G was fitted to independent errors, and its copula cannot score correlated "
            "ones. Give these persons' ses, or fit again with cov=."
        )
    return Battery(names, tuple(kinds), shared, battery.index)


@contextmanager
def _about(name: Hashable) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"For {name!r}: {error}") from None


def _refuse_count(count: int) -> None:
    if count < 2:
        raise InputError("A joint fit needs two or more values per person. For one, use fit().")
    if count > MOST_VALUES:
        raise InputError(
            f"There are {count:,} values per person, and the limit is {MOST_VALUES}. Fit related "
            "ones in smaller sets. If the persons are in the columns, transpose the table."
        )


def _of_kinds(kinds: Mapping[Any, Any]) -> Battery:
    _refuse_count(len(kinds))
    for name, data in kinds.items():
        if not isinstance(data, Data):
            raise InputError(
                f"{name!r} is a {type(data).__name__}. Give a kind of data for every value, such "
                "as Estimates(estimate, se)."
            )
    if len({len(data) for data in kinds.values()}) > 1:
        listed = ", ".join(f"{name!r} has {len(data):,}" for name, data in kinds.items())
        raise InputError(
            f"The values differ in length: {listed} rows. Give every value a row for each person, "
            "with NaN where it is missing."
        )
    indexes = {repr(name): data.index for name, data in kinds.items() if data.index is not None}
    index = shared_index({name: own.to_series() for name, own in indexes.items()})
    names = tuple(int(name) if isinstance(name, Integral) else name for name in kinds)
    return Battery(names, tuple(kinds.values()), None, index)


def _columns(table: Any, role: str) -> dict[Hashable, Any]:
    refuse_path(table, role)
    if isinstance(table, Mapping):
        return {name: np.atleast_1d(v) if np.isscalar(v) else v for name, v in table.items()}
    if hasattr(table, "columns"):
        if len(set(table.columns)) < len(table.columns):
            raise InputError(f"Two columns of {role} have the same name. Rename one.")
        return {name: table[name] for name in table.columns}
    array = as_numbers(table, role)
    if array.ndim != 2:
        raise InputError(
            f"{role} has shape {array.shape}. Give a row for each person and a column for each "
            "true value."
        )
    return dict(enumerate(array.T))


def _standard_errors(se: Any, names: list[Hashable], shape: tuple[int, int]) -> list[Any]:
    """Columns are matched by name if they have the estimates' names, and otherwise by position."""
    if isinstance(se, Mapping) or hasattr(se, "columns"):
        columns = dict(se) if isinstance(se, Mapping) else _columns(se, "se")
        if set(columns) == set(names):
            return [columns[name] for name in names]
        if len(columns) == len(names):
            return list(columns.values())
        raise InputError(f"se has {len(columns)} columns for {len(names)} values. Give one each.")
    array = as_numbers(se, "se")
    if array.shape not in ((), shape[1:], shape):
        raise InputError(
            f"se has shape {array.shape}, and the estimates {shape}. Give an SE for each estimate, "
            "one for each column, or one for all."
        )
    return list(np.broadcast_to(array, shape).T)


def _covariances(
    cov: Any, estimates: dict[Hashable, Any], shape: tuple[int, int], index: Any
) -> tuple[list[Array], Array | None]:
    """The SEs, and the errors' correlations unless all are 0."""
    (n, d), names = shape, list(estimates)
    if hasattr(cov, "loc") and set(cov.index) == set(getattr(cov, "columns", ())) == set(names):
        cov = cov.loc[names, names]
    array = as_numbers(cov, "cov")
    if array.shape not in ((d, d), (n, d, d)):
        raise InputError(
            f"cov has shape {array.shape}. Give a {d} by {d} matrix for each of the {n:,} persons, "
            "or one for all."
        )
    array = np.broadcast_to(array, (n, d, d))
    variances = np.diagonal(array, axis1=1, axis2=2)

    def refuse(bad: Any, problem: str, remedy: str) -> None:
        if bad.any():
            raise InputError(f"cov {problem} in {name_rows(np.flatnonzero(bad), index)}. {remedy}")

    refuse((variances < 0).any(axis=1), "has a negative variance", "Correct it, or give NaN.")
    seen = np.isfinite(variances)
    for j, (name, column) in enumerate(estimates.items()):
        seen[:, j] &= ~np.isnan(as_numbers(column, repr(name), index))
    se, pairs = np.sqrt(variances), seen[:, :, None] & seen[:, None] & ~np.eye(d, dtype=bool)
    with np.errstate(invalid="ignore", over="ignore"):
        shared = np.where(pairs, array / (se[:, :, None] * se[:, None] + TINY), 0.0)
    remedy = "Give 0 for errors that are independent."
    refuse(~np.isfinite(shared).all(axis=(1, 2)), "lacks a covariance", remedy)
    uneven = np.abs(shared - shared.mT).max(axis=(1, 2), initial=0) > 1e-6
    refuse(uneven, "is not symmetric", "Fill in both triangles.")
    least = [np.linalg.eigvalsh(shared[rows])[:, 0] + 1 for rows in chunks(n, 2**14)]
    remedy = "Check that it holds covariances, with the squared SEs on the diagonal."
    refuse(np.concatenate([[], *least]) < -1e-6, "is not a possible covariance matrix", remedy)
    return list(se.T), shared.transpose(1, 2, 0) if shared.any() else None
