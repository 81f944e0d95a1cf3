"""Walks whole processes. One walk serves all points that give its questions the same answers."""

import hashlib
import re
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from tokendyno.shell.variables import ROOT
from tokendyno.shell.walk.builtins import run_traps
from tokendyno.shell.walk.checkout import Checkout
from tokendyno.shell.walk.nodes import Code, Unfollowable
from tokendyno.shell.walk.questions import Answers, Oracle, Question
from tokendyno.shell.walk.state import (
    ARGUMENTS,
    EXPORT,
    FLOW,
    FORGET,
    NOTHING_INHERITED,
    OUTPUT,
    Child,
    Effect,
    ShellState,
)
from tokendyno.shell.walk.statements import run
from tokendyno.shell.walk.values import Givens, as_given, is_several

_MOST_DEPTH = 12  # Of scripts that start scripts.
_DIRECTIVE = re.compile(r"(?m)^#(?:SBATCH\b.*|!.*(?: -\w+))")  # They only look like comments.


@dataclass(eq=False)
class Walk:
    """What one process does, with its givens left open."""

    files: list[Code]  # Its script, and those that it sources.
    effects: list[Effect]
    children: list[Child]
    asked: list[tuple[Question, Answers]]

    @cached_property
    def text(self) -> str:
        """Its effects, with its givens left open."""
        lines = _DIRECTIVE.findall(self.files[0].text)
        for are_variables, group in groupby(self.effects, lambda e: e.kind in (EXPORT, FORGET)):
            effects = list(group)
            if are_variables:  # The order in which they are set means nothing to the next command.
                effects = sorted({each.words[0]: each for each in effects}.values())
            lines += map(_line_of, effects)
        return "\x1e".join(lines)


@dataclass(eq=False)
class ShellProcess:
    walk: Walk
    givens: Givens

    @cached_property
    def digest(self) -> bytes:
        text = self.givens.put_in(self.walk.text)
        return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


_names: dict[Code, set[str]] = {}  # Those that any walk of a script may have read.
_walks: dict[Hashable, list[Walk]] = {}


class Walker:
    """`outside` are globs for the variables that a machine or an image may set."""

    def __init__(self, checkout: Checkout, outside: tuple[str, ...]) -> None:
        self._checkout = checkout
        self._outside = outside
        self._known: dict[Hashable, ShellProcess] = {}

    def processes(
        self,
        code: Code,
        env: Mapping[str, str],
        settings: Mapping[str, str] | None = None,
        arguments: tuple[str, ...] = (),
        depth: int = 0,
    ) -> Iterator[ShellProcess]:
        """A script's process, and then those that it starts. Raises Unfollowable."""
        if depth > _MOST_DEPTH:
            raise Unfollowable(f"{code.file} starts itself")
        env = {**env, **{f"_{number}": text for number, text in enumerate(arguments)}}
        process = self._process(code, env, {"PWD": ROOT, **(settings or {})}, arguments)
        yield process
        put_in = process.givens.put_in_deeply
        for child in process.walk.children:
            its_own = {} if NOTHING_INHERITED in child.settings else dict(env)
            for name, value in child.env.items():
                if value is None:
                    its_own.pop(name, None)
                else:
                    its_own[name] = put_in(value)
            its_settings = {
                n: put_in(v) for n, v in child.settings.items() if n != NOTHING_INHERITED
            }
            its_arguments = tuple(map(put_in, child.arguments))
            yield from self.processes(child.code, its_own, its_settings, its_arguments, depth + 1)

    def _process(
        self, code: Code, env: dict[str, str], settings: dict[str, str], arguments: tuple[str, ...]
    ) -> ShellProcess:
        def key() -> Hashable:
            read = filter(_names.get(code, set()).__contains__, env)
            return code, arguments, *settings.items(), *((name, env[name]) for name in read)

        if not (process := self._known.get(key())):
            oracle = Oracle(env, self._checkout)
            process = ShellProcess(
                self._walk(code, env, settings, arguments, oracle), oracle.givens
            )
            self._known[key()] = process
        return process

    def _walk(
        self,
        code: Code,
        env: dict[str, str],
        settings: dict[str, str],
        arguments: tuple[str, ...],
        oracle: Oracle,
    ) -> Walk:
        def key() -> Hashable:
            seen = frozenset(as_given(name, env[name]) + name for name in names.intersection(env))
            return code, seen, positional, tuple(settings.items()), self._outside

        names = _names.setdefault(code, set())
        positional = tuple(
            w if is_several(w) else as_given(f"_{n}", w) for n, w in enumerate(arguments)
        )
        for walk in reversed(_walks.get(key(), ())):
            if all(oracle[question] == answers for question, answers in walk.asked):
                return walk
        shell = ShellState({n: as_given(n, v) for n, v in env.items()}, oracle, self._outside, run)
        shell.variables |= {**settings, ARGUMENTS: positional, "0": f"{ROOT}/{code.file}"}
        walk = _walked(shell, code)
        names.update(shell.computed_names, *(each.names for each in walk.files))
        _walks.setdefault(key(), []).append(walk)
        return walk


def _walked(shell: ShellState, code: Code) -> Walk:
    shell.stack.append(code)
    try:
        shell.run(code.body)
        if shell.live:
            run_traps(shell)
    except RecursionError:
        raise Unfollowable(f"{code.file} is nested too deeply") from None
    if OUTPUT in shell.variables:
        shell.land(0, "exit")
        shell.emit(FLOW, "prints", shell.text(OUTPUT))
    return Walk([code, *shell.sourced], shell.effects, shell.children, list(shell.asked.items()))


def _line_of(effect: Effect) -> str:
    cwd = "" if effect.kind in (EXPORT, FORGET, FLOW) else effect.cwd
    return "\x1f".join((effect.kind, cwd, effect.text, *effect.env, "", *effect.words))
