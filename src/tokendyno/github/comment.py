"""Keeps a pull request's one comment. Each step rewrites its own part, and leaves the others."""

import re
from contextlib import suppress
from typing import Literal

import msgspec

from tokendyno.base.masking import Masker
from tokendyno.github.api import Api, NotFound
from tokendyno.github.payloads import IssueComment
from tokendyno.github.remote import BOT

Part = Literal["gate", "label", "runs", "reuse", "link"]

# The parts in order, with the characters that each may take of GitHub's 65,536.
ROOM: dict[Part, int] = {"gate": 41_000, "label": 500, "runs": 19_000, "reuse": 2500, "link": 1500}

_MARK = "<!-- tokendyno -->"
_PART = re.compile(r"^<!-- tokendyno: (\w+) -->$", re.MULTILINE)
_CUT = "\n\nThe rest does not fit in a comment."


def comments_on(api: Api, number: int) -> list[IssueComment]:
    return msgspec.convert(api.listed(f"issues/{number}/comments"), list[IssueComment])


def set_part(api: Api, number: int, part: Part, text: str) -> None:
    """Give a part new text. With none, the part goes."""
    own = [comment for comment in comments_on(api, number) if _is_own(comment)]
    parts = {name: old for comment in own for name, old in _parts(comment.body).items()}
    body = _body(parts | {part: fitted(Masker().text(text), ROOM[part])})
    if not own:
        if text:
            api.call("POST", f"issues/{number}/comments", body=body)
        return
    if body != own[0].body:
        api.call("PATCH", f"issues/comments/{own[0].id}", body=body)
    for double in own[1:]:  # Two jobs each found none, and each made one.
        with suppress(NotFound):
            api.call("DELETE", f"issues/comments/{double.id}")


def fitted(text: str, room: int) -> str:
    """Text that is cut, if it must be, after a whole line."""
    return text if len(text) <= room else text[: room - len(_CUT)].rpartition("\n")[0] + _CUT


def _is_own(comment: IssueComment) -> bool:
    """Anyone can copy the mark, but no user's login can hold brackets."""
    return bool(comment.user and comment.user.login == BOT and comment.body.startswith(_MARK))


def _parts(body: str) -> dict[str, str]:
    _, *pieces = _PART.split(body.replace("\r\n", "\n"))
    return {name: text.strip("\n") for name, text in zip(pieces[::2], pieces[1::2], strict=True)}


def _body(parts: dict[str, str]) -> str:
    held = (f"<!-- tokendyno: {name} -->\n\n{parts[name]}" for name in ROOM if parts.get(name))
    return "\n\n".join([_MARK, *held])
