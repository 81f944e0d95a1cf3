"""Says why two sides may differ: the settings that do, and what else moved where one is worse."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from tokendyno.model.metrics import METRICS, SHARE
from tokendyno.model.result import Repeats, Result

NamedSettings = Mapping[str, str]

# What can explain a loss, each with the least move that is worth telling.
_SIGNS = {
    "server_queue_mean": 0.5,
    "server_kv_usage_max": 0.05,
    "server_prefix_hit_rate": 0.05,
    "server_preemptions": 1,
    "server_acceptance_rate": 0.02,
    "avg_sm_clock_mhz": 30,
    "throttled_fraction": 0.02,
}
_MOST_TOLD = 10


class SettingChange(Struct, frozen=True):
    name: str
    base: str | None  # None: it is not set.
    new: str | None

    def __str__(self) -> str:
        return f"{self.name} {self.base or 'unset'} → {self.new or 'unset'}"


def settings_changed(base: NamedSettings, new: NamedSettings) -> list[SettingChange]:
    """An import may tell only its image, and then nothing else is known to differ."""
    names: Iterable[str] = dict.fromkeys([*base, *new])
    if min(len(base), len(new)) <= 1:
        names = base.keys() & new.keys()
    return [SettingChange(n, base.get(n), new.get(n)) for n in names if base.get(n) != new.get(n)]


def changes_among(
    pairs: Iterable[tuple[Repeats, Repeats]], settings: Callable[[Result], NamedSettings]
) -> list[SettingChange]:
    unlike = (
        (old.latest, new.latest)
        for old, new in pairs
        if not new.fingerprint or old.fingerprint != new.fingerprint
    )
    found = (each for both in unlike for each in settings_changed(*map(settings, both)))
    return list(dict.fromkeys(found))


def also_moved(base: Repeats, new: Repeats) -> dict[str, tuple[float, float]]:
    before, after = base.means(_SIGNS), new.means(_SIGNS)
    both = {name: (before[name], after[name]) for name in before if name in after}
    return {name: (a, b) for name, (a, b) in both.items() if abs(b - a) >= _SIGNS[name]}


def changes_text(changes: Sequence[SettingChange]) -> str:
    shown = "; ".join(map(str, changes[:_MOST_TOLD]))
    return f"{shown}; and {more} more" if (more := len(changes) - _MOST_TOLD) > 0 else shown


def moves_text(moved: Mapping[str, tuple[float, float]]) -> str:
    def figure(name: str, value: float) -> str:
        return f"{value:.0%}" if METRICS[name].unit == SHARE else f"{value:.4g}"

    return ", ".join(
        f"{METRICS[name].title} {figure(name, before)} → {figure(name, after)}"
        for name, (before, after) in moved.items()
    )


def cause_notes(
    changes: Sequence[SettingChange], losses: Iterable[tuple[Repeats, Repeats]]
) -> Iterator[str]:
    if changes:
        yield f"Settings that differ: {changes_text(changes)}."
    moves = [(new, moved) for old, new in losses if (moved := also_moved(old, new))]
    for point, moved in moves[:_MOST_TOLD]:
        where = " ".join(filter(None, (point.config, point.at.name)))
        yield f"Where {where} is worse, this moved too: {moves_text(moved)}."
