"""The file around any saved fit: JSON with a format, a version and a checksum."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gmodel.atomic import write_whole
from gmodel.errors import InputError

MAX_BYTES = 500_000_000


class Format(NamedTuple):
    """`build` makes a fit from the content of this `version` or of any earlier one."""

    name: str
    version: int
    build: Callable[[dict[str, Any]], Any]

    def write(self, content: Mapping[str, Any], path: str | os.PathLike[str]) -> None:
        head = {"format": self.name, "version": self.version, "checksum": _checksum(content)}
        write_whole(path, json.dumps(head | {"fit": content}, allow_nan=False).encode())


def read(path: str | os.PathLike[str], *formats: Format) -> Any:
    """The fit in a file of any of these formats."""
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
        if (own := next((f for f in formats if f.name == document["format"]), None)) is None:
            raise ValueError("it has another format")
        if document["version"] > own.version:
            raise InputError(
                f"{path} was saved by a newer gmodel, in format version {document['version']}; "
                f"this one reads up to version {own.version}. Upgrade gmodel."
            )
        if document["checksum"] != _checksum(document["fit"]):
            raise ValueError("its content has changed since it was saved")
        return own.build(document["fit"])
    except InputError:
        raise
    except KeyError as error:
        raise InputError(damaged.format(f"it lacks {error}")) from None
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError) as error:
        raise InputError(damaged.format(error)) from None


def _checksum(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
