"""Pictures of G."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from gmodel.arrays import Array
from gmodel.checks.marginal import observed_scores
from gmodel.checks.reliability import THRESHOLDS, _just_under, _label, _read_thresholds
from gmodel.data.reliability import Alphas, Reliabilities
from gmodel.distribution.prior import Distribution
from gmodel.errors import InputError
from gmodel.fitting import Fit
from gmodel.plots import canvas as look
from gmodel.plots.canvas import BLUE, GREY, INK, ORANGE, canvas, expect, footnote, legend, percent
from gmodel.plots.window import Values, Window, draw_histogram

POINTS = 200
SMALLEST_ATOM = 0.002
TALLEST = 6  # G is cut off at this multiple of the histogram's height
MOST_GROUPS = 20


def prior(
    fit: Fit,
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
    expect(fit, Fit)
    observed, window = _scene(fit, limits)
    return _draw(fit, observed, window, curve, level, simultaneous, ax)


def reliability(
    fit: Fit,
    *,
    thresholds: ArrayLike = THRESHOLDS,
    level: float = 0.95,
    limits: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The distribution of true reliabilities, with the share below each of the `thresholds`.

    `fit` is one of `Alphas` or `Reliabilities`, or its `reliability_summary`.
    """
    fit = getattr(fit, "fit", fit)
    expect(fit, Fit)
    if not issubclass(fit.kind, Alphas | Reliabilities):
        raise InputError(
            f"This plot is for a fit of Alphas or Reliabilities, not {fit.kind.__name__}. For the "
            "reliability of a set of scores, call fit.reliability()."
        )
    cuts = _read_thresholds(thresholds)
    observed, window = _scene(fit, limits)
    shown = window if limits is not None else window.including(cuts, reach=np.inf).padded(0.05)
    ax = _draw(fit, observed, window, "pdf", level, False, ax, shown)
    for cut, share in zip(cuts, fit.prior.cdf(_just_under(cuts)), strict=True):
        ax.axvline(cut, ymax=0.88, **look.REFERENCE)
        ax.annotate(
            f"{percent(share)} below {_label(cut)}",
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
    fit: Fit, *, only: Sequence[object] | None = None, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Each group's G, and its mean with an interval, in order of the means.

    Parameters
    ----------
    only : sequence, optional
        The labels of the groups to choose from. Of more than 20, an even selection is shown.
    """
    expect(fit, Fit)
    means = fit.group_summary(level=level).xs("mean", level="measure").sort_values("estimate")
    if only is not None:
        wanted = [str(label) for label in only]
        if not wanted or not set(wanted) <= set(means.index):
            raise InputError(f"only must list groups of this fit, such as {means.index[0]!r}.")
        means = means[means.index.isin(wanted)]
    count = len(means)
    means = means.iloc[np.unique(np.linspace(0, count - 1, MOST_GROUPS).round().astype(int))]
    priors = [fit.conditional(group=label) for label in means.index]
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


def has_density(prior: Distribution) -> bool:
    """Whether G is better shown as a curve: it has a density, or mass at each point of a grid."""
    return bool(prior.domain.nodes.size) or (len(prior.mass) >= 15 and bool(prior.mass.all()))


def _scene(fit: Fit, limits: ArrayLike | None) -> tuple[Values | None, Window]:
    observed = None if fit._origin is None else Values.of(*observed_scores(fit))
    if limits is not None:
        return observed, Window.given(limits)
    if observed is None:
        return None, _window_of(fit.prior, Distribution(fit.draws.domain, fit.draws.average))
    return observed, observed.window().including(fit.prior.ppf([0.002, 0.02, 0.98, 0.998]))


def _window_of(*priors: Distribution) -> Window:
    levels = np.linspace(0.002, 0.998, POINTS)
    return Values.of(np.concatenate([prior.ppf(levels) for prior in priors])).window()


def _draw(
    fit: Fit,
    observed: Values | None,
    window: Window,
    curve: str,
    level: float,
    simultaneous: bool,
    ax: Axes | None,
    shown: Window | None = None,
) -> Axes:
    prior, link = fit.prior, fit.prior.domain.link
    edges = np.array(window) if observed is None else observed.edges(window)
    shown = (shown or window).including(edges, reach=np.inf)
    at = np.r_[np.linspace(*shown, POINTS), prior.ppf(np.linspace(0.002, 0.998, POINTS // 2))]
    if curve == "cdf":
        places = prior.atoms[0][prior.atoms[1] > SMALLEST_ATOM]
        at = np.r_[at, places - 1e-6 * shown.span, places + 1e-6 * shown.span]
    else:  # a density can be infinite at the end of its scale
        margin = 1e-3 * shown.span
        at = np.clip(at, link.low + margin, link.high - margin)
    at = np.unique(np.clip(at, *shown))
    band = fit.band(curve, at=at, level=level, simultaneous=simultaneous)

    ax, top = canvas(ax), 0.0
    if observed is not None and curve == "pdf":
        top = draw_histogram(ax, observed, edges)
    elif observed is not None:
        steps = np.unique(np.r_[shown, observed.quantiles(np.linspace(0, 1, 1001))].clip(*shown))
        passed = np.r_[0, observed.weights.cumsum() / observed.weights.sum()]
        heights = passed[np.searchsorted(observed.distinct, steps, "right")]
        ax.step(steps, heights, "--", where="post", color=GREY, linewidth=1.2, label="Observed")
    notes = [observed.off_scale(Window(*edges[[0, -1]])) if observed is not None else ""]
    if curve == "cdf" or has_density(prior):
        name = f"{100 * level:g}% {'simultaneous ' * simultaneous}band"
        ax.plot(at, band.estimate, color=BLUE, linewidth=2, label="True values (G)")
        ax.fill_between(at, band.low, band.high, label=name, **look.BAND)
        peak = band.estimate.max()
        if curve == "pdf" and 0 < TALLEST * top < peak:
            notes.append(f"G's peak, of height {peak:.3g}, is cut off.")
            top *= TALLEST
        else:
            top = max(top, peak, min(band.high.max(), 1.6 * max(top, peak)))
    top = top or 1.0
    ax.set(xlim=shown.padded(0.01), ylim=(0, 1.03 * top), xlabel="Value")
    ax.set_ylabel("Density" if curve == "pdf" else "Share at or below")
    if curve == "pdf" and (prior.domain.nodes.size or not has_density(prior)):
        notes.append(_draw_atoms(ax, *prior.atoms, top, shown))
    if (lost := 1 - np.ptp(prior.cdf(shown.padded(0.01)))) > 0.01:
        notes.append(f"{percent(lost)} of G is off the scale.")
    legend(ax, columns=4)
    footnote(ax, notes)
    return ax


def _draw_atoms(ax: Axes, places: Array, sizes: Array, top: float, window: Window) -> str:
    places = np.where(np.abs(places) < 1e-9 * window.span, 0, places)
    drawn = (sizes >= SMALLEST_ATOM) & window.padded(0.01).holds(places)
    if drawn.any():
        # Beside a density, a small atom must look small.
        unit = top / max(sizes.max(), min(1 - sizes.sum(), 0.5))
        ax.vlines(places[drawn], 0, unit * sizes[drawn], ORANGE, linewidth=1.8, zorder=3)
        marks = {"color": ORANGE, "markeredgecolor": INK, "zorder": 4, "clip_on": False}
        ax.plot(places[drawn], unit * sizes[drawn], "o", label="Point mass of G", **marks)  # type: ignore[arg-type]
        side = ax.secondary_yaxis("right", functions=(lambda y: y / unit, lambda m: m * unit))  # type: ignore[operator]
        side.set_yticks(
            [tick for tick in side.yaxis.major.locator.tick_values(0, top / unit) if tick <= 1]
        )  # type: ignore[union-attr]
        side.yaxis.set_major_formatter(PercentFormatter(1))
        side.set_ylabel("Point mass")
    small = sizes[sizes < SMALLEST_ATOM].sum()
    return f"{percent(small)} of G is in point masses too small to draw." * int(small > 0.01)
