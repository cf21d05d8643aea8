"""Results for many rows, interpolated from exact results at a few.

Rows are sorted into small cells. A well-filled cell is computed exactly at three points along each
axis, and the quadratic through them is checked at two more. Rows in cells that fail the check are
tried again in finer cells. What is then left is computed exactly.
"""

from collections.abc import Callable, Iterator
from functools import cache, reduce
from itertools import product

import numpy as np

from gmodel.arrays import TINY, Array, by_blocks, chunks
from gmodel.data.base import Coordinates, Data
from gmodel.data.cells import Lattice
from gmodel.distribution.support import Support

TOLERANCE = 4e-3  # of a row's error unit, which is usually its posterior SD
STILL = 0.005  # of a cell; a further axis that varies less is not worth thrice the stand-ins
FINENESS = (1, 2, 5, 15, 45)
FEWEST_ROWS = 3000
FEWEST_ROWS_ON_ATOMS = 10_000  # the classical fits on a given grid are exact up to here
BLOCK_ROWS = 2**20
CHUNK_CELLS = 2**18

_STENCIL = (-1.0, 0.0, 1.0)
_COEFFICIENTS = np.linalg.inv(np.vander(_STENCIL, increasing=True))
_WORST_PLACE = 0.58  # where a quadratic through the stencil strays most

Evaluate = Callable[[Data], Array]


def interpolate(data: Data, evaluate: Evaluate, domain: Support, is_costly: bool = False) -> Array:
    """`evaluate(data)`, shape (results, rows). The first is the unit for errors."""
    fewest = FEWEST_ROWS if domain.nodes.size else FEWEST_ROWS_ON_ATOMS + 1
    if is_costly and domain.nodes.size and fewest / 4 <= len(data) < fewest:
        width = data.approximation()[1]
        if (width == width[0]).all():  # such rows lie on a line, and fill their cells sooner
            fewest = 0
    if len(data) < fewest or not data.has_coordinates:
        return evaluate(data)
    return by_blocks(
        len(data),
        (
            (block, _interpolate_block(data.take(block), evaluate, domain))
            for block in chunks(len(data), BLOCK_ROWS)
        ),
    )


def _interpolate_block(data: Data, evaluate: Evaluate, domain: Support) -> Array:
    coordinates = data.coordinates()
    assert coordinates is not None
    informative = np.isfinite(coordinates.axes[1])
    origin, log_scale = float(np.median(domain.points)), coordinates.axes[1][informative.argmax()]

    def attempts() -> Iterator[tuple[Array | slice, Array]]:
        left = np.flatnonzero(informative)
        for fineness in FINENESS:
            if len(left) < (FEWEST_ROWS if fineness > 1 else 1):
                break
            whole = len(left) == len(data)
            part = coordinates if whole else coordinates.take(left)
            # Finding how wide a cell may be takes time, so at first it is done only if plainly due.
            floor = cell_floor(domain, part, thorough=not whole)
            lattice = Lattice(origin, log_scale, floor, fineness)
            if not (found := _fill(part, lattice, lambda where: evaluate(data.at(where)))):
                break
            yield slice(None) if whole else left, found[0]
            left = left[~found[1]]
        if len(left := np.append(left, np.flatnonzero(~informative))):
            yield left, evaluate(data.take(left))

    return by_blocks(len(data), attempts())


def cell_floor(
    domain: Support, coordinates: Coordinates, thorough: bool = True
) -> Callable[[Array], Array | float]:
    """Cells may be as wide as G is smooth, which it is not beside an atom or an end."""
    gaps = np.diff(domain.nodes)
    finest = np.exp(coordinates.axes[1].min())
    if not gaps.size or finest > (2 * gaps.max() if thorough else gaps.min()):
        return lambda position: 0.0
    breaks = np.sort(np.concatenate([domain.atoms, domain.nodes[[0, -1]], [-np.inf, np.inf]]))

    def floor(position: Array) -> Array:
        after = np.searchsorted(breaks, position)
        clearance = np.minimum(position - breaks[after - 1], breaks[after] - position)
        return np.minimum(2 * domain.spacing(position), clearance / 4)

    return floor


def _fill(
    coordinates: Coordinates, lattice: Lattice, evaluate: Callable[[Coordinates], Array]
) -> tuple[Array, Array] | None:
    """The rows' interpolated results, and which can be trusted. None if no cell is well filled."""
    cell, member = lattice.number(coordinates)
    middle, half = np.array([_box(axis, cell, member) for axis in coordinates.axes]).swapaxes(0, 1)
    varying = np.flatnonzero(half.max(axis=1) > STILL * (np.arange(len(half)) > 1))
    places, to_coefficients = _stencil(len(varying))
    filled = np.flatnonzero(np.bincount(cell) > len(places))
    if not len(filled):
        return None

    axes = np.repeat(middle[:, None, filled], len(places), axis=1)
    axes[varying] += half[varying][:, None, filled] * places.T[:, :, None]
    key = None if coordinates.key is None else np.tile(coordinates.key[member[filled]], len(places))
    exact = evaluate(Coordinates(list(axes.reshape(len(axes), -1)), key))
    exact = exact.reshape(len(exact), len(places), len(filled))
    finite = np.isfinite(exact).all(axis=(0, 1))
    exact[:, :, ~finite] = 0
    coefficients = np.zeros((len(exact), len(places) - 2, len(member)))
    coefficients[:, :, filled] = to_coefficients @ exact[:, :-2]
    errors = [
        np.abs(_polynomial(coefficients[:, :, filled], list(places[k])) - exact[:, k]).max(axis=0)
        for k in (-2, -1)
    ]
    trusted = np.zeros(len(member), dtype=bool)
    trusted[filled] = finite & (np.maximum(*errors) <= TOLERANCE * exact[0].min(axis=0))

    inverse_half = 1 / np.maximum(half, TINY)

    def of_rows(rows: slice) -> Array:
        own = cell[rows]
        place = [
            (coordinates.axes[j][rows] - middle[j][own]) * inverse_half[j][own] for j in varying
        ]
        return _polynomial(coefficients.take(own, axis=2), place)

    blocks = chunks(len(cell), max(256, CHUNK_CELLS // coefficients[..., 0].size))
    return by_blocks(len(cell), ((rows, of_rows(rows)) for rows in blocks)), trusted[cell]


@cache
def _stencil(axes: int) -> tuple[Array, Array]:
    """The places in a cell, with two checks last, and the matrix that fits the quadratic."""
    checks = _WORST_PLACE * np.array([np.ones(axes), (-1.0) ** np.arange(1, axes + 1)])
    places = np.vstack([np.array(list(product(_STENCIL, repeat=axes))), checks])
    return places, reduce(np.kron, [_COEFFICIENTS] * axes, np.ones((1, 1)))


def _box(axis: Array, cell: Array, member: Array) -> tuple[Array, Array]:
    """The middle and the half-width of the rows in each cell."""
    low, high = axis[member], axis[member]
    np.minimum.at(low, cell, axis)
    np.maximum.at(high, cell, axis)
    return (low + high) / 2, (high - low) / 2


def _polynomial(coefficients: Array, place: list[Array]) -> Array:
    """Horner's rule along each axis in turn, for coefficients (results, 3 ** axes, rows)."""
    for value in place:
        third = coefficients.shape[1] // 3
        total = coefficients[:, 2 * third :] * value
        total += coefficients[:, third : 2 * third]
        total *= value
        total += coefficients[:, :third]
        coefficients = total
    return coefficients[:, 0]
