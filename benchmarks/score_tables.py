"""How close a fit to a table of scores comes to a fit to the item responses behind it.

A cell holds the root mean square error in SD(G), in percent of the exact fit's, over six designs
and the replicates; how often the SD's 95% interval holds the true SD; and the percentage of true
values inside their 90% intervals.

    python benchmarks/score_tables.py [--replicates 3] [--items 10 30] [--real FOLDER]
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from irt import DESIGNS, MODELS, simulate
from tables import markdown, markdown_row

import gmodel as gm

PERSONS = 2000
COLUMNS = {"ML": "ml", "WLE": "wle", "WLE as mirt": "mirt", "MAP": "map", "EAP": "eap"}
REAL = ("sat12_2pl", "sat12_3pl", "lsat7_rasch", "lsat7_2pl", "science_gpcm", "science_grm")


def as_scores(estimate, se, kind):
    kind = "wle" if kind == "mirt" else kind
    return gm.Scores(estimate, se, kind, (0, 1) if kind in ("map", "eap") else None)


def replicate(model, n_items, design, seed):
    """The error in SD and the two coverages, for each column and for WLE as known-SE estimates."""
    rng = np.random.default_rng([seed, n_items, MODELS.index(model), DESIGNS.index(design)])
    theta, form, answers = simulate(model, n_items, design, PERSONS, rng)
    items = gm.Items(form.parameters, "grm" if model == "graded" else None)
    exact = gm.fit(gm.Responses(answers.matrix, items)).prior.std()
    tables = [as_scores(*answers.scores(kind), kind) for kind in COLUMNS.values()]
    results = []
    for data in [*tables, gm.Estimates(tables[1].estimate, tables[1].se)]:
        fit = gm.fit(data, precision_dependence=False)
        low, high = fit.posterior().interval(0.9)
        sd, inside = fit.infer(lambda g: g.std()), (low < theta) & (theta < high)
        true = 1.3 if design == "far population" else 1
        results.append([sd.estimate / exact - 1, sd.low < true < sd.high, inside.mean()])
    return 100 * np.array(results)


def simulated(designs, lengths, replicates):
    print(markdown(["Model", "Items", *COLUMNS, "WLE as known SEs"]))
    for model, n_items in product(MODELS, lengths):
        runs = [replicate(model, n_items, *each) for each in product(designs, range(replicates))]
        errors = np.sqrt(np.mean(np.square(runs), axis=0))[:, 0]
        cells = [
            f"{error:.1f}, {sd:.0f}, {persons:.0f}"
            for error, (_, sd, persons) in zip(errors, np.mean(runs, axis=0), strict=True)
        ]
        print(markdown_row([model, n_items, *cells]), flush=True)


def real(folder):
    """Errors in SD(G) on mirt's and TAM's own tables."""

    def errors(data, exact):
        return f"{100 * (gm.fit(data).prior.std() / gm.fit(exact).prior.std() - 1):+.1f}"

    def responses(name, items, model=None):
        answers = pd.read_csv(folder / f"{name.split('_')[0]}_responses.csv").drop(columns="person")
        return gm.Responses(answers.to_numpy(), gm.Items(folder / items, model))

    print(markdown(["Table", "Items", "ML", "WLE", "EAP"]))
    for name in REAL:
        table, exact = (
            pd.read_csv(folder / f"{name}_scores.csv"),
            responses(name, f"{name}_items.csv"),
        )
        pairs = ("ml", "ml_se"), ("wle", "wle_se"), ("eap", "eap_sd")
        cells = [errors(as_scores(table[kind], table[se], kind), exact) for kind, se in pairs]
        print(markdown_row([f"{name}, mirt", len(exact.items), *cells]), flush=True)
    exact = responses("sat12", "as_exported/sat12_tam_item_irt.csv", "2pl")
    wle, eap = (pd.read_csv(folder / f"as_exported/sat12_tam_{n}.csv") for n in ("wle", "person"))
    tables = (
        as_scores(wle["theta"], wle["error"], "wle"),
        as_scores(eap["EAP"], eap["SD.EAP"], "eap"),
    )
    print(markdown_row(["sat12_2pl, TAM", 32, "", *(errors(data, exact) for data in tables)]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=3)
    parser.add_argument("--items", type=int, nargs="+", default=[10, 30])
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=DESIGNS)
    parser.add_argument("--real", type=Path, help="a folder of real tables, in place of simulation")
    options = parser.parse_args()
    if options.real:
        real(options.real)
    else:
        simulated(options.designs, options.items, options.replicates)
