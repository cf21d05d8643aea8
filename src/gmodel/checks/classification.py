"""How often observed levels are the true ones, and how often two testings would agree.

With p_l(θ) the chance that a person at θ is observed in level l,

    accuracy = ∫ p_(level of θ)(θ) dG,    consistency = ∫ Σ_l p_l(θ)² dG.

The integrands are averaged over the persons' own tests or SEs, in thin slices of θ. Each draw of G
then weights the slices, so the intervals reflect whatever the fit's own intervals do.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from gmodel.arrays import Array, Seed
from gmodel.checks.levels import ROUNDING, level_names, on_scale, raw_scores
from gmodel.data.base import GOLDEN_FRACTION, Data, even_rows
from gmodel.data.binomial import Binomial
from gmodel.data.columns import read_level
from gmodel.distribution.densities import Densities
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.inference.functionals import spread
from gmodel.inference.groups import given
from gmodel.irt.items import Items
from gmodel.model import Fitted
from gmodel.posterior.selection import read_cuts
from gmodel.scoring import fitted_persons

if TYPE_CHECKING:
    import pandas as pd

MEASURES = ("accuracy", "consistency", "kappa", "false_positive", "false_negative")
SLICES = 100  # of equal mass, within which the draws of G hardly differ in shape
PERSONS = 5_000  # whose tests or SEs stand for all
# Imagined persons, if their chances are known and if they must be simulated. The second number
# gives a simulation error of about 0.1 points.
IMAGINED, SIMULATED = 10_000, 50_000
VARIANTS = 17  # odd, so that mirrored draws of G do not always meet the same one


class Cuts(NamedTuple):
    """The cuts as stated, and those for true values and for the data's scores on G's scale."""

    stated: Array
    true: Array
    observed: Array


@dataclass(frozen=True)
class Slices:
    """Imagined persons, each with a slice of θ and the chance of each level on two testings."""

    edges: Array
    true_levels: Array  # of each slice
    slice: Array
    first: Array  # (persons, levels)
    second: Array
    noise_error: float  # by what share the likelihood may misjudge the noise's variance

    @classmethod
    def of(cls, fit: Fitted, data: Data, rows: Array, draws: Draws, cuts: Cuts, rng: Seed) -> Self:
        """For the fit's `rows`, whose G has these `draws`. `data` gives the observed scores."""
        is_known = data.take(rows[:1]).chance_below(cuts.observed, np.zeros(1)) is not None
        count = IMAGINED if is_known else SIMULATED
        theta = draws.predictive.ppf((np.arange(count) + 0.5) / count)
        edges = np.union1d(theta[count // SLICES :: count // SLICES], cuts.true)
        theta = np.sort(np.concatenate([theta, edges, np.nextafter(edges[:1], -np.inf)]))
        slices = np.searchsorted(edges, theta, "right")
        tested = data.take(_rows_for(fit, rows, edges, slices))
        theta, generator = data.link.work(theta).clip(-1e100, 1e100), np.random.default_rng(rng)

        def chances() -> Array:
            below = tested.chance_below(cuts.observed, theta)
            if below is None:
                scores = tested.simulate(theta, generator).observed()
                below = scores[:, None] < cuts.observed - ROUNDING * np.abs(cuts.observed)
            return np.diff(1.0 * below, prepend=0, append=1)

        first = chances()
        true_levels = np.append(0, np.searchsorted(cuts.true, edges, "right"))
        error = tested.likelihood_error()
        second = first if is_known else chances()
        return cls(
            edges, true_levels, slices, first, second, 0 if error is None else np.median(error)
        )

    def pairs(self, weights: Array | None = None) -> Array:
        """The chance of each pair of levels in each slice, shape (slices, levels, levels)."""
        weights = np.ones(len(self.slice)) if weights is None else weights
        starts = np.flatnonzero(np.diff(self.slice, prepend=-1))
        products = (weights[:, None] * self.first)[:, :, None] * self.second[:, None]
        totals = np.add.reduceat(products + products.swapaxes(1, 2), starts)
        return totals / totals.sum(axis=(1, 2), keepdims=True)

    def variants(self) -> list[Array]:
        """Values of `pairs` that vary by the error of simulation, or by that of the likelihood."""
        if self.first is not self.second:
            halves = np.random.default_rng(0).random((VARIANTS, len(self.slice))) < 0.5
            return [self.pairs(half + 1e-9) for half in halves]
        if not self.noise_error:
            return [self.pairs()]
        z = ndtri(self.first.cumsum(axis=1)[:, :-1].clip(0, 1))
        factors = np.exp(self.noise_error * ndtri((np.arange(VARIANTS) + 0.5) / VARIANTS) / 2)
        chances = (np.diff(ndtr(z / factor), prepend=0, append=1) for factor in factors)
        return [replace(self, first=each, second=each).pairs() for each in chances]

    def tables(self, prior: Distribution, pairs: Array) -> tuple[Array, Array]:
        """The shares of persons by true and observed level, and by first and second testing."""
        mass = np.diff(prior.cdf(self.edges) - prior.pmf(self.edges), prepend=0, append=1)
        by_truth = (self.true_levels == np.arange(pairs.shape[1])[:, None]) * mass
        return by_truth @ pairs.sum(axis=2), np.tensordot(mass, pairs, 1)


def classification(
    fit: Fitted, cuts: ArrayLike, *, level: float = 0.95, **options: Any
) -> "pd.DataFrame":
    """Accuracy, consistency, kappa and the two errors, at each cut and overall."""
    import pandas as pd

    read_level(level)

    def summary(population: Fitted, slices: Slices, stated: Array) -> "pd.DataFrame":
        estimate = _measures(*slices.tables(population.prior, slices.pairs()))
        variants = slices.variants()
        values = [
            _measures(*slices.tables(draw, variants[number % len(variants)]))
            for number, draw in enumerate(population.draws)
        ]
        results = estimate, *spread(estimate, np.array(values), population.draws.weights, level)
        rows = [(cut, name) for cut in [*stated.tolist(), "overall"] for name in MEASURES]
        index = pd.MultiIndex.from_tuples(rows, names=["cut", "measure"])
        return pd.DataFrame(np.column_stack(results), index, ["estimate", "se", "low", "high"])

    return _by_population(summary, fit, cuts, **options)


def classification_table(
    fit: Fitted, cuts: ArrayLike, *, names: Sequence[str] | None = None, **options: Any
) -> "pd.DataFrame":
    """The share of all persons in each true level (rows) and observed level (columns)."""
    import pandas as pd

    def table(population: Fitted, slices: Slices, stated: Array) -> "pd.DataFrame":
        labels = level_names(names, stated)
        shares = slices.tables(population.prior, slices.pairs())[0]
        return pd.DataFrame(
            shares, pd.Index(labels, name="true"), pd.Index(labels, name="observed")
        )

    return _by_population(table, fit, cuts, **options)


def _by_population(
    describe: Callable[[Fitted, Slices, Array], "pd.DataFrame"],
    fit: Fitted,
    cuts: ArrayLike,
    scale: tuple[float, float] | Items | None = None,
    raw_cuts: ArrayLike | None = None,
    by_group: bool = False,
    rng: Seed = 0,
) -> "pd.DataFrame":
    import pandas as pd

    data, read = _read_cuts(fit, cuts, scale, raw_cuts)

    def described(population: Fitted, members: Array) -> "pd.DataFrame":
        slices = Slices.of(fit, data, np.flatnonzero(members), population.draws, read, rng)
        return describe(population, slices, read.stated)

    if not by_group:
        return described(fit, fit.rows.counted)
    group = None if fit.rows.predictors is None else fit.rows.predictors.group
    if group is None or fit.regression is None:
        raise InputError("This fit has no groups. Fit again with groups=.")
    parts = {
        name: described(given(fit, group=name), fit.rows.counted & (group == code))
        for code, name in enumerate(fit.regression.encoder.levels)
    }
    return pd.concat(parts, names=["group"])


def _measures(by_truth: Array, by_testing: Array) -> Array:
    """With the levels merged into two at each cut, and then as they are."""
    levels = len(by_truth)
    merges = [np.eye(2)[1 * (np.arange(levels) > cut)] for cut in range(levels - 1)]
    values = []
    for merge in [*merges, np.eye(levels)]:
        truth, testing = merge.T @ by_truth @ merge, merge.T @ by_testing @ merge
        agreement, by_chance = np.trace(testing), testing.sum(axis=0) @ testing.sum(axis=1)
        kappa = (agreement - by_chance) / (1 - by_chance) if by_chance < 1 - 1e-12 else 0.0
        values += [
            np.trace(truth),
            agreement,
            kappa,
            np.triu(truth, 1).sum(),
            np.tril(truth, -1).sum(),
        ]
    return np.array(values)


def _rows_for(fit: Fitted, rows: Array, edges: Array, slices: Array) -> Array:
    """For each imagined person, one of the `rows`, by its posterior chance of being in that slice.

    So a person gets a test, or an SE, such as those at that θ had.
    """
    rows = rows[np.argsort(fit.rows.data.take(rows).approximation()[1], kind="stable")]
    chosen, counts = np.unique(even_rows(fit.rows.weights[rows], PERSONS), return_counts=True)
    persons = fitted_persons(fit).take(np.cumsum(fit.rows.complete)[rows[chosen]] - 1)
    below = persons.exactly_at(Densities.cdf, np.nextafter(edges, -np.inf)[None])
    totals = np.cumsum(
        counts * (np.diff(below, axis=0, prepend=0, append=1).clip(0) + 1e-12), axis=1
    )
    # One search serves every slice, as slice k's running totals are put between k and k + 1.
    ladder = (np.arange(len(totals))[:, None] + totals / totals[:, -1:]).ravel()
    marks = slices + (0.5 + np.arange(len(slices)) * GOLDEN_FRACTION) % 1
    return rows[chosen][np.searchsorted(ladder, marks) % len(chosen)]


def _read_cuts(
    fit: Fitted, cuts: ArrayLike, scale: Any, raw_cuts: ArrayLike | None
) -> tuple[Data, Cuts]:
    """The data whose scores are classified, and the cuts."""
    stated, link, data = read_cuts(cuts), on_scale(fit.prior, scale).domain.link, fit.rows.data
    if ((stated <= link.low) | (stated >= link.high)).any():
        raise InputError(
            f"A cut is outside {link.low:g} to {link.high:g}, where the true values lie. Give the "
            "cuts on that scale, or say theirs, as in scale=(0, 20) for scores out of 20."
        )
    true = stated if scale is None else data.link.report(link.work(stated))
    summed = raw_scores(data) if raw_cuts is not None or isinstance(scale, Items) else None
    if raw_cuts is None and not (summed and isinstance(scale, Items) and summed.is_on(scale)):
        return data, Cuts(stated, true, true)

    raw = stated if raw_cuts is None else read_cuts(raw_cuts)
    if len(raw) != len(stated):
        raise InputError(f"There are {len(stated)} cuts. Give that many raw_cuts.")
    if summed:
        return summed, Cuts(stated, true, summed.cuts_at(raw))
    if isinstance(data, Binomial) and not np.ptp(trials := data.trials[fit.rows.counted]):
        return data, Cuts(stated, true, raw / trials[0])
    raise InputError(
        "raw_cuts need raw scores on one form that everybody took whole: SumScores, Responses with "
        "no answer missing, or Binomial with one number of trials."
    )
