"""From options to a prior family, and from there to a fit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

import gmodel as gm
from gmodel.cli.cohort import Cohort
from gmodel.cli.reader import refuse_lookalikes
from gmodel.cli.settings import Settings
from gmodel.data.columns import MAX_GRID_POINTS
from gmodel.errors import InputError
from gmodel.model import behind
from gmodel.partitions.parts import Missing, Stream

if TYPE_CHECKING:
    from gmodel.facade import Fit
    from gmodel.priors.base import Family

_CHAINS = "chains", "effective_draws", "max_sweeps"
# With any of these options, no summary of the rows can stand in for them.
_NEED_ALL_ROWS = (
    *("sampling_weights", "clusters", "strata", "replicate_weights"),
    *("location", "scale", "groups", "bootstrap", "sample"),
)


def _spline(settings: Settings) -> "Family":
    bounded = "lower" in settings or "upper" in settings
    return gm.Spline(
        support=(settings["lower"], settings["upper"]) if bounded else None,
        **settings.keywords("penalty", "atom", "unimodal", "log_concave", "monotone"),
        **settings.keywords("symmetric_about", mean="fix_mean", variance="fix_variance"),
    )


def _efron(settings: Settings) -> "Family":
    return gm.Efron(**settings.keywords("c0", "atom", "information", df="spline_df"))


def _gaussian(settings: Settings) -> "Family":
    from gmodel.priors.gaussian.hyperpriors import HalfCauchy, InverseGamma

    if "hyperprior" not in settings:
        return gm.Gaussian(**settings.keywords("method"))
    hyperprior = settings["hyperprior"]
    if hyperprior == "half-cauchy":
        hyperprior = HalfCauchy(**settings.keywords(scale="hyper_scale"))
    elif hyperprior == "inverse-gamma":
        hyperprior = InverseGamma(**settings.keywords(shape="hyper_shape", scale="hyper_scale"))
    return gm.Gaussian(hyperprior=hyperprior)


def _dirichlet(settings: Settings) -> "Family":
    options = settings.keywords("concentration", "components", "progress", *_CHAINS)
    return gm.DirichletProcess(rng=settings.seed(), **options)


FAMILIES: dict[str, Callable[[Settings], "Family"]] = {
    "spline": _spline,
    "efron": _efron,
    "npmle": lambda settings: gm.NPMLE(),
    "gaussian": _gaussian,
    "dirichlet": _dirichlet,
}


@dataclass(frozen=True)
class FitOptions:
    """Everything that the options say about the fit.

    Attributes
    ----------
    options
        The keywords of `fit` that are not columns.
    refine
        What is done to the fit afterwards: sampling or the bootstrap.
    needs_all_rows
        What keeps a large table from being streamed, if anything.
    """

    cohort: Cohort
    options: dict[str, Any]
    refine: Callable[["Fit"], "Fit"] | None = None
    needs_all_rows: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, settings: Settings, cohort: Cohort) -> "FitOptions":
        stated = settings["prior"] or ("gaussian" if "hyperprior" in settings else "spline")
        options = {"prior": FAMILIES[stated](settings), "grid": _grid(settings)}
        options |= settings.keywords("precision_dependence")
        cohort = cohort.with_design(settings)
        if cohort.replicates:
            options |= settings.keywords("replicate_scale")
        for role, formula in settings.keywords("location", "scale").items():
            options[role] = formula if "(" in formula else formula.replace(",", " + ")
            cohort = cohort.with_covariates(cohort.named_in(options[role]))
        if "location" in options and "ridge" in settings:
            options["ridge"] = settings["ridge"]
        if "groups" in settings:
            cohort = cohort.with_groups(settings["groups"])
        needs = [settings.flag(name) for name in _NEED_ALL_ROWS if name in settings]
        if cohort.labelled and not settings["exact_labels"]:
            cohort.table.hold(needs[0])
            for column in cohort.labelled:
                refuse_lookalikes(cohort.table, column)
        kind: Any = cohort.reader.kind.func
        if not kind.can_stream():
            needs.append("A fit to item responses")
        return cls(cohort, options, _refinement(settings, stated), needs)

    def fit(self) -> tuple["Fit", Missing]:
        """In memory if the table is held there, and otherwise in passes over the file."""
        cohort, table = self.cohort, self.cohort.table
        if not table.in_memory:
            from gmodel.partitions.passes import fit_parts

            stream = Stream(cohort.reader.kind, cohort.parts, cohort.reader.columns)
            fitted, missing = fit_parts(stream, **self.options)
            return gm.Fit(fitted), missing
        part = cohort.part(table)
        if not (complete := part.complete()).any():
            raise cohort.nothing_usable(Missing.of(complete))
        weights = part.weights if cohort.weights else None
        with cohort.numbered(table):
            fit = gm.fit(part.data, weights=weights, **self.options, **cohort.keywords(table))
            fit = self.refine(fit) if self.refine else fit
        return fit, Missing.of(behind(fit).rows.complete)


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


def _refinement(settings: Settings, family: str) -> Callable[["Fit"], "Fit"] | None:
    if "bootstrap" in settings:
        settings.refuse_beside("--bootstrap", "sample")
        options = settings.keywords("replicates", "progress", kind="bootstrap")
        return partial(gm.Fit.bootstrap, rng=settings.seed(), **options)
    if family == "spline" and settings["sample"]:
        return partial(
            gm.Fit.sample, rng=settings.seed(), **settings.keywords("progress", *_CHAINS)
        )
    return None
