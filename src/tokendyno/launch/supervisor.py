"""The worker's side of a launch's keepers: starts them, reads their reports, and stops them."""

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
from typing import Any, cast

from tokendyno.launch import processes
from tokendyno.launch.keeper import Hello, Instructions
from tokendyno.launch.logs import end_of
from tokendyno.launch.nodes import Node, check_gpus
from tokendyno.launch.scratch import SUFFIX, remove_scratch
from tokendyno.machine import gpus
from tokendyno.model.failures import LaunchError, explained
from tokendyno.model.hardware import needs_gpus

_HELLO_TIMEOUT_S = 300  # A busy Slurm controller can take minutes to start a step.
_STOP_TIMEOUT_S = 90
_NOTE = ".running"


@dataclass(eq=False)
class KeeperHandle:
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


class Supervisor:
    def __init__(self, hw: str, stop: threading.Event | None) -> None:
        self._hw = hw
        self.died = threading.Event()
        self._stop = stop or threading.Event()
        self._keepers: list[KeeperHandle] = []
        self._changed = threading.Condition()
        self._first_lost: KeeperHandle | None = None
        self._stopping = False

    def __enter__(self) -> "Supervisor":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_all()
        for keeper in self._keepers:
            try:
                keeper.process.wait(_STOP_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                keeper.process.kill()
            if keeper.process.wait():
                _clean_up_after(keeper.note)
            keeper.note.unlink(missing_ok=True)
            remove_scratch([str(keeper.scratch)])  # One that got no instructions knows of none.

    def start_keeper(
        self, title: str, node: Node, log: Path, ports: int, by_uuid: bool
    ) -> KeeperHandle:
        argv = [sys.executable, "-P", "-m", "tokendyno.launch.keeper"]
        argv += [str(ports), "uuid" if by_uuid else "index"]
        if needs_gpus(self._hw) and not node.is_here:  # The worker waits for its own node's.
            argv.append(str(gpus.IDLE_WAIT_S))
        process = subprocess.Popen(
            [*node.prefix, *argv],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        keeper = KeeperHandle(title, node, log, process)
        self._keepers.append(keeper)
        threading.Thread(target=self._read_reports, args=(keeper,), daemon=True).start()
        return keeper

    def hello_of(self, keeper: KeeperHandle) -> Hello:
        """What a keeper says of its node, if that node is fit for the launch."""
        if not self._wait(lambda: "hello" in keeper.said, _HELLO_TIMEOUT_S):
            summary = f"{keeper.title} got no answer from its node."
            raise LaunchError(summary, "node-lost", is_transient=True, log=keeper.noise)
        hello = cast(Hello, keeper.said["hello"])
        check_gpus(keeper.node, self._hw, hello["gpu_names"], hello["busy"])
        return hello

    def send(self, keeper: KeeperHandle, instructions: Instructions) -> None:
        assert keeper.process.stdin
        left = [instructions["mark"], instructions["remove"], instructions["scratch"]]
        keeper.note.write_text(json.dumps(left))
        with self._changed, suppress(OSError, ValueError):  # Its reader tells if it has gone.
            keeper.process.stdin.write(json.dumps(instructions).encode() + b"\n")
            keeper.process.stdin.flush()

    def wait_until_ready(self, keepers: Sequence[KeeperHandle], seconds: float) -> None:
        self._wait(lambda: all("ready" in keeper.said for keeper in keepers), seconds)
        if late := next((keeper for keeper in keepers if "ready" not in keeper.said), None):
            summary = f"{late.title} was not ready after {seconds:g} s (see ready: timeout)."
            raise explained(summary, end_of(late.log), "not-ready")

    def wait_for_exit(self, keeper: KeeperHandle, seconds: float) -> int | None:
        """The exit status of a process that is meant to end, or None if it ran out of time."""
        ended = self._wait(lambda: "exited" in keeper.said, seconds)
        return int(keeper.said["exited"]["status"]) if ended else None

    def check(self, wait: float = 0) -> None:
        """Raise the failure of the first process that died, if one has."""
        if self.died.wait(wait) and self._first_lost:
            raise _failure_of(self._first_lost)

    def _wait(self, done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        with self._changed:
            while not done():
                self.check()
                if self._stop.is_set():
                    raise LaunchError("The launch was stopped.", "stopped", is_transient=True)
                if time.monotonic() > deadline:
                    return False
                self._changed.wait(0.1)
        return True

    def _read_reports(self, keeper: KeeperHandle) -> None:
        assert keeper.process.stdout
        with keeper.process.stdout as lines:
            for line in lines:
                if line.startswith(b'{"event"'):
                    self._receive(keeper, json.loads(line))
                else:
                    keeper.noise += line.decode(errors="replace")
        self._receive(keeper, {"event": "gone"})

    def _receive(self, keeper: KeeperHandle, message: dict[str, Any]) -> None:
        with self._changed:
            keeper.said[message["event"]] = message
            if message["event"] not in ("hello", "ready") and not self._stopping:
                self._first_lost = self._first_lost or keeper
                self.died.set()
                if len(self._keepers) > 1:
                    self._stop_all()
            self._changed.notify_all()

    def _stop_all(self) -> None:
        with self._changed:
            self._stopping = True
            for keeper in self._keepers:
                assert keeper.process.stdin
                # A line as well as the end of input, since a forked child may share the pipe.
                with suppress(OSError, ValueError), keeper.process.stdin as pipe:
                    pipe.write(b"\n")


def how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"


def _failure_of(keeper: KeeperHandle) -> LaunchError:
    log = end_of(keeper.log)
    if "port-taken" in keeper.said:
        summary = f"{keeper.title} does not own its port: another program listens there."
        return LaunchError(summary, "port-taken", is_transient=True, log=log)
    if "exited" not in keeper.said:
        summary = f"{keeper.title} was stopped from outside, or its node was lost."
        return LaunchError(summary, "node-lost", is_transient=True, log=log + keeper.noise)
    status = keeper.said["exited"]["status"]
    summary = f"{keeper.title} {how_it_ended(status)}"
    if "ready" in keeper.said:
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
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(remove, capture_output=True, timeout=_STOP_TIMEOUT_S)
    processes.end(lambda: processes.marked(mark), time.sleep)
    remove_scratch(scratch)
