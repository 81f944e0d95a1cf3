"""The changelog's own rules: links, order, history, keys, and an entry for each change."""

from collections.abc import Iterator

from tokendyno.base.words import counted, listed
from tokendyno.catalog.changelog import CHANGELOG, Entry
from tokendyno.catalog.keys import matching, no_match
from tokendyno.catalog.load import master_files
from tokendyno.gate.diff.change import Change
from tokendyno.gate.diff.difference import ConfigDiff
from tokendyno.gate.diff.links import is_placeholder, pull_of
from tokendyno.gate.diff.wording import sentence
from tokendyno.gate.review.findings import Fault
from tokendyno.gate.review.rules.under_review import UnderReview


def wrong_links(review: UnderReview) -> Iterator[Fault]:
    change = review.change
    for entry in change.history.new:
        if fault := _link_fault(entry, review):
            yield fault
    for entry in change.history.relinked:
        if not pull_of(entry.pr_link):
            message = (
                f'an old entry\'s link is changed to "{entry.pr_link}". '
                "Give the URL of the pull request that brought the entry."
            )
            yield Fault(CHANGELOG, entry.line_of("pr-link"), message)


def misplaced_entries(review: UnderReview) -> Iterator[Fault]:
    for entry in review.change.history.misplaced:
        message = (
            f"the new entry for {listed(entry.config_keys)} is not at the end. "
            'Move it there with "tokendyno changelog fix".'
        )
        yield Fault(CHANGELOG, entry.line, message)


def rewritten_history(review: UnderReview) -> Iterator[Fault]:
    history = review.change.history
    fix = "Put it back, and tell of any correction in a new entry."
    for verb, pairs in (("edited", history.edited), ("moved", history.moved)):
        for old, new in pairs:
            yield Fault(CHANGELOG, new.line, f"{_old_entry(old)} is {verb}. {fix}")
    for old in history.removed:
        above = [new.line for was, new in history.kept if was.index < old.index]
        below = [new.line for was, new in history.kept if was.index > old.index]
        line = below[0] if below else max(above, default=1)
        yield Fault(CHANGELOG, line, f"{_old_entry(old)} is removed. {fix}")


def unmatched_keys(review: UnderReview) -> Iterator[Fault]:
    change = review.change
    keys, old = change.head.catalog.documents, change.base.catalog.documents
    if change.head.unread_files & set(master_files(change.head.tree)):
        return  # Its keys are unknown.
    for entry in change.history.new:
        for index, pattern in enumerate(entry.config_keys):
            if matching(pattern, keys):
                continue
            message = no_match(pattern, keys)
            if matching(pattern, old):
                message = (
                    f'no config matches "{pattern}" after this change. '
                    "Take the key out: a removed config needs no entry."
                )
            yield Fault(CHANGELOG, entry.line_of("config-keys", index), message)


def missing_entries(review: UnderReview) -> Iterator[Fault]:
    change = review.change
    uncovered = [diff for diff in change.configs if diff.needs_entry and not _covered(diff, change)]
    libraries: dict[str, None] = {}
    reached = 0
    for diff in uncovered:
        files = [edit.file or "" for edit in diff.edits]
        if all(files) and all(f in change.head.library or f in change.base.library for f in files):
            libraries |= dict.fromkeys(files)
            reached += 1
            continue
        named = " for the scenario that changed" if change.entries_for(diff.config) else ""
        what = f"gains {counted(len(diff.added), 'point')} and loses {len(diff.dropped)}"
        if not (diff.added or diff.dropped):
            what = f"has its eval changed ({listed(map(sentence, diff.edits))})"
        message = (
            f"{diff.config} {what}, and no new changelog entry covers it{named}. "
            'Add one with "tokendyno changelog add".'
        )
        yield Fault(*change.head.catalog.place(diff.config), message)
    if libraries:
        file = min(libraries, key=lambda path: change.head.tree.size(path) is None)
        message = (
            f"{listed(libraries)} changed, which every script draws on, so the points of "
            f"{counted(reached, 'config')} are new and have no changelog entry. If it can move "
            'their figures, add one with "tokendyno changelog add".'
        )
        yield Fault(file, 1, message, doubtful=True)


def _covered(diff: ConfigDiff, change: Change) -> bool:
    entries = change.entries_for(diff.config)
    # A scenario that is removed needs no entry of its own, as a removed config needs none.
    scenarios = {p.point.case.scenario for p in (*diff.added, *diff.dropped, *diff.rechecked)}
    scenarios &= {planned.point.case.scenario for planned in diff.after}
    return bool(entries) and all(any(e.covers(diff.config, s) for e in entries) for s in scenarios)


def _link_fault(entry: Entry, review: UnderReview) -> Fault | None:
    pr, homes, link = review.pull.number, review.change.repositories, entry.pr_link
    if is_placeholder(link):
        return None
    pull, doubtful = pull_of(link), False
    if not pull:
        cause = f'the link is "{link}"' if link else "the entry has no pr-link"
    elif pr and pull.number != pr:
        cause = f"the link is to pull request {pull.number}, but this is {pr}"
    elif not homes.holds(pull.repository):
        cause, doubtful = f"the link is to another repository, {pull.repository}", not homes.remotes
    elif not pr and any(old.pr_link == link for old, _ in review.change.history.kept):
        cause, doubtful = f"an old entry links to pull request {pull.number} too", True
    else:
        return None
    command = f"tokendyno changelog fix --pr {pr or 'N'}"
    message = f'{cause}. Write XXX or this pull request\'s URL, or run "{command}".'
    return Fault(CHANGELOG, entry.line_of("pr-link"), message, doubtful)


def _old_entry(entry: Entry) -> str:
    return f"the old entry for {listed(entry.config_keys, 3)} ({entry.pr_link or 'no link'})"
