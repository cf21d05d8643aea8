"""The hierarchical normal model: hyperpriors for (μ, τ), and their posterior by quadrature."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from typing import ClassVar

import numpy as np
from scipy.special import ndtri

from gmodel.arrays import Array, normalised_exp
from gmodel.errors import ConvergenceError, InputError
from gmodel.priors.gaussian.surface import Profile, Surface, lattice

#: The nodes follow the posterior raised to this power, so that its tails get their share.
TEMPERING = 0.3
FEWEST_EFFECTIVE_NODES = 50


def _require_positive(**settings: float | None) -> None:
    for name, value in settings.items():
        if value is not None and not (isinstance(value, Real) and 0 < value < np.inf):
            raise InputError(f"{name} is {value!r}. Give a finite number above 0.")


class Hyperprior(ABC):
    """A prior for the mean μ and the SD τ of a normal G, on the working scale."""

    #: With fewer units than this the posterior is improper.
    fewest_units: ClassVar[int]

    @abstractmethod
    def log_density(self, tau: Array) -> Array:
        """Of τ, up to a constant."""

    def on_mean(self) -> tuple[float, float]:
        """The centre and the precision of the normal prior on μ, which is flat by default."""
        return 0.0, 0.0

    def completed(self, centre: float, unit: float) -> "Hyperprior":
        """With any setting that was left out taken from the data's location and scale."""
        return self

    def applied(self, profile: Profile) -> Profile:
        """The profile of the posterior density of (μ, log τ), from that of the likelihood."""
        centre, precision = self.on_mean()
        share = precision / (precision + profile.information)
        conflict = share * profile.information * (centre - profile.mean) ** 2 / 2
        height = (
            profile.log_likelihood - conflict + self.log_density(profile.tau) + np.log(profile.tau)
        )
        mean = profile.mean + share * (centre - profile.mean)
        return Profile(profile.tau, mean, profile.information + precision, height)


@dataclass(frozen=True)
class Flat(Hyperprior):
    """p(μ, τ) ∝ 1."""

    fewest_units = 3

    def log_density(self, tau: Array) -> Array:
        return np.zeros_like(tau)


@dataclass(frozen=True)
class FlatVariance(Hyperprior):
    """p(μ, τ²) ∝ 1."""

    fewest_units = 4

    def log_density(self, tau: Array) -> Array:
        return np.log(tau)


@dataclass(frozen=True)
class HalfCauchy(Hyperprior):
    """p(μ, τ) ∝ 1 / (1 + τ² / scale²).

    Parameters
    ----------
    scale : float, optional
        The prior median of τ. By default it is the SD of a typical estimate, √(τ̂² + se²).
    """

    scale: float | None = None
    fewest_units = 1

    def __post_init__(self) -> None:
        _require_positive(scale=self.scale)

    def completed(self, centre: float, unit: float) -> "HalfCauchy":
        return replace(self, scale=self.scale or unit)

    def log_density(self, tau: Array) -> Array:
        assert self.scale is not None
        return -np.log1p((tau / self.scale) ** 2)


@dataclass(frozen=True)
class InverseGamma(Hyperprior):
    """τ² ~ InverseGamma(shape, scale), and independently μ ~ N(mean, mean_sd²).

    Parameters
    ----------
    shape : float
        In p(τ²) ∝ (τ²)^(-shape - 1) · exp(-scale / τ²). The default is worth one unit.
    scale : float, optional
        By default that unit's true value lies u / 2 from μ, where u = √(τ̂² + se²) is the SD of a
        typical estimate.
    mean, mean_sd : float, optional
        By default the estimates' mean, and 100 u.
    """

    shape: float = 0.5
    scale: float | None = None
    mean: float | None = None
    mean_sd: float | None = None
    fewest_units = 0

    def __post_init__(self) -> None:
        _require_positive(shape=self.shape, scale=self.scale, mean_sd=self.mean_sd)
        if self.mean is not None and not (isinstance(self.mean, Real) and np.isfinite(self.mean)):
            raise InputError(f"mean is {self.mean!r}. Give a finite number.")

    def completed(self, centre: float, unit: float) -> "InverseGamma":
        return replace(
            self,
            scale=self.scale or self.shape * unit**2 / 4,
            mean=centre if self.mean is None else self.mean,
            mean_sd=self.mean_sd or 100 * unit,
        )

    def on_mean(self) -> tuple[float, float]:
        assert self.mean is not None
        assert self.mean_sd is not None
        return self.mean, self.mean_sd**-2

    def log_density(self, tau: Array) -> Array:
        assert self.scale is not None
        return -(2 * self.shape + 1) * np.log(tau) - self.scale / tau**2


NAMED = {
    "flat": Flat(),
    "flat_variance": FlatVariance(),
    "half_cauchy": HalfCauchy(),
    "inverse_gamma": InverseGamma(),
}


def read_hyperprior(given: object) -> Hyperprior:
    found = NAMED.get(given.replace("-", "_")) if isinstance(given, str) else given
    if not isinstance(found, Hyperprior):
        raise InputError(
            f"hyperprior is {given!r}. Use one of {', '.join(map(repr, NAMED))}, "
            "HalfCauchy(scale) or InverseGamma(shape, scale, mean, mean_sd)."
        )
    return found


def integrate(surface: Surface, hyperprior: Hyperprior) -> tuple[Array, Array, Array]:
    """Nodes μ and τ, and their posterior weights.

    A lattice is mapped onto a widened Laplace approximation. The weights are the exact posterior
    over that approximation, so its errors cost efficiency and nothing else.
    """
    from scipy.interpolate import PchipInterpolator

    profile = hyperprior.applied(surface.scan(lambda r: hyperprior.applied(r).restricted()))
    log_taus, marginal = np.log(profile.tau), profile.restricted()
    edges = np.linspace(log_taus[0], log_taus[-1], 8193)
    middles = (edges[1:] + edges[:-1]) / 2
    guide = TEMPERING * PchipInterpolator(log_taus, np.maximum(marginal - marginal.max(), -100))(
        middles
    )
    across, along = lattice()
    reached = np.cumulative_sum(normalised_exp(guide), include_initial=True)
    log_tau = np.interp(across, reached, edges)
    centre, log_information = PchipInterpolator(
        log_taus, [profile.mean, np.log(profile.information)], axis=1
    )(log_tau)
    scores = ndtri(along)
    tau, mean = np.exp(log_tau), centre + scores * np.exp(-log_information / 2) / TEMPERING**0.5

    prior_centre, precision = hyperprior.on_mean()
    log_prior = hyperprior.log_density(tau) + log_tau - precision * (mean - prior_centre) ** 2 / 2
    log_nodes = np.interp(log_tau, middles, guide) + (log_information - scores**2) / 2
    weights = normalised_exp(surface(mean, tau) + log_prior - log_nodes)
    if not weights @ weights < 1 / FEWEST_EFFECTIVE_NODES:
        raise ConvergenceError(
            "The posterior of the mean and the SD is too irregular to integrate, so there is no "
            "result. Check that the hyperprior is on the scale of the data."
        )
    return mean, tau, weights
