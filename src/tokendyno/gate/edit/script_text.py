"""Changes the text of a benchmark script: sets or removes a flag of its server, or a variable."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from tokendyno.base.yaml.spans import line_start
from tokendyno.engines import engines
from tokendyno.gate.edit.draft import in_lines_of
from tokendyno.plan.options import flag_for, option_words
from tokendyno.plan.recipes import dialect_of

# One word of a shell, with whatever it quotes or substitutes.
_WORD = r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\$\(\(.*?\)\)|\$\{[^}]*\}|\\[^\r\n]|[^\s'"\\()<>&|;])+"""
_VALUE = rf"(?:={_WORD}|(?:[ \t]+(?!--?[A-Za-z]|\d?>|#){_WORD})?)"
_LINE = re.compile(r"(?m)^(?:[^\n]*\\\r?\n)*[^\n]*")  # With those that continue it.
_NO_SERVER = re.compile(r"\s*(#|echo\b|run_\w+|wait_\w+|check_\w+|pkill|pgrep)")


def flag_text(name: str, value: Any, engine: str) -> str:
    return shlex.join(option_words(flag_for(name, name, dialect_of(engine)), value))


def export_line(name: str, value: str) -> str:
    return f"export {name}={shlex.quote(value)}"


def with_flag(text: str, engine: str, name: str, value: Any) -> str:
    """`name` is the flag's canonical one. A value of None removes it."""
    text = _LINE.sub(lambda line: _without_flag(line[0], engine, name), text)
    if value is None:
        return text
    for line in reversed(list(_server_lines(text, engine))):
        if first := re.search(r"(?<=\s)--[A-Za-z]", line[0]):
            at = line.start() + first.start()
            before = text[line_start(text, at) : at]
            # In an array a line needs no backslash, and one does no harm.
            gap = in_lines_of(text, f" \\\n{before}") if not before.strip() else " "
            text = text[:at] + flag_text(name, value, engine) + gap + text[at:]
    return text


def with_variable(text: str, name: str, value: str | None) -> str:
    """A value of None removes it."""
    setting = rf"{re.escape(name)}=(?:{_WORD})?"
    whole_line = re.compile(rf"(?m)^([ \t]*)(?:export[ \t]+){setting}[ \t]*(#.*)?(\r?\n)")

    def replaced(line: re.Match[str]) -> str:
        if value is not None:
            return f"{line[1]}{export_line(name, value)}{line[3]}"
        return f"{line[1]}:{line[3]}" if line[1] else ""  # A branch may not be left empty.

    is_at_top = any(not line[1] for line in whole_line.finditer(text))
    text = whole_line.sub(replaced, text)
    text = re.sub(rf"(?m)(?<![\w$-])(?<!export ){setting}[ \t]+(?=[\w\\])", "", text)
    if value is None or is_at_top:
        return text
    after = re.search(r"(?m)^(source|\.) .*\n", text) or re.match(r"(#!.*\n)?", text)
    assert after
    line = in_lines_of(text, f"{export_line(name, value)}\n")
    return text[: after.end()] + line + text[after.end() :]


def _server_lines(text: str, engine: str) -> Iterator[re.Match[str]]:
    """The start of each command that starts the server, or of the array that holds it."""
    starts = re.compile(engines()[engine].starts)
    for line in _LINE.finditer(text):
        if not _NO_SERVER.match(line[0]) and (found := starts.search(line[0])):
            rest = re.compile(r"(?s).{1,600}").match(text, line.start() + found.start())
            assert rest
            yield rest


def _without_flag(line: str, engine: str, name: str) -> str:
    if _NO_SERVER.match(line):
        return line
    dialect = dialect_of(engine)

    def kept(flag: re.Match[str]) -> str:
        own = dialect.path(flag[2])[0]
        is_it = name in (own, dialect.positive(own))
        return flag[0] if not is_it else "" if flag[1] or flag[3] is None else flag[3]

    pattern = rf"(?m)(^[ \t]*)?(?<![\w-])(--?[A-Za-z][\w-]*)(?![\w.-]){_VALUE}([ \t]*\\\r?\n)?"
    return re.sub(pattern, kept, line)
