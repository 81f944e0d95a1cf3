"""Shell words as people read them: variables put in, and all else as it is written."""

import re
from collections.abc import Callable, Iterable, Sequence

from tokendyno.shell.syntax import Assignment
from tokendyno.shell.variables import HOLE, Variables, hole, parameter_in

EITHER = " | "  # Between the values that a variable has in different branches.
IS_FLAG = re.compile(r"--?[A-Za-z]")

_BETWEEN = "\2"  # The words of one value.
# The braces of a value, such as JSON, must not end the `${...}` that it is put into.
_SHIELD, _UNSHIELD = str.maketrans("{}", "\3\4"), str.maketrans("\2\3\4", " {}")
_MOST_WORDS = 4_000  # Variables that hold each other can grow without end.
_SEVERAL_WORDS = re.compile(r"(?![$]\(|`)((.*\s)?--?[A-Za-z]|\s*\$\S+\s+\$)", re.DOTALL)


class Words(Variables):
    """Each variable has one value here, and a hole carries the number of the text that it hides."""

    _DROPPED = re.compile("[\0-\4]")

    def __init__(self, assignments: Iterable[Assignment]) -> None:
        super().__init__(assignments)
        self._hidden: list[str] = []

    def words(self, written: Iterable[str]) -> list[str]:
        """A variable that gathers flags gives those of every branch, as several words."""
        return list(map(self._shown, self._words(written)))

    def text(self, written: str) -> str:
        return self._shown(self._text(written))

    def read(self, written: str, reader: Callable[[str], dict[str, str]]) -> dict[str, str]:
        """The values in a here-document. Its reader sees no shell, which is no YAML or JSON."""
        plain = HOLE.sub(r"$\1$", self._text(written)).translate(_UNSHIELD)
        return {
            name: self._shown(re.sub(r"\$(\d+)\$", lambda found: hole(found[1]), value))
            for name, value in reader(plain).items()
        }

    def _words(self, written: Iterable[str]) -> list[str]:
        words: list[str] = []
        for word in written:
            text = self._text(word)
            words += filter(None, text.split(_BETWEEN)) if parameter_in(word) else [text]
        return words[:_MOST_WORDS]

    def _text(self, written: str) -> str:
        if "$" not in written:
            return written
        return "\n".join(self.expand(line)[0] for line in written.split("\n"))

    def _shown(self, text: str) -> str:
        def hidden(found: re.Match[str]) -> str:
            return self._hidden[int(found[1])] if found[1].isdecimal() else f"${found[1]}"

        return HOLE.sub(hidden, text).translate(_UNSHIELD)

    def _merged(self, assignments: list[tuple[str, ...]]) -> list[str]:
        branches = [self._words(_split(words)) for words in assignments]
        every_word = [word for words in branches for word in words]
        if any(map(IS_FLAG.match, every_word)):
            return [_BETWEEN.join(every_word)]
        distinct = {self._shown(text): text for text in map(" ".join, branches) if text}
        return [EITHER.join(distinct.values())]

    def _replacements(self, found: re.Match[str]) -> list[str]:
        name, operation = parameter_in(found[0]) or ("", "")
        if name not in self.assigned or operation[:1] not in "-=%#":
            self._hidden.append(self._shown(found[0]))
            return [hole(str(len(self._hidden) - 1))]
        # In its own value, as in `X="$X more"` or `X=${X:-4}`, it is empty or its default.
        if (values := self.values(name)) == [hole(name)]:
            return [operation[1:] if operation[:1] in "-=" else ""]
        return [values[0].translate(_SHIELD)]


def _split(words: Sequence[str]) -> list[str]:
    """A string that holds flags is split into words, as the shell does where it is used."""
    if len(words) == 1 and _SEVERAL_WORDS.match(words[0]):
        parts = re.findall(r"(?:\$\(\(.*?\)\)|'[^']*'|\{.*\}(?!\S)(?=\s+-|$)|\S)+", words[0])
        return [part.strip("'") for part in parts]
    return [word for word in words if word]
