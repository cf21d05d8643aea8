"""`gmodel example`."""

import inspect
from pathlib import Path

import click

from gmodel import datasets
from gmodel.atomic import check_writable, write_whole
from gmodel.cli.settings import Settings
from gmodel.errors import InputError

# Each bundled table, and the command for it.
EXAMPLES = {
    "eight_schools": "fit {}",
    "baseball": "fit {} --kind binomial",
    "number_right_scores": "fit {} --kind binomial --trials items --weights examinees",
    "insurance_claims": "fit {} --kind poisson --weights policies",
    "depression_alphas": "reliability {}",
}


def example(settings: Settings) -> None:
    settings.settle()
    name = settings["name"]
    if name is None:
        for name in EXAMPLES:
            description = str(inspect.getdoc(getattr(datasets, name))).partition("\n")[0]
            click.echo(f"{name:<21}{description}")
        return
    if name not in EXAMPLES:
        raise InputError(f"There is no example {name!r}. Choose from {', '.join(EXAMPLES)}.")
    path = Path(settings["out"] or f"{name}.csv").expanduser()
    check_writable(path, [".csv"])
    content = getattr(datasets, name)().to_csv(index=False).encode()
    if "out" not in settings and path.exists() and path.read_bytes() != content:
        raise InputError(f"{path} exists already. Name the file to write with --out.")
    write_whole(path, content)
    command = EXAMPLES[name].format(f'"{path}"' if " " in str(path) else path)
    click.echo(f"Wrote {path}. Now try:\n  gmodel {command} --out scores.csv")
