"""Point masses in the default prior: which are plausible, where they lie and when they show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gmodel.arrays import Array
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.priors.spline.candidates import StandardRows
from gmodel.priors.spline.parametric import Priors

SHOWN = (0.4, 0.7)  # atoms fade into the estimate as their probability crosses this range
PLACES = np.linspace(-3.3, 3.3, 12)  # where a draw's atom may lie, in SDs of its place
# A density that is not smooth at an atom pulls it aside however many rows there are. In
# simulations of one-sided effects that was by up to this many SEs of a typical row.
BIAS = 0.1
WIDEST = 0.1  # a cluster is no atom if its variance is clearly this share of the noise's


def is_plausible(prior: Priors, rows: StandardRows, domain: Support) -> bool:
    """False for an atom on a user's grid, past a bound, or in place of a cluster that has a width.

    A cluster can be too narrow for a spline, yet wide for its rows, which should then not be
    pulled to one point. This is the score test that its variance is zero.
    """
    if prior.place is None or prior.size is None:
        return True
    if (
        not domain.guarded
        or not domain.bounds[0] <= rows.origin + rows.unit * prior.place[0] <= domain.bounds[1]
    ):
        return False
    left, middle, right = rows.at(prior.place + np.array([-0.5, 0, 0.5]) * rows.noise)
    scores = 2 * (left + right - 2 * middle) * prior.size / rows.marginals(prior)[0]
    slope, information = scores @ rows.weights, scores**2 @ rows.weights
    return not (slope > 3 * np.sqrt(information) and slope > WIDEST * information)


def shown_shares(estimates: Sequence[Priors], shares: Array) -> Array:
    """The shares in the estimate. An unlikely atom counts only in the uncertainty."""
    has_atom = np.array([estimate.place is not None for estimate in estimates])
    shown = shares * np.where(has_atom, np.interp(shares @ has_atom, SHOWN, (0, 1)), 1)
    return shown / shown.sum()


def as_distribution(
    estimates: Sequence[Priors], shares: Array, rows: StandardRows, domain: Support
) -> Distribution:
    """The average of the estimates, whose atoms become one at their mean place."""
    density = shares @ np.vstack([estimate.density for estimate in estimates])
    places, sizes = _atoms(estimates)
    if not (size := shares @ sizes):
        # With no nodes, the points of a discrete grid carry the density.
        kept = domain.atoms[:0] if domain.nodes.size else domain.atoms
        return Distribution(replace(domain, atoms=kept), density)
    place = rows.origin + rows.unit * (shares * sizes) @ places / size
    return Distribution(replace(domain, atoms=np.array([place])), np.append(density, size))


def as_draws(
    drawn: Sequence[tuple[Priors, Array]], shares: Array, rows: StandardRows, domain: Support
) -> Draws:
    """All the candidates' draws. Their atoms share a few places, so that posteriors stay cheap."""
    weights = np.concatenate([s * weights for (_, weights), s in zip(drawn, shares, strict=True)])
    density = np.vstack([priors.density for priors, _ in drawn])
    places, sizes = _atoms([priors for priors, _ in drawn])
    if not (mass := weights * sizes).any():
        return Draws(domain, density, weights)
    centre = mass @ places / mass.sum()
    sd = np.sqrt(mass @ (places - centre) ** 2 / mass.sum()) + 1e-9 * rows.noise
    nearest = np.abs((places[:, None] - centre) / sd - PLACES).argmin(axis=1)
    atoms = np.clip(rows.origin + rows.unit * (centre + sd * PLACES), *domain.bounds)
    atoms, shared = np.unique(atoms, return_inverse=True)
    ranges = atoms[None, [0, -1]] + BIAS * rows.unit * rows.noise * np.array([-1, 1])
    on_atoms = sizes[:, None] * (shared[nearest, None] == np.arange(len(atoms)))
    return Draws(
        replace(domain, atoms=atoms, atom_ranges=ranges), np.hstack([density, on_atoms]), weights
    )


def _atoms(stacks: Sequence[Priors]) -> Array:
    """Each prior's atom, as places and sizes. One with none has a size of 0."""
    return np.hstack(
        [np.zeros((2, len(s.density))) if s.place is None else [s.place, s.size] for s in stacks]
    )
