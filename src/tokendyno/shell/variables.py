"""The shell evaluator: it works out, without running anything, what a word may stand for.

Branches are not followed: a variable may have any value that the file gives it. What the file
does not settle stays in the word as a hole, which carries the variable's name if there is one.
`words.py` has the same evaluator give one text for people, in place of each possible path.
"""

import re
from collections.abc import Callable, Iterable
from itertools import islice

from tokendyno.shell.syntax import Assignment

ROOT = "/workspace"  # Where scripts expect the checkout.
SRT_CONFIGS = "/configs"  # Where srt-slurm's jobs find their set-up scripts.
MOUNTS = {
    ROOT: "",
    "/infmax-workspace": "",
    SRT_CONFIGS: "benchmarks/multi_node/srt-slurm-recipes/configs",
}
HOLE = re.compile("\0(\\w*)\1")
UNKNOWN = "\0\1"

_MOST_VALUES = 64
_MOST_EXPANSIONS = 32  # In one word.
_MOST_CHARACTERS = 4096
_MOST_DEPTH = 24  # Of variables that are set from variables.
# The innermost expansion: one that holds no other.
_EXPANSION = re.compile(
    r"\$(?P<plain>[A-Za-z_]\w*|[0-9@*])|\$\{(?P<braced>[^{}$`]*)\}|\$\(\((?P<sum>[^$`]*?)\)\)"
    r"|\$\((?P<command>[^()$`]*)\)|`(?P<ticked>[^$`]*)`"
)
_EXPANDS = re.compile("[$`{]")
_PARAMETER = re.compile(r"(\w+)(?:\[[^]]*\])?(.*)", re.DOTALL)
_BRACES = re.compile(r"\{([\w.-]*(?:,[\w.-]*)+)\}")


class Variables:
    """The values that one file gives its variables. The `given` ones may also keep theirs."""

    _DROPPED = re.compile("[\"'\0\1]")

    def __init__(self, assignments: Iterable[Assignment], given: Iterable[str] = ()) -> None:
        self._written: dict[str, list[tuple[str, ...]]] = {name: [(f"${name}",)] for name in given}
        self.assigned = set()
        for assignment in assignments:
            self.assigned.add(assignment.name)
            self._written.setdefault(assignment.name, []).append(assignment.words)
        self._values: dict[str, list[str]] = {}
        self._depth = 0

    def locate(self, paths: set[str], *, sourced: bool) -> None:
        """Say where the file lies, for those that find other files from their own place."""
        here = [f"{ROOT}/{path}" for path in sorted(paths)]
        program = [*here, UNKNOWN] if sourced else here  # There, $0 is whichever script began.
        self._values |= {"0": program, "BASH_SOURCE": here, "PWD": ["."]}

    def values(self, name: str) -> list[str]:
        if name not in self._values and self._depth < _MOST_DEPTH:
            self._values[name] = [hole(name)]  # What it is where it refers to itself.
            self._depth += 1
            found = self._merged(self._written.get(name, []))
            self._depth -= 1
            self._values[name] = found or [hole(name)]
        return self._values.get(name, [UNKNOWN])

    def expand(self, word: str) -> list[str]:
        """What a word may become."""
        texts = [self._DROPPED.sub("", word[:_MOST_CHARACTERS])]
        for _ in range(_MOST_EXPANSIONS):
            if not any(map(_EXPANDS.search, texts)):
                break
            before, texts = texts, _some(new for text in texts for new in self._step(text))
            if texts == before:
                break
        return texts

    def _step(self, text: str) -> list[str]:
        found = _EXPANSION.search(text) or _BRACES.search(text)
        if not found:
            return [text]
        head, tail = text[: found.start()], text[found.end() :]
        return [(head + value + tail)[:_MOST_CHARACTERS] for value in self._replacements(found)]

    def _merged(self, assignments: list[tuple[str, ...]]) -> list[str]:
        """A variable's values, given the words of each assignment to it."""
        return _some(
            value for words in assignments for word in words for value in self.expand(word)
        )

    def _replacements(self, found: re.Match[str]) -> list[str]:
        if found.re is _BRACES:
            return found[1].split(",")
        if parameter := parameter_in(found[0]):
            return self._parameter(*parameter)
        return [_output(found["command"] or found["ticked"] or "")]

    def _parameter(self, name: str, operation: str) -> list[str]:
        values = self.values(name)
        if operation.startswith(("-", "=", "+")):
            return [*values, operation[1:]]
        if operation == "%/*":
            return [_parent(value) for value in values]
        if re.fullmatch(r"%\.\w+", operation):
            return [value.removesuffix(operation[1:]) for value in values]
        return values if operation[:1] in ("", "?") else [UNKNOWN]


def parameter_in(word: str) -> tuple[str, str] | None:
    """Of a word that is just one variable, such as `${X:-4}`, its name and its operation."""
    whole = _EXPANSION.fullmatch(word)
    found = whole and _PARAMETER.fullmatch(whole["plain"] or whole["braced"] or "")
    return (found[1], found[2].removeprefix(":")) if found else None


def hole(name: str) -> str:
    return f"\0{name}\1"


def fill(path: str, values_of: Callable[[str], list[str]]) -> list[str]:
    """What a path may become once its holes are given values. Values may have holes too."""
    paths = [path]
    for name in dict.fromkeys(HOLE.findall(path)):
        if values := name and values_of(name):
            paths = _some(text.replace(hole(name), value) for text in paths for value in values)
    return paths


def _output(command: str) -> str:
    """What a command prints, for the few that scripts use to find their way."""
    words = [word for word in re.split(r"[\s;&|]+", command) if word and word[0] not in "->"]
    match words:
        case ["pwd"]:
            return "."
        case ["git", *_] if "--show-toplevel" in command:
            return ROOT
        case ["dirname", path]:
            return _parent(path)
        case ["basename", path, *suffix]:
            return path.rpartition("/")[2].removesuffix("".join(suffix))
        case ["cd", path, *_, "pwd"] | ["realpath" | "readlink" | "echo", path]:
            return path
    return UNKNOWN


def _parent(path: str) -> str:
    return UNKNOWN if HOLE.search(path.rpartition("/")[2]) else f"{path}/.."


def _some(texts: Iterable[str]) -> list[str]:
    return list(islice(dict.fromkeys(texts), _MOST_VALUES))
