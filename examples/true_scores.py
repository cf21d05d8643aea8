"""The distribution of true scores, from raw scores or from item responses.

python examples/true_scores.py                          Lord and Cressie's 12,990 raw scores
python examples/true_scores.py RESPONSES ITEMS [MODEL]  answers and calibrated items of your own
"""

import sys

import numpy as np

import gmodel as gm


def from_raw_scores() -> None:
    table = gm.datasets.number_right_scores()
    fit = gm.fit(gm.Binomial(table["score"], table["items"]), weights=table["examinees"])
    print(fit, end="\n\n")
    observed_sd = np.sqrt(np.cov(table["score"], fweights=table["examinees"]))
    true_sd = fit.infer(lambda g: g.rescaled(0, 20).std())
    print(
        f"SD of scores out of 20: observed {observed_sd:.2f}, true {true_sd.estimate:.2f}", end=" "
    )
    print(f"({true_sd.low:.2f} to {true_sd.high:.2f})\n")
    print(fit.levels([8, 12, 16], scale=(0, 20)).round(3), end="\n\n")
    print(fit.reliability().round(3))


def from_responses(responses_path: str, items_path: str, model: str | None = None) -> None:
    items = gm.Items(items_path, model)
    fit = gm.fit(gm.Responses(gm.read_table(responses_path), items))
    print(fit, end="\n\n")
    print(
        f"True number correct, of {items.max_score}:", fit.prior.number_correct(items), end="\n\n"
    )
    print("Levels on the scale 500 + 100 θ")
    print(fit.levels([400, 500, 600], scale=(500, 100)).round(3), end="\n\n")
    print(fit.reliability().round(3))


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            from_raw_scores()
        case [_, _] | [_, _, _] as arguments:
            from_responses(*arguments)
        case _:
            sys.exit(__doc__)
