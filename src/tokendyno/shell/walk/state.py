"""A shell in the middle of a walk: its variables, and their merging after an undecided branch."""

import fnmatch
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from tokendyno.shell.variables import ROOT
from tokendyno.shell.walk.nodes import Code, Node
from tokendyno.shell.walk.questions import Answers, Oracle, Question
from tokendyno.shell.walk.values import BETWEEN, from_outside, options_of, unknown

Value = str | tuple[str, ...]  # An array is a tuple.
UNSET: Value = ()
TRUE, FALSE = "0", "1"  # Exit statuses.

# The rest of a shell's state lies among its variables, so that it is copied and merged with them.
ARGUMENTS = "@"
OUTPUT = ">"  # What has been printed so far. It is absent while that only goes to a log.
INPUT = "<"
IN_SUBSTITUTION = "$("
TRAPS = "trap:"
FOLDERS = "pushd:"
STOPS_ON_ERROR, EXPORTS_ALL = "-e", "-a"
ANY_MAY_BE_SET = "any:"  # Something out of sight may have set any variable.
NOTHING_INHERITED = "new:"  # As in a container.
SETTINGS = frozenset(
    [
        OUTPUT,
        INPUT,
        IN_SUBSTITUTION,
        TRAPS,
        FOLDERS,
        STOPS_ON_ERROR,
        EXPORTS_ALL,
        ANY_MAY_BE_SET,
        "PWD",
        "IFS",
        "!",
    ]
)

_OF_BASH = (
    "RANDOM",
    "SECONDS",
    "LINENO",
    "*UID",
    "PPID",
    "EPOCH*",
    "PIPESTATUS",
    "FUNCNAME",
    "OSTYPE",
    "HOSTTYPE",
    "MACHTYPE",
    "REPLY",
    "OPT*",
    "[$!-]",
)

RUN, EXPORT, FORGET, WRITE, READ, FLOW = "run", "export", "unset", "write", "read", "flow"
UNFOLLOWED = "code"  # A function that may be called in some way that the walk does not see.


class Effect(NamedTuple):
    """One thing that a script does. `FLOW` says under which conditions the others happen."""

    kind: str
    words: tuple[str, ...]  # A command line, a variable and its value, or a file.
    text: str = ""  # A command's input, or a file's content.
    env: tuple[str, ...] = ()  # NAME=value, for this command alone.
    cwd: str = ROOT
    file: str = ""  # Where it is written, which is no part of what it does.
    script: int | None = None  # The word that names a script which is walked in its turn.


class Child(NamedTuple):
    """A script that is started as a process of its own."""

    code: Code
    arguments: tuple[str, ...]
    env: dict[str, str | None]  # What differs from the variables that its parent began with.
    settings: dict[str, str]


class SavedState(NamedTuple):
    variables: dict[str, Value]
    exported: frozenset[str]
    status: str
    path: str


class Jump(NamedTuple):
    kind: str  # return, exit, break or continue.
    loops: int
    state: SavedState


@cache
def _outside_pattern(globs: tuple[str, ...]) -> Callable[[str], object]:
    return cache(re.compile("|".join(map(fnmatch.translate, (*globs, *_OF_BASH)))).match)


def truth_of(status: str) -> bool | None:
    if status.isdecimal():
        return status == TRUE
    truths = {each == TRUE for each in options_of(status) if each.isdecimal()}
    return (
        truths.pop() if len(truths) == 1 and all(map(str.isdecimal, options_of(status))) else None
    )


class ShellState:
    def __init__(
        self,
        env: dict[str, str],
        oracle: Oracle,
        outside: tuple[str, ...],
        run: Callable[["ShellState", Node], None],
    ) -> None:
        """`outside` are globs for the variables that the machine or an image may set."""
        self.first_env = env
        self.variables: dict[str, Value] = dict(env)
        self.exported = frozenset(env)
        self.functions: dict[str, Code] = {}  # It is replaced, and never changed.
        self.status = TRUE
        self.live = True  # False once it has jumped.
        self.path = ""  # The undecided conditions under which it is here.
        self.jumps: list[Jump] = []
        self.tests = 0  # How many conditions it is inside, where a failure stops nothing.
        self.stack: list[Code] = []
        self.shadowed: list[dict[str, tuple[Value | None, bool]]] = []  # By `local`, in each call.
        self.steps = 0
        self.effects: list[Effect] = []
        self.children: list[Child] = []
        self.sourced: list[Code] = []
        self.asked: dict[Question, Answers] = {}
        self.computed_names: list[str] = []  # Those that no text spells out, as in `${!name}`.
        self.oracle = oracle
        self._is_outside = _outside_pattern(outside)
        self._run = run

    def run(self, node: Node) -> None:
        self._run(self, node)

    def ask(self, *question: str) -> Answers:
        self.asked[question] = answers = self.oracle[question]
        return answers

    def status_of(self, *question: str) -> str:
        answers = self.ask(*question)
        return (TRUE if answers[0] else FALSE) if len(answers) == 1 else unknown(*question)

    def text_of(self, *question: str) -> str:
        answers = self.ask(*question)
        return answers[0] if len(answers) == 1 else unknown(*question, options=answers)

    def get(self, name: str) -> Value:
        value = self.variables.get(name)
        return self._default(name, self.variables) if value is None else value

    def text(self, name: str) -> str:
        value = self.get(name)
        return value if isinstance(value, str) else "".join(value[:1])

    def set(self, name: str, value: Value, export: bool = False) -> None:
        was_exported = name in self.exported
        if was_exported or export or EXPORTS_ALL in self.variables:
            if not was_exported:
                self.exported |= {name}
            if isinstance(value, str) and not (was_exported and value == self.variables.get(name)):
                self.emit(EXPORT, name, value)
        self.variables[name] = value

    def unexport(self, name: str) -> None:
        if name in self.exported or name not in self.variables:  # The image may have set it.
            self.emit(FORGET, name)
        self.exported -= {name}

    def unshadow(self, outer: dict[str, tuple[Value | None, bool]]) -> None:
        """Give variables back their values, and whether they were exported."""
        for name, (value, was_exported) in outer.items():
            if name in self.exported and not was_exported:
                self.unexport(name)
            if value is None:
                self.variables.pop(name, None)
            else:
                self.set(name, value)

    def emit(self, kind: str, *words: str, text: str = "") -> None:
        self.effects.append(Effect(kind, words, text, (), self.text("PWD"), self.stack[-1].file))

    def print(self, text: str) -> None:
        if OUTPUT in self.variables:
            self.variables[OUTPUT] = self.text(OUTPUT) + text

    def snapshot(self) -> SavedState:
        return SavedState(dict(self.variables), self.exported, self.status, self.path)

    def restore(self, state: SavedState) -> None:
        self.variables, self.exported, self.status = dict(state.variables), *state[1:3]
        self.live = True

    def jump(self, kind: str, loops: int = 1) -> None:
        if self.path or self.jumps or kind == "exit":
            self.emit(FLOW, kind, str(loops), self.status)
        self.jumps.append(Jump(kind, loops, self.snapshot()))
        self.live = False

    def land(self, since: int, *kinds: str) -> None:
        """Merge the jumps that lead here."""
        arriving = [jump for jump in self.jumps[since:] if jump.kind in kinds]
        if not arriving:
            return
        self.jumps[since:] = [jump for jump in self.jumps[since:] if jump.kind not in kinds]
        if self.live or len(arriving) > 1:
            self.emit(FLOW, "after", *kinds)
        for jump in reversed(arriving):
            if jump.loops > 1:
                self.jumps.append(jump._replace(loops=jump.loops - 1))
            else:
                self.merge(jump.state.path, jump.state)

    def branch(
        self, status: str, then: Callable[[], object], otherwise: Callable[[], object]
    ) -> None:
        if (truth := truth_of(status)) is not None:
            then() if truth else otherwise()
            return
        before, start = self.snapshot(), len(self.effects)
        self.path = unknown("and", before.path, status)
        then()
        after_then, middle = self.snapshot() if self.live else None, len(self.effects)
        self.restore(before)
        self.path = unknown("and not", before.path, status)
        otherwise()
        self.path = before.path
        if len(self.effects) > start:
            self.effects.insert(middle, Effect(FLOW, ("else",)))
            self.effects.insert(start, Effect(FLOW, ("if", status)))
            self.effects.append(Effect(FLOW, ("fi",)))
        if after_then:
            self.merge(status, after_then)

    def merge(self, condition: str, other: SavedState) -> None:
        """Be as `other` if the condition holds, and else as now."""
        if not self.live:
            self.restore(other)
            return
        mine, theirs = self.variables, other.variables
        for name in {name for name, _ in mine.items() ^ theirs.items()}:
            one, two = (
                side[name] if name in side else self._default(name, side) for side in (theirs, mine)
            )
            mine[name] = either(condition, one, two)
        for name in self.exported ^ other.exported:  # A child may not get it.
            if isinstance(value := mine.get(name), str) and value == theirs.get(name):
                mine[name] = unknown("exported", condition, options=(value, ""))
        self.exported |= other.exported
        if self.status != other.status:
            self.status = unknown("if", condition, options=(other.status, self.status))

    @contextmanager
    def subshell(self) -> Iterator[None]:
        """Only the status and the output of what is done inside come out."""
        before, functions = self.snapshot(), self.functions
        jumps, self.jumps, self.path, start = self.jumps, [], "", len(self.effects)
        self.variables.pop(TRAPS, None)
        self.shadowed.append({})
        yield
        self.shadowed.pop()
        self.land(0, "exit", "return", "break", "continue")
        status, output = self.status, self.variables.get(OUTPUT)
        if any(effect.kind in (EXPORT, FORGET) for effect in self.effects[start:]):
            self.effects.insert(start, Effect(FLOW, ("(",)))
            self.effects.append(Effect(FLOW, (")",)))
        self.restore(before)
        self.functions, self.jumps, self.path, self.status = functions, jumps, before.path, status
        if output is not None and OUTPUT in self.variables:
            self.variables[OUTPUT] = output

    def swap(self, name: str, value: Value | None, since: int | None = None) -> Value | None:
        """Set one of the shell's own entries, also for the jumps that left `since` then."""
        old = self.variables.get(name)
        left = [] if since is None else [jump.state.variables for jump in self.jumps[since:]]
        for variables in (self.variables, *left):
            variables.pop(name, None)
            if value is not None:
                variables[name] = value
        return old

    def _default(self, name: str, variables: dict[str, Value]) -> Value:
        may_be_set = self._is_outside(name) or (ANY_MAY_BE_SET in variables and name.isupper())
        return from_outside(name) if may_be_set and name != "IFS" else UNSET


def either(condition: str, one: Value, other: Value) -> Value:
    if one == other:
        return one
    sides = [(side,) if isinstance(side, str) else side for side in (one, other)]
    if any(isinstance(side, str) for side in (one, other)) and max(map(len, sides)) == 1:
        short, long = sorted(texts := tuple(map("".join, sides)), key=len)
        # A line that gathers flags keeps its start, or each branch would double it.
        start = short if long.startswith(f"{short} ") else ""
        return start + unknown("if", condition, options=tuple(t[len(start) :] for t in texts))
    shared = sum(1 for _ in takewhile(bool, map(eq, *sides)))
    rests = tuple(BETWEEN.join(side[shared:]) for side in sides)
    return (*sides[0][:shared], unknown("if", condition, options=rests, is_several=True))
