"""Calls of functions. Hundreds of scripts call a library alike, so each call is remembered."""

from collections.abc import Hashable
from functools import cache, partial
from typing import NamedTuple

from tokendyno.shell.walk.nodes import Code, Unfollowable, names_in
from tokendyno.shell.walk.questions import Answers, Question
from tokendyno.shell.walk.state import (
    ARGUMENTS,
    FLOW,
    SETTINGS,
    UNFOLLOWED,
    Effect,
    ShellState,
    Value,
)
from tokendyno.shell.walk.values import BETWEEN, about, is_several, texts_behind, unknown


class _Call(NamedTuple):
    asked: dict[Question, Answers]
    effects: list[Effect]
    written: dict[str, Value]
    exported: frozenset[str]  # Of the names in its functions.
    status: str


_calls: dict[Hashable, list[_Call]] = {}


def call(shell: ShellState, function: Code, arguments: tuple[str, ...]) -> None:
    for at, argument in enumerate(arguments):
        if is_several(argument) and about(argument).options:
            _call_with_each(shell, function, arguments, at, about(argument).options)
            return
    reached = _reached(function, shell.functions)
    names, in_order = _names_of(reached)
    before, functions = dict(shell.variables), shell.functions
    key = (
        reached,
        arguments,
        tuple(map(before.get, in_order)),
        shell.exported & names,
        shell.tests > 0,
    )
    for known in _calls.get(key, ()):
        if all(shell.oracle[question] == answers for question, answers in known.asked.items()):
            _replay(shell, known, names)
            return
    asked, shell.asked, start = shell.asked, {}, len(shell.effects)
    unusual = _unusual(shell)
    _enter(shell, function, arguments)
    is_plain = unusual == _unusual(shell) and shell.functions is functions
    if is_plain and shell.live and before.keys() <= shell.variables.keys():
        written = dict(shell.variables.items() - before.items())
        done = shell.asked, shell.effects[start:], written, shell.exported & names, shell.status
        _calls.setdefault(key, []).append(_Call(*done))
    shell.asked = asked | shell.asked


def _unusual(shell: ShellState) -> tuple[int, ...]:
    """It moves with whatever a call does that its text and its variables don't show."""
    return len(shell.computed_names), len(shell.children), len(shell.sourced)


def _replay(shell: ShellState, known: _Call, names: frozenset[str]) -> None:
    shell.asked |= known.asked
    shell.effects += known.effects
    shell.variables |= known.written
    shell.exported, shell.status = shell.exported - names | known.exported, known.status


def _call_with_each(
    shell: ShellState, function: Code, arguments: tuple[str, ...], at: int, options: tuple[str, ...]
) -> None:
    words = options[0].split(BETWEEN) if options[0] else []
    first = partial(call, shell, function, (*arguments[:at], *words, *arguments[at + 1 :]))
    others = partial(_call_with_each, shell, function, arguments, at, options[1:])
    shell.branch(unknown("is", arguments[at], options[0]), first, others) if options[
        1:
    ] else first()


def _enter(shell: ShellState, function: Code, arguments: tuple[str, ...]) -> None:
    if function in shell.stack:  # Its first round has been walked, and all of its text counts.
        count_whole(shell, function.name)
        shell.status = unknown(function.name, *arguments)
        shell.emit(FLOW, shell.status)
        shell.print(shell.status)
        return
    shell.shadowed.append({})
    shell.status = unknown("the status before a call")
    walk_body(shell, function, arguments)
    shell.unshadow(shell.shadowed.pop())


def walk_body(shell: ShellState, code: Code, arguments: tuple[str, ...] | None) -> None:
    """A function or a sourced file, up to its `return`."""
    if shell.stack.count(code) > 1:
        raise Unfollowable(f"{code.file} sources itself")
    outer = None if arguments is None else shell.swap(ARGUMENTS, arguments)
    jumps, path, shell.jumps, shell.path = shell.jumps, shell.path, [], ""
    shell.stack.append(code)
    shell.run(code.body)
    shell.land(0, "return")
    shell.stack.pop()
    if shell.live:  # Where it may have exited, its effects say so, and nothing follows.
        shell.jumps = []
    shell.jumps, shell.path = jumps + shell.jumps, path
    if outer is not None:
        shell.variables[ARGUMENTS] = outer


def count_whole(shell: ShellState, text: str) -> None:
    """Count the functions that a text may call by all that they say."""
    named = {name for each in texts_behind(text, set()) for name in names_in(each)}
    shell.computed_names += named
    for name in sorted(named & shell.functions.keys()):
        for function in _reached(shell.functions[name], shell.functions):
            read = sorted(function.names & shell.variables.keys())
            shell.emit(UNFOLLOWED, *(f"{n}={shell.variables[n]}" for n in read), text=function.text)


def _reached(function: Code, functions: dict[str, Code]) -> tuple[Code, ...]:
    reached = [function]
    for each in reached:
        named = (functions[name] for name in sorted(functions.keys() & each.names))
        reached += [other for other in named if other not in reached]
    return tuple(reached)


@cache
def _names_of(functions: tuple[Code, ...]) -> tuple[frozenset[str], tuple[str, ...]]:
    names = SETTINGS.union(*(function.names for function in functions))
    return names, tuple(names)
