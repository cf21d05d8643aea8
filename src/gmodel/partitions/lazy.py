"""A fit to Dask columns, and posteriors that are computed partition by partition."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Data
from gmodel.data.columns import read_level
from gmodel.data.estimates import Estimates
from gmodel.errors import InputError, MissingValuesWarning
from gmodel.fitting import Fit, Origin
from gmodel.irt.items import Items
from gmodel.partitions.dask import Partitioned, Partitions
from gmodel.partitions.parts import Part
from gmodel.partitions.passes import can_merge, fit_parts
from gmodel.posterior.posterior import Posterior
from gmodel.scoring import score

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

Results = Callable[[Posterior], Mapping[str, Array]]
_IN_PASSES = ("prior", "grid", "precision_dependence", "rng")


def fit_partitioned(data: Any, se: Any, weights: Any, **options: Any) -> Fit:
    """`fit`, for Dask columns."""
    plain = not isinstance(data, Partitioned)
    if plain and se is None:
        raise InputError("Give the standard errors too, as in fit(estimate, se).")
    if not plain and se is not None:
        raise InputError("Partitioned data need no se. Pass a family as prior=.")
    if plain and isinstance(data, Data):
        raise InputError("These data are in memory, so their weights must be too. Compute them.")
    data = Partitioned(Estimates, data, se) if plain else data
    given = {name: value for name, value in options.items() if value is not None}
    refused = [f"{name}=" for name in given if name not in _IN_PASSES]
    if refused or not can_merge(data.kind.func):
        raise InputError(
            f"A fit with {refused[0] if refused else data.kind.func.__name__} needs every row at "
            "once. Call .compute() on the table, or on a sample of it, and fit that."
        )
    parts = Partitions(data, weights)
    fit, missing = fit_parts(parts, plain=plain, **given)
    if missing.lacking:
        where = f"from position {missing.first[0]:,} on"
        warnings.warn(missing.sentence(where), MissingValuesWarning, stacklevel=3)
    return PartitionedFit(**vars(fit), partitions=parts)


def posterior_partitioned(
    fit: Fit,
    data: Any,
    columns: tuple,
    named: Mapping[str, Any],
    weights: Any,
    plug_in: bool | None,
) -> "LazyPosterior":
    """`Fit.posterior`, for new persons in Dask columns."""
    recipe = fit.regression and fit.regression.recipe
    if recipe and (recipe.reads or recipe.levels):
        raise InputError(
            "This prior depends on covariates or groups, which cannot be Dask columns. Use "
            "table.map_partitions with a function that calls fit.posterior on one partition."
        )
    if not isinstance(data, Partitioned):
        given = () if data is None else (data, *columns)
        data = Partitioned(fit.kind, *given, **_settings(fit, len(given)) | dict(named))
        if varied := [name for name, value in data.kind.keywords.items() if value == "by row"]:
            raise InputError(f"The fitted rows each had their own {varied[0]}. Give it too.")
    elif columns or named:
        raise InputError("Partitioned data already hold every column. Pass them alone.")
    return LazyPosterior(Partitions(data, weights), _Scoring.under(fit, plug_in))


def score_partitioned(data: Any, prior: Any, weights: Any) -> "LazyPosterior":
    """`score`, for `Partitioned` data."""
    if not isinstance(data, Partitioned):
        raise InputError("Say what the columns are, as in Partitioned(Estimates, estimate, se).")
    known = partial(score, prior=getattr(prior, "prior", prior))
    return LazyPosterior(Partitions(data, weights), _Scoring(known))


class _Scoring(NamedTuple):
    """What a worker needs: how to make a posterior, and what was learnt about a kind of data."""

    posterior: Callable[..., Posterior]
    kind: type[Data] | None = None
    calibration: Any = None

    @classmethod
    def under(cls, fit: Fit, plug_in: bool | None) -> "_Scoring":
        kept = {name: v for name, v in vars(fit).items() if name in Fit.__dataclass_fields__}
        without_rows = replace(Fit(**kept), _origin=None)
        return cls(partial(without_rows.posterior, plug_in=plug_in), fit.kind, fit.calibration)

    def frame(self, results: Results, names: list[str], part: Part) -> "pd.DataFrame":
        import pandas as pd

        if type(part.data) is self.kind:
            part = part._replace(data=part.data.with_calibration(self.calibration))
        complete = part.complete()
        table = np.full((len(names), len(complete)), np.nan)
        if complete.any():
            found = results(self.posterior(part.data.take(complete)))
            table[:, complete] = [found[name] for name in names]
        return pd.DataFrame(table.T, index=part.data.index, columns=names)


@dataclass(frozen=True, eq=False, repr=False)
class PartitionedFit(Fit):
    """A fit whose rows stay in their partitions."""

    partitions: Partitions = field(kw_only=True)

    @property
    def origin(self) -> Origin:
        raise InputError(
            "This needs every row at once, and the fit was made from Dask partitions. Call "
            ".compute() on the table, or on a sample of it, and fit that."
        )

    def posterior(self, data: Any = None, *columns: Any, **named: Any) -> Any:
        """As `Fit.posterior`. For the fitted persons it is a `LazyPosterior`."""
        if data is None and set(named) <= {"plug_in"}:
            return LazyPosterior(self.partitions, _Scoring.under(self, named.get("plug_in")))
        return Fit.posterior(self, data, *columns, **named)


class LazyPosterior:
    """Each person's posterior, as Dask series and frames with the input's partitions and index.

    Nothing is computed until a result is. Results about the whole group, such as ranks, need
    every row at once: `compute()` gives the ordinary `Posterior`.
    """

    def __init__(self, partitions: Partitions, scoring: _Scoring) -> None:
        kind = partitions.kind.func
        if hasattr(kind, "digest") and kind is not scoring.kind:
            raise InputError(
                "This prior has not learnt the test behind these Scores, and each partition would "
                "learn its own. Fit the Scores themselves, or compute them first."
            )
        self._partitions, self._scoring = partitions, scoring

    def to_frame(self, level: float = 0.95) -> "dd.DataFrame":
        """Each person's mean, SD and central interval."""
        names = [f"posterior_{name}" for name in ("mean", "sd", "low", "high")]
        return self.map(methodcaller("columns", read_level(level)), names)

    def mean(self) -> "dd.Series":
        return self._series("mean")

    def std(self) -> "dd.Series":
        return self._series("std")

    def var(self) -> "dd.Series":
        return self._series("var")

    def median(self) -> "dd.Series":
        return self._series("median")

    def mode(self) -> "dd.Series":
        return self._series("mode")

    def shrinkage(self) -> "dd.Series":
        return self._series("shrinkage")

    def expect(self, function: Callable[[Array], Array]) -> "dd.Series":
        return self._series("expect", function)

    def pdf(self, x: float) -> "dd.Series":
        return self._series("pdf", _one_number(x))

    def cdf(self, x: float) -> "dd.Series":
        return self._series("cdf", _one_number(x))

    def sf(self, x: float) -> "dd.Series":
        return self._series("sf", _one_number(x))

    def ppf(self, q: float) -> "dd.Series":
        return self._series("ppf", _one_number(q))

    def interval(self, level: float = 0.95) -> tuple["dd.Series", "dd.Series"]:
        frame = self.to_frame(level)
        return frame["posterior_low"], frame["posterior_high"]

    def map(self, results: Results, names: list[str]) -> "dd.DataFrame":
        """The columns `names` of `results(posterior)`, which is called for each partition."""
        import pandas as pd

        meta = pd.DataFrame(columns=names, index=self._partitions.empty_index, dtype=float)
        return self._partitions.map(partial(self._scoring.frame, results, names), meta)

    def compute(self) -> Posterior:
        """Bring every row into this process."""
        data, weights = self._partitions.gathered()
        with warnings.catch_warnings(action="ignore", category=MissingValuesWarning):
            return self._scoring.posterior(data, weights=weights)

    def __getattr__(self, name: str) -> Any:
        hint = ": it needs every row at once, so call .compute() first" * hasattr(Posterior, name)
        raise AttributeError(f"A LazyPosterior has no {name!r}{hint}.")

    def __repr__(self) -> str:
        return f"LazyPosterior({self._partitions.count:,} partitions)"

    def _series(self, method: str, *arguments: Any) -> "dd.Series":
        return self.map(partial(_named, method, arguments), [method])[method]


def _named(method: str, arguments: tuple, posterior: Posterior) -> dict[str, Array]:
    return {method: getattr(posterior, method)(*arguments)}


def _settings(fit: Fit, n_given: int) -> dict[str, Any]:
    """The arguments of the fitted kind that follow the columns, as the fitted rows had them."""
    settings = {}
    for name in list(inspect.signature(fit.kind).parameters)[n_given:]:
        if name == "items":
            settings[name] = Items(fit.calibration[name])
        elif name in fit.calibration:
            settings[name] = fit.calibration[name]
    return settings


def _one_number(value: Any) -> float:
    if np.ndim(value):
        raise InputError("A lazy posterior takes one number for all persons. Call it for each.")
    return float(value)
