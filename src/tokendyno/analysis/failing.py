"""Says which points of a comparison have failed or have no pair, and why."""

from collections.abc import Iterator, Sequence

from tokendyno.analysis.pairing import Pairing, Repeats, pair, place_of, points_of
from tokendyno.analysis.series import Row
from tokendyno.analysis.verdicts import Alone, subject_of
from tokendyno.base.words import counted, listed


def valid(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.get("valid", True)]


def newly_failing(
    pairing: Pairing, base: Sequence[Row], new: Sequence[Row], across: bool
) -> list[Alone]:
    """The points that work in the base, and fail in the new at once or after some repeats."""
    lost = pair(pairing.base_only, list(filter(_has_failed, _empty(new))), across).pairs
    before, after = _broken(base), _broken(new)
    broken = [
        after[id(fresh[0])]
        for old, fresh in pairing.pairs
        if id(fresh[0]) in after and id(old[0]) not in before
    ]
    return [_alone(point, "new", _why(point)) for point in (*(p for _, p in lost), *broken)]


def unpaired(
    pairing: Pairing, base: Sequence[Row], new: Sequence[Row], across: bool
) -> Iterator[Alone]:
    sides = (("base", pairing.base_only, base), ("new", pairing.new_only, new))
    for (side, points, rows), (other, waiting, others) in (sides, sides[::-1]):
        failed = {place_of(point[0], across): _why(point) for point in _empty(others)}
        places = {place_of(row, across) for row in valid(others)}
        for point in points:
            place = place_of(point[0], across)
            reason = f"the {other} side has no such point"
            if place in failed:
                reason = f"it has no valid result on the {other} side: {failed[place]}"
            elif place in places:
                reason = "several points share its model, series, workload and topology"
            yield _alone(point, side, reason)
        # Where the other side has the point, its line has said so.
        for point in pair(waiting, _empty(rows), across).new_only:
            yield _alone(point, side, f"it has no valid result on the {side} side: {_why(point)}")


def survivor_notes(base: Sequence[Row], new: Sequence[Row]) -> Iterator[str]:
    for side, rows in (("base", base), ("new", new)):
        if points := list(_broken(rows).values()):
            yield (
                f"On the {side} side, {counted(len(points), 'point')} failed, and only the valid "
                f"repeats are compared: {listed((_why(point) for point in points), 3)}"
            )


def _has_failed(point: Repeats) -> bool:
    """An invalid try that a valid one follows was only tried again."""
    return not valid(point[-1:]) and not point[-1].get("retracted")


def _empty(rows: Sequence[Row]) -> list[Repeats]:
    """The points with no valid row."""
    return [point for point in points_of(rows) if not valid(point)]


def _broken(rows: Sequence[Row]) -> dict[int, Repeats]:
    """The points that failed after some repeats, by the identity of their first valid row."""
    return {id(own[0]): p for p in points_of(rows) if _has_failed(p) and (own := valid(p))}


def _why(point: Repeats) -> str:
    row = point[-1]
    why = "retracted" if row.get("retracted") else ", ".join(row.get("reasons") or ["invalid"])
    return f"after {counted(len(own), 'valid repeat')}, {why}" if (own := valid(point)) else why


def _alone(point: Repeats, side: str, reason: str) -> Alone:
    return Alone(**subject_of(point[0]), side=side, reason=reason)
