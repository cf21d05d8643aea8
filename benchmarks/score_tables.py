"""How close a fit to a table of scores comes to a fit to the item responses behind it.

A cell holds the error in SD(G), in percent of the exact fit's, and then the percentage of true
values inside their 90% intervals, each averaged over the replicates. A star marks a miss of the
targets: SD(G) within 3% on one form and 5% otherwise, and coverage of 87 to 93%.

    python benchmarks/score_tables.py [--replicates 3] [--items 10 20 40] [--real FOLDER]
"""

import argparse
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
    """(error in SD, coverage) for each column, and for WLE scores taken as known-SE estimates."""
    rng = np.random.default_rng([seed, n_items, MODELS.index(model), DESIGNS.index(design)])
    theta, form, answers = simulate(model, n_items, design, PERSONS, rng)
    items = gm.Items(form.parameters, "grm" if model == "graded" else None)
    exact = gm.fit(gm.Responses(answers.matrix, items)).prior.std()
    tables = [as_scores(*answers.scores(kind), kind) for kind in COLUMNS.values()]
    results = []
    for data in [*tables, gm.Estimates(tables[1].estimate, tables[1].se)]:
        fit = gm.fit(data, precision_dependence=False)
        low, high = fit.posterior().interval(0.9)
        results.append([fit.prior.std() / exact - 1, np.mean((low < theta) & (theta < high))])
    return 100 * np.array(results)


def simulated(designs, lengths, replicates):
    print(markdown(["Design", "Model", "Items", *COLUMNS, "WLE as known SEs"]))
    for design in designs:
        limit = 3 if design == "one form" else 5
        for model in MODELS:
            for n_items in lengths:
                runs = [replicate(model, n_items, design, seed) for seed in range(replicates)]
                cells = [
                    f"{error:+.1f}, {cover:.0f}"
                    + " \\*" * bool(abs(error) > limit or abs(cover - 90) > 3)
                    for error, cover in np.mean(runs, axis=0)
                ]
                print(markdown_row([design, model, n_items, *cells]), flush=True)


def real(folder):
    """Errors in SD(G) on mirt's and TAM's own tables."""

    def errors(data, exact):
        return f"{100 * (gm.fit(data).prior.std() / gm.fit(exact).prior.std() - 1):+.1f}"

    def responses(name, items):
        answers = pd.read_csv(folder / f"{name.split('_')[0]}_responses.csv").drop(columns="person")
        return gm.Responses(answers.to_numpy(), gm.Items(folder / items))

    print(markdown(["Table", "Items", "ML", "WLE", "EAP"]))
    for name in REAL:
        table, exact = (
            pd.read_csv(folder / f"{name}_scores.csv"),
            responses(name, f"{name}_items.csv"),
        )
        pairs = ("ml", "ml_se"), ("wle", "wle_se"), ("eap", "eap_sd")
        cells = [errors(as_scores(table[kind], table[se], kind), exact) for kind, se in pairs]
        print(markdown_row([f"{name}, mirt", len(exact.items), *cells]), flush=True)
    exact = responses("sat12", "as_exported/sat12_tam_item_irt.csv")
    wle, eap = (pd.read_csv(folder / f"as_exported/sat12_tam_{n}.csv") for n in ("wle", "person"))
    tables = (
        as_scores(wle["theta"], wle["error"], "wle"),
        as_scores(eap["EAP"], eap["SD.EAP"], "eap"),
    )
    print(markdown_row(["sat12_2pl, TAM", 32, "", *(errors(data, exact) for data in tables)]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=3)
    parser.add_argument("--items", type=int, nargs="+", default=[10, 20, 40])
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=DESIGNS)
    parser.add_argument("--real", type=Path, help="a folder of real tables, in place of simulation")
    options = parser.parse_args()
    if options.real:
        real(options.real)
    else:
        simulated(options.designs, options.items, options.replicates)
