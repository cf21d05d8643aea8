"""Pictures of G."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from gmodel.arrays import Array
from gmodel.checks.marginal import observed_scores
from gmodel.checks.reliability_summary import (
    THRESHOLDS,
    just_under,
    read_thresholds,
    threshold_label,
)
from gmodel.data.reliability import ReliabilityData
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.inference import bands
from gmodel.inference.groups import conditional, group_summary
from gmodel.model import AnyFit, Fitted
from gmodel.plots import canvas as look
from gmodel.plots.canvas import BLUE, GREY, INK, ORANGE, canvas, expect, footnote, legend, percent
from gmodel.plots.window import Values, Window, draw_histogram

POINTS = 200
SMALLEST_ATOM = 0.002
TALLEST = 6  # G is cut off at this multiple of the histogram's height
MOST_GROUPS = 20


def prior(
    fit: AnyFit,
    *,
    curve: str = "pdf",
    level: float = 0.95,
    simultaneous: bool = False,
    limits: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """G with its band, over the histogram of the observed scores.

    Point masses are drawn as stems, against an axis of their own on the right. A loaded fit holds
    no scores, and shows G alone.

    Parameters
    ----------
    curve : {"pdf", "cdf"}
        The density, or the distribution function. Only the latter has a band for point masses.
    level, simultaneous
        As for `Fit.band`.
    limits : (low, high), optional
        The range to show. By default it leaves out far outliers, which a footnote counts.
    """
    fitted = expect(fit)
    observed, window = _scene(fitted, limits)
    return _draw(fitted, observed, window, curve, ax, level=level, simultaneous=simultaneous)


def reliability(
    fit: AnyFit,
    *,
    thresholds: ArrayLike = THRESHOLDS,
    level: float = 0.95,
    limits: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The distribution of true reliabilities, with the share below each of the `thresholds`.

    `fit` is one of reliability coefficients, such as `Alphas`, or its `reliability_summary`.
    """
    fit = getattr(fit, "fit", fit)
    fitted = expect(fit)
    if not issubclass(fitted.kind, ReliabilityData):
        raise InputError(
            f"This plot is for a fit of Alphas or Reliabilities, not {fitted.kind.__name__}. For "
            "the reliability of a set of scores, call fit.reliability()."
        )
    cuts = read_thresholds(thresholds)
    observed, window = _scene(fitted, limits)
    room = () if limits is not None else window.including(cuts, reach=np.inf).padded(0.04)
    ax = _draw(fitted, observed, window, "pdf", ax, room, level=level)
    cuts = cuts[Window(*ax.get_xlim()).holds(cuts)]
    for cut, share in zip(cuts, fitted.prior.cdf(just_under(cuts)), strict=True):
        ax.axvline(cut, ymax=0.88, **look.REFERENCE)
        ax.annotate(
            f"{percent(share)} below {threshold_label(cut)}",
            (cut, 0.88),
            (-3, 0),
            xycoords=ax.get_xaxis_transform(),
            textcoords="offset points",
            rotation=90,
            ha="right",
            va="top",
            size="small",
            bbox={"facecolor": "white", "alpha": 0.7, "edgecolor": "none", "pad": 1},
            **look.AS_TYPED,
        )
    ax.set_xlabel("Reliability")
    return ax


def groups(
    fit: AnyFit,
    *,
    only: Sequence[object] | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Each group's G, and its mean with an interval, in order of the means.

    Parameters
    ----------
    only : sequence, optional
        The labels of the groups to choose from. Of more than 20, an even selection is shown.
    """
    fitted = expect(fit)
    means = group_summary(fitted, level=level).xs("mean", level="measure").sort_values("estimate")
    if only is not None:
        wanted = [str(label) for label in only]
        if not wanted or not set(wanted) <= set(means.index):
            raise InputError(f"only must list groups of this fit, such as {means.index[0]!r}.")
        means = means[means.index.isin(wanted)]
    count = len(means)
    means = means.iloc[np.unique(np.linspace(0, count - 1, MOST_GROUPS).round().astype(int))]
    priors = [conditional(fitted, group=label) for label in means.index]
    window = _window_of(*priors).including(means[["low", "high"]], reach=1).padded()
    edges = np.linspace(*window, POINTS)
    shares = np.array([np.diff(own.cdf(edges)) for own in priors])

    ax, rows = canvas(ax, len(means) + 4), np.arange(len(means))
    for row, own in zip(rows, shares, strict=True):
        heights = row + 0.8 * own / (own.max() or 1)
        label = None if row else "True values, scaled to one height"
        ax.stairs(heights, edges, baseline=row, fill=True, label=label, **look.BAND)
    ax.hlines(rows, means["low"], means["high"], INK, label=f"{100 * level:g}% interval")
    ax.plot(means["estimate"], rows, "o", color=INK, markersize=4, label="Mean")
    look.name_rows(ax, means.index)
    ax.set(xlim=window, ylim=(-0.3, len(rows) - 0.1), xlabel="True value")
    legend(ax)
    lost = 1 - shares.sum(axis=1).min()
    some = f"{len(rows)} of {count:,} groups, evenly spaced in order." * (count > len(rows))
    footnote(ax, [some, f"Up to {percent(lost)} of a group is off the scale." * int(lost > 0.01)])
    return ax


def is_smooth(prior: Distribution) -> bool:
    """Whether a density curve tells most of the story."""
    return bool(_point_masses(prior)[1].sum() < 0.2)


def _is_gridded(prior: Distribution) -> bool:
    """Whether G's atoms are a grid that stands in for a density, as in Efron's model."""
    return not prior.domain.nodes.size and len(prior.mass) >= 15 and bool(prior.mass.all())


def _point_masses(prior: Distribution) -> tuple[Array, Array]:
    """The atoms to draw as such. On a grid, they are those that tower over both neighbours."""
    places, sizes = prior.atoms
    if not _is_gridded(prior):
        return places, sizes
    beside = np.pad(sizes, 1)
    towering = sizes > 3 * np.maximum(beside[:-2], beside[2:])
    return places[towering], sizes[towering]


def _scene(fit: Fitted, limits: ArrayLike | None) -> tuple[Values | None, Window]:
    observed = Values.of(*observed_scores(fit)) if fit.has_rows else None
    if limits is not None:
        return observed, Window.given(limits)
    if observed is None or len(observed.distinct) < 2:
        window = _window_of(fit.prior, fit.draws.predictive)
        return observed, window.including(observed.distinct if observed else (), np.inf)
    return observed, observed.window().including(fit.prior.ppf([0.002, 0.02, 0.98, 0.998]))


def _window_of(*priors: Distribution) -> Window:
    levels = np.linspace(0.002, 0.998, POINTS)
    return Values.of(np.concatenate([prior.ppf(levels) for prior in priors])).window()


def _draw(
    fit: Fitted,
    observed: Values | None,
    window: Window,
    curve: str,
    ax: Axes | None,
    beside: ArrayLike = (),
    **options: Any,
) -> Axes:
    """`beside` are values that the picture must reach, and `options` those of the band."""
    prior = fit.prior
    edges = np.array(window) if observed is None else observed.edges(window)
    shown = window.including(np.r_[edges, beside], reach=np.inf).padded(0.01)
    band = bands.band(fit, curve, at=_points(prior, curve, shown), **options)
    places, sizes = _point_masses(prior)

    ax, notes, top = canvas(ax), [], 1.0 if curve == "cdf" else 0.0
    if observed is not None:
        notes.append(observed.off_scale(Window(*edges[[0, -1]])))
        if curve == "pdf":
            top = draw_histogram(ax, observed, edges)
        else:
            ax.plot(edges, observed.shares_below(edges), "--", color=GREY, label="Observed")
    if curve == "cdf" or sizes.sum() < 0.999:
        peak, bars = band.estimate.max(), top
        top = min(max(bars, peak), TALLEST * bars or np.inf)
        top = np.clip(band.high.max(), top, 2 * top)
        name = f"{100 * band.level:g}% {'simultaneous ' * band.simultaneous}band"
        line, low, high = np.minimum([band.estimate, band.low, band.high], top)
        ax.plot(band.at, line, color=BLUE, linewidth=2, label="True values (G)")
        ax.fill_between(band.at, low, high, label=name, **look.BAND)
        if band.high.max() > 1.001 * top:
            cut = f"G's peak, of height {peak:.3g}," if peak > top else "The band"
            notes.append(f"{cut} is cut off at the top.")
    top = top or 1.0
    ax.set(xlim=shown, ylim=(0, 1.03 * top), xlabel="Value")
    ax.set_ylabel("Density" if curve == "pdf" else "Share at or below")
    if curve == "pdf":
        notes.append(_draw_atoms(ax, places, sizes, top, shown))
    if (lost := 1 - np.ptp(prior.cdf(shown))) > 0.01:
        notes.append(f"Off the scale (G): {percent(lost)}.")
    legend(ax)
    footnote(ax, notes)
    return ax


def _points(prior: Distribution, curve: str, window: Window) -> Array:
    """Where to evaluate the curve, so that neither a narrow peak nor a jump is missed."""
    (places, sizes), link = _point_masses(prior), prior.domain.link
    if curve == "pdf" and _is_gridded(prior) and window.holds(prior.grid).sum() > 2:
        return np.setdiff1d(prior.grid[window.holds(prior.grid)], places)
    at = np.r_[np.linspace(*window, POINTS), prior.ppf(np.linspace(0.002, 0.998, POINTS // 2))]
    if curve == "cdf":
        at = np.append(at, places[sizes > SMALLEST_ATOM] + [[-1e-6], [1e-6]] * np.diff(window))
    else:  # a density can be infinite at the end of its scale
        at = np.clip(at, link.low + 1e-3 * window.span, link.high - 1e-3 * window.span)
    return np.unique(np.clip(at, *window))


def _draw_atoms(ax: Axes, places: Array, sizes: Array, top: float, window: Window) -> str:
    inside = window.holds(places) & (sizes > 0)
    places, sizes = places[inside], sizes[inside]
    # Stems that would hide one another are drawn as one.
    stem = (
        np.rint((places - places[sizes.argmax()]) * 100 / window.span) if inside.any() else places
    )
    stem = np.unique(stem, return_inverse=True)[1]
    totals = np.bincount(stem, sizes)
    drawn = totals >= SMALLEST_ATOM
    if drawn.any():
        # Beside a density, a small atom must look small.
        full = max(totals.max(), min(1 - totals.sum(), 0.5))
        x, y = (np.bincount(stem, sizes * places) / totals)[drawn], totals[drawn] * top / full
        ax.vlines(x, 0, y, ORANGE, linewidth=1.8, zorder=3)
        ax.plot(x, y, "o", color=ORANGE, mec=INK, zorder=4, clip_on=False, label="Point mass")
        scale: Any = (lambda height: height * full / top, lambda mass: mass * top / full)
        side = ax.secondary_yaxis("right", functions=scale, ylabel="Share in a point mass")
        ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, full))
        ticks = ticks[ticks <= 1.02 * full]
        side.set_ticks(ticks, [f"{100 * tick:g}%" for tick in ticks], **look.AS_TYPED)
    small = totals[~drawn].sum()
    return f"{percent(small)} of G is in point masses too small to draw." * int(small > 0.01)
