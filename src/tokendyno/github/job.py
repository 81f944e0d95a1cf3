"""What a step is told by its runner, in the event file and in variables, and what it tells back."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import msgspec

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.masking import Masker
from tokendyno.base.secrets import workflow_credentials
from tokendyno.github.api import Api
from tokendyno.github.payloads import Event, Pull

FORK_ARCHIVE = "tokendyno-fork.tar.gz"  # In the runner's temporary folder.


@dataclass(frozen=True)
class WorkflowJob:
    root: Path  # The workspace.
    event: Event

    @property
    def pull(self) -> Pull:
        """The pull request as it was when the event happened."""
        if not self.event.pull_request:
            raise InputError("This step needs a pull request. Run it on pull_request_target.")
        return self.event.pull_request

    @property
    def default_branch(self) -> str:
        repository = self.event.repository
        # A schedule runs on the default branch, and its event may name no repository.
        return (repository and repository.default_branch) or variable("GITHUB_REF_NAME")

    @property
    def api(self) -> Api:
        url = variable("GITHUB_API_URL").rstrip("/")
        return Api(url, variable("GITHUB_REPOSITORY"), variable("GITHUB_TOKEN"))


def read_job(root: Path) -> WorkflowJob:
    for name in ("HF_TOKEN", *workflow_credentials()):
        if os.environ.get(name) == "":  # So a workflow passes a secret that is not set.
            del os.environ[name]
    path = variable("GITHUB_EVENT_PATH")
    try:
        return WorkflowJob(root, msgspec.json.decode(Path(path).read_bytes(), type=Event))
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(Problem(f"is not an event from GitHub: {error}.", path)) from None


def variable(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise InputError(
        f'{name} is not set. Run this step as the workflows from "tokendyno init --github" do.'
    )


def job_url() -> str:
    parts = ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID")
    return "{}/{}/actions/runs/{}".format(*map(variable, parts))


def set_output(name: str, value: object) -> None:
    """Answer a later job. What is no text becomes JSON."""
    with open(variable("GITHUB_OUTPUT"), "a") as outputs:
        outputs.write(f"{name}={value if isinstance(value, str) else json.dumps(value)}\n")


def forget_credentials() -> None:
    """Servers inherit this process's variables, and a runner may set these for every step."""
    for name in workflow_credentials():
        del os.environ[name]


def add_summary(text: str) -> None:
    """Show some Markdown on the page of the workflow's run."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "a", encoding="utf-8") as summary:
            print(Masker().text(text), file=summary)
