"""What makes every command look alike: its flags, its tables and its JSON."""

import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from tokendyno.cli.completion import config_keys

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Keys = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY]...", help="Config keys or globs.", autocompletion=config_keys),
]

_INTERRUPTED = 130  # What a shell reports for Ctrl-C.
_ID = re.compile(r"i?[0-9a-f]{12,20}")
# Typer's note on a number's range, such as "x>=1". A value outside it is told the range anyway.
_RANGE = re.compile(r"  \[[-\d.<=]*x[-\d.<>=]+\]|; [-\d.<=]*x[-\d.<>=]+|[-\d.<=]*x[<>]=?[-\d.]+; ")


def positive(value: float | None) -> float | None:
    """A flag's callback. Typer's own ranges let "nan" and "inf" through."""
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("it must be a number above 0.")
    return value


def not_negative(value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise typer.BadParameter("it must be a number, and not negative.")
    return value


class Command(TyperCommand):
    """A command where a flag whose metavar ends in "..." takes several values: `--conc 4 8`.

    Its help spells arguments as the docs do, without Python's types.
    """

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (p for p in self.params if p.param_type_name == "argument")
        return ["[OPTIONS]", *(p.metavar or str(p.name).upper() for p in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                is_flag = param.param_type_name == "option"
                name = record[0] if is_flag else record[0].partition(" <")[0]
                text = _RANGE.sub("", record[1])
                sections.setdefault("Options" if is_flag else "Arguments", []).append((name, text))
        for title, rows in sorted(sections.items()):
            with formatter.section(title):
                formatter.write_dl(rows)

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


class _App(typer.Typer):
    def command(self, *args: Any, **options: Any) -> Any:
        options.setdefault("cls", Command)
        return super().command(*args, **options)


def new_app() -> typer.Typer:
    return _App(add_completion=False, rich_markup_mode=None)


@contextmanager
def resumable() -> Iterator[None]:
    """Around a sweep: tell the user that Ctrl-C lost nothing."""
    try:
        yield
    except KeyboardInterrupt:
        note("Interrupted. What was finished is kept, and the same command goes on from there.")
        raise typer.Exit(_INTERRUPTED) from None


@cache
def console(*, stderr: bool = False) -> "Console":
    """Colour only on a terminal and without NO_COLOR. Text is never read as markup."""
    from rich.console import Console

    on_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    styled = on_terminal and not os.environ.get("NO_COLOR")  # Rich alone would keep bold.
    return Console(
        stderr=stderr,
        markup=False,
        highlight=False,
        emoji=False,
        color_system="auto" if styled else None,
        width=None if on_terminal else 10_000,  # A pipe gets whole lines.
    )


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
        numbers = [cell(row[index]) for row in rows if type(row[index]) in (int, float)]
        if numbers:  # A figure that is folded over two lines reads as two figures.
            words = [*numbers, *name.split()]
            table.add_column(name, justify="right", min_width=max(map(len, words)))
        else:  # And a folded id can't be copied.
            ids = all(_ID.fullmatch(cell(row[index])) for row in rows)
            table.add_column(name, overflow="fold", no_wrap=ids)
    for row in rows:
        table.add_row(*map(cell, row))
    print_lines(table)


def print_lines(table: "Table") -> None:
    """Print what Rich lays out, with no spaces at the ends of lines and no column cut off."""
    with console().capture() as capture:
        console().print(table, crop=False)
    print(*(line.rstrip() for line in capture.get().splitlines()), sep="\n")
