"""Each command's options, in the sections of its help.

Those of the kinds of data, of more columns and of more findings stand beside their code. A default
in square brackets is the library's own: an option that is not typed is not passed on. Help is
ASCII, which every code page can print.
"""

import re

import click

from gmodel.cli import findings, kinds, results
from gmodel.cli.settings import (
    ALWAYS,
    COUNT,
    NAMES,
    NUMBERS,
    PROBABILITY,
    Option,
    Sections,
    When,
    chosen,
    given,
    one_of,
)

FAMILIES = {
    "spline": "Spline",
    "efron": "Efron",
    "npmle": "NPMLE",
    "gaussian": "Gaussian",
    "dirichlet": "DirichletProcess",
}
SPLINE, EFRON, DIRICHLET = (chosen("prior", name) for name in ("spline", "efron", "dirichlet"))
IS_SAMPLED = given("sample") | DIRICHLET
IS_RANDOM = given("plausible_values", "bootstrap", "report") | IS_SAMPLED
HAS_LABELS = given("groups", "clusters", "strata", "location", "scale") | chosen(
    "kind", "responses"
)
HAS_GROUPS = When((("a fit with groups", lambda settings: settings["has_groups"]),))
IS_FITTING = ALWAYS.without("load")


def _ridge(text: str) -> bool | float:
    return text.lower() == "auto" or float(text)


def _formula(text: str) -> str:
    """Commas outside parentheses and quotes stand for plus signs."""
    depth, parts = 0, re.split(r"""('[^']*'|"[^"]*"|[(),])""", text)
    for i, part in enumerate(parts):
        depth += (part == "(") - (part == ")")
        parts[i] = " + " if part == "," and not depth else part
    return "".join(parts)


# fmt: off
def _file_options(prefix: str, call: str, when: When = ALWAYS) -> list[Option]:
    """A flag for each field of `FileOptions`."""
    def option(name: str, takes: str, help: str, **details: object) -> Option:
        field = name.replace("-", "_")
        return Option(prefix + name, takes, help, when, f"{call}.{field}", False, **details)

    return [
        option("sheet", "NAME", "A workbook's sheet, by name or by number from 1."),
        option("encoding", "NAME", "The text's encoding, if it is not UTF-8."),
        option("delimiter", "CHAR", "What separates the columns: a character, tab or space."),
        option("decimal", "MARK", "The decimal mark, . or , where numbers are ambiguous."),
        option("header-row", "N", "The row of column names. With 0 the columns are 1, 2, ...",
               type=click.IntRange(0)),
        option("missing", "TEXT", "A word or code that means missing. Repeatable.", multiple=True),
        option("skip-rows", "ROWS", "Rows to leave out, such as 2,41-42 or 41- to the end."),
        option("keep-rows", "ROWS", "Rows that are data, though they look like totals or notes."),
    ]


OUT = Option("--out -o", "FILE", "The rows with their results: .csv .tsv .parquet .xlsx")
SAVE = Option("--save", "FILE", "The fit as JSON, to score new rows. It holds no row's data.",
              IS_FITTING)
REPORT = [
    Option("--report", "FILE", "One HTML page of findings, plots and checks.", all_rows=True),
    Option("--title", "TEXT", "Its heading.", given("report"), to="report"),
    Option("--noun", "WORD", "What it calls the rows, such as schools.", given("report"),
           to="report"),
    Option("--report-persons", "COL", "Add persons' results to it, named by COL.",
           given("report").without("load")),
]
LEVEL = Option("--level", "P", "Of the intervals in the rows, report and added tables. [0.95]",
               to="report", type=PROBABILITY, default=0.95)
SEED = Option("--seed", "N", "Makes anything random repeatable.",
              IS_RANDOM | chosen("show", "compare", "predictive"), to="report.rng",
              type=click.IntRange(0))
WEIGHTS = Option("--weights", "COL", "How many persons each row stands for.")
NO_WEIGHTS = Option("--no-weights", "", "Each row is one unit, whatever a column such as n says.",
                    IS_FITTING.without("weights"))

PRIOR = Option("--prior", "FAMILY", f"G's family: {', '.join(FAMILIES)}. [spline]",
               type=one_of(*FAMILIES))
OF_FAMILIES = [
    Option("--grid", "LOW HIGH N", "N even points that carry G. [follows the data]",
           type=(float, float, int)),
    Option("--atom", "X", "spline, efron: a point mass at X.", chosen("prior", "spline", "efron"),
           to="prior", type=float),
    Option("--penalty", "X", "spline: fix the roughness penalty.", SPLINE, to="prior", type=float),
    Option("--spline-df", "N", "efron: columns of the basis. [5]", EFRON, to="prior.df", type=int),
    Option("--c0", "X", "efron: the penalty. [1]", EFRON, to="prior", type=float),
    Option("--information", "HOW", "efron: per_unit or expected. [per_unit]", EFRON, to="prior",
           type=one_of("per_unit", "expected")),
    Option("--method", "HOW", "gaussian: ml or reml. [ml]",
           chosen("prior", "gaussian").without("hyperprior"), to="prior",
           type=one_of("ml", "reml")),
    Option("--hyperprior", "NAME", "gaussian: flat, flat-variance, half-cauchy or inverse-gamma.",
           chosen("prior", "gaussian"), to="prior",
           type=one_of("flat", "flat-variance", "half-cauchy", "inverse-gamma")),
    Option("--hyper-scale", "X", "Its scale. [from the data]",
           chosen("hyperprior", "half-cauchy", "inverse-gamma"), to="hyperprior.scale", type=float),
    Option("--hyper-shape", "X", "Its shape. [0.5]", chosen("hyperprior", "inverse-gamma"),
           to="hyperprior.shape", type=float),
    Option("--components", "N", "dirichlet: the most normals. [20]", DIRICHLET, to="prior",
           type=int),
    Option("--concentration", "A B", "dirichlet: shape and rate of its gamma prior. [2 2]",
           DIRICHLET, to="prior", type=(float, float)),
]
SHAPE = [
    Option("--lower", "X", "No true value lies below X.", SPLINE, type=float),
    Option("--upper", "X", "None lies above X.", SPLINE, type=float),
    Option("--unimodal", "", "The density has one peak.", SPLINE, to="prior"),
    Option("--log-concave", "", "Its log is concave.", SPLINE, to="prior"),
    Option("--monotone", "WAY", "increasing or decreasing.", SPLINE, to="prior",
           type=one_of("increasing", "decreasing")),
    Option("--symmetric-about", "X", "It is symmetric about X.", SPLINE, to="prior", type=float),
    Option("--fix-mean", "X", "G has this mean.", SPLINE, to="prior.mean", type=float),
    Option("--fix-variance", "X", "G has this variance.", SPLINE, to="prior.variance", type=float),
]
COVARIATES = [
    Option("--location --covariates", "FORMULA", "What the mean is linear in: 'age + C(school)'.",
           to="fit", type=_formula),
    Option("--scale", "FORMULA", "What the log of the SD is linear in.", to="fit", type=_formula),
    Option("--ridge", "auto|X", "A penalty on the coefficients of the mean.", given("location"),
           to="fit", type=_ridge),
    Option("--groups", "COL", "A prior for each group, pooled, and their differences."),
    Option("--reference", "LABEL", "The group to compare with. [the first]", given("groups")),
    Option("--precision-dependence/--no-precision-dependence", "",
           "Let true values depend on their SEs, or not. [ask if it matters]", to="fit",
           default=None),
]
SAMPLING_WEIGHTS = Option("--sampling-weights", "COL", "Inverse chances of selection.", IS_FITTING)
CLUSTERS = Option("--clusters", "COL", "Each row's cluster, which the intervals then reflect.")
DESIGN = [
    SAMPLING_WEIGHTS,
    CLUSTERS,
    Option("--strata", "COL", "Each row's stratum."),
    Option("--replicate-weights", "COLS", "Names with commas, or a pattern such as 'w_fstr*'."),
    Option("--replicate-scale", "X", "The multiplier of each replicate's squared deviation.",
           given("replicate_weights"), to="fit", type=float),
]
BOOTSTRAP = [
    Option("--bootstrap", "KIND", "Intervals from refits: person, parametric or cluster.",
           ALWAYS.without("sample"), to="bootstrap.kind", all_rows=True,
           type=one_of("person", "parametric", "cluster")),
    Option("--replicates", "N", "How many refits. [200]", given("bootstrap"), to="bootstrap",
           type=COUNT),
]
SAMPLING = [
    Option("--sample", "", "Sample G's posterior by MCMC.", SPLINE, all_rows=True),
    Option("--chains", "N", "For --sample and dirichlet. [8]", IS_SAMPLED, to="sampler",
           type=COUNT),
    Option("--effective-draws", "N", "Run until there are so many. [400]", IS_SAMPLED,
           to="sampler", type=COUNT),
    Option("--max-sweeps", "N", "Give up after so many. [20000]", IS_SAMPLED, to="sampler",
           type=COUNT),
]
EXPORTS = [
    Option("--table", "FILE", "CSV of G at each grid point, with standard errors."),
    Option("--quadrature", "FILE", "CSV of nodes and weights."),
    Option("--mirt", "FILE", "R code that scores a mirt model under G."),
    Option("--tam", "FILE", "The same for TAM."),
    Option("--nodes", "N", "How many nodes for these three.", given("quadrature", "mirt", "tam"),
           type=COUNT),
]
READING = [
    *_file_options("--", "file"),
    Option("--exact-labels", "", "Let labels such as Aa and AA differ by letter case alone.",
           HAS_LABELS),
    Option("--progress/--no-progress", "", "Bars for long work. [on a terminal]", default=None),
]
ITEM_FILE = _file_options("--items-", "item_file", given("items"))

FIT: Sections = {
    "Output": [OUT, SAVE, *REPORT, LEVEL, SEED],
    "Data": [kinds.KIND, *kinds.ESTIMATES, WEIGHTS, NO_WEIGHTS],
    "Other kinds of data": kinds.OTHER_KINDS,
    "Item responses": kinds.RESPONSES,
    "More columns": [results.ADD_TO_FITTED, *results.MORE_COLUMNS],
    "More findings": findings.MORE_FINDINGS,
    "The prior": [PRIOR, *OF_FAMILIES],
    "Its shape": SHAPE,
    "Covariates and groups": COVARIATES,
    "Survey design": DESIGN,
    "Uncertainty": [*BOOTSTRAP, *SAMPLING],
    "Exports": EXPORTS,
    "Reading the file": READING,
    "Reading the item table": ITEM_FILE,
}
SCORE: Sections = {
    "Output": [OUT, LEVEL, SEED],
    "Data": [kinds.KIND, *kinds.ESTIMATES, WEIGHTS,
             Option("--groups", "COL", "Each row's group. [as fitted]", HAS_GROUPS)],
    "Other kinds of data": kinds.OTHER_KINDS,
    "Item responses": kinds.RESPONSES,
    "More columns": [results.ADD_TO_NEW, *results.MORE_COLUMNS],
    "More findings": [findings.SHOW_OF_NEW],
    "Exports": EXPORTS,
    "Reading the file": READING,
    "Reading the item table": ITEM_FILE,
}
RELIABILITY = {
    "Output": [OUT, SAVE, *REPORT, LEVEL, SEED,
               Option("--thresholds", "X,Y", "Reliabilities to meet. [0.7,0.8,0.9]", to="report",
                      type=NUMBERS)],
    "Data": [Option("--kind", "KIND", "alpha, correlation, icc, or reliability for any "
                    "coefficient with its SE. [from the columns]",
                    type=one_of("alpha", "correlation", "icc", "reliability")),
             *kinds.COEFFICIENTS, *kinds.ESTIMATES, WEIGHTS, NO_WEIGHTS, CLUSTERS],
    "The model": [PRIOR, *BOOTSTRAP],
    "Reading the file": READING,
}
JOINT = {
    "Output": [OUT, SAVE, *REPORT, LEVEL, SEED],
    "Data": [
        Option("--estimates", "A,B", "The columns of estimates, which name the values.",
               type=NAMES),
        Option("--ses", "A,B", "Their SEs: columns or numbers. [A_se, se_A or A.se]",
               given("estimates"), type=NAMES),
        Option("--kind", "KIND", "normal: known SEs. ml, wle: IRT scores. [normal]",
               given("estimates"), type=one_of("normal", "ml", "wle")),
        Option("--successes", "A,B", "Columns of numbers right, which name further values.",
               type=NAMES),
        Option("--trials", "A,B", "Their numbers of trials: columns or numbers.",
               given("successes"), type=NAMES),
        WEIGHTS, NO_WEIGHTS, SAMPLING_WEIGHTS,
    ],
    "The prior": [
        Option("--prior", "FAMILY", "flexible, or gaussian for augmented subscores. [flexible]",
               IS_FITTING, type=one_of("flexible", "gaussian")),
        Option("--no-precision-dependence", "", "Take the SEs as known, whatever they follow.",
               IS_FITTING),
        Option("--load", "FILE", "Score the rows under a saved joint fit, and fit nothing."),
    ],
    "More results": [
        Option("--combine", "NAME=SUM", "Such as gain=post-pre or total=0.6*a+0.4*b. Repeatable.",
               multiple=True),
        Option("--growth", "LATER EARLIER", "The true growth percentile.", given("out"),
               type=(str, str)),
        Option("--plausible-values", "N", "Joint random draws of the true values.", given("out"),
               type=click.IntRange(1, 1000)),
        Option("--added-value", "", "Show whether each subscore adds value to the total.",
               IS_FITTING),
    ],
    "Reading the file": READING,
}
EXPORT = {"Options": EXPORTS}
EXAMPLE = {"Options": [
    Option("--out -o", "FILE", "Where to write. [NAME.csv]",
           When((("a table's NAME", lambda settings: settings["name"]),)))]}
# fmt: on
