"""Measures a running server: `measure(url, Load(model=...))`."""

import os
import socket
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, closing, nullcontext

from tokendyno.errors import Failure, InputError
from tokendyno.load.crew import Crew, Halt, allow_open_files, pick_workers
from tokendyno.load.exchange import Entry
from tokendyno.load.failures import Streak
from tokendyno.load.link import Address
from tokendyno.load.prompts import Prompts, prompts_for
from tokendyno.load.records import Notice, Outcome, Progress
from tokendyno.load.script import Phase
from tokendyno.load.spec import Load
from tokendyno.load.wire import Target, form_of, target_of
from tokendyno.load.worker import Setup
from tokendyno.load.workload import check_room, phases_of

__all__ = ["Load", "Outcome", "Progress", "measure", "prepare"]

MOST_WORKERS = 256
_PROGRESS_SECONDS = 0.2
_CLOCK_STEP = 0.005


def prepare(load: Load) -> None:
    """Do a load's slow and fallible work ahead, as while a server boots. `measure` reuses it."""
    load.check()
    _prompts(load, phases_of(load, 0)[1])


def measure(
    url: str,
    load: Load,
    *,
    headers: Mapping[str, str] | None = None,
    workers: int | None = None,
    cores: Collection[int] | None = None,
    progress: Callable[[Progress], None] | None = None,
    stop: Callable[[], str | None] | None = None,
    window: AbstractContextManager[object] | None = None,
) -> Outcome:
    """Warm a server up and measure it.

    Bad input raises InputError. What the server does wrong, and Ctrl-C, give an invalid outcome.
    `workers` timing processes run on `cores`. `stop` is asked often, and ends the load by giving
    a reason. `window` is entered after the warm-up and left after the last reply.
    """
    load.check()
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise InputError(f"--workers is {workers}. Give a number from 1 to {MOST_WORKERS}.")
    target = target_of(url, headers or {})
    salt = int.from_bytes(os.urandom(6)) if load.salt is None else load.salt
    warmup, measured = phases_of(load, salt)
    slots = max(measured.slots or 0, (warmup and warmup.slots) or 0)
    workers = min(workers or pick_workers(slots, cores), measured.slots or MOST_WORKERS)
    allow_open_files(-(-slots // workers))
    with closing(Crew(workers, cores)) as crew:  # They start up while the prompts are made.
        prompts = _prompts(load, measured)
        crew.set_up(_setup(target, load, prompts))
        reasons, warnings, phase = [], [], warmup or measured
        try:
            if warmup:
                crew.run(warmup, _Lookout("warm-up", warmup, load, progress, stop))
                warnings += _warm_up_warnings(crew, target)
            phase, crew.noted = measured, []
            with window or nullcontext():
                offset = _clock_offset()
                crew.run(measured, _Lookout("measuring", measured, load, progress, stop))
                reasons += _clock_reasons(_clock_offset() - offset)
        except Halt as halt:
            reasons.append(Notice(*halt.args))
        except KeyboardInterrupt:
            reasons.append(Notice("interrupted", "The load was interrupted before its end."))
        crew.dismiss()
        if phase is warmup:  # Only its failures are of use: they say why the load went no further.
            crew.noted = [(entry, journal) for entry, journal in crew.noted if entry.failure]

        from tokendyno.load.outcome import outcome_of, take  # It brings numpy, which is slow.

        taken = take(load, phase, crew, prompts.tokenizer.count, whole=not reasons)
    return outcome_of(taken._replace(phase=measured), target, workers, reasons, warnings)


def _prompts(load: Load, phase: Phase) -> Prompts:
    prompts = prompts_for(load)
    check_room(load, phase, prompts.corpus.overhead)
    return prompts


def _setup(target: Target, load: Load, prompts: Prompts) -> Setup:
    return Setup(
        address=_address(target),
        tls_host=target.host if target.tls else None,
        form=form_of(target, load, prompts.frame),
        corpus=prompts.corpus,
        stall_timeout=load.stall_timeout,
        keep_text=load.keep_text,
    )


def _address(target: Target) -> Address:
    """The first of a host's addresses that answers: `localhost` has two, and most servers one."""
    try:
        found = socket.getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise Failure(f"{target.host}: {error.strerror}. Check the server's host name.") from None
    addresses = [(family, address) for family, _, _, _, address in found]
    for family, address in addresses[:4] if len(addresses) > 1 else []:
        try:
            with socket.socket(family) as probe:
                probe.settimeout(1)
                probe.connect(address)
        except OSError:
            continue
        return family, address
    return min(addresses, key=lambda address: address[0] != socket.AF_INET)


class _Lookout:
    """Follows a phase from the caller's process: reports progress, and calls a halt."""

    def __init__(
        self,
        name: str,
        phase: Phase,
        load: Load,
        progress: Callable[[Progress], None] | None,
        stop: Callable[[], str | None] | None,
    ) -> None:
        self._state = Progress(name, 0, 0, phase.requests)
        self._progress, self._stop = progress, stop
        self._told = 0.0
        self._streak = Streak(load, phase, time.monotonic())

    def __call__(self, entries: list[Entry]) -> None:
        now, state = time.monotonic(), self._state
        failed = state.failed + sum(entry.failure is not None for entry in entries)
        self._state = state = state._replace(done=state.done + len(entries), failed=failed)
        ended = state.done == state.total
        if self._progress and (ended or now - self._told >= _PROGRESS_SECONDS):
            self._told = now
            self._progress(state)
        if self._stop and (why := self._stop()):
            raise Halt("interrupted", why)
        if self._streak.hopeless(entries, now) and not (ended and state.phase == "measuring"):
            when = "in its warm-up" if state.phase == "warm-up" else "before its end"
            raise Halt("gave-up", f"The load was given up {when}, as every request was failing.")


def _warm_up_warnings(crew: Crew, target: Target) -> list[Notice]:
    failed = [entry for entry, _ in crew.noted if entry.failure]
    if not failed:
        return []
    message = (
        f"{len(failed)} of {len(crew.noted)} warm-up requests failed, so the server may have been "
        f"cold. Read its log. The first: {target.redact(failed[0].error)[:500]}"
    )
    return [Notice("failed-warm-up", message)]


def _clock_offset() -> float:
    """A pause between the two readings can only lower it, so the highest of a few is true."""
    return max(time.time() - time.monotonic() for _ in range(5))


def _clock_reasons(step: float) -> list[Notice]:
    """The kernel stamps arrivals by the wall clock, so it must run evenly."""
    if abs(step) < _CLOCK_STEP:
        return []
    message = (
        f"The system clock jumped by {step * 1000:,.0f} ms. It was set, or the machine slept. "
        "Measure again."
    )
    return [Notice("clock-step", message)]
