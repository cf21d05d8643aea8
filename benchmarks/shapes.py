"""Known priors G to simulate from, each standardised to mean 0 and SD 1.

There are three suites of cases. "standard" holds the textbook shapes, "development" harder ones to
tune on, and "held-out" checks that a gain carries over. `real_cases` reads measured populations.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special, stats

SIZES = (200, 2000)


class Shape:
    """A mixture of point masses and continuous parts, standardised to mean 0 and SD 1.

    Each part is ``(weight, location)`` or ``(weight, frozen SciPy distribution)``.
    """

    mean = 0.0
    sd = 1.0

    def __init__(self, *parts: tuple[float, Any]) -> None:
        self._weights = np.array([weight for weight, _ in parts])
        self._parts = [part for _, part in parts]
        self._atoms = [(weight, part) for weight, part in parts if np.isscalar(part)]
        self._slabs = [(weight, part) for weight, part in parts if not np.isscalar(part)]
        means, variances = np.array(
            [(part, 0.0) if np.isscalar(part) else part.stats("mv") for part in self._parts]
        ).T
        self._centre = self._weights @ means
        self._scale = np.sqrt(self._weights @ (variances + (means - self._centre) ** 2))

    @property
    def continuous(self) -> bool:
        return not self._atoms

    @property
    def atoms(self) -> np.ndarray:
        """Where the point masses are."""
        return self._standardise([location for _, location in self._atoms])

    def rvs(self, size: int, *, rng: np.random.Generator) -> np.ndarray:
        labels = rng.choice(len(self._parts), size=size, p=self._weights)
        draws = np.empty(size)
        for label, part in enumerate(self._parts):
            chosen = labels == label
            draws[chosen] = part if np.isscalar(part) else part.rvs(chosen.sum(), random_state=rng)
        return self._standardise(draws)

    def cdf(self, theta: ArrayLike) -> np.ndarray:
        theta = np.asarray(theta, dtype=float)
        steps = sum(weight * (theta >= self._standardise(at)) for weight, at in self._atoms)
        raw = self._centre + self._scale * theta
        return steps + sum(weight * slab.cdf(raw) for weight, slab in self._slabs)

    def posterior_mean(self, estimate: np.ndarray, se: np.ndarray) -> np.ndarray:
        """The oracle: E[theta | estimate] under this G, where estimate ~ N(theta, se²)."""
        reach = 8 * se.max()
        nodes, masses = self._quadrature(
            estimate.min() - reach, estimate.max() + reach, step=min(0.01, se.min() / 20)
        )
        log_masses = np.log(masses)
        means = np.empty(len(estimate))
        for start in range(0, len(estimate), 64):
            rows = slice(start, start + 64)
            z = (estimate[rows, None] - nodes) / se[rows, None]
            means[rows] = special.softmax(log_masses - z**2 / 2, axis=1) @ nodes
        return means

    def _quadrature(self, low: float, high: float, step: float) -> tuple[np.ndarray, np.ndarray]:
        """The atoms, and the midpoints of narrow cells with their exact masses."""
        nodes, masses = [self.atoms], [[weight for weight, _ in self._atoms]]
        even = self._centre + self._scale * np.arange(low, high + step, step)
        for weight, slab in self._slabs:
            # Quantiles put a cell's edge on each end of the support, and crowd where g is steep.
            edges = np.union1d(even, slab.ppf(np.linspace(0, 1, 201)))
            edges = edges[np.isfinite(edges)]
            middles = (edges[:-1] + edges[1:]) / 2
            lower_half = middles < slab.median()
            cells = np.where(lower_half, np.diff(slab.cdf(edges)), -np.diff(slab.sf(edges)))
            nodes.append(self._standardise(middles[cells > 0]))
            masses.append(weight * cells[cells > 0])
        return np.concatenate(nodes), np.maximum(np.concatenate(masses), np.finfo(float).tiny)

    def _standardise(self, raw: ArrayLike) -> np.ndarray:
        return (np.asarray(raw, dtype=float) - self._centre) / self._scale


@dataclass(frozen=True)
class Case:
    """A true G with a way to draw the standard errors."""

    name: str
    shape: Shape
    draw_se: Callable[[np.random.Generator, int], np.ndarray]


class Sample(NamedTuple):
    theta: np.ndarray
    estimate: np.ndarray
    se: np.ndarray


def simulate(case: Case, n: int, replicate: int) -> Sample:
    """Draw theta ~ G and estimate ~ N(theta, se²); the arguments alone fix the seed."""
    rng = np.random.default_rng([zlib.crc32(case.name.encode()), n, replicate])
    theta = case.shape.rvs(n, rng=rng)
    se = case.draw_se(rng, n)
    return Sample(theta, rng.normal(theta, se), se)


SHAPES = {
    # Standard
    "normal": Shape((1.0, stats.norm())),
    "gamma": Shape((1.0, stats.gamma(3))),
    "bimodal": Shape((0.4, stats.norm(-1.2, 0.45)), (0.6, stats.norm(0.8, 0.45))),
    "t5": Shape((1.0, stats.t(5))),
    "uniform": Shape((1.0, stats.uniform())),
    "lognormal": Shape((1.0, stats.lognorm(0.7))),
    "spike and slab": Shape((0.8, 0.0), (0.2, stats.norm())),
    "two points": Shape((0.8, 0.0), (0.2, 1.0)),
    # Development
    "exponential": Shape((1.0, stats.expon())),
    "three atoms": Shape((0.3, -1.0), (0.5, 0.0), (0.2, 1.5)),
    "Laplace": Shape((1.0, stats.laplace())),
    "trimodal": Shape(
        (0.25, stats.norm(-2, 0.4)), (0.45, stats.norm(0, 0.4)), (0.3, stats.norm(2, 0.4))
    ),
    # Held out
    "t3": Shape((1.0, stats.t(3))),
    "U-shaped beta": Shape((1.0, stats.beta(0.5, 0.5))),
    "half-normal": Shape((1.0, stats.halfnorm())),
    "skewed bimodal": Shape((0.75, stats.norm()), (0.25, stats.norm(2.5, 0.35))),
    "atom and skewed slab": Shape((0.6, 0.0), (0.4, stats.gamma(2))),
    "triangular": Shape((1.0, stats.triang(0.25))),
    "contaminated normal": Shape((0.9, stats.norm()), (0.1, stats.norm(0, 4))),
    "left-skewed Gumbel": Shape((1.0, stats.gumbel_l())),
}

SE_SPREADS = {
    "U(0.3, 0.8)": lambda rng, n: rng.uniform(0.3, 0.8, n),
    "U(0.15, 0.4)": lambda rng, n: rng.uniform(0.15, 0.4, n),
    "U(0.5, 1.2)": lambda rng, n: rng.uniform(0.5, 1.2, n),
    "U(0.8, 1.5)": lambda rng, n: rng.uniform(0.8, 1.5, n),
    "0.25 or 1": lambda rng, n: rng.choice([0.25, 1.0], n),
    "lognormal": lambda rng, n: rng.lognormal(np.log(0.5), 0.5, n),
    "log-uniform(0.1, 2)": lambda rng, n: np.exp(rng.uniform(np.log(0.1), np.log(2), n)),
    "0.35": lambda rng, n: np.full(n, 0.35),
    "0.6": lambda rng, n: np.full(n, 0.6),
}


def _cases(*pairs: tuple[str, str]) -> list[Case]:
    return [Case(f"{shape}, se {se}", SHAPES[shape], SE_SPREADS[se]) for shape, se in pairs]


def real_cases(path: str) -> list[Case]:
    """From a CSV file with the columns population, value and count. A blur hides the rounding."""
    cases, spreads = [], cycle(["U(0.3, 0.8)", "U(0.15, 0.4)", "U(0.5, 1.2)"])
    for name, table in pd.read_csv(path).groupby("population", sort=False):
        values, counts = table["value"].to_numpy(), table["count"].to_numpy()
        blur = max(np.repeat(values, counts).std() / 20, np.median(np.diff(np.sort(values))) / 2)
        edges = np.arange(values.min() - 4 * blur, values.max() + 4 * blur, blur / 4)
        masses = np.diff(special.ndtr((edges[:, None] - values) / blur) @ counts)
        shape = Shape((1.0, stats.rv_histogram((masses, edges), density=False)()))
        cases.append(Case(name, shape, SE_SPREADS[next(spreads)]))
    return cases


STANDARD = {
    name: Case(name, SHAPES[name], SE_SPREADS["U(0.3, 0.8)"])
    for name in (
        "normal",
        "gamma",
        "bimodal",
        "t5",
        "uniform",
        "lognormal",
        "spike and slab",
        "two points",
    )
}

SUITES = {
    "standard": list(STANDARD.values()),
    "development": _cases(
        ("exponential", "U(0.15, 0.4)"),
        ("exponential", "U(0.5, 1.2)"),
        ("three atoms", "U(0.15, 0.4)"),
        ("three atoms", "lognormal"),
        ("Laplace", "0.25 or 1"),
        ("Laplace", "U(0.5, 1.2)"),
        ("trimodal", "0.25 or 1"),
        ("trimodal", "lognormal"),
    ),
    "held-out": _cases(
        ("t3", "log-uniform(0.1, 2)"),
        ("U-shaped beta", "0.35"),
        ("half-normal", "0.6"),
        ("skewed bimodal", "log-uniform(0.1, 2)"),
        ("atom and skewed slab", "0.6"),
        ("triangular", "U(0.8, 1.5)"),
        ("contaminated normal", "0.35"),
        ("left-skewed Gumbel", "U(0.8, 1.5)"),
    ),
}

REPLICATES = {"standard": 20, "development": 10, "held-out": 10}
