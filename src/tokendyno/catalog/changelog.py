"""Reads `perf-changelog.yaml`, the append-only record of changes that can move performance."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field, PositiveInt, TypeAdapter

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.tree import Tree
from tokendyno.base.yaml.document import Document, parse_yaml, read_yaml
from tokendyno.base.yaml.schema import Schema
from tokendyno.catalog.keys import matching

CHANGELOG = "perf-changelog.yaml"


class EntrySchema(Schema):
    config_keys: list[str] = Field(min_length=1, description="Keys, with * for any text.")
    description: list[str] = Field(min_length=1, description="What changed, a sentence an item.")
    pr_link: str | None = Field(None, description="The pull request's URL, or XXX until it merges.")
    evals_only: bool = False
    all_evals: bool = False
    append_only: bool = Field(False, description="The change adds points and alters none.")
    scenario_type: list[Literal["fixed-seq-len", "agentic-coding"]] | None = None
    eval_min_prefill_ep: PositiveInt | None = None


@dataclass(frozen=True)
class Entry:
    """One entry. A faulty one is read as far as it can be, since history may not be fixed."""

    config_keys: tuple[str, ...]
    description: tuple[str, ...]
    pr_link: str
    options: dict[str, Any]  # The other fields that it sets, by their names in the file.
    problems: tuple[Problem, ...]
    index: int
    document: Document = field(repr=False, compare=False)

    @property
    def line(self) -> int:
        return self.line_of()

    def line_of(self, *keys: str | int) -> int:
        return self.document.line(self.index, *keys)

    def covers(self, config: str, scenario: str | None = None) -> bool:
        """Whether it names a config and, where one is asked for, that config's scenario."""
        scenarios = _texts(self.options.get("scenario-type"))
        if scenario and scenarios and scenario not in scenarios:
            return False
        return any(matching(pattern, [config]) for pattern in self.config_keys)


def read_changelog(tree: Tree) -> list[Entry]:
    """A workspace's entries: none with no file, and an InputError if it is not a YAML list."""
    return [] if tree.size(CHANGELOG) is None else _entries(read_yaml(tree, CHANGELOG))


def parse_changelog(text: str) -> list[Entry]:
    return _entries(parse_yaml(text, CHANGELOG))


def changelog_schema() -> dict[str, Any]:
    """The JSON Schema with which editors check the file."""
    return TypeAdapter(list[EntrySchema] | None).json_schema()


def _entries(document: Document) -> list[Entry]:
    if document.data is None:
        return []
    if not isinstance(document.data, list):
        message = 'the changelog must be a list. Start each entry with "- config-keys:".'
        raise InputError(document.problem((), message))
    return [_entry(document, index) for index in range(len(document.data))]


def _entry(document: Document, index: int) -> Entry:
    problems: tuple[Problem, ...] = ()
    try:
        checked = document.validate(EntrySchema, index)
        fields = checked.model_dump(by_alias=True, exclude_defaults=True)
    except InputError as error:
        written = document.data[index]
        fields = dict(written) if isinstance(written, dict) else {"description": written}
        problems = error.problems
    keys, description = fields.pop("config-keys", None), fields.pop("description", None)
    link = str(fields.pop("pr-link", None) or "").strip()
    return Entry(_texts(keys), _texts(description), link, fields, problems, index, document)


def _texts(value: object) -> tuple[str, ...]:
    if value is None:
        return ()
    return tuple(map(str, value)) if isinstance(value, list) else (str(value),)
