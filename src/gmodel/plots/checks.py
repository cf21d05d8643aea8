"""Pictures of how well the model fits, and of how much rests on its assumptions."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from gmodel.arrays import Seed
from gmodel.checks import marginal as marginals
from gmodel.checks.predictive import PredictiveCheck, predictive_check
from gmodel.checks.sensitivity import Sensitivity
from gmodel.checks.sensitivity import sensitivity as vary
from gmodel.errors import InputError
from gmodel.irt.scores.kind import Scores
from gmodel.model import AnyFit, Fitted
from gmodel.plots import canvas as look
from gmodel.plots.canvas import BLUE, INK, ORANGE, PALE, canvas, expect, footnote, legend
from gmodel.plots.scaled import Scale, scores_on_scale
from gmodel.plots.window import Values, Window, draw_histogram

FARTHEST = 6  # in SDs of the replicates
ASSUMPTIONS = {"penalty": "Penalty", "prior_sd": "SD of G", "se": "Standard errors"}
MOVES = {"mean_move": "Average", "largest_move": "Largest"}


def marginal(
    fit: AnyFit,
    *,
    limits: ArrayLike | None = None,
    scale: Scale = None,
    rng: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """The histogram of the observed scores, and the one that the fit predicts.

    For up to 20,000 persons without a sampling design, a band shows how far each bar varies between
    samples like this one.

    Parameters
    ----------
    fit : Fit
        What to draw.
    limits : (low, high), optional
        The range to show, on the scale of the data.
    scale : (intercept, slope) or Items, optional
        As for `prior`.
    rng : int or Generator
        For the prediction, which is simulated.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
        The one that was drawn on.
    """
    fitted = expect(fit)
    scores, weights = marginals.observed_scores(fitted)
    observed = Values.of(scores, weights)
    edges = observed.edges(observed.window() if limits is None else Window.given(limits))
    predicted, edges = marginals.marginal(fitted, edges, rng), scores_on_scale(fitted, edges, scale)
    observed, widths = Values.of(scores_on_scale(fitted, scores, scale), weights), np.diff(edges)

    ax, window = canvas(ax), Window(*edges[[0, -1]])
    draw_histogram(ax, observed, edges)
    middles, heights = edges[:-1] + widths / 2, predicted.shares / widths
    ax.plot(middles, heights, "o-", color=BLUE, markersize=3, label="Predicted by the fit")
    if predicted.limits is not None:
        ax.fill_between(middles, *predicted.limits / widths, label="95% of samples", **look.BAND)
    ax.set(xlim=window.padded(0.01), ylim=(0, None), xlabel="Observed score", ylabel="Density")
    legend(ax)
    rough = "The scores that this test can give are known only roughly."
    footnote(ax, [observed.off_scale(window), rough * issubclass(fitted.kind, Scores)])
    return ax


def predictive(
    fit: AnyFit | PredictiveCheck,
    statistic: str | None = None,
    *,
    rng: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """Where each observed statistic falls among its replicates, with its p-value.

    Parameters
    ----------
    fit : Fit or PredictiveCheck
        A fit is checked first, with `rng`.
    statistic : str, optional
        Shows the histogram of this statistic alone, such as "maximum" or "uniformity".
    rng : int or Generator, optional
        A seed, or the source of randomness.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
        The one that was drawn on.
    """
    given = expect(fit, PredictiveCheck)
    check = predictive_check(given, rng=rng) if isinstance(given, Fitted) else given
    if statistic is not None:
        return _one_statistic(check, statistic, ax)
    names = list(check.observed)[::-1]
    ax, notes = canvas(ax, len(names)), []
    for row, name in enumerate(names):
        outer, inner, centre = np.split(
            Values.of(check.replicated[name]).quantiles([0.025, 0.975, 0.25, 0.75, 0.5]), [2, 4]
        )
        gap, unit = check.observed[name] - centre, np.ptp(outer) / 4
        place = np.clip(gap / unit if unit else np.sign(gap) * FARTHEST, -FARTHEST, FARTHEST)
        outer, inner = ((ends - centre) / (unit or 1) for ends in (outer, inner))
        ax.hlines(row, outer[0], outer[1], PALE, lw=3, label="" if row else "95% of replicates")
        ax.hlines(row, inner[0], inner[1], BLUE, lw=7, label="" if row else "50%")
        marker = "D" if abs(place) < FARTHEST else "<>"[int(place[0] > 0)]
        ax.plot(place, row, marker, color=ORANGE, mec=INK, label=None if row else "Observed")
        if marker != "D":
            notes = ["An arrowhead marks a value that is off the scale."]
    look.name_rows(ax, names)
    look.right_column(ax, [_verdict(check, name) for name in names])
    ax.set_xticks([0], ["median"])
    ax.set_xlabel("Each statistic on the scale of its replicates")
    legend(ax)
    if "uniformity" in check.p_values:
        notes.append(f"Uniformity of the persons' CDF values: {_verdict(check, 'uniformity')}")
    footnote(ax, notes)
    return ax


def sensitivity(
    fit: AnyFit | Sensitivity, quantity: str = "mean_move", *, ax: Axes | None = None
) -> Axes:
    """How a result changes when each assumption does.

    Parameters
    ----------
    fit : Fit or Sensitivity
        A fit is analysed first, with the default factors.
    quantity : str
        A column of `Sensitivity.to_frame()`: by default how far the posterior means move on
        average; also "largest_move", or the functional's own, such as "sd".
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
        The one that was drawn on.
    """
    given = expect(fit, Sensitivity)
    table = (vary(given) if isinstance(given, Fitted) else given).to_frame()
    if quantity not in table:
        raise InputError(f"quantity is {quantity!r}. Choose from {list(table)}.")
    fitted, varied = table[quantity].iloc[0], table[quantity].iloc[:0:-1]
    ax, rows = canvas(ax, len(varied)), np.arange(len(varied))
    ax.axvline(fitted, **look.REFERENCE)
    ax.hlines(rows, fitted, varied, PALE, linewidth=2.5)
    ax.plot(varied, rows, "o", color=BLUE)
    look.name_rows(ax, [f"{ASSUMPTIONS[name]} × {factor:g}" for name, factor in varied.index])
    if quantity in MOVES:
        ax.set_xlabel(f"{MOVES[quantity]} move of a posterior mean, in posterior SDs")
    else:
        ax.set_xlabel(f"{quantity} (dashed: as fitted)", **look.AS_TYPED)
    return ax


def _one_statistic(check: PredictiveCheck, name: str, ax: Axes | None) -> Axes:
    if name not in check.p_values:
        raise InputError(f"statistic is {name!r}. Choose from {list(check.p_values)}.")
    ax, uniform = canvas(ax), name == "uniformity"
    values = Values.of(check.cdf_values if uniform else check.replicated[name])
    window = Window(0, 1) if uniform else values.window()
    edges = np.linspace(0, 1, 21 if values.size > 400 else 6) if uniform else values.edges(window)
    label, notes = "Persons' CDF values" if uniform else "Replicates", []
    ax.stairs(values.heights(edges), edges, fill=True, label=label, **look.BAND)
    if uniform:
        ax.axhline(1, label="Expected", **look.REFERENCE)
    else:
        seen = check.observed[name]
        window = Window(*edges[[0, -1]]).including(seen, reach=3).padded()
        ax.axvline(seen, ymax=0.88, color=INK, linewidth=2, label=f"Observed, {seen:.4g}")
        notes = [values.off_scale(Window(*edges[[0, -1]]), "replicates")]
        notes += ["The observed value is off the scale."] * (not window.low <= seen <= window.high)
    ax.set(xlim=window, ylabel="Density")
    ax.set_xlabel(f"{name}: {_verdict(check, name)}", **look.AS_TYPED)
    legend(ax)
    footnote(ax, notes)
    return ax


def _verdict(check: PredictiveCheck, name: str) -> str:
    p_value = check.p_values[name]
    shown = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.{2 if p_value >= 0.02 else 3}f}"
    return shown + ", fails" * (name in check.failed)
