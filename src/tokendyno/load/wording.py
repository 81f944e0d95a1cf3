"""Writes the bodies of requests: the fields that all have, and a talk's turns as bytes."""

from typing import Any

from msgspec import ValidationError, json

from tokendyno.load.spec import Load, wants_whole_output
from tokendyno.load.spool import Wording
from tokendyno.load.talks import Message, Talk

_MARK = "\0tokendyno-mark"


def request_fields(load: Load, own: dict[str, Any]) -> dict[str, Any]:
    """All but the prompt and the cap. A null in `extra_body` leaves a field out."""
    fields = {"model": load.model, "temperature": 0, "stream": True}
    fields |= {"stream_options": {"include_usage": True}}
    fields |= {"ignore_eos": True} if wants_whole_output(load) else {}
    merged = fields | own | load.extra_body
    if not merged.get("ignore_eos"):  # A hosted API refuses the field even where it is false.
        merged["ignore_eos"] = None
    return {name: value for name, value in merged.items() if value is not None}


def cap_field(load: Load) -> str:
    return "max_completion_tokens" if load.max_completion_tokens else "max_tokens"


def wording_of(talk: Talk, load: Load) -> Wording:
    """Raises ValidationError."""
    chat = not talk.is_prompt or load.is_chat or load.chat_template
    first, *others = talk.turns[0].messages
    start = (
        {"messages": [_marked(first), *others]} if chat else {"prompt": _MARK + first["content"]}
    )
    try:
        body = json.encode(request_fields(load, talk.fields) | start)
        later = [(t.follows_reply, b"," + json.encode(t.messages)[1:-1]) for t in talk.turns[1:]]
    except (UnicodeError, TypeError):
        raise ValidationError("It holds half a character, or a value that JSON lacks") from None
    opening, _, rest = body.partition(json.encode(_MARK)[1:-1])
    closing = f'{"]" * chat},"{cap_field(load)}":'.encode()
    return Wording(chat, opening, ((False, rest[: -2 if chat else -1]), *later), closing)


def _marked(message: Message) -> Message:
    content = message["content"]
    if isinstance(content, list):
        return message | {"content": [{"type": "text", "text": _MARK}, *content]}
    return message | {"content": _MARK + (content or "")}
