"""A timing process. It takes orders on standard input, and ends when that closes.

It imports little, since its start is part of every measurement's.
"""

import gc
import os
import pickle
import select
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from tokendyno.load.journal import Writer
from tokendyno.load.link import Address
from tokendyno.load.loop import Loop
from tokendyno.load.pacing import Call, Pacer
from tokendyno.load.pool import Pool
from tokendyno.load.script import Phase
from tokendyno.load.text import Corpus, Form
from tokendyno.load.watch import Watch

if TYPE_CHECKING:
    from tokendyno.load.tls import Tunnel


class Setup(Struct, frozen=True, kw_only=True):
    """The first order. Each phase then takes two: (phase, slots), and the time of its start."""

    address: Address
    tls_host: str | None
    form: Form
    corpus: Corpus
    stall_timeout: float
    keep_text: bool


def main() -> None:
    queue, entries, chunks = map(int, sys.argv[1:])
    gc.disable()  # A collection is a pause, and the loop makes no cycles.
    try:
        setup: Setup = _order()
        watch = Watch()
        pool = Pool(setup.address, _tunnels(setup.tls_host), watch)
        loop = Loop(pool, watch, Writer(entries, chunks, setup.keep_text), setup.stall_timeout)
        while True:
            phase, slots = _order()
            loop.connect(1 if phase.scheduled else slots)
            _report(0.0)
            pacer = Pacer(phase, slots, _order(), partial(_draw, queue))
            began = time.process_time()
            loop.run(pacer, partial(_write, setup, phase), _orders_closed)
            _report(time.process_time() - began)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        os._exit(0)  # The kernel closes thousands of sockets faster than Python would.


def _order() -> Any:
    return pickle.load(sys.stdin.buffer)


def _report(cpu_seconds: float) -> None:
    os.write(1, b"%f\n" % cpu_seconds)


def _orders_closed() -> bool:
    return bool(select.select([0], [], [], 0)[0])


def _draw(queue: int) -> int:
    """The queue is the offset of a file that all share: the kernel moves it for one at a time."""
    return os.lseek(queue, 1, os.SEEK_CUR) - 1


def _write(setup: Setup, phase: Phase, call: Call) -> tuple[bytes, int]:
    asked = phase.session(call.ticket).turns[call.turn].output_tokens
    return setup.form.fill(setup.corpus.prompt(phase, call.ticket, call.turn), asked), asked


def _tunnels(host: str | None) -> "Callable[[], Tunnel | None]":
    if host is None:
        return lambda: None
    from tokendyno.load.tls import Tunnel

    return partial(Tunnel, host)
