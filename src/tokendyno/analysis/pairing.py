"""Matches the points of two sides by their coordinates."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from tokendyno.base.data import grouped
from tokendyno.model.result import Subject

S = TypeVar("S", bound=Subject)

# What tells apart several points in one place, the surest first.
_TIES = (("fingerprint",), ("config", "launched_for"), ("config",), ("launched_for",), ())


@dataclass(frozen=True)
class Pairing(Generic[S]):
    pairs: list[tuple[S, S]]
    base_only: list[S]
    new_only: list[S]


def has_one_series_each(base: Iterable[Subject], new: Iterable[Subject]) -> bool:
    """Such sides pair across series, since the series is what is being compared."""
    return all(len({each.at.series for each in side}) == 1 for side in (base, new))


def pair(base: Sequence[S], new: Sequence[S], any_series: bool) -> Pairing[S]:
    pairs: list[tuple[S, S]] = []
    order = {id(point): index for index, point in enumerate(new)}
    for tie in _TIES:
        olds, news = _by_place(base, tie, any_series), _by_place(new, tie, any_series)
        matched = [key for key, group in news.items() if len(group) == len(olds.get(key, ())) == 1]
        pairs += [(olds.pop(key)[0], news.pop(key)[0]) for key in matched]
        base, new = ([point for group in side.values() for point in group] for side in (olds, news))
    return Pairing(sorted(pairs, key=lambda both: order[id(both[1])]), list(base), list(new))


def _by_place(
    points: Sequence[S], tie: tuple[str, ...], any_series: bool
) -> dict[Hashable, list[S]]:
    def key(point: S) -> Hashable:
        return point.at.place(any_series=any_series), *(getattr(point, name) for name in tie)

    return grouped(points, key)
