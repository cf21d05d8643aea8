"""Every option of every command, in the sections that --help shows.

A default in square brackets is the library's own: an option that is not typed is not passed on.
"""

import click

from gmodel.cli.command import Listed
from gmodel.cli.settings import Option


def _choice(names: str) -> click.Choice:
    return click.Choice(names.split(), case_sensitive=False)


def _ridge(text: str) -> bool | float:
    return text.lower() == "auto" or float(text)


PROBABILITY = click.FloatRange(0, 1, min_open=True, max_open=True)
COUNT = click.IntRange(min=1)
POSITIVE = click.FloatRange(0, 1e18, min_open=True)
NUMBERS = Listed(click.FLOAT)

KINDS = (
    "normal t interval ml wle map eap means two-by-two binomial poisson responses correlation "
    "alpha icc reliability"
)
COLUMNS = "median map shrinkage conflict constrained triple-goal ranks largest smallest"
ABOUT_ROWS = "variance order extremes"
ABOUT_FIT = "heterogeneity reliability coefficients groups compare sensitivity predictive"

# What an option needs, for the message when it does not apply.
WITH_SE = "a kind of data that has estimates and standard errors"
SPLINE, EFRON = "--prior spline (the default)", "--prior efron"
CHAINS = "--sample or --prior dirichlet"
LONG = "--items, and a table with one row per answer"

# fmt: off
OUT = Option("--out -o", "FILE", "The rows with their results: .csv .tsv .parquet .xlsx")
SAVE = Option("--save", "FILE", "The fit as JSON, for `gmodel score`. It holds no row's data.")
REPORT = [
    Option("--report", "FILE", "One HTML page of findings, plots and checks."),
    Option("--title", "TEXT", "Its heading.", "--report"),
    Option("--report-persons", "COL", "Add persons' results to it, named by COL.", "--report"),
]
LEVEL = Option("--level", "P", "Of the rows' intervals and of added tables. [0.95]",
               type=PROBABILITY, default=0.95)
SEED = Option("--seed", "N", "Makes anything random repeatable.",
              "something random, such as --plausible-values or --bootstrap", type=click.IntRange(0))

KIND = Option("--kind", "KIND", "normal, t: estimates with known SEs. ml, wle, map, eap: IRT "
              "scores. interval, means, two-by-two, binomial, poisson, responses, correlation, "
              "alpha, icc, reliability.", type=_choice(KINDS))
ESTIMATES = [
    Option("--estimate", "COL", "The estimates.", WITH_SE),
    Option("--se", "COL|X", "Their standard errors: a column, or one number for all.", WITH_SE),
    Option("--variance", "COL", "Their sampling variances, in place of --se.", WITH_SE),
]
WEIGHTS = Option("--weights", "COL", "How many persons each row stands for.")
COEFFICIENTS = [
    Option("--alpha", "COL", "alpha: Cronbach's alphas.", "--kind alpha"),
    Option("--n", "COL|X", "Each row's number of persons, pairs, targets or observations.",
           "--kind alpha, correlation, icc, means or two-by-two"),
    Option("--n-items", "COL|X", "alpha: its number of items.", "--kind alpha"),
    Option("--inflation", "COL|X", "alpha: a multiple of the usual variance. [1]", "--kind alpha"),
    Option("--r", "COL", "correlation: Pearson's r, as between test and retest.",
           "--kind correlation"),
    Option("--icc", "COL", "icc: intraclass correlations.", "--kind icc"),
    Option("--raters", "COL|X", "icc: the number of raters or occasions.", "--kind icc"),
    Option("--form", "FORM", "icc: 1,1 or 3,1 for one rating, 1,k or 3,k for the average. [3,1]",
           "--kind icc"),
]
OTHER_KINDS = [
    Option("--df", "COL|X", "t: degrees of freedom.", "--kind t"),
    Option("--low", "COL", "interval: the lower confidence limits,", "--kind interval"),
    Option("--high", "COL", "and the upper ones.", "--kind interval, with no --margin"),
    Option("--margin", "COL", "interval: margins of error, in their place.", "--kind interval"),
    Option("--confidence", "P", "interval: their level. [0.95]", "--kind interval",
           type=PROBABILITY),
    Option("--ratio", "", "interval: the estimates are odds, risk or hazard ratios.",
           "--kind interval"),
    Option("--mean", "COL", "means: each unit's mean,", "--kind means"),
    Option("--sd", "COL|X", "and the SD of its --n observations.", "--kind means"),
    Option("--events", "COL", "two-by-two: events among the --n treated,", "--kind two-by-two"),
    Option("--control-events", "COL", "events among the controls,", "--kind two-by-two"),
    Option("--control-n", "COL|X", "and the number of controls.", "--kind two-by-two"),
    Option("--scoring-prior", "MEAN SD", "map, eap: the normal prior behind the scores, often 0 1.",
           "--kind map or --kind eap", type=(float, float)),
    Option("--successes", "COL", "binomial: the number right.", "--kind binomial"),
    Option("--trials", "COL|X", "binomial: the number of trials.", "--kind binomial"),
    Option("--counts", "COL", "poisson: the number of events.", "--kind poisson"),
    Option("--exposure", "COL|X", "poisson: the exposure. [1]", "--kind poisson"),
    Option("--zero-truncated", "", "poisson: units with no event go unseen.", "--kind poisson"),
    *COEFFICIENTS,
]
RESPONSES = [
    Option("--items", "FILE", "The item parameters, also as mirt and TAM export them.",
           "--kind responses or --number-correct"),
    Option("--model", "MODEL", "grm, gpcm or pcm, where the columns cannot tell.",
           "--items"),
    Option("--scaling-constant", "D", "1.7 for parameters on the normal metric. [1]", "--items",
           type=float),
    Option("--person", "COL", "With one row per answer: whose it is,", LONG),
    Option("--item", "COL", "to which item,", LONG),
    Option("--response", "COL", "and its score 0, 1, ... The output has a row per person.", LONG),
]


def _columns(names: str) -> list[Option]:
    return [
        Option("--add", "A,B", f"Any of: {names.replace(' ', ', ')}.", type=Listed(_choice(names))),
        Option("--top", "K", "The chance of being in the top K, or top share if K < 1.",
               type=POSITIVE),
        Option("--bottom", "K", "The same for the bottom.", type=POSITIVE),
        Option("--select", "CUT", "Who is beyond CUT, with lfdr, lfsr and q-values.", type=float),
        Option("--fdr", "P", "Its false discovery rate. [0.05]", "--select", type=PROBABILITY),
        Option("--side", "SIDE", "above, below or either. [above]", "--select",
               type=_choice("above below either")),
        Option("--cuts", "X,Y", "The chance of each level that these cuts make.", type=NUMBERS),
        Option("--level-names", "A,B,C", "Their names, lowest first.", "--cuts",
               type=Listed(click.STRING)),
        Option("--plausible-values", "N", "Random draws of each true value.",
               type=click.IntRange(1, 1000)),
        Option("--rescale", "A B", "Report A + B × the true value; cuts are on that scale.",
               type=(float, float)),
        Option("--number-correct", "", "Report the true number correct on the items."),
        Option("--plug-in/--no-plug-in", "", "Take G as known, or allow for its uncertainty.",
               default=None),
    ]


def _show(names: str) -> Option:
    return Option("--show", "A,B", f"Any of: {names.replace(' ', ', ')}.",
                  type=Listed(_choice(names)))


CHECKS = [
    _show(f"{ABOUT_ROWS} {ABOUT_FIT}"),
    Option("--folds", "N", "For compare. [5]", "--show compare", type=click.IntRange(2, 1000)),
    Option("--bounds", "X,Y", "Bound the share below each, whatever G's shape.", type=NUMBERS),
]
PRIOR = Option("--prior", "FAMILY", "spline, efron, npmle, gaussian or dirichlet. [spline]",
               type=_choice("spline efron npmle gaussian dirichlet"))
FAMILIES = [
    PRIOR,
    Option("--grid", "LOW HIGH N", "N even points that carry G. [follows the data]",
           type=(float, float, int)),
    Option("--atom", "X", "spline, efron: a point mass at X.", "--prior spline or efron",
           type=float),
    Option("--penalty", "X", "spline: fix the roughness penalty.", SPLINE, type=float),
    Option("--spline-df", "N", "efron: columns of the basis. [5]", EFRON, type=int),
    Option("--c0", "X", "efron: the penalty. [1]", EFRON, type=float),
    Option("--information", "HOW", "efron: per_unit or expected. [per_unit]", EFRON,
           type=_choice("per_unit expected")),
    Option("--method", "HOW", "gaussian: ml or reml. [ml]",
           "--prior gaussian, with no --hyperprior", type=_choice("ml reml")),
    Option("--hyperprior", "NAME", "gaussian: flat, flat-variance, half-cauchy or inverse-gamma.",
           "--prior gaussian", type=_choice("flat flat-variance half-cauchy inverse-gamma")),
    Option("--hyper-scale", "X", "Its scale. [from the data]",
           "--hyperprior half-cauchy or inverse-gamma", type=float),
    Option("--hyper-shape", "X", "Its shape. [0.5]", "--hyperprior inverse-gamma", type=float),
    Option("--components", "N", "dirichlet: the most normals. [20]", "--prior dirichlet", type=int),
    Option("--concentration", "A B", "dirichlet: shape and rate of its gamma prior. [2 2]",
           "--prior dirichlet", type=(float, float)),
]
SHAPE = [
    Option("--lower", "X", "No true value lies below X.", SPLINE, type=float),
    Option("--upper", "X", "None lies above X.", SPLINE, type=float),
    Option("--unimodal", "", "The density has one peak.", SPLINE),
    Option("--log-concave", "", "Its log is concave.", SPLINE),
    Option("--monotone", "WAY", "increasing or decreasing.", SPLINE,
           type=_choice("increasing decreasing")),
    Option("--symmetric-about", "X", "It is symmetric about X.", SPLINE, type=float),
    Option("--fix-mean", "X", "G has this mean.", SPLINE, type=float),
    Option("--fix-variance", "X", "G has this variance.", SPLINE, type=float),
]
COVARIATES = [
    Option("--location --covariates", "FORMULA", "What the mean is linear in: 'age + C(school)'."),
    Option("--scale", "FORMULA", "What the log of the SD is linear in."),
    Option("--ridge", "auto|X", "A penalty on the coefficients of the mean.", "--location",
           type=_ridge),
    Option("--groups", "COL", "A prior for each group, pooled, and their differences."),
    Option("--reference", "LABEL", "The group to compare with. [the first]", "--groups"),
    Option("--precision-dependence/--no-precision-dependence", "",
           "Let true values depend on their SEs. [if the evidence is clear]", default=None),
]
CLUSTERS = Option("--clusters", "COL", "Each row's cluster, which the intervals then reflect.")
DESIGN = [
    Option("--sampling-weights", "COL", "Inverse chances of selection."),
    CLUSTERS,
    Option("--strata", "COL", "Each row's stratum."),
    Option("--replicate-weights", "COLS", "Names with commas, or a pattern such as 'w_fstr*'."),
    Option("--replicate-scale", "X", "The multiplier of each replicate's squared deviation.",
           "--replicate-weights", type=float),
]
BOOTSTRAP = [
    Option("--bootstrap", "KIND", "Intervals from refits: person, parametric or cluster.",
           type=_choice("person parametric cluster")),
    Option("--replicates", "N", "How many refits. [200]", "--bootstrap", type=COUNT),
]
SAMPLING = [
    Option("--sample", "", "Sample G's posterior by MCMC.", SPLINE),
    Option("--chains", "N", "For --sample and dirichlet. [8]", CHAINS, type=COUNT),
    Option("--effective-draws", "N", "Run until there are so many. [400]", CHAINS, type=COUNT),
    Option("--max-sweeps", "N", "Give up after so many. [20000]", CHAINS, type=COUNT),
]
EXPORTS = [
    Option("--table", "FILE", "CSV of G at each grid point, with standard errors."),
    Option("--quadrature", "FILE", "CSV of nodes and weights."),
    Option("--mirt", "FILE", "R code that scores a mirt model under G."),
    Option("--tam", "FILE", "The same for TAM."),
    Option("--nodes", "N", "How many nodes for these three.", "--quadrature, --mirt or --tam",
           type=COUNT),
]
READING = [
    Option("--sheet", "NAME", "A workbook's sheet, by name or by number from 1."),
    Option("--encoding", "NAME", "The text's encoding, if it is not UTF-8."),
    Option("--delimiter", "CHAR", "What separates the columns."),
    Option("--decimal", "MARK", "The decimal mark, . or , where numbers are ambiguous."),
    Option("--exact-labels", "", "Let labels such as Aa and AA differ by letter case alone.",
           "a column of labels, such as --groups or --clusters"),
    Option("--progress/--no-progress", "", "Bars for long work. [on a terminal]", default=None),
]

FIT = {
    "Output": [OUT, SAVE, *REPORT, LEVEL, SEED],
    "Data": [KIND, *ESTIMATES, WEIGHTS],
    "Other kinds of data": OTHER_KINDS,
    "Item responses": RESPONSES,
    "More columns": _columns(f"{COLUMNS} sensitivity"),
    "More findings": CHECKS,
    "The prior": FAMILIES,
    "Its shape": SHAPE,
    "Covariates and groups": COVARIATES,
    "Survey design": DESIGN,
    "Uncertainty in G": [*BOOTSTRAP, *SAMPLING],
    "Exporting G": EXPORTS,
    "Reading the file": READING,
}
SCORE = {
    "Output": [OUT, LEVEL, SEED],
    "Data": [KIND, *ESTIMATES, WEIGHTS,
             Option("--groups", "COL", "Each row's group. [as fitted]", "a fit with groups")],
    "Other kinds of data": OTHER_KINDS,
    "Item responses": RESPONSES,
    "More columns": _columns(COLUMNS),
    "More findings": [_show(ABOUT_ROWS)],
    "Exporting G": EXPORTS,
    "Reading the file": READING,
}
RELIABILITY = {
    "Output": [OUT, SAVE, *REPORT, SEED,
               Option("--level", "P", "Of every interval. [0.95]", type=PROBABILITY, default=0.95),
               Option("--thresholds", "X,Y", "Reliabilities to meet. [0.7,0.8,0.9]", type=NUMBERS)],
    "Data": [Option("--kind", "KIND", "alpha, correlation, icc, or reliability for any "
                    "coefficient with its SE. [from the columns]",
                    type=_choice("alpha correlation icc reliability")),
             *COEFFICIENTS, *ESTIMATES, WEIGHTS, CLUSTERS],
    "The model": [PRIOR, *BOOTSTRAP],
    "Reading the file": READING,
}
EXAMPLE = {"Options": [Option("--out -o", "FILE", "Where to write. [NAME.csv]", "a table's NAME")]}
# fmt: on
