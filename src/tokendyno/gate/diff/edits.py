"""Finds the single edits between two versions of a config: fields, arms and launches."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from tokendyno.gate.diff.arms import ArmName, arm_name, by_arm, config_fields, details_of, named
from tokendyno.model.point import SERVER
from tokendyno.plan.changes import eval_differs
from tokendyno.plan.planned import Planned
from tokendyno.plan.traits import (
    EVAL_SWITCH,
    FILE,
    FLAG,
    OPTION,
    WORKLOAD,
    Trait,
    Traits,
    eval_traits,
    traits_of,
)

CONFIG = "config"
RENAME = "rename"
IMAGE = "image"
FIELD = "field"
ARM = "arm"
CONCURRENCY = "concurrency"
OTHER = "other"  # Such as the order of set-up steps.

_MOST_VALUES = 4
_FROM_THE_ARM = re.compile(r"parallel|[tdep]p[-_]size|dp-attention|(model|seq)[-_]len|context")

Pair = tuple[Planned, Planned]


class Edit(NamedTuple):
    """One thing that is added (no `old`), removed (no `new`) or changed."""

    kind: str
    name: str
    old: str | None
    new: str | None
    scope: str = ""  # The role or the arms that it is limited to.
    file: str | None = None  # The recipe file or script that brings it, where that is known.


def field_edits(old: Sequence[Planned], new: Sequence[Planned]) -> Iterator[Edit]:
    if not (old and new):
        case = (old or new)[0].point.case
        about = f"{case.model}, {case.precision}, {case.runner}, {case.framework}"
        yield Edit(CONFIG, (old or new)[0].config, about if old else None, about if new else None)
        yield from [Edit(IMAGE, "image", None, case.image)] if new else []
        return
    before, after = (config_fields(side[0].point.case) for side in (old, new))
    for name, value in after.items():
        if before[name] != value:
            yield Edit(IMAGE if name == "image" else FIELD, name, before[name], value)
    yield from _over_pairs(_pairs(old, new), _details, None)


def arm_edits(old: Sequence[Planned], new: Sequence[Planned]) -> Iterator[Edit]:
    before, after = by_arm(old), by_arm(new)
    alike: dict[tuple[str, str | None, str | None], list[ArmName]] = {}
    for arm in after | before:
        was, now = set(before.get(arm, ())), set(after.get(arm, ()))
        kind = CONCURRENCY if was and now else ARM
        if now - was:
            alike.setdefault((kind, None, _numbers(now - was)), []).append(arm)
        if was - now:
            alike.setdefault((kind, _numbers(was - now), None), []).append(arm)
    return (Edit(kind, named(arms), was, now) for (kind, was, now), arms in alike.items())


def launch_edits(old: Sequence[Planned], new: Sequence[Planned], file: str | None) -> list[Edit]:
    """What differs in the recipes of like points, so that a new arm's own flags are no edit."""
    old, new = ([p for p in side if p.recipe] for side in (old, new))
    if not (pairs := _pairs(old, new)):
        return _unpaired(old, new, file) if old and new else []
    edits = _over_pairs(pairs, lambda planned: traits_of(planned.point), file)
    if file and len(pairs) < len(new):  # The recipe may have gained something for new points alone.
        told = {edit[:2] for edit in edits}
        edits += [e for e in _unpaired(old, new, file) if e.old is None and e[:2] not in told]
    return edits


def eval_edits(old: Sequence[Planned], new: Sequence[Planned], file: str | None) -> list[Edit]:
    pairs = [(was, now) for was, now in _pairs(old, new) if _evals_compare(was, now)]
    # Where the marks have all moved, the first eval of each side stands for the others.
    firsts = zip((p for p in old if p.eval), (p for p in new if p.eval), strict=False)
    pairs = pairs or list(islice(firsts, 1))
    edits = _over_pairs(pairs, eval_traits, file, eval_differs)
    if any(edit.kind == EVAL_SWITCH for edit in edits):  # Its settings come and go with it.
        return [edit for edit in edits if edit.kind == EVAL_SWITCH or (edit.old and edit.new)]
    return edits


def _evals_compare(old: Planned, new: Planned) -> bool:
    return bool(old.eval and new.eval) or eval_differs(old, new)


def _point_differs(old: Planned, new: Planned) -> bool:
    return old.fingerprint != new.fingerprint


def trait_edits(before: Traits, after: Traits, file: str | None) -> Iterator[tuple[Trait, Edit]]:
    for trait in after | before:
        if (old := before.get(trait)) != (new := after.get(trait)):
            scope = "" if trait.role == SERVER else trait.role
            yield trait, Edit(trait.kind, trait.name, old, new, scope, file)


def _pairs(old: Sequence[Planned], new: Sequence[Planned]) -> list[Pair]:
    """Points of the same arm and concurrency."""
    before = by_arm(old)
    pairs: list[Pair] = []
    for arm, concs in by_arm(new).items():
        for conc, points in concs.items():
            olds = before.get(arm, {}).get(conc, [])
            pairs += zip(sorted(olds, key=_order), sorted(points, key=_order), strict=False)
    return pairs


def _order(planned: Planned) -> list[tuple[str, str]]:
    return sorted(details_of(planned.point.case).items())


def _details(planned: Planned) -> Traits:
    return {Trait(FIELD, name): value for name, value in details_of(planned.point.case).items()}


def _over_pairs(
    pairs: Sequence[Pair],
    read: Callable[[Planned], Traits],
    file: str | None,
    differs: Callable[[Planned, Planned], bool] = _point_differs,
) -> list[Edit]:
    return summed_up(
        [
            (new, list(trait_edits(read(old), read(new), file)) if differs(old, new) else [])
            for old, new in pairs
        ]
    )


def summed_up(by_point: Sequence[tuple[Planned, Sequence[tuple[Trait, Edit]]]]) -> list[Edit]:
    """One edit for each trait, with the values that it takes and the arms that it reaches."""
    found: dict[tuple[Trait, bool, bool], list[tuple[Edit, ArmName]]] = {}
    sizes = Counter[ArmName]()
    for planned, edits in by_point:
        sizes[arm := arm_name(planned.point.case)] += 1
        for trait, edit in edits:
            found.setdefault((trait, edit.old is None, edit.new is None), []).append((edit, arm))
    return [_over_arms(each, sizes) for each in found.values()]


def _over_arms(each: Sequence[tuple[Edit, ArmName]], sizes: Counter[ArmName]) -> Edit:
    edits, arms = [e for e, _ in each], list(dict.fromkeys(arm for _, arm in each))
    scope = [edits[0].scope, named(arms) if len(arms) < len(sizes) else ""]
    if len(each) < (reached := sum(sizes[arm] for arm in arms)):
        scope.append(f"{len(each)}/{reached} points")
    return edits[0]._replace(
        old=_values(e.old for e in edits),
        new=_values(e.new for e in edits),
        scope=", ".join(filter(None, scope)),
    )


def _unpaired(old: Sequence[Planned], new: Sequence[Planned], file: str | None) -> list[Edit]:
    """With no like points, a value may only follow the arm, so just the sure edits are given."""
    before, after = (
        {t: v for p in side for t, v in traits_of(p.point).items()} for side in (old, new)
    )
    return [
        edit
        for trait, edit in trait_edits(before, after, file)
        if trait.kind not in (FLAG, OPTION, FILE, WORKLOAD)
        or (None in (edit.old, edit.new) and not _FROM_THE_ARM.search(trait.name))
    ]


def _values(values: Iterable[str | None]) -> str | None:
    distinct = [value for value in dict.fromkeys(values) if value is not None]
    if len(distinct) > _MOST_VALUES:
        distinct[2:-1] = ["…"]
    return " | ".join(distinct) if distinct else None


def _numbers(values: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(values)))
