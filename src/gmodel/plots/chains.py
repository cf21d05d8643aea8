"""Pictures of the Markov chains behind a sampled fit."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from gmodel.errors import InputError
from gmodel.inference import sampling
from gmodel.model import AnyFit
from gmodel.plots import canvas as look
from gmodel.plots.canvas import BLUE, PALE, canvas, expect, footnote, legend
from gmodel.priors.mcmc.diagnostics import Chains


def trace(fit: AnyFit, name: str = "SD", *, ax: Axes | None = None) -> Axes:
    """One quantity along each chain, side by side. Mixed chains look alike.

    Parameters
    ----------
    fit : Fit
        One that was sampled.
    name : str
        One of `fit.chains().traces`.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
        The one that was drawn on.
    """
    chains, ax = _start(fit, name, ax)
    count, draws = chains.traces[name].shape
    for number, line in enumerate(chains.traces[name]):
        place = number + 0.5 + np.arange(draws) / draws
        ax.plot(place, line, color=PALE if number % 2 else BLUE, linewidth=0.6)
    ax.set(xlim=(0.5, count + 0.5), xticks=np.arange(count) + 1, ylabel=name)
    ax.set_xlabel(f"Chain, each of {draws:,} draws")
    return ax


def autocorrelation(
    fit: AnyFit, name: str = "SD", *, lags: int = 30, ax: Axes | None = None
) -> Axes:
    """The autocorrelation of one quantity in the chains, which should soon fall to 0.

    Parameters
    ----------
    fit : Fit
        One that was sampled.
    name : str
        One of `fit.chains().traces`.
    lags : int
        The longest lag.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    Axes
        The one that was drawn on.
    """
    chains, ax = _start(fit, name, ax)
    lines = chains.autocorrelation(name, lags)
    ax.plot(lines.T, color=PALE, linewidth=0.8)[0].set_label("Each chain")
    ax.plot(lines.mean(axis=0), "o-", color=BLUE, markersize=3, label="Average")
    ax.axhline(0, **look.REFERENCE)
    ax.set(xlabel="Lag, in draws", ylabel=f"Autocorrelation of the {name}")
    legend(ax)
    return ax


def _start(fit: AnyFit, name: str, ax: Axes | None) -> tuple[Chains, Axes]:
    chains = sampling.chains(expect(fit))
    if name not in chains.traces:
        raise InputError(f"No trace is named {name!r}. Choose from {list(chains.traces)}.")
    note = f"{chains.ess[name]:,.0f} effective draws; R-hat {chains.rhat[name]:.3f}."
    ax = canvas(ax)
    footnote(ax, [note])
    return chains, ax
