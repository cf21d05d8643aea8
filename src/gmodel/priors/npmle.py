"""Kiefer and Wolfowitz's nonparametric maximum likelihood estimate of G."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from gmodel.arrays import Array, normalised_exp
from gmodel.data.base import Data, Sample
from gmodel.distribution.bayes import NEGLIGIBLE_LOG
from gmodel.distribution.layout import Layout, lay_out
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import FARTHEST, Support, working_grid
from gmodel.priors.base import Family, Likelihood, Solution
from gmodel.priors.npmle_draws import DeferredSolution, pooled_draws
from gmodel.solver.mixture import Candidates, Mixture, local_maxima, maximise

GAP_ON_GRID = 1e-10  # per person
GAP_ON_LINE = 1e-7
MOST_PLACES = 300  # more places than this that the rows can tell apart are not all given atoms
HEAVY_SHARE = 0.005
#: Spread thinly between and beyond the atoms, so that a new person far from all is believed.
UNSEEN_MASS = 1e-9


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
        layout, (places, shares) = lay_out(sample), _places(sample, 1.0)
        if len(places) > MOST_PLACES:
            return _smoothed(sample, layout, places[shares > HEAVY_SHARE])
        return _on_line(sample, layout)


def _on_grid(sample: Sample, grid: Array) -> Solution:
    link = sample.data.link
    domain = Support(atoms=working_grid(grid, link), link=link)
    likelihood = Likelihood.of(sample, domain)
    candidates = Candidates(domain.atoms, np.ascontiguousarray(likelihood.matrix.T))
    mixture, gap = maximise(candidates, sample.weights, GAP_ON_GRID * sample.weights.sum())
    mass = np.bincount(np.searchsorted(domain.atoms, mixture.points), mixture.mass, len(grid))
    note = f"G has mass at {len(mixture.mass):,} of the grid's {len(grid):,} points."
    prior = Distribution(domain, mass)
    return _solution(prior, likelihood(mass), gap, note, sample, domain.atoms, len(mixture.mass))


def _on_line(sample: Sample, layout: Layout) -> Solution:
    (data, weights), nodes = sample, layout.domain.nodes
    link = data.link
    # Skewed and one-sided likelihoods want mass beyond their centres, as far as a limit of θ.
    limits = np.array([link.low, link.high])
    limits = working_grid(limits[np.isfinite(limits)], link)
    points = np.unique(np.concatenate([_places(sample, 0.5)[0], nodes[layout.modelled], limits]))
    likelihood = Likelihood.of(sample, Support(atoms=points, link=link))
    matrix = np.ascontiguousarray(likelihood.matrix.T)
    line = _Line(points, matrix, data, likelihood.offset)
    mixture, gap = maximise(line, weights, GAP_ON_LINE * weights.sum())

    order = np.argsort(mixture.points)
    domain = Support(nodes, mixture.points[order], link, (True, True))
    unseen = np.full(len(nodes), UNSEEN_MASS / len(nodes))
    prior = Distribution(domain, np.append(unseen, (1 - UNSEEN_MASS) * mixture.mass[order]))
    value = float(weights @ (likelihood.offset + np.log(mixture.marginal())))
    note = f"G is {len(order):,} point mass{'es' if len(order) > 1 else ''}."
    return _solution(prior, value, gap, note, sample, points, len(order))


def _smoothed(sample: Sample, layout: Layout, atoms: Array) -> Solution:
    """The best mixture of narrow bumps and a few atoms, for rows too sharp and many for the rest.

    Atoms on any affordable grid would be many SEs apart, and drag each posterior to the nearest.
    """
    nodes = layout.domain.nodes
    domain = Support(nodes, atoms, sample.data.link, (True, True))
    likelihood = Likelihood.of(sample, domain)
    steps = np.arange(len(nodes))
    parts = block_diag(normalised_exp(-((steps - steps[:, None]) ** 2) / 2.0), np.eye(len(atoms)))
    candidates = Candidates(np.arange(len(parts)), parts @ likelihood.matrix.T)
    mixture, gap = maximise(candidates, likelihood.weights, GAP_ON_LINE * sample.weights.sum())
    mass = (1 - UNSEEN_MASS) * mixture.mass @ parts[mixture.points]
    mass[: len(nodes)] += UNSEEN_MASS / len(nodes)
    note = (
        f"The rows are precise enough to tell over {MOST_PLACES} values apart, so G is a mixture "
        "of narrow bumps and not of point masses alone."
    )
    prior = Distribution(domain, mass)
    return _solution(
        prior, likelihood(mass), gap, note, sample, None, int((mass[len(nodes) :] > 0).sum())
    )


def _solution(
    prior: Distribution,
    log_likelihood: float,
    gap: float,
    note: str,
    sample: Sample,
    points: Array | None,
    atoms: int,
) -> Solution:
    notes = (
        f"{note} Its log-likelihood is within {gap:.1g} of the maximum (the optimality gap).",
        "The NPMLE has no standard errors of its own. Its intervals pool bootstrap refits with the "
        "default prior's draws.",
    )
    return DeferredSolution(
        prior,
        partial(pooled_draws, sample, prior, points),  # type: ignore[arg-type]
        log_likelihood,
        plug_in=True,
        notes=notes,
        details={"gap": gap, "atoms": atoms},
    )


def _places(sample: Sample, width: float) -> tuple[Array, Array]:
    """Points such that each row has one within `width` SEs, and each one's share of the persons.

    Rows are rounded to steps that are powers of two, so that unequal SEs still share points.
    """
    centre, scale = sample.data.approximation()
    origin, least = centre[scale.argmin()], scale.min()
    step = width * least * 2.0 ** np.ceil(np.log2(scale / least))
    places, place = np.unique(
        origin + step * np.rint((centre - origin) / step), return_inverse=True
    )
    return places, np.bincount(place, sample.weights) / sample.weights.sum()


@dataclass(frozen=True)
class _Line(Candidates):
    """Every θ from the first point to the last. The points only show where to look for peaks."""

    data: Data
    offset: Array

    def peaks(self, pull: Array, mixture: Mixture) -> tuple[Array, Array]:
        """Climb D from its peaks among the points, and from each point that has mass."""
        heights = self.likelihood @ pull
        found = local_maxima(heights)
        found = found[heights[found] > 0.5]
        points, first = np.unique(np.append(self.points[found], mixture.points), return_index=True)
        likelihood = np.vstack([self.likelihood[found], mixture.likelihood])[first]
        height = likelihood @ pull
        # D is as wide as the likelihoods that make it up.
        width = (likelihood @ (pull / self.data.approximation()[1] ** 2) / height) ** -0.5
        inner = self.points[np.abs(self.points) != FARTHEST]
        below, above = (
            np.log(self._at(points + side * 0.01 * width) @ pull / height) for side in (-1, 1)
        )
        move = 0.01 * (above - below) / (2 * np.maximum(-above - below, 1e-12))
        tried = np.clip(points + width * np.clip(move, -0.25, 0.25), inner[0], inner[-1])
        there = self._at(tried)
        higher = there @ pull > height
        points[higher], likelihood[higher] = tried[higher], there[higher]
        points, first = np.unique(points, return_index=True)
        return points, likelihood[first]

    def tidied(self, mixture: Mixture, shares: Array) -> Mixture:
        """Neighbours that fit better as one point, at their centre of mass, become that point."""
        order = np.argsort(mixture.points)
        points, likelihood, mass = (values[order] for values in mixture)
        marginal, kept = mixture.marginal(), np.ones(len(points), bool)
        for right in range(1, len(points)):
            pair = slice(right - 1, right + 1)
            both, before = mass[pair].sum(), mass[pair] @ likelihood[pair]
            middle = mass[pair] @ points[pair] / both
            there = self._at(np.array([middle]))[0]
            change = both * there - before
            if (change > -marginal / 2).all() and shares @ np.log1p(change / marginal) > -1e-15:
                points[right], likelihood[right], mass[right] = middle, there, both
                marginal, kept[right - 1] = marginal + change, False
        return Mixture(points[kept], likelihood[kept], mass[kept])

    def _at(self, theta: Array) -> Array:
        logs = self.data.log_likelihood(theta).T - self.offset
        return np.exp(np.maximum(logs, NEGLIGIBLE_LOG), order="C")
