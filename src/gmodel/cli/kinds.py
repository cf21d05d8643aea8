"""Each kind of data on the command line: which columns it reads, and the `Data` that they make."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import gmodel as gm
from gmodel.cli.command import Settings
from gmodel.cli.messages import warn
from gmodel.cli.reader import Reader, Source
from gmodel.errors import InputError
from gmodel.tables import roles
from gmodel.tables.table import Table

if TYPE_CHECKING:
    from gmodel.fitting import Fit
    from gmodel.irt.items import Items

IRT_SCORES = ("ml", "wle", "map", "eap")
# Column names that say how a score was made. MAP is also the name of a test.
NAMED_SCORES = {"eap": "eap", "wle": "wle", "ml": "ml", "mle": "ml"}
ABOUT_PERSONS = ("weights", "sampling_weights", "clusters", "strata", "location", "scale", "groups")
# Options that only one kind has, and so can stand in for --kind.
TELLTALES = {
    "df": "t",
    "successes": "binomial",
    "counts": "poisson",
    "alpha": "alpha",
    "person": "responses",
}


@dataclass(frozen=True)
class Clues:
    """What a reader is made from. Under a saved fit, `calibration` fills in for missing options."""

    table: Table
    settings: Settings
    calibration: Mapping[str, Any]

    @cached_property
    def items(self) -> "Items":
        if "items" in self.settings:
            path = self.settings["items"]
            table = gm.read_table(path, **self.settings.keywords("encoding", "decimal"))
            try:
                return gm.Items(table, **self.settings.keywords("model", D="scaling_constant"))
            except InputError as error:
                raise InputError(f"{path}: {error}") from None
        if "items" in self.calibration:
            return gm.Items(self.calibration["items"])
        raise InputError("Name the file of item parameters with --items.")

    def column(self, role: roles.Role) -> str:
        return role.require(self.table.columns, self.settings[role.name])

    def column_or_number(self, role: roles.Role, default: float | None = None) -> Source:
        if (number := self.number(role.name)) is not None:
            return number
        if default is None:
            return self.column(role)
        return role.find(self.table.columns, self.settings[role.name]) or default

    def number(self, option: str) -> float | None:
        """The option's value as a number, unless it is a column's name."""
        text = self.settings[option]
        try:
            number = math.nan if text is None or text in self.table.columns else float(text)
        except ValueError:
            return None
        return None if math.isnan(number) else number

    def mentions(self, column: str) -> bool:
        """Whether an option for weights, the design or covariates names this column."""
        named = re.compile(rf"(?<!\w){re.escape(column)}(?!\w)", re.IGNORECASE)
        return any(named.search(self.settings.peek(option) or "") for option in ABOUT_PERSONS)

    def calibrated_number(self, name: str) -> float | None:
        value = self.calibration.get(name)
        return float(value) if isinstance(value, int | float) else None

    def estimates(self, usual_name: str = "") -> dict[str, Source]:
        columns, given = self.table.columns, self.settings.keywords("estimate", "se", "variance")
        if (se := self.number("se")) is not None and "variance" not in given:
            return {"estimate": self.column(roles.ESTIMATE), "se": se}
        if usual_name and not given and usual_name in map(str.lower, columns):
            given = {"estimate": usual_name}
        found = roles.find_estimates(columns, **given)
        own, other = (roles.VARIANCE, roles.SE) if found.is_variance else (roles.SE, roles.VARIANCE)
        if other.candidates([found.spread]) and not own.candidates([found.spread]):
            flag = "--se" if found.is_variance else "--variance"
            warn(f"{found.spread!r} usually names a {other.description}. If so, use {flag}.")
        return {"estimate": found.estimate, "variance" if found.is_variance else "se": found.spread}


def stated_kind(settings: Settings) -> str | None:
    """The kind that --kind names, or that another option gives away."""
    implied = (kind for option, kind in TELLTALES.items() if option in settings)
    has_items = "items" in settings and "number_correct" not in settings
    return settings["kind"] or next(implied, "responses" if has_items else None)


def saved_kind(fit: "Fit") -> str:
    name = fit.kind.__name__
    if name == "Scores":
        return fit.calibration["kind"]
    if name == "Estimates":
        return "t" if "df" in fit.calibration else "normal"
    kind = {"Alphas": "alpha", "Reliabilities": "reliability"}.get(name, name.lower())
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
    doubt = f"By its name, column {column!r} holds {named.upper()} scores"
    if "kind" not in settings:
        raise InputError(f"{doubt}. Give --kind {named} or, if it does not, --kind {kind}.")
    warn(f"{doubt}. If so, give --kind {named}.")


def _normal(clues: Clues) -> Reader:
    columns = clues.estimates()
    _question_kind("normal", columns["estimate"], clues.settings)
    return Reader(partial(gm.Estimates), columns)


def _t(clues: Clues) -> Reader:
    df = clues.column_or_number(roles.DF, clues.calibrated_number("df"))
    return Reader(partial(gm.Estimates), {**clues.estimates(), "df": df})


def _scores(kind: str, clues: Clues) -> Reader:
    prior = None
    if kind in ("map", "eap"):
        prior = clues.settings["scoring_prior"] or clues.calibration.get("scoring_prior")
        if prior is None:
            raise InputError(
                f"{kind.upper()} scores need the normal prior that they were made under. Give "
                "--scoring-prior 0 1 for most 2PL, 3PL and graded models, or for a Rasch model "
                "the latent mean and SD that the program estimated."
            )
    columns = clues.estimates(kind)
    _question_kind(kind, columns["estimate"], clues.settings)
    return Reader(partial(gm.Scores, kind=kind, scoring_prior=prior), columns)


def _binomial(clues: Clues) -> Reader:
    trials = clues.column_or_number(roles.TRIALS)
    return Reader(
        partial(gm.Binomial), {"successes": clues.column(roles.SUCCESSES), "trials": trials}
    )


def _poisson(clues: Clues) -> Reader:
    exposure = clues.column_or_number(roles.EXPOSURE, 1.0)
    truncated = bool(clues.settings["zero_truncated"] or clues.calibration.get("zero_truncated"))
    columns = {"counts": clues.column(roles.COUNTS), "exposure": exposure}
    return Reader(partial(gm.Poisson, zero_truncated=truncated), columns)


def _alpha(clues: Clues) -> Reader:
    columns = {
        "alpha": clues.column(roles.ALPHA),
        "n": clues.column_or_number(roles.SAMPLE_SIZE),
        "n_items": clues.column_or_number(roles.N_ITEMS),
    }
    if "inflation" in clues.settings or clues.calibration.get("inflation", 1) != 1:
        default = clues.calibrated_number("inflation")
        columns["inflation"] = clues.column_or_number(roles.INFLATION, default)
    return Reader(partial(gm.Alphas), columns)


def _reliability(clues: Clues) -> Reader:
    columns, named = clues.table.columns, roles.RELIABILITY.candidates(clues.table.columns)
    usual = named[0].lower() if len(named) == 1 and not roles.ESTIMATE.candidates(columns) else ""
    return Reader(partial(gm.Reliabilities), clues.estimates(usual))


def _any_reliability(clues: Clues) -> Reader:
    """Alphas if there are sample sizes and numbers of items, and otherwise estimates with SEs."""
    columns, settings = clues.table.columns, clues.settings
    if any(name in settings for name in ("estimate", "se", "variance")):
        return _reliability(clues)
    has_errors = any(role.candidates(columns) for role in (roles.SE, roles.VARIANCE))
    has_alphas = all(
        role.name in settings or role.candidates(columns)
        for role in (roles.ALPHA, roles.SAMPLE_SIZE, roles.N_ITEMS)
    )
    return _reliability(clues) if has_errors and not has_alphas else _alpha(clues)


def _responses(clues: Clues) -> Reader:
    from gmodel.cli.responses import read_responses

    return read_responses(clues)


KINDS: dict[str, Callable[[Clues], Reader]] = {
    "normal": _normal,
    "t": _t,
    **{kind: partial(_scores, kind) for kind in IRT_SCORES},
    "binomial": _binomial,
    "poisson": _poisson,
    "responses": _responses,
    "alpha": _alpha,
    "reliability": _reliability,
    "any reliability": _any_reliability,
}
