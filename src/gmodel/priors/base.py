"""What every prior family provides."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from gmodel.arrays import TINY, Array, Seed
from gmodel.data.base import Sample
from gmodel.data.compression import coarsen, compress, without_exact_rows
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.grid.bayes import likelihood_matrix

MOST_ROWS_UNCOARSENED = 2_000  # past this, rows that the nodes cannot tell apart are merged


class _Deferrable:
    """A field that may be given as a function, which is called when it is first read."""

    def __get__(self, solution: "Solution | None", kind: type) -> Draws:
        if solution is None:
            raise AttributeError  # which tells the dataclass that there is no default
        draws = vars(solution)["draws"]
        draws = vars(solution)["draws"] = (draws() if callable(draws) else draws).compacted()
        return draws

    def __set__(self, solution: "Solution", draws: Draws | Callable[[], Draws]) -> None:
        vars(solution)["draws"] = draws


@dataclass(frozen=True)
class Solution:
    """A point estimate of G and its uncertainty. All of it is saved, so it holds no row's data.

    Attributes
    ----------
    draws
        Weighted draws of G, for `infer` and for the default posterior; or a function that makes
        them, if they are costly and often not needed.
    plug_in
        Whether the default posterior takes `prior` as known, as the classical methods do.
    notes
        Sentences about G for the summary.
    interval_notes
        Sentences that say where the draws come from, if not from the family's usual method.
    details
        Numbers particular to the family, as JSON values.
    table
        Columns of `Fit.table` that the family has its own formulas for.
    prior
        The estimate of G.
    log_likelihood
        The marginal log-likelihood of the rows under `prior`.
    """

    prior: Distribution
    draws: _Deferrable = _Deferrable()
    log_likelihood: float  # type: ignore[misc]
    plug_in: bool = False
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    table: Mapping[str, Array] = field(default_factory=dict)
    interval_notes: tuple[str, ...] = ()

    def with_draws(self, draws: Draws, note: str, **details: Any) -> "Solution":
        """The same estimate with another account of its uncertainty."""
        table = {name: column for name, column in self.table.items() if name == "theta"}
        details = {**self.details, **details}
        return replace(self, draws=draws, interval_notes=(note,), details=details, table=table)


class Family(ABC):
    """A family of priors. Subclasses are frozen dataclasses of their settings."""

    #: Up to this many rows are fitted exactly, without compression.
    exact_rows: ClassVar[int] = 10_000

    def prepare(self, sample: Sample) -> Sample:
        """The rows that `solve` is given."""
        return without_exact_rows(sample if self.fits_exactly(sample) else compress(sample))

    def fits_exactly(self, sample: Sample) -> bool:
        return len(sample.data) <= self.exact_rows

    @abstractmethod
    def solve(self, sample: Sample, grid: Array | None) -> Solution:
        """Fit G to prepared rows.

        Parameters
        ----------
        sample : Sample
            The rows, with their weights.
        grid : ndarray or None
            The user's grid on the reporting scale, or None for an automatic one.

        Returns
        -------
        Solution
            G, with its draws.
        """

    def solve_within_error(self, sample: Sample, grid: Array | None) -> Solution:
        """`solve`, with no more evidence than a likelihood that is only approximate can give."""
        if (worth := sample.worth()) == 1:
            return self.solve(sample, grid)
        found = self.solve(Sample(sample.data, worth * sample.weights), grid)
        notes = found.notes
        if worth < 0.8:
            persons = float(f"{worth * sample.weights.sum():.2g}")
            notes += (
                f"The likelihood is approximate, so G is given the detail and the certainty of "
                f"{persons:,.0f} persons.",
            )
        # Copied, as `replace` would make any draws that have been put off.
        found = copy.copy(found)
        vars(found).update(log_likelihood=found.log_likelihood / worth, notes=notes)
        return found

    # What a family may do besides

    @property
    def is_default(self) -> bool:
        """Whether the user chose nothing, so that the fit must look out for its own assumptions."""
        return False

    @property
    def constrained(self) -> bool:
        """Whether G must have a stated shape."""
        return False

    @property
    def is_anchored(self) -> bool:
        """Whether a constraint names a value of θ, so that no person's prior may be shifted."""
        return False

    @property
    def is_symmetric(self) -> bool:
        """Whether G must be symmetric, and so every person's prior too."""
        return False

    @property
    def normal_method(self) -> str | None:
        """ "ml" or "reml" if G is a normal that is taken as known, as in a textbook regression."""
        return None

    def with_rng(self, rng: Seed) -> Self:
        """The same family, drawing any random numbers from `rng`."""
        return self

    def with_penalty_times(self, factor: float, details: Mapping[str, Any]) -> Self | None:
        """The family with a multiple of the penalty that gave `details`; None if it has none."""
        return None

    def conform(self, draws: Draws, sample: Sample, grid: Array | None) -> Draws:
        """Draws of `solve` that have since been moved, brought back within any constraints."""
        return draws


@dataclass(frozen=True)
class Likelihood:
    """Weighted rows on a support: the log-likelihood is weights @ (offset + log(matrix @ mass))."""

    sample: Sample
    matrix: Array
    offset: Array

    @classmethod
    def of(cls, sample: Sample, domain: Support) -> "Likelihood":
        """The likelihood of the rows at each point that can carry G.

        Parameters
        ----------
        sample : Sample
            The rows, with their weights.
        domain : Support
            The `domain` of `choose_grid`.

        Returns
        -------
        Likelihood
            Call it with G's masses for their log-likelihood.
        """
        if domain.nodes.size and len(sample.data) > MOST_ROWS_UNCOARSENED:
            sample = coarsen(sample, domain.nodes)
        return cls(sample, *likelihood_matrix(sample.data, domain))

    @property
    def weights(self) -> Array:
        return self.sample.weights

    def __call__(self, mass: Array) -> float:
        return float(self.weights @ (self.offset + np.log(self.matrix @ mass + TINY)))


def bounded_persons(sample: Sample) -> float:
    """The persons whose likelihood dies away on both sides, unlike that of a perfect score."""
    if sample.data.bell_shaped:
        return float(sample.weights.sum())
    centre, scale = sample.data.approximation()
    with np.errstate(all="ignore"):  # a user's own likelihood need not expect such values
        logs = sample.data.log_likelihood(centre[:, None] + scale[:, None] * [0, -1e4, 1e4])
    # That far out, a likelihood that has not fallen a thousandfold never will.
    return float(sample.weights @ (logs[:, 1:].max(axis=1) < logs[:, 0] - np.log(1000)))
