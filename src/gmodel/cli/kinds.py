"""Each kind of data on the command line: which columns it reads, and the `Data` that they make."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import gmodel as gm
from gmodel.cli.finder import ColumnFinder
from gmodel.cli.messages import warn
from gmodel.cli.reader import Reader, Rows, Source
from gmodel.cli.settings import Settings
from gmodel.data.estimates import Ratios
from gmodel.errors import InputError
from gmodel.tables import roles

if TYPE_CHECKING:
    from gmodel.model import Fitted

IRT_SCORES = ("ml", "wle", "map", "eap")
# Column names that say how a score was made. MAP is also the name of a test.
NAMED_SCORES = {"eap": "eap", "wle": "wle", "ml": "ml", "mle": "ml"}
# Options that only one kind has, and so can stand in for --kind.
IMPLIED_KINDS = {
    "df": "t",
    "successes": "binomial",
    "counts": "poisson",
    "alpha": "alpha",
    "person": "responses",
    "sd": "means",
    "r": "correlation",
    **dict.fromkeys(["icc", "raters"], "icc"),
    **dict.fromkeys(["control_events", "control_n"], "two-by-two"),
    **dict.fromkeys(["low", "high", "margin", "ratio"], "interval"),
}
# The kinds whose name on the command line is not that of their class.
CLASS_KINDS = {
    "Alphas": "alpha",
    "Reliabilities": "reliability",
    "Correlations": "correlation",
    "IntraclassCorrelations": "icc",
    "TwoByTwo": "two-by-two",
}


def stated_kind(settings: Settings) -> str | None:
    """The kind that --kind names, or that another option gives away."""
    implied = (kind for option, kind in IMPLIED_KINDS.items() if option in settings)
    has_items = "items" in settings and "number_correct" not in settings
    return settings["kind"] or next(implied, "responses" if has_items else None)


def saved_kind(fit: "Fitted") -> str:
    name = fit.kind.__name__
    if name == "Scores":
        return fit.calibration["kind"]
    if "level" in fit.calibration:
        return "interval"
    if name == "Estimates":
        return "t" if "df" in fit.calibration else "normal"
    kind = CLASS_KINDS.get(name, name.lower())
    if kind not in KINDS:
        raise InputError(
            f"The saved fit was made from {name}. Say with --kind what the file holds."
        )
    return kind


def _question_kind(kind: str, column: Source, settings: Settings) -> None:
    """Refuse a kind that the column's name contradicts, or warn if --kind insists on it."""
    named = NAMED_SCORES.get(str(column).strip().lower(), kind)
    # Unshrunken scores may pass for plain estimates; EAPs would be shrunk twice.
    if named == kind or (kind == "normal" and named != "eap"):
        return
    finding = f"By its name, column {column!r} holds {named.upper()} scores"
    if "kind" not in settings:
        raise InputError(f"{finding}. Give --kind {named} or, if it does not, --kind {kind}.")
    warn(f"{finding}. If so, give --kind {named}.")


def _normal(finder: ColumnFinder) -> Reader:
    columns = finder.estimates()
    _question_kind("normal", columns["estimate"], finder.settings)
    return Reader(partial(gm.Estimates), columns)


def _t(finder: ColumnFinder) -> Reader:
    df = finder.column_or_number(roles.DF, finder.calibrated_number("df"))
    return Reader(partial(gm.Estimates), {**finder.estimates(), "df": df})


def _scores(kind: str, finder: ColumnFinder) -> Reader:
    prior = None
    if kind in ("map", "eap"):
        prior = finder.settings["scoring_prior"] or finder.calibration.get("scoring_prior")
        if prior is None:
            raise InputError(
                f"{kind.upper()} scores need the normal prior that they were made under. Give "
                "--scoring-prior 0 1 for most 2PL, 3PL and graded models, or for a Rasch model "
                "the latent mean and SD that the program estimated."
            )
    columns = finder.estimates(kind)
    _question_kind(kind, columns["estimate"], finder.settings)
    return Reader(partial(gm.Scores, kind=kind, scoring_prior=prior), columns)


def _binomial(finder: ColumnFinder) -> Reader:
    trials = finder.column_or_number(roles.TRIALS)
    return Reader(
        partial(gm.Binomial), {"successes": finder.column(roles.SUCCESSES), "trials": trials}
    )


def _poisson(finder: ColumnFinder) -> Reader:
    exposure = finder.column_or_number(roles.EXPOSURE, 1.0)
    truncated = bool(finder.settings["zero_truncated"] or finder.calibration.get("zero_truncated"))
    columns = {"counts": finder.column(roles.COUNTS), "exposure": exposure}
    return Reader(partial(gm.Poisson, zero_truncated=truncated), columns)


def _interval(finder: ColumnFinder) -> Reader:
    settings, header, saved = finder.settings, finder.table.columns, finder.calibration
    ratio = bool(settings["ratio"] or saved.get("ratio"))
    level = settings["confidence"] or saved.get("level", 0.95)
    has_limits = any(r.name in settings or r.candidates(header) for r in (roles.LOW, roles.HIGH))
    is_margin = "margin" in settings or (roles.MARGIN.candidates(header) and not has_limits)
    is_ratio = ratio or not roles.ESTIMATE.candidates(header)
    estimate = roles.RATIO if is_ratio and roles.RATIO.candidates(header) else roles.ESTIMATE
    wanted = [estimate, roles.MARGIN] if is_margin else [estimate, roles.LOW, roles.HIGH]
    columns = {role.name: finder.column(role) for role in wanted}

    def make(rows: Rows) -> "gm.Estimates":
        arrays = {role: rows.numbers(name) for role, name in columns.items()}
        return gm.Estimates.from_interval(level=level, ratio=ratio, **arrays)

    reader = Reader(partial(Ratios if ratio else gm.Estimates), columns, make)
    return replace(reader, description=f"{reader}, as {100 * level:g}% intervals")


def _means(finder: ColumnFinder) -> Reader:
    columns = {
        "mean": finder.column(roles.MEAN),
        "sd": finder.column_or_number(roles.SD),
        "n": finder.column_or_number(roles.SAMPLE_SIZE),
    }
    return Reader(partial(gm.Means), columns)


def _two_by_two(finder: ColumnFinder) -> Reader:
    columns = {
        "events": finder.column(roles.EVENTS),
        "n": finder.column_or_number(roles.TREATED_N),
        "control_events": finder.column(roles.CONTROL_EVENTS),
        "control_n": finder.column_or_number(roles.CONTROL_N),
    }
    return Reader(partial(gm.TwoByTwo), columns)


def _correlation(finder: ColumnFinder) -> Reader:
    n = finder.column_or_number(roles.SAMPLE_SIZE)
    return Reader(partial(gm.Correlations), {"r": finder.column(roles.CORRELATION), "n": n})


def _icc(finder: ColumnFinder) -> Reader:
    form = finder.settings["form"] or finder.calibration.get("form", "3,1")
    columns = {
        "icc": finder.column(roles.ICC),
        "n": finder.column_or_number(roles.TARGETS),
        "raters": finder.column_or_number(roles.RATERS),
    }
    return Reader(partial(gm.IntraclassCorrelations, form=form), columns)


def _alpha(finder: ColumnFinder) -> Reader:
    columns = {
        "alpha": finder.column(roles.ALPHA),
        "n": finder.column_or_number(roles.SAMPLE_SIZE),
        "n_items": finder.column_or_number(roles.N_ITEMS),
    }
    if "inflation" in finder.settings or finder.calibration.get("inflation", 1) != 1:
        default = finder.calibrated_number("inflation")
        columns["inflation"] = finder.column_or_number(roles.INFLATION, default)
    return Reader(partial(gm.Alphas), columns)


def _reliability(finder: ColumnFinder) -> Reader:
    columns, named = finder.table.columns, roles.RELIABILITY.candidates(finder.table.columns)
    usual = named[0].lower() if len(named) == 1 and not roles.ESTIMATE.candidates(columns) else ""
    return Reader(partial(gm.Reliabilities), finder.estimates(usual))


def _any_reliability(finder: ColumnFinder) -> Reader:
    """Alphas if there are sizes; else estimates with SEs; else ICCs or correlations with sizes."""
    columns, settings = finder.table.columns, finder.settings

    def has(*wanted: roles.Role) -> bool:
        return all(role.name in settings or role.candidates(columns) for role in wanted)

    if any(name in settings for name in ("estimate", "se", "variance")):
        return _reliability(finder)
    if has(roles.ALPHA, roles.SAMPLE_SIZE, roles.N_ITEMS):
        return _alpha(finder)
    if has(roles.SE) or has(roles.VARIANCE):
        return _reliability(finder)
    if has(roles.ICC):
        return _icc(finder)
    return _correlation(finder) if has(roles.CORRELATION) else _alpha(finder)


def _responses(finder: ColumnFinder) -> Reader:
    from gmodel.cli.responses import read_responses

    return read_responses(finder)


KINDS: dict[str, Callable[[ColumnFinder], Reader]] = {
    "normal": _normal,
    "t": _t,
    **{kind: partial(_scores, kind) for kind in IRT_SCORES},
    "interval": _interval,
    "means": _means,
    "two-by-two": _two_by_two,
    "correlation": _correlation,
    "icc": _icc,
    "binomial": _binomial,
    "poisson": _poisson,
    "responses": _responses,
    "alpha": _alpha,
    "reliability": _reliability,
    "any reliability": _any_reliability,
}
