"""`gmodel joint`."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import cycle
from typing import Any

import click
import numpy as np

import gmodel as gm
from gmodel.arrays import Array
from gmodel.cli import questions
from gmodel.cli.messages import tell, warn
from gmodel.cli.outputs import Outputs, load
from gmodel.cli.reader import Reader, numbered_as_in_file
from gmodel.cli.settings import Settings
from gmodel.errors import InputError
from gmodel.joint.posterior import JointPosterior
from gmodel.joint_facade import JointFit
from gmodel.tables.table import Table

NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"


def joint(settings: Settings, table: Table) -> None:
    settings.settle(kind=settings["kind"] or "normal")
    table.hold("gmodel joint")
    outputs, loaded = (
        Outputs(settings, table),
        settings["load"] and load(settings["load"], JointFit),
    )
    readers = _readers(settings, table)
    data = {name: reader.read(table) for name, reader in readers.items()}
    weights = None if settings["weights"] is None else table.numbers(settings["weights"])
    if not (loaded or "weights" in settings or "no_weights" in settings):
        used = {str(source) for reader in readers.values() for source in reader.columns.values()}
        questions.ask_about_frequencies(table, used | {settings["sampling_weights"]}, None)
    sums = dict(_read_sum(text, list(data)) for text in settings["combine"])
    growth = [table.column(name) for name in settings["growth"] or ()]
    level, options = settings["level"], _fit_options(settings, table)

    with numbered_as_in_file(table, {}):
        fit = loaded or gm.fit_joint(data, weights=weights, **options)
        post = fit.posterior(data, weights=weights) if loaded else fit.posterior()
    texts = [repr(fit)]
    if settings["added_value"]:
        added = fit.added_value(level=level).to_string(float_format="{:.3f}".format)
        texts.append(f"Added value (PRMSE)\n{added}")
    texts += [_describe(fit, name, terms, level) for name, terms in sums.items()]
    columns = _columns(post, sums, growth, level) if "out" in settings else {}
    if draws := settings["plausible_values"]:
        for i, values in enumerate(post.plausible_values(draws, rng=settings.seed()).T, 1):
            columns |= {f"{name}_pv{i}": v for name, v in zip(post.names, values, strict=True)}
    outputs.write(
        fit,
        lambda rows: {name: v[rows.start : rows.start + len(rows)] for name, v in columns.items()},
        source=None if loaded else f"{table.path.name}, columns {', '.join(data)}",
    )
    absent = np.logical_and.reduce([kind.missing() for kind in data.values()])
    for given in weights, options["sampling_weights"]:
        absent |= False if given is None else np.isnan(given)
    if absent.any():
        where = table.locate(np.flatnonzero(absent))
        warn(f"Every value, or a weight, is missing in {where}. Such rows have empty results.")
    tell(*table.notes)
    click.echo("\n\n".join(texts))
    outputs.announce()


def _fit_options(settings: Settings, table: Table) -> dict[str, Any]:
    sampling = settings["sampling_weights"]
    return {
        "prior": gm.Gaussian() if settings["prior"] == "gaussian" else None,
        "sampling_weights": None if sampling is None else table.numbers(sampling),
        "precision_dependence": False if settings["no_precision_dependence"] else None,
    }


def _readers(settings: Settings, table: Table) -> dict[str, Reader]:
    estimates, successes = (
        [table.column(name) for name in settings[option] or ()]
        for option in ("estimates", "successes")
    )
    if len({*estimates, *successes}) < max(len(estimates) + len(successes), 2):
        raise InputError("Name two or more different columns, as in --estimates pre,post.")
    kind, readers = settings["kind"], {}
    data = partial(gm.Estimates) if kind == "normal" else partial(gm.Scores, kind=kind)
    ses = settings["ses"] or [_se_column(table, name) for name in estimates]
    for name, se in _partners(table, "--ses", ses, estimates).items():
        questions.ask_about_kind(settings, table, name)
        readers[name] = Reader(data, {"estimate": name, "se": se})
    for name, trials in _partners(table, "--trials", settings["trials"] or [], successes).items():
        readers[name] = Reader(partial(gm.Binomial), {"successes": name, "trials": trials})
    return readers


def _se_column(table: Table, name: str) -> str:
    usual = {f"{name}{mark}se".lower() for mark in "_. "} | {f"se{m}{name}".lower() for m in "_. "}
    if len(found := [column for column in table.columns if column.lower() in usual]) != 1:
        raise InputError(f"Which column holds the SEs of {name!r}? List them all with --ses.")
    return found[0]


def _partners(table: Table, flag: str, given: Sequence[str], names: list[str]) -> dict[str, Any]:
    """A column or a number for each name. One number stands for all."""
    is_number = [bool(re.fullmatch(NUMBER, text)) and text not in table.columns for text in given]
    if len(given) != len(names) and is_number != [True]:
        raise InputError(f"Give {flag} a column or a number for each of {', '.join(names)}.")
    values = [float(t) if n else table.column(t) for t, n in zip(given, is_number, strict=True)]
    return dict(zip(names, cycle(values)))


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
