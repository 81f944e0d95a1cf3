"""Says which points of a comparison have failed or have no pair, and why."""

from collections.abc import Hashable, Iterator, Sequence

from msgspec.structs import replace

from tokendyno.analysis.pairing import Pairing, pair
from tokendyno.analysis.verdicts import UncomparedPoint, point_fields
from tokendyno.base.data import grouped
from tokendyno.base.words import counted, listed
from tokendyno.model.result import Repeats
from tokendyno.model.workload import Workload


def newly_failing(
    pairing: Pairing[Repeats], new: Sequence[Repeats], any_series: bool
) -> list[UncomparedPoint]:
    """The points that work in the base, and fail in the new at once or after some repeats."""
    never_worked = [point for point in new if _has_failed(point) and not point.valid]
    at_once = [point for _, point in pair(pairing.base_only, never_worked, any_series).pairs]
    later = [point for old, point in pairing.pairs if _has_failed(point) and not _has_failed(old)]
    return [_uncompared(point, "new", _why(point)) for point in (*at_once, *later)]


def unpaired(
    pairing: Pairing[Repeats], base: Sequence[Repeats], new: Sequence[Repeats], any_series: bool
) -> Iterator[UncomparedPoint]:
    sides = (("base", pairing.base_only, base), ("new", pairing.new_only, new))
    for (side, left, points), (other, others_left, others) in (sides, sides[::-1]):
        failed = {p.at.place(any_series=any_series): _why(p) for p in others if not p.valid}
        places = {p.at.place(any_series=any_series) for p in others if p.valid}
        workloads = grouped(others_left, lambda p: _but_for_workload(p, any_series))
        for point in left:
            place = point.at.place(any_series=any_series)
            reason = f"the {other} side has no such point"
            if place in failed:
                reason = f"it has no valid result on the {other} side: {failed[place]}"
            elif place in places:
                reason = "several points share its model, series, workload and topology"
            elif alike := workloads.get(_but_for_workload(point, any_series)):
                names = listed((each.at.workload.name for each in alike), 3)
                reason = f"the {other} side has another workload: {names}"
            yield _uncompared(point, side, reason)
        # Where the other side has the point, its line has said so.
        empty = [point for point in points if not point.valid]
        for point in pair(others_left, empty, any_series).new_only:
            reason = f"it has no valid result on the {side} side: {_why(point)}"
            yield _uncompared(point, side, reason)


def partial_failure_notes(base: Sequence[Repeats], new: Sequence[Repeats]) -> Iterator[str]:
    for side, points in (("base", base), ("new", new)):
        if failed := [point for point in points if point.valid and _has_failed(point)]:
            yield (
                f"On the {side} side, {counted(len(failed), 'point')} failed, and only the valid "
                f"repeats are compared: {listed(map(_why, failed), 3)}"
            )


def _but_for_workload(point: Repeats, any_series: bool) -> Hashable:
    at = replace(point.at, workload=Workload(name=point.kind))
    return at.place(any_series=any_series), point.launched_for


def _has_failed(point: Repeats) -> bool:
    """An invalid try that a valid one follows was only tried again."""
    return not point.tries[-1].valid and point.tries[-1].retraction is None


def _why(point: Repeats) -> str:
    last = point.tries[-1]
    why = last.failure or ", ".join(last.reasons or ["invalid"])
    why = why if last.retraction is None else "retracted"
    return f"after {counted(len(point.valid), 'valid repeat')}, {why}" if point.valid else why


def _uncompared(point: Repeats, side: str, reason: str) -> UncomparedPoint:
    return UncomparedPoint(**point_fields(point), side=side, reason=reason)
