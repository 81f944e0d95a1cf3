"""Walks one simple command: assignments, a function, a builtin or a program."""

from typing import cast

from tokendyno.shell.walk.assignments import declare, value_for
from tokendyno.shell.walk.builtins import BUILTINS
from tokendyno.shell.walk.calls import call, count_whole
from tokendyno.shell.walk.children import start_script
from tokendyno.shell.walk.expansion import fields_of
from tokendyno.shell.walk.nodes import Simple, Word
from tokendyno.shell.walk.parser import DECLARATIONS
from tokendyno.shell.walk.state import INPUT, RUN, TRUE, Effect, ShellState
from tokendyno.shell.walk.values import GIVEN, UNKNOWN, unknown


def run_command(shell: ShellState, command: Simple) -> None:
    if not command.words:
        status, start = shell.status, len(shell.effects)
        for assignment in command.assignments:
            shell.set(assignment.name, value_for(shell, assignment))
        if shell.status == status and len(shell.effects) == start:  # No substitution has set it.
            shell.status = TRUE
        return
    first = command.words[0]
    if isinstance(first, str) and first in DECLARATIONS:
        declare(shell, first, command.words[1:])
        return
    words = fields_of(shell, cast(list[Word], command.words))
    env = {each.name: "".join(value_for(shell, each)) for each in command.assignments}
    if words and words[0] != first:
        words[0] = shell.text_of("text", words[0]) if words[0][:1] == GIVEN else words[0]
        shell.computed_names += [words[0]] * (
            words[0].isidentifier() and words[0] not in shell.stack[-1].names
        )
    if words and (words[0] in shell.functions or words[0] in BUILTINS):
        _in_this_shell(shell, words, env)
    elif words and words[0] in DECLARATIONS:
        declare(shell, words[0], list(words[1:]))
    elif words:
        _program(shell, words, env)


def _in_this_shell(shell: ShellState, words: list[str], env: dict[str, str]) -> None:
    function = shell.functions.get(words[0])
    outer = {name: (shell.variables.get(name), name in shell.exported) for name in env}
    for name, value in env.items():
        shell.set(name, value, export=name != "IFS")
    if function:
        call(shell, function, tuple(words[1:]))
    elif (status := BUILTINS[words[0]](shell, words[1:])) is None:
        _program(shell, words, {})
    else:
        shell.status = status
    shell.unshadow(outer)


def _program(shell: ShellState, words: list[str], env: dict[str, str]) -> None:
    replaces_shell = words[0] == "exec" and len(words) > 1
    if words[0][:1] == UNKNOWN:  # It may be a function after all.
        count_whole(shell, words[0])
    settings = tuple(f"{name}={value}" for name, value in sorted(env.items()))
    effect = Effect(
        RUN, tuple(words), shell.text(INPUT), settings, shell.text("PWD"), shell.stack[-1].file
    )
    if not start_script(shell, effect):
        shell.effects.append(effect)
    shown = effect.text if words == ["cat"] else ""
    shell.status = unknown("status", *words, effect.text)
    shell.print(shown or unknown("output", shell.status))
    if replaces_shell:
        shell.jump("exit")
