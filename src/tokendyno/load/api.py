"""Measures a running server: `measure(url, Load(model=...))`."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, closing, nullcontext

from tokendyno.errors import InputError
from tokendyno.load.crew import Crew, Halt, allow_open_files, pick_workers
from tokendyno.load.lookout import MEASURING, WARM_UP, Lookout
from tokendyno.load.prompts import Prompts, prompts_for
from tokendyno.load.records import Notice, Outcome, Progress
from tokendyno.load.script import Phase
from tokendyno.load.spec import Load
from tokendyno.load.wire import Target, address_of, form_of, target_of
from tokendyno.load.worker import Setup
from tokendyno.load.workload import check_room, phases_of

__all__ = ["INTERRUPTED", "Load", "Outcome", "Progress", "measure", "prepare"]

MOST_WORKERS = 256
INTERRUPTED = "The load was interrupted before its end."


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
        reasons, warnings, last = [], [], measured
        if warmup:
            reasons = _run(crew, warmup, Lookout(WARM_UP, warmup, load, progress, stop))
            # Only its failures are of use: they may say why the load went no further.
            crew.noted = [(entry, journal) for entry, journal in crew.noted if entry.failure]
            warnings = [] if reasons else _warm_up_warnings(crew, warmup, target)
        if warmup and reasons:
            last = warmup
        else:
            with window or nullcontext():
                reasons = _run(crew, measured, Lookout(MEASURING, measured, load, progress, stop))
        crew.dismiss()

        from tokendyno.load.outcome import outcome_of, take  # It brings numpy, which is slow.

        taken = take(load, last, crew, prompts.tokenizer.count, whole=not reasons)
    return outcome_of(taken._replace(phase=measured), target, workers, reasons, warnings)


def _run(crew: Crew, phase: Phase, lookout: Lookout) -> list[Notice]:
    """Run a phase, and give the reason if it ended early."""
    try:
        crew.run(phase, lookout)
    except Halt as halt:
        reason = Notice(*halt.args)
    except KeyboardInterrupt:
        reason = Notice("interrupted", INTERRUPTED)
    else:
        return []
    crew.dismiss()
    return [reason]


def _prompts(load: Load, phase: Phase) -> Prompts:
    prompts = prompts_for(load)
    check_room(load, phase, prompts.corpus.overhead)
    return prompts


def _setup(target: Target, load: Load, prompts: Prompts) -> Setup:
    return Setup(
        address=address_of(target),
        tls_host=target.host if target.tls else None,
        form=form_of(target, load, prompts.frame),
        corpus=prompts.corpus,
        stall_timeout=load.stall_timeout,
        keep_text=load.keep_text,
    )


def _warm_up_warnings(crew: Crew, warmup: Phase, target: Target) -> list[Notice]:
    failed = [entry for entry, _ in crew.noted]
    if not failed:
        return []
    message = (
        f"{len(failed)} of {warmup.tickets} warm-up requests failed, so the server may have been "
        f"cold. Read its log. The first: {target.redact(failed[0].error)[:500]}"
    )
    return [Notice("failed-warm-up", message)]
