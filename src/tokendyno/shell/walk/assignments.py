"""Assignments, and the commands that declare variables."""

import re

from tokendyno.shell.walk.calls import count_whole
from tokendyno.shell.walk.expansion import fields_of, items_of, text_of
from tokendyno.shell.walk.nodes import Assign, Unfollowable, Word, names_in
from tokendyno.shell.walk.state import ANY_MAY_BE_SET, RUN, TRUE, UNSET, ShellState, Value
from tokendyno.shell.walk.values import GIVEN, texts_behind, unknown

_SETTING = re.compile(r"([A-Za-z_]\w*)(?:=(.*))?", re.DOTALL | re.ASCII)

# Where a text has a variable's name, and yet can't be setting it.
_ONLY_READ = re.compile(
    rf"""(?mx) ^[ \t]*\#.* | \becho\ "[^"]*" | {GIVEN}\w+ | \$\w+ | \$\{{\w+(?!\w|:?=)
    | (?:environ\.get|getenv)\(["']\w+"""
)


def value_for(shell: ShellState, assignment: Assign) -> Value:
    written, old = assignment.value, shell.get(assignment.name)
    olds = (old,) if isinstance(old, str) else old
    if isinstance(written, list):
        items = items_of(shell, written)
        if any(item.startswith("[") and "]=" in item for item in items):
            items = [unknown("table", *items, is_several=True)]
        return (*(olds if assignment.appends else ()), *items)
    text = text_of(shell, written)
    if assignment.subscript is not None:
        return unknown(
            "with item", text_of(shell, assignment.subscript), "+" * assignment.appends, text, *olds
        )
    text = "".join(olds[:1]) + text if assignment.appends else text
    return (text, *olds[1:]) if olds[1:] else text


def declare(shell: ShellState, command: str, words: list[Word | Assign]) -> None:
    """`export`, `local`, `declare`, `typeset` or `readonly`."""
    flags, settings = "", list[tuple[str, Value | None]]()
    for word in words:
        if isinstance(word, Assign):
            settings.append((word.name, value_for(shell, word)))
            continue
        for field in fields_of(shell, [word]):
            if field.startswith(("-", "+")):
                flags += field
            elif setting := _SETTING.fullmatch(field):
                settings.append((setting[1], setting[2]))
                shell.computed_names += [setting[1]] * (field != word)
            else:
                lose_track(shell, command, field)
    if set(flags) & set("fFp"):
        count_whole(shell, " ".join(name for name, _ in settings) or " ".join(shell.functions))
        shell.status = unknown(
            command, flags, *(f"{name} {shell.get(name)}" for name, _ in settings)
        )
        shell.print(shell.status)
        return
    if set(flags) & set("nilu+") and command != "export":
        raise Unfollowable(f"{command} {flags}")
    is_local = command not in ("export", "readonly") and "g" not in flags and shell.shadowed
    for name, value in settings:
        if is_local and name not in shell.shadowed[-1]:
            shell.shadowed[-1][name] = shell.variables.get(name), name in shell.exported
            value = UNSET if value is None else value
        if "n" in flags:
            shell.unexport(name)
        exports = (command == "export" and "n" not in flags) or "x" in flags
        shell.set(name, shell.get(name) if value is None else value, exports)
    shell.status = TRUE


def lose_track(shell: ShellState, *words: str) -> None:
    """Code that is out of sight may have set any variable that it names, or any new one."""
    shell.emit(RUN, *words)
    count_whole(shell, line := " ".join(words))
    texts = (_ONLY_READ.sub(" ", text) for text in texts_behind(line, set()))
    for name in {name for text in texts for name in names_in(text)}:
        if name in shell.variables:
            shell.variables[name] = unknown("set by", name, str(shell.variables[name]), *words)
    shell.variables[ANY_MAY_BE_SET] = TRUE
