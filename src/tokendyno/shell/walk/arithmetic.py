"""Works out the shell's integer arithmetic, once its variables are put in."""

import operator
import re
from collections import deque
from collections.abc import Callable
from functools import lru_cache

_TOKEN = re.compile(r"\d[\w#]*|\*\*|<<|>>|[<>=!]=|&&|\|\||\S")


def _quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1)


# From the loosest to the tightest.
_LEVELS: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda left, right: left << right % 64, ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _quotient, "%": lambda a, b: a - b * _quotient(a, b)},
    {"**": lambda left, right: int(left ** min(right, 64))},
]
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "!": operator.not_,
    "~": operator.invert,
}


@lru_cache(maxsize=16384)
def calculated(expression: str) -> str | None:
    """None where it is no sum of integers, or overflows."""
    tokens = deque([*(_TOKEN.findall(expression) or ["0"]), ""])
    try:
        value = _choice(tokens)
    except (ValueError, ZeroDivisionError, IndexError):
        return None
    return str(int(value)) if len(tokens) == 1 and abs(value) < 2**63 else None


def _choice(tokens: deque[str]) -> int:
    value = _binary(tokens, 0)
    if tokens[0] != "?":
        return value
    tokens.popleft()
    then = _choice(tokens)
    _expect(tokens, ":")
    otherwise = _choice(tokens)
    return then if value else otherwise


def _binary(tokens: deque[str], level: int) -> int:
    if level == len(_LEVELS):
        return _operand(tokens)
    value = _binary(tokens, level + 1)
    while tokens[0] in _LEVELS[level]:
        value = _LEVELS[level][tokens.popleft()](value, _binary(tokens, level + 1))
    return value


def _operand(tokens: deque[str]) -> int:
    token = tokens.popleft()
    if token in _UNARY:
        return _UNARY[token](_operand(tokens))
    if token == "(":
        value = _choice(tokens)
        _expect(tokens, ")")
        return value
    base, _, digits = token.rpartition("#")
    return int(digits, int(base) if base else 8 if re.match(r"0\d", digits) else 0)


def _expect(tokens: deque[str], token: str) -> None:
    if tokens.popleft() != token:
        raise ValueError(token)
