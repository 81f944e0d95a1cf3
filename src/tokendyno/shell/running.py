"""Lists the commands that can run, given some command lines and the scripts that they draw on."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from tokendyno.shell.syntax import Shell, read_shell
from tokendyno.shell.words import Words

_WRAPPER = re.compile(r"(.*/)?(sudo|env|time|command|exec|xargs|nohup|timeout|eval)$|-|\d|\w+=")
_INSTALLS = re.compile(
    r"(\S+ ){0,2}(\S*/)?((pip3?|uv|conda|\w*mamba|apt(-get)?) (\S+ )*?|\w*pip_)(un)?install\b"
)


def commands_of(lines: Iterable[Sequence[str]], scripts: Iterable[bytes]) -> list[Sequence[str]]:
    """The words of each, with variables put in. A function that nothing calls is left out."""
    contents = list(scripts)
    called = called_functions(list(map(read_shell, contents)))
    inside = (words for each in contents for function, words in _filled(each) if function in called)
    return [each for words in (*lines, *inside) for each in _with_inline(words)]


def _with_inline(words: Sequence[str]) -> Iterator[Sequence[str]]:
    if code := inline_code(words):
        yield from commands_of([], [code])
    if words := unwrapped(words):
        yield words


@lru_cache(maxsize=4096)
def _filled(content: bytes) -> list[tuple[str | None, list[str]]]:
    shell = read_shell(content)
    variables = Words(shell.assignments)
    return [(command.function, variables.words(command.words)) for command in shell.commands]


def inline_code(words: Sequence[str]) -> bytes | None:
    """The script that a command hands to a shell with -c."""
    is_inline = words[1:] and re.search(r"\b(ba|da|z)?sh( -\w+)* -\w*c$", " ".join(words[:-1]))
    return words[-1].encode() if is_inline else None


def called_functions(scripts: Sequence[Shell]) -> set[str | None]:
    """The functions that some files can reach from their top level, which is None."""
    reached: set[str | None] = set()
    pending: list[str | None] = [None]
    while pending:
        if (function := pending.pop()) not in reached:
            reached.add(function)
            for script in scripts:
                pending += script.calls.get(function, ())
    return reached


def unwrapped(words: Sequence[str]) -> Sequence[str]:
    """A command, less whatever only passes it on, such as `sudo` or `env X=1`."""
    if tuple(words[:2]) == ("command", "-v"):
        return ()  # It only looks a program up.
    while words and _WRAPPER.match(words[0]):
        words = words[1:]
    return words


def installs_packages(words: Sequence[str]) -> bool:
    """Whether a command is a package manager's, or a function's such as `agentic_pip_install`."""
    words = unwrapped(words)
    return bool(words and words[0] not in ("echo", "printf") and _INSTALLS.match(" ".join(words)))
