"""The kinds of data on the command line. A new one is a line of `KINDS`, and its new options."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import gmodel as gm
from gmodel.cli.settings import NAMES, PROBABILITY, Option, Settings, chosen, given, name_of, one_of
from gmodel.errors import InputError
from gmodel.tables import roles
from gmodel.tables.roles import Role

if TYPE_CHECKING:
    from gmodel.cli.finder import ColumnFinder
    from gmodel.cli.reader import Reader
    from gmodel.model import Fitted


class Kind(NamedTuple):
    """How a file becomes one kind of data. The names of options are separated by spaces.

    Attributes
    ----------
    data
        The name of the class.
    columns
        Its arguments that are columns. Each role has the option of its name.
    keywords
        The options that are its other arguments. A saved fit fills in for those left out.
    implied_by
        The options that can stand in for --kind.
    fixed
        Arguments that the kind itself settles.
    read
        For a kind whose columns take more finding.
    """

    data: str
    columns: Sequence[Role]
    keywords: str = ""
    implied_by: str = ""
    fixed: Mapping[str, Any] = {}
    read: Callable[["ColumnFinder"], "Reader"] | None = None

    @property
    def options(self) -> list[str]:
        return [*(role.name for role in self.columns), *self.keywords.split()]

    def reader(self, finder: "ColumnFinder") -> "Reader":
        if self.read:
            return self.read(finder)
        keywords = {**self.fixed, **finder.keywords(*self.keywords.split())}
        if "scoring_prior" in self.options and "scoring_prior" not in keywords:
            raise InputError(
                "MAP and EAP scores need the normal prior that they were made under. Give "
                "--scoring-prior 0 1 for most 2PL, 3PL and graded models, or for a Rasch model "
                "the latent mean and SD that the program estimated."
            )
        return finder.reader(getattr(gm, self.data), self.columns, **keywords)


def _responses(finder: "ColumnFinder") -> "Reader":
    from gmodel.cli.responses import read_responses

    return read_responses(finder)


def _sum_scores(finder: "ColumnFinder") -> "Reader":
    from gmodel.cli.reader import Reader

    return Reader(
        partial(gm.SumScores, items=finder.items), {"score": finder.column(roles.SUM_SCORE)}
    )


WITH_SE = roles.ESTIMATE, roles.SE, roles.VARIANCE

# fmt: off
KINDS = {
    "normal": Kind("Estimates", WITH_SE, "limits step"),
    "t": Kind("Estimates", [*WITH_SE, roles.DF], "limits step", implied_by="df"),
    "interval": Kind("Estimates", [roles.ESTIMATE, roles.LOW, roles.HIGH, roles.MARGIN],
                     "confidence ratio", implied_by="low high margin confidence ratio",
                     read=lambda finder: finder.intervals()),
    "ml": Kind("Scores", WITH_SE, "limits", fixed={"kind": "ml"}),
    "wle": Kind("Scores", WITH_SE, "limits", fixed={"kind": "wle"}),
    "map": Kind("Scores", WITH_SE, "scoring_prior limits", fixed={"kind": "map"}),
    "eap": Kind("Scores", WITH_SE, "scoring_prior limits", fixed={"kind": "eap"}),
    "binomial": Kind("Binomial", [roles.SUCCESSES, roles.TRIALS], "kr20", implied_by="successes"),
    "poisson": Kind("Poisson", [roles.COUNTS, roles.EXPOSURE], "zero_truncated",
                    implied_by="counts"),
    "means": Kind("Means", [roles.MEAN, roles.SD, roles.SAMPLE_SIZE], implied_by="sd"),
    "two-by-two": Kind("TwoByTwo",
                       [roles.EVENTS, roles.TREATED_N, roles.CONTROL_EVENTS, roles.CONTROL_N],
                       implied_by="control_events control_n"),
    "alpha": Kind("Alphas", [roles.ALPHA, roles.SAMPLE_SIZE, roles.N_ITEMS, roles.INFLATION],
                  implied_by="alpha"),
    "correlation": Kind("Correlations", [roles.CORRELATION, roles.SAMPLE_SIZE], implied_by="r"),
    "icc": Kind("IntraclassCorrelations", [roles.ICC, roles.TARGETS, roles.RATERS], "form",
                implied_by="icc raters"),
    "reliability": Kind("Reliabilities", WITH_SE),
    "sum-score": Kind("SumScores", [roles.SUM_SCORE], "items", implied_by="sum_score",
                      read=_sum_scores),
    "responses": Kind("Responses", [roles.PERSON, roles.ITEM, roles.RESPONSE],
                      "items lowest item_check", implied_by="person", read=_responses),
}
# fmt: on


def kinds_with(option: str) -> list[str]:
    return [name for name, kind in KINDS.items() if option in kind.options]


def _option(flag: str, takes: str, help: str, clashes: str = "", **details: Any) -> Option:
    """An option of the kinds that list it. Its help begins with their names, if they are few."""
    kinds = kinds_with(name_of(flag))
    help = f"{', '.join(kinds)}: {help}" if len(kinds) <= 2 else help
    return Option(flag, takes, help, chosen("kind", *kinds).without(*clashes.split()), **details)


# fmt: off
KIND = Option("--kind", "KIND", f"What the rows hold: {', '.join(KINDS)}. Test scores are ml, wle, "
              "map or eap. [normal: estimates with known SEs]", type=one_of(*KINDS))
ESTIMATES = [
    _option("--estimate", "COL", "The estimates."),
    _option("--se", "COL|X", "Their standard errors: a column, or one number for all."),
    _option("--variance", "COL", "Their sampling variances, in place of --se.", clashes="se"),
]
COEFFICIENTS = [
    _option("--n", "COL|X", "Each row's number of persons, pairs, targets or observations."),
    _option("--alpha", "COL", "Cronbach's alphas."),
    _option("--n-items", "COL|X", "the number of items."),
    _option("--inflation", "COL|X", "a multiple of the usual variance. [1]"),
    _option("--r", "COL", "Pearson's r, as between test and retest."),
    _option("--icc", "COL", "intraclass correlations."),
    _option("--raters", "COL|X", "the number of raters or occasions."),
    _option("--form", "FORM", "1,1 or 3,1 for one rating, 1,k or 3,k for the average. [3,1]"),
]
OTHER_KINDS = [
    _option("--df", "COL|X", "the SEs' degrees of freedom."),
    _option("--low", "COL", "the lower confidence limits."),
    _option("--high", "COL", "the upper ones."),
    _option("--margin", "COL", "margins of error, in their place.", clashes="low high ratio"),
    _option("--confidence", "P", "their level. [0.95; 0.9 in US Census tables]", type=PROBABILITY),
    _option("--ratio", "", "the estimates are odds, risk or hazard ratios."),
    _option("--scoring-prior", "MEAN SD", "the prior behind the scores, often 0 1.",
            type=(float, float)),
    _option("--limits", "LOW HIGH", "The lowest and highest obtainable scores. [seen in the data]",
            type=(float, float)),
    _option("--step", "X", "what the estimates were rounded to. [seen in the data]", type=float),
    _option("--sum-score", "COL", "raw scores on the form that --items holds."),
    _option("--successes", "COL", "the number right."),
    _option("--trials", "COL|X", "the number of trials."),
    _option("--kr20", "P", "the reliability of one fixed form.", type=PROBABILITY),
    _option("--counts", "COL", "the number of events."),
    _option("--exposure", "COL|X", "the exposure. [1]"),
    _option("--zero-truncated", "", "units with no event go unseen."),
    _option("--mean", "COL", "each unit's mean."),
    _option("--sd", "COL|X", "the SD of its --n observations."),
    _option("--events", "COL", "events among the --n treated."),
    _option("--control-events", "COL", "events among the controls."),
    _option("--control-n", "COL|X", "the number of controls."),
    *COEFFICIENTS,
]
RESPONSES = [
    Option("--items", "FILE", "Item parameters, as mirt and TAM export them too, for answers.",
           chosen("kind", *kinds_with("items")) | given("number_correct")),
    Option("--model", "MODEL", "The items' model, where their columns cannot tell.",
           given("items"), to="items"),
    Option("--scaling-constant", "D", "1.7 for parameters on the normal metric. [1]",
           given("items"), to="items.D", type=float),
    Option("--items-ignore", "A,B", "Columns of the item table to leave out.", given("items"),
           to="items.ignore", type=NAMES),
    _option("--item-check/--no-item-check", "", "stop if the answers contradict the items. [yes]",
            to="responses.check", default=None),
    _option("--lowest", "N", "the lowest category, such as 1 on a Likert scale. [0]", type=int),
    _option("--person", "COL", "with one row per answer, whose it is."),
    _option("--item", "COL", "its item."),
    _option("--response", "COL", "its score. The output has a row per person."),
]
# fmt: on


def stated_kind(settings: Settings) -> str | None:
    """The kind that --kind names, or that another option gives away."""
    implied = (
        k for k, kind in KINDS.items() if any(n in settings for n in kind.implied_by.split())
    )
    has_answers = "items" in settings and "number_correct" not in settings
    return settings["kind"] or next(implied, "responses" if has_answers else None)


def saved_kind(fit: "Fitted") -> str:
    name, saved = fit.kind.__name__, fit.calibration
    if "level" in saved:
        return "interval"
    if name == "Estimates" and "df" in saved:
        return "t"
    for k, kind in KINDS.items():
        if kind.data == name and all(saved[key] == value for key, value in kind.fixed.items()):
            return k
    raise InputError(f"The saved fit was made from {name}. Say with --kind what the file holds.")


def reliability_kind(settings: Settings, columns: Sequence[str]) -> str:
    """Alphas if there are sizes; else estimates with SEs; else ICCs or correlations with sizes."""

    def has(*wanted: Role) -> bool:
        return all(role.name in settings or role.candidates(columns) for role in wanted)

    if any(role.name in settings for role in WITH_SE):
        return "reliability"
    if has(roles.ALPHA, roles.SAMPLE_SIZE, roles.N_ITEMS):
        return "alpha"
    if has(roles.SE) or has(roles.VARIANCE):
        return "reliability"
    return "icc" if has(roles.ICC) else "correlation" if has(roles.CORRELATION) else "alpha"
