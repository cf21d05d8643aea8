"""Whether ranking by posterior mean is already the best ranking.

If the posteriors are stochastically ordered, so that no two CDFs cross, every sensible ranking is
the same (Shen and Louis 1998). That holds with equal normal SEs, and for one Rasch or 2PL form.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from gmodel.arrays import Array, frozen
from gmodel.posterior.persons import Persons
from gmodel.posterior.ranks.group import Group
from gmodel.posterior.ranks.ranks import SAME_RANK, standing, tied_in_order

LEVELS = ndtr(np.linspace(-2.75, 2.75, 12))
LEAST_CROSSING = 0.02  # in posterior SDs: less may be numerical error
LEAST_REVERSAL = 2e-3  # the same for expected ranks, as a share of the group


@dataclass(frozen=True, eq=False, repr=False)
class Order:
    """How the order of the expected ranks differs from that of the posterior means.

    Attributes
    ----------
    holds : bool
        Whether no posterior CDFs cross, so that ranking the means is optimal.
    moves : ndarray
        Each row's place by expected rank, minus its place by posterior mean.
    crossing : float
        How many persons' CDFs cross that of someone with a lower mean.
    moved, mean_move, largest_move : float
        How many persons change place, and by how many places on average and at most.
    """

    holds: bool
    moves: Array
    crossing: float
    moved: float
    mean_move: float
    largest_move: float

    def __repr__(self) -> str:
        if self.holds:
            return "Order(holds: ranking by posterior mean is optimal)"
        return (
            f"Order(posteriors cross: {self.moved:,.10g} persons move, by {self.mean_move:,.1f} "
            f"places on average and {self.largest_move:,.10g} at most)"
        )


def stochastic_order(posterior: Persons) -> Order:
    group = Group(posterior)
    means, sds, position = posterior.mean, posterior.sd, standing(group)
    everyone = np.arange(len(means))
    rows, tie = tied_in_order(means, everyone, 1e-11 * np.median(sds))

    def reversed_by(values: Array, margin: Array | float) -> Array:
        return (values + margin)[rows] < np.maximum.accumulate((values - margin)[rows])

    crosses = reversed_by(position, LEAST_REVERSAL * group.persons / 2)
    for quantiles in posterior.quantiles(LEVELS[None]):
        crosses |= reversed_by(quantiles, LEAST_CROSSING * sds / 2 + 1e-14 * np.abs(quantiles))

    moves = 0 * means
    if crosses.any():
        by_rank = tied_in_order(position, everyone, SAME_RANK * group.persons)
        for sign, (ordered, ties) in (1, by_rank), (-1, (rows, tie)):
            sizes = np.bincount(ties, group.counts[ordered])
            moves[ordered] += sign * (np.cumsum(sizes) - sizes / 2)[ties]
        moves = moves.round(6)
    distance, counts = np.abs(moves[rows]), group.counts[rows]
    moved = float(counts @ (distance > 0))
    return Order(
        holds=not crosses.any(),
        moves=frozen(moves),
        crossing=float(counts @ crosses),
        moved=moved,
        mean_move=float(counts @ distance / moved) if moved else 0.0,
        largest_move=float(distance[counts > 0].max()),
    )
