"""What can be printed after the summary, and the options that ask for it."""

from typing import TYPE_CHECKING, Any

import click

import gmodel as gm
from gmodel.cli.results import SCALES
from gmodel.cli.settings import ALWAYS, NUMBERS, Entry, Menu, Option, chosen, given
from gmodel.partitions import ABOUT_ROWS

if TYPE_CHECKING:
    import pandas as pd

    from gmodel.cli.scoring import Scorer


def about_fit(scorer: "Scorer") -> list[str]:
    """What follows from options other than --show."""
    wanted = {_on_scale: SCALES, _levels: ["cuts"], _differences: ["groups"], _bounds: ["bounds"]}
    return [f(scorer) for f, names in wanted.items() if any(n in scorer.settings for n in names)]


def about_rows(scorer: "Scorer") -> list[str]:
    """The selection, and what --show names."""
    settings, texts = scorer.settings, []
    if "select" in settings:
        texts.append(str(scorer.posterior.select(**settings.keywords("select"))))
    return texts + [str(SHOWN[n].compute(scorer)) for n in dict.fromkeys(settings["show"] or ())]


def _titled(title: str, frame: "pd.DataFrame") -> str:
    return f"{title}\n{frame.to_string(float_format='{:.4g}'.format, index_names=False)}"


def _on_scale(scorer: "Scorer") -> str:
    def landmarks(prior: Any) -> list[float]:
        prior = scorer.results.on_scale(prior)
        return [prior.mean(), prior.std(), *prior.ppf([0.05, 0.5, 0.95])]

    import pandas as pd

    found = scorer.fit.infer(landmarks, level=scorer.level)
    columns = {name: getattr(found, name) for name in ("estimate", "se", "low", "high")}
    index = ["mean", "SD", "5th percentile", "median", "95th percentile"]
    return _titled("True values on the reporting scale", pd.DataFrame(columns, index))


def _levels(scorer: "Scorer") -> str:
    cuts, names = scorer.settings["cuts"], scorer.settings["level_names"]
    shares = scorer.fit.levels(cuts, names=names, scale=scorer.results.scale, level=scorer.level)
    return _titled("Share of true values at each level", shares)


def _classification(scorer: "Scorer") -> str:
    fit, settings = scorer.fit, scorer.settings
    options = {"scale": scorer.results.scale, "raw_cuts": settings["raw_cuts"]}
    found = fit.classification(settings["cuts"], level=scorer.level, **options)
    table = fit.classification_table(settings["cuts"], names=settings["level_names"], **options)
    texts = [
        _titled("Classification at each cut, and overall", found),
        _titled("Shares by true level (rows) and observed level (columns)", table.round(4)),
    ]
    if "groups" in settings:
        found = fit.classification(settings["cuts"], by_group=True, level=scorer.level, **options)
        texts.append(_titled("Classification in each group", found))
    return "\n\n".join(texts)


def _differences(scorer: "Scorer") -> str:
    levels = scorer.fit.regression.encoder.levels  # type: ignore[union-attr]
    if len(levels) < 2:
        return "There is only one group."
    cuts = scorer.settings["cuts"] if scorer.results.scale is None else None
    reference = scorer.settings["reference"]
    frame = scorer.fit.group_differences(cuts or (), reference=reference, level=scorer.level)
    return _titled(f"Each group less {reference or levels[0]!r}, on the scale of the data", frame)


def _bounds(scorer: "Scorer") -> str:
    cuts = scorer.settings["bounds"]
    frame = scorer.fit.bounds(below=cuts, level=scorer.level).to_frame()
    frame.index = [f"at or below {cut:g}" for cut in cuts]
    return _titled("Shares of true values, with bounds that hold whatever G's shape", frame)


def _variance(scorer: "Scorer") -> str:
    found = scorer.posterior.variance_decomposition()
    return (
        f"Variance of these rows' true values: {found.total:.4g}, of which the posterior means "
        f"keep {found.between:.4g} ({found.retained:.0%}).\n"
        f"Variance of the unshrunken estimates: {found.observed:.4g}."
    )


def _extremes(scorer: "Scorer") -> str:
    posterior, level, lines = scorer.posterior, scorer.level, []
    for name, extreme in {"largest": posterior.largest(), "smallest": posterior.smallest()}.items():
        low, high = extreme.value.interval(level)
        lines.append(
            f"The {name} true value: median {extreme.value.median():.4g}, "
            f"{100 * level:g}% interval {low:.4g} to {high:.4g}."
        )
    return "\n".join(lines)


def _compare(scorer: "Scorer") -> str:
    from gmodel.model import behind

    model, rows = behind(scorer.fit).source
    options = scorer.settings.keywords("compare")
    options |= {"rng": scorer.settings["seed"]} if "seed" in scorer.settings else {}
    options |= {"grid": model.grid, "precision_dependence": bool(model.precision)}
    frame = gm.compare(rows.data, weights=rows.counts, **options)
    return _titled("Prior families by cross-validation (higher is better)", frame.T)


# fmt: off
#: What --show offers for any rows. Each is a function of the scorer, whose result is printed.
OF_ANY_ROWS = {
    "variance": Entry(_variance),
    "order": Entry(lambda s: s.posterior.stochastic_order()),
    "extremes": Entry(_extremes),
}
SHOWN = OF_ANY_ROWS | {
    "heterogeneity": Entry(lambda s: s.fit.heterogeneity(s.level)),
    "reliability": Entry(lambda s: _titled("Reliability of the scores",
                                           s.fit.reliability(s.level))),
    "classification": Entry(_classification, given("cuts")),
    "coefficients": Entry(lambda s: _titled("Coefficients", s.fit.coefficients(s.level)),
                          given("location", "scale", "precision_dependence")),
    "groups": Entry(lambda s: _titled("Groups",
                                      s.fit.group_summary(s.settings["cuts"] or (), s.level)),
                    given("groups").without(*SCALES)),
    "compare": Entry(_compare, ALWAYS.without(*ABOUT_ROWS)),
    "sensitivity": Entry(lambda s: s.sensitivity),
    "predictive": Entry(lambda s: s.fit.predictive_check(rng=s.settings.seed())),
}

SHOW_OF_NEW = Menu("--show", "More findings", OF_ANY_ROWS)
MORE_FINDINGS = [
    Menu("--show", "More findings", SHOWN),
    Option("--raw-cuts", "X,Y", "For classification, the raw scores that reach the --cuts.",
           chosen("show", "classification"), type=NUMBERS),
    Option("--folds", "N", "For compare. [5]", chosen("show", "compare"), to="compare",
           type=click.IntRange(2, 1000)),
    Option("--bounds", "X,Y", "Bound the share below each, whatever G's shape.",
           ALWAYS.without(*SCALES), all_rows=True, type=NUMBERS),
]
# fmt: on
