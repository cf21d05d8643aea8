"""The default fit: a few penalised fits, averaged by their evidence."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gmodel.arrays import TINY, Array, normalised_exp
from gmodel.data.base import Sample
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.grid.nodes import Layout, lay_out
from gmodel.priors.base import Likelihood, Solution, bounded_persons
from gmodel.priors.spline.candidates import Candidate
from gmodel.priors.spline.contest import Contest
from gmodel.priors.spline.log_spline import PENALTIES
from gmodel.priors.spline.parametric import NORMAL, POINT, Shapes
from gmodel.solver.newton import confirm

DRAWS = 224
LEAST_SHARE = 0.01
ATOMS_SHOWN = (0.4, 0.7)  # the estimate's atoms fade in as their probability crosses this range
ATOM_PLACES = np.linspace(-3.3, 3.3, 12)  # where an atom may lie in a draw, in SDs of its place
SPREAD_DEVIANCE = 2.71  # the 5% point of the test that a variance is zero
CLEAR_LOG_EVIDENCE = np.log(20)
UNBOUNDED = (
    "No row bounds its true value on both sides, as when every score is zero or perfect. How far "
    "out G lies is then the prior's guess, and not a finding."
)


def average_fits(sample: Sample, grid: Array | None, penalty: float | None = None) -> Solution:
    """The default prior, or with a `penalty` the one spline that has it."""
    layout = lay_out(sample, grid)
    likelihood = Likelihood.of(sample, layout.domain)
    blurred = penalty is None and sample.data.detail != "any"
    contest = Contest.of(layout, likelihood, float(PENALTIES[0]) if blurred else penalty)
    if blurred:
        splines = [] if sample.data.detail == "normal" else contest.splines()
        candidates = splines + contest.candidates(shapeless=True)
    elif penalty is None:
        candidates = contest.candidates(shapeless=not np.ptp(sample.data.approximation()[0]))
    else:
        candidates = contest.splines()
    notes = _notes(candidates, layout) if bounded_persons(sample) else (UNBOUNDED,)
    if grid is not None:  # G must stay on the user's grid
        candidates = [c for c in candidates if not c.has_atoms] or contest.splines()

    # Lowering every share alike lets a fit enter the average gradually as the data change.
    shares = normalised_exp(np.array([c.log_evidence for c in candidates])) - LEAST_SHARE
    chosen, shares = _positive(candidates, shares)
    confirm([c.optimum for c in chosen])

    has_atoms = np.array([c.has_atoms for c in chosen])
    fading = np.interp(shares @ has_atoms, ATOMS_SHOWN, (0, 1))
    shown, shown_shares = _positive(chosen, shares * np.where(has_atoms, fading, 1))
    domain, masses = _on_one_support([c.estimate for c in shown], contest)
    marginals = shown_shares @ np.vstack([contest.rows.marginals(c.estimate) for c in shown])
    by_name: Counter = Counter()
    for candidate, share in zip(shown, shown_shares.tolist(), strict=True):
        by_name[candidate.name] += share
    return Solution(
        Distribution(domain, shown_shares @ masses),
        _draws(chosen, shares, contest),
        float(likelihood.weights @ (likelihood.offset + np.log(marginals))),
        notes=notes,
        details={"penalty": contest.penalty, "shares": dict(by_name.most_common())},
    )


def _positive(candidates: Sequence[Candidate], shares: Array) -> tuple[list[Candidate], Array]:
    kept = np.flatnonzero(shares > 0)
    return [candidates[k] for k in kept.tolist()], shares[kept] / shares[kept].sum()


def _draws(chosen: Sequence[Candidate], shares: Array, contest: Contest) -> Draws:
    stacks, weights = [], []
    for candidate, share in zip(chosen, shares, strict=True):
        shapes, importance = candidate.draw(8 * int(share * DRAWS / 8 + 1.7))
        stacks.append(_snapped(shapes, importance) if candidate.has_atoms else shapes)
        weights.append(share * importance)
    return Draws(*_on_one_support(stacks, contest), np.concatenate(weights))


def _snapped(shapes: Shapes, weights: Array) -> Shapes:
    """Draws whose atoms lie at a few shared places, so that posteriors stay cheap."""
    centre = weights @ shapes.places
    sd = np.sqrt(weights @ (shapes.places - centre) ** 2) + TINY
    nearest = np.abs(((shapes.places - centre) / sd)[..., None] - ATOM_PLACES).argmin(axis=-1)
    return shapes._replace(places=centre + sd * ATOM_PLACES[nearest])


def _on_one_support(stacks: Sequence[Shapes], contest: Contest) -> tuple[Support, Array]:
    """All these priors as rows of masses, on the layout's points and every atom among them."""
    layout, domain = contest.layout, contest.layout.domain
    mass = layout.restore(np.vstack([stack.density for stack in stacks]))
    places = np.unique(np.concatenate([stack.places.ravel() for stack in stacks]))
    if not places.size:
        return domain, mass
    sizes = (1 - layout.fixed.sum()) * np.vstack([stack.sizes_at(places) for stack in stacks])
    atoms = contest.origin + contest.unit * places
    return Support(domain.nodes, atoms, domain.link, domain.open_ends), np.hstack([mass, sizes])


def _notes(candidates: Sequence[Candidate], layout: Layout) -> tuple[str, ...]:
    """What the data cannot tell."""
    by_name = {c.name: c for c in candidates}
    best = max(candidates, key=lambda c: c.log_evidence)
    point, normal = by_name.get(POINT.name), by_name.get(NORMAL.name)
    if normal is None or layout.has_strays:
        return ()
    highest = max(normal.log_likelihood, best.log_likelihood)
    if point and 2 * (highest - point.log_likelihood) < SPREAD_DEVIANCE:
        return (
            "There is no detectable spread: noise alone could explain the differences between "
            "rows. The data limit the SD only from above, and the true values may all be equal.",
        )
    if best.log_evidence - (normal.log_evidence - NORMAL.favour) < CLEAR_LOG_EVIDENCE:
        link = layout.domain.link.name
        scales = {"identity": "", "reliability": " in -log(1 - reliability)"}
        scale = scales.get(link, f" on the {link} scale")
        return (f"The shape of G is not distinguishable from normal{scale}.",)
    return ()
