"""Reads what a benchmark script gives its server: flags, variables, options and set-up.

Nothing is run and no branch is decided, so a trait holds every value that it may take.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property

from tokendyno.gate.tampering import installs_packages, tampering
from tokendyno.gate.traits import (
    CLIENT,
    FLAG,
    OPTION,
    SETUP,
    VARIABLE,
    Trait,
    Traits,
    flags_of,
    options_in,
)
from tokendyno.plan.options import parse_flags
from tokendyno.plan.point import SERVER
from tokendyno.plan.recipes import dialect_of
from tokendyno.plan.shell import Command, is_shell, read_shell

EITHER = " | "

_ENGINES = {
    "vllm": re.compile(r"vllm([ \0]serve\b|\.entrypoints)"),
    "sglang": re.compile(r"sglang(\.launch_server|[ \0]serve)\b"),
    "trt": re.compile(r"trtllm-serve\b"),
    "llama.cpp": re.compile(r"llama-server\b"),
}
_CLIENT = re.compile(r"benchmark_serving|bench_serving|\bbench serve\b")
_NO_SERVER = re.compile(r"wait_|run_|check_|(echo|printf|curl|grep)$")
_REFERENCE = re.compile(r"\$(?:\{(\w+)(?:\[[@*]\])?(?::?[-=]([^{}]*))?\}|(\w+))")
_SEVERAL_WORDS = re.compile(r"(?![$]\(|`)((.*\s)?--?[A-Za-z]|\s*\$\S+\s+\$)", re.DOTALL)
_IS_FLAG = re.compile(r"--?[A-Za-z]")
# The runner sets these. A script that assigns one does so only for a special case, such as evals.
_GIVEN = frozenset(["MODEL", "MODEL_PATH", "MAX_MODEL_LEN", "PORT", "TP", "CONC", "ISL", "OSL"])
_MOST_DEPTH = 6
_MOST_LENGTH = 4_000  # Variables that hold each other can grow without end.


class Script:
    """One shell file."""

    def __init__(self, content: bytes) -> None:
        self.shell = read_shell(content)
        self._values: dict[str, list[tuple[str, ...]]] = {}
        self._known: dict[tuple[str, int], list[str]] = {}
        for assignment in self.shell.assignments:
            if assignment.name not in _GIVEN:
                self._values.setdefault(assignment.name, []).append(tuple(assignment.words))

    @cached_property
    def commands(self) -> list[tuple[Command, list[str]]]:
        """Each command, and its words with variables put in."""
        return [(command, self.words(command.words)) for command in self.shell.commands]

    @cached_property
    def traits(self) -> Traits:
        found: dict[Trait, dict[str, None]] = {}
        for trait, value in self._each_trait():
            found.setdefault(trait, {})[value] = None
        return {trait: EITHER.join(values) for trait, values in found.items()}

    @cached_property
    def deeds(self) -> list[tuple[Command, str]]:
        """The commands that alter the engine, each with what it does."""
        found, folder = [], ""
        for command, words in self.commands:
            if words[:1] in (["cd"], ["pushd"], ["popd"]):
                to = "".join(words[1:2])
                folder = to if to[:1] in "/$-" else posixpath.normpath(f"{folder}/{to}")
            targets = [self.text(target) for target in command.targets]
            if inner := inline_script(command.words):
                found += [(command, deed) for _, deed in inner.deeds[:1]]
            elif deed := tampering(words, self.text(command.heredoc or ""), targets, folder):
                found.append((command, deed))
        return found

    @cached_property
    def calls(self) -> dict[str | None, set[str]]:
        """The words that may name a function, as in `f` or `retry 3 f`, by their own function."""
        calls: dict[str | None, set[str]] = {}
        for command in self.shell.commands:
            if command.words[:1] != ("echo",):
                calls.setdefault(command.function, set()).update(command.words)
        return calls

    def words(self, written: Iterable[str], depth: int = 0) -> list[str]:
        """Words with variables put in. One that gathers flags gives those of every branch."""
        words: list[str] = []
        for word in written:
            whole = _REFERENCE.fullmatch(word)
            words += self._variable(whole, depth) if whole else [self.text(word, depth)]
        return words[:_MOST_LENGTH]

    def text(self, written: str, depth: int = 0) -> str:
        if "$" not in written:
            return written
        filled = _REFERENCE.sub(lambda found: " ".join(self._variable(found, depth)), written)
        return filled[: max(_MOST_LENGTH, len(written))]

    def reads(self, name: str) -> bool:
        return bool(re.search(rf"\$\{{?[#!]?{name}\b", self.shell.code))

    def _variable(self, reference: re.Match[str], depth: int) -> list[str]:
        name = reference[1] or reference[3]
        if name not in self._values or depth >= _MOST_DEPTH:
            return [reference[0]]
        if (name, depth) not in self._known:
            self._known[name, depth] = self._value(name, depth + 1)
        return self._known[name, depth]

    def _value(self, name: str, depth: int) -> list[str]:
        def own(found: re.Match[str]) -> str:
            """`X="$X more"` adds to a variable, and `X=${X:-4}` gives it a default."""
            return found[2] or "" if name in (found[1], found[3]) else found[0]

        written = ([_REFERENCE.sub(own, word) for word in words] for words in self._values[name])
        values = [self.words(_split(words), depth) for words in written]
        if any(_IS_FLAG.match(word) for words in values for word in words):
            return [word for words in values for word in words][:_MOST_LENGTH]
        texts = dict.fromkeys(" ".join(words) for words in values if words)
        return [EITHER.join(texts)[:_MOST_LENGTH]] if texts else []

    def _each_trait(self) -> Iterator[tuple[Trait, str]]:
        for assignment in self.shell.assignments:
            if assignment.exported or assignment.name in _GIVEN:
                value = " ".join(assignment.words) or " ".join(self.words([f"${assignment.name}"]))
                yield Trait(VARIABLE, assignment.name), self.text(value)
        alterations = {command for command, _ in self.deeds}
        for command, words in self.commands:
            yield from self._command_traits(command, words)
            if command in alterations or installs_packages(words):
                inputs = (f"< {self.text(path)}" for path in command.inputs)
                yield Trait(SETUP, " ".join([*words, *inputs])), ""

    def _command_traits(self, command: Command, words: list[str]) -> Iterator[tuple[Trait, str]]:
        if command.heredoc and words[:1] in (["cat"], ["tee"]):
            options = options_in(self.text(command.heredoc))
            yield from ((Trait(OPTION, key), value) for key, value in options.items())
        if not (role := role_of(words)):
            return
        if words[0] == "env":
            settings = (re.fullmatch(r"([A-Za-z_]\w*)=(.*)", word) for word in words)
            yield from ((Trait(VARIABLE, s[1]), s[2]) for s in settings if s)
        engine, own_words = _engine(words)
        for flag in _each_flag(own_words):
            flags = flags_of(parse_flags(flag, dialect_of(engine)))
            yield from ((Trait(FLAG, name, role), value) for name, value in flags.items())


def as_script(path: str, content: bytes) -> Script | None:
    """A file as a script, if it is shell."""
    return _script(content) if is_shell(path, content) else None


def inline_script(words: Sequence[str]) -> Script | None:
    """The script that a command hands to a shell with -c."""
    is_inline = words[1:] and re.search(r"\b(ba)?sh( -\w+)* -\w*c$", " ".join(words[:-1]))
    return _script(words[-1].encode()) if is_inline else None


def called_functions(scripts: Sequence[Script]) -> set[str | None]:
    """The functions that some files can reach from their top level, which is None."""
    reached: set[str | None] = set()
    pending: list[str | None] = [None]
    while pending:
        if (function := pending.pop()) not in reached:
            reached.add(function)
            for script in scripts:
                pending += script.calls.get(function, ())
    return reached


@cache
def _script(content: bytes) -> Script:
    return Script(content)


def _split(words: Sequence[str]) -> list[str]:
    """A string that holds flags is split into words, as the shell does where it is used."""
    if len(words) == 1 and _SEVERAL_WORDS.match(words[0]):
        parts = re.findall(r"(?:\$\(\(.*?\)\)|'[^']*'|\{.*\}(?!\S)(?=\s+-|$)|\S)+", words[0])
        return [part.strip("'") for part in parts]
    return [word for word in words if word]


def role_of(words: Sequence[str]) -> str | None:
    """Whether a command starts the server or the load client, or neither."""
    if _CLIENT.search(" ".join(words[:4])):
        return CLIENT
    if not words or _NO_SERVER.match(words[0]):
        return None
    serves = _engine(words)[0] or "--port" in words or "\0--port=" in "\0".join(words)
    return SERVER if serves else None


def _engine(words: Sequence[str]) -> tuple[str | None, Sequence[str]]:
    """The engine that a command starts, and its words less those of a wrapper such as mpirun."""
    text = "\0".join(words)
    for engine, pattern in _ENGINES.items():
        if found := pattern.search(text):
            return engine, words[text.count("\0", 0, found.start()) :]
    return None, words


def _each_flag(words: Sequence[str]) -> Iterator[Sequence[str]]:
    """Each flag with its values, since branches may give one flag several times."""
    starts = [index for index, word in enumerate(words) if _IS_FLAG.match(word)]
    for start, end in zip(starts, [*starts[1:], len(words)], strict=False):
        yield words[start:end]
