"""`estimate` is the whole method for several true values, and `JointFitted` its result."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, gammaincinv

from gmodel.arrays import Array, as_percent, chunks
from gmodel.data.base import Data, Sample
from gmodel.distribution.draws import even_levels
from gmodel.errors import InputError
from gmodel.joint import candidates
from gmodel.joint.ascent import Ascent, ascend
from gmodel.joint.battery import BLOCK, Battery, Standardised, Traits
from gmodel.joint.copula import Margins
from gmodel.joint.normals import Normals, chances_of, correlations
from gmodel.joint.phases import FittedRows
from gmodel.joint.prior import JointDistribution, JointDraws
from gmodel.joint.propagation import Propagation
from gmodel.joint.screening import outliers, outlying_normal, rough_normal
from gmodel.joint.uncertainty import DRAWS, draw
from gmodel.model import SAVED
from gmodel.rows import RowCounts
from gmodel.solver.mixture import Table, maximise
from gmodel.threads import one_blas_thread

# Gains in log-likelihood at which a fit stops. The normal's leaves it within 0.05 SE of its peak.
NORMAL_TOLERANCE, MIXTURE_TOLERANCE = 1e-3, 0.1
NORMAL_ODDS = 7.0  # nats that the stack must gain on the normal to get half of the weight
LEAST_SHARE = 0.01  # a candidate with less costs time and changes no score
# Persons for each of the normal's coefficients. With fewer, leverages are too large for the
# formula that leaves one out, and the candidates cannot be compared.
FEWEST_FOR_SHAPE = 6
MANY_CLASSES, MOST_CLASSES, PERSONS_FOR_MOST = 5, 8, 10_000  # eight did no better at 2,000 persons
MARGIN_COST = 2.0  # nats; a margin's shape has about two effective coefficients (Akaike's charge)


@dataclass(frozen=True, eq=False)
class JointRows:
    """The persons. `weights` are their `counts` times `each` one's sampling weight, or else 0."""

    battery: Battery
    counts: Array
    each: Array
    complete: Array

    @cached_property
    def weights(self) -> Array:
        return np.where(self.complete, self.counts * self.each, 0.0)


@dataclass(frozen=True, eq=False)
class Member:
    """A fitted candidate with its share of G. Its draws are made when they are first needed."""

    name: str
    share: float
    normals: Normals
    make_draws: Callable[[], list[Normals]]

    @cached_property
    def draws(self) -> list[Normals]:
        return self.make_draws()


class Outlying(NamedTuple):
    """The part of G that holds the outliers, and how many persons it rests on."""

    share: float
    normals: Normals
    persons: float


@dataclass(frozen=True, eq=False)
class JointFitted:
    """What a joint fit found. All but `source` is saved. `size` is the effective sample size."""

    traits: Traits
    members: tuple[Member, ...]
    outlying: Outlying | None
    kinds: tuple[type[Data], ...]
    calibrations: tuple[Mapping[str, Any], ...]
    method: str
    log_likelihood: float
    size: float
    row_counts: RowCounts
    notes: tuple[str, ...]
    source: JointRows | None = None

    @property
    def rows(self) -> JointRows:
        if self.source is None:
            raise InputError(SAVED)
        return self.source

    @cached_property
    def bulk(self) -> JointDistribution:
        """G without any outliers."""
        return JointDistribution(self.traits, tuple((m.share, m.normals) for m in self.members))

    @cached_property
    def prior(self) -> JointDistribution:
        far = self.outlying
        return self.bulk if far is None else self.bulk.mixed_with(far.normals, far.share)

    @cached_property
    def draws(self) -> JointDraws:
        """Each draw is of one member, so their disagreement counts as uncertainty."""
        drawn = [g for member in self.members for g in self._with_outliers(member.draws)]
        return JointDraws(drawn, np.repeat([m.share / DRAWS for m in self.members], DRAWS))

    def _with_outliers(self, draws: list[Normals]) -> Iterator[JointDistribution]:
        far = self.outlying
        for normals, level in zip(draws, even_levels(DRAWS, 70)[:, -1], strict=True):
            bulk = JointDistribution(self.traits, ((1.0, normals),))
            if far is None:
                yield bulk
            else:  # a Dirichlet posterior for the share, as between clusters in one dimension
                odds = far.share / (1 - far.share) * gammaincinv(far.persons, level) / far.persons
                yield bulk.mixed_with(far.normals, odds / (1 + odds))


def estimate(rows: JointRows, flexible: bool, notes: tuple[str, ...] = ()) -> JointFitted:
    """Set any outliers apart, fit the candidates to the rest, and stack them."""
    battery, weights = rows.battery, rows.weights
    everyone = Standardised(battery, battery.traits(weights))
    counted = (weights > 0) & battery.seen.any(axis=0)
    far = outliers(everyone, weights) & counted
    near = counted & ~far
    data = everyone if near.all() else everyone.take(near)
    _refuse_unseen(data.battery)
    fitted = FittedRows(data, weights[near], rows.each[near]).thinned()

    ascents, margins = _fit_candidates(fitted, flexible)
    shares = _shares(ascents, fitted)
    members = tuple(_member(name, s, ascents[name], fitted, margins) for name, s in shares.items())
    heights = [np.log(share) + ascents[name].point.log_marginal for name, share in shares.items()]
    height = fitted.weights @ chances_of(np.array(heights))[1] / fitted.fraction

    outlying = None
    if far.any():
        share, bulk = weights[far].sum() / weights[counted].sum(), _normal_of(ascents["normal"])
        normals = outlying_normal(everyone.take(far), weights[far], bulk.covs[0])
        outlying = Outlying(float(share), normals, max(float(rows.counts[far].sum()), 1.0))
        notes += (
            f"Persons far from all the others: {outlying.persons:,.0f} ({as_percent(share)}). They "
            "have a part of G to themselves, which leaves the others' scores alone but counts in "
            "G's means, SDs and correlations. The log-likelihood is that of the others.",
        )
    if fitted.auxiliary is not None:
        notes += (
            f"G was fitted to an even sample of {len(fitted.data):,} rows, weighted to have the "
            "moments of all. The intervals allow for that, and every row is scored.",
        )
    persons = float(rows.counts[rows.complete].sum())
    return JointFitted(
        data.traits,
        members,
        outlying,
        tuple(type(kind) for kind in battery.kinds),
        tuple(kind.calibration() for kind in battery.kinds),
        "mixtures and copula" if flexible else "Gaussian()",
        float(height),
        float(weights[counted].sum()),
        RowCounts(len(battery), persons, int(np.count_nonzero(~rows.complete))),
        notes,
        rows,
    )


@one_blas_thread()
def _fit_candidates(rows: FittedRows, flexible: bool) -> tuple[dict[str, Ascent], Margins | None]:
    data, weights = rows.data, rows.weights
    parts = [data.take(block) for block in chunks(len(data), BLOCK)]
    rough = rough_normal(data, weights)
    blocks = [Propagation.of(part, rough) for part in parts]
    # Frequencies in the millions would ask for more digits than single precision has.
    scale = max(1.0, weights.sum() / 50_000)
    first = candidates.normal(rough.means[0], rough.covs[0])
    ascents = {"normal": ascend(first, blocks, weights, scale * NORMAL_TOLERANCE)}
    # An approximate likelihood's errors must not pass for shape.
    worth = min(Sample(kind, weights).informative().worth() for kind in data.battery.kinds)
    if not flexible or worth * weights.sum() < FEWEST_FOR_SHAPE * first.start.size:
        return ascents, None

    normal = _normal_of(ascents["normal"])
    mean, cov = normal.means[0], normal.covs[0]
    many = MANY_CLASSES if weights.sum() < PERSONS_FOR_MOST else MOST_CLASSES
    mixtures = {f"{count} classes": candidates.classes(mean, cov, count) for count in (2, many)}
    for name, candidate in (mixtures | {"chain": candidates.chain(mean, cov)}).items():
        ascents[name] = ascend(candidate, blocks, weights, scale * MIXTURE_TOLERANCE)
    if data.battery.error_correlations is not None:  # the likelihood is then no product over z
        return ascents, None

    margins = Margins.of(data, weights)
    copula = replace(candidates.normal(0 * mean, correlations(cov)), quantiles=margins.quantiles())
    blocks = [Propagation.of(part, copula.normals(copula.start)) for part in parts]
    ascents["copula"] = ascend(copula, blocks, weights, scale * MIXTURE_TOLERANCE)
    return ascents, margins


def _shares(ascents: dict[str, Ascent], rows: FittedRows) -> dict[str, float]:
    """Stacking (Yao and others 2018): the mixture of candidates that best predicts one left out.

    Chance alone lets the stack gain a little, so the normal keeps its place until it is beaten.
    """
    if len(ascents) == 1:
        return {"normal": 1.0}
    left_out = np.array([ascent.left_out(rows.leverage_factor) for ascent in ascents.values()])
    if "copula" in ascents:  # its margins have seen the person who is left out
        left_out[-1] -= MARGIN_COST * len(rows.data.traits) / rows.weights.sum()
    likelihood, _ = chances_of(left_out)
    choices = Table(np.arange(len(ascents)), likelihood)
    tolerance = 1e-6 * rows.weights.sum()
    stack, _ = maximise(choices, rows.weights, tolerance, choices.start(), confirm=False)
    trust = expit(rows.weights @ np.log(stack.marginal() / likelihood[0]) - NORMAL_ODDS)
    shares = trust * np.bincount(stack.points, stack.mass, len(ascents))
    shares[0] += 1 - trust
    shares[shares < LEAST_SHARE] = 0
    return {name: float(s) for name, s in zip(ascents, shares / shares.sum(), strict=True) if s}


def _member(
    name: str, share: float, ascent: Ascent, rows: FittedRows, margins: Margins | None
) -> Member:
    candidate, coefficients, bread = ascent.candidate, ascent.point.coefficients, ascent.covariance
    plain = rows.auxiliary is None and (rows.each == 1).all()
    covariance, persons = bread, float(rows.weights.sum())
    if not plain:
        meat = rows.meat(ascent.point.scores.astype(float)) + np.diag(ascent.prior_precision)
        covariance = bread @ meat @ bread

    own = None if candidate.quantiles is None else margins
    make_draws = partial(draw, candidate, coefficients, covariance, persons, own)
    return Member(name, share, _normal_of(ascent), make_draws)


def _normal_of(ascent: Ascent) -> Normals:
    return ascent.candidate.normals(ascent.point.coefficients)


def _refuse_unseen(battery: Battery) -> None:
    seen = battery.seen.astype(np.float32)
    for a, b in np.argwhere(seen @ seen.T == 0):
        raise InputError(
            f"No person has data on both {battery.names[a]!r} and {battery.names[b]!r}, so nothing "
            "tells how they are related. Fit them separately, or add persons who have both."
        )
