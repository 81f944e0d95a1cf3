"""Takes secrets out of text on its way to a file or the terminal.

Text passes a `Masker` at each of those doors: `store.entries.write_entry`, a job's journal and
logs, and `cli.output`. The store also masks what it reads, since earlier releases masked less.
"""

import base64
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, unquote

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from tokendyno.base.secrets import credential_spans, is_secret, secret_values

T = TypeVar("T")

MASK = "***"
_SHORTEST = 4
# The fields of records and events that hold what a server, a client or a user said.
_SAID = {"message", "reason", "conclusion", "failure", "error", "warnings", "result", "probes"}
_HEADER_FLAG = re.compile(r"""(--header|-H)([ =])("[^"]*"|'[^']*'|\S+)""")

_declared: set[str] = set()


def declare(names: Iterable[str]) -> None:
    """Name variables that this process must treat as secrets, whatever they are called."""
    _declared.update(names)


class Masker:
    """Masks the environment's secrets, any further values, and what looks like a credential."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        known = (value for value in {*secret_values(_declared), *values} if len(value) >= _SHORTEST)
        # The longest go first, since one may be part of another.
        self.forms = sorted({form for each in known for form in _forms(each)}, key=len)[::-1]

    def text(self, text: str) -> str:
        text = self._known(text)
        parts, done = [], 0
        for start, end in sorted(credential_spans(text)):
            parts += [text[done:start], MASK] if start >= done else []
            done = max(done, end)
        return "".join([*parts, text[done:]])

    def log(self, data: bytes) -> bytes:
        return self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def data(self, value: T) -> T:
        """Nested values, with all their text masked. Numbers stay."""
        masked: Any = value
        if isinstance(value, str):
            masked = self.text(value)
        elif isinstance(value, Struct):
            masked = replace(value, **self.data(asdict(value)))
        elif isinstance(value, dict):
            masked = {name: self.data(each) for name, each in value.items()}
        elif isinstance(value, list | tuple):
            masked = type(value)(map(self.data, value))
        return masked  # type: ignore[no-any-return]

    def record(self, value: T) -> T:
        """A record or an event, with what was said masked. Its names and ids stay."""
        masked: Any = value
        if isinstance(value, tuple):
            masked = tuple(map(self.record, value))
        elif isinstance(value, Struct):
            fields = asdict(value).items()
            changed = {n: self.data(v) if n in _SAID else self.record(v) for n, v in fields if v}
            masked = replace(value, **changed)
        return masked  # type: ignore[no-any-return]

    def json(self, data: bytes) -> bytes:
        """JSON, or lines of it. It is taken apart only if it holds a known value."""
        if not any(os.fsencode(form) in data for form in self.forms):
            return data
        values = self.data(msgspec.json.Decoder().decode_lines(data))
        return msgspec.json.Encoder().encode_lines(values)

    def _known(self, text: str) -> str:
        for form in self.forms:
            if form.isdigit():  # It may be part of a figure.
                text = re.sub(rf"(?<![\d.]){form}(?!\.?\d)", MASK, text)
            else:
                text = text.replace(form, MASK)
        return text


def _forms(value: str) -> Iterator[str]:
    """A value as it is, and as JSON, Python, a shell, a URL or a header would spell it."""
    raw = os.fsencode(value)
    in_json = json.dumps(value)[1:-1]
    yield from (value, in_json, json.dumps(in_json)[1:-1], in_json.replace("/", "\\/"))
    yield from (json.dumps(value, ensure_ascii=False)[1:-1], repr(value)[1:-1], repr(raw)[2:-1])
    yield from (shlex.quote(value).strip("'") or value, value.replace("'", "'\\''"))
    yield from (quote(raw), quote(raw, safe=""), quote_plus(raw), unquote(value))
    yield re.sub(r"([^\w./=@%+:-])", r"\\\1", value)
    yield base64.b64encode(raw).decode().rstrip("=")


class Scrubber:
    """Masks known values in a stream, wherever its chunks are cut.

    It looks for no patterns, which would be slow enough to hold a talkative server up.
    """

    def __init__(self) -> None:
        self._secrets = list(map(os.fsencode, Masker().forms))
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        """What can be written now. An end that may begin a secret waits for the next chunk."""
        data = self._held + chunk
        for secret in self._secrets:
            data = data.replace(secret, MASK.encode())
        sizes = (n for s in self._secrets for n in range(1, len(s)) if data.endswith(s[:n]))
        cut = len(data) - max(sizes, default=0)
        self._held = data[cut:]
        return data[:cut]

    def rest(self) -> bytes:
        held, self._held = self._held, b""
        return held


def without_secrets(data: Any, masker: Masker | None = None) -> Any:
    """Another tool's saved settings, less their keys. Any header may hold one."""
    masker = masker or Masker()
    if isinstance(data, dict):
        return {
            name: without_secrets(value, masker)
            for name, value in data.items()
            if not (is_secret(name, value) or "headers" in name.lower())
        }
    if isinstance(data, list):
        return [without_secrets(each, masker) for each in data]
    return masker.text(_HEADER_FLAG.sub(rf"\1\2{MASK}", data)) if isinstance(data, str) else data
