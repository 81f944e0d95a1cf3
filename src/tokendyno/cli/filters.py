"""The matrix filters as flags, declared once for every command that takes them."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

Command = Callable[..., None]

_Names = list[str] | None
_Number = int | None

# Each field of `catalog.filters.Filters`: its type, its default, its value's name and its help.
_FLAGS: dict[str, tuple[Any, Any, str | None, str]] = {
    "model_prefix": (_Names, None, "TEXT...", "Keep configs whose key starts with one of these."),
    "precision": (_Names, None, "NAME...", "Keep configs of these precisions."),
    "framework": (_Names, None, "NAME...", "Keep configs of these frameworks."),
    "runner_type": (_Names, None, "LABEL...", "Keep configs with these runner labels."),
    "runner_node_filter": (str | None, None, "TEXT", "Keep nodes whose name holds this text."),
    "scenario_type": (_Names, None, "NAME...", "Keep fixed-seq-len, agentic-coding or both."),
    "seq_lens": (_Names, None, "NAME...", "Keep these lengths, such as 8k1k or 512/128."),
    "single_node": (bool, False, None, "Keep single-node configs."),
    "multi_node": (bool, False, None, "Keep multi-node configs."),
    "conc": (list[int] | None, None, "N...", "Keep these concurrencies, where an arm has them."),
    "step_size": (int, 2, "N", "Multiply by this to step through a range of concurrencies."),
    "min_conc": (_Number, None, "N", "The lowest concurrency."),
    "max_conc": (_Number, None, "N", "The highest concurrency."),
    "max_tp": (_Number, None, "N", "Drop single-node fixed-length arms with a larger tp."),
    "max_ep": (_Number, None, "N", "Lower the ep of single-node fixed-length arms to this."),
    "no_evals": (bool, False, None, "Leave out the checks of accuracy."),
    "evals_only": (bool, False, None, "Keep only what is marked for a check of accuracy."),
    "all_evals": (bool, False, None, "Like --evals-only, with every 8k1k and agentic row marked."),
}


def with_filters(command: Command) -> Command:
    """Give a command the filter flags, in place of its parameter `filters`."""

    @functools.wraps(command)
    def call(**arguments: Any) -> None:
        from tokendyno.catalog.filters import Filters

        flags = {name: arguments.pop(name) for name in _FLAGS}
        given: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in flags.items()
            if value is not None
        }
        command(filters=Filters(**given), **arguments)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "filters"]
    parameters = own + [_parameter(name, *about) for name, about in _FLAGS.items()]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def _parameter(
    name: str, kind: Any, default: Any, value: str | None, text: str
) -> inspect.Parameter:
    flag = f"--{name.replace('_', '-')}"
    option = typer.Option(flag, metavar=value, help=text, rich_help_panel="Filters")
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )
