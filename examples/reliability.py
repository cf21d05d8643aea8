"""True reliabilities behind two published collections of estimates.

    python examples/reliability.py [--alphas DEMIR.csv] [--thetas IRW.csv]

With no file, it uses the nine alphas that come with gmodel.

DEMIR.csv has `study`, `alpha`, `n` and `n_items`: `dat.demir2022` in the R package metadat (Demir,
Öz, Aral and Gürsoy 2022). IRW.csv has `table`, `ordinal_theta`, `n` and `n_items`: Armor's theta
of tables in the Item Response Warehouse (Domingue et al. 2025).
"""

import argparse

import pandas as pd

import gmodel as gm

APPROXIMATION = """\
This is an approximation. Ordinal theta is not alpha, and has no published SE, so it is given
alpha's sampling law at twice the variance. Some tables share respondents, which is ignored."""


def report(title, summary):
    print(f"{title}\n{'=' * len(title)}\n{summary}\n")
    studies = summary.studies()
    moved = (studies["posterior_mean"] - studies["observed"]).abs().nlargest(5)
    print(f"Shrunk the most:\n{studies.loc[moved.index].round(3).to_string()}\n")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--alphas", metavar="DEMIR.csv")
    parser.add_argument("--thetas", metavar="IRW.csv")
    paths = parser.parse_args(arguments)

    if paths.alphas:
        table = pd.read_csv(paths.alphas)
        data = gm.Alphas(table["alpha"], table["n"], table["n_items"])
        report("Alphas, clustered by study", gm.reliability_summary(data, clusters=table["study"]))
    if paths.thetas:
        table = pd.read_csv(paths.thetas, index_col="table")
        data = gm.Alphas(table["ordinal_theta"], table["n"], table["n_items"], inflation=2)
        report("Ordinal theta in the Item Response Warehouse", gm.reliability_summary(data))
        print(APPROXIMATION)
    if not (paths.alphas or paths.thetas):
        table = gm.datasets.depression_alphas()
        data = gm.Alphas(table["alpha"], table["n"], table["n_items"])
        report("Alphas of the CES-D among caregivers", gm.reliability_summary(data))


if __name__ == "__main__":
    main()
