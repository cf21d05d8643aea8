"""Where zero and perfect scores begin, if each person's own test is unknown.

Such a score has no SE to tell its test by. But its likelihood is a probability, so the share of
persons who get it must be the share that G predicts. That fixes its place.
"""

from dataclasses import replace

import numpy as np

from gmodel.arrays import TINY, Array, normalised_exp
from gmodel.irt.scores.forms import Forms
from gmodel.irt.scores.reading import Reading
from gmodel.irt.scores.table import TestCalibration

NODES = np.linspace(-5, 5, 41)  # in spans of the test's region
SHIFTS = np.linspace(-2, 2, 41)  # likewise
EM_STEPS = 40
FEWEST = 5  # extreme scores; fewer say less of their place than the curve does


def with_extremes_placed(rows: Reading, weights: Array) -> TestCalibration:
    """Found in turn with a normal G, from rows that stand for the whole table."""
    test, (middle, span) = rows.test, rows.test.region
    counts = np.array([weights[rows.side == side].sum() for side in (-1, 1)])
    if (test.is_sharp and len(test.forms) == 1) or counts.max() < FEWEST:
        return test
    theta, ordinary = middle + span * NODES, (rows.group >= 0) & (weights > 0)
    finite = normalised_exp(rows.log_likelihood(theta[None])[ordinary])
    weights = np.append(weights[ordinary], counts)
    shifted = theta + span * SHIFTS[:, None]
    chances = [np.exp(test.forms.log_extreme(shifted, side)) for side in (-1, 1)]

    mass, shifts = normalised_exp(-(NODES**2) / 2), [0.0, 0.0]
    for _ in range(EM_STEPS):
        for end, side in enumerate((-1, 1)):
            predicted, seen = np.log(chances[end] @ mass + TINY), counts[end] / weights.sum()
            if counts[end] >= FEWEST:
                shifts[end] = float(np.interp(side * np.log(seen), side * predicted, span * SHIFTS))
        ends = [test.forms.log_extreme(theta + x, s) for x, s in zip(shifts, (-1, 1), strict=True)]
        likelihood = np.vstack([finite, np.exp(ends)])
        mass *= (weights / (likelihood @ mass + TINY)) @ likelihood / weights.sum()
        mean = mass @ NODES
        mass = normalised_exp(-((NODES - mean) ** 2) / (2 * mass @ (NODES - mean) ** 2 + 0.01))
    return replace(test, forms=Forms(tuple(form.shifted(*shifts) for form in test.forms)))
