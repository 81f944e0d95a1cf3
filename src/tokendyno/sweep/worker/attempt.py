"""What came of one try at a point, whichever client made it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tokendyno.load.records import FROZE
from tokendyno.load.spec import MAX_FAILED
from tokendyno.model.failures import LaunchError
from tokendyno.model.metrics import is_number
from tokendyno.model.records import Notice
from tokendyno.probes.report import Report
from tokendyno.sweep.jobs.job import Task

_NEEDED = ("output_throughput", "total_token_throughput")


@dataclass(frozen=True, slots=True)
class Attempt:
    client: str
    report: Report  # The verdict, the probes' figures, and the files to keep.
    result: dict[str, Any] = field(default_factory=dict)
    saw_faults: bool = False  # Signs that the server may be unwell.
    root_cause: str | None = None

    @property
    def failure(self) -> str | None:
        return self.root_cause or "\n".join(each.message for each in self.report.reasons) or None

    @property
    def is_transient(self) -> bool:
        """Whether only the client's machine was at fault, as when another program ran on it."""
        codes = {reason.code for reason in self.report.reasons}
        return bool(codes) and codes <= {"client-limited", "clock-step"}

    @property
    def blames_server(self) -> bool:
        return self.saw_faults and bool(self.report.reasons)

    @property
    def stalled(self) -> bool:
        return "stall" in self.result.get("failures", ())

    def doubting_freeze(self) -> "Attempt | None":
        """Itself as invalid, if it is valid though its server froze."""
        frozen = tuple(each for each in self.report.warnings if each.code == FROZE)
        if self.report.reasons or not frozen:
            return None
        others = tuple(each for each in self.report.warnings if each.code != FROZE)
        return replace(self, report=replace(self.report, reasons=frozen, warnings=others))

    def spoiled_by(self, error: LaunchError) -> "Attempt":
        """The server's end explains whatever the client saw."""
        seen = (reason for reason in self.report.reasons if reason.code != "interrupted")
        report = replace(self.report, reasons=(_notice(error), *seen))
        return replace(self, report=report, saw_faults=True, root_cause=str(error))


def failed_by(error: Exception, task: Task) -> Attempt:
    report = Report(reasons=(_notice(error),))
    return Attempt(task.point.client, report, saw_faults=isinstance(error, LaunchError))


def _notice(error: Exception) -> Notice:
    code = error.cause if isinstance(error, LaunchError) else "not-measured"
    return Notice(code=code, message=str(error))


def script_verdict(result: Mapping[str, Any]) -> Report:
    """A script's client gives no verdict, so its counts are judged by the load client's rule."""
    if lacking := [n for n in _NEEDED if not (is_number(result.get(n)) and result[n] > 0)]:
        message = f"The script's result has no {', '.join(lacking)}. Check its client's output."
        return Report(reasons=(Notice(code="script", message=message),))
    if result.get("valid") is False:  # Its client was `tokendyno load`.
        message = f"The script's client found its result invalid: {result.get('reasons')}."
        return Report(reasons=(Notice(code="script", message=message),))
    completed, asked = result.get("completed"), result.get("num_prompts")
    if completed == 0:
        message = "None of the script's requests completed. Read its log."
        return Report(reasons=(Notice(code="failed-requests", message=message),))
    if not (is_number(completed) and is_number(asked) and completed < asked):
        return Report()
    message = f"Only {completed} of the script's {asked} requests completed. Read its log."
    notice = Notice(code="failed-requests", message=message)
    too_many = asked - completed > MAX_FAILED * asked
    return Report(reasons=(notice,)) if too_many else Report(warnings=(notice,))
