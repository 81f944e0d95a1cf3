"""Forks local workers from one process that has done their imports.

Many recipes give each point a launch of its own, and a fresh Python would spend half a second of
GPU time on imports for each. The controller itself has threads, so it cannot fork safely.
"""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tokendyno.sweep.jobs.job import JobFolder

_MESSAGE_BYTES = 4096  # A job's path, padded.
_MOST_FILES = 250


class Spawner:
    def __init__(self, log: Path, *, detached: bool) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs, log.open("ab") as errors:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                # Workers inherit this pipe and end when it closes, however this process dies.
                stdin=subprocess.DEVNULL if detached else subprocess.PIPE,
                stdout=errors,
                stderr=errors,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def spawn(self, folder: JobFolder, held: Sequence[int]) -> None:
        """Start a worker, which keeps some files open for as long as it lives."""
        message = os.fsencode(folder.path).ljust(_MESSAGE_BYTES, b"\0")
        with suppress(ConnectionError):  # The job is then seen to have lost its worker.
            socket.send_fds(self._socket, [message], held)

    def close(self) -> None:
        self._socket.close()
        self._process.kill()
        self._process.communicate()


def _become_worker(folder: JobFolder) -> None:
    os.setsid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with folder.log.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    folder.handle.write_text(f"{socket.gethostname()} {os.getpid()}")


def main() -> None:
    from tokendyno.catalog.fleet import Fleet
    from tokendyno.sweep.worker import clients
    from tokendyno.sweep.worker import main as worker

    clients.import_load_client()
    Fleet.model_rebuild()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # A job's lock tells when its worker has ended.
    with socket.socket(fileno=int(sys.argv[1])) as requests:
        while (request := socket.recv_fds(requests, _MESSAGE_BYTES, _MOST_FILES))[0]:
            if os.fork() == 0:
                requests.close()
                folder = JobFolder(Path(os.fsdecode(request[0].rstrip(b"\0"))))
                _become_worker(folder)
                worker.main(folder)
            for held in request[1]:
                os.close(held)


if __name__ == "__main__":
    main()
