"""Changes the text of a master file: sets a config's field, copies a config, or writes one."""

import textwrap
from collections.abc import Mapping

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.yaml.spans import (
    Span,
    column,
    line_end,
    line_start,
    past_anchor,
    scalar,
    spans_of,
    with_field,
    with_scalar,
)
from tokendyno.catalog.master import EARLIER_FIXED
from tokendyno.gate.edit.draft import appended
from tokendyno.gate.edit.new_config import NewConfig
from tokendyno.model.case import FIXED


def with_values(text: str, file: str, name: str, values: Mapping[str, str]) -> str:
    """Text in which one field has a new value in each of some configs."""
    top = spans_of(text)
    configs = {key: _config(top, file, key)[1] for key in values}
    for key in sorted(configs, key=lambda key: -configs[key].start):
        text = with_field(text, configs[key], name, values[key])
    return text


def copy_of(text: str, file: str, key: str, new_key: str) -> str:
    """A config's lines under another key. They lose their anchors, which must be unique."""
    name, config = _config(spans_of(text), file, key)
    start, after = line_start(text, name.start), len(text) - line_end(text, config.end)
    for span in reversed(list(config.walk())):
        if span.event.anchor and not span.is_alias:
            end = past_anchor(text, span)
            text = text[: span.start - (text[end] in "\r\n")] + text[end:]
    text = with_scalar(text, name, new_key)
    return text[start : len(text) - after]


def has_aliases(text: str, file: str, key: str) -> bool:
    return any(span.is_alias for span in _config(spans_of(text), file, key)[1].walk())


def with_config(text: str, file: str, block: str) -> str:
    top = spans_of(text)
    if top and not top.inner:  # A placeholder, such as "{}".
        text, top = text[: top.start] + text[top.end :].lstrip(), None
    if top and top.is_flow:
        message = 'a config cannot be added inside "{...}". Start each config on a line of its own.'
        raise InputError(Problem(message, file, 1))
    indent = " " * column(text, top.inner[0].start) if top else ""
    return appended(text, block if block.startswith(indent) else textwrap.indent(block, indent))


def config_text(key: str, config: NewConfig, *, earlier_form: bool) -> str:
    space = [f"  - {arm_line(arm)}" for arm in config.arms]
    scenarios = []
    for scenario in config.scenarios:
        first, *rest = (
            f"{n}: {scalar(v) if isinstance(v, str) else v}" for n, v in scenario.items()
        )
        scenarios += [f"- {first}", *(f"  {line}" for line in rest), "  search-space:", *space]
    if earlier_form and config.kind == FIXED:
        scenarios = [f"{EARLIER_FIXED}:", *scenarios]
    else:
        scenarios = ["scenarios:", *(f"  {line}" for line in (f"{config.kind}:", *scenarios))]
    fields = [f"{name}: {scalar(value)}" for name, value in config.fields.items()]
    lines = [*fields, "multinode: false", *scenarios]
    return "\n".join([f"{scalar(key)}:", *(f"  {line}" for line in lines)])


def arm_line(arm: Mapping[str, object]) -> str:
    return f"{{ {', '.join(f'{name}: {_value(value)}' for name, value in arm.items())} }}"


def _value(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _config(top: Span | None, file: str, key: str) -> tuple[Span, Span]:
    if found := top and top.field(key):
        return found
    raise InputError(Problem(f'{key} comes from a "<<" at the top. Edit it by hand.', file))
