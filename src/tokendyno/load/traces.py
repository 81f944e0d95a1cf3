"""Reads recorded traffic: Mooncake's lines, Azure's table, and agentic conversations."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import content_hash
from tokendyno.load.documents import Passage, documents, sound
from tokendyno.load.phases import Conversation, Turn, as_ranges
from tokendyno.load.talks import Talk, talk_in
from tokendyno.model.workload import LONGEST, MOONCAKE_BLOCK

_FORMS = (
    "A line has input_length or text_input, and may have timestamp, output_length and hash_ids; a "
    "conversation has requests, each with in and out."
)
# The columns of Azure's traces, and of BurstGPT's.
_COLUMNS = {
    "contexttokens": "input_length",
    "context_tokens": "input_length",
    "request_tokens": "input_length",
    "generatedtokens": "output_length",
    "generated_tokens": "output_length",
    "response_tokens": "output_length",
}
_SESSION_BLOCK = 16

_Length = Annotated[int, Meta(ge=1, le=LONGEST)]
_Count = Annotated[int, Meta(ge=0, le=LONGEST)]
_Time = Annotated[float, Meta(ge=0)]


class _Line(Struct):
    timestamp: _Time | None = None
    input_length: _Length | None = None
    text_input: str | None = None
    messages: list[Any] | None = None
    output_length: _Count | None = None
    hash_ids: list[int] = []
    block_size: _Length | None = None
    session_id: str | int | None = None
    delay: _Time | None = None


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


class TraceEntry(NamedTuple):
    """A conversation, with its text if the trace holds that. A turn of no output takes `osl`."""

    conversation: Conversation
    talk: Talk | None = None


def check_trace(name: str, data: bytes, block: int = MOONCAKE_BLOCK) -> None:
    """Raise InputError, with the file and the line, for every mistake in a trace file."""
    _joined(name, _entries(name, io.BytesIO(data), block))


def trace_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix in (".json", ".jsonl"))


def trace_sha256(path: str) -> str:
    return content_hash(file.read_bytes() for file in trace_files(Path(path)))


def read_trace(path: Path, block: int = MOONCAKE_BLOCK) -> list[TraceEntry]:
    """What is in a trace file, or in a folder of them. Times start at 0."""

    def entries() -> Iterator[TraceEntry | Problem]:
        for file in trace_files(path):
            with file.open("rb") as stream:
                yield from _entries(str(file), stream, block)

    try:
        return _joined(str(path), entries())
    except OSError as error:
        message = f"{error.strerror}. Name a trace file, or a folder of them."
        raise InputError(Problem(message, error.filename or str(path))) from None


def _joined(name: str, found: Iterable[TraceEntry | Problem]) -> list[TraceEntry]:
    entries = list(sound(found))
    times = [entry.conversation.at for entry in entries if entry.conversation.at is not None]
    if not entries:
        raise InputError(Problem(f"the trace has no requests. {_FORMS}", name))
    if not times:
        return entries
    if len(times) < len(entries):
        untimed = next(each for each, _ in entries if each.at is None).turns[0].name
        raise InputError(Problem(f"{untimed} has no timestamp, as others have. Add it.", name))
    start = min(times)
    ordered = sorted(zip(times, entries, strict=True), key=lambda pair: pair[0])
    return [TraceEntry(replace(each, at=at - start), talk) for at, (each, talk) in ordered]


def _entries(name: str, stream: IO[bytes], block: int) -> Iterator[TraceEntry | Problem]:
    sessions: dict[object, TraceEntry] = {}
    for number, document in enumerate(documents(name, stream)):
        if isinstance(document, Problem):
            yield document
            continue
        try:
            if "requests" in document.value:
                recorded = document.read_as(_Recorded)
                sessions[number,] = TraceEntry(_conversation(recorded, document.place))
                continue
            document = _in_mooncakes_names(document)
            line = document.read_as(_Line)
            key = (number,) if line.session_id is None else line.session_id
            entry = _request(line, document, line.block_size or block)
            sessions[key] = _continued(sessions[key], entry, line) if key in sessions else entry
        except msgspec.ValidationError as error:
            yield document.problem(error, _FORMS)
            if not number and name.lower().endswith(".csv"):
                return  # Its columns are wrong, which each row would only say again.
    yield from sessions.values()


def _in_mooncakes_names(document: Passage) -> Passage:
    row = {_COLUMNS.get(key.lower(), key.lower()): value for key, value in document.value.items()}
    stamp = row.get("timestamp")
    if isinstance(stamp, str) and ":" in stamp:
        with suppress(ValueError):  # The check of its type names it.
            moment = datetime.fromisoformat(stamp.strip())
            row["timestamp"] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000
    elif "request_tokens" in document.value:  # BurstGPT counts in seconds.
        row["timestamp"] = msgspec.convert(stamp, float, strict=False) * 1000
    return document._replace(value=row)


def _turn(prompt: int, output: int, hash_ids: list[int], block: int, path: str) -> Turn:
    if len(hash_ids) > -(-prompt // block):
        raise msgspec.ValidationError(
            f"{len(hash_ids)} hash ids of {block} tokens each are too many for a prompt of "
            f"{prompt}, so give the trace's own block size - at `{path}.hash_ids`"
        )
    # No server can be asked for no tokens, so a reply that was recorded empty gets one.
    return Turn(prompt, max(output, 1), as_ranges(hash_ids))


def _request(line: _Line, document: Passage, block: int) -> TraceEntry:
    talk = None
    if line.text_input or line.messages:
        talk, turn = talk_in(document, lambda _: None), Turn(0, max(line.output_length or 0, 1))
    if not talk or len(talk.turns) > 1:
        if not line.input_length:
            raise msgspec.ValidationError("It has no input_length, and no text to send")
        talk, turn = (
            None,
            _turn(line.input_length, line.output_length or 0, line.hash_ids, block, "$"),
        )
    turn = replace(turn, name=document.place, number=None if line.session_id is None else 1)
    if line.output_length is None:
        turn = replace(turn, output_tokens=0)
    at = None if line.timestamp is None else line.timestamp / 1000
    return TraceEntry(Conversation((turn,), at=at, block=block), talk)


def _continued(session: TraceEntry, further: TraceEntry, line: _Line) -> TraceEntry:
    """A later line of a session holds only what is new, unless hash ids describe its prompt."""
    (conversation, talk), turn = session, further.conversation.turns[0]
    if bool(talk) != bool(further.talk):
        raise msgspec.ValidationError("A session cannot mix text and lengths")
    turns = conversation.turns
    turn = replace(turn, after=len(turns) - 1, wait=(line.delay or 0) / 1000, number=len(turns) + 1)
    if talk and further.talk:
        said = further.talk.turns[0]._replace(follows_reply=True)
        talk = talk._replace(turns=[*talk.turns, said], is_prompt=False)
    elif not (turn.id_ranges or (turns[0].id_ranges and conversation.shared)):
        before = turns[-1].prompt_tokens + turns[-1].output_tokens
        turn = replace(turn, prompt_tokens=before + turn.prompt_tokens)
        turns, turn = (*turns[:-1], _all_shared(turns[-1])), _all_shared(turn)
        conversation = replace(conversation, block=_SESSION_BLOCK, shared=False)
    return TraceEntry(replace(conversation, turns=(*turns, turn)), talk)


def _all_shared(turn: Turn) -> Turn:
    return replace(turn, id_ranges=((0, -(-turn.prompt_tokens // _SESSION_BLOCK)),))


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
