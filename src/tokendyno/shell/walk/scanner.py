"""Reads the words of a script: quotes, variables and substitutions."""

import re
from abc import ABC, abstractmethod

from tokendyno.shell.walk.nodes import (
    Arithmetic,
    Parameter,
    Part,
    Statements,
    Substitution,
    Text,
    Unfollowable,
    Word,
)

# For each place in which a word can stand, the characters that are just text there.
BARE = re.compile(r"""[^\s|&;()<>\\'"$`]+""")
REGEX = re.compile(r"""(?:[^\s\\'"$`(]|\([^()'"$`\\]*\)|\()+""")
DOCUMENT = re.compile(r"[^\\$`]+")
_QUOTED = re.compile(r'[^\\"$`]+')
_SUM = re.compile(r"""[^\\"$`()]+""")
_UNTIL = {end: re.compile(rf"""[^\\'"$`{end}]+""") for end in ("}", "}/", "}:", r"\]")}
_QUOTED_UNTIL_BRACE = re.compile(r'[^\\"$`}]+')

_PLAIN = re.compile(r"""[^\s|&;()<>\\'"$`*?{~]+(?=[\s|&;)]|\Z)""")
_SHORT = re.compile(r"\$(?:([A-Za-z_]\w*|[\d@*#?$!-])|\{(\w+)\})", re.ASCII)
_BRACED = re.compile(r"\$\{(?:([#!])(?=[\w@*]))?([A-Za-z_]\w*|\d+|[@*#?$!-])", re.ASCII)
_OPERATOR = re.compile(r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|:|@\w|")
_ANSI = re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.DOTALL)
_TICKED = re.compile(r"`((?:[^`\\]|\\.)*)`", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'"}


def unescaped(text: str) -> str:
    """As `printf` and `$'...'` read backslashes. The rarer escapes stay as they are written."""
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[0]), text)


class Scanner(ABC):
    def __init__(self, text: str, file: str) -> None:
        self.text = text
        self.file = file
        self.at = 0

    @abstractmethod
    def block(self) -> Statements:
        """The statements up to whatever ends them."""

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def skip(self, text: str) -> bool:
        if found := self.text.startswith(text, self.at):
            self.at += len(text)
        return found

    def expect(self, text: str) -> None:
        if not self.skip(text):
            raise self.lost()

    def lost(self) -> Unfollowable:
        line = self.text.count("\n", 0, self.at) + 1
        return Unfollowable(f"{self.file}:{line}: {self.text[self.at : self.at + 40]!r}")

    def word(self) -> Word:
        if found := self.take(_PLAIN):
            return found[0]
        if not (parts := self.parts(BARE)):
            raise self.lost()
        return parts

    def parts(self, literal: re.Pattern[str], quoted: bool = False) -> tuple[Part, ...]:
        parts: list[Part] = []
        while True:
            if found := self.take(literal):
                parts.append(Text(found[0], quoted))
            character = self.text[self.at : self.at + 1]
            if character == "$":
                parts.append(self._dollar(quoted))
            elif character == '"' and literal is not _QUOTED:
                self.at += 1
                parts += self.parts(_QUOTED, quoted=True) or [Text("", True)]
                self.expect('"')
            elif character == "'" and (end := self.text.find("'", self.at + 1)) > 0:
                parts.append(Text(self.text[self.at + 1 : end], True))
                self.at = end + 1
            elif character == "\\":
                parts += self._escaped(quoted, "$`\\" if literal is DOCUMENT else '$`\\"')
            elif character == "`" and (found := self.take(_TICKED)):
                inner = type(self)(re.sub(r"\\([$`\\])", r"\1", found[1]), self.file)
                parts.append(Substitution(inner.block(), quoted))
            elif literal is BARE and (self.skip("<(") or self.skip(">(")):
                parts.append(self._substitution(quoted=True))
            else:
                return tuple(parts)

    def arithmetic(self) -> Arithmetic:
        """What follows `((`."""
        parts, depth = list[Part](), 0
        while True:
            parts += self.parts(_SUM, quoted=True)
            if not depth and self.skip("))"):
                return Arithmetic(tuple(parts))
            bracket = self.text[self.at : self.at + 1]
            depth += 1 if bracket == "(" else -1
            if depth < 0 or bracket not in ("(", ")"):
                raise self.lost()
            self.at += 1
            parts.append(Text(bracket, True))

    def index(self) -> Word | None:
        if not self.skip("["):
            return None
        subscript = self.parts(_UNTIL[r"\]"])
        self.expect("]")
        return (
            subscript[0].text
            if len(subscript) == 1 and isinstance(subscript[0], Text)
            else subscript
        )

    def _escaped(self, quoted: bool, special: str) -> list[Text]:
        character = self.text[self.at + 1 : self.at + 2]
        self.at += 2
        if character == "\n":
            return []
        return [Text("\\" * (quoted and character not in special) + character, True)]

    def _dollar(self, quoted: bool) -> Part:
        if found := self.take(_SHORT):
            return Parameter(found[1] or found[2], quoted)
        if found := self.take(_BRACED):
            subscript, operator = self.index(), self.take(_OPERATOR)
            assert operator
            arguments = self._arguments(operator[0], quoted)
            self.expect("}")
            return Parameter(found[2], quoted, found[1] or "", subscript, operator[0], arguments)
        if self.skip("$(("):
            return self.arithmetic()
        if self.skip("$("):
            return self._substitution(quoted)
        if not quoted and (found := self.take(_ANSI)):
            return Text(unescaped(found[1]), True)
        if self.text.startswith(("${", "$["), self.at):
            raise self.lost()
        self.at += 1
        return Text("$", quoted)

    def _arguments(self, operator: str, quoted: bool) -> tuple[Word, ...]:
        if operator[:1] == "/" or operator == ":":
            first = self.parts(_UNTIL["}" + operator[0]])
            return (first, self.parts(_UNTIL["}"])) if self.skip(operator[0]) else (first,)
        if quoted and operator[-1:] in ("-", "=", "+", "?"):
            return (self.parts(_QUOTED_UNTIL_BRACE, quoted=True),)
        return (self.parts(_UNTIL["}"]),) if operator else ()

    def _substitution(self, quoted: bool) -> Substitution:
        body = self.block()
        self.expect(")")
        return Substitution(body, quoted)
