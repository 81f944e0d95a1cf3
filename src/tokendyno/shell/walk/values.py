"""What a word can hold besides text. Both kinds are marks inside an ordinary string.

A *given* stands for one of the point's variables, or a sum or a part of them. It is one word. Its
value is looked up only where a branch depends on it, so that one walk serves many points.

An *unknown* stands for what only the machine can tell. Its mark is a hash of how it came about, so
an edit to that shows wherever it is used.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from tokendyno.shell.words import EITHER

# From Unicode's private area, so that they pass through the parser as letters.
GIVEN, UNKNOWN, _END, BETWEEN = "\ue000", "\ue001", "\ue002", "\ue003"
GIVENS = re.compile(f"({GIVEN}\\w+{_END})")
UNKNOWNS = re.compile(f"({UNKNOWN}\\w+{_END})")
_ONE_WORD = re.compile(r"[\w@%+=:,./#-]+")
_MOST_OPTIONS = 32
_MOST_SHOWN = 4_000


class Unknown(NamedTuple):
    origin: tuple[str, ...]
    options: tuple[str, ...] = ()  # All that it can be, where that is known.
    shown: str = ""  # What people are told in its place.
    is_several: bool = False  # Any number of words. Its options have `BETWEEN` between theirs.


_unknowns: dict[str, Unknown] = {}
_derived: dict[str, tuple[str, ...]] = {}  # The question whose answer each stands for.


def _name_for(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=8).hexdigest()


@cache
def unknown(
    *origin: str, options: tuple[str, ...] = (), shown: str = "", is_several: bool = False
) -> str:
    about = Unknown(origin, options, shown, is_several)
    mark = f"{UNKNOWN}{_name_for((origin, options, is_several))}{_END}"
    _unknowns[mark] = about
    return mark


def about(mark: str) -> Unknown:
    return _unknowns[mark]


def is_several(word: str) -> bool:
    return word in _unknowns and _unknowns[word].is_several


@cache
def from_outside(name: str) -> str:
    """A variable that the machine or the image may have set."""
    return unknown("variable", name, shown=f"<{name}>")


@cache
def derived(*question: str) -> str:
    """A given that stands for the answer to a question about other givens."""
    mark = f"{GIVEN}0{_name_for(question)}{_END}"
    _derived[mark] = question
    return mark


@lru_cache(maxsize=65536)
def as_given(name: str, value: str) -> str:
    """What a walk sees of a variable that it starts with."""
    if is_one_word(value):
        return f"{GIVEN}{name}{_END}"
    return UNKNOWNS.sub(lambda m: m[0] if about(m[0]).options else from_outside(name), value)


def may_be_empty(text: str) -> bool:
    return not text or (text[0] == UNKNOWN and not UNKNOWNS.sub("", text))


@lru_cache(maxsize=65536)
def options_of(text: str, hole: str | None = None) -> tuple[str, ...]:
    """All that a text can be. If that is not known, nothing, or else texts with a `hole`."""
    if UNKNOWN not in text:
        return (text,)
    pieces = UNKNOWNS.split(text)
    choices = [_choices(piece, hole) if n % 2 else (piece,) for n, piece in enumerate(pieces)]
    if prod(map(len, choices)) > _MOST_OPTIONS:
        return () if hole is None else (UNKNOWNS.sub(hole, text),)
    return tuple(dict.fromkeys(map("".join, product(*choices))))


def _choices(mark: str, hole: str | None) -> tuple[str, ...]:
    each = [options_of(option, hole) for option in about(mark).options]
    if each and all(each):
        return tuple(dict.fromkeys(option for options in each for option in options))
    return () if hole is None else (hole,)


def texts_behind(text: str, seen: set[str]) -> Iterator[str]:
    """A text, and all that its unknowns came from, but for those that are `seen`."""
    yield text
    for mark in UNKNOWNS.findall(text) if UNKNOWN in text else ():
        if mark not in seen:
            seen.add(mark)
            for inner in (*about(mark).origin, *about(mark).options):
                yield from texts_behind(inner, seen)


@lru_cache(maxsize=65536)
def _as_format(text: str) -> str:
    return GIVENS.sub(r"%(\1)s", text.replace("%", "%%"))


def is_one_word(text: str) -> bool:
    return bool(_ONE_WORD.fullmatch(text))


class Givens(dict[str, str]):
    """The value of each given's mark, for one point."""

    def __init__(self, env: Mapping[str, str], answer: Callable[..., tuple[str, ...]]) -> None:
        self._env = env
        self._answer = answer
        self._words: dict[str, str] = {}

    def __missing__(self, mark: str) -> str:
        if question := _derived.get(mark):
            value = "".join(self._answer(*map(self.put_in, question))) or unknown(*question)
        else:
            value = self._env[mark[1:-1]]
        self[mark] = value
        return value

    def put_in(self, text: str) -> str:
        if GIVEN not in text:
            return text
        return _as_format(text) % self

    def put_in_deeply(self, text: str) -> str:
        """Into the options of its unknowns too, for a process that has other givens."""
        text = self.put_in(text)
        return UNKNOWNS.sub(self._settled, text) if UNKNOWN in text else text

    def _settled(self, found: re.Match[str]) -> str:
        old = about(found[0])
        options = tuple(map(self.put_in_deeply, old.options))
        if options == old.options:
            return found[0]
        return unknown("choice", options=options, is_several=old.is_several)

    def shown(self, text: str) -> str:
        """For people. `BETWEEN` parts the words that it may turn into."""
        return UNKNOWNS.sub(self._shown, self.put_in(text))

    def _shown(self, found: re.Match[str]) -> str:
        if (mark := found[0]) not in self._words:
            self._words[mark] = self._in_words(about(mark))[:_MOST_SHOWN]
        return self._words[mark]

    def _in_words(self, it: Unknown) -> str:
        if it.shown or not it.options:
            return self.shown(it.shown or "<found when it runs>")
        options = dict.fromkeys(filter(None, map(self.shown, it.options)))
        return (BETWEEN if it.is_several else EITHER).join(options)
