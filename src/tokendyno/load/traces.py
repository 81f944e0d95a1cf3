"""Reads recorded traffic: Mooncake's JSON lines, and agentic conversations."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import content_hash, decode, encoding_of
from tokendyno.load.phases import Conversation, Turn, as_ranges
from tokendyno.model.workload import LONGEST

MOONCAKE_BLOCK = 512
_MOST_PROBLEMS = 20
_FORMS = (
    "A Mooncake line has timestamp, input_length, output_length and hash_ids; a conversation has "
    "block_size and requests, each with in, out and hash_ids."
)

_Length = Annotated[int, Meta(ge=1, le=LONGEST)]
_Count = Annotated[int, Meta(ge=0, le=LONGEST)]
_Time = Annotated[float, Meta(ge=0)]


class _Line(Struct):
    timestamp: _Time
    input_length: _Length
    output_length: _Count
    hash_ids: list[int]


class _Step(Struct):
    """A request, or a sub-agent with requests of its own."""

    t: _Time = 0.0
    prompt: _Length | None = msgspec.field(default=None, name="in")
    out: _Count | None = None
    hash_ids: list[int] = []
    api_time: _Time | None = None
    think_time: _Time | None = None
    agent_id: str | None = None
    requests: "list[_Step] | None" = None


class _Recorded(Struct):
    requests: Annotated[list[_Step], Meta(min_length=1)]
    id: str | int | None = None
    block_size: _Length = 64
    hash_id_scope: Literal["local", "global"] = "local"


def check_trace(name: str, data: bytes) -> None:
    """Raise InputError, with the file and the line, for every mistake in a trace file."""
    _joined(name, _file_conversations(name, io.BytesIO(data)))


def trace_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix in (".json", ".jsonl"))


def trace_sha256(path: str) -> str:
    return content_hash(file.read_bytes() for file in trace_files(Path(path)))


def read_trace(path: Path) -> tuple[Conversation, ...]:
    """What is in a trace file, or of a folder of them. Mooncake times start at 0."""
    try:
        return _joined(str(path), chain.from_iterable(map(_read_file, trace_files(path))))
    except OSError as error:
        message = f"{error.strerror}. Name a trace file, or a folder of them."
        raise InputError(Problem(message, error.filename or str(path))) from None


def _read_file(path: Path) -> Iterator[Conversation | Problem]:
    with path.open("rb") as lines:
        yield from _file_conversations(str(path), lines)


def _joined(name: str, found: Iterable[Conversation | Problem]) -> tuple[Conversation, ...]:
    conversations: list[Conversation] = []
    problems: list[Problem] = []
    for item in found:
        if isinstance(item, Conversation):
            conversations.append(item)
        elif len(problems) < _MOST_PROBLEMS:
            problems.append(item)
        else:
            raise InputError(*problems, Problem("more mistakes follow.", item.file, item.line))
    times = [conversation.at for conversation in conversations if conversation.at is not None]
    if not conversations and not problems:
        problems.append(Problem(f"the trace has no requests. {_FORMS}", name))
    if 0 < len(times) < len(conversations):
        problems.append(Problem("it mixes Mooncake lines and conversations. Keep one kind.", name))
    if problems:
        raise InputError(*problems)
    if not times:
        return tuple(conversations)
    start = min(times)
    ordered = sorted(zip(times, conversations, strict=True), key=lambda pair: pair[0])
    return tuple(replace(conversation, at=at - start) for at, conversation in ordered)


def _documents(name: str, lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each JSON document with its first line: one a line, or else the whole file."""
    rest = iter(lines)
    first = next(rest, b"")
    if encoding_of(first) != "utf-8":  # Only plain UTF-8 is read a line at a time.
        rest = iter(decode(first + b"".join(rest), name).encode().splitlines(keepends=True))
        first = next(rest, b"")
    unfinished = b'"input_length"' not in first and first.strip()[-1:] != b"}"
    if unfinished and (name.endswith(".json") or first.strip() == b"{"):
        yield 1, first + b"".join(rest)
    else:
        yield from enumerate(chain([first], rest), 1)


def _file_conversations(name: str, lines: Iterable[bytes]) -> Iterator[Conversation | Problem]:
    for line, document in _documents(name, lines):
        if not document.strip():
            continue
        place = f"{Path(name).name}:{line}"
        try:
            if b'"requests"' in document:
                yield _conversation(msgspec.json.decode(document, type=_Recorded), place)
            else:
                yield _request(msgspec.json.decode(document, type=_Line), place)
        except msgspec.ValidationError as error:
            yield Problem(f"{error}. {_FORMS}", name, line + _lines_before(document, str(error)))
        except (ValueError, RecursionError) as error:
            offset = re.search(r"byte (\d+)", str(error))
            before = document.rstrip()[: int(offset[1]) if offset else None].count(b"\n")
            yield Problem(f"{error}. Fix or remove it.", name, line + before)


def _lines_before(document: bytes, error: str) -> int:
    """How far down a document lies the value at an error's path, such as `$.requests[2].in`."""
    path = re.search(r"`\$(\S*)`$", error)
    if not path or b"\n" not in document.strip():
        return 0
    text, skip = document.decode(errors="replace"), json.JSONDecoder().raw_decode
    gap = re.compile(r"[\s,:]*")

    def past(position: int) -> int:
        return gap.match(text, position).end()  # type: ignore[union-attr]  # It always matches.

    at = past(0)
    for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", path[1]):
        at = past(at + 1)
        for _ in range(int(index or 0)):
            at = past(skip(text, at)[1])
        while key:
            found, end = skip(text, at)
            at = past(end)
            if found == key:
                break
            at = past(skip(text, at)[1])
    return text.count("\n", 0, at)


def _turn(prompt: int, output: int, hash_ids: list[int], block: int, path: str) -> Turn:
    if len(hash_ids) > -(-prompt // block):
        raise msgspec.ValidationError(
            f"{len(hash_ids)} hash ids of {block} tokens each are too many for a prompt of "
            f"{prompt} - at `{path}.hash_ids`"
        )
    # No server can be asked for no tokens, so a reply that was recorded empty gets one.
    return Turn(prompt, max(output, 1), as_ranges(hash_ids))


def _request(line: _Line, place: str) -> Conversation:
    turn = _turn(line.input_length, line.output_length, line.hash_ids, MOONCAKE_BLOCK, "$")
    named = replace(turn, name=place)
    return Conversation((named,), at=line.timestamp / 1000, block=MOONCAKE_BLOCK)


class _Agent(NamedTuple):
    """A conversation's main thread, or a sub-agent."""

    steps: list[_Step]
    name: str
    path: str  # In its JSON document.
    after: int | None = None  # Its first turn starts `lead` seconds after this turn ends.
    lead: float = 0.0


def _conversation(found: _Recorded, place: str) -> Conversation:
    turns: list[Turn] = []
    name = place if found.id is None else str(found.id)
    _add_turns(turns, _Agent(found.requests, name, "$"), found.block_size)
    if not turns:
        raise msgspec.ValidationError("The conversation has no request - at `$.requests`")
    return Conversation(
        tuple(turns), block=found.block_size, shared=found.hash_id_scope == "global"
    )


def _add_turns(turns: list[Turn], agent: _Agent, block: int) -> None:
    after, lead, number = agent.after, agent.lead, 0
    ended = agent.steps[0].t if agent.steps else 0.0
    for index, step in enumerate(agent.steps):
        path, idle = f"{agent.path}.requests[{index}]", max(0.0, step.t - ended)
        if step.requests is not None:
            name = f"{agent.name} {step.agent_id or f'sub-agent {index}'}"
            _add_turns(turns, _Agent(step.requests, name, path, after, lead + idle), block)
            continue
        if step.prompt is None or step.out is None:
            raise msgspec.ValidationError(f"A request needs `in` and `out` - at `{path}`")
        number += 1
        wait = lead + (idle if step.think_time is None else step.think_time)
        turn = _turn(step.prompt, step.out, step.hash_ids, block, path)
        name = f"{agent.name} turn {number}"
        turns.append(replace(turn, after=after, wait=wait, name=name, number=number))
        after, lead, ended = len(turns) - 1, 0.0, step.t + (step.api_time or 0.0)
