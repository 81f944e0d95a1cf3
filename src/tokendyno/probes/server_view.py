"""What the servers say happened in the measured window, and where that should worry the user."""

from collections.abc import Sequence
from dataclasses import dataclass

from tokendyno.model.point import Point
from tokendyno.model.records import Notice
from tokendyno.model.workload import WorkloadSettings
from tokendyno.probes.report import Report, Window, ratio
from tokendyno.probes.scrape import COUNTERS, SHARES, Figures
from tokendyno.probes.timeline import Timeline, mean_over, peak_in, timeline_of

PREFILL, DECODE = "prefill", "decode"
TOLERANCE = 0.01
# What random prompts share all the same: a start token and a chance match, and a template's head.
CHANCE_TOKENS = 4
TEMPLATE_TOKENS = 96


@dataclass(frozen=True, slots=True)
class WorkerView:
    """One server's counters at the edges of the window, and its samples in between."""

    role: str
    before: Figures
    after: Figures
    samples: Sequence[tuple[float, Figures]] = ()


def no_server_view(reason: str) -> Report:
    return Report({"server_metrics_reason": reason})


def server_report(workers: Sequence[WorkerView], window: Window, point: Point) -> Report:
    for worker in workers:
        if not (worker.before and worker.after):
            return no_server_view(f"The {worker.role} role did not always answer at /metrics.")
        if any(worker.after.get(name, 0) < worker.before.get(name, 0) for name in COUNTERS):
            return no_server_view(f"The {worker.role} role's counters were reset on the way.")
    decoding = _decoding(workers)
    prefilling = [worker for worker in workers if worker.role == PREFILL] or decoding
    cached = _cached_tokens(prefilling, window)
    fields = {
        "server_prompt_tokens": _prompt_tokens(decoding),
        "server_output_tokens": _counted(decoding, "output_tokens"),
        "server_prefix_hit_rate": ratio(cached, _prompt_tokens(prefilling) or window.input_tokens),
        "server_preemptions": _counted(workers, "preemptions"),
        **_gauges(workers, window),
        **_speculation(decoding, window),
    }
    warnings = (
        _token_counts(decoding, window),
        _prefix_hits(cached, window, point.workload),
        _queueing(decoding, window, point.case.conc),
    )
    return Report(fields, tuple(filter(None, warnings)))


def caught_up(workers: Sequence[WorkerView], window: Window) -> bool:
    """Whether the counters hold what the client received. They can trail the last reply."""
    counted = _counted(_decoding(workers), "output_tokens")
    return counted is None or counted + _rounding(workers, "output_tokens") >= window.output_tokens


def _decoding(workers: Sequence[WorkerView]) -> list[WorkerView]:
    """A split request is counted by both roles, and in full only by the one that decodes."""
    return [worker for worker in workers if worker.role != PREFILL]


def _counted(workers: Sequence[WorkerView], name: str) -> int | None:
    if not any(name in worker.after for worker in workers):
        return None
    return round(sum(w.after.get(name, 0) - w.before.get(name, 0) for w in workers))


def _rounding(workers: Sequence[WorkerView], name: str) -> int:
    """How far off a count can be, given that llama.cpp prints six digits."""
    rounded = (w.after.get(name, 0) for w in workers if "uncached_tokens" in w.after)
    return int(sum(value * 1e-5 for value in rounded if value >= 1e6))


def _prompt_tokens(workers: Sequence[WorkerView]) -> int | None:
    uncached, cached = _counted(workers, "uncached_tokens"), _counted(workers, "cached_tokens")
    if uncached is not None and cached is not None:
        return uncached + cached
    return _counted(workers, "prompt_tokens")


def _cached_tokens(workers: Sequence[WorkerView], window: Window) -> int | None:
    if (cached := _counted(workers, "cached_tokens")) is not None:
        return cached
    # Older llama.cpp builds count only what they computed. The rest came from the cache.
    if (uncached := _counted(workers, "uncached_tokens")) is None or window.failed:
        return None
    return max(window.input_tokens - uncached - _rounding(workers, "uncached_tokens"), 0)


def _gauge(workers: Sequence[WorkerView], name: str) -> Timeline:
    """A gauge over all workers, at the times when each of them reported it."""
    by_worker = [{t: figures[name] for t, figures in w.samples if name in figures} for w in workers]
    times = set.intersection(*map(set, by_worker)) if by_worker else set()
    combine = max if name in SHARES else sum
    return timeline_of((time, combine(own[time] for own in by_worker)) for time in times)


def _gauges(workers: Sequence[WorkerView], window: Window) -> dict[str, float | None]:
    fields = {}
    for name in ("queue", "running", "kv_usage"):
        gauge = _gauge(workers, name)
        peak = peak_in(gauge, window)
        fields[f"server_{name}_mean"] = None if peak is None else mean_over(gauge, window)
        fields[f"server_{name}_max"] = peak
    return fields


def _speculation(workers: Sequence[WorkerView], window: Window) -> dict[str, float | None]:
    def reported(name: str) -> float | None:
        return mean_over([sample for sample in _gauge(workers, name) if sample[1] > 0], window)

    drafts, drafted = _counted(workers, "drafts"), _counted(workers, "draft_tokens")
    accepted = _counted(workers, "accepted_tokens")
    if drafts and accepted is None:
        # SGLang counts the checks. Each gives one token besides its drafts, as does each prefill.
        accepted = max((_counted(workers, "output_tokens") or 0) - drafts - window.completed, 0)
    length = 1 + (accepted or 0) / drafts if drafts else reported("acceptance_length")
    if length is None:
        return {}
    return {
        "server_draft_tokens": drafted,
        "server_accepted_tokens": accepted,
        "server_acceptance_rate": ratio(accepted, drafted)
        if drafted
        else reported("acceptance_rate"),
        "server_acceptance_length": length,
    }


def _token_counts(workers: Sequence[WorkerView], window: Window) -> Notice | None:
    prompt = _prompt_tokens(workers)
    if prompt is None and (uncached := _counted(workers, "uncached_tokens")) is not None:
        prompt = max(uncached, window.input_tokens)  # Fewer only means that the cache was hit.
    counts = (
        ("prompt", prompt, window.input_tokens, "uncached_tokens"),
        ("output", _counted(workers, "output_tokens"), window.output_tokens, "output_tokens"),
    )
    gaps = [
        f"{server:,} {kind} tokens where the client counted {client:,}"
        for kind, server, client, name in counts
        if server is not None
        and abs(server - client) > TOLERANCE * client + _rounding(workers, name)
        and not (window.failed and server > client)  # The client leaves failed requests out.
    ]
    if not gaps:
        return None
    message = (
        f"The server's metrics count {', and '.join(gaps)}. Another client may be using the "
        "server, or its replies may misstate their usage. Check the server's log."
    )
    return Notice(code="token-counts", message=message)


def _prefix_hits(
    cached: int | None, window: Window, workload: WorkloadSettings | None
) -> Notice | None:
    if not (cached and window.input_tokens and workload) or workload.data:
        return None
    shared = CHANCE_TOKENS + workload.prefix_len + TEMPLATE_TOKENS * workload.is_templated
    if cached <= shared * (window.completed + window.failed) + TOLERANCE * window.input_tokens:
        return None
    message = (
        f"The server took {cached / window.input_tokens:.0%} of these random prompts from its "
        "prefix cache, which flatters TTFT and throughput. It may add a prefix of its own, or "
        "see requests twice. Turn its prefix cache off in the recipe."
    )
    return Notice(code="prefix-hits", message=message)


def _queueing(workers: Sequence[WorkerView], window: Window, conc: int) -> Notice | None:
    """Requests also wait for prefill, after the opening burst above all. Then all get to run."""
    queue, admitted = _gauge(workers, "queue"), peak_in(_gauge(workers, "running"), window)
    held = mean_over([(time, length >= max(1, 0.02 * conc)) for time, length in queue], window)
    if not admitted or admitted >= conc or not held or held < 1 / 3:
        return None
    message = (
        f"The server ran at most {admitted:.0f} of the {conc} concurrent requests, and the rest "
        f"queued for {held:.0%} of the time, which TTFT includes. Raise its limit (max-num-seqs, "
        "max-running-requests or parallel) or, if its KV cache is full, lower the concurrency."
    )
    return Notice(code="queueing", message=message)
