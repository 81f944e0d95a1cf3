"""The flags that the commands of the pull request loop share."""

from pathlib import Path
from typing import Annotated

import typer

from tokendyno.base.errors import InputError
from tokendyno.gate.diff.refs import default_base

Base = Annotated[
    str | None,
    typer.Option(
        "--base",
        metavar="REF",
        help="Compare from the merge base with REF.  [default: the main branch]",
    ),
]
Head = Annotated[
    str | None,
    typer.Option("--head", metavar="REF", help="The change's revision.  [default: working tree]"),
]
Pr = Annotated[
    int | None, typer.Option("--pr", metavar="N", min=1, help="The pull request's number.")
]
Remarks = Annotated[
    list[str] | None,
    typer.Option("--description", "-m", metavar="TEXT", help="A line of your own for the entry."),
]


def base_or_main(base: str | None) -> str:
    if found := base if base is not None else default_base(Path.cwd()):
        return found
    raise InputError('This compares revisions, and there are none. Run "git init", and commit.')


VllmRecipesFolder = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", envvar="TOKENDYNO_VLLM_RECIPES", help="A copy of vllm-project/recipes."
    ),
]
