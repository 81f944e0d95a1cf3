"""Walks statements: lists, branches, loops, pipes and redirections."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from tokendyno.shell.walk import nodes
from tokendyno.shell.walk.builtins import negated, test_status
from tokendyno.shell.walk.commands import run_command
from tokendyno.shell.walk.expansion import items_of, pattern_of, sum_of, text_of
from tokendyno.shell.walk.nodes import Node, Unfollowable
from tokendyno.shell.walk.questions import NUMERIC
from tokendyno.shell.walk.state import (
    FALSE,
    FLOW,
    INPUT,
    OUTPUT,
    READ,
    STOPS_ON_ERROR,
    TRUE,
    WRITE,
    Effect,
    ShellState,
    Value,
    truth_of,
)
from tokendyno.shell.walk.values import BETWEEN, is_several, unknown

_MOST_STEPS = 50_000
_MOST_ROUNDS = 64  # Of a loop that is walked round by round.
_OF_OUTPUT = re.compile(r"[1&]?>[>|&]?")
_NO_FILE = re.compile(r"/dev/(null|stderr)|\d|-")


def run(shell: ShellState, node: Node) -> None:
    _WALKERS[type(node)](shell, node)


def _block(shell: ShellState, block: nodes.Statements) -> None:
    shell.steps += len(block.statements)
    if shell.steps > _MOST_STEPS:
        raise Unfollowable("it is too long")
    if not block.statements:
        shell.status = TRUE
    for statement in block.statements:
        _WALKERS[type(statement)](shell, statement)
        if not shell.live:
            return
        if shell.status == FALSE and _stops(shell, statement):
            shell.emit(FLOW, "failed")


def _stops(shell: ShellState, failed: Node) -> bool:
    is_excused = shell.tests or isinstance(failed, nodes.AndOr | nodes.Not | nodes.If)
    return STOPS_ON_ERROR in shell.variables and not is_excused


def _tested(shell: ShellState, condition: Node) -> str:
    shell.tests += 1
    run(shell, condition)
    shell.tests -= 1
    return shell.status


def _if(shell: ShellState, node: nodes.If) -> None:
    status = _tested(shell, node.condition)
    if shell.live:
        shell.branch(status, partial(run, shell, node.then), partial(run, shell, node.otherwise))


def _and_or(shell: ShellState, node: nodes.AndOr) -> None:
    def stop() -> None:
        shell.status = TRUE if not node.is_and else FALSE if truth_of(status) is None else status

    status, go_on = _tested(shell, node.left), partial(run, shell, node.right)
    if shell.live:
        shell.branch(status, *((go_on, stop) if node.is_and else (stop, go_on)))


def _not(shell: ShellState, node: nodes.Not) -> None:
    shell.status = negated(_tested(shell, node.body))


def _comparison(shell: ShellState, node: nodes.Test) -> None:
    operator, (first, *rest) = node.operator, node.operands
    if operator in NUMERIC:
        left, right = (sum_of(shell, each) for each in node.operands)
        shell.status = shell.status_of(operator, left, right)
    elif operator == "=~":
        question = operator, text_of(shell, first), pattern_of(shell, rest[0], is_regex=True)
        shell.status = shell.status_of(*question)
        shell.variables["BASH_REMATCH"] = unknown("groups", *question)
    elif operator in ("=", "==", "!="):
        status = shell.status_of("==", text_of(shell, first), pattern_of(shell, rest[0]))
        shell.status = negated(status) if operator == "!=" else status
    else:
        shell.status = test_status(shell, operator, *(text_of(shell, w) for w in node.operands))


def _arithmetic(shell: ShellState, node: nodes.Arithmetic) -> None:
    shell.status = shell.status_of("is true", sum_of(shell, node.expression))


def _case(shell: ShellState, node: nodes.CaseOf) -> None:
    def try_arms(start: int) -> None:
        for at, (patterns, body) in enumerate(node.arms[start:], start):
            texts = [pattern_of(shell, pattern) for pattern in patterns]
            statuses = [TRUE if t == "*" else shell.status_of("==", subject, t) for t in texts]
            if undecided := [status for status in statuses if status != FALSE]:
                status = TRUE if TRUE in undecided else unknown("any", *undecided)
                shell.branch(status, partial(run, shell, body), partial(try_arms, at + 1))
                return
        shell.status = TRUE

    subject = text_of(shell, node.subject)
    try_arms(0)


def _for(shell: ShellState, node: nodes.For) -> None:
    def one_round(item: str) -> None:
        shell.set(node.name, item)
        run(shell, node.body)
        shell.land(start, "continue")

    items, start = items_of(shell, node.words), len(shell.jumps)
    if len(items) > _MOST_ROUNDS or any(map(is_several, items)):
        _repeat(shell, partial(one_round, unknown("one of", *items)), start)
    else:
        for item in items:
            if shell.live:
                one_round(item)
    shell.land(start, "break")


def _while(shell: ShellState, node: nodes.While) -> None:
    def body() -> None:
        run(shell, node.body)
        shell.land(start, "continue")
        if node.step and shell.live:
            _tested(shell, node.step)

    def leave() -> None:
        shell.status = TRUE
        shell.jump("break")

    def one_round() -> None:
        status = _tested(shell, node.condition)
        if shell.live:
            shell.branch(status, body, leave)

    start = len(shell.jumps)
    for _ in range(_MOST_ROUNDS):
        if not shell.live or len(shell.jumps) > start:  # From here on, its rounds can't be counted.
            break
        one_round()
    if shell.live:
        _repeat(shell, one_round, start)
    shell.land(start, "break")


def _repeat(shell: ShellState, one_round: Callable[[], None], start: int) -> None:
    """Any number of rounds. Whatever a round changes is unknown, in every round and after them."""
    first, changed, path = shell.snapshot(), set[str](), shell.path
    sizes = len(shell.effects), len(shell.children), len(shell.jumps)
    while True:
        for name in changed:
            shell.variables[name] = _blurred(shell.get(name), name)
        before = shell.snapshot()
        shell.path = unknown("again", path)
        one_round()
        shell.path = path
        now = shell.variables.items() - before.variables.items() if shell.live else set()
        if changed.issuperset(name for name, _ in now):
            break
        changed.update(name for name, _ in now)
        shell.restore(first)
        del shell.effects[sizes[0] :], shell.children[sizes[1] :], shell.jumps[sizes[2] :]
    updates = [
        f"{name}={BETWEEN.join(v) if isinstance(v, tuple) else v}"
        for name, v in sorted(now)
        if name != OUTPUT
    ]
    shell.effects.insert(sizes[0], Effect(FLOW, ("repeat",)))
    shell.emit(FLOW, "again", *updates)
    printed = dict(now).get(OUTPUT)
    shell.restore(before._replace(exported=shell.exported, status=unknown("loop")))
    if printed is not None:
        shell.swap(OUTPUT, unknown("printed", str(printed)), since=sizes[2])


def _blurred(value: Value, name: str) -> Value:
    if isinstance(value, str) or (not value and name != "@"):
        return unknown("changing", name, "".join(value))
    return (unknown("changing", name, *value, is_several=True),)


def _subshell(shell: ShellState, node: nodes.Subshell) -> None:
    with shell.subshell():
        run(shell, node.body)
    if node.in_background:
        shell.emit(FLOW, "&")
        shell.variables["!"], shell.status = unknown("job after", shell.text("!")), TRUE


def _pipeline(shell: ShellState, node: nodes.Pipeline) -> None:
    outer_input, statuses = shell.variables.get(INPUT), []
    for stage in node.stages:
        is_last = stage is node.stages[-1]
        outer = None if is_last else shell.swap(OUTPUT, "")
        with shell.subshell():
            run(shell, stage)
        statuses.append(shell.status)
        shell.swap(INPUT, outer_input if is_last else shell.swap(OUTPUT, outer))
    shell.status = unknown("pipe", *statuses)


def _redirected(shell: ShellState, node: nodes.Redirected) -> None:
    outer: dict[str, Value | None] = {}
    written, start = None, len(shell.jumps)
    targets = [(redirect.operator, text_of(shell, redirect.word)) for redirect in node.redirects]
    for operator, target in targets:
        is_file = "<<" not in operator and not _NO_FILE.fullmatch(target)
        if "<" in operator:
            if is_file:
                shell.emit(READ, target)
            outer.setdefault(INPUT, shell.swap(INPUT, _content_of(target) if is_file else target))
        elif _OF_OUTPUT.fullmatch(operator) and target not in ("1", "/dev/stdout"):
            is_kept = is_file or (target.isdecimal() and target != "2")
            outer.setdefault(OUTPUT, shell.swap(OUTPUT, "" if is_kept else None))
            written = (operator, target) if is_kept else None
        elif is_file:
            shell.emit(WRITE, operator, target)
    if node.body == nodes.Simple([], []):  # As in `$(< file)`.
        shell.print(shell.text(INPUT))
    run(shell, node.body)
    if written:
        left = [jump.state.variables.get(OUTPUT, "") for jump in shell.jumps[start:]]
        shell.emit(WRITE, *written, text="".join(map(str, [shell.text(OUTPUT), *left])))
    for name, value in outer.items():
        shell.swap(name, value, since=start)


def _content_of(file: str) -> str:
    return unknown("content", file, shown=f"< {file}")


def _define(shell: ShellState, function: nodes.Code) -> None:
    if (shell.path or shell.jumps) and shell.functions.get(function.name, function) is not function:
        raise Unfollowable(f"{function.name} has two meanings")
    shell.functions = shell.functions | {function.name: function}
    shell.status = TRUE


_WALKERS: dict[type, Callable[[ShellState, Any], None]] = {
    nodes.Simple: run_command,
    nodes.Statements: _block,
    nodes.Redirected: _redirected,
    nodes.Pipeline: _pipeline,
    nodes.Not: _not,
    nodes.AndOr: _and_or,
    nodes.Subshell: _subshell,
    nodes.If: _if,
    nodes.CaseOf: _case,
    nodes.For: _for,
    nodes.While: _while,
    nodes.Test: _comparison,
    nodes.Arithmetic: _arithmetic,
    nodes.Code: _define,
}
