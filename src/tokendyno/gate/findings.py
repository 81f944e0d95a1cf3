"""A finding, and the forms in which findings are shown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

ERROR = "error"
WARNING = "warning"
OFF = "off"

_MOST_IN_COMMENT = 40_000  # GitHub refuses a comment over 65,536 characters.
_MOST_IN_MESSAGE = 1_500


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


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def as_text(findings: Sequence[Finding]) -> str:
    lines = [_line(f"{f.file}:{f.line}: {f.severity}: {f.message} [{f.rule}]") for f in findings]
    return "\n".join([*lines, summary(findings)])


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
        row = f"| {finding.severity} | `{finding.rule}` | {place} | {plain(message)} |"
        if (room := room - len(row)) < 0:
            lines += ["", f"And {len(findings) - shown:,} more, which `tokendyno gate` lists."]
            break
        lines.append(row)
    return "\n".join(lines)


def plain(text: str) -> str:
    """Text that Markdown shows as it is."""
    text = re.sub(r"[\\`*\[\]|~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", _line(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace("@", "@&#8203;")


def code(text: str) -> str:
    """Text as Markdown's inline code."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{_line(text)}{padding}{fence}"


def _line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]+", " ", text)


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
