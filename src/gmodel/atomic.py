"""Where a file may be written, and writing it whole or not at all."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from gmodel.errors import InputError, in_words

PathLike = str | os.PathLike[str]

# Inside `together`: each scratch file, with the path that it is to take.
_waiting: ContextVar[dict[Path, PathLike] | None] = ContextVar("waiting", default=None)


def check_writable(
    path: PathLike, endings: Sequence[str] = (), inputs: Iterable[PathLike] = ()
) -> None:
    """Raise now whatever would stop the file from being written after a long fit.

    Its name must have one of any `endings`. It may not be one of the `inputs`, by any path or
    link, nor lie in one that is a folder.
    """
    final = _final(path)
    places = [place for place in (final, *final.parents) if place.exists()]
    for source in (Path(source).expanduser() for source in inputs):
        if source.exists() and any(map(source.samefile, places)):
            relation = "is inside the input folder" if source.is_dir() else "would overwrite"
            raise InputError(f"The output {path} {relation} {source}. Choose another place.")
    if endings and Path(path).suffix.lower() not in endings:
        raise InputError(f"Cannot write {path}. End its name in {in_words(endings, 'or')}.")
    with _naming(path):
        _new_scratch(path).unlink()


def is_same_file(first: PathLike, second: PathLike) -> bool:
    """Whether writing one could replace the other. Some file systems ignore letter case."""
    one, other = _final(first), _final(second)
    if one.exists() and other.exists():
        return one.samefile(other)
    return str(one).casefold() == str(other).casefold()


@contextmanager
def together() -> Iterator[dict[Path, PathLike]]:
    """The files that the block writes take their names only once it has succeeded."""
    if (waiting := _waiting.get()) is not None:
        yield waiting
        return
    token = _waiting.set(waiting := {})
    try:
        yield waiting
        for scratch, path in waiting.items():
            with _naming(path):
                scratch.replace(_final(path))
    finally:
        _waiting.reset(token)
        for scratch in waiting:
            scratch.unlink(missing_ok=True)


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    with together() as waiting, _naming(path):
        waiting[scratch := _new_scratch(path)] = path
        if (final := _final(path)).exists():
            scratch.chmod(final.stat().st_mode)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())


def write_whole(path: PathLike, content: bytes) -> None:
    """Write a small file, or say why it cannot be written."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def _final(path: PathLike) -> Path:
    return Path(path).expanduser().resolve()


def _new_scratch(path: PathLike) -> Path:
    """An empty sibling. On Windows a file from a temporary folder would stay its owner's alone."""
    final = _final(path)
    if not final.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if final.exists() and not final.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file. Give a file name.")
    if final.exists():
        try:
            final.open("rb+").close()
        except PermissionError:
            raise InputError(
                f"Cannot write {path}: it is read-only, or open in another program. Close it, or "
                "choose another name."
            ) from None
    scratch = final.with_name(f".gmodel-{os.urandom(8).hex()}")
    scratch.touch(exist_ok=False)
    return scratch


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    """Name the user's file in a failure, and not the scratch one."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
