"""Turns a script's words into values, as bash expands them."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from tokendyno.shell.variables import ROOT
from tokendyno.shell.walk.nodes import (
    Arithmetic,
    Parameter,
    Part,
    Substitution,
    Text,
    Unfollowable,
    Word,
)
from tokendyno.shell.walk.state import (
    ARGUMENTS,
    FALSE,
    FLOW,
    IN_SUBSTITUTION,
    OUTPUT,
    READ,
    STOPS_ON_ERROR,
    TRUE,
    UNSET,
    ShellState,
    Value,
    either,
    truth_of,
)
from tokendyno.shell.walk.values import (
    BETWEEN,
    GIVEN,
    UNKNOWN,
    UNKNOWNS,
    about,
    derived,
    from_outside,
    is_several,
    may_be_empty,
    options_of,
    unknown,
)

_BLANKS = re.compile(r"[ \t\n]+")
_BRACES = re.compile(r"\{([^{},]*(?:,[^{},]*)+|\w+\.\.[\w.]+)\}")
_SPECIAL_IN_GLOB = re.compile(r"[*?\[\]\\(]")
_SPECIAL_IN_REGEX = re.compile(r"[*?\[\]\\().+^$|{}]")
_NAME_IN_SUM = re.compile(rf"(?<![\w#{GIVEN}{UNKNOWN}])[A-Za-z_]\w*")
_STEP = re.compile(
    r"\s*(?:([A-Za-z_]\w*)\s*(?:(\+\+|--)\s*|([-+*/%]?)=(?!=)(.*))|(\+\+|--)(\w+)\s*)", re.DOTALL
)
_ASSIGNS = re.compile(r"(?<![=!<>])=(?!=)|<<=|>>=|\+\+|--\s*[A-Za-z_]|[A-Za-z_]\w*--")


def text_of(shell: ShellState, word: Word) -> str:
    """A word that is not split, as in an assignment."""
    if isinstance(word, str):
        return word
    return "".join(
        [part.text if type(part) is Text else _joined(_value(shell, part)) for part in word]
    )


def pattern_of(shell: ShellState, word: Word, *, is_regex: bool = False) -> str:
    """A word in which whatever is quoted stands for itself."""
    if isinstance(word, str):
        return word
    special, pieces = _SPECIAL_IN_REGEX if is_regex else _SPECIAL_IN_GLOB, []
    for part in word:
        text = text_of(shell, (part,))
        pieces.append(special.sub(r"\\\g<0>", text) if getattr(part, "quoted", False) else text)
    return "".join(pieces)


def fields_of(shell: ShellState, words: Iterable[Word]) -> list[str]:
    """The arguments that some words become. Wildcards stay as they are."""
    fields: list[str] = []
    for word in words:
        if isinstance(word, str):
            fields.append(word)
        else:
            for each in _with_braces(word):
                fields += _fields(shell, each)
    return fields


def items_of(shell: ShellState, words: Iterable[Word]) -> list[str]:
    """The same for a list, in which a wildcard stands for any number of items."""
    items = []
    for word in words:
        fields = fields_of(shell, [word])
        is_bare = not isinstance(word, str) and any(
            not getattr(part, "quoted", True) for part in word
        )
        for field in fields:
            is_wild = is_bare and ("*" in field or "?" in field)
            if is_wild:
                shell.emit(READ, field)
            items.append(
                unknown("files", field, shown=field, is_several=True) if is_wild else field
            )
    return items


def sum_of(shell: ShellState, word: Word) -> str:
    """The value of an arithmetic expression, which may assign to one variable."""
    text = text_of(shell, word)
    shell.computed_names += [] if isinstance(word, str) else _computed(word, text)
    if step := _STEP.fullmatch(text):
        name, after, operator, rest, before, later_name = step.groups()
        name, old = name or later_name, shell.text(name or later_name) or "0"
        if after or before:
            operator, rest = (after or before)[0], "1"
        new = sum_of(shell, f"{name} {operator} ({rest})" if operator else rest)
        shell.set(name, new)
        return old if after else new
    if _ASSIGNS.search(text):
        raise Unfollowable(text)
    text = _NAME_IN_SUM.sub(lambda name: f"({shell.text(name[0]) or 0})", text)
    return (
        derived("sum", text)
        if GIVEN in text and UNKNOWN not in text
        else shell.text_of("sum", text)
    )


def _computed(word: tuple[Part, ...], text: str) -> list[str]:
    written = " ".join(part.text for part in word if isinstance(part, Text))
    return [name for name in _NAME_IN_SUM.findall(text) if name not in written]


def emptiness_of(shell: ShellState, text: str) -> str:
    """The status of `test -z`."""
    if not may_be_empty(text):
        return FALSE
    return shell.status_of("-z", text) if text else TRUE


def _with_braces(word: tuple[Part, ...]) -> Iterator[tuple[Part, ...]]:
    for at, part in enumerate(word):
        if type(part) is Text and not part.quoted and (found := _BRACES.search(part.text)):
            items = found[1].split(",") if "," in found[1] else [unknown(found[0], is_several=True)]
            for item in items:
                text = part.text[: found.start()] + item + part.text[found.end() :]
                yield from _with_braces((*word[:at], Text(text, False), *word[at + 1 :]))
            return
    yield word


def _fields(shell: ShellState, word: tuple[Part, ...]) -> list[str]:
    fields: list[str | None] = [None]  # The last is the one in the making.
    for part in word:
        value = _value(shell, part)
        if isinstance(part, Text | Arithmetic) or part.quoted:
            pieces: list[str | None] = [value] if isinstance(value, str) else list(value)
        else:
            pieces = _split(shell, _joined(value))
        if pieces:
            fields[-1] = fields[-1] if pieces[0] is None else (fields[-1] or "") + pieces[0]
            fields += pieces[1:]
    return [field for field in fields if field is not None]


def _split(shell: ShellState, text: str) -> list[str | None]:
    if separators := shell.variables.get("IFS"):
        if UNKNOWN in (separators := "".join(separators)):
            return [unknown("split", text, separators, is_several=True)]
        text = text if UNKNOWN in text else shell.text_of("text", text)
        return [piece or None for piece in re.split(f"[{re.escape(separators)}]", text)]
    pieces = _BLANKS.split(UNKNOWNS.sub(_set_apart, text) if UNKNOWN in text else text)
    return [_as_words(piece) if UNKNOWN in piece else piece or None for piece in pieces]


def _set_apart(mark: re.Match[str]) -> str:
    """An unknown that is empty or starts with a blank ends the word before it."""
    return f" {mark[0]}" if any(about(mark[0]).options) and _is_apart(mark[0]) else mark[0]


@cache
def _is_apart(text: str) -> bool:
    if not (first := UNKNOWNS.match(text)):
        return text[:1] in ("", " ")
    options = about(first[0]).options
    return bool(options) and all(map(_is_apart, (*options, text[first.end() :])))


def _as_words(text: str) -> str:
    """An unknown counts as one word, unless its options show otherwise."""
    if not UNKNOWNS.fullmatch(text) or is_several(text):
        return text
    options = tuple(BETWEEN.join(map(_as_words, option.split())) for option in about(text).options)
    if all(option and BETWEEN not in option and not is_several(option) for option in options):
        return text
    return unknown("split", text, options=options, is_several=True)


def _joined(value: Value) -> str:
    return value if isinstance(value, str) else " ".join(value)


def _value(shell: ShellState, part: Part) -> Value:
    """A tuple only for the items of an array."""
    if type(part) is Text:
        is_home = not part.quoted and part.text.startswith("~/")
        return from_outside("HOME") + part.text[1:] if is_home else part.text
    if type(part) is Parameter:
        value = _variable(shell, part)
        if part.operator:
            value = _operated(shell, part, value)
        if part.name == "*" or part.subscript == "*":
            return (
                "".join(shell.variables.get("IFS", " "))[:1].join(value)
                if isinstance(value, tuple)
                else value
            )
        return "" if value == UNSET and "@" not in (part.name, part.subscript) else value
    if type(part) is Substitution:
        return _output_of(shell, part)
    assert isinstance(part, Arithmetic)
    return sum_of(shell, part.expression)


def _output_of(shell: ShellState, substitution: Substitution) -> str:
    outer = shell.swap(OUTPUT, "")
    with shell.subshell():
        shell.variables[IN_SUBSTITUTION] = TRUE
        shell.variables.pop(STOPS_ON_ERROR, None)
        shell.run(substitution.body)
    return _chomped("".join(shell.swap(OUTPUT, outer) or ""))


def _chomped(text: str) -> str:
    text = text.rstrip("\n")
    if (last := UNKNOWNS.split(text)[-2:]) and last[-1] == "" and text and about(last[0]).options:
        options = tuple(map(_chomped, options_of(text)))
        return unknown("output", text, options=options)
    return text


def _variable(shell: ShellState, part: Parameter) -> Value:
    name, value = part.name, _stored(shell, part.name, part.subscript)
    if part.prefix == "#":
        is_list = name in "@*" or part.subscript in ("@", "*")
        return _count(value) if is_list else shell.text_of("length", "".join(value))
    if part.prefix == "!":
        target = shell.text_of("text", "".join(value))
        if part.subscript or not re.fullmatch(r"\w+", target):
            shell.computed_names += shell.variables
            listing = ascii(sorted(shell.variables.items()))
            return unknown("any variable", target, listing, is_several=bool(part.subscript))
        shell.computed_names.append(target)
        return _stored(shell, target, None)
    return value


def _stored(shell: ShellState, name: str, subscript: Word | None) -> Value:
    if name in ("@", "*", "#") or (name.isdecimal() and name != "0"):
        arguments = shell.variables[ARGUMENTS]
        return (
            _count(arguments)
            if name == "#"
            else arguments
            if name in "@*"
            else _item(arguments, str(int(name) - 1))
        )
    if name == "?":
        return shell.status
    if name == "BASH_SOURCE":
        shell.computed_names += [name] * (subscript not in (None, "0"))  # It depends on the caller.
        value: Value = tuple(f"{ROOT}/{code.file}" for code in reversed(shell.stack))
    else:
        value = shell.get(name)
    if subscript is None:
        return value if isinstance(value, str) else _item(value, "0")
    if subscript in ("@", "*"):
        is_opaque = (
            isinstance(value, str) and UNKNOWNS.fullmatch(value) and not about(value).options
        )
        return (unknown("items", str(value), is_several=True),) if is_opaque else _items(value)
    return _item(
        value, text_of(shell, subscript) if isinstance(value, str) else sum_of(shell, subscript)
    )


def _items(value: Value) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value


def _item(value: Value, subscript: str) -> Value:
    items = _items(value)
    is_sure = subscript.isdecimal() and not any(map(is_several, items[: int(subscript) + 1]))
    if not is_sure or (isinstance(value, str) and UNKNOWN in value):
        return unknown("item", subscript, *items)
    return items[int(subscript)] if int(subscript) < len(items) else UNSET


def _count(value: Value) -> str:
    items = _items(value)
    return unknown("count", *items) if any(map(is_several, items)) else str(len(items))


def _operated(shell: ShellState, part: Parameter, value: Value) -> Value:
    operator = part.operator
    if operator[-1] in "-=+?":
        return _defaulted(shell, part, value)
    if operator == ":":
        arguments = [sum_of(shell, each) for each in part.arguments]
    else:
        arguments = [
            pattern_of(shell, part.arguments[0]),
            *(text_of(shell, a) for a in part.arguments[1:]),
        ]
    if (
        operator == "%"
        and arguments == ["/*"]
        and isinstance(value, str)
        and (folder := parent_of(value))
    ):
        return folder
    if isinstance(value, str) or not value:
        return _shaped(shell, operator, "".join(value), *arguments) if value else value
    return (unknown(operator, *value, *arguments, is_several=True),)


def _shaped(shell: ShellState, *question: str) -> str:
    """A word that is made from givens stays open, so the walk holds whatever they are."""
    texts = "".join(question)
    if GIVEN in texts and UNKNOWN not in texts and shell.ask("gives a word", *question) == (True,):
        return derived(*question)
    return shell.text_of(*question)


def parent_of(path: str) -> str | None:
    """A path less its last name, where that is plain text."""
    folder, _, name = path.rpartition("/")
    return folder if folder and name and GIVEN not in name and UNKNOWN not in name else None


def _defaulted(shell: ShellState, part: Parameter, value: Value) -> Value:
    kind, text = part.operator[-1], _joined(value)
    if part.operator[0] == ":" or value == UNSET:
        is_missing = emptiness_of(shell, text)
    else:
        is_missing = (
            unknown("is unset", text) if truth_of(emptiness_of(shell, text)) is None else FALSE
        )
    truth = truth_of(is_missing)
    if truth is (kind == "+"):
        return "" if kind == "+" else value
    if kind == "?":
        if truth:
            shell.emit(FLOW, "needs", part.name)
        return value
    word = part.arguments[0]
    is_list = "@" in (part.name, part.subscript)
    other: Value = tuple(fields_of(shell, [word])) if is_list else text_of(shell, word)
    if truth is None and kind == "+":
        other = either(is_missing, UNSET if is_list else "", other)
    elif truth is None:
        default = _joined(other)
        known = [each for each in options_of(text) if each or part.operator[0] != ":"]
        options, shown = (*(known or [text]), default), "" if known else default
        other = unknown("default", is_missing, options=options, shown=shown)
    if kind == "=":
        shell.set(part.name, other)
    return other
