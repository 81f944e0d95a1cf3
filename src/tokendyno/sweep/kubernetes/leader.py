"""What each container starts: in the first the worker, whose work it prints; in others an agent.

Usage: python -m tokendyno.sweep.kubernetes.leader CONTAINER
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import msgspec

from tokendyno.store.entries import attachments_of, read_attachment, read_entry
from tokendyno.sweep.kubernetes import HOME, JOB, RESULTS, SECRETS, agent
from tokendyno.sweep.kubernetes.mirror import Growth, Message, Stored, line_of

_LOOK_SECONDS = 0.25
_LINGER_SECONDS = 4  # The log goes with a deleted pod, so its reader needs a moment.
_BEFORE_ROTATION = 8 << 20  # A kubelet serves only the newest 10 MiB of a log.


class _News:
    def __init__(self, *, logs: bool) -> None:
        self._journal = Growth(JOB, "events.jsonl", most=float("inf"))
        self._logs = Growth(JOB, *["*.log", "boot-*/*.log"] * logs)
        self._told: set[str] = set()

    def __iter__(self) -> Iterator[Message]:
        """The journal is read first and told last, so it never names a measurement too soon."""
        events = self._journal.pieces()
        yield from self._logs.pieces()
        for folder in sorted(RESULTS.glob("measurements/*/[!.]*")):
            if (entry := str(folder.relative_to(RESULTS))) not in self._told:
                self._told.add(entry)
                files = {name: read_attachment(folder, name) for name in attachments_of(folder)}
                yield Stored(msgspec.json.encode(read_entry(RESULTS, entry)), files)
        yield from events


def _print(news: _News) -> int:
    size = sum(sys.stdout.buffer.write(line_of(message)) for message in news)
    sys.stdout.flush()
    return size


def lead() -> None:
    containers = product(range(len(agent.peers().nodes)), range(len(agent.peers().images)))
    for each in list(containers)[1:]:
        threading.Thread(target=agent.keep_alive, args=each, daemon=True).start()
    argv = [sys.executable, "-P", "-m", "tokendyno.sweep.worker.main", str(JOB)]
    with (JOB / "worker.log").open("ab") as log:
        worker = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    ended_from_outside = []

    def stop(*_: object) -> None:
        ended_from_outside.append(True)
        worker.terminate()

    signal.signal(signal.SIGTERM, stop)
    news, size, is_over = _News(logs=True), 0, False
    while not is_over:
        time.sleep(_LOOK_SECONDS)
        is_over = worker.poll() is not None
        size += _print(news)
    if size > _BEFORE_ROTATION:
        _print(_News(logs=False))
    time.sleep(_LINGER_SECONDS * bool(ended_from_outside))


def main(container: int) -> None:
    with suppress(FileNotFoundError):
        os.environ.update(json.loads(SECRETS.read_bytes()))
    os.environ["TOKENDYNO_CACHE"] = str(HOME / "cache")
    pod = int(os.environ["JOB_COMPLETION_INDEX"])
    if pod or container:
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
        agent.serve(pod, container)
    else:
        lead()
    os._exit(0)  # After a failure, the Job would delete the other pods, and the log with them.


if __name__ == "__main__":
    main(int(sys.argv[1]))
