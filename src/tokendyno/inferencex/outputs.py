"""Finds the result that a script or a launcher has left for a case, in the checkout's root."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokendyno.inferencex import agentic
from tokendyno.model.case import Case
from tokendyno.model.records import GPUS_USED

_CONCURRENCY = re.compile(r"conc(?:urrency)?_?(\d+)")
_GPUS = re.compile(r"_gpus_(\d+)(?:_ctx_(\d+)_gen_(\d+))?")
_LENGTHS = re.compile(r"isl_?(\d+)_osl_?(\d+)")


def result_in(folder: Path, name: str, case: Case) -> dict[str, Any] | None:
    """As a load client's file has it. `name` is RESULT_FILENAME."""
    if not case.multinode:
        return _as_result(json_object_in(folder / f"{name}.json"))
    for file in sorted(folder.glob(f"{name}_*.json"), reverse=True):
        about = file.stem.removeprefix(name)
        if (record := json_object_in(file)) and _is_of(case, about, record):
            return (_as_result(record) or {}) | _gpus_used(case, about)
    return None


def json_object_in(file: Path) -> dict[str, Any] | None:
    """None also for a file that was left half written. A figure that does not exist is null."""
    with suppress(OSError, ValueError):
        if isinstance(found := json.loads(file.read_bytes(), parse_constant=lambda _: None), dict):
            return found
    return None


def _as_result(record: dict[str, Any] | None) -> dict[str, Any] | None:
    if record and agentic.is_aggregate(record):
        return record | agentic.flat_figures(record) | agentic.total_rates(record)
    return record


def _is_of(case: Case, about: str, record: dict[str, Any]) -> bool:
    """An srt-slurm file has its own list of concurrencies, and its own lengths."""
    named = _CONCURRENCY.findall(about)
    conc = record.get("max_concurrency") or (named[-1] if named else record.get("conc"))
    lengths = _LENGTHS.search(about)
    has_other_lengths = lengths and case.isl and lengths.groups() != (str(case.isl), str(case.osl))
    return str(conc) == str(case.conc) and not has_other_lengths


def _gpus_used(case: Case, about: str) -> dict[str, Any]:
    """A file's name says how many GPUs the job really had, which its rates must be divided by."""
    if not ((found := _GPUS.search(about)) and case.prefill and case.decode):
        return {}
    total, prefill, decode = (int(count or 0) for count in found.groups())
    used = [prefill, decode] if prefill + decode else [total, 0]
    is_as_declared = used == [case.prefill.gpus, case.decode.gpus] or used == [case.gpus, 0]
    return {GPUS_USED: used} if any(used) and not is_as_declared else {}
