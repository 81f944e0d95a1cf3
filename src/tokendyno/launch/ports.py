"""Claims free ports, and tells whose listener is on one."""

import os
import random
import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

# Below the ports that the kernel gives to outgoing connections, one of which could take ours during
# a long boot. They are spaced, since engines derive further ports by adding to the one they got.
_CANDIDATES = range(10_240, 32_000, 64)
_LISTENING = "0A"


def claim() -> socket.socket:
    """A socket that holds the UDP twin of a free TCP port, which keeps other launches off it."""
    for port in random.sample(_CANDIDATES, len(_CANDIDATES)):
        twin = socket.socket(type=socket.SOCK_DGRAM)
        try:
            twin.bind(("127.0.0.1", port))
            with socket.socket() as trial:
                trial.bind(("", port))
        except OSError:
            twin.close()
        else:
            return twin
    raise OSError("no port is free")


def listeners(port: int) -> set[str]:
    """The inodes of the sockets that listen on a port. Linux only."""
    found = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(FileNotFoundError), open(table) as lines:
            rows = (line.split() for line in lines if f":{port:04X} " in line)
            found |= {row[9] for row in rows if row[3] == _LISTENING}
    return found


def sockets_in(listing: str) -> set[str]:
    """The socket inodes in a listing of links in /proc/PID/fd."""
    return set(re.findall(r"socket:\[(\d+)\]", listing))


def sockets_of(processes: Iterable[psutil.Process]) -> set[str]:
    links = []
    for process in processes:
        with suppress(OSError):
            for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
                with suppress(OSError):
                    links.append(os.readlink(descriptor))
    return sockets_in(" ".join(links))


def any_listens(processes: Iterable[psutil.Process], port: int) -> bool:
    """The check for systems with no /proc."""
    for process in processes:
        with suppress(psutil.Error):
            connections = process.net_connections("tcp")
            if any(c.status == psutil.CONN_LISTEN and c.laddr[1:] == (port,) for c in connections):
                return True
    return False
