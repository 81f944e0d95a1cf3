"""Sums a measurement up: its samples, its figures and its verdict."""

import time
from collections.abc import Callable

from tokendyno.load import verdict
from tokendyno.load.crew import Crew
from tokendyno.load.lag import lag_of, lag_reasons, lag_warnings
from tokendyno.load.metrics import Figures, Taken, figures
from tokendyno.load.records import Notice, Outcome
from tokendyno.load.replay import replay_figures, replay_warnings
from tokendyno.load.samples import sample_of
from tokendyno.load.script import Phase
from tokendyno.load.spec import Load
from tokendyno.load.wire import Target


def take(load: Load, phase: Phase, crew: Crew, count: Callable[[str], int], whole: bool) -> Taken:
    """`whole` says that the phase ran to its end."""
    noted = sorted(crew.noted, key=lambda pair: (pair[0].ticket, pair[0].turn))
    samples = [
        sample_of(
            phase.session(entry.ticket).turns[entry.turn],
            entry,
            journal.chunks(entry),
            count,
            load.keep_text,
        )
        for entry, journal in noted
    ]
    started = min((sample.entry.sent for sample in samples), default=time.time())
    finished = max((sample.entry.ended for sample in samples), default=started)
    if whole and phase.tickets is None and phase.duration:
        finished = max(finished, crew.origin + phase.duration)  # Think time is time too.
    completed = [sample for sample in samples if not sample.failure]
    return Taken(load, phase, samples, completed, started, finished, crew.cpu_seconds)


def outcome_of(
    taken: Taken, target: Target, workers: int, reasons: list[Notice], warnings: list[Notice]
) -> Outcome:
    """`reasons` and `warnings` are those that arose while the load ran."""
    requests = [sample.request(taken.started, target.redact) for sample in taken.samples]
    lag, url = lag_of(taken), target.url + target.path(taken.load.endpoint).partition("?")[0]
    found = _settings(taken) | figures(taken) | lag.figures() | {"workers": workers}
    if taken.load.trace:
        found |= replay_figures(taken)
        warnings = [*warnings, *replay_warnings(found)]
    reasons = [*verdict.reasons(taken, requests, url), *lag_reasons(lag), *reasons]
    if not reasons and not taken.completed:
        reasons = [Notice("failed-requests", "No request was due in time. Raise --duration.")]
    codes = [reason.code for reason in reasons]
    warnings = [*warnings, *verdict.warnings(taken, requests, url, found), *lag_warnings(lag)]
    warnings = [warning for warning in warnings if warning.code not in codes]
    found |= {
        "valid": not reasons,
        "reasons": codes,
        "warnings": [warning.code for warning in warnings],
        "messages": dict([*reasons, *warnings]),
    }
    return Outcome(
        result=found,
        reasons=tuple(reasons),
        warnings=tuple(warnings),
        started=taken.started,
        finished=taken.finished,
        requests=tuple(requests),
        gaps=[sample.gaps.data for sample in taken.samples],
        texts=[target.redact(s.text) for s in taken.samples] if taken.load.keep_text else [],
    )


def _settings(taken: Taken) -> Figures:
    load = taken.load
    lengths = {
        "input_len_range": [load.prefix_len + end for end in load.length_range(load.isl)],
        "output_len_range": list(load.length_range(load.osl)),
    }
    return {
        "date": time.strftime("%Y%m%d-%H%M%S", time.localtime(taken.finished)),
        "backend": "openai-chat" if load.chat else "openai",
        "model_id": load.model,
        "tokenizer_id": load.tokenizer or load.model,
        "best_of": 1,
        "num_prompts": taken.phase.requests or len(taken.samples),
        "request_rate": load.request_rate or "inf",
        "burstiness": load.burstiness,
        "max_concurrency": load.concurrency,
        "seed": load.seed,
        "salt": taken.phase.block_salt,
        **({"trace": load.trace, "trace_speed": load.trace_speed} if load.trace else lengths),
    }
