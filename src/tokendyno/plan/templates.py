"""Fills in a recipe's templates, in Jinja's sandbox."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError, Undefined
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tokendyno.base.errors import did_you_mean
from tokendyno.model.slots import slot

_ONE_EXPRESSION = re.compile(r"\{\{((?:(?!\{\{|\}\}).)*)\}\}", re.DOTALL)
_UNDEFINED_NAME = re.compile(r"'(\w+)' is undefined")
_MOST_REPEATS = 1_000_000
_MOST_POWER_BITS = 4096


class TemplateMistake(Exception):
    """A template that does not resolve. The caller knows its place."""


class Slot:
    """A value that is known only when the launch starts: it can be printed, and nothing else."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __str__(self) -> str:
        return slot(self._name)

    def _refuse(self, *_: object) -> NoReturn:
        raise TemplateError(
            f"{self._name} is chosen when the server starts, so a template cannot compute with it. "
            "For one more free port, write {{ ports.NAME }}"
        )

    __int__ = __float__ = __add__ = __radd__ = __sub__ = __mul__ = __lt__ = __gt__ = _refuse
    __eq__ = _refuse  # A condition on it would be false without a word.
    __hash__ = object.__hash__


class Ports:
    """Free ports, one for each name that a template makes up."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix

    def __getitem__(self, name: str) -> Slot:
        return Slot(f"{self._prefix}port:{name}")


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(left, int) and isinstance(right, int):
            too_large = left.bit_length() * right > _MOST_POWER_BITS
        else:
            pairs = ((left, right), (right, left))
            too_large = any(
                isinstance(items, str | list | tuple) and len(items) * times > _MOST_REPEATS
                for items, times in pairs
                if isinstance(times, int)
            )
        if too_large:
            raise SecurityError("its result would be too large")
        return super().call_binop(context, operator, left, right)


def _printed(value: object) -> object:
    """Booleans are printed as YAML, JSON and shells spell them."""
    if value is None:
        raise TemplateError("it prints a value that this point does not have. Put it under a when")
    return str(value).lower() if isinstance(value, bool) else value


_JINJA = _Sandbox(undefined=StrictUndefined, finalize=_printed, keep_trailing_newline=True)
# Shell text such as ${#list} must not open a comment.
_JINJA.comment_start_string = "{#-"
_JINJA.globals = {"max": max, "min": min, "zip": zip, "range": _JINJA.globals["range"]}


@lru_cache(maxsize=4096)
def _expression(source: str) -> Callable[..., Any]:
    return _JINJA.compile_expression(source, undefined_to_none=False)


@lru_cache(maxsize=4096)
def _template(source: str) -> Callable[..., Any]:
    whole = _ONE_EXPRESSION.fullmatch(source)
    return _expression(whole[1].strip("-")) if whole else _JINJA.from_string(source).render


def _plain(value: Any) -> Any:
    if isinstance(value, Slot | Undefined):
        return str(value)  # An undefined value raises here.
    if isinstance(value, dict):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | range | Iterator):
        return [_plain(inner) for inner in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)  # `conc / 2` is meant as a count.
    if value is None or isinstance(value, str | int | float):
        return value
    raise TemplateError("it gives no text, number, list or mapping")


def _run(compiled: Callable[[str], Any], source: str, names: Mapping[str, Any]) -> Any:
    try:
        return _plain(compiled(source)(names))
    except TemplateSyntaxError as error:
        cause = f"{str(error.message).rstrip('.')}. Check its brackets and quotes."
    except (TemplateError, ArithmeticError, TypeError, ValueError, RecursionError) as error:
        cause = f"{str(error).rstrip('.')}."
        if unknown := _UNDEFINED_NAME.match(cause):
            dashed = re.search(rf"\b{unknown[1]}(-\w+)+", source)  # As the catalog spells it.
            name = dashed[0].replace("-", "_") if dashed else unknown[1]
            cause += did_you_mean(name, names) or f" It may use: {', '.join(sorted(names))}."
    shown = source if len(source) <= 60 and "\n" not in source else source[:40].split("\n")[0] + "…"
    raise TemplateMistake(f'the template "{shown}" does not resolve: {cause}')


def evaluate(expression: str, names: Mapping[str, Any]) -> Any:
    """The value of an expression, with or without its braces."""
    return _run(_template if "{{" in expression else _expression, expression.strip(), names)


def render(value: Any, names: Mapping[str, Any]) -> Any:
    """Fill in every string of a value. A string that is one expression keeps that one's type."""
    if isinstance(value, dict):
        return {str(key): render(inner, names) for key, inner in value.items()}
    if isinstance(value, list):
        return [render(inner, names) for inner in value]
    if isinstance(value, str) and ("{{" in value or "{%" in value):
        return _run(_template, value, names)
    return value
