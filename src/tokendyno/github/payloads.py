"""The fields that the steps read in GitHub's events and replies."""

from typing import Annotated

from msgspec import Meta, Struct

Commit = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40,64}\Z")]  # It becomes an argument of git.


class User(Struct, frozen=True):
    login: str


class Label(Struct, frozen=True):
    name: str


class Repository(Struct, frozen=True):
    full_name: str
    default_branch: str | None = None


class Branch(Struct, frozen=True):
    ref: str
    sha: Commit
    repo: Repository | None = None  # A deleted fork has none.


class Pull(Struct, frozen=True):
    number: int
    state: str
    title: str
    html_url: str
    base: Branch
    head: Branch
    body: str | None = None
    user: User | None = None
    labels: tuple[Label, ...] = ()
    merged: bool | None = None
    merge_commit_sha: Commit | None = None

    @property
    def is_from_fork(self) -> bool:
        return self.head.repo != self.base.repo


class IssueComment(Struct, frozen=True):
    """A comment on a pull request."""

    id: int
    body: str = ""
    user: User | None = None


class Issue(Struct, frozen=True):
    number: int
    pull_request: dict[str, object] | None = None  # Set where it is one.


class Event(Struct, frozen=True):
    action: str | None = None
    sender: User | None = None
    repository: Repository | None = None
    pull_request: Pull | None = None
    issue: Issue | None = None
    label: Label | None = None
    comment: IssueComment | None = None
