"""Saved fits: versioned JSON that holds G and its uncertainty, and no person's data."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

import gmodel
from gmodel.data.base import Data
from gmodel.distribution.draws import Draws
from gmodel.distribution.known import Normal
from gmodel.distribution.prior import Distribution
from gmodel.distribution.support import Support
from gmodel.errors import InputError
from gmodel.fitting import Census, Fit
from gmodel.io.atomic import atomic_path
from gmodel.links import LINKS
from gmodel.priors.base import Solution

FORMAT = "gmodel fit"
VERSION = 1
MAX_BYTES = 500_000_000


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    kind = next((k for k in fit.kind.__mro__ if k.__name__ in gmodel.__all__), Data)
    content = {
        "kind": kind.__name__,
        "learnt": dict(fit.learnt),
        "method": fit.method,
        "census": asdict(fit.census),
        "data_notes": list(fit.data_notes),
        "solution": _solution_as_json(fit.solution),
    }
    document = {
        "format": FORMAT,
        "version": VERSION,
        "checksum": _checksum(content),
        "fit": content,
    }
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(document, allow_nan=False), encoding="utf-8")


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. It scores new persons exactly as the original did."""
    if Path(path).stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than any saved fit. Give the file that save() wrote.")
    damaged = (
        f"{path} is damaged or is not a saved gmodel fit ({{}}). Restore it, or save the fit again."
    )
    try:
        document = json.loads(Path(path).read_bytes())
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
        solution, census = _solution(content["solution"]), Census(**content["census"])
        notes = tuple(content["data_notes"])
        return Fit(solution, kind, content["learnt"], content["method"], census, notes)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(damaged.format(f"it lacks {error}")) from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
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


def _support_as_json(domain: Support) -> dict[str, Any]:
    nodes, atoms = domain.nodes.tolist(), domain.atoms.tolist()
    return {"nodes": nodes, "atoms": atoms, "open_ends": list(domain.open_ends)}
