"""Sums a measurement up: its samples, its figures and its verdict."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from tokendyno.load.failures import without_quotes
from tokendyno.load.figures import verdict
from tokendyno.load.figures.by_trace import trace_figures, trace_warnings
from tokendyno.load.figures.ideal import ideal_hit_rate
from tokendyno.load.figures.lag import lag_of, lag_reasons, lag_warnings
from tokendyno.load.figures.metrics import Figures, Raw, figures, gap_quantiles
from tokendyno.load.figures.samples import sample_of
from tokendyno.load.phases import Phase
from tokendyno.load.recorded import is_private
from tokendyno.load.records import Outcome, Request
from tokendyno.load.spec import Load, length_range, wants_whole_output
from tokendyno.load.spool import Wording
from tokendyno.load.target import Target
from tokendyno.load.timing.processes import TimingProcesses
from tokendyno.model.records import Notice
from tokendyno.model.workload import chat_path, workload_of


def gather(
    load: Load, phase: Phase, timing: TimingProcesses, count: Callable[[str], int], whole: bool
) -> Raw:
    """`whole` says that the phase ran to its end."""
    noted = sorted(timing.noted, key=lambda pair: (pair[0].ticket, pair[0].turn))
    if is_private(load):
        noted = [(without_quotes(entry), reader) for entry, reader in noted]
    samples = [
        sample_of(
            phase.conversation(entry.ticket).turns[entry.turn],
            entry,
            reader.chunks(entry),
            count,
            load.detailed,
        )
        for entry, reader in noted
    ]
    started = min((sample.entry.sent for sample in samples), default=time.time())
    # The wait to see whether a stalled request goes on is not the server's time.
    ends = (s.entry.ended - load.stall_timeout_seconds * (s.failure == "stall") for s in samples)
    finished = max(ends, default=started)
    if whole and phase.tickets is None and phase.duration:
        finished = max(finished, timing.origin + phase.duration)  # Think time is time too.
    completed = [sample for sample in samples if not sample.failure]
    return Raw(load, phase, samples, completed, started, finished, timing.cpu_seconds)


def outcome_of(
    raw: Raw, target: Target, workers: int, reasons: list[Notice], warnings: list[Notice]
) -> Outcome:
    """`reasons` and `warnings` are those that arose while the load ran."""
    mask = target.masker().text
    requests = [sample.request(raw.started, mask) for sample in raw.samples]
    lag, url = lag_of(raw), target.url + target.path(_path_of(raw)).partition("?")[0]
    found = _settings(raw) | figures(raw) | lag.figures() | {"workers": workers}
    if raw.load.data or raw.load.prefix_len:
        found["ideal_prefix_hit_rate"] = ideal_hit_rate(raw)
    if raw.load.data:
        found |= trace_figures(raw)
        warnings = [*warnings, *trace_warnings(found)]
    reasons = [*verdict.reasons(raw, requests, url), *lag_reasons(lag), *reasons]
    if not reasons and not raw.completed:
        reasons = [Notice("failed-requests", "No request was due in time. Raise --duration.")]
    codes = [reason.code for reason in reasons]
    warnings = [*warnings, *verdict.warnings(raw, requests, url, found), *lag_warnings(lag)]
    warnings = [warning for warning in warnings if warning.code not in codes]
    found |= {
        "valid": not reasons,
        "reasons": codes,
        "warnings": [warning.code for warning in warnings],
        "messages": {notice.code: notice.message for notice in (*reasons, *warnings)},
        "input_lens": [request.input_tokens for request in requests],
        "output_lens": [request.output_tokens for request in requests],
    }
    if raw.load.detailed:
        found |= _details(raw, requests, mask)
    return Outcome(
        result=found,
        reasons=tuple(reasons),
        warnings=tuple(warnings),
        requests=tuple(requests),
        gaps_ms=gap_quantiles(raw),
    )


def _path_of(raw: Raw) -> str:
    first, spool = raw.phase.conversations[0].wording, raw.sent.spool
    is_chat = spool and first is not None and spool.get(first, Wording).is_chat
    return chat_path(raw.load.path) if is_chat else raw.load.path


def _details(raw: Raw, requests: list[Request], mask: Callable[[str], str]) -> Figures:
    """The lists of benchmark_serving.py's --save-detailed, whose times are in seconds."""
    return {
        "start_times": [sample.entry.sent - raw.started for sample in raw.samples],
        "ttfts": [None if sample.failure else sample.ttft for sample in raw.samples],
        "itls": [[round(float(gap), 7) for gap in sample.gaps.data] for sample in raw.samples],
        "generated_texts": [mask(sample.text) for sample in raw.samples],
        "errors": [request.error or "" for request in requests],
    }


def _settings(raw: Raw) -> Figures:
    load = raw.load
    named = load
    if load.dataset and wants_whole_output(load):
        named = replace(load, extra_body={"ignore_eos": True})
    sent = workload_of(load.isl, load.osl, None, named, raw.sent.digest)
    if load.trace and load.osl != Load(model="").osl:  # It caps the lines that have no length.
        sent = sent.qualified(f"osl {load.osl}")
    lengths: Figures = {
        "isl": load.isl,
        "osl": load.osl,
        "input_len_range": [load.prefix_len + end for end in length_range(load, load.isl)],
        "output_len_range": list(length_range(load, load.osl)),
    }
    if load.input_lengths or load.output_lengths:
        lengths = {"isl": load.isl, "osl": load.osl}
    if load.dataset:
        lengths = {"dataset": load.dataset, "dataset_sha256": raw.sent.digest}
    if load.trace:
        lengths = {"trace": load.trace, "trace_speed": load.trace_speed}
    return {
        "date": time.strftime("%Y%m%d-%H%M%S", time.localtime(raw.finished)),
        "backend": "openai-chat" if load.is_chat else "openai",
        "model_id": load.model,
        "tokenizer_id": load.tokenizer or load.model,
        "workload": sent.name,
        "best_of": 1,
        "num_prompts": raw.phase.requests or len(raw.samples),
        "request_rate": load.request_rate or "inf",
        "burstiness": load.burstiness,
        "max_concurrency": load.conc,
        "seed": load.seed,
        "salt": raw.phase.block_salt,
        **lengths,
    }
