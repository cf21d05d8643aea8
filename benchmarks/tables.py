"""Markdown tables, ready to paste into the docs."""

from collections.abc import Iterable, Sequence


def markdown_row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def markdown(header: Sequence[str], rows: Iterable[Iterable[object]] = ()) -> str:
    return "\n".join([markdown_row(header), "|" + "---|" * len(header), *map(markdown_row, rows)])
