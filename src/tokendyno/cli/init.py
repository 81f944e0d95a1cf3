"""`tokendyno init`: a small workspace that runs as it is."""

from pathlib import Path
from typing import Annotated

import typer

from tokendyno.base.errors import InputError
from tokendyno.cli.common import new_app
from tokendyno.cli.output import note
from tokendyno.starter.write import write_starter

app = new_app()

_ON_GITHUB = """On GitHub:
  Set the variable TOKENDYNO_STORE to the place for results, such as s3://BUCKET/PREFIX.
  Set the variable TOKENDYNO_RUNNER to the label of the runner that measures.
  If forks will be swept, set TOKENDYNO_FORK_RUNNER to runners that are thrown away after a job.
  If tokendyno's source is private, set the secret TOKENDYNO_SOURCE_TOKEN.
  Let Actions create pull requests, under Settings > Actions > General.
  Make the label "sweep".
  In a public repository, allow pull_request_target under Settings > Actions > Policies,
  and allow public repositories in each runner group. Otherwise its jobs wait without a word."""


@app.command()
def init(
    github: Annotated[
        bool, typer.Option("--github", help="Also write workflows for GitHub Actions.")
    ] = False,
    source: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where they get tokendyno: git+https://HOST/REPO@COMMIT."),
    ] = None,
) -> None:
    """Write a small workspace that runs as it is, with JSON Schemas for editors.

    Your own files are never replaced. The schemas are brought up to date.
    """
    if source is not None and not github:
        raise InputError("--source is for the workflows. Add --github.")
    workflows = _write_workflows(source) if github else []
    written = [*write_starter(Path.cwd()), *workflows]
    for path in written:
        print(f"Wrote {path}")
    if not written:
        print("The workspace is already set up.")
    print('Next: "tokendyno plan", "tokendyno run" and "tokendyno report".')
    if workflows:
        print(_ON_GITHUB)


def _write_workflows(source: str | None) -> list[str]:
    from tokendyno.github.source import checked_source, own_source
    from tokendyno.github.workflows import write_workflows

    source = own_source() if source is None else checked_source(source)
    written = write_workflows(Path.cwd(), source)
    for path in written.differing:
        note(f"Kept {path} as it is. To have it written anew, remove it first.")
    if written.new and source:
        note(f"The workflows install tokendyno from {source}")
    elif written.new:
        note(
            "warning: this copy of tokendyno came from no place that a runner can reach. Set the "
            "repository variable TOKENDYNO_SOURCE to git+https://HOST/OWNER/tokendyno@COMMIT."
        )
    return written.new
