"""Reads a load client's result file, whose form is that of InferenceX's benchmark_serving.py.

Only that form has times in milliseconds. Here they become seconds, as they are everywhere else.
"""

from collections.abc import Mapping
from typing import Any

from tokendyno.model.metrics import is_number, statistic_of

Fields = dict[str, Any]

_BREAKDOWNS = ("by_turn", "by_context")


def fields_of(result: Mapping[str, Any], gpus: int, split: tuple[int, int] | None) -> Fields:
    """A result file's fields with times in seconds, interactivity, and rates per GPU.

    `split` holds the prefill and the decode GPUs, where the two roles are apart.
    """
    figures = _in_seconds(result)
    return figures | interactivity_of(figures) | _rates(result, gpus, split)


def _in_seconds(result: Mapping[str, Any]) -> Fields:
    figures: Fields = {}
    for name, value in result.items():
        if name.endswith("_ms") and (value is None or is_number(value)):
            figures[name.removesuffix("_ms")] = None if value is None else value / 1000
        elif name in _BREAKDOWNS and isinstance(value, list):
            figures[name] = [_in_seconds(g) if isinstance(g, dict) else g for g in value]
        else:
            figures[name] = value
    return figures


def interactivity_of(fields: Mapping[str, Any]) -> Fields:
    """1 / TPOT for the mean and each percentile. The inverse of a deviation means nothing."""
    found: Fields = {}
    for name, value in fields.items():
        parts = name.endswith("_tpot") and statistic_of(name)
        if parts and parts[0] not in ("std", "min", "max"):
            found[f"{parts[0]}_intvty"] = 1 / value if is_number(value) and value > 0 else None
    return found


def mean_lengths(fields: Mapping[str, Any]) -> tuple[float | None, float | None]:
    """The tokens in a completed request's prompt and in its output."""
    completed = fields.get("completed")
    count = int(completed) if is_number(completed) else 0
    totals = fields.get("total_input_tokens"), fields.get("total_output_tokens")
    return _per(totals[0], count), _per(totals[1], count)


def _rates(result: Mapping[str, Any], gpus: int, split: tuple[int, int] | None) -> Fields:
    total, output = result.get("total_token_throughput"), result.get("output_throughput")
    prompt = total - output if is_number(total) and is_number(output) else None
    # A role with no workers leaves its work to the other.
    prefill, decode = (count or gpus for count in split or (0, 0))
    return {
        "tput_per_gpu": _per(total, gpus),
        "input_tput_per_gpu": _per(prompt, prefill),
        "output_tput_per_gpu": _per(output, decode),
        "input_tput_per_all_gpus": _per(prompt, gpus),
        "output_tput_per_all_gpus": _per(output, gpus),
    }


def _per(total: Any, count: int) -> float | None:
    return total / count if count and is_number(total) else None
