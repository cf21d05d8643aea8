"""Rubin's rules, for analyses that were repeated on each plausible value."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import stdtrit

from gmodel.arrays import TINY
from gmodel.data.columns import as_numbers, tail_of
from gmodel.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def pool(results: Iterable[Any], *, level: float = 0.95) -> "pd.DataFrame":
    """Combine one analysis per plausible value into one result, by Rubin's rules.

    The variance is the mean of the analyses' own, plus (1 + 1/m) times that between them. The
    degrees of freedom are Barnard and Rubin's (1999).

    Parameters
    ----------
    results
        Two or more statsmodels results, or pairs (estimate, se) of numbers, arrays or Series.
    level : float
        Of the intervals.

    Returns
    -------
    DataFrame
        A row per estimate, with `estimate`, `se`, `low`, `high`, `df`, and `between_share`, the
        share of the variance that is due to measurement error.

    Examples
    --------
    >>> import gmodel as gm
    >>> gm.pool([(1.0, 0.3), (1.2, 0.3), (1.4, 0.3)])[["estimate", "se"]].round(3)
       estimate     se
    0       1.2  0.379
    """
    import pandas as pd

    analyses = list(results)
    if (m := len(analyses)) < 2:
        raise InputError(f"Pooling needs two or more analyses, and there are {m}.")
    estimates, ses = zip(*map(_estimates_and_ses, analyses), strict=True)
    terms = estimates[0].index
    for number, pair in enumerate(zip(estimates, ses, strict=True)):
        if not all(part.index.equals(terms) for part in pair):
            raise InputError(
                f"Analysis {number} has other terms than the first. Fit one model to all."
            )
        if not np.isfinite(pair).all() or (pair[1] < 0).any():
            raise InputError(
                f"Analysis {number} has a missing estimate, or a bad SE. Fit it again."
            )
    mean, between = np.mean(estimates, axis=0), (1 + 1 / m) * np.var(estimates, axis=0, ddof=1)
    total = np.mean(np.square(ses), axis=0) + between
    share = between / (total + TINY)
    first, complete = analyses[0], 1e12
    if getattr(first, "use_t", False):  # with clustered errors, statsmodels counts the clusters
        complete = getattr(first, "df_resid_inference", first.df_resid)
    observed = (complete + 1) / (complete + 3) * complete * np.maximum(1 - share, 1e-9)
    df = 1 / (share**2 / (m - 1) + 1 / observed)
    se = np.sqrt(total)
    reach = -stdtrit(df, tail_of(level)) * se
    columns = {"estimate": mean, "se": se, "low": mean - reach, "high": mean + reach}
    return pd.DataFrame(columns | {"df": df, "between_share": share}, terms)


def _estimates_and_ses(result: Any) -> tuple["pd.Series", "pd.Series"]:
    import pandas as pd

    pair = (result.params, result.bse) if hasattr(result, "bse") else result
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError("Give each analysis as a statsmodels result, or as a pair (estimate, se).")
    estimate, se = (
        pd.Series(
            np.ravel(as_numbers(part, name)), part.index if isinstance(part, pd.Series) else None
        )
        for name, part in zip(("estimate", "se"), pair, strict=True)
    )
    return estimate, se
