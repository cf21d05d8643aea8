"""Saved joint fits: versioned JSON that holds G and its uncertainty, and no person's data."""

import os
from dataclasses import asdict
from typing import Any

import numpy as np

from gmodel.errors import InputError
from gmodel.io.document import Format
from gmodel.io.saved import KINDS, kind_name
from gmodel.joint.battery import Traits
from gmodel.joint.model import JointFitted, Member, Outlying
from gmodel.joint.normals import Normals
from gmodel.links import LINKS
from gmodel.rows import RowCounts


def save(fit: JointFitted, path: str | os.PathLike[str]) -> None:
    traits, far = fit.traits, fit.outlying
    for name, link in zip(traits.names, traits.links, strict=True):
        if not isinstance(name, str | int):
            raise InputError(f"The name {name!r} cannot be saved. Name the values with text.")
        if LINKS.get(link.name) is not link:
            raise InputError(f"{name!r} has a link of your own, which cannot be saved.")
    content = {
        "names": list(traits.names),
        "links": [link.name for link in traits.links],
        "origin": traits.origin.tolist(),
        "unit": traits.unit.tolist(),
        "members": [
            {
                "name": member.name,
                "share": member.share,
                "normals": _as_json(member.normals),
                "draws": [_as_json(draw) for draw in member.draws],
            }
            for member in fit.members
        ],
        "outlying": far and far._asdict() | {"normals": _as_json(far.normals)},
        "kinds": [kind_name(kind) for kind in fit.kinds],
        "calibrations": [dict(calibration) for calibration in fit.calibrations],
        "method": fit.method,
        "log_likelihood": fit.log_likelihood,
        "size": fit.size,
        "row_counts": asdict(fit.row_counts),
        "notes": list(fit.notes),
    }
    FORMAT.write(content, path)


def _fitted(saved: dict[str, Any]) -> JointFitted:
    links, far = tuple(LINKS[name] for name in saved["links"]), saved["outlying"]
    return JointFitted(
        Traits(tuple(saved["names"]), links, np.array(saved["origin"]), np.array(saved["unit"])),
        tuple(map(_member, saved["members"])),
        far and Outlying(far["share"], _normals(far["normals"]), far["persons"]),
        tuple(KINDS[name] for name in saved["kinds"]),
        tuple(saved["calibrations"]),
        saved["method"],
        saved["log_likelihood"],
        saved["size"],
        RowCounts(**saved["row_counts"]),
        tuple(saved["notes"]),
    )


FORMAT = Format("gmodel joint fit", 1, _fitted)


def _as_json(normals: Normals) -> dict[str, Any]:
    return {name: values.tolist() for name, values in vars(normals).items() if values is not None}


def _normals(saved: dict[str, Any]) -> Normals:
    return Normals(**{name: np.array(values, float) for name, values in saved.items()})


def _member(saved: dict[str, Any]) -> Member:
    draws = [_normals(draw) for draw in saved["draws"]]
    return Member(saved["name"], saved["share"], _normals(saved["normals"]), draws.copy)
