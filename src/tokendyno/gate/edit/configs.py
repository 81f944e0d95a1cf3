"""Bumps, clones, adds and edits configs, each with its changelog entry.

An edit is made in a draft and planned there. Only one that does just what was asked is saved.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tokendyno.base.errors import InputError, Problem
from tokendyno.base.tree import DiskTree
from tokendyno.base.words import listed
from tokendyno.catalog.keys import select
from tokendyno.catalog.load import FOLDERS, Catalog, master_files, survey_catalog
from tokendyno.catalog.master import AgenticScenario, Arm, Config, FixedScenario, Scenario
from tokendyno.gate.diff.difference import ConfigDiff, differences
from tokendyno.gate.diff.revision import Revision, glance_at
from tokendyno.gate.edit.arm_text import with_arm, with_concurrencies
from tokendyno.gate.edit.draft import Draft
from tokendyno.gate.edit.launch_settings import Wanted, change_launch, unmet
from tokendyno.gate.edit.master_text import (
    config_text,
    copy_of,
    has_aliases,
    with_config,
    with_values,
)
from tokendyno.gate.edit.new_config import NewConfig
from tokendyno.gate.edit.new_script import add_script
from tokendyno.gate.edit.record import EntryOptions, record_edit
from tokendyno.gate.edit.srt_images import set_containers
from tokendyno.inferencex.scripts import script_names
from tokendyno.inferencex.srt import config_files
from tokendyno.model.case import FIXED, Case
from tokendyno.model.hardware import hardware_of
from tokendyno.model.images import ENDPOINT, is_endpoint
from tokendyno.model.topology import Sizes
from tokendyno.plan.recipes import FOLDER as RECIPES
from tokendyno.plan.recipes import base_for


@dataclass(frozen=True)
class Edited:
    files: Sequence[str] = ()
    entry: str | None = None
    notes: Sequence[str] = ()


def bump(root: Path, patterns: Sequence[str], image: str, entry_options: EntryOptions) -> Edited:
    before, draft = readable_revision(root), Draft(root)
    configs = before.catalog.configs
    keys = [key for key in _good(patterns, before.catalog) if configs[key].image != image]
    if not keys:
        return Edited(notes=[f"The image is {image} already, so nothing was changed."])
    return recorded(draft, keys, entry_options, change_image(draft, before, keys, image))


def change_image(draft: Draft, before: Revision, keys: Sequence[str], image: str) -> list[str]:
    """Returns notes for the user."""
    configs, notes = before.catalog.configs, []
    _set_images(draft, before.catalog, dict.fromkeys(keys, image))
    # Configs that took their image from a bumped one, through an anchor, keep the one they had.
    while dragged := _dragged(before.catalog, survey_catalog(draft), keys):
        _set_images(draft, before.catalog, {dragged: configs[dragged].image})
        notes.append(f"{dragged} shared that image through an anchor, and now has its own line.")
    for key in keys:
        notes += set_containers(draft, before.points.get(key, ()), image)
    return notes


def add_arm(
    root: Path,
    key: str,
    arm: Mapping[str, Any],
    lengths: Sequence[tuple[int, int]],
    entry_options: EntryOptions,
) -> Edited:
    """To each of a config's scenarios, or to those with some lengths."""
    before, draft = readable_revision(root), Draft(root)
    key = _one(key, before.catalog)
    file, config = before.catalog.documents[key].file, before.catalog.configs[key]
    if config.multinode:
        raise InputError(f"An arm of {key} needs its own file of settings. Add it by hand.")
    last = {keys[:-1]: (keys, scenario) for keys, scenario, _ in _arms(config, key, lengths)}
    for keys, scenario in last.values():
        own = {**arm, "kv-offloading": "none"} if isinstance(scenario, AgenticScenario) else arm
        methods = {each.spec_decoding for each in scenario.search_space}
        if "spec-decoding" not in arm and len(methods) == 1 and "none" not in methods:
            own = {**own, "spec-decoding": min(methods)}
        draft.write(file, with_arm(draft.text(file), file, (key, *keys), own))
    return recorded(draft, [key], entry_options, [])


def extend(
    root: Path,
    key: str,
    concs: Sequence[int],
    sizes: Mapping[str, Any],
    lengths: Sequence[tuple[int, int]],
    entry_options: EntryOptions,
) -> Edited:
    """Give more concurrencies to a config's arms, or to those with some sizes and lengths."""
    before, draft = readable_revision(root), Draft(root)
    key = _one(key, before.catalog)
    file, config = before.catalog.documents[key].file, before.catalog.configs[key]
    arms = [
        (keys, arm)
        for keys, _, arm in _arms(config, key, lengths)
        if all((getattr(arm, name) or getattr(Sizes(), name)) == v for name, v in sizes.items())
    ]
    if not arms:
        raise InputError(f'No arm of {key} has those sizes. "tokendyno plan {key}" lists them.')
    if any(config_files(planned.point.case) for planned in before.points[key]):
        raise InputError(
            f"The srt-slurm files of {key} have their own concurrencies. Edit by hand."
        )
    for keys, arm in arms:
        draft.write(file, with_concurrencies(draft.text(file), file, (key, *keys), arm, concs))
    return recorded(draft, [key], entry_options, [])


def set_launch(
    root: Path, patterns: Sequence[str], wanted: Wanted, entry_options: EntryOptions
) -> Edited:
    before, draft = readable_revision(root), Draft(root)
    keys = _good(patterns, before.catalog)
    for key in keys:
        change_launch(draft, before, key, wanted)
    after = glance_at(draft)
    for key in () if after.problems_since(before) else keys:
        if left := list(unmet(after, key, wanted)):
            raise InputError(
                f"{key} sets {listed(left)} in a way that this command can't follow, so no file "
                "was changed. Edit by hand."
            )
    return recorded(draft, keys, entry_options, [])


def clone(
    root: Path, source: str, key: str, fields: Mapping[str, str], entry_options: EntryOptions
) -> Edited:
    """Copy a config with other `fields`, and its scripts too, or else extend its recipe."""
    before, draft = readable_revision(root), Draft(root)
    source = _one(source, before.catalog, "clone")
    home = before.catalog.documents[source].file
    _check_key(key, before.catalog)
    text = draft.text(home)
    file = home if has_aliases(text, home, source) else _file_for(fields["runner"], before, home)
    text = with_config(draft.text(file), file, copy_of(text, home, source, key))
    for name, value in fields.items():
        text = with_values(text, file, name, {key: value})
    draft.write(file, text)
    return _finished(before, draft, key, entry_options, _copy_launch(draft, before, source, key))


def add(
    root: Path, key: str, config: NewConfig, recipe: Mapping[str, Any], entry_options: EntryOptions
) -> Edited:
    """Add a config. `recipe` holds what the user wants in its recipe."""
    before, draft = readable_revision(root), Draft(root)
    _check_key(key, before.catalog)
    file = _file_for(config.fields.get("runner", ENDPOINT), before, None)
    siblings = [c for k, c in before.catalog.configs.items() if before.catalog.place(k)[0] == file]
    earlier = bool(siblings) and all(sibling.seq_len_configs for sibling in siblings)
    block = config_text(key, config, earlier_form=earlier)
    draft.write(file, with_config(draft.text(file), file, block))
    _add_recipe(draft, key, recipe)
    has_script = config.kind == FIXED and _with(draft, key).points[key][0].recipe
    notes = add_script(draft, before, key, recipe) if has_script else []
    return _finished(before, draft, key, entry_options, notes)


def readable_revision(root: Path) -> Revision:
    revision = glance_at(DiskTree(root))
    if revision.catalog.file_problems:
        raise InputError(*revision.catalog.file_problems)
    return revision


def _good(patterns: Sequence[str], catalog: Catalog) -> list[str]:
    if not catalog.documents:
        raise InputError(
            "There is no config in configs/*-master.yaml here. Name the workspace with -C."
        )
    keys = select(patterns, catalog.documents)
    if problems := [problem for key in keys for problem in catalog.broken.get(key, ())]:
        raise InputError(*problems)
    return keys


def _one(pattern: str, catalog: Catalog, verb: str = "edit") -> str:
    if len(found := _good([pattern], catalog)) > 1:
        raise InputError(f'"{pattern}" matches {len(found)} configs. Name one to {verb}.')
    return found[0]


def _arms(
    config: Config, key: str, lengths: Sequence[tuple[int, int]]
) -> list[tuple[tuple[str | int, ...], Scenario, Arm]]:
    def is_chosen(scenario: Scenario) -> bool:
        own = (scenario.isl, scenario.osl) if isinstance(scenario, FixedScenario) else None
        return not lengths or own in lengths

    if not (arms := [each for each in config.arms() if is_chosen(each[1])]):
        raise InputError(f'{key} has no arm at those lengths. "tokendyno plan {key}" lists them.')
    return arms


def recorded(
    draft: Draft,
    keys: Sequence[str],
    entry_options: EntryOptions,
    notes: list[str],
) -> Edited:
    if not (diffs := _checked(draft, keys)):
        return Edited(notes=["That is how it is already, so nothing was changed."])
    entry = record_edit(draft, diffs, entry_options)
    return Edited(draft.save(), entry, notes)


def _check_key(key: str, catalog: Catalog) -> None:
    if key in catalog.documents:
        message = f"{key} exists already. Give the new config another key."
        raise InputError(Problem(message, *catalog.place(key)))
    if not re.fullmatch(r"\w[\w.+-]*", key):
        raise InputError(f'"{key}" cannot be a key. Use letters, digits, dots and dashes.')


def _set_images(draft: Draft, catalog: Catalog, images: Mapping[str, str]) -> None:
    for file in dict.fromkeys(catalog.documents[key].file for key in images):
        own = {key: image for key, image in images.items() if catalog.documents[key].file == file}
        draft.write(file, with_values(draft.text(file), file, "image", own))


def _dragged(before: Catalog, after: Catalog, keys: Sequence[str]) -> str | None:
    changed = (k for k, config in after.configs.items() if config.image != before.configs[k].image)
    return next((key for key in changed if key not in keys), None)


def _file_for(runner: str, revision: Revision, default: str | None) -> str:
    """The master file with the most configs for like hardware, since vendors own their files."""
    hw = hardware_of(runner)
    firsts = [points[0] for points in revision.points.values()]
    same = Counter(p.file for p in firsts if p.point.case.hw == hw)
    if same and default not in same:
        return same.most_common(1)[0][0]
    files = master_files(revision.tree)
    vendor = "amd" if re.match(r"mi\d", hw) else "nvidia"
    named = [file for file in files if file.endswith(f"/{vendor}-master.yaml")]
    return default or (named or files or [f"{FOLDERS[0]}/main-master.yaml"])[0]


def _copy_launch(draft: Draft, before: Revision, source: str, key: str) -> list[str]:
    """Have a clone start as its source does, and warn where what was there before prevents that."""
    after, old = _with(draft, key), before.points[source]
    if serving := after.recipes.serving(key):
        same = serving[0].name == old[0].recipe
        return [] if same else [_differs(key, f"the recipe {serving[0].name}", source)]
    pairs = zip(old, after.points[key], strict=True)
    scripts = {script: new for was, new in pairs if (script := before.script_of(was))}
    if not scripts:
        _add_recipe(draft, key, {"extends": old[0].recipe} if old[0].recipe else {})
    old_hw, notes, kept = old[0].point.case.hw, [], []
    for script, new in scripts.items():
        case, found = new.point.case, after.script_of(new)
        if found == script:
            kept.append(script)
        elif found and draft.read(found) == draft.read(script):
            continue
        elif found and _is_for_framework(found, case, before):
            notes.append(_differs(key, found, source))
        else:
            # The name with the framework is tried first, and so passes another engine's script.
            first = f"{posixpath.dirname(script)}/{script_names(case)[0]}"
            copy = first if found else f"_{case.hw}".join(script.rsplit(f"_{old_hw}", 1))
            draft.edited[copy] = draft.read(script) or b""
    if kept and after.points[key][0].point.case.hw != old_hw:
        notes.append(f"warning: {key} still uses files for {old_hw}: {listed(kept, 3)}.")
    return notes


def _is_for_framework(script: str, case: Case, revision: Revision) -> bool:
    """Whether a script has the framework in its name, or serves a config that has it."""
    alike = (p for p in revision.plan.points if p.point.case.framework == case.framework)
    return f"_{case.framework}" in script or script in map(revision.script_of, alike)


def _differs(key: str, launch: str, source: str) -> str:
    return f"warning: {key} is served by {launch}, which was there, so it differs from {source}."


def _with(draft: Draft, key: str) -> Revision:
    """The draft, once its new config has no mistake."""
    revision = glance_at(draft)
    if key not in revision.points:
        raise InputError(*revision.catalog.broken.get(key, revision.catalog.problems))
    return revision


def _add_recipe(draft: Draft, key: str, wanted: Mapping[str, Any]) -> None:
    """Write a recipe for a new config, unless it has one or a script."""
    revision = _with(draft, key)
    points = revision.points[key]
    case = points[0].point.case
    if serving := revision.recipes.serving(key):
        if wanted:
            raise InputError(
                serving[0].problem(f"it serves {key}, so set options here.", "configs")
            )
        return
    if not wanted and (case.multinode or all(planned.point.sources for planned in points)):
        return
    base = ENDPOINT if is_endpoint(case.image) else base_for(case.framework)
    if not (base := wanted.get("extends") or base):
        raise InputError(
            f'No built-in recipe serves the framework "{case.framework}". Write a recipe with a '
            f'command and "configs: [{key}]", or a script, and try again.'
        )
    recipe = {"extends": base, "configs": [key], **wanted}
    speculates = any(planned.point.case.spec_decoding != "none" for planned in points)
    if speculates and base == base_for(case.framework) and case.scenario == FIXED:
        recipe["workload"] = {"chat-template": True}
    name = key if key not in revision.recipes.by_name else f"{key}-recipe"
    path, text = f"{RECIPES}/{key}.yaml", yaml.safe_dump({name: recipe}, sort_keys=False)
    draft.write(path, with_config(draft.text(path), path, text))


def _finished(
    before: Revision, draft: Draft, key: str, entry_options: EntryOptions, notes: list[str]
) -> Edited:
    diff = _checked(draft, [key])[0]
    runner, labels = diff.after[0].point.case.runner, before.catalog.runners.labels
    if labels and runner not in (*labels, ENDPOINT):
        notes.append(f'The runners file has no label "{runner}".')
    notes += dict.fromkeys(str(warning) for p in diff.after for warning in p.warnings)
    entry = record_edit(draft, [diff], entry_options)
    return Edited(draft.save(), entry, notes)


def _checked(draft: Draft, keys: Sequence[str]) -> list[ConfigDiff]:
    before, after = (Revision(tree, set(draft.edited)) for tree in (DiskTree(draft.root), draft))
    if problems := after.problems_since(before):
        raise InputError(*problems, "That is how the files would be, so none was changed.")
    diffs = differences(before, after)
    if others := [diff.config for diff in diffs if diff.config not in keys]:
        raise InputError(
            f"This would change {listed(others, 3)} too, so no file was changed. Edit by hand."
        )
    return diffs
