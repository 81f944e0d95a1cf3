"""The commands that a walk carries out itself: the shell's own, and a few that only shape paths.

Each gives its exit status, or None to be taken for any other program.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from functools import partial

from tokendyno.shell.walk.assignments import lose_track
from tokendyno.shell.walk.calls import walk_body
from tokendyno.shell.walk.expansion import emptiness_of, parent_of, sum_of
from tokendyno.shell.walk.nodes import Code, Unfollowable
from tokendyno.shell.walk.parser import parse
from tokendyno.shell.walk.questions import NUMERIC
from tokendyno.shell.walk.scanner import unescaped
from tokendyno.shell.walk.state import (
    ARGUMENTS,
    EXPORTS_ALL,
    FALSE,
    FLOW,
    FOLDERS,
    INPUT,
    OUTPUT,
    RUN,
    STOPS_ON_ERROR,
    TRAPS,
    TRUE,
    UNSET,
    ShellState,
    truth_of,
)
from tokendyno.shell.walk.values import (
    GIVEN,
    UNKNOWN,
    UNKNOWNS,
    about,
    is_several,
    may_be_empty,
    unknown,
)

Arguments = Sequence[str]
_SETS_ONLY_PATHS = re.compile(r"/bin/(activate|env)$")  # Of Python's environments, and of uv.
_PLAIN_FORMAT = re.compile(r"(?:[^%]|%s)*")


def negated(status: str) -> str:
    truth = truth_of(status)
    return unknown("not", status) if truth is None else FALSE if truth else TRUE


def test_status(shell: ShellState, operator: str, *operands: str) -> str:
    if operator in ("-z", "-n"):
        status = emptiness_of(shell, operands[0])
        return status if operator == "-z" else negated(status)
    if operator == "-v":
        shell.computed_names.append(operands[0])
        return unknown(operator, operands[0], str(shell.get(operands[0])))
    kinds = {
        "-f": ["is file"],
        "-r": ["is file"],
        "-d": ["is folder"],
        "-e": ["is file", "is folder"],
    }
    is_there = any(
        shell.ask(kind, shell.text("PWD"), operands[0]) for kind in kinds.get(operator, ())
    )
    return TRUE if is_there else unknown(operator, *operands)


def _test(shell: ShellState, words: Arguments) -> str:
    if not any(map(is_several, words)):
        match words:
            case []:
                return FALSE
            case [text]:
                return test_status(shell, "-n", text)
            case [left, "=" | "==" | "!=" as operator, right]:
                status = shell.status_of("=", left, right)
                return negated(status) if operator == "!=" else status
            case [left, operator, right] if operator in NUMERIC:
                return shell.status_of(operator, left, right)
            case ["!", *rest] if (
                len(rest) <= 3 and truth_of(status := _test(shell, rest)) is not None
            ):
                return negated(status)
            case [operator, operand] if re.fullmatch(r"-\w", operator):
                return test_status(shell, operator, operand)
    return unknown("test", *words)


def _echo(shell: ShellState, words: Arguments) -> str:
    if OUTPUT in shell.variables:
        flags = words[0] if words and re.fullmatch(r"-[neE]+", words[0]) else ""
        text = " ".join(words[bool(flags) :]) + "\n" * ("n" not in flags)
        shell.print(unescaped(text) if "e" in flags else text)
    return TRUE


def _printf(shell: ShellState, words: Arguments) -> str:
    name, words = (words[1], words[2:]) if words[1:] and words[0] == "-v" else (None, words)
    form, *values = words or [""]
    if (
        _PLAIN_FORMAT.fullmatch(form)
        and form.count("%s") == len(values)
        and not any(map(is_several, words))
    ):
        text = unescaped(form) % tuple(values)
    else:
        text = unknown("printf", *words)
    if name:
        shell.computed_names.append(name)
        shell.set(name, text)
    else:
        shell.print(text)
    return TRUE


def _read(command: str, shell: ShellState, words: Arguments) -> str:
    """Any name among its arguments may be one that it sets."""
    origin = command, *words, shell.text(INPUT), shell.text("IFS")
    if command == "getopts":
        origin, words = (*origin, *shell.variables[ARGUMENTS]), [*words[1:2], "OPTARG"]
    for name in filter(str.isidentifier, words):
        shell.computed_names += [name] * (name not in shell.stack[-1].names)
        shell.set(name, unknown(name, *origin))
    if command != "getopts" and INPUT in shell.variables:
        shell.variables[INPUT] = unknown("rest", *origin)
    return unknown(*origin)


def _jump(kind: str, shell: ShellState, words: Arguments) -> str:
    if kind in ("break", "continue"):
        shell.jump(kind, int(words[0]) if words and words[0].isdecimal() else 1)
    else:
        shell.status = shell.text_of("text", words[0]) if words else shell.status
        if kind == "exit" and not shell.path:
            run_traps(shell)
        shell.jump(kind)
    return shell.status


def _shift(shell: ShellState, words: Arguments) -> str:
    count, arguments = "".join(words[:1]) or "1", tuple(shell.variables[ARGUMENTS])
    if not count.isdecimal() or any(map(is_several, arguments[: int(count)])):
        shell.variables[ARGUMENTS] = (unknown("shift", count, *arguments, is_several=True),)
    elif int(count) > len(arguments):
        return FALSE
    else:
        shell.variables[ARGUMENTS] = arguments[int(count) :]
    return TRUE


def _set(shell: ShellState, words: Arguments) -> str:
    for at, word in enumerate(words):
        if word == "--" or not (
            word.startswith(("-", "+")) or (at and words[at - 1].endswith("o"))
        ):
            shell.variables[ARGUMENTS] = tuple(words[at + (word == "--") :])
            break
        option = {"errexit": "e", "allexport": "a", "xtrace": "x"}.get(word, word)
        sign, letters = (word[0], word[1:]) if word[0] in "-+" else (words[at - 1][0], [option])
        for letter in letters:
            if f"-{letter}" in (STOPS_ON_ERROR, EXPORTS_ALL):
                shell.swap(f"-{letter}", TRUE if sign == "-" else None)
            elif letter not in ("x", "v", "o", "u", "E"):
                shell.emit(FLOW, sign + letter)
    return TRUE


def _unset(shell: ShellState, words: Arguments) -> str:
    for word in (each for each in words if not each.startswith("-")):
        name = word.partition("[")[0]
        shell.computed_names += [name] * (name not in shell.stack[-1].names)
        if "-f" in words:
            raise Unfollowable("unset -f")
        if word.isidentifier():
            shell.unexport(name)
            shell.variables[name] = UNSET
        elif name.isidentifier():
            shell.variables[name] = unknown("without item", word, str(shell.get(name)))
        else:
            lose_track(shell, "unset", word)
    return TRUE


def _cd(shell: ShellState, words: Arguments) -> str:
    target = next((word for word in words if word == "-" or not word.startswith("-")), "-")
    cwd = shell.text("PWD")
    if target == "-" or target[:1] in (UNKNOWN, GIVEN):
        known = shell.text_of("text", target) if target[:1] == GIVEN else ""
        target = known or (target if target != "-" else unknown("last folder", cwd))
    is_there = shell.ask("is folder", cwd, target)
    path = target if target[:1] == UNKNOWN else posixpath.join(cwd, target)
    shell.variables["PWD"] = path if UNKNOWN in path or GIVEN in path else posixpath.normpath(path)
    return TRUE if is_there else unknown("cd", path)


def _pushd(shell: ShellState, words: Arguments) -> str:
    shell.variables[FOLDERS] = (*shell.variables.get(FOLDERS, ()), shell.text("PWD"))
    return _cd(shell, words)


def _popd(shell: ShellState, _: Arguments) -> str:
    *rest, last = tuple(shell.variables.get(FOLDERS) or [shell.text("PWD")])
    shell.variables |= {FOLDERS: tuple(rest), "PWD": last}
    return TRUE


def _path_part(command: str, shell: ShellState, words: Arguments) -> str | None:
    paths = [word for word in words if not word.startswith("-")]
    if command == "pwd":
        result: str | None = shell.text("PWD")
    elif len(paths) != 1:
        return None
    elif command in ("realpath", "readlink"):
        follows = command == "realpath" or "-f" in words
        result = next(
            iter(shell.ask("real path", shell.text("PWD"), paths[0]) if follows else ()), None
        )
    elif folder := parent_of(
        path := shell.text_of("text", paths[0]) if GIVEN in paths[0] else paths[0]
    ):
        result = folder if command == "dirname" else path[len(folder) + 1 :]
    else:
        return None
    if result is not None:
        shell.print(f"{result}\n")
    return None if result is None else TRUE


def _source(shell: ShellState, words: Arguments) -> str | None:
    def each(found: Sequence[Code | None]) -> None:
        if found[1:]:
            shell.branch(
                unknown("source", words[0], str(len(found))),
                partial(each, found[:1]),
                partial(each, found[1:]),
            )
        elif found[0]:
            shell.sourced.append(found[0])
            walk_body(shell, found[0], tuple(words[1:]) or None)
        else:
            lose_track(shell, "source", *words)
            shell.status = unknown("source", *words)

    if not words or _SETS_ONLY_PATHS.search(words[0]):
        return None
    each(shell.ask("scripts", shell.text("PWD"), words[0]))
    return shell.status


def _eval(shell: ShellState, words: Arguments) -> str:
    text = " ".join(words)
    if UNKNOWNS.fullmatch(text) and not is_several(text) and about(text).options:
        _eval_each(shell, text, about(text).options)
        return shell.status
    if may_be_empty("".join(text.split()[:1])) and text.strip():
        lose_track(shell, "eval", text)
        return unknown("eval", text)
    code = parse(text, shell.stack[-1].file)
    shell.computed_names += code.names
    shell.run(code.body)
    return shell.status


def _eval_each(shell: ShellState, choice: str, options: Sequence[str]) -> None:
    """A command that undecided branches have chosen is walked as each that it can be."""

    def first() -> None:
        shell.status = _eval(shell, options[:1])

    if options[1:]:
        others = partial(_eval_each, shell, choice, options[1:])
        shell.branch(unknown("is", choice, options[0]), first, others)
    else:
        first()


def _trap(shell: ShellState, words: Arguments) -> str:
    """A handler is walked with the variables of now, and again with those at the script's end."""
    if words and words[0] not in ("-", ""):
        shell.emit(FLOW, "trap", *words[1:])
        shell.variables[TRAPS] = tuple(dict.fromkeys([*shell.variables.get(TRAPS, ()), words[0]]))
        _handle(shell, words[0])
    return TRUE


def run_traps(shell: ShellState) -> None:
    for handler in shell.variables.pop(TRAPS, ()):
        _handle(shell, handler)


def _handle(shell: ShellState, handler: str) -> None:
    status = shell.status
    with shell.subshell():
        shell.status = unknown("the status at a trap")
        _eval(shell, [handler])
    shell.status = status


def _let(shell: ShellState, words: Arguments) -> str:
    return shell.status_of("is true", [sum_of(shell, word) for word in words or ["0"]][-1])


def _shopt(shell: ShellState, words: Arguments) -> str:
    if {"nocasematch", "lastpipe", "expand_aliases"} & {*words}:
        raise Unfollowable("shopt")
    shell.emit(RUN, "shopt", *words)
    return TRUE


BUILTINS: dict[str, Callable[[ShellState, Arguments], str | None]] = {
    **dict.fromkeys((":", "true"), lambda *_: TRUE),
    "false": lambda *_: FALSE,
    "test": _test,
    "[": lambda shell, words: _test(shell, words[:-1]),
    "echo": _echo,
    "printf": _printf,
    **{name: partial(_read, name) for name in ("read", "mapfile", "readarray", "getopts")},
    **{name: partial(_jump, name) for name in ("return", "exit", "break", "continue")},
    **{
        name: partial(_path_part, name)
        for name in ("pwd", "dirname", "basename", "realpath", "readlink")
    },
    "shift": _shift,
    "set": _set,
    "unset": _unset,
    "cd": _cd,
    "pushd": _pushd,
    "popd": _popd,
    **dict.fromkeys(("source", "."), _source),
    "eval": _eval,
    "trap": _trap,
    "let": _let,
    "shopt": _shopt,
}
