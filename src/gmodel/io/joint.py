"""Saved joint fits: versioned JSON that holds G and its uncertainty, and no person's data."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from gmodel.atomic import write_whole
from gmodel.errors import InputError
from gmodel.io.saved import KINDS, MAX_BYTES, checksum
from gmodel.joint.battery import Traits
from gmodel.joint.model import JointFitted, Member, Outlying
from gmodel.joint.normals import Normals
from gmodel.links import LINKS
from gmodel.rows import RowCounts

FORMAT = "gmodel joint fit"
VERSION = 1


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
        "kinds": [
            next(k for k in own.__mro__ if k in KINDS.values()).__name__ for own in fit.kinds
        ],
        "calibrations": [dict(calibration) for calibration in fit.calibrations],
        "method": fit.method,
        "log_likelihood": fit.log_likelihood,
        "size": fit.size,
        "row_counts": asdict(fit.row_counts),
        "notes": list(fit.notes),
    }
    head = {"format": FORMAT, "version": VERSION, "checksum": checksum(content)}
    write_whole(path, json.dumps(head | {"fit": content}, allow_nan=False).encode())


def is_joint(path: str | os.PathLike[str]) -> bool:
    """From the first bytes. If the file cannot be read, `saved.load` will say why."""
    try:
        with Path(path).expanduser().open("rb") as file:
            start = file.read(256)
            return f'"{FORMAT}"'.encode() in start and os.fstat(file.fileno()).st_size <= MAX_BYTES
    except OSError:
        return False


def load(path: str | os.PathLike[str]) -> JointFitted:
    try:
        document = json.loads(Path(path).expanduser().read_bytes())
        if document["version"] > VERSION:
            raise InputError(f"{path} was saved by a newer gmodel. Upgrade gmodel.")
        saved = document["fit"]
        if document["checksum"] != checksum(saved):
            raise ValueError("its content has changed since it was saved")
        links, far = tuple(LINKS[name] for name in saved["links"]), saved["outlying"]
        return JointFitted(
            Traits(
                tuple(saved["names"]), links, np.array(saved["origin"]), np.array(saved["unit"])
            ),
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
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is damaged ({cause}). Restore it, or save the fit again."
        ) from None


def _as_json(normals: Normals) -> dict[str, Any]:
    return {name: values.tolist() for name, values in vars(normals).items() if values is not None}


def _normals(saved: dict[str, Any]) -> Normals:
    return Normals(**{name: np.array(values, float) for name, values in saved.items()})


def _member(saved: dict[str, Any]) -> Member:
    draws = [_normals(draw) for draw in saved["draws"]]
    return Member(saved["name"], saved["share"], _normals(saved["normals"]), draws.copy)
