"""The parts of a parsed script."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_NAME = re.compile(r"[A-Za-z_]\w*|(?<=\$)0|(?<=\$\{)0")
_DASHED_NAME = re.compile(r"\b\w+(?:[-:.]+\w+)+")


class Unfollowable(Exception):
    """The walk can't tell what a script does."""


class Text(NamedTuple):
    text: str
    quoted: bool


class Parameter(NamedTuple):
    """`${<prefix>name[subscript]<operator>arguments}`, where the prefix is `#` or `!`."""

    name: str
    quoted: bool
    prefix: str = ""
    subscript: "Word | None" = None
    operator: str = ""
    arguments: "tuple[Word, ...]" = ()


class Substitution(NamedTuple):
    body: "Statements"
    quoted: bool


class Arithmetic(NamedTuple):
    """`$((...))` in a word, and `((...))` as a statement."""

    expression: "Word"


Part = Text | Parameter | Substitution | Arithmetic
Word = str | tuple[Part, ...]  # Plain text needs no expansion.


class Assign(NamedTuple):
    name: str
    subscript: Word | None
    appends: bool
    value: Word | list[Word]  # A list for an array.


@dataclass(slots=True)
class Redirect:
    operator: str  # With the number of its file, as in "2>".
    word: Word  # For a here-document, its text.


class Simple(NamedTuple):
    assignments: list[Assign]
    words: list[Word | Assign]  # `local` and its kin take assignments.


class Statements(NamedTuple):
    statements: "list[Node]"


class Redirected(NamedTuple):
    body: "Node"
    redirects: list[Redirect]


class Pipeline(NamedTuple):
    stages: "list[Node]"


class Not(NamedTuple):
    body: "Node"


class AndOr(NamedTuple):
    left: "Node"
    is_and: bool
    right: "Node"


class Subshell(NamedTuple):
    body: "Node"
    in_background: bool = False


class If(NamedTuple):
    condition: "Node"
    then: "Node"
    otherwise: "Node"


class CaseOf(NamedTuple):
    subject: Word
    arms: "list[tuple[list[Word], Node]]"


class For(NamedTuple):
    name: str
    words: list[Word]
    body: "Node"


class While(NamedTuple):
    condition: "Node"
    body: "Node"
    step: "Node | None" = None  # Of `for ((...))`.


class Test(NamedTuple):
    """One test inside `[[ ]]`."""

    operator: str
    operands: tuple[Word, ...]


@dataclass(eq=False)
class Code:
    """A function, or with no name, a whole file."""

    name: str
    body: "Node"
    text: str
    file: str

    @cached_property
    def names(self) -> frozenset[str]:
        """All that may be the name of a variable or of a function."""
        return frozenset([*names_in(self.text), *_DASHED_NAME.findall(self.text)])


Node = (
    Simple
    | Statements
    | Redirected
    | Pipeline
    | Not
    | AndOr
    | Subshell
    | If
    | CaseOf
    | For
    | While
    | Test
    | Arithmetic
    | Code
)


def names_in(text: str) -> list[str]:
    return _NAME.findall(text)
