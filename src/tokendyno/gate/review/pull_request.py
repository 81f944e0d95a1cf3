"""What the gate is told of a pull request: its number, its text, and who said what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from tokendyno.base.errors import InputError, Problem


@dataclass(frozen=True)
class Comment:
    author: str | None
    text: str


@dataclass(frozen=True)
class PullRequest:
    """A title or body of None was not given, and is not judged."""

    number: int | None = None
    title: str | None = None
    body: str | None = None
    author: str | None = None
    comments: Sequence[Comment] = ()  # Reviews too.
    teams: Mapping[str, Sequence[str]] = field(default_factory=dict)  # "@org/team" to its logins.


class _User(msgspec.Struct):
    login: str


class _Listed(msgspec.Struct):
    body: str | None
    user: _User | None = None  # So the REST API names the author; `gh --json` says `author`.
    author: _User | None = None
    state: str | None = None


def comments_in(text: str, file: str) -> list[Comment]:
    """The comments or reviews in a JSON list from GitHub. A dismissed review says nothing."""
    try:
        listed = msgspec.json.decode(text, type=list[_Listed])
    except msgspec.DecodeError as error:
        message = f'{error}. Give a list such as [{{"user": {{"login": "..."}}, "body": "..."}}].'
        raise InputError(Problem(message, file)) from None
    return [
        Comment(user.login, each.body or "")
        for each in listed
        if (user := each.user or each.author) and each.state != "DISMISSED"
    ]
