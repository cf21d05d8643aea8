"""The plots as a report shows them: small enough for a phone, and labelled in plain words."""

from collections.abc import Callable

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gmodel.plots.canvas import ROW_HEIGHT
from gmodel.report.page import as_picture

SIZE = 5.0, 3.2  # inches; on a phone the small lettering is then 8 pixels high
PLAIN = {
    "True values (G)": "True values",
    "Posterior mean": "Best estimate",
    "Posterior SD": "SD of the best estimate",
    "Point mass": "One shared value",
    "Share in a point mass": "Share with one value",
    "Predicted by the fit": "Expected",
    "Density": "How common",
    "Observed score": "Observed value",
    "Mean": "Average",
}


def picture(plot: Callable[..., Axes], rows: int = 0) -> str:
    """What `plot(ax=)` draws, with room for so many labelled `rows`."""

    def draw(figure: Figure) -> None:
        ax = plot(ax=figure.add_subplot())
        if ax.get_ylabel() == "Density":  # whose numbers would only puzzle
            ax.set_yticks([])
        labels = [axis.label for own in (ax, *ax.child_axes) for axis in (own.xaxis, own.yaxis)]
        key = ax.get_legend()
        for text in labels + (key.get_texts() if key else []):
            text.set_text(PLAIN.get(text.get_text(), text.get_text()))

    return as_picture(draw, (SIZE[0], max(SIZE[1], 1.1 + ROW_HEIGHT * rows)))
