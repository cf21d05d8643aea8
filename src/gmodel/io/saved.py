"""Saved fits: versioned JSON that holds G and its uncertainty, and no person's data."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from gmodel.data.base import Data
from gmodel.data.binomial import Binomial
from gmodel.data.correlations import Correlations
from gmodel.data.estimates import Estimates, Ratios
from gmodel.data.intraclass import IntraclassCorrelations
from gmodel.data.loglikelihood import LogLikelihood
from gmodel.data.means import Means
from gmodel.data.poisson import Poisson
from gmodel.data.reliability import Alphas, Reliabilities
from gmodel.data.two_by_two import TwoByTwo
from gmodel.distribution.draws import FINE_BITS, Draws
from gmodel.distribution.known import Normal
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.io.document import Format, packed, unpacked
from gmodel.irt.responses import Responses
from gmodel.irt.scores.kind import Scores
from gmodel.irt.sum_scores import SumScores
from gmodel.links import LINKS
from gmodel.model import Fitted
from gmodel.priors.base import Solution
from gmodel.regression.conditional import Regression
from gmodel.regression.formulas import Formula
from gmodel.regression.linear import Linear
from gmodel.regression.precision import Curve
from gmodel.regression.spec import Encoder
from gmodel.regression.tilt import Basis, Tilt
from gmodel.regression.units import Units
from gmodel.rows import RowCounts

VERSION = 3  # earlier versions list the draws' masses, and lack the keys read with a default
#: A kind of the user's own is saved as the nearest of these that it derives from.
KINDS: dict[str, type[Data]] = {
    kind.__name__: kind
    for kind in (
        Data,
        Estimates,
        Ratios,
        Means,
        TwoByTwo,
        Correlations,
        IntraclassCorrelations,
        Binomial,
        Poisson,
        Alphas,
        Reliabilities,
        LogLikelihood,
        Responses,
        Scores,
        SumScores,
    )
}


def save(fit: Fitted, path: str | os.PathLike[str]) -> None:
    fit = fit.for_others()
    content = {
        "kind": kind_name(fit.kind),
        "learnt": dict(fit.calibration),
        "method": fit.method,
        "census": asdict(fit.row_counts),
        "data_notes": list(fit.notes),
        "solution": _solution_as_json(fit.solution),
        "regression": fit.regression and _regression_as_json(fit.regression),
    }
    FORMAT.write(content, path)


def kind_name(kind: type[Data]) -> str:
    return next(base for base in kind.__mro__ if base in KINDS.values()).__name__


def _fitted(content: dict[str, Any]) -> Fitted:
    if (kind := KINDS.get(content["kind"])) is None:
        raise ValueError("it names no kind of data")
    solution, counts = _solution(content["solution"]), RowCounts(**content["census"])
    notes = tuple(content["data_notes"])
    regression = content["regression"] and _regression(content["regression"])
    return Fitted(solution, regression, kind, content["learnt"], content["method"], counts, notes)


FORMAT = Format("gmodel fit", VERSION, _fitted)


def _solution_as_json(solution: Solution) -> dict[str, Any]:
    prior, draws = solution.prior, solution.draws
    return {
        "link": prior.domain.link.name,
        "prior": (
            {"normal": [prior.location, prior.scale]}
            if isinstance(prior, Normal)
            else _support_as_json(prior.domain) | {"mass": prior.mass.tolist()}
        ),
        "draws": _support_as_json(draws.domain) | _draws_as_json(draws),
        "log_likelihood": solution.log_likelihood,
        "plug_in": solution.plug_in,
        "notes": [*solution.notes, *solution.interval_notes],
        "details": dict(solution.details),
        "table": {name: column.tolist() for name, column in solution.table.items()},
    }


def _solution(saved: dict[str, Any]) -> Solution:
    link, prior, draws = LINKS[saved["link"]], saved["prior"], saved["draws"]
    notes = saved["notes"]  # the format has one list, in which those on intervals begin alike
    on_intervals = tuple(note for note in notes if note.startswith("Intervals "))

    def support(part: dict[str, Any]) -> Support:
        below, above = part["open_ends"]
        nodes, atoms = np.array(part["nodes"]), np.array(part["atoms"])
        ranges = np.reshape(part.get("atom_ranges", []), (-1, 2))
        return Support(nodes, atoms, link, (below, above), part.get("guarded", False), ranges)

    return Solution(
        Normal(prior["normal"][0], prior["normal"][1], link)
        if "normal" in prior
        else Distribution(support(prior), np.array(prior["mass"])),
        _draws(support(draws), draws),
        saved["log_likelihood"],
        saved["plug_in"],
        tuple(note for note in notes if note not in on_intervals),
        saved["details"],
        {name: np.array(column) for name, column in saved["table"].items()},
        on_intervals,
    )


def _draws_as_json(draws: Draws) -> dict[str, Any]:
    found = {"weights": packed(draws.weights)}
    if draws.normals is not None:
        return found | {"normals": packed(draws.normals)}
    assert draws.bits
    return found | {"bits": draws.bits, "codes": packed(draws.codes(draws.bits))}


def _draws(domain: Support, saved: dict[str, Any]) -> Draws:
    if "mass" in saved:
        listed = Draws(domain, np.array(saved["mass"]), np.array(saved["weights"]))
        return listed.compacted(FINE_BITS)
    weights = unpacked(saved["weights"])
    if "normals" in saved:
        return Draws.of_normals(domain, unpacked(saved["normals"]), weights)
    return Draws.of_codes(domain, unpacked(saved["codes"]), saved["bits"], weights)


def _regression_as_json(regression: Regression) -> dict[str, Any]:
    """All but its members, who are persons."""

    def lists(fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: np.asarray(values).tolist() for name, values in fields.items()}

    return {
        "recipe": asdict(regression.encoder),
        "curve": regression.curve and lists(asdict(regression.curve)),
        "location_units": lists(regression.location_units._asdict()),
        "scale_units": lists(regression.scale_units._asdict()),
        "location": lists(asdict(regression.location)),
        "log_scale": lists(asdict(regression.log_scale)),
        "spread": regression.spread,
        "df": regression.df,
        "ridge": regression.ridge,
        "solution": _solution_as_json(regression.solution),
        "tilt": (tilt := regression.tilt)
        and {
            "basis": lists(tilt.basis._asdict()),
            "fits": [lists(asdict(fit)) for fit in tilt.fits],
            "is_anchored": tilt.is_anchored,
        },
    }


def _regression(saved: dict[str, Any]) -> Regression:
    def arrays(part: dict[str, Any]) -> dict[str, Any]:
        return {name: np.array(v, float) for name, v in part.items() if v is not None}

    def linear(part: dict[str, Any]) -> Linear:
        fields = arrays(part)
        # A list with no rows has lost its width.
        coupling = fields["coupling"].reshape(len(fields["effects"]), len(fields["coefficients"]))
        return Linear(**fields | {"coupling": coupling})

    recipe, curve, tilt = saved["recipe"], saved["curve"], saved.get("tilt")
    formulas = {role: recipe[role] and Formula(**recipe[role]) for role in ("location", "scale")}
    return Regression(
        Encoder(**recipe | formulas),
        curve
        and Curve(
            curve["low"], curve["high"], np.array(curve["trend"]), curve.get("measure", "se")
        ),
        Units(**arrays(saved["location_units"])),
        Units(**arrays(saved["scale_units"])),
        linear(saved["location"]),
        linear(saved["log_scale"]),
        saved["spread"],
        saved["df"],
        saved["ridge"],
        solution=_solution(saved["solution"]),
        tilt=tilt
        and Tilt(
            Basis(**arrays(tilt["basis"])), tuple(map(linear, tilt["fits"])), tilt["is_anchored"]
        ),
    )


def _support_as_json(domain: Support) -> dict[str, Any]:
    return {
        "nodes": domain.nodes.tolist(),
        "atoms": domain.atoms.tolist(),
        "open_ends": list(domain.open_ends),
        "guarded": domain.guarded,
        "atom_ranges": domain.atom_ranges.tolist(),
    }
