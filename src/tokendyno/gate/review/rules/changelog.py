"""The changelog's own rules: links, order, history, keys, and an entry for each change."""

import re
from collections.abc import Hashable, Iterator, Sequence

from tokendyno.base.data import grouped
from tokendyno.base.words import counted, listed
from tokendyno.catalog.changelog import CHANGELOG, Entry
from tokendyno.catalog.keys import matching, no_match
from tokendyno.catalog.load import master_files
from tokendyno.gate.diff.change import Change
from tokendyno.gate.diff.difference import ConfigDiff
from tokendyno.gate.diff.edits import Edit
from tokendyno.gate.diff.links import is_placeholder, pull_of
from tokendyno.gate.diff.weight import is_a_launchers_chore, moves_figures
from tokendyno.gate.diff.wording import sentence
from tokendyno.gate.review.findings import Fault
from tokendyno.gate.review.rules.under_review import UnderReview

# They branch inside containers, where a walk can't tell which config takes which branch.
_JOB_SCRIPTS = re.compile(r"benchmarks/multi_node/\w+_utils/")
_MOST_NAMED = 40
_ADD = 'Add one with "tokendyno changelog add".'
_ADD_IF = 'If it can move their figures, add one with "tokendyno changelog add".'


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
    """One for each cause: a config's own edit, or files that it may share with others."""
    change = review.change
    library = change.head.library | change.base.library
    uncovered = [diff for diff in change.configs if diff.needs_entry and not _covered(diff, change)]

    first_files: dict[Hashable, tuple[str, ...]] = {}  # The same edits of several are one cause.

    def cause_of(diff: ConfigDiff) -> tuple[str, ...]:
        files = {edit.file or "" for edit in diff.edits}
        if "" in files:
            return "", diff.config
        own = frozenset(edit[:4] for edit in diff.edits if edit.file not in library)
        return first_files.setdefault(own, tuple(sorted(files - library)[:1]))

    for cause, diffs in grouped(uncovered, cause_of).items():
        edits = list(dict.fromkeys(edit for diff in diffs for edit in diff.edits))
        if not cause or _JOB_SCRIPTS.match(cause[0]):
            yield _library_fault(diffs, edits, change)
        elif cause[0] and (diffs[1:] or _is_launcher(cause[0])):
            if not all(
                map(is_a_launchers_chore, own := [e for e in edits if e.file not in library])
            ):
                yield _shared_fault(cause[0], diffs, own)
        else:
            yield _own_fault(diffs[0], change)


def _own_fault(diff: ConfigDiff, change: Change) -> Fault:
    named = " for the scenario that changed" if change.entries_for(diff.config) else ""
    what = f"gains {counted(len(diff.added), 'point')} and loses {len(diff.dropped)}"
    if not (diff.added or diff.dropped):
        what = f"has its eval changed ({listed(map(sentence, diff.edits))})"
    message = f"{diff.config} {what}, and no new changelog entry covers it{named}. {_ADD}"
    return Fault(*change.head.catalog.place(diff.config), message, _is_slight(diff.edits))


def _shared_fault(file: str, diffs: Sequence[ConfigDiff], edits: Sequence[Edit]) -> Fault:
    weighty = [edit for edit in edits if not _is_slight([edit])]
    moved = [diff for diff in diffs if not set(weighty).isdisjoint(diff.edits)]
    configs = listed([diff.config for diff in moved or diffs], _MOST_NAMED)
    message = (
        f"{file} changes {configs} ({_told(weighty or edits)}), and no new changelog entry "
        f"covers that. {_ADD if weighty else _ADD_IF}"
    )
    return Fault(file, 1, message, doubtful=not weighty)


def _library_fault(diffs: Sequence[ConfigDiff], edits: Sequence[Edit], change: Change) -> Fault:
    files = dict.fromkeys(str(edit.file) for edit in edits)
    message = (
        f"{listed(files)} changed, which scripts share ({_told(edits)}), so the points of "
        f"{counted(len(diffs), 'config')} are new and have no changelog entry. {_ADD_IF}"
    )
    return Fault(min(files, key=lambda p: change.head.tree.size(p) is None), 1, message, True)


def _told(edits: Sequence[Edit]) -> str:
    return listed(dict.fromkeys(sentence(edit._replace(scope="")) for edit in edits), 3)


def _is_launcher(path: str) -> bool:
    return path.startswith("runners/")


def _is_slight(edits: Sequence[Edit]) -> bool:
    """Whether edits only see to where and how a job runs, as its logs and its partition do."""
    return not any(map(moves_figures, edits))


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
