"""A timing process. It takes orders on standard input, and ends when that closes.

The first order is a `Setup`. Each phase then takes two: the phase with this process's share of its
concurrency, and the time of its start. It imports little, since every measurement waits for it.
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

from tokendyno.load.timing.entries import Writer
from tokendyno.load.timing.loop import Loop
from tokendyno.load.timing.pacing import Pacer
from tokendyno.load.timing.poller import Poller
from tokendyno.load.timing.pool import ConnectionPool
from tokendyno.load.timing.requests import Requests
from tokendyno.load.timing.setup import Setup, SharedCounter

if TYPE_CHECKING:
    from tokendyno.load.timing.tls import Tls


def main() -> None:
    tickets, pulse, entries, chunks = map(int, sys.argv[1:])
    gc.disable()  # A collection is a pause, and the loop makes no cycles.
    try:
        setup: Setup = _order()
        poller = Poller()
        pool = ConnectionPool(setup.address, _tls_for(setup.tls_host, setup.verify), poller)
        writer = Writer(entries, chunks, setup.keep_text)
        loop = Loop(pool, poller, writer, SharedCounter(pulse).draw, setup.stall_timeout)
        while True:
            phase, conc = _order()
            loop.connect(1 if phase.scheduled else conc)
            _report(0.0)
            pacer = Pacer(phase, conc, _order(), SharedCounter(tickets).draw)
            began = time.process_time()
            loop.run(pacer, Requests(setup, phase), _orders_closed)
            _report(time.process_time() - began)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        os._exit(0)  # The kernel closes thousands of sockets faster than Python would.


def _order() -> Any:
    return pickle.load(sys.stdin.buffer)


def _report(cpu_seconds: float) -> None:
    os.write(1, b"%f\n" % cpu_seconds)


def _orders_closed() -> bool:
    return bool(select.select([0], [], [], 0)[0])


def _tls_for(host: str | None, verify: bool) -> "Callable[[], Tls | None]":
    if host is None:
        return lambda: None
    from tokendyno.load.timing.tls import Tls

    return partial(Tls, host, verify)
