"""Changes the text of a changelog: appends, moves and relinks entries, and no other byte."""

import re
from collections.abc import Collection, Mapping, Sequence

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.yaml.spans import Span, line_end, line_start, scalar, spans_of, with_field
from tokendyno.catalog.changelog import CHANGELOG
from tokendyno.gate.edit.draft import appended

_EMPTY_LINES = r"(?:[ \t]*(?:\r\n|\r|\n))*"


def entry_text(
    keys: Sequence[str], description: Sequence[str], link: str, *, append_only: bool = False
) -> str:
    lines = ["- config-keys:", *(f"    - {scalar(key)}" for key in keys), "  description:"]
    lines += [f"    - {scalar(sentence, chr(34))}" for sentence in description]
    lines.append(f"  pr-link: {scalar(link)}")
    return "\n".join([*lines, *["  append-only: true"] * append_only])


def with_entries(text: str, blocks: Sequence[str]) -> str:
    """A changelog with more entries at its end, indented like those that it has."""
    top = spans_of(text)
    if top and not top.inner:  # A placeholder, such as "[]".
        text, top = text[: top.start] + text[top.end :].lstrip(), None
    indent = re.findall("^ *", text[_extent(text, _items(top)[0])[0] :])[0] if top else ""
    for block in blocks:
        own = len(block) - len(block.lstrip(" "))
        text = appended(text, re.sub(rf"(?m)^ {{{own}}}(?=.*\S)", indent, block))
    return text


def entry_texts(text: str, indexes: Sequence[int]) -> list[str]:
    """Some entries as they are written, each with the comments right above it."""
    items = _items(spans_of(text))
    return [text[slice(*_extent(text, items[index]))] for index in indexes]


def without_entries(text: str, indexes: Collection[int]) -> str:
    items = _items(spans_of(text)) if indexes else ()
    for index in sorted(indexes, reverse=True):
        start, end = _extent(text, items[index])
        text = text[:start] + re.sub(rf"\A{_EMPTY_LINES}", "", text[end:])
    return text


def without_lines(text: str, index: int, lines: Collection[int]) -> str:
    """A changelog less some lines of one entry's description, unless that is in "[...]"."""
    found = _items(spans_of(text))[index].field("description")
    items = found[1].inner if found and not found[1].is_flow else ()
    for line in sorted(lines, reverse=True) if items else ():
        start = line_start(text, items[line].start)
        rest = text[line_end(text, items[line].end) :]
        text = text[:start] + re.sub(r"\A(\r\n|\r|\n)", "", rest)
    return text


def with_links(text: str, links: Mapping[int, str]) -> str:
    """A changelog in which the entries at some positions have other links."""
    top = spans_of(text)
    for index in sorted(links, reverse=True):
        assert top
        text = with_field(text, top.inner[index], "pr-link", links[index])
    return text


def _items(top: Span | None) -> tuple[Span, ...]:
    if top and top.is_flow and top.inner:
        message = 'entries cannot be moved or added inside "[...]". Start each with "- " instead.'
        raise InputError(Problem(message, CHANGELOG, top.event.start_mark.line + 1))
    return top.inner if top else ()


def _extent(text: str, item: Span) -> tuple[int, int]:
    start = line_start(text, item.start)
    while start and not text[start : item.start].lstrip().startswith("-"):
        start = line_start(text, start - 1)
    above = start
    while above and (line := _line_before(text, above)).lstrip().startswith("#"):
        above -= len(line)
    # Comments at the very top are the file's, not the first entry's.
    return above or start, line_end(text, item.end)


def _line_before(text: str, start: int) -> str:
    end = start - (2 if text.endswith("\r\n", 0, start) else 1)
    return text[line_start(text, end) : start]
