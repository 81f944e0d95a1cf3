"""Finds what else differs between two sides, and whether that forbids a verdict."""

from collections.abc import Iterator, Sequence

from tokendyno.analysis.pairing import Repeats
from tokendyno.analysis.series import Row, series_of

_NAMED = {
    "driver": "GPU driver",
    "cluster": "cluster",
    "gpu_name": "GPU",
    "cpu_name": "CPU",
    "model_revision": "model revision",
    "shared_node": "sharing of the node",
    "input_len_range": "range of prompt lengths",
    "output_len_range": "range of output lengths",
    "num_prompts": "number of requests",
    "burstiness": "burstiness",
    "seed": "seed",
    "chat_template": "use of the chat template",
}


def unlike(base: Sequence[Row], new: Sequence[Row]) -> str | None:
    """Why two sides' figures cannot be set against each other, if they cannot."""
    rows = [*base, *new]
    for name in ("client", "method"):
        if len(kinds := dict.fromkeys(str(row.get(name) or "unknown") for row in rows)) > 1:
            return f"different {name}s: {' and '.join(kinds)}"
    # An imported result has only its trace's path.
    content = "trace_sha256" if all(row.get("trace_sha256") for row in rows) else "trace"
    for name, plural in ((content, "traces"), ("trace_speed", "trace speeds")):
        before, after = ({row.get(name) or None for row in side} for side in (base, new))
        if before != after:
            return f"different {plural}: {_traces(base)} and {_traces(new)}"
    return None


def differences(pairs: Sequence[tuple[Repeats, Repeats]]) -> Iterator[str]:
    """A sentence for each difference that may explain a change."""
    series = (tuple(series_of(side[0]).label for side in both) for both in pairs)
    for before, after in dict.fromkeys(series):
        if before != after:
            yield f"The series differs: {before} in the base, {after} in the new."
    for name, label in _NAMED.items():
        values = ([_setting(side[-1], name) for side in both] for both in pairs)
        moves = (tuple(map(str, v)) for v in values if None not in v and v[0] != v[1])
        for before, after in dict.fromkeys(moves):
            yield f"The {label} differs: {before} in the base, {after} in the new."


def _setting(row: Row, name: str) -> object:
    # A workload with no lengths is replayed for a time, so its count is a result.
    return None if name == "num_prompts" and not row.get("isl") else row.get(name)


def _traces(rows: Sequence[Row]) -> str:
    return ", ".join(dict.fromkeys(map(_trace, rows)))


def _trace(row: Row) -> str:
    digest, speed = row.get("trace_sha256"), row.get("trace_speed")
    parts = row.get("trace") or "none", digest and f"({digest[:7]})", speed and f"at {speed:g}x"
    return " ".join(filter(None, parts))
