"""What can be printed after the summary: levels, groups, checks and comparisons."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import gmodel as gm
from gmodel.cli.results import Results
from gmodel.cli.scoring import Scorer
from gmodel.cli.settings import Settings
from gmodel.errors import InputError
from gmodel.model import behind

if TYPE_CHECKING:
    import pandas as pd

Finding = Callable[[Scorer], object]
_BEYOND_ONE_PRIOR = (
    *("location", "scale", "groups"),
    *("sampling_weights", "clusters", "strata", "replicate_weights"),
)


@dataclass
class Findings:
    """The sections that the options ask for. Each is a function whose result is printed."""

    sections: list[Finding] = field(default_factory=list)
    needs_all_rows: list[str] = field(default_factory=list)

    @classmethod
    def of_cohort(cls, settings: Settings) -> "Findings":
        """About the scored rows, whether or not they are the fitted ones."""
        findings = cls()
        if "select" in settings:
            cut, options = settings["select"], settings.keywords("fdr", "side")
            findings.sections.append(lambda scorer: scorer.posterior.select(cut, **options))
        for name in dict.fromkeys(settings["show"] or ()):
            findings.sections.append(SHOWN[name](settings))
            findings.needs_all_rows.append(f"--show {name}")
        return findings

    @classmethod
    def of_fit(cls, settings: Settings, results: Results) -> "Findings":
        findings, first = cls.of_cohort(settings), list[Finding]()
        if results.scale is not None:
            first.append(_on_scale)
        if "cuts" in settings:
            first.append(partial(_levels, settings["cuts"], settings["level_names"]))
        if "groups" in settings:
            cuts = settings["cuts"] if "cuts" in settings and results.scale is None else ()
            first.append(partial(_differences, cuts, settings["reference"]))
        if "bounds" in settings:
            settings.refuse_beside("--bounds", "rescale", "number_correct")
            first.append(partial(_bounds, settings["bounds"]))
            findings.needs_all_rows.append("--bounds")
        findings.sections[:0] = first
        return findings

    def texts(self, scorer: Scorer) -> list[str]:
        return [str(section(scorer)) for section in self.sections]


def _titled(title: str, frame: "pd.DataFrame") -> str:
    return f"{title}\n{frame.to_string(float_format='{:.4g}'.format, index_names=False)}"


def _on_scale(scorer: Scorer) -> str:
    def landmarks(prior: Any) -> list[float]:
        prior = scorer.results.on_scale(prior)
        return [prior.mean(), prior.std(), *prior.ppf([0.05, 0.5, 0.95])]

    import pandas as pd

    found = scorer.fit.infer(landmarks, level=scorer.results.level)
    columns = {name: getattr(found, name) for name in ("estimate", "se", "low", "high")}
    index = ["mean", "SD", "5th percentile", "median", "95th percentile"]
    return _titled("True values on the reporting scale", pd.DataFrame(columns, index))


def _levels(cuts: list[float], names: list[str] | None, scorer: Scorer) -> str:
    results = scorer.results
    shares = scorer.fit.levels(cuts, names=names, scale=results.scale, level=results.level)
    return _titled("Share of true values at each level", shares)


def _differences(cuts: Any, reference: str | None, scorer: Scorer) -> str:
    levels = scorer.fit.regression.encoder.levels  # type: ignore[union-attr]
    if len(levels) < 2:
        return "There is only one group."
    frame = scorer.fit.group_differences(cuts, reference=reference, level=scorer.results.level)
    return _titled(f"Each group less {reference or levels[0]!r}, on the scale of the data", frame)


def _bounds(cuts: list[float], scorer: Scorer) -> str:
    frame = scorer.fit.bounds(below=cuts, level=scorer.results.level).to_frame()
    frame.index = [f"at or below {cut:g}" for cut in cuts]
    return _titled("Shares of true values, with bounds that hold whatever G's shape", frame)


def _reliability(scorer: Scorer) -> str:
    return _titled("Reliability of the scores", scorer.fit.reliability(scorer.results.level))


def _variance(scorer: Scorer) -> str:
    found = scorer.posterior.variance_decomposition()
    return (
        f"Variance of these rows' true values: {found.total:.4g}, of which the posterior means "
        f"keep {found.between:.4g} ({found.retained:.0%}).\n"
        f"Variance of the unshrunken estimates: {found.observed:.4g}."
    )


def _extremes(scorer: Scorer) -> str:
    posterior, level, lines = scorer.posterior, scorer.results.level, []
    for name, extreme in {"largest": posterior.largest(), "smallest": posterior.smallest()}.items():
        low, high = extreme.value.interval(level)
        lines.append(
            f"The {name} true value: median {extreme.value.median():.4g}, "
            f"{100 * level:g}% interval {low:.4g} to {high:.4g}."
        )
    return "\n".join(lines)


def _coefficients(settings: Settings) -> Finding:
    if not any(name in settings for name in ("location", "scale", "precision_dependence")):
        raise InputError("--show coefficients needs --location, --scale or --precision-dependence.")
    return lambda scorer: _titled("Coefficients", scorer.fit.coefficients(scorer.results.level))


def _groups(settings: Settings) -> Finding:
    if "groups" not in settings:
        raise InputError("--show groups needs --groups.")
    settings.refuse_beside("--show groups", "rescale", "number_correct")
    cuts = settings["cuts"] or ()
    return lambda scorer: _titled("Groups", scorer.fit.group_summary(cuts, scorer.results.level))


def _compare(settings: Settings) -> Finding:
    settings.refuse_beside("--show compare", *_BEYOND_ONE_PRIOR)
    options = settings.keywords("folds", rng="seed")

    def compare(scorer: Scorer) -> str:
        model, rows = behind(scorer.fit).source
        settled = {"grid": model.grid, "precision_dependence": bool(model.precision)}
        frame = gm.compare(rows.data, weights=rows.counts, **settled, **options)
        return _titled("Prior families by cross-validation (higher is better)", frame.T)

    return compare


def _predictive(settings: Settings) -> Finding:
    seed = settings.seed()
    return lambda scorer: scorer.fit.predictive_check(rng=seed)


#: What --show offers. Each takes the settings, so that it can refuse them before the fit.
SHOWN: dict[str, Callable[[Settings], Finding]] = {
    "variance": lambda settings: _variance,
    "order": lambda settings: lambda scorer: scorer.posterior.stochastic_order(),
    "extremes": lambda settings: _extremes,
    "heterogeneity": lambda settings: lambda scorer: scorer.fit.heterogeneity(scorer.results.level),
    "reliability": lambda settings: _reliability,
    "coefficients": _coefficients,
    "groups": _groups,
    "compare": _compare,
    "sensitivity": lambda settings: lambda scorer: scorer.sensitivity,
    "predictive": _predictive,
}
