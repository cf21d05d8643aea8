"""`gmodel joint`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

import gmodel as gm
from gmodel.arrays import Array
from gmodel.cli.messages import tell, warn
from gmodel.cli.outputs import Outputs
from gmodel.cli.settings import Settings
from gmodel.data.base import Data
from gmodel.data.columns import RowError
from gmodel.errors import InputError
from gmodel.io.writing import refuse_overwriting
from gmodel.joint.posterior import JointPosterior
from gmodel.joint_facade import JointFit
from gmodel.tables.batch import Batch
from gmodel.tables.table import Table

NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"


@dataclass(frozen=True)
class Scored:
    """A fit and the new columns, in the form that `Outputs` writes."""

    fit: JointFit
    columns: dict[str, Array]

    def __call__(self, batch: Batch) -> dict[str, Array]:
        rows = slice(batch.start, batch.start + len(batch))
        return {name: values[rows] for name, values in self.columns.items()}


def run(settings: Settings, table: Table) -> None:
    table.hold("gmodel joint")
    outputs, loaded = Outputs(settings, table), _load(settings)
    data = _read_values(settings, table)
    weights = None if settings["weights"] is None else table.numbers(settings["weights"])
    sums = dict(_read_sum(text, list(data)) for text in settings["combine"])
    growth = [table.column(name) for name in settings["growth"] or ()]
    level, draws = settings["level"], settings["plausible_values"] if outputs.has_rows else None
    seed = settings.seed() if draws else None
    options = {} if loaded else _fit_options(settings, table)
    wants_added_value = not loaded and settings["added_value"]
    if growth and not outputs.has_rows:
        raise InputError("--growth adds columns to the rows. Name their file with --out.")
    settings.refuse_unused()

    with _as_in_the_file(table):
        fit = loaded or gm.fit_joint(data, weights=weights, **options)
        post = fit.posterior(data, weights=weights) if loaded else fit.posterior()
    texts, columns = [repr(fit)], {}
    if wants_added_value:
        added = fit.added_value(level=level).to_string(float_format="{:.3f}".format)
        texts.append(f"Added value (PRMSE)\n{added}")
    texts += [_describe(fit, name, terms, level) for name, terms in sums.items()]
    if outputs.has_rows:
        columns = _columns(post, sums, growth, level)
        for i, values in enumerate(post.plausible_values(draws, rng=seed).T if draws else ()):
            columns |= {f"{name}_pv{i + 1}": v for name, v in zip(post.names, values, strict=True)}
    outputs.write(Scored(fit, columns))  # type: ignore[arg-type]
    absent = np.logical_and.reduce([kind.missing() for kind in data.values()])
    for given in weights, options.get("sampling_weights"):
        absent |= False if given is None else np.isnan(given)
    if absent.any():
        where = _locate(table, np.flatnonzero(absent))
        warn(f"Every value, or a weight, is missing in {where}. Such rows have empty results.")
    tell(*table.notes)
    click.echo("\n\n".join(texts))
    outputs.announce()


def _load(settings: Settings) -> JointFit | None:
    if (path := settings["load"]) is None:
        return None
    settings.refuse_beside("--load", "save", "report_persons")
    for name in "out", "report":
        if name in settings:
            refuse_overwriting(Path(settings[name]).expanduser(), Path(path).expanduser())
    if not isinstance(fit := gm.load(path), JointFit):
        raise InputError(f"{path} is a fit of one value per row. Use `gmodel score`.")
    return fit


def _fit_options(settings: Settings, table: Table) -> dict[str, Any]:
    sampling = settings["sampling_weights"]
    return {
        "prior": gm.Gaussian() if settings["prior"] == "gaussian" else None,
        "sampling_weights": None if sampling is None else table.numbers(sampling),
        "precision_dependence": False if settings["no_precision_dependence"] else None,
    }


def _read_values(settings: Settings, table: Table) -> dict[str, Data]:
    estimates, successes = (
        [table.column(name) for name in settings[option] or ()]
        for option in ("estimates", "successes")
    )
    if len({*estimates, *successes}) < max(len(estimates) + len(successes), 2):
        raise InputError("Name two or more different columns, as in --estimates pre,post.")
    data: dict[str, Data] = {}
    if estimates:
        ses = settings["ses"] or [_se_column(table, name) for name in estimates]
        kind = settings["kind"] or "normal"
        for name, se in zip(estimates, _partners(table, "--ses", ses, estimates), strict=True):
            with _as_in_the_file(table, name):
                x = table.numbers(name)
                data[name] = (
                    gm.Estimates(x, se) if kind == "normal" else gm.Scores(x, se, kind=kind)
                )
    if successes:
        trials = _partners(table, "--trials", settings["trials"] or [], successes)
        for name, tried in zip(successes, trials, strict=True):
            with _as_in_the_file(table, name):
                data[name] = gm.Binomial(table.numbers(name), tried)
    return data


def _se_column(table: Table, name: str) -> str:
    usual = {f"{name}{mark}se".lower() for mark in "_. "} | {f"se{m}{name}".lower() for m in "_. "}
    if len(found := [column for column in table.columns if column.lower() in usual]) != 1:
        raise InputError(f"Which column holds the SEs of {name!r}? List them all with --ses.")
    return found[0]


def _partners(table: Table, flag: str, given: Sequence[str], names: Sequence[str]) -> list[Any]:
    """A column or a number for each name. One number stands for all."""
    is_number = [bool(re.fullmatch(NUMBER, text)) and text not in table.columns for text in given]
    if len(given) != len(names) and is_number != [True]:
        raise InputError(f"Give {flag} a column or a number for each of {', '.join(names)}.")
    values = [float(t) if n else table.numbers(t) for t, n in zip(given, is_number, strict=True)]
    return values * (len(names) // len(values))


def _read_sum(text: str, names: list[str]) -> tuple[str, dict[str, float]]:
    """From text such as total=0.6*a+0.4*b."""
    label, _, rest = (part.strip() for part in text.partition("="))
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    term = re.compile(rf"\s*([-+])\s*(?:({NUMBER})\s*\*\s*)?({choices})")
    rest = rest if rest.startswith(("+", "-")) else f"+{rest}"
    if not label or label in names or term.sub("", rest):
        raise InputError(
            f"Cannot read --combine {text}. Give a new name and a weighted sum of "
            f"{', '.join(names)}, such as gain={names[1]}-{names[0]}."
        )
    weights = dict.fromkeys(names, 0.0)
    for sign, size, name in term.findall(rest):
        weights[name] += float(sign + (size or "1"))
    return label, weights


def _describe(fit: JointFit, name: str, weights: dict[str, float], level: float) -> str:
    def moments(prior: Any) -> dict[str, float]:
        combined = prior.combine(weights)
        return {"mean": combined.mean(), "SD": combined.std()}

    return f"True {name}: {fit.infer(moments, level)!r}"


def _columns(
    post: JointPosterior, sums: dict[str, dict[str, float]], growth: list[str], level: float
) -> dict[str, Array]:
    derived = {name: post.combine(weights) for name, weights in sums.items()}
    if growth:
        derived["growth_percentile"] = post.growth_percentile(growth[0], given=growth[1])
    columns = post.columns(level)
    for name, one in derived.items():
        columns |= {name + k.removeprefix("posterior"): v for k, v in one.columns(level).items()}
    return columns


def _locate(table: Table, rows: Array) -> str:
    batch = next(batch for batch in table if rows[0] < batch.start + len(batch))
    return batch.locate(rows[rows < batch.start + len(batch)] - batch.start, total=len(rows))


@contextmanager
def _as_in_the_file(table: Table, name: str | None = None) -> Iterator[None]:
    """Name bad rows by their lines."""
    try:
        yield
    except RowError as error:
        column = error.column if name is None else f"For {name!r}: {error.column}"
        where = _locate(table, error.rows)
        raise InputError(f"{column} {error.problem} in {where}. {error.remedy}") from None
