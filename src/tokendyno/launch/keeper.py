"""The keeper: a small process that runs one server on one node, and ends it when its worker goes.

It lives in a session of its own, so whatever kills the worker leaves it to clean up. It talks in
JSON lines, which `srun` carries to other nodes. It says `hello` with its ports and GPUs, reads
its instructions, and reports `ready`, `port-taken` or `exited`. More input, or its end, stops it.
"""

import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import TypedDict

import psutil

from tokendyno.base.masking import Scrubber, declare
from tokendyno.base.secrets import api_key_header
from tokendyno.launch import ports, processes
from tokendyno.launch.scratch import is_scratch, remove_scratch
from tokendyno.machine import environment, gpus

_OPEN_FILES = 65_535
_KEPT_BYTES = 256 << 10
_WITHHELD = b"\ntokendyno: the rest may quote prompts, so it is left out. keep-text keeps it.\n"
_REMOVAL_S = 40
_REPLY_S = 30  # SGLang's health check generates a token, and may take 20 s.


class Hello(TypedDict):
    """What only the node can tell."""

    ports: list[int]
    devices: list[str]
    gpu_names: list[str]
    interfaces: dict[str, str]  # The one that has each address, if the host's name is loopback.
    busy: list[str]  # Its GPUs that were not idle after a wait, if it was asked to wait.


class Step(TypedDict):
    argv: list[str]
    failure: str | None  # What to log if it fails. None for the last step, the server itself.


class Health(TypedDict):
    host: str
    port: int
    path: str


class Instructions(TypedDict):
    steps: list[Step]
    inherit: list[str]  # Globs for the keeper's own variables that the steps get.
    env: dict[str, str | None]  # None removes a variable.
    cwd: str
    log: str
    scratch: list[str]  # Folders that are made first, and removed last.
    mark: str
    secrets: list[str]
    cores: list[int]
    health: Health | None
    private: bool  # Whether what it prints once it is ready may quote a user's text.
    detached: bool  # Whether the server runs outside the keeper's own tree of processes.
    list_sockets: list[str]  # A command that lists a container's open files.
    remove: list[str]  # A command that removes the container, or a launcher's jobs.


def _say(event: str, **fields: object) -> None:
    with suppress(OSError):  # With the worker gone, there is still the clean-up to do.
        os.write(1, json.dumps({"event": event, **fields}).encode() + b"\n")


def _output_of(argv: list[str], seconds: float = 5) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds)
        return done.stdout.decode(errors="replace")
    return ""


class _Keeper:
    def __init__(self, instructions: Instructions, stopping: bool, parent: int) -> None:
        self.instructions = instructions
        self.stopping = stopping
        self.parent = parent
        self.ready = False
        self.withheld = bytearray()
        self.statuses: dict[int, int] = {}
        declare(instructions["secrets"])
        self.scrubber = Scrubber()
        self.output, self.output_end = os.pipe()
        self.signals, signals_end = os.pipe()
        os.set_blocking(self.output, False)
        os.set_blocking(signals_end, False)
        signal.set_wakeup_fd(signals_end, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)

    def keep(self) -> None:
        try:
            for folder in filter(is_scratch, self.instructions["scratch"]):
                os.makedirs(folder, mode=0o700, exist_ok=True)
            self._run_steps()
            while not self.stopping:  # The worker may want files from the scratch folder.
                self._wait_for_event(0.5)
        finally:
            self.stopping = True
            self._clean_up()

    def _run_steps(self) -> None:
        for step in self.instructions["steps"]:
            if self.stopping:
                return
            status = self._run(step)
            if status is not None and (status or not step["failure"]):
                self._drain()
                self._log(self.scrubber.rest())
                self._tell_withheld()
                if step["failure"]:
                    self._log(f"\n{step['failure']}\n".encode())
                _say("exited", status=status)
                return

    def _run(self, step: Step) -> int | None:
        """A step's exit status, or None if the keeper was stopped first."""
        env = environment.matching(self.instructions["inherit"]) | self.instructions["env"]
        env[processes.MARK] = self.instructions["mark"]
        try:
            child = subprocess.Popen(
                step["argv"],
                cwd=self.instructions["cwd"],
                env={name: value for name, value in env.items() if value is not None},
                stdin=subprocess.DEVNULL,
                stdout=self.output_end,
                stderr=self.output_end,
                start_new_session=True,  # A script's "kill 0" must not reach the keeper.
                preexec_fn=processes.die_with_parent,
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            self._log(f"tokendyno: cannot run {step['argv'][0]}: {reason}\n".encode())
            return 127
        if not step["failure"] and (health := self.instructions["health"]):
            threading.Thread(target=self._watch_boot, args=(health,), daemon=True).start()
        while child.pid not in self.statuses and not self.stopping:
            self._wait_for_event(0.5)
        child.returncode = self.statuses.get(child.pid, 0)  # Or Popen would try to reap it too.
        return None if self.stopping else child.returncode

    def _wait_for_event(self, seconds: float) -> None:
        """Wait for the next thing to happen: output, a child's end, or a reason to stop."""
        sources = [self.output, self.signals] + ([] if self.stopping else [0])
        readable = select.select(sources, [], [], seconds)[0]
        signals = set(os.read(self.signals, 4096)) if self.signals in readable else set()
        # A child that the worker forked can hold the pipe open after the worker has died.
        if 0 in readable or signals - {signal.SIGCHLD} or os.getppid() != self.parent:
            self.stopping = True
        self._drain()
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                self.statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])

    def _drain(self) -> None:
        with suppress(BlockingIOError):
            self._log(self.scrubber.feed(os.read(self.output, 1 << 20)))

    def _log(self, data: bytes) -> None:
        if not (self.instructions["private"] and self.ready):
            self._write(data)
        elif data:
            if not self.withheld:
                self._write(_WITHHELD)
            self.withheld += data
            del self.withheld[:-_KEPT_BYTES]

    def _tell_withheld(self) -> None:
        """Why the server ended, as far as that can be said without its words."""
        if self.withheld:
            from tokendyno.model.failures import line_in_place_of

            self._write(line_in_place_of(self.withheld.decode(errors="replace")).encode())

    def _write(self, data: bytes) -> None:
        # A full disk must not stall the server. Closing the file shows it to other nodes.
        with suppress(OSError), open(self.instructions["log"], "ab") as log:
            log.write(data)

    def _processes(self) -> set[psutil.Process]:
        found = processes.descendants()
        if self.instructions["detached"] or not processes.LINUX:
            found |= processes.marked(self.instructions["mark"])
        return found

    def _watch_boot(self, health: Health) -> None:
        began = time.monotonic()
        misses = 0
        address = health["host"], health["port"]
        while not self.stopping:
            with suppress(OSError), socket.create_connection(address, _REPLY_S) as connection:
                # A second look tells a stranger from a listener of ours that has just gone.
                misses = 0 if self._owns(health["port"]) else misses + 1
                self.ready = not misses and _answers(connection, health)
                if self.ready or misses > 2:
                    _say("ready" if self.ready else "port-taken")
                if not misses:
                    _read_rest(connection)
            if self.ready or misses > 2:
                return
            time.sleep(min(0.5, 0.01 + (time.monotonic() - began) / 50))

    def _owns(self, port: int) -> bool:
        if not processes.LINUX:
            return ports.any_listens(self._processes(), port)
        listeners = ports.listeners(port)
        strangers = listeners - ports.sockets_of(self._processes())
        if strangers and self.instructions["list_sockets"]:
            strangers -= ports.sockets_in(_output_of(self.instructions["list_sockets"]))
        return bool(listeners) and not strangers

    def _clean_up(self) -> None:
        remove = self.instructions["remove"]
        if remove:
            _output_of(remove, _REMOVAL_S)
        processes.end(self._processes, self._wait_for_event)
        if remove and not self.ready:  # The container may have been in the making the first time.
            _output_of(remove, _REMOVAL_S)
        self._drain()
        self._log(self.scrubber.rest())
        remove_scratch(self.instructions["scratch"])


def _answers(connection: socket.socket, health: Health) -> bool:
    path = "/" + health["path"].lstrip("/")
    head = (
        f"GET {path} HTTP/1.1\r\nHost: {health['host']}:{health['port']}\r\nConnection: close\r\n"
    )
    head += "".join(f"{name}: {value}\r\n" for name, value in api_key_header().items())
    connection.sendall(f"{head}\r\n".encode())
    with connection.makefile("rb") as reply:
        return reply.readline(200).partition(b" ")[2].startswith(b"2")


def _read_rest(connection: socket.socket) -> None:
    """Hanging up on an unread reply would put a traceback in some servers' logs."""
    connection.shutdown(socket.SHUT_WR)
    connection.settimeout(0.05)
    connection.recv(1 << 16, socket.MSG_WAITALL)


def _read_instructions() -> tuple[Instructions | None, bool]:
    """The instructions, and whether a stop came along with them."""
    data = b""
    while b"\n" not in data and (chunk := os.read(0, 1 << 16)):
        data += chunk
    line, whole, more = data.partition(b"\n")
    return (json.loads(line) if line and whole else None), bool(more)


def _set_limits(cores: list[int]) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    # RDMA locks memory, and Slurm hands a job the low limit of the login node.
    most = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (most, most))
    if cores and sys.platform == "linux":
        os.sched_setaffinity(0, cores)


def _is_named_as_loopback() -> bool:
    with suppress(OSError):
        return socket.gethostbyname(socket.gethostname()).startswith("127.")
    return True  # Gloo falls back on loopback.


def _interfaces() -> dict[str, str]:
    return {each.address: name for name, own in psutil.net_if_addrs().items() for each in own}


def _is_told_to_stop(seconds: float) -> bool:
    return bool(select.select([0], [], [], seconds)[0])


def main(port_count: str, naming: str, idle_wait_s: str = "") -> None:
    parent = os.getppid()
    claims = [ports.claim() for _ in range(int(port_count))]
    hello = Hello(
        ports=[claim.getsockname()[1] for claim in claims],
        devices=gpus.devices(by_uuid=naming == "uuid"),
        gpu_names=[gpu.name for gpu in gpus.inventory()],
        interfaces=_interfaces()
        if "SLURM_JOB_ID" in os.environ and _is_named_as_loopback()
        else {},
        busy=[],
    )
    if idle_wait_s:
        hello["busy"] = gpus.busy_after_wait(None, float(idle_wait_s), _is_told_to_stop)
    _say("hello", **hello)
    instructions, stopped = _read_instructions()
    if instructions:
        _set_limits(instructions["cores"])
        processes.adopt_orphans()
        _Keeper(instructions, stopped, parent).keep()
    os._exit(0)  # The worker waits for this, and Python's own shutdown has nothing left to do.


if __name__ == "__main__":
    main(*sys.argv[1:])
