"""Reads what a benchmark script gives its server: flags, variables, options and set-up.

Nothing is run and no branch is decided, so a trait holds every value that it may take.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from tokendyno.engines import engines
from tokendyno.gate.diff.tampering import clone_folder, tampering
from tokendyno.model.point import SERVER
from tokendyno.plan.options import parse_flags
from tokendyno.plan.recipes import dialect_of
from tokendyno.plan.traits import (
    CLIENT,
    FLAG,
    OPTION,
    PATCH_FILES,
    SETUP,
    UNSET,
    VARIABLE,
    Trait,
    Traits,
    flags_of,
    options_in,
)
from tokendyno.shell.running import inline_code, installs_packages
from tokendyno.shell.syntax import Command, is_shell, read_shell
from tokendyno.shell.words import EITHER, IS_FLAG, Words

_ENGINES = {name: re.compile(engine.starts) for name, engine in engines().items()}
_CLIENT = re.compile(r"benchmark_serving|bench_serving|\bbench serve\b|aiperf profile\b")
_NO_SERVER = re.compile(r"wait_|run_|check_|(echo|printf|curl|grep)$")
NO_OPTIONS = (".py", ".sh", *PATCH_FILES)
_DIFF = re.compile(r"(?m)^@@ -\d")
_DIFF_URL = re.compile(r"https?://\S+\.(diff|patch)\b")
_GIT_CHOOSES = frozenset(["clone", "fetch", "checkout", "switch", "cherry-pick"])
_ENV_UNSETS = re.compile(r"(?<= )(?:-u ?|--unset[ =])([A-Z_][A-Z0-9_]*) ")
# The runner sets these. A script that assigns one does so only for a special case, such as evals.
_GIVEN = frozenset(["MODEL", "MODEL_PATH", "MAX_MODEL_LEN", "PORT", "TP", "CONC", "ISL", "OSL"])


class ShellFile:
    """A script or a library, parsed."""

    def __init__(self, content: bytes) -> None:
        self.shell = read_shell(content)
        self._filled = Words(each for each in self.shell.assignments if each.name not in _GIVEN)
        self.words, self.text = self._filled.words, self._filled.text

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
    def alterations(self) -> list[tuple[Command, str]]:
        """The commands that alter the engine, each with what it does."""
        found = []
        folders: dict[str | None, str] = {}  # By function, since each may be called anywhere.
        clones = [clone for _, words in self.commands if (clone := clone_folder(words))]
        for command, words in self.commands:
            folder = folders.get(command.function, folders.get(None, ""))
            if words[:1] in (["cd"], ["pushd"], ["popd"]):
                to = "".join(words[1:2])
                folder = to if to[:1] in "/$-" else posixpath.normpath(f"{folder}/{to}")
                folders[command.function] = folder
            stdin, targets = self.text(command.heredoc or ""), [*map(self.text, command.targets)]
            if inner := inline_script(command.words):
                found += [(command, does) for _, does in inner.alterations[:1]]
            elif does := tampering(words, stdin, targets, folder, clones):
                found.append((command, does))
        return found

    @cached_property
    def diffs(self) -> set[str]:
        """The diffs that it holds, and the addresses of those that it fetches."""
        held = {c.heredoc for c in self.shell.commands if c.heredoc and _DIFF.search(c.heredoc)}
        return held | {w for _, words in self.commands for w in words if _DIFF_URL.match(w)}

    @cached_property
    def revisions(self) -> set[str]:
        """The git commands that choose which source it builds."""
        commands = (words for _, words in self.commands if words[:1] == ["git"])
        return {" ".join(words) for words in commands if _GIT_CHOOSES.intersection(words)}

    def reads(self, name: str) -> bool:
        return bool(re.search(rf"\$\{{?[#!]?{name}\b", self.shell.code))

    def _each_trait(self) -> Iterator[tuple[Trait, str]]:
        for assignment in self.shell.assignments:
            if assignment.exported or assignment.name in _GIVEN:
                value = " ".join(assignment.words) or " ".join(self.words([f"${assignment.name}"]))
                yield Trait(VARIABLE, assignment.name), self.text(value)
        own = {assignment.name for assignment in self.shell.assignments}
        own -= {assignment.name for assignment in self.shell.assignments if assignment.exported}
        yield from ((Trait(UNSET, name), "") for name in self.shell.unset if name not in own)
        altering = {command for command, _ in self.alterations}
        has_engine = any(pattern.search(self.shell.code) for pattern in _ENGINES.values())
        for command, words in self.commands:
            yield from self._options(command, words)
            yield from settings_in(words, has_engine=has_engine)
            if command in altering or installs_packages(words):
                inputs = (f"< {self.text(path)}" for path in command.inputs)
                yield Trait(SETUP, " ".join([*words, *inputs])), ""

    def _options(self, command: Command, words: list[str]) -> Iterator[tuple[Trait, str]]:
        """What a command writes to a file of options."""
        files = (self.text(path) for path in (*command.targets, *words[1:]))
        is_saved = command.heredoc and words[:1] in (["cat"], ["tee"])
        if is_saved and not any(path.endswith(NO_OPTIONS) for path in files):
            options = self._filled.read(command.heredoc or "", options_in)
            yield from ((Trait(OPTION, key), value) for key, value in options.items())


def settings_in(words: list[str], *, has_engine: bool) -> Iterator[tuple[Trait, str]]:
    """The flags and variables of a command that starts the client, the server or a helper of it."""
    if not (role := role_of(words)):
        return
    if words[0] == "env":
        settings = (re.fullmatch(r"([A-Za-z_]\w*)=(.*)", word) for word in words)
        yield from ((Trait(VARIABLE, s[1]), s[2]) for s in settings if s)
        yield from ((Trait(UNSET, name), "") for name in _ENV_UNSETS.findall(" ".join(words)))
    engine, own_words = engine_in(words)
    if role == SERVER and has_engine and not engine:  # Such as a router, whose flags are its own.
        role = posixpath.basename(words[2] if words[1:2] == ["-m"] else words[0])
    for flag in _each_flag(own_words):
        flags = flags_of(parse_flags(flag, dialect_of(engine)))
        yield from ((Trait(FLAG, name, role), value) for name, value in flags.items())


def as_script(path: str, content: bytes) -> ShellFile | None:
    """A file as a script, if it is shell."""
    return _script(content) if is_shell(path, content) else None


def inline_script(words: Sequence[str]) -> ShellFile | None:
    code = inline_code(words)
    return _script(code) if code else None


@cache
def _script(content: bytes) -> ShellFile:
    return ShellFile(content)


def role_of(words: Sequence[str]) -> str | None:
    """Whether a command starts the server or the load client, or neither."""
    if _CLIENT.search(" ".join(words[:5])):
        return CLIENT
    if not words or _NO_SERVER.match(words[0]):
        return None
    serves = engine_in(words)[0] or "--port" in words or "\0--port=" in "\0".join(words)
    return SERVER if serves else None


def engine_in(words: Sequence[str]) -> tuple[str | None, Sequence[str]]:
    """The engine that a command starts, and its words less those of a wrapper such as mpirun."""
    text = "\0".join(words)
    for engine, pattern in _ENGINES.items():
        if found := pattern.search(text.replace("\0", " ")):
            return engine, words[text.count("\0", 0, found.start()) :]
    return None, words


def _each_flag(words: Sequence[str]) -> Iterator[Sequence[str]]:
    """Each flag with its values, since branches may give one flag several times."""
    starts = [index for index, word in enumerate(words) if IS_FLAG.match(word)]
    for start, end in zip(starts, [*starts[1:], len(words)], strict=False):
        yield words[start:end]
