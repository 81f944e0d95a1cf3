"""Starts the timing processes, gives them their orders, and gathers what they note.

They are processes of their own so that nothing in the caller's, such as a probe or a progress bar,
can hold them up.
"""

import contextlib
import os
import pickle
import resource
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator

from tokendyno.base.errors import InputError
from tokendyno.load.phases import Phase
from tokendyno.load.spool import Spool
from tokendyno.load.timing.entries import Reader, RequestEntry
from tokendyno.load.timing.setup import Setup, SharedCounter

_STREAMS_A_PROCESS = 1024
# A fast engine can fill one process with 512 streams, and cores that are set aside cost nothing.
_STREAMS_AN_OWN_CORE = 128
_SPARE_FILES = 32
_LOOK_SECONDS = 0.05
_HEAD_START = 0.002  # For the processes to wake before a phase's first request is due.
_PROGRAM = "from tokendyno.load.timing.main import main; main()"

Look = Callable[[list[RequestEntry], int], None]  # Gets the new entries, and the pulse.


class Halt(Exception):
    """Ends a load early. Its arguments are the code and the message of the reason."""


class TimingProcesses:
    def __init__(self, count: int, cores: Collection[int] | None, spool: Spool | None) -> None:
        self._inherited = [spool.descriptor] if spool else []
        self.noted: list[tuple[RequestEntry, Reader]] = []  # Of the latest phase.
        self.cpu_seconds: list[float] = []  # Of each process, in the latest phase.
        self.origin = 0.0  # When the latest phase started.
        self._counters = [tempfile.TemporaryFile() for _ in range(2)]  # noqa: SIM115
        # The next conversation to start, and a count that rises while tokens arrive.
        self._tickets, self._pulse = (SharedCounter(file.fileno()) for file in self._counters)
        self._readers = [Reader() for _ in range(count)]
        self._processes = [self._start(reader, cores) for reader in self._readers]

    def __len__(self) -> int:
        return len(self._processes)

    def set_up(self, setup: Setup) -> None:
        self._tell([setup] * len(self))

    def run(self, phase: Phase, look: Look) -> None:
        """Run a phase. `look` is called every so often, and may raise Halt."""
        self.noted, self.cpu_seconds = [], []
        self._tickets.reset()
        self._tell([(phase, share) for share in _shares(phase.conc, len(self))])
        self._await_reports(look)
        self.origin = time.time() + _HEAD_START
        self._tell([self.origin] * len(self))
        self.cpu_seconds = self._await_reports(look)

    def dismiss(self) -> None:
        """End the processes, and keep what they had noted."""
        for process in self._processes:
            with contextlib.suppress(BrokenPipeError):
                assert process.stdin
                process.stdin.close()
        for process in self._processes:
            try:
                process.wait(2)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        self._gather()

    def close(self) -> None:
        self.dismiss()
        for file in (*self._counters, *self._readers, *(p.stdout for p in self._processes)):
            assert file
            file.close()

    def _start(self, reader: Reader, cores: Collection[int] | None) -> "subprocess.Popen[bytes]":
        shared = [self._tickets.descriptor, self._pulse.descriptor, *reader.descriptors]
        with _deaf_to(signal.SIGINT, signal.SIGTERM):  # The caller decides what a signal means.
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, *map(str, shared)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[*shared, *self._inherited],
            )
        if cores and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(process.pid, cores)
        return process

    def _tell(self, orders: list[object]) -> None:
        for process, order in zip(self._processes, orders, strict=True):
            assert process.stdin
            with contextlib.suppress(BrokenPipeError):  # Its missing report will tell.
                pickle.dump(order, process.stdin, pickle.HIGHEST_PROTOCOL)
                process.stdin.flush()

    def _await_reports(self, look: Look) -> list[float]:
        silent = {p.stdout.fileno(): p for p in self._processes if p.stdout}
        poller = select.poll()
        for descriptor in silent:
            poller.register(descriptor, select.POLLIN)
        reports = []
        while silent:
            for descriptor, _ in poller.poll(_LOOK_SECONDS * 1000):
                poller.unregister(descriptor)
                process = silent.pop(descriptor)
                if not (line := os.read(descriptor, 64)):
                    raise Halt(
                        "client-died",
                        f"A timing process ended with status {process.wait()}. Check that the "
                        "machine has memory free, and space for temporary files.",
                    )
                reports.append(float(line))
            look(self._gather(), self._pulse.value())
        return reports

    def _gather(self) -> list[RequestEntry]:
        new = [(entry, reader) for reader in self._readers for entry in reader.new_entries()]
        self.noted += new
        return [entry for entry, _ in new]


def processes_for(conc: int, cores: Collection[int] | None) -> int:
    """How many to start: on cores of their own, or else on at most half of the machine's."""
    if cores:
        return max(1, min(-(-conc // _STREAMS_AN_OWN_CORE), len(cores)))
    return max(1, min(-(-conc // _STREAMS_A_PROCESS), (os.cpu_count() or 2) // 2))


def allow_open_files(streams: int) -> None:
    """Raise the limit on open files, which the timing processes inherit, as far as it goes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = 1 << 20 if hard == resource.RLIM_INFINITY else hard
    if streams + _SPARE_FILES > most:
        raise InputError(
            f"{streams:,} streams in a process need {streams + _SPARE_FILES:,} open files, and the "
            f"hard limit is {most:,}. Raise it (ulimit -Hn), or spread the load with --workers."
        )
    for wanted in (most, streams + _SPARE_FILES):
        with contextlib.suppress(ValueError, OSError):  # macOS has a lower limit than it admits.
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
            return


def _shares(conc: int | None, count: int) -> list[int | None]:
    return [None if conc is None else (conc + index) // count for index in range(count)]


@contextlib.contextmanager
def _deaf_to(*signals: int) -> Iterator[None]:
    """Hold signals back. A process that starts meanwhile inherits that for good."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
