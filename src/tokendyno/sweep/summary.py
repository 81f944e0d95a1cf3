"""Sums a run up, in words and as JSON: its counts and its GPU time. Pure."""

from typing import Any

from msgspec.structs import replace

from tokendyno.model.records import Run
from tokendyno.store.manifests import counts_of


def eval_counts(run: Run) -> dict[str, int]:
    return counts_of(replace(run, points=tuple(answer for answer in run.points if answer.eval)))


def summary_of(run: Run) -> dict[str, Any]:
    """A run as `run --json` gives it."""
    about = {"run": run.id, "official": run.official, "state": run.state}
    return about | counts_of(run) | {"evals": eval_counts(run), "gpu_seconds": run.gpu_seconds}


def told_counts(counted: dict[str, int]) -> str:
    return ", ".join(f"{count} {status}" for status, count in counted.items() if count)


def summary_text(run: Run) -> str:
    lines = [
        f"Run {run.id} ({run.state}): {told_counts(counts_of(run)) or 'no point is selected'}."
    ]
    if any(a.eval for a in run.points) and not all(a.eval for a in run.points):
        lines.append(f"Evals: {told_counts(eval_counts(run))}.")
    spent = {kind: _duration(seconds) for kind, seconds in run.gpu_seconds.items()}
    if len(spent) > 1:
        lines.append(
            f"GPU time: {spent['booting']} booting, {spent['measuring']} measuring, "
            f"{spent['wasted']} wasted, {spent['saved']} saved by reuse."
        )
    return "\n".join(lines)


def _duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 120 else f"{seconds:.1f} s"
