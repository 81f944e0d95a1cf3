"""Makes the conversations of a trace or a data set ready to send, once for all that share them."""

import threading
from array import array
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec import ValidationError, json
from msgspec.structs import replace

from tokendyno.base.errors import Failure, InputError, Problem
from tokendyno.base.files import stamp_of
from tokendyno.base.tree import DiskTree
from tokendyno.load.datasets import dataset_sha256, local_file, talks_of
from tokendyno.load.documents import sound
from tokendyno.load.phases import Conversation, Turn
from tokendyno.load.spec import Load
from tokendyno.load.spool import Spool, Spooled
from tokendyno.load.traces import TraceEntry, read_trace, trace_files
from tokendyno.load.wording import wording_of

_lock = threading.Lock()


class Replayed(NamedTuple):
    conversations: Sequence[Conversation]
    spool: Spool | None  # Of real text.
    has_random: bool


def recorded_for(load: Load) -> Replayed:
    """With `requests`, a data set has at most so many."""
    path = local_file(load.data or "")
    stamps = (
        dataset_sha256(load.dataset)
        if load.dataset
        else tuple(map(stamp_of, trace_files(Path(path))))
    )
    alike = replace(load, warmup=0, conc=None, salt=None, engine=None, stall_timeout_seconds=1.0)
    alike = replace(alike, requests=None) if load.trace else alike
    with _lock:
        try:
            return _recorded(path, json.encode(alike), stamps)
        except OSError as error:
            message = f"{path} cannot be made ready: {error.strerror}. It needs as much room again"
            raise Failure(f"{message} among temporary files; TMPDIR says where.") from None


def is_private(load: Load) -> bool:
    """Whether it sends a user's own text, which nothing may then keep."""
    return bool(not (load.keep_text or load.detailed) and holds_text(load))


def holds_text(load: Load) -> bool:
    return bool(load.dataset or (load.trace and recorded_for(load).spool))


@lru_cache(maxsize=1)
def _recorded(path: str, encoded: bytes, _stamps: object) -> Replayed:
    load, spool = json.decode(encoded, type=Load), Spool()
    if load.dataset:
        places = array("q", sound(_spooled(path, load, spool)))
        spool.flush()
        return Replayed(Spooled(spool, places), spool, False)
    entries = read_trace(Path(path), load.trace_block_size)
    conversations = [_replayed(entry, load, spool) for entry in entries]
    spool.flush()
    texts = sum(bool(entry.talk) for entry in entries)
    return Replayed(conversations, spool if texts else None, texts < len(entries))


def _spooled(path: str, load: Load, spool: Spool) -> Iterator[int | Problem]:
    talks = talks_of(DiskTree(Path()), path, load.requests)
    for count, (document, talk) in enumerate(talks):
        try:
            wording = wording_of(talk, load)
        except ValidationError as error:
            yield document.problem(error, "Fix or remove it.")
            continue
        if load.requests and count >= load.requests:
            continue
        turns = tuple(
            Turn(
                prompt_tokens=0,
                output_tokens=said.cap or load.osl,
                after=index - 1 if index else None,
                wait=(load.think_time if said.wait is None else said.wait) if index else 0.0,
                name=document.place + f" turn {index + 1}" * (len(talk.turns) > 1),
                number=index + 1,
            )
            for index, said in enumerate(talk.turns)
        )
        yield spool.add(Conversation(turns, wording=spool.add(wording)))


def _replayed(entry: TraceEntry, load: Load, spool: Spool) -> Conversation:
    conversation, speed = entry.conversation, load.trace_speed
    turns = tuple(
        replace(turn, wait=turn.wait / speed, output_tokens=turn.output_tokens or load.osl)
        for turn in conversation.turns
    )
    try:
        wording = spool.add(wording_of(entry.talk, load)) if entry.talk else None
    except ValidationError as error:
        raise InputError(f"{turns[0].name}: {error}. Fix or remove it.") from None
    at = conversation.at and conversation.at / speed
    return replace(conversation, turns=turns, at=at, wording=wording)
