"""`JointFit`: what users hold after `fit_joint`."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from gmodel.arrays import Seed
from gmodel.errors import InputError
from gmodel.inference.functionals import Inference
from gmodel.joint import added_value, arguments, summary
from gmodel.joint.model import JointFitted
from gmodel.joint.posterior import JointPosterior
from gmodel.joint.prior import JointDistribution
from gmodel.summary import Summary

if TYPE_CHECKING:
    import pandas as pd

    from gmodel.report.page import Report


@dataclass(frozen=True, eq=False, repr=False)
class JointFit:
    """The joint distribution of several true values, as `fit_joint` or `load` returns it."""

    _joint: JointFitted

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The names of the true values. Those of an array's columns are 0, 1, ..."""
        return self._joint.traits.names

    @property
    def prior(self) -> JointDistribution:
        """G, the estimated distribution of the true values."""
        return self._joint.prior

    @property
    def log_likelihood(self) -> float:
        """The marginal log-likelihood under `prior`."""
        return self._joint.log_likelihood

    @property
    def details(self) -> dict[str, Any]:
        """Under "shares", the weight that each candidate has in G."""
        return {"shares": {member.name: member.share for member in self._joint.members}}

    def posterior(
        self,
        data: Any = None,
        se: ArrayLike | None = None,
        *,
        cov: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        plug_in: bool = False,
    ) -> JointPosterior:
        """The posteriors of the fitted persons, or of new ones.

        Parameters
        ----------
        data, se, cov, weights : optional
            New persons, as for `fit_joint`. Named values may come in any order.
        plug_in : bool
            Takes `prior` as known. By default, SDs and intervals carry the uncertainty in G.

        Returns
        -------
        JointPosterior
            One for each row, in input order.
        """
        if data is not None:
            battery = arguments.as_fitted(arguments.read_battery(data, se, cov), self._joint)
            return JointPosterior(self._joint, arguments.read_rows(battery, weights), plug_in)
        if se is not None or cov is not None or weights is not None:
            raise InputError("se, cov and weights describe new persons. Give their data too.")
        return JointPosterior(self._joint, self._joint.rows, plug_in)

    def infer(
        self, functional: Callable[[JointDistribution], Any], level: float = 0.95
    ) -> Inference:
        """Any feature of G, with its standard error and interval.

        Parameters
        ----------
        functional : callable
            Takes a `JointDistribution`, and returns a number, an array, a Series or a dict of
            these, such as `lambda g: g.corr()` or `lambda g: g["algebra"].cdf(0)`.
        level : float
            The coverage of the interval.

        Returns
        -------
        Inference
            With `estimate`, `se`, `low` and `high`.
        """
        return summary.infer(self._joint, functional, level)

    def added_value(
        self, total: Mapping[Any, float] | None = None, *, level: float = 0.95
    ) -> pd.DataFrame:
        """Haberman's proportional reduction in mean squared error (PRMSE), for each true value.

        Parameters
        ----------
        total : dict, optional
            The weight of each value in the total score. By default it is their plain sum. For
            proportions, give the numbers of items.
        level : float
            The coverage of the intervals.

        Returns
        -------
        DataFrame
            Rows (value, measure), and columns `estimate`, `se`, `low` and `high`. The measures
            are the PRMSE of the `subscore` alone, which is its reliability; of the `total`; of the
            `augmented` subscore, which uses all the scores; and `added`, the first less the
            second. A subscore adds value if that is above 0.
        """
        return added_value.added_value(self._joint, total, level)

    def plot(self, figure: Any = None) -> Any:
        """Each value's G, and the contours of each pair's.

        Parameters
        ----------
        figure : Figure, optional
            Where to draw. By default, on a new one.

        Returns
        -------
        Figure
            The one that was drawn on.
        """
        from gmodel.plots.joint import pairs

        return pairs(self._joint, figure)

    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        title: str = "How do the true values go together?",
        source: str | None = None,
        noun: str = "persons",
        level: float = 0.95,
        persons: bool = False,
        labels: Sequence[object] | None = None,
        rng: Seed = 0,
    ) -> Report:
        """One self-contained web page: the answer in plain sentences, then tables and a picture.

        Parameters
        ----------
        path : path, optional
            Where to write it. The name ends in .html.
        title : str
            The page's heading.
        source : str, optional
            As for `Fit.report`.
        noun : str
            As for `Fit.report`.
        level : float
            As for `Fit.report`.
        persons : bool
            Whether to list persons' results. By default the page holds none.
        labels : sequence, optional
            Their names.
        rng : int or Generator
            For the random values from which the contours are drawn.

        Returns
        -------
        Report
            A notebook shows it, and `html` is its text.
        """
        from gmodel.report.joint import report

        return report(self._joint, path, title, source, noun, level, persons, labels, rng)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write G and its uncertainty as JSON, for `load`. The file holds no person's data.

        Parameters
        ----------
        path : path
            The file to write.
        """
        from gmodel.io.joint import save

        save(self._joint, path)

    def __repr__(self) -> str:
        return self._summary.text()

    def _repr_html_(self) -> str:
        return self._summary.html()

    @cached_property
    def _summary(self) -> Summary:
        return summary.summarise(self._joint)
