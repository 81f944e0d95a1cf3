"""The worker's end of its keepers: it hires them, hears them, and lets them go together."""

import json
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokendyno.launch import processes
from tokendyno.launch.failures import LaunchError, explained
from tokendyno.launch.keeper import Order
from tokendyno.launch.logs import end_of
from tokendyno.launch.nodes import Node
from tokendyno.launch.scratch import SUFFIX, remove_scratch

_HELLO_TIMEOUT_S = 300  # A busy Slurm controller can take minutes to start a step.
_LEAVE_TIMEOUT_S = 90
_NOTE = ".running"


@dataclass(eq=False)
class Member:
    """One keeper, and what it has said."""

    title: str  # How a message begins that is about it.
    node: Node
    log: Path
    process: subprocess.Popen[bytes]
    said: dict[str, dict[str, Any]] = field(default_factory=dict)
    noise: str = ""  # What is not JSON: the complaints of srun, or of Python.

    @property
    def note(self) -> Path:
        """What to clean up if the keeper is killed."""
        return self.log.with_suffix(_NOTE)

    @property
    def scratch(self) -> Path:
        return self.log.with_suffix(SUFFIX)


class Crew:
    def __init__(self, stop: threading.Event | None) -> None:
        self.died = threading.Event()
        self._stop = stop or threading.Event()
        self._members: list[Member] = []
        self._news = threading.Condition()
        self._first_lost: Member | None = None
        self._leaving = False

    def __enter__(self) -> "Crew":
        return self

    def __exit__(self, *_: object) -> None:
        self._dismiss()
        for member in self._members:
            try:
                member.process.wait(_LEAVE_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                member.process.kill()
            if member.process.wait():
                _clean_up_after(member.note)
            member.note.unlink(missing_ok=True)
            remove_scratch([str(member.scratch)])  # A keeper that got no order knows of none.

    def hire(self, title: str, node: Node, log: Path, ports: int, by_uuid: bool) -> Member:
        keeper = [sys.executable, "-P", "-m", "tokendyno.launch.keeper"]
        process = subprocess.Popen(
            [*node.prefix, *keeper, str(ports), "uuid" if by_uuid else "index"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        member = Member(title, node, log, process)
        self._members.append(member)
        threading.Thread(target=self._listen, args=(member,), daemon=True).start()
        return member

    def hello_of(self, member: Member) -> dict[str, Any]:
        if not self._wait(lambda: "hello" in member.said, _HELLO_TIMEOUT_S):
            summary = f"{member.title} got no answer from its node."
            raise LaunchError(summary, "node-lost", passing=True, log=member.noise)
        return member.said["hello"]

    def send(self, member: Member, order: Order) -> None:
        assert member.process.stdin
        member.note.write_text(json.dumps([order["mark"], order["remove"], order["scratch"]]))
        with self._news, suppress(OSError, ValueError):  # Its listener tells if it has gone.
            member.process.stdin.write(json.dumps(order).encode() + b"\n")
            member.process.stdin.flush()

    def wait_until_ready(self, members: Sequence[Member], seconds: float) -> None:
        self._wait(lambda: all("ready" in member.said for member in members), seconds)
        if late := next((member for member in members if "ready" not in member.said), None):
            summary = f"{late.title} was not ready after {seconds:g} s (see ready: timeout)."
            raise explained(summary, end_of(late.log), "not-ready")

    def wait_for_exit(self, member: Member, seconds: float) -> int | None:
        """The exit status of a process that is meant to end, or None if it ran out of time."""
        ended = self._wait(lambda: "exited" in member.said, seconds)
        return int(member.said["exited"]["status"]) if ended else None

    def check(self, wait: float = 0) -> None:
        """Raise the failure of the first process that died, if one has."""
        if self.died.wait(wait) and self._first_lost:
            raise _failure_of(self._first_lost)

    def _wait(self, done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        with self._news:
            while not done():
                self.check()
                if self._stop.is_set():
                    raise LaunchError("The launch was stopped.", "stopped", passing=True)
                if time.monotonic() > deadline:
                    return False
                self._news.wait(0.1)
        return True

    def _listen(self, member: Member) -> None:
        assert member.process.stdout
        with member.process.stdout as lines:
            for line in lines:
                if line.startswith(b'{"event"'):
                    self._hear(member, json.loads(line))
                else:
                    member.noise += line.decode(errors="replace")
        self._hear(member, {"event": "gone"})

    def _hear(self, member: Member, message: dict[str, Any]) -> None:
        with self._news:
            member.said[message["event"]] = message
            if message["event"] not in ("hello", "ready") and not self._leaving:
                self._first_lost = self._first_lost or member
                self.died.set()
                if len(self._members) > 1:
                    self._dismiss()
            self._news.notify_all()

    def _dismiss(self) -> None:
        with self._news:
            self._leaving = True
            for member in self._members:
                assert member.process.stdin
                # A line as well as the end of input, since a forked child may share the pipe.
                with suppress(OSError, ValueError), member.process.stdin as pipe:
                    pipe.write(b"\n")


def how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"


def _failure_of(member: Member) -> LaunchError:
    log = end_of(member.log)
    if "port-taken" in member.said:
        summary = f"{member.title} does not own its port: another program listens there."
        return LaunchError(summary, "port-taken", passing=True, log=log)
    if "exited" not in member.said:
        summary = f"{member.title} was stopped from outside, or its node was lost."
        return LaunchError(summary, "node-lost", passing=True, log=log + member.noise)
    status = member.said["exited"]["status"]
    summary = f"{member.title} {how_it_ended(status)}"
    if "ready" in member.said:
        return explained(f"{summary} while serving.", log, "died")
    hint = " It must stay in the foreground." if status == 0 else ""
    return explained(f"{summary} before it was ready.{hint}", log, "exited")


def clean_up(folder: Path) -> None:
    """End what a boot left on this machine because its keepers were killed with its worker."""
    for note in folder.glob(f"*{_NOTE}"):
        _clean_up_after(note)
        note.unlink(missing_ok=True)
    remove_scratch([str(each) for each in folder.absolute().glob(f"*{SUFFIX}")])


def _clean_up_after(note: Path) -> None:
    try:
        mark, remove, scratch = json.loads(note.read_text())
    except (OSError, ValueError):
        return  # It was not written whole, so nothing was started.
    if remove:
        with suppress(OSError):
            subprocess.run(remove, capture_output=True)
    processes.end(lambda: processes.marked(mark), time.sleep)
    remove_scratch(scratch)
