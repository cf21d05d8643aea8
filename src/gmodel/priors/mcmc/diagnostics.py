"""Whether Markov chains have mixed: effective sample size, R-hat and autocorrelation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gmodel.arrays import Array, frozen
from gmodel.errors import GmodelError, InputError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Chains:
    """A few numbers followed along each Markov chain, after its warm-up.

    The diagnostics are ArviZ's, rank-normalised and on split chains (Vehtari and others, 2021).

    Attributes
    ----------
    traces
        For each quantity, an array (chains, draws).
    thinning
        The number of sweeps from one draw to the next.
    """

    traces: Mapping[str, Array]
    thinning: int = 1

    def __post_init__(self) -> None:
        traces = {name: frozen(np.array(trace, float)) for name, trace in self.traces.items()}
        object.__setattr__(self, "traces", traces)

    @cached_property
    def ess(self) -> Mapping[str, float]:
        """Each quantity's effective sample size in the bulk, over all chains."""
        return self._for_each(arviz().ess)

    @cached_property
    def tail_ess(self) -> Mapping[str, float]:
        """The same for its 5th and 95th percentiles, whichever is lower."""
        return self._for_each(arviz().ess, method="tail", prob=(0.05, 0.95))

    @cached_property
    def rhat(self) -> Mapping[str, float]:
        """Each quantity's R-hat, which nears 1 as the chains come to agree."""
        return self._for_each(arviz().rhat)

    def autocorrelation(self, name: str, lags: int = 50) -> Array:
        """One quantity's autocorrelation at each lag from 0.

        Parameters
        ----------
        name : str
            One of `traces`.
        lags : int
            The longest lag.

        Returns
        -------
        ndarray
            Of shape (chains, lags + 1).
        """
        if name not in self.traces:
            raise InputError(f"No trace is named {name!r}. Choose from {list(self.traces)}.")
        return arviz().autocorr(self.traces[name])[:, : lags + 1]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each quantity: its posterior mean and sd, ess, tail_ess and rhat."""
        import pandas as pd

        columns = {"mean": self._for_each(np.mean), "sd": self._for_each(np.std)}
        columns |= {"ess": self.ess, "tail_ess": self.tail_ess, "rhat": self.rhat}
        return pd.DataFrame({name: dict(column) for name, column in columns.items()})

    def as_json(self) -> dict[str, Any]:
        """What `Solution.details` keeps under "chains"."""
        traces = {name: trace.tolist() for name, trace in self.traces.items()}
        return {"traces": traces, "thinning": self.thinning}

    def __repr__(self) -> str:
        count, draws = next(iter(self.traces.values())).shape
        table = self.to_frame().round({"ess": 0, "tail_ess": 0})
        return f"{count} chains of {draws:,} draws\n{table.to_string(float_format='{:.5g}'.format)}"

    def _for_each(self, statistic: Any, **options: Any) -> Mapping[str, float]:
        values = {name: float(statistic(trace, **options)) for name, trace in self.traces.items()}
        return values


def arviz() -> Any:
    """ArviZ's functions for plain arrays."""
    try:
        from arviz_stats.base import array_stats
    except ImportError as error:
        raise GmodelError(
            "Sampling needs arviz-stats, to check that the chains have mixed. "
            "Install it with: pip install 'gmodel[bayes]'"
        ) from error
    return array_stats
