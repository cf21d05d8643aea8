"""Fitting every candidate for the default prior, on terms that make their evidence comparable."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gmodel.arrays import Array, normalised_exp
from gmodel.errors import ConvergenceError
from gmodel.grid.clusters import exact_ties
from gmodel.grid.nodes import Layout
from gmodel.priors.base import Likelihood
from gmodel.priors.spline.candidates import Candidate, Rows, form_candidate, spline_candidate
from gmodel.priors.spline.log_spline import QUADRATIC_SD, PathPoint, SmoothModel
from gmodel.priors.spline.parametric import (
    FORMS,
    LOCATION_SD,
    NORMAL,
    POINT,
    SPIKE,
    Frame,
    log_prior_of_sd,
)

SPLINE_LOG_ODDS = -1.0  # for each penalty on the path
SPIKED_SPLINE_LOG_ODDS = -2.0
SLAB_PENALTIES = (1.0, 0.1, 0.01, 0.001)
# A penalty this weak, with a peak twice as high as a normal's, hints at an atom.
PEAKED_PENALTY, PEAKED_HEIGHT = 0.02, 0.75
ATOM_BIAS = 0.04  # in SEs of a typical row
WIDEST_ATOM = 0.1  # its variance, over that of a typical row's noise
FEW_PERSONS = 25
OUT_OF_REACH = 4.0  # a form is given up if its log evidence must fall this far below the best


@dataclass(frozen=True)
class Contest:
    """The path of splines, and the rows in the standard units that those splines set.

    θ = origin + unit · z, where the origin is G's mean and the unit a typical row's marginal SD.
    """

    layout: Layout
    model: SmoothModel
    path: list[PathPoint]
    rows: Rows
    origin: float
    unit: float

    @classmethod
    def of(cls, layout: Layout, likelihood: Likelihood, penalty: float | None) -> "Contest":
        model = SmoothModel.of(layout, layout.reduce(likelihood.matrix), likelihood.weights)
        path = list(model.path()) if penalty is None else [model.fit(penalty, model.centre)]
        theta, widths = layout.domain.points[layout.modelled], layout.widths[layout.modelled]
        masses = model.objective.mass(np.array([found.optimum.point for found in path]))
        mass = _shares(path) @ masses
        origin, noise = float(mass @ theta), min(island.noise for island in layout.islands)
        unit = float(np.sqrt(mass @ (theta - origin) ** 2 + noise**2))
        z = (theta - origin) / unit
        _, values, sharing = exact_ties(likelihood.sample)
        tied = sharing.size and sharing.max() > 1
        peak = values[sharing.argmax()] if tied else theta[(masses[-1] / widths).argmax()]
        frame = Frame(z, widths / unit, mass, (peak - origin) / unit)
        data, background = likelihood.sample.data, likelihood.matrix @ layout.fixed

        def at(places: Array) -> Array:
            logs = data.log_likelihood(origin + unit * places).T - likelihood.offset
            return (1 - layout.fixed.sum()) * np.exp(np.clip(logs, -200, 200)) + background

        sharpest = float(np.clip(data.approximation()[1].min() / unit, 1e-4, 1))
        rows = Rows(frame, model.objective.matrix, likelihood.weights, at, sharpest)
        return cls(layout, model, path, rows, origin, unit)

    @property
    def penalty(self) -> float:
        """The splines' penalty: its geometric mean by evidence."""
        return float(np.exp(_shares(self.path) @ np.log([found.strength for found in self.path])))

    @property
    def noise(self) -> float:
        """A typical likelihood's width, in standard units."""
        return min(island.noise for island in self.layout.islands) / self.unit

    def splines(self) -> list[Candidate]:
        odds = SPLINE_LOG_ODDS + self._same_prior(self.rows.frame.sd)
        return [spline_candidate(self.model, found, odds) for found in self.path]

    def candidates(self, *, shapeless: bool) -> list[Candidate]:
        """Every fit with a prospect of a share. `shapeless` rows allow only a normal or a point."""
        found = [] if shapeless else self.splines()
        frame = self.rows.frame
        height = (frame.mass / frame.widths).max() * frame.sd
        peaked = self.penalty < PEAKED_PENALTY and height > PEAKED_HEIGHT
        for form in (NORMAL, POINT) if shapeless else FORMS:
            least = max((c.log_evidence for c in found), default=-np.inf) - OUT_OF_REACH
            # Beside a normal that fits badly, an atom still shows where to try one beside a spline.
            scouting = form is SPIKE and peaked
            # A form that cannot be fitted simply gets no share.
            with suppress(ConvergenceError), np.errstate(all="ignore"):
                odds = form.log_odds(frame)
                found.append(form_candidate(form, self.rows, odds, -np.inf if scouting else least))
                if scouting:
                    found += self._spiked_splines(found[-1])
        # Laplace's approximation flatters a flexible fit to a handful of persons.
        doubt = np.log1p(FEW_PERSONS / self.rows.weights.sum())
        return [
            c if c.name == NORMAL.name else replace(c, log_evidence=c.log_evidence - doubt)
            for c in [c for c in found if not self._hides_a_cluster(c)] or self.splines()
        ]

    def _spiked_splines(self, spike: Candidate) -> Iterator[Candidate]:
        """Splines beside an atom, which starts where it lay beside a normal."""
        place, place_sd = spike.optimum.point[0], np.linalg.norm(spike.optimum.model.axes[0])

        def beside(place: float) -> SmoothModel:
            return self.model.with_atom(
                self.rows.at(np.array([place]))[0], spike.estimate.sizes[0, 0]
            )

        # The atom moves to the bottom of the parabola through three fits.
        step, model = 2 * place_sd, beside(place)
        middle = model.fit(SLAB_PENALTIES[2], model.centre).optimum
        left, right = (
            beside(place + shift).fit(SLAB_PENALTIES[2], middle.point).optimum.value
            for shift in (-step, step)
        )
        bend = max(left + right - 2 * middle.value, 0.5)
        place += step * np.clip((left - right) / (2 * bend), -3, 3)
        place_sd, model = step / np.sqrt(bend), beside(place)

        odds = SPIKED_SPLINE_LOG_ODDS + self._same_prior(float(np.exp(spike.optimum.point[-1])))
        odds += np.log(place_sd / (LOCATION_SD * self.rows.frame.sd))
        # A slab that is not smooth at the atom pulls it slightly off, however many rows there are.
        doubt = np.hypot(1.5 * place_sd, ATOM_BIAS * self.noise)
        for found in model.path(penalties=SLAB_PENALTIES):
            yield spline_candidate(model, found, odds, atom=(place, doubt))

    def _hides_a_cluster(self, candidate: Candidate) -> bool:
        """Whether an atom stands for a cluster too narrow for a spline, but wide for its rows.

        Pulling such rows to one point would be worse than leaving them alone. This is the score
        test that the atom's variance is zero, with a step of Newton's method for its size.
        """
        if not candidate.has_atoms:
            return False
        rows, (_, (places,), (sizes,)) = self.rows, candidate.estimate
        left, middle, right = (rows.at(places + k * self.noise / 2) for k in (-1, 0, 1))
        scores = (
            2 * (left + right - 2 * middle) * sizes[:, None] / rows.marginals(candidate.estimate)
        )
        slope, information = scores @ rows.weights, scores**2 @ rows.weights
        return bool(
            ((slope > 3 * np.sqrt(information)) & (slope > WIDEST_ATOM * information)).any()
        )

    def _same_prior(self, sd: float) -> float:
        """What a spline's log evidence gains by taking the forms' prior on its mean and SD."""
        if len(self.layout.islands) > 1:
            return 0.0
        spread = self.layout.islands[0].spread / self.unit
        forms = log_prior_of_sd(sd) - np.log(LOCATION_SD / spread)
        # Near a normal, ∂(mean, log SD) / ∂(the quadratic's coefficients) is SD⁴.
        return float(forms + 4 * np.log(min(sd / spread, 1)) + 2 * np.log(QUADRATIC_SD))


def _shares(path: list[PathPoint]) -> Array:
    return normalised_exp(np.array([found.log_evidence for found in path]))
