"""fit() and Fit: where data, a prior family and the results meet."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array
from gmodel.data.base import Data, Sample
from gmodel.data.columns import read_grid, read_weights
from gmodel.data.compression import informative
from gmodel.data.estimates import Estimates
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.ensemble.posterior import Posterior
from gmodel.errors import InputError
from gmodel.inference import functionals
from gmodel.priors.base import Family, Solution
from gmodel.priors.spline import Spline
from gmodel.scoring import complete_rows, known_prior, posterior_under
from gmodel.summary import summarise

if TYPE_CHECKING:
    import pandas as pd


def fit(
    data: Data | ArrayLike,
    se: ArrayLike | None = None,
    *,
    prior: Family | None = None,
    grid: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> "Fit":
    """Estimate G, the distribution of true values, from noisy observations of them.

    Parameters
    ----------
    data : array_like or Data
        The estimates, or any kind of data such as `Binomial(successes, trials)`.
    se : array_like or float
        The standard errors, when `data` are bare estimates.
    prior : Family, optional
        The family that G is chosen from. The default, `Spline()`, needs no tuning.
    grid : array_like, optional
        Values of θ that carry G and bound it. By default the grid follows the data.
    weights : array_like, optional
        Frequency weights: a weight of 3 is the same as three such rows.

    Examples
    --------
    >>> import gmodel as gm
    >>> schools = gm.datasets.eight_schools()
    >>> fit = gm.fit(schools["estimate"], schools["se"])
    >>> fit.posterior().to_frame().shape
    (8, 4)
    """
    rows = _as_data(data, se)
    family = Spline() if prior is None else prior
    if not isinstance(family, Family):
        raise InputError(
            "prior must be a family to fit, such as Spline() or Efron(df=5). "
            "To use a prior that you already have, call score(data, prior)."
        )
    points = _read_grid(grid, rows)
    counts = read_weights(weights, len(rows), rows.index)
    return _fit(rows, counts, complete_rows(rows, counts), family, points)


def _fit(rows: Data, counts: Array, complete: Array, family: Family, points: Array | None) -> "Fit":
    sample = informative(rows, counts)
    if not sample.weights.any():
        raise InputError(
            "There is no usable row: each one is missing, has weight 0 or says nothing (as with "
            "se=inf). Check that the right columns were given."
        )
    prepared = family.prepare(sample)
    census = Census(len(rows), float(counts[complete].sum()), int((~complete).sum()))
    origin = Origin(rows, counts, complete, family, points, prepared)
    solution = family.solve(prepared, points)
    return Fit(solution, type(rows), rows.learnt(), repr(family), census, rows.notes(), origin)


@dataclass(frozen=True)
class Census:
    """How many rows were given, how many persons the complete ones stand for, how many are not."""

    rows: int
    persons: float
    missing: int


@dataclass(frozen=True)
class Origin:
    """What a fit was made from. None of it is saved."""

    data: Data
    counts: Array
    complete: Array
    family: Family
    grid: Array | None
    #: The informative rows as the family saw them: compressed, if they were many.
    sample: Sample


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted G with its uncertainty. Print it for a summary."""

    solution: Solution
    kind: type[Data]
    learnt: Mapping[str, Any]
    method: str
    census: Census
    data_notes: tuple[str, ...] = ()
    _origin: Origin | None = None

    @property
    def prior(self) -> Distribution:
        """G, the estimated distribution of true values."""
        return self.solution.prior

    @property
    def draws(self) -> Draws:
        """Weighted draws of G that express its uncertainty."""
        return self.solution.draws

    @property
    def log_likelihood(self) -> float:
        """The marginal log-likelihood of the fitted rows under `prior`."""
        return self.solution.log_likelihood

    @property
    def details(self) -> Mapping[str, Any]:
        """Numbers particular to the prior family, such as the chosen penalty."""
        return MappingProxyType(dict(self.solution.details))

    @property
    def origin(self) -> Origin:
        """The rows and settings that were fitted."""
        if self._origin is None:
            raise InputError(
                "This needs the original rows, and a saved fit holds no person's data. To score "
                "persons, pass them: fit.posterior(estimate, se). Otherwise fit the data again."
            )
        return self._origin

    def posterior(
        self,
        data: Data | ArrayLike | None = None,
        *columns: ArrayLike,
        plug_in: bool | None = None,
        weights: ArrayLike | None = None,
        **named: ArrayLike,
    ) -> Posterior:
        """The posterior of each fitted person, or of new ones.

        Parameters
        ----------
        data, *columns : optional
            New persons: any kind of data, or the columns of the fitted kind, as in
            `fit.posterior(new_estimate, new_se)`.
        plug_in : bool, optional
            Whether to take G as known. By default the uncertainty in G is included, except under
            the classical families `Efron`, `NPMLE` and `Gaussian` without a hyperprior.
        weights : array_like, optional
            Frequency weights of the new persons, for results about the whole group.
        """
        if data is None and not named:
            rows, counts, complete = self.origin.data, self.origin.counts, self.origin.complete
        else:
            rows = self._new_rows(data, *columns, **named)
            counts = read_weights(weights, len(rows), rows.index)
            complete = complete_rows(rows, counts)
        return posterior_under(rows, self._draws_for(rows, plug_in), counts, complete)

    def refit(
        self,
        data: Data | None = None,
        *,
        counts: ArrayLike | None = None,
        family: Family | None = None,
    ) -> "Fit":
        """The same model fitted again, with whatever is given in place of the original.

        Parameters
        ----------
        data : Data, optional
            Other observations of the same rows, which keep their covariates and groups.
        counts : array_like, optional
            Other frequency weights. A row of weight 0 is left out, and still gets a posterior.
        family : Family, optional
        """
        origin = self.origin
        rows = origin.data if data is None else data
        if len(rows) != len(origin.data):
            raise InputError(f"refit needs the same {len(origin.data):,} rows. Call fit instead.")
        counts = origin.counts if counts is None else read_weights(counts, len(rows), rows.index)
        complete = origin.complete & ~rows.missing() & ~np.isnan(counts)
        counts = counts if complete.all() else np.where(complete, counts, np.nan)
        return _fit(rows, counts, complete, family or origin.family, origin.grid)

    infer = functionals.infer

    def table(self) -> "pd.DataFrame":
        """G at each grid point: theta, its mass g, the cumulative G, their SEs, and g's bias."""
        return functionals.table(self.solution)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write G and its uncertainty as JSON, for `load`. No person's data is written."""
        from gmodel.io.saved import save

        save(self, path)

    def __repr__(self) -> str:
        return summarise(self).text()

    def _repr_html_(self) -> str:
        return summarise(self).html()

    def _new_rows(self, data: Any, *columns: Any, **named: Any) -> Data:
        if isinstance(data, Data):
            if columns or named:
                raise InputError(
                    f"{type(data).__name__} already holds every column. Pass it alone."
                )
            return data.informed(self.learnt) if isinstance(data, self.kind) else data
        try:
            return self.kind.like(self.learnt, *([] if data is None else [data]), *columns, **named)
        except TypeError as error:
            name = self.kind.__name__
            raise InputError(
                f"Give the new persons as {name}(...), or all its columns: {error}"
            ) from None

    def _draws_for(self, rows: Data, plug_in: bool | None) -> Draws:
        domain = self.draws.domain
        foreign = rows.link is not domain.link or (rows.grid is not None and domain.nodes.size)
        if self.solution.plug_in if plug_in is None else plug_in:
            return known_prior(self.prior, rows)
        if foreign:
            moved = [known_prior(draw, rows) for draw in self.draws]
            return Draws(moved[0].domain, np.vstack([d.mass for d in moved]), self.draws.weights)
        return self.draws


def _as_data(data: Data | ArrayLike, se: ArrayLike | None) -> Data:
    if isinstance(data, Data):
        if se is not None:
            raise InputError(f"{type(data).__name__} needs no se. Pass a family as prior=.")
        return data
    if se is None:
        raise InputError("Give the standard errors too, as in fit(estimate, se).")
    return Estimates(data, se)


def _read_grid(grid: ArrayLike | None, data: Data) -> Array | None:
    if grid is None:
        return data.grid
    points, link = read_grid(grid), data.link
    low, high = (link.low, link.high) if data.grid is None else data.grid[[0, -1]]
    if points[0] < low or points[-1] > high:
        raise InputError(f"grid must lie from {low:g} to {high:g} for these data. Narrow it.")
    return points
