"""Lists the words of a walk that may name files, with the givens in them left open."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from tokendyno.shell.mentions import TAKE_FOLDERS, module_paths
from tokendyno.shell.variables import UNKNOWN as HOLE
from tokendyno.shell.walk.state import EXPORT, FLOW, FORGET, READ, RUN, WRITE, Effect
from tokendyno.shell.walk.values import GIVEN, UNKNOWN, UNKNOWNS, about, options_of
from tokendyno.shell.walk.walks import Walk

_PATH = re.compile("[\\w\0\1\ue000\ue002./*?+@~-]+")
_OPEN_NO_FILE = frozenset(["chmod", "chown", "mkdir", "ls", "rm", "touch", "test", "stat"])
# Such unknowns come from a condition or from a command, which is an effect of its own.
_SAY_NOTHING_NEW = re.compile(r"status|if|and( not)?|again|pipe|not|any|test|cd|source|-\w")


class Mention(NamedTuple):
    """Text that may be a path. `HOLE` stands for what is unknown in it."""

    path: str
    cwd: str
    file: str  # The script that names it.
    is_copied: bool = False  # Where it is a folder, all that it holds is taken.


class Paths(NamedTuple):
    fixed: frozenset[Mention]
    open: tuple[Mention, ...]  # Those with givens.
    made: frozenset[str]  # The folders that it makes, and the files that it writes anew.
    copies: tuple[tuple[str, str], ...]  # The source and the target of each `cp`.


def paths_in(text: str) -> list[str]:
    """The whole text is among them, for a name with a space."""
    lines = (line for line in text.split("\n") if not line.lstrip().startswith("#"))
    found = (path for line in lines for path in (line, *_PATH.findall(line)))
    return [path for path in found if "/" in path or "." in path or GIVEN in path]


@cache
def paths_of(walk: Walk) -> Paths:
    effects = dict.fromkeys(walk.effects)
    named = {each for effect in effects for each in _named_by(effect)}
    commands = [effect.words for effect in effects if effect.kind == RUN]
    made = {path for words in commands if words[0] == "mkdir" for path in words[1:]}
    made |= {e.words[1] for e in effects if e.kind == WRITE and not e.words[0].endswith(">>")}
    is_open = [each for each in named if GIVEN in each.path or GIVEN in each.cwd]
    return Paths(
        fixed=frozenset(named.difference(is_open)),
        open=tuple(is_open),
        made=frozenset(made),
        copies=tuple(
            (words[-2], words[-1]) for words in commands if words[0] == "cp" and words[2:]
        ),
    )


@cache
def _named_by(effect: Effect) -> tuple[Mention, ...]:
    program = posixpath.basename(effect.words[0]) if effect.kind == RUN else ""
    if effect.kind in (FLOW, FORGET) or program in _OPEN_NO_FILE:
        return ()
    words = [word for at, word in enumerate(effect.words) if at != effect.script]
    if effect.kind in (EXPORT, WRITE):  # Neither a variable's name nor the written file is read.
        words = words[1:] if effect.kind == EXPORT else []
    is_copied = program in TAKE_FOLDERS
    paths = [path for word in (*words, effect.text, *effect.env) for path in _paths_behind(word)]
    if is_copied or effect.kind == READ:
        paths += words
    if "-m" in words[:-1]:
        paths += module_paths(words[words.index("-m") + 1])
    cwd = UNKNOWNS.sub(HOLE, effect.cwd)
    return tuple(Mention(path, cwd, effect.file, is_copied) for path in dict.fromkeys(paths))


@cache
def _paths_behind(text: str) -> tuple[str, ...]:
    """Those in each thing that a text can be, and in what its unknowns came from."""
    if UNKNOWN not in text:
        return tuple(paths_in(text))
    own = (path for option in options_of(text, HOLE) for path in paths_in(option))
    inner = (path for each in _sources_of(text) for path in _paths_behind(each))
    return tuple(dict.fromkeys([*own, *inner]))


def _sources_of(text: str) -> Iterator[str]:
    for it in map(about, UNKNOWNS.findall(text)):
        yield from it.options
        if not _SAY_NOTHING_NEW.fullmatch(it.origin[0]):
            yield from it.origin
