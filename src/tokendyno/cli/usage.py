"""Words the parser's errors as tokendyno words its own: the place, the cause and a fix."""

import re
from typing import Any

import typer

from tokendyno.base.errors import did_you_mean

# Typer passes pydantic's messages on, with their openings and their asides.
_OPENING = re.compile(r"^(?:Value error, |(?P<subject>Input|Value) )")
_ASIDE = re.compile(r", (?:unable to parse|invalid|input is too short).*|\.$")


def usage_mistake(error: Any) -> str:
    """One line for an error that Typer raised while it read the command line."""
    ctx = getattr(error, "ctx", None)
    if "\n" in error.message:  # A command that was given nothing answers with its help.
        return str(error.message)
    told = _cause(error).replace("'", '"')
    if told.endswith("?") or ctx is None:
        return told
    return f'{told.removesuffix(".")}. See "{ctx.command_path} --help".'


def _cause(error: Any) -> str:
    if isinstance(error, typer.BadParameter) and error.param:
        param: Any = error.param
        is_flag = param.param_type_name == "option"
        name = param.opts[0] if is_flag else param.metavar.strip("[].")
        if not error.message:
            return f"{name} is missing"
        cause = _OPENING.sub(lambda found: "it " if found["subject"] else "", error.message)
        return f"{name}: {_ASIDE.sub('', cause)}"
    if hasattr(error, "possibilities"):
        flag = error.option_name
        return f"{flag}: there is no such flag.{did_you_mean(flag, error.possibilities or ())}"
    return str(error.format_message())
