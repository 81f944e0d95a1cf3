"""Gives a config's srt-slurm files its new image, which they must repeat."""

import re
from collections.abc import Iterator, Sequence

import yaml

from tokendyno.artifacts.registry import plain_name
from tokendyno.base.words import counted
from tokendyno.base.yaml.spans import Span, spans_of, with_scalar
from tokendyno.gate.edit.draft import Draft
from tokendyno.inferencex.srt import CONFIG_FILE, EVAL_CONFIG_FILE, config_files
from tokendyno.plan.planned import Planned


def set_containers(draft: Draft, points: Sequence[Planned], image: str) -> Iterator[str]:
    """Yields a note where a file lies in srt-slurm's own repository."""
    cases = [planned.point.case for planned in points if not planned.recipe]
    named = (each for case in cases for each in config_files(case, [CONFIG_FILE, EVAL_CONFIG_FILE]))
    paths = dict.fromkeys(filter(None, (each.usual_place for each in named)))
    for path in filter(draft.size, paths):
        draft.write(path, _with_image(draft.text(path), cases[0].image, image))
    if absent := [path for path in paths if not draft.size(path)]:
        yield (
            f"warning: {counted(len(absent), 'file')} of {points[0].config} lie in srt-slurm's own "
            "repository. Where one names the old image, add a copy here that names the new."
        )


def _with_image(text: str, old: str, new: str) -> str:
    top = spans_of(text)
    own = [found[1] for span in (top.walk() if top else ()) if (found := _container_of(span))]
    for span in reversed(list(top.walk() if top else ())):
        value = getattr(span.event, "value", "")
        if plain_name(value) == plain_name(old) or (span in own and ":" in value):
            text = with_scalar(text, span, _spelt_like(value, old, new))
    return text


def _container_of(span: Span) -> tuple[Span, Span] | None:
    model = span.field("model") if isinstance(span.event, yaml.MappingStartEvent) else None
    is_mapping = model and isinstance(model[1].event, yaml.MappingStartEvent)
    return model[1].field("container") if model and is_mapping else None


def _spelt_like(value: str, old: str, new: str) -> str:
    """Launchers look a container up by its spelling, and enroot's has "#" after the registry."""
    if ("#" in value) == ("#" in old):
        return new
    return re.sub(r"^([^/]*\.[^/]*)/", r"\1#", new) if "#" in value else plain_name(new)
