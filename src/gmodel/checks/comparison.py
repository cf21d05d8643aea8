"""Prior families side by side, judged on persons whom they were not fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from gmodel.arrays import Array, Seed
from gmodel.data.base import Sample
from gmodel.data.columns import as_numbers
from gmodel.data.compression import without_exact_rows
from gmodel.errors import GmodelError, InputError
from gmodel.model import Model
from gmodel.posterior.posterior import parts_of
from gmodel.priors.base import Family
from gmodel.priors.efron import Efron
from gmodel.priors.gaussian.family import Gaussian
from gmodel.priors.npmle.family import NPMLE
from gmodel.priors.spline.family import Spline
from gmodel.rows import Rows
from gmodel.scoring import posterior_of_new

if TYPE_CHECKING:
    import pandas as pd

MAX_PERSONS = 10**9 - 1  # the most that NumPy can deal into folds


def compare(
    model: Model,
    rows: Rows,
    priors: Sequence[Family] | Mapping[str, Family] | None,
    cuts: ArrayLike | None,
    folds: int,
    rng: Seed,
) -> "pd.DataFrame":
    """Cross-validate families. What the prior depends on is decided once, under the default."""
    import pandas as pd

    families = _named(priors)
    if not isinstance(folds, Integral) or folds < 2:
        raise InputError(f"folds is {folds!r}. Give a whole number of 2 or more.")
    given_cuts = None if cuts is None else _read_cuts(cuts)
    decided = model.estimate(rows)
    sample = without_exact_rows(_distinct(decided.rows.sample))
    held_out = _deal(sample.weights, folds, np.random.default_rng(rng))
    models = {name: replace(decided.model, family=family) for name, family in families.items()}
    fits = [each.estimate(_as_rows(sample)) for each in models.values()]

    scores = np.array([_held_out(sample, held_out, *named) for named in models.items()])
    persons = held_out[held_out > 0]
    totals = scores @ persons
    behind = scores - scores[totals.argmax()]
    scatter = (behind - (behind @ persons)[:, None] / persons.sum()) ** 2 @ persons
    low, high = _default_cuts(fits[0].prior.interval(0.9)) if given_cuts is None else given_cuts
    return pd.DataFrame(
        {
            "cv_log_likelihood": totals,
            "difference": totals - totals.max(),
            "difference_se": np.sqrt(scatter),
            "log_likelihood": [each.log_likelihood for each in fits],
            "mean": [each.prior.mean() for each in fits],
            "sd": [each.prior.std() for each in fits],
            "low_cut": low,
            "share_below": [each.prior.cdf(low) for each in fits],
            "high_cut": high,
            "share_above": [each.prior.sf(high) for each in fits],
        },
        index=pd.Index(list(families), name="prior"),
    )


def _named(priors: Sequence[Family] | Mapping[str, Family] | None) -> dict[str, Family]:
    if priors is None:
        return {type(f).__name__: f for f in (Spline(), Efron(), NPMLE(), Gaussian())}
    listed = list(priors.values()) if isinstance(priors, Mapping) else priors
    if not (isinstance(listed, Sequence) and listed and all(isinstance(f, Family) for f in listed)):
        raise InputError("priors must list families to fit, as in [Spline(), Efron(df=5)].")
    return dict(priors) if isinstance(priors, Mapping) else {repr(f): f for f in listed}


def _read_cuts(cuts: ArrayLike) -> Array:
    values = as_numbers(cuts, "cuts")
    if values.shape != (2,) or not values[0] <= values[1]:
        raise InputError(f"cuts is {cuts!r}. Give a low value and a high one, as in (-2, 2).")
    return values


def _default_cuts(interval: tuple[float, float]) -> Array:
    """The interval's ends, rounded to about a hundredth of its length."""
    length = interval[1] - interval[0]
    return np.round(interval, 2 - int(np.floor(np.log10(length)))) if length else np.array(interval)


def _distinct(sample: Sample) -> Sample:
    """Equal rows pooled and sorted, so that neither order nor weighting moves a fold."""
    table = np.column_stack([v.reshape(len(v), -1) for v in sample.data.columns.values()])
    rows = np.ascontiguousarray(table).view(np.dtype((np.void, table.itemsize * table.shape[1])))
    _, first, place = np.unique(rows[:, 0], return_index=True, return_inverse=True)
    pooled = Sample(sample.data.take(first), np.bincount(place, sample.weights))
    return pooled.take(np.lexsort(pooled.data.approximation()))


def _deal(weights: Array, folds: int, generator: np.random.Generator) -> Array:
    """Each row's weight in each fold, shape (folds, rows). A weight of 2.5 is dealt in thirds."""
    persons = np.ceil(weights * (1 - 1e-12))
    if not 2 <= persons.sum() <= MAX_PERSONS:
        raise InputError(
            f"Cross-validation needs from 2 to {MAX_PERSONS:,} persons with usable data, and has "
            f"{persons.sum():,.0f}. Check the rows and their weights."
        )
    left, dealt = persons.astype(np.int64), []
    for remaining in range(min(folds, left.sum()), 0, -1):
        dealt.append(generator.multivariate_hypergeometric(left, left.sum() // remaining))
        left -= dealt[-1]
    return np.array(dealt) * (weights / persons)


def _held_out(sample: Sample, held_out: Array, name: str, model: Model) -> Array:
    """Fold by fold, the log-likelihood of each row in it under the fit to the other folds."""
    scores = []
    for fold, weights in enumerate(held_out):
        rest = np.delete(held_out, fold, axis=0).sum(axis=0)
        try:
            trained = model.estimate(_as_rows(Sample(sample.data, rest).take(rest > 0)))
        except GmodelError as error:
            message = f"{name} cannot be fitted once a fold is left out. {error}"
            raise type(error)(message) from error
        persons, _ = parts_of(posterior_of_new(trained, sample.data.take(weights > 0)))
        scores.append(persons.log_marginal())
    return np.concatenate(scores)


def _as_rows(sample: Sample) -> Rows:
    return Rows(*sample, complete=np.ones(len(sample.data), bool))
