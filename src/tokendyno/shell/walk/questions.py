"""What a walk asks about text: comparisons, and the operators of `${...}`.

A question is a function's name with its arguments, which may hold givens. A walk notes each such
question with its answers, and holds for any other point that gives the same ones.
"""

import re
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from itertools import product
from typing import Any

from tokendyno.shell.walk.arithmetic import calculated
from tokendyno.shell.walk.checkout import Checkout
from tokendyno.shell.walk.values import UNKNOWN, Givens, is_one_word, options_of

Question = tuple[str, ...]
Answers = tuple[
    Any, ...
]  # One for each thing that the unknowns can be, or none if it can't be said.

NUMERIC = {"-eq": "==", "-ne": "!=", "-lt": "<", "-le": "<=", "-gt": ">", "-ge": ">="}
_CLASSES = {
    "digit": "0-9",
    "alpha": "a-zA-Z",
    "alnum": "a-zA-Z0-9",
    "space": r"\s",
    "blank": r" \t",
    "upper": "A-Z",
    "lower": "a-z",
    "xdigit": "0-9a-fA-F",
}
_IN_GLOB = re.compile(r"\\(.)|(\[[!^]?\]?(?:\[:\w+:\]|[^\]])*\])|(.)", re.DOTALL)
_INTEGER = re.compile(r"\s*[-+]?\d+\s*")


class _CannotSay(Exception):
    pass


def _with_classes(pattern: str) -> str:
    try:
        return re.sub(r"\[:(\w+):\]", lambda found: _CLASSES[found[1]], pattern)
    except KeyError:
        raise _CannotSay from None


@lru_cache(maxsize=4096)
def _glob(pattern: str) -> re.Pattern[str]:
    def translated(found: re.Match[str]) -> str:
        if found[2]:
            return _with_classes(re.sub(r"^\[!", "[^", found[2]))
        return {"*": ".*", "?": "."}.get(found[3]) or re.escape(found[1] or found[3])

    if re.search(r"[?*+@!]\(", pattern):  # Its meaning depends on an option of the shell.
        raise _CannotSay
    return re.compile(_IN_GLOB.sub(translated, pattern), re.DOTALL)


def _compared(operator: str, left: str, right: str) -> bool:
    if not (_INTEGER.fullmatch(left) and _INTEGER.fullmatch(right)):
        return False
    return calculated(f"{int(left)} {NUMERIC[operator]} {int(right)}") == "1"


def _trimmed(operator: str, text: str, pattern: str) -> str:
    sizes = range(len(text) + 1)
    for size in reversed(sizes) if len(operator) == 2 else sizes:
        cut = size if operator[0] == "#" else len(text) - size
        gone, kept = (text[:cut], text[cut:])[:: 1 if operator[0] == "#" else -1]
        if _glob(pattern).fullmatch(gone):
            return kept
    return text


def _replaced(operator: str, text: str, pattern: str, new: str = "") -> str:
    if "&" in new:  # Bash 5.2 gave it a meaning.
        raise _CannotSay
    regex = {"/#": r"\A{}", "/%": r"{}\Z"}.get(operator, "{}").format(_glob(pattern).pattern)
    return re.sub(regex, lambda _: new, text, count=operator != "//") if pattern else text


def _sliced(_: str, text: str, start: str, length: str | None = None) -> str:
    first = int(start) + len(text) * (int(start) < 0)
    end = None if length is None else int(length) + first * (int(length) >= 0)
    return text[first:end] if first >= 0 else ""


def _recased(operator: str, text: str, pattern: str) -> str:
    if pattern:
        raise _CannotSay
    size = len(text) if len(operator) == 2 else 1
    return (text[:size].upper() if operator[0] == "^" else text[:size].lower()) + text[size:]


def _sum(_: str, expression: str) -> str:
    if (value := calculated(expression)) is None:
        raise _CannotSay
    return value


def _gives_a_word(_: str, *question: str) -> bool:
    return is_one_word("".join(_answer(*question)))


_FUNCTIONS: dict[str, Callable[..., Hashable]] = {
    "text": lambda _, text: text,
    "length": lambda _, text: str(len(text)),
    "sum": _sum,
    "gives a word": _gives_a_word,
    "is true": lambda _, expression: _sum(_, expression) != "0",
    "-z": lambda _, text: not text,
    "=": lambda _, left, right: left == right,
    "==": lambda _, text, pattern: bool(_glob(pattern).fullmatch(text)),
    "=~": lambda _, text, pattern: bool(re.search(_with_classes(pattern), text)),
    **dict.fromkeys(NUMERIC, _compared),
    **dict.fromkeys(("#", "##", "%", "%%"), _trimmed),
    **dict.fromkeys(("/", "//", "/#", "/%"), _replaced),
    **dict.fromkeys(("^", "^^", ",", ",,"), _recased),
    ":": _sliced,
}


@lru_cache(maxsize=65536)
def _answer(name: str, *arguments: str) -> Answers:
    try:
        return (_FUNCTIONS[name](name, *arguments),)
    except (_CannotSay, KeyError, ValueError, re.error):
        return ()


class Oracle(dict[Question, Answers]):
    """The answers for one process of one point."""

    def __init__(self, env: Mapping[str, str], checkout: Checkout) -> None:
        self.givens = Givens(env, _answer)
        self._checkout = checkout

    def __missing__(self, question: Question) -> Answers:
        self[question] = answers = self._answers(question[0], question[1:])
        return answers

    def _answers(self, name: str, arguments: tuple[str, ...]) -> Answers:
        put_in = self.givens.put_in
        if name in Checkout.QUESTIONS:
            return self._checkout.answers(name, *map(self.givens.put_in_deeply, arguments))
        texts = tuple(map(put_in, arguments))
        if UNKNOWN not in "".join(texts):
            return _answer(name, *texts)
        each = [_answer(name, *map(put_in, some)) for some in product(*map(options_of, texts))]
        return tuple(dict.fromkeys(answer for (answer,) in each)) if all(each) else ()
