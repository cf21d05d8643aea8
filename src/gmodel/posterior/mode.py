"""The most probable true value of each person."""

import numpy as np

from gmodel.arrays import TINY, Array, trapezoid_widths
from gmodel.distribution.densities import Densities

FAR_TAIL = 1e-4  # near a limit such as 0, a link can pile a negligible tail into a high spike


def mode(densities: Densities) -> Array:
    """The SD, as the unit for errors, and the mode."""
    u = np.zeros(len(densities))
    if densities.nodes.size:
        u = _peak(densities)
    if densities.atoms.size:
        on_atom = densities.atom_mass.max(axis=1) > densities.node_mass.sum(axis=1)
        u = np.where(on_atom, densities.atoms[densities.atom_mass.argmax(axis=1)], u)
    return np.array([densities.moments()[1], densities.report(u[:, None])[:, 0]])


def _peak(densities: Densities) -> Array:
    """The top of the parabola through the log density at the highest node and its neighbours."""
    mass = densities.node_mass
    nodes, widths = np.broadcast_to(densities.nodes, mass.shape), trapezoid_widths(densities.nodes)
    heights = np.log(np.maximum(mass, TINY)) - np.log(np.maximum(widths, TINY))
    heights -= densities.link.log_slope(densities.location + densities.scale * densities.nodes)
    reached = mass.cumsum(axis=1)
    total = reached[:, -1:]
    inner = (reached >= FAR_TAIL * total) & (reached - mass <= (1 - FAR_TAIL) * total)
    best = np.where(inner & (widths > 0), heights, -np.inf).argmax(axis=1)
    around = np.clip(best[:, None] + [-1, 0, 1], 0, mass.shape[1] - 1)
    x, y = (np.take_along_axis(values, around, axis=1) for values in (nodes, heights))
    gaps = np.diff(x)
    rise, fall = (np.diff(y) / np.where(gaps > 0, gaps, np.inf)).T
    curved = (gaps > 0).all(axis=1) & (rise >= 0) & (fall < 0)
    fraction = rise / np.where(curved, rise - fall, 1)
    return np.where(curved, x[:, 1] - gaps[:, 0] / 2 + fraction * gaps.mean(axis=1), x[:, 1])
