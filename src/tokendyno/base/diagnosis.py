"""One line of `tokendyno doctor`."""

from typing import Literal, NamedTuple

DiagnosisStatus = Literal["ok", "warning", "error"]


class Diagnosis(NamedTuple):
    check: str
    status: DiagnosisStatus
    message: str
    fix: str | None = None


def from_error(check: str, text: str, status: DiagnosisStatus = "error") -> Diagnosis:
    """A check from a message whose last sentence is its fix."""
    message, joint, fix = text.rpartition(". ")
    return Diagnosis(check, status, f"{message}.", fix) if joint else Diagnosis(check, status, text)
