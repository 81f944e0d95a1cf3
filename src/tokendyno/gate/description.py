"""Describes a change for people: as text, as JSON rows, or as a pull request's title and body."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tokendyno.base.markdown import code
from tokendyno.base.words import counted
from tokendyno.catalog.settings import read_settings
from tokendyno.gate.diff.change import Change
from tokendyno.gate.diff.difference import ConfigDiff, shared_files
from tokendyno.gate.diff.edits import IMAGE, Edit
from tokendyno.gate.diff.images import tag_of
from tokendyno.gate.diff.wording import CHINESE, ENGLISH, Language, few, sentence, sentences
from tokendyno.gate.review.checklist import blank_checklist
from tokendyno.gate.review.findings import OFF
from tokendyno.gate.review.runner import severity_of
from tokendyno.plan.traits import FILE
from tokendyno.results.estimates import Estimate, Estimator
from tokendyno.store.store import Store

_MOST_IN_TITLE = 2
_MOST_IN_SECTION = 20_000  # GitHub refuses a body over 65,536 characters.


@dataclass(frozen=True)
class _Section:
    """One config's own edits, or those that one file brings to several."""

    file: str | None
    diffs: Sequence[ConfigDiff]
    edits: dict[str, list[Edit]]


def as_text(diffs: Sequence[ConfigDiff], store: Store) -> str:
    lines: list[str] = []
    estimator = Estimator(store)
    for section in _sections(diffs):
        if section.file:
            keys = ", ".join(diff.config for diff in section.diffs)
            heading = f"{section.file} changes {len(section.diffs)} configs: {keys}"
            lines += textwrap.wrap(
                heading,
                100,
                subsequent_indent="    ",
                break_long_words=False,
                break_on_hyphens=False,
            )
        else:
            lines.append(f"{section.diffs[0].config}: {_totals(section.diffs, estimator, ENGLISH)}")
        lines += [*(f"  {line}" for line in sentences(section.edits)), ""]
    if not diffs:
        return f"{ENGLISH.phrases['nothing']}."
    return "\n".join([*lines, f"In all: {_totals(diffs, estimator, ENGLISH)}"])


def as_rows(diffs: Sequence[ConfigDiff], store: Store) -> list[dict[str, Any]]:
    estimator = Estimator(store)
    return [_row(diff, _estimate([diff], estimator)) for diff in diffs]


def as_pull_request(change: Change, store: Store) -> tuple[str, str]:
    """A title and a body, in Chinese too and with the checklist where the rules ask for them."""
    diffs, settings = change.checked_configs(), read_settings(change.head.tree)
    languages = [ENGLISH, CHINESE] if severity_of("pr-bilingual", settings) != OFF else [ENGLISH]
    parts = [_body(diffs, Estimator(store), language) for language in languages]
    if severity_of("signoff", settings) != OFF:
        parts.append(f"## Sign-off\n\n{blank_checklist(change.base.tree)}")
    return " / ".join(_title(diffs, language) for language in languages), "\n\n".join(parts)


def _sections(diffs: Sequence[ConfigDiff]) -> list[_Section]:
    shared, sections = shared_files(diffs), []
    for file in shared:
        reached = [diff for diff in diffs if any(edit.file == file for edit in diff.edits)]
        edits = {d.config: [e for e in d.edits if _is_inside(e, file)] for d in reached}
        sections.append(_Section(file, reached, edits))
    for diff in diffs:
        if own := [edit for edit in diff.edits if edit.file not in shared]:
            sections.append(_Section(None, [diff], {diff.config: own}))
    return sections


def _is_inside(edit: Edit, file: str) -> bool:
    """Whether an edit says more of a shared file than its heading does."""
    return edit.file == file and not (edit.kind == FILE and edit.name == file)


def _row(diff: ConfigDiff, cost: Estimate) -> dict[str, Any]:
    return {
        "config": diff.config,
        "added": len(diff.added),
        "dropped": len(diff.dropped),
        "status": diff.status,
        "gpu_hours": None if cost.unknown and not cost.judged else cost.gpu_hours,
        "unjudged": cost.unknown,
        "changes": list(dict.fromkeys(map(sentence, diff.edits))),
        "files": list(dict.fromkeys(edit.file for edit in diff.edits if edit.file)),
    }


def _estimate(diffs: Iterable[ConfigDiff], estimator: Estimator) -> Estimate:
    return estimator.estimate(planned.point for diff in diffs for planned in diff.added)


def _totals(diffs: Sequence[ConfigDiff], estimator: Estimator, language: Language) -> str:
    added, dropped = sum(len(d.added) for d in diffs), sum(len(d.dropped) for d in diffs)
    cost = _estimate(diffs, estimator)
    hours = f"{cost.gpu_hours:,.0f}" if cost.gpu_hours >= 100 else f"{cost.gpu_hours:.2g}"
    phrases = ["points"]
    phrases += ["hours"] * bool(cost.judged) + ["unjudged"] * bool(cost.judged and cost.unknown)
    phrases += ["no hours"] * bool(cost.unknown and not cost.judged)
    return "".join(language.phrases[name] for name in phrases).format(
        points=counted(added, "point"),
        added=added,
        dropped=dropped,
        hours=hours,
        unjudged=cost.unknown,
    )


def _title(diffs: Sequence[ConfigDiff], language: Language) -> str:
    if not diffs:
        return language.phrases["nothing"]
    keys = [diff.config for diff in diffs]
    many = language.phrases["configs"].format(count=len(keys))
    statuses = {diff.status for diff in diffs}
    status = statuses.pop() if len(statuses) == 1 else "changed"
    images = {next((e.new for e in d.edits if e.kind == IMAGE), None) for d in diffs}
    image = images.pop() if len(images) == 1 and status == "changed" else None
    return language.phrases["bumped" if image else status].format(
        configs=few(keys, language) if len(keys) <= _MOST_IN_TITLE else many,
        tag=tag_of(image or ""),
    )


def _body(diffs: Sequence[ConfigDiff], estimator: Estimator, language: Language) -> str:
    blocks, room = [f"## {language.phrases['heading']}"], _MOST_IN_SECTION
    for section in _sections(diffs):
        block = _markdown(section, language)
        if (room := room - len(block)) < 0:
            blocks.append(language.phrases["more"])
            break
        blocks.append(block)
    closing = _totals(diffs, estimator, language) if diffs else language.phrases["nothing"]
    return "\n\n".join([*blocks, closing])


def _markdown(section: _Section, language: Language) -> str:
    heading = few([diff.config for diff in section.diffs], language, code)
    if section.file:
        heading = language.phrases["shared"].format(file=code(section.file), configs=heading)
    items = [f"- {line}" for line in sentences(section.edits, language, code)]
    return "\n".join([f"**{heading}**", *[""] * bool(items), *items])
