"""Reads a user's YAML file, and checks it against a schema with a line for every mistake."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.files import decode
from tokendyno.base.tree import Tree
from tokendyno.base.yaml.mistakes import Keys, explain, keys_of, wants_text
from tokendyno.base.yaml.parser import Key, Parsed, Place, parse

MOST_BYTES = 16 * 2**20

T = TypeVar("T")

adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


@dataclass(frozen=True)
class Document:
    """A file's values and their places. `keys` lead to a value: names, and positions in lists."""

    file: str
    _parsed: Parsed

    @property
    def data(self) -> Any:
        """Plain values, or None for an empty file. Aliases share objects, so change nothing."""
        return self._parsed.data

    def problems(self, *keys: Key, label: str | None = None) -> list[Problem]:
        """Repeated keys and the like, at or below a value. `validate` reports these too."""
        found = (problem for at, problem in self._parsed.mistakes if at[: len(keys)] == keys)
        return [p._replace(message=f"{label}: {p.message}") if label else p for p in found]

    def line(self, *keys: Key) -> int:
        """The line of a value's key, or of the nearest value around it that exists."""
        return self._places(keys)[-1].line

    def spelling(self, *keys: Key) -> str | None:
        """An unquoted scalar as it is written, such as "0.90". Otherwise None."""
        places = self._places(keys)
        return places[-1].spelling if len(places) > len(keys) else None

    def problem(self, keys: Iterable[Key], message: str) -> Problem:
        return Problem(message, self.file, self.line(*keys))

    def validate(self, kind: type[T], *keys: Key, label: str | None = None) -> T:
        """A value as a pydantic model or any other type, or an InputError with every mistake.

        Where text is wanted, an unquoted `1.10` or `true` gives the text as it is written.
        """
        value, problems = self.data, self.problems(*keys, label=label)
        for key in keys:
            value = value[key]
        if value is None and isinstance(kind, type) and issubclass(kind, BaseModel):
            value = {}
        while True:
            try:
                checked: T = adapter(kind).validate_python(value)
            except ValidationError as error:
                errors = error.errors(include_url=False)
                if texts := self._texts(errors, value, keys):
                    value = _with_texts(value, texts)
                    continue
                for at, message in explain(errors, value, kind):
                    text = f"{label}: {message}" if label else message
                    problems.append(self.problem(keys + at, text))
            if problems:
                raise InputError(*sorted(problems, key=lambda problem: problem.line or 0))
            return checked

    def _texts(self, errors: list[Any], value: Any, keys: Keys) -> dict[Keys, str]:
        """The spellings of the numbers and booleans that stand where text is wanted."""
        places = (keys_of(error, value) for error in errors if wants_text(error))
        return {at: text for at in places if (text := self.spelling(*keys, *at))}

    def _places(self, keys: Keys) -> list[Place]:
        places = [self._parsed.place]
        for key in keys:
            try:
                places.append(places[-1].inner[key])
            except (LookupError, TypeError):
                break
        return places


def read_yaml(tree: Tree, path: str) -> Document:
    """A workspace's file. One that is missing or is not YAML is an InputError."""
    _check_size(tree.size(path) or 0, path)
    content = tree.read(path)
    if content is None and tree.hides(path):
        message = "it leads out of the workspace, where a review reads nothing. Put the file here."
        raise InputError(Problem(message, path))
    if content is None:
        raise InputError(Problem("there is no such file. Check the path.", path))
    return parse_yaml(content, path)


@lru_cache(maxsize=16)  # The two sides of a change have most of their files alike.
def parse_yaml(content: bytes | str, file: str) -> Document:
    _check_size(len(content), file)
    text = decode(content, file) if isinstance(content, bytes) else content
    return Document(file, parse(text, file))


def _check_size(size: int, file: str) -> None:
    if size > MOST_BYTES:
        message = f"the file is over {MOST_BYTES >> 20} MiB, the limit for YAML. Split it."
        raise InputError(Problem(message, file))


def _with_texts(value: Any, texts: dict[Keys, str], at: Keys = ()) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(item, texts, (*at, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts(item, texts, (*at, n)) for n, item in enumerate(value)]
    return texts.get(at, value)
