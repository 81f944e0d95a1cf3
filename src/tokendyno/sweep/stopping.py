"""How a worker learns that it must stop: a signal, a mark, or the death of its controller."""

import os
import select
import signal
import stat
import threading
import time

from tokendyno.sweep.job import JobFolder

_LOOK_S = 0.5
_LAST_CHANCE_S = 6  # Then the worker just exits, and its keepers stop the server.


def stop_signal(folder: JobFolder) -> threading.Event:
    """An event that is set when the worker must stop. Call it once, on the main thread."""
    stop = threading.Event()
    signalled, notify = os.pipe()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        # A handler that set the event could wait for a lock that its own thread holds.
        signal.signal(number, lambda *_: os.write(notify, b"."))
    lifeline = [0] if stat.S_ISFIFO(os.fstat(0).st_mode) else []
    if folder.marked("stop"):
        stop.set()

    def watch() -> None:
        while not folder.marked("stop"):
            if select.select([signalled, *lifeline], [], [], _LOOK_S)[0]:
                break
        stop.set()
        time.sleep(_LAST_CHANCE_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    return stop
