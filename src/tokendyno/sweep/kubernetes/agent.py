"""Lets the worker run commands in a job's other containers, as `srun` does under Slurm.

The worker calls: python -m tokendyno.sweep.kubernetes.agent POD CONTAINER COMMAND...

A server's files travel ahead of each input, and its log ahead of each output.
"""

import hmac
import json
import os
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import IO

import msgspec

from tokendyno.launch.nodes import Allocation, Node
from tokendyno.sweep.kubernetes import JOB, PEERS
from tokendyno.sweep.kubernetes.mirror import Growth, Message, Piece, Said, line_of, message_in, put

_FIRST_PORT = 29_170  # Below those that the kernel hands out.
_CONNECT_SECONDS = 120
_BEAT_SECONDS, _SILENCE_SECONDS = 5, 120


class PodPeers(msgspec.Struct):
    key: str  # Other pods of the cluster can reach an agent too.
    nodes: list[str]
    addresses: list[str]
    images: list[str]  # By container.


@cache
def peers() -> PodPeers:
    return msgspec.json.decode(PEERS.read_bytes(), type=PodPeers)


def allocation() -> Allocation:
    def node(pod: int) -> Node:
        def prefix(container: int) -> tuple[str, ...]:
            own = (sys.executable, "-m", __name__, str(pod), str(container))
            return own if pod or container else ()

        by_image = {image: prefix(number) for number, image in enumerate(peers().images)}
        return Node(peers().nodes[pod], peers().addresses[pod], prefix(0), not pod, by_image)

    nodes = list(map(node, range(len(peers().nodes))))
    return Allocation(",".join(peers().nodes), lambda: nodes, has_containers=True)


def connect(pod: int, container: int, argv: list[str]) -> socket.socket:
    """With no command, it is the line whose end tells an agent that the worker has gone."""
    deadline = time.monotonic() + _CONNECT_SECONDS
    while True:
        try:
            link = socket.create_connection((peers().addresses[pod], _FIRST_PORT + container), 10)
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
        else:
            link.settimeout(None)
            link.sendall(json.dumps([peers().key, argv]).encode() + b"\n")
            return link


def keep_alive(pod: int, container: int) -> None:
    with suppress(OSError), connect(pod, container, []) as link:
        while True:
            link.sendall(b".")
            time.sleep(_BEAT_SECONDS)


def serve(pod: int, container: int) -> None:
    """Until the worker has gone, or if it never comes."""
    address, pulse = peers().addresses[pod], [time.monotonic() + _SILENCE_SECONDS]
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.create_server((address, _FIRST_PORT + container), family=family) as listener:
        listener.settimeout(0.2)
        while time.monotonic() < pulse[0] + _SILENCE_SECONDS:
            with suppress(TimeoutError):
                link, _ = listener.accept()
                threading.Thread(target=_answer, args=(link, pulse), daemon=True).start()


def _answer(link: socket.socket, pulse: list[float]) -> None:
    with suppress(OSError, ValueError, TypeError), link, link.makefile("rb") as lines:
        key, argv = json.loads(lines.readline(1 << 20))
        if not hmac.compare_digest(key, peers().key):
            return
        if not argv:
            with suppress(OSError):
                while lines.read1(1):
                    pulse[0] = time.monotonic()
            pulse[0] = -_SILENCE_SECONDS
            return
        pipe = subprocess.PIPE
        with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as process:
            assert process.stdin and process.stdout
            _beside(lambda: _receive(lines, process.stdin))
            _send(process.stdout.fileno(), Growth(JOB, "boot-*/*.log", most=float("inf")), link)
        link.shutdown(socket.SHUT_RDWR)


def _beside(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def _send(source: int, files: Growth, link: socket.socket) -> None:
    with suppress(OSError):
        for data in _reads(source):
            messages: list[Message] = [*files.pieces(), *([] if data is None else [Said(data)])]
            link.sendall(b"".join(map(line_of, messages)))


def _reads(source: int) -> Iterator[bytes | None]:
    """None after each second of silence, and last an empty read."""
    data: bytes | None = None
    while data != b"":
        yield (data := os.read(source, 1 << 16) if select.select([source], [], [], 1)[0] else None)


def _receive(lines: IO[bytes], output: IO[bytes] | None) -> None:
    assert output
    with suppress(OSError, ValueError), output:
        for message in map(message_in, lines):
            if isinstance(message, Piece):
                put(JOB, message)
            elif isinstance(message, Said) and message.data:
                output.write(message.data)
                output.flush()
            else:
                return


def main(pod: str, container: str, *argv: str) -> None:
    link = connect(int(pod), int(container), list(argv))
    _beside(lambda: _send(0, Growth(JOB, "boot-*/*.scratch/files/**/*"), link))
    _receive(link.makefile("rb"), sys.stdout.buffer)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
