"""A change: two revisions of a workspace, and what differs between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tokendyno.base.errors import InputError
from tokendyno.base.git import commit_of
from tokendyno.base.gittree import GitTree
from tokendyno.base.tree import DiskTree
from tokendyno.catalog.changelog import CHANGELOG, Entry, read_changelog
from tokendyno.catalog.load import master_files
from tokendyno.gate.diff.difference import ConfigDiff, differences
from tokendyno.gate.diff.history import History, compare
from tokendyno.gate.diff.links import Repositories, repositories
from tokendyno.gate.diff.refs import Touched, fork_point, ignored_inputs, touched
from tokendyno.gate.diff.revision import Revision


@dataclass(frozen=True)
class Change:
    base: Revision
    head: Revision
    files: Touched
    is_quick: bool = False  # As a review must be. A count of points is then no exact one.

    @property
    def root(self) -> Path:
        return self.head.tree.root

    @cached_property
    def configs(self) -> list[ConfigDiff]:
        return differences(self.base, self.head, self._may_sample)

    @property
    def edited_configs(self) -> list[ConfigDiff]:
        """Those that differ in more than the files which they share."""
        is_shared = self.head.is_shared
        return [d for d in self.configs if not all(is_shared(e.file or "") for e in d.edits)]

    @cached_property
    def history(self) -> History:
        if CHANGELOG not in self.files.changed:
            return compare((), ())
        history = compare(self._old_entries, self._entries)
        if problems := [problem for entry in history.new for problem in entry.problems]:
            raise InputError(*problems)
        return history

    @cached_property
    def repositories(self) -> Repositories:
        return repositories(self.root, self._old_entries)

    def entries_for(self, config: str) -> list[Entry]:
        """The new entries that name a config."""
        return [entry for entry in self.history.new if entry.covers(config)]

    def checked_configs(self) -> list[ConfigDiff]:
        """The configs that differ, or an InputError with the mistakes that the change brings."""
        if problems := self.head.problems_since(self.base):
            raise InputError(*problems)
        return self.configs

    def _may_sample(self, config: str) -> bool:
        entries = self.entries_for(config) if self.is_quick else None
        return entries is not None and not any(e.options.get("append-only") for e in entries)

    @cached_property
    def _entries(self) -> list[Entry]:
        try:
            return read_changelog(self.head.tree)
        except InputError as error:
            if "<" * 7 not in self.head.text(CHANGELOG):
                raise
            raise InputError(*error.problems, 'Run "tokendyno changelog fix".') from None

    @cached_property
    def _old_entries(self) -> list[Entry]:
        try:
            return read_changelog(self.base.tree)
        except InputError:
            if CHANGELOG not in self.files.changed:
                return []
            # The change fixes the file, so an entry is old if the broken text has its start.
            text = self.base.text(CHANGELOG)
            return [e for e in self._entries if _start(e.description) in text]


def read_change(root: Path, base: str, head: str | None = None) -> Change:
    """What `head`, or else the working tree, brings since its merge base with `base`."""
    start, end = fork_point(root, base, head), None if head is None else commit_of(root, head)
    change = change_between(root, start, end)
    if not (master_files(change.base.tree) or master_files(change.head.tree)):
        raise InputError(
            f"There is no configs/*-master.yaml in {root}, on either side of the change. "
            "Name the workspace with -C DIR."
        )
    return change


def change_between(root: Path, start: str, end: str | None) -> Change:
    """What differs from one commit to another, or else to the working tree."""
    before = GitTree(root, start, sealed=True)
    after = GitTree(root, end, sealed=True) if end else DiskTree(root, sealed=True)
    files = touched(root, start, end)
    # Git says nothing of the ignored files of a working tree, which a script may read.
    changed = files.changed | (frozenset() if end else ignored_inputs(root))
    return Change(Revision(before, changed), Revision(after, changed), files)


def _start(description: Sequence[str]) -> str:
    """A description's first words, up to any that YAML may have escaped."""
    return "".join(description[:1]).replace('"', "'").partition("'")[0][:60]
