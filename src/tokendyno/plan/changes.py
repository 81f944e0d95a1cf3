"""What changed between two plans. `--since`, a merge's sweep, `diff` and `gate` all ask here."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from tokendyno.model.point import Point
from tokendyno.plan.planned import Planned


class Changes(NamedTuple):
    """Of one config. Each timed point is listed once."""

    added: list[Planned]
    dropped: list[Planned]
    rechecked: list[Planned]  # Their figures stand, but their accuracy is checked in another way.


def changes_between(old: Sequence[Planned], new: Sequence[Planned]) -> Changes:
    before, after = ({planned.fingerprint: planned for planned in side} for side in (old, new))
    return Changes(
        added=[planned for each, planned in after.items() if each not in before],
        dropped=[planned for each, planned in before.items() if each not in after],
        rechecked=[
            p for each, p in after.items() if each in before and eval_differs(before[each], p)
        ],
    )


def eval_differs(old: Planned, new: Planned) -> bool:
    """The catalog's marks move as other points come and go, which is no change to a config."""
    if old.eval and new.eval:
        return _eval_identity(old.eval) != _eval_identity(new.eval)
    return old.marked == new.marked and bool(old.eval or new.eval)


def _eval_identity(point: Point) -> tuple[object, ...]:
    assert point.eval
    return point.fingerprint, point.eval.pass_mark, point.eval.other_marks


def fingerprints_of(points: Iterable[Planned]) -> frozenset[str]:
    """Those of some points, and of their evals."""
    return frozenset(each for planned in points for each in planned.fingerprints)


def beyond(points: Iterable[Planned], known: Container[str]) -> list[Planned]:
    """What is left to measure: the points that, or whose evals, have no known fingerprint."""
    return [planned for planned in points if any(f not in known for f in planned.fingerprints)]
