"""Each row's posterior means of functions that are tabulated on G's own points."""

import numpy as np

from gmodel.arrays import TINY, Array
from gmodel.data.base import Data, Sample
from gmodel.data.compression import without_exact_rows
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import working_support
from gmodel.grid.bayes import likelihood_matrix
from gmodel.grid.interpolation import interpolate
from gmodel.threads import by_rows

ERROR_UNIT = 10.0  # in SDs of a function under G; means are then interpolated to 2% of that SD
CHUNK_ROWS = 4096


def posterior_means(data: Data, prior: Distribution, functions: Array) -> Array:
    """Shape (functions, rows), given the functions' values (functions, points).

    For a function with a mean of 0 under G, that is the row's score for tilting G by it.
    """
    domain, weighted = working_support(prior.domain, data.link), functions * prior.mass
    unit = ERROR_UNIT * np.sqrt(np.vecdot(weighted, functions).min())

    def evaluate(part: Data) -> Array:
        def of_chunk(rows: slice) -> Array:
            matrix = likelihood_matrix(part.take(rows), domain)[0]
            means = weighted @ matrix.T / (matrix @ prior.mass + TINY)
            return np.vstack([np.full(len(matrix), unit), means])

        return by_rows(len(part), of_chunk, CHUNK_ROWS)

    rows = without_exact_rows(Sample(data, np.ones(len(data)))).data
    return interpolate(rows, evaluate, domain)[1:]
