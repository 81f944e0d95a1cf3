"""`tokendyno gate`: reviews a change."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from tokendyno.base.files import decode, read_text
from tokendyno.base.git import folder_in_repository
from tokendyno.base.gittree import GitTree
from tokendyno.cli.changes import Base, Head, Pr, VllmRecipesFolder, base_or_main
from tokendyno.cli.common import Json, new_app
from tokendyno.cli.output import print_json
from tokendyno.gate.diff.change import read_change
from tokendyno.gate.review import findings as forms
from tokendyno.gate.review.pull_request import PullRequest, comments_in
from tokendyno.gate.review.runner import review

app = new_app()

Form = Literal["text", "json", "github", "markdown"]


@app.command()
def gate(
    base: Base = None,
    head: Head = None,
    pr: Pr = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="Its title.")] = None,
    body_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Its body; - for standard input.")
    ] = None,
    author: Annotated[
        str | None, typer.Option(metavar="LOGIN", help="Who wrote the body, for the sign-off.")
    ] = None,
    comments_file: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Its comments and reviews, as JSON from GitHub."),
    ] = None,
    vllm_recipes: VllmRecipesFolder = None,
    sglang_cookbook: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            envvar="TOKENDYNO_SGLANG_COOKBOOK",
            help="A copy of sgl-project/sgl-cookbook.",
        ),
    ] = None,
    base_settings: Annotated[
        bool,
        typer.Option("--base-settings", help="Take severities from the base, not from the change."),
    ] = False,
    form: Annotated[
        Form, typer.Option("--format", help="github: annotations. markdown: one comment.")
    ] = "text",
    as_json: Json = False,
) -> None:
    """Review a change, without running anything from it. The exit status is 1 on an error."""
    comments = comments_in(_read(comments_file), comments_file) if comments_file else ()
    pull = PullRequest(pr, title, _read(body_file) if body_file else None, author, comments)
    base = base_or_main(base)
    change = read_change(Path.cwd(), base, head)
    # The base's tip, since an old branch point would bring back old rules and code owners.
    settings_from = GitTree(Path.cwd(), base) if base_settings else None
    findings = review(
        change,
        pull,
        settings_from=settings_from,
        vllm_recipes=vllm_recipes,
        sglang_cookbook=sglang_cookbook,
    )
    if as_json or form == "json":
        print_json({"findings": findings})
    elif form == "github":
        print(forms.as_annotations(findings, folder_in_repository(Path.cwd())))
    else:
        print(forms.as_markdown(findings) if form == "markdown" else forms.as_text(findings))
    raise typer.Exit(int(forms.has_errors(findings)))


def _read(name: str) -> str:
    return decode(sys.stdin.buffer.read(), name) if name == "-" else read_text(Path(name))
