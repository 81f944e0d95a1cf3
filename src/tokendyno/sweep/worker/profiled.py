"""Runs a short load under the engine's own profiler, and keeps the traces that it writes."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from tokendyno.base.secrets import api_key_header
from tokendyno.launch.start import Running
from tokendyno.load import client
from tokendyno.load.profiler import profiling
from tokendyno.load.spec import Load
from tokendyno.load.target import target_of
from tokendyno.model.records import Notice
from tokendyno.plan.names import PROFILE_FOLDER
from tokendyno.plan.roles import ROUTER
from tokendyno.probes.report import Report
from tokendyno.sweep.worker.attempt import Attempt

_LONGEST_OUTPUT = 32  # Steps of decoding are alike, and each adds megabytes.
_SETTLE_S, _PATIENCE_S = 1, 120  # An engine may write on after it has answered.
_NO_TRACE = "The engine wrote no trace to {{ profile }} that this node can see."


def profile(load: Load, running: Running, halted: Callable[[], bool]) -> Attempt:
    problems: list[str] = []
    loaded = client.measure(
        running.url,
        replace(load, osl=min(load.osl, _LONGEST_OUTPUT)),
        headers=api_key_header(),
        stop=lambda: "The load was cut short." if halted() else None,
        window=_profiling_workers(running, problems),
    )
    traces = _traces([process.files / PROFILE_FOLDER for process in running.processes], halted)
    if not loaded.result["completed"]:  # Its timings don't matter, and the profiler spoils them.
        problems += [reason.message for reason in loaded.reasons]
    reasons = () if traces else (Notice("no-profile", " ".join([_NO_TRACE, *problems])),)
    warnings = tuple(Notice("profile", problem) for problem in problems if traces)
    return Attempt("tokendyno", Report(reasons=reasons, warnings=warnings, attachments=traces))


@contextmanager
def _profiling_workers(running: Running, problems: list[str]) -> Iterator[None]:
    with ExitStack() as stack:
        for url in (each.url for each in running.processes if each.url and each.role != ROUTER):
            stack.enter_context(profiling(target_of(url, api_key_header()), problems))
        yield


def _traces(folders: list[Path], halted: Callable[[], bool]) -> dict[str, bytes]:
    def sizes() -> dict[Path, int]:
        return {f: f.stat().st_size for each in folders for f in each.rglob("*") if f.is_file()}

    found, deadline = sizes(), time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline and not halted():
        time.sleep(_SETTLE_S)
        if found == (found := sizes()):
            break
    names = (re.sub(r"[^A-Za-z0-9.-]", "-", file.name)[-80:] for file in sorted(found))
    return {
        f"profile-{number}-{name}": file.read_bytes()
        for number, (name, file) in enumerate(zip(names, sorted(found), strict=True), 1)
    }
