"""What a secret is: by its name, by its shape, or by where it stands in some text."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import astuple

_SURE_NAME = re.compile(
    r"(^|_)((HF|HUB|AUTH|ACCESS|API|SESSION|GITHUB)_TOKEN|(API|ACCESS|SECRET)_?KEY"
    r"|SECRET|AUTHORIZATION)$|PASS(WORD|WD|PHRASE)$"
)
# These are secrets only with a value that could be one: `routing-key: prefix` is a setting.
_LIKELY_NAME = re.compile(r"(^|_)(TOKEN|KEY|PAT|JWT|PASS|CREDENTIALS?|SIG|SIGNATURE)$")
_MODELS_TOKEN = re.compile(
    r"(^|_)(BOS|EOS|EOT|PAD|UNK|SEP|CLS|MASK|STOP|START|END|IMAGE|VIDEO|AUDIO|THINK"
    r"|FIRST|LAST|NEXT|PER|INPUT|OUTPUT)_TOKEN$"
)
_RANDOM = re.compile(r"(?![-+.\de]+$)(?=.*\d|.{20})[\w+=-][\w.+/=:~-]{7,}")
_PLACEHOLDER = re.compile(r"(?i)empty|dummy|none|null|true|false|unused|str|x+|\*+")
_REFERENCE = re.compile(r"[$%<{/~`]|@\{|\.\.?/|os\.|--|.*[(\[]")  # Or a path, or code.
_SHAPES = re.compile(
    r"(?<![\w-])(?:hf_[A-Za-z0-9]{30,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}"
    r"|sk-[\w-]{20,}|nvapi-[\w-]{20,}|xox[abp]-[\w-]{20,}|A[KS]IA[0-9A-Z]{16}"
    r"|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]+)"
)
_SHAPE_MARKS = ("hf_", "gh", "github_pat_", "glpat-", "sk-", "nvapi-", "xox", "KIA", "SIA", "eyJ")
_CERTAIN = (
    re.compile(r"://[^/\s:@\"']*:([^/\s\"'$*{][^/\s\"']*)@"),
    re.compile(r"://([\w-]{20,})(?::|:x-oauth-basic)?@"),
    re.compile(r"PRIVATE KEY-----\s*([A-Za-z0-9+/=\s]{40,})"),
)
_AFTER_WORD = (
    re.compile(r"Bearer +([\w.~+/=-]{8,})"),
    re.compile(r"uthorization\W+(?:Basic|[Tt]oken) +([\w.~+/=-]{8,})"),
    re.compile(r"curl [^\n]*?(?:-u|--user)[ =]['\"]?[^\s:]+:([^\s'\"$*][^\s'\"]*)"),
)
_NAMED_VALUE = re.compile(
    r"(?i:(key|token|secret|pass(?:word|wd|phrase)?|pat|jwt|credentials?|sig|signature))"
    r"""\\?["']?( *[:=] *| +)\\?(["']?)(?=([^\s"'\\,;&)}\]]+))"""
)
_NAME_END = re.compile(r"[\w.-]*$")
_SHORTEST_VALUE = 6  # Masking a shorter value of a variable would garble the text around it.
# A workflow's tokens, its store's keys, and the files through which it can change later steps.
_OF_WORKFLOW = re.compile(
    r"(ACTIONS|AWS|GH)_\w+|GITHUB_(TOKEN|ENV|PATH|OUTPUT|STATE)|TOKENDYNO_\w+_TOKEN"
)

HOLDS_CREDENTIAL = (
    "holds a credential, which would reach results and reports. Export it, and name its variable "
    'under "secrets" in the recipe. A command reads it as in [sh, -c, \'... "$NAME"\'].'
)

API_KEY = "OPENAI_API_KEY"
Span = tuple[int, int]


def is_secret(name: str, value: object) -> bool:
    """Whether a variable, a flag or a field is for a credential."""
    name = re.sub(r"[-.]|(?<=[a-z])(?=[A-Z])", "_", name).upper()
    if _SURE_NAME.search(name):
        return not isinstance(value, bool)
    likely = _LIKELY_NAME.search(name) and not _MODELS_TOKEN.search(name)
    is_file = isinstance(value, str) and value.endswith((".pem", ".key", ".json"))
    return bool(likely and isinstance(value, str) and _RANDOM.fullmatch(value) and not is_file)


def certain_spans(text: str) -> Iterator[Span]:
    """The places of keys that show by their own shape, as even in a program's source."""
    if any(mark in text for mark in _SHAPE_MARKS):
        yield from (found.span() for found in _SHAPES.finditer(text))
    yield from (found.span(1) for pattern in _CERTAIN for found in pattern.finditer(text))


def credential_spans(text: str) -> Iterator[Span]:
    """The places of credentials in a command, a file or a log."""
    yield from certain_spans(text)
    for found in (found for pattern in _AFTER_WORD for found in pattern.finditer(text)):
        if not found[1].isalpha() or len(found[1]) >= 20:
            yield found.span(1)
    for found in _NAMED_VALUE.finditer(text):
        name = _NAME_END.findall(text[max(0, found.start() - 60) : found.end(1)])[0]
        _, sign, quote, value = found.groups()
        if _is_literal(name, sign.strip(), bool(quote), value) and is_secret(name, value):
            yield found.span(4)


def _is_literal(name: str, sign: str, quoted: bool, value: str) -> bool:
    """Whether a value is written out, and is not prose or the name of where it is kept."""
    is_flag = name.startswith("-")
    if not (sign or is_flag) or _REFERENCE.match(value) or _PLACEHOLDER.fullmatch(value):
        return False
    if quoted or is_flag or (name.isupper() and sign == "="):
        return True
    return len(value) >= _SHORTEST_VALUE and not re.fullmatch(r"[A-Za-z]*[_.][A-Za-z_.]*", value)


def credentials_in(value: object, name: str = "") -> Iterator[str]:
    """Those in text, in a command's words or in nested settings. `name` is the value's own."""
    if isinstance(value, Struct):
        yield from (each for field in astuple(value) for each in credentials_in(field))
    elif isinstance(value, dict):
        yield from (each for key, v in value.items() for each in credentials_in(v, str(key)))
    elif isinstance(value, list | tuple):
        yield from (each for item in value for each in credentials_in(item, name))
        if all(isinstance(word, str) for word in value):
            yield from _in_text(shlex.join(value))
    elif isinstance(value, str | int) and not isinstance(value, bool):
        text = str(value)
        if name and text and is_secret(name, value) and _is_literal(name, ":", True, text):
            yield text
        yield from _in_text(text)


@lru_cache(maxsize=4096)
def _in_text(text: str) -> tuple[str, ...]:
    return tuple(text[start:end] for start, end in credential_spans(text))


def secret_values(declared: Iterable[str] = ()) -> set[str]:
    """The secrets in this process's environment, with those of the declared variables."""
    values = {os.environ.get(name, "").strip() for name in declared}
    for name, value in os.environ.items():
        found = [value[start:end] for start, end in certain_spans(value)]
        found += [value.strip()] if is_secret(name, value.strip()) else []
        # A short word, as in PASSWORD=sglang, is everywhere in results for other reasons.
        values.update(v for v in found if len(v) >= _SHORTEST_VALUE + 2 * v.isalpha())
    return values - {""}


def api_key_header() -> dict[str, str]:
    """What every request to a server carries, if OPENAI_API_KEY is set."""
    key = os.environ.get(API_KEY, "").strip()
    return {"Authorization": f"Bearer {key}"} if key else {}


def workflow_credentials() -> list[str]:
    """The names of the variables that are for a workflow's steps, and for no server."""
    return list(filter(_OF_WORKFLOW.fullmatch, os.environ))
