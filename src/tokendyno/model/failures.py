"""Names why a launch failed, whether another try can help, and which launches would fail alike."""

import re
from typing import NamedTuple

from tokendyno.base.data import table_beside
from tokendyno.base.errors import Failure
from tokendyno.model.point import Launch

TAIL_LINES = 30
_LEFT_OUT = "tokendyno: what was left out showed "


class LaunchError(Failure):
    def __init__(
        self,
        summary: str,
        cause: str,
        *,
        is_transient: bool = False,
        log: str = "",
        flag: str | None = None,
    ) -> None:
        super().__init__(summary, cause)
        self.summary = summary
        self.cause = cause
        self.is_transient = is_transient
        self.flag = flag
        self.tail = "\n".join(line[:500] for line in log.strip().splitlines()[-TAIL_LINES:])

    def __str__(self) -> str:
        quoted = "".join(f"\n  | {line}" for line in self.tail.splitlines())
        return f"{self.summary} Its log ends:{quoted}" if quoted else self.summary


class _Known(NamedTuple):
    """An entry of failures.toml."""

    cause: str
    advice: str
    patterns: list[str]
    is_transient: bool = False


def _match(log: str) -> tuple[_Known, re.Match[str]] | None:
    for known in (_Known(**entry) for entry in table_beside(__file__)["known"]):
        patterns = [*known.patterns, f"^{_LEFT_OUT}{known.cause}$"]
        if found := re.search("|".join(patterns), log, re.IGNORECASE | re.MULTILINE):
            return known, found
    return None


def line_in_place_of(log: str) -> str:
    """What `explained` needs of a log that must not be kept."""
    match = _match(log)
    return f"{_LEFT_OUT}{match[0].cause}\n" if match else ""


def explained(summary: str, log: str, cause: str, *, is_transient: bool = False) -> LaunchError:
    """The error for what happened. A known failure in the log takes the place of `cause`."""
    if not (match := _match(log)):
        return LaunchError(summary, cause, is_transient=is_transient, log=log)
    known, found = match
    flag = found.groupdict().get("flag")
    summary += f" {known.advice.format(flag=flag)}"
    return LaunchError(summary, known.cause, is_transient=known.is_transient, log=log, flag=flag)


def would_fail_alike(error: LaunchError, failed: Launch, other: Launch) -> bool:
    """Whether what kept one launch from starting would stop another. In doubt, it would not."""

    def share(*names: str) -> bool:
        return _outline(failed, names) == _outline(other, names)

    if (other.image, other.runner) != (failed.image, failed.runner):
        return False
    if error.cause in ("missing-image", "failed-pull") or other.id == failed.id:
        return True
    if error.cause == "unknown-flag" and error.flag and _has_flag(failed, error.flag):
        return share("command", "setup", "patches") and _has_flag(other, error.flag)
    if error.cause in ("patch", "setup"):
        return share("setup", "patches")
    # What is missing may be a draft model or a back end that only this recipe asks for.
    is_recipes = error.cause in ("unknown-flag", "missing-model", "missing-program")
    same_recipe = share("argv", "env", "files", "setup", "patches")
    return is_recipes and same_recipe and other.model == failed.model


def _outline(launch: Launch, names: tuple[str, ...]) -> object:
    """Some of a launch's fields, less the plain numbers, in which its points differ."""
    fields = [getattr(server, name) for server in launch.servers for name in names]
    return launch.script and launch.script.path, re.sub(r"(?<=')\d+(?=')", "", repr(fields))


def _has_flag(launch: Launch, flag: str) -> bool:
    given = (arg.split("=")[0] for server in launch.servers for arg in server.argv)
    return flag.replace("_", "-") in (arg.replace("_", "-") for arg in given)
