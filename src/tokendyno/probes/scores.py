"""Turns lm-eval's results into one score, and a sample for each question."""

import collections
import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from tokendyno.base.data import dig
from tokendyno.model.metrics import is_number

# InferenceX's names for GSM8K's two scores.
_NAMED = {"em_strict": "exact_match,strict-match", "em_flexible": "exact_match,flexible-extract"}


def score_fields(results: Mapping[str, Any], name: str, metrics: dict[str, str]) -> dict[str, Any]:
    """`metrics` has each task's headline, as "metric,filter". `name` may be a group of tasks."""
    sizes = {task: dig(results, "n-samples", task, "effective") or 0 for task in metrics}
    total = sum(sizes.values())
    own = results["results"].get(name, {})
    headlines = sorted(set(metrics.values()))
    if len(headlines) == 1 and headlines[0] in own:
        score, error = _figure(own, headlines[0])
    else:  # lm-eval leaves a tag, and some groups, without a total.
        parts = [
            (sizes[task] / total, *_figure(results["results"][task], metric))
            for task, metric in metrics.items()
        ]
        score = sum(weight * value for weight, value, _ in parts)
        errors = [weight * error for weight, _, error in parts if error is not None]
        error = math.hypot(*errors) if len(errors) == len(parts) else None
    fields = {
        "score": score,
        "score_se": error,
        "n_eff": total or None,
        "eval_metric": " ".join(headlines),
    }
    for field, metric in _NAMED.items():
        if metric in own:
            fields[field], fields[f"{field}_se"] = _figure(own, metric)
    return fields


def headline_of(figures: Mapping[str, Any]) -> str | None:
    """Among a task's figures in a results file, the one that is its score."""
    scores = [name for name, value in figures.items() if "," in name and is_number(value)]
    scores = [name for name in scores if "_stderr," not in name]

    def rank(name: str) -> tuple[bool, bool]:
        return name != _NAMED["em_strict"], not name.startswith("exact_match,")

    return min(scores, key=rank, default=None)


def _figure(figures: Mapping[str, Any], metric: str) -> tuple[float, float | None]:
    error = figures.get(metric.replace(",", "_stderr,", 1))  # "N/A" for a single question.
    return float(figures[metric]), error if isinstance(error, float) else None


def samples(results: Mapping[str, Any], metrics: dict[str, str]) -> Iterator[dict[str, Any]]:
    """A question's id comes from its content, so two evals pair up whatever their order."""
    for task, headline in metrics.items():
        metric, _, filter_name = headline.partition(",")
        seen: collections.Counter[str] = collections.Counter()
        for sample in results["samples"][task]:
            if sample["filter"] != filter_name:
                continue
            content = json.dumps(sample["doc"], sort_keys=True, default=str)
            digest = hashlib.sha256(content.encode()).hexdigest()[:16]
            seen[digest] += 1
            yield {
                "id": f"{task}/{digest}/{seen[digest]}",
                "task": task,
                "score": _number(sample.get(metric)),
                "question": str(sample["doc"].get("question", content)),
                "target": str(sample["target"]),
                "answer": _text(sample["filtered_resps"]),
                "response": _text([replies[0] for replies in sample["resps"]]),
            }


def _number(value: Any) -> float | None:
    try:
        return None if isinstance(value, str) else float(value)
    except TypeError:  # A corpus metric, such as BLEU, has no value for one question.
        return None


def _text(values: list[Any]) -> str:
    return str(values[0] if len(values) == 1 else values)
