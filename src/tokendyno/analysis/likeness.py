"""Finds what else differs between two sides, and whether that forbids a verdict."""

from collections.abc import Iterable, Iterator, Sequence

from tokendyno.model.result import Repeats, Result, Subject
from tokendyno.model.workload import UNKNOWN

_CONDITIONS = {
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


def why_incomparable(subjects: Iterable[Subject]) -> str | None:
    """Why the figures of some results cannot be set against each other, if they cannot."""
    subjects = list(subjects)
    for name in ("client", "method"):
        kinds = dict.fromkeys(str(getattr(each, name) or UNKNOWN) for each in subjects)
        if len(kinds) > 1:
            return f"different {name}s: {' and '.join(kinds)}"
    return None


def differences(pairs: Sequence[tuple[Repeats, Repeats]]) -> Iterator[str]:
    """A sentence for each difference that may explain a change."""
    for before, after in dict.fromkeys((old.at.series, new.at.series) for old, new in pairs):
        if before != after:
            yield f"The series differs: {before.label} in the base, {after.label} in the new."
    for name, label in _CONDITIONS.items():
        values = ([_condition(side.latest, name) for side in both] for both in pairs)
        moves = (tuple(map(str, v)) for v in values if None not in v and v[0] != v[1])
        for was, now in dict.fromkeys(moves):
            yield f"The {label} differs: {was} in the base, {now} in the new."


def _condition(result: Result, name: str) -> object:
    if name == "num_prompts" and not result.at.workload.isl:
        return None  # A workload with no lengths is replayed for a time, so its count is a result.
    return getattr(result.conditions, name)
