"""The files that a command writes: checked before the work, and all written or none."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from gmodel.atomic import atomic_path
from gmodel.cli.messages import tell
from gmodel.cli.scoring import Scorer
from gmodel.cli.settings import Settings
from gmodel.errors import InputError
from gmodel.io.writing import check_output, refuse_overwriting, write_table
from gmodel.summary import Summary
from gmodel.tables.table import Table

if TYPE_CHECKING:
    from gmodel.facade import Fit

PREVIEW_ROWS = 10
_OTHER_INPUTS = ("saved", "items")


class Export(NamedTuple):
    """A file made from the fit alone: the ending that its name needs, and how it is written."""

    ending: str
    write: Callable[["Fit", Path], object]


def _report(settings: Settings, table: Table) -> Export:
    options = settings.keywords("title", "thresholds", rng="seed")
    names = settings["report_persons"] and table.column(settings["report_persons"])

    def write(fit: "Fit", path: Path) -> None:
        labels = None if names is None else table.labels(names).fill_null("").to_list()
        fit.report(path, persons=names is not None, labels=labels, **options)

    return Export(".html", write)


def _quadrature(settings: Settings, table: Table) -> Export:
    nodes = settings["nodes"]
    return Export(".csv", lambda fit, path: fit.prior.to_csv(path, nodes))


def _snippet(program: str, settings: Settings, table: Table) -> Export:
    nodes = settings["nodes"]
    return Export("", lambda fit, path: path.write_text(fit.prior.snippet(program, nodes), "utf-8"))


EXPORTS: dict[str, Callable[[Settings, Table], Export]] = {
    "save": lambda *_: Export("", lambda fit, path: fit.save(path)),
    "report": _report,
    "table": lambda *_: Export(".csv", lambda fit, path: fit.table().to_csv(path, index=False)),
    "quadrature": _quadrature,
    "mirt": partial(_snippet, "mirt"),
    "tam": partial(_snippet, "tam"),
}


class Outputs:
    """The table that --out names, and the exports."""

    def __init__(self, settings: Settings, table: Table) -> None:
        self._table = table
        self._exports = {k: plan(settings, table) for k, plan in EXPORTS.items() if k in settings}
        self._paths: dict[str, Path] = {}
        inputs = [
            Path(path).expanduser() for name in _OTHER_INPUTS if (path := settings.peek(name))
        ]
        for name in (name for name in ("out", *EXPORTS) if name in settings):
            path = Path(settings[name]).expanduser()
            refuse_overwriting(path, table, *inputs)
            for other, taken in self._paths.items():
                if _is_same(path, taken):
                    flags = f"{settings.flag(other)} and {settings.flag(name)}"
                    raise InputError(f"{flags} both name {path}. Give each a file of its own.")
            if name != "out" and not path.name.lower().endswith(self._exports[name].ending):
                raise InputError(
                    f"Cannot write {path}. End its name in {self._exports[name].ending}."
                )
            _check_writable(path)
            self._paths[name] = path
        if "out" in self._paths:
            check_output(self._paths["out"], table)

    @property
    def has_rows(self) -> bool:
        return "out" in self._paths

    def write(self, scorer: Scorer) -> None:
        """The exports wait in scratch folders until the table is whole too."""
        with ExitStack() as waiting:
            for name, export in self._exports.items():
                path = self._paths[name]
                with _naming(path):
                    scratch = waiting.enter_context(atomic_path(path))
                    try:
                        export.write(scorer.fit, scratch)
                    except InputError as error:
                        raise InputError(str(error).replace(str(scratch), str(path))) from None
            if self.has_rows:
                tell(*write_table(self._paths["out"], self._table, scorer))

    def announce(self) -> None:
        if self._paths:
            tell(f"Wrote {', '.join(map(str, self._paths.values()))}.")


def preview(scorer: Scorer) -> str:
    """The first rows' results, beside the table's first column."""
    table = scorer.cohort.table
    batch = next(iter(table))
    new = scorer(batch).head(PREVIEW_ROWS)
    labels = batch.frame[table.columns[0]].head(PREVIEW_ROWS)

    def cells(column: pl.Series) -> list[str]:
        shown = ("" if v is None else f"{v:.4g}" if isinstance(v, float) else v for v in column)
        return ["".join(filter(str.isprintable, str(v)))[:30] for v in (column.name, *shown)]

    rows = list(zip(*map(cells, (labels, *new)), strict=True))
    some = "The rows" if table.in_memory and table.n_rows == len(new) else "The first rows"
    return Summary([f"{some} (to write the whole table, add --out FILE):"], [rows], []).text()


def _is_same(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    # Some file systems ignore letter case.
    return str(first.resolve()).casefold() == str(second.resolve()).casefold()


def _check_writable(path: Path) -> None:
    final = path.resolve()
    if not final.parent.is_dir():
        raise InputError(f"Cannot write {path}: its folder does not exist. Create it first.")
    if final.exists() and not final.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file. Give a file name.")
    if final.exists() and not os.access(final, os.W_OK):
        raise InputError(f"Cannot write {path}: it is read-only. Choose another name.")
    with _naming(path):
        TemporaryFile(dir=final.parent).close()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Name the user's file in a failure, and not the scratch one."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
