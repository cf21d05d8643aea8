"""The file around any saved fit: JSON with a format, a version and a checksum."""

import base64
import hashlib
import json
import os
import zlib
from collections.abc import Callable, Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gmodel.arrays import Array
from gmodel.atomic import write_whole
from gmodel.errors import InputError

MAX_BYTES = 500_000_000
MOST_DIFFERENCES = 5  # higher orders only magnify the rounding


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
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError, zlib.error) as error:
        raise InputError(damaged.format(error)) from None


def packed(values: Array) -> dict[str, Any]:
    """An array of 8-byte numbers, exactly, in little text.

    Along smooth rows and between like ones, differences of some order have mostly bytes of 0.
    """
    orders = list(product(range(2), range(MOST_DIFFERENCES + 1)))

    def differences(order: tuple[int, int]) -> Array:
        numbers = values.view(np.int64)
        for axis in np.repeat([0, -1], order):
            numbers = np.diff(numbers, axis=axis, prepend=0)
        return numbers

    order = min(orders, key=lambda order: np.log1p(np.abs(1.0 * differences(order))).sum())
    numbers = differences(order)
    zigzag = (numbers << 1) ^ (numbers >> 63)  # 0, -1, 1, -2, ... as 0, 1, 2, 3, ...
    planes = zigzag.astype("<i8").ravel("F").view(np.uint8).reshape(-1, 8).tobytes("F")
    text = base64.b64encode(zlib.compress(planes)).decode()
    return {"type": values.dtype.name, "shape": values.shape, "differences": order, "bytes": text}


def unpacked(saved: Mapping[str, Any]) -> Array:
    if max(saved["differences"]) > MOST_DIFFERENCES:
        raise ValueError("an array is packed in an unknown way")
    planes = zlib.decompressobj().decompress(base64.b64decode(saved["bytes"]), MAX_BYTES)
    zigzag = np.frombuffer(planes, np.uint8).reshape(8, -1).ravel("F").view("<u8")
    numbers = ((zigzag >> 1) ^ -(zigzag & 1)).view(np.int64).reshape(saved["shape"], order="F")
    for axis in np.repeat([0, -1], saved["differences"]):
        numbers = numbers.cumsum(axis=axis)
    return np.ascontiguousarray(numbers).view({"int64": int, "float64": float}[saved["type"]])


def _checksum(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
