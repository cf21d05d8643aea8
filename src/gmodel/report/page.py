"""A self-contained web page of headings, sentences, pictures and tables."""

import base64
import io
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from importlib import metadata, resources
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from matplotlib import style
from matplotlib.figure import Figure

from gmodel.atomic import write_whole
from gmodel.errors import InputError

DPI = 200

Table = list[tuple[str, ...]]


@dataclass(frozen=True)
class Block:
    """A piece of a section. `picture` is a PNG in base 64, and a table's first row its header."""

    heading: str = ""
    paragraphs: Sequence[str] = ()
    picture: str = ""
    tables: Sequence[Table] = ()


@dataclass(frozen=True)
class Opening:
    """What was analysed, the answer in a few sentences, and what should give a reader pause."""

    about: str
    answers: Sequence[str]
    cautions: Sequence[str]


@dataclass(frozen=True)
class Report:
    """A page of HTML, which a notebook shows and `save` writes."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page.

        Parameters
        ----------
        path : path
            Its name ends in .html.
        """
        write_whole(_page_path(path), self.html.encode("utf-8", "replace"))

    def _repr_html_(self) -> str:
        # In a frame, the page's style cannot reach the notebook.
        return f'<iframe srcdoc="{escape(self.html)}" sandbox width="100%" height="640"></iframe>'


def check_options(
    path: str | os.PathLike[str] | None, persons: bool, labels: Sequence[object] | None
) -> None:
    """Before any work is done."""
    if path is not None:
        _page_path(path)
    if labels is not None and not persons:
        raise InputError("labels name persons, whom a report leaves out. Pass persons=True too.")


def render(
    title: str,
    opening: Opening,
    sections: Mapping[str, Sequence[Block]],
    *,
    individual: Sequence[Block],
    terms: Mapping[str, str],
    details: Block,
    path: str | os.PathLike[str] | None,
) -> Report:
    """The page, which is also written if there is a `path`."""
    source = resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    html = environment.from_string(source).render(
        title=str(title),
        opening=opening,
        sections={**sections, "Individual results": individual},
        individual=bool(individual),
        terms=terms,
        details=details,
        version=metadata.version("gmodel"),
    )
    page = Report(html)
    if path is not None:
        page.save(path)
    return page


def as_picture(draw: Callable[[Figure], object], size: tuple[float, float]) -> str:
    """Pixels, as a vector drawing would hold the numbers behind it. No user's style applies."""
    with style.context("default"):
        draw(figure := Figure(size, layout="constrained"))
        figure.savefig(png := io.BytesIO(), format="png", dpi=DPI, metadata={"Software": None})
    return base64.b64encode(png.getvalue()).decode()


def _page_path(path: str | os.PathLike[str]) -> Path:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write {path}: a report is a web page. End its name in .html.")
    return Path(path)
