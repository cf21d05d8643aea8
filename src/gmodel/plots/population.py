"""Pictures of G."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from gmodel.arrays import Array
from gmodel.checks.levels import observed_on_scale
from gmodel.checks.reliability_summary import (
    THRESHOLDS,
    just_under,
    read_thresholds,
    threshold_label,
)
from gmodel.data.columns import as_numbers
from gmodel.data.reliability import ReliabilityData
from gmodel.distribution.draws import Draws
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.inference import bands
from gmodel.inference.groups import conditional, group_summary
from gmodel.model import AnyFit, Fitted
from gmodel.plots import canvas as look
from gmodel.plots.canvas import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    PALE,
    canvas,
    expect,
    footnote,
    legend,
    percent,
)
from gmodel.plots.scaled import Scale, fit_on_scale
from gmodel.plots.window import Values, Window, draw_histogram

POINTS = 200
SMALLEST_ATOM = 0.002
TALLEST = 6  # G is cut off at this multiple of the histogram's height
MOST_GROUPS = 20
CURVES = 25  # draws of G: enough to show their variety, and few enough to tell apart


def prior(
    fit: AnyFit,
    *,
    curve: str = "pdf",
    level: float = 0.95,
    simultaneous: bool = False,
    limits: ArrayLike | None = None,
    scale: Scale = None,
    cuts: ArrayLike = (),
    ax: Axes | None = None,
) -> Axes:
    """G with its band, over the histogram of the observed scores.

    Point masses are drawn as stems, against an axis of their own on the right. A loaded fit holds
    no scores, and shows G alone. If the band would run off the top, as when the true values may
    all be equal, some draws of G take its place.

    Parameters
    ----------
    fit : Fit
        What to draw.
    curve : {"pdf", "cdf"}
        The density, or the distribution function. Only the latter has a band for point masses.
    level : float
        As for `Fit.band`.
    simultaneous : bool
        As for `Fit.band`.
    limits : (low, high), optional
        The range to show. By default it leaves out far outliers, which a footnote counts.
    scale : (intercept, slope) or Items, optional
        Shows intercept + slope · θ, or number correct on these items.
    cuts : array_like, optional
        Values on that scale to mark with lines.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
        The one that was drawn on.
    """
    shown, observed, window = _scene(expect(fit), limits, scale)
    ax = _draw(shown, observed, window, curve, ax, level=level, simultaneous=simultaneous)
    marks = as_numbers(cuts, "cuts").ravel()
    _mark(ax, marks, [f"{cut:g}" for cut in marks])
    return ax


def reliability(
    fit: AnyFit,
    *,
    thresholds: ArrayLike = THRESHOLDS,
    level: float = 0.95,
    limits: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The distribution of true reliabilities, with the share below each threshold.

    Parameters
    ----------
    fit : Fit or ReliabilitySummary
        Of reliability coefficients, such as `Alphas`.
    thresholds : array_like
        The reliabilities to mark.
    level : float
        As for `prior`.
    limits : array_like, optional
        As for `prior`.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
        The one that was drawn on.
    """
    fit = getattr(fit, "fit", fit)
    fitted = expect(fit)
    if not issubclass(fitted.kind, ReliabilityData):
        raise InputError(
            f"This plot is for a fit of Alphas or Reliabilities, not {fitted.kind.__name__}. For "
            "the reliability of a set of scores, call fit.reliability()."
        )
    cuts = read_thresholds(thresholds)
    _, observed, window = _scene(fitted, limits)
    room = () if limits is not None else window.including(cuts, reach=np.inf).padded(0.04)
    ax = _draw(fitted, observed, window, "pdf", ax, room, level=level)
    below = zip(fitted.prior.cdf(just_under(cuts)), cuts, strict=True)
    _mark(ax, cuts, [f"{percent(share)} below {threshold_label(cut)}" for share, cut in below])
    ax.set_xlabel("Reliability")
    return ax


def groups(
    fit: AnyFit,
    *,
    only: Sequence[object] | None = None,
    level: float = 0.95,
    scale: Scale = None,
    ax: Axes | None = None,
) -> Axes:
    """Each group's G, and its mean with an interval, in order of the means.

    A point mass is a stem, with its share beside it.

    Parameters
    ----------
    fit : Fit
        One that was given `groups=`.
    only : sequence, optional
        The labels of the groups to choose from. Of more than 20, an even selection is shown.
    level : float
        The coverage of each interval.
    scale : (intercept, slope) or Items, optional
        As for `prior`.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
        The one that was drawn on.
    """
    fitted = fit_on_scale(expect(fit), scale)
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

    ax, rows = canvas(ax, len(means) + 4), np.arange(len(means))
    for row, own in enumerate(priors):
        _draw_ridge(ax, row, own, edges)
    ax.hlines(rows, means["low"], means["high"], INK, label=f"{100 * level:g}% interval")
    ax.plot(means["estimate"], rows, "o", color=INK, markersize=4, label="Mean")
    look.name_rows(ax, means.index)
    ax.set(xlim=window, ylim=(-0.3, len(rows) - 0.1), xlabel="True value")
    legend(ax)
    lost = 1 - min(np.ptp(own.cdf(window)) for own in priors)
    some = f"{len(rows)} of {count:,} groups, evenly spaced in order." * (count > len(rows))
    footnote(ax, [some, f"Up to {percent(lost)} of a group is off the scale." * int(lost > 0.01)])
    return ax


def _draw_ridge(ax: Axes, row: int, prior: Distribution, edges: Array) -> None:
    """One group's G. Point masses are drawn apart, since they would flatten the rest."""
    places, sizes = point_masses(prior)
    shares = np.diff(prior.cdf(edges) - (places <= edges[:, None]) @ sizes)
    heights = row + 0.8 * shares / (shares.max() if shares.sum() > SMALLEST_ATOM else np.inf)
    label = None if row else "True values, scaled to one height"
    ax.stairs(heights, edges, baseline=row, fill=True, label=label, **look.BAND)
    drawn = (sizes >= SMALLEST_ATOM) & Window(*edges[[0, -1]]).holds(places)
    if drawn.any():
        tops = row + 0.8 * sizes
        label = "" if "Point mass" in ax.get_legend_handles_labels()[1] else "Point mass"
        ax.vlines(places[drawn], row, tops[drawn], ORANGE, linewidth=2.5, label=label)
        largest = np.argmax(sizes * drawn)
        place: dict[str, Any] = {"textcoords": "offset points", "size": "small", "ha": "center"}
        top = places[largest], tops[largest]
        ax.annotate(percent(sizes[largest]), top, (0, 2), **place, **look.AS_TYPED)


def _mark(ax: Axes, cuts: Array, labels: Sequence[str]) -> None:
    """A labelled line at each cut that lies within the picture."""
    for cut, label in zip(cuts, labels, strict=True):
        if Window(*ax.get_xlim()).holds(cut):
            ax.axvline(cut, ymax=0.85, **look.REFERENCE)
            ax.annotate(
                label,
                (cut, 0.85),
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


def is_smooth(prior: Distribution) -> bool:
    """Whether a density curve tells most of the story."""
    return bool(point_masses(prior)[1].sum() < 0.2)


def _is_gridded(prior: Distribution) -> bool:
    """Whether G's atoms are a grid that stands in for a density, as in Efron's model."""
    return not prior.domain.nodes.size and len(prior.mass) >= 15 and bool(prior.mass.all())


def point_masses(prior: Distribution) -> tuple[Array, Array]:
    """The atoms to draw as such. On a grid, they are those that tower over both neighbours."""
    places, sizes = prior.atoms
    if not _is_gridded(prior):
        return places, sizes
    beside = np.pad(sizes, 1)
    towering = sizes > 3 * np.maximum(beside[:-2], beside[2:])
    return places[towering], sizes[towering]


def _scene(
    fit: Fitted, limits: ArrayLike | None, scale: Scale = None
) -> tuple[Fitted, Values | None, Window]:
    shown = fit_on_scale(fit, scale)
    observed = Values.of(*observed_on_scale(fit, scale)) if fit.has_rows else None
    if limits is not None:
        window = Window.given(limits)
    elif observed is None or len(observed.distinct) < 2:
        window = _window_of(shown.prior, shown.draws.predictive)
        window = window.including(observed.distinct if observed else (), np.inf)
    else:
        window = observed.window().including(shown.prior.ppf([0.002, 0.02, 0.98, 0.998]))
    return shown, observed, window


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
    places, sizes = point_masses(prior)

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
        # A band that is cut off over a quarter of G would be a wall, and show nothing.
        is_wall = np.diff(prior.cdf(band.at)) @ (band.high[1:] > 2 * top) > 0.25
        top = np.clip(band.high.max(), top, 2 * top)
        name = f"{100 * band.level:g}% {'simultaneous ' * band.simultaneous}band"
        line, low, high = np.minimum([band.estimate, band.low, band.high], top)
        ax.plot(band.at, line, color=BLUE, linewidth=2, label="True values (G)")
        if is_wall:
            _draw_curves(ax, fit.draws, band.at, top)
        else:
            ax.fill_between(band.at, low, high, label=name, **look.BAND)
        if peak > top:
            notes.append(f"The peak, of height {peak:.3g}, is cut off at the top.")
        elif band.high.max() > 1.001 * top and not is_wall:
            notes.append("The band is cut off at the top.")
    top = top or 1.0
    ax.set(xlim=shown, ylim=(0, 1.03 * top), xlabel="Value")
    ax.set_ylabel("Density" if curve == "pdf" else "Share at or below")
    if curve == "pdf":
        notes.append(_draw_atoms(ax, places, sizes, top, shown))
    if (lost := 1 - np.ptp(prior.cdf(shown))) > 0.01:
        notes.append(f"Off the scale (true values): {percent(lost)}.")
    legend(ax)
    footnote(ax, notes)
    return ax


def _draw_curves(ax: Axes, draws: Draws, at: Array, top: float) -> None:
    """The densities of some draws, from the narrowest to the widest. Each stops at `top`."""
    order = np.argsort([draw.std() for draw in draws])
    ordered = Draws(draws.domain, draws.mass[order], draws.weights[order])
    for number, mass in enumerate(ordered.evenly_picked(CURVES)):
        density = Distribution(draws.domain, mass).pdf(at)
        label = None if number else "Also plausible"
        curve = np.where(density > top, np.nan, density)
        ax.plot(at, curve, color=PALE, linewidth=0.7, alpha=0.7, zorder=1.4, label=label)


def _points(prior: Distribution, curve: str, window: Window) -> Array:
    """Where to evaluate the curve, so that neither a narrow peak nor a jump is missed."""
    (places, sizes), link = point_masses(prior), prior.domain.link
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
    return f"{percent(small)} is in point masses too small to draw." * int(small > 0.01)
