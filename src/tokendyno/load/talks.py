"""Understands one record of a data set: what a user says in each turn, and with which fields."""

import base64
import mimetypes
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct, ValidationError

from tokendyno.load.documents import Passage
from tokendyno.model.workload import LONGEST

FORMS = 'A record has "messages", "prompt", "conversations" or "turns", or a batch file\'s "body".'
Message = dict[str, Any]
ReadImage = Callable[[str], bytes | None]

# A record's other keys, such as an id or a category, are no part of a request.
_REQUEST_FIELDS = frozenset(
    """tools tool_choice parallel_tool_calls functions function_call response_format temperature
    top_p top_k min_p seed stop stop_token_ids frequency_penalty presence_penalty repetition_penalty
    logit_bias logprobs top_logprobs reasoning reasoning_effort verbosity thinking user prediction
    chat_template_kwargs add_generation_prompt continue_final_message ignore_eos min_tokens priority
    structured_outputs guided_json guided_regex guided_choice guided_grammar json_schema regex ebnf
    grammar mm_processor_kwargs documents suffix service_tier prompt_cache_key""".split()
)
_CAPS = ("max_completion_tokens", "max_tokens", "output_tokens", "output_length", "output_len")
_CLIENTS_OWN = {"model", "stream", "stream_options", "messages", "prompt", "n", *_CAPS}
_ROLES = {"human": "user", "observation": "user", "function_call": "assistant"}
_ROLES |= dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "model"), "assistant")
_KNOWN_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_Cap = Annotated[int, Meta(ge=0, le=LONGEST)]


class Utterance(NamedTuple):
    """What a turn adds to the messages before it."""

    messages: list[Message]
    follows_reply: bool = False  # The server's reply to the turn before goes first.
    cap: int | None = None
    wait: float | None = None  # Seconds.


class Talk(NamedTuple):
    turns: list[Utterance]
    fields: dict[str, Any]
    is_prompt: bool = False  # Bare text, which the completions endpoint can take.


class _Record(Struct):
    messages: list[Message] | None = None
    conversations: list[Message] | None = None
    conversation: list[Message] | None = None
    turns: list[str | Message] | None = None
    prompt: str | list[str | Message] | None = None
    text_input: str | None = None
    text: str | None = None
    system: str | None = None
    image: Any = None
    images: list[Any] = []
    n: int = 1
    extra_body: dict[str, Any] = {}
    think_time: Annotated[float, Meta(ge=0)] | None = None
    max_completion_tokens: _Cap | None = None
    max_tokens: _Cap | None = None
    output_tokens: _Cap | None = None
    output_length: _Cap | None = None
    output_len: _Cap | None = None


def talk_in(document: Passage, read_image: ReadImage) -> Talk | None:
    """None where nobody asks anything, as in some of ShareGPT's records. Raises ValidationError."""
    is_batch = isinstance(document.value.get("body"), dict)
    if is_batch:
        if not str(document.value.get("url") or "completions").endswith("completions"):
            raise ValidationError("Only completions and chat completions can be timed - at `$.url`")
        document = document._replace(value=document.value["body"])
    record, given = document.read_as(_Record), document.value
    if record.n != 1 or given.get("echo"):
        raise ValidationError('A reply must be one sequence, so remove "n" and "echo"')
    passed = given.keys() - _CLIENTS_OWN - {"extra_body"} if is_batch else _REQUEST_FIELDS
    fields = {key: value for key, value in given.items() if key in passed and value is not None}
    messages, is_request = _messages(record)
    images = [*filter(None, [record.image]), *record.images]
    is_prompt = not (images or record.system or "tools" in fields) and any(
        isinstance(text, str) for text in (record.prompt, record.text_input, record.text)
    )
    if images and (asking := next((each for each in messages if each["role"] == "user"), None)):
        asking["content"] = [*map(image_part, images), *_parts(asking["content"])]
    for message in messages:
        _embed_images(message, read_image)
    if record.system:
        messages.insert(0, {"role": "system", "content": record.system})
    cap = next(filter(None, (getattr(record, name) for name in _CAPS)), None)
    turns = [Utterance(messages)] if is_request else _turns(messages)
    turns = [turn._replace(cap=cap, wait=record.think_time) for turn in turns]
    is_prompt = is_prompt and not (record.messages or record.conversations or record.turns)
    return Talk(turns, fields | record.extra_body, is_prompt) if turns else None


def _messages(record: _Record) -> tuple[list[Message], bool]:
    """The messages, and whether they are one request as it was sent, and not a transcript."""
    if record.messages:
        messages = _spelled(record.messages, "messages")
        return messages, messages[-1]["role"] != "assistant"
    for name in ("conversations", "conversation"):
        if (written := getattr(record, name)) is not None:
            return _spelled(written, name), False
    for name in ("turns", "prompt", "text_input", "text"):
        if written := getattr(record, name):
            messages = []
            for each in [written] if isinstance(written, str) else written:
                said = {"role": "user", "content": each} if isinstance(each, str) else each
                reply = [{"role": "assistant", "content": ""}] * isinstance(each, str)
                messages += [said, *reply]
            return _spelled(messages, name), False
    raise ValidationError("It holds no prompt")


def _spelled(messages: list[Message], key: str) -> list[Message]:
    """As OpenAI's API takes them."""
    spelled = []
    for index, message in enumerate(messages):
        role = str(message.get("role") or message.get("from")).lower()
        content = message.get("content", message.get("value"))
        if (role := _ROLES.get(role, role)) not in _KNOWN_ROLES:
            wrong = f"A message needs a role: {', '.join(_KNOWN_ROLES)}"
        elif not (isinstance(content, str | list) or message.get("tool_calls")):
            wrong = "A message needs its content, as text or as a list of parts"
        else:
            kept = ("name", "tool_calls", "tool_call_id", "function_call", "reasoning_content")
            more = {name: message[name] for name in kept if message.get(name)}
            spelled.append({"role": role, "content": content, **more})
            continue
        raise ValidationError(f"{wrong} - at `$.{key}[{index}]`")
    return spelled


def _turns(messages: list[Message]) -> list[Utterance]:
    """A recorded reply gives way to the server's. A tool call stays, since its result names it."""
    turns: list[Utterance] = []
    pending: list[Message] = []
    follows_reply = False
    for message in [*messages, {"role": "assistant"}]:
        if message["role"] != "assistant":
            pending.append(message)
        elif pending and pending[-1]["role"] in ("user", "tool", "function"):
            turns.append(Utterance(pending, follows_reply))
            follows_reply = not (message.get("tool_calls") or message.get("function_call"))
            pending = [] if follows_reply else [message]
    return turns


def image_part(source: object) -> Message:
    if isinstance(source, dict):  # As the hub's Parquet files hold one.
        data = source.get("bytes")
        kind = "image/png" if isinstance(data, bytes) and data[1:4] == b"PNG" else "image/jpeg"
        source = _data_url(kind, data) if isinstance(data, bytes) else source.get("path")
    return {"type": "image_url", "image_url": {"url": source}}


def _parts(content: str | list[Message]) -> list[Message]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content.replace("<image>", "").strip()}]  # LLaVA's mark.


def _embed_images(message: Message, read_image: ReadImage) -> None:
    """The server can't see this machine's files."""
    for part in message["content"] if isinstance(message["content"], list) else ():
        if not (isinstance(part, dict) and part.get("type") == "image_url"):
            continue
        if not isinstance(part.get("image_url"), dict):
            part["image_url"] = {"url": part.get("image_url")}
        url = msgspec.convert(part["image_url"].get("url"), str)
        if not url.startswith(("http://", "https://", "data:")):
            kind = mimetypes.guess_type(url)[0] or ""
            if not (
                kind.startswith("image/") and (data := read_image(url.removeprefix("file://")))
            ):
                raise ValidationError("It names an image that is no picture beside the data set")
            part["image_url"]["url"] = _data_url(kind, data)


def _data_url(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
