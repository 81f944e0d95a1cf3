"""What a worker tells of its job: a journal that it appends to, and that anyone may follow."""

import os
import time
from pathlib import Path

import msgspec
from msgspec import Struct, field

from tokendyno.base.masking import Masker
from tokendyno.model.records import Resolved


class _Event(Struct, frozen=True, kw_only=True, tag=True):
    at: float = field(default_factory=time.time)


class Booting(_Event, frozen=True):
    fingerprint: str  # Of the first point that it is for.
    nodes: str | None = None  # Slurm's list of the job's nodes.


class Ready(_Event, frozen=True):
    pass


class BootFailed(_Event, frozen=True):
    """The server won't start, and the worker gives it up. The fields are a LaunchError's."""

    message: str
    cause: str
    flag: str | None = None


class Began(_Event, frozen=True):
    fingerprint: str
    measurement: str  # Its id, so that it is found even if the worker dies before `Tried`.


class Progressed(_Event, frozen=True):
    done: int
    total: int
    answered: bool = False  # This server has given a whole reply.


class Tried(_Event, frozen=True):
    """A measurement is stored."""

    fingerprint: str
    measurement: str
    failure: str | None = None
    headline: str = ""
    warnings: tuple[str, ...] = ()
    server_lost: bool = False
    again: bool = False  # The cause may pass, so the worker tries once more.


class Surveyed(_Event, frozen=True):
    """The answers to a job's `questions`."""

    answers: dict[str, Resolved]


class Ended(_Event, frozen=True):
    """The worker's last word. With no `error` and tasks left, something stopped it."""

    error: str | None = None
    cannot_store: bool = False  # Any other job would end the same way.
    out_of_budget: bool = False


Event = Booting | Ready | BootFailed | Began | Progressed | Tried | Surveyed | Ended

_DECODER = msgspec.json.Decoder(Event)


def append(journal: Path, event: Event) -> None:
    # The leading newline parts an event from half of one that a full disk cut short.
    with journal.open("ab") as file:
        file.write(b"\n" + msgspec.json.encode(Masker().record(event)) + b"\n")


def read(journal: Path, offset: int = 0) -> tuple[list[Event], int]:
    """The whole events after an offset, and the offset to go on from."""
    try:
        with journal.open("rb") as file:
            file.seek(offset, os.SEEK_SET)
            data = file.read()
    except FileNotFoundError:
        return [], offset
    data = data[: data.rfind(b"\n") + 1]
    events = []
    for line in filter(None, data.split(b"\n")):
        try:
            events.append(_DECODER.decode(line))
        except msgspec.DecodeError:
            continue
    return events, offset + len(data)
