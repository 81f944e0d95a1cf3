"""What came of one try at a point, whichever client made it."""

from dataclasses import dataclass, field, replace
from typing import Any

from tokendyno.load.records import FROZE, PER_REQUEST
from tokendyno.model.failures import LaunchError
from tokendyno.model.records import Notice
from tokendyno.probes.report import Report
from tokendyno.sweep.jobs.job import Task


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


def without_lists(result: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in result.items() if name not in PER_REQUEST}
