"""Pictures of the Markov chains behind a sampled fit."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from gmodel.arrays import Array
from gmodel.errors import InputError
from gmodel.fitting import Fit
from gmodel.plots import canvas as look
from gmodel.plots.canvas import BLUE, INK, ORANGE, PALE, canvas, expect, footnote, legend

STYLES = (BLUE, "-"), (ORANGE, "--"), (PALE, "-"), (INK, ":")


def trace(fit: Fit, name: str = "SD", *, ax: Axes | None = None) -> Axes:
    """One of `fit.chains().traces` along each chain. Chains that have mixed look alike."""
    ax = _draw(fit, name, _trace(fit, name), 0.8, ax)
    ax.set(xlabel="Draw", ylabel=name)
    legend(ax, columns=4)
    return ax


def autocorrelation(fit: Fit, name: str = "SD", *, lags: int = 30, ax: Axes | None = None) -> Axes:
    """The autocorrelation of one of `fit.chains().traces` in each chain. It should soon reach 0."""
    _trace(fit, name)
    ax = _draw(fit, name, fit.chains().autocorrelation(name, lags), 1.5, ax)
    ax.axhline(0, **look.REFERENCE)
    ax.set(xlabel="Lag, in draws", ylabel=f"Autocorrelation of the {name}")
    legend(ax, columns=4)
    return ax


def _trace(fit: Fit, name: str) -> Array:
    expect(fit, Fit)
    traces = fit.chains().traces
    if name not in traces:
        raise InputError(f"No trace is named {name!r}. Choose from {list(traces)}.")
    return traces[name]


def _draw(fit: Fit, name: str, lines: Array, width: float, ax: Axes | None) -> Axes:
    chains = fit.chains()
    note = f"{chains.ess[name]:,.0f} effective draws; R-hat {chains.rhat[name]:.3f}."
    ax = canvas(ax)
    for number, (line, (colour, dashes)) in enumerate(zip(lines, cycle(STYLES)), start=1):
        ax.plot(np.arange(len(line)), line, dashes, color=colour, lw=width, label=f"Chain {number}")
    ax.margins(x=0.01)
    footnote(ax, [note])
    return ax
