"""A finding, and the forms in which findings are shown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tokendyno.base.markdown import code, escape
from tokendyno.base.words import counted

ERROR = "error"
WARNING = "warning"
OFF = "off"

_MOST_IN_COMMENT = 40_000  # GitHub refuses a comment over 65,536 characters.
_MOST_IN_MESSAGE = 1_500
_CONTROL = re.compile(r"[\x00-\x1f\x7f]+")


@dataclass(frozen=True)
class Fault:
    """What a rule finds. The message gives the cause, then the fix."""

    file: str
    line: int
    message: str
    doubtful: bool = False  # It may be meant, so it is a warning whatever the rule's severity.


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: str
    file: str
    line: int
    message: str


def has_errors(findings: Sequence[Finding]) -> bool:
    return any(finding.severity == ERROR for finding in findings)


def summary(findings: Sequence[Finding]) -> str:
    errors = sum(finding.severity == ERROR for finding in findings)
    counts = (counted(errors, ERROR), counted(len(findings) - errors, WARNING))
    return " and ".join(counts) + "." if findings else "No findings."


def as_text(findings: Sequence[Finding]) -> str:
    lines = (f"{f.file}:{f.line}: {f.severity}: {f.message} [{f.rule}]" for f in findings)
    return "\n".join([*(_CONTROL.sub(" ", line) for line in lines), summary(findings)])


def as_annotations(findings: Sequence[Finding], folder: str = "") -> str:
    """GitHub Actions' workflow commands. `folder` leads from the repository to the workspace."""
    lines = [
        f"::{f.severity} file={_property(folder + f.file)},line={f.line},title={f.rule}"
        f"::{_data(f.message)}"
        for f in findings
    ]
    return "\n".join([*lines, summary(findings)])


def as_markdown(findings: Sequence[Finding]) -> str:
    """One comment. A change's own text cannot format it, link from it or call on anyone."""
    lines = ["### tokendyno gate", "", summary(findings)]
    if findings:
        lines += ["", "| Severity | Rule | Place | Finding |", "|---|---|---|---|"]
    room = _MOST_IN_COMMENT
    for shown, finding in enumerate(findings):
        message = finding.message
        if len(message) > _MOST_IN_MESSAGE:
            message = f"{message[: _MOST_IN_MESSAGE // 2]} … {message[-_MOST_IN_MESSAGE // 2 :]}"
        place = code(f"{finding.file}:{finding.line}").replace("|", "\\|")
        row = f"| {finding.severity} | `{finding.rule}` | {place} | {escape(message)} |"
        if (room := room - len(row)) < 0:
            lines += ["", f"And {len(findings) - shown:,} more, which `tokendyno gate` lists."]
            break
        lines.append(row)
    return "\n".join(lines)


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
