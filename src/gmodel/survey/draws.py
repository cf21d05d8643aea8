"""Intervals that reflect a sampling design, for any family of priors.

A fit under sampling weights gives draws of G as if the rows were independent. The data pin G down
along a few directions. Along those, the draws are stretched from the covariance of the rows' scores
under independence to their covariance under the design, which is the sandwich estimator. What the
draws owe to the prior, such as uncertainty about the penalty, is left as it is.
"""

import numpy as np

from gmodel.arrays import TINY, Array, chunks
from gmodel.data.base import Data, Sample
from gmodel.data.compression import coarsen
from gmodel.distribution.draws import Draws, perturbed
from gmodel.distribution.support import working_support
from gmodel.grid.bayes import likelihood_matrix
from gmodel.grid.scores import posterior_means
from gmodel.priors.base import MOST_ROWS_UNCOARSENED, Family, Solution
from gmodel.survey.design import SurveyDesign, student_factor

MOST_DIRECTIONS = 12
LEAST_INFORMATION = 0.02  # a direction is left alone if the data's part in it is less than this
FEW_CLUSTERS = 30
HEAVY_TAILS = 4
CORRECTIONS = 5
LEAST_REACHED = 0.8
CHUNK_ROWS = 4096


def adjust(
    solution: Solution,
    design: SurveyDesign,
    data: Data,
    family: Family,
    prepared: Sample,
    grid: Array | None = None,
) -> Solution:
    """The solution that `family` found for `prepared`, with draws that reflect the design.

    `data` holds the design's rows, before any were compressed.
    """
    draws = solution.draws
    places, gauges = _directions(draws, prepared)
    if len(gauges):
        moves = (places.T * draws.weights) @ (draws.mass - draws.average)
        scores = posterior_means(data, draws.predictive, moves / draws.average).T
        stretch, effect = _stretch(scores, design, sampling_only=solution.plug_in)
        draws = _moved(draws, places @ stretch - places, moves, gauges)
        if _share_reached(draws, gauges, stretch) < LEAST_REACHED and effect > 1:
            # Mass cannot be moved further than G is wide, as errors shared within clusters may
            # ask. A fit that takes the largest design effect in every direction errs safely.
            fewer = Sample(prepared.data, prepared.weights / effect)
            draws = family.solve_within_error(fewer, grid).draws
        else:
            draws = family.conform(draws, prepared, grid)
    facts = {"effective_size": design.size, "df": design.df if design.df < np.inf else None}
    return solution.with_draws(draws, _note(design), design=facts)


def _directions(draws: Draws, sample: Sample) -> tuple[Array, Array]:
    """The directions in which the rows' likelihoods vary most over the draws.

    Returns each draw's place along them (draws, k), with unit covariance, and the linear gauges
    (k, points) that read a change of place from a change of mass.
    """
    domain = working_support(draws.domain, sample.data.link)
    if domain.nodes.size and len(sample.data) > MOST_ROWS_UNCOARSENED:
        sample = coarsen(sample, domain.nodes)
    information = np.zeros((len(domain.points),) * 2)
    for rows in chunks(len(sample.data), CHUNK_ROWS):
        matrix = likelihood_matrix(sample.data.take(rows), domain)[0]
        ratios = matrix / (matrix @ draws.average + TINY)[:, None] - 1
        information += (ratios.T * sample.weights[rows]) @ ratios
    changes = draws.mass - draws.average
    scaled = np.sqrt(draws.weights)[:, None] * changes
    _, sizes, axes = np.linalg.svd(scaled / np.sqrt(draws.average), full_matrices=False)
    root = sizes[:, None] * axes * np.sqrt(draws.average)  # of the covariance of the masses
    values, vectors = np.linalg.eigh(root @ information @ root.T)
    kept = np.flatnonzero(values > LEAST_INFORMATION)[-MOST_DIRECTIONS:]
    gauges = (vectors[:, kept] / values[kept]).T @ root @ information
    return changes @ gauges.T, gauges


def _stretch(scores: Array, design: SurveyDesign, sampling_only: bool) -> tuple[Array, float]:
    """A root of the covariance that the draws' places should have; the largest design effect."""
    weights = np.nan_to_num(design.weights)
    scores -= weights @ scores / design.size
    values, vectors = np.linalg.eigh((scores.T * weights) @ scores)
    values = np.maximum(values, 1e-9)
    whiten = vectors / np.sqrt(values)
    effects, axes = np.linalg.eigh(whiten.T @ design.meat(scores) @ whiten)
    # Clusters differ most in level. Their totals in other directions are like squares and cubes
    # of that level, with heavy tails, so a variance from them is worth fewer degrees of freedom.
    caution = student_factor(design.df / HEAVY_TAILS) / student_factor(design.df)
    effects[:-1] += (caution - 1) * np.maximum(effects[:-1] - 1, 0)
    # Few clusters cannot vouch for a gain in precision, and span only some of the directions.
    effects = np.maximum(effects, min(1, 2 * len(values) / design.df))
    # How much of each direction's variance is sampling error. For a posterior that is the data's
    # part in the curvature; draws from a sampling distribution hold nothing else.
    shares = np.minimum(values * (4 if sampling_only else 1), 1)
    carry = (vectors * np.sqrt(shares)) @ axes
    values, vectors = np.linalg.eigh(np.eye(len(values)) + (carry * (effects - 1)) @ carry.T)
    return (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T, float(effects.max())


def _moved(draws: Draws, shifts: Array, moves: Array, gauges: Array) -> Draws:
    """Move each draw by its shift. What is lost in keeping masses positive is then made up."""
    mass = np.maximum(draws.mass, TINY)
    for _ in range(CORRECTIONS):
        wanted = shifts - (mass - draws.mass) @ gauges.T
        mass = np.maximum(perturbed(mass, wanted @ moves / mass), TINY)
    return Draws(draws.domain, mass, draws.weights)


def _share_reached(moved: Draws, gauges: Array, stretch: Array) -> float:
    """The SD of the moved draws over the one intended, in the most stretched direction."""
    values, vectors = np.linalg.eigh(stretch)
    places = (moved.mass - moved.average) @ gauges.T @ vectors[:, -1]
    return float(np.sqrt(moved.weights @ places**2) / values[-1])


def _note(design: SurveyDesign) -> str:
    parts = ["sampling weights"] if np.nanmin(design.each) < np.nanmax(design.each) else []
    for name, labels in ("clusters", design.clusters), ("strata", design.strata):
        if labels is not None:
            parts.append(f"{np.count_nonzero(np.bincount(labels, design.weights > 0)):,} {name}")
    if design.replicates is not None:
        parts.append(f"{design.replicates.shape[1]:,} replicate weights")
    note = (
        f"Intervals reflect the design ({', '.join(parts) or 'equal weights'}). G was fitted at an "
        f"effective sample size of {design.size:,.0f}."
    )
    if lonely := np.count_nonzero(design.lonely_strata):
        note += (
            f" Strata with a single sampled unit ({lonely:,}) are centred at the overall mean, as "
            'by lonely.psu="adjust" in R\'s survey package, which errs on the wide side.'
        )
    if design.df < FEW_CLUSTERS:
        note += (
            f" The design has only about {design.df:.0f} degrees of freedom, so intervals are "
            "widened as Student's t would be at 95%, and are themselves rough."
        )
    return note
