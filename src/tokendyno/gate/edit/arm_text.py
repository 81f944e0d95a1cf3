"""Changes the text of a config's arms: adds one, removes one, or widens its concurrencies."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.yaml.spans import Span, column, line_end, line_start, spans_of
from tokendyno.catalog.master import Arm, steps
from tokendyno.gate.edit.draft import in_lines_of
from tokendyno.gate.edit.master_text import arm_line

Keys = Sequence[str | int]  # Those that lead from a file's top to one arm.


def with_arm(text: str, file: str, last: Keys, arm: Mapping[str, Any]) -> str:
    """Text with an arm after the `last` one of a search space."""
    return with_item(text, file, last, arm_line(arm))


def without_arm(text: str, file: str, keys: Keys) -> str:
    """Its search space must have another."""
    space, arm = _span(text, file, keys[:-1]), _span(text, file, keys)
    if space.is_flow:
        after = re.sub(r"\A\s*,\s*", "", text[arm.end :])
        before = text[: arm.start]
        return (before if after != text[arm.end :] else before.rstrip().removesuffix(",")) + after
    start = line_start(text, text.rindex("-", 0, arm.start))
    return text[:start] + re.sub(r"\A(\r\n|\r|\n)", "", text[line_end(text, arm.end) :])


def with_item(text: str, file: str, last: Keys, item: str) -> str:
    """Text with a line of YAML after the `last` item of a list."""
    space, previous = _span(text, file, last[:-1]), _span(text, file, last)
    if space.is_flow:
        return text[: previous.end] + f", {item}" + text[previous.end :]
    dash = text.rindex("-", 0, previous.start)
    end = line_end(text, previous.end)
    line = in_lines_of(text, f"\n{' ' * column(text, dash)}- {item}")
    return text[:end] + line + text[end:]


def with_concurrencies(text: str, file: str, keys: Keys, arm: Arm, more: Sequence[int]) -> str:
    """A range stays one, and doubles up to them, where it then keeps all of its points."""
    span, old = _span(text, file, keys), arm.concurrencies()
    wanted = sorted({*old, *more})
    if not (listed := span.field("conc-list")):
        start, end = span.field("conc-start"), span.field("conc-end")
        if not (start and end):
            raise InputError(Problem("an arm has its range from an anchor. Edit it by hand.", file))
        if set(steps(wanted[0], wanted[-1], 2)) >= set(wanted):
            ends = (start[1], wanted[0]), (end[1], wanted[-1])
            return _replaced(text, [(value.start, value.end, new) for value, new in ends])
        first, second = sorted((start, end), key=lambda field: field[0].start)
        return _replaced(text, [(first[0].start, second[1].end, f"conc-list: {wanted}")])
    own = wanted if old == sorted(old) else [*old, *(conc for conc in more if conc not in old)]
    return _replaced(text, [(listed[0].end, listed[1].end, f": {own}")])


def _replaced(text: str, edits: Sequence[tuple[int, int, object]]) -> str:
    for start, end, new in sorted(edits, reverse=True):
        text = f"{text[:start]}{new}{text[end:]}"
    return text


def _span(text: str, file: str, keys: Keys) -> Span:
    span = spans_of(text)
    for key in keys:
        found = span and (span.inner[key : key + 1] if isinstance(key, int) else span.field(key))
        if not found or (span := found[-1]).is_alias:
            raise InputError(Problem(f"{keys[0]} has its arms from an anchor. Edit by hand.", file))
    assert span
    return span
