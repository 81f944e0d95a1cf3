"""Writes a tuning's winner: its flags and variables, its image, its arms and its entry."""

import json
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import asdict

from tokendyno.base.data import grouped
from tokendyno.base.errors import InputError
from tokendyno.catalog.master import Arm
from tokendyno.gate.diff.revision import Revision, glance_at
from tokendyno.gate.edit.arm_text import with_arm, with_concurrencies, with_item, without_arm
from tokendyno.gate.edit.configs import Edited, change_image, readable_revision, recorded
from tokendyno.gate.edit.draft import Draft
from tokendyno.gate.edit.launch_settings import Wanted, change_launch
from tokendyno.gate.edit.record import EntryOptions
from tokendyno.gate.edit.yaml_text import with_value
from tokendyno.model.case import Case
from tokendyno.model.topology import SIZES, Sizes
from tokendyno.plan.overrides import Overrides
from tokendyno.plan.planned import Planned

_TELLING = ("runner", "precision", "model", "framework", "spec_decoding", "image")
_OF_LOADS = {"conc-list", "conc-start", "conc-end"}


def write_tuned(
    root: Path, overrides: Overrides, points: Sequence[Planned], entry_options: EntryOptions
) -> Edited:
    """`points` are all that the config is to have."""
    draft, notes = drafted_tuning(root, overrides, points)
    return recorded(draft, [points[0].config], entry_options, notes)


def drafted_tuning(
    root: Path, overrides: Overrides, points: Sequence[Planned]
) -> tuple[Draft, list[str]]:
    """The edit, and notes. Raises InputError unless it gives those very points, and no others."""
    before, key = readable_revision(root), points[0].config
    wanted = Wanted(overrides.args, overrides.env)
    # A recipe's plain `args` may serve other configs too, or be overruled by a `when`.
    for set_launch in (change_launch, _under_a_condition):
        draft = Draft(root)
        notes = change_image(draft, before, [key], overrides.image) if overrides.image else []
        if any(wanted):
            set_launch(draft, before, key, wanted)
        _set_arms(draft, before, points)
        if _gives(glance_at(draft), before, points):
            return draft, notes
    raise InputError(
        f"These settings can't be written for {key} alone. Give it a recipe of its own, or leave "
        "out --write."
    )


def _gives(after: Revision, before: Revision, points: Sequence[Planned]) -> bool:
    def fingerprints(side: Revision) -> dict[str, set[str]]:
        return {key: {p.fingerprint for p in own} for key, own in side.points.items()}

    key, written = points[0].config, fingerprints(after)
    own = written.pop(key, set())
    # A script's text is part of its fingerprint, so an edited script is another point anyway.
    is_whole = (
        own == {p.fingerprint for p in points} if points[0].recipe else len(own) == len(points)
    )
    return is_whole and written.items() <= fingerprints(before).items()


def _under_a_condition(draft: Draft, before: Revision, key: str, wanted: Wanted) -> None:
    own = before.points[key]
    if not (recipe := before.recipes.by_name.get(own[0].recipe or "")):
        return
    others = [p for p in before.plan.points if p.config != key and recipe.file in p.recipe_files]
    terms = []
    for name in _TELLING:
        values = {getattr(planned.point.case, name) for planned in own}
        alike = [p for p in others if getattr(p.point.case, name) in values]
        if len(values) == 1 and len(alike) < len(others):
            terms.append(f"{name} == {values.pop()!r}")
            others = alike
    block = {"if": " and ".join(terms) or "true"} | {n: v for n, v in wanted._asdict().items() if v}
    text, count = draft.text(recipe.file), len(recipe.block.when)
    if count:
        text = with_item(text, recipe.file, (recipe.name, "when", count - 1), json.dumps(block))
    else:
        text = with_value(text, [recipe.name, "when"], [block])
    draft.write(recipe.file, text)


def _set_arms(draft: Draft, before: Revision, points: Sequence[Planned]) -> None:
    key = points[0].config
    document, config = before.catalog.documents[key], before.catalog.configs[key]
    scenarios = grouped(config.arms(), lambda each: each[0][:-1]) if not config.multinode else {}
    for arms in scenarios.values():
        scenario, by_line = arms[0][1], {document.line(key, *keys): arm for keys, _, arm in arms}
        lengths = getattr(scenario, "isl", None), getattr(scenario, "osl", None)
        own = (
            p
            for p in points
            if p.line in by_line and (p.point.case.isl, p.point.case.osl) == lengths
        )
        wanted = grouped(own, lambda planned: _layout(planned.point.case))
        text, file, present = (
            draft.text(document.file),
            document.file,
            {_layout(a) for *_, a in arms},
        )
        for same in reversed([same for layout, same in wanted.items() if layout not in present]):
            text = with_arm(text, file, (key, *arms[-1][0]), _arm_like(by_line[same[0].line], same))
        for keys, _, arm in reversed(arms):
            twins = (each for *_, each in arms if _layout(each) == _layout(arm))
            had = {conc for each in twins for conc in each.concurrencies()}
            if _layout(arm) not in wanted:
                text = without_arm(text, file, (key, *keys)) if wanted else text
            elif more := sorted({p.point.case.conc for p in wanted[_layout(arm)]} - had):
                text = with_concurrencies(text, file, (key, *keys), arm, more)
        draft.write(file, text)


def _layout(of: Arm | Case) -> tuple[object, ...]:
    sizes = (getattr(of, name) or usual for name, usual in asdict(Sizes()).items())
    return *sizes, of.spec_decoding, getattr(of, "kv_offloading", None) or "none"


def _arm_like(source: Arm, points: Sequence[Planned]) -> dict[str, object]:
    case = points[0].point.case
    sizes = {n.replace("_", "-"): getattr(case, n) for n in SIZES}
    usual = {n.replace("_", "-"): value for n, value in asdict(Sizes()).items()}
    rest = source.model_dump(by_alias=True, exclude_unset=True)
    return {
        **{name: value for name, value in sizes.items() if value != usual[name]},
        "conc-list": sorted(planned.point.case.conc for planned in points),
        **{name: value for name, value in rest.items() if name not in {*sizes, *_OF_LOADS}},
    }
