"""Finding the columns that a job needs, from the names that people and programs give them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from gmodel.errors import InputError, quoted


@lru_cache(maxsize=2**14)
def _key(name: str) -> str:
    """A name without its letter case and punctuation: `SD.EAP` and `sd eap` are `sd_eap`."""
    name = re.sub(r" \(column \d+\)$", "", name)  # so a repeated heading could mean any of them
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))


def match_column(name: str, columns: Sequence[str]) -> str:
    """The column called `name`, whatever its letter case, spaces and punctuation.

    A number that is no column's name counts the columns from 1.
    """
    if name in columns:
        return name
    matches = [column for column in columns if _key(column) == _key(name)]
    if len(matches) > 1:
        raise InputError(f"{name!r} could mean {quoted(matches)}. Spell the name exactly.")
    if not matches and is_place(name, columns):
        return columns[int(name) - 1]
    if not matches:
        raise InputError(f"There is no column {name!r}. Choose from {quoted(columns)}.")
    return matches[0]


def is_place(text: str, columns: Sequence[str]) -> bool:
    """Whether this could be a column's number."""
    return text in map(str, range(1, len(columns) + 1))


def is_id_name(name: str) -> bool:
    """Whether a column's name says that it identifies rows, so that its digits are not numbers."""
    words = _key(re.sub(r"(?<=[a-z])(?=I[Dd]\b)", "_", name)).split("_")
    return not name or words[0] == "id" or words[-1] in {"id", "pid", "uid", "zip", "fips"}


@dataclass(frozen=True)
class Role:
    """What a column can be for: how to speak of it, its option, and its usual names."""

    description: str
    option: str
    names: str  # separated by spaces
    vague_names: str = ""  # these count only if no column has one of `names`
    other_remedy: str = ""
    default: float | None = None  # for every row, if there is no column

    @property
    def name(self) -> str:
        """Its option as a Python name."""
        return self.option.split()[0].removeprefix("--").replace("-", "_")

    def candidates(self, columns: Sequence[str]) -> list[str]:
        for names in self.names.split(), self.vague_names.split():
            if found := [column for column in columns if _key(column) in names]:
                return found
        return []

    def find(self, columns: Sequence[str], given: str | None = None) -> str | None:
        """The column given, else the only one with a usual name, else None."""
        if given is not None:
            return match_column(given, columns)
        found = self.candidates(columns)
        if len(found) > 1:
            raise InputError(
                f"Several columns could be the {self.description}: {quoted(found)}. "
                f"Choose one with {self.option}."
            )
        return found[0] if found else None

    def require(self, columns: Sequence[str], given: str | None = None) -> str:
        """As `find`, for a column that the job cannot do without."""
        found = self.find(columns, given)
        if found is None:
            raise self.not_found(columns)
        return found

    def not_found(self, columns: Sequence[str]) -> InputError:
        return InputError(
            f"Cannot tell which column is the {self.description}. Name it with {self.option}; "
            f"the columns are {quoted(columns)}.{self.other_remedy}"
        )


ESTIMATE = Role(
    "estimate",
    "--estimate",
    "estimate estimates est theta theta_hat thetahat yi effect_size effect_estimate betahat "
    "beta_hat coef coefficient ability measure eap wle mle ml map",
    "score scale_score effect beta b mean value y te es",
    " For counts or item responses, give --kind.",
)
SE = Role(
    "standard error",
    "--se (or --variance)",
    "se s_e sei stderr std_err std_error standard_error standarderror sebetahat sete sem csem "
    "model_se modlse",
    "error",
)
VARIANCE = Role("sampling variance", "--variance", "vi sampling_variance", "variance var")
SUCCESSES = Role(
    "number of successes", "--successes", "successes hits correct n_correct xi", "score sum_score x"
)
SUM_SCORE = Role(
    "raw score", "--sum-score", "sum_score raw_score raw number_correct", "score total"
)
TRIALS = Role("number of trials", "--trials", "trials n_trials attempts at_bats ni", "n n_items")
COUNTS = Role("count", "--counts", "count counts events deaths claims cases occurrences", "xi x y")
EXPOSURE = Role(
    "exposure", "--exposure", "exposure exposures person_years person_time ti", default=1
)
DF = Role("number of degrees of freedom", "--df", "df dof degrees_of_freedom")
ALPHA = Role(
    "coefficient alpha",
    "--alpha",
    "alpha cronbach_alpha cronbachs_alpha cronbach_s_alpha coefficient_alpha ai",
)
SAMPLE_SIZE = Role("sample size", "--n", "n ni sample_size n_persons n_respondents")
N_ITEMS = Role("number of items", "--n-items", "n_items nitems number_of_items mi", "items k")
INFLATION = Role("variance inflation", "--inflation", "inflation", default=1)
RELIABILITY = Role("reliability", "--estimate", "reliability omega alpha icc rxx")
MEAN = Role("mean", "--mean", "mean average avg mi", "m")
SD = Role("standard deviation", "--sd", "sd std stdev std_dev standard_deviation sdi", "s")
CORRELATION = Role("correlation", "--r", "r ri cor corr correlation pearson_r retest test_retest")
ICC = Role("intraclass correlation", "--icc", "icc intraclass_correlation")
TARGETS = Role("number of targets", "--n", f"{SAMPLE_SIZE.names} targets n_targets subjects")
RATERS = Role("number of raters", "--raters", "raters n_raters judges occasions", "k")
# The short names are those of R's metafor and meta.
EVENTS = Role("number of events", "--events", "events treated_events treatment_events ai event_e")
TREATED_N = Role("treated arm's size", "--n", "n treated_n treatment_n n1i n_e")
CONTROL_EVENTS = Role("control arm's events", "--control-events", "control_events ci event_c")
CONTROL_N = Role("control arm's size", "--control-n", "control_n n2i n_c")
LOW = Role(
    "lower limit",
    "--low",
    "low lower lcl lci ci_low ci_lower lower_ci lower_95_ci lower_limit ci_lb conf_low ci_start",
)
HIGH = Role(
    "upper limit",
    "--high",
    "high upper ucl uci ci_high ci_upper upper_ci upper_95_ci upper_limit ci_ub conf_high ci_end",
)
LIMITS = LOW, HIGH
MARGIN = Role("margin of error", "--margin", "margin moe margin_of_error")
RATIO = Role(
    "ratio", "--estimate", "or rr hr irr ratio odds_ratio risk_ratio hazard_ratio", ESTIMATE.names
)
PERSON = Role("person", "--person", "person person_id pid student student_id subject", "id")
ITEM = Role("item", "--item", "item item_id item_name question")
RESPONSE = Role("response", "--response", "response resp answer", "score correct value")
FREQUENCY = Role("frequency", "--weights", "freq frequency frequencies fweight freq_weight")


def is_count_name(name: str) -> bool:
    """Whether a column may count persons: those that a row stands for, or those behind it."""
    persons = "persons|people|students|pupils|examinees|candidates|respondents|policies"
    counts = re.fullmatch(
        rf"(n|num|number|counts?|{persons})|(n|num|number)_.+|.+_count", _key(name)
    )
    return bool(counts) and not re.search(r"item|answer|trial", _key(name))


def is_ratio_name(name: str) -> bool:
    return _key(name) != "ratio" and _key(name) in RATIO.names.split()


def named_score(name: str) -> str | None:
    """The kind of test score that a column's name states. MAP is also the name of a test."""
    kinds = {"eap": "eap", "wle": "wle", "ml": "ml", "mle": "ml"}
    return next((kinds[word] for word in _key(name).split("_") if word in kinds), None)


def usual_estimate(kind: str, columns: Sequence[str]) -> str | None:
    """The column that is named after this kind of estimate, such as `wle` or `omega`."""
    if kind == "reliability":
        named = [] if ESTIMATE.candidates(columns) else RELIABILITY.candidates(columns)
    else:
        named = [c for c in columns if _key(c) == kind and kind in ("ml", "wle", "map", "eap")]
    return named[0] if len(named) == 1 else None


def census_margin(estimate: str, columns: Sequence[str]) -> str | None:
    """The margin of error as the US Census Bureau names it: B19013_001M beside B19013_001E."""
    margin = re.sub(r"(?<=[\d_])(P?)E$", r"\1M", estimate)
    return margin if margin != estimate and margin in columns else None


class Program(NamedTuple):
    """A program that scores tests, and which kind its scores are."""

    name: str
    advice: str


MIRT = Program(
    "mirt or Mplus",
    "For mirt's default scores give --kind eap --scoring-prior 0 1, and for another method "
    "--kind ml, wle or map.",
)
LTM = Program("ltm", "For its default scores give --kind map --scoring-prior 0 1.")
TAM = Program("TAM", "Give --kind wle, or --kind ml if they were made with WLE=FALSE.")
WINSTEPS = Program("Winsteps", "Give --kind ml, or --kind wle for Warm's estimates.")
CONQUEST = Program("ConQuest", "Give --kind wle, ml or eap, as they were estimated.")


def scoring_program(estimate: str, columns: Sequence[str], suffix: str) -> Program | None:
    """The program whose own layout this is. `suffix` ends the file's name."""
    key, keys = _key(estimate), set(map(_key, columns))
    # mirt puts SE_ before each factor's name, and writes nothing else but R's row names.
    paired = {name for c in columns if f"SE_{c}" in columns for name in (c, f"SE_{c}")}
    signs = {
        MIRT: (re.fullmatch(r"f\d+", key) and _own_errors(estimate, columns))
        or (estimate in paired and not set(columns) - paired - {""}),
        LTM: re.fullmatch(r"z\d", key) and f"se_{key}" in keys,
        TAM: key.startswith("theta")
        and any(k.startswith(("wle_rel", "personscores")) for k in keys),
        WINSTEPS: key == "measure" and keys & {"entry", "modlse", "model_se", "realse", "in_msq"},
        CONQUEST: suffix.lower() in (".wle", ".mle", ".eap"),
    }
    return next((program for program, is_seen in signs.items() if is_seen), None)


@dataclass(frozen=True)
class EstimateColumns:
    """The columns of estimates and of their standard errors or variances."""

    estimate: str
    spread: str
    is_variance: bool = False


def find_estimates(
    columns: Sequence[str],
    *,
    estimate: str | None = None,
    se: str | None = None,
    variance: str | None = None,
) -> EstimateColumns:
    """Find whichever of the estimate and SE columns was not given. Doubt is an `InputError`."""
    if se is not None and variance is not None:
        raise InputError("Give --se or --variance, not both.")
    given = se if variance is None else variance
    spread = None if given is None else match_column(given, columns)
    estimate = (
        _find_estimate(columns, spread) if estimate is None else match_column(estimate, columns)
    )
    if spread == estimate:
        raise InputError(f"Column {estimate!r} cannot be both the estimate and its uncertainty.")
    if spread is not None:
        return EstimateColumns(estimate, spread, is_variance=variance is not None)

    own = _own_errors(estimate, columns)
    if len(own) > 1:
        raise InputError(f"{quoted(own)} could each be the standard error. Choose one with --se.")
    if own:
        return EstimateColumns(estimate, own[0])
    # A plain `se` beside a plain `estimate` says nothing about some third column.
    rivals = [c for c in columns if _key(c) in ESTIMATE.names.split()]
    if estimate in rivals or not rivals:
        for role in SE, VARIANCE:
            if found := role.find(columns):
                return EstimateColumns(estimate, found, is_variance=role is VARIANCE)
    raise _without_se(estimate, columns)


def _without_se(estimate: str, columns: Sequence[str]) -> InputError:
    """Limits and margins can stand for the SE, but no table shows their level."""
    limits = [name for role in LIMITS for name in role.candidates(columns)]
    if margin := census_margin(estimate, columns):
        offer = (
            f"If {margin!r} is the US Census Bureau's 90% margin of error, give --confidence 0.9."
        )
    elif found := limits if len(limits) > 1 else MARGIN.candidates(columns):
        offer = f"To take it from {quoted(found)}, give their level, as in --confidence 0.95."
    else:
        offer = (
            "Confidence limits (--low, --high) or a margin of error (--margin) can stand for it."
        )
    return InputError(f"{SE.not_found(columns)} {offer}")


def _find_estimate(columns: Sequence[str], spread: str | None) -> str:
    paired = {column: own for column in columns if (own := _own_errors(column, columns))}
    if spread is not None:
        found = [column for column, own in paired.items() if spread in own]
        found = found or ESTIMATE.candidates([c for c in columns if c != spread]) or list(paired)
    else:
        has_plain_spread = SE.candidates(columns) or VARIANCE.candidates(columns)
        plain = ESTIMATE.candidates(columns) if has_plain_spread or not paired else []
        found = [column for column in columns if column in paired or column in plain]
    if len(found) > 1:
        raise InputError(
            f"Several columns could be the estimate: {quoted(found)}. Choose one with --estimate."
        )
    if not found:
        raise ESTIMATE.not_found(columns)
    return found[0]


def _own_errors(estimate: str, columns: Sequence[str]) -> list[str]:
    """The columns named as this one's standard error: `SE_F1`, `SD.EAP`, `race_se`."""
    key = _key(estimate)
    stem = re.sub(r"_(estimate|est|theta|score|effect)$|^(estimate|est)_", "", key)
    words = ["se", "stderr", "std_error", "standard_error"]
    if "eap" in key.split("_"):  # elsewhere an SD is the spread of the data, not an error
        words += ["sd", "psd"]
    names = {f"{a}_{b}" for s in (key, stem) for w in words for a, b in ((s, w), (w, s))}
    return [column for column in columns if key and _key(column) in names]
