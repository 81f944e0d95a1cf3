"""What makes every command look alike: its shared flags, its parsing and its help."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from tokendyno.cli.completion import config_keys, run_ids
from tokendyno.cli.output import note

Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Keys = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY]...", help="Config keys or globs.", autocompletion=config_keys),
]
Key = Annotated[str, typer.Argument(metavar="KEY", help="A config.", autocompletion=config_keys)]

Objectives = Annotated[
    list[str] | None,
    typer.Option(
        "--slo", metavar="METRIC=LIMIT", help="An objective, such as p99_ttft=2 (seconds)."
    ),
]
_INTERRUPTED = 130  # What a shell reports for Ctrl-C.
# Typer's note on a number's range, such as "x>=1". A value outside it is told the range anyway.
_RANGE = re.compile(r"  \[[-\d.<=]*x[-\d.<>=]+\]|; [-\d.<=]*x[-\d.<>=]+|[-\d.<=]*x[<>]=?[-\d.]+; ")


def run_argument(metavar: str, text: str) -> Any:
    return typer.Argument(metavar=metavar, help=text, autocompletion=run_ids, show_default=False)


def positive(value: float | None) -> float | None:
    """A flag's callback. Typer's own ranges let "nan" and "inf" through."""
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter("it must be a number above 0.")
    return value


def not_negative(value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise typer.BadParameter("it must be a number, and not negative.")
    return value


class ListCommand(TyperCommand):
    """A command where a flag whose metavar ends in "..." takes several values: `--conc 4 8`.

    Its help spells arguments as the docs do, without Python's types.
    """

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (p for p in self.params if p.param_type_name == "argument")
        return ["[OPTIONS]", *(p.metavar or str(p.name).upper() for p in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict[str, list[tuple[str, str]]](list, Arguments=[], Options=[])
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                is_flag = param.param_type_name == "option"
                name = record[0] if is_flag else record[0].partition(" <")[0]
                text = _RANGE.sub("", record[1])
                title = getattr(param, "rich_help_panel", None) or "Options"
                sections[title if is_flag else "Arguments"].append((name, text))
        for title, rows in sections.items():
            if rows:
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
        options.setdefault("cls", ListCommand)
        return super().command(*args, **options)


def new_app() -> typer.Typer:
    return _App(add_completion=False, rich_markup_mode=None)


@contextmanager
def resumable(*, forced: bool = False) -> Iterator[None]:
    """Around a sweep: tell the user that Ctrl-C lost nothing."""
    try:
        yield
    except KeyboardInterrupt:
        way_on = (
            "Leave out --force to go on from there."
            if forced
            else "The same command goes on from there."
        )
        note(f"Interrupted. What was finished is kept. {way_on}")
        raise typer.Exit(_INTERRUPTED) from None
