"""A normal G: parametric empirical Bayes, and the hierarchical normal model."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from gmodel.arrays import Array, weighted_quantile
from gmodel.data.base import Sample
from gmodel.distribution.draws import Draws
from gmodel.distribution.known import Normal
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support, working_grid
from gmodel.errors import ConvergenceError, InputError
from gmodel.links import IDENTITY
from gmodel.priors.base import Family, Solution, bounded_persons
from gmodel.priors.gaussian.hyperpriors import Hyperprior, integrate, read_hyperprior
from gmodel.priors.gaussian.surface import (
    REACH,
    SCAN_POINTS,
    Criterion,
    Profile,
    Surface,
    TabulatedSurface,
    lattice,
    nodes_around,
)

METHODS = {"ml": Profile.unrestricted, "reml": Profile.restricted}
MAX_PASSES = 8
LINK_REACH = 60.0  # farther out, a link's exponential would swamp every moment
FEWEST_GRID_POINTS = 5
AS_EXACT = 1e-3  # an SE this small beside every other is as good as 0


@dataclass(frozen=True, repr=False)
class Gaussian(Family):
    """θ ~ N(μ, τ²) on the data's working scale, such as the logit of a proportion.

    Without a hyperprior, μ and τ are estimated and posteriors take them as known; for normal
    estimates their means are the BLUPs of a random-effects meta-analysis. With one, every result
    is averaged over the posterior of μ and τ, by quadrature, and `fit.prior` has their medians.
    No grid is needed. Given one, G is point masses there that follow a normal density.

    Parameters
    ----------
    method : {"ml", "reml"}
        Whether τ maximises the likelihood or the restricted likelihood. A hyperprior replaces both.
    hyperprior : str, HalfCauchy or InverseGamma, optional
        "flat" (on τ), "flat_variance" (on τ²), "half_cauchy" or "inverse_gamma".

    Examples
    --------
    >>> import gmodel as gm
    >>> schools = gm.datasets.eight_schools()
    >>> fit = gm.fit(schools["estimate"], schools["se"], prior=gm.Gaussian(hyperprior="flat"))
    >>> fit.posterior().mean()[:3].round(1)
    array([11.4,  7.9,  6.1])
    """

    method: str = "ml"
    hyperprior: str | Hyperprior | None = None

    def __post_init__(self) -> None:
        if (method := str(self.method).lower()) not in METHODS:
            raise InputError(f'method is {self.method!r}. Use "ml" or "reml".')
        object.__setattr__(self, "method", method)
        if self.hyperprior is not None:
            read_hyperprior(self.hyperprior)

    def __repr__(self) -> str:
        name = "method" if self.hyperprior is None else "hyperprior"
        return f"Gaussian({name}={getattr(self, name)!r})"

    @property
    def normal_method(self) -> str | None:
        return self.method if self.hyperprior is None else None

    def solve(self, sample: Sample, grid: Array | None) -> Solution:
        sample = sample.take(sample.weights > 0)
        units = sample.weights.sum() if grid is not None else bounded_persons(sample)
        if self.hyperprior is None:
            return self._estimate(sample, grid, units)
        return self._average(sample, grid, units)

    def _estimate(self, sample: Sample, grid: Array | None, units: float) -> Solution:
        if not units:
            raise InputError(
                "No row bounds its true value on both sides (as when every count is 0), so a "
                "normal G has no best mean and SD. Use the default prior."
            )
        # One unit has no restricted likelihood.
        for_intervals = Profile.restricted if units >= 2 else Profile.unrestricted
        surface = _surface(sample, grid, for_intervals)
        best, _ = _maximise(surface, METHODS[self.method] if units >= 2 else Profile.unrestricted)
        if self.method == "ml" and not best.tau[0] and units >= 2:
            best = _past_spike(surface, best)
        mean, tau = float(best.mean[0]), float(best.tau[0])
        details = {"mean": mean, "mean_se": float(best.information[0] ** -0.5), "tau2": tau**2}
        note = (
            "The estimated SD is 0, so all posteriors are one point. That overstates what is "
            "known: see the SD's interval, and use posterior(plug_in=False) or a hyperprior."
        )
        return Solution(
            _prior(surface, mean, tau),
            _draws(surface, *_confidence_draws(surface, for_intervals)),
            float(best.log_likelihood[0]),
            plug_in=True,
            notes=(*_scale_note(sample), *([] if tau else [note])),
            details=details,
        )

    def _average(self, sample: Sample, grid: Array | None, units: float) -> Solution:
        given = read_hyperprior(self.hyperprior)
        if units < given.fewest_units:
            raise InputError(
                f"The posterior is improper: hyperprior={self.hyperprior!r} needs "
                f"{given.fewest_units} or more units whose data bound their true value on "
                f'both sides, and has {units:g}. Use hyperprior="'
                f'{"half_cauchy" if units >= 1 else "inverse_gamma"}", or more units.'
            )
        rough = Surface(sample)
        pilot, _ = _maximise(rough, Profile.unrestricted)
        unit = float(np.hypot(pilot.tau[0], rough.noise))
        hyperprior = given.completed(float(pilot.mean[0]), unit)
        surface = _surface(sample, grid, lambda profile: hyperprior.applied(profile).restricted())
        means, taus, weights = integrate(surface, hyperprior)
        mean, tau = (weighted_quantile(values, weights, [0.5]) for values in (means, taus))
        settings = {name: float(value) for name, value in vars(hyperprior).items()}
        listed = ", ".join(f"{name}={value:.3g}" for name, value in settings.items())
        note = f"The hyperprior was scaled to the data: {type(hyperprior).__name__}({listed})."
        return Solution(
            _prior(surface, mean[0], tau[0]),
            _draws(surface, means, taus, weights),
            float(surface(mean, tau)[0]),
            notes=(*_scale_note(sample), *([] if given == hyperprior else [note])),
            details={"mean": float(mean[0]), "tau2": float(tau[0] ** 2), "hyperprior": settings},
        )


def _surface(sample: Sample, grid: Array | None, criterion: Criterion) -> Surface:
    """The closed form if there is one, or else a table on nodes that move to where G lies."""
    link = sample.data.link
    if grid is not None:
        if len(grid) < FEWEST_GRID_POINTS:
            raise InputError("grid has too few points for a normal prior. Give 20 or more.")
        return TabulatedSurface(sample, Support(atoms=working_grid(grid, link), link=link))
    surface = Surface(sample)
    if sample.data.is_normal:
        return surface
    reach, centre, spread = 2 * REACH * surface.limits[1], np.nan, np.nan
    for _ in range(MAX_PASSES):
        profile = surface.scan(criterion)
        values = criterion(profile)
        narrowest = np.argmax(values > values.max() - 5)
        found = profile.mean[narrowest]
        width = np.hypot(profile.tau[narrowest], profile.information[narrowest] ** -0.5)
        if np.hypot(spread, (found - centre) / 2.5) < 2 * width:
            return surface
        centre, spread = found, width
        surface = TabulatedSurface(sample, nodes_around(centre, spread, reach, link))
    raise ConvergenceError("The normal fit did not settle, so there is no result. Give a grid.")


def _past_spike(surface: Surface, zero: Profile) -> Profile:
    """The likelihood's other peak, if it has one and that at τ = 0 is due to one exact value.

    With μ on an exact value the likelihood grows without bound as τ shrinks, whatever the other
    rows say. As for a mixture of normals, the estimate is then the best regular peak.
    """
    sharpest = surface.scale.argmin()
    others = np.delete(surface.scale, sharpest).min(initial=np.inf)
    if surface.sample.weights[sharpest] > 1 or not surface.scale[sharpest] < AS_EXACT * others:
        return zero
    scan = surface.profile(
        np.geomspace(surface.scale[sharpest], surface.limits[1], 4 * SCAN_POINTS)
    )
    rising = np.flatnonzero(np.diff(scan.log_likelihood) > 0)
    if not rising.size:
        return zero
    dip = scan.tau[rising[0]]
    return _maximise(surface, lambda profile: profile.log_likelihood - 1e9 * (profile.tau < dip))[0]


def _maximise(surface: Surface, criterion: Criterion) -> tuple[Profile, Profile]:
    """The profile at the best τ, which may be exactly 0, and the scan that led to it."""
    from scipy.optimize import minimize_scalar

    scan = surface.scan(criterion)
    top = int(criterion(scan).argmax())
    steps = np.log(scan.tau[[max(top - 1, 0), min(top + 1, len(scan.tau) - 1)]] / scan.tau[top])

    def at(step: float) -> Profile:
        return surface.profile(scan.tau[[top]] * np.exp(step))

    found = minimize_scalar(
        lambda step: -criterion(at(step))[0], bounds=steps, options={"xatol": 1e-9}
    )
    zero = surface.profile(np.zeros(1))
    rounding = 1e-13 * abs(found.fun) + (1e-5 if isinstance(surface, TabulatedSurface) else 1e-12)
    return zero if criterion(zero)[0] >= -found.fun - rounding else at(found.x), scan


def _confidence_draws(surface: Surface, criterion: Criterion) -> tuple[Array, Array, Array]:
    """Draws of τ whose central intervals are the likelihood-ratio intervals, and of μ given τ."""
    from scipy.interpolate import PchipInterpolator

    best, scan = _maximise(surface, criterion)
    tau = np.append(0, np.geomspace(scan.tau[0], scan.tau[-1], 4096))
    drop = PchipInterpolator(np.log(scan.tau), criterion(best)[0] - criterion(scan))
    log_tau = np.log(np.clip(tau, *scan.tau[[0, -1]]))
    root, below = np.sqrt(2 * np.maximum(drop(log_tau), 0)), tau < best.tau[0]
    # Should the likelihood have two peaks, an interval reaches across the dip between them.
    signed = np.append(
        -np.minimum.accumulate(root[below]), np.minimum.accumulate(root[~below][::-1])[::-1]
    )
    across, along = lattice()
    taus = np.interp(ndtri(across), signed, tau)
    centre, log_information = PchipInterpolator(
        np.log(scan.tau), [scan.mean, np.log(scan.information)], axis=1
    )(np.log(np.maximum(taus, scan.tau[0])))
    means = centre + ndtri(along) * np.exp(-log_information / 2)
    return means, taus, np.full(len(taus), 1 / len(taus))


def _given_grid(surface: Surface) -> bool:
    return isinstance(surface, TabulatedSurface) and not surface.domain.nodes.size


def _prior(surface: Surface, mean: float, tau: float) -> Distribution:
    if not _given_grid(surface):
        return Normal(mean, tau, surface.sample.data.link)
    return _draws(surface, np.array([mean]), np.array([tau]), np.ones(1))[0]


def _draws(surface: Surface, means: Array, taus: Array, weights: Array) -> Draws:
    """Normals on one support, fine enough for the narrowest and long enough for the widest."""
    if _given_grid(surface):
        assert isinstance(surface, TabulatedSurface)
        normals = np.array([means, surface.resolved(means, taus)])
        return Draws.of_normals(surface.domain, normals, weights)
    narrow = taus <= weighted_quantile(taus, weights, 0.05)
    centre = np.average(means[narrow], weights=weights[narrow])
    squares = (means[narrow] - centre) ** 2 + taus[narrow] ** 2
    spread = np.sqrt(np.average(squares, weights=weights[narrow]))
    link = surface.sample.data.link
    # Past its nodes a support has a heavy tail, which must stay far from any outlier.
    reach = max(np.max(np.abs(means - centre) + REACH * taus), 1e4 * np.median(taus + spread))
    reach = reach if link is IDENTITY else min(reach, LINK_REACH)
    # An outlier's posterior needs close nodes too.
    tau = float(weighted_quantile(taus, weights, 0.5))
    farthest = np.max(np.abs(surface.centre - centre) * tau / (tau**2 + surface.scale**2))
    domain = nodes_around(centre, spread, reach, link, even=np.clip(farthest / 4, 1, 3))
    return Draws.of_normals(domain, np.array([means, taus]), weights)


def _scale_note(sample: Sample) -> list[str]:
    link = sample.data.link
    return [] if link is IDENTITY else [f"G is normal on the {link.name} link's scale."]
