"""Official means merged: only a point of a commit on the default branch may become official."""

from collections.abc import Sequence
from pathlib import Path

from tokendyno.artifacts.surroundings import fleet_facts
from tokendyno.base.errors import InputError
from tokendyno.base.git import ask
from tokendyno.base.gittree import CommittedTree
from tokendyno.base.tree import DiskTree, Tree
from tokendyno.base.words import listed
from tokendyno.catalog.load import master_files, survey_catalog
from tokendyno.catalog.settings import read_settings
from tokendyno.plan.changes import eval_differs
from tokendyno.plan.planned import Planned
from tokendyno.workspace import plan

_USUAL = ("main", "master", "trunk")
_WITHOUT = "To try a change, run it without --official."


def require_merged(root: Path, points: Sequence[Planned]) -> None:
    """Raises InputError. A workspace that git does not keep has no branch to be merged into."""
    if not _is_in_git(root):
        return
    if not (head := ask(root, "rev-parse", "--verify", "--quiet", "HEAD")):
        raise InputError(f"Official results need a commit, and there is none yet. {_WITHOUT}")
    name, refs = _default_branch(root)
    if not any(ask(root, "merge-base", "--is-ancestor", head, ref) is not None for ref in refs):
        raise InputError(
            f'Official results must come from the branch "{name}", and commit {head[:7]} is not on '
            f'it. Merge the change and check out "{name}". If it is merged, run "git fetch".'
        )
    if configs := _edited(root, points):
        raise InputError(
            f"Official results must come from a commit, and {listed(configs, 5)} would be measured "
            f"with uncommitted edits or overrides. Commit and merge them, or undo them. {_WITHOUT}"
        )


def _is_in_git(root: Path) -> bool:
    if ask(root, "rev-parse", "--is-inside-work-tree") != "true":
        return False
    return not all(ask(root, "check-ignore", path) for path in master_files(DiskTree(root)))


def _default_branch(root: Path) -> tuple[str, list[str]]:
    """Its name, and its refs here and on the remotes."""
    format_ = "--format=%(refname) %(symref)"
    listing = ask(root, "for-each-ref", format_, "refs/heads", "refs/remotes") or ""
    pairs = [line.partition(" ")[::2] for line in listing.splitlines()]
    targets = {ref: target for ref, target in pairs if target}
    branches = {ref: _branch_of(ref) for ref, target in pairs if not target}
    heads = (targets.get(f"refs/remotes/{remote}/HEAD") for remote in ("upstream", "origin"))
    names = [_branch_of(target) for target in (*heads, *targets.values()) if target]
    names += [ask(root, "config", "init.defaultBranch") or "", *_USUAL]
    known = set(branches.values())
    if not (name := next((each for each in names if each in known), None)):
        if len(known) != 1:
            raise InputError(
                "Official results must come from the default branch, and git does not say which "
                'that is. Run "git remote set-head origin --auto", or name a branch "main".'
            )
        (name,) = known
    return name, [ref for ref, branch in branches.items() if branch == name]


def _branch_of(ref: str) -> str:
    return ref.split("/", 2 if ref.startswith("refs/heads/") else 3)[-1]


def _edited(root: Path, points: Sequence[Planned]) -> list[str]:
    """The configs of those points that HEAD does not have as they are."""
    head, disk = CommittedTree(root), DiskTree(root)
    committed = {p.fingerprint: p for p in plan(head, catalog=survey_catalog(head)).points}
    fleets = _fleets(head, points), _fleets(disk, points)

    def is_edited(planned: Planned) -> bool:
        same = committed.get(planned.fingerprint)
        if same is None or (planned.eval and eval_differs(same, planned)):
            return True
        return fleets[0][planned.fingerprint] != fleets[1][planned.fingerprint]

    return list(dict.fromkeys(p.config for p in points if not p.skip and is_edited(p)))


def _fleets(tree: Tree, points: Sequence[Planned]) -> dict[str, object]:
    """For each point, the settings of its fleet that reach its server."""
    settings, found = read_settings(tree), dict[str, object]()
    for planned in points:
        launch, fleet = planned.point.launch, settings.fleet_of(planned.point.case.runner)
        reaching = launch and (fleet_facts(launch, fleet), fleet.models.get(launch.model))
        found[planned.fingerprint] = reaching
    return found
