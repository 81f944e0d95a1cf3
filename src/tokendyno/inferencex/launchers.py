"""Chooses the runners whose launchers can take a case."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from tokendyno.shell.walk.state import FLOW, RUN
from tokendyno.shell.walk.walks import ShellProcess

Walked = Sequence[ShellProcess] | None  # A launcher's processes, unless it can't be followed.

_SCRIPT = re.compile(r"(?:\./|/workspace/)?(benchmarks/[\w./-]+\.sh)")


def own_runners(runners: Sequence[str], globs: Sequence[str]) -> list[str]:
    """Those of a label's runners that a fleet lists. With no list, all are its own."""
    return [name for name in runners if not globs or any(fnmatchcase(name, g) for g in globs)]


def able_launchers(walked: Mapping[str, Walked]) -> list[str]:
    """A label may span clusters of which only some can take a case. If none can, all are tried."""
    able = [path for path, own in walked.items() if not (_refuses(own) or _lacked_by(own))]
    return able or list(walked)


def script_lacked_by(launchers: Sequence[Walked]) -> str | None:
    lacked = list(map(_lacked_by, launchers))
    return lacked[0] if lacked and all(lacked) else None


def _lacked_by(processes: Walked) -> str | None:
    """The script that a launcher would start, where the workspace has none that it could."""
    if not processes or processes[1:]:
        return None
    walk, givens = processes[0].walk, processes[0].givens
    commands = (each.words for each in walk.effects if each.kind == RUN)
    starting = (words for words in commands if any(word.endswith("bash") for word in words))
    named = (_SCRIPT.fullmatch(givens.put_in(words[-1])) for words in starting)
    return next((found[1] for found in named if found), None)


def _refuses(processes: Walked) -> bool:
    """Whether a launcher fails whatever its machine is like, as for a model that it lacks."""
    last = processes[0].walk.effects[-1:] if processes else []
    return any(each.kind == FLOW and each.words[::2] == ("exit", "1") for each in last)
