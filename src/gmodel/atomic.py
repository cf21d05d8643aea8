"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gmodel.errors import InputError


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    final = Path(path).expanduser().resolve()
    if not final.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if final.exists() and not final.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file. Give a file name.")
    with TemporaryDirectory(dir=final.parent, prefix=".gmodel-") as folder:
        scratch = Path(folder) / final.name
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if final.exists():
            scratch.chmod(final.stat().st_mode)
        scratch.replace(final)


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a small file, or say why it cannot be written."""
    try:
        with atomic_path(path) as scratch:
            scratch.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
