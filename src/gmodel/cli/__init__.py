"""The `gmodel` command. Only click is imported until a job runs, so that --help is instant."""

import click

from gmodel.cli import options
from gmodel.cli.command import Command

COMMANDS = [
    Command(
        "fit FILE",
        """Estimate G from a table, and score its rows.

        FILE is CSV, TSV, Excel, Parquet, SPSS or Stata, or a folder of CSV or Parquet files.
        Columns with the usual names are found unaided.

        \b
          gmodel fit schools.csv --estimate gain --se gain_se --out scores.csv
          gmodel fit fscores.csv --kind wle --save prior.json""",
        options.FIT,
        first="out report save estimate se kind scoring_prior items weights groups cuts rescale "
        "add level sheet",
    ),
    Command(
        "score SAVED FILE",
        """Score new rows under a saved fit.

        SAVED is a file from `gmodel fit --save`. It says what kind of data FILE must hold.

        \b
          gmodel score prior.json cohort.csv --out scores.csv""",
        options.SCORE,
        first="out estimate se kind groups cuts rescale add plausible_values level sheet",
    ),
    Command(
        "export SAVED",
        """Write G from a saved fit, for other programs.

        \b
          gmodel export prior.json --table g.csv --mirt prior.R""",
        options.EXPORT,
    ),
    Command(
        "joint FILE",
        """Fit and score several true values per row.

        FILE has an estimate and a standard error for each value, such as a subject or an occasion.
        An empty cell is a missing value.

        \b
          gmodel joint pupils.csv --estimates pre,post --ses pre_se,post_se \\
              --combine gain=post-pre --out scores.csv""",
        options.JOINT,
        first="out report save load estimates ses kind successes trials weights prior combine "
        "growth added_value sheet",
        module="joint",
    ),
    Command(
        "reliability FILE",
        """Find the true reliabilities behind a table of estimates.

        FILE has a row for each study: Cronbach's alpha with its numbers of persons and of items,
        or any coefficient with its standard error.

        \b
          gmodel reliability studies.csv --clusters study --out shrunken.csv""",
        options.RELIABILITY,
        first="out report save kind alpha n n_items estimate se clusters thresholds level sheet",
    ),
    Command(
        "example [NAME]",
        "Write a small published table to try gmodel on.\n\nWithout NAME, list the tables.",
        options.EXAMPLE,
        module="example",
    ),
]

main = click.Group(
    "gmodel",
    COMMANDS,
    help="""Empirical Bayes: from noisy estimates to the distribution of true values, G, and every
    row's posterior.

    \b
    To try it:
      gmodel example eight_schools
      gmodel fit eight_schools.csv --out scores.csv""",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
click.version_option(package_name="gmodel")(main)
