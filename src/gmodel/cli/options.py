"""Every option of every command, in the sections that --help shows."""

import click

from gmodel.cli.command import Option

PROBABILITY = click.FloatRange(0, 1, min_open=True, max_open=True)
KINDS = ["normal", "t", "ml", "wle", "map", "eap", "binomial", "poisson"]

OUT = Option(
    "--out", "FILE", "The input's rows with their posteriors: .csv, .tsv, .parquet or .xlsx."
)
SAVE = Option("--save", "FILE", "The fit as JSON, for `gmodel score`. It holds no row's data.")
LEVEL = Option("--level", "P", "Level of every interval. [0.95]", type=PROBABILITY, default=0.95)

KIND = Option(
    "--kind",
    "KIND",
    "normal or t: estimates with known SEs. ml, wle, map or eap: IRT scores. binomial. poisson.",
    type=click.Choice(KINDS, case_sensitive=False),
)
_WITH_SES = "a kind of data that has estimates and standard errors"
ESTIMATES = [
    Option("--estimate", "COL", "The estimates.", _WITH_SES),
    Option("--se", "COL|X", "Their standard errors: a column, or one number for all.", _WITH_SES),
    Option("--variance", "COL", "Their sampling variances, in place of --se.", _WITH_SES),
]
WEIGHTS = Option("--weights", "COL", "How many persons each row stands for.")
OTHER_KINDS = [
    Option("--df", "COL|X", "t: degrees of freedom.", "--kind t"),
    Option(
        "--scoring-prior",
        "MEAN SD",
        "map, eap: the normal prior that made the scores, often 0 1.",
        "--kind map or --kind eap",
        type=(float, float),
    ),
    Option("--successes", "COL", "binomial: the number right.", "--kind binomial"),
    Option("--trials", "COL|X", "binomial: the number of trials.", "--kind binomial"),
    Option("--counts", "COL", "poisson: the number of events.", "--kind poisson"),
    Option("--exposure", "COL|X", "poisson: the exposure. [1]", "--kind poisson"),
    Option("--zero-truncated", "", "poisson: units with no event go unseen.", "--kind poisson"),
]
READING = [
    Option("--sheet", "NAME", "A workbook's sheet, by name or by number from 1."),
    Option("--encoding", "NAME", "The text's encoding, if it is not UTF-8."),
    Option("--delimiter", "CHAR", "What separates the columns."),
    Option("--decimal", "MARK", "The decimal mark, . or , where numbers are ambiguous."),
]

FIT = {
    "Output": [OUT, SAVE, LEVEL],
    "Data": [KIND, *ESTIMATES, WEIGHTS],
    "Other kinds of data": OTHER_KINDS,
    "Reading the file": READING,
}
SCORE = {
    "Output": [OUT, LEVEL],
    "Data": [KIND, *ESTIMATES, WEIGHTS],
    "Other kinds of data": OTHER_KINDS,
    "Reading the file": READING,
}
EXAMPLE = {"Options": [Option("--out", "FILE", "Where to write it. [NAME.csv]", "a table's NAME")]}
