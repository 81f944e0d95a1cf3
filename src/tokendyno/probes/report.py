"""What a probe hands back, and what it needs to know of the load that it watched."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tokendyno.model.records import Notice


@dataclass(frozen=True, slots=True)
class Report:
    fields: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[Notice, ...] = ()
    reasons: tuple[Notice, ...] = ()  # Why the measurement is invalid.
    attachments: dict[str, bytes] = field(default_factory=dict)

    def __or__(self, other: "Report") -> "Report":
        return Report(
            self.fields | other.fields,
            self.warnings + other.warnings,
            self.reasons + other.reasons,
            self.attachments | other.attachments,
        )


@dataclass(frozen=True, slots=True)
class Window:
    """The timed part of a load, in Unix seconds, and what the client counted in it."""

    start: float
    end: float
    completed: int
    failed: int
    input_tokens: int
    output_tokens: int


def window_of(result: Mapping[str, Any]) -> Window | None:
    """The window of a result file, or None if the file does not say when it was."""
    start, end = result.get("benchmark_start_time_unix"), result.get("benchmark_end_time_unix")
    if not (isinstance(start, int | float) and isinstance(end, int | float) and start < end):
        return None
    names = ("completed", "failed", "total_input_tokens", "total_output_tokens")
    return Window(start, end, *(int(result.get(name) or 0) for name in names))


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None
