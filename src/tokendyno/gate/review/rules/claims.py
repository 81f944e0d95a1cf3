"""Holds what a change says against what it does: its images, and append-only where it says so."""

from collections.abc import Iterable, Iterator, Sequence

from tokendyno.base.words import counted, listed
from tokendyno.catalog.changelog import CHANGELOG, Entry
from tokendyno.gate.diff.arms import arm_name, named
from tokendyno.gate.diff.change import Change
from tokendyno.gate.diff.difference import ConfigDiff
from tokendyno.gate.diff.edits import IMAGE
from tokendyno.gate.diff.images import is_meant, is_told, named_in, repository_of
from tokendyno.gate.diff.wording import sentence
from tokendyno.gate.review.checklist import visible
from tokendyno.gate.review.findings import Fault
from tokendyno.gate.review.rules.under_review import UnderReview
from tokendyno.plan.planned import Planned


def wrong_images(review: UnderReview) -> Iterator[Fault]:
    change, pull = review.change, review.pull
    for entry in change.history.new:
        keys = [key for key in change.head.catalog.documents if entry.covers(key)]
        for index, cause, doubtful in _false_claims(entry.description, keys, change):
            message = f"the entry {cause}. Correct the entry or the config."
            yield Fault(CHANGELOG, entry.line_of("description", index), message, doubtful)
    keys = [diff.config for diff in change.configs]
    keys += [key for key in change.head.points if change.entries_for(key) and key not in keys]
    if not (present := [key for key in keys if key in change.head.points]):
        return
    place = change.head.catalog.place(present[0], "image")
    for part, text in (("title", pull.title), ("body", pull.body)):
        for _, cause, doubtful in _false_claims(visible(text or "").split("\n"), keys, change):
            message = f"the pull request's {part} {cause}. Correct it or the config."
            yield Fault(*place, message, doubtful)


def altered_curves(review: UnderReview) -> Iterator[Fault]:
    change = review.change
    for entry in change.history.new:
        if not entry.options.get("append-only"):
            continue
        diffs = [diff for diff in change.configs if entry.covers(diff.config)]
        causes = [f"{diff.config} {why}" for diff in diffs if (why := _alteration(diff, entry))]
        if not causes and not any(_within(entry, diff.added) for diff in diffs):
            causes = ["the change adds no point to its configs"]
        for cause in causes:
            message = f"the entry is append-only, but {cause}. Undo that, or remove append-only."
            yield Fault(CHANGELOG, entry.line_of("append-only"), message)


def _false_claims(
    lines: Iterable[str], keys: Sequence[str], change: Change
) -> Iterator[tuple[int, str, bool]]:
    """The lines that name an image which none of some configs has, before or after.

    One is doubtful if it also gives a new config's own image, which it may compare with another's.
    """
    sides = (change.head.catalog.configs, change.base.catalog.configs)
    images = list(dict.fromkeys(side[key].image for side in sides for key in keys if key in side))
    if not images or any(key in change.head.catalog.broken for key in keys):
        return
    known = {repository_of(config.image) for side in sides for config in side.values()}
    # An image may also be a value in a launch, as for a router, or in a cluster's own file.
    diffs = [diff for diff in change.configs if diff.config in keys]
    done = "\n".join(
        {sentence(edit) for diff in diffs for edit in diff.edits if edit.kind != IMAGE}
    )
    all_new = change.base.catalog.documents.keys().isdisjoint(keys)
    for index, line in enumerate(lines):
        compares = all_new and any(is_told(image, line) for image in images)
        for name in named_in(line, known):
            if not any(is_meant(name, image) for image in images) and name not in done:
                owner = f"{keys[0]} has" if len(keys) == 1 else "its configs have"
                yield index, f"names the image {name}, but {owner} {listed(images, 4)}", compares


def _alteration(diff: ConfigDiff, entry: Entry) -> str | None:
    dropped, added = _within(entry, diff.dropped), _within(entry, diff.added)
    if dropped:
        arms = named(list(dict.fromkeys(arm_name(planned.point.case) for planned in dropped)))
        return f"has {counted(len(dropped), 'old point')} altered or dropped, in {arms}"
    if _within(entry, diff.rechecked):
        return "has its eval changed"
    curves = {_curve(planned) for planned in diff.before}
    if new := [_curve(planned) for planned in added if _curve(planned) not in curves]:
        return f"starts a new curve at {listed(workload for workload, *_ in new)}"
    return None


def _within(entry: Entry, points: Iterable[Planned]) -> list[Planned]:
    return [p for p in points if entry.covers(p.config, p.point.case.scenario)]


def _curve(planned: Planned) -> tuple[str, ...]:
    case = planned.point.case
    return planned.point.coordinates.workload.name, case.spec_decoding, case.image
