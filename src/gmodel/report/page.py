"""One self-contained page about a fit, to send to a colleague."""

import base64
import io
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from html import escape
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from gmodel import plots, scoring
from gmodel.arrays import Seed
from gmodel.atomic import write_whole
from gmodel.checks.predictive import predictive_check
from gmodel.checks.reliability_summary import THRESHOLDS, summarise_reliabilities
from gmodel.checks.sensitivity import sensitivity
from gmodel.errors import GmodelError, InputError
from gmodel.model import Fitted
from gmodel.plots.canvas import size_for
from gmodel.plots.persons import MOST_NAMED
from gmodel.plots.population import MOST_GROUPS, is_smooth
from gmodel.report import text
from gmodel.summary import summarise

DPI = 170
SHRINK = 0.9  # of the usual size, so that the lettering stays legible on a narrow screen
MOST_CHECKED = 50_000
MOST_LISTED = 1_000
FEWEST_HIDDEN = 50  # among fewer, the ends of a central 90% are the most extreme persons


@dataclass(frozen=True)
class Block:
    """A piece of a section. `picture` is a PNG in base 64, and a table's first row its header."""

    heading: str = ""
    paragraphs: Sequence[str] = ()
    picture: str = ""
    tables: Sequence[Sequence[Sequence[str]]] = ()


@dataclass(frozen=True)
class Report:
    """A page of HTML, which a notebook shows and `save` writes."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(_page_path(path), self.html.encode("utf-8", "replace"))

    def _repr_html_(self) -> str:
        # In a frame, the page's style cannot reach the notebook.
        return f'<iframe srcdoc="{escape(self.html)}" sandbox width="100%" height="640"></iframe>'


def report(
    fit: Fitted,
    path: str | os.PathLike[str] | None = None,
    *,
    title: str = "The distribution of true values",
    persons: bool = False,
    labels: Sequence[object] | None = None,
    checks: bool | None = None,
    thresholds: Sequence[float] = THRESHOLDS,
    rng: Seed = 0,
) -> Report:
    """One self-contained web page: what was found, then pictures, checks and settings."""
    check_options(path, persons, labels)
    generator = np.random.default_rng(rng)
    listed = list(_persons(fit, labels)) if persons else []
    summary, alone = summarise(fit), [] if persons else _groups_of_one(fit)
    if alone:
        summary = text.without_rows(summary, "Group", alone, "Groups with one member")
    if not persons and (terms := _terms_of_one(fit)):
        summary = text.without_rows(summary, "Coefficients", terms, "Coefficients of one person")
    found = Block(paragraphs=text.findings(fit, summary), tables=summary.tables)
    sections = {
        "What was found": [found, *_reliabilities(fit, thresholds), Block("", summary.notes)],
        "Pictures": list(_pictures(fit, thresholds, alone)),
        "Persons": listed,
        "Checks": list(_checks(fit, checks, generator)),
        "Settings": [Block(tables=[text.settings(fit, summary, rng)])],
    }
    return render(title, sections, persons, path)


def check_options(
    path: str | os.PathLike[str] | None, persons: bool, labels: Sequence[object] | None
) -> None:
    """Before any work is done."""
    if path is not None:
        _page_path(path)
    if labels is not None and not persons:
        raise InputError("labels name persons, whom a report leaves out. Pass persons=True too.")


def render(
    title: str, sections: dict[str, list[Block]], persons: bool, path: str | os.PathLike[str] | None
) -> Report:
    """The page, which is also written if there is a `path`."""
    source = resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    page = Report(
        environment.from_string(source).render(
            title=str(title), sections=sections, persons=persons, version=metadata.version("gmodel")
        )
    )
    if path is not None:
        page.save(path)
    return page


def _reliabilities(fit: Fitted, thresholds: Sequence[float]) -> Iterator[Block]:
    if text.is_of_reliabilities(fit) and fit.has_rows:
        summary = summarise_reliabilities(fit, thresholds).summary()
        # Not the observed percentiles, which in a small set are single studies' values.
        yield Block("Reliability across studies", summary.notes[:2], tables=summary.tables[1:])


def _pictures(fit: Fitted, thresholds: Sequence[float], alone: list[str]) -> Iterator[Block]:
    of_reliabilities = text.is_of_reliabilities(fit)
    first = partial(plots.reliability, thresholds=thresholds) if of_reliabilities else plots.prior
    yield _drawn("prior", partial(first, fit))
    if not is_smooth(fit.prior):
        yield _drawn("cdf", partial(plots.prior, fit, curve="cdf"))
    levels = fit.regression.encoder.levels if fit.regression and fit.regression.knows_groups else []
    if shown := sorted(set(levels) - set(alone)):
        rows = min(len(shown), MOST_GROUPS) + 4
        yield _drawn("groups", partial(plots.groups, fit, only=shown), rows)
    if fit.has_rows and fit.row_counts.persons >= FEWEST_HIDDEN:
        yield _drawn("histograms", partial(plots.histograms, fit))


def _persons(fit: Fitted, labels: Sequence[object] | None) -> Iterator[Block]:
    posterior = scoring.posterior(fit)
    table = text.person_table(posterior, labels, MOST_LISTED)
    named = len(table) if len(table) <= MOST_NAMED + 1 else 0
    yield _drawn("shrinkage", partial(plots.shrinkage, posterior))
    yield _drawn("caterpillar", partial(plots.caterpillar, posterior, labels=labels), named)
    yield _drawn("league", partial(plots.league, posterior, labels=labels), min(len(table), 20))
    cut = [f"The first {MOST_LISTED:,} of {len(posterior):,} rows."] * (
        len(posterior) > MOST_LISTED
    )
    yield Block("Each row's posterior", cut, tables=[table])


def _checks(fit: Fitted, wanted: bool | None, generator: np.random.Generator) -> Iterator[Block]:
    sampled = "chains" in fit.solution.details
    if sampled:
        yield _drawn("trace", partial(plots.trace, fit))
        yield _drawn("autocorrelation", partial(plots.autocorrelation, fit))
    if not fit.has_rows:
        yield Block(paragraphs=["This fit holds no data, so it cannot be checked against them."])
        return
    yield _drawn("marginal", partial(plots.marginal, fit, rng=generator))
    if wanted is False or (wanted is None and fit.row_counts.persons > MOST_CHECKED):
        why = "" if wanted is False else f" They are slow for over {MOST_CHECKED:,} persons."
        skipped = f"The predictive and sensitivity checks were not run.{why}"
        yield Block(paragraphs=[f"{skipped} To run them, call fit.report(checks=True)."])
        return

    def predictive() -> Block:
        replicates = 1000 if fit.row_counts.persons <= 500 else 200
        check = predictive_check(fit, replicates=replicates, rng=generator)
        part = _drawn("predictive", partial(plots.predictive, check))
        return replace(part, paragraphs=[*part.paragraphs, text.predictive(check)])

    def varied() -> Block:
        # Refitting a sampled fit would be slow, and its noise would pass for sensitivity.
        found = sensitivity(fit, penalty=(), se=()) if sampled else sensitivity(fit)
        part = _drawn("sensitivity", partial(plots.sensitivity, found))
        return replace(part, paragraphs=[*part.paragraphs, text.sensitivity(found)])

    yield _attempt("predictive", predictive)
    yield _attempt("sensitivity", varied)


def _drawn(name: str, plot: Callable[..., Any], rows: int = 0) -> Block:
    def draw() -> Block:
        width, height = size_for(rows)
        figure = Figure((SHRINK * width, SHRINK * height), layout="constrained")
        plot(ax=figure.add_subplot())
        heading, caption = text.CAPTIONS[name]
        return Block(heading, [caption], as_picture(figure))

    return _attempt(name, draw)


def as_picture(figure: Figure) -> str:
    """Pixels, as a vector drawing would hold the numbers behind it."""
    figure.savefig(png := io.BytesIO(), format="png", dpi=DPI, metadata={"Software": None})
    return base64.b64encode(png.getvalue()).decode()


def _attempt(name: str, make: Callable[[], Block]) -> Block:
    """The part, or the reason why these data do not allow it."""
    try:
        return make()
    except GmodelError as error:
        return Block(text.CAPTIONS[name][0], [f"Not available for this fit. {error}"])


def _groups_of_one(fit: Fitted) -> list[str]:
    """The groups with a single member, whose label and result would be that person's."""
    levels = fit.regression.encoder.levels if fit.regression else []
    predictors = fit.rows.predictors if fit.has_rows else None
    if predictors is None or predictors.group is None:  # a loaded fit knows only the total
        return levels if fit.row_counts.persons < 2 * len(levels) else []
    used = fit.rows.complete
    sizes = np.bincount(predictors.group[used], fit.rows.counts[used], len(levels))
    return [level for level, size in zip(levels, sizes, strict=True) if size <= 1]


def _terms_of_one(fit: Fitted) -> list[str]:
    """The coefficients that rest on one person, such as that of a level with a single member."""
    predictors = fit.rows.predictors if fit.has_rows else None
    if predictors is None or fit.regression is None:
        return []
    encoder, counts = fit.regression.encoder, np.where(fit.rows.complete, fit.rows.counts, 0)
    return [
        f"{part}: {name}"
        for part, formula, columns in (
            ("location", encoder.location, predictors.location),
            ("log scale", encoder.scale, predictors.scale),
        )
        for name, column in zip(formula.names if formula else [], columns, strict=True)
        if counts[column != 0].sum() <= 1
    ]


def _page_path(path: str | os.PathLike[str]) -> Path:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write {path}: a report is a web page. End its name in .html.")
    return Path(path)
