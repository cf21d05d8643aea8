"""Saved fits: versioned JSON that holds G and its uncertainty, and no person's data."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import gmodel
from gmodel.atomic import write_whole
from gmodel.data.base import Data
from gmodel.distribution.draws import Draws
from gmodel.distribution.known import Normal
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.errors import InputError
from gmodel.fitting import Fit, RowCounts
from gmodel.links import LINKS
from gmodel.priors.base import Solution
from gmodel.regression.formulas import Formula
from gmodel.regression.linear import Linear
from gmodel.regression.location_scale import Regression, Units
from gmodel.regression.precision import Curve
from gmodel.regression.request import Encoder

FORMAT = "gmodel fit"
VERSION = 1
MAX_BYTES = 500_000_000


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    kind = next((k for k in fit.kind.__mro__ if k.__name__ in dir(gmodel)), Data)
    content = {
        "kind": kind.__name__,
        "learnt": dict(fit.calibration),
        "method": fit.method,
        "census": asdict(fit.census),
        "data_notes": list(fit.data_notes),
        "solution": _solution_as_json(fit.solution),
        "regression": fit.regression and _regression_as_json(fit.regression),
    }
    document = {
        "format": FORMAT,
        "version": VERSION,
        "checksum": _checksum(content),
        "fit": content,
    }
    write_whole(path, json.dumps(document, allow_nan=False).encode())


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. It scores new persons exactly as the original did."""
    file = Path(path).expanduser()
    try:
        raw = file.read_bytes() if file.stat().st_size <= MAX_BYTES else None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    if raw is None:
        raise InputError(f"{path} is larger than any saved fit. Give the file that save() wrote.")
    damaged = (
        f"{path} is damaged or is not a saved gmodel fit ({{}}). Restore it, or save the fit again."
    )
    try:
        document = json.loads(raw)
        if document["format"] != FORMAT:
            raise ValueError("it has another format")
        if document["version"] > VERSION:
            raise InputError(
                f"{path} was saved by a newer gmodel, in format version {document['version']}; "
                f"this one reads up to version {VERSION}. Upgrade gmodel."
            )
        content = document["fit"]
        if document["checksum"] != _checksum(content):
            raise ValueError("its content has changed since it was saved")
        kind = getattr(gmodel, content["kind"])
        if not issubclass(kind, Data):
            raise ValueError("it names no kind of data")
        solution, census = _solution(content["solution"]), RowCounts(**content["census"])
        notes = tuple(content["data_notes"])
        regression = content["regression"] and _regression(content["regression"])
        learnt, method = content["learnt"], content["method"]
        return Fit(solution, kind, learnt, method, census, notes, regression=regression)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(damaged.format(f"it lacks {error}")) from None
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise InputError(damaged.format(error)) from None


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _solution_as_json(solution: Solution) -> dict[str, Any]:
    prior, draws = solution.prior, solution.draws
    return {
        "link": prior.domain.link.name,
        "prior": (
            {"normal": [prior.location, prior.scale]}
            if isinstance(prior, Normal)
            else _support_as_json(prior.domain) | {"mass": prior.mass.tolist()}
        ),
        "draws": _support_as_json(draws.domain)
        | {"mass": draws.mass.tolist(), "weights": draws.weights.tolist()},
        "log_likelihood": solution.log_likelihood,
        "plug_in": solution.plug_in,
        "notes": list(solution.notes),
        "details": dict(solution.details),
        "table": {name: column.tolist() for name, column in solution.table.items()},
    }


def _solution(saved: dict[str, Any]) -> Solution:
    link, prior, draws = LINKS[saved["link"]], saved["prior"], saved["draws"]

    def support(part: dict[str, Any]) -> Support:
        below, above = part["open_ends"]
        return Support(np.array(part["nodes"]), np.array(part["atoms"]), link, (below, above))

    return Solution(
        Normal(prior["normal"][0], prior["normal"][1], link)
        if "normal" in prior
        else Distribution(support(prior), np.array(prior["mass"])),
        Draws(support(draws), np.array(draws["mass"]), np.array(draws["weights"])),
        saved["log_likelihood"],
        saved["plug_in"],
        tuple(saved["notes"]),
        saved["details"],
        {name: np.array(column) for name, column in saved["table"].items()},
    )


def _regression_as_json(regression: Regression) -> dict[str, Any]:
    """All but its members, who are persons."""

    def lists(fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: np.asarray(values).tolist() for name, values in fields.items()}

    return {
        "recipe": asdict(regression.recipe),
        "curve": regression.curve and lists(asdict(regression.curve)),
        "location_units": lists(regression.location_units._asdict()),
        "scale_units": lists(regression.scale_units._asdict()),
        "location": lists(asdict(regression.location)),
        "log_scale": lists(asdict(regression.log_scale)),
        "spread": regression.spread,
        "df": regression.df,
        "ridge": regression.ridge,
        "solution": _solution_as_json(regression.solution),
    }


def _regression(saved: dict[str, Any]) -> Regression:
    def arrays(part: str) -> dict[str, Any]:
        return {name: np.array(v, float) for name, v in saved[part].items() if v is not None}

    def linear(part: str) -> Linear:
        fields = arrays(part)
        # A list with no rows has lost its width.
        coupling = fields["coupling"].reshape(len(fields["effects"]), len(fields["coefficients"]))
        return Linear(**fields | {"coupling": coupling})

    recipe, curve = saved["recipe"], saved["curve"]
    formulas = {role: recipe[role] and Formula(**recipe[role]) for role in ("location", "scale")}
    return Regression(
        Encoder(**recipe | formulas),
        curve and Curve(curve["low"], curve["high"], np.array(curve["trend"])),
        Units(**arrays("location_units")),
        Units(**arrays("scale_units")),
        linear("location"),
        linear("log_scale"),
        saved["spread"],
        saved["df"],
        saved["ridge"],
        _solution(saved["solution"]),
    )


def _support_as_json(domain: Support) -> dict[str, Any]:
    nodes, atoms = domain.nodes.tolist(), domain.atoms.tolist()
    return {"nodes": nodes, "atoms": atoms, "open_ends": list(domain.open_ends)}
