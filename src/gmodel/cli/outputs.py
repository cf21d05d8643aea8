"""The files that a command writes: checked before the work, and all written or none."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

import gmodel as gm
from gmodel.arrays import Array
from gmodel.atomic import check_writable, is_same_file, together, write_whole
from gmodel.cli.messages import tell
from gmodel.cli.settings import Settings, flag
from gmodel.errors import InputError
from gmodel.io.writing import check_output, write_table
from gmodel.summary import Summary
from gmodel.tables.batch import Batch
from gmodel.tables.table import Table

PREVIEW_ROWS = 10
OTHER_INPUTS = "saved", "load", "items"
#: What is written from the fit alone, given the path and any number of nodes.
EXPORTS: dict[str, Callable[..., object]] = {
    "save": lambda fit, path, _: fit.save(path),
    "table": lambda fit, path, _: write_whole(path, fit.table().to_csv(index=False).encode()),
    "quadrature": lambda fit, path, n: fit.prior.to_csv(path, n),
    "mirt": lambda fit, path, n: write_whole(path, fit.prior.snippet("mirt", n).encode()),
    "tam": lambda fit, path, n: write_whole(path, fit.prior.snippet("tam", n).encode()),
}
ENDINGS = {"report": [".html", ".htm"], "table": [".csv"], "quadrature": [".csv"]}


class Outputs:
    """The table that --out names, the report, and the exports."""

    def __init__(self, settings: Settings, table: Table | None = None) -> None:
        self._settings, self._table = settings, table
        self.paths: dict[str, Path] = {}
        inputs = [settings[name] for name in OTHER_INPUTS if settings[name]]
        inputs += [table.path, *table.files] if table else []
        for name in (name for name in ("out", "report", *EXPORTS) if name in settings):
            path = Path(settings[name]).expanduser()
            check_writable(path, ENDINGS.get(name, ()), inputs)
            for other, taken in self.paths.items():
                if is_same_file(path, taken):
                    flags = f"{flag(other)} and {flag(name)}"
                    raise InputError(f"{flags} both name {path}. Give each a file of its own.")
            self.paths[name] = path
        if table and "out" in self.paths:
            check_output(self.paths["out"], table)
        self._report = settings.keywords("report")
        if table and "report_persons" in settings:
            labels = table.labels(table.column(settings["report_persons"]))
            self._report |= {"persons": True, "labels": labels.fill_null("").to_list()}

    def write(
        self,
        fit: Any,
        new_columns: Callable[[Batch], Mapping[str, Array] | pl.DataFrame] | None = None,
        **of_report: Any,
    ) -> None:
        with together():
            for name, export in EXPORTS.items():
                if name in self.paths:
                    export(fit, self.paths[name], self._settings["nodes"])
            if "report" in self.paths:
                fit.report(self.paths["report"], **self._report, **of_report)
            if self._table and new_columns and "out" in self.paths:
                tell(*write_table(self.paths["out"], self._table, new_columns))

    def announce(self) -> None:
        if self.paths:
            tell(f"Wrote {', '.join(map(str, self.paths.values()))}.")


def load(path: str, wanted: type) -> Any:
    """A saved fit of the class that the command can use."""
    if not Path(path).expanduser().is_file():
        raise InputError(f"There is no file {path}. Give one that --save wrote.")
    if isinstance(fit := gm.load(path), wanted):
        return fit
    if wanted is gm.Fit:
        raise InputError(f"{path} is a joint fit. Use it with `gmodel joint FILE --load {path}`.")
    raise InputError(f"{path} is a fit of one value per row. Use `gmodel score`.")


def preview(table: Table, new_columns: Callable[[Batch], pl.DataFrame]) -> str:
    """The first rows' results, beside the table's first column."""
    batch = next(iter(table))
    new = new_columns(batch).head(PREVIEW_ROWS)
    labels = batch.frame[table.columns[0]].head(PREVIEW_ROWS)

    def cells(column: pl.Series) -> list[str]:
        shown = ("" if v is None else f"{v:.4g}" if isinstance(v, float) else v for v in column)
        return ["".join(filter(str.isprintable, str(v)))[:30] for v in (column.name, *shown)]

    rows = list(zip(*map(cells, (labels, *new)), strict=True))
    some = "The rows" if table.in_memory and table.n_rows == len(new) else "The first rows"
    return Summary([f"{some} (to write the whole table, add --out FILE):"], [rows], []).text()
