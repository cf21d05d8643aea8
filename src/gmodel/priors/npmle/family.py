"""Kiefer and Wolfowitz's nonparametric maximum likelihood estimate of G."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from gmodel.arrays import Array, normalised_exp
from gmodel.data.base import Sample
from gmodel.data.compression import Outline, compress
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support, working_grid
from gmodel.grid.clusters import all_nodes, find_clusters
from gmodel.priors.base import Family, Likelihood, Solution
from gmodel.priors.npmle.blocks import Blocks, alike_together
from gmodel.priors.npmle.draws import MOST_ROWS_UNPOOLED, pooled_draws
from gmodel.priors.npmle.line import Line
from gmodel.solver.mixture import Mixture, Table, maximise
from gmodel.threads import one_blas_thread

GAP_ON_GRID = 1e-10  # per person
GAP_ON_LINE = 1e-8
GAP_ON_POINTS, GAP_POOLED = 1e-3, 1e-5  # for a start; about what those two stand-ins cost anyway
MOST_PLACES = 300  # more places than this that the rows can tell apart are not all given atoms
CROWDED = 10  # rows in a cell; pooling makes four of them, so fewer would save little
HEAVY_SHARE = 0.005


@dataclass(frozen=True)
class NPMLE(Family):
    """The G that maximises Σ log ∫ L(θ) dG(θ) among all distributions. It is a few point masses.

    Given a `grid`, the masses lie there. Without one they may lie anywhere. `fit.details["gap"]`
    bounds how much log-likelihood any other such G could add. Posteriors take G as known.

    The NPMLE has no standard errors of its own. `infer` pools bootstrap refits with the default
    prior's draws, which are made when first needed.

    Examples
    --------
    >>> import gmodel as gm
    >>> fit = gm.fit([-5.0, -5.0, 5.0, 5.0], se=1, prior=gm.NPMLE())
    >>> fit.prior.cdf(0).round(6)
    np.float64(0.5)
    """

    def solve(self, sample: Sample, grid: Array | None) -> Solution:
        sample = sample.take(sample.weights > 0)
        if grid is not None:
            return _on_grid(sample, grid)
        nodes, (places, shares) = all_nodes(find_clusters(sample)), _places(sample, 1.0)
        if len(places) > MOST_PLACES:
            return _smoothed(sample, nodes, places[shares > HEAVY_SHARE])
        return _on_line(sample, nodes)


def _on_grid(sample: Sample, grid: Array) -> Solution:
    link = sample.data.link
    domain = Support(atoms=working_grid(grid, link), link=link)
    likelihood = Likelihood.of(sample, domain)
    candidates = Table(domain.atoms, np.ascontiguousarray(likelihood.matrix.T))
    mixture, gap = maximise(
        candidates, sample.weights, GAP_ON_GRID * sample.weights.sum(), candidates.start()
    )
    mass = np.bincount(np.searchsorted(domain.atoms, mixture.points), mixture.mass, len(grid))
    note = f"G has mass at {len(mixture.mass):,} of the grid's {len(grid):,} points."
    prior = Distribution(domain, mass)
    return _solution(prior, likelihood(mass), gap, note, sample, domain.atoms)


@one_blas_thread()
def _on_line(sample: Sample, nodes: Array) -> Solution:
    data, weights = alike_together(sample)
    link = data.link
    limits = np.array([link.low, link.high])
    limits = working_grid(limits[np.isfinite(limits)], link)
    # An atom lies within about an SE of some row, and D can have a peak in every third of one.
    near_rows = [_places(sample, 0.25, shift)[0] for shift in np.linspace(-1, 1, 9)]
    # Skewed and one-sided likelihoods want mass farther out, as far as a limit of θ.
    beyond = [] if data.is_normal else [nodes, limits]
    points = np.unique(np.concatenate([*near_rows, *beyond]))
    rows = Blocks.of(data, points)
    guided = _guided(rows, weights) if len(data) > MOST_ROWS_UNPOOLED else None
    line, start = guided or (Line(rows), _spread(rows, weights))
    mixture, gap = maximise(line, weights, GAP_ON_LINE * weights.sum(), start)

    order = np.argsort(mixture.points)
    domain = Support(nodes, mixture.points[order], link, (True, True), guarded=True)
    prior = Distribution(domain, np.append(np.zeros(len(nodes)), mixture.mass[order]))
    value = float(weights @ (rows.offset + np.log(mixture.marginal())))
    note = f"G is {len(order):,} point mass{'es' if len(order) > 1 else ''}."
    return _solution(prior, value, gap, note, sample, points)


def _spread(rows: Blocks, weights: Array) -> Mixture:
    """A start that has the rows' own distribution, on points that leave none unexplained."""
    points, shares = _places(Sample(rows.data, weights), 2.0)
    return Mixture(points, rows.at(points), shares)


def _guided(rows: Blocks, weights: Array) -> tuple[Line, Mixture] | None:
    """From a fit to fewer rows, which leaves about one step to take on the rows themselves."""
    data, pooled = alike_together(_pooled_where_crowded(Sample(rows.data, weights)))
    rough, total = Blocks.of(data, rows.points), weights.sum()
    mixture = _spread(rough, pooled)
    mixture, _ = maximise(rough, pooled, GAP_ON_POINTS * total, mixture, confirm=False)
    mixture = Line(rough).tidied(mixture, pooled / total)
    mixture, _ = maximise(Line(rough), pooled, GAP_POOLED * total, mixture, confirm=False)
    start = mixture._replace(likelihood=rows.at(mixture.points))
    # At the optimum D ≤ 1, so a row's marginal is at least its share of its own peak.
    if (start.marginal() < 0.01 * weights / total).any():
        return None
    line = Line(rows, guide=(rough, pooled / total))
    return line, line.slid(start, weights / total)


def _pooled_where_crowded(sample: Sample) -> Sample:
    """Rows that have few like them stay as they are, since each one can move an atom."""
    if (coordinates := sample.data.coordinates()) is None:
        return compress(sample)
    cell = Outline.of(sample).lattice().number(coordinates)[0]
    is_crowded = np.bincount(cell)[cell] > CROWDED
    if not is_crowded.any():
        return sample
    alone, pooled = sample.take(~is_crowded), compress(sample.take(is_crowded))
    return Sample(alone.data.joined([pooled.data]), np.append(alone.weights, pooled.weights))


def _smoothed(sample: Sample, nodes: Array, atoms: Array) -> Solution:
    """The best mixture of narrow bumps and a few atoms, for rows too sharp and many for the rest.

    Atoms on any affordable grid would be many SEs apart, and drag each posterior to the nearest.
    """
    domain = Support(nodes, atoms, sample.data.link, (True, True), guarded=True)
    likelihood = Likelihood.of(sample, domain)
    steps = np.arange(len(nodes))
    parts = block_diag(normalised_exp(-((steps - steps[:, None]) ** 2) / 2.0), np.eye(len(atoms)))
    candidates = Table(np.arange(len(parts)), parts @ likelihood.matrix.T)
    mixture, gap = maximise(
        candidates, likelihood.weights, GAP_ON_LINE * sample.weights.sum(), candidates.start()
    )
    mass = mixture.mass @ parts[mixture.points]
    note = (
        f"The rows are precise enough to tell over {MOST_PLACES} values apart, so G is a mixture "
        "of narrow bumps and not of point masses alone."
    )
    prior = Distribution(domain, mass)
    return _solution(prior, likelihood(mass), gap, note, sample, None)


def _solution(
    prior: Distribution,
    log_likelihood: float,
    gap: float,
    note: str,
    sample: Sample,
    points: Array | None,
) -> Solution:
    notes = (
        f"{note} Its log-likelihood is within {gap:.1g} of the maximum (the optimality gap).",
        "The NPMLE has no standard errors of its own. Its intervals pool bootstrap refits with the "
        "default prior's draws.",
    )
    return Solution(
        prior,
        partial(pooled_draws, sample, prior, points),
        log_likelihood,
        plug_in=True,
        notes=notes,
        details={"gap": gap, "atoms": int(np.count_nonzero(prior.atoms[1]))},
    )


def _places(sample: Sample, width: float, shift: float = 0.0) -> tuple[Array, Array]:
    """A point within `width` SEs of each row moved by `shift` SEs, and the points' shares.

    Rows are rounded to steps that are powers of two, so that unequal SEs still share points.
    """
    centre, scale = sample.data.approximation()
    origin, least = centre[scale.argmin()], scale.min()
    centre = centre + shift * scale
    step = width * least * 2.0 ** np.ceil(np.log2(scale / least))
    places, place = np.unique(
        origin + step * np.rint((centre - origin) / step), return_inverse=True
    )
    return places, np.bincount(place, sample.weights) / sample.weights.sum()
