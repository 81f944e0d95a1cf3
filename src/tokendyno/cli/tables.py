"""The one look of every table: its figures, and how it fits a narrow terminal."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tokendyno.base.words import figure_text
from tokendyno.cli.output import console, printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.table import Table

_ANY_WIDTH = 10_000


class _Column(NamedTuple):
    title: str
    texts: list[str]
    is_numeric: bool


def cell(value: object) -> str:
    """A value's text. A missing one is a dash."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return figure_text(value)
    return printable(str(value))


def print_table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. If it is too wide, what all of its rows share is said once, above it."""
    values = list(zip(*rows, strict=True)) or [()] * len(titles)
    columns = [
        _Column(title, list(map(cell, own)), any(type(value) in (int, float) for value in own))
        for title, own in zip(titles, values, strict=True)
    ]
    table = _table(columns)
    shared = [column for column in columns if _is_shared(column)]
    if 0 < len(shared) < len(columns) and _width(table) > console().width:
        print_lines("; ".join(f"{column.title}: {column.texts[0]}" for column in shared))
        table = _table([column for column in columns if column not in shared])
    print_lines(table)


def print_lines(laid_out: "RenderableType") -> None:
    """Print what Rich lays out, with no spaces at the ends of lines and no column cut off."""
    with console().capture() as capture:
        console().print(laid_out, crop=False)
    print(*(line.rstrip() for line in capture.get().splitlines()), sep="\n")


def _is_shared(column: _Column) -> bool:
    return not column.is_numeric and len(set(column.texts)) == 1


def _width(table: "Table") -> int:
    return console().measure(table, options=console().options.update_width(_ANY_WIDTH)).maximum


def _table(columns: Sequence[_Column]) -> "Table":
    from rich import box
    from rich.padding import Padding
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    cells: list[Sequence[RenderableType]] = []
    for title, texts, is_numeric in columns:
        gaps = _gaps(texts) if is_numeric else [0] * len(texts)
        padded = zip(texts, gaps, strict=True)
        cells.append([Padding(text, (0, gap, 0, 0)) if gap else text for text, gap in padded])
        # No word is split: a figure on two lines reads as two figures, and an id can't be copied.
        lines = zip((title, *texts), (0, *gaps), strict=True)
        width = max((len(word) + gap for text, gap in lines for word in text.split()), default=0)
        table.add_column(title, justify="right" if is_numeric else "left", min_width=width)
    for row in zip(*cells, strict=True):
        table.add_row(*row)
    return table


def _gaps(figures: Sequence[str]) -> list[int]:
    """The spaces after each figure that put all their points under one another."""
    decimals = [len(text) - text.find(".") if "." in text else 0 for text in figures]
    most = max(decimals)
    return [most - own for own in decimals]
