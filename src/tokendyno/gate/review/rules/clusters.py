"""A config's runner label and its srt-slurm files must exist, and agree with it."""

import posixpath
from collections.abc import Iterator, Sequence
from functools import cache

from tokendyno.artifacts import registry
from tokendyno.base.data import grouped
from tokendyno.base.errors import did_you_mean
from tokendyno.base.words import listed
from tokendyno.gate.diff.revision import Revision
from tokendyno.gate.review.findings import Fault
from tokendyno.gate.review.rules.under_review import UnderReview
from tokendyno.inferencex.srt import (
    CONFIG_FILE,
    EVAL_CONFIG_FILE,
    ConfigFile,
    config_files,
)
from tokendyno.model.case import Case
from tokendyno.plan.planned import Planned


def removed_labels(review: UnderReview) -> Iterator[Fault]:
    before, after = review.change.base.catalog, review.change.head.catalog
    if review.change.head.unread_files:
        return
    for label, keys in grouped(after.configs, lambda key: after.configs[key].runner).items():
        if before.runners.labels.get(label) and not after.runners.labels.get(label):
            message = (
                f'the runner label "{label}" is removed, and {listed(keys, 10)} would wait for '
                "it without end. Keep the label, or give those configs another."
            )
            yield Fault(*after.place(keys[0], "runner"), message)


def wrong_config_files(review: UnderReview) -> Iterator[Fault]:
    change = review.change
    base, diffs = change.base, change.edited_configs
    old = {message for diff in diffs for _, message in _mistakes(diff.before, base, base)}
    found = (each for diff in diffs for each in _mistakes(diff.after, change.head, base))
    for message, same in grouped(found, lambda each: each[1]).items():
        if message not in old:
            yield Fault(same[0][0].file, same[0][0].line, message)


def _mistakes(
    points: Sequence[Planned], side: Revision, base: Revision
) -> Iterator[tuple[Planned, str]]:
    for planned in {p.line: p for p in points if not p.recipe}.values():
        case = planned.point.case
        for named in config_files(case, [CONFIG_FILE, EVAL_CONFIG_FILE]):
            if not (path := named.usual_place):
                continue
            if side.tree.size(path) is None:
                why = _why_lacking(named, path, case, side, base)
                yield from [(planned, f"{named.name} {why}")] if why else []
            elif why := _disagreement(named, path, case, side):
                yield planned, f"{path} {why}"


def _why_lacking(
    named: ConfigFile, path: str, case: Case, side: Revision, base: Revision
) -> str | None:
    """Many lie in srt-slurm's own repository, which can't be seen from here."""
    folder, name = posixpath.split(path)
    if any(posixpath.basename(file) == name for file in side.exact.behaviour_of(case).files):
        return None  # Its launcher copies it from elsewhere.
    near = [posixpath.basename(each) for each in side.tree.paths(folder)]
    if base.tree.size(path) is not None:
        return "is removed or renamed, but a config still names it. Correct its CONFIG_FILE."
    if named.is_of_srt and (not near or folder in _upstream_folders(base)):
        return None
    return f"is not in {folder}.{did_you_mean(name, near) or ' Add it, or correct CONFIG_FILE.'}"


@cache
def _upstream_folders(side: Revision) -> set[str]:
    """Those in which configs name files that only srt-slurm has."""
    cases = {p.point.case.prefill: p.point.case for p in side.plan.points}.values()
    places = (named.usual_place for case in cases for named in config_files(case))
    return {posixpath.dirname(path) for path in places if path and side.tree.size(path) is None}


def _disagreement(named: ConfigFile, path: str, case: Case, side: Revision) -> str | None:
    options = {trait.name: value for trait, value in side.traits_in(path).items()}
    variant = named.selector.partition("[")[0]
    if options and variant and not any(name.startswith(f"{variant}.") for name in options):
        return f'has no "{variant}". Correct the selector in CONFIG_FILE.'
    names = (f"{variant}.model.container", "base.model.container", "model.container")
    container = next((options[name] for name in names if name in options), "")
    # A name with no tag is one that the launcher maps to the image.
    if ":" in container and registry.parse(container) != registry.parse(case.image):
        return (
            f"has the container {container}, but its config's image is {case.image}. "
            'Make them one; "tokendyno config bump" sets both.'
        )
    return None
