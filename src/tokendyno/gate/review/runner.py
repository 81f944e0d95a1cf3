"""Reviews a change: runs each rule that is on, and gives its faults the workspace's severity."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tokendyno.base.tree import Tree
from tokendyno.catalog.settings import Rule, Settings, read_settings
from tokendyno.gate.diff.change import Change
from tokendyno.gate.review.findings import ERROR, OFF, WARNING, Fault, Finding
from tokendyno.gate.review.pull_request import PullRequest
from tokendyno.gate.review.rules import (
    acceptance,
    changelog,
    claims,
    clusters,
    drift,
    files,
    launches,
    patches,
    people,
    telling,
)
from tokendyno.gate.review.rules.under_review import UnderReview


class RuleCheck(NamedTuple):
    faults: Callable[[UnderReview], Iterable[Fault]]
    severity: str = ERROR


RULES: dict[Rule, RuleCheck] = {
    "changelog-link": RuleCheck(changelog.wrong_links),
    "changelog-order": RuleCheck(changelog.misplaced_entries),
    "changelog-history": RuleCheck(changelog.rewritten_history),
    "changelog-key": RuleCheck(changelog.unmatched_keys),
    "changelog-missing": RuleCheck(changelog.missing_entries),
    "unrunnable": RuleCheck(launches.unrunnable),
    "config-file": RuleCheck(clusters.wrong_config_files),
    "runner-label": RuleCheck(clusters.removed_labels),
    "acceptance-length": RuleCheck(acceptance.other_lengths),
    "claim-unset": RuleCheck(telling.unset_claims, WARNING),
    "changelog-thin": RuleCheck(telling.untold_edits, WARNING),
    "claim-mismatch": RuleCheck(claims.wrong_images),
    "unused-file": RuleCheck(files.unused_files),
    "engine-patch": RuleCheck(patches.unwaived_patches),
    "append-only": RuleCheck(claims.altered_curves),
    "chat-template": RuleCheck(launches.bare_speculation),
    "recipe-drift": RuleCheck(drift.drifted_launches, WARNING),
    "pr-bilingual": RuleCheck(people.missing_languages, OFF),
    "signoff": RuleCheck(people.missing_signoff, OFF),
}


def review(
    change: Change,
    pull: PullRequest,
    *,
    settings_from: Tree | None = None,
    vllm_recipes: Path | None = None,
    sglang_cookbook: Path | None = None,
) -> list[Finding]:
    """The findings, errors first.

    Settings are the change's own unless `settings_from` is given; pass the base's tip where a
    change must not be able to turn a rule off, or to bring back an old rule or code owner.
    """
    change = replace(change, is_quick=True)
    tree = settings_from or change.head.tree
    settings = read_settings(tree)
    official = {
        "vllm": vllm_recipes or _folder(change, settings.vllm_recipes),
        "sglang": sglang_cookbook or _folder(change, settings.sglang_cookbook),
    }
    subject = UnderReview(change, pull, tree, settings_from or change.base.tree, official)
    findings = (
        Finding(
            rule, WARNING if fault.doubtful else severity, fault.file, fault.line, fault.message
        )
        for rule, check in RULES.items()
        if (severity := severity_of(rule, settings)) != OFF
        for fault in check.faults(subject)
    )
    return sorted(dict.fromkeys(findings), key=lambda f: (f.severity != ERROR, f.file, f.line))


def _folder(change: Change, named: str | None) -> Path | None:
    return change.root / Path(named).expanduser() if named else None


def severity_of(rule: Rule, settings: Settings) -> str:
    return settings.review.get(rule, RULES[rule].severity)
