"""Puts edits into words, in English and in Chinese, from the templates in wording.toml."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from tokendyno.base.data import table_beside
from tokendyno.base.masking import MASK, Masker
from tokendyno.base.secrets import is_secret
from tokendyno.gate.diff.edits import CONFIG, RENAME, Edit
from tokendyno.plan.traits import FLAG, VARIABLE

_MOST_CHARACTERS = 200
_MOST_NAMES = 5


class Language(NamedTuple):
    templates: dict[str, list[str]]  # By kind: added, changed, removed.
    phrases: dict[str, str]


ENGLISH, CHINESE = (Language(**table_beside(__file__)[name]) for name in ("english", "chinese"))


def sentence(edit: Edit, language: Language = ENGLISH, mark: Callable[[str], str] = str) -> str:
    """An edit in words. `mark` sets off what comes from the user's files."""
    old, new = (_shown(edit.name, value) for value in _near_difference(edit.old, edit.new))
    name = _shown("", edit.name)
    setting = f"{name}={new}" if edit.kind == VARIABLE else f"{name} {new}".strip()
    if edit.kind in (FLAG, VARIABLE):
        old, new = old or '""', new or '""'
    template = language.templates[edit.kind][(edit.old is not None) + (edit.new is None)]
    text = template.format(name=mark(name), old=mark(old), new=mark(new), setting=mark(setting))
    return (
        language.phrases["scoped"].format(sentence=text, scope=mark(edit.scope))
        if edit.scope
        else text
    )


def sentences(
    edits: Mapping[str, Sequence[Edit]],
    language: Language = ENGLISH,
    mark: Callable[[str], str] = str,
) -> list[str]:
    """The edits of some configs, each once, and after its configs where it does not reach all."""
    reach: dict[str, dict[str, None]] = {}
    for config, its_edits in edits.items():
        for edit in its_edits:
            keys = edits if edit.kind in (CONFIG, RENAME) else [config]  # These name their config.
            reach.setdefault(sentence(edit, language, mark), {}).update(dict.fromkeys(keys))
    return [
        text if len(keys) == len(edits) else f"{few(list(keys), language, mark)}: {text}"
        for text, keys in reach.items()
    ]


def few(keys: Sequence[str], language: Language = ENGLISH, mark: Callable[[str], str] = str) -> str:
    """Configs by name, or by their number where they are many."""
    many = len(keys) > _MOST_NAMES
    return (
        language.phrases["configs"].format(count=len(keys)) if many else ", ".join(map(mark, keys))
    )


def _near_difference(old: str | None, new: str | None) -> tuple[str | None, str | None]:
    """Two long values from just before they differ, so that cutting them short cannot hide it."""
    if not (old and new) or max(len(old), len(new)) <= _MOST_CHARACTERS:
        return old, new
    alike = sum(1 for _ in takewhile(bool, map(eq, old, new)))
    start = alike - _MOST_CHARACTERS // 4
    return (f"…{old[start:]}", f"…{new[start:]}") if start > 0 else (old, new)


@cache
def _shown(name: str, value: str | None) -> str:
    if value and is_secret(name, value):
        return MASK
    text = " ".join(Masker().text(value or "").split())
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"
