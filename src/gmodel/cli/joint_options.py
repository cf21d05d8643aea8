"""The options of `gmodel joint`, apart from the job so that --help imports nothing heavy."""

import click

from gmodel.cli import options
from gmodel.cli.command import Listed
from gmodel.cli.settings import Option

NAMES = Listed(click.STRING)
FITTING = "a new fit, without --load"

# fmt: off
JOINT = {
    "Output": [options.OUT,
               Option("--save", "FILE", "The fit as JSON, for --load. It holds no row's data."),
               *options.REPORT, options.LEVEL, options.SEED],
    "Data": [
        Option("--estimates", "A,B", "The columns of estimates, which name the values.",
               "a kind of data that has estimates", type=NAMES),
        Option("--ses", "A,B", "Their SEs: columns or numbers. [A_se, se_A or A.se]",
               "--estimates", type=NAMES),
        Option("--kind", "KIND", "normal: known SEs. ml, wle: IRT scores. [normal]", "--estimates",
               type=click.Choice(["normal", "ml", "wle"], case_sensitive=False)),
        Option("--successes", "A,B", "Columns of numbers right, which name further values.",
               type=NAMES),
        Option("--trials", "A,B", "Their numbers of trials: columns or numbers.", "--successes",
               type=NAMES),
        options.WEIGHTS,
        Option("--sampling-weights", "COL", "Inverse chances of selection.", FITTING),
    ],
    "The prior": [
        Option("--prior", "FAMILY", "flexible, or gaussian for augmented subscores. [flexible]",
               FITTING, type=click.Choice(["flexible", "gaussian"], case_sensitive=False)),
        Option("--no-precision-dependence", "", "Take the SEs as known, whatever they follow.",
               FITTING),
        Option("--load", "FILE", "Score the rows under a saved joint fit, and fit nothing."),
    ],
    "More results": [
        Option("--combine", "NAME=SUM", "Such as gain=post-pre or total=0.6*a+0.4*b. Repeatable.",
               multiple=True),
        Option("--growth", "LATER EARLIER", "The true growth percentile.", type=(str, str)),
        Option("--plausible-values", "N", "Joint random draws of the true values.", "--out",
               type=click.IntRange(1, 1000)),
        Option("--added-value", "", "Show whether each subscore adds value to the total.", FITTING),
    ],
    "Reading the file": options.READING,
}
# fmt: on
