"""Each person's chance of lying on either side of a cut, with the digits of the smaller chance.

A tail's normal score, times the posterior's SD, is nearly linear in the data however small the
tail is. So that is what is interpolated.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from gmodel.arrays import TINY, Array, chunks
from gmodel.data.base import Data
from gmodel.grid.bayes import own_posteriors
from gmodel.posterior.persons import Persons

NIL = 1e-250  # below this a probability is reported as 0
SMALL_TAIL = 1e-6  # a tail below this is summed again on nodes of its own
FAR_CUT = 5.5, 40  # so many likelihood widths from a row, a cut is expected to leave such a tail
BRINK = 35.5  # so many SDs out, a normal tail is below NIL, and still within a float's range
SCORE_ERROR_UNIT = 0.4  # lets the normal score of an interpolated tail be off by 0.002


def tails(persons: Persons, x: Array) -> Array:
    """P(θ ≤ x) and P(θ > x), shape (2, m, rows), for x of shape (1 or rows, m)."""
    if len(x) > 1:
        found = _exactly(persons, x)
    else:
        z = persons.interpolated(lambda part: _scaled_scores(part, x))[1:] / _rough_sd(persons)
        small = ndtr(-np.abs(z))
        found = np.where(z < 0, [small, 1 - small], [1 - small, small])
    return np.where(found < NIL, 0.0, found)


def _scaled_scores(persons: Persons, x: Array) -> Array:
    z = _scores_past_the_brink(persons, np.broadcast_to(x, (len(persons), x.shape[1])))
    # A tail that will be reported as 0 need only stay well below NIL.
    unit = SCORE_ERROR_UNIT + 50 * np.maximum(np.abs(z).min(axis=0) + ndtri(NIL), 0)
    return np.vstack([unit, z]) * _rough_sd(persons)


def _rough_sd(persons: Persons) -> Array:
    """Each posterior's SD if all were normal, in units of G's."""
    width = persons.data.approximation()[1] / (persons.draws.spread or 1.0)
    return (1 + np.clip(width, 1e-100, 1e100) ** -2) ** -0.5


def _scores_past_the_brink(persons: Persons, x: Array) -> Array:
    """With no kink where a tail underflows: a normal row's score goes on at one unit per width."""
    if not (persons.data.is_normal and persons.draws.domain.nodes.size):
        return _scores(persons, x)
    centre, width = persons.data.approximation()
    usable = ~persons.is_sharp(centre, width) & np.isfinite(width)
    width = np.where(usable, width, 1.0)
    distance = ((_as_u(persons, x.T) - centre) / width).clip(-1e9, 1e9)
    past = np.where(usable, distance - distance.clip(-BRINK, BRINK), 0)
    brink = centre + width * (distance - past)
    brink = brink if persons.location is None else persons.location + persons.scale * brink
    z = _scores(persons, np.where(past != 0, persons.link.report(brink), x.T).T)
    # G can pull a posterior so far that it still has a tail there.
    pulled = ((past != 0) & (np.sign(past) * z < -ndtri(NIL))).any(axis=0)
    z += past
    if pulled.any():
        z[:, pulled] = _scores(persons.take(pulled), x[pulled])
    return z


def _scores(persons: Persons, x: Array) -> Array:
    below, above = _exactly(persons, x)
    return ndtri(np.maximum(np.minimum(below, above), TINY)) * np.where(below < above, 1, -1)


def _exactly(persons: Persons, x: Array) -> Array:
    """For x of shape (rows, m)."""
    cuts, (centre, width) = _as_u(persons, x.T), persons.data.approximation()
    zoomable = ~persons.is_sharp(centre, width) & np.isfinite(cuts)
    zoomable &= bool(persons.draws.domain.nodes.size)
    distance = np.abs(cuts - centre)
    far = zoomable & (FAR_CUT[0] * width < distance) & (distance < FAR_CUT[1] * width)
    found = np.zeros((2, *cuts.shape))
    if len(rows := np.flatnonzero(~far.all(axis=0))):
        both = persons.take(rows).exactly_at(lambda u, x: np.hstack([u.cdf(x), u.sf(x)]), x[rows])
        found[:, :, rows] = both.reshape(2, -1, len(rows))
    for j, cut in enumerate(cuts):
        small = np.flatnonzero((found[:, j].min(axis=0) < SMALL_TAIL) & zoomable[j])
        upper = found[1, j, small] < found[0, j, small]
        nil = _rules_out(persons.data.take(small), cut[small], upper) & ~far[j, small]
        found[:, j, small[nil]], small = [upper[nil], ~upper[nil]], small[~nil]
        for chunk in chunks(len(small), 128):
            rows = small[chunk]
            u, _ = own_posteriors(persons.data.take(rows), persons.draws, cut[rows])
            placed, at = persons.in_place(u, rows), x[rows, j, None]
            found[:, j, rows] = placed.cdf(at)[:, 0], placed.sf(at)[:, 0]
    return found


def _as_u(persons: Persons, x: Array) -> Array:
    working = persons.link.work(x)
    return working if persons.location is None else (working - persons.location) / persons.scale


def _rules_out(data: Data, cut: Array, upper: Array) -> Array:
    """Which of these rows' likelihoods leave nothing past the cut that a float could hold."""
    centre = data.approximation()[0]
    at_centre, at_cut = data.log_likelihood(np.column_stack([centre, cut])).T
    return ((cut > centre) == upper) & (at_cut < at_centre - 1000) & data.bell_shaped
