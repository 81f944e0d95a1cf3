"""One file that a script draws on: its hash with comments aside, and the paths that it mentions."""

import hashlib
import io
import json
import posixpath
import re
import tokenize
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from typing import Any

from tokendyno.base.errors import InputError
from tokendyno.base.files import decode
from tokendyno.base.yaml.document import MOST_BYTES
from tokendyno.base.yaml.parser import Place, parse
from tokendyno.shell.syntax import Command, Shell, is_shell, read_shell
from tokendyno.shell.variables import HOLE, SRT_CONFIGS, Variables

_PATH = re.compile("[\\w\0\1./*?+@~-]+")
_QUOTED_PATH = re.compile(r"""["']([\w./-]*\.\w+)["']""")
_IMPORT = re.compile(r"\s*(?:from\s+([\w.]+)\s+)?import\s+\(?([\w., *]*)")
TAKE_FOLDERS = {"cp", "rsync", "find", "tar"}
_READ_NO_FOLDER = {"cd", "pushd", "mkdir", "rm", "ls", "echo", "printf", "test", "[", "[["}
# Folders elsewhere, such as results/, are as likely written as read.
_AMONG_SCRIPTS = re.compile(f"(^|/)benchmarks/|^{SRT_CONFIGS}/")
# What follows one of these is compared with text, as in `[[ $0 == */agentic/* ]]`, and not opened.
_COMPARE = {"=", "==", "!=", "=~", "-name", "-iname", "-path", "-ipath", "--exclude", "--include"}

_Paths = Callable[[str], list[str]]  # The paths in a word of one file.


@dataclass(frozen=True, eq=False)
class ScriptFile:
    digest: str
    mentions: frozenset[str] = frozenset()  # Paths, with holes.
    sourced: frozenset[str] = frozenset()  # The mentions that are read as shell.
    outputs: frozenset[str] = frozenset()  # The paths that it writes.
    folders: frozenset[str] = frozenset()  # Those that it changes to.
    variables: Variables | None = None

    @cached_property
    def holes(self) -> frozenset[str]:
        """The variables that its paths wait for."""
        return frozenset(name for path in self.mentions for name in HOLE.findall(path))


@lru_cache(maxsize=8192)
def read_script_file(
    path: str, real: str, content: bytes, given: frozenset[str], *, sourced: bool = False
) -> ScriptFile:
    """Shell, Python and YAML are understood. In any other file every byte counts.

    `real` is the path with its links followed, which a script may ask for.
    """
    if len(content) <= MOST_BYTES and b"\0" not in content:
        if sourced or is_shell(path, content):
            shell = read_shell(content)
            variables = Variables(shell.assignments, given)
            variables.locate({path, real}, sourced=sourced)
            return _shell(shell, variables)
        with suppress(InputError, SyntaxError, tokenize.TokenError):
            if path.endswith(".py"):
                return _python(decode(content, path))
            if path.endswith((".yaml", ".yml")):
                return _yaml(decode(content, path), path)
    return ScriptFile(digest(content))


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _shell(shell: Shell, variables: Variables) -> ScriptFile:
    def arguments(*programs: str) -> Iterator[str]:
        for command in shell.commands:
            if len(command.words) > 1 and command.words[0] in programs:
                yield from variables.expand(command.words[1])

    paths = cache(lambda word: list(_paths(word, variables)))
    words = [word for assignment in shell.assignments for word in assignment.words]
    mentions = [m for word in (*words, *shell.unparsed) for m in paths(word)]
    mentions += [m for command in shell.commands for m in _used_by(command, variables, paths)]
    mentions += [f"{folder}/**" for folder in _handed_folders(shell, paths)]
    targets = (word for command in shell.commands for word in command.targets)
    return ScriptFile(
        digest(shell.code.encode()),
        frozenset(mentions),
        sourced=frozenset(arguments("source", ".", "bash", "sh")),
        outputs=frozenset(path for word in targets for path in variables.expand(word)),
        folders=frozenset(arguments("cd", "pushd")),
        variables=variables,
    )


def _used_by(command: Command, variables: Variables, paths: _Paths) -> Iterator[str]:
    words = command.words
    program = words[0] if words else ""
    if program in ("echo", "printf") and not command.targets:
        words = tuple(word for word in words if " " not in word)  # A message is not a use.
    words = tuple(
        w for before, w in pairwise(("", *words)) if before not in _COMPARE or "*" not in w
    )
    for word in (*words, *command.inputs, *filter(None, [command.heredoc])):
        yield from paths(word)
    for before, word in pairwise(words[:-1] if program == "cp" else words):
        if program in TAKE_FOLDERS:
            yield from (f"{path.rstrip('/')}/**" for path in variables.expand(word))
        elif before == "-m" and "python" in program.lower():
            yield from module_paths(word)
        elif before in ("source", "."):
            yield from variables.expand(word)


def _handed_folders(shell: Shell, paths: _Paths) -> set[str]:
    """The arguments and exported values that may be folders, which a program would then read."""

    def folders(words: Iterable[str]) -> set[str]:
        found = (posixpath.normpath(path) for word in words for path in paths(word))
        return set(filter(_AMONG_SCRIPTS.search, found))

    lines = [command.words for command in shell.commands if command.words]
    handed = [word for words in lines if words[0] not in _READ_NO_FOLDER for word in words[1:]]
    handed += [word for each in shell.assignments if each.exported for word in each.words]
    made = (word for words in lines if words[0] == "mkdir" for word in words)
    return folders(handed) - folders(made)


def _paths(word: str, variables: Variables) -> Iterator[str]:
    """The paths in a word, which may be a whole command line or a here-document."""
    for line in word.split("\n"):
        if ("/" in line or "." in line) and not line.lstrip().startswith("#"):
            for text in variables.expand(line):
                found = {text, *_PATH.findall(text)}  # The whole, for a name with a space.
                yield from (path for path in found if "/" in path or "." in path)


def _python(text: str) -> ScriptFile:
    lines = dict(enumerate(text.split("\n"), 1))
    mentions = []
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        line, column = token.start
        if token.type == tokenize.COMMENT:
            lines[line] = lines[line][:column]
        elif token.type in (tokenize.NL, tokenize.NEWLINE):
            lines[line] = lines[line].rstrip()
            if not lines[line]:
                lines[line] = "\0"
        elif token.type == tokenize.STRING and (named := _QUOTED_PATH.fullmatch(token.string)):
            mentions.append(named[1])
    for code in lines.values():
        if found := _IMPORT.match(code):
            mentions += _imported(found[1], found[2])
    code = "\n".join(line for line in lines.values() if line != "\0").rstrip()
    return ScriptFile(digest(code.encode()), frozenset(mentions))


def _imported(package: str | None, listed: str) -> Iterator[str]:
    names = [item.split()[0] for item in listed.split(",") if item.strip(" *")]
    if package:
        names = [package, *(f"{package.removesuffix('.')}.{name}" for name in names)]
    return (path for name in names for path in module_paths(name))


def module_paths(module: str) -> list[str]:
    name = module.lstrip(".")
    path = "../" * (len(module) - len(name) - 1) + name.replace(".", "/")
    return [f"{path}.py", f"{path}/__init__.py", f"{path}/__main__.py"] if name else []


def _yaml(text: str, path: str) -> ScriptFile:
    mentions: list[str] = []

    def spelt(value: Any, place: Place) -> Any:
        if isinstance(value, dict):
            return {key: spelt(item, place.inner[key]) for key, item in value.items()}
        if isinstance(value, list):
            return [spelt(item, place.inner[n]) for n, item in enumerate(value)]
        if not isinstance(value, str):
            return [value, place.spelling]  # To its reader, 1.10 may not be 1.1.
        if "." in value or "/" in value:
            mentions.extend(name for name in _PATH.findall(value) if "*" not in name)
        return value

    with suppress(InputError):
        data, place, mistakes = parse(text, path)
        if not mistakes:
            if isinstance(data, dict) and (setup := data.get("setup_script")):  # srt-slurm's.
                mentions.append(f"{SRT_CONFIGS}/{setup}")
            code = json.dumps(spelt(data, place), sort_keys=True)
            return ScriptFile(digest(code.encode()), frozenset(mentions))
    # A template, several documents or repeated keys: only whole lines are surely comments.
    return ScriptFile(digest(re.sub(r"(?m)^[ \t]*(#.*)?(\n|\Z)", "", text).encode()))
