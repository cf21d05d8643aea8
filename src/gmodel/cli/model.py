"""From options to a prior family, and from there to a fit."""

from typing import TYPE_CHECKING, Any

import numpy as np

import gmodel as gm
from gmodel.cli.cohort import Cohort
from gmodel.cli.options import FAMILIES
from gmodel.cli.settings import Settings
from gmodel.data.columns import MAX_GRID_POINTS
from gmodel.errors import InputError
from gmodel.model import behind
from gmodel.partitions.parts import Missing

if TYPE_CHECKING:
    from gmodel.facade import Fit
    from gmodel.priors.base import Family


def fit(settings: Settings, cohort: Cohort) -> tuple["Fit", Missing]:
    """In memory if the table is held there, and otherwise in passes over the file."""
    options = {"prior": _family(settings), "grid": _grid(settings), **settings.keywords("fit")}
    if not (table := cohort.table).in_memory:
        from gmodel.partitions.passes import fit_parts

        fitted, missing = fit_parts(cohort.stream, **options)
        return gm.Fit(fitted), missing
    part = cohort.part(table)
    if not (complete := part.complete()).any():
        raise cohort.nothing_usable(Missing.of(complete))
    weights = part.weights if cohort.weights else None
    with cohort.numbered(table):
        fit = gm.fit(part.data, weights=weights, **options, **cohort.keywords(table))
        if "bootstrap" in settings:
            fit = fit.bootstrap(**_random(settings, "bootstrap"))
        elif "sample" in settings:
            fit = fit.sample(**_random(settings, "sampler"))
    return fit, Missing.of(behind(fit).rows.complete)


def family_name(settings: Settings) -> str:
    return settings["prior"] or ("gaussian" if "hyperprior" in settings else "spline")


def _family(settings: Settings) -> "Family":
    options = settings.keywords("prior")
    if "lower" in settings or "upper" in settings:
        options["support"] = settings["lower"], settings["upper"]
    if settings["prior"] == "dirichlet":
        options |= _random(settings, "sampler")
    if settings["hyperprior"] in ("half-cauchy", "inverse-gamma"):
        from gmodel.priors.gaussian.hyperpriors import HalfCauchy, InverseGamma

        law = HalfCauchy if settings["hyperprior"] == "half-cauchy" else InverseGamma
        options["hyperprior"] = law(**settings.keywords("hyperprior"))
    return getattr(gm, FAMILIES[settings["prior"]])(**options)


def _random(settings: Settings, call: str) -> dict[str, Any]:
    """The keywords of long, random work."""
    return {"rng": settings.seed(), "progress": settings["progress"], **settings.keywords(call)}


def _grid(settings: Settings) -> Any:
    if settings["grid"] is None:
        return None
    low, high, points = settings["grid"]
    if not (-np.inf < low < high < np.inf and 2 <= points <= MAX_GRID_POINTS):
        raise InputError(
            f"--grid takes its lowest value, its highest, and from 2 to {MAX_GRID_POINTS:,} "
            "points, as in --grid -4 4 81."
        )
    return np.linspace(low, high, points)
