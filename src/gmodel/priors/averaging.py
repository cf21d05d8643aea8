"""The default fit: a few penalised fits, averaged by their evidence."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from gmodel.arrays import Array, normalised_exp
from gmodel.data.base import Sample
from gmodel.distribution.draws import Draws
from gmodel.distribution.layout import Layout, lay_out
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.errors import ConvergenceError
from gmodel.priors.base import Likelihood, Solution
from gmodel.priors.candidates import Candidate, Rows, form_candidate, spline_candidate
from gmodel.priors.forms import FORMS, NORMAL, POINT, Frame, Shapes
from gmodel.priors.smooth import PathPoint, SmoothModel
from gmodel.solver.newton import confirm

DRAWS = 256
LEAST_SHARE = 0.01
OUT_OF_REACH = 4.0  # a form is given up if its log evidence must fall this far below the best
ATOMS_SHOWN = (0.4, 0.7)  # the estimate's atoms fade in as their probability crosses this range
ATOM_PLACES = np.linspace(-3.3, 3.3, 12)  # where an atom may lie in a draw, in SDs of its place
SPREAD_DEVIANCE = 2.71  # the 5% point of the test that a variance is zero
CLEAR_LOG_EVIDENCE = np.log(20)


def average_fits(sample: Sample, grid: Array | None, penalty: float | None = None) -> Solution:
    layout = lay_out(sample, grid)
    likelihood = Likelihood.of(sample, layout.domain)
    model = SmoothModel.of(layout, layout.reduce(likelihood.matrix), likelihood.weights)
    path = list(model.path()) if penalty is None else [model.fit(penalty, model.centre)]
    splines = [spline_candidate(model, found) for found in path]
    rows, origin, unit = _frame_rows(layout, likelihood, model, path)
    candidates = splines
    if penalty is None:
        forms = _form_candidates(rows, max(c.log_evidence for c in splines))
        if not np.ptp(sample.data.approximation()[0]) and forms:
            # Rows that are all alike have no shape, and no side to lean to.
            candidates = [c for c in forms if c.name in (NORMAL.name, POINT.name)]
        else:
            candidates = splines + forms
    notes = _notes(candidates, layout)
    if grid is not None:  # G must stay on the user's grid
        candidates = [c for c in candidates if not c.has_atoms]

    shares = normalised_exp(np.array([c.log_evidence for c in candidates]))
    shares = np.maximum(shares - LEAST_SHARE, 0)  # so that a fit enters the average gradually
    chosen = [c for c, share in zip(candidates, shares, strict=True) if share]
    shares = shares[shares > 0] / shares.sum()
    confirm([c.optimum for c in chosen])

    has_atoms = np.array([c.has_atoms for c in chosen])
    shown = shares * np.where(has_atoms, np.interp(shares @ has_atoms, ATOMS_SHOWN, (0, 1)), 1)
    shown /= shown.sum()
    estimates = [c.estimate for c, share in zip(chosen, shown, strict=True) if share]
    domain, mass = _on_one_support(estimates, layout, origin, unit)
    prior = Distribution(domain, shown[shown > 0] @ mass)
    log_marginals = np.log(shown[shown > 0] @ np.vstack([rows.marginals(e) for e in estimates]))

    drawn = [
        c.draw(8 * int(np.ceil(share * DRAWS / 8 + 0.5)))
        for c, share in zip(chosen, shares, strict=True)
    ]
    weights = np.concatenate([share * w for share, (_, w) in zip(shares, drawn, strict=True)])
    draws = Draws(*_on_one_support([_snapped(*d) for d in drawn], layout, origin, unit), weights)

    evidence = normalised_exp(np.array([found.log_evidence for found in path]))
    details = {
        "penalty": float(np.exp(evidence @ np.log([found.strength for found in path]))),
        "shares": {
            name: float(sum(s for c, s in zip(chosen, shown, strict=True) if c.name == name))
            for name in dict.fromkeys(c.name for c, s in zip(chosen, shown, strict=True) if s)
        },
    }
    log_likelihood = float(likelihood.weights @ (likelihood.offset + log_marginals))
    return Solution(prior, draws, log_likelihood, notes=notes, details=details)


def _frame_rows(
    layout: Layout, likelihood: Likelihood, model: SmoothModel, path: Sequence[PathPoint]
) -> tuple[Rows, float, float]:
    """The rows in standard units, which the splines' own mean and SD set; and those units."""
    theta, widths = layout.domain.points[layout.modelled], layout.widths[layout.modelled]
    masses = model.objective.mass(np.array([found.optimum.point for found in path]))
    mass = normalised_exp(np.array([found.log_evidence for found in path])) @ masses
    origin = float(mass @ theta)
    noise = min(island.noise for island in layout.islands)
    unit = float(np.sqrt(mass @ (theta - origin) ** 2 + noise**2))
    z = (theta - origin) / unit
    frame = Frame(z, widths / unit, mass, peak=z[(masses[-1] / widths).argmax()])
    data, background = likelihood.sample.data, likelihood.matrix @ layout.fixed

    def at(places: Array) -> Array:
        logs = data.log_likelihood(origin + unit * places).T - likelihood.offset
        return (1 - layout.fixed.sum()) * np.exp(np.clip(logs, -200, 200)) + background

    sharpest = float(np.clip(data.approximation()[1].min() / unit, 1e-4, 1))
    return Rows(frame, model.objective.matrix, likelihood.weights, at, sharpest), origin, unit


def _form_candidates(rows: Rows, best_evidence: float) -> list[Candidate]:
    found = []
    for form in FORMS:
        # A form that cannot be fitted simply gets no share.
        with suppress(ConvergenceError), np.errstate(all="ignore"):
            found.append(form_candidate(form, rows, best_evidence - OUT_OF_REACH))
            best_evidence = max(best_evidence, found[-1].log_evidence)
    return found


def _snapped(shapes: Shapes, weights: Array) -> Shapes:
    """Draws whose atoms lie at a few shared places, so that posteriors stay cheap."""
    centre = weights @ shapes.places
    sd = np.sqrt(weights @ (shapes.places - centre) ** 2) + 1e-300
    nearest = np.abs(((shapes.places - centre) / sd)[..., None] - ATOM_PLACES).argmin(axis=-1)
    return shapes._replace(places=centre + sd * ATOM_PLACES[nearest])


def _on_one_support(
    stacks: Sequence[Shapes], layout: Layout, origin: float, unit: float
) -> tuple[Support, Array]:
    """All these priors as rows of masses, on the layout's points and every atom among them."""
    mass, domain = layout.restore(np.vstack([stack.density for stack in stacks])), layout.domain
    places = np.unique(np.concatenate([stack.places.ravel() for stack in stacks]))
    if not places.size:
        return domain, mass
    sizes = np.vstack(
        [(s.sizes[..., None] * (s.places[..., None] == places)).sum(axis=1) for s in stacks]
    )
    domain = Support(domain.nodes, origin + unit * places, domain.link, domain.open_ends)
    return domain, np.hstack([mass, (1 - layout.fixed.sum()) * sizes])


def _notes(candidates: Sequence[Candidate], layout: Layout) -> tuple[str, ...]:
    """What the data cannot tell."""
    by_name = {c.name: c for c in candidates}
    best = max(candidates, key=lambda c: c.log_evidence)
    point, normal = by_name.get(POINT.name), by_name.get(NORMAL.name)
    if (
        point
        and normal
        and 2 * (max(normal.log_likelihood, best.log_likelihood) - point.log_likelihood)
        < SPREAD_DEVIANCE
    ):
        return (
            "No spread is detectable: noise alone could explain the differences between rows, so "
            "the true values may all be equal.",
        )
    if normal and best.log_evidence - normal.log_evidence + NORMAL.log_odds < CLEAR_LOG_EVIDENCE:
        link = layout.domain.link.name
        scale = {"identity": "", "reliability": " in -log(1 - reliability)"}.get(
            link, f" on the {link} scale"
        )
        return (f"The data cannot tell the shape of G from a normal distribution{scale}.",)
    return ()
