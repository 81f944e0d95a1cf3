"""Reads the scores and the samples that a script's own run of lm-eval has left."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from tokendyno.inferencex.outputs import json_object_in
from tokendyno.model.point import Eval
from tokendyno.probes.report import Report
from tokendyno.probes.scores import headline_of, samples, score_fields

RESULTS, SAMPLES = "results*.json", "sample*.jsonl"


def script_eval_report(folder: Path, settings: Eval) -> Report | None:
    """Of several tasks, the one that does worst by its pass mark. None if there is no score."""
    scored = [
        (score_fields(results, task, {task: metric}), task, metric)
        for results in map(_read, sorted(folder.glob(RESULTS)))
        for task, figures in results.get("results", {}).items()
        if isinstance(figures, dict) and (metric := headline_of(figures))
    ]
    if not scored:
        return None
    fields, task, metric = min(scored, key=lambda s: s[0]["score"] - settings.mark_of(s[1]))
    fields |= {"task": task}
    files = sorted(folder.glob(f"samples_{task}_*.jsonl")) or sorted(folder.glob(SAMPLES))
    lines = b"".join(file.read_bytes().rstrip() + b"\n" for file in files[-1:])
    with suppress(ValueError, LookupError, TypeError):  # Another harness's stay as they are.
        logged = {"samples": {task: [json.loads(line) for line in lines.splitlines()]}}
        lines = msgspec.json.Encoder().encode_lines(samples(logged, {task: metric})) or lines
    return Report(fields, attachments={"samples.jsonl": lines} if lines else {})


def _read(file: Path) -> dict[str, Any]:
    results = json_object_in(file) or {}
    return results if isinstance(results.get("results"), dict) else {}
