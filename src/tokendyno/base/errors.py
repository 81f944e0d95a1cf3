"""The two ways a command ends badly, and how a mistake is told to the user."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple


class Problem(NamedTuple):
    """One mistake. The message gives the cause, then a likely fix."""

    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.message}" if place else self.message


Warn = Callable[[Sequence[Problem]], None]  # Tells a user of mistakes that stop nothing.


class InputError(Exception):
    """Bad input or usage, with every mistake that was found. The exit status is 2."""

    def __init__(self, *problems: Problem | str) -> None:
        found = (Problem(p) if isinstance(p, str) else p for p in problems)
        self.problems = tuple(dict.fromkeys(found))
        super().__init__(*self.problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Failure(Exception):
    """The input was fine, but the work could not be done. The exit status is 1."""


def did_you_mean(word: object, choices: Iterable[str]) -> str:
    """A sentence that names the closest choice, with a leading space, or nothing."""
    import difflib

    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(str(word).casefold(), folded, n=1)
    return f' Did you mean "{folded[close[0]]}"?' if close else ""


def missing_extra(purpose: str, extra: str) -> str:
    """What to tell a user who needs an optional part that is not installed."""
    return (
        f'{purpose} needs the extra "{extra}". '
        f"Install it from tokendyno's checkout with: pip install '.[{extra}]'"
    )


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
