"""Finds the script that a command starts, and the variables that reach it.

`srun`, `env` and their kin pass on what is exported, and a container gets what `-e` names. Behind
any other program, all variables are unknown.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from tokendyno.shell.variables import ROOT
from tokendyno.shell.walk.builtins import run_traps
from tokendyno.shell.walk.nodes import Code
from tokendyno.shell.walk.parser import parse
from tokendyno.shell.walk.state import (
    ANY_MAY_BE_SET,
    ARGUMENTS,
    FLOW,
    IN_SUBSTITUTION,
    NOTHING_INHERITED,
    OUTPUT,
    TRUE,
    Child,
    Effect,
    ShellState,
    Value,
)
from tokendyno.shell.walk.values import (
    UNKNOWN,
    UNKNOWNS,
    about,
    is_several,
    may_be_empty,
    options_of,
    texts_behind,
    unknown,
)

_SHELL = re.compile(r"(?:.*[/=])?(?:ba|da)?sh")
_SCRIPT = re.compile(r"[^-\s=][^\s=]*\.(?:sh|bash|slurm|sbatch)")
_MAY_START = re.compile(rf"sh\0|\.slurm\0|\.sbatch\0|{UNKNOWN}")
_PASSES_ON = re.compile(
    r"(?:.*/)?(?:srun|sbatch|salloc|env|exec|command|timeout|nohup|setsid|numactl|taskset|stdbuf|flock)"
)
_SETTING = re.compile(r"([A-Za-z_]\w*)(?:=(.*))?", re.DOTALL | re.ASCII)
_IN_UNKNOWN_FOLDER = re.compile(rf"{UNKNOWNS.pattern}/([\w.-]+)")
_CODE_FLAG = re.compile(r"-\w*c")


class _Given(NamedTuple):
    env: dict[str, Value]
    inherits: bool
    is_open: bool  # Whether any other variable may be set too.


def start_script(shell: ShellState, command: Effect) -> bool:
    """Note a command that starts a script, with what that does. False for any other command."""
    words = command.words
    if not _MAY_START.search("\0".join(words) + "\0"):
        return False
    shell_at = next((at for at, word in enumerate(words) if _SHELL.fullmatch(word)), None)
    is_runner = shell_at is not None or _PASSES_ON.fullmatch(words[0]) or _is_container(words)
    for at, word in enumerate(words if is_runner else words[:1]):
        if shell_at is not None and at > shell_at + 1 and _CODE_FLAG.fullmatch(words[at - 1]):
            return _inline(shell, command, at, word)
        if all(map(_SCRIPT.fullmatch, options_of(word, "x"))):
            return _file(shell, command, at)
    reads_input = shell_at is not None and all(w.startswith("-") for w in words[shell_at + 1 :])
    return reads_input and _inline(shell, command._replace(text=""), len(words), command.text)


def _inline(shell: ShellState, command: Effect, at: int, text: str) -> bool:
    if may_be_empty(text.strip()):
        return False
    words, file = command.words, shell.stack[-1].file
    code, given = parse(text, file), _given(shell, command, words[:at])
    shell.effects.append(command._replace(words=(*words[:at], "{", *words[at + 1 :])))
    shell.computed_names += code.names
    with shell.subshell():
        kept = {
            name: shell.variables[name]
            for name in (OUTPUT, NOTHING_INHERITED, ANY_MAY_BE_SET)
            if name in shell.variables
        }
        inherited = {
            n: v for n, v in shell.variables.items() if n in shell.exported and given.inherits
        }
        shell.exported = frozenset(inherited | given.env)
        shell.variables = kept | inherited | given.env | _settings(command, words[:at], given)
        shell.variables |= {"0": "bash", ARGUMENTS: words[at + 2 :]}
        shell.functions = {}
        shell.stack.append(code)
        shell.run(code.body)
        if shell.live:
            run_traps(shell)
        shell.stack.pop()
    shell.emit(FLOW, "}")
    return True


def _file(shell: ShellState, command: Effect, at: int) -> bool:
    words = command.words
    given = _given(shell, command, words[:at])
    settings = _settings(command, words[:at], given)
    found: list[Code] = [
        code
        for cwd in dict.fromkeys([command.cwd, settings["PWD"]])
        for code in shell.ask("scripts", cwd, words[at])
        if code
    ]
    if not found and (name := _IN_UNKNOWN_FOLDER.fullmatch(words[at])):
        beside = posixpath.dirname(f"{ROOT}/{shell.stack[-1].file}")
        found = [code for code in shell.ask("scripts", beside, name[2]) if code]
    if not found:
        return False
    env: dict[str, Value] = {}
    if given.inherits:
        names = shell.exported | shell.first_env.keys()
        env = {
            name: shell.variables.get(name, ()) if name in shell.exported else () for name in names
        }
        settings |= {
            name: TRUE for name in (NOTHING_INHERITED, ANY_MAY_BE_SET) if name in shell.variables
        }
    if NOTHING_INHERITED not in settings:
        env = {name: value for name, value in env.items() if value != shell.first_env.get(name)}
    if IN_SUBSTITUTION in shell.variables and at <= 1:  # What it prints is then an effect too.
        settings[OUTPUT] = ""
    texts = {n: v if isinstance(v, str) else None for n, v in (env | given.env).items()}
    shell.children += [
        Child(code, words[at + 1 :], texts, settings) for code in dict.fromkeys(found)
    ]
    shell.effects.append(command._replace(script=at))
    return True


def _settings(command: Effect, before: Sequence[str], given: _Given) -> dict[str, str]:
    moves = _is_container(before) or any(word.startswith("--container-") for word in before)
    settings = {"PWD": ROOT if moves else command.cwd}
    flags = {NOTHING_INHERITED: not given.inherits, ANY_MAY_BE_SET: given.is_open}
    return settings | {name: TRUE for name, is_on in flags.items() if is_on}


def _is_container(words: Sequence[str]) -> bool:
    return "run" in words and any(
        word.endswith(("docker", "podman")) or word[:1] == UNKNOWN
        for word in words[: words.index("run")]
    )


def _given(shell: ShellState, command: Effect, before: Sequence[str]) -> _Given:
    """`before` are the words in front of the script."""
    own = dict(setting.split("=", 1) for setting in command.env)
    is_direct = not before or _SHELL.fullmatch(before[0])
    if _is_container(before):
        named = [word for flag, word in pairwise(before) if flag in ("-e", "--env")]
        named += [word.removeprefix("--env=") for word in before if word.startswith("--env=")]
        inherits, is_open = False, any(word.startswith("--env-file") for word in before)
    elif is_direct or (
        _PASSES_ON.fullmatch(before[0]) and not {"sudo", "ssh", "-i", "-u"} & {*before}
    ):
        lists = [word.removeprefix("--export=") for word in before if word.startswith("--export=")]
        lists += [word for flag, word in pairwise(before) if flag == "--export"]
        named = [item for text in lists for item in text.split(",") if item != "ALL"]
        named += [word for word in before if "=" in word and _SETTING.fullmatch(word)]
        inherits, is_open = all("ALL" in text.split(",") for text in lists), False
    else:
        return _Given({}, inherits=False, is_open=True)
    env: dict[str, Value] = dict(own) if inherits else {}
    for setting in filter(None, map(_SETTING.fullmatch, named)):
        name, value = setting.groups()
        shell.computed_names.append(name)
        outer = shell.get(name) if name in shell.exported or name not in shell.variables else ()
        env[name] = own.get(name, outer) if value is None else value
    for word in (
        w for w in (*before, *named) if is_several(w) or (w in named and w[:1] == UNKNOWN)
    ):
        texts = " ".join(_texts_of(word))
        env |= {name: unknown(name, word) for name in re.findall(r"(\w+)=", texts)}
        is_open = True
    return _Given(env, inherits, is_open)


def _texts_of(word: str) -> Iterator[str]:
    """What a word may be. Where it is a choice, the condition that chooses is no part of that."""
    yield word
    for mark in UNKNOWNS.findall(word):
        if options := about(mark).options:
            yield from (text for option in options for text in _texts_of(option))
        else:
            yield from texts_behind(mark, set())
