"""Measures a running server: `measure(url, Load(model=...))`."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, closing, nullcontext

from msgspec.structs import replace

from tokendyno.base.errors import InputError
from tokendyno.load.datasets import dataset_sha256
from tokendyno.load.failures import without_quotes
from tokendyno.load.monitor import INTERRUPTED, MEASURING, WARM_UP, Monitor
from tokendyno.load.phases import Phase
from tokendyno.load.prompts import Prompts, counter_for, depends_on_engine, prompts_for
from tokendyno.load.recorded import is_private, recorded_for
from tokendyno.load.records import Outcome, Progress
from tokendyno.load.spec import Load, check
from tokendyno.load.spool import Spool
from tokendyno.load.target import Target, address_of, form_of, head_of, owner_of, target_of
from tokendyno.load.timing.processes import Halt, TimingProcesses, allow_open_files, processes_for
from tokendyno.load.timing.setup import Setup
from tokendyno.load.traces import trace_sha256
from tokendyno.load.workload import check_room, phases_of
from tokendyno.model.records import Notice
from tokendyno.model.workload import chat_path

_MOST_PROCESSES = 256
CTRL_C = "The load was interrupted before its end."


def prepare(load: Load) -> None:
    """Do a load's slow and fallible work ahead, as while a server boots. `measure` reuses it."""
    check(load)
    _prompts(load, phases_of(load, 0)[1])


def measure(
    url: str,
    load: Load,
    *,
    headers: Mapping[str, str] | None = None,
    workers: int | None = None,
    progress: Callable[[Progress], None] | None = None,
    stop: Callable[[], str | None] | None = None,
    cores: Collection[int] | None = None,
    window: AbstractContextManager[object] | None = None,
    hang_seconds: float | None = None,
) -> Outcome:
    """Warm a server up and measure it, as `tokendyno.api.measure` does.

    The timing processes run on `cores`. `window` is entered after the warm-up and left after the
    last reply. With `hang_seconds`, a server that hangs ends the load: at the first stall with no
    success beside it or, where earlier replies show that it is no mere pause, as soon as that.
    """
    check(load)
    if workers is not None and not 1 <= workers <= _MOST_PROCESSES:
        raise InputError(f"--workers is {workers}. Give a number from 1 to {_MOST_PROCESSES}.")
    target = target_of(url, headers or {})
    salt = int.from_bytes(os.urandom(6)) if load.salt is None else load.salt
    warmup, measured = phases_of(load, salt)
    conc = max(measured.conc or 0, (warmup and warmup.conc) or 0)
    count = min(workers or processes_for(conc, cores), measured.conc or _MOST_PROCESSES)
    allow_open_files(-(-conc // count))
    monitor = Monitor(load, progress, stop, hang_seconds)
    spool = recorded_for(load).spool if load.data else None
    digest = (
        dataset_sha256(load.dataset) if load.dataset else load.trace and trace_sha256(load.trace)
    )
    # They start while prompts are made.
    with closing(TimingProcesses(count, cores, spool)) as timing:
        if not load.engine and _has_random(load) and depends_on_engine(load):
            load = replace(load, engine=owner_of(target, not load.insecure))
        prompts = _prompts(load, measured)
        if prompts and load.input_lengths:
            warmup, measured = phases_of(load, salt, prompts.corpus.overhead + 1)
        timing.set_up(_setup(target, load, prompts, spool))
        reasons, warnings = [], []
        if warmup:
            reasons = _run(timing, monitor, WARM_UP, warmup)
            # Only its failures are of use: they may say why the load went no further.
            timing.noted = [(entry, reader) for entry, reader in timing.noted if entry.failure]
            warnings = [] if reasons else _warm_up_warnings(timing, warmup, target, load)
        last = warmup if warmup and reasons else measured
        if not reasons:
            with window or nullcontext():
                reasons = _run(timing, monitor, MEASURING, measured)
        timing.dismiss()

        from tokendyno.load.figures.metrics import Sent
        from tokendyno.load.figures.outcome import gather, outcome_of

        counter, template = (
            counter_for(load) if spool or not prompts else (prompts.tokenizer.count, 0)
        )
        raw = gather(load, last, timing, counter, whole=not reasons)
    is_exact = bool(prompts and prompts.is_exact)
    sent = Sent(digest, warmup, spool, template, is_exact)
    return outcome_of(raw._replace(phase=measured, sent=sent), target, count, reasons, warnings)


def _run(timing: TimingProcesses, monitor: Monitor, name: str, phase: Phase) -> list[Notice]:
    """Run a phase, and give the reason if it ended early."""
    monitor.begin(name, phase)
    try:
        timing.run(phase, monitor.look)
    except Halt as halt:
        reason = Notice(*halt.args)
    except KeyboardInterrupt:
        reason = Notice(INTERRUPTED, CTRL_C)
    else:
        return []
    timing.dismiss()
    return [reason]


def _has_random(load: Load) -> bool:
    return not load.data or recorded_for(load).has_random


def _prompts(load: Load, phase: Phase) -> Prompts | None:
    if not _has_random(load):
        return None
    prompts = prompts_for(load)
    check_room(load, phase, prompts.corpus.overhead)
    return prompts


def _setup(target: Target, load: Load, prompts: Prompts | None, spool: Spool | None) -> Setup:
    return Setup(
        address=address_of(target),
        tls_host=target.host if target.tls else None,
        verify=not load.insecure,
        head=head_of(target, load.path),
        chat_head=head_of(target, chat_path(load.path)),
        form=form_of(load, prompts) if prompts else None,
        spool=spool,
        stall_timeout=load.stall_timeout_seconds,
        keep_text=load.detailed,
    )


def _warm_up_warnings(
    timing: TimingProcesses, warmup: Phase, target: Target, load: Load
) -> list[Notice]:
    failed = [without_quotes(entry) if is_private(load) else entry for entry, _ in timing.noted[:1]]
    if not failed:
        return []
    message = (
        f"{len(timing.noted)} of {warmup.tickets} warm-up requests failed, so the server may have "
        f"been cold. Read its log. The first: {target.masker().text(failed[0].error)[:500]}"
    )
    return [Notice("failed-warm-up", message)]
