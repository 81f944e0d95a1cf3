"""What makes every command look alike: its flags, its tables and its JSON."""

import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

if TYPE_CHECKING:
    from rich.console import Console

Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Keys = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY]...", help="Config keys or globs.", show_default=False),
]


def new_app() -> typer.Typer:
    return typer.Typer(add_completion=False, rich_markup_mode=None)


class ListCommand(TyperCommand):
    """A command where a flag whose metavar ends in "..." takes several values: `--conc 4 8`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        lists = {o: p for p in self.params if (p.metavar or "").endswith("...") for o in p.opts}
        spread: list[str] = []
        flag = None
        for arg in args:
            if arg.startswith("-"):
                flag = arg if arg in lists else None
            elif flag and spread[-1] != flag:
                # A word after numbers is a config's key.
                flag = flag if lists[flag].metavar != "N..." or arg.isdigit() else None
                spread += [flag] if flag else []
            spread.append(arg)
        return super().parse_args(ctx, spread)


@cache
def console(*, stderr: bool = False) -> "Console":
    """Colour only on a terminal and without NO_COLOR. Text is never read as markup."""
    from rich.console import Console

    on_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if on_terminal else 10_000  # A pipe gets whole lines.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def note(message: str) -> None:
    """Tell the user something that is not the command's result."""
    print(message, file=sys.stderr)


def print_json(value: object) -> None:
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def cell(value: object) -> str:
    """A table's text for a value. A figure that does not exist is a dash."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table, with columns of numbers aligned to the right."""
    from rich import box
    from rich.table import Table

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(columns):
        numbers = any(type(row[index]) in (int, float) for row in rows)
        table.add_column(name, justify="right" if numbers else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    console().print(table)
