"""A server's options: the spellings that an engine treats alike, and the words of its argv."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from tokendyno.base.yaml.schema import Schema
from tokendyno.model.slots import unquote_numbers

# The options that turn speculative decoding on, or set it up, in any engine.
SPECULATION = re.compile(r"-*((num-)?spec(ulative)?[-_]|model-draft)")

_NEGATIVE_NUMBER = re.compile(r"-\.?\d")
_OPPOSITES = {"enable": "disable", "disable": "enable"}


class Dialect(Schema):
    """How an engine reads its command line."""

    name: str | None = None
    separator: Literal["-", "_"] | None = "-"  # None: the two are different options.
    dotted: bool = False  # Whether `--a.b 1` means `--a '{"b": 1}'`.
    negatable: bool | list[str] = False  # The switches that have a `--no-` form.
    not_negatable: list[str] = []
    aliases: dict[str, str] = {}
    context: str | None = None  # An expression for the tokens that one request may hold.
    gpus: str | None = None  # An expression for the GPUs that one worker takes.

    def negates(self, name: str) -> bool:
        if isinstance(self.negatable, list):
            return name in self.negatable
        return self.negatable and name not in self.not_negatable

    def spell(self, name: str) -> str:
        name = name.lstrip("-")
        return re.sub("[-_]", self.separator, name) if self.separator else name

    def path(self, key: str) -> tuple[str, ...]:
        """An option's one true name, followed by the keys into its JSON value."""
        if self.separator is None:
            return (key.removeprefix("--"),)
        head, *keys = key.split(".") if self.dotted else [key]
        name = self.spell(head)
        return (self.aliases.get(name, name), *keys)

    def positive(self, name: str) -> str | None:
        """The switch that `name` negates, if it does."""
        return name[3:] if name[:3] in ("no-", "no_") and self.negates(name[3:]) else None

    def opposite(self, name: str) -> str | None:
        """`disable-x` for `enable-x`, and the reverse. An engine obeys only one of the two."""
        head, separator, rest = name.partition(self.separator or " ")
        return _OPPOSITES[head] + separator + rest if head in _OPPOSITES and rest else None


PLAIN = Dialect(separator=None, context="number('max-model-len')")


def to_json(value: object) -> str:
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False, sort_keys=True)
    return unquote_numbers(text)


def from_json(text: str) -> Any:
    """The value that JSON text stands for, or the text itself."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def word(value: object) -> str:
    return value if isinstance(value, str) else to_json(value)


def overlay(base: Any, top: Any, *, keep_nulls: bool = False) -> Any:
    """`top` over `base`: mappings merge, a null removes a key, and anything else replaces."""
    if not isinstance(top, dict):
        return top
    merged = dict(base) if isinstance(base, dict) else {}
    for key, value in top.items():
        if value is None and not keep_nulls:
            merged.pop(key, None)
        else:
            merged[key] = overlay(merged.get(key), value, keep_nulls=keep_nulls)
    return merged


def set_option(options: dict[str, Any], key: str, value: Any, dialect: Dialect) -> str:
    """Set an option in its canonical form, or with None remove it. Returns its name."""
    name, *keys = dialect.path(key)
    is_json = isinstance(value, str) and (bool(keys) or value.startswith("{"))
    if is_json:
        value = from_json(value)
    for inner in reversed(keys):
        value = {inner: value}
    if not isinstance(value, str | dict | list) and (positive := dialect.positive(name)):
        name, value = positive, (not value if isinstance(value, bool) else value)
    if isinstance(value, dict):
        value = overlay(options.get(name), value, keep_nulls=is_json) or (None if value else value)
    elif isinstance(value, list):
        value = _listed(value)
    elif value is not None and not isinstance(value, bool):
        value = word(value)
    if value is None:
        options.pop(name, None)
        return name
    options[name] = value
    if opposite := dialect.opposite(name):
        options.pop(opposite, None)
    return name


def _listed(values: list[Any]) -> Any:
    if any(isinstance(value, dict) for value in values):
        return to_json(values)
    if values and all(isinstance(value, list) for value in values):
        groups = [[word(item) for item in group] for group in values]
        return groups if len(groups) > 1 else _listed(groups[0])
    return word(values[0]) if len(values) == 1 else [word(value) for value in values] or None


def parse_flags(words: Iterable[str], dialect: Dialect) -> dict[str, Any]:
    """The options in a command line. Words before the first flag are passed over."""
    flags: list[tuple[str, list[str]]] = []
    for text in words:
        if text.startswith("-") and len(text) > 1 and not _NEGATIVE_NUMBER.match(text):
            flag, equals, value = text.partition("=")
            flags.append((flag, [value] if equals else []))
        elif flags:
            flags[-1][1].append(text)
    options: dict[str, Any] = {}
    for flag, values in flags:
        set_option(options, flag, values[0] if len(values) == 1 else values or True, dialect)
    return options


def option_words(flag: str, value: Any) -> list[str]:
    """The argv words for a canonical value."""
    if value is True:
        return [flag]
    if value is False:
        return [f"--no-{flag.lstrip('-')}"]
    if isinstance(value, list):
        groups = value if isinstance(value[0], list) else [value]
        return [text for group in groups for text in (flag, *group)]
    return [flag, word(value)]


def flag_for(key: str, name: str, dialect: Dialect) -> str:
    """How the option `name`, written as `key`, is spelled on the command line."""
    if dialect.separator is None:
        return key if key.startswith("-") else f"-{key}" if len(key) == 1 else f"--{key}"
    written = dialect.spell(key)
    if key.startswith("-") and written == name and not key.startswith("--"):
        return key
    # A long alias is kept, since an older image may know no other.
    is_alias = dialect.aliases.get(written) == name and written != dialect.spell(name)
    return f"--{written if is_alias and dialect.separator in written else name}"


def dotted_words(flag: str, value: Mapping[str, Any]) -> Sequence[str]:
    """The argv words for a mapping, as one dotted flag for each leaf."""
    words: list[str] = []
    for key, inner in value.items():
        if isinstance(inner, dict) and inner:
            words += dotted_words(f"{flag}.{key}", inner)
        else:
            words += [f"{flag}.{key}", word(inner)]
    return words
