"""A fit to Dask columns, and posteriors that are computed partition by partition."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gmodel.arrays import Array
from gmodel.data.base import Data
from gmodel.data.columns import read_level
from gmodel.data.estimates import Estimates
from gmodel.errors import InputError, MissingValuesWarning
from gmodel.irt.items import Items
from gmodel.model import Fitted
from gmodel.partitions.dask import Partitioned, Partitions
from gmodel.partitions.parts import Part
from gmodel.partitions.passes import fit_parts
from gmodel.partitions.scoring import PartScorer
from gmodel.posterior.posterior import Posterior
from gmodel.rows import NO_USABLE_ROW

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

Results = Callable[[Posterior], Mapping[str, Array]]


def fit_partitioned(
    data: Any, se: Any, weights: Any, options: Mapping[str, Any], of_whole: Mapping[str, Any]
) -> tuple[Fitted, Partitions]:
    """`fit`, for Dask columns. The options `of_whole` would need every row at once."""
    plain = not isinstance(data, Partitioned)
    if plain and se is None:
        raise InputError("Give the standard errors too, as in fit(estimate, se).")
    if not plain and se is not None:
        raise InputError("Partitioned data need no se. Pass a family as prior=.")
    if plain and isinstance(data, Data):
        raise InputError("These data are in memory, so their weights must be too. Compute them.")
    data = Partitioned(Estimates, data, se) if plain else data
    refused = [f"{name}=" for name, value in of_whole.items() if value is not None]
    if refused or not data.kind.func.can_stream():
        raise InputError(
            f"A fit with {refused[0] if refused else data.kind.func.__name__} needs every row at "
            "once. Call .compute() on the table, or on a sample of it, and fit that."
        )
    parts = Partitions(data, weights)
    fitted, missing = fit_parts(parts, **options)
    if missing.lacking:
        where = f"from position {missing.first[0]:,} on"
        warnings.warn(missing.sentence(where), MissingValuesWarning, stacklevel=3)
    return fitted, parts


def new_partitions(
    fit: Fitted, data: Any, columns: tuple, named: Mapping[str, Any], weights: Any
) -> Partitions:
    """New persons in Dask columns, read as the fitted ones were."""
    if fit.regression is not None and not fit.regression.by_precision_alone:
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
    return Partitions(data, weights)


class LazyPosterior:
    """Each person's posterior, as Dask series and frames with the input's partitions and index.

    Nothing is computed until a result is, but for one pass over `Scores` or estimated SEs that no
    fit has calibrated. Results about the whole group, such as ranks, need every row at once:
    `compute()` gives the ordinary `Posterior`.
    """

    def __init__(self, partitions: Partitions, scorer: PartScorer) -> None:
        self._partitions, self._scorer = partitions, scorer

    @classmethod
    def under_fit(cls, partitions: Partitions, fit: Fitted, plug_in: bool | None) -> Self:
        return cls(partitions, PartScorer.under_fit(partitions, fit, plug_in))

    @classmethod
    def under_prior(cls, data: Any, prior: Any, weights: Any) -> Self:
        if not isinstance(data, Partitioned):
            raise InputError(
                "Say what the columns are, as in Partitioned(Estimates, estimate, se)."
            )
        partitions = Partitions(data, weights)
        return cls(partitions, PartScorer.under_prior(partitions, prior))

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
        return self._partitions.map(partial(_frame, self._scorer, results, names), meta)

    def compute(self) -> Posterior:
        """Bring every row into this process."""
        if (posterior := self._scorer.posterior(self._partitions.gathered())) is None:
            raise InputError(NO_USABLE_ROW)
        return posterior

    def __getattr__(self, name: str) -> Any:
        hint = ": it needs every row at once, so call .compute() first" * hasattr(Posterior, name)
        raise AttributeError(f"A LazyPosterior has no {name!r}{hint}.")

    def __repr__(self) -> str:
        return f"LazyPosterior({self._partitions.count:,} partitions)"

    def _series(self, method: str, *arguments: Any) -> "dd.Series":
        return self.map(partial(_named, method, arguments), [method])[method]


def _frame(scorer: PartScorer, results: Results, names: list[str], part: Part) -> "pd.DataFrame":
    import pandas as pd

    table = np.full((len(names), len(part.data)), np.nan)
    if (posterior := scorer.posterior(part)) is not None:
        found = results(posterior)
        table[:] = [found[name] for name in names]
    return pd.DataFrame(table.T, index=part.data.index, columns=names)


def _named(method: str, arguments: tuple, posterior: Posterior) -> dict[str, Array]:
    return {method: getattr(posterior, method)(*arguments)}


def _settings(fit: Fitted, n_given: int) -> dict[str, Any]:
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
